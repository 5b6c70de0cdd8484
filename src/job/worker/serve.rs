//! The worker's side of its socket. Each connection has its own thread, so a slow client delays no other.

use std::{
    io,
    io::{BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use bstr::ByteSlice;
use parking_lot::MutexGuard;
use sysinfo::Signal;

use super::Worker;
use crate::job::{
    control::{Size, WorkerReply, WorkerRequest},
    keys,
    record::FORMAT,
};

/// The shortest time between two updates of a viewer's screen.
const FRAME: Duration = Duration::from_millis(16);
/// Without a pause, a program would read Esc and the next key as one chord.
const AFTER_ESCAPE: Duration = Duration::from_millis(60);
/// A failed `accept` leaves its connection in the backlog, so retrying without a pause would spin.
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub fn accept(worker: &Arc<Worker>, listener: &UnixListener) {
    for stream in listener.incoming() {
        let Ok(stream) = stream else {
            thread::sleep(ACCEPT_RETRY_INTERVAL);
            continue;
        };
        worker.spawn_thread(move |worker| {
            Connection { worker, stream: &stream, closed: AtomicBool::new(false) }.serve()
        });
    }
}

struct Connection<'a> {
    worker: &'a Worker,
    stream: &'a UnixStream,
    closed: AtomicBool,
}

impl Connection<'_> {
    /// Handles requests until the client disconnects. Errors from writing a reply are ignored: they mean that
    /// the client has left, and the next read then ends the loop.
    fn serve(&self) {
        let worker = self.worker;
        thread::scope(|scope| {
            let lines = BufReader::new(self.stream).lines().map_while(Result::ok);
            for request in lines.filter_map(|line| serde_json::from_str(&line).ok()) {
                match request {
                    WorkerRequest::Follow => {
                        scope.spawn(|| worker.while_followed(|| self.follow()));
                    }
                    WorkerRequest::Attach(size) => {
                        scope.spawn(move || self.attach(size));
                    }
                    WorkerRequest::Await(bytes) => {
                        scope.spawn(move || self.await_output(bytes));
                    }
                    WorkerRequest::Resize(size) => self.resize(size),
                    WorkerRequest::Keys(bytes) => self.input(&bytes),
                    WorkerRequest::Type { text, keys } => {
                        let _ = self.type_in(&text, &keys);
                    }
                    WorkerRequest::Write(text) => {
                        worker.terminal.write(text.into_bytes());
                        let _ = self.await_output(0);
                    }
                    WorkerRequest::CloseInput => {
                        worker.terminal.close();
                        let _ = self.await_output(0);
                    }
                    WorkerRequest::Look => {
                        let screen = worker.screen(&mut worker.state.lock());
                        let _ = self.send(&WorkerReply::Screen(screen));
                    }
                    WorkerRequest::Decide { destination, is_allowed } => {
                        worker.decide(destination, is_allowed);
                        let _ = self.send(&WorkerReply::Connecting(None));
                    }
                    WorkerRequest::Remind => {
                        worker.update(|state| (state.prompt_armed, state.examined) = (true, None));
                    }
                    WorkerRequest::Kill => worker.update(|state| state.kill_requested = true),
                }
            }
            // The lock is held so that no thread misses the wake-up between checking `closed` and waiting.
            let _state = worker.state.lock();
            self.closed.store(true, Ordering::Relaxed);
            worker.output_changed.notify_all();
            worker.host_reply_ready.notify_all();
        });
    }

    fn is_open(&self) -> bool {
        !self.closed.load(Ordering::Relaxed)
    }

    fn send(&self, reply: &WorkerReply) -> io::Result<()> {
        let mut stream = self.stream;
        stream.write_all((serde_json::to_string(reply)? + "\n").as_bytes())
    }

    fn follow(&self) -> io::Result<()> {
        self.send(&WorkerReply::Started { version: FORMAT, pids: self.worker.pids })?;
        let (mut state, mut connecting) = (self.worker.state.lock(), None);
        loop {
            self.worker.host_reply_ready.wait_while(&mut state, |state| {
                let is_told = state.connections.waiting.first() == connecting.as_ref();
                state.prompt.is_none()
                    && state.unsaved.is_none()
                    && is_told
                    && !state.finished
                    && self.is_open()
            });
            if let Some(exit) = state.unsaved.clone() {
                drop(state);
                return self.send(&WorkerReply::Unsaved(exit));
            }
            // The host reads `exit.json` once this connection ends, and need not wait for the process to be torn down.
            if state.finished || !self.is_open() {
                return self.stream.shutdown(Shutdown::Write);
            }
            let reply = state.prompt.take().map_or_else(
                || {
                    connecting = state.connections.waiting.first().cloned();
                    WorkerReply::Connecting(connecting.clone())
                },
                WorkerReply::Prompt,
            );
            MutexGuard::unlocked(&mut state, || self.send(&reply))?;
        }
    }

    fn await_output(&self, bytes: u64) -> io::Result<()> {
        let mut state = self.worker.state.lock();
        self.worker
            .output_changed
            .wait_while(&mut state, |state| state.log.extent().written < bytes && self.is_open());
        let extent = state.log.extent();
        drop(state);
        self.send(&WorkerReply::Extent(extent))
    }

    fn attach(&self, size: Size) -> io::Result<()> {
        self.resize(size);
        self.worker.update(|state| state.viewers += 1);
        let result = self.draw();
        self.worker.update(|state| state.viewers -= 1);
        result
    }

    /// Sends the viewer each change to the emulated screen. Raw output is not forwarded, because the viewer's
    /// terminal would answer the program's queries a second time.
    fn draw(&self) -> io::Result<()> {
        let mut shown: Option<vt100::Screen> = None;
        let mut state = self.worker.state.lock();
        while self.is_open() {
            self.worker.catch_up(&mut state);
            let (drawn_at, finished) = ((state.last_output, state.resizes), state.finished);
            let screen = state.emulator.screen().clone();
            MutexGuard::unlocked(&mut state, || {
                let same_size = shown.as_ref().filter(|shown| shown.size() == screen.size());
                let change =
                    same_size.map_or_else(|| screen.state_formatted(), |shown| screen.state_diff(shown));
                self.send(&WorkerReply::Draw(change))?;
                thread::sleep(FRAME);
                io::Result::Ok(())
            })?;
            if finished {
                break;
            }
            shown = Some(screen);
            self.worker.output_changed.wait_while(&mut state, |state| {
                (state.last_output, state.resizes) == drawn_at && !state.finished && self.is_open()
            });
        }
        Ok(())
    }

    fn resize(&self, size: Size) {
        let mut state = self.worker.state.lock();
        self.worker.catch_up(&mut state);
        state.emulator.resize(size);
        state.resizes += 1;
        self.worker.terminal.resize(size);
        self.worker.output_changed.notify_all();
    }

    fn type_in(&self, text: &str, keys: &[String]) -> io::Result<()> {
        let mut state = self.worker.state.lock();
        self.worker.catch_up(&mut state);
        let application_cursor = state.emulator.screen().application_cursor();
        let before = state.log.extent();
        drop(state);
        // The reply is sent before the input, because the input may end the job and with it the worker.
        self.send(&WorkerReply::Extent(before))?;
        self.input(text.replace("\r\n", "\r").replace('\n', "\r").as_bytes());
        for key in keys.iter().filter_map(|key| keys::encode(key, application_cursor).ok()) {
            self.input(key.as_bytes());
            if key == "\x1b" {
                thread::sleep(AFTER_ESCAPE);
            }
        }
        Ok(())
    }

    fn input(&self, bytes: &[u8]) {
        let Worker { terminal, processes, empty_input, .. } = self.worker;
        self.worker.update(|state| state.prompt_armed = true);
        match bytes {
            // Only a controlling terminal turns this key into a signal.
            b"\x03" if *empty_input || !terminal.is_pty() => {
                processes.signal(&[Signal::Interrupt]);
            }
            _ if terminal.is_pty() => terminal.write(bytes.to_vec()),
            b"\x04" => terminal.close(),
            _ => terminal.write(bytes.replace("\r", "\n")),
        }
    }
}
