//! Changes to a project's files, as journals record them and as reviews show them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::id::EntryId;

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
