//! A conversation as clients draw it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    id::{EntryId, Id, Kind},
    journal::{FileDiff, Outcome, State, Tally, ToolKind, Work},
};

/// The items that one journal entry added to the transcript.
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
    ToolCall(CallItem),
    /// Work that no call in the transcript started, such as the user's own `!command`.
    Work(Box<WorkItem>),
    /// Something that the model was told between calls.
    Notice {
        text: String,
        details: Option<Details>,
    },
    /// Something that rouse itself has to say, such as that the model was changed.
    Note {
        text: String,
    },
    /// Something went wrong, and the agent goes on.
    Warning {
        text: String,
    },
    /// From here on, the model sees this text in place of the earlier conversation.
    Summary {
        text: String,
    },
    Error {
        text: String,
    },
    Tally(Tally),
}

/// A tool call with its result and the work that it started.
///
/// Each part names the journal entry that added it, so a client that prints a log can tell what is new.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallItem {
    pub call: String,
    pub name: String,
    pub kind: ToolKind,
    pub title: String,
    pub result: Option<ResultItem>,
    pub work: Vec<WorkItem>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultItem {
    pub entry: EntryId,
    /// What the model read.
    pub text: String,
    /// The result in a few words, if the tool gave any.
    pub summary: Option<String>,
    pub is_error: bool,
    pub diffs: Vec<FileDiff>,
    /// The work that the result reports on, in the state that it had at the time of the result.
    pub details: Vec<Details>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkItem {
    /// The entry that started the work.
    pub entry: EntryId,
    pub kind: Kind,
    pub work: Work,
    pub ending: Option<WorkEnding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkEnding {
    pub entry: EntryId,
    pub outcome: Outcome,
    /// The ending as the model reads it, and the same facts as data. Both are set only for a child and for
    /// the user's `!command`. The output of other work is shown by the result or notice that reports it.
    pub text: Option<String>,
    pub details: Option<Details>,
}

/// The facts in a work update.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Details {
    pub id: Id,
    pub kind: Kind,
    pub name: String,
    pub state: State,
    /// Absent while the work goes on.
    pub seconds: Option<f64>,
    /// A job's exit code, and its log.
    pub code: Option<i32>,
    pub log: Option<PathBuf>,
    /// A job's output or screen, a child's answer, or a function's result.
    pub output: String,
    pub truncated: bool,
    /// What rouse adds after the output, such as where a child's worktree is.
    pub footer: String,
    pub error: Option<String>,
}

impl Item {
    /// The last journal entry that changed the item after the one that added it.
    pub fn last_change(&self) -> Option<EntryId> {
        let of_work = |work: &WorkItem| work.ending.as_ref().map_or(work.entry, |ending| ending.entry);
        match self {
            Self::ToolCall(call) => {
                call.work.iter().map(of_work).chain(call.result.as_ref().map(|result| result.entry)).max()
            }
            Self::Work(work) => Some(of_work(work)),
            _ => None,
        }
    }
}
