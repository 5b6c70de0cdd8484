//! The host: the process that runs every agent and that all clients share.

mod attachments;
mod board;
mod client;
mod lifecycle;
mod local;
mod outbox;
mod routes;
mod slash;
mod submit;
mod usage;

use std::{collections::HashSet, sync::Arc};

use anyhow::{Context, Result};
use board::Board;
pub use lifecycle::run;
use tokio::sync::watch;

use crate::{
    agent::{Agent, Agents, Surroundings},
    config::paths::{self, StateDir},
    git::Git,
    job::{Job, Supervisor},
    journal::saved,
    protocol::{Id, Kind, Origin, Role, State},
    tools::{Kit, Toolbox},
};

struct Host {
    state: StateDir,
    board: Arc<Board>,
    agents: Arc<Agents>,
    kit: Arc<Kit>,
    git: Git,
    meter: Arc<usage::Meter>,
    servers: Arc<local::Servers>,
    /// Set to whether a successor is coming, once the host should exit.
    exiting: watch::Sender<Option<bool>>,
}

enum Subject {
    Agent(Arc<Agent>),
    Job(Arc<Job>),
}

impl Host {
    fn new(state: StateDir) -> Result<Arc<Self>> {
        let board = Arc::new(Board::restore(&state));
        let toolbox = Toolbox::new(state.clone(), Arc::new(Supervisor::new(state.clone(), board.clone())?));
        let kit = toolbox.kit.clone();
        let (meter, servers) =
            (usage::Meter::start(board.clone()), Arc::new(local::Servers::new(kit.clone())));
        let agents = Agents::new(state.clone(), board.clone(), Arc::new(toolbox), servers.clone());
        let git = Git::new(state.clone(), kit.jobs.clone(), agents.clone());
        Ok(Arc::new(Self {
            git,
            state,
            board,
            agents,
            kit,
            meter,
            servers,
            exiting: watch::Sender::new(None),
        }))
    }

    /// Takes up the jobs and the unfinished agents of the host before.
    fn recover(&self) {
        let jobs = self.kit.jobs.recover();
        for job in &jobs {
            // A model server's key went with the host that started it.
            if job.record.owner.is_none() && job.record.role == Role::Service {
                let server = job.clone();
                tokio::spawn(async move { server.kill().await });
            }
        }
        let owners = jobs.iter().filter_map(|job| job.record.owner.clone());
        let rows = self.board.rows().into_iter();
        let unfinished =
            rows.filter(|row| row.agent().is_some() && !row.state.is_over() && row.state != State::Paused);
        for id in owners.chain(unfinished.map(|row| row.id)).collect::<HashSet<Id>>() {
            if let Err(error) = self.agents.load(&id) {
                tracing::warn!(agent = %id, "cannot recover: {error:#}");
                self.board.forget(&id);
            }
        }
    }

    /// Lends a client's environment to those agents of its project that have none.
    fn supply(&self, origin: &Origin) {
        let mut stranded = self.agents.loaded();
        stranded.retain(|agent| agent.header.child.is_none() && agent.surroundings().is_none());
        if stranded.is_empty() || origin.calling_agent().is_some() {
            return;
        }
        let project = paths::project_of(&origin.cwd);
        for agent in stranded.iter().filter(|agent| agent.header.project == project) {
            match Surroundings::load(origin.env.clone()) {
                Ok(surroundings) => agent.supply(surroundings),
                Err(error) => tracing::warn!(agent = %agent.id(), "cannot carry on: {error:#}"),
            }
        }
    }

    /// The agent or job with this id, else the newest with this name.
    fn find(&self, target: &str) -> Result<Subject> {
        let exists =
            |id: &Id| self.state.journal(id).exists() || self.state.jobs().join(id.as_str()).exists();
        let id = (Id::parse(target).filter(exists))
            .or_else(|| self.board.rows().into_iter().rfind(|row| row.name == target).map(|row| row.id))
            .or_else(|| {
                saved::list(&self.state, |header| header.name == target).next().map(|saved| saved.id)
            });
        let missing = || format!("there is no agent or job `{target}`; `rouse ls` lists them");
        let id = id.with_context(missing)?;
        Ok(match id.kind() {
            Kind::Agent => Subject::Agent(self.agents.load(&id)?),
            Kind::Job => Subject::Job(self.kit.jobs.get(&id).with_context(missing)?),
        })
    }
}
