//! A job's files. Hosts and workers of other versions read them too.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    config,
    id::{Id, Kind},
    journal::{Role, State},
};

/// The format of a job's files and of its worker's protocol.
pub const FORMAT: u32 = 1;

/// `job.json`: what to run. The environment is left out, as it holds secrets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub id: Id,
    pub name: String,
    pub owner: Option<Id>,
    pub project: PathBuf,
    pub command: String,
    /// What lists show in place of the command.
    pub title: Option<String>,
    pub cwd: PathBuf,
    pub role: Role,
    pub pty: bool,
    pub timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub prompt_after: Duration,
    pub log_limit: u64,
    pub retry_on_worker_death: bool,
    /// Whether what outlives the shell may go on.
    pub spare_leftovers: bool,
    /// The job whose worker died, if this one is its rerun.
    pub rerun_of: Option<Id>,
    pub started: Timestamp,
    /// Whether git, if the command runs it, must refuse a bare repository that it merely finds itself in.
    #[serde(default)]
    pub refuses_bare_repositories: bool,
}

/// `exit.json`: how it ended. Written only once none of its processes is left, unless they are spared.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exit {
    pub cause: Cause,
    pub code: Option<i32>,
    pub signal: Option<String>,
    pub pids: Option<Pids>,
    pub ended: Timestamp,
    /// How many processes outlived the shell and were ended.
    pub leftovers: usize,
    /// Bytes of output that the log does not hold.
    pub dropped: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Exited,
    Killed,
    Timeout,
    IdleTimeout,
    WorkerDied,
    NotStarted(String),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pids {
    pub shell: u32,
    pub worker: u32,
}

/// The directory of one job.
#[derive(Clone, Debug)]
pub struct JobDir(pub PathBuf);

impl Record {
    /// A job on a terminal that nobody owns.
    pub fn new(command: String, cwd: PathBuf, settings: &config::Jobs) -> Self {
        Self {
            version: FORMAT,
            id: Id::random(Kind::Job),
            name: String::new(),
            owner: None,
            project: config::paths::project_of(&cwd),
            command,
            cwd,
            role: Role::Task,
            pty: true,
            timeout: None,
            idle_timeout: None,
            prompt_after: settings.prompt_after.0,
            log_limit: settings.log_limit.0,
            retry_on_worker_death: false,
            spare_leftovers: false,
            title: None,
            rerun_of: None,
            refuses_bare_repositories: false,
            started: Timestamp::now(),
        }
    }
}

impl JobDir {
    pub fn record(&self) -> PathBuf {
        self.0.join("job.json")
    }

    pub fn exit(&self) -> PathBuf {
        self.0.join("exit.json")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join(config::paths::JOB_LOG)
    }
}

impl Exit {
    pub fn new(cause: Cause) -> Self {
        Self {
            cause,
            code: None,
            signal: None,
            pids: None,
            ended: Timestamp::now(),
            leftovers: 0,
            dropped: 0,
        }
    }

    pub fn state(&self) -> State {
        match self.cause {
            Cause::Exited | Cause::NotStarted(_) => State::Exited,
            Cause::Killed => State::Killed,
            Cause::Timeout | Cause::IdleTimeout => State::TimedOut,
            Cause::WorkerDied => State::WorkerDead,
        }
    }

    pub fn succeeded(&self) -> bool {
        self.cause == Cause::Exited && self.code == Some(0)
    }
}
