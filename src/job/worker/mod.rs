//! `rouse worker`: the process that owns one command, its terminal, its log and its exit record.
//!
//! A worker uses plain threads around one lock instead of an async runtime, so that it starts in a
//! millisecond.

mod connections;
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
use connections::Connections;
use output::Log;
use parking_lot::{Condvar, Mutex, MutexGuard};
use process::{Spawned, Terminal};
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

/// How long the processes of a killed or timed-out job get between SIGTERM and SIGKILL.
const KILL_GRACE: Duration = Duration::from_secs(5);
/// Processes that outlive the shell get this long to exit by themselves, and as long again after SIGTERM.
const LEFTOVER_GRACE: Duration = Duration::from_millis(100);
/// Bounds the wait for output when a process outside the job holds the job's terminal open.
const LONGEST_DRAIN: Duration = Duration::from_millis(500);
/// The screen is updated once the output has paused for this long. A program that queries its terminal prints
/// nothing more until the query is answered, and only an update answers queries.
const OUTPUT_PAUSE: Duration = Duration::from_millis(5);
/// How far the screen may lag behind continuous output. More frequent updates would slow down the log.
const LONGEST_SCREEN_LAG: Duration = Duration::from_millis(500);
/// Saving the exit record is retried on a timer, because no event tells that a full disk has room again.
const SAVE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

struct Worker {
    pids: Pids,
    terminal: Terminal,
    empty_input: bool,
    processes: Processes,
    state: Mutex<State>,
    /// Wakes the supervising thread.
    state_changed: Condvar,
    /// Wakes the connections that watch the output.
    output_changed: Condvar,
    /// Wakes the connection on which the host follows the job.
    host_reply_ready: Condvar,
    /// Wakes the threads that hold a confined job's connections.
    connection_decided: Condvar,
}

struct State {
    log: Log,
    emulator: Emulator,
    last_output: Instant,
    output_closed: bool,
    status: Option<WaitStatus>,
    /// True once the worker has reaped its last child.
    childless: bool,
    kill_requested: bool,
    /// Whether the next prompt is reported to the host. This is true at first and after each input, so that
    /// one prompt is reported only once.
    prompt_armed: bool,
    /// The time of the output after which the screen was last searched for a prompt.
    examined: Option<Instant>,
    /// A prompt that has not been sent to a host yet.
    prompt: Option<Screen>,
    connections: Connections,
    viewers: usize,
    resizes: u32,
    finished: bool,
    /// The exit record, if writing `exit.json` has failed.
    unsaved: Option<Exit>,
}

/// Runs the job in `dir`. Standard input is the socket to listen on.
pub fn run(dir: PathBuf) -> Result<()> {
    let dir = JobDir(dir);
    let record = match dir.load_record() {
        Ok(record) => record,
        Err(error) => return record_failure_to_start(&dir, &error.into()),
    };
    if let Some(settings) = &record.process {
        settings.adopt();
    }
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::process::setsid()?;
    // As a subreaper, the worker adopts the job's orphans in place of init. A process that daemonises itself
    // therefore remains the worker's descendant, and can be found and ended.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let log = Log::open(&dir.log(), record.log_limit)?;
    let (Spawned { shell, terminal, output }, confined) = match process::spawn(&record, &dir) {
        Ok(spawned) => spawned,
        Err(error) => return record_failure_to_start(&dir, &error),
    };
    let worker = Arc::new(Worker {
        pids: Pids { shell, worker: std::process::id() },
        terminal,
        empty_input: record.empty_input,
        processes: Processes::of_this_worker(&dir, shell),
        state: Mutex::new(State {
            log,
            emulator: Emulator::new(SCREEN, record.pty),
            last_output: Instant::now(),
            output_closed: false,
            status: None,
            childless: false,
            kill_requested: false,
            prompt_armed: true,
            examined: None,
            prompt: None,
            connections: Connections::default(),
            viewers: 0,
            resizes: 0,
            finished: false,
            unsaved: None,
        }),
        state_changed: Condvar::new(),
        output_changed: Condvar::new(),
        host_reply_ready: Condvar::new(),
        connection_decided: Condvar::new(),
    });
    let asker = worker.clone();
    let served = confined.map(|confined| confined.serve(Box::new(move |to| asker.await_decision(to))));
    worker.spawn_thread(|worker| worker.read_output(output));
    worker.spawn_thread(|worker| worker.reap());
    worker.spawn_thread(move |worker| serve::accept(worker, &listener));

    let mut exit = worker.shut_down_job(&record, worker.supervise(&record));
    exit.incidents = served.map(|served| served.finish()).unwrap_or_default();
    worker.save_exit(&dir, &exit);
    worker.flush_viewers();
    Ok(())
}

/// Passes `error` to the host through `exit.json`, because nobody reads a worker's standard error.
fn record_failure_to_start(dir: &JobDir, error: &anyhow::Error) -> Result<()> {
    Ok(save_json(&dir.exit(), &Exit::new(Cause::NotStarted(format!("{error:#}"))))?)
}

impl Worker {
    fn spawn_thread(self: &Arc<Self>, task: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let worker = self.clone();
        thread::spawn(move || task(&worker));
    }

