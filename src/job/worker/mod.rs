//! `rouse worker`: the process that owns one command, its terminal, its log and its exit record.
//!
//! It uses plain threads around one lock, so that it starts in a millisecond.

mod output;
mod process;
mod screen;
mod serve;

use std::{
    io,
    io::Read,
    os::{fd::AsFd, unix::net::UnixListener},
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use output::Log;
use parking_lot::{Condvar, Mutex, MutexGuard};
use process::Terminal;
use rustix::process::{WaitOptions, WaitStatus, wait};
use screen::Emulator;
pub use screen::new_parser;

use super::{
    SCREEN,
    control::Screen,
    processes::Processes,
    record::{Cause, Exit, JobDir, Pids, Record},
};
use crate::{journal::Role, storage::save_json};

const KILL_GRACE: Duration = Duration::from_secs(5);
/// What the shell leaves behind gets this long to finish by itself, and as long again after SIGTERM.
const LEFTOVER_GRACE: Duration = Duration::from_millis(100);
/// Bounds the wait for output when a process outside the job holds its terminal open.
const LONGEST_DRAIN: Duration = Duration::from_millis(500);
/// A program that queries its terminal goes quiet until it is answered.
const QUIET: Duration = Duration::from_millis(5);
/// In a flood, drawing more often than this would hold up the log.
const LONGEST_SCREEN_LAG: Duration = Duration::from_millis(500);
/// Nothing says when a disk has room again.
const SAVE_AGAIN_AFTER: Duration = Duration::from_secs(1);

struct Worker {
    pids: Pids,
    terminal: Terminal,
    processes: Processes,
    state: Mutex<State>,
    /// Wakes the supervising thread.
    attention: Condvar,
    /// Wakes the connections that watch the output.
    progress: Condvar,
    /// Wakes the connection of the host.
    prompted: Condvar,
}

struct State {
    log: Log,
    emulator: Emulator,
    last_output: Instant,
    output_closed: bool,
    status: Option<WaitStatus>,
    childless: bool,
    kill_requested: bool,
    /// Whether the next prompt is news: true at first, and again after input.
    prompt_armed: bool,
    /// A prompt that no host has been told of.
    prompt: Option<Screen>,
    viewers: usize,
    resizes: u32,
    finished: bool,
    unsaved: Option<Exit>,
}

/// Runs the job in `dir`. Standard input is the socket to listen on.
pub fn run(dir: PathBuf) -> Result<()> {
    let dir = JobDir(dir);
    let record = match dir.load_record() {
        Ok(record) => record,
        Err(error) => return record_failure_to_start(&dir, &error.into()),
    };
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::process::setsid()?;
    // Orphans come to this process instead of init, so none escapes by way of `setsid`.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let log = Log::open(&dir.log(), record.log_limit)?;
    let (shell, terminal, output) = match process::spawn(&record, &dir) {
        Ok(spawned) => spawned,
        Err(error) => return record_failure_to_start(&dir, &error),
    };
    let worker = Arc::new(Worker {
        pids: Pids { shell, worker: std::process::id() },
        terminal,
        processes: Processes::of_this_worker(&dir),
        state: Mutex::new(State {
            log,
            emulator: Emulator::new(SCREEN, record.pty),
            last_output: Instant::now(),
            output_closed: false,
            status: None,
            childless: false,
            kill_requested: false,
            prompt_armed: true,
            prompt: None,
            viewers: 0,
            resizes: 0,
            finished: false,
            unsaved: None,
        }),
        attention: Condvar::new(),
        progress: Condvar::new(),
        prompted: Condvar::new(),
    });
    worker.in_thread(|worker| worker.collect(output));
    worker.in_thread(|worker| worker.reap());
    worker.in_thread(move |worker| serve::accept(worker, &listener));

    let exit = worker.conclude(&record, worker.supervise(&record));
    worker.leave_record(&dir, &exit);
    worker.dismiss_viewers();
    Ok(())
}

/// Passes `error` to the host through `exit.json`, because nobody reads a worker's standard error.
fn record_failure_to_start(dir: &JobDir, error: &anyhow::Error) -> Result<()> {
    Ok(save_json(&dir.exit(), &Exit::new(Cause::NotStarted(format!("{error:#}"))))?)
}

impl Worker {
    fn in_thread(self: &Arc<Self>, task: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let worker = self.clone();
        thread::spawn(move || task(&worker));
    }

    fn alert(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.attention.notify_one();
    }

    fn collect(&self, mut output: Box<dyn Read + Send>) {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let bytes = match output.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => return self.alert(|state| state.output_closed = true),
                Ok(length) => &buffer[..length],
            };
            let mut state = self.state.lock();
            if state.emulator.behind_since().is_none() {
                self.attention.notify_one();
            }
            state.log.append(bytes);
            state.emulator.defer(bytes);
            state.last_output = Instant::now();
            state.prompt = None;
            self.progress.notify_all();
        }
    }

    fn reap(&self) {
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) if pid.as_raw_pid().cast_unsigned() == self.pids.shell => {
                    self.alert(|state| state.status = Some(status));
                }
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(_) => return self.alert(|state| state.childless = true),
            }
        }
    }

    /// Brings the screen up to date, and answers whatever the program asked of its terminal.
    fn catch_up(&self, state: &mut State) {
        self.terminal.write(state.emulator.catch_up());
    }

    fn screen(&self, state: &mut State) -> Screen {
        self.catch_up(state);
        Screen { text: state.emulator.screen().contents(), written: state.log.extent().written }
    }

    /// Returns when the shell has exited or must be ended.
    fn supervise(&self, record: &Record) -> Cause {
        let timeout = record.timeout.map(|timeout| Instant::now() + timeout);
        let mut state = self.state.lock();
        let mut examined = None;
        loop {
            let idle_timeout = record.idle_timeout.map(|timeout| state.last_output + timeout);
            let catch_up = (state.emulator.behind_since())
                .map(|since| (since + LONGEST_SCREEN_LAG).min(state.last_output + QUIET));
            let prompt =
                (record.role == Role::Task && state.prompt_armed && examined != Some(state.last_output))
                    .then(|| state.last_output + record.prompt_after);
            let due = |time: Option<Instant>| time.is_some_and(|time| time <= Instant::now());

            if state.status.is_some() {
                return Cause::Exited;
            } else if state.kill_requested {
                return Cause::Killed;
            } else if due(timeout) {
                return Cause::Timeout;
            } else if due(idle_timeout) {
                return Cause::IdleTimeout;
            } else if due(catch_up) {
                self.catch_up(&mut state);
            } else if due(prompt) {
                examined = Some(state.last_output);
                self.look_for_prompt(&mut state);
            } else if let Some(next) = [timeout, idle_timeout, catch_up, prompt].into_iter().flatten().min() {
                self.attention.wait_until(&mut state, next);
            } else {
                self.attention.wait(&mut state);
            }
        }
    }

    fn look_for_prompt(&self, state: &mut State) {
        let screen = self.screen(state);
        // A person who is attached sees it already.
        if state.viewers == 0 && (state.emulator.shows_prompt() || self.terminal.reads_keys()) {
            state.prompt_armed = false;
            state.prompt = Some(screen);
            self.prompted.notify_all();
        }
    }

    /// Ends whatever still runs, and collects the last of the output.
    fn conclude(&self, record: &Record, cause: Cause) -> Exit {
        let mut leftovers = 0;
        let unsettled =
            |state: &mut State| !((state.childless || record.spare_leftovers) && state.output_closed);
        let mut state = self.state.lock();
        if cause != Cause::Exited {
            MutexGuard::unlocked(&mut state, || self.processes.end(KILL_GRACE));
        } else if self.attention.wait_while_for(&mut state, unsettled, LEFTOVER_GRACE).timed_out()
            && !record.spare_leftovers
        {
            leftovers = MutexGuard::unlocked(&mut state, || self.processes.end(LEFTOVER_GRACE));
        }
        self.attention.wait_while_for(&mut state, unsettled, LONGEST_DRAIN);
        Exit {
            code: state.status.and_then(WaitStatus::exit_status),
            signal: state.status.and_then(WaitStatus::terminating_signal).map(signal_name),
            pids: Some(self.pids),
            leftovers,
            dropped: state.log.extent().dropped,
            ..Exit::new(cause)
        }
    }

    /// Stays for as long as the disk is full, so that a known outcome does not turn into an unknown one.
    fn leave_record(&self, dir: &JobDir, exit: &Exit) {
        while save_json(&dir.exit(), exit).is_err() {
            self.state.lock().unsaved = Some(exit.clone());
            self.prompted.notify_all();
            thread::sleep(SAVE_AGAIN_AFTER);
            if !dir.0.exists() {
                break;
            }
        }
    }

    /// Lets attached terminals draw the last screen.
    fn dismiss_viewers(&self) {
        let mut state = self.state.lock();
        state.finished = true;
        self.progress.notify_all();
        self.attention.wait_while_for(&mut state, |state| state.viewers > 0, LONGEST_DRAIN);
    }
}

fn signal_name(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number)
        .map_or(number.to_string(), |signal| format!("{signal} ({number})"))
}
