//! Removing a worktree, once everything that would be lost has been agreed to.

use std::{collections::BTreeSet, fs, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use tokio::task::block_in_place;

use super::{
    Worktrees,
    changes::Changes,
    commit, has_running_work, history, lock, losses,
    place::{Worktree, quietly},
};
use crate::{
    agent::Agent,
    id::{Id, Kind},
    journal::WorktreeState,
    rpc::Loss,
    storage::delete_dir,
    text,
};

/// What becomes of the branch when its worktree is removed.
#[derive(Clone, Copy, PartialEq)]
pub enum Branch {
    Kept,
    Deleted,
}

impl Worktrees {
    /// What removing the agent's worktree would lose: everything in it that is not in the project, or on a branch
    /// that stays.
    pub async fn losses(&self, agent: &Arc<Agent>, branch: Branch) -> Result<Vec<Loss>> {
        let _alone = self.owners.lock(agent.id().clone()).await;
        let worktree = self.removable(agent).await?;
        if !worktree.exists() {
            return Ok(Vec::new());
        }
        list_losses(&worktree, &mut Changes::of(&worktree).await?, branch).await
    }

    /// Removes the agent's worktree. Fails, and leaves it as it is, if that would lose anything but `agreed`, which
    /// comes from [`Self::losses`].
    pub async fn remove(&self, agent: &Arc<Agent>, branch: Branch, agreed: &[Loss]) -> Result<()> {
        let _alone = self.owners.lock(agent.id().clone()).await;
        let worktree = self.removable(agent).await?;
        for id in dependants(&worktree) {
            let (_alone, child) = (self.owners.lock(id.clone()).await, agent.agents().load(&id)?);
            let removing =
                async { self.remove_held(&self.removable(&child).await?, Branch::Deleted, &[]).await };
            removing
                .await
                .with_context(|| format!("first see to the worktree of its child {}", child.header.name))?;
        }
        self.remove_held(&worktree, branch, agreed).await
    }

    async fn remove_held(&self, worktree: &Worktree, branch: Branch, agreed: &[Loss]) -> Result<()> {
        let _repository = self.repositories.lock(worktree.agent.header.project.clone()).await;
        if !worktree.exists() {
            // The branch stays, because it may be all that is left of the agent's work.
            delete_files(worktree).await?;
            return publish_removal(worktree).await;
        }
        let unagreed = unless_lossy(worktree, &mut Changes::of(worktree).await?, branch, agreed).await?;
        let names = text::list(unagreed.iter().map(|loss| &loss.name));
        ensure!(unagreed.is_empty(), "the worktree was kept, because it also holds {names}");
        Ok(())
    }

    async fn removable(&self, agent: &Arc<Agent>) -> Result<Worktree> {
        let worktree = Worktree::of(agent).await?;
        ensure!(!agent.is_in_turn(), "{} is still at work", worktree.name());
        ensure!(!has_running_work(agent), "{} still has work running in its worktree", worktree.name());
        if let Some(guest) = guest(&worktree) {
            bail!("{} is at work in the worktree of {}", guest.row().name, worktree.name());
        }
        self.check_saved(&worktree, None)?;
        Ok(worktree)
    }
}

/// An unfinished agent that the user has started inside the worktree, which is that agent's project.
pub fn guest(worktree: &Worktree) -> Option<Arc<Agent>> {
    let mut agents = worktree.agent.agents().loaded().into_iter();
    agents.find(|agent| agent.header.project.starts_with(worktree.dir()) && !agent.state().is_over())
}

/// The children whose worktrees were made from this one, and still exist.
pub fn dependants(worktree: &Worktree) -> BTreeSet<Id> {
    let children =
        worktree.agent.work().into_iter().map(|work| work.id).filter(|id| id.kind() == Kind::Agent);
    children.filter(|id| worktree.dir().with_file_name(id.as_str()).exists()).collect()
}

async fn list_losses(worktree: &Worktree, changes: &mut Changes, branch: Branch) -> Result<Vec<Loss>> {
    if branch == Branch::Deleted {
        return losses::all(worktree, changes).await;
    }
    let uncommitted = commit::update_branch(worktree, changes).await?;
    losses::beyond_branch(worktree, changes, &uncommitted).await
}

/// Removes the worktree and its starting point, unless that would lose anything but `agreed`. Returns what else
/// would be lost, in which case nothing was removed.
pub async fn unless_lossy(
    worktree: &Worktree,
    changes: &mut Changes,
    branch: Branch,
    agreed: &[Loss],
) -> Result<Vec<Loss>> {
    let tip = worktree.tip().await;
    let mut unagreed = list_losses(worktree, changes, branch).await?;
    unagreed.retain(|loss| !agreed.contains(loss));
    if !unagreed.is_empty() {
        return Ok(unagreed);
    }
    ensure!(!lock::is_users(worktree), "the worktree is locked; see `git worktree unlock`");

    fs::write(worktree.private.unfinished(), tip.filter(|_| branch == Branch::Deleted).unwrap_or_default())?;
    delete_files(worktree).await?;
    publish_removal(worktree).await.map(|()| Vec::new())
}

async fn publish_removal(worktree: &Worktree) -> Result<()> {
    let branch = worktree.tip().await.map(|_| worktree.branch.clone());
    worktree.agent.set_worktree_state(WorktreeState { branch, unapplied: false })
}

/// Deletes the folder, git's record of it, and the starting point. The folder must hold nothing of value.
///
/// The branch goes too if a removal has marked it, so this also finishes one that a dying host left halfway.
pub async fn delete_files(worktree: &Worktree) -> Result<()> {
    block_in_place(|| delete_dir(worktree.dir()))?;
    // This fails where git has no record. `git worktree prune` would also drop the records of the user's own
    // worktrees on a disk that is not mounted.
    let forgetting = quietly(&worktree.project, ["worktree", "remove", "--force", "--force"]);
    forgetting.args([worktree.own.top_bytes()]).output().await?;
    // The branch stays if the user has moved it meanwhile. Git itself refuses if they have it checked out.
    let marked = fs::read_to_string(worktree.private.unfinished()).ok();
    if marked.is_some() && marked == worktree.tip().await {
        let (project, kept) = (&worktree.project, history::kept_refs(&worktree.branch));
        let deletions = project.git(["for-each-ref", "--format=delete %(refname)", &kept]).run().await?;
        quietly(project, ["update-ref", "--stdin"]).input(deletions).run().await?;
        quietly(project, ["branch", "--delete", "--force", &worktree.branch]).output().await?;
    }
    block_in_place(|| delete_dir(&worktree.private.0))
}
