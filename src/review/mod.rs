//! What an agent has done to the files: checkpoints, review, undo, and children's worktrees.

pub mod apply;
mod checkpoint;
mod listing;
pub mod store;
mod survey;
mod timeline;
mod undo;
pub mod version;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Weak},
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use bstr::BString;
use listing::Scope;
use parking_lot::Mutex;
use rmpv::Value;
use store::Store;
use tokio_util::sync::CancellationToken;

use crate::{
    agent::{Access, Agent, Call, Hook, HookEvent, Tool},
    config::paths::StateDir,
    files::Files,
    id::Id,
    locks::KeyedLocks,
    rpc::{Observer, ReviewOp, wire::encode},
};

pub struct Reviews {
    itself: Weak<Self>,
    state: StateDir,
    files: Arc<Files>,
    observer: Arc<dyn Observer>,
    /// By top-level agent. Held to checkpoint or to restore, and passed by each of its calls.
    families: KeyedLocks<Id>,
    /// By project, as are the rest.
    stores: KeyedLocks<PathBuf>,

    skipped: Mutex<HashMap<PathBuf, Vec<String>>>,
}

impl Reviews {
    pub fn new(state: StateDir, files: Arc<Files>, observer: Arc<dyn Observer>) -> Arc<Self> {
        let (families, stores, skipped) = Default::default();
        Arc::new_cyclic(|itself| Self {
            itself: itself.clone(),
            state,
            files,
            observer,
            families,
            stores,

            skipped,
        })
    }

    pub async fn handle(&self, agent: &Arc<Agent>, op: ReviewOp) -> Result<Value> {
        match op {
            ReviewOp::List { whole } => encode(&self.list(&Scope::of(agent, whole)).await?),
            ReviewOp::Base { whole, path } => {
                encode(&self.sides(&Scope::of(agent, whole), &path).await?.base.bytes.map(BString::from))
            }
            ReviewOp::Keep { whole, path, base } => {
                encode(&self.keep(&Scope::of(agent, whole), path, base.map(Vec::from)).await?)
            }
            ReviewOp::Revert { whole, path } => encode(&self.revert(&Scope::of(agent, whole), &path).await?),
            ReviewOp::Reverted { path } => encode(
                &agent
                    .root()
                    .notify_model(format!("The user reverted a change of yours to {}.", path.display())),
            ),
        }
    }

    async fn store(&self, root: &Agent) -> Result<Store> {
        let agent_env = root.env().context("open Neovim in the agent's project first")?;
        Store::open(&self.state, &root.header.project, &agent_env.variables).await
    }

    /// Records what has changed so far. The span goes on for as long as the agent or its work does.
    async fn catch_up(&self, root: &Arc<Agent>) -> Result<()> {
        self.close_checkpoint(root, || root.is_in_turn() || root.has_tasks()).await
    }

    async fn close_checkpoint(&self, root: &Arc<Agent>, goes_on: impl Fn() -> bool) -> Result<()> {
        let _alone = self.families.lock(root.id().clone()).await;
        if checkpoint::has_open_checkpoint(root) { self.checkpoint(root, goes_on()).await } else { Ok(()) }
    }
}

/// The agent works on without its safety net, and the user is told.
pub fn warn_of(agent: &Arc<Agent>, result: Result<()>) {
    if let Err(error) = result {
        agent.warn(format!("Changes may be missing from review and undo: {error:#}"));
    }
}

#[async_trait]
impl Hook for Reviews {
    async fn before_call(
        &self,
        tool: &dyn Tool,
        arguments: &mut serde_json::Value,
        call: &Call,
    ) -> Result<()> {
        let root = call.agent.root();
        let checkpointing = async {
            // A call that only reads waits here too, or it would overtake a write to the same file.
            let _alone = self.families.lock(root.id().clone()).await;
            let may_change =
                || !matches!(tool.access(arguments, call), Ok(Access::Nothing | Access::Read(_)));
            if !root.is_checkpointed() && call.agent.header.worktree().is_none() && may_change() {
                warn_of(&root, self.checkpoint(&root, true).await);
            }
        };
        call.stop.run_until_cancelled(checkpointing).await;
        Ok(())
    }

    async fn after_turn(&self, agent: &Arc<Agent>, _: &CancellationToken) {
        if agent.header.child.is_none() {
            warn_of(agent, self.close_checkpoint(agent, || agent.has_tasks()).await);
        }
    }

    /// Work may end with no turn to follow, as when its owner is killed.
    fn observe(&self, agent: &Arc<Agent>, event: &HookEvent) {
        let (HookEvent::WorkEnded(..), Some(reviews)) = (event, self.itself.upgrade()) else {
            return;
        };
        let agent = agent.clone();
        tokio::spawn(async move {
            if !agent.is_in_turn() && !agent.has_tasks() {
                reviews.after_turn(&agent, &CancellationToken::new()).await;
            }
        });
    }
}
