//! What a client is told about an agent's worktree, and how it asks for the work to be brought home.

use std::{fmt, path::PathBuf};

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::Reviewed;
use crate::text;

/// Something that is in a worktree and not in the project: a file, a folder, a commit or a stash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub name: String,
    /// Changes with the thing's contents, so that agreeing to lose it does not cover what is added later.
    pub mark: String,
}

/// The changes in a worktree that the project lacks.
#[derive(Debug, Serialize, Deserialize)]
pub struct WorktreeReview {
    pub project: PathBuf,
    /// The top of the worktree.
    pub dir: PathBuf,
    /// The checkout that the changes go to.
    pub origin: PathBuf,
    pub name: String,
    pub branch: String,
    /// How many commits would come with the changes.
    pub commits: usize,
    pub is_working: bool,
    pub files: Vec<Reviewed>,
    pub note: Option<String>,
}

/// What to bring from a worktree into the project.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Selection {
    /// All the changes, or none if any conflicts.
    Changes,
    /// The same, and the branch's commits with them.
    Commits,
    /// The files that do not conflict.
    Fitting,
    /// One file. With a `text`, only the changes that the text holds.
    File { path: String, text: Option<BString> },
    /// What the user has made of a [`Conflict`] between `ours` and `theirs`. `None` deletes the file.
    Resolved { path: String, ours: Option<BString>, theirs: Option<BString>, result: Option<BString> },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Applied {
    pub files: Vec<PathBuf>,
    pub commits: usize,
    /// The files that were not changed, because the project has changed the same lines.
    pub conflicts: Vec<PathBuf>,
    /// Names the changed files that cannot be applied, each with the reason.
    pub left_out: Option<String>,
}

/// A file as the project has it and as the worktree has it. `None` stands for no file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Conflict {
    pub ours: Option<BString>,
    pub theirs: Option<BString>,
    /// Both together, with conflict markers. `None` unless both are text.
    pub merged: Option<BString>,
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |paths: &[PathBuf]| text::list(paths.iter().map(|path| path.display()));
        if !self.files.is_empty() {
            write!(f, "Applied {}: {}.", text::count(self.files.len(), "file"), names(&self.files))
        } else if self.conflicts.is_empty() {
            write!(f, "Nothing was left to apply.")
        } else {
            // No name is left out, because each file has to be dealt with.
            let all: Vec<_> = self.conflicts.iter().map(|path| path.to_string_lossy()).collect();
            write!(f, "Nothing was changed, because later changes conflict in {}.", all.join(", "))
        }?;
        if self.commits > 0 {
            write!(f, " Added {} to your branch.", text::count(self.commits, "commit"))?;
        }
        self.left_out
            .iter()
            .try_for_each(|names| write!(f, "\nNot applied, and kept in the worktree: {names}."))
    }
}
