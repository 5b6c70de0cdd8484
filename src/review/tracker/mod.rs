//! Finds out what commands change in a project, and whose each change is.
//!
//! The project is scanned when a command begins and when it ends. What differs between two scans, and was
//! not witnessed, is attributed by what was running in between. All the agents in a project share one
//! tracker, so that none takes another's change for its own.

mod activity;
mod coverage;
mod index;
mod log;
mod record;
mod scan;
mod tree;
mod watched;
mod witness;

use std::{
    collections::HashSet,
    fs, mem,
    path::{Path, PathBuf},
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::{SystemTime, UNIX_EPOCH},
};

pub use activity::{Activities, Activity};
use anyhow::Result;
use coverage::IgnoreRules;
use index::{GitFiles, Index};
use log::Log;
use parking_lot::Mutex;
use scan::{Found, Scan};
use tokio::{
    sync::{Mutex as AsyncMutex, OwnedMutexGuard},
    task::block_in_place,
};
use tree::{Content, Stat, Tree};
use witness::{Saves, Witnessed};

use super::{
    needed::{Blobs, blobs_of},
    project::Project,
    warn_of,
};
use crate::{
    agent::{Agent, Agents},
    config::{Environment, paths::StateDir},
    files::{Bytes, Files},
    id::Id,
    journal::Change,
    secrets::meets_credentials,
    text,
};

pub struct Tracker {
    pub top: PathBuf,
    pub activities: Activities,
    /// Held while the store is packed or pruned, and taken before the baseline.
    pub packing: AsyncMutex<()>,
    state: StateDir,
    agents: Weak<Agents>,
    files: Arc<Files>,
    saves: Mutex<Saves>,
    /// How many files the running scan has listed.
    count: AtomicUsize,
    baseline: Arc<AsyncMutex<Baseline>>,
}

/// What the next scan compares the project with.
struct Baseline {
    /// The environment of the agent that last used the tracker.
    env: Environment,
    tree: Tree,
    log: Log,
    scanned: SystemTime,
    lacks_repository: bool,
    git_files: Option<GitFiles>,
    /// The state of `git_files` when `index` and `head` were read.
    git_stats: [Option<Stat>; 2],
    index: Index,
    head: Option<String>,
    witnessed: Witnessed,
    too_large: Vec<PathBuf>,
    /// The top-level agents that have been told of `too_large`.
    told: HashSet<Id>,
}

/// The sole right to scan a project, or to write in it for an agent or the user.
pub struct Held {
    pub tracker: Arc<Tracker>,
    pub project: Project,
    baseline: OwnedMutexGuard<Baseline>,
}

/// A file that no checkpoint holds, or a directory that none looks into.
pub struct LeftOut {
    pub path: PathBuf,
    pub is_ignored: bool,
}

impl Tracker {
    pub fn new(top: &Path, agents: &Arc<Agents>, state: &StateDir, files: &Arc<Files>) -> Self {
        let dir = state.checkpoints(top);
        Self {
            top: top.to_owned(),
            packing: AsyncMutex::default(),
            activities: Activities::load(dir.join("activities.json")),
            state: state.clone(),
            agents: Arc::downgrade(agents),
            files: files.clone(),
            saves: Mutex::default(),
            count: AtomicUsize::new(0),
            baseline: Arc::new(AsyncMutex::new(Baseline::new(Environment::current(), &dir))),
        }
    }

    /// Git runs in the environment of `agent`, or without one in that of the last agent.
    pub async fn hold(self: &Arc<Self>, agent: Option<&Agent>) -> Held {
        let mut baseline = self.baseline.clone().lock_owned().await;
        if let Some(agent_env) = agent.and_then(Agent::env) {
            baseline.env = agent_env.variables.clone();
        }
        let mut project = Project::new(&self.top, &self.state, &baseline.env);
        // A running job may have made the repository, with settings that would have git run its code. Its worker
        // checks them when the job ends.
        if baseline.lacks_repository && self.activities.concern_an_agent() {
            project.repo = None;
        }
        baseline.lacks_repository = project.repo.is_none();
        Held { tracker: self.clone(), project, baseline }
    }

