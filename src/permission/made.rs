//! Tells the files that a conversation's agents made from the user's, where checkpoints keep no record of it.
//!
//! The evidence is in a file's times: when its path appeared, when it was born and when it last changed, an agent
//! must have been at work on it.

use std::{
    collections::HashSet,
    ops::RangeInclusive,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use crate::{
    agent::Agent,
    journal::{Body, Cause},
    secrets::{Arrivals, KnownSecrets},
};

/// File times come from a coarse clock, which lags by up to this much.
const CLOCK_TICK: SignedDuration = SignedDuration::from_millis(10);
/// A file tool's change is journalled within this long of being written.
const JOURNAL_DELAY: SignedDuration = SignedDuration::from_secs(2);

pub struct Made<'a> {
    times: Vec<(RangeInclusive<Timestamp>, Files)>,
    users: &'a UsersFiles,
    arrivals: Arc<Arrivals>,
}

/// Files that are the user's whatever their times say. An editor's save gives a file a new time of birth.
#[derive(Default)]
pub struct UsersFiles(Mutex<HashSet<PathBuf>>);

impl UsersFiles {
    pub fn add(&self, file: &Path) {
        self.0.lock().insert(file.to_owned());
    }
}

/// Which files count as the agent's if they changed during some time.
enum Files {
    /// An agent was waiting for a command.
    All,
    /// This command ran in the background, where the user may have been working too.
    NamedIn(String),
    /// A file tool wrote this file, which a file tool had also created.
    One(PathBuf),
}

impl<'a> Made<'a> {
    pub fn by(agent: &Agent, users: &'a UsersFiles, walks: &KnownSecrets) -> Self {
        let root = agent.root();
        let mut family = root.agents().loaded();
        family.retain(|member| Arc::ptr_eq(&member.root(), &root));
        let mut times = Vec::new();
        for job in family.iter().flat_map(|member| member.job_times()) {
            let (start, end) = (job.started - CLOCK_TICK, job.ended.unwrap_or(Timestamp::MAX));
            times.push((start..=job.awaited_until.map_or(end, |until| until.min(end)), Files::All));
            times.push((start..=end, Files::NamedIn(job.command)));
        }
        let mut created = HashSet::new();
        for entry in root.turns_and_changes() {
            let Body::Changed { cause: Cause::Agent, changes, .. } = &entry.body else { continue };
            for change in changes {
                if change.before.is_none() {
                    created.insert(change.path.clone());
                }
                if created.contains(&change.path) {
                    let file = Files::One(root.header.project.join(&change.path));
                    times.push((entry.at - JOURNAL_DELAY..=entry.at + JOURNAL_DELAY, file));
                }
            }
        }
        Self { times, users, arrivals: walks.arrivals(&root.header.project) }
    }

    /// False wherever the file system keeps no time of birth.
    pub fn includes(&self, file: &Path) -> bool {
        let changed =
            |found: std::fs::Metadata| Timestamp::new(found.ctime(), found.ctime_nsec() as i32).ok();
        self.gave_birth_to(file) && self.was_at_work(file, file.symlink_metadata().ok().and_then(changed))
    }

    pub fn gave_birth_to(&self, file: &Path) -> bool {
        let born = file.symlink_metadata().and_then(|found| found.created()).ok();
        !self.users.0.lock().contains(file)
            && self.was_at_work(file, born.and_then(|born| born.try_into().ok()))
            && self.may_have_added(file)
    }

    /// False if the path was there without the agent, so that a birth during its command is only an editor's save.
    fn may_have_added(&self, file: &Path) -> bool {
        self.arrivals.period_of(file).is_none_or(|period| {
            // The walks' clock is exact, so the allowance for the files' coarse clock is taken back.
            self.times_at(file)
                .any(|work| *work.start() + CLOCK_TICK <= *period.end() && work.end() >= period.start())
        })
    }

    fn was_at_work(&self, file: &Path, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| self.times_at(file).any(|work| work.contains(&time)))
    }

    /// The times during which a change to the file counts as the agent's.
    fn times_at(&self, file: &Path) -> impl Iterator<Item = &RangeInclusive<Timestamp>> {
        let includes = move |files: &Files| match files {
            Files::All => true,
            Files::NamedIn(command) => {
                file.file_name().is_some_and(|name| command.contains(&*name.to_string_lossy()))
            }
            Files::One(written) => written == file,
        };
        self.times.iter().filter(move |(_, files)| includes(files)).map(|(during, _)| during)
    }
}
