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
pub use listing::Scope;
use parking_lot::Mutex;
use store::Store;
use tokio_util::sync::CancellationToken;

use crate::{
    agent::{Agent, Call, Hook, HookEvent, Tool},
    config::paths::StateDir,
    files::Files,
    id::Id,
    locks::KeyedLocks,
    rpc::Observer,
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
    async fn before_call(&self, _: &dyn Tool, _: &serde_json::Value, call: &Call) -> Result<()> {
        if !call.plan.may_change_files() || call.agent.header.worktree().is_some() {
            return Ok(());
        }
        let root = call.agent.root();
        let checkpointing = async {
            let _alone = self.families.lock(root.id().clone()).await;
            if !root.is_checkpointed() {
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
