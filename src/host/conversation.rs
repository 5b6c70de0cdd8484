//! Finding or starting the agent that a request is for, and applying the request's environment and settings.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};

use super::{client::Client, names};
use crate::{
    agent::Agent,
    config::{Approval, ThinkingChoice, paths, repository::is_repository},
    id::Id,
    job::caller::Caller,
    journal::{Body, Settings, State},
    provider::AgentEnv,
    rpc::{Checkout, ErrorCode, Origin, Reloaded, Sent, SettingsChange},
};

/// The conversation that a request is for. Nothing is created or changed until [`Conversation::open`].
pub struct Conversation {
    /// `None` if the request starts a new agent.
    pub existing: Option<Arc<Agent>>,
    pub origin: Origin,
    /// The environment that the agent will have, with the configuration read afresh.
    pub env: Arc<AgentEnv>,
    pub change: SettingsChange,
    /// True if a message follows at once, so that a new agent must not be listed as done before it.
    pub has_message: bool,
}

impl Client {
    /// Opens an existing conversation with its settings as they are.
    pub async fn open(&self, agent: &Id) -> Result<(Arc<Agent>, Sent)> {
        Conversation::find(self, Some(agent.as_str()), None, SettingsChange::default())?.open(self).await
    }
}

impl Conversation {
    /// Finds the agent `target`, or prepares for a new agent.
    ///
    /// If the client gives an `origin`, its environment replaces the agent's, but only if the client is in
    /// the agent's project or is `rouse run`, which sets `task_bound`. A Neovim in another project would
    /// otherwise give the agent the wrong `PATH` and keys. An agent's job replaces no environment.
    pub fn find(
        client: &Client,
        target: Option<&str>,
        origin: Option<Origin>,
        change: SettingsChange,
    ) -> Result<Self> {
        let existing = target.map(|target| client.agent(target)).transpose()?;
        let offers_env = origin.is_some() && client.is_user();
        let origin = origin.map_or_else(|| client.origin().cloned(), |origin| Ok(client.vetted(origin)))?;
        ensure!(origin.cwd.is_dir(), "the directory {} does not exist", origin.cwd.display());
        check_loads_no_code(client, &change)?;
        let project = paths::project_of(&origin.cwd, origin.env.home().as_deref());
        let source = existing.as_ref().map_or(&project, |agent| &agent.header.project);
        ensure!(
            change.checkout != Some(Checkout::Worktree) || is_repository(source),
            ErrorCode::BadRequest
                .error(format!("a worktree needs a git repository, and {} is none", source.display()))
        );
        let env = match &existing {
            None => AgentEnv::for_project(origin.env.clone(), &project, change.trust == Some(true))?,
            Some(agent) => {
                let takes_over =
                    offers_env && (change.task_bound == Some(true) || agent.header.belongs_to(&project));
                let old = agent.env();
                let variables =
                    old.as_ref().filter(|_| !takes_over).map_or(&origin.env, |old| &old.variables);
                let trust_once = change.trust.unwrap_or_else(|| agent.root().settings().trust);
                match (AgentEnv::for_project(variables.clone(), &agent.header.project, trust_once), old) {
                    (Err(error), Some(old)) => {
                        agent.warn(format!("{error:#}; the settings stay as they were"));
                        old
                    }
                    (loaded, _) => loaded?,
                }
            }
        };
        Ok(Self { existing, origin, env, change, has_message: false })
    }

    pub fn project(&self) -> PathBuf {
        match &self.existing {
            Some(agent) => agent.header.project.clone(),
            None => paths::project_of(&self.origin.cwd, self.origin.env.home().as_deref()),
        }
    }

    /// An agent's directory never changes. So if a worktree is chosen for one that has only been named or
    /// configured, a new agent with its name and settings takes its place. Returns the one that is replaced.
    pub fn move_to_worktree(&mut self) -> Option<Arc<Agent>> {
        let change = &mut self.change;
        let agent =
            self.existing.take_if(|it| change.checkout == Some(Checkout::Worktree) && it.is_blank())?;
        let Settings { model, thinking, approval, trust, extensions, .. } = agent.settings();
        change.model.get_or_insert(model);
        change.thinking.get_or_insert(ThinkingChoice(thinking));
        change.approval.get_or_insert(approval);
        change.trust.get_or_insert(trust);
        change.extensions.extend(extensions);
        change.name = change.name.take().or_else(|| agent.given_name());
        self.origin.cwd = agent.header.cwd.clone();
        Some(agent)
    }

    /// Says which agent is editing the checkout that a new agent is about to share, unless the user has already
    /// chosen where the new one works.
    pub fn rival(&self, client: &Client) -> Option<String> {
        let is_open = matches!(self.change.checkout, None | Some(Checkout::UnlessEdited));
        let approval = self.change.approval.or(self.existing.as_ref().map(|agent| agent.approval()));
        let is_planning = approval.unwrap_or(self.env.config.approval) == Approval::Plan;
        if self.existing.as_ref().is_some_and(|agent| !agent.is_blank()) || !is_open || is_planning {
            return None;
        }
        let project = self.project();
        let is_editing = |agent: &Arc<Agent>| {
            agent.header.checkout() == project
                && !agent.state().is_over()
                && agent.state() != State::Paused
                && agent.turns_and_changes().iter().any(|entry| matches!(entry.body, Body::Changed { .. }))
        };
        let rival =
            client.host.agents.loaded().into_iter().find(is_editing).filter(|_| is_repository(&project))?;
        Some(format!("{} is editing this checkout", rival.row().name))
    }

