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
    Reviews, store,
    store::{Snapshot, Store},
    survey::LARGEST_FILE,
    version,
};
use crate::{
    agent::Agent,
    files::{Bytes, Changed, Landed},
    id::EntryId,
    journal::{Blob, Body, Cause, Change, Entry},
    text,
};

/// Files are dated by a coarser clock than entries are.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

impl Reviews {
    /// Ends the present span, if there is one. With `open`, a new one begins. The caller holds the family's lock.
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
            root.note(format!(
                "Too large for checkpoints, review and undo: {}",
                text::list(snapshot.skipped.iter())
            ));
        }
        let found = match last.as_deref() {
            Some(start @ Entry { body: Body::Checkpoint { tree, open: true, left_out }, .. }) => {
                unwitnessed(&store, root, start, tree, left_out, &snapshot).await
            }
            _ => Ok(Vec::new()),
        };
        let recorded = found.map(|changes| root.record_changes(Cause::Agent, changes));
        let left_out = if open { store.put_paths(&snapshot.left_out).await? } else { None };
        root.record_checkpoint(snapshot.tree, open, left_out);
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
            return self.witness(&root, Cause::Agent, path, changed).await;
        }
        for other in with_open_checkpoint(agent.agents().loaded()) {
            let cause = if Arc::ptr_eq(&other, &root) { Cause::Agent } else { Cause::Other };
            self.witness(&other, cause, path, changed).await;
        }
    }

    /// Records a save as the user's.
    pub async fn saved(&self, agents: Vec<Arc<Agent>>, path: &Path, before: Bytes, after: Bytes) {
        let changed = &Changed { before, after, landed: Landed::Disk };
        let witnessing = with_open_checkpoint(agents).map(async |root| {
            self.witness(&root, Cause::Other, path, changed).await;
        });
        futures::future::join_all(witnessing).await;
    }

    async fn witness(&self, root: &Arc<Agent>, cause: Cause, file: &Path, changed: &Changed) {
        let Changed { before, after, landed } = changed;
        let is_huge = [before, after].into_iter().flatten().any(|bytes| bytes.len() as u64 > LARGEST_FILE);
        let Some(path) = file.strip_prefix(&root.header.project).ok().filter(|path| path.to_str().is_some())
        else {
            return;
        };
        let is_gits_own = path.iter().any(|name| name == ".git");
        if is_huge || is_gits_own || before == after || file.starts_with(self.state.root()) {
            return;
        }
        let _writing = self.stores.lock(root.header.project.clone()).await;
        let recording = async {
            let (store, mode) = (self.store(root).await?, version::mode(file));
            let (before, after) = tokio::try_join!(store.put(before, mode), store.put(after, mode))?;
            let change =
                Change { unsaved: *landed == Landed::Buffer, ..Change::new(path.to_owned(), before, after) };
            root.record_changes(cause, vec![change]);
            Ok(())
        };
        super::warn_of(root, recording.await);
    }
}

pub(super) fn has_open_checkpoint(agent: &Agent) -> bool {
    agent.last_checkpoint().is_some_and(|last| matches!(last.body, Body::Checkpoint { open: true, .. }))
}

fn with_open_checkpoint(agents: Vec<Arc<Agent>>) -> impl Iterator<Item = Arc<Agent>> {
    agents.into_iter().filter(|agent| agent.header.child.is_none() && has_open_checkpoint(agent))
}

/// The changes that it takes, between the witnessed ones, to lead from the span's first tree to its last.
async fn unwitnessed(
    store: &Store,
    root: &Agent,
    start: &Entry,
    first: &str,
    left_out: &Option<Blob>,
    last: &Snapshot,
) -> Result<Vec<Change>> {
    let mut witnessed: BTreeMap<PathBuf, Vec<(EntryId, Change)>> = BTreeMap::new();
    for (entry, cause, change) in root.changes_after(start.id) {
        if matches!(cause, Cause::Agent | Cause::Other) && !change.unsaved {
            witnessed.entry(change.path.clone()).or_default().push((entry, change));
        }
    }
    let mut net =
        if first == last.tree { Vec::new() } else { store::compare(&store.repo, first, &last.tree).await? };
    let differing: HashSet<PathBuf> = net.iter().map(|change| change.path.clone()).collect();
    for path in witnessed.keys().filter(|path| !differing.contains(*path)) {
        let same = store.find(first, path).await?;
        net.push(Change::new(path.clone(), same.clone(), same));
    }

    let has_new = net.iter().any(|change| change.before.is_none());
    let left_out = if has_new { store.paths(left_out).await? } else { HashSet::new() };
    let on_disk = |path: &Path| fs::symlink_metadata(store.repo.top.join(path)).ok();
    let may_have_moved = left_out.iter().any(|path| on_disk(path).is_none());
    let mut changes = Vec::new();
    for Change { path, before, after, .. } in net {
        let (steps, file) = (witnessed.remove(&path), on_disk(&path));
        // A file that only enters or leaves the checkpoints, as when ignore rules change, is not new or gone.
        let is_left_out = file.as_ref().is_some_and(|file| !file.is_dir()) && !last.files.contains(&path);
        let born = file.and_then(|file| Timestamp::try_from(file.created().or(file.modified()).ok()?).ok());
        let is_moved = may_have_moved && born.is_some_and(|born| born < start.at - CLOCK_SLACK);
        let was_left_out = is_moved || path.ancestors().any(|path| left_out.contains(path));
        if is_left_out || (before.is_none() && was_left_out) {
            continue;
        }
        let (mut known, mut since) = (before, start.id);
        let mut reach = |known: Option<Blob>, next: Option<Blob>, since| {
            if known != next {
                changes.push(Change { since: Some(since), ..Change::new(path.clone(), known, next) });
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
