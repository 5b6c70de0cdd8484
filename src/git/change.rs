//! Staging and unstaging.

use anyhow::Result;
use bstr::BString;

use super::{Repo, patch, patch::Direction};
use crate::rpc::git::{Changed, Kind, Section, Target};

pub async fn stage(repo: &Repo, targets: &[Target]) -> Result<Changed> {
    let (dirty, targets): (Vec<&Target>, Vec<&Target>) =
        targets.iter().partition(|target| target.kind == Some(Kind::DirtySubmodule));
    let files = apply_lines(repo, targets, Direction::Forward).await?;
    let (untracked, tracked): (Vec<&Target>, Vec<&Target>) =
        files.into_iter().partition(|target| target.section == Section::Untracked);
    if !tracked.is_empty() {
        // Unlike `add`, `update-index` accepts a deletion that is already staged, as when a key is pressed
        // twice.
        let update = ["update-index", "--add", "--remove", "-z", "--stdin"];
        repo.write(|| repo.git(update).input(bstr::join(b"\0", paths_of(&tracked)))).await?;
    }
    if !untracked.is_empty() {
        repo.write(|| repo.git(["add"]).paths(&paths_of(&untracked))).await?;
    }
    let why =
        |target: &&Target| format!("the changes of {} must be committed in that submodule", target.path);
    Ok(Changed { recovery: None, skipped: dirty.iter().map(why).collect() })
}

pub async fn unstage(repo: &Repo, targets: &[Target]) -> Result<Changed> {
    let files = apply_lines(repo, targets.iter().collect(), Direction::Backward).await?;
    if !files.is_empty() {
        // Unlike `restore --staged`, `reset` works before the first commit.
        repo.write(|| repo.git(["reset", "--quiet"]).paths(&paths_of(&files))).await?;
    }
    Ok(Changed::default())
}

/// Applies the chosen lines to the index, and returns the targets that are whole files.
async fn apply_lines<'a>(
    repo: &Repo,
    targets: Vec<&'a Target>,
    direction: Direction,
) -> Result<Vec<&'a Target>> {
    let (mut files, mut patches) = (Vec::new(), BString::default());
    for target in targets {
        match patch::of(target, direction)? {
            Some(patch) => patches.extend_from_slice(&patch),
            None => files.push(target),
        }
    }
    apply(repo, &patches, &["--cached"]).await?;
    Ok(files)
}

/// Applies all of the patches or none.
pub async fn apply(repo: &Repo, patches: &BString, options: &[&str]) -> Result<()> {
    if !patches.is_empty() {
        let exactly = ["apply", "--whitespace=nowarn", "--no-ignore-whitespace"];
        repo.write(|| repo.git(exactly).args(options).input(patches.clone())).await?;
    }
    Ok(())
}

/// The targets' paths, including the old path of a rename. Without the old path, its deletion would stay
/// behind.
pub fn paths_of<'a>(targets: &[&'a Target]) -> Vec<&'a BString> {
    targets.iter().flat_map(|target| target.old_path.iter().chain([&target.path])).collect()
}
