//! Starting, ending and reporting an agent's work. Jobs, children and extensions' functions all go through
//! here.

use std::sync::Arc;

use anyhow::Result;

use super::{Agent, Core, WorkHandle, summary};
use crate::{
    id::Id,
    journal::{Body, Outcome, Role, State, Work, WorkUpdate},
};

impl Agent {
    /// Journals work that is about to start, so that a host which crashes in between still knows of the work.
    pub fn own(self: &Arc<Self>, work: Work) -> Result<WorkHandle> {
        let id = work.id.clone();
        self.update(|core| {
            core.commit(Body::WorkStarted { work })?;
            Ok(self.claim(core, &id).expect("the work was just added to the ledger"))
        })
    }

    /// A handle for the work `id`, if the ledger lists it as running.
    pub(super) fn claim(self: &Arc<Self>, core: &Core, id: &Id) -> Option<WorkHandle> {
        let (entry, running) = core.ledger.find(id)?;
        Some(WorkHandle {
            owner: self.clone(),
            entry,
            work: running.work.clone(),
            kill: running.kill.clone(),
        })
    }

    /// Everything that this agent ever started, oldest first, with a child once for each task.
    pub fn work(&self) -> Vec<Work> {
        let core = self.core.lock();
        let own = core.journal.entries().rsplit(|entry| matches!(entry.body, Body::Forked { .. })).next();
        let started = own.unwrap_or_default().iter().filter_map(|entry| match &entry.body {
            Body::WorkStarted { work } => Some(work.clone()),
            _ => None,
        });
        started.collect()
    }

    /// All the work of this agent and of its children in memory, each with its owner.
    pub fn subtree(self: &Arc<Self>) -> Vec<(Arc<Agent>, Work)> {
        let mut children = self.agents.loaded();
        children.retain(|agent| agent.parent.as_ref().is_some_and(|parent| Arc::ptr_eq(parent, self)));
        // The agent's own work comes last, because names are looked up from the end and its own should win.
        let owners = children.into_iter().chain([self.clone()]);
        owners.flat_map(|owner| owner.work().into_iter().map(move |work| (owner.clone(), work))).collect()
    }

    /// How the work `id` last ended.
    pub fn outcome(&self, id: &Id) -> Option<Outcome> {
        self.ending(id)?.outcome
    }

    /// The update with which the work `id` last ended.
    pub fn ending(&self, id: &Id) -> Option<WorkUpdate> {
        let core = self.core.lock();
        core.journal.entries().iter().rev().find_map(|entry| {
            let (work, update) = core.journal.update(entry.id)?;
            (work.id == *id && update.outcome.is_some()).then(|| update.clone())
        })
    }

    pub fn is_running(&self, id: &Id) -> bool {
        self.core.lock().ledger.find(id).is_some()
    }

    pub async fn work_ended(&self, id: &Id) {
        self.until(|core| core.ledger.find(id).is_none()).await;
    }

    /// Waits until the work has ended, or has an update for the model, such as that a job waits at a prompt.
    pub async fn has_update(&self, id: &Id) {
        self.until(|core| core.ledger.find(id).is_none() || core.ledger.untold_about(id).next().is_some())
            .await;
    }

    pub async fn end_work(&self, id: &Id) {
        if let Some((_, running)) = self.core.lock().ledger.find(id) {
            running.kill.cancel();
        }
        self.work_ended(id).await;
    }

    /// Ends all of the agent's work, timers and slash commands. The endings do not wake the agent.
    pub async fn end_all_work(self: &Arc<Self>) {
        self.update(Core::end_all_work);
        self.until(|core| !core.ledger.is_ending_work()).await;
    }

    /// Enters a child's task in its parent's ledger, whether the parent or the user gave the task.
    pub(super) fn take_assignment(self: &Arc<Self>, core: &mut Core) {
        let (Some(parent), Some(child), None) = (&self.parent, &self.header.child, &core.assignment) else {
            return;
        };
        let assignment = parent.update(|parent_core| {
            if parent_core.ledger.find(self.id()).is_none() {
                let first = core.instructions.is_none();
                let work = Work {
                    id: self.id().clone(),
                    name: self.header.name.clone(),
                    title: core.task.title.clone(),
                    role: Role::Task,
                    call: (first && !child.call.is_empty()).then(|| child.call.clone()),
                    task_bound: parent_core.settings.task_bound,
                    is_private: child.is_private,
                };
                parent_core.record(Body::WorkStarted { work });
            }
            parent.claim(parent_core, self.id())
        });
        self.accept(core, assignment);
    }

    pub(super) fn accept(self: &Arc<Self>, core: &mut Core, assignment: Option<WorkHandle>) {
        let Some(assignment) = assignment else { return };
        let (child, entry, kill) = (self.clone(), assignment.entry, assignment.kill.clone());
        core.assignment = Some(assignment);
        tokio::spawn(async move {
            kill.cancelled().await;
            child.update(|core| {
                if core.assignment.as_ref().is_some_and(|current| current.entry == entry) {
                    core.kill();
                }
            });
        });
    }

    /// Reports the end of a child's task to its parent. This is the only such report, so a parent never takes
    /// the end of a turn for the answer while the child still has work running.
    pub(super) fn finish_assignment(&self, core: &mut Core, state: State) {
        let Some(assignment) = core.assignment.take() else { return };
        // Cancelling the token ends the task that `accept` spawned. That task finds no assignment, so it does
        // not kill the child.
        assignment.kill.cancel();
        assignment.report(summary::ending(self, core, state));
    }
}
