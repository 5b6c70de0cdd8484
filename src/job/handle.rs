//! The host's view of one job.

use std::{
    fs, future,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use regex::Regex;
use tokio::{
    sync::{Notify, watch},
    task::spawn_blocking,
    time::timeout,
};

use super::{
    SCREEN,
    control::{Extent, Screen, WorkerConnection, WorkerReply, WorkerRequest},
    keys,
    lines::{Lines, Position},
    log,
    log::Scanner,
    processes::{Processes, resume_worker},
    record::{Cause, Exit, FORMAT, JobDir, Pids, Record},
    retry,
    worker::new_parser,
};
use crate::{
    journal::{Role, State},
    rpc::{Detail, Event, JobDetail, Observer, Row},
    sandbox::Destination,
    secrets::Mask,
    storage::save_json,
    text,
};

/// How long the processes of a dead worker get between SIGTERM and SIGKILL.
const SURVIVOR_GRACE: Duration = Duration::from_millis(200);
/// How long a worker may take over a request before the host looks whether it has been stopped.
const RESUME_AFTER: Duration = Duration::from_secs(1);

pub struct Job {
    pub record: Record,
    dir: JobDir,
    socket: PathBuf,
    status: watch::Sender<Status>,
    /// Tells [`Job::listen`] to send `Kill` on its open connection, which works even if the socket's file has
    /// been deleted.
    kill_requested: Notify,
    /// How many bytes the job had written when text was last typed into it, and the typed text.
    last_typed: Mutex<(u64, String)>,
    /// How many bytes the job had written when its owner last saw the screen.
    seen: Mutex<Option<u64>>,
    /// The end of the output that the owner has been shown. A new host starts afresh, and so may repeat some.
    shown_until: Mutex<Position>,
}

#[derive(Default)]
struct Status {
    pids: Option<Pids>,
    prompt: Option<Screen>,
    connecting: Option<Destination>,
    exit: Option<Exit>,
    refusal: Option<String>,
    is_killed_by_user: bool,
}

impl Job {
    pub(super) fn new(record: Record, dir: JobDir, socket: PathBuf, exit: Option<Exit>) -> Arc<Self> {
        let status = Status { pids: exit.as_ref().and_then(|exit| exit.pids), exit, ..Status::default() };
        Arc::new(Self {
            record,
            dir,
            socket,
            status: watch::Sender::new(status),
            kill_requested: Notify::new(),
            last_typed: Mutex::default(),
            seen: Mutex::default(),
            shown_until: Mutex::default(),
        })
    }

    /// Follows the worker until the job ends, and then publishes the ending.
    pub(super) async fn follow(self: Arc<Self>, observer: Arc<dyn Observer>) {
        match self.await_exit(observer.as_ref()).await {
            Ok(exit) => {
                self.remove_socket_if_recorded();
                self.publish_exit(exit, observer.as_ref());
            }
            Err(error) => {
                // The owner must not wait for an ending that this host cannot read, so the job ends here
                // with the reason. That ending is never saved: a newer host will find the real one.
                let reason = format!("{error:#}");
                tracing::warn!(job = %self.record.id, "{reason}");
                let exit = Exit::new(Cause::Unknown(reason.clone()));
                self.status.send_modify(|status| status.refusal = Some(reason));
                self.publish_exit(exit, observer.as_ref());
                // The supervisor remembers a job, and so its refusal, only while a task holds the job.
                future::pending().await
            }
        }
    }

    /// Returns how the job ended. Fails if the worker or its exit record comes from a newer rouse.
    async fn await_exit(&self, observer: &dyn Observer) -> Result<Exit> {
        if let Some(unsaved) = self.listen(observer).await? {
            return Ok(unsaved);
        }
        match retry::until_readable(|| self.dir.load_exit()).await? {
            Some(exit) => Ok(exit),
            None => Ok(self.record_worker_death().await),
        }
    }

    /// Handles the worker's replies. Returns `None` when the worker is done or gone, or the exit record if the worker
    /// reports that it cannot save the record.
    async fn listen(&self, observer: &dyn Observer) -> Result<Option<Exit>> {
        let Some(mut connection) = WorkerConnection::open(&self.socket, &WorkerRequest::Follow).await else {
            return Ok(None);
        };
        let mut is_version_known = false;
        loop {
            let reply = tokio::select! {
                reply = connection.next() => reply,
                () = self.kill_requested.notified(), if is_version_known => {
                    connection.send(&WorkerRequest::Kill).await;
                    continue;
                }
            };
            match reply {
                None => return Ok(None),
                Some(WorkerReply::Started { version, pids }) => {
                    ensure!(
                        version <= FORMAT,
                        "job {} was started by a newer rouse; update to open it",
                        self.record.id
                    );
                    is_version_known = true;
                    self.status.send_modify(|status| status.pids = Some(pids));
                    observer.publish(Event::Row { row: self.row() });
                }
                Some(WorkerReply::Prompt(screen)) => {
                    self.status.send_modify(|status| status.prompt = Some(screen));
                }
                Some(WorkerReply::Connecting(destination)) => {
                    self.status.send_modify(|status| status.connecting = destination);
                }
                Some(WorkerReply::Unsaved(exit)) => return Ok(Some(exit)),
                Some(WorkerReply::Screen(_) | WorkerReply::Draw(_) | WorkerReply::Extent(_)) => {}
            }
        }
    }

    fn publish_exit(&self, exit: Exit, observer: &dyn Observer) {
        observer.publish(Event::Row { row: self.row_with(Some(&exit)) });
        self.status.send_modify(|status| status.exit = Some(exit));
    }

    /// Removes the worker's socket, but only once `exit.json` says how the job ended.
    ///
    /// The next host finds unfinished jobs by their sockets, and may need to ask a worker that could not
    /// write the file how its job ended.
    pub(super) fn remove_socket_if_recorded(&self) {
        if let Ok(Some(_)) = self.dir.load_exit() {
            let _ = fs::remove_file(&self.socket);
        }
    }

    /// Why this host stopped following the job, if the job turned out to belong to a newer rouse.
    pub(super) fn refusal(&self) -> Option<String> {
        self.status.borrow().refusal.clone()
    }

    /// Ends the processes that a dead worker left running, and writes `exit.json` in the worker's place.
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
                is_unlisted: self.record.is_unlisted,
            }),
        }
    }

    async fn wait_for_status<T>(&self, select: impl Fn(&Status) -> Option<T>) -> T {
        let mut status = self.status.subscribe();
        loop {
            if let Some(found) = select(&status.borrow_and_update()) {
                return found;
            }
            status.changed().await.expect("the job holds the sender");
        }
    }

    pub async fn started(&self) {
        self.wait_for_status(|status| (status.pids.is_some() || status.exit.is_some()).then_some(())).await;
    }

    pub async fn ended(&self) -> Exit {
        self.wait_for_status(|status| status.exit.clone()).await
    }

    /// Waits until the job stops at a prompt that its owner has not seen, and returns the screen's text.
    pub async fn next_prompt(&self) -> String {
        loop {
            let screen = self.wait_for_status(|status| status.prompt.clone()).await;
            self.status.send_modify(|status| status.prompt = None);
            if *self.seen.lock() < Some(screen.written) {
                return screen.text;
            }
        }
    }

    /// Waits until a confined job wants to connect to something that its policy does not allow.
    pub async fn next_connection(&self) -> Destination {
        self.wait_for_status(|status| status.connecting.clone()).await
    }

    pub async fn decide(&self, destination: Destination, is_allowed: bool) {
        self.status.send_modify(|status| _ = status.connecting.take_if(|waiting| *waiting == destination));
        self.ask(WorkerRequest::Decide { destination, is_allowed }).await;
    }

    pub(super) fn shown_until(&self) -> Position {
        // A log shrinks when it reaches its limit.
        let size = self.log().metadata().map_or(0, |log| log.len());
        Some(*self.shown_until.lock()).filter(|shown| shown.bytes <= size).unwrap_or_default()
    }

    /// Notes that the owner has been shown the output before `position`, so that later reports leave that out.
    pub fn set_shown_until(&self, position: Position) {
        *self.shown_until.lock() = position;
    }

    /// How far the owner will have seen the output once it is shown `text`, such as a screen or a page. Output
    /// after a part that the owner has missed does not count.
    pub fn shown_with(&self, text: &str, mask: &Mask) -> Position {
        let start = self.shown_until();
        let lines = Lines::open(&self.log(), start, start.bytes + log::TAIL_WINDOW);
        lines.and_then(|lines| lines.skip_shown(text, mask)).unwrap_or(start)
    }

    /// Notes that the owner has seen the screen, and so needs no telling of a prompt on it.
    pub async fn mark_seen(&self) {
        *self.seen.lock() = self.resuming(self.await_output(0)).await.map(|extent| extent.written);
    }

    /// Whether a person is attached to the job.
    pub async fn is_attended(&self) -> bool {
        matches!(self.resuming(self.ask(WorkerRequest::Look)).await, Some(WorkerReply::Screen(screen)) if screen.is_attended)
    }

    /// Fails while a person is attached. The owner is then told of any prompt that the person leaves unanswered.
    pub async fn give_way_to_user(&self) -> Result<()> {
        if !self.is_attended().await {
            return Ok(());
        }
        *self.seen.lock() = None;
        WorkerConnection::open(&self.socket, &WorkerRequest::Remind).await;
        bail!(
            "Not sent: the user is attached to job {}, and may be typing. Leave it running, and to them. You will \
             be told when it ends, or if they leave it at a prompt.",
            self.record.id
        )
    }

    /// Notes that the kill which follows is the user's, for the owner to be told.
    pub fn blame_user(&self) {
        self.status.send_modify(|status| status.is_killed_by_user = status.exit.is_none());
    }

    pub fn is_killed_by_user(&self) -> bool {
        self.status.borrow().is_killed_by_user
    }

    /// Returns once every process of the job is gone.
    pub async fn kill(&self) -> Exit {
        self.kill_requested.notify_one();
        self.resuming(self.ended()).await
    }

    /// Waits for something that a running worker does promptly, and that a stopped one would never do.
    async fn resuming<T>(&self, reply: impl Future<Output = T>) -> T {
        let mut reply = pin!(reply);
        loop {
            if let Ok(reply) = timeout(RESUME_AFTER, &mut reply).await {
                return reply;
            }
            let dir = self.dir.clone();
            spawn_blocking(move || resume_worker(&dir));
        }
    }

    /// Types `text` and then the named keys. Returns how many bytes the job had written before the input.
    pub async fn type_in(&self, text: String, keys: Vec<String>) -> Result<u64> {
        let mut input = text.clone();
        for key in &keys {
            input += &keys::encode(key, false)?;
        }
        ensure!(
            !self.record.empty_input || input == "\x03" || self.exit().is_some(),
            "job {} has an empty standard input, and takes only C-c; to type into a command, run it with `pty: true`",
            self.record.id
        );
        let Some(WorkerReply::Extent(before)) =
            self.resuming(self.ask(WorkerRequest::Type { text: text.clone(), keys })).await
        else {
            bail!("job {} has ended", self.record.id);
        };
        *self.last_typed.lock() = (before.written, if self.record.pty { text } else { String::new() });
        Ok(before.written)
    }

    /// Adds `text` to the job's standard input as it is. A job that has ended takes no notice.
    pub async fn write(&self, text: String) {
        self.resuming(self.ask(WorkerRequest::Write(text))).await;
    }

    pub async fn close_input(&self) {
        self.resuming(self.ask(WorkerRequest::CloseInput)).await;
    }

    /// Waits until the job has written `bytes` in total. Returns `None` if the job ends first.
    pub async fn await_output(&self, bytes: u64) -> Option<Extent> {
        match self.ask(WorkerRequest::Await(bytes)).await? {
            WorkerReply::Extent(extent) => Some(extent),
            _ => None,
        }
    }

    /// Waits for `pattern` in the output since the last input, and returns the output around the match.
    /// Returns `None` if the job ends without a match.
    pub async fn expect(&self, pattern: Regex, mask: Arc<Mask>) -> Result<Option<String>> {
        let (position, echo) = self.last_typed.lock().clone();
        let mut scanner = Scanner::new(pattern, mask, position, echo);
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

    /// The text on the job's terminal. After the job has ended, the screen is rebuilt from the end of the
    /// log.
    pub async fn screen(&self, mask: &Mask) -> Result<String> {
        if !self.record.pty {
            return Ok(text::tail(&mask.apply(log::tail(&self.log())?.text), 4000).to_owned());
        }
        if let Some(WorkerReply::Screen(screen)) = self.resuming(self.ask(WorkerRequest::Look)).await {
            return Ok(mask.apply(screen.text));
        }
        let mut parser = new_parser(SCREEN, ());
        parser.process(&log::raw_tail(&self.log(), 0, log::TAIL_WINDOW)?.0);
        Ok(mask.apply(parser.screen().contents()))
    }

    /// Sends one request on a new connection, and returns the reply, or `None` if the job has ended.
    async fn ask(&self, request: WorkerRequest) -> Option<WorkerReply> {
        // Waiting for `Started` keeps requests from a worker whose version has not been checked.
        self.started().await;
        if self.exit().is_some() {
            return None;
        }
        tokio::select! {
            biased;
            reply = async { WorkerConnection::open(&self.socket, &request).await?.next().await } => reply,
            _ = self.ended() => None,
        }
    }
}
