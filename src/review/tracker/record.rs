//! Turns the differences that a scan found into changes in agents' journals.

use std::{
    collections::{BTreeMap, HashSet},
    mem,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use futures::future::join_all;
use tokio::task::block_in_place;

use super::{
    Held, activity,
    scan::Difference,
    tree::{Content, Entry},
    watched, witness,
    witness::{Saves, Witnessed},
};
use crate::{
    config::Approval,
    files::Bytes,
    journal::{Blob, Cause, Change},
    review::{
        store::{Batch, Store},
        version,
        version::Version,
    },
    rpc::editor::FlushSaves,
};

impl Held {
    /// `saves` are those that were reported before the scan began.
    pub(super) async fn record(
        &mut self,
        mut differences: Vec<Difference>,
        saves: Saves,
        old_head: Option<String>,
    ) {
        let (mut witnessed, activities) =
            (mem::take(&mut self.baseline.witnessed), self.tracker.activities.all());
        let (roots, cause) = activity::attribute(&activities);
        if roots.is_empty() {
            return;
        }
        let count = differences.len();
        let mut doubtful = self.drop_checked_out(&mut differences, old_head.as_deref()).await;
        if differences.len() < count && cause == Cause::Command {
            for root in roots.iter().filter_map(|root| self.tracker.agent(root)) {
                root.record_changes(Cause::Command, old_head.clone(), Vec::new());
            }
        }
        doubtful.extend(self.ask_editors(&differences).await);
        doubtful.extend(only_copies(&differences));
        if let Some(warning) = watched::warning(&differences) {
            let roots = roots.iter().filter_map(|root| self.tracker.agent(root));
            for root in roots.filter(|root| root.approval() == Approval::Sandbox) {
                root.warn(warning.clone());
            }
        }

        let changes = block_in_place(|| {
            let (mut late, late_saves) = (Witnessed::new(), mem::take(&mut *self.tracker.saves.lock()));
            let torn = maybe_torn(&differences, [&saves, &late_saves]);
            self.add_saves(&mut witnessed, saves);
            self.add_saves(&mut late, late_saves);
            let mut changes = Vec::new();
            for net in self.net_changes(differences, &witnessed, &cause) {
                let mut steps = witnessed.remove(&net.path).unwrap_or_default();
                if let Some(saves) = late.get_mut(&net.path) {
                    match witness::take_seen(saves, &net.after) {
                        Some(seen) => steps.extend(seen),
                        None => drop(doubtful.insert(net.path.clone())),
                    }
                }
                if torn.contains(&net.path) && witness::passes_by(&steps, &net.before) {
                    doubtful.insert(net.path.clone());
                }
                changes.extend(witness::unwitnessed(net, &steps));
            }
            self.baseline.witnessed = late;
            changes
        });
        if changes.is_empty() {
            return;
        }
        let head = self.project.head().await;
        let (unknown, known): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|it| doubtful.contains(&it.path));
        for root in roots.into_iter().filter_map(|root| self.tracker.agent(root)) {
            for (cause, changes) in [(&cause, &known), (&Cause::Unknown, &unknown)] {
                if !changes.is_empty() {
                    root.record_changes(cause.clone(), head.clone(), changes.clone());
                }
            }
        }
    }

    /// Drops the differences that only follow a move of HEAD, as after a pull. Taking those back would
    /// leave an uncommitted reversal of the commits. Returns the files that the move changed, but which had
    /// or have uncommitted lines too.
    async fn drop_checked_out(
        &self,
        differences: &mut Vec<Difference>,
        old_head: Option<&str>,
    ) -> HashSet<PathBuf> {
        let (Some(old), Some(new)) = (old_head, &self.baseline.head) else { return HashSet::new() };
        if old == new || differences.is_empty() || self.project.has_only_committed(old).await {
            return HashSet::new();
        }
        let moved = self.project.files_between(old, new).await;
        let dirs: HashSet<&Path> = moved.keys().flat_map(|path| path.ancestors().skip(1)).collect();
        let is_directory = |entry: &Entry| entry.content == Content::Directory;
        let holds = |entry: &Option<Entry>, id: Option<&String>| match entry.as_ref().map(|it| &it.content) {
            Some(Content::Tracked(held) | Content::Copied(held)) => Some(held) == id,
            None | Some(Content::Directory) => id.is_none(),
            Some(_) => false,
        };
        differences.retain(|Difference { path, before, after, .. }| {
            if before.iter().chain(after).all(is_directory) {
                return !dirs.contains(path.as_path());
            }
            let (Some(old_id), tracked) = (moved.get(path), self.baseline.index.get(path)) else {
                return true;
            };
            let is_clean = tracked.is_some_and(|it| it.is_clean) || holds(after, tracked.map(|it| &it.id));
            !(is_clean && holds(before, old_id.as_ref()))
        });
        differences.iter().map(|it| it.path.clone()).filter(|path| moved.contains_key(path)).collect()
    }

    /// Has the editors that hold the changed files report their saves. Returns the files whose editor was
    /// too busy to answer.
    async fn ask_editors(&self, differences: &[Difference]) -> HashSet<PathBuf> {
        let asking = differences.iter().flat_map(|Difference { path, .. }| {
            let buffers = self.tracker.files.editors.buffers(&self.project.top.join(path), None);
            buffers.into_iter().map(async |buffer| {
                let editor = buffer.editor.clone();
                let flushing = async move { editor.ask(FlushSaves { buffer: buffer.state }).await };
                buffer.editor.promptly(flushing).await.is_err().then(|| path.clone())
            })
        });
        join_all(asking).await.into_iter().flatten().collect()
    }

    fn add_saves(&self, witnessed: &mut Witnessed, saves: Saves) {
        for (path, saves) in saves.0 {
            let file = self.project.top.join(&path);
            let blob = |bytes: Bytes| {
                let version = Version::with_mode_of(&file, bytes?);
                let stored =
                    (!self.project.is_secret(&file)).then(|| self.project.store.put_version(Some(&version)));
                Some(stored.and_then(Result::ok).flatten().unwrap_or_default())
            };
            let changes =
                saves.into_iter().map(|(before, after)| Change::new(path.clone(), blob(before), blob(after)));
            let steps = witnessed.entry(path.clone()).or_default();
            steps.extend(changes);
        }
    }

    /// Each file's change from the last scan to this one, with both versions in the store. A witnessed file
    /// that ended as it began is among them, because something must have changed it back.
    fn net_changes(&self, differences: Vec<Difference>, witnessed: &Witnessed, cause: &Cause) -> Vec<Change> {
        let mut sides: BTreeMap<PathBuf, [Option<Entry>; 2]> = BTreeMap::new();
        for path in witnessed.keys() {
            if let Some(entry) = self.baseline.tree.get(path) {
                sides.insert(path.clone(), [Some(entry.clone()), Some(entry.clone())]);
            }
        }
        sides.extend(differences.into_iter().map(|it| (it.path, [it.before, it.after])));
        // Build output comes and goes all the time. Only a command's harm to an ignored file is worth naming.
        sides.retain(|_, [before, after]| {
            let is_ignored = before.iter().chain(&*after).all(|entry| entry.content == Content::Ignored);
            !is_ignored || (before.is_some() && *cause == Cause::Command)
        });
        let mut repository = self.project.repo.as_ref().map(|repo| Batch::new(&repo.top, &repo.env));
        let changes = sides.into_iter().map(|(path, entries)| {
            let [before, after] =
                entries.map(|entry| Some(blob(entry?, &self.project.store, repository.as_mut())));
            Change::new(path.to_string_lossy().into_owned().into(), before, after)
        });
        changes
            .filter(|it| it.before != it.after || !it.is_stored() || witnessed.contains_key(&it.path))
            .collect()
    }
}

