//! What a parent reads after the answer of a child that has a worktree.

use anyhow::Result;

use super::{changes::Changes, place::Worktree};
use crate::{rpc::Loss, text};

const LARGEST_DIFFSTAT: usize = 4000;

pub const REMOVED: &str = "It changed nothing, so its worktree was removed.";

/// For a task that may end before the changes can be listed, as when the child is killed while its job runs.
pub fn under_way(worktree: &Worktree) -> String {
    format!(
        "Whatever it changes is in its worktree {}, on the branch {}, and not yet in the project. {}",
        worktree.dir().display(),
        worktree.branch,
        how_to_apply(worktree)
    )
}

/// `uncommitted` names the changed files that the branch lacks, and `others` what no apply would bring along.
pub async fn finished(
    worktree: &Worktree,
    changes: &Changes,
    uncommitted: &[String],
    others: &[Loss],
) -> Result<String> {
    let (mut lines, dir) = (Vec::new(), worktree.dir().display());
    if changes.files.is_empty() {
        lines.push("It left no changes to apply.".to_owned());
    } else {
        let stat = changes.diff(&["--stat=100"]).await?;
        lines.push(format!("Its changes are on the branch {}, and not yet in the project:", worktree.branch));
        lines.push(text::tail(&stat, LARGEST_DIFFSTAT).to_owned());
        lines.push(how_to_apply(worktree));
    }
    if !uncommitted.is_empty() {
        lines.push(format!("Applied with the rest, but not committed: {}.", text::list(uncommitted.iter())));
    }
    if !changes.spared.is_empty() {
        let names = text::list(changes.spared.iter());
        lines.push(format!("It discarded the user's uncommitted work in {names}. The project keeps that."));
    }
    if !others.is_empty() {
        let names = text::list(others.iter().map(|loss| &loss.name));
        lines.push(format!("Kept only in its worktree {dir}, of the branch {}: {names}", worktree.branch));
    }
    Ok(lines.join("\n"))
}

fn how_to_apply(worktree: &Worktree) -> String {
    let id = worktree.child.id();
    format!("To apply the changes, call `apply` with the id {id}; the user can with :AgentReview {id}.")
}
