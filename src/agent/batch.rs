//! Running the tool calls of one reply.
//!
//! Each call goes through the same steps: find its tool, translate and normalise its arguments, let
//! extensions rewrite them, let the tool prepare, plan it, wait for the earlier calls that conflict with it, run the hooks (approval
//! among them), and run it. A call is also planned before the reply is journalled, so that the journal can
//! hold its kind and title. That first plan stands unless it failed, an extension rewrote the arguments, or
//! the tool has learnt more.

use std::{mem, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{
    Agent, Call, CallPlan, Effect, Tool, argument_text,
    context::INTERRUPTED,
    core::Core,
    schedule::{Footprint, Schedule},
    subdirectories,
};
use crate::{
    aliases,
    id::EntryId,
    journal::{Block, Body, Reply, Stop, ToolCall, ToolKind, ToolOutput},
    provider::AgentEnv,
    rpc::Event,
    text,
};

/// A backstop for tools that set no bound of their own.
const LARGEST_RESULT: usize = 64 << 10;
const STOPPED: &str = "Not run: the user stopped the turn.";

/// A reply, with its calls made ready to run.
pub struct Batch {
    reply: Reply,
    /// One for each call. An error is the result of a call that cannot run at all.
    calls: Vec<Result<Prepared>>,
}

/// A batch whose reply is in the journal.
pub struct Accepted {
    reply: EntryId,
    calls: Vec<(String, Result<Prepared>)>,
}

struct Prepared {
    tool: Arc<dyn Tool>,
    arguments: Value,
    /// Where planning failed, this has the effect `Unknown`, and `error` says why.
    plan: CallPlan,
    error: Option<anyhow::Error>,
    footprint: Footprint,
    /// How the arguments were read, where that took a guess.
    notes: Vec<String>,
}

impl Batch {
    /// Plans the reply's calls, and notes each one's kind and title in the reply.
    pub async fn plan(agent: &Arc<Agent>, mut reply: Reply) -> Result<Self> {
        if reply.calls().next().is_none() {
            return Ok(Self { reply, calls: Vec::new() });
        }
        let agent = agent.clone();
        let planning = spawn_blocking(move || {
            let (tools, ending, mut calls) = (agent.tools(), reply.stop, Vec::new());
            for block in &mut reply.blocks {
                let Block::Call(call) = block else { continue };
                let prepared = Prepared::from_call(call, &tools, &agent);
                (call.kind, call.title) = match &prepared {
                    Ok(prepared) => (prepared.plan.kind, prepared.plan.title.clone()),
                    Err(_) => (ToolKind::Other, text::headline(&call.arguments, 100)),
                };
                let tool = prepared.as_ref().ok().map(|prepared| &prepared.tool.spec().name);
                call.tool = tool.filter(|tool| **tool != call.name).cloned();
                calls.push(check_ending(ending).and(prepared));
            }
            Self { reply, calls }
        });
        Ok(planning.await?)
    }

    /// Journals the reply. Returns `None`, and journals nothing, if the turn was stopped first.
    pub fn accept(self, core: &mut Core, stop: &CancellationToken) -> Result<Option<Accepted>> {
        if stop.is_cancelled() {
            return Ok(None);
        }
        let Self { mut reply, calls } = self;
        for block in &mut reply.blocks {
            // Some servers give calls no ids, or the same ids in every reply.
            if let Block::Call(call) = block
                && (call.id.is_empty() || !core.call_ids.insert(call.id.clone()))
            {
                let given = mem::replace(&mut call.id, format!("call_{:016x}", fastrand::u64(..)));
                call.wire_id = Some(given).filter(|given| !given.is_empty());
            }
        }
        let calls = reply.calls().map(|call| call.id.clone()).zip(calls).collect();
        core.end_live();
        let reply = core.record(Body::Reply(reply));
        core.journal.flush()?;
        Ok(Some(Accepted { reply, calls }))
    }
}

fn check_ending(ending: Stop) -> Result<()> {
    match ending {
        Stop::Length => bail!(
            "Not run: the reply hit the output limit, so its arguments may be cut short. Make smaller calls."
        ),
        Stop::Refused => bail!("Not run: the provider ended the reply early."),
        Stop::Finished | Stop::Continue | Stop::Interrupted => Ok(()),
    }
}

impl Accepted {
    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Returns once each call's result is in the journal.
    pub async fn run(self, agent: &Arc<Agent>, agent_env: &Arc<AgentEnv>, stop: &CancellationToken) {
        let (schedule, reply) = (&Schedule::new(self.calls.len()), self.reply);
        let calls = self.calls.into_iter().enumerate().map(|(index, (id, prepared))| async move {
            let (output, told, deferred) = match prepared {
                Ok(prepared) => {
                    let mut call = prepared.call(id.clone(), agent, agent_env, stop, reply);
                    let output = prepared.run(&mut call, schedule, index).await;
                    (output, mem::take(&mut *call.told.lock()), mem::take(&mut *call.deferred.lock()))
                }
                Err(error) => (Err(error), Vec::new(), Vec::new()),
            };
            record_result(agent, id, output.unwrap_or_else(error_output), told);
            deferred.into_iter().for_each(|action| action());
            schedule.ended(index);
        });
        join_all(calls).await;
    }
}

impl Agent {
    /// Makes a call that the model did not ask for. It passes the same hooks as any other, approval among them,
    /// but its result is not journalled, so the tool must take no work updates.
    pub async fn call_unprompted(
        self: &Arc<Self>,
        id: String,
        name: &str,
        arguments: Value,
        stop: &CancellationToken,
    ) -> Result<()> {
        let tool = self.agents.tool_provider.tools(self).into_iter().find(|tool| tool.spec().name == name);
        let (tool, agent) = (tool.with_context(|| format!("there is no tool `{name}`"))?, self.clone());
        let prepared = spawn_blocking(move || Prepared::new(tool, arguments, &agent)).await?;
        let mut call = prepared.call(id, self, &self.await_env().await, stop, self.leaf());
        let output = prepared.run(&mut call, &Schedule::new(1), 0).await?;
        ensure!(!output.is_error, output.text);
        Ok(())
    }
}

impl Prepared {
    fn from_call(call: &ToolCall, tools: &[Arc<dyn Tool>], agent: &Arc<Agent>) -> Result<Self> {
        let names: Vec<&str> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
        let find = |name: &str| {
            let missing = || {
                let declared: Vec<_> =
                    agent.declared_tools().iter().map(|it| it.spec().name.clone()).collect();
                format!("You have no tool named `{name}`. Yours are: {}.", declared.join(", "))
            };
            aliases::find(name, &names).map(|index| &tools[index]).with_context(missing)
        };
        let called = find(&call.name)?.spec();
        let arguments = match call.arguments.trim() {
            "" => json!({}),
            text => {
                serde_json::from_str(text).context("Not run: the arguments are not complete, valid JSON")?
            }
        };
        let arguments = aliases::unfold(&call.name, &called.name, arguments);
        let aliases::Reading { tool, arguments, notes, refusal } =
            aliases::read(&called.name, &called.parameters, arguments, &names);
        if let Some(reason) = refusal {
            bail!("Not run: {reason}.");
        }
        Ok(Self { notes, ..Self::new(find(tool.unwrap_or(&called.name))?.clone(), arguments, agent) })
    }

    /// Planning reads the file system and parses commands, so this belongs on a blocking thread.
    fn new(tool: Arc<dyn Tool>, mut arguments: Value, agent: &Arc<Agent>) -> Self {
        tool.normalize(&mut arguments);
        let (plan, error) = match tool.plan(&arguments, agent) {
            Ok(plan) => (plan, None),
            Err(error) => {
                (CallPlan::new(tool.kind(), &argument_text(&arguments), [Effect::Unknown]), Some(error))
            }
        };
        Self { footprint: Footprint::of(&plan.effects), tool, arguments, plan, error, notes: Vec::new() }
    }

    fn call(
        &self,
        id: String,
        agent: &Arc<Agent>,
        agent_env: &Arc<AgentEnv>,
        stop: &CancellationToken,
        reply: EntryId,
    ) -> Call {
        Call {
            id,
            plan: self.plan.clone(),
            agent: agent.clone(),
            agent_env: agent_env.clone(),
            stop: stop.clone(),
            reply,
            told: Arc::default(),
            deferred: Arc::default(),
            clearance: Arc::default(),
        }
    }

    async fn run(mut self, call: &mut Call, schedule: &Schedule, index: usize) -> Result<ToolOutput> {
        let agent = call.agent.clone();
        let hooks = agent.agents.tool_provider.hooks();

        // An extension may look at the files, so it too sees them as the earlier calls left them.
        schedule.wait_for_earlier(index, &self.footprint).await;
        ensure!(!call.stop.is_cancelled(), STOPPED);
        let mut arguments = self.arguments.clone();
        for hook in hooks {
            hook.rewrite_call(self.tool.as_ref(), &mut arguments, call).await?;
        }
        let has_learnt = self.tool.prepare(&arguments, call).await?;
        // A failed plan is made again, since the call may name work that an earlier call has only now
        // started.
        if arguments != self.arguments || self.error.is_some() || has_learnt {
            let (tool, agent) = (self.tool, agent.clone());
            self = Self {
                notes: self.notes,
                ..spawn_blocking(move || Self::new(tool, arguments, &agent)).await?
            };
        }
        let Self { tool, arguments, plan, error, footprint, notes } = self;
        if let Some(error) = error {
            return Err(error);
        }
        call.plan = plan;
        schedule.planned(index, footprint.clone());
        schedule.wait_for_earlier(index, &footprint).await;

        for hook in hooks {
            hook.before_call(tool.as_ref(), &arguments, call).await?;
        }
        ensure!(!call.stop.is_cancelled(), STOPPED);
        let mut output = tool.run(arguments.clone(), call).await.unwrap_or_else(error_output);
        output.text.extend(notes.iter().map(|note| format!("\n[{note}]")));
        for hook in hooks.iter().rev() {
            hook.after_call(tool.as_ref(), &arguments, &mut output, call).await;
        }
        subdirectories::tell_instructions(&agent, &call.plan.effects).await?;
        Ok(output)
    }
}

fn error_output(error: anyhow::Error) -> ToolOutput {
    ToolOutput::error(format!("{error:#}"))
}

fn record_result(agent: &Arc<Agent>, call: String, mut output: ToolOutput, told: Vec<EntryId>) {
    // Work updates are bounded where they are made, and cutting them here would lose an ending.
    if told.is_empty() && output.text.len() > LARGEST_RESULT {
        output.text = format!("{}\n[Cut at 64 KB.]", text::head(&output.text, LARGEST_RESULT));
    }
    if !output.diffs.is_empty() {
        agent.agents.observer.publish(Event::FilesChanged);
    }
    agent.update(|core| {
        let repeats_told = !told.is_empty() && output.text == core.journal.joined_updates(&told);
        core.record(Body::ToolResult { call, output, told, repeats_told })
    });
}

/// Gives a result to each call that a crash left without one. No such call is ever run again.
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
        core.record(Body::ToolResult { call: call.id, output, told: Vec::new(), repeats_told: false });
    }
}