/// The saved files that the last scan may have read in the middle of a save, since they were missing, empty or just
/// written. The rest of that save would pass for a command's work.
fn maybe_torn(differences: &[Difference], saves: [&Saves; 2]) -> HashSet<PathBuf> {
    let is_suspect = |it: &&Difference| {
        saves.iter().any(|saves| saves.0.contains_key(&it.path))
            && it.before.as_ref().is_none_or(|before| before.is_doubtful || before.stat.size == 0)
    };
    differences.iter().filter(is_suspect).map(|it| it.path.clone()).collect()
}

/// The new files that may hold all that is left of a file which no checkpoint covers. Such a file was moved
/// in from where no scan looks, or appeared while an uncovered file vanished, as with `gzip`.
fn only_copies(differences: &[Difference]) -> impl Iterator<Item = PathBuf> {
    let covered = differences.iter().filter_map(|it| it.before.as_ref()).filter(|it| it.content.is_covered());
    let inodes: HashSet<u64> = covered.map(|entry| entry.stat.inode).collect();
    let has_loss = differences.iter().any(|Difference { before, after, .. }| {
        before.as_ref().is_some_and(|before| {
            !before.content.is_covered() && after.as_ref().is_none_or(|after| after.entries < before.entries)
        })
    });
    let is_suspect = move |it: &&Difference| match &it.after {
        Some(after) if it.was_moved_in => !inodes.contains(&after.stat.inode),
        Some(after) => has_loss && it.before.is_none() && after.content.is_covered(),
        None => false,
    };
    differences.iter().filter(is_suspect).map(|it| it.path.clone())
}

fn blob(entry: Entry, store: &Store, repository: Option<&mut Batch>) -> Blob {
    let (mode, bits) = version::split_mode(entry.stat.mode);
    let id = match entry.content {
        Content::Directory => return Blob { id: None, mode, bits },
        Content::Copied(id) => Some(id),
        // The blob is copied now, because the user's `git gc` may remove it from the repository.
        Content::Tracked(id) => repository
            .and_then(|repository| as_checked_out(repository.get(&id)?, entry.stat.size))
            .and_then(|bytes| store.put(&bytes).ok()),
        Content::Ignored | Content::TooLarge | Content::Secret | Content::Withheld => None,
    };
    if id.is_some() { Blob { id, mode, bits } } else { Blob::default() }
}

/// The bytes that a file of `size` bytes had on disk, if git called it clean with this blob. Returns `None`
/// if the file had mixed line endings, which the blob has lost.
fn as_checked_out(blob: Vec<u8>, size: u64) -> Option<Vec<u8>> {
    let bytes = if blob.len() as u64 == size { blob } else { blob.replace("\n", "\r\n") };
    (bytes.len() as u64 == size).then_some(bytes)
}
