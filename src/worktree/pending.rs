//! Which of a worktree's changes the project lacks, and the edits that would bring them there.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
    sync::Arc,
};

use anyhow::{Context, Result};
use tokio::task::block_in_place;

use super::{
    changes::{self, Changes},
    place::{Disk, Worktree},
    replay,
    start::Tip,
    tree::Change,
};
use crate::{
    agent::Agent,
    files::merge,
    review::{Contents, FileEdit},
};

/// What applying a worktree's changes would do.
pub struct Pending {
    pub edits: Vec<FileEdit>,
    /// The same changes, in the same order, to be recorded once they are applied.
    pub(super) files: Vec<Change>,
    /// True if the edits lead to the user's resolution of a conflict, and not to the worktree's version.
    pub(super) is_resolved: bool,
}

#[derive(PartialEq)]
enum Presence {
    /// Making the change in the project's file would leave it as it is.
    Present,
    Absent,
    /// The project's file has other changes in the same place.
    Overlaid,
}

impl Pending {
    /// Only reads, so it needs no lock.
    pub async fn of(child: &Arc<Agent>) -> Result<Self> {
        let worktree = Worktree::of(child).await?;
        worktree.check_at_rest()?;
        worktree.check_exists()?;
        Self::among(&worktree, &Changes::of(&worktree).await?).await
    }

    /// The changes that the project's files lack at present.
    ///
    /// The files are looked at, because the user may have undone an apply, or taken the changes with git.
    pub(super) async fn among(worktree: &Worktree, changes: &Changes) -> Result<Self> {
        let files = since_last_apply(worktree, changes).await?;
        let edits = changes::edits(&changes.store, &files).await?;
        let mut disk = Disk::at(&worktree.project.top);
        let is_lacking = |(edit, _): &(FileEdit, Change)| {
            disk.read(&edit.path).map_or(true, |found| presence(edit, &found) != Presence::Present)
        };
        let (edits, files) = block_in_place(|| edits.into_iter().zip(files).filter(is_lacking).unzip());
        Ok(Self { edits, files, is_resolved: false })
    }

    /// As [`Self::among`], but also brings the agent's row up to date, and records as applied what the user has
    /// taken by other means, such as a squashed merge.
    pub(super) async fn publish(worktree: &Worktree, changes: &mut Changes) -> Result<Self> {
        let pending = Self::among(worktree, changes).await?;
        let lacking: BTreeSet<String> = pending.files.iter().map(|change| change.path.clone()).collect();
        let Changes { start, files, .. } = changes;
        if start.lacking != lacking {
            for Change { path, after, .. } in files.iter() {
                let has_arrived = start.lacking.contains(path) && !lacking.contains(path);
                if has_arrived && start.applied.get(path) != Some(after) {
                    start.applied.insert(path.clone(), after.clone());
                    start.merges.remove(path);
                }
            }
            start.lacking = lacking;
            start.save(worktree)?;
        }
        worktree.publish(!pending.files.is_empty())?;
        Ok(pending)
    }

    /// The change to one file.
    pub(super) fn only(self, path: &str) -> Result<(FileEdit, Change)> {
        let found = self.edits.into_iter().zip(self.files).find(|(_, change)| change.path == path);
        found.with_context(|| format!("{path} has no changes left to apply"))
    }
}

/// Brings the agent's row up to date with what the project lacks.
pub async fn publish(worktree: &Worktree) -> Result<()> {
    Pending::publish(worktree, &mut Changes::of(worktree).await?).await.map(drop)
}

/// The latest state of the branch that the project's HEAD holds, be it merged or applied with its commits.
async fn merged_tip<'a>(worktree: &Worktree, Changes { start, .. }: &'a Changes) -> Option<&'a Tip> {
    for tip in start.tips.iter().rev() {
        if worktree.project.is_ancestor(&tip.commit, "HEAD").await
            || replay::is_landed(&worktree.project, start, &tip.commit, "HEAD").await
        {
            return Some(tip);
        }
    }
    None
}

/// The changes, each from the version that was last applied if the project still has that. An agent that is
/// given a second task may change its own lines again, which would otherwise conflict with its first result.
async fn since_last_apply(worktree: &Worktree, changes: &Changes) -> Result<Vec<Change>> {
    let mut files: BTreeMap<String, Change> =
        changes.files.iter().map(|it| (it.path.clone(), it.clone())).collect();
    let is_taken_back = |path: &String| {
        changes.now.get(path) == changes.then.get(path) && !changes.left_out.contains_key(path)
    };
    // As with git, a change that was merged stays so whatever the user has done to it since.
    for (path, merged) in merged_tip(worktree, changes).await.into_iter().flat_map(|tip| &tip.files) {
        if files.contains_key(path) || is_taken_back(path) {
            let (before, after) = (merged.clone(), changes.now.get(path).cloned());
            files.insert(path.clone(), Change { path: path.clone(), before, after });
        }
    }
    let mut earlier = Vec::new();
    for (path, applied) in &changes.start.applied {
        let before = files.get(path).map_or(changes.then.get(path), |change| change.before.as_ref());
        if files.contains_key(path) || is_taken_back(path) {
            earlier.push(Change { path: path.clone(), before: before.cloned(), after: applied.clone() });
        }
    }
    let mut disk = Disk::at(&worktree.project.top);
    for (edit, first) in changes::edits(&changes.store, &earlier).await?.into_iter().zip(earlier) {
        let Ok(found) = disk.read(&edit.path) else { continue };
        let merge = changes.start.merges.get(&first.path);
        let merge = match merge {
            Some(merge) => changes::edits(&changes.store, slice::from_ref(merge)).await?.pop(),
            None => None,
        };
        let is_applied = match presence(&edit, &found) {
            Presence::Present => true,
            _ if merge.as_ref().is_some_and(|merge| merge.after == found) => true,
            Presence::Absent => false,
            // The user has worked on the same lines, either since the apply or since taking it back.
            Presence::Overlaid => {
                let FileEdit { before, after, .. } = merge.as_ref().unwrap_or(&edit);
                before == after || changes::is_nearer(bytes(&found), bytes(after), bytes(before))
            }
        };
        if is_applied {
            let after = changes.now.get(&first.path).cloned();
            files.insert(first.path.clone(), Change { path: first.path, before: first.after, after });
        }
    }
    Ok(files.into_values().filter(|change| change.before != change.after).collect())
}

fn presence(FileEdit { before, after, .. }: &FileEdit, found: &Option<Contents>) -> Presence {
    let (Some(wanted), Some(file)) = (after, found) else {
        return if after == found { Presence::Present } else { Presence::Absent };
    };
    if before.as_ref().is_none_or(|before| before.mode != wanted.mode) && file.mode != wanted.mode {
        return Presence::Absent;
    }
    let [from, to, present] = [before, after, found].map(|side| Some(bytes(side).to_owned()));
    match merge::carry(&from, &to, &present) {
        Ok(merged) if merged == present => Presence::Present,
        Ok(_) => Presence::Absent,
        Err(_) => Presence::Overlaid,
    }
}

/// A missing file counts as an empty one.
pub fn bytes(side: &Option<Contents>) -> &[u8] {
    side.as_ref().map_or(&[], |contents| &contents.bytes)
}
