//! What an agent owns, and what it has yet to be told.
//!
//! News leaves the ledger only when a journal entry says that it was told, so each is told exactly once.

use std::collections::{BTreeMap, HashMap};

use tokio_util::sync::CancellationToken;

use crate::{
    id::{EntryId, Id},
    journal::{Role, Usage, Work, WorkUpdate},
};

#[derive(Default)]
pub struct Ledger {
    /// By the entry that started it.
    running: BTreeMap<EntryId, Running>,
    /// By the entry that holds the news.
    untold: BTreeMap<EntryId, Untold>,
    /// Each child's latest total, so that no token is counted twice.
    usage: HashMap<Id, Usage>,
}

pub struct Running {
    pub work: Work,
    pub kill: CancellationToken,
    /// Whether its ending is expected, and so wakes nobody.
    pub quiet: bool,
}

struct Untold {
    /// The work; a remark is about none.
    about: Option<Id>,
    is_ending: bool,
    wakes: bool,
    /// A tool call is about to tell it.
    taken: bool,
}

impl Ledger {
    pub fn started(&mut self, entry: EntryId, work: &Work) {
        let quiet = work.role == Role::Shared;
        self.running.insert(entry, Running { work: work.clone(), kill: CancellationToken::new(), quiet });
    }

    pub fn updated(&mut self, entry: EntryId, work: EntryId, update: &WorkUpdate) {
        let Some(about) = self.running.get(&work).map(|running| running.work.id.clone()) else { return };
        // A prompt that the job has left behind is no longer news.
        self.untold.retain(|_, untold| untold.is_ending || untold.about.as_ref() != Some(&about));
        if let Some(outcome) = &update.outcome {
            self.running.remove(&work);
            if outcome.usage.tokens() > 0 {
                self.usage.insert(about.clone(), outcome.usage);
            }
        }
        self.untold.insert(
            entry,
            Untold {
                about: Some(about),
                is_ending: update.outcome.is_some(),
                wakes: update.wakes,
                taken: false,
            },
        );
    }

    pub fn model_note_added(&mut self, entry: EntryId) {
        self.untold.insert(entry, Untold { about: None, is_ending: false, wakes: false, taken: false });
    }

    pub fn told(&mut self, entries: &[EntryId]) {
        for entry in entries {
            self.untold.remove(entry);
        }
    }

    pub fn untold(&self) -> impl Iterator<Item = EntryId> {
        self.untold.keys().copied()
    }

    pub fn untold_about(&self, id: &Id) -> impl Iterator<Item = EntryId> {
        self.untold
            .iter()
            .filter(move |(_, untold)| untold.about.as_ref() == Some(id) && !untold.taken)
            .map(|(entry, _)| *entry)
    }

    /// Keeps the other calls of a batch from telling the same news.
    pub fn reserve(&mut self, entry: EntryId) {
        self.untold.entry(entry).and_modify(|untold| untold.taken = true);
    }

    pub fn wakes(&self) -> bool {
        self.untold.values().any(|untold| untold.wakes)
    }

    pub fn holds_up_done(&self) -> bool {
        self.running().any(|work| work.role == Role::Task)
    }

    pub fn running(&self) -> impl Iterator<Item = &Work> {
        self.running.values().map(|running| &running.work)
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
