//! Talking to models: three wire formats behind one request and one reply.

mod agent_env;
mod catalog;
mod client;
pub mod doctor;
mod endpoint;
mod error;
mod facts;
mod generation;
mod lenient;
mod listed;
pub mod listing;
mod model;
mod quirks;
mod refresh;
mod registry;
mod resolve;
mod response;
pub mod setup;
mod short_name;
pub mod usage;
mod wire;

use std::{borrow::Cow, ops::Range};

pub use agent_env::AgentEnv;
pub use client::{is_healthy, stream};
pub use endpoint::Endpoint;
pub use error::{Failure, Remedy};
pub use model::{Model, REPLY_ROOM};
pub use refresh::refresh_catalog;
pub use registry::{CHATGPT, Providers, SERVER};
pub use resolve::Provider;
use serde_json::Value;
pub use wire::Encoding;

pub use crate::config::Access;
use crate::{
    config::Thinking,
    journal::{Image, Reply, ToolCall, Usage},
    rpc::{Channel, Limits},
};

/// Everything a model is shown.
#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [&'a ToolSpec],
    pub conversation: &'a dyn Conversation,
    pub thinking: Option<Thinking>,
    /// Lets the provider route a conversation's requests to the same cache.
    pub cache_key: &'a str,
    /// True if the next request may well come after a five-minute cache has lapsed.
    pub may_pause: bool,
    /// True if the model may use its provider's own web search.
    pub may_search: bool,
}

/// A conversation, of which a request reads only the stretches that it has not encoded before.
pub trait Conversation: Sync {
    /// The number of its parts. An exchange takes one or more.
    fn parts(&self) -> usize;

    /// The exchanges that these parts amount to.
    fn exchanges(&self, parts: Range<usize>) -> Vec<Exchange<'_>>;
}

impl Conversation for Vec<Exchange<'_>> {
    fn parts(&self) -> usize {
        self.len()
    }

    fn exchanges(&self, parts: Range<usize>) -> Vec<Exchange<'_>> {
        self[parts].to_vec()
    }
}

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
    /// For a tool whose one argument is the text `input`: a Lark grammar of that text. A model that can call
    /// such a tool with raw text does so, and its call is stored as the same JSON as any other model's.
    pub grammar: Option<&'static str>,
}

#[derive(Clone)]
pub enum Exchange<'a> {
    User(Vec<Content<'a>>),
    /// A reply, with one result for each of its calls, in order. `native` is the reply in the provider's own
    /// format, and is present only if this model can be sent that form again.
    Model {
        reply: &'a Reply,
        native: Option<&'a Value>,
        results: Vec<CallResult<'a>>,
    },
}

#[derive(Clone)]
pub enum Content<'a> {
    /// Never blank.
    Text(Cow<'a, str>),
    Image(&'a Image),
}

#[derive(Clone)]
pub struct CallResult<'a> {
    pub call: &'a ToolCall,
    /// Never blank.
    pub text: Cow<'a, str>,
    pub image: Option<&'a Image>,
    pub is_error: bool,
}

impl CallResult<'_> {
    /// Puts `note` in the place of the image, if there is one.
    pub fn leave_out_image(&mut self, note: &str) {
        if self.image.take().is_some() {
            self.text = format!("{}\n{note}", self.text).into();
        }
    }
}

/// Receives a reply's text as it arrives.
pub type OnDelta<'a> = &'a mut (dyn FnMut(Channel, &str) + Send);

/// What a request finds out beside its reply.
pub enum Report {
    Limits(Limits),
    /// A sentence for the user, about something that the server refused and that requests now do without.
    Adapted(String),
    /// What a reply that cannot be used has cost.
    Discarded(Usage),
}

pub type OnReport<'a> = &'a (dyn Fn(Report) + Sync);
