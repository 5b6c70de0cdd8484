//! `spawn_agents` and `background_agent`.

use std::{cell::LazyCell, collections::HashSet, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    agent::{Agent, Call, CallPlan, Effect, Sender},
    aliases,
    config::{Thinking, paths, repository},
    id::{Id, Kind},
    journal::{
        ChildHeader, Delivery, Message, Settings, State, ToolKind, ToolOutput, WEB_SEARCH, WorkUpdate,
    },
    library::Preset,
    provider::{AgentEnv, Model},
    text,
    tools::{ToolServices, builtin::Builtin},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SpawnAgents {
    agents: Vec<Spec>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct BackgroundAgent(Spec);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Spec {
    /// Self-contained: the child sees nothing else
    task: String,
    name: Option<String>,
    /// Role and constraints
    system_prompt: Option<String>,
    /// provider/model
    model: Option<String>,
    #[schemars(with = "Option<String>")]
    thinking: Option<Thinking>,
    /// A subset of yours
    tools: Option<Vec<String>>,
    /// A preset
    agent: Option<String>,
    cwd: Option<String>,
    /// Edit in its own git worktree
    #[serde(default)]
    worktree: bool,
}

/// The tool call or the extension that starts children.
struct Starter<'a> {
    /// The call's id, which is empty for an extension.
    id: &'a str,
    agent: &'a Arc<Agent>,
    agent_env: &'a AgentEnv,
    /// See [`ChildHeader::is_private`].
    is_private: bool,
}

impl<'a> Starter<'a> {
    fn of(call: &'a Call) -> Self {
        Self { id: &call.id, agent: &call.agent, agent_env: &call.agent_env, is_private: false }
    }
}

/// A spec that has been checked, so that one bad spec starts no child at all.
struct CheckedSpec {
    id: Id,
    name: String,
    task: String,
    cwd: PathBuf,
    header: ChildHeader,
    settings: Settings,
}

impl Builtin for SpawnAgents {
    const NAME: &str = "spawn_agents";
    const KIND: ToolKind = ToolKind::Delegate;
    const DESCRIPTION: &str = "Run child agents in parallel, and return their answers when all are done. Each \
        starts a fresh conversation, with your model, tools and directory unless you say otherwise.";
    const FOR_CHILDREN: bool = false;

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        plan(&text::count(self.agents.len(), "agent"), &self.agents, agent)
    }

    async fn run(self, call: &Call, _: &Arc<ToolServices>) -> Result<ToolOutput> {
        let children = start(self.agents, &Starter::of(call))?;
        let parent = &call.agent;
        tokio::select! {
            biased;
            () = call.stop.cancelled() => {
                join_all(children.iter().map(|child| parent.end_work(child.id()))).await;
            }
            _ = join_all(children.iter().map(|child| parent.work_ended(child.id()))) => {}
            () = call.interrupted() => {}
        }

        let mut all_failed = true;
        let mut sections = Vec::new();
        for child in &children {
            let updates = call.take_updates(child.id());
            let outcome = updates.last().and_then(|update| update.outcome.as_ref());
            all_failed &= outcome.is_some_and(|outcome| outcome.state == State::Failed);
            sections.push(if updates.is_empty() { under_way(child) } else { WorkUpdate::join(&updates) });
        }
        let text = sections.join("\n\n");
        Ok(ToolOutput { is_error: all_failed, ..ToolOutput::text(text) })
    }
}

impl Builtin for BackgroundAgent {
    const NAME: &str = "background_agent";
    const KIND: ToolKind = ToolKind::Delegate;
    const DESCRIPTION: &str =
        "Start one child agent in the background; its answer wakes you. Returns at once.";
    const ARGUMENTS_AS: Option<&str> = Some(SpawnAgents::NAME);
    const FOR_CHILDREN: bool = false;

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        plan(&self.0.task, std::slice::from_ref(&self.0), agent)
    }

    async fn run(self, call: &Call, _: &Arc<ToolServices>) -> Result<ToolOutput> {
        Ok(ToolOutput::text(under_way(&start(vec![self.0], &Starter::of(call))?[0])))
    }
}

