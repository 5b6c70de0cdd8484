//! The lines of a journal. Users keep these files: change them only in ways that old ones still open.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Blob, Cause, Change, Delivery, Message, Reply, State, ToolOutput, Usage};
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
    /// `told` names the news that this result gave the model.
    ToolResult {
        call: String,
        output: ToolOutput,
        told: Vec<EntryId>,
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

/// A job, one task of a child, or an extension's function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub id: Id,
    pub name: String,
    /// The first line of its command or task.
    pub title: String,
    pub role: Role,
    /// The tool call that started it.
    pub call: Option<String>,
    /// Whether it ends when its owner's task does.
    pub task_bound: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Its owner is not done until it ends.
    #[default]
    Task,
    /// Meant to keep running.
    Service,
    /// Run by the user, who shares the result. It wakes nobody.
    Shared,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkUpdate {
    /// What the model reads. Its first line stands for it in a transcript.
    pub text: String,
    /// Absent while the work goes on, as when a job sits at a prompt.
    pub outcome: Option<Outcome>,
    /// If not, it waits for the next turn.
    pub wakes: bool,
}

/// How a piece of work ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub state: State,
    pub succeeded: bool,
    pub seconds: f64,
    /// For a child: its tool calls during this task, and its usage over all of them.
    #[serde(default)]
    pub tools: u32,
    #[serde(default)]
    pub usage: Usage,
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
