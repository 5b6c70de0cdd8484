//! What a parent or the user reads after the answer of an agent that has a worktree.

use anyhow::Result;

use super::{changes::Changes, place::Worktree, tree::Change};
use crate::{rpc::Loss, text};

const LARGEST_DIFFSTAT: usize = 4000;

pub const REMOVED: &str = "It changed nothing, so its worktree was removed.";

/// For a task that may end before the changes can be listed, as when the child is killed while its job runs.
pub fn under_way(worktree: &Worktree) -> String {
    if worktree.agent.header.child.is_none() {
        return format!("Working on the branch {}, in {}", worktree.branch, worktree.dir().display());
    }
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

/// For a top-level agent. `uncommitted` names the changed files that the branch lacks.
pub fn for_user(worktree: &Worktree, unapplied: &[Change], uncommitted: &[String]) -> Option<String> {
    let (files, id) = (text::count(unapplied.len(), "changed file"), worktree.agent.id());
    let how = match worktree.agent.settings().task_bound {
        true => format!(":AgentReview {id} or `rouse send {id} /apply`"),
        false => ":AgentReview".to_owned(),
    };
    let mut text = format!("{files} on {}. Bring the work home with {how}.", worktree.branch);
    if !uncommitted.is_empty() {
        text += &format!(" Not committed there: {}.", text::list(uncommitted.iter()));
    }
    (!unapplied.is_empty()).then_some(text)
}

fn how_to_apply(worktree: &Worktree) -> String {
    let id = worktree.agent.id();
    format!("To apply the changes, call `apply` with the id {id}; the user can with :AgentReview {id}.")
}
