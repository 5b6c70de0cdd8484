//! One worktree, and the one place where git is run on pipes.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use bstr::{BString, ByteSlice};
use tokio::{
    io::AsyncWriteExt,
    process::Command,
    time::{Instant, sleep},
};

use crate::config::{Environment, paths};

/// Another git, such as a plugin's, rarely holds the index for longer.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const LOCK_RETRY: Duration = Duration::from_millis(40);
/// For commands that take paths only as arguments, whose total length the kernel limits.
pub const PATHS_AT_ONCE: usize = 500;
/// The most that is sent to the editor in one piece.
pub const LARGEST_OUTPUT: usize = 64 << 20;
/// Git's modes for a symbolic link and for a submodule.
pub const LINK: &str = "120000";
pub const SUBMODULE: &str = "160000";

/// Settings for all output that is not a terminal's. `color.ui` is only the default of the other colours, and
/// the prefixes are how the editor finds the file of a hunk.
pub const FOR_BUFFERS: [&str; 11] = [
    "color.ui=never",
    "color.branch=never",
    "color.diff=never",
    "color.grep=never",
    "color.showBranch=never",
    "color.status=never",
    "diff.noprefix=false",
    "diff.mnemonicPrefix=false",
    "diff.srcPrefix=a/",
    "diff.dstPrefix=b/",
    "i18n.logOutputEncoding=UTF-8",
];
/// Further settings for output that rouse parses.
const FOR_PARSING: [&str; 4] =
    ["diff.suppressBlankEmpty=false", "log.showSignature=false", "log.showRoot=true", "core.quotePath=false"];

#[derive(Clone)]
pub struct Repo {
    pub top: PathBuf,
    /// In a linked worktree or a submodule, this is not `top/.git`.
    pub git_dir: PathBuf,
    pub env: Environment,
}

/// A git command that is being put together.
pub struct Call {
    command: Command,
    input: Option<BString>,
}

impl Repo {
    pub async fn discover(path: &Path, env: &Environment) -> Result<Self> {
        let mut outside = Self::outside(&paths::resolve(path), env);
        // As for a commit message, which lies in the git directory.
        if let Some(git_dir) = outside.top.ancestors().find(|dir| dir.ends_with(".git")) {
            outside.top = git_dir.with_file_name("");
        }
        let found = outside.git(["rev-parse", "--show-toplevel", "--absolute-git-dir"]).run().await?;
        // git does not quote a newline in a path, so then only a second look tells where the first ends.
        let top_lines = match found.lines().count() {
            ..=2 => 1,
            _ => outside.git(["rev-parse", "--show-toplevel"]).run().await?.lines().count(),
        };
        let end = found.find_iter("\n").nth(top_lines - 1).context("git names no worktree here")?;
        let [top, git_dir] = [&found[..end], &found[end + 1..found.len() - 1]]
            .map(|path| PathBuf::from(OsStr::from_bytes(path)));
        Ok(Self { top, git_dir, ..outside })
    }

    /// A directory that may be in no repository.
    pub fn outside(path: &Path, env: &Environment) -> Self {
        let top = path.ancestors().find(|dir| dir.is_dir()).unwrap_or(path).to_owned();
        Self { git_dir: top.join(".git"), top, env: env.clone() }
    }

    /// The git directory that all worktrees of the repository share.
    pub fn common_dir(&self) -> PathBuf {
        let relative = std::fs::read(self.git_dir.join("commondir")).unwrap_or_default();
        paths::resolve(&self.git_dir.join(OsStr::from_bytes(relative.trim_end())))
    }

    pub fn top_bytes(&self) -> BString {
        self.top.as_os_str().as_bytes().into()
    }

