//! Lua extensions. Each top-level agent loads its own copy of every extension, and shares it with its
//! children. An extension with a `project` handler has one more copy for each project (`resident.rs`).

mod action;
mod command;
mod conversation;
mod ctx;
mod event;
mod hooks;
mod loader;
mod manuals;
mod owner;
mod private;
mod reload;
mod resident;
mod runtime;
mod script;
mod timer;
mod tool;
mod trial;
mod values;
mod work;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Context, Result};
use futures::future::join_all;
use hooks::announce;
pub use manuals::install_manuals;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use self::{
    event::ExtensionEvent,
    loader::{Description, Loader},
    owner::Source,
    resident::{Resident, Residents},
    script::{Script, ScriptTool},
};
use crate::{
    agent::{Agent, Agents, Tool},
    config::{Config, Environment},
    editor::{Editor, Editors},
    id::Id,
    journal::Role,
    library,
    provider::AgentEnv,
    rpc::{Command, Limits, Observer},
    tools::ToolServices,
};

const LONGEST_SHUTDOWN: Duration = Duration::from_secs(2);

/// Says whom a reload is for, given a project and the paths outside the user's settings that code comes from.
pub type Wanted<'a> = &'a (dyn Fn(&Path, &[PathBuf]) -> bool + Sync);

/// What clients are shown, which extensions both add to and read.
pub trait Dashboard: Observer {
    fn limits(&self) -> Vec<Limits>;

    /// A name for a new conversation, which no listed agent has.
    fn name_for(&self, task: &str) -> String;
}

pub struct Extensions {
    services: Arc<Services>,
    loader: Arc<Loader>,
    /// Keyed by top-level agent.
    suites: Mutex<HashMap<Id, Arc<Suite>>>,
    residents: Arc<Residents>,
}

struct Services {
    tools: Arc<ToolServices>,
    editors: Arc<Editors>,
    dashboard: Arc<dyn Dashboard>,
    /// The background functions, commands and timers for which the host must stay.
    functions: TaskTracker,
}

#[derive(Default)]
struct Suite {
    /// True once the scripts have been loaded. The lock is held while they load.
    is_loaded: tokio::sync::Mutex<bool>,
    /// Hooks take this lock under the agent's, so nothing may lock an agent while it holds this one.
    scripts: Mutex<Vec<Arc<Script>>>,
    /// They run for as long as they are held.
    residents: Mutex<Vec<Arc<Resident>>>,
    /// The editor for which the scripts last got an `editor_attached` event.
    editor: Mutex<Weak<Editor>>,
}

impl Extensions {
    pub fn new(tools: Arc<ToolServices>, dashboard: Arc<dyn Dashboard>) -> Arc<Self> {
        let editors = tools.files.editors.clone();
        let services = Arc::new(Services { tools, editors, dashboard, functions: TaskTracker::new() });
        let loader = Arc::new(Loader::new(services.clone()));
        Arc::new(Self {
            services,
            residents: Residents::new(loader.clone()),
            loader,
            suites: Mutex::default(),
        })
    }

    pub fn any_function_running(&self) -> bool {
        !self.services.functions.is_empty()
    }

    /// Adds the extensions' tools to the built-in `tools`. A tool with a name that is already taken replaces
    /// the earlier tool.
    pub fn tools(self: &Arc<Self>, agent: &Agent, mut tools: Vec<Arc<dyn Tool>>) -> Vec<Arc<dyn Tool>> {
        tools.push(Arc::new(reload::ReloadTool(self.clone())));
        for script in self.scripts(agent) {
            for (index, ScriptTool { spec, .. }) in script.tools.iter().enumerate() {
                // A variant would let some models get round the replacement.
                tools.retain(|tool| tool.variant_of() != Some(&spec.name));
                let place = tools.iter().position(|tool| tool.spec().name == spec.name);
                let replaced = place.map(|place| tools.remove(place)).filter(|tool| !tool.gives_way());
                let tool = Arc::new(tool::Scripted { script: script.clone(), index, replaced });
                tools.insert(place.unwrap_or(tools.len()), tool);
            }
        }
        tools
    }

    /// The list of each extension that has chosen the agent's tools.
    pub fn active_tools(&self, agent: &Agent) -> Vec<Vec<String>> {
        self.scripts(agent).iter().filter_map(|script| conversation::active_tools(script, agent)).collect()
    }

    /// The slash commands of the agent's extensions. Without an agent, the commands that a new agent would
    /// have with `config` and the `extra` extension files.
    pub async fn commands(
        &self,
        agent: Option<&Arc<Agent>>,
        config: &Config,
        extra: &[PathBuf],
    ) -> Vec<Command> {
        let descriptions: Vec<Description> = match agent {
            Some(agent) => {
                self.prepare(agent).await;
                self.scripts(agent).iter().map(|script| Description::of(script)).collect()
            }
            None => {
                join_all(loader::paths(config, extra).iter().map(|path| self.loader.describe(path))).await
            }
        };
        descriptions.into_iter().rev().flat_map(|description| description.commands).collect()
    }

