//! What an agent has done to the files: finding its changes, reviewing them, and undoing them.

mod apply;
mod history;
mod listing;
mod needed;
mod pack;
mod project;
mod report;
mod steps;
mod store;
mod tally;
mod tracker;
mod undo;
mod version;
mod watch;
mod writer;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicU64},
};

use anyhow::Result;
pub use apply::{AppliedBy, Contents, FileEdit};
pub use history::Direction;
pub use listing::Scope;
use parking_lot::Mutex;
use steps::Plan;
use tokio::task::block_in_place;
pub use tracker::LeftOut;
use tracker::{Held, Tracker};
pub use undo::UndoOptions;
use writer::{Writer, Written};

use crate::{
    agent::{Agent, Agents},
    config::paths::StateDir,
    files::{Bytes, Files},
    rpc::{Event, Observer},
};

pub struct Reviews {
    state: StateDir,
    files: Arc<Files>,
    observer: Arc<dyn Observer>,
    /// By project. Whoever holds several takes them in this order.
    trackers: Mutex<BTreeMap<PathBuf, Arc<Tracker>>>,
    next_git_command: AtomicU64,
}

impl Reviews {
    pub fn new(state: StateDir, files: Arc<Files>, observer: Arc<dyn Observer>) -> Arc<Self> {
        let (trackers, next_git_command) = Default::default();
        Arc::new(Self { state, files, observer, trackers, next_git_command })
    }

    /// Notes a save in an editor, so that no agent takes it for its own change.
    pub fn saved(&self, file: &Path, before: Bytes, after: Bytes) {
        for tracker in self.trackers_of(file) {
            tracker.saved(file, before.clone(), after.clone());
        }
    }

    /// What checkpoints would not cover if a command began now.
    pub async fn left_out(&self, root: &Agent) -> Result<Vec<LeftOut>> {
        let mut held = self.hold(root).await;
        // The scan has a task of its own, so that it is never dropped halfway.
        let scanning = tokio::spawn(async move {
            // A file that cannot be copied is left out, which is all that matters here.
            let _ = held.scan().await;
            held.left_out()
        });
        Ok(scanning.await?)
    }

    fn tracker(&self, agent: &Agent) -> Arc<Tracker> {
        self.tracker_at(&agent.header.project, agent.agents())
    }

    fn tracker_at(&self, top: &Path, agents: &Arc<Agents>) -> Arc<Tracker> {
        let new = || Arc::new(Tracker::new(top, agents, &self.state, &self.files));
        self.trackers.lock().entry(top.to_owned()).or_insert_with(new).clone()
    }

    /// The trackers of the projects that hold `path`. One project may lie inside another.
    fn trackers_of(&self, path: &Path) -> Vec<Arc<Tracker>> {
        let trackers = self.trackers.lock();
        trackers.values().filter(|tracker| path.starts_with(&tracker.top)).cloned().collect()
    }

    /// The trackers of the other projects that lie inside the project at `top`, or around it.
    fn overlapping(&self, top: &Path) -> Vec<Arc<Tracker>> {
        let overlaps = |other: &Path| other != top && (other.starts_with(top) || top.starts_with(other));
        self.trackers.lock().values().filter(|tracker| overlaps(&tracker.top)).cloned().collect()
    }

    async fn hold(&self, root: &Agent) -> Held {
        // Until a request first waits, it runs in the task that reads its client's messages. The holder may
        // block until that same client answers.
        tokio::task::yield_now().await;
        self.tracker(root).hold(Some(root)).await
    }

    fn writer<'a>(&'a self, held: &'a Held, root: &'a Agent) -> Writer<'a> {
        Writer {
            top: &held.project.top,
            files: &self.files,
            agent: root.id(),
            umask: root.umask(),
            reader: held.project.store.reader(),
        }
    }

    /// Carries out a plan. The caller records the changes.
    fn write(&self, held: &mut Held, root: &Agent, plan: &Plan) -> Written {
        // A store that cannot be repaired fails each file, with the cause.
        let _ = held.repair_store();
        let written = block_in_place(|| self.writer(held, root).write(plan));
        for change in &written.changes {
            held.witness(change);
        }
        self.observer.publish(Event::FilesChanged);
        written
    }
}

/// Tells the user of a failure to checkpoint. The agent works on.
pub fn warn_of(agent: &Arc<Agent>, result: Result<()>) {
    if let Err(error) = result {
        agent.warn(format!("Changes may be missing from review and undo: {error:#}"));
    }
}
