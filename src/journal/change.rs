//! Changes to a project's files, as journals record them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::id::EntryId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the project. A file outside the project has an absolute path, and no stored version.
    pub path: PathBuf,
    /// `None` where there is no file.
    pub before: Option<Blob>,
    pub after: Option<Blob>,
    /// The entry after which the change was made. Only format 1 has this, because it recorded a command's
    /// changes at the end of the turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<EntryId>,
    /// True if the change was made in a modified buffer, and not on disk.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsaved: bool,
    /// For such a change, the id of the bytes that the disk held. While it holds them, it lacks the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<String>,
}

impl Change {
    pub fn new(path: PathBuf, before: Option<Blob>, after: Option<Blob>) -> Self {
        Self { path, before, after, since: None, unsaved: false, disk: None }
    }

    /// Whether both versions are known, so that the change can be taken back and made again.
    pub fn is_stored(&self) -> bool {
        self.before.iter().chain(&self.after).all(|blob| blob.id.is_some() || blob.mode == Mode::Directory)
    }

    /// Whether there is nothing but a directory on either side.
    pub fn is_directory(&self) -> bool {
        self.before.iter().chain(&self.after).all(|blob| blob.mode == Mode::Directory)
    }
}

/// A version of a file. The default is a version whose bytes were not stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    /// Names the bytes in the project's checkpoint store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub mode: Mode,
    /// The permission bits, where they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    File,
    Executable,
    Symlink,
    Directory,
}

/// How changes came about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A file tool of the agent or of a child.
    Agent,
    /// A command that the agent or a child was waiting for. An entry with no changes says that the command
    /// moved HEAD away from the entry's `head`.
    Command,
    /// Perhaps the agent's background work, and perhaps somebody else.
    Unknown,
    /// The user applied changes from a worktree.
    Applied,
    /// The user reverted changes in a review of all that came after the entry `from`.
    Reverted {
        from: EntryId,
    },
    /// What is left to review of a file's changes after the entry `from`, now that the user has kept some.
    Kept {
        from: EntryId,
    },
    Undone(Taken),
    Redone(Taken),
    /// In format 1, a change of somebody else's.
    Other,
    /// In format 1, an undo, which did not say what it took back.
    Undo,
}

/// What an undo or a redo took back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taken {
    /// The `Changed` entries whose changes it set out to take back.
    pub entries: Vec<EntryId>,
    /// The files in which it failed, or found nothing to take back.
    pub left: Vec<PathBuf>,
    /// True if it also took back the changes of unknown cause among `entries`.
    pub all: bool,
    /// For an undo to a point: the last entry whose changes stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub back_to: Option<EntryId>,
}

/// What a turn changed and cost, children included, from its message to its end.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub files: usize,
    /// `None` if no file changed, or the lines could not be counted.
    pub lines: Option<LineCount>,
    pub seconds: f64,
    /// In dollars.
    pub cost: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LineCount {
    pub added: usize,
    pub removed: usize,
}
