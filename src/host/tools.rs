//! The tools and hooks that every agent is given.

use std::sync::Arc;

use crate::{
    agent::{Agent, Hook, Tool, ToolProvider, WorkHandle},
    extension::Extensions,
    tools::Toolbox,
    worktree::Worktrees,
};

pub struct HostTools {
    toolbox: Toolbox,
    extensions: Arc<Extensions>,
    hooks: Vec<Arc<dyn Hook>>,
}

impl HostTools {
    pub fn new(toolbox: Toolbox, extensions: Arc<Extensions>, worktrees: Arc<Worktrees>) -> Self {
        // Approval comes after the extensions, so that it judges a call as they have rewritten it.
        let mut hooks: Vec<Arc<dyn Hook>> = vec![extensions.clone()];
        hooks.extend(toolbox.hooks());
        hooks.push(worktrees);
        Self { toolbox, extensions, hooks }
    }
}

impl ToolProvider for HostTools {
    fn tools(&self, agent: &Agent) -> Vec<Arc<dyn Tool>> {
        self.extensions.tools(agent, self.toolbox.tools(agent))
    }

    fn active_tools(&self, agent: &Agent) -> Vec<Vec<String>> {
        self.extensions.active_tools(agent)
    }

    fn hooks(&self) -> &[Arc<dyn Hook>] {
        &self.hooks
    }

    fn adopt(&self, handle: WorkHandle) {
        self.toolbox.adopt(handle);
    }
}
