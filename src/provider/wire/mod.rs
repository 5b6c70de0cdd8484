//! The three wire formats, and what their encoders and decoders share.

mod body;
mod chat;
mod draft;
mod ending;
mod messages;
mod reader;
mod responses;
mod search;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, ops::Range};

pub use body::{Body, Encoding};
pub use draft::{Draft, Encoded};
pub use reader::Reader;
use serde_json::{Map, Value, json};

use super::{Failure, Model, OnDelta, lenient::text_of};
use crate::{
    config::Api,
    journal::{Block, Image, Stop, Usage},
};

/// What a call or any other part adds to a reply's size, beside its text. It bounds the number of parts.
const PART_SIZE: usize = 1024;

/// Builds a reply from one wire format's events.
trait Decoder: Send {
    /// Handles one event. Returns true if the event ends the stream.
    fn event(&mut self, event: Value, on_delta: OnDelta) -> Result<bool, Failure>;

    /// Handles `[DONE]`, which only Chat Completions gives a meaning.
    fn done(&mut self) {}

    /// Handles a reply that came in one piece, in place of any events.
    fn whole(&mut self, body: Value, on_delta: OnDelta) -> Result<(), Failure>;

    /// About how many bytes of the reply are held. An event that only keeps the stream alive changes nothing.
    fn size(&self) -> usize;

    /// What the server has counted so far.
    fn spent(&self) -> Spent;

    /// Fails unless the stream was complete.
    fn finish(self: Box<Self>) -> Result<Decoded, Failure>;
}

pub struct Decoded {
    pub blocks: Vec<Block>,
    pub native: Value,
    pub spent: Spent,
    pub stop: Stop,
}

/// A server's count of one reply.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub usage: Usage,
    /// How many of the usage's cache writes are kept for an hour, at a higher price.
    long_cache_write: u64,
    searches: u64,
}

impl Spent {
    /// The usage with its cost, which is the server's own figure if it gave one.
    pub fn priced(self, model: &Model) -> Usage {
        let Some(prices) = model.prices().filter(|_| self.usage.cost == 0.0) else { return self.usage };
        let prices = prices.tier(&self.usage);
        // The catalog has the price of a five-minute write. One for an hour costs twice the price of input.
        let surcharge = (2.0 * prices.input - prices.cache_write.max(prices.input)).max(0.0);
        let extra = self.long_cache_write as f64 * surcharge / 1e6 + self.searches as f64 * search::PRICE;
        Usage { cost: prices.of(&self.usage) + extra, ..self.usage }
    }
}

impl From<Usage> for Spent {
    fn from(usage: Usage) -> Self {
        Self { usage, ..Self::default() }
    }
}

/// Everything in a request but its conversation.
pub fn encode(draft: &Draft) -> Encoded {
    let mut encoded = match draft.model.provider.api {
        Api::Chat => chat::encode(draft),
        Api::Responses => responses::encode(draft),
        Api::Messages => messages::encode(draft),
    };
    merge(&mut encoded.fields, &draft.dialect.extra_body);
    encoded
}

/// What these parts add to the list that holds a request's conversation.
fn items(draft: &Draft, parts: Range<usize>) -> Vec<Value> {
    let is_end = parts.end == draft.prompt.conversation.parts();
    let exchanges = draft.exchanges(parts);
    match draft.model.provider.api {
        Api::Chat => chat::items(draft, exchanges),
        Api::Responses => responses::items(draft, exchanges),
        Api::Messages => messages::items(draft, exchanges, is_end),
    }
}

/// Whether two drafts amount to the same request.
pub fn is_same(one: &Draft, other: &Draft) -> bool {
    let conversation = |draft: &Draft| items(draft, 0..draft.prompt.conversation.parts());
    encode(one) == encode(other) && conversation(one) == conversation(other)
}

/// Merges objects key by key, and replaces any other value.
fn merge(base: &mut Value, over: &Map<String, Value>) {
    for (key, value) in over {
        match (&mut base[key], value) {
            (below @ Value::Object(_), Value::Object(above)) => merge(below, above),
            (below, _) => *below = value.clone(),
        }
    }
}

/// Parses a call's arguments. Malformed arguments become `{}`, because providers reject a history that holds
/// them.
pub fn argument_object(arguments: &str) -> Value {
    serde_json::from_str(arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// A call's arguments exactly as the model wrote them, or `{}` if they are malformed.
pub fn argument_text(arguments: &str) -> &str {
    if serde_json::from_str::<Value>(arguments).is_ok_and(|value| value.is_object()) {
        arguments
    } else {
        "{}"
    }
}

/// What a call's arguments say, however they are spaced and ordered. A server that repeats a call may have parsed
/// it and written it anew.
fn meaning_of(arguments: &str) -> Value {
    serde_json::from_str(arguments)
        .unwrap_or_else(|_| if arguments.is_empty() { json!({}) } else { arguments.into() })
}

/// A call's arguments, or a piece of them, as text. Some servers send the object itself.
fn arguments_of(value: &Value) -> Cow<'_, str> {
    if value.is_object() { value.to_string().into() } else { text_of(value).into() }
}

pub fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

/// Adds a streamed piece to a string field.
pub fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        _ => *field = piece.into(),
    }
}

/// Adds an item to a list field, which may be absent.
fn push(field: &mut Value, item: Value) {
    match field {
        Value::Array(items) => items.push(item),
        _ => *field = json!([item]),
    }
}
