//! The three wire formats, and what their encoders and decoders share.

pub mod chat;
pub mod messages;
pub mod responses;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Failure, OnDelta};
use crate::{
    journal::{Block, Image, Stop, Usage},
    storage::fingerprint,
};

/// Where a provider departs from the plain form of its API.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dialect {
    thinking: ThinkingField,
    /// The system prompt has the role `developer`.
    developer_role: bool,
    /// The output limit is named `max_completion_tokens`.
    max_completion_tokens: bool,
    /// A request that names an output limit is refused.
    refuses_output_limit: bool,
    /// Chat requests take `prompt_cache_key` and `store`.
    cache_key: bool,
    /// Claude models cache a prompt only if the request has `cache_control`.
    claude_cache_control: bool,
    /// Every assistant message must have `reasoning_content`.
    needs_reasoning_content: bool,
    /// A reply's first call must have a thought signature, even if another model made the call.
    needs_call_signature: bool,
}

/// How a Chat Completions request names the thinking level.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ThinkingField {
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

/// Builds a reply from one wire format's events.
pub trait Decoder: Send {
    /// Takes in one event, and says whether it was the last.
    fn event(&mut self, event: Value, on_delta: OnDelta) -> Result<bool, Failure>;

    /// Fails unless the stream was complete.
    fn finish(self: Box<Self>) -> Result<Decoded, Failure>;
}

pub struct Decoded {
    pub blocks: Vec<Block>,
    pub native: Value,
    pub usage: Usage,
    pub stop: Stop,
}

/// A call's id in a form that every provider accepts, whichever one issued it.
pub fn portable_id(id: &str) -> Cow<'_, str> {
    let accepted =
        id.len() <= 40 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if accepted { id.into() } else { format!("call_{}", fingerprint(id.as_bytes())).into() }
}

/// Arguments as an object. Providers reject a history that holds malformed ones.
pub fn argument_object(arguments: &str) -> Value {
    serde_json::from_str(arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// Arguments exactly as written, unless they are malformed.
pub fn argument_text(arguments: &str) -> &str {
    let well_formed = serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_ok();
    if well_formed && arguments.trim_start().starts_with('{') { arguments } else { "{}" }
}

pub fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

pub fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn count_of(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a streamed piece to a string field.
pub fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        _ => *field = piece.into(),
    }
}
