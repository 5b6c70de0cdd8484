//! The points of a conversation, as `:AgentTree` lists them.

use serde::{Deserialize, Serialize};

use crate::id::EntryId;

/// A place in a conversation that one can go back to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Point {
    pub id: EntryId,
    pub kind: PointKind,
    pub text: String,
    /// How many times the conversation has branched on the way here.
    pub depth: usize,
    pub starts_branch: bool,
    /// True if the point is on the current branch.
    pub on_branch: bool,
    pub is_current: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PointKind {
    Message,
    Answer,
    Calls,
    Notice,
}
