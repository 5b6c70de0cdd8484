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
    event::ExtensionEvent,
    owner::Source,
    script::{Callback, Script},
    values,
};
use crate::{
    agent::{self, Agent, Call, Hook, HookEvent, PlainMessage, Tool},
    journal::{ToolOutput, Work},
    text,
};

/// How long an event other than `tool_call` and `compaction` waits for a handler.
const HANDLER_TIMEOUT: Duration = Duration::from_secs(30);
/// Every request repeats what a handler adds to the system prompt.
const LARGEST_ADDITION: usize = 32 << 10;

fn handlers(scripts: &[Arc<Script>], wanted: ExtensionEvent) -> Vec<(&Arc<Script>, &Callback)> {
    scripts
        .iter()
        .flat_map(|script| script.handlers_of(wanted).map(move |callback| (script, callback)))
        .collect()
}

/// Starts the event's handlers at once, and warns about any that fail. The handlers run even if the returned
/// future is dropped. Awaiting the future gives the values of the handlers that succeeded.
pub fn announce(
    scripts: &[Arc<Script>],
    agent: &Arc<Agent>,
    event: ExtensionEvent,
    details: Value,
) -> impl Future<Output = Vec<Value>> + use<> {
    let start = |(script, callback): (&Arc<Script>, &Callback)| {
        let (running, agent) = (script.call(Source::Event, callback, agent, details.clone()), agent.clone());
        // The handler gets a task of its own, so that it finishes even if nobody awaits its result.
        let handler = tokio::spawn(async move {
            match running.await {
                Ok(value) => Some(value),
                Err(error) => {
                    agent.warn(format!("{error:#}"));
                    None
                }
            }
        });
        let name = script.name.clone();
        async move { (name, timeout(HANDLER_TIMEOUT, handler).await) }
    };
    let started: Vec<_> = handlers(scripts, event).into_iter().map(start).collect();
    let agent = agent.clone();
    async move {
        let mut values = Vec::new();
        for (name, result) in join_all(started).await {
            match result {
                Ok(Ok(value)) => values.extend(value),
                Ok(Err(_panicked)) => agent.warn(format!("rouse hit a bug in a call to extension {name}")),
                Err(_elapsed) => {
                    agent.warn(format!("extension {name} is taking too long; going on without it"))
                }
            }
        }
        values
    }
}

/// Runs a handler whose answer is needed, and cancels it if it takes too long over `subject`.
async fn consult(
    script: &Arc<Script>,
    callback: &Callback,
    agent: &Arc<Agent>,
    details: Value,
    subject: &str,
) -> Result<Value> {
    let answer = timeout(HANDLER_TIMEOUT, script.call(Source::Event, callback, agent, details)).await;
    answer.with_context(|| format!("extension {} took too long over {subject}", script.name))?
}

/// The answers that are text for the model.
fn texts(answers: impl IntoIterator<Item = Value>) -> impl Iterator<Item = String> {
    let answers = answers.into_iter().filter(|answer| *answer != false);
    answers.filter_map(values::text).filter(|text| !text.trim().is_empty())
}

/// The conversation as a `before_request` handler's answer has it.
fn edited(context: &agent::Context, mut answer: Value) -> Result<agent::Context> {
    let messages = answer.get_mut("messages").map(Value::take).context("its answer has no `messages`")?;
    context.edited(serde_path_to_error::deserialize::<_, Vec<PlainMessage>>(messages)?)
}

impl Extensions {
    /// Passes a person's message through the `input` handlers. Returns `None` if a handler consumed the
    /// message.
    pub async fn filter_input(&self, agent: &Arc<Agent>, mut text: String) -> Option<String> {
        for (script, callback) in handlers(&self.scripts(agent), ExtensionEvent::Input) {
            match consult(script, callback, agent, json!({ "text": text }), "the message").await {
                Ok(answer) if answer["handled"] == true => return None,
                Ok(answer) => {
                    if let Some(new) = answer["text"].as_str().filter(|new| !new.trim().is_empty()) {
                        text = new.to_owned();
                    }
                }
                Err(error) => agent.warn(format!("{error:#}")),
            }
        }
        Some(text)
    }
}

/// What handlers are told of a call: the call itself, or each of its [`Tool::parts`].
fn describe(tool: &dyn Tool, arguments: &Value, call: &Call) -> Vec<Value> {
    let (id, kind, name) = (&call.id, call.plan.kind, &tool.spec().name);
    let Some(parts) = tool.parts(arguments) else {
        return vec![json!({ "id": id, "name": name, "kind": kind, "args": arguments })];
    };
    let part = |(part, args)| json!({ "id": id, "name": part, "kind": kind, "args": args, "via": name });
    parts.into_iter().map(part).collect()
}

/// Runs a `tool_call` handler. Returns the arguments that it gives, and fails if it blocks the call.
async fn judge(
    script: &Arc<Script>,
    callback: &Callback,
    details: &Value,
    call: &Call,
) -> Result<Option<Value>> {
    let mut answer = tokio::select! {
        answer = script.call(Source::Event, callback, &call.agent, details.clone()) => answer.context("Not run, as a hook failed")?,
        () = call.stop.cancelled() => bail!("Not run: the user stopped the turn."),
        () = call.superseded() => bail!("Not run: a message came while a hook held the call."),
    };
    match (&answer["block"], &answer["args"]) {
        (Value::Null | Value::Bool(false), Value::Null) => Ok(None),
        (Value::Null | Value::Bool(false), rewritten) => {
            ensure!(
                rewritten.is_object(),
                "Not run: extension {} gave `args` that are no table.",
                script.name
            );
            Ok(Some(answer["args"].take()))
        }
        (why, _) => {
            bail!("Blocked by extension {}: {}", script.name, why.as_str().unwrap_or("no reason given"))
        }
    }
}

