//! The tools and hooks that every agent is given.

use std::sync::Arc;

use crate::{
    agent::{Agent, Hook, Outfit, Owned, Tool},
    extension::Extensions,
    tools::Toolbox,
};

pub struct Standard {
    toolbox: Toolbox,
    extensions: Arc<Extensions>,
    hooks: Vec<Arc<dyn Hook>>,
}

impl Standard {
    pub fn new(toolbox: Toolbox, extensions: Arc<Extensions>) -> Self {
        // Approval comes after the extensions, so that it judges a call as they have rewritten it.
        let mut hooks: Vec<Arc<dyn Hook>> = vec![extensions.clone()];
        hooks.extend(toolbox.hooks());
        Self { toolbox, extensions, hooks }
    }
}

impl Outfit for Standard {
    fn tools(&self, agent: &Agent) -> Vec<Arc<dyn Tool>> {
        self.extensions.tools(agent, self.toolbox.tools(agent))
    }

    fn hooks(&self) -> &[Arc<dyn Hook>] {
        &self.hooks
    }

    fn adopt(&self, owned: Owned) {
        self.toolbox.adopt(owned);
    }
}
