//! What an editor asks of git. Paths and file contents are bytes, as they are to git.

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::id::Id;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum GitOp {
    /// Answers with [`Status`], including the diffs of the `expanded` files.
    Status {
        expanded: Vec<Target>,
    },
    /// Answers with the [`Diff`] of each file, in the same order.
    Diffs {
        files: Vec<Target>,
    },
    Change {
        action: Action,
        targets: Vec<Target>,
    },
    /// A command line as the user typed it. Answers with [`Ran`] when it is over.
    Run {
        line: BString,
        file: Option<BString>,
        key: u32,
    },
    /// Answers with the [`Commit`]s of one page.
    Log {
        line: BString,
        file: Option<BString>,
        skip: usize,
        count: usize,
    },
    /// Answers with [`Blame`]. `contents` is blamed instead of the file on disk if the file's buffer is
    /// modified.
    Blame {
        file: BString,
        contents: Option<BString>,
    },
    /// Answers with a [`Version`] of the file for each revision. Without revisions, the answer is the version
    /// in the index, or both sides of the file's conflict.
    Versions {
        file: BString,
        revisions: Vec<String>,
    },
    /// Stages the file, or stages `contents` under the file's path.
    Add {
        file: BString,
        contents: Option<BString>,
    },
    /// Answers with the [`Words`] that complete a command.
    Words {
        command: Option<String>,
    },
    /// Answers with a commit message for what is staged.
    Draft,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Stage,
    Unstage,
    Discard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Untracked,
    Unstaged,
    Staged,
    Conflicted,
}

/// A file in the status, or some lines of its diff.
#[derive(Debug, Serialize, Deserialize)]
pub struct Target {
    pub section: Section,
    pub path: BString,
    pub old_path: Option<BString>,
    pub lines: Option<Lines>,
}

/// A range of lines in the diff that the user saw, which may be outdated by now. Line 1 is the first hunk's
/// header.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lines {
    pub diff: Diff,
    pub first: usize,
    pub last: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diff {
    pub header: BString,
    pub hunks: Vec<BString>,
}

#[derive(Debug, Default, Serialize)]
pub struct Status {
    pub top: BString,
    pub head: String,
    pub upstream: Option<String>,
    /// The operation in progress, such as a rebase.
    pub operation: Option<String>,
    pub untracked: Vec<File>,
    pub unstaged: Vec<File>,
    pub staged: Vec<File>,
    pub conflicted: Vec<File>,
    pub unpushed: Vec<Commit>,
    pub unpulled: Vec<Commit>,
    pub stashes: Vec<Commit>,
}

#[derive(Debug, Serialize)]
pub struct File {
    pub status: String,
    pub path: BString,
    pub old_path: Option<BString>,
    pub diff: Option<Diff>,
}

#[derive(Debug, Serialize)]
pub struct Commit {
    pub hash: String,
    /// One line, starting with the hash or the stash's name.
    pub label: String,
}

#[derive(Debug, Serialize)]
pub struct Ran {
    pub top: BString,
    pub code: Option<i32>,
    pub lines: Vec<BString>,
    pub filetype: Option<&'static str>,
    /// Set if the command ran as a job, which means that it may have changed the repository.
    pub job: Option<Id>,
    pub log: Option<std::path::PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct Blame {
    pub top: BString,
    /// A label for each line of the file.
    pub labels: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Version {
    /// `:0` for the index.
    pub revision: String,
    pub exists: bool,
    pub contents: BString,
}

#[derive(Debug, Serialize)]
pub struct Words {
    pub top: BString,
    pub commands: Vec<String>,
    pub refs: Vec<String>,
    pub flags: Vec<String>,
}

/// What git asks of the user through one of rouse's helpers.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "wants", rename_all = "snake_case")]
pub enum GitPrompt {
    Edit { file: BString },
    Secret { prompt: String },
}
