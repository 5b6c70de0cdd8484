//! Waiting for a server's answer. A request that takes a while becomes the agent's own work, and is listed,
//! killed and sent to the background as a command is.

use std::{collections::VecDeque, convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use jiff::Timestamp;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{Asker, mask};
use crate::{
    agent::{Call, WorkHandle},
    id::{Id, Kind},
    journal::{Outcome, Role, State, ToolOutput, Work, WorkUpdate},
    mcp::Contents,
    rpc::{Detail, JobDetail, Row},
    secrets::Mask,
    storage, text,
    tools::{ToolServices, outputs::Outputs},
};

/// A request that is answered within this time leaves no trace in the lists of work.
const QUICK: Duration = Duration::from_secs(1);
const LOG_INTERVAL: Duration = Duration::from_millis(100);
const CANCELLED: &str = "The server was told to stop, but may have done part or all of it.";

struct SlowCall {
    handle: WorkHandle,
    started: Timestamp,
    log: PathBuf,
}

/// `name` is what the lists of work call the request.
pub async fn follow<F>(
    name: &str,
    call: &Call,
    services: &Arc<ToolServices>,
    request: impl FnOnce(Asker) -> F,
) -> Result<ToolOutput>
where
    F: Future<Output = Contents> + Send + 'static,
{
    let (asker, outputs, started) =
        (Asker::new(Some(call.agent.clone())), Outputs::of(call), Timestamp::now());
    let (progress, request) = (asker.progress.subscribe(), request(asker));
    let mut request = Box::pin({
        let (call, services) = (call.clone(), services.clone());
        async move {
            let contents = request.await;
            Contents { text: mask(&call, &services).await.apply(contents.text), ..contents }
        }
    });
    let inline = call.agent_env.config.jobs.inline.0;
    tokio::select! {
        biased;
        contents = &mut request => return Ok(outputs.with_image(contents).await),
        () = call.stop.cancelled() => bail!("The user stopped the turn. {CANCELLED}"),
        () = sleep(QUICK.min(inline)) => {}
    }

    let progress_mask = mask(call, services).await;
    let slow = SlowCall::begin(name, call, &outputs, started)?;
    let (id, kill, log) = (slow.handle.work.id.clone(), slow.handle.kill.clone(), slow.log.clone());
    let mut request = Box::pin(kill.clone().run_until_cancelled_owned(async move {
        tokio::select! {
            contents = request => contents,
            never = write_progress(progress, progress_mask, log) => match never {},
        }
    }));
    let ended = tokio::select! {
        biased;
        contents = &mut request => Some(contents),
        () = call.stop.cancelled() => Some(None),
        _ = timeout(inline.saturating_sub(QUICK), call.interrupted()) => None,
    };
    let Some(contents) = ended else {
        let label = slow.label();
        tokio::spawn(
            async move { slow.end(request.await.map(|contents| outputs.as_text(contents)).as_ref()) },
        );
        return Ok(ToolOutput::text(format!(
            "{label} goes on in the background, and a notice will bring its result. Do not poll, or call it again."
        )));
    };
    let output = match contents {
        Some(contents) => Some(outputs.with_image(contents).await),
        None => None,
    };
    slow.end(output.as_ref());
    let told = WorkUpdate::join(&call.take_updates(&id));
    Ok(output.unwrap_or_else(|| ToolOutput::error(told)))
}

async fn write_progress(
    mut progress: watch::Receiver<VecDeque<String>>,
    mask: Arc<Mask>,
    log: PathBuf,
) -> Infallible {
    while progress.changed().await.is_ok() {
        let lines: String = progress.borrow_and_update().iter().flat_map(|line| [line, "\n"]).collect();
        // The call matters more than the display of its progress.
        let _ = storage::save(&log, mask.apply(lines).as_bytes());
        sleep(LOG_INTERVAL).await;
    }
    std::future::pending().await
}

impl SlowCall {
    fn begin(name: &str, call: &Call, outputs: &Outputs, started: Timestamp) -> Result<Self> {
        let id = Id::random(Kind::Function);
        let log = outputs.log(&id);
        let _ = outputs.prepare().and_then(|()| storage::save(&log, b""));
        let handle = call.agent.own(Work {
            id,
            name: text::headline(name, 60),
            title: text::headline(&format!("mcp {}", call.plan.title), 200),
            role: Role::Task,
            call: Some(call.id.clone()),
            task_bound: call.agent.settings().task_bound,
            is_private: false,
        })?;
        let slow = Self { handle, started, log };
        slow.publish(State::Running, None);
        Ok(slow)
    }

    fn label(&self) -> String {
        format!("MCP call \"{}\" ({})", self.handle.work.name, self.handle.work.id)
    }

    /// With no output, the call was killed.
    fn end(self, output: Option<&ToolOutput>) {
        let (state, how) = match output {
            Some(output) if output.is_error => (State::Failed, "failed"),
            Some(_) => (State::Done, "ended"),
            None => (State::Killed, "was killed"),
        };
        let succeeded = state == State::Done;
        self.publish(if succeeded { State::Exited } else { state }, succeeded.then_some(0));
        let elapsed = Timestamp::now().duration_since(self.started).unsigned_abs();
        self.handle.report(WorkUpdate {
            status: format!("{} {how} after {}\n", self.label(), text::duration(elapsed)),
            body: output.map_or(CANCELLED, |output| &output.text).to_owned(),
            outcome: Some(Outcome::new(state, elapsed.as_secs_f64())),
            wakes: true,
            ..WorkUpdate::default()
        });
    }

    /// The row is a job's, so that every client shows the call with no case of its own.
    fn publish(&self, state: State, code: Option<i32>) {
        let (Work { id, name, title, .. }, owner) = (self.handle.work.clone(), self.handle.owner());
        let log = self.log.clone();
        self.handle.publish(Row {
            id,
            name,
            state,
            owner: Some(owner.id().clone()),
            project: owner.header.project.clone(),
            title,
            started: self.started,
            ended: state.is_over().then(Timestamp::now),
            detail: Detail::Job(JobDetail {
                log,
                pid: None,
                worker_pid: None,
                code,
                signal: None,
                service: false,
                is_unlisted: false,
            }),
        });
    }
}
