//! The host's view of one job.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use jiff::Timestamp;
use parking_lot::Mutex;
use regex::Regex;
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
};

use super::{
    SCREEN,
    control::{Extent, Screen, WorkerConnection, WorkerReply, WorkerRequest},
    keys, log,
    log::Scanner,
    processes::Processes,
    record::{Cause, Exit, JobDir, Pids, Record},
    worker::new_parser,
};
use crate::{
    journal::{Role, State},
    rpc::{Detail, Event, JobDetail, Observer, Row},
    storage::{load_json, save_json},
    text,
};

const SURVIVOR_GRACE: Duration = Duration::from_millis(200);

pub struct Job {
    pub record: Record,
    dir: JobDir,
    socket: PathBuf,
    status: watch::Sender<Status>,
    /// Heard by the connection that follows the worker, which holds even if its socket is deleted.
    kill_wanted: Notify,
    /// How much had been written when text was last typed, and that text.
    last_typed: Mutex<(u64, String)>,
    /// How much had been written when the owner last saw the job's output.
    seen: Mutex<Option<u64>>,
}

#[derive(Default)]
struct Status {
    pids: Option<Pids>,
    prompt: Option<Screen>,
    exit: Option<Exit>,
}

impl Job {
    pub(super) fn new(record: Record, dir: JobDir, socket: PathBuf, exit: Option<Exit>) -> Arc<Self> {
        let status = Status { pids: exit.as_ref().and_then(|exit| exit.pids), prompt: None, exit };
        Arc::new(Self {
            record,
            dir,
            socket,
            status: watch::Sender::new(status),
            kill_wanted: Notify::new(),
            last_typed: Mutex::default(),
            seen: Mutex::default(),
        })
    }

    /// Stays connected to the worker until it is gone, however it goes.
    pub(super) async fn follow(self: Arc<Self>, observer: Arc<dyn Observer>) {
        let exit = match self.listen(observer.as_ref()).await.or_else(|| load_json(&self.dir.exit()).ok()) {
            Some(exit) => exit,
            None => self.record_worker_death().await,
        };
        // The file marks a job whose end no host has seen, and leads to a worker that could not record it.
        if self.dir.exit().exists() {
            let _ = std::fs::remove_file(&self.socket);
        }
        observer.publish(Event::Row { row: self.row_with(Some(&exit)) });
        self.status.send_modify(|status| status.exit = Some(exit));
    }

    /// Returns when the worker is gone, or with an exit record that it could not save.
    async fn listen(&self, observer: &dyn Observer) -> Option<Exit> {
        let mut line = WorkerConnection::open(&self.socket, &WorkerRequest::Follow).await.ok()?;
        loop {
            let report = tokio::select! {
                report = line.next() => report?,
                () = self.kill_wanted.notified() => {
                    // A worker that is gone shows in the next read.
                    let _ = line.send(&WorkerRequest::Kill).await;
                    continue;
                }
            };
            match report {
                WorkerReply::Started { pids, .. } => {
                    self.status.send_modify(|status| status.pids = Some(pids));
                    observer.publish(Event::Row { row: self.row() });
                }
                WorkerReply::Prompt(screen) => self.status.send_modify(|status| status.prompt = Some(screen)),
                WorkerReply::Unsaved(exit) => return Some(exit),
                WorkerReply::Screen(_) | WorkerReply::Draw(_) | WorkerReply::Extent(_) => {}
            }
        }
    }

    /// Ends what a dead worker left behind, and writes the record that it could not.
    async fn record_worker_death(&self) -> Exit {
        let processes = Processes::orphaned(&self.dir);
        let leftovers = spawn_blocking(move || processes.end(SURVIVOR_GRACE)).await.unwrap_or_default();
        let exit = Exit { pids: self.status.borrow().pids, leftovers, ..Exit::new(Cause::WorkerDied) };
        if let Err(error) = save_json(&self.dir.exit(), &exit) {
            tracing::warn!(%error, job = %self.record.id, "cannot record a worker's death");
        }
        exit
    }

