//! What the host tells its clients.

use serde::{Deserialize, Serialize};

use super::{Limits, Row};
use crate::{
    id::{EntryId, Id},
    journal::{Block, Outcome, Work},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// Every row, replacing those known so far.
    Rows {
        rows: Vec<Row>,
    },
    Row {
        row: Row,
    },
    /// A row is no longer listed.
    Forgotten {
        id: Id,
    },
    /// A watched agent's transcript, replacing what is known of it. `live` is the reply in progress.
    Transcript {
        row: Row,
        entries: Vec<TranscriptEntry>,
        live: Vec<Block>,
    },
    /// More of a watched agent's transcript.
    Entry {
        agent: Id,
        entry: TranscriptEntry,
    },
    /// More of the reply in progress.
    Delta {
        agent: Id,
        channel: Channel,
        text: String,
    },
    /// The reply in progress is over: it failed, or its entry comes next.
    LiveEnded {
        agent: Id,
    },
    /// One source's usage figures, replacing those known so far.
    Limits {
        limits: Limits,
    },
    /// An agent has changed a file.
    FilesChanged,
    /// The host is exiting. Clients reconnect by themselves only if it is being replaced.
    Stopping {
        replaced: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Text,
    Thinking,
}

/// A journal entry as people see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TranscriptEntry {
    pub id: EntryId,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Item {
    Message {
        text: String,
        attachments: Vec<String>,
    },
    Text {
        text: String,
    },
    Thinking {
        text: String,
    },
    ToolCall {
        call: String,
        name: String,
        summary: String,
    },
    ToolResult {
        call: String,
        text: String,
        is_error: bool,
        diff: Option<String>,
    },
    WorkStarted {
        work: Work,
    },
    /// `text` is given where it is shown at once: for a child, and for a command that the user ran.
    WorkEnded {
        work: Work,
        outcome: Outcome,
        text: Option<String>,
    },
    Notice {
        text: String,
    },
    /// A word of rouse's own, such as a change of model.
    Note {
        text: String,
    },
    /// Something went wrong, and the agent goes on.
    Warning {
        text: String,
    },
    /// From here on, the model sees this in place of the earlier conversation.
    Summary {
        text: String,
    },
    Error {
        text: String,
    },
}

/// A place in a conversation that one can go back to.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    pub id: EntryId,
    pub kind: PointKind,
    pub text: String,
    /// How many times the conversation has branched on the way here.
    pub depth: usize,
    pub starts_branch: bool,
    /// Whether it is part of the conversation as it now stands.
    pub on_branch: bool,
    pub is_current: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PointKind {
    Message,
    Answer,
    Calls,
    Notice,
}

/// Where the lower layers send their events. Called with their locks held, so it must not call back.
pub trait Observer: Send + Sync {
    fn publish(&self, event: Event);
}

impl Event {
    /// The agent whose watchers alone receive this event.
    pub fn audience(&self) -> Option<&Id> {
        match self {
            Self::Transcript { row, .. } => Some(&row.id),
            Self::Entry { agent, .. } | Self::Delta { agent, .. } | Self::LiveEnded { agent } => Some(agent),
            Self::Rows { .. }
            | Self::Row { .. }
            | Self::Forgotten { .. }
            | Self::Limits { .. }
            | Self::FilesChanged
            | Self::Stopping { .. } => None,
        }
    }
}
