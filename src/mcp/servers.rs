//! The servers that the host runs: one for each project and name, from its first use on.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;

use super::{Session, Target, target::identity};
use crate::config::{McpServer, McpServers};

/// Everyone who needs the server waits for the same start, and gets the same error if it fails.
type Start = Shared<BoxFuture<'static, Result<Arc<Session>, String>>>;

pub struct Servers {
    executable: PathBuf,
    /// By project and name. Each start comes with the identity of the entry that it was made from.
    started: Mutex<HashMap<(PathBuf, String), (String, Start)>>,
}

pub enum Status {
    NotStarted,
    Starting,
    Running(Arc<Session>),
    Failed(String),
}

impl Servers {
    pub fn new(executable: &Path) -> Self {
        Self { executable: executable.to_owned(), started: Mutex::default() }
    }

    pub fn status(&self, server: &McpServer, project: &Path) -> Status {
        let started = self.started.lock();
        let found = started.get(&(project.to_owned(), server.name.clone()));
        found
            .filter(|(entry, _)| *entry == identity(server))
            .map_or(Status::NotStarted, |(_, it)| Status::of(it))
    }

    /// Starts the server, unless it is up. The start goes on even if the returned future is dropped.
    pub fn session(&self, target: Target) -> impl Future<Output = Result<Arc<Session>>> + use<> {
        let (key, entry) = ((target.project.clone(), target.server.name.clone()), identity(&target.server));
        let mut started = self.started.lock();
        let start = match started.get(&key) {
            Some((known, start)) if *known == entry && Status::of(start).is_up() => start.clone(),
            _ => {
                let executable = self.executable.clone();
                let starting = async move { Session::start(target, &executable).await };
                let start = starting
                    .map(|it| it.map(Arc::new).map_err(|error| format!("{error:#}")))
                    .boxed()
                    .shared();
                tokio::spawn(start.clone().map(drop));
                started.insert(key, (entry, start.clone()));
                start
            }
        };
        start.map(|started| started.map_err(|error| anyhow!(error)))
    }

    /// Ends a server, and with it any call in progress.
    pub async fn stop(&self, name: &str, project: &Path) {
        let removed = self.started.lock().remove(&(project.to_owned(), name.to_owned()));
        if let Some(Status::Running(session)) = removed.map(|(_, start)| Status::of(&start)) {
            session.close().await;
        }
    }

    /// Lets go of the project's servers whose entries have changed or gone. Each ends after its last call.
    pub fn keep_only(&self, wanted: &McpServers, project: &Path) {
        let is_wanted =
            |name: &str, entry: &str| wanted.find(name).is_ok_and(|server| identity(server) == entry);
        self.started.lock().retain(|(other, name), (entry, _)| other != project || is_wanted(name, entry));
    }
}

impl Status {
    fn of(start: &Start) -> Self {
        match start.peek() {
            None => Self::Starting,
            Some(Ok(session)) => {
                session.failure().map_or_else(|| Self::Running(session.clone()), Self::Failed)
            }
            Some(Err(error)) => Self::Failed(error.clone()),
        }
    }

    /// Whether the server can be used without starting it.
    pub fn is_up(&self) -> bool {
        matches!(self, Self::Starting | Self::Running(_))
    }
}
