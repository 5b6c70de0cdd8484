//! The handle through which running work reports to the agent that owns it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::{
    id::EntryId,
    journal::{Body, Outcome, State, Work, WorkUpdate},
    rpc::{Event, Row},
};

/// Held by whatever runs a job, a child's task or an extension's function.
pub struct WorkHandle {
    pub(super) owner: Arc<Agent>,
    /// The entry of the owner's journal that started the work.
    pub(super) entry: EntryId,
    pub work: Work,
    /// Cancelled when the owner wants the work ended.
    pub kill: CancellationToken,
}

impl WorkHandle {
    pub fn owner(&self) -> &Arc<Agent> {
        &self.owner
    }

    /// Journals an update for the owner. An update that has an outcome ends the work.
    pub fn report(&self, mut update: WorkUpdate) {
        self.owner.update(|core| {
            let Some(running) = core.ledger.get(self.entry) else { return };
            update.wakes &= !running.quiet;
            core.record(Body::WorkUpdate { work: self.entry, update });
        });
    }

    /// Lists work that is neither a job nor an agent, and so has no row otherwise.
    pub fn publish(&self, row: Row) {
        self.owner.agents.observer.publish(Event::Row { row });
    }

    /// Reports the work as failed, because a restarted host can find no trace of it.
    pub fn report_lost(self, why: &str) {
        let Work { id, name, .. } = &self.work;
        let status =
            format!("The {} \"{name}\" ({id}) was interrupted, and its outcome is unknown: {why}", id.kind());
        let outcome = Outcome { error: Some(why.to_owned()), ..Outcome::new(State::Failed, 0.0) };
        self.report(WorkUpdate { status, outcome: Some(outcome), wakes: true, ..WorkUpdate::default() });
    }
}
