//! Changes to a project's files, as journals record them and as reviews show them.

use std::path::PathBuf;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::EntryId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// From the top of the project.
    pub path: PathBuf,
    /// `None` where there is no file.
    pub before: Option<Blob>,
    pub after: Option<Blob>,
    /// For one that a checkpoint found: the entry after which it was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<EntryId>,
    /// Whether it was made in a modified buffer, and not on disk.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsaved: bool,
}

impl Change {
    pub fn new(path: PathBuf, before: Option<Blob>, after: Option<Blob>) -> Self {
        Self { path, before, after, since: None, unsaved: false }
    }
}

/// A version of a file, in the project's private git directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    pub id: String,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    File,
    Executable,
    Symlink,
}

/// How changes came about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The agent, its commands or its children.
    Agent,
    /// The user, or another agent.
    Other,
    Undo,
    /// In a review, this takes the place of the file's changes after the entry `from`: it is what is left of them.
    Kept {
        from: EntryId,
    },
}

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
