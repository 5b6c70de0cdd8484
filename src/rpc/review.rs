//! The files that `:AgentReview` lists, and what an undo replies.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Review {
    pub project: PathBuf,
    pub files: Vec<Reviewed>,
    /// Anything else that the user should know, such as that HEAD has moved.
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reviewed {
    pub path: PathBuf,
    /// `A`, `M` or `D`.
    pub status: char,
    pub added: usize,
    pub removed: usize,
    /// False for a binary file or a symlink, which can be kept or reverted only as a whole.
    pub is_text: bool,
    /// True if somebody other than the agent may have made the changes. Such files come last.
    pub unknown: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct UndoOutcome {
    /// What happened, in one or more lines.
    pub report: String,
    /// If this is not empty, nothing has happened yet, and it has a line for each file that would be touched.
    pub plan: Vec<String>,
    /// The files that were left alone, because the cause of their change is unknown.
    pub unknown: Vec<String>,
}
