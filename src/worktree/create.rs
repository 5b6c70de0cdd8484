//! Making a worktree: a branch at the user's HEAD, and a copy of the user's files as they are on disk.
//!
//! The files are copied and not checked out, so the agent starts from the very bytes that its changes will be
//! merged into, and nothing that is uncommitted has to enter the user's repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::symlink,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::{
    branch,
    changes::Changes,
    commit, hide, others,
    place::{Disk, Worktree, quietly, within},
    remove,
    start::Start,
    tree,
};
use crate::{config::paths, journal::WorktreeState};

/// A worktree that git knows of, and that has no starting point yet.
pub enum Added {
    /// An empty worktree, with its branch at this commit.
    Empty { base: String },
    /// A checkout of a branch that outlived its folder, and that began at this commit. `earlier` still tells which
    /// of its commits are rouse's.
    Restored { base: String, earlier: Box<Start> },
}

/// The first step, which needs the repository to itself: git cannot add two worktrees at once.
pub async fn add(worktree: &mut Worktree) -> Result<Added> {
    let (earlier_base, earlier) =
        (Start::earlier_base(worktree), Start::stored(&worktree.private).unwrap_or_default());
    remove::delete_files(worktree).await?;
    fs::create_dir_all(&worktree.private.0)?;
    fs::write(worktree.private.unfinished(), "")?;

    if worktree.tip().await.is_none() || worktree.is_checked_out().await? {
        worktree.branch = branch::free_name(worktree).await?;
    }
    worktree.publish(false)?;

    let (project, dir) = (&worktree.project, worktree.own.top_bytes());
    let head = project.resolve("HEAD").await;
    // A branch whose folder was deleted may be all that is left of the agent's work.
    if let Some(tip) = worktree.tip().await
        && !project.is_ancestor(&tip, head.as_deref().unwrap_or("HEAD")).await
    {
        let base = match earlier_base {
            Some(base) => base,
            None => project.git(["merge-base", "HEAD", &tip]).text().await.unwrap_or(tip),
        };
        let adding = quietly(project, ["worktree", "add", "--quiet"]);
        adding.args([&dir]).args([&worktree.branch]).run().await?;
        return Ok(Added::Restored { base, earlier: earlier.into() });
    }
    let base = match head {
        Some(head) => head,
        None => commit::create(project, &tree::write(project, &[]).await?, None, "Start").await?,
    };
    let adding = quietly(project, ["worktree", "add", "--quiet", "--no-checkout", "-B", &worktree.branch]);
    adding.args([&dir]).args([&base]).run().await?;
    Ok(Added::Empty { base })
}

/// The second step, which can run beside that of other agents.
pub async fn fill(worktree: &Worktree, added: &Added, stop: &CancellationToken) -> Result<()> {
    let mut start = match added {
        Added::Restored { base, earlier } => {
            let mut start = Start::of_checkout(worktree, base.clone()).await?;
            (start.commits, start.replaced, start.landed) =
                (earlier.commits.clone(), earlier.replaced.clone(), earlier.landed.clone());
            start
        }
        Added::Empty { base } => {
            let (mut paths, mut submodules) = (BTreeSet::new(), BTreeMap::new());
            let mut folders = vec![String::new()];
            while let Some(folder) = folders.pop() {
                for inner in copy_repository(worktree, &folder, &mut paths, stop).await? {
                    if let Some(head) = clone_submodule(worktree, &inner).await? {
                        submodules.insert(inner.clone(), head);
                        folders.push(inner);
                    }
                }
            }
            let mut start = Start::of_copy(worktree, base.clone(), submodules, &paths).await?;
            start.hidden = hide::changed_by_user(worktree, &start, &worktree.own).await?;
            start
        }
    };
    start.included = copy_included(worktree, stop).await?;
    start.save(worktree)?;
    hide::tracked(worktree, &start.hidden).await?;
    hide::untracked(worktree, &[]).await?;
    if start.included.is_empty() { Ok(()) } else { others::discount(worktree, Changes::of(worktree).await?) }
}

/// The last step, after which the worktree counts as existing.
pub fn finish(worktree: &Worktree) -> Result<()> {
    fs::create_dir_all(&worktree.agent.header.cwd)?;
    fs::write(worktree.private.setup(), format!("setup_{:016x}", fastrand::u64(..)))?;
    Ok(fs::remove_file(worktree.private.unfinished())?)
}

