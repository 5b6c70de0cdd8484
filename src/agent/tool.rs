//! What the loop is handed: tools, and hooks that stand around turns and calls.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::{
    id::{EntryId, Id},
    journal::{ToolOutput, Work, WorkUpdate},
    provider::{AgentEnv, ToolSpec},
};

/// A message that arrived before the call began lets a quick command finish first.
const GRACE_AFTER_MESSAGE: Duration = Duration::from_secs(1);

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    /// Whether children may be given it.
    fn for_children(&self) -> bool;

    /// What the call would touch. Fails on bad arguments.
    fn access(&self, arguments: &Value, call: &Call) -> Result<Access>;

    /// The change that the call would make, as a diff.
    async fn preview(&self, arguments: &Value, call: &Call) -> Result<Option<String>>;

    /// Must return soon after `call.stop` is cancelled: it is never dropped halfway.
    async fn run(&self, arguments: Value, call: &Call) -> Result<ToolOutput>;
}

pub enum Access {
    Nothing,
    Read(PathBuf),
    Write(PathBuf),
    Command(String),
    /// Whatever an extension's code does.
    Unknown,
    /// Typing into a running job.
    Input {
        job: String,
        text: String,
    },
}

/// Each must return soon after the turn is stopped.
#[async_trait]
pub trait Hook: Send + Sync {
    /// An error fails the agent.
    async fn before_turn(&self, _agent: &Arc<Agent>, _stop: &CancellationToken) -> Result<()> {
        Ok(())
    }

    /// May rewrite the arguments. An error blocks the call and becomes its result.
    async fn before_call(&self, _tool: &dyn Tool, _arguments: &mut Value, _call: &Call) -> Result<()> {
        Ok(())
    }

    /// May rewrite the result of a call that was run.
    async fn after_call(&self, _tool: &dyn Tool, _arguments: &Value, _output: &mut ToolOutput, _call: &Call) {
    }

    /// Runs however the turn ended, before the agent counts as settled.
    async fn after_turn(&self, _agent: &Arc<Agent>, _stop: &CancellationToken) {}

    /// Called with locks held, so it must not call back.
    fn observe(&self, _agent: &Arc<Agent>, _happening: &HookEvent) {}

    /// The agent is about to be unloaded, unless something wakes it first.
    async fn release(&self, _agent: &Arc<Agent>) {}
}

pub enum HookEvent {
    Settled,
    Done,
    WorkStarted(Work),
    WorkEnded(Work, WorkUpdate),
}

/// One tool call in progress.
pub struct Call {
    pub id: String,
    pub agent: Arc<Agent>,
    pub agent_env: Arc<AgentEnv>,
    /// Cancelled when the turn is stopped.
    pub stop: CancellationToken,
    /// The reply that made the call.
    pub(super) reply: EntryId,
    pub(super) told: Mutex<Vec<EntryId>>,
}

impl Call {
    /// Completes when an inline wait must give way: to a message, or to a host that is exiting.
    pub async fn interrupted(&self) {
        let messaged = async {
            if self.agent.core.lock().newest_steer().is_none() {
                return self.agent.until(|core| core.newest_steer().is_some()).await;
            }
            let again = self.agent.until(|core| core.newest_steer() > Some(self.reply));
            let _ = tokio::time::timeout(GRACE_AFTER_MESSAGE, again).await;
        };
        self.agent.agents.suspending.run_until_cancelled(messaged).await;
    }

    /// Waits for the calls that the reply made before this one.
    pub async fn earlier_calls_ended(&self) {
        self.agent.until(|core| core.open_calls.first().is_none_or(|first| first.id == self.id)).await;
    }

    /// The untold news of a piece of work. This call's result must tell it, for no notice will.
    pub fn take_updates(&self, work: &Id) -> Vec<WorkUpdate> {
        self.take_updates_if(work, |_| true)
    }

    pub fn take_updates_if(&self, work: &Id, mut wanted: impl FnMut(&WorkUpdate) -> bool) -> Vec<WorkUpdate> {
        let mut core = self.agent.core.lock();
        let untold =
            core.ledger.untold_about(work).filter_map(|entry| Some((entry, core.journal.update(entry)?.1)));
        let (entries, update): (Vec<EntryId>, Vec<WorkUpdate>) = untold
            .filter(|(_, update)| wanted(update))
            .map(|(entry, update)| (entry, update.clone()))
            .unzip();
        entries.iter().for_each(|entry| core.ledger.take(*entry));
        self.told.lock().extend(entries);
        update
    }
}