    /// Notes a save in an editor. This must not wait, because a scan may be waiting for that editor.
    pub fn saved(&self, file: &Path, before: Bytes, after: Bytes) {
        if let Ok(path) = file.strip_prefix(&self.top)
            && self.activities.concern_an_agent()
        {
            self.saves.lock().add(path.to_owned(), before, after);
        }
    }

    pub fn files_listed(&self) -> usize {
        self.count.load(Ordering::Relaxed)
    }

    fn agent(&self, id: &Id) -> Option<Arc<Agent>> {
        self.agents.upgrade()?.load(id).ok()
    }

    /// The activities that have ended, and are kept only until a scan has seen what they did.
    fn ended(&self) -> Vec<Activity> {
        let mut activities = self.activities.all();
        activities.retain(|activity| match activity.work() {
            Some((owner, work)) => !self.agent(owner).is_some_and(|owner| owner.is_running(work)),
            None => matches!(activity, Activity::Lost(_)),
        });
        activities
    }
}

impl Baseline {
    fn new(env: Environment, store: &Path) -> Self {
        let (tree, lacks_repository, git_files, git_stats, index, head, witnessed, too_large, told) =
            Default::default();
        let (log, scanned) = (Log::new(store.join("baseline")), UNIX_EPOCH);
        Self {
            env,
            tree,
            log,
            scanned,
            lacks_repository,
            git_files,
            git_stats,
            index,
            head,
            witnessed,
            too_large,
            told,
        }
    }
}

impl Held {
    /// Records what has changed since the last scan, if that could be an agent's doing.
    pub async fn catch_up(&mut self) {
        if self.tracker.activities.concern_an_agent() {
            let _ = self.scan().await;
        } else {
            let ended = self.tracker.ended();
            self.tracker.activities.end(|activity| ended.contains(activity));
        }
    }

    /// Records what has changed since the last scan. The agents with activities are warned of an error.
    pub async fn scan(&mut self) -> Result<()> {
        let ended = self.tracker.ended();
        let result = self.scan_and_record().await;
        if let Err(error) = &result {
            for root in self.tracker.activities.all().iter().filter_map(|it| self.tracker.agent(it.root()?)) {
                warn_of(&root, Err(anyhow::anyhow!("{error:#}")));
            }
        }
        self.tracker.activities.end(|activity| ended.contains(activity));
        result
    }

    /// Tells the tracker of a change on disk that the holder has made and recorded.
    pub fn witness(&mut self, change: &Change) {
        if !change.unsaved && !self.baseline.tree.0.is_empty() {
            self.baseline.witnessed.entry(change.path.clone()).or_default().push(change.clone());
        }
    }

    /// Notes in the transcript, once, what is too large to be covered.
    pub fn mention_too_large(&mut self, root: &Arc<Agent>) {
        let Baseline { too_large, told, .. } = &mut *self.baseline;
        if !too_large.is_empty() && told.insert(root.id().clone()) {
            let names = text::list(too_large.iter().map(|path| path.display()));
            root.note(format!("Too large for checkpoints, review and undo: {names}"));
        }
    }

    /// As of the last scan. Git's directories are not listed, since the sandbox guards them.
    pub fn left_out(&self) -> Vec<LeftOut> {
        let entries =
            self.baseline.tree.0.iter().flat_map(|(dir, entries)| entries.iter().map(move |it| (dir, it)));
        let uncovered = entries.filter(|(_, (name, entry))| !entry.content.is_covered() && *name != ".git");
        let describe = |(dir, (name, entry)): (&PathBuf, (_, &tree::Entry))| LeftOut {
            path: self.tracker.top.join(dir).join::<&std::ffi::OsString>(name),
            is_ignored: entry.content == Content::Ignored,
        };
        uncovered.map(describe).collect()
    }

    /// If the store has lost its blobs, the next scan copies the files again.
    pub fn repair_store(&mut self) -> Result<()> {
        if self.project.store.repair()? {
            self.forget();
        }
        Ok(())
    }

