//! What an agent's journal knows of its worktree. The `worktree` module makes and uses it.

use std::sync::Arc;

use anyhow::Result;

use super::Agent;
use crate::{
    id::Id,
    journal::{Body, WorktreeState},
};

impl Agent {
    /// The agent whose worktree this one works in.
    pub fn worktree_owner(self: &Arc<Self>) -> Option<Arc<Agent>> {
        [self.clone(), self.root()].into_iter().find(|agent| agent.header.own_worktree().is_some())
    }

    pub fn worktree_state(&self) -> WorktreeState {
        self.core.lock().worktree.clone()
    }

    pub fn set_worktree_state(self: &Arc<Self>, state: WorktreeState) -> Result<()> {
        self.update(|core| {
            if core.worktree != state {
                core.commit(Body::Worktree(state))?;
            }
            Ok(())
        })
    }

    /// Whether this is a top-level agent in the user's checkout that has had no message and run no command.
    pub fn is_blank(&self) -> bool {
        let is_shared = self.header.child.is_none() && self.header.worktree().is_none();
        let has_title = self.core.lock().title.is_some();
        is_shared && !has_title && self.state().is_over() && self.work().is_empty()
    }

    /// `None` while the agent has only its project's name.
    pub fn given_name(&self) -> Option<String> {
        self.core.lock().name.clone()
    }

    /// The first lines of the agent's first task and of its latest.
    pub fn task_titles(&self) -> [String; 2] {
        let core = self.core.lock();
        [core.title.clone().unwrap_or_default(), core.task.title.clone()]
    }

    /// The agent that this one was forked from, unless the fork has had a reply of its own.
    pub fn just_forked_from(&self) -> Option<Id> {
        let core = self.core.lock();
        let mut bodies = core.journal.entries().iter().map(|entry| &entry.body);
        match bodies.rfind(|body| matches!(body, Body::Forked { .. } | Body::Reply(_)))? {
            Body::Forked { from } => Some(from.clone()),
            _ => None,
        }
    }
}
