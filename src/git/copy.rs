//! Copies of files that are about to be discarded or overwritten, kept as trees in the object database.

use std::{
    fs,
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::Path,
};

use anyhow::Result;
use bstr::{BString, ByteSlice};

use super::{
    Repo,
    quoting::quote,
    repo::{LINK, PATHS_AT_ONCE},
};

/// Copies those of the files that no commit has, and returns the command that restores them.
pub async fn keep_uncommitted(repo: &Repo, files: &[BString]) -> Result<Option<String>> {
    let mut changed = Vec::new();
    for file in files {
        let path = repo.relative(file)?;
        let status = repo.git(["status", "--porcelain", "--ignored", "--untracked-files=all", "--"]);
        if !status.args([&path]).run().await?.is_empty() {
            changed.push(path);
        }
    }
    keep(repo, &changed.iter().collect::<Vec<_>>(), true).await
}

/// Copies the files, and returns the command that restores them. `None` if there was nothing to copy.
pub async fn keep(repo: &Repo, paths: &[&BString], with_staged: bool) -> Result<Option<String>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let (mut files, mut entries) = (BString::default(), BString::default());
    for path in paths {
        match fs::symlink_metadata(repo.top.join(path.to_path()?)) {
            Ok(metadata) if metadata.is_dir() => files.extend_from_slice(&files_in(repo, path).await?),
            Ok(_) => files.extend(path.iter().chain(b"\0")),
            Err(_) => {}
        }
    }
    for some in paths.chunks(PATHS_AT_ONCE).filter(|_| with_staged) {
        let listed = repo.git(["ls-files", "--stage", "-z", "--"]).args(some).run().await?;
        // A tree cannot hold the stages of a conflict.
        let merged = listed.split_inclusive(|byte| *byte == 0).filter(|it| it.fields().nth(2) == Some(b"0"));
        entries.extend(merged.flatten());
    }
    let worktree = tree(repo, store(repo, &files).await?).await?;
    let staged = tree(repo, entries).await?.filter(|tree| Some(tree) != worktree.as_ref());
    let restore = |tree: String| format!("To restore: :AgentGit restore --overlay -s {tree:.10} .");
    Ok(match (worktree, staged) {
        (Some(worktree), Some(staged)) => {
            Some(format!("{} (what was staged is {staged:.10})", restore(worktree)))
        }
        (worktree, staged) => worktree.or(staged).map(restore),
    })
}

/// Stores files byte for byte, and lists them for `update-index --index-info`. A clean filter may drop a part of
/// a file, so none is run.
async fn store(repo: &Repo, files: &[u8]) -> Result<BString> {
    let (mut entries, mut plain) = (BString::default(), Vec::new());
    let mut list = |mode: &str, hash: &[u8], path: &[u8]| {
        entries.extend([mode.as_bytes(), b" ", hash.trim(), b"\t", path, b"\0"].concat());
    };
    for path in files.split_str("\0") {
        let file = repo.top.join(path.to_path()?);
        match fs::symlink_metadata(&file) {
            Ok(found) if found.is_symlink() => {
                let target = fs::read_link(&file)?.into_os_string().into_vec();
                list(LINK, &repo.git(["hash-object", "-w", "--stdin"]).input(target).run().await?, path);
            }
            Ok(found) if found.is_file() => plain.push((path, mode_of(&found))),
            _ => {}
        }
    }
    let names: String = plain.iter().map(|(path, _)| quote(b"", path) + "\n").collect();
    let hashes = repo.git(["hash-object", "-w", "--no-filters", "--stdin-paths"]).input(names).run().await?;
    for ((path, mode), hash) in plain.into_iter().zip(hashes.lines()) {
        list(mode, hash, path);
    }
    Ok(entries)
}

/// Git's mode for a plain file.
pub fn mode_of(file: &fs::Metadata) -> &'static str {
    if file.mode() & 0o100 == 0 { "100644" } else { "100755" }
}

async fn tree(repo: &Repo, entries: BString) -> Result<Option<String>> {
    if entries.is_empty() {
        return Ok(None);
    }
    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    let git = || repo.git(["-c", "core.splitIndex=false"]).index(&index);
    git().args(["update-index", "--add", "-z", "--index-info"]).input(entries).run().await?;
    git().args(["write-tree"]).text().await.map(Some)
}

/// The files below a directory that git does not ignore, each ending in NUL. A repository inside it is listed
/// with a final slash.
pub async fn files_in(repo: &Repo, directory: &BString) -> Result<BString> {
    repo.git(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"])
        .args([directory])
        .run()
        .await
}

/// What git would delete to make room for a file at `path`, as words that follow the file's name.
pub fn in_the_way(repo: &Repo, path: &BString) -> Option<String> {
    let path = path.to_path().ok()?;
    let is_dir = |path: &Path| fs::symlink_metadata(repo.top.join(path)).ok().map(|found| found.is_dir());
    let mut parents = path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
    let blocker = parents.find(|parent| is_dir(parent) == Some(false));
    let blocker = blocker.or((is_dir(path) == Some(true)).then_some(path))?;
    Some(format!("cannot be written while {} is in the way", blocker.display()))
}