    /// The blobs that the next scan may record as the old versions of files.
    pub fn blobs(&self) -> Blobs {
        let Baseline { tree, log, witnessed, .. } = &*self.baseline;
        let saved = tree.0.is_empty().then(|| block_in_place(|| log.read()));
        let copies = saved.as_ref().unwrap_or(tree).0.iter().flat_map(|(dir, entries)| {
            entries.iter().filter_map(move |(name, entry)| match &entry.content {
                Content::Copied(id) => Some((id.clone(), dir.join(name))),
                _ => None,
            })
        });
        copies.chain(witnessed.values().flatten().flat_map(blobs_of)).collect()
    }

    /// Lets others at the project again. The store may then only be read, because packing could delete a new
    /// blob before it is recorded.
    pub fn release(self) -> Project {
        self.project
    }

    /// Frees the tree's memory, and its file. The next scan starts afresh.
    pub fn forget(&mut self) {
        self.baseline.log.remove();
        *self.baseline = Baseline::new(mem::take(&mut self.baseline.env), &self.project.store.dir);
    }

    async fn scan_and_record(&mut self) -> Result<()> {
        self.repair_store()?;
        if self.baseline.tree.0.is_empty() && self.tracker.activities.concern_an_agent() {
            self.baseline.tree = block_in_place(|| self.baseline.log.read());
        }
        let (began, old_head) = (SystemTime::now(), self.baseline.head.clone());
        let saves = mem::take(&mut *self.tracker.saves.lock());
        let is_index_fresh = self.read_index_if_changed().await;
        let Found { differences, too_large, error, .. } =
            block_in_place(|| self.scan_disk(began, is_index_fresh));
        for path in too_large {
            if let Err(place) = self.baseline.too_large.binary_search(&path) {
                self.baseline.too_large.insert(place, path);
                self.baseline.told.clear();
            }
        }
        self.record(differences, saves, old_head).await;
        error.map_or(Ok(()), Err)
    }

    /// Returns true if it read the index. If git fails, no file counts as tracked, so all are copied.
    async fn read_index_if_changed(&mut self) -> bool {
        let baseline = &mut *self.baseline;
        let Some(repo) = &self.project.repo else {
            (baseline.index, baseline.git_stats, baseline.head) = Default::default();
            return baseline.git_files.take().is_some();
        };
        if baseline.git_files.is_none() {
            baseline.git_files = GitFiles::locate(repo).await.ok();
        }
        let Some(GitFiles { index, exclude }) = &baseline.git_files else { return false };
        let stats = [index, exclude].map(|file| fs::metadata(file).ok().map(|file| Stat::of(&file)));
        if mem::replace(&mut baseline.git_stats, stats) == stats {
            return false;
        }
        let (index, head) = tokio::join!(Index::read(repo), self.project.head());
        (baseline.index, baseline.head) = (index.unwrap_or_default(), head);
        true
    }

    fn scan_disk(&mut self, began: SystemTime, is_index_fresh: bool) -> Found {
        let (tracker, Baseline { tree, log, scanned, git_files, index, .. }) =
            (&self.tracker, &mut *self.baseline);
        let exclude = git_files.as_ref().map(|files| files.exclude.as_path());
        tracker.count.store(0, Ordering::Relaxed);
        let scan = Scan {
            project: &tracker.top,
            // Comparing each path with the home's credential folders is slow, and seldom needed.
            home: self.project.home.as_deref().filter(|home| meets_credentials(&tracker.top, home)),
            store: &self.project.store,
            index,
            is_index_fresh,
            rules: IgnoreRules::new(&tracker.top, index, tracker.state.root(), exclude),
            began,
            previous_began: mem::replace(scanned, began),
            count: &tracker.count,
            secrets: tree.secrets(),
            listed_ahead: Default::default(),
            copied: Default::default(),
            found: Found::default(),
        };
        let found = scan.run(tree, is_index_fresh);
        log.save(tree, &found.dirs);
        found
    }
}
