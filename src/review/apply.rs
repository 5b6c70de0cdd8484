//! Changing many files for the user: all of them, or none.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    fs::Permissions,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use ignore::WalkBuilder;
use rustix::fs::{Access, access};

use super::{
    Reviews, checkpoint, version,
    version::{Present, Steps, Version},
};
use crate::{
    agent::Agent,
    config::paths,
    files::{Bytes, disk, merge},
    id::Id,
    journal::{Cause, Change, Mode},
    rpc::Event,
    text,
};

/// One change to make, on disk or in unsaved text.
struct Move {
    path: PathBuf,
    from: Version,
    to: Version,
    unsaved: bool,
}

impl Reviews {
    /// Takes the steps in each file unless any conflicts. Returns the changes, which it has recorded.
    pub async fn apply(
        &self,
        root: &Arc<Agent>,
        cause: Cause,
        steps: Vec<(PathBuf, Steps)>,
    ) -> Result<Vec<Change>> {
        let (project, store) = (&root.header.project, self.store(root).await?);
        let _alone = self.families.lock(root.id().clone()).await;
        let moves = self.plan(root, steps).await?;

        // These changes are recorded here, so a span must not find them too.
        let reopens = checkpoint::has_open_checkpoint(root);
        if reopens {
            self.checkpoint(root, false).await?;
        }
        let mut changes = Vec::new();
        let applying = async {
            for Move { path, from, to, unsaved } in moves {
                let (before, after) =
                    tokio::try_join!(store.put(&from.bytes, from.mode), store.put(&to.bytes, to.mode))?;
                let is_deleted = to.bytes.is_none();
                let making = self.make(&project.join(&path), root.id(), from, to, unsaved).await;
                making.with_context(|| format!("cannot change {}", path.display()))?;
                if is_deleted {
                    remove_empty_dirs(project, &path);
                }
                changes.push(Change { unsaved, ..Change::new(path, before, after) });
            }
            anyhow::Ok(())
        };
        let applied = applying.await;
        root.record_changes(cause, changes.clone());
        self.observer.publish(Event::FilesChanged);
        if reopens {
            self.checkpoint(root, true).await?;
        }
        applied.map(|()| changes)
    }

    async fn plan(&self, root: &Agent, steps: Vec<(PathBuf, Steps)>) -> Result<Vec<Move>> {
        let (project, mut moves, mut conflicts) = (&root.header.project, Vec::new(), Vec::new());
        for (path, steps) in steps {
            let present = Present::of(&self.files, &project.join(&path), root.id()).await?;
            for (from, taken, unsaved) in present.take(&steps) {
                match taken {
                    Ok(to) if to == from => {}
                    Ok(to) if to.bytes.is_some() || !unsaved => {
                        moves.push(Move { path: path.clone(), from, to, unsaved })
                    }
                    _ => conflicts.push(path.clone()),
                }
            }
        }
        let deleted = moves.iter().filter(|it| it.to.bytes.is_none()).map(|it| project.join(&it.path));
        let deleted: HashSet<PathBuf> = deleted.collect();
        let blocked = moves.iter().filter(|it| !it.unsaved && !is_clear(&project.join(&it.path), &deleted));
        conflicts.extend(blocked.map(|it| it.path.clone()));
        conflicts.dedup();
        let names = text::list(conflicts.iter().map(|path| path.display()));
        ensure!(conflicts.is_empty(), "nothing was changed, because later changes conflict in {names}");
        // Deletions first, since a file may take the place of a directory.
        moves.sort_by_key(|it| it.to.bytes.is_some());
        Ok(moves)
    }

    async fn make(&self, path: &Path, agent: &Id, from: Version, to: Version, unsaved: bool) -> Result<()> {
        let (mode, exists) = (to.mode, to.bytes.is_some());
        if to.bytes.is_some() && from.mode != Mode::Symlink && path.is_dir() {
            // The plan found nothing in it but directories, and files that have been deleted by now.
            fs::remove_dir_all(path)?;
        }
        if [from.mode, to.mode].contains(&Mode::Symlink) {
            replace_link(path, &from, &to)?;
        } else if from.bytes != to.bytes {
            let edit = move |bytes: &Bytes| {
                merge::carry(&from.bytes, &to.bytes, bytes).map_err(|_| anyhow!("it has just been changed"))
            };
            let file = self.files.lock(path, agent).await;
            if unsaved {
                return file.change(move |bytes, _| edit(bytes)).await.map(drop);
            }
            file.change_disk(edit).await?;
        }
        if exists && !unsaved && version::mode(path) != mode {
            let bits = fs::metadata(path)?.permissions().mode();
            let bits = if mode == Mode::Executable { bits | (bits & 0o444) >> 2 } else { bits & !0o111 };
            fs::set_permissions(path, Permissions::from_mode(bits))?;
        }
        Ok(())
    }
}

/// A link is replaced, never written through.
fn replace_link(path: &Path, from: &Version, to: &Version) -> Result<()> {
    if from.bytes.is_some() {
        disk::remove(path)?;
    }
    match &to.bytes {
        Some(target) if to.mode == Mode::Symlink => {
            fs::create_dir_all(path.with_file_name(""))?;
            Ok(symlink(OsStr::from_bytes(target), path)?)
        }
        Some(bytes) => disk::save(path, bytes),
        None => Ok(()),
    }
}

/// Whether the path can be written once these files are gone.
fn is_clear(path: &Path, deleted: &HashSet<PathBuf>) -> bool {
    let is_writable = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    let is_there = |path: &&Path| path.symlink_metadata().is_ok() && !deleted.contains(*path);
    let Some(dir) = path.ancestors().skip(1).find(is_there) else { return false };
    // A directory may since have become a link to somewhere else.
    let is_reachable = dir.is_dir() && is_writable(dir) && paths::resolve(dir) == dir;
    is_reachable
        && match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                (WalkBuilder::new(path).standard_filters(false).build()).all(|entry| {
                    entry.is_ok_and(|it| {
                        it.file_type().is_some_and(|kind| kind.is_dir()) || deleted.contains(it.path())
                    })
                })
            }
            Ok(found) if found.is_file() => deleted.contains(path) || is_writable(path),
            _ => true,
        }
}

fn remove_empty_dirs(project: &Path, path: &Path) {
    let dirs = path.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty());
    dirs.map(|dir| fs::remove_dir(project.join(dir))).take_while(Result::is_ok).for_each(drop);
}

/// The files that were changed, for the model.
pub fn names(changes: &[Change]) -> String {
    let mut paths: Vec<&Path> = changes.iter().map(|change| change.path.as_path()).collect();
    paths.dedup();
    text::list(paths.iter().map(|path| path.display()))
}
