//! What people, models and tools say to each other, in no provider's format.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Image, Seen, Source, ToolCall, WebSearch};

/// The limit in bytes, attachments included. `lua/rouse/host/connection.lua` has the same number.
pub const LARGEST_MESSAGE: usize = 4 << 20;

/// Begins the label of the attachment that marks an extension's message.
const FROM_EXTENSION: &str = "from the extension ";

pub fn check_message_size(size: usize) -> anyhow::Result<()> {
    anyhow::ensure!(
        size <= LARGEST_MESSAGE,
        "the message is over 4 MiB; save it to a file and name that instead"
    );
    Ok(())
}

/// A message to an agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Message {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

/// A file or selection sent along with a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    /// What the transcript shows instead of the attachment's text.
    pub label: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The path of the file that the attachment shows, and how much of it. The model counts as having seen
    /// that once the message is delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<(String, Seen)>,
}

/// When a message sent in the middle of a turn reaches the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// At the next tool boundary.
    #[default]
    Steer,
    /// When the turn would otherwise end.
    FollowUp,
}

/// One answer from a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    /// `provider/model`. Only the same model is shown `native` again.
    pub model: String,
    pub blocks: Vec<Block>,
    /// The reply in the provider's own format, where `blocks` cannot reproduce it exactly.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub native: Value,
    pub usage: Usage,
    pub stop: Stop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    Thinking {
        text: String,
    },
    Call(ToolCall),
    Search(WebSearch),
    /// The pages that the reply's text cites. Like a search, this is for people: the model has the native form.
    Cited {
        sources: Vec<Source>,
    },
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Finished,
    /// The reply reached the model's output limit.
    Length,
    Refused,
    /// The provider wants the conversation sent again to go on.
    Continue,
    /// A person stopped the turn while the reply was streaming.
    Interrupted,
}

/// Token counts, none of which includes another, and their price in dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub cost: f64,
}

impl Message {
    pub fn from_extension(name: &str, text: String) -> Self {
        let label = format!("{FROM_EXTENSION}{name}");
        let origin =
            Attachment { text: format!("(This message is {label}.)"), label, image: None, seen: None };
        Self { text, attachments: vec![origin] }
    }

    pub fn is_from_extension(&self) -> bool {
        self.extension().is_some()
    }

    /// The name of the extension that sent the message.
    pub fn extension(&self) -> Option<&str> {
        self.attachments.iter().find_map(|attachment| attachment.label.strip_prefix(FROM_EXTENSION))
    }

    pub fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), attachments: Vec::new() }
    }
}

impl Reply {
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }

    /// The reply's text, without its thinking and its calls.
    pub fn text(&self) -> String {
        spoken(&self.blocks)
    }
}

/// The text blocks among `blocks`, as paragraphs.
pub fn spoken(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text { text } if !text.trim().is_empty() => Some(text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}

impl Usage {
    /// The share of the prompt that came from the provider's cache.
    pub fn cache_hit_rate(&self) -> f64 {
        self.cache_read as f64 / (self.input + self.cache_read + self.cache_write).max(1) as f64
    }

    pub fn tokens(&self) -> u64 {
        self.input + self.output + self.cache_read + self.cache_write
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.output += other.output;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.cost += other.cost;
    }
}
