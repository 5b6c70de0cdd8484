//! `rouse extension call`: running one tool or command in a conversation that has no model.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Extensions, loader::Description, owner::Source, tool, values};
use crate::{
    agent::{Agent, Sender},
    journal::{Body, State, Work},
    rpc::Called,
};

/// The conversation can be deleted only once its cancelled timers and functions have let go of it.
const DELETE_AGAIN_AFTER: Duration = Duration::from_millis(20);
const DELETE_ATTEMPTS: usize = 100;

impl Extensions {
    /// Makes the call, waits for the background functions that it starts, and deletes the conversation. `agent`
    /// must be held, so that nothing which wakes it starts a turn.
    pub async fn try_out(
        &self,
        agent: Arc<Agent>,
        name: &str,
        argument: &str,
        stop: &CancellationToken,
    ) -> Called {
        let calling = async {
            self.prepare(&agent).await;
            let result = self.call_by_name(&agent, name, argument).await?;
            while let Some(work) = agent.work().into_iter().find(|work| agent.is_running(&work.id)) {
                agent.work_ended(&work.id).await;
            }
            let has_failed =
                |work: &Work| agent.outcome(&work.id).is_some_and(|it| it.state == State::Failed);
            ensure!(!agent.work().iter().any(has_failed), "a background function failed");
            Ok(result)
        };
        let result: Result<_> =
            stop.run_until_cancelled(calling).await.context("it was interrupted").flatten();
        let effects = effects(&agent);

        agent.kill(Sender::Program);
        agent.over().await;
        self.unload(&agent).await;
        let (agents, id) = (agent.agents().clone(), agent.id().clone());
        drop(agent);
        for _ in 0..DELETE_ATTEMPTS {
            if agents.delete(&id, &[], Timestamp::MAX).await.is_ok() {
                break;
            }
            tokio::time::sleep(DELETE_AGAIN_AFTER).await;
        }
        let error = result.as_ref().err().map(|error| format!("{error:#}"));
        Called { result: result.ok().flatten(), error, effects }
    }

    async fn call_by_name(&self, agent: &Arc<Agent>, name: &str, argument: &str) -> Result<Option<String>> {
        let scripts = self.scripts(agent);
        let found = scripts
            .iter()
            .rev()
            .find_map(|script| Some((script, script.tools.iter().rfind(|tool| tool.spec.name == name)?)));
        if let Some((script, tool)) = found {
            let written = if argument.trim().is_empty() { "{}" } else { argument };
            let arguments = serde_json::from_str(written).context("the arguments are not JSON")?;
            tool::check_arguments(&tool.spec, &arguments)?;
            return script.call(Source::Tool, &tool.callback, agent, arguments).await.map(values::text);
        }
        let offers: Vec<String> =
            scripts.iter().flat_map(|script| Description::of(script).offers()).collect();
        let command = name.strip_prefix('/').unwrap_or(name);
        if !offers.contains(&format!("/{command}")) {
            let offers = if offers.is_empty() { "none".to_owned() } else { offers.join(", ") };
            bail!("no extension has a tool or a command `{name}`; they have {offers}");
        }
        let text = match serde_json::from_str(argument) {
            Ok(Value::String(text)) => text,
            _ => argument.to_owned(),
        };
        self.run_command(agent, command, text).await
    }
}

fn effects(agent: &Agent) -> Vec<String> {
    let told = agent.entries().into_iter().filter_map(|entry| match &entry.body {
        Body::Note { text } => Some(format!("notify: {text}")),
        Body::Warning { text } => Some(format!("warning: {text}")),
        Body::Queued { message, .. } => Some(format!("wake: {}", message.text)),
        Body::TimerSet(timer) if timer.command.is_none() => Some(format!("timer: {}", timer.schedule)),
        Body::ModelNote { text } => Some(format!("send: {text}")),
        Body::WorkUpdate { update, .. } => Some(format!("wake: {}", update.text())),
        _ => None,
    });
    told.chain(agent.segment_texts().into_iter().map(|text| format!("status: {text}"))).collect()
}
