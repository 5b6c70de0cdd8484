//! What `:AgentReview` asks of the host.

use std::path::PathBuf;

use bstr::BString;
use serde::{Deserialize, Serialize};

/// What `:AgentReview` asks of the host. `whole` widens it from the last message to the conversation.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum ReviewOp {
    /// Answers with a [`Review`].
    List {
        whole: bool,
    },
    /// Answers with the file as it would be without the changes.
    Base {
        whole: bool,
        path: PathBuf,
    },
    /// With a `base`, keeps only the changes that are in it.
    Keep {
        whole: bool,
        path: PathBuf,
        base: Option<BString>,
    },
    Revert {
        whole: bool,
        path: PathBuf,
    },
    /// The user has reverted a hunk in the editor.
    Reverted {
        path: PathBuf,
    },
}

/// What `:AgentReview` asks about a child's worktree.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum WorktreeOp {
    /// Answers with the diff of a child's worktree.
    Diff,
    /// Brings the changes in a child's worktree into the project.
    Apply,
    /// Removes a child's worktree and branch.
    Discard,
}

#[derive(Debug, Serialize)]
pub struct Review {
    pub project: PathBuf,
    pub files: Vec<Reviewed>,
}

#[derive(Debug, Serialize)]
pub struct Reviewed {
    pub path: PathBuf,
    /// `A`, `M` or `D`.
    pub status: char,
    pub added: usize,
    pub removed: usize,
    /// If not, it can be kept or reverted only as a whole.
    pub is_text: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum AnyReviewOp {
    Review(ReviewOp),
    Worktree(WorktreeOp),
}