/// A spec's `model` can name a Hugging Face repository, whose download needs approval. Models that the user
/// chose, in the settings or in a preset that no agent could have written unasked, need none.
fn plan(title: &str, specs: &[Spec], agent: &Agent) -> Result<CallPlan> {
    let env = agent.env().context("the agent has no environment")?;
    let chosen = [Some(agent.settings().model), env.config.model.clone(), env.providers.picked.model.clone()];
    let presets = LazyCell::new(|| Preset::all(&env.config));
    let of_preset = |spec: &Spec| {
        let name = spec.agent.as_ref()?;
        presets.find(name).ok().filter(|preset| !preset.is_guarded)?.model
    };
    let named = specs.iter().map(|spec| spec.model.clone().or_else(|| of_preset(spec)));
    let named = named.filter(|model| !chosen.contains(model)).flatten();
    let downloads = named.filter_map(|name| env.model(&name).ok()).filter(Model::is_download);
    let preset_has_worktree = |name: &String| presets.find(name).is_ok_and(|preset| preset.worktree);
    let has_worktree = |spec: &Spec| spec.worktree || spec.agent.as_ref().is_some_and(preset_has_worktree);
    let checkout = specs.iter().any(has_worktree).then_some(Effect::Checkout);
    let effects = [Effect::Delegate]
        .into_iter()
        .chain(checkout)
        .chain(downloads.map(|model| Effect::Download(model.id)));
    Ok(CallPlan::new(ToolKind::Delegate, title, effects))
}

fn under_way(child: &Agent) -> String {
    format!(
        "Agent \"{}\" ({}) is working in the background. Its answer will wake you; do not poll.",
        child.header.name,
        child.id()
    )
}

fn start(specs: Vec<Spec>, call: &Starter) -> Result<Vec<Arc<Agent>>> {
    let (parent, limits) = (call.agent, &call.agent_env.config.agents);
    ensure!(
        (1..=limits.per_call.get()).contains(&specs.len()),
        "None was started: give between 1 and {} agents.",
        limits.per_call
    );
    let is_live = |agent: &&Arc<Agent>| agent.header.child.is_some() && !agent.state().is_over();
    let live = parent.agents().loaded().iter().filter(is_live).count();
    ensure!(
        live + specs.len() <= limits.max_live.get(),
        "None was started: {live} children are at work, and agents.max_live is {}. Wait for some to end.",
        limits.max_live
    );

    let earlier: HashSet<_> =
        parent.work().into_iter().map(|work| work.id).filter(|id| id.kind() == Kind::Agent).collect();
    let presets = LazyCell::new(|| Preset::all(&call.agent_env.config));
    let checked = specs.into_iter().enumerate().map(|(index, spec)| {
        let preset = spec.agent.as_ref().map(|name| presets.find(name)).transpose();
        preset
            .and_then(|preset| spec.check(earlier.len() + index + 1, preset.unwrap_or_default(), call))
            .with_context(|| format!("None was started. In spec {}", index + 1))
    });
    let mut children = Vec::new();
    let created = create_held(checked.collect::<Result<_>>()?, parent, &mut children);
    // This runs after an error too, so that the children created before the error are not held for ever.
    parent.release_in_turn(children.clone());
    created.map(|()| children)
}

/// Creates the children and queues their tasks, without letting them start. Each is added to `children`.
fn create_held(specs: Vec<CheckedSpec>, parent: &Arc<Agent>, children: &mut Vec<Arc<Agent>>) -> Result<()> {
    for spec in specs {
        let child =
            parent.agents().create_child(parent, spec.id, spec.name, spec.cwd, spec.header, spec.settings)?;
        child.hold();
        children.push(child.clone());
        child.send(Message::plain(spec.task), Delivery::Steer, Sender::Program)?;
    }
    Ok(())
}

impl Spec {
    pub fn effects(&self, parent: &Agent) -> Result<Vec<Effect>> {
        Ok(plan("", std::slice::from_ref(self), parent)?.effects)
    }

    /// Starts the child for an extension.
    pub fn start(self, agent: &Arc<Agent>, agent_env: &AgentEnv, is_private: bool) -> Result<Arc<Agent>> {
        Ok(start(vec![self], &Starter { id: "", agent, agent_env, is_private })?.remove(0))
    }

