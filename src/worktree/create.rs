//! Making a worktree: a branch at the user's HEAD, and a copy of the user's files as they are on disk.
//!
//! The files are copied and not checked out, so the child starts from the very bytes that its changes will be
//! merged into, and nothing that is uncommitted has to enter the user's repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::{
    commit, history,
    place::{Disk, Worktree, quietly, resolve, within},
    remove,
    start::Start,
    tree,
};
use crate::{config::paths, git::Repo};

/// A worktree that git knows of, and that has no starting point yet.
pub enum Added {
    /// An empty worktree, with its branch at this commit.
    Empty { base: String },
    /// A checkout of a branch that outlived its folder, and that began at this commit.
    Restored { base: String },
}

/// The first step, which needs the repository to itself: git cannot add two worktrees at once.
pub async fn add(worktree: &Worktree) -> Result<Added> {
    let (project, dir) = (&worktree.project, worktree.own.top_bytes());
    let earlier_base = Start::earlier_base(worktree);
    remove::delete_files(worktree).await?;
    fs::create_dir_all(&worktree.private.0)?;
    fs::write(worktree.private.unfinished(), "")?;

    let head = resolve(project, "HEAD").await;
    // A branch whose folder was deleted may be all that is left of the child's work.
    if let Some(tip) = worktree.tip().await
        && !history::is_ancestor(project, &tip, head.as_deref().unwrap_or("HEAD")).await
    {
        let base = match earlier_base {
            Some(base) => base,
            None => project.git(["merge-base", "HEAD", &tip]).text().await.unwrap_or(tip),
        };
        let adding = quietly(project, ["worktree", "add", "--quiet"]);
        adding.args([&dir]).args([&worktree.branch]).run().await?;
        return Ok(Added::Restored { base });
    }
    let base = match head {
        Some(head) => head,
        None => commit::create(project, &tree::write(project, &[]).await?, None, "Start").await?,
    };
    let adding = quietly(project, ["worktree", "add", "--quiet", "--no-checkout", "-B", &worktree.branch]);
    adding.args([&dir]).args([&base]).run().await?;
    Ok(Added::Empty { base })
}

/// The second step, which can run beside that of other children.
pub async fn fill(worktree: &Worktree, added: &Added, stop: &CancellationToken) -> Result<()> {
    match added {
        Added::Restored { base } => Start::of_checkout(worktree, base.clone()).await?,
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
            hide_untracked(worktree).await?;
            Start::of_copy(worktree, base.clone(), submodules, &paths).await?
        }
    };
    fs::create_dir_all(&worktree.child.header.cwd)?;
    Ok(fs::remove_file(worktree.private.unfinished())?)
}

/// Clears away a worktree that could not be filled, so that half a copy does not keep a disk full.
pub async fn abandon(worktree: &Worktree, added: &Added) -> Result<()> {
    remove::delete_files(worktree).await?;
    if let Added::Empty { base } = added {
        quietly(&worktree.project, ["update-ref", "-d", &worktree.branch_ref(), base]).run().await?;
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
    let state = worktree.child.env().map(|env| paths::resolve(env.config.state.root()));
    let state = state.filter(|state| !worktree.project.top.starts_with(state));

    let (mut disk, mut secrets) = (Disk::at(&theirs.top), Vec::new());
    block_in_place(|| {
        for name in &visible {
            ensure!(!stop.is_cancelled(), "it was stopped");
            let path = name.to_path()?;
            let (from, from_top) = (theirs.top.join(path), Path::new(folder).join(path));
            if disk.file(path).is_none() || state.as_ref().is_some_and(|state| from.starts_with(state)) {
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
    // child gets the committed version, which it could read from the history anyway.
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
    let Some(head) = resolve(&theirs, "HEAD").await else { return Ok(None) };
    let cloning = quietly(&worktree.own, ["clone", "--quiet", "--shared", "--no-checkout", "--"]);
    cloning.args([theirs.top_bytes(), ours.top_bytes()]).run().await?;
    quietly(&ours, ["update-ref", "--no-deref", "-m", "checkout: the start", "HEAD", &head]).run().await?;
    Ok(Some(head))
}

/// Writes the patterns that keep a child's `git add --all` from committing the user's untracked files.
///
/// The file takes the place of the user's global ignore file in the child's jobs, so it begins with that.
async fn hide_untracked(worktree: &Worktree) -> Result<()> {
    let own = &worktree.own;
    let listing = ["ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"];
    let untracked = own.git(listing).run().await?;
    if untracked.is_empty() {
        return Ok(());
    }
    let global = global_excludes(own).await.and_then(|file| fs::read(file).ok());
    let mut patterns = global.unwrap_or_default();
    for path in tree::records(&untracked) {
        patterns.extend(b"\n/");
        for byte in path {
            match byte {
                b'\n' | b'\r' => patterns.push(b'?'),
                b'\\' | b'*' | b'?' | b'[' | b' ' => patterns.extend([b'\\', *byte]),
                _ => patterns.push(*byte),
            }
        }
    }
    Ok(fs::write(worktree.private.excludes(), patterns)?)
}

async fn global_excludes(repo: &Repo) -> Option<PathBuf> {
    if let Ok(file) = repo.git(["config", "--type=path", "core.excludesFile"]).text().await {
        return Some(repo.top.join(file));
    }
    let settings = repo.env.get("XDG_CONFIG_HOME").map(PathBuf::from);
    Some(settings.or_else(|| Some(Path::new(repo.env.get("HOME")?).join(".config")))?.join("git/ignore"))
}
