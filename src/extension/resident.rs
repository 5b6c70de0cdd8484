//! The copies of extensions that belong to a project, and run its `project` handlers.
//!
//! There is one for each project and extension. It runs for as long as an agent in memory or a Neovim holds it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use serde_json::json;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout_at},
};
use tokio_util::task::TaskTracker;

use super::{
    Wanted,
    event::ExtensionEvent,
    loader::{self, Loader},
    owner::{Lineage, Owner, Project, Shown},
    script::Script,
};
use crate::{
    config::{Environment, paths::PROJECT_DIR},
    editor::Editor,
    provider::AgentEnv,
};

pub struct Residents {
    loader: Arc<Loader>,
    /// Keyed by the project and the extension's path.
    residents: Mutex<HashMap<(PathBuf, PathBuf), Weak<Resident>>>,
    visits: Mutex<Vec<Visit>>,
}

/// A reload replaces what is inside, so that the holders need not know of it.
pub struct Resident(Mutex<Running>);

/// Dropping this ends the handlers, their timers and their processes.
struct Running {
    script: Arc<Script>,
    project: Arc<Project>,
    handlers: TaskTracker,
}

/// A Neovim that works in a project.
struct Visit {
    editor: Arc<Editor>,
    project: PathBuf,
    variables: Environment,
    residents: Vec<Arc<Resident>>,
}

impl Residents {
    pub fn new(loader: Arc<Loader>) -> Arc<Self> {
        Arc::new(Self { loader, residents: Mutex::default(), visits: Mutex::default() })
    }

    /// The project's copies of these extensions. Those that are not running yet are started.
    pub async fn hold(
        &self,
        project: &Path,
        agent_env: &Arc<AgentEnv>,
        paths: Vec<PathBuf>,
    ) -> Vec<Arc<Resident>> {
        let (mut all, mut held) = (self.residents.lock().await, Vec::new());
        all.retain(|_, resident| resident.strong_count() > 0);
        for path in paths {
            let key = (project.to_owned(), path);
            if let Some(resident) = all.get(&key).and_then(Weak::upgrade) {
                held.push(resident);
            } else if let (Some(script), _) = self.loader.load(&key.1, None).await {
                let running = Running::new(script, project.to_owned(), agent_env.clone());
                running.start();
                let resident = Arc::new(Resident(running.into()));
                all.insert(key, Arc::downgrade(&resident));
                held.push(resident);
            }
        }
        held
    }

    /// Has the editor hold a project's extensions, until it enters another project or disconnects.
    pub async fn enter(self: &Arc<Self>, editor: Arc<Editor>, project: PathBuf, variables: Environment) {
        let mut visits = self.visits.lock().await;
        let place = visits.iter().position(|visit| Arc::ptr_eq(&visit.editor, &editor));
        if place.is_some_and(|place| visits[place].project == project) {
            return;
        }
        let mut visit = Visit { editor: editor.clone(), project, variables, residents: Vec::new() };
        self.provide_for(&mut visit, &|_, _| true).await;
        if let Some(place) = place {
            visits[place] = visit;
            return;
        }
        visits.push(visit);
        let residents = self.clone();
        tokio::spawn(async move {
            editor.closed().await;
            residents.visits.lock().await.retain(|visit| !Arc::ptr_eq(&visit.editor, &editor));
        });
    }

    /// The residents that are running now, which [`Self::renew`] is later given.
    pub async fn running(&self) -> Vec<Weak<Resident>> {
        self.residents.lock().await.values().cloned().collect()
    }

    /// Gives each editor the extensions that its project now has, and the `old` residents their new code.
    pub async fn renew(&self, old: Vec<Weak<Resident>>, wanted: Wanted<'_>) {
        for visit in self.visits.lock().await.iter_mut() {
            self.provide_for(visit, wanted).await;
        }
        for resident in old.iter().filter_map(Weak::upgrade) {
            let mut running = resident.0.lock().await;
            let (path, project) = (running.script.path.clone(), running.project.clone());
            if wanted(&project.dir, std::slice::from_ref(&path))
                && let (Some(script), _) = self.loader.load(&path, Some(&running.script)).await
                && !Arc::ptr_eq(&script, &running.script)
            {
                *running = Running::new(script, project.dir.clone(), project.agent_env.clone());
                running.start();
            }
        }
    }

    /// A mistake in the settings leaves the visit as it is. Messages and reloads report it.
    async fn provide_for(&self, visit: &mut Visit, wanted: Wanted<'_>) {
        let Ok(agent_env) = AgentEnv::for_project(visit.variables.clone(), &visit.project, false) else {
            return;
        };
        let config = &agent_env.config;
        if !wanted(&visit.project, &Vec::from_iter(config.project.iter().map(|dir| dir.join(PROJECT_DIR)))) {
            return;
        }
        let mut paths = Vec::new();
        for path in loader::paths(config, &[]) {
            if self.loader.describe(&path).await.is_resident {
                paths.push(path);
            }
        }
        visit.residents = self.hold(&visit.project, &agent_env, paths).await;
    }
}

impl Resident {
    /// What the handlers have shown once they have returned, or else at the deadline.
    pub async fn shown_by(&self, deadline: Instant) -> Shown {
        let running = self.0.lock().await;
        let _ = timeout_at(deadline, running.handlers.wait()).await;
        running.project.shown()
    }
}

impl Running {
    fn new(script: Arc<Script>, dir: PathBuf, agent_env: Arc<AgentEnv>) -> Self {
        let project = Project::new(dir, agent_env, script.name.clone(), script.services.clone());
        Self { script, project, handlers: TaskTracker::new() }
    }

    fn start(&self) {
        for callback in self.script.handlers_of(ExtensionEvent::Project) {
            let owner = Owner::Project(self.project.clone());
            let handling = self.script.call_for(&owner, Lineage::default(), callback, Some(json!({})));
            self.handlers.spawn(self.script.retired.clone().run_until_cancelled_owned(async move {
                if let Err(error) = handling.await {
                    owner.warn(format!("{error:#}"));
                }
            }));
        }
        self.handlers.close();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.script.retired.cancel();
        self.project.clear_segments();
    }
}
