//! What is in a worktree and nowhere in the project, and so would be lost with the worktree.

use std::collections::HashSet;

use anyhow::Result;

use super::{
    changes::Changes,
    commit,
    history::{Commit, History},
    others,
    pending::Pending,
    place::Worktree,
    replay,
};
use crate::{rpc::Loss, text};

const WIDEST_SUBJECT: usize = 60;

/// What would be lost if the branch stayed. `uncommitted` names the changed files that the branch lacks.
pub async fn beyond_branch(
    worktree: &Worktree,
    changes: &Changes,
    uncommitted: &[String],
) -> Result<Vec<Loss>> {
    let (mut losses, on_branch) =
        (all(worktree, changes).await?, changes.history.unheld(worktree.tip().await).await?);
    let files = changes.files.iter().map(|change| &change.path).filter(|path| !uncommitted.contains(path));
    let committed: HashSet<String> = files.flat_map(|path| [path.clone(), deletion_of(path)]).collect();
    losses.retain(|loss| {
        !committed.contains(&loss.name) && on_branch.iter().all(|commit| commit.id != loss.mark)
    });
    Ok(losses)
}

fn deletion_of(path: &str) -> String {
    format!("the deletion of {path}")
}

pub async fn all(worktree: &Worktree, changes: &Changes) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for change in Pending::among(worktree, changes).await?.files {
        let mark = change.after.map_or(String::new(), |after| after.id);
        let name = if mark.is_empty() { deletion_of(&change.path) } else { change.path };
        losses.push(Loss { name, mark });
    }
    losses.extend(beyond_changes(worktree, changes).await?);
    Ok(losses)
}

/// What applying the changes would not bring into the project.
pub async fn beyond_changes(worktree: &Worktree, changes: &Changes) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for (path, file) in &changes.left_out {
        losses.push(Loss { name: format!("{path} ({})", file.reason), mark: file.stamp.clone() });
    }
    losses.extend(others::unprovided(worktree, changes));

    let history = &changes.history;
    let users_head = worktree.project.resolve("HEAD").await;
    for found in history.unheld(history.own_tips().await?).await? {
        let is_merged = match &users_head {
            Some(head) => {
                history.repo.is_ancestor(&found.id, head).await
                    || replay::is_landed(&history.repo, &changes.start, &found.id, head).await
            }
            None => false,
        };
        if !is_merged && !is_superseded(&found, changes).await {
            losses.push(commit_loss("commit", &found, ""));
        }
    }
    losses.extend(history.stashes().await?.0.iter().map(|stash| commit_loss("stash", stash, "")));
    for (folder, history) in &changes.submodules {
        losses.extend(in_submodule(folder, history).await?);
    }
    Ok(losses)
}

/// Whether rouse made the commit from the worktree's files, and the agent has not moved away since. The files
/// then stand for it.
async fn is_superseded(found: &Commit, changes: &Changes) -> bool {
    let is_rouses = found.email == commit::EMAIL || changes.start.commits.contains_key(&found.id);
    let (true, Some(head)) = (is_rouses, &changes.history.head) else { return false };
    let head_then = changes.start.commits.get(&found.id).unwrap_or(&found.id);
    changes.history.repo.is_ancestor(head_then, head).await
}

/// A submodule's repository goes with the worktree, so even its branches keep nothing safe.
async fn in_submodule(folder: &str, history: &History) -> Result<Vec<Loss>> {
    let refs = ["for-each-ref", "--format=%(objectname)", "refs/heads", "refs/stash"];
    let mut tips = history.own_tips().await?;
    tips.extend(history.repo.git(refs).text().await?.lines().map(str::to_owned));
    let commits = history.commits(tips, &["--remotes"]).await?;
    Ok(commits.iter().map(|found| commit_loss("commit", found, &format!(" in {folder}"))).collect())
}

fn commit_loss(kind: &str, Commit { id, subject, .. }: &Commit, place: &str) -> Loss {
    Loss {
        name: format!("{kind} {id:.7}{place}: {}", text::headline(subject, WIDEST_SUBJECT)),
        mark: id.clone(),
    }
}
