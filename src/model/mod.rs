//! Talking to models: three wire formats behind one request and one reply.

mod catalog;
mod chat;
pub mod chatgpt;
mod client;
pub mod codex;
mod endpoint;
mod error;
pub mod image;
mod limits;
pub mod listing;
mod messages;
mod responses;

use std::borrow::Cow;

pub use catalog::known_models;
pub use client::{is_healthy, stream};
pub use endpoint::{Endpoint, Model, SUGGESTED_LOCAL, default_model};
pub use error::{Failure, Remedy};
use serde_json::{Value, json};

use crate::{
    config::stored::fingerprint,
    protocol::{Block, Channel, Image, Reply, Stop, Thinking, ToolCall, Usage},
};

/// Everything a model is shown.
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [&'a ToolSpec],
    pub exchanges: &'a [Exchange<'a>],
    pub thinking: Option<Thinking>,
    /// Lets the provider route a conversation's requests to the same cache.
    pub cache_key: &'a str,
}

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

pub enum Exchange<'a> {
    User(Vec<Content<'a>>),
    /// A reply with one result for each of its calls, in order. `native` is given if it may be replayed.
    Model {
        reply: &'a Reply,
        native: Option<&'a Value>,
        results: Vec<CallResult<'a>>,
    },
}

pub enum Content<'a> {
    /// Never blank.
    Text(Cow<'a, str>),
    Image(&'a Image),
}

pub struct CallResult<'a> {
    pub call: &'a ToolCall,
    /// Never blank.
    pub text: &'a str,
    pub image: Option<&'a Image>,
    pub is_error: bool,
}

/// Receives a reply's text as it arrives.
pub type OnDelta<'a> = &'a mut (dyn FnMut(Channel, &str) + Send);

/// Builds a reply from one wire format's events.
trait Decoder: Send {
    /// Takes in one event, and says whether it was the last.
    fn event(&mut self, event: Value, on_delta: OnDelta) -> Result<bool, Failure>;

    /// Fails unless the stream was complete.
    fn finish(self: Box<Self>) -> Result<Decoded, Failure>;
}

struct Decoded {
    blocks: Vec<Block>,
    native: Value,
    usage: Usage,
    stop: Stop,
}

/// A call's id in a form that every provider accepts, whichever one issued it.
fn portable_id(id: &str) -> Cow<'_, str> {
    let accepted =
        id.len() <= 40 && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if accepted { id.into() } else { format!("call_{}", fingerprint(id.as_bytes())).into() }
}

/// Arguments as an object. Providers reject a history that holds malformed ones.
fn argument_object(arguments: &str) -> Value {
    serde_json::from_str(arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// Arguments exactly as written, unless they are malformed.
fn argument_text(arguments: &str) -> &str {
    let well_formed = serde_json::from_str::<serde::de::IgnoredAny>(arguments).is_ok();
    if well_formed && arguments.trim_start().starts_with('{') { arguments } else { "{}" }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count_of(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a streamed piece to a string field.
fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        _ => *field = piece.into(),
    }
}
