//! Requests about agents' worktrees.

use std::sync::Arc;

use anyhow::Result;
use bstr::BString;

use crate::{
    agent::Agent,
    host::client::Client,
    id::Id,
    rpc::{
        Applied, Conflict, Loss, WorktreeReview,
        request::{
            ApplyWorktree, DiscardWorktree, Handle, ReadConflict, RebaseWorktree, RecheckWorktrees,
            RevertInWorktree, RevertedInWorktree, ReviewWorktree, WorktreeBase, WorktreeLosses,
        },
    },
    worktree::Branch,
};

impl Client {
    /// Git needs an environment, and an agent of another project may have had none since the host started.
    async fn with_env(&self, id: &Id) -> Result<Arc<Agent>> {
        let agent = self.agent(id.as_str())?;
        if agent.env().is_none() { Ok(self.open(id).await?.0) } else { Ok(agent) }
    }
}

fn fate(keeps_branch: bool) -> Branch {
    if keeps_branch { Branch::Kept } else { Branch::Deleted }
}

impl Handle<ReviewWorktree> for Client {
    async fn handle(&self, ReviewWorktree { agent }: ReviewWorktree) -> Result<Option<WorktreeReview>> {
        self.host.worktrees.review(&self.with_env(&agent).await?).await
    }
}

impl Handle<RecheckWorktrees> for Client {
    async fn handle(&self, _: RecheckWorktrees) -> Result<()> {
        let (host, env) = (&self.host, &self.origin()?.env);
        // The host runs git in no environment that an agent's job has chosen.
        for row in host.board.rows().iter().filter(|_| self.is_user()) {
            if let Err(error) = host.worktrees.recheck(&host.agents, row, env).await {
                tracing::warn!(agent = %row.id, "cannot look at its worktree: {error:#}");
            }
        }
        Ok(())
    }
}

impl Handle<WorktreeBase> for Client {
    async fn handle(&self, WorktreeBase { agent, path }: WorktreeBase) -> Result<Option<BString>> {
        self.host.worktrees.base(&self.with_env(&agent).await?, &path).await
    }
}

impl Handle<RevertInWorktree> for Client {
    async fn handle(&self, RevertInWorktree { agent, path }: RevertInWorktree) -> Result<()> {
        self.host.worktrees.revert(&self.with_env(&agent).await?, &path).await
    }
}

impl Handle<RevertedInWorktree> for Client {
    async fn handle(
        &self,
        RevertedInWorktree { agent, path, before, after }: RevertedInWorktree,
    ) -> Result<()> {
        self.host.worktrees.reverted(&self.with_env(&agent).await?, path, [before, after]).await
    }
}

impl Handle<ApplyWorktree> for Client {
    async fn handle(&self, ApplyWorktree { agent, selection }: ApplyWorktree) -> Result<Applied> {
        self.host.worktrees.apply_for_user(&self.with_env(&agent).await?, selection).await
    }
}

impl Handle<ReadConflict> for Client {
    async fn handle(&self, ReadConflict { agent, path }: ReadConflict) -> Result<Conflict> {
        self.host.worktrees.conflict(&self.with_env(&agent).await?, &path).await
    }
}

impl Handle<RebaseWorktree> for Client {
    async fn handle(&self, RebaseWorktree { agent }: RebaseWorktree) -> Result<Vec<String>> {
        self.host.worktrees.rebase(&self.open(&agent).await?.0).await
    }
}

impl Handle<WorktreeLosses> for Client {
    async fn handle(&self, WorktreeLosses { agent, keeps_branch }: WorktreeLosses) -> Result<Vec<Loss>> {
        self.host.worktrees.losses(&self.with_env(&agent).await?, fate(keeps_branch)).await
    }
}

impl Handle<DiscardWorktree> for Client {
    async fn handle(&self, DiscardWorktree { agent, keeps_branch, agreed }: DiscardWorktree) -> Result<()> {
        self.host.worktrees.remove(&self.with_env(&agent).await?, fate(keeps_branch), &agreed).await
    }
}
