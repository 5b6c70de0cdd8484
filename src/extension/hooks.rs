//! The events that extensions handle.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    Extensions,
    script::{Callback, Script},
    values,
};
use crate::{
    agent::{Agent, Call, Hook, HookEvent, Tool},
    journal::{ToolOutput, Work},
};

/// How long anything but a tool call waits for handlers. They may go on after that.
const HANDLER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    Start,
    EditorAttached,
    Input,
    BeforeTurn,
    ToolCall,
    ToolResult,
    TurnEnd,
    Settled,
    Done,
    WorkStarted,
    WorkEnded,
    Shutdown,
}

fn handlers(scripts: &[Arc<Script>], wanted: Event) -> Vec<(&Arc<Script>, &Callback)> {
    let all = scripts.iter().flat_map(|script| script.handlers.iter().map(move |handler| (script, handler)));
    all.filter(|(_, (event, _))| *event == wanted).map(|(script, (_, callback))| (script, callback)).collect()
}

/// Starts the handlers, and warns of those that fail. Awaiting it gives what the others returned.
pub fn announce(
    scripts: &[Arc<Script>],
    agent: &Arc<Agent>,
    event: Event,
    details: Value,
) -> impl Future<Output = Vec<Value>> + use<> {
    let start = |(script, callback): (&Arc<Script>, &Callback)| {
        let (running, agent) = (script.call(callback, agent, Some(details.clone())), agent.clone());
        tokio::spawn(async move { running.await.map_err(|error| agent.warn(format!("{error:#}"))) })
    };
    let started: Vec<_> = handlers(scripts, event).into_iter().map(start).collect();
    let results = join_all(started.into_iter().map(|handler| timeout(HANDLER_TIMEOUT, handler)));
    async move { results.await.into_iter().flatten().flatten().flatten().collect() }
}

impl Extensions {
    /// A person's message as the handlers leave it, or `None` if one has dealt with it.
    pub async fn filter_input(&self, agent: &Arc<Agent>, mut text: String) -> Option<String> {
        for (script, callback) in handlers(&self.scripts(agent), Event::Input) {
            let answer =
                timeout(HANDLER_TIMEOUT, script.call(callback, agent, Some(json!({ "text": text })))).await;
            match answer
                .with_context(|| format!("extension {} took too long over the message", script.name))
                .flatten()
            {
                Ok(answer) if answer["handled"] == true => return None,
                Ok(answer) => {
                    text = answer["text"]
                        .as_str()
                        .filter(|new| !new.trim().is_empty())
                        .map_or(text, str::to_owned)
                }
                Err(error) => agent.warn(format!("{error:#}")),
            }
        }
        Some(text)
    }
}

#[async_trait]
impl Hook for Extensions {
    async fn before_turn(&self, agent: &Arc<Agent>, stop: &CancellationToken) -> Result<()> {
        self.prepare(agent).await;
        let answers = announce(&self.scripts(agent), agent, Event::BeforeTurn, json!({}));
        let answers =
            stop.run_until_cancelled(answers).await.into_iter().flatten().filter(|answer| *answer != false);
        for text in answers.filter_map(values::text).filter(|text| !text.trim().is_empty()) {
            agent.notify_model(text);
        }
        Ok(())
    }

    async fn before_call(&self, tool: &dyn Tool, arguments: &mut Value, call: &Call) -> Result<()> {
        for (script, callback) in handlers(&self.scripts(&call.agent), Event::ToolCall) {
            let details = json!({ "id": call.id, "name": tool.spec().name, "args": arguments });
            let mut answer = tokio::select! {
                answer = script.call(callback, &call.agent, Some(details)) => answer.context("Not run, as a hook failed")?,
                () = call.stop.cancelled() => bail!("Not run: the user stopped the turn."),
                () = call.agent.next_message() => bail!("Not run: a message came while a hook held the call."),
            };
            match (&answer["block"], &answer["args"]) {
                (Value::Null | Value::Bool(false), Value::Null) => {}
                (Value::Null | Value::Bool(false), rewritten) => {
                    ensure!(
                        rewritten.is_object(),
                        "Not run: extension {} gave `args` that are no table.",
                        script.name
                    );
                    *arguments = answer["args"].take();
                }
                (why, _) => bail!(
                    "Blocked by extension {}: {}",
                    script.name,
                    why.as_str().unwrap_or("no reason given")
                ),
            }
        }
        Ok(())
    }

    async fn after_call(&self, tool: &dyn Tool, arguments: &Value, output: &mut ToolOutput, call: &Call) {
        for (script, callback) in handlers(&self.scripts(&call.agent), Event::ToolResult) {
            let ToolOutput { text, is_error, .. } = &output;
            let details = json!({ "id": call.id, "name": tool.spec().name, "args": arguments, "text": text, "is_error": is_error });
            let running = timeout(HANDLER_TIMEOUT, script.call(callback, &call.agent, Some(details)));
            let Some(answer) = call.stop.run_until_cancelled(running).await else { return };
            match answer
                .with_context(|| format!("extension {} took too long over a result", script.name))
                .flatten()
            {
                Ok(answer) => {
                    answer["text"].as_str().into_iter().for_each(|text| output.text = text.to_owned());
                    output.is_error = answer["is_error"].as_bool().unwrap_or(output.is_error);
                }
                Err(error) => call.agent.warn(format!("{error:#}")),
            }
        }
    }

    async fn after_turn(&self, agent: &Arc<Agent>, stop: &CancellationToken) {
        let details = json!({ "text": agent.answer_so_far(), "stopped": stop.is_cancelled() });
        stop.run_until_cancelled(announce(&self.scripts(agent), agent, Event::TurnEnd, details)).await;
    }

    fn observe(&self, agent: &Arc<Agent>, event: &HookEvent) {
        let about = |work: &Work| json!({ "id": work.id, "kind": work.id.kind(), "name": work.name, "title": work.title });
        let (event, details) = match event {
            HookEvent::Settled => (Event::Settled, json!({})),
            HookEvent::Done => (Event::Done, json!({})),
            HookEvent::WorkStarted(work) => (Event::WorkStarted, about(work)),
            HookEvent::WorkEnded(work, update) => {
                let mut details = about(work);
                details["text"] = update.text.as_str().into();
                details["succeeded"] =
                    update.outcome.as_ref().is_some_and(|outcome| outcome.succeeded).into();
                (Event::WorkEnded, details)
            }
        };
        drop(announce(&self.scripts(agent), agent, event, details));
    }

    async fn release(&self, agent: &Arc<Agent>) {
        self.unload(agent).await;
    }
}
