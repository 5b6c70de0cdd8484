//! What the state directory takes on disk, and what `rouse prune` frees of it.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Loss;
use crate::id::Id;

/// A kind of thing that rouse stores. They are freed in this order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stored {
    Worktrees,
    Conversations,
    Logs,
    Checkpoints,
}

/// The bytes that one project's files take.
#[derive(Default, Serialize, Deserialize)]
pub struct Footprint {
    /// `None` for the files that nothing ties to a project.
    pub project: Option<PathBuf>,
    pub is_gone: bool,
    pub conversations: u64,
    pub logs: u64,
    pub checkpoints: u64,
    pub worktrees: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Projects {
    All,
    /// Those whose directory no longer exists, and the files of no known project.
    Gone,
    /// The one that holds this directory, or that was this directory.
    Of(PathBuf),
}

/// What the user wants to have freed.
#[derive(Clone, Serialize, Deserialize)]
pub struct PruneChoice {
    pub kinds: Vec<Stored>,
    pub projects: Projects,
    pub older_than: Option<Duration>,
    /// The agents whose worktrees go even if they hold work that was not applied.
    pub discard: Vec<Id>,
}

/// What would be freed, or what was.
#[derive(Default, Serialize, Deserialize)]
pub struct Pruning {
    pub freed: Vec<Prunable>,
    /// What was chosen but stays, with the reason.
    pub kept: Vec<(Prunable, String)>,
}

/// A conversation with its children and their logs, a job's log, a worktree, or a project's checkpoints.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prunable {
    pub kind: Stored,
    pub project: Option<PathBuf>,
    /// The id of the agent or job, or the name of the checkpoints' folder.
    pub id: String,
    pub title: String,
    /// Until checkpoints have been freed, this is the size of all that the project has.
    pub bytes: u64,
    pub changed: Timestamp,
    /// The work that is in a worktree and nowhere else.
    pub losses: Vec<Loss>,
}

impl Footprint {
    pub fn total(&self) -> u64 {
        self.conversations + self.logs + self.checkpoints + self.worktrees
    }
}
