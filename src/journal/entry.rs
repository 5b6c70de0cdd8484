//! The lines of a journal. Users keep journals, so any change to these types must leave old files readable.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Cause, Change, Delivery, Limit, Message, Reply, Tally, ToolOutput, Usage, Work, WorkUpdate};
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
    /// True if the agent, or its parent, was started from an editor.
    #[serde(default)]
    pub editor: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<ChildHeader>,
    /// The worktree of a top-level agent. Its children have it here too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_worktree: Option<PathBuf>,
}

impl Header {
    /// The worktree that the agent works in: its own, or else its parent's.
    pub fn worktree(&self) -> Option<&Path> {
        self.own_worktree().or(self.root_worktree.as_deref())
    }

    pub fn own_worktree(&self) -> Option<&Path> {
        self.child.as_ref().map_or(&self.root_worktree, |child| &child.worktree).as_deref()
    }

    /// The top of the files that the agent works on.
    pub fn checkout(&self) -> &Path {
        self.worktree().unwrap_or(&self.project)
    }

    /// The checkout that the agent's own worktree is made from, and that its changes go back to.
    pub fn origin(&self) -> &Path {
        self.child.as_ref().and(self.root_worktree.as_deref()).unwrap_or(&self.project)
    }

    /// The directory of the project that `cwd` stands for.
    pub fn cwd_in_project(&self) -> PathBuf {
        let below = self.worktree().and_then(|worktree| self.cwd.strip_prefix(worktree).ok());
        below.map_or(self.cwd.clone(), |path| self.project.iter().chain(path).collect())
    }

    /// Whether the conversation is one of that project. The directory counts too, because earlier versions
    /// stored the home as the project wherever a dotfiles repository reached.
    pub fn belongs_to(&self, project: &Path) -> bool {
        self.project == project || self.cwd == project
    }
}

/// What a child was given by its parent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChildHeader {
    pub parent: Id,
    /// The id of the parent's tool call that started the child. It is empty if an extension did.
    pub call: String,
    /// True if the child's answers are for the extension that started it, and not for the parent's model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
    pub tools: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<Limit>,
    pub system_prompt: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<PathBuf>,
}

/// What lists show of an agent's own worktree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorktreeState {
    /// `None` until the branch is made, and once it is deleted.
    pub branch: Option<String>,
    /// True if the worktree had changes that the project lacked, when rouse last looked.
    pub unapplied: bool,
}

/// Every line after the header. Entries form a tree, and the conversation is the path from the root to the
/// newest entry.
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
        /// True if a person wrote to a child. Its parent is told of such a message.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        past_parent: bool,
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
    /// An update about the work that the entry `work` started. The model has not been told yet.
    #[serde(rename = "news")]
    WorkUpdate {
        work: EntryId,
        #[serde(rename = "news")]
        update: WorkUpdate,
    },
    /// The work updates and model notes in `told` enter the conversation here.
    Notice {
        told: Vec<EntryId>,
    },
    /// The agent was paused, failed or was killed, and the `withdrawn` messages leave its queue.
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
        /// An estimate of the conversation's size after the compaction.
        tokens: u64,
        usage: Usage,
    },
    /// The conversation has been named.
    Named {
        name: String,
        /// True if rouse made the name from the task, and false if the user chose it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_default: bool,
    },
    /// The user went back to this entry's parent.
    Jumped,
    /// The entries before this one were copied from another agent, whose work and queue stayed with it.
    Forked {
        from: Id,
    },
    /// Text for the model's next notice. It concerns no work, and does not wake the agent.
    #[serde(rename = "remark")]
    ModelNote {
        text: String,
    },
    /// Text for the transcript. The model sees neither notes nor warnings.
    Note {
        text: String,
    },
    Warning {
        text: String,
    },
    Worktree(WorktreeState),
    /// Added to a child's answer.
    Postscript {
        text: String,
    },
    /// Counts for the whole family, and so is only in a top-level agent's journal.
    Budget {
        spending: Spending,
    },
    /// Ends a top-level agent's turn in the transcript. The model does not see it.
    Tally(Tally),
    /// What a reply cost that could not be used, and so has no entry.
    Discarded {
        usage: Usage,
    },
    /// What an extension's own request to a model cost.
    Aside {
        usage: Usage,
    },
    /// An extension has set a timer, or its command is slow. If no `TimerEnded` follows, that was lost with its host.
    TimerSet(Timer),
    TimerEnded {
        timer: EntryId,
    },
    /// A snapshot of the project, in format 1. Undo needs only the `Changed` entries.
    Checkpoint {},
    Changed {
        cause: Cause,
        /// The commit that was checked out at the time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        head: Option<String>,
        changes: Vec<Change>,
    },
    /// A value that an extension stores. If the key is an absolute path, the value is rouse's own record of
    /// the agent having seen that file, and under `todo` it is the model's checklist.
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
    /// True if the agent's work is ended when its task ends, as for a child or under `rouse run`.
    pub task_bound: bool,
    /// True if the project is trusted for this conversation alone, whatever `trusted.json` says.
    #[serde(default)]
    pub trust: bool,
    /// Extensions to load in addition to the installed ones.
    #[serde(default)]
    pub extensions: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timer {
    pub extension: String,
    /// When it fires, such as `after 5m`.
    pub schedule: String,
    /// True if a tool call set it, so that the model may be waiting for it.
    pub is_awaited: bool,
    /// The slash command that is running, if the entry stands for that. The other fields are then empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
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

/// A change to what is left of the budget.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spending {
    /// A model answered one request, for this many dollars.
    Request { cost: f64 },
    /// A reply that could not be used cost this many dollars.
    Discarded { cost: f64 },
    /// What the conversation that an extension continues in this one had spent.
    Carried { requests: u32, cost: f64 },
    /// The user sent a message, or let the agent go on.
    Renewed,
    /// The user did not let the agent go on.
    Refused,
}