    fn check(self, number: usize, preset: Preset, call: &Starter) -> Result<CheckedSpec> {
        let (parent, config) = (call.agent, &call.agent_env.config);
        ensure!(!self.task.trim().is_empty(), "`task` is empty");
        let (model, tools) = (self.model(&preset, call)?, self.tools(&preset, parent)?);
        let inherited = parent.settings();
        let thinking =
            self.thinking.or(preset.thinking).or_else(|| parent.thinking_for(&model, call.agent_env));

        let mut cwd = paths::resolve(&parent.locate(self.cwd.as_deref().unwrap_or("")));
        ensure!(cwd.is_dir(), "{} is not a directory", cwd.display());
        let id = Id::random(Kind::Agent);
        let worktree = (self.worktree || preset.worktree).then(|| config.state.worktree(&id));
        if let Some(worktree) = &worktree {
            ensure!(repository::is_repository(&parent.header.project), "`worktree` needs a git repository");
            let below =
                cwd.strip_prefix(parent.header.checkout()).context("`cwd` is outside the repository")?;
            cwd = worktree.iter().chain(below).collect();
        }
        let prompts: Vec<String> = preset.system_prompt.into_iter().chain(self.system_prompt).collect();
        let system_prompt = Some(prompts.join("\n\n")).filter(|prompt| !prompt.is_empty());
        let name = self.name.map(|name| text::headline(&name, 60)).filter(|name| !name.is_empty());
        Ok(CheckedSpec {
            id,
            name: name.unwrap_or(format!("agent-{number}")),
            task: self.task,
            cwd,
            header: ChildHeader {
                parent: parent.id().clone(),
                call: call.id.to_owned(),
                is_private: call.is_private,
                tools,
                limits: preset.restriction.limits,
                system_prompt,
                worktree,
            },
            settings: Settings {
                model,
                thinking,
                approval: inherited.approval,
                task_bound: true,
                ..Settings::default()
            },
        })
    }

    /// A model that the call names must be usable. One that the preset names gives way to the parent's.
    fn model(&self, preset: &Preset, call: &Starter) -> Result<String> {
        let parents = call.agent.settings().model;
        let Some(name) = self.model.as_ref().or(preset.model.as_ref()) else { return Ok(parents) };
        match (call.agent_env.model(&parents)?.sibling(name), call.agent_env.usable_model(name)) {
            (Some(model), _) | (None, Ok(Model { name: model, .. })) => Ok(model),
            (None, Err(error)) if self.model.is_some() => Err(error),
            (None, Err(error)) => {
                self.warn_of_preset(call.agent, &format!("runs on its parent's model: {error:#}"));
                Ok(parents)
            }
        }
    }

    /// Those of the parent's tools that both the preset and the call allow.
    fn tools(&self, Preset { restriction, .. }: &Preset, parent: &Arc<Agent>) -> Result<Vec<String>> {
        // A variant, such as `apply_patch`, comes with the tool that it stands for.
        let mut offered = parent.tools();
        offered.retain(|tool| tool.for_children() && tool.variant_of().is_none());
        let allowed = offered.iter().filter(|tool| restriction.allows(&tool.spec().name, tool.kind()));
        let mut tools: Vec<String> = allowed.map(|tool| tool.spec().name.clone()).collect();
        let may_search = parent.env().is_some_and(|env| parent.may_search(&env.config));
        tools.extend(
            (may_search && restriction.allows(WEB_SEARCH, ToolKind::Search)).then(|| WEB_SEARCH.to_owned()),
        );
        if tools.is_empty() && restriction.wants_tools() {
            self.warn_of_preset(parent, "runs without tools, because it names none that a child can have");
        }
        for name in &restriction.unchecked {
            let why = "because rouse cannot check the condition that it sets";
            if name == "*" {
                self.warn_of_preset(parent, &format!("may only read, {why}"));
            } else if offered.iter().any(|tool| aliases::is_listed(&tool.spec().name, &[name])) {
                self.warn_of_preset(parent, &format!("runs without {name}, {why}"));
            }
        }
        if let Some(wanted) = &self.tools {
            let yours = tools.join(", ");
            tools.retain(|tool| aliases::is_listed(tool, wanted));
            ensure!(
                !tools.is_empty() || wanted.is_empty(),
                "a child can have none of those tools; it can have {yours}"
            );
        }
        Ok(tools)
    }

    fn warn_of_preset(&self, parent: &Arc<Agent>, problem: &str) {
        parent.warn_once(format!("The preset {} {problem}.", self.agent.as_deref().unwrap_or_default()));
    }
}