    pub fn log(&self) -> PathBuf {
        self.dir.log()
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    pub fn exit(&self) -> Option<Exit> {
        self.status.borrow().exit.clone()
    }

    pub fn elapsed(&self) -> Duration {
        let until = self.exit().map_or_else(Timestamp::now, |exit| exit.ended);
        until.duration_since(self.record.started).unsigned_abs()
    }

    pub fn row(&self) -> Row {
        self.row_with(self.exit().as_ref())
    }

    fn row_with(&self, exit: Option<&Exit>) -> Row {
        let pids = exit.and_then(|exit| exit.pids).or(self.status.borrow().pids);
        Row {
            id: self.record.id.clone(),
            name: self.record.name.clone(),
            state: exit.map_or(State::Running, Exit::state),
            owner: self.record.owner.clone(),
            project: self.record.project.clone(),
            title: text::headline(self.record.title.as_ref().unwrap_or(&self.record.command), 200),
            started: self.record.started,
            ended: exit.map(|exit| exit.ended),
            detail: Detail::Job(JobDetail {
                log: self.log(),
                pid: pids.map(|pids| pids.shell),
                worker_pid: pids.map(|pids| pids.worker),
                code: exit.and_then(|exit| exit.code),
                signal: exit.and_then(|exit| exit.signal.clone()),
                service: self.record.role == Role::Service,
            }),
        }
    }

    async fn until<T>(&self, found: impl Fn(&Status) -> Option<T>) -> T {
        let mut status = self.status.subscribe();
        loop {
            if let Some(found) = found(&status.borrow_and_update()) {
                return found;
            }
            status.changed().await.expect("the job holds the sender");
        }
    }

    pub async fn started(&self) {
        self.until(|status| (status.pids.is_some() || status.exit.is_some()).then_some(())).await;
    }

    pub async fn ended(&self) -> Exit {
        self.until(|status| status.exit.clone()).await
    }

    /// The screen, the next time that the job sits at a prompt which its owner has not seen.
    pub async fn next_prompt(&self) -> String {
        loop {
            let screen = self.until(|status| status.prompt.clone()).await;
            self.status.send_modify(|status| status.prompt = None);
            if *self.seen.lock() < Some(screen.written) {
                return screen.text;
            }
        }
    }

    /// Notes that the owner has been shown the output so far.
    pub async fn mark_seen(&self) {
        *self.seen.lock() = self.await_output(0).await.map(|extent| extent.written);
    }

    /// Returns once every process of the job is gone.
    pub async fn kill(&self) -> Exit {
        self.kill_wanted.notify_one();
        self.ended().await
    }

    /// Types `text` and then the named keys. Returns how much had been written before.
    pub async fn type_in(&self, text: String, keys: Vec<String>) -> Result<u64> {
        for key in &keys {
            keys::encode(key, false)?;
        }
        let Some(WorkerReply::Extent(before)) =
            self.ask(WorkerRequest::Type { text: text.clone(), keys }).await
        else {
            bail!("job {} has ended", self.record.id);
        };
        *self.last_typed.lock() = (before.written, if self.record.pty { text } else { String::new() });
        Ok(before.written)
    }

    /// Waits until the job has written `bytes` in all. `None` if it ends first.
    pub async fn await_output(&self, bytes: u64) -> Option<Extent> {
        match self.ask(WorkerRequest::Await(bytes)).await? {
            WorkerReply::Extent(extent) => Some(extent),
            _ => None,
        }
    }

    /// Waits for `pattern` in the output since the last input. `None` if the job ends without it.
    pub async fn expect(&self, pattern: Regex) -> Result<Option<String>> {
        let (position, echo) = self.last_typed.lock().clone();
        let mut scanner = Scanner::new(pattern, position, echo);
        loop {
            let extent = self.await_output(scanner.position() + 1).await;
            let dropped = match extent {
                Some(extent) => extent.dropped,
                None => self.ended().await.dropped,
            };
            let log = self.log();
            let found;
            (found, scanner) =
                spawn_blocking(move || scanner.advance(&log, dropped).map(|found| (found, scanner)))
                    .await??;
            if found.is_some() || extent.is_none() {
                return Ok(found);
            }
        }
    }

    pub async fn screen(&self) -> Result<String> {
        if !self.record.pty {
            return Ok(text::tail(&log::tail(&self.log())?.text, 4000).to_owned());
        }
        if let Some(WorkerReply::Screen(screen)) = self.ask(WorkerRequest::Look).await {
            return Ok(screen.text);
        }
        let mut parser = new_parser(SCREEN, ());
        parser.process(&log::raw_tail(&self.log())?.0);
        Ok(parser.screen().contents())
    }

    /// `None` if the job has ended.
    async fn ask(&self, order: WorkerRequest) -> Option<WorkerReply> {
        tokio::select! {
            biased;
            report = async { WorkerConnection::open(&self.socket, &order).await.ok()?.next().await } => report,
            _ = self.ended() => None,
        }
    }
}