    /// A file's path from the top, which is where a relative path is taken to start already. A symbolic link
    /// is a file of its own to git, so only those among the directories are followed.
    pub fn relative(&self, file: &BString) -> Result<BString> {
        if !file.starts_with(b"/") {
            return Ok(file.clone());
        }
        let file = file.to_path()?;
        let file = match file.parent().zip(file.file_name()) {
            Some((parent, name)) => paths::resolve(parent).join(name),
            None => paths::resolve(file),
        };
        let relative = file
            .strip_prefix(&self.top)
            .with_context(|| format!("{} is outside the repository", file.display()))?;
        Ok(relative.as_os_str().as_bytes().into())
    }

    /// The object that a name stands for, if there is one.
    pub async fn resolve(&self, name: &str) -> Option<String> {
        self.git(["rev-parse", "--verify", "--quiet", name]).text().await.ok()
    }

    pub async fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.git(["merge-base", "--is-ancestor", older, newer]).run().await.is_ok()
    }

    /// rouse's own commands, whose paths are never patterns.
    pub fn git(&self, arguments: impl IntoIterator<Item: AsRef<[u8]>>) -> Call {
        self.parsable(["--literal-pathspecs"]).args(arguments)
    }

    /// A command whose output rouse parses, and whose paths may be the user's patterns.
    pub fn parsable(&self, arguments: impl IntoIterator<Item: AsRef<[u8]>>) -> Call {
        let mut call = self.as_typed(FOR_PARSING.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        // This variable would beat `--unified`.
        call.command.env_remove("GIT_DIFF_OPTS");
        call
    }

    /// A command of the user's.
    pub fn as_typed(&self, arguments: impl IntoIterator<Item: AsRef<[u8]>>) -> Call {
        let mut command =
            Command::from(self.env.umask().command(paths::program_for(&self.top, "git", &self.env)));
        command.current_dir(&self.top).env_clear().envs(self.env.iter()).kill_on_drop(true);
        // A read must never be what holds the index when a write comes.
        Call { command, input: None }
            .args(["--no-optional-locks", "--no-pager"])
            .args(FOR_BUFFERS.iter().flat_map(|setting| ["-c", setting]))
            .args(arguments)
    }

    /// Gives another git a moment to finish. The lock is its own, so it is never removed.
    pub async fn await_index(&self) {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        while self.git_dir.join("index.lock").exists() && Instant::now() < deadline {
            sleep(LOCK_RETRY).await;
        }
    }

    /// Runs a command that writes the index, again if another git took it at that very moment.
    pub async fn write(&self, call: impl Fn() -> Call) -> Result<BString> {
        match call().run().await {
            Err(error) if error.to_string().contains("index.lock") => {
                self.await_index().await;
                call().run().await
            }
            result => result,
        }
    }
}

impl Call {
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        for argument in arguments {
            self.command.arg(OsStr::from_bytes(argument.as_ref()));
        }
        self
    }

    pub fn input(self, input: impl Into<BString>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    /// Gives any number of paths, on standard input.
    pub fn paths(self, paths: &[&BString]) -> Self {
        self.args(["--pathspec-from-file=-", "--pathspec-file-nul"]).input(bstr::join(b"\0", paths))
    }

    pub fn index(mut self, file: &Path) -> Self {
        self.command.env("GIT_INDEX_FILE", file);
        self
    }

    pub async fn output(mut self) -> Result<Output> {
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        let mut git = self
            .command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run git")?;
        if let Some((mut stdin, input)) = git.stdin.take().zip(self.input) {
            // If git stops reading, its own complaint says why.
            tokio::spawn(async move { stdin.write_all(&input).await });
        }
        Ok(git.wait_with_output().await?)
    }

    /// Its output, or else its own words as the error.
    pub async fn run(self) -> Result<BString> {
        let output = self.output().await?;
        if !output.status.success() {
            bail!("{}", [output.stderr, output.stdout].concat().trim().as_bstr());
        }
        Ok(output.stdout.into())
    }

    /// Its output as one line of text.
    pub async fn text(self) -> Result<String> {
        Ok(self.run().await?.trim().to_str_lossy().into_owned())
    }
}