    /// Runs an extension's slash command, and returns its output.
    pub async fn run_command(
        &self,
        agent: &Arc<Agent>,
        name: &str,
        argument: String,
    ) -> Result<Option<String>> {
        let _keeps_host = self.services.functions.token();
        let running = self.scripts(agent).iter().rev().find_map(|script| {
            let (_, callback) = script.commands.iter().find(|(command, _)| command.name == name)?;
            Some(script.call(Source::Command, callback, agent, argument.as_str().into()))
        });
        agent.follow_command(name, running.context("it is gone")?).await.map(values::text)
    }

    /// Loads the agent's extensions if they are not loaded, and sends `editor_attached` if the editor has
    /// changed.
    pub async fn prepare(&self, agent: &Arc<Agent>) {
        let root = agent.root();
        let Some(agent_env) = root.env() else { return };
        let suite = self.suite(&root);
        let mut is_loaded = suite.is_loaded.lock().await;
        if !*is_loaded {
            let problems = self.replace(&root, &suite, &agent_env).await;
            for problem in library::problems(&agent_env.config).into_iter().chain(problems) {
                root.warn(problem);
            }
            *is_loaded = true;
        }
        drop(self.greet_editor(&root, &suite));
    }

    /// Notes which project an editor works in, and starts that project's `project` handlers.
    pub async fn enter(&self, editor: Arc<Editor>, project: PathBuf, variables: Environment) {
        self.services.editors.entered(&editor, &project);
        self.residents.enter(editor, project, variables).await;
    }

    /// Unloads every agent's extensions, and ends their processes, whose workers would outlive the host.
    pub async fn shut_down(&self, agents: &Agents) {
        join_all(agents.loaded().iter().map(|agent| self.unload(agent))).await;
        let mut processes = self.services.tools.jobs.running();
        processes.retain(|job| job.record.is_unlisted && job.record.role == Role::Service);
        let _ = timeout(LONGEST_SHUTDOWN, join_all(processes.iter().map(|job| job.kill()))).await;
    }

    async fn unload(&self, agent: &Arc<Agent>) {
        let Some(suite) = self.suites.lock().remove(agent.id()) else { return };
        let scripts = suite.scripts.lock().clone();
        retire(&scripts, agent).await;
    }

    fn scripts(&self, agent: &Agent) -> Vec<Arc<Script>> {
        self.suites
            .lock()
            .get(agent.root().id())
            .map(|suite| suite.scripts.lock().clone())
            .unwrap_or_default()
    }

    fn suite(&self, root: &Agent) -> Arc<Suite> {
        self.suites.lock().entry(root.id().clone()).or_default().clone()
    }

    /// Replaces the suite's scripts with freshly loaded ones, and returns the problems with them.
    async fn replace(&self, root: &Arc<Agent>, suite: &Suite, agent_env: &Arc<AgentEnv>) -> Vec<String> {
        let settings = root.settings();
        let old = suite.scripts.lock().clone();
        let (mut new, mut problems) = (Vec::new(), Vec::new());
        for path in loader::paths(&agent_env.config, &settings.extensions) {
            let (script, description) =
                self.loader.load(&path, old.iter().find(|old| old.path == path)).await;
            new.extend(script);
            problems.extend(description.problem);
        }
        let only_in = |these: &[Arc<Script>], not: &[Arc<Script>]| -> Vec<_> {
            these
                .iter()
                .filter(|script| !not.iter().any(|other| Arc::ptr_eq(script, other)))
                .cloned()
                .collect()
        };
        retire(&only_in(&old, &new), root).await;
        *suite.scripts.lock() = new.clone();
        *suite.editor.lock() = Weak::new();
        // A conversation without a model is that of `rouse extension call`, which starts nothing of the project's.
        if !settings.model.is_empty() {
            let paths = new.iter().filter(|script| script.is_resident()).map(|script| script.path.clone());
            let residents = self.residents.hold(&root.header.project, agent_env, paths.collect()).await;
            *suite.residents.lock() = residents;
        }
        announce(&only_in(&new, &old), root, ExtensionEvent::Start, json!({ "reloaded": !old.is_empty() }))
            .await;
        problems
    }

    /// The handlers run whether or not the returned future is awaited.
    fn greet_editor(&self, root: &Arc<Agent>, suite: &Suite) -> Option<impl Future + Send + use<>> {
        let editor = Arc::downgrade(&self.services.editors.of(root.id())?);
        let is_new = !std::mem::replace(&mut *suite.editor.lock(), editor.clone()).ptr_eq(&editor);
        is_new.then(|| announce(&self.scripts(root), root, ExtensionEvent::EditorAttached, json!({})))
    }
}

async fn retire(scripts: &[Arc<Script>], root: &Arc<Agent>) {
    let _ = timeout(LONGEST_SHUTDOWN, announce(scripts, root, ExtensionEvent::Shutdown, json!({}))).await;
    for script in scripts {
        script.retired.cancel();
        root.clear_segments(&format!("{}/", script.name));
    }
}
