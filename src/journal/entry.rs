//! The lines of a journal. Users keep these files: change them only in ways that old ones still open.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Blob, Cause, Change, Delivery, Message, Reply, ToolOutput, Usage, Work, WorkUpdate};
use crate::{
    config::{Approval, Thinking},
    id::{EntryId, Id},
};

/// A journal's first line: what never changes about an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub id: Id,
    pub name: String,
    pub created: Timestamp,
    pub cwd: PathBuf,
    pub project: PathBuf,
    /// Whether it, or its parent, was started from an editor.
    #[serde(default)]
    pub editor: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<ChildHeader>,
}

impl Header {
    pub fn worktree(&self) -> Option<&Path> {
        self.child.as_ref()?.worktree.as_deref()
    }
}

/// What a child was given by its parent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChildHeader {
    pub parent: Id,
    /// The parent's tool call that started it.
    pub call: String,
    pub tools: Vec<String>,
    pub system_prompt: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<PathBuf>,
}

/// Every later line. The conversation is the path from the first entry to the last.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    pub parent: Option<EntryId>,
    pub at: Timestamp,
    #[serde(flatten)]
    pub body: Body,
}

impl Entry {
    /// What the model reads of this entry in a notice, if it is a work update or a model note.
    pub fn notice(&self) -> Option<String> {
        match &self.body {
            Body::WorkUpdate { update, .. } => Some(update.text()),
            Body::ModelNote { text } => Some(text.clone()),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Body {
    Settings(Settings),
    /// The system prompt, kept so that it stays the same from request to request.
    Instructions {
        text: Arc<str>,
    },
    /// A message was accepted; the model has not seen it yet.
    Queued {
        message: Message,
        delivery: Delivery,
    },
    /// The queued message enters the conversation here.
    Delivered {
        queued: EntryId,
    },
    Reply(Reply),
    ToolResult {
        call: String,
        output: ToolOutput,
        /// The work updates that this result gave the model, so that no notice repeats them.
        told: Vec<EntryId>,
        /// True if the output's text is exactly those updates. The file then leaves the text out, since a
        /// command's output would otherwise be stored twice, and [`super::Journal::open`] puts it back.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        repeats_told: bool,
    },
    WorkStarted {
        work: Work,
    },
    /// Something to tell the agent about the work that the entry `work` started.
    #[serde(rename = "news")]
    WorkUpdate {
        work: EntryId,
        #[serde(rename = "news")]
        update: WorkUpdate,
    },
    /// The news in `told` enters the conversation here.
    Notice {
        told: Vec<EntryId>,
    },
    /// The agent rests, and the `withdrawn` messages leave its queue.
    Halted {
        halt: Halt,
        withdrawn: Vec<EntryId>,
    },
    /// Requests leave out this part of all earlier entries, because a provider rejected it.
    Dropped {
        part: Part,
    },
    /// Requests hold this summary in place of all that entered the conversation before `first_kept`.
    Compacted {
        summary: String,
        first_kept: EntryId,
        /// An estimate of what is left.
        tokens: u64,
        usage: Usage,
    },
    /// The user went back to this entry's parent.
    Jumped,
    /// The entries before this one were copied from another agent, whose work and queue stayed with it.
    Forked {
        from: Id,
    },
    /// News that is about no work, and that wakes nobody.
    #[serde(rename = "remark")]
    ModelNote {
        text: String,
    },
    /// For people only, as is a warning.
    Note {
        text: String,
    },
    Warning {
        text: String,
    },
    /// Added to a child's answer.
    Postscript {
        text: String,
    },
    /// The project's files. If it is `open`, the changes from here to the next one are the agent's.
    Checkpoint {
        tree: String,
        open: bool,
        /// A blob that names what was there and is not in the tree, separated by NULs.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        left_out: Option<Blob>,
    },
    Changed {
        cause: Cause,
        changes: Vec<Change>,
    },
    /// Something that an extension keeps. Under an absolute path, it is what rouse knows of that file.
    Value {
        key: String,
        value: Value,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub model: String,
    /// `None` leaves it to the model's default.
    pub thinking: Option<Thinking>,
    pub approval: Approval,
    /// Whether the work that it starts ends when its task does, as for a child or under `rouse run`.
    pub task_bound: bool,
    /// Whether the project is trusted in this conversation, whatever it is in others.
    #[serde(default)]
    pub trust: bool,
    /// Loaded as well as the installed ones.
    #[serde(default)]
    pub extensions: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Halt {
    Paused,
    Failed { error: String },
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Reasoning,
    /// The images that the model has already answered.
    OldImages,
    Images,
}
