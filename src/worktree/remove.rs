//! Removing a worktree, once everything that would be lost has been agreed to.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use tokio::task::block_in_place;

use super::{
    changes::Changes,
    history, losses,
    place::{Worktree, quietly},
};
use crate::{git::Repo, rpc::Loss};

/// Removes the worktree, its starting point and its branch, unless that would lose anything but `agreed`.
/// Returns what else would be lost, in which case nothing was removed.
pub async fn unless_lossy(worktree: &Worktree, changes: &Changes, agreed: &[Loss]) -> Result<Vec<Loss>> {
    let tip = worktree.tip().await;
    let mut unagreed = losses::all(worktree, changes).await?;
    unagreed.retain(|loss| !agreed.contains(loss));
    if !unagreed.is_empty() {
        return Ok(unagreed);
    }
    let own = Repo::discover(worktree.dir(), &worktree.own.env).await?;
    ensure!(!own.git_dir.join("locked").exists(), "the worktree is locked; see `git worktree unlock`");

    fs::write(worktree.private.unfinished(), "")?;
    delete_files(worktree).await?;
    let project = &worktree.project;
    let kept = history::kept_refs(&worktree.branch);
    let deletions = project.git(["for-each-ref", "--format=delete %(refname)", &kept]).run().await?;
    quietly(project, ["update-ref", "--stdin"]).input(deletions).run().await?;
    // The branch stays if the user has moved it meanwhile. Git itself refuses if they have it checked out.
    if tip.is_some() && worktree.tip().await == tip {
        quietly(project, ["branch", "--delete", "--force", &worktree.branch]).output().await?;
    }
    Ok(Vec::new())
}

/// Deletes the folder, git's record of it, and the starting point. The folder must hold nothing of value.
pub async fn delete_files(worktree: &Worktree) -> Result<()> {
    block_in_place(|| delete_dir(worktree.dir()))?;
    // This fails where git has no record. `git worktree prune` would also drop the records of the user's own
    // worktrees on a disk that is not mounted.
    let forgetting = quietly(&worktree.project, ["worktree", "remove", "--force", "--force"]);
    forgetting.args([worktree.own.top_bytes()]).output().await?;
    block_in_place(|| delete_dir(&worktree.private.0))
}

fn delete_dir(dir: &Path) -> Result<()> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        deleted => deleted.with_context(|| format!("cannot delete {}", dir.display())),
    }
}
