//! The host: the process that runs every agent and that all clients share.

mod attachments;
mod board;
mod client;
mod conversation;
mod lifecycle;
mod listed;
mod local;
mod mcp;
mod mentions;
mod message;
mod names;
mod outbox;
mod prune;
mod rewrite;
mod routes;
mod slash;
mod tools;
mod usage;

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use board::Board;
pub use lifecycle::run;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::tools::HostTools;
use crate::{
    agent::{Agent, Agents, Sender},
    config::{paths, paths::StateDir},
    editor::Editors,
    extension,
    extension::Extensions,
    files::Files,
    git::Git,
    id::{Id, Kind},
    job::{Job, Supervisor},
    journal::{Role, State},
    review::Reviews,
    rpc::{ErrorCode, Event, Observer, Origin, Row},
    sandbox::Probe,
    tools::{ToolServices, Toolbox},
    worktree::Worktrees,
};

pub struct Host {
    state: StateDir,
    board: Arc<Board>,
    agents: Arc<Agents>,
    services: Arc<ToolServices>,
    editors: Arc<Editors>,
    extensions: Arc<Extensions>,
    git: Git,
    worktrees: Arc<Worktrees>,
    meter: Arc<usage::Meter>,
    servers: Arc<local::Servers>,
    /// Held from choosing an agent's name until the name is listed.
    naming: Mutex<()>,
    /// `Some` once the host should exit. The value is true if a newer host is replacing this one.
    exiting: watch::Sender<Option<bool>>,
}

pub enum Subject {
    Agent(Arc<Agent>),
    Job(Arc<Job>),
    Call(Box<SlowCall>),
}

/// A slow call of an MCP server's tool, which is listed as a job but has no process.
pub struct SlowCall {
    board: Arc<Board>,
    owner: Arc<Agent>,
    /// As it was when the call was looked up.
    row: Row,
}

impl Subject {
    fn row(&self) -> Row {
        match self {
            Self::Agent(agent) => agent.row(),
            Self::Job(job) => job.row(),
            Self::Call(call) => call.board.row(&call.row.id).unwrap_or_else(|| call.row.clone()),
        }
    }

    async fn over(&self) -> Row {
        match self {
            Self::Agent(agent) => agent.over().await,
            Self::Job(job) => {
                job.ended().await;
            }
            Self::Call(call) => call.owner.work_ended(&call.row.id).await,
        }
        self.row()
    }

    async fn kill(&self, sender: Sender) -> Row {
        match self {
            Self::Agent(agent) => agent.kill(sender),
            Self::Job(job) => {
                if sender == Sender::Person {
                    job.blame_user();
                }
                job.kill().await;
            }
            Self::Call(call) => call.owner.end_work(&call.row.id).await,
        }
        self.over().await
    }
}

impl Host {
    fn new(state: StateDir) -> Result<Arc<Self>> {
        let board = Arc::new(Board::restore(&state));
        let editors = Arc::new(Editors::default());
        let files = Arc::new(Files::new(editors.clone()));
        let reviews = Reviews::new(state.clone(), files.clone(), board.clone());
        let jobs = Arc::new(Supervisor::new(state.clone(), board.clone())?);
        let toolbox = Toolbox::new(state.clone(), jobs, files, reviews);
        let services = toolbox.services.clone();
        let (meter, servers) =
            (usage::Meter::start(board.clone()), Arc::new(local::Servers::new(services.clone())));
        let extensions = Extensions::new(services.clone(), board.clone());
        if let Err(error) = extension::install_manuals(&state) {
            tracing::warn!("{error:#}");
        }
        let worktrees = services.worktrees.clone();
        let tool_provider = Arc::new(HostTools::new(toolbox, extensions.clone(), worktrees.clone()));
        let probe = Probe::new(services.jobs.executable().to_owned(), &state);
        let agents = Agents::new(state.clone(), board.clone(), tool_provider, servers.clone(), probe);
        let git = Git::new(state.clone(), services.jobs.clone(), agents.clone());
        Ok(Arc::new(Self {
            editors,
            extensions,
            git,
            worktrees,
            state,
            board,
            agents,
            services,
            meter,
            servers,
            naming: Mutex::default(),
            exiting: watch::Sender::new(None),
        }))
    }

    /// Adopts the jobs and loads the unfinished agents that the previous host left.
    fn recover(&self) {
        let jobs = self.services.jobs.recover();
        for job in &jobs {
            // A local model's server is useless now, because only the previous host knew its API key. So is an
            // extension's command, which nothing reads any more, and which no list would show.
            if job.record.is_unlisted || (job.record.owner.is_none() && job.record.role == Role::Service) {
                let job = job.clone();
                tokio::spawn(async move { job.kill().await });
            }
        }
        let owners = jobs.iter().filter_map(|job| job.record.owner.clone());
        let rows = self.board.rows().into_iter();
        let is_unfinished =
            |row: &Row| row.agent().is_some() && !row.state.is_over() && row.state != State::Paused;
        let unfinished = rows.filter(|row| is_unfinished(row) || row.has_timers());
        for id in owners.chain(unfinished.map(|row| row.id)).collect::<HashSet<Id>>() {
            if let Err(error) = self.agents.load(&id) {
                tracing::warn!(agent = %id, "cannot recover: {error:#}");
                self.board.publish(Event::Forgotten { id });
            }
        }
    }

    /// Lends a client's environment to those agents of its project that have none.
    fn supply(&self, origin: &Origin) {
        let mut without_env = self.agents.loaded();
        without_env.retain(|agent| agent.header.child.is_none() && agent.env().is_none());
        if without_env.is_empty() {
            return;
        }
        let project = paths::project_of(&origin.cwd, origin.env.home().as_deref());
        for agent in without_env.iter().filter(|agent| agent.header.belongs_to(&project)) {
            match agent.load_env(origin.env.clone()) {
                Ok(agent_env) => agent.supply(agent_env),
                Err(error) => tracing::warn!(agent = %agent.id(), "cannot carry on: {error:#}"),
            }
        }
    }

    /// The agent or job with this id, else the one with this name.
    fn find(&self, target: &str) -> Result<Subject> {
        let exists = |id: &Id| {
            self.board.has_row(id)
                || self.state.journal(id).exists()
                || self.state.jobs().join(id.as_str()).exists()
        };
        let id = match Id::parse(target).filter(exists) {
            None => self.named(target)?,
            id => id,
        };
        let missing = || {
            ErrorCode::NotFound.error(format!("there is no agent or job `{target}`; `rouse ls` lists them"))
        };
        let id = id.ok_or_else(missing)?;
        Ok(match id.kind() {
            Kind::Agent => Subject::Agent(self.agents.load(&id)?),
            Kind::Job => Subject::Job(self.services.jobs.find(&id)?),
            Kind::Function => {
                let row = self.board.row(&id).ok_or_else(missing)?;
                let owner = self.agents.load(row.owner.as_ref().ok_or_else(missing)?)?;
                Subject::Call(Box::new(SlowCall { board: self.board.clone(), owner, row }))
            }
        })
    }
}
