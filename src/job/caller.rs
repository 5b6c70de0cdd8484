//! Finding out whether a process belongs to an agent's job.
//!
//! A job can unset any environment variable, but it cannot change its ancestors. On Linux a worker is a
//! subreaper, so even a process that has detached itself still descends from its worker.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{JOB_VARIABLE, Record, keeper, processes::worker_dir, record::JobDir};
use crate::{config::paths::StateDir, id::Id};

/// How often the ancestors are read again because one of them exited while they were being read.
const ATTEMPTS: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub enum Caller {
    /// Includes the helpers of the user's own git commands, which run as jobs that no agent owns.
    User,
    /// A process in a job of this agent.
    Job(Id),
    /// A process of an MCP server, which works for any of a project's agents.
    Server,
    /// The process or its job cannot be examined, so it gets no more rights than any job would.
    Unknown,
}

impl Caller {
    /// Reads the process table and the job's record, so this belongs on a blocking thread.
    pub fn of_process(pid: u32, state: &StateDir) -> Self {
        let Some(ancestry) = (0..ATTEMPTS).find_map(|_| Ancestry::read(pid, &state.jobs())) else {
            return Self::Unknown;
        };
        // The outermost worker comes first, since a job could start a process that poses as another job's worker.
        for dir in ancestry.workers.into_iter().rev() {
            match JobDir(dir).load_record() {
                Ok(Record { owner: Some(owner), .. }) => return Self::Job(owner),
                Ok(_) => {}
                Err(_) => return Self::Unknown,
            }
        }
        let owner = ancestry.marks.into_iter().find_map(|dir| JobDir(dir).load_record().ok()?.owner);
        owner.map_or(if ancestry.has_keeper { Self::Server } else { Self::User }, Self::Job)
    }
}

/// The directories of the jobs that a process and its ancestors belong to, innermost first.
#[derive(Default)]
struct Ancestry {
    workers: Vec<PathBuf>,
    /// From [`JOB_VARIABLE`]. These find a process that no longer descends from its worker, as after the
    /// worker's death, or on a system that has no subreapers.
    marks: Vec<PathBuf>,
    has_keeper: bool,
}

impl Ancestry {
    /// `None` if the process, or one of its ancestors, exited meanwhile.
    fn read(pid: u32, jobs: &Path) -> Option<Self> {
        let (mut system, mut ancestry) = (System::new().ok()?, Self::default());
        let is_job = |dir: &PathBuf| dir.parent() == Some(jobs);
        let mut pid = Pid::from_u32(pid);
        let mut parent = examine(&mut system, pid)?.parent();
        loop {
            let process = system.process(pid)?;
            ancestry.workers.extend(worker_dir(process).filter(is_job));
            ancestry.marks.extend(marked_dir(process).filter(is_job));
            ancestry.has_keeper |= process.cmd().get(1).is_some_and(|word| word == keeper::SUBCOMMAND);
            let Some(next) = parent.filter(|parent| parent.as_u32() != std::process::id()) else {
                return Some(ancestry);
            };
            match examine(&mut system, next).map(Process::parent) {
                Some(grandparent) => (pid, parent) = (next, grandparent),
                // A parent that cannot be seen and has not exited is another user's, and so is no worker.
                None => return (examine(&mut system, pid)?.parent() == parent).then_some(ancestry),
            }
        }
    }
}

fn examine(system: &mut System, pid: Pid) -> Option<&Process> {
    let wanted = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always)
        .with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, wanted);
    system.process(pid)
}

fn marked_dir(process: &Process) -> Option<PathBuf> {
    let prefix = format!("{JOB_VARIABLE}=");
    let dir =
        process.environ().iter().find_map(|variable| variable.as_bytes().strip_prefix(prefix.as_bytes()))?;
    Some(OsStr::from_bytes(dir).into())
}
