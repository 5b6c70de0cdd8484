//! Finding and ending every process that a job started.

use std::{
    collections::HashSet,
    ffi::OsString,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};

use super::{JOB_VARIABLE, record::JobDir};

/// The processes are polled, because there is no portable way to wait for a process that is not a child.
const POLL_INTERVAL: Duration = Duration::from_millis(15);
/// A process in uninterruptible sleep, or of another user, survives even SIGKILL.
const GIVE_UP_AFTER: Duration = Duration::from_secs(3);

/// The processes of one job.
///
/// The processes are looked up again before each signal. A remembered pid could have been reused by an
/// unrelated process.
pub struct Processes {
    /// The entry `ROUSE_JOB=directory`, which the job's processes have in their environment.
    mark: Option<OsString>,
    /// The worker's pid, if this process is the worker. Every descendant of the worker belongs to the job.
    ancestor: Option<Pid>,
    /// The sessions that the job's shell may be in. macOS has no subreaper, and hides the environment of its own
    /// programs, so there nothing else leads to an orphan.
    sessions: Vec<Pid>,
}

/// Lets the worker of the job in `dir` run again, if a signal has stopped it.
pub fn resume_worker(dir: &JobDir) {
    let Ok(mut system) = System::new() else { return };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    for process in system.processes().values() {
        if process.status() == ProcessStatus::Stop && worker_dir(process).as_ref() == Some(&dir.0) {
            process.kill_with(Signal::Continue);
        }
    }
}

/// The directory of the job that the process is the worker of.
pub fn worker_dir(process: &Process) -> Option<PathBuf> {
    match process.cmd() {
        [_, subcommand, dir] if subcommand == "worker" => Some(dir.into()),
        _ => None,
    }
}

impl Processes {
    /// The processes of a job whose worker has died, for the host to end.
    pub fn orphaned(dir: &JobDir) -> Self {
        let mut mark = OsString::from(format!("{JOB_VARIABLE}="));
        mark.push(&dir.0);
        Self { mark: Some(mark), ancestor: None, sessions: Vec::new() }
    }

    pub fn of_this_keeper() -> Self {
        Self { mark: None, ancestor: Some(Pid::from_u32(std::process::id())), sessions: Vec::new() }
    }

    pub fn of_this_worker(dir: &JobDir, shell: u32) -> Self {
        let [worker, shell] = [std::process::id(), shell].map(Pid::from_u32);
        Self { ancestor: Some(worker), sessions: vec![worker, shell], ..Self::orphaned(dir) }
    }

    /// Sends SIGTERM, then SIGKILL after `grace`. Waits until the processes are gone, and returns how many
    /// there were.
    pub fn end(&self, grace: Duration) -> usize {
        let deadline = Instant::now() + grace;
        let found = self.signal(&[Signal::Term, Signal::Continue]);
        let mut left = found;
        while left > 0 && Instant::now() < deadline + GIVE_UP_AFTER {
            thread::sleep(POLL_INTERVAL);
            left = self.signal(if Instant::now() < deadline { &[] } else { &[Signal::Kill] });
        }
        found
    }

    /// Sends `signals` to each process, and returns how many processes there are.
    pub fn signal(&self, signals: &[Signal]) -> usize {
        let Ok(mut system) = System::new() else { return 0 };
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let members = self.members(&system);
        for process in &members {
            for signal in signals {
                process.kill_with(*signal);
            }
        }
        members.len()
    }

    /// The processes that have the mark in their environment, and every process that descends from a member
    /// or shares a member's session. The last two rules find processes that have cleared their environment.
    fn members<'a>(&self, system: &'a System) -> Vec<&'a Process> {
        let this = Pid::from_u32(std::process::id());
        let mut others: Vec<_> =
            system.processes().values().filter(|process| process.pid() != this).collect();
        others.sort_by_key(|process| process.pid());
        let mut members = Vec::new();
        let mut parents: HashSet<Pid> = self.ancestor.into_iter().collect();
        let mut sessions: HashSet<Pid> = self.sessions.iter().copied().collect();
        loop {
            let belongs = |process: &mut &Process| {
                self.mark.as_ref().is_some_and(|mark| process.environ().contains(mark))
                    || process.parent().is_some_and(|parent| parents.contains(&parent))
                    || process.session_id().is_some_and(|session| sessions.contains(&session))
            };
            let found: Vec<_> = others.extract_if(.., belongs).collect();
            if found.is_empty() {
                members.retain(|process: &&Process| process.status() != ProcessStatus::Zombie);
                return members;
            }
            parents.extend(found.iter().map(|process| process.pid()));
            sessions.extend(found.iter().filter_map(|process| process.session_id()));
            members.extend(found);
        }
    }
}
