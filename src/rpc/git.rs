//! What an editor asks of git. Paths and file contents are bytes, as they are to git.

use anyhow::Result;
use bstr::BString;
use serde::{Deserialize, Serialize};

use super::wire;
use crate::id::Id;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum GitOp {
    /// Answers with [`Status`], including the diffs of the `expanded` files.
    Status { expanded: Vec<Target> },
    /// Answers with the [`Diff`] of each file, in the same order.
    Diffs { files: Vec<Target> },
    /// Answers with [`Changed`].
    Change { action: Action, targets: Vec<Target> },
    /// Stages files as they are on disk, with `force` even if they are ignored. Answers with nothing.
    Add { paths: Vec<BString>, force: bool },
    /// Answers with [`Written`].
    Write(Write),
    /// A command of the user's. Answers with [`Ran`] when it is over.
    Run {
        words: Vec<BString>,
        key: u32,
        /// Files that the command would destroy. Those that no commit has are copied first.
        #[serde(default)]
        keep: Vec<BString>,
        /// Asks for the standard output by itself, byte for byte.
        #[serde(default)]
        captures: bool,
    },
    /// A command that only reads, run under settings that keep its output parsable. Answers with its
    /// [`Output`].
    Read { words: Vec<BString> },
    /// Answers with the first `limit` commits of `git log`, as [`Batches`] of [`Logged`].
    Log { words: Vec<BString>, limit: usize },
    /// Answers with [`Blame`]. `contents` stands for the file on disk.
    Blame { words: Vec<BString>, path: BString, contents: Option<BString> },
    /// Answers with the [`Object`], or with nothing if git knows no such revision. `:0` to `:3` are the stages
    /// of the index.
    Object {
        revision: BString,
        path: Option<BString>,
        /// Leaves out the contents.
        #[serde(default)]
        is_brief: bool,
    },
    /// Answers with the [`Words`] that complete a command.
    Words { command: Option<String> },
    /// Answers with a commit message for what is staged.
    Draft,
}

impl GitOp {
    pub fn may_write(&self) -> bool {
        matches!(self, Self::Change { .. } | Self::Add { .. } | Self::Write(_) | Self::Run { .. })
    }

    /// Whether the operation comes after the writes that were asked for before it. The status need not, because
    /// it is read again after each write.
    pub fn is_ordered(&self) -> bool {
        !matches!(self, Self::Status { .. } | Self::Diffs { .. } | Self::Words { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Stage,
    Unstage,
    Discard,
    /// Discards, and takes our side of a conflict.
    Ours,
    /// Discards, and takes their side of a conflict.
    Theirs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    pub kind: Option<Kind>,
    pub lines: Option<Lines>,
}

/// What a path in the status is, if it is not a plain file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Directory,
    Symlink,
    Submodule,
    /// A submodule that is at the recorded commit, and has changes of its own.
    DirtySubmodule,
}

#[derive(Debug, Default, Serialize)]
pub struct Changed {
    /// How to get back what was discarded.
    pub recovery: Option<String>,
    /// For each target that was left alone, why.
    pub skipped: Vec<String>,
}

/// Stages `contents` under `path`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Write {
    pub path: BString,
    pub contents: BString,
    /// `contents` is where a symbolic link points.
    #[serde(default)]
    pub is_link: bool,
    /// Stages the file even if it is ignored.
    #[serde(default)]
    pub force: bool,
    /// The blob that the index must still have, or an empty string if it must have none.
    pub base: Option<String>,
    /// Puts `contents` in the worktree too.
    #[serde(default)]
    pub checkout: bool,
}

#[derive(Debug, Serialize)]
pub struct Written {
    pub blob: String,
    /// How to get back what was overwritten.
    pub recovery: Option<String>,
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
    /// The file of patterns to ignore that no commit has.
    pub exclude: BString,
    pub head: String,
    pub upstream: Option<String>,
    /// The operation in progress, such as a rebase.
    pub operation: Option<String>,
    pub untracked: Vec<File>,
    pub unstaged: Vec<File>,
    pub staged: Vec<File>,
    pub conflicted: Vec<File>,
    /// The steps of a rebase, the last one first.
    pub rebasing: Vec<Commit>,
    pub unpushed: Vec<Commit>,
    pub unpulled: Vec<Commit>,
    pub stashes: Vec<Commit>,
}

#[derive(Debug, Serialize)]
pub struct File {
    pub status: String,
    pub path: BString,
    pub old_path: Option<BString>,
    pub kind: Option<Kind>,
    pub diff: Option<Diff>,
}

#[derive(Debug, Serialize)]
pub struct Commit {
    /// A step of a rebase, such as `exec`, may have none.
    pub hash: Option<String>,
    pub label: String,
}

#[derive(Debug, Serialize)]
pub struct Ran {
    pub top: BString,
    pub code: Option<i32>,
    pub lines: Vec<BString>,
    /// The captured output of a command that has succeeded. `lines` then has only git's remarks.
    pub stdout: Option<BString>,
    pub filetype: Option<&'static str>,
    /// Set if the command ran as a job, which means that it may have changed the repository.
    pub job: Option<Id>,
    pub log: Option<std::path::PathBuf>,
    /// The number of files with conflicts, if the command stopped at new ones.
    pub conflicts: Option<usize>,
    /// How to get back the files that were copied beforehand.
    pub recovery: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: BString,
    pub stderr: BString,
}

/// A long list, as short lists that are each packed into one string. The editor receives those at the cost of
/// a copy, and unpacks them between keystrokes.
#[derive(Debug, Serialize)]
pub struct Batches(Vec<BString>);

impl Batches {
    const SIZE: usize = 50;

    pub fn of(records: &[impl Serialize]) -> Result<Self> {
        let pack = |batch| Ok(wire::to_bytes(&wire::encode(&batch)?).into());
        records.chunks(Self::SIZE).map(pack).collect::<Result<_>>().map(Self)
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Logged {
    pub hash: String,
    pub short: String,
    pub date: String,
    pub author: String,
    pub subject: String,
    pub refs: String,
    /// The file's name in this commit, under `--name-status` or `-L`.
    pub path: Option<BString>,
    /// Where the first hunk begins, under `-L`.
    pub line: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct Blame {
    /// Of [`Origin`].
    pub origins: Batches,
    /// Of [`Span`], in the order of the file.
    pub spans: Batches,
}

/// A commit that lines come from, and the name that the file had there.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Origin {
    /// Absent for lines that no commit has yet.
    pub hash: Option<String>,
    pub author: String,
    pub date: String,
    pub path: BString,
    /// The commit is the first that blame looked at, so the lines may be older.
    pub boundary: bool,
}

/// Neighbouring lines with one origin. All numbers count from 1.
#[derive(Debug, Serialize)]
pub struct Span {
    pub origin: usize,
    pub line: usize,
    pub original_line: usize,
    pub count: usize,
}

#[derive(Debug, Serialize)]
pub struct Object {
    pub top: BString,
    /// A full hash, or a stage.
    pub revision: String,
    pub path: Option<BString>,
    /// `blob`, `tree`, `commit` or `tag`. Absent if the revision lacks the path.
    pub kind: Option<String>,
    pub hash: Option<String>,
    /// A blob as it would be checked out, the output of `ls-tree -z`, a commit with its patch, or a tag.
    pub contents: BString,
    pub is_utf8: bool,
    /// The blob is where a symbolic link points.
    pub is_link: bool,
    /// The index has no stage 0 for the path, but the stages of a conflict.
    pub is_conflicted: bool,
}

#[derive(Debug, Serialize)]
pub struct Words {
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
