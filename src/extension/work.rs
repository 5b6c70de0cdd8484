//! The `ctx` functions that start, list, message, await and end an agent's work.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{action::Action, owner::Lineage, script::Script, values};
use crate::{
    agent::{Agent, Effect, Sender},
    config::HumanDuration,
    id::{Id, Kind},
    journal::{Delivery, Message, Outcome, Role, State, Work, WorkUpdate},
    text,
    tools::ChildSpec,
};

const LARGEST_NOTICE: usize = 50 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Naming {
    name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Spawning {
    private: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sending {
    wake: bool,
    to: Option<String>,
}

pub fn background(action: &Action) -> Result<Id> {
    let (script, callback) = (&action.script, action.callback()?);
    let name = action.options::<Naming>(0)?.name.unwrap_or_else(|| script.name.clone());
    own(script, action.agent()?, &name, |id| {
        let children = action.lineage.children.take();
        let lineage = Lineage { work: Some(id), children, ..action.lineage.clone() };
        script.call_for(&action.owner, lineage, callback, None)
    })
}

/// Runs a call into Lua as a piece of the agent's work. The model gets the result in a notice.
pub fn own<F>(script: &Script, agent: &Arc<Agent>, name: &str, begin: impl FnOnce(Id) -> F) -> Result<Id>
where
    F: Future<Output = Result<Value>> + Send + 'static,
{
    let (id, name) = (Id::random(Kind::Function), text::headline(name, 60));
    let label = format!("Function \"{name}\" ({id})");
    let handle = agent.own(Work {
        id: id.clone(),
        name,
        title: format!("extension {}", script.name),
        role: Role::Task,
        call: None,
        task_bound: agent.settings().task_bound,
        is_private: false,
    })?;
    let (started, running) = (Instant::now(), begin(id.clone()));
    script.services.functions.spawn(async move {
        let (state, status, body) = match handle.kill.run_until_cancelled(running).await {
            Some(Ok(result)) => (State::Done, "ended", values::text(result).unwrap_or_default()),
            Some(Err(error)) => (State::Failed, "failed", format!("{error:#}")),
            None => (State::Killed, "was killed", String::new()),
        };
        let truncated = body.len() > LARGEST_NOTICE;
        let body = text::head(&body, LARGEST_NOTICE).trim_end().to_owned();
        let error = (state == State::Failed).then(|| text::headline(&body, 200));
        let outcome = Outcome { error, truncated, ..Outcome::new(state, started.elapsed().as_secs_f64()) };
        let status = format!("{label} {status}{}", if body.is_empty() { "" } else { "\n" });
        let outcome = Some(outcome);
        handle.report(WorkUpdate { status, body, outcome, wakes: true, ..WorkUpdate::default() });
    });
    Ok(id)
}

pub async fn spawn(action: &Action) -> Result<Id> {
    let agent = action.agent_with_model()?;
    if agent.header.child.is_some() {
        bail!("a child cannot start agents");
    }
    let (spec, Spawning { private }): (ChildSpec, _) = (action.table(0, "spec")?, action.options(1)?);
    action.approve("start a child", spec.effects(agent)?).await?;
    let child = spec.start(agent, &*agent.await_env().await, private)?;
    if private {
        action.lineage.children.add(&child);
    }
    agent.note(format!(
        "The extension {} started {} ({})",
        action.script.name,
        child.header.name,
        child.id()
    ));
    Ok(child.id().clone())
}

pub fn list(action: &Action) -> Result<Value> {
    // A child is in the subtree once for each of its tasks, of which the last counts.
    let (mut subtree, mut listed) = (action.agent()?.subtree(), HashSet::new());
    subtree.reverse();
    subtree.retain(|(_, work)| listed.insert(work.id.clone()));
    Ok(subtree.iter().rev().map(|(owner, work)| describe(owner, work)).collect())
}

pub async fn send(action: &Action) -> Result<()> {
    let (agent, Sending { wake, to }) = (action.agent()?, action.options(1)?);
    let Some(id) = to else { return agent.hear_from(&action.script.name, action.text(0, "text")?, wake) };
    let (_, Work { id, name, title, .. }) = find(agent, &id)?;
    match id.kind() {
        Kind::Agent => agent.agents().load(&id)?.send(
            Message::plain(action.text(0, "text")?),
            Delivery::Steer,
            Sender::Program,
        ),
        Kind::Job => {
            let (text, job): (String, _) = (action.argument(0, "text")?, format!("\"{name}\" ({title})"));
            let typing = format!("type into {job}: {text}");
            action.approve(&typing, vec![Effect::Input { id: id.clone(), job, text: text.clone() }]).await?;
            let job = action.script.services.tools.jobs.find(&id)?;
            job.give_way_to_user().await?;
            job.type_in(text, vec!["Enter".into()]).await.map(drop)
        }
        Kind::Function => bail!("a function takes no input"),
    }
}

pub async fn wait(action: &Action) -> Result<Value> {
    let (owner, work) = find(action.agent()?, &action.argument::<String>(0, "id")?)?;
    let limit =
        action.argument::<Option<HumanDuration>>(1, "timeout")?.map_or(Duration::MAX, |limit| limit.0);
    if tokio::time::timeout(limit, owner.work_ended(&work.id)).await.is_err() {
        return Ok(Value::Null);
    }
    let WorkUpdate { body, outcome, .. } = owner.ending(&work.id).unwrap_or_default();
    let mut ended = describe(&owner, &work);
    ended["text"] = body.into();
    ended["succeeded"] = outcome.as_ref().is_some_and(|outcome| outcome.succeeded).into();
    ended["error"] = outcome.and_then(|outcome| outcome.error).into();
    Ok(ended)
}

pub async fn kill(action: &Action) -> Result<()> {
    let (owner, work) = find(action.agent()?, &action.argument::<String>(0, "id")?)?;
    owner.end_work(&work.id).await;
    Ok(())
}

/// A piece of work in the agent's subtree, and its owner.
fn find(agent: &Arc<Agent>, id: &str) -> Result<(Arc<Agent>, Work)> {
    let found = agent.subtree().into_iter().rfind(|(_, work)| work.id.as_str() == id);
    found.with_context(|| format!("the agent has no work `{id}`; ctx.work() lists it all"))
}

fn describe(owner: &Agent, Work { id, name, title, .. }: &Work) -> Value {
    let outcome = (!owner.is_running(id)).then(|| owner.outcome(id)).flatten();
    let state = outcome.map_or(State::Running, |outcome| outcome.state);
    let mut described = json!({ "id": id, "kind": id.kind(), "name": name, "title": title, "owner": owner.id(), "state": state });
    if let Some(child) = owner.agents().get(id).filter(|_| state == State::Running) {
        described["step"] = child.row().agent().and_then(|child| child.step.clone()).into();
        described["text"] = child.answer_so_far().into();
    }
    described
}
