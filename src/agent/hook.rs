//! Hooks: code from higher layers that runs around an agent's turns and calls.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Agent, Call, Tool, context::Context};
use crate::journal::{ToolOutput, Work, WorkUpdate};

/// Every method must return soon after the turn is stopped.
#[async_trait]
pub trait Hook: Send + Sync {
    /// An error fails the agent.
    async fn before_turn(&self, _agent: &Arc<Agent>, _stop: &CancellationToken) -> Result<()> {
        Ok(())
    }

    /// May change what one request shows of the conversation. The future is dropped if the turn is stopped.
    async fn before_request(&self, _agent: &Arc<Agent>, _context: &mut Context) {}

    /// May write the summary that replaces `older`. The future is dropped if the compaction is stopped.
    async fn summarize(&self, _agent: &Arc<Agent>, _older: &Context, _focus: &str) -> Option<String> {
        None
    }

    /// May rewrite a call's arguments, after which the call is planned again. An error becomes the call's
    /// result.
    async fn rewrite_call(&self, _tool: &dyn Tool, _arguments: &mut Value, _call: &Call) -> Result<()> {
        Ok(())
    }

    /// Runs once `call.plan` is final and the earlier calls that conflict with it have ended.
    /// An error blocks the call and becomes its result.
    async fn before_call(&self, _tool: &dyn Tool, _arguments: &Value, _call: &Call) -> Result<()> {
        Ok(())
    }

    /// May rewrite the result of a call that was run.
    async fn after_call(&self, _tool: &dyn Tool, _arguments: &Value, _output: &mut ToolOutput, _call: &Call) {
    }

    /// Runs after every turn, even a failed or stopped one, and before [`HookEvent::Settled`].
    async fn after_turn(&self, _agent: &Arc<Agent>, _stop: &CancellationToken) {}

    /// Runs with the agent's lock held, so calling a method of the agent here would deadlock.
    fn observe(&self, _agent: &Arc<Agent>, _event: &HookEvent) {}

    /// Runs before an idle agent is unloaded. The agent stays loaded if it comes into use again meanwhile.
    async fn release(&self, _agent: &Arc<Agent>) {}
}

pub enum HookEvent {
    /// The agent's turns have ended, though its work may still be running.
    Settled,
    /// The agent has nothing to answer, and no running work.
    Done,
    WorkStarted(Work),
    WorkEnded(Work, Box<WorkUpdate>),
}
