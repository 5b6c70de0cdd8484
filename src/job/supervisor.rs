//! Starting workers, adopting those of an earlier host, and clearing away old jobs.

use std::{
    collections::HashMap,
    fs,
    fs::File,
    os::{fd::OwnedFd, unix::net::UnixListener},
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::{
    Job, Record,
    record::{Cause, Exit, JobDir},
};
use crate::{
    config,
    config::{Environment, paths::StateDir},
    id::Id,
    rpc::{Event, LISTED_FOR, MOST_ENDED, Observer},
    storage::{load_json, save_json},
};

pub struct Supervisor {
    state: StateDir,
    /// Found at start-up: after an update, the running executable has no path any more.
    executable: PathBuf,
    observer: Arc<dyn Observer>,
    /// A running job is kept alive by the task that follows it.
    jobs: Mutex<HashMap<Id, Weak<Job>>>,
}

impl Supervisor {
    pub fn new(state: StateDir, observer: Arc<dyn Observer>) -> Result<Self> {
        Ok(Self { state, executable: std::env::current_exe()?, observer, jobs: Mutex::default() })
    }

    pub fn executable(&self) -> &Path {
        &self.executable
    }

    pub fn check_room(&self, settings: &config::Jobs) -> Result<()> {
        let (live, most) = (self.running().len(), settings.max_live.get());
        ensure!(
            live < most,
            "Not run: {live} jobs are running, and jobs.max_live is {most}. Wait for some, or kill them."
        );
        Ok(())
    }

    /// A job that cannot start is returned all the same, ended, with the reason.
    pub fn start(&self, record: Record, env: &Environment) -> Arc<Job> {
        let dir = self.dir(&record.id);
        let failure = self.spawn_worker(&record, &dir, env).err().map(|error| {
            let exit = Exit::new(Cause::NotStarted(format!("{error:#}")));
            // The disk may be the very cause, and the owner is told in any case.
            let _ = save_json(&dir.exit(), &exit);
            exit
        });
        let mut jobs = self.jobs.lock();
        jobs.retain(|_, job| job.strong_count() > 0);
        let job = self.track(&mut jobs, record, failure);
        self.observer.publish(Event::Row { row: job.row() });
        job
    }

    fn spawn_worker(&self, record: &Record, dir: &JobDir, env: &Environment) -> Result<()> {
        (fs::create_dir(&dir.0).and_then(|()| File::create(dir.log())))
            .and_then(|_| save_json(&dir.record(), record))
            .with_context(|| format!("cannot write to {}", dir.0.display()))?;
        // Bound here and handed over, so that the host can connect without waiting for the worker.
        let listener =
            UnixListener::bind(self.state.job_socket(&record.id)).context("cannot bind its socket")?;
        tokio::process::Command::new(&self.executable)
            .arg("worker")
            .arg(&dir.0)
            .current_dir("/")
            .env_clear()
            .envs(env.iter())
            .stdin(OwnedFd::from(listener))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot run {}", self.executable.display()))?;
        Ok(())
    }

    pub fn running(&self) -> Vec<Arc<Job>> {
        self.jobs.lock().values().filter_map(Weak::upgrade).filter(|job| job.exit().is_none()).collect()
    }

    /// Any job whose files remain. One that is still running is adopted.
    pub fn get(&self, id: &Id) -> Option<Arc<Job>> {
        let mut jobs = self.jobs.lock();
        if let Some(job) = jobs.get(id).and_then(Weak::upgrade) {
            return Some(job);
        }
        let dir = self.dir(id);
        Some(self.track(&mut jobs, load_json(&dir.record()).ok()?, load_json(&dir.exit()).ok()))
    }

    fn track(&self, jobs: &mut HashMap<Id, Weak<Job>>, record: Record, exit: Option<Exit>) -> Arc<Job> {
        let id = record.id.clone();
        let running = exit.is_none();
        let job = Job::new(record, self.dir(&id), self.state.job_socket(&id), exit);
        if running {
            tokio::spawn(job.clone().follow(self.observer.clone()));
        }
        jobs.insert(id, Arc::downgrade(&job));
        job
    }

    /// Adopts the jobs whose end no host has seen, and returns them.
    pub fn recover(&self) -> Vec<Arc<Job>> {
        let unseen = ids_in(self.state.socket().with_file_name("")).filter_map(|id| {
            let job = self.get(&id);
            if job.as_ref().is_none_or(|job| job.exit().is_some()) {
                let _ = fs::remove_file(self.state.job_socket(&id));
            }
            job
        });
        unseen.inspect(|job| self.observer.publish(Event::Row { row: job.row() })).collect()
    }

    /// Removes the files of jobs that ended more than `keep` ago, and lists those that ended lately.
    pub fn tidy(&self, keep: Duration) {
        let age = |id: &Id| self.dir(id).exit().metadata().ok()?.modified().ok()?.elapsed().ok();
        let mut ended: Vec<_> = ids_in(self.state.jobs()).filter_map(|id| Some((age(&id)?, id))).collect();
        ended.sort_unstable();
        let (kept, expired) = ended.split_at(ended.partition_point(|(age, _)| *age <= keep));
        let recent = kept.iter().take(MOST_ENDED).filter(|(age, _)| *age < LISTED_FOR);
        for job in recent.filter_map(|(_, id)| self.get(id)) {
            self.observer.publish(Event::Row { row: job.row() });
        }
        expired.iter().for_each(|(_, id)| self.discard(id));
    }

    /// Removes an ended job's files and row.
    pub fn discard(&self, id: &Id) {
        if let Err(error) = fs::remove_dir_all(self.dir(id).0) {
            tracing::warn!(%error, job = %id, "cannot remove an old job");
        }
        self.observer.publish(Event::Forgotten { id: id.clone() });
    }

    fn dir(&self, id: &Id) -> JobDir {
        JobDir(self.state.jobs().join(id.as_str()))
    }
}

fn ids_in(dir: PathBuf) -> impl Iterator<Item = Id> {
    fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|file| Id::parse(file.file_name().to_str()?))
}
