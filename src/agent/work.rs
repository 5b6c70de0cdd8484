//! Owning work: jobs, children and functions are started, ended and reported in this one way.

use std::sync::Arc;

use anyhow::Result;

use super::{Agent, Core, WorkHandle, summary};
use crate::{
    id::Id,
    journal::{Body, Role, State, Work},
};

impl Agent {
    /// Records work before it is started.
    pub fn own(self: &Arc<Self>, work: Work) -> Result<WorkHandle> {
        let id = work.id.clone();
        self.update(|core| {
            core.commit(Body::WorkStarted { work })?;
            Ok(self.claim(core, &id).expect("it was just started"))
        })
    }

    /// The handle for work that the ledger holds to be running.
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
        // Its own work comes last, so that it wins where a name is looked up from the end.
        let owners = children.into_iter().chain([self.clone()]);
        owners.flat_map(|owner| owner.work().into_iter().map(move |work| (owner.clone(), work))).collect()
    }

    pub fn is_running(&self, id: &Id) -> bool {
        self.core.lock().ledger.find(id).is_some()
    }

    pub async fn work_ended(&self, id: &Id) {
        self.until(|core| core.ledger.find(id).is_none()).await;
    }

    /// Waits until there is something to tell about the work: its ending, or that it sits at a prompt.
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

    /// Ends all work without waking the agent over it.
    pub async fn end_all_work(self: &Arc<Self>) {
        self.update(|core| core.ledger.end_quietly(|_| true));
        self.until(|core| !core.ledger.is_ending_work()).await;
    }

    /// Enters a child's task in its parent's ledger, whoever gave the task.
    pub(super) fn take_assignment(self: &Arc<Self>, core: &mut Core) {
        let (Some(parent), Some(child), None) = (&self.parent, &self.header.child, &core.assignment) else {
            return;
        };
        let assignment = parent.update(|theirs| {
            if theirs.ledger.find(self.id()).is_none() {
                let first = core.instructions.is_none();
                let work = Work {
                    id: self.id().clone(),
                    name: self.header.name.clone(),
                    title: core.task.title.clone(),
                    role: Role::Task,
                    call: first.then(|| child.call.clone()),
                    task_bound: theirs.settings.task_bound,
                };
                theirs.record(Body::WorkStarted { work });
            }
            parent.claim(theirs, self.id())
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

    /// Reports a child's task to its parent. Nothing else does, so the parent hears only a true `done`.
    pub(super) fn finish_assignment(&self, core: &mut Core, state: State) {
        let Some(assignment) = core.assignment.take() else { return };
        // Lets the task that waits to kill it go.
        assignment.kill.cancel();
        assignment.report(summary::ending(self, core, state));
    }
}
