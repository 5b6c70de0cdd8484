//! The servers that the host runs, from their first use on. A project's agents share each one, unless their
//! clients give different values to the variables in its entry.

use std::{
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

/// How many sets of values one entry stays running for. The one that has gone unused for longest ends.
const MOST_COPIES: usize = 4;

/// Everyone who needs the server waits for the same start, and gets the same error if it fails.
type Start = Shared<BoxFuture<'static, Result<Arc<Session>, String>>>;

pub struct Servers {
    executable: PathBuf,
    /// The most recently used comes last.
    started: Mutex<Vec<Started>>,
}

struct Started {
    project: PathBuf,
    server: McpServer,
    identity: String,
    start: Start,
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
        let (identity, started) = (identity(server), self.started.lock());
        let found = started.iter().find(|it| it.project == project && it.identity == identity);
        found.map_or(Status::NotStarted, |it| Status::of(&it.start))
    }

    /// Starts the server, unless it is up. The start goes on even if the returned future is dropped.
    pub fn session(&self, target: Target) -> impl Future<Output = Result<Arc<Session>>> + use<> {
        let (project, server) = (target.project.clone(), target.server.clone());
        let (identity, mut started) = (identity(&server), self.started.lock());
        let mut copies: Vec<Started> = started.extract_if(.., |it| it.is(&server.name, &project)).collect();
        copies.retain(|it| it.has_entry_of(&server));
        let same = copies.extract_if(.., |it| it.identity == identity).next().map(|it| it.start);
        let start = same.filter(|start| Status::of(start).is_up()).unwrap_or_else(|| self.start(target));
        copies.push(Started { project, server, identity, start: start.clone() });
        started.extend(copies.drain(copies.len().saturating_sub(MOST_COPIES)..));
        start.map(|started| started.map_err(|error| anyhow!(error)))
    }

    fn start(&self, target: Target) -> Start {
        let executable = self.executable.clone();
        let starting = async move { Session::start(target, &executable).await };
        let start =
            starting.map(|it| it.map(Arc::new).map_err(|error| format!("{error:#}"))).boxed().shared();
        tokio::spawn(start.clone().map(drop));
        start
    }

    /// Ends a server, and with it any call in progress.
    pub async fn stop(&self, name: &str, project: &Path) {
        let copies: Vec<Started> = self.started.lock().extract_if(.., |it| it.is(name, project)).collect();
        for copy in copies {
            if let Status::Running(session) = Status::of(&copy.start) {
                session.close().await;
            }
        }
    }

    /// Lets go of the project's servers whose entries are in none of `wanted`. Each ends after its last call.
    pub fn keep_only(&self, wanted: &[&McpServers], project: &Path) {
        let is_wanted = |it: &Started| {
            wanted.iter().any(|all| all.find(&it.server.name).is_ok_and(|server| it.has_entry_of(server)))
        };
        self.started.lock().retain(|it| it.project != project || is_wanted(it));
    }
}

impl Started {
    fn is(&self, name: &str, project: &Path) -> bool {
        self.server.name == name && self.project == project
    }

    fn has_entry_of(&self, other: &McpServer) -> bool {
        self.server.written == other.written && self.server.project_file == other.project_file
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
