//! Which of a child's changes the project lacks, and the edits that would bring them there.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use super::{
    changes,
    changes::{Change, Changes},
    place::{Disk, Worktree},
    tree,
    tree::Version,
};
use crate::{
    agent::Agent,
    files::disk,
    journal::Mode,
    review::{Contents, FileEdit},
};

/// What applying a child's changes would do.
pub struct Pending {
    pub edits: Vec<FileEdit>,
    /// Names the changed files that cannot be applied, each with the reason.
    pub left_out: Option<String>,
    /// What each file is in the worktree, to be recorded once it is applied.
    pub(super) versions: BTreeMap<String, Option<Version>>,
}

impl Pending {
    /// Only reads, so it needs no lock.
    pub async fn of(child: &Arc<Agent>) -> Result<Self> {
        let worktree = Worktree::at_rest(child).await?;
        let changes = Changes::of(&worktree).await?;
        let files = since_last_apply(&worktree, &changes).await?;
        let contents = changes::contents(&changes.store, &files).await?;
        let side = |version: &Option<Version>| {
            version.as_ref().map(|it| Contents { bytes: contents[&it.id].clone(), mode: it.mode() })
        };
        let edits = files
            .iter()
            .map(|it| FileEdit {
                path: PathBuf::from(&it.path),
                before: side(&it.before),
                after: side(&it.after),
            })
            .collect();
        let versions = files.into_iter().map(|change| (change.path, change.after)).collect();
        Ok(Self { edits, left_out: changes.left_out_names(), versions })
    }
}

/// The changes that the project's files lack at present.
///
/// The files are looked at, and no record is trusted, because the user may have undone an apply, or merged the
/// branch with git.
pub async fn lacking(worktree: &Worktree, changes: &Changes) -> Result<Vec<Change>> {
    let files = since_last_apply(worktree, changes).await?;
    let contents = changes::contents(&changes.store, &files).await?;
    let mut lacking = Vec::new();
    for change in files {
        if !is_in_project(worktree, &change, &contents).await? {
            lacking.push(change);
        }
    }
    Ok(lacking)
}

/// The changes, each from the version that was last applied if the project still has that. A child that is
/// given a second task may change its own lines again, which would otherwise conflict with its first result.
async fn since_last_apply(worktree: &Worktree, changes: &Changes) -> Result<Vec<Change>> {
    let mut files: BTreeMap<&String, Change> =
        changes.files.iter().map(|it| (&it.path, it.clone())).collect();
    let mut earlier = Vec::new();
    for (path, applied) in &changes.start.applied {
        let before = files.get(path).map_or(changes.then.get(path), |change| change.before.as_ref());
        let is_taken_back = changes.now.get(path) == changes.then.get(path);
        if files.contains_key(path) || is_taken_back && !changes.left_out.contains_key(path) {
            earlier
                .push((path, Change { path: path.clone(), before: before.cloned(), after: applied.clone() }));
        }
    }
    let first_results: Vec<_> = earlier.iter().map(|(_, change)| change).collect();
    let contents = changes::contents(&changes.store, first_results).await?;
    for (path, first) in earlier {
        if is_in_project(worktree, &first, &contents).await? {
            files
                .insert(path, Change { before: first.after, after: changes.now.get(path).cloned(), ..first });
        }
    }
    Ok(files.into_values().filter(|change| change.before != change.after).collect())
}

/// Whether making the change in the project's file would leave it as it is.
async fn is_in_project(
    worktree: &Worktree,
    change: &Change,
    contents: &HashMap<String, Vec<u8>>,
) -> Result<bool> {
    let (top, path) = (&worktree.project.top, Path::new(&change.path));
    let (after, found) = match (&change.after, Disk::at(top).file(path)) {
        (Some(after), Some(found)) => (after, found),
        (after, found) => return Ok(after.is_none() && found.is_none()),
    };
    let (mode, bytes) = match found.permissions().mode() & 0o100 {
        _ if found.is_symlink() => {
            (Mode::Symlink, fs::read_link(top.join(path))?.into_os_string().into_vec())
        }
        executable => {
            let Ok(bytes) = disk::load(&top.join(path)) else { return Ok(false) };
            (if executable == 0 { Mode::File } else { Mode::Executable }, bytes)
        }
    };
    let is_mode_changed = change.before.as_ref().is_none_or(|before| before.mode() != after.mode());
    if is_mode_changed && mode != after.mode() {
        return Ok(false);
    }
    let before = change.before.as_ref().map_or(&[][..], |before| &contents[&before.id]);
    Ok(tree::carry(&worktree.project, before, &contents[&after.id], &bytes).await? == Some(bytes))
}
