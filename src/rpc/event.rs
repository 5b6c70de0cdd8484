//! What the host tells its clients.

use serde::{Deserialize, Serialize};

use super::{Item, Limits, ProjectSegments, Row, TranscriptEntry, WorkItem};
use crate::{id::Id, journal::Block};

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
    /// A watched agent's whole transcript, replacing the client's copy. `live` is the reply in progress.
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
    /// A call that is in a watched agent's transcript already, now with its result.
    Item {
        agent: Id,
        item: Item,
    },
    /// Work has started or ended that belongs to an item of that transcript. Only the one piece is sent, because a
    /// call can start a thousand children.
    Work {
        agent: Id,
        work: Box<WorkItem>,
    },
    /// More of the reply in progress.
    Delta {
        agent: Id,
        channel: Channel,
        text: String,
    },
    /// The reply in progress has ended. Unless the request failed, the reply's entry comes next.
    LiveEnded {
        agent: Id,
    },
    /// One source's usage figures, replacing those known so far.
    Limits {
        limits: Limits,
    },
    /// Replaces the segments known so far for that extension and project.
    Segments {
        segments: ProjectSegments,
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

/// Where the lower layers send their events. They hold their locks meanwhile, so an observer must not call
/// back into them.
pub trait Observer: Send + Sync {
    fn publish(&self, event: Event);
}

impl Event {
    /// The agent whose watchers alone receive this event.
    pub fn audience(&self) -> Option<&Id> {
        match self {
            Self::Transcript { row, .. } => Some(&row.id),
            Self::Entry { agent, .. }
            | Self::Item { agent, .. }
            | Self::Work { agent, .. }
            | Self::Delta { agent, .. }
            | Self::LiveEnded { agent } => Some(agent),
            Self::Rows { .. }
            | Self::Row { .. }
            | Self::Forgotten { .. }
            | Self::Limits { .. }
            | Self::Segments { .. }
            | Self::FilesChanged
            | Self::Stopping { .. } => None,
        }
    }
}
