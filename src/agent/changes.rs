//! An agent's record of checkpoints and of changes to files. `review` makes and uses it.

use std::sync::Arc;

use super::Agent;
use crate::{
    id::EntryId,
    journal::{Blob, Body, Cause, Change, Entry},
};

impl Agent {
    /// Whether the project has been checkpointed since the last message, and changes since then are the agent's.
    pub fn is_checkpointed(&self) -> bool {
        self.core.lock().checkpointed
    }

    pub fn is_in_turn(&self) -> bool {
        self.core.lock().loop_stop.is_some()
    }

    /// Whether it owns running work other than services.
    pub fn has_tasks(&self) -> bool {
        self.core.lock().ledger.holds_up_done()
    }

    pub fn last_checkpoint(&self) -> Option<Arc<Entry>> {
        let core = self.core.lock();
        core.journal.get(core.checkpoint?).cloned()
    }

    /// The entry that brought the conversation's last message.
    pub fn last_message(&self) -> Option<EntryId> {
        let core = self.core.lock();
        let mut branch = core.journal.branch().into_iter();
        branch.rfind(|entry| matches!(entry.body, Body::Delivered { .. })).map(|entry| entry.id)
    }

    /// The changes recorded after an entry, on whichever branch: the files are the same for all.
    pub fn changes_after(&self, entry: EntryId) -> Vec<(EntryId, Cause, Change)> {
        let core = self.core.lock();
        let entries = core.journal.entries();
        let later = entries[entries.partition_point(|old| old.id <= entry)..].iter();
        let recorded = later.filter_map(|entry| match &entry.body {
            Body::Changed { cause, changes } => {
                Some(changes.iter().map(|change| (entry.id, *cause, change.clone())))
            }
            _ => None,
        });
        recorded.flatten().collect()
    }

    pub fn record_checkpoint(self: &Arc<Self>, tree: String, open: bool, left_out: Option<Blob>) {
        self.update(|core| core.record(Body::Checkpoint { tree, open, left_out }));
    }

    pub fn record_changes(self: &Arc<Self>, cause: Cause, changes: Vec<Change>) {
        if !changes.is_empty() {
            self.update(|core| core.record(Body::Changed { cause, changes }));
        }
    }
}
