//! Finding out what an agent changed.
//!
//! An open checkpoint starts a span in which every change is the agent's, unless it was witnessed being made by
//! somebody else. The next checkpoint ends the span, and records the changes that nobody witnessed.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;

use super::{
    Reviews,
    store::{self, Snapshot, Store},
    survey::LARGEST_FILE,
    version,
};
use crate::{
    agent::Agent,
    files::{Bytes, Changed, Landed},
    protocol::{Blob, Body, Cause, Change, Entry, EntryId},
};

/// Files are dated by a coarser clock than entries are.
const CLOCK_SLACK: Duration = Duration::from_millis(20);
const SKIPPED_NAMED: usize = 5;

impl Reviews {
    /// Ends the present span, if there is one. With `open`, a new one begins. The caller holds the agent's turn.
    pub(super) async fn checkpoint(&self, root: &Arc<Agent>, open: bool) -> Result<()> {
        let (store, project) = (self.store(root).await?, &root.header.project);
        let snapshot = {
            let _writing = self.stores.lock(project.clone()).await;
            store.snapshot().await?
        };
        // The saves that came during the snapshot are recorded first.
        let _writing = self.stores.lock(project.clone()).await;
        let last = root.last_checkpoint();
        if last.is_none() && !snapshot.skipped.is_empty() || self.is_news(project, &snapshot.skipped) {
            let (named, rest) = snapshot.skipped.split_at(snapshot.skipped.len().min(SKIPPED_NAMED));
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            root.note(format!("Too large for checkpoints, review and undo: {}{more}", named.join(", ")));
        }
        let found = match last.as_deref() {
            Some(start @ Entry { body: Body::Checkpoint { tree, open: true }, .. }) => {
                unwitnessed(&store, root, start, tree, &snapshot).await
            }
            _ => Ok(Vec::new()),
        };
        let recorded = found.map(|changes| root.record_changes(Cause::Agent, changes));
        root.record_checkpoint(snapshot.tree, open);
        recorded
    }

    /// Whether more is skipped than at the project's last checkpoint.
    fn is_news(&self, project: &Path, skipped: &[String]) -> bool {
        let known = self.skipped.lock().insert(project.to_owned(), skipped.to_vec());
        known.is_some_and(|known| skipped.iter().any(|name| !known.contains(name)))
    }

    /// Records a tool's change, as its agent's and as none of any other agent's.
    pub async fn edited(&self, agent: &Arc<Agent>, path: &Path, changed: &Changed) {
        let root = agent.root();
        if changed.landed == Landed::Buffer {
            return self.witness(&root, Cause::Unsaved, path, &changed.before, &changed.after).await;
        }
        for other in spanning(agent.agents().loaded()) {
            let cause = if Arc::ptr_eq(&other, &root) { Cause::Agent } else { Cause::Other };
            self.witness(&other, cause, path, &changed.before, &changed.after).await;
        }
    }

    /// Records a save as the user's.
    pub async fn saved(&self, agents: Vec<Arc<Agent>>, path: &Path, before: &Bytes, after: &Bytes) {
        let witnessing = spanning(agents).map(async |root| {
            self.witness(&root, Cause::Other, path, before, after).await;
        });
        futures::future::join_all(witnessing).await;
    }

    async fn witness(&self, root: &Arc<Agent>, cause: Cause, file: &Path, before: &Bytes, after: &Bytes) {
        let is_huge = [before, after].into_iter().flatten().any(|bytes| bytes.len() as u64 > LARGEST_FILE);
        let Some(path) = file.strip_prefix(&root.header.project).ok().filter(|path| path.to_str().is_some())
        else {
            return;
        };
        if is_huge || before == after || file.starts_with(self.state.root()) {
            return;
        }
        let _writing = self.stores.lock(root.header.project.clone()).await;
        let recording = async {
            let (store, mode) = (self.store(root).await?, version::mode(file));
            let (before, after) = tokio::try_join!(store.put(before, mode), store.put(after, mode))?;
            root.record_changes(cause, vec![Change { path: path.to_owned(), before, after, since: None }]);
            Ok(())
        };
        super::warn_of(root, recording.await);
    }
}

pub(super) fn is_spanning(agent: &Agent) -> bool {
    agent.last_checkpoint().is_some_and(|last| matches!(last.body, Body::Checkpoint { open: true, .. }))
}

fn spanning(agents: Vec<Arc<Agent>>) -> impl Iterator<Item = Arc<Agent>> {
    agents.into_iter().filter(|agent| agent.header.child.is_none() && is_spanning(agent))
}

/// The changes that it takes, between the witnessed ones, to lead from the span's first tree to its last.
async fn unwitnessed(
    store: &Store,
    root: &Agent,
    start: &Entry,
    first: &str,
    last: &Snapshot,
) -> Result<Vec<Change>> {
    let mut witnessed: BTreeMap<PathBuf, Vec<(EntryId, Change)>> = BTreeMap::new();
    for (entry, cause, change) in root.changes_after(start.id) {
        if matches!(cause, Cause::Agent | Cause::Other) {
            witnessed.entry(change.path.clone()).or_default().push((entry, change));
        }
    }
    let mut net =
        if first == last.tree { Vec::new() } else { store::compare(&store.repo, first, &last.tree).await? };
    let differing: HashSet<PathBuf> = net.iter().map(|change| change.path.clone()).collect();
    for path in witnessed.keys().filter(|path| !differing.contains(*path)) {
        let same = store.find(first, path).await?;
        net.push(Change { path: path.clone(), before: same.clone(), after: same, since: None });
    }

    let deleted = net.iter().filter(|change| change.after.is_none());
    let deleted: HashSet<Blob> = deleted.filter_map(|change| change.before.clone()).collect();
    let began = start.at - CLOCK_SLACK;
    let mut changes = Vec::new();
    for Change { path, before, after, .. } in net {
        let (steps, on_disk) =
            (witnessed.remove(&path), fs::symlink_metadata(store.repo.top.join(&path)).ok());
        // A file that only enters or leaves the checkpoints, as when ignore rules change, is not new or gone.
        let is_left_out = on_disk.as_ref().is_some_and(|file| !file.is_dir()) && !last.files.contains(&path);
        let born = on_disk.and_then(|file| file.created().or(file.modified()).ok());
        let was_left_out = before.is_none()
            && born.is_some_and(|born| Timestamp::try_from(born).is_ok_and(|born| born < began))
            && after.as_ref().is_some_and(|blob| !deleted.contains(blob));
        if is_left_out || was_left_out {
            continue;
        }
        let (mut known, mut since) = (before, start.id);
        let mut reach = |known: Option<Blob>, next: Option<Blob>, since| {
            if known != next {
                changes.push(Change { path: path.clone(), before: known, after: next, since: Some(since) });
            }
        };
        for (entry, step) in steps.unwrap_or_default() {
            reach(known, step.before, since);
            (known, since) = (step.after, entry);
        }
        reach(known, after, since);
    }
    Ok(changes)
}
