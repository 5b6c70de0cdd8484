//! The timers that an agent or its user may be waiting for. They are journalled, so that none is lost in silence.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::{
    id::EntryId,
    journal::{Body, Timer},
};

/// Keeps its agent in memory. Dropping it journals nothing, as happens when the host exits, and the next host
/// then reports the loss.
pub struct PendingTimer {
    agent: Arc<Agent>,
    entry: EntryId,
    /// Cancelled when the user ends the agent's work.
    pub stop: CancellationToken,
}

impl Agent {
    pub fn set_timer(self: &Arc<Self>, timer: Timer) -> Result<PendingTimer> {
        self.update(|core| {
            let entry = core.commit(Body::TimerSet(timer))?;
            Ok(PendingTimer { agent: self.clone(), entry, stop: core.timers[&entry].clone() })
        })
    }

    /// Call this only on an agent that has just been loaded, which can have no timer running.
    pub(super) fn report_lost_timers(self: &Arc<Self>) {
        let timers = self.core.lock().timers.clone();
        for (entry, stop) in timers {
            PendingTimer { agent: self.clone(), entry, stop }.report_lost("the host exited");
        }
    }
}

impl PendingTimer {
    pub fn end(self) {
        self.agent.update(|core| core.record(Body::TimerEnded { timer: self.entry }));
    }

    /// Tells the user and the model that the timer will not fire. An exiting host leaves that to its successor.
    pub fn report_lost(self, why: &str) {
        let agent = self.agent.clone();
        let entry = agent.core.lock().journal.get(self.entry).cloned();
        let Some(Body::TimerSet(timer)) = entry.as_ref().map(|entry| &entry.body) else { return };
        if agent.agents.suspending.is_cancelled() {
            return;
        }
        let Timer { extension, schedule, is_awaited, command } = timer;
        if let Some(name) = command {
            agent.update(|core| core.record(Body::Warning { text: format!("/{name}: {why} while it ran") }));
            return self.end();
        }
        let text = format!(
            "A timer of the extension {extension}, set to fire {schedule}, was lost, because {why}. Whatever it \
             was to do or tell will not come."
        );
        agent.update(|core| core.record(Body::Warning { text: text.clone() }));
        match agent.hear_from(extension, text, *is_awaited) {
            Ok(()) => self.end(),
            Err(error) => tracing::warn!(agent = %agent.id(), "cannot report a lost timer: {error:#}"),
        }
    }
}