    /// Changes the state, and wakes the supervising thread to act on the change.
    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.state_changed.notify_one();
    }

    fn read_output(&self, mut output: Box<dyn Read + Send>) {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let bytes = match output.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => break,
                Ok(length) => &buffer[..length],
            };
            let mut state = self.state.lock();
            if state.emulator.behind_since().is_none() {
                self.state_changed.notify_one();
            }
            state.log.append(bytes);
            state.emulator.defer(bytes);
            state.last_output = Instant::now();
            state.prompt = None;
            self.output_changed.notify_all();
        }
        self.update(|state| state.output_closed = true);
    }

    fn reap(&self) {
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) if pid.as_raw_pid().cast_unsigned() == self.pids.shell => {
                    self.update(|state| state.status = Some(status));
                }
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(_) => break,
            }
        }
        self.update(|state| state.childless = true);
    }

    /// Brings the screen up to date, and answers the queries that the program sent to its terminal.
    fn catch_up(&self, state: &mut State) {
        let answers = state.emulator.catch_up();
        // An answer that no program is reading would only be echoed into the output.
        if !self.empty_input || self.terminal.reads_keys() {
            self.terminal.write(answers);
        }
    }

    fn screen(&self, state: &mut State) -> Screen {
        self.catch_up(state);
        let (written, is_attended) = (state.log.extent().written, state.viewers > 0);
        Screen { text: state.emulator.screen().contents(), written, is_attended }
    }

    /// Returns when the shell has exited or must be ended.
    fn supervise(&self, record: &Record) -> Cause {
        let timeout = record.timeout.map(|timeout| Instant::now() + timeout);
        let mut state = self.state.lock();
        loop {
            let idle_timeout = record.idle_timeout.map(|timeout| state.last_output + timeout);
            let catch_up = (state.emulator.behind_since())
                .map(|since| (since + LONGEST_SCREEN_LAG).min(state.last_output + OUTPUT_PAUSE));
            // While a person is attached, a prompt is theirs to answer. It is reported if they leave it.
            let is_watchful = record.role == Role::Task && state.prompt_armed && state.viewers == 0;
            let prompt = (is_watchful && state.examined != Some(state.last_output))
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
                state.examined = Some(state.last_output);
                self.look_for_prompt(&mut state);
            } else if let Some(next) = [timeout, idle_timeout, catch_up, prompt].into_iter().flatten().min() {
                self.state_changed.wait_until(&mut state, next);
            } else {
                self.state_changed.wait(&mut state);
            }
        }
    }

    fn look_for_prompt(&self, state: &mut State) {
        let screen = self.screen(state);
        // Without an input, only a program that has opened the terminal by its name can be waiting.
        let is_waiting = self.terminal.reads_keys() || (!self.empty_input && state.emulator.shows_prompt());
        if is_waiting && state.connections.waiting.is_empty() {
            state.prompt_armed = false;
            state.prompt = Some(screen);
            self.host_reply_ready.notify_all();
        }
    }

    /// Ends the job's remaining processes, waits for the last output, and returns the exit record.
    fn shut_down_job(&self, record: &Record, cause: Cause) -> Exit {
        let mut leftovers = 0;
        let is_active =
            |state: &mut State| !((state.childless || record.spare_leftovers) && state.output_closed);
        let mut state = self.state.lock();
        if cause != Cause::Exited {
            MutexGuard::unlocked(&mut state, || self.processes.end(KILL_GRACE));
        } else if self.state_changed.wait_while_for(&mut state, is_active, LEFTOVER_GRACE).timed_out()
            && !record.spare_leftovers
        {
            leftovers = MutexGuard::unlocked(&mut state, || self.processes.end(LEFTOVER_GRACE));
        }
        self.state_changed.wait_while_for(&mut state, is_active, LONGEST_DRAIN);
        Exit {
            code: state.status.and_then(WaitStatus::exit_status),
            signal: state.status.and_then(WaitStatus::terminating_signal).map(signal_name),
            pids: Some(self.pids),
            leftovers,
            dropped: state.log.extent().dropped,
            is_end_dropped: state.log.is_end_dropped(),
            ..Exit::new(cause)
        }
    }

    /// Writes `exit.json`, and retries for as long as the write fails and the job's directory exists.
    ///
    /// If the worker exited without the file, the host would report a dead worker and an unknown outcome. In
    /// the meantime, a host that follows the job gets the exit record through the socket.
    fn save_exit(&self, dir: &JobDir, exit: &Exit) {
        while save_json(&dir.exit(), exit).is_err() {
            self.state.lock().unsaved = Some(exit.clone());
            self.host_reply_ready.notify_all();
            thread::sleep(SAVE_RETRY_INTERVAL);
            if !dir.0.exists() {
                break;
            }
        }
    }

    /// Gives attached viewers time to draw the final screen, and then tells the host that the job is over.
    fn flush_viewers(&self) {
        let mut state = self.state.lock();
        state.finished = true;
        self.output_changed.notify_all();
        self.state_changed.wait_while_for(&mut state, |state| state.viewers > 0, LONGEST_DRAIN);
        self.host_reply_ready.notify_all();
        let is_followed = |state: &mut State| state.connections.followers > 0;
        self.connection_decided.wait_while_for(&mut state, is_followed, LONGEST_DRAIN);
    }
}

fn signal_name(number: i32) -> String {
    nix::sys::signal::Signal::try_from(number)
        .map_or(number.to_string(), |signal| format!("{signal} ({number})"))
}
