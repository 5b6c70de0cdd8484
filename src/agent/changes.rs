//! An agent's record of changes to files. `review` makes and uses it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use super::Agent;
use crate::{
    id::{EntryId, Kind},
    journal::{Body, Cause, Change, Entry, LineCount, Role, Spending, Tally},
};

/// When one of an agent's own jobs ran.
pub struct JobTimes {
    /// The start of its first line.
    pub command: String,
    pub started: Timestamp,
    /// When the call that started it returned.
    pub awaited_until: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

impl Agent {
    pub fn job_times(&self) -> Vec<JobTimes> {
        let (core, mut jobs, mut calls) = (self.core.lock(), BTreeMap::new(), HashMap::new());
        for entry in core.journal.entries() {
            match &entry.body {
                Body::WorkStarted { work } if work.id.kind() == Kind::Job && work.role != Role::Shared => {
                    // A rerun starts after its call has returned.
                    let is_first =
                        work.call.as_ref().is_some_and(|call| calls.insert(call, entry.id).is_none());
                    let (started, awaited_until) = (entry.at, (!is_first).then_some(entry.at));
                    jobs.insert(
                        entry.id,
                        JobTimes { command: work.title.clone(), started, awaited_until, ended: None },
                    );
                }
                Body::ToolResult { call, .. } => {
                    if let Some(job) = calls.get(call).and_then(|started| jobs.get_mut(started)) {
                        job.awaited_until.get_or_insert(entry.at);
                    }
                }
                Body::WorkUpdate { work, update } if update.outcome.is_some() => {
                    jobs.entry(*work).and_modify(|job| job.ended = Some(entry.at));
                }
                _ => {}
            }
        }
        jobs.into_values().collect()
    }

    pub fn is_in_turn(&self) -> bool {
        self.core.lock().loop_stop.is_some()
    }

    /// Whether the agent owns running work other than services.
    pub fn has_tasks(&self) -> bool {
        self.core.lock().ledger.holds_up_done()
    }

    /// The message that began the last turn on the conversation's branch. A steering message begins none.
    pub fn turn_start(&self) -> Option<EntryId> {
        let core = self.core.lock();
        let mut ids = core.journal.branch().into_iter().map(|entry| entry.id);
        ids.rfind(|id| core.turn_starts.contains(id))
    }

    /// The start of the turn that has just ended. `None` for a child, and if the turn goes on once its work
    /// ends, a steering message is read, or the next host takes over.
    pub fn turn_to_tally(&self) -> Option<EntryId> {
        let core = self.core.lock();
        let has_more = core.ledger.holds_up_done() || core.ledger.wakes() || core.newest_steer().is_some();
        let goes_on = core.halt.is_none() && (has_more || self.agents.suspending.is_cancelled());
        drop(core);
        (self.parent.is_none() && !goes_on).then(|| self.turn_start()).flatten()
    }

    /// A turn that was stopped or has failed says so itself, and gets a tally only if it changed files.
    pub fn record_tally(self: &Arc<Self>, start: EntryId, files: usize, lines: Option<LineCount>) {
        self.update(|core| {
            if files == 0 && (core.owes_reply || core.halt.is_some()) {
                return;
            }
            let (mut cost, mut began) = (0.0, Timestamp::now());
            for entry in core.journal.entries().iter().rev().take_while(|entry| entry.id >= start) {
                began = entry.at;
                if let Body::Budget {
                    spending: Spending::Request { cost: more } | Spending::Discarded { cost: more },
                } = entry.body
                {
                    cost += more;
                }
            }
            let seconds = Timestamp::now().duration_since(began).as_secs_f64();
            core.record(Body::Tally(Tally { files, lines, seconds, cost }));
        });
    }

    /// The messages that began turns, and the `Changed` entries, oldest first. They come from all branches,
    /// because the branches share the files.
    pub fn turns_and_changes(&self) -> Vec<Arc<Entry>> {
        let core = self.core.lock();
        let is_wanted = |entry: &Entry| {
            matches!(entry.body, Body::Changed { .. }) || core.turn_starts.contains(&entry.id)
        };
        core.journal.entries().iter().filter(|entry| is_wanted(entry)).cloned().collect()
    }

    pub fn record_changes(self: &Arc<Self>, cause: Cause, head: Option<String>, changes: Vec<Change>) {
        self.update(|core| core.record(Body::Changed { cause, head, changes }));
    }

    /// Writes the entries that a full disk has left in memory.
    pub fn flush_journal(&self) -> anyhow::Result<()> {
        self.core.lock().journal.flush()
    }

    /// Shows what the agent is waiting for, until it is called with `None`.
    pub fn show_progress(self: &Arc<Self>, progress: Option<String>) {
        self.update(|core| core.progress = progress);
    }
}
