//! Tells each project's tracker when calls, jobs and the user's git commands begin and end.

use std::{
    path::Path,
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    Reviews,
    tracker::{Activity, Tracker},
    warn_of,
};
use crate::{
    agent::{Agent, Call, Effect, Hook, HookEvent, Tool},
    id::Kind,
    journal::{Role, ToolOutput, Work},
};

/// How long a call waits for a scan before it shows progress, and lets a message interrupt it.
const PATIENCE: Duration = Duration::from_millis(300);

#[async_trait]
impl Hook for Reviews {
    async fn before_call(&self, _: &dyn Tool, _: &Value, call: &Call) -> Result<()> {
        let Some(activity) = activity_of(call) else { return Ok(()) };
        let (root, tracker) = (call.agent.root(), self.tracker(&call.agent));
        let scanning = async {
            // The lock is asked for in this task, so that a reply's calls get it in their order.
            let (mut held, root) = (tracker.hold(Some(&root)).await, root.clone());
            let scan = async move {
                if held.project.is_scanned() {
                    warn_of(&root, held.scan().await);
                }
                held
            };
            tokio::spawn(scan).await
        };
        let Some(Ok(mut held)) = wait_for(scanning, &tracker, call).await else {
            bail!("Not run: the call was interrupted while the project's files were being checkpointed.")
        };
        if held.project.is_scanned() {
            held.mention_too_large(&root);
            tracker.activities.begin(activity);
        }
        Ok(())
    }

    async fn after_call(&self, _: &dyn Tool, _: &Value, _: &mut ToolOutput, call: &Call) {
        if let Some(activity) = activity_of(call) {
            let tracker = self.tracker(&call.agent);
            let ending = tokio::spawn(end(tracker.clone(), move |other| *other == activity));
            wait_for(ending, &tracker, call).await;
        }
    }

    /// A call that is stopped or blocked after `before_call` gets no `after_call`.
    async fn after_turn(&self, agent: &Arc<Agent>, stop: &CancellationToken) {
        let id = agent.id().clone();
        let ending =
            end(self.tracker(agent), move |it| matches!(it, Activity::Call { owner, .. } if *owner == id));
        stop.run_until_cancelled(tokio::spawn(ending)).await;
        self.tally(agent).await;
        self.pack_later(agent);
    }

    fn observe(&self, agent: &Arc<Agent>, event: &HookEvent) {
        match event {
            HookEvent::WorkStarted(work) if work.id.kind() != Kind::Agent => self.work_started(agent, work),
            HookEvent::WorkEnded(work, _) => {
                let tracker = self.tracker(agent);
                let is_watched = tracker.activities.any(|it| it.work().is_some_and(|(_, id)| *id == work.id));
                let is_awaited = tracker.activities.any(|it| {
                    matches!(it, Activity::Call { owner, call, .. } if owner == agent.id() && work.call.as_ref() == Some(call))
                });
                for other in self.overlapping(&tracker.top).into_iter().filter(|_| is_watched) {
                    tokio::spawn(async move { other.hold(None).await.catch_up().await });
                }
                // The call that waits for the work will scan when it ends.
                if is_watched && !is_awaited {
                    let root = agent.root();
                    tokio::spawn(async move { tracker.hold(Some(&root)).await.catch_up().await });
                }
            }
            _ => {}
        }
    }

    async fn release(&self, agent: &Arc<Agent>) {
        let is_neighbour =
            |other: &Arc<Agent>| other.header.project == agent.header.project && other.id() != agent.id();
        if !agent.agents().loaded().iter().any(is_neighbour) {
            let mut held = self.hold(agent).await;
            if !held.tracker.activities.concern_an_agent() {
                held.forget();
            }
        }
    }
}

impl Reviews {
    /// Runs a git command of the user's in `dir`, so that no agent takes what it changes for its own.
    pub async fn as_user<T>(&self, dir: &Path, command: impl Future<Output = T>) -> T {
        let activity = Activity::Git(self.next_git_command.fetch_add(1, Ordering::Relaxed));
        let (trackers, mut holds) = (self.trackers_of(dir), Vec::new());
        // The guard also ends the activity if the client goes, and this future is dropped.
        let finished = CancellationToken::new();
        let _guard = finished.clone().drop_guard();
        for tracker in trackers {
            let mut held = tracker.hold(None).await;
            // A scan waits for editors, so it must not run in the task that reads an editor's messages.
            tokio::task::yield_now().await;
            held.catch_up().await;
            tracker.activities.begin(activity.clone());
            holds.push(held);
            let (activity, finished) = (activity.clone(), finished.clone());
            tokio::spawn(async move {
                finished.cancelled().await;
                end(tracker, move |other| *other == activity).await;
            });
        }
        drop(holds);
        command.await
    }

    /// Watches work that a watched call started, or that runs such work again.
    fn work_started(&self, agent: &Arc<Agent>, work: &Work) {
        let (activities, id) = (&self.tracker(agent).activities, agent.id());
        let has_watched_start = |activity: &Activity| match activity {
            Activity::Call { owner, call, .. } => {
                owner == id && work.call.as_ref().is_none_or(|it| it == call)
            }
            Activity::Background { owner, call, .. } => {
                owner == id && (work.call.is_none() || work.call == *call)
            }
            _ => false,
        };
        let (owner, call) = (id.clone(), work.call.clone());
        if work.role == Role::Shared {
            activities.begin(Activity::Foreign { owner, work: work.id.clone() });
        } else if activities.any(has_watched_start) {
            for other in self.overlapping(&agent.root().header.project) {
                other.activities.begin(Activity::Foreign { owner: id.clone(), work: work.id.clone() });
            }
            activities.begin(Activity::Background {
                root: agent.root().id().clone(),
                owner,
                call,
                work: work.id.clone(),
            });
        }
    }
}

/// `None` if the call can change no file of the project unseen. File tools record their own changes.
fn activity_of(call: &Call) -> Option<Activity> {
    let Call { plan, agent, id, .. } = call;
    if agent.header.worktree().is_some() || !plan.effects.iter().any(Effect::may_change_files_unseen) {
        return None;
    }
    let is_inline =
        !plan.effects.iter().any(|effect| matches!(effect, Effect::Command { in_background: true, .. }));
    Some(Activity::Call {
        root: agent.root().id().clone(),
        owner: agent.id().clone(),
        call: id.clone(),
        is_inline,
    })
}

/// Records what the chosen activities changed, and ends them.
async fn end(tracker: Arc<Tracker>, is_chosen: impl Fn(&Activity) -> bool) {
    if tracker.activities.any(&is_chosen) {
        let mut held = tracker.hold(None).await;
        held.catch_up().await;
        tracker.activities.end(is_chosen);
    }
}

/// Waits for a scan, and shows its progress if it is slow. Returns `None` if the call is stopped or
/// interrupted first, and the scan then goes on in the background.
async fn wait_for<T>(scan: impl Future<Output = T>, tracker: &Tracker, call: &Call) -> Option<T> {
    let mut scan = pin!(scan);
    let mut interrupted = pin!(async { tokio::join!(sleep(PATIENCE), call.interrupted()) });
    let mut is_shown = false;
    let result = loop {
        tokio::select! {
            biased;
            result = &mut scan => break Some(result),
            () = call.stop.cancelled() => break None,
            _ = &mut interrupted => break None,
            () = sleep(PATIENCE) => {
                is_shown = true;
                call.agent.show_progress(Some(format!("Checkpointing: {} files", tracker.files_listed())));
            }
        }
    };
    if is_shown {
        call.agent.show_progress(None);
    }
    result
}
