//! The `ctx` functions that read a conversation's usage and settings, change its course, or ask its model.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    action::Action,
    owner::{Owner, Source},
    script::Script,
};
use crate::{
    agent::{Agent, Effect, Sender, Tool, Voice},
    config::ThinkingChoice,
    id::Id,
    journal::{Delivery, Message, Settings, Usage, check_message_size},
    rpc::{Limits, Window, editor::HandOverChat},
};

/// Ends the key of each extension's list of active tools.
const TOOLS_KEY: &str = "#tools";
/// Some providers refuse a request whose system prompt is empty.
const PLAIN_ANSWER: &str = "You answer one question for a program. Give only what it asks for.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Completing {
    system: Option<String>,
    model: Option<String>,
    thinking: Option<ThinkingChoice>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Changes {
    model: Option<String>,
    thinking: Option<ThinkingChoice>,
    tools: Option<Vec<String>>,
}

pub fn usage(action: &Action) -> Value {
    let detail = match &action.owner {
        Owner::Agent(agent) => agent.row().agent().cloned().unwrap_or_default(),
        Owner::Project(_) => Default::default(),
    };
    let Usage { input, output, cache_read, cache_write, cost } = detail.usage;
    json!({
        "input": input,
        "output": output,
        "cache_read": cache_read,
        "cache_write": cache_write,
        "cost": cost,
        "context_tokens": detail.context_tokens,
        "context_window": detail.context_window,
        "limits": Value::from_iter(action.script.services.dashboard.limits().into_iter().map(limits_json)),
    })
}

fn limits_json(Limits { source, plan, windows, stale, .. }: Limits) -> Value {
    let windows = windows.into_iter().map(|Window { label, minutes, used_percent, resets_at }| {
        json!({ "label": label, "minutes": minutes, "used_percent": used_percent, "resets_at": resets_at })
    });
    json!({ "source": source, "plan": plan, "stale": stale, "windows": Value::from_iter(windows) })
}

pub async fn complete(action: &Action) -> Result<String> {
    let (prompt, Completing { system, model, thinking }) = (action.text(0, "prompt")?, action.options(1)?);
    let system = system.filter(|text| !text.trim().is_empty());
    let voice = voice(action, model, thinking).await?;
    action.agent()?.complete(voice, system.as_deref().unwrap_or(PLAIN_ANSWER), &prompt).await
}

pub fn settings(action: &Action) -> Result<Value> {
    let agent = action.agent()?;
    let Settings { model, thinking, approval, .. } = agent.settings();
    Ok(json!({
        "model": Some(model).filter(|model| !model.is_empty()),
        "thinking": ThinkingChoice(thinking),
        "approval": approval,
        "tools": names(&agent.tools()),
        "all_tools": names(&agent.all_tools()),
    }))
}

/// Checks every change before it makes any.
pub async fn configure(action: &Action) -> Result<()> {
    let (agent, Changes { model, thinking, tools }) = (action.agent()?, action.table(0, "settings")?);
    let all = names(&agent.all_tools());
    if let Some(unknown) = tools.iter().flatten().find(|name| !all.contains(name)) {
        bail!("there is no tool `{unknown}`; there are {}", all.join(", "));
    }
    if model.is_some() || thinking.is_some() {
        let Voice { model, thinking } = voice(action, model, thinking).await?;
        agent.configure(Settings { model, thinking, ..agent.settings() })?;
    }
    if let Some(tools) = tools {
        // A list of every tool lifts the limit, so that tools which come later are active too.
        let limit = all.iter().any(|name| !tools.contains(name)).then_some(tools);
        agent.remember(tools_key(&action.script), json!(limit))?;
    }
    Ok(())
}

/// The only tools that the script leaves the agent, if it has chosen any. The list is one of the script's stored
/// values, so that removing the extension brings the other tools back.
pub fn active_tools(script: &Script, agent: &Agent) -> Option<Vec<String>> {
    serde_json::from_value(agent.recall(&tools_key(script))).ok()
}

pub fn stop(action: &Action) -> Result<()> {
    let agent = action.agent()?;
    // A parent or `rouse run` would wait for ever for a paused agent.
    if agent.settings().task_bound {
        agent.fail(format!("stopped by the extension {}", action.script.name));
        return Ok(());
    }
    for text in agent.stop() {
        agent.note(format!("Not delivered: {text}"));
    }
    Ok(())
}

/// `ctx.new_conversation`.
pub fn hand_over(action: &Action) -> Result<Id> {
    let (agent, text) = (action.agent_with_model()?, action.text(0, "text")?);
    check_message_size(text.len())?;
    let (successor, editors) = (agent.successor()?, &action.script.services.editors);
    // Any extension may have limited the tools, and the model must not get round that by handing its task on.
    for (key, tools) in agent.recall_where(|key| key.ends_with(TOOLS_KEY) && !key.contains('/')) {
        successor.remember(key, tools)?;
    }
    successor.name_by_default(|_| action.script.services.dashboard.name_for(&text));
    let (from, to) = (agent.id().clone(), successor.id().clone());
    let editor = editors.of(&from).inspect(|editor| editors.messaged(editor, &to));
    successor.send(Message::from_extension(&action.script.name, text), Delivery::Steer, Sender::Program)?;
    agent.continue_in(&successor, action.lineage.source == Source::Command || !agent.state().is_over());
    if let Some(editor) = editor {
        tokio::spawn(async move { editor.tell(HandOverChat { from, to }).await });
    }
    Ok(successor.id().clone())
}

/// The model and the level that an extension names. What it leaves out is as the conversation has it.
async fn voice(action: &Action, model: Option<String>, thinking: Option<ThinkingChoice>) -> Result<Voice> {
    let agent = action.agent_with_model()?;
    let (agent_env, own) = (agent.await_env().await, agent.settings().model);
    let name = match model {
        Some(name) => agent_env.model(&own).ok().and_then(|own| own.sibling(&name)).unwrap_or(name),
        None => own.clone(),
    };
    let model = agent_env.usable_model(&name)?;
    if model.is_download() && model.name != own {
        action.approve(&format!("download the model {}", model.id), vec![Effect::Download(model.id)]).await?;
    }
    let thinking = thinking.map_or_else(|| agent.thinking_for(&model.name, &agent_env), |choice| choice.0);
    Ok(Voice { model: model.name, thinking })
}

fn tools_key(script: &Script) -> String {
    format!("{}{TOOLS_KEY}", script.name)
}

/// A variant, such as `apply_patch`, goes with the tool that it stands for.
fn names(tools: &[Arc<dyn Tool>]) -> Vec<String> {
    tools.iter().filter(|tool| tool.variant_of().is_none()).map(|tool| tool.spec().name.clone()).collect()
}
