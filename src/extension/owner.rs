//! Whom an extension's function runs for, and what set it off.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Weak},
};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Services, private::PrivateChildren};
use crate::{
    agent::Agent,
    editor::Editor,
    id::Id,
    provider::AgentEnv,
    rpc::{Event, ProjectSegments, Segment},
};

tokio::task_local! {
    /// That of the function which is running. It is not part of `ctx`, because a function often uses the `ctx` of
    /// the one that made it.
    pub static LINEAGE: Lineage;
}

#[derive(Clone)]
pub enum Owner {
    Agent(Arc<Agent>),
    Project(Arc<Project>),
}

/// An owner that does not keep an agent in memory.
#[derive(Clone)]
pub enum WeakOwner {
    Agent(Weak<Agent>),
    Project(Arc<Project>),
}

/// What stands in for the agent in the copy of an extension that belongs to a project.
pub struct Project {
    pub dir: PathBuf,
    pub agent_env: Arc<AgentEnv>,
    extension: String,
    services: Arc<Services>,
    segments: Mutex<BTreeMap<String, Segment>>,
    last_warning: Mutex<Option<String>>,
}

/// What handlers have done that the model is otherwise never told.
#[derive(Default)]
pub struct Shown {
    pub warnings: Vec<String>,
    pub segments: Vec<String>,
}

/// How a function came to run. Timers and background functions inherit this from the function that starts them.
#[derive(Clone, Default)]
pub struct Lineage {
    pub source: Source,
    /// The background function that it is, if any.
    pub work: Option<Id>,
    /// The code of each timer that led to it, as a hash.
    pub timers: Vec<u64>,
    pub children: PrivateChildren,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Source {
    #[default]
    Event,
    Command,
    Tool,
}

impl Owner {
    pub fn downgrade(&self) -> WeakOwner {
        match self {
            Self::Agent(agent) => WeakOwner::Agent(Arc::downgrade(agent)),
            Self::Project(project) => WeakOwner::Project(project.clone()),
        }
    }

    pub fn agent(&self) -> Result<&Arc<Agent>> {
        match self {
            Self::Agent(agent) => Ok(agent),
            Self::Project(_) => bail!("this needs a conversation, and the `project` event has none"),
        }
    }

    pub async fn env(&self) -> Arc<AgentEnv> {
        match self {
            Self::Agent(agent) => agent.await_env().await,
            Self::Project(project) => project.agent_env.clone(),
        }
    }

    pub fn editor(&self, services: &Services) -> Option<Arc<Editor>> {
        match self {
            Self::Agent(agent) => services.editors.of(agent.root().id()),
            Self::Project(project) => services.editors.in_project(&project.dir).pop(),
        }
    }

    /// The fields of `ctx` that are not functions. This locks the agent.
    pub fn into_facts(self) -> Value {
        match self {
            Self::Agent(agent) => {
                let header = &agent.header;
                let parent = header.child.as_ref().map(|child| &child.parent);
                json!({
                    "agent": { "id": header.id, "name": agent.name(), "parent": parent },
                    "cwd": header.cwd.to_string_lossy(),
                    "project": header.project.to_string_lossy(),
                })
            }
            Self::Project(project) => {
                json!({ "cwd": project.dir.to_string_lossy(), "project": project.dir.to_string_lossy() })
            }
        }
    }

    pub fn note(&self, text: String) {
        match self {
            Self::Agent(agent) => agent.note(text),
            Self::Project(project) => project.notify("info", text),
        }
    }

    pub fn warn(&self, text: String) {
        match self {
            Self::Agent(agent) => agent.warn(text),
            Self::Project(project) => {
                tracing::warn!(project = %project.dir.display(), "{text}");
                *project.last_warning.lock() = Some(text.clone());
                project.notify("warn", text);
            }
        }
    }

    pub fn set_segment(&self, key: String, segment: Option<Segment>) {
        match self {
            Self::Agent(agent) => agent.root().set_segment(key, segment),
            Self::Project(project) => project.change_segments(|segments| match segment {
                Some(segment) => _ = segments.insert(key, segment),
                None => _ = segments.remove(&key),
            }),
        }
    }
}

impl WeakOwner {
    pub fn upgrade(&self) -> Option<Owner> {
        match self {
            Self::Agent(agent) => agent.upgrade().map(Owner::Agent),
            Self::Project(project) => Some(Owner::Project(project.clone())),
        }
    }
}

impl Project {
    pub fn new(
        dir: PathBuf,
        agent_env: Arc<AgentEnv>,
        extension: String,
        services: Arc<Services>,
    ) -> Arc<Self> {
        Arc::new(Self {
            dir,
            agent_env,
            extension,
            services,
            segments: Mutex::default(),
            last_warning: Mutex::default(),
        })
    }

    pub fn shown(&self) -> Shown {
        let warnings = Vec::from_iter(self.last_warning.lock().clone());
        Shown { warnings, segments: self.segments.lock().values().map(|it| it.text.clone()).collect() }
    }

    pub fn clear_segments(&self) {
        self.change_segments(BTreeMap::clear);
    }

    fn change_segments(&self, change: impl FnOnce(&mut BTreeMap<String, Segment>)) {
        let mut segments = self.segments.lock();
        let before = segments.clone();
        change(&mut segments);
        if *segments != before {
            let (project, extension) = (self.dir.clone(), self.extension.clone());
            let segments = ProjectSegments { project, extension, segments: segments.clone() };
            self.services.dashboard.publish(Event::Segments { segments });
        }
    }

    /// Shows the text in each Neovim that works in the project. `level` names a function of `rouse.ui.notify`.
    fn notify(&self, level: &'static str, text: String) {
        const NOTIFY: &str = "local level, text = ...; require('rouse.ui.notify')[level](text)";
        for editor in self.services.editors.in_project(&self.dir) {
            let arguments = vec![level.into(), text.as_str().into()];
            tokio::spawn(async move { editor.exec(NOTIFY, arguments).await });
        }
    }
}
