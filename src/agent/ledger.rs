//! The work that an agent has running, and the updates that its model has yet to be told.
//!
//! An update leaves the [`Ledger`] only when a `Notice` or a `ToolResult` in the journal lists it as `told`.
//! Replaying the journal therefore rebuilds the same ledger, and the model hears each update once, even
//! across a restart of the host.

use std::collections::{BTreeMap, HashMap};

use tokio_util::sync::CancellationToken;

use crate::{
    id::{EntryId, Id},
    journal::{Role, Usage, Work, WorkUpdate},
};

#[derive(Default)]
pub struct Ledger {
    /// Keyed by the `WorkStarted` entry.
    running: BTreeMap<EntryId, Running>,
    /// Keyed by the `WorkUpdate` or `ModelNote` entry.
    pending: BTreeMap<EntryId, PendingUpdate>,
    /// Each child's latest total, so that no token is counted twice.
    usage: HashMap<Id, Usage>,
}

pub struct Running {
    pub work: Work,
    pub kill: CancellationToken,
    /// True if the work's ending is expected, and so does not wake the owner.
    pub quiet: bool,
}

struct PendingUpdate {
    /// The work that the update is about, or `None` for a model note.
    about: Option<Id>,
    is_ending: bool,
    wakes: bool,
    /// True if a running tool call will include the update in its result.
    reserved: bool,
}

impl Ledger {
    pub fn started(&mut self, entry: EntryId, work: &Work) {
        let quiet = work.role == Role::Shared || work.is_private;
        self.running.insert(entry, Running { work: work.clone(), kill: CancellationToken::new(), quiet });
    }

    pub fn updated(&mut self, entry: EntryId, work: EntryId, update: &WorkUpdate) {
        let Some(running) = self.running.get(&work) else { return };
        let (about, is_private) = (running.work.id.clone(), running.work.is_private);
        // An earlier update about a prompt is obsolete, because the job has moved on since.
        self.pending.retain(|_, pending| pending.is_ending || pending.about.as_ref() != Some(&about));
        if let Some(outcome) = &update.outcome {
            self.running.remove(&work);
            if outcome.usage.tokens() > 0 {
                self.usage.insert(about.clone(), outcome.usage);
            }
        }
        if is_private {
            return;
        }
        self.pending.insert(
            entry,
            PendingUpdate {
                about: Some(about),
                is_ending: update.outcome.is_some(),
                wakes: update.wakes,
                reserved: false,
            },
        );
    }

    pub fn model_note_added(&mut self, entry: EntryId) {
        self.pending
            .insert(entry, PendingUpdate { about: None, is_ending: false, wakes: false, reserved: false });
    }

    pub fn told(&mut self, entries: &[EntryId]) {
        for entry in entries {
            self.pending.remove(entry);
        }
    }

    pub fn untold(&self) -> impl Iterator<Item = EntryId> {
        self.pending.keys().copied()
    }

    pub fn untold_about(&self, id: &Id) -> impl Iterator<Item = EntryId> {
        self.pending
            .iter()
            .filter(move |(_, pending)| pending.about.as_ref() == Some(id) && !pending.reserved)
            .map(|(entry, _)| *entry)
    }

    /// Keeps the other calls of a batch from including the same update in their results.
    pub fn reserve(&mut self, entry: EntryId) {
        if let Some(pending) = self.pending.get_mut(&entry) {
            pending.reserved = true;
        }
    }

    pub fn wakes(&self) -> bool {
        self.pending.values().any(|pending| pending.wakes)
    }

    pub fn holds_up_done(&self) -> bool {
        self.running().any(|work| work.role == Role::Task)
    }

    pub fn running(&self) -> impl Iterator<Item = &Work> {
        self.running.values().map(|running| &running.work)
    }

    /// The running work whose end the model will be told.
    pub fn reported(&self) -> impl Iterator<Item = &Work> {
        self.running().filter(|work| !work.is_private)
    }

    pub fn get(&self, entry: EntryId) -> Option<&Running> {
        self.running.get(&entry)
    }

    pub fn find(&self, id: &Id) -> Option<(EntryId, &Running)> {
        self.running
            .iter()
            .find(|(_, running)| running.work.id == *id)
            .map(|(entry, running)| (*entry, running))
    }

    pub fn end_quietly(&mut self, unwanted: impl Fn(&Work) -> bool) {
        for running in self.running.values_mut().filter(|running| unwanted(&running.work)) {
            running.quiet = true;
            running.kill.cancel();
        }
    }

    pub fn is_ending_work(&self) -> bool {
        self.running.values().any(|running| running.kill.is_cancelled())
    }

    pub fn children_usage(&self) -> impl Iterator<Item = Usage> {
        self.usage.values().copied()
    }
}
