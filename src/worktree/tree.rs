//! Lists of files as git names them, and the plumbing that reads and writes such lists.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
    process::Output,
};

use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use crate::{
    git::{LINK, Repo, SUBMODULE},
    journal::Mode,
};

const EXECUTABLE: &str = "100755";

/// One version of a file: the mode and the object id that a git tree would hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    mode: String,
    pub id: String,
}

/// One changed file. Its versions are in the private store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// Files by their path from the top. A name that is not UTF-8 is never in such a list.
pub type Tree = BTreeMap<String, Version>;

impl Version {
    pub fn new(mode: Mode, id: String) -> Self {
        let mode = match mode {
            Mode::Symlink => LINK,
            Mode::Executable => EXECUTABLE,
            Mode::File | Mode::Directory => "100644",
        };
        Self { mode: mode.to_owned(), id }
    }

    pub fn with_id(&self, id: String) -> Self {
        Self { mode: self.mode.clone(), id }
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == SUBMODULE
    }

    pub fn mode(&self) -> Mode {
        match self.mode.as_str() {
            LINK => Mode::Symlink,
            EXECUTABLE => Mode::Executable,
            _ => Mode::File,
        }
    }
}

/// The records in the output of a command that was given `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_str("\0").filter(|record| !record.is_empty())
}

/// The files and submodules in a commit or a tree.
pub async fn read(repo: &Repo, tree: &str) -> Result<Tree> {
    let listing = repo.git(["ls-tree", "-r", "-z", "--full-tree", tree]).run().await?;
    let entries = records(&listing).filter_map(|record| {
        let (fields, path) = record.to_str().ok()?.split_once('\t')?;
        let [mode, _, id] = fields.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some((path.to_owned(), Version { mode: mode.to_owned(), id: id.to_owned() }))
    });
    Ok(entries.collect())
}

/// Puts versions into an index, or into the repository's own if `index` is `None`. A path with no version is
/// removed.
pub async fn stage(repo: &Repo, index: Option<&Path>, entries: &[(String, Option<Version>)]) -> Result<()> {
    let git = |arguments: &[&str]| match index {
        Some(index) => repo.git(arguments).index(index),
        None => repo.git(arguments),
    };
    let (mut removed, mut added) = (String::new(), String::new());
    for (path, version) in entries {
        match version {
            Some(Version { mode, id }) => added += &format!("{mode} {id}\t{path}\0"),
            None => removed += &format!("{path}\0"),
        }
    }
    if !removed.is_empty() {
        git(&["update-index", "--force-remove", "-z", "--stdin"]).input(removed).run().await?;
    }
    git(&["update-index", "-z", "--index-info"]).input(added).run().await?;
    Ok(())
}

/// Stores a tree of just these files, and returns its id.
pub async fn write(repo: &Repo, entries: &[(String, Option<Version>)]) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    stage(repo, Some(&index), entries).await?;
    repo.git(["write-tree"]).index(&index).text().await
}

/// The files on disk that git would call modified or deleted, if these were their committed versions.
///
/// Line endings and filters count as they do in `git status`. A scratch index is used, because the real one
/// can hide a change behind `--assume-unchanged` or a sparse checkout.
pub async fn modified(repo: &Repo, entries: &[(String, Option<Version>)]) -> Result<BTreeSet<String>> {
    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    stage(repo, Some(&index), entries).await?;
    repo.git(["update-index", "-q", "--refresh"]).index(&index).output().await?;
    let names = repo.git(["diff-files", "--name-only", "-z"]).index(&index).run().await?;
    Ok(records(&names).map(|name| name.to_str_lossy().into_owned()).collect())
}

/// A committed file's bytes as a checkout would write them, with the user's line endings and filters.
pub async fn checked_out(repo: &Repo, path: &str, version: &Version) -> Result<Vec<u8>> {
    let reading = match version.mode() {
        Mode::Symlink => repo.git(["cat-file", "blob"]),
        _ => repo.git(["cat-file", "--filters", &format!("--path={path}")]),
    };
    Ok(reading.args([&version.id]).run().await?.into())
}

/// The contents of blobs, by id.
pub async fn blobs(repo: &Repo, ids: BTreeSet<&str>) -> Result<HashMap<String, Vec<u8>>> {
    let output = repo.git(["cat-file", "--batch"]).input(bstr::join("\n", ids)).run().await?;
    let (mut contents, mut rest) = (HashMap::new(), output.as_slice());
    while let Some((header, after)) = rest.split_once_str("\n") {
        let found = header.to_str()?.split_once(" blob ");
        let (id, size) = found.context("a file that the worktree began with is no longer stored")?;
        let (content, after) = after.split_at(size.parse()?);
        contents.insert(id.to_owned(), content.to_owned());
        rest = &after[1..];
    }
    Ok(contents)
}

/// The files that git tracks or does not ignore. A repository within this one is listed as its folder.
pub async fn visible(repo: &Repo) -> Result<BTreeSet<BString>> {
    let names = repo.git(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).run().await?;
    Ok(records(&names).map(BString::from).collect())
}

/// Makes the change from `before` to `after` in `onto`. Returns `None` if they conflict.
pub async fn carry(repo: &Repo, before: &[u8], after: &[u8], onto: &[u8]) -> Result<Option<Vec<u8>>> {
    if onto == before || onto == after {
        return Ok(Some(after.to_owned()));
    }
    let merged = merge_file(repo, [onto, before, after], ["", ""]).await?;
    Ok(merged.status.success().then_some(merged.stdout))
}

/// Runs `git merge-file` on our text, the base and their text. `labels` go on the markers of the two sides.
pub async fn merge_file(repo: &Repo, texts: [&[u8]; 3], [ours, theirs]: [&str; 2]) -> Result<Output> {
    let scratch = tempfile::tempdir()?;
    let mut merging = repo.git(["merge-file", "--stdout", "--quiet", "-L", ours, "-L", "base", "-L", theirs]);
    for (name, bytes) in ["ours", "base", "theirs"].into_iter().zip(texts) {
        let file = scratch.path().join(name);
        std::fs::write(&file, bytes)?;
        merging = merging.args([file.as_os_str().as_encoded_bytes()]);
    }
    merging.output().await
}
