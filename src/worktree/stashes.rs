//! Guarding the user's stashes from an agent in a worktree. All worktrees share one list, so after a `git stash`
//! that found nothing to save, `git stash pop` would take the user's.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::{
    changes::Changes,
    history::Commit,
    place::{Worktree, quietly},
};
use crate::agent::{Call, Effect};

static DROPS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\bgit\b[^;&|\n]*\sstash\s+(branch|clear|drop|pop)\b").expect("the pattern is valid")
});

/// The stashes that are not the agent's own, newest first.
pub struct Stashes {
    worktree: Worktree,
    others: Vec<Commit>,
}

impl Stashes {
    /// `None` unless the call may drop a stash from a worktree.
    pub async fn before(call: &Call) -> Result<Option<Self>> {
        let drops = |effect: &Effect| matches!(effect, Effect::Command { line, .. } if DROPS.is_match(line));
        let Some(owner) = call.agent.worktree_owner().filter(|_| call.plan.effects.iter().any(drops)) else {
            return Ok(None);
        };
        let worktree = Worktree::of(&owner).await?;
        let (_, others) = Changes::of(&worktree).await?.history.stashes().await?;
        Ok(Some(Self { worktree, others }))
    }

    /// Puts back those that are gone, and returns what the model must be told of that.
    pub async fn restore(self) -> Result<Option<String>> {
        let repo = &self.worktree.own;
        let left = repo.git(["stash", "list", "--format=%H"]).text().await?;
        let mut told = None;
        for Commit { id, subject, .. } in self.others.iter().rev().filter(|stash| !left.contains(&stash.id)) {
            quietly(repo, ["stash", "store", "--quiet", "--message", subject, id]).run().await?;
            told = Some(format!(
                "\n[The stash {id:.7} is not yours, so rouse has put it back. Take any of its changes out of your files.]"
            ));
        }
        Ok(told)
    }
}