#[async_trait]
impl Hook for Extensions {
    async fn before_turn(&self, agent: &Arc<Agent>, stop: &CancellationToken) -> Result<()> {
        self.prepare(agent).await;
        let ask = |event| stop.run_until_cancelled(announce(&self.scripts(agent), agent, event, json!({})));
        let Some(notes) = ask(ExtensionEvent::BeforeTurn).await else { return Ok(()) };
        texts(notes).for_each(|text| agent.notify_model(text));

        let Some(additions) = ask(ExtensionEvent::SystemPrompt).await else { return Ok(()) };
        let additions: Vec<String> = texts(additions).collect();
        if additions.iter().any(|text| text.len() > LARGEST_ADDITION) {
            agent
                .warn_once("An extension adds over 32 KiB to the system prompt, and the rest is cut.".into());
        }
        agent.set_prompt_additions(
            additions.iter().map(|text| text::head(text, LARGEST_ADDITION).trim().into()),
        );
        Ok(())
    }

    async fn before_request(&self, agent: &Arc<Agent>, context: &mut agent::Context) {
        for (script, callback) in handlers(&self.scripts(agent), ExtensionEvent::BeforeRequest) {
            let details = json!({ "messages": context.plain_messages() });
            let changed = match consult(script, callback, agent, details, "a request").await {
                Ok(Value::Null | Value::Bool(false)) => continue,
                Ok(answer) => edited(context, answer).with_context(|| {
                    format!("The request goes without the changes of extension {}", script.name)
                }),
                Err(error) => Err(error),
            };
            match changed {
                Ok(changed) => *context = changed,
                Err(error) => agent.warn(format!("{error:#}")),
            }
        }
    }

    async fn summarize(&self, agent: &Arc<Agent>, older: &agent::Context, focus: &str) -> Option<String> {
        // The later extension wins, as it does with a tool or a command.
        for (script, callback) in handlers(&self.scripts(agent), ExtensionEvent::Compaction).into_iter().rev()
        {
            let details = json!({ "messages": older.plain_messages(), "focus": Some(focus).filter(|it| !it.is_empty()) });
            let answer = script.call(Source::Event, callback, agent, details).await;
            if let Some(summary) = texts(answer.inspect_err(|error| agent.warn(format!("{error:#}")))).next()
            {
                return Some(summary);
            }
        }
        None
    }

    async fn rewrite_call(&self, tool: &dyn Tool, arguments: &mut Value, call: &Call) -> Result<()> {
        for (script, callback) in handlers(&self.scripts(&call.agent), ExtensionEvent::ToolCall) {
            for details in describe(tool, arguments, call) {
                let Some(rewritten) = judge(script, callback, &details, call).await? else { continue };
                if details["via"].is_null() {
                    *arguments = rewritten;
                    tool.normalize(arguments);
                } else if rewritten != details["args"] {
                    bail!(
                        "Not run: extension {} rewrites this change, which a patch cannot follow. Call {} with {}.",
                        script.name,
                        details["name"],
                        details["args"]
                    );
                }
            }
        }
        Ok(())
    }

    async fn after_call(&self, tool: &dyn Tool, arguments: &Value, output: &mut ToolOutput, call: &Call) {
        for (script, callback) in handlers(&self.scripts(&call.agent), ExtensionEvent::ToolResult) {
            for mut details in describe(tool, arguments, call) {
                details["text"] = output.text.clone().into();
                details["is_error"] = output.is_error.into();
                let running = consult(script, callback, &call.agent, details, "a result");
                let Some(answer) = call.stop.run_until_cancelled(running).await else { return };
                match answer {
                    Ok(answer) => {
                        if let Some(text) = answer["text"].as_str() {
                            output.text = text.to_owned();
                        }
                        output.is_error = answer["is_error"].as_bool().unwrap_or(output.is_error);
                    }
                    Err(error) => call.agent.warn(format!("{error:#}")),
                }
            }
        }
    }

    async fn after_turn(&self, agent: &Arc<Agent>, stop: &CancellationToken) {
        let details = json!({ "text": agent.answer_so_far(), "stopped": stop.is_cancelled() });
        stop.run_until_cancelled(announce(&self.scripts(agent), agent, ExtensionEvent::TurnEnd, details))
            .await;
    }

    fn observe(&self, agent: &Arc<Agent>, event: &HookEvent) {
        let about = |work: &Work| json!({ "id": work.id, "kind": work.id.kind(), "name": work.name, "title": work.title });
        let (event, details) = match event {
            HookEvent::Settled => (ExtensionEvent::Settled, json!({})),
            HookEvent::Done => (ExtensionEvent::Done, json!({})),
            HookEvent::WorkStarted(work) => (ExtensionEvent::WorkStarted, about(work)),
            HookEvent::WorkEnded(work, update) => {
                let mut details = about(work);
                details["text"] = update.text().into();
                details["succeeded"] =
                    update.outcome.as_ref().is_some_and(|outcome| outcome.succeeded).into();
                (ExtensionEvent::WorkEnded, details)
            }
        };
        // The handlers run in the background, and their results are not needed.
        drop(announce(&self.scripts(agent), agent, event, details));
    }

    async fn release(&self, agent: &Arc<Agent>) {
        self.unload(agent).await;
    }
}
