//! The present state of one agent or job, as lists and statuslines show it.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Question;
use crate::{
    config::{Approval, Thinking},
    id::Id,
    journal::{State, Usage},
};

/// How many ended jobs, and how many ended agents, stay listed.
pub const MOST_ENDED: usize = 200;
pub const LISTED_FOR: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: Id,
    pub name: String,
    pub state: State,
    pub owner: Option<Id>,
    pub project: PathBuf,
    /// The first line of the agent's task or the job's command.
    pub title: String,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    #[serde(flatten)]
    pub detail: Detail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Detail {
    Agent(Box<AgentDetail>),
    Job(JobDetail),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentDetail {
    pub cwd: PathBuf,
    /// The agent's own worktree, which may not exist at present.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<PathBuf>,
    /// That worktree's branch, while it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// True if that worktree has changes that the project lacks.
    #[serde(default)]
    pub unapplied: bool,
    pub model: String,
    pub thinking: Option<Thinking>,
    pub approval: Approval,
    /// True if the mode wants a sandbox, and none can be had.
    pub lacks_sandbox: bool,
    /// In plan mode, the mode in which the plan would be carried out.
    pub after_plan: Option<Approval>,
    /// The usage of the agent and its children, over the whole conversation.
    pub usage: Usage,
    /// The last multiple of $10 that the user's message has cost, if no budget bounds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dollars_passed: Option<u32>,
    pub context_tokens: u64,
    pub context_window: Option<u64>,
    /// Tool calls in the current task.
    pub tools: u32,
    /// The agent's latest tool call.
    pub activity: Option<String>,
    /// What the agent is doing now: a call, waiting for its work, or thinking.
    pub step: Option<String>,
    pub error: Option<String>,
    pub retry: Option<Retry>,
    /// What goes on beside the turn: a local model that is loading, a compaction, or an extension's slash command.
    pub progress: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handover: Option<Handover>,
    pub questions: Vec<Question>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub todo: Vec<TodoItem>,
    /// The first lines of messages that the model has not seen yet.
    pub queued: Vec<String>,
    /// The text that the agent's extensions add to the statusline.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub segments: BTreeMap<String, Segment>,
    /// True if an extension has a timer pending, whose loss the next host would have to report.
    pub has_timers: bool,
    /// True if the host has the agent in memory.
    pub loaded: bool,
    /// Only the host's list knows this, so it is at its default in the row of a transcript or of `find`.
    #[serde(default)]
    pub standing: Standing,
}

/// The latest conversation that an extension has started in an agent's place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    pub to: Id,
    /// True if it began during the agent's task or a command, so that whoever waits for that must follow it.
    pub is_part_of_task: bool,
}

/// What the user has done about a top-level agent's ending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// The ending has been shown, or there is none.
    #[default]
    Read,
    Unread,
    /// Taken off the board until the agent's next task.
    Dismissed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobDetail {
    pub log: PathBuf,
    pub pid: Option<u32>,
    pub worker_pid: Option<u32>,
    pub code: Option<i32>,
    pub signal: Option<String>,
    pub service: bool,
    /// True for an extension's own command, which no client is told of.
    pub is_unlisted: bool,
}

/// A part of the statusline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub text: String,
    /// The name of a highlight group.
    pub highlight: Option<String>,
}

/// The segments that one extension has set for a whole project.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProjectSegments {
    pub project: PathBuf,
    pub extension: String,
    pub segments: BTreeMap<String, Segment>,
}

/// The fields of [`AgentDetail`] that the chat shows even before it has an agent.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShownMode {
    pub approval: Approval,
    pub lacks_sandbox: bool,
}

// Journals hold these two types too. They have no doc comments, which the `todo` tool's schema would carry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TodoItem {
    pub text: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TodoStatus {
    Pending,
    Active,
    Done,
}

/// A request that failed and will be made again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    /// Unix time.
    pub at: i64,
    pub attempt: u32,
    /// True if the retry waits for a plan's usage limit, or another quota, to reset.
    #[serde(default)]
    pub plan_limit: bool,
    pub reason: String,
}

impl Row {
    pub fn agent(&self) -> Option<&AgentDetail> {
        match &self.detail {
            Detail::Agent(agent) => Some(agent),
            Detail::Job(_) => None,
        }
    }

    pub fn job(&self) -> Option<&JobDetail> {
        match &self.detail {
            Detail::Job(job) => Some(job),
            Detail::Agent(_) => None,
        }
    }

    pub fn standing(&self) -> Standing {
        self.agent().map(|agent| agent.standing).unwrap_or_default()
    }

    pub fn progress(&self) -> Option<&str> {
        self.agent()?.progress.as_deref()
    }

    pub fn handover(&self) -> Option<&Handover> {
        self.agent()?.handover.as_ref()
    }

    pub fn has_timers(&self) -> bool {
        self.agent().is_some_and(|agent| agent.has_timers)
    }

    pub fn succeeded(&self) -> bool {
        match &self.detail {
            Detail::Agent(_) => self.state == State::Done,
            Detail::Job(job) => self.state == State::Exited && job.code == Some(0),
        }
    }
}
