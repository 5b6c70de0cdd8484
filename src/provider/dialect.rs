//! The differences between providers that speak the same API. `providers.toml` sets them.

use serde::Deserialize;

/// The ways in which one provider departs from the standard form of its API.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    pub thinking: ThinkingField,
    /// The system prompt has the role `developer`.
    pub developer_role: bool,
    /// The output limit is named `max_completion_tokens`.
    pub max_completion_tokens: bool,
    /// A request that names an output limit is refused.
    pub refuses_output_limit: bool,
    /// Chat requests take `prompt_cache_key` and `store`.
    pub cache_key: bool,
    /// Claude models cache a prompt only if the request has `cache_control`.
    pub claude_cache_control: bool,
    /// Every assistant message must have `reasoning_content`.
    pub needs_reasoning_content: bool,
    /// A reply's first call must have a thought signature, even if another model made the call.
    pub needs_call_signature: bool,
}

/// How a Chat Completions request names the thinking level.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThinkingField {
    /// `reasoning_effort`, up to `high`.
    #[default]
    Effort,
    /// `reasoning_effort`, at any level.
    AnyEffort,
    /// `reasoning.effort`.
    ReasoningObject,
    /// `thinking.type`, which is on or off.
    Switch,
    /// `enable_thinking`, an argument of the chat template.
    Template,
}
