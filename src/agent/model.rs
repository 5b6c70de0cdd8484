//! What an agent knows about its model: the thinking level that goes with it, and whether the prompt fits.

use std::sync::Arc;

use super::{
    Agent,
    context::{BYTES_PER_TOKEN, Context},
};
use crate::{
    config::Thinking,
    journal::Body,
    provider::{AgentEnv, Model, listing},
};

impl Agent {
    /// The level at which this conversation last used `model`, or else the one that the user keeps for it.
    pub fn thinking_for(&self, model: &str, env: &AgentEnv) -> Option<Thinking> {
        let core = self.core.lock();
        let earlier = core.journal.entries().iter().rev().filter_map(|entry| match &entry.body {
            Body::Settings(settings) => Some(settings),
            _ => None,
        });
        let last = [&core.settings].into_iter().chain(earlier).find(|settings| settings.model == model);
        last.map_or_else(|| env.thinking_for(model), |settings| settings.thinking)
    }

    /// The agent's model, with what its server says about it.
    pub(super) async fn study_model(self: &Arc<Self>) -> Option<Model> {
        let model = listing::study(&self.env()?, &self.settings().model).await.ok()?;
        if let Some(warning) = model.address_warning() {
            self.warn(warning);
        }
        Some(model)
    }

    /// The size of a request for `context`. Ollama counts only the part of a prompt that it kept, so there the
    /// size is estimated as well.
    pub(super) fn prompt_tokens(self: &Arc<Self>, model: &Model, context: &Context) -> u64 {
        let estimate = || self.fixed_tokens() + context.steps().iter().map(|step| step.tokens).sum::<u64>();
        context.tokens().max(model.is_on_ollama().then(estimate).unwrap_or(0))
    }

    /// Warns if Ollama will cut the prompt, now or after the first few calls.
    pub(super) fn check_ollamas_window(self: &Arc<Self>, model: &Model, context: &Context) {
        if let Some(window) = model.context_window().filter(|_| model.is_on_ollama())
            && self.prompt_tokens(model, context).max(listing::SMALLEST_USEFUL_WINDOW) > window
        {
            self.warn(format!(
                "Ollama gives {} a window of {window} tokens, which is too small for the prompt, and it drops what \
                 does not fit. {}",
                model.id,
                listing::ENLARGE_OLLAMAS_WINDOW
            ));
        }
    }

    /// An estimate of the system prompt and the tools.
    fn fixed_tokens(self: &Arc<Self>) -> u64 {
        let instructions = self.core.lock().system_prompt().len();
        let tools = self.tools();
        let specs = tools.iter().map(|tool| tool.spec());
        let tools: usize = specs.map(|spec| spec.description.len() + spec.parameters.to_string().len()).sum();
        ((instructions + tools) / BYTES_PER_TOKEN) as u64
    }
}
