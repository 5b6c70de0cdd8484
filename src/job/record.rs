//! The files in a job's directory. These are stored formats: other versions of rouse read them too.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    config,
    config::process::ProcessSettings,
    id::{Id, Kind},
    journal::{Role, State},
    sandbox::{Incidents, Policy},
    storage::{LoadError, load_existing},
};

/// The version of `job.json`, `exit.json` and the worker's protocol. A job of a later version is refused.
pub const FORMAT: u32 = 1;
/// The version of a confined job's `job.json`. A worker that knows no sandbox must refuse the job.
const CONFINED_FORMAT: u32 = 2;

/// `job.json`: what to run. The command's environment is not stored, because it can hold secrets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub id: Id,
    pub name: String,
    pub owner: Option<Id>,
    pub project: PathBuf,
    pub command: String,
    /// The text that lists of jobs show in place of the command.
    pub title: Option<String>,
    pub cwd: PathBuf,
    /// Those of the client that the job works for. The supervisor fills them in.
    pub process: Option<ProcessSettings>,
    pub role: Role,
    pub pty: bool,
    /// If true, standard input is `/dev/null`, and the command has no `/dev/tty` even if it prints to a terminal.
    #[serde(default)]
    pub empty_input: bool,
    pub timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    /// How long the output must be quiet before the worker checks whether the job is waiting for input.
    pub prompt_after: Duration,
    pub log_limit: u64,
    /// How many bytes of output the model is given whole.
    #[serde(default = "default_output_limit")]
    pub output_limit: usize,
    pub retry_on_worker_death: bool,
    /// If true, processes that outlive the shell keep running. Otherwise the worker ends them.
    pub spare_leftovers: bool,
    /// Set if this job repeats the command of an earlier job whose worker died.
    pub rerun_of: Option<Id>,
    pub started: Timestamp,
    /// If true, any git that the command runs must refuse a bare repository that was not named explicitly.
    #[serde(default)]
    pub refuses_bare_repositories: bool,
    /// If true, the command runs on the guard's verdict alone, and without the variables that would falsify it.
    #[serde(default)]
    pub is_unasked: bool,
    /// If true, the command's `PATH` leads to none of the project's programs, which confined jobs can change.
    #[serde(default)]
    pub avoids_project_programs: bool,
    /// True for an extension's own command, which no client is told of.
    #[serde(default)]
    pub is_unlisted: bool,
    /// Set it with [`Record::confined`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Policy>,
}

/// `exit.json`: how a job ended.
///
/// The file is written only after all the job's processes are gone, unless [`Record::spare_leftovers`] is
/// set.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exit {
    #[serde(default = "first_version")]
    pub version: u32,
    pub cause: Cause,
    pub code: Option<i32>,
    pub signal: Option<String>,
    pub pids: Option<Pids>,
    pub ended: Timestamp,
    /// How many processes outlived the shell and were ended.
    pub leftovers: usize,
    /// Bytes of output that the log does not hold.
    pub dropped: u64,
    /// True if the last of the output is among those bytes.
    #[serde(default)]
    pub is_end_dropped: bool,
    #[serde(default)]
    pub incidents: Incidents,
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
    /// This host cannot read how the job ended, for this reason. Never stored.
    Unknown(String),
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
    /// Describes a job that runs on a terminal and has no owner, with `cwd` as its project.
    pub fn new(command: String, cwd: PathBuf, settings: &config::Jobs) -> Self {
        Self {
            version: FORMAT,
            id: Id::random(Kind::Job),
            name: String::new(),
            owner: None,
            project: cwd.clone(),
            command,
            cwd,
            process: None,
            role: Role::Task,
            pty: true,
            empty_input: false,
            timeout: None,
            idle_timeout: None,
            prompt_after: settings.prompt_after.0,
            log_limit: settings.log_limit.0,
            output_limit: settings.output.0 as usize,
            retry_on_worker_death: false,
            spare_leftovers: false,
            title: None,
            rerun_of: None,
            refuses_bare_repositories: false,
            is_unasked: false,
            avoids_project_programs: false,
            is_unlisted: false,
            sandbox: None,
            started: Timestamp::now(),
        }
    }

    pub fn confined(self, sandbox: Option<Policy>) -> Self {
        Self { version: if sandbox.is_some() { CONFINED_FORMAT } else { FORMAT }, sandbox, ..self }
    }
}

impl JobDir {
    pub fn load_record(&self) -> Result<Record, LoadError> {
        load_existing(&self.record(), CONFINED_FORMAT)
    }

    /// Returns `None` if no ending is recorded. A damaged file, which a power cut can leave, records none.
    pub fn load_exit(&self) -> Result<Option<Exit>, LoadError> {
        match load_existing(&self.exit(), FORMAT) {
            Ok(exit) => Ok(Some(exit)),
            Err(LoadError::Missing(_) | LoadError::Damaged(..)) => Ok(None),
            Err(error @ (LoadError::Unreadable(..) | LoadError::Newer(_))) => Err(error),
        }
    }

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
            version: FORMAT,
            cause,
            code: None,
            signal: None,
            pids: None,
            ended: Timestamp::now(),
            leftovers: 0,
            dropped: 0,
            is_end_dropped: false,
            incidents: Incidents::default(),
        }
    }

    pub fn state(&self) -> State {
        match self.cause {
            Cause::Exited | Cause::NotStarted(_) => State::Exited,
            Cause::Killed => State::Killed,
            Cause::Timeout | Cause::IdleTimeout => State::TimedOut,
            Cause::WorkerDied => State::WorkerDead,
            Cause::Unknown(_) => State::Failed,
        }
    }

    pub fn succeeded(&self) -> bool {
        self.cause == Cause::Exited && self.code == Some(0)
    }
}

fn default_output_limit() -> usize {
    config::Jobs::default().output.0 as usize
}

/// The version of an `exit.json` that has no `version` field, as rouse 0.1.0 wrote it.
fn first_version() -> u32 {
    1
}
