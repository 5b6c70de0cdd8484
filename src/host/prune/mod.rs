//! The requests of `rouse prune`: what the state directory takes, what a choice would free, and freeing it.

mod inventory;
mod plan;

use std::collections::HashMap;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use tokio::task::block_in_place;

use self::{
    inventory::Inventory,
    plan::{AT_WORK, Plan, Step, WORKTREE_STAYS, busy_conversations, load_with_env},
};
use super::client::Client;
use crate::{
    id::Id,
    rpc::{
        Footprint, Prunable, Pruning,
        request::{Handle, MeasureState, PlanPruning, Prune},
    },
    storage::{delete_dir, size_on_disk},
    worktree::Branch,
};

impl Handle<MeasureState> for Client {
    async fn handle(&self, MeasureState { projects }: MeasureState) -> Result<Vec<Footprint>> {
        let inventory = block_in_place(|| Inventory::take(&self.host.state));
        Ok(inventory.footprints(&inventory.resolve(&projects, self.origin()?.env.home().as_deref())))
    }
}

impl Handle<PlanPruning> for Client {
    async fn handle(&self, PlanPruning { choice }: PlanPruning) -> Result<Pruning> {
        let Plan { steps, kept } = Plan::make(self, &choice).await?;
        Ok(Pruning { freed: steps.into_iter().map(|(item, _)| item).collect(), kept })
    }
}

impl Handle<Prune> for Client {
    async fn handle(&self, Prune { choice, agreed }: Prune) -> Result<Pruning> {
        // Any amount of time may have passed while the user read the list, so it is made afresh.
        let Plan { steps, mut kept } = Plan::make(self, &choice).await?;
        let (mut freed, mut journalled) = (Vec::new(), HashMap::new());
        for (item, step) in steps {
            let freeing = async {
                ensure!(
                    agreed.iter().any(|shown| is_same(shown, &item)),
                    "it has changed since it was listed"
                );
                self.free(&item, step, &mut journalled).await
            };
            match freeing.await {
                Ok(bytes) => freed.push(Prunable { bytes, ..item }),
                Err(error) => kept.push((item, format!("{error:#}"))),
            }
        }
        Ok(Pruning { freed, kept })
    }
}

impl Client {
    /// Returns how many bytes were freed. The removal of a worktree is journalled, so `journalled` gets the time of
    /// that for its conversation, which would otherwise seem to have been used since it was listed.
    async fn free(
        &self,
        item: &Prunable,
        step: Step,
        journalled: &mut HashMap<Id, Timestamp>,
    ) -> Result<u64> {
        let host = &self.host;
        match step {
            Step::Worktree { agent } => {
                let agent = load_with_env(self, &agent)?;
                ensure!(!busy_conversations(self).contains(agent.root().id()), AT_WORK);
                host.worktrees.remove(&agent, Branch::Deleted, &item.losses).await?;
                journalled.insert(agent.root().id().clone(), Timestamp::now());
            }
            Step::StrayWorktree { dirs } => {
                block_in_place(|| dirs.iter().try_for_each(|dir| delete_dir(dir)))?
            }
            Step::Conversation { root, children, jobs } => {
                let has_worktree = children.iter().chain([&root]).any(|id| host.state.worktree(id).exists());
                ensure!(!has_worktree, WORKTREE_STAYS);
                ensure!(!busy_conversations(self).contains(&root), "it is at work");
                let changed = journalled.get(&root).copied().unwrap_or(item.changed);
                host.agents.delete(&root, &children, changed).await?;
                block_in_place(|| jobs.iter().for_each(|job| host.services.jobs.discard(job)));
            }
            Step::Log { job } => self.discard_log(&job)?,
            Step::Checkpoints { dir, mut conversations } => {
                let (before, busy) = (block_in_place(|| size_on_disk(&dir)), busy_conversations(self));
                conversations.retain(|root| !busy.contains(root));
                let env = &self.origin()?.env;
                host.services
                    .reviews
                    .prune(&host.agents, &dir, item.project.as_deref(), &conversations, env)
                    .await?;
                return Ok(before.saturating_sub(block_in_place(|| size_on_disk(&dir))));
            }
        }
        Ok(item.bytes)
    }

    fn discard_log(&self, job: &Id) -> Result<()> {
        block_in_place(|| self.host.services.jobs.discard(job));
        let dir = self.host.state.jobs().join(job.as_str());
        ensure!(!dir.exists(), "{} cannot be removed, or belongs to a newer rouse", dir.display());
        Ok(())
    }
}

fn is_same(shown: &Prunable, now: &Prunable) -> bool {
    (shown.kind, &shown.id, &shown.title, shown.changed, &shown.losses)
        == (now.kind, &now.id, &now.title, now.changed, &now.losses)
}
