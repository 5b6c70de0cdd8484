//! Running the tool calls of one reply, side by side.

use std::{mem, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Agent, Call, Core, Tool, context::INTERRUPTED};
use crate::{
    id::EntryId,
    journal::{Block, Body, Reply, Stop, ToolCall, ToolOutput},
    provider::AgentEnv,
    rpc::Event,
    text,
};

/// A backstop for tools that set no bound of their own.
const LARGEST_RESULT: usize = 64 << 10;

impl Agent {
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        let mut tools = self.agents.tool_provider.tools(self);
        if let Some(child) = &self.header.child {
            tools.retain(|tool| tool.for_children() && child.tools.contains(&tool.spec().name));
        }
        tools
    }
}

/// Journals a reply and returns its calls, unless the turn was stopped first.
pub fn accept(
    core: &mut Core,
    mut reply: Reply,
    stop: &CancellationToken,
) -> Result<Option<(EntryId, Vec<ToolCall>)>> {
    if stop.is_cancelled() {
        return Ok(None);
    }
    for block in &mut reply.blocks {
        // Some servers give no ids, or the same ones in every reply.
        if let Block::Call(call) = block
            && (call.id.is_empty() || !core.call_ids.insert(call.id.clone()))
        {
            call.id = format!("call_{:016x}", fastrand::u64(..));
            if reply.native.is_array() {
                reply.native = Value::Null;
            }
        }
    }
    core.end_live();
    let entry = core.record(Body::Reply(reply));
    core.journal.flush()?;
    Ok(Some((entry, core.open_calls.clone())))
}

/// Returns once each call's result is in the journal.
pub async fn run(
    agent: &Arc<Agent>,
    agent_env: &Arc<AgentEnv>,
    stop: &CancellationToken,
    reply: EntryId,
    ending: Stop,
    calls: Vec<ToolCall>,
) {
    join_all(calls.into_iter().map(async |request| {
        let call = Call {
            id: request.id.clone(),
            agent: agent.clone(),
            agent_env: agent_env.clone(),
            stop: stop.clone(),
            reply,
            told: Mutex::default(),
        };
        let mut output = execute(&request, ending, &call).await.unwrap_or_else(failed);
        let told = call.told.into_inner();
        // News is bounded at its source, and cutting it would lose an ending.
        if told.is_empty() && output.text.len() > LARGEST_RESULT {
            output.text = format!("{}\n[Cut at 64 KB.]", text::head(&output.text, LARGEST_RESULT));
        }
        if output.diff.is_some() {
            agent.agents.observer.publish(Event::FilesChanged);
        }
        agent.update(|core| core.record(Body::ToolResult { call: call.id, output, told }));
    }))
    .await;
}

async fn execute(request: &ToolCall, ending: Stop, call: &Call) -> Result<ToolOutput> {
    match ending {
        Stop::Length => bail!(
            "Not run: the reply hit the output limit, so its arguments may be cut short. Make smaller calls."
        ),
        Stop::Refused => bail!("Not run: the provider ended the reply early."),
        Stop::Finished | Stop::Continue | Stop::Interrupted => {}
    }
    let tools = call.agent.tools();
    let tool = tools.iter().find(|tool| tool.spec().name == request.name).with_context(|| {
        let names: Vec<&str> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
        format!("You have no tool named `{}`. Yours are: {}.", request.name, names.join(", "))
    })?;
    let mut arguments = match request.arguments.trim() {
        "" => json!({}),
        text => serde_json::from_str(text).context("Not run: the arguments are not complete, valid JSON")?,
    };
    for hook in call.agent.agents.tool_provider.hooks() {
        hook.before_call(tool.as_ref(), &mut arguments, call).await?;
    }
    ensure!(!call.stop.is_cancelled(), "Not run: the user stopped the turn.");
    let mut output = tool.run(arguments.clone(), call).await.unwrap_or_else(failed);
    for hook in call.agent.agents.tool_provider.hooks().iter().rev() {
        hook.after_call(tool.as_ref(), &arguments, &mut output, call).await;
    }
    Ok(output)
}

fn failed(error: anyhow::Error) -> ToolOutput {
    ToolOutput::error(format!("{error:#}"))
}

/// Gives a result to each call that a crash left without one. None is ever run again.
pub fn close_open_calls(core: &mut Core) {
    for call in mem::take(&mut core.open_calls) {
        let started = core.journal.entries().iter().filter_map(|entry| match &entry.body {
            Body::WorkStarted { work } if work.call.as_ref() == Some(&call.id) => {
                Some(format!("\"{}\" ({})", work.name, work.id))
            }
            _ => None,
        });
        let output = match started.collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => ToolOutput::error(INTERRUPTED),
            work => ToolOutput::text(format!(
                "This call was interrupted, but it had started {work}. Do not start that again: a notice tells how it ends."
            )),
        };
        core.record(Body::ToolResult { call: call.id, output, told: Vec::new() });
    }
}