/// Copies the untracked files that `.worktreeinclude` names and that the worktree lacks. Returns their paths.
async fn copy_included(worktree: &Worktree, stop: &CancellationToken) -> Result<BTreeSet<String>> {
    let project = &worktree.project;
    let Some(patterns) = worktree.include_file() else { return Ok(BTreeSet::new()) };
    let listing = project.git(["ls-files", "-z", "--others", "--ignored", "--exclude-from"]);
    let listed = listing.args([patterns.as_os_str().as_encoded_bytes()]).run().await?;
    let (mut disk, mut copied) = (Disk::at(&project.top), BTreeSet::new());
    block_in_place(|| {
        for name in tree::records(&listed).filter_map(|name| name.to_str().ok()) {
            ensure!(!stop.is_cancelled(), "it was stopped");
            let (path, from, to) = (Path::new(name), project.top.join(name), worktree.dir().join(name));
            let is_free = to.symlink_metadata().is_err() && paths::resolve(&to) == to;
            if !is_free || disk.file(path).is_none() || worktree.is_state(path) {
                continue;
            }
            // A relative link that leaves the project would lead nowhere from the worktree.
            let target = paths::resolve(&from);
            if target.starts_with(&project.top) {
                copy_file(&from, &to).with_context(|| format!("cannot copy {name}"))?;
            } else {
                fs::create_dir_all(to.with_file_name(""))?;
                symlink(target, to)?;
            }
            copied.insert(name.to_owned());
        }
        Ok(copied)
    })
}

/// Clears away a worktree that could not be filled, so that half a copy does not keep a disk full.
pub async fn abandon(worktree: &Worktree, added: &Added) -> Result<()> {
    remove::delete_files(worktree).await?;
    if let Added::Empty { base } = added {
        quietly(&worktree.project, ["update-ref", "-d", &worktree.branch_ref(), base]).run().await?;
        worktree.agent.set_worktree_state(WorktreeState::default())?;
    }
    Ok(())
}

/// Copies the files of the project, or of its submodule in `folder`, and adds their paths to `paths`.
/// Returns the folders of the submodules in it.
async fn copy_repository(
    worktree: &Worktree,
    folder: &str,
    paths: &mut BTreeSet<BString>,
    stop: &CancellationToken,
) -> Result<Vec<String>> {
    let (theirs, ours) = (within(&worktree.project, folder), within(&worktree.own, folder));
    quietly(&ours, ["read-tree", "HEAD"]).run().await?;
    let (committed, visible) = (tree::read(&ours, "HEAD").await?, tree::visible(&theirs).await?);
    let (mut disk, mut secrets) = (Disk::at(&theirs.top), Vec::new());
    block_in_place(|| {
        for name in &visible {
            ensure!(!stop.is_cancelled(), "it was stopped");
            let path = name.to_path()?;
            let (from, from_top) = (theirs.top.join(path), Path::new(folder).join(path));
            if disk.file(path).is_none() || worktree.is_state(&from_top) {
                continue;
            }
            if !worktree.is_secret(&from_top) {
                copy_file(&from, &ours.top.join(path)).with_context(|| format!("cannot copy {name}"))?;
            } else if name.to_str().is_ok_and(|name| committed.contains_key(name)) {
                secrets.push(name);
            }
            paths.insert(from_top.as_os_str().as_encoded_bytes().into());
        }
        Ok(())
    })?;
    // A committed file with a secret's name is often a placeholder or a fixture that the project needs. The
    // agent gets the committed version, which it could read from the history anyway.
    quietly(&ours, ["checkout-index", "-z", "--stdin"]).input(bstr::join("\0", secrets)).run().await?;

    let flagged = theirs.git(["ls-files", "-z", "-t"]).run().await?;
    let sparse = tree::records(&flagged).filter_map(|record| record.strip_prefix(b"S ")?.to_str().ok());
    let sparse = sparse.filter(|path| committed.contains_key(*path) && !ours.top.join(path).exists());
    let skipping = quietly(&ours, ["update-index", "--skip-worktree", "-z", "--stdin"]);
    skipping.input(bstr::join("\0", sparse)).run().await?;
    quietly(&ours, ["update-index", "-q", "--refresh"]).output().await?;

    let submodules = committed.into_iter().filter(|(_, version)| version.is_submodule());
    Ok(submodules.map(|(path, _)| Path::new(folder).join(path).display().to_string()).collect())
}

/// Passes over a file that the user has just deleted, or that cannot be read.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.with_file_name(""))?;
    let copied = match fs::read_link(from) {
        Ok(target) => symlink(target, to),
        Err(_) => fs::copy(from, to).map(drop),
    };
    match copied {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
            Ok(())
        }
        copied => copied,
    }
}

/// Gives a submodule that the user has checked out a repository in the worktree, with no files yet. Returns
/// the commit that it is at.
async fn clone_submodule(worktree: &Worktree, folder: &str) -> Result<Option<String>> {
    let (theirs, ours) = (within(&worktree.project, folder), within(&worktree.own, folder));
    // The user may have put a file or a symlink in the submodule's place.
    if ours.top.symlink_metadata().is_ok() || paths::resolve(&theirs.top) != theirs.top {
        return Ok(None);
    }
    if fs::create_dir_all(&ours.top).is_err() || !theirs.top.join(".git").exists() {
        return Ok(None);
    }
    let Some(head) = theirs.resolve("HEAD").await else { return Ok(None) };
    let cloning = quietly(&worktree.own, ["clone", "--quiet", "--shared", "--no-checkout", "--"]);
    cloning.args([theirs.top_bytes(), ours.top_bytes()]).run().await?;
    quietly(&ours, ["update-ref", "--no-deref", "-m", "checkout: the start", "HEAD", &head]).run().await?;
    Ok(Some(head))
}