    /// Starts the agent if it is new, applies the settings and the environment, and loads its extensions.
    pub async fn open(&self, client: &Client) -> Result<(Arc<Agent>, Sent)> {
        let host = &client.host;
        check_loads_no_code(client, &self.change)?;
        let settings = self.settings(client)?;
        let name = self.change.name.as_deref().map(names::chosen).transpose()?;
        let loads_other_code = self
            .existing
            .as_ref()
            .map(|agent| agent.settings())
            .is_some_and(|old| (old.trust, &old.extensions) != (settings.trust, &settings.extensions));
        let agent = match &self.existing {
            Some(agent) => agent.clone(),
            None => host.agents.create(
                paths::resolve(&self.origin.cwd),
                self.project(),
                client.editor().is_some(),
                self.change.checkout == Some(Checkout::Worktree),
                settings.clone(),
            )?,
        };
        if self.existing.is_none() && self.has_message {
            agent.await_first_message();
        }
        if let Some(name) = name {
            agent.rename(name)?;
        }
        let sent = Sent {
            id: agent.id().clone(),
            since: agent.leaf(),
            output: None,
            draft: None,
            is_message: false,
        };
        // A `rouse run` must not follow a handover from before it began.
        if self.change.task_bound == Some(true) {
            agent.forget_handover();
        }
        agent.configure(settings)?;
        agent.supply(self.env.clone());
        if self.existing.is_none() {
            host.agents.unload_if_unused(&agent);
        }
        if let Some(editor) = client.editor() {
            host.editors.messaged(&editor, agent.root().id());
            client.attend(&agent);
        }
        if loads_other_code {
            let Reloaded { problems, warnings, .. } = host.extensions.reload_agent(&agent).await;
            problems.into_iter().chain(warnings).for_each(|problem| agent.warn(problem));
        }
        host.extensions.prepare(&agent).await;
        Ok((agent, sent))
    }

    /// The settings that the request leaves the agent with.
    fn settings(&self, client: &Client) -> Result<Settings> {
        let Self { existing, env, change, .. } = self;
        let current = existing.as_deref().map(Agent::settings);
        let model = match (&change.model, &current) {
            (Some(chosen), _) => env.usable_model(chosen)?.name,
            (None, Some(current)) => current.model.clone(),
            (None, None) => env.usable_model(&env.default_model()?)?.name,
        };
        let required = self.required_approval(client)?;
        let current = current
            .unwrap_or(Settings { approval: required.unwrap_or(env.config.approval), ..Settings::default() });
        let approval = change.approval.unwrap_or(current.approval);
        if let Some(own) = required.filter(|own| [approval, current.approval] != [*own; 2]) {
            bail!(
                ErrorCode::Refused
                    .error(format!("from an agent's job, the approval mode can only be `{own}`"))
            );
        }
        let is_child = existing.as_ref().is_some_and(|agent| agent.header.child.is_some());
        let thinking = match (change.thinking, existing) {
            (Some(choice), _) => choice.0,
            (None, Some(agent)) => agent.thinking_for(&model, env),
            (None, None) => env.thinking_for(&model),
        };
        let added = change.extensions.iter().filter(|path| !current.extensions.contains(path));
        Ok(Settings {
            model,
            thinking,
            approval,
            task_bound: is_child || change.task_bound.unwrap_or(current.task_bound),
            trust: change.trust.unwrap_or(current.trust),
            extensions: current.extensions.iter().chain(added).cloned().collect(),
        })
    }

    /// The only mode that the caller may use, or `None` if it is the user. An agent must not gain rights or
    /// children by running `rouse`.
    fn required_approval(&self, client: &Client) -> Result<Option<Approval>> {
        let caller = match client.caller() {
            Caller::User => return Ok(None),
            Caller::Job(owner) => client.host.agents.load(&owner).ok(),
            Caller::Server | Caller::Unknown => None,
        };
        let is_run = self.existing.is_none() || self.change.task_bound.is_some();
        let is_child = caller.as_ref().is_some_and(|caller| caller.header.child.is_some());
        ensure!(
            !(is_child && is_run),
            ErrorCode::Refused.error("a child agent cannot start agents; do the work yourself")
        );
        // An unknown caller may be the job of an agent whose mode is stricter than the settings' own.
        Ok(Some(caller.map_or(Approval::Ask, |caller| caller.approval())))
    }
}

/// Keeps an agent from having code of its choice loaded by running `rouse`.
fn check_loads_no_code(client: &Client, change: &SettingsChange) -> Result<()> {
    if change.trust == Some(true) || !change.extensions.is_empty() {
        client.require_user("trust a project or add an extension")?;
    }
    Ok(())
}
