//! Requests about children's worktrees.

use anyhow::Result;

use crate::{
    host::client::Client,
    review::AppliedBy,
    rpc::{
        Loss,
        request::{ApplyWorktree, DiscardWorktree, Handle, WorktreeDiff, WorktreeLosses},
    },
    worktree::Pending,
};

impl Handle<WorktreeDiff> for Client {
    async fn handle(&self, WorktreeDiff { child }: WorktreeDiff) -> Result<String> {
        self.host.worktrees.diff(&self.agent(child.as_str())?).await
    }
}

impl Handle<ApplyWorktree> for Client {
    async fn handle(&self, ApplyWorktree { child }: ApplyWorktree) -> Result<String> {
        let mut left_out = None;
        let note = |pending: &Pending| {
            left_out = pending.left_out.clone();
            Ok(())
        };
        self.host.worktrees.apply(&self.agent(child.as_str())?, AppliedBy::User, note).await?;
        Ok(left_out.unwrap_or_default())
    }
}

impl Handle<WorktreeLosses> for Client {
    async fn handle(&self, WorktreeLosses { child }: WorktreeLosses) -> Result<Vec<Loss>> {
        self.host.worktrees.losses(&self.agent(child.as_str())?).await
    }
}

impl Handle<DiscardWorktree> for Client {
    async fn handle(&self, DiscardWorktree { child, agreed }: DiscardWorktree) -> Result<()> {
        self.host.worktrees.remove(&self.agent(child.as_str())?, &agreed).await
    }
}
