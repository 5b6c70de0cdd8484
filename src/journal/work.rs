//! The work that an agent owns, and what the agent is told about it.

use serde::{Deserialize, Serialize};

use super::{State, Usage};
use crate::id::Id;

/// A job, one task of a child, or an extension's function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub id: Id,
    pub name: String,
    /// The first line of the command or task.
    pub title: String,
    pub role: Role,
    /// The tool call that started the work.
    pub call: Option<String>,
    /// True if the work is ended when its owner's task ends.
    pub task_bound: bool,
    /// True if the work is an extension's own, so that the model is not told how it ends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The owner is not done until this work ends.
    #[default]
    Task,
    /// Meant to keep running, as a dev server is. The owner can finish meanwhile.
    Service,
    /// The user's own `!command`. The model reads its result, but is not woken for it.
    Shared,
}

/// Something that the model has to be told about a piece of work.
///
/// The model reads `status`, `body` and `footer` as one text. They are stored apart so that clients can show
/// the work's own output without the sentences that rouse wrote around it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkUpdate {
    #[serde(rename = "text")]
    pub status: String,
    /// A job's output or screen, a child's answer, or a function's result.
    #[serde(default)]
    pub body: String,
    /// What the model reads in place of `body`, if it has seen the start of the output already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unseen: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub footer: String,
    /// Absent while the work goes on, as when a job waits at a prompt.
    pub outcome: Option<Outcome>,
    /// False if the update can wait for the owner's next turn.
    pub wakes: bool,
}

/// How a piece of work ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub state: State,
    pub succeeded: bool,
    pub seconds: f64,
    /// A job's exit code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    /// Why a child or a function failed, or why a job could not start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// True if the update's `body` is only a part of the output or answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// A child's tool calls during this task.
    #[serde(default)]
    pub tools: u32,
    /// A child's usage over all of its tasks.
    #[serde(default)]
    pub usage: Usage,
}

impl WorkUpdate {
    /// What the model reads.
    pub fn text(&self) -> String {
        [&*self.status, self.unseen.as_ref().unwrap_or(&self.body), &self.footer].concat()
    }

    /// What the model reads when one tool result tells it several updates.
    pub fn join<'a>(updates: impl IntoIterator<Item = &'a Self>) -> String {
        updates.into_iter().map(Self::text).collect::<Vec<_>>().join("\n\n")
    }
}

impl Outcome {
    /// An outcome that counts as a success only if `state` is `Done`.
    pub fn new(state: State, seconds: f64) -> Self {
        let succeeded = state == State::Done;
        Self {
            state,
            succeeded,
            seconds,
            code: None,
            error: None,
            truncated: false,
            tools: 0,
            usage: Usage::default(),
        }
    }
}
