//! Where an agent's worktree is, and the repositories that git is run in on its behalf.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use super::filters;
use crate::{
    agent::Agent,
    config::{paths, repository::HOOK_VARIABLES},
    files::disk,
    git::{Call, Repo},
    journal::{Mode, WorktreeState},
    provider::AgentEnv,
    review::Contents,
    secrets,
};

/// Names the files to copy although git ignores them, or although they are secrets, as a `.gitignore` would.
const INCLUDE_FILE: &str = ".worktreeinclude";

/// An agent's own worktree, which may not exist at present.
pub struct Worktree {
    pub agent: Arc<Agent>,
    /// The checkout that it is made from: the user's, or for a child that of a parent which has a worktree too.
    pub project: Repo,
    /// The worktree itself. Its `git_dir` is not meaningful.
    pub own: Repo,
    pub branch: String,
    pub private: Private,
    home: Option<PathBuf>,
    state: PathBuf,
}

/// The folder beside a worktree that holds its starting point, so that the user's repository need not.
pub struct Private(pub PathBuf);

impl Private {
    pub fn beside(worktree: &Path) -> Self {
        Self(worktree.with_extension("start"))
    }

    pub fn record(&self) -> PathBuf {
        self.0.join("start.json")
    }

    /// A git directory with the raw bytes of the files that differ from their commit.
    pub fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    /// Exists while the worktree is being made or removed. Files that are missing then are not deletions. It holds
    /// the branch's tip if the branch is to go too.
    pub fn unfinished(&self) -> PathBuf {
        self.0.join("unfinished")
    }

    /// The paths that the agent's file tools were given, each followed by a zero byte.
    pub fn written(&self) -> PathBuf {
        self.0.join("written")
    }

    /// Exists once the agent has run a git command that can discard uncommitted changes.
    pub fn discarded(&self) -> PathBuf {
        self.0.join("discarded")
    }

    /// The patterns that hide the user's untracked files from the agent's own git commands.
    pub fn excludes(&self) -> PathBuf {
        self.0.join("excludes")
    }

    /// Exists until the setup command has had its turn, and holds the id of the call that runs it.
    pub fn setup(&self) -> PathBuf {
        self.0.join("setup")
    }

    /// Exists while a rebase has put the user's files into the worktree, and not yet into the starting point.
    pub fn rebasing(&self) -> PathBuf {
        self.0.join("rebasing")
    }

    /// What undo and redo can take back in the worktree.
    pub fn steps(&self) -> PathBuf {
        self.0.join("steps.json")
    }
}

impl Worktree {
    pub async fn of(agent: &Arc<Agent>) -> Result<Self> {
        let agent_env = agent.env().context("open Neovim in the agent's project first")?;
        Self::with(agent, &agent_env).await
    }

    pub async fn with(agent: &Arc<Agent>, agent_env: &AgentEnv) -> Result<Self> {
        let (header, origin) = (&agent.header, agent.header.origin());
        let dir = header.own_worktree().with_context(|| format!("{} has no worktree", agent.row().name))?;
        let mut env = agent_env.variables.clone();
        HOOK_VARIABLES.iter().for_each(|name| env.remove(name));
        // Once a parent's worktree is gone, the project stands in for it.
        let origin = if origin.exists() { origin } else { &header.project };
        let mut project = Repo::discover(origin, &env).await?;
        ensure!(project.top == origin, "{} is not the top of a repository", origin.display());
        filters::start_in(&header.project, &mut project).await?;
        Ok(Self {
            agent: agent.clone(),
            own: Repo { top: dir.to_owned(), ..project.clone() },
            project,
            // A format 1 journal names no branch, and its worktree's is named after the id.
            branch: agent.worktree_state().branch.unwrap_or_else(|| format!("rouse/{}", agent.id())),
            private: Private::beside(dir),
            home: agent_env.config.home.as_deref().map(paths::resolve),
            state: paths::resolve(agent_env.config.state.root()),
        })
    }

    pub fn name(&self) -> String {
        self.agent.row().name
    }

    pub fn check_exists(&self) -> Result<()> {
        ensure!(self.exists(), "{} has no changes left in a worktree", self.name());
        Ok(())
    }

    pub fn is_at_rest(&self) -> bool {
        !self.agent.is_in_turn() && !self.agent.has_tasks()
    }

    pub fn check_at_rest(&self) -> Result<()> {
        ensure!(self.is_at_rest(), "{} is still at work", self.name());
        Ok(())
    }

    /// Puts the branch in the agent's row, and whether there are changes that the project lacks.
    pub fn publish(&self, unapplied: bool) -> Result<()> {
        self.agent.set_worktree_state(WorktreeState { branch: Some(self.branch.clone()), unapplied })
    }

    /// Whether some checkout has the branch checked out, be it this worktree or one of the user's.
    pub async fn is_checked_out(&self) -> Result<bool> {
        let places = self.project.git(["for-each-ref", "--format=%(worktreepath)", &self.branch_ref()]);
        Ok(!places.text().await?.is_empty())
    }

    pub async fn is_on_branch(&self) -> bool {
        self.own.git(["symbolic-ref", "--quiet", "HEAD"]).text().await.is_ok_and(|on| on == self.branch_ref())
    }

    /// Whether a file of the project is one of rouse's own, because the project holds the state directory.
    pub fn is_state(&self, path: &Path) -> bool {
        let top = &self.project.top;
        !top.starts_with(&self.state) && top.join(path).starts_with(&self.state)
    }

    /// The project's [`INCLUDE_FILE`]. A symlink does not count, because jobs get to read the patterns, and a cloned
    /// repository could have it lead to any of the user's files.
    pub fn include_file(&self) -> Option<PathBuf> {
        Some(self.project.top.join(INCLUDE_FILE)).filter(|file| file.is_file() && !file.is_symlink())
    }

    pub fn dir(&self) -> &Path {
        &self.own.top
    }

    pub fn exists(&self) -> bool {
        // A folder that cannot be read must not be taken for a missing one, which would be cleared away.
        let has_files = match fs::read_dir(self.dir()) {
            Ok(mut files) => files.next().is_some(),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        };
        has_files && !self.private.unfinished().exists()
    }

    /// The branch's full name, which no tag or file can be mistaken for.
    pub fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    pub async fn tip(&self) -> Option<String> {
        self.project.resolve(&self.branch_ref()).await
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        secrets::is_secret(&self.project.top.join(path), self.home.as_deref())
    }
}

/// The repository at `path` within another, or that one itself if the path is empty.
pub fn within(repo: &Repo, path: &str) -> Repo {
    Repo { top: repo.top.join(path), ..repo.clone() }
}

/// A git command that runs none of the user's hooks, and keeps reflogs even if the user keeps none.
pub fn quietly(repo: &Repo, arguments: impl IntoIterator<Item: AsRef<[u8]>>) -> Call {
    repo.git(["-c", "core.hooksPath=/dev/null", "-c", "core.logAllRefUpdates=true"]).args(arguments)
}

/// Looks at the files below a folder without following any symlink, even one in the place of a folder.
pub struct Disk {
    top: PathBuf,
    is_real_dir: HashMap<PathBuf, bool>,
}

impl Disk {
    pub fn at(top: &Path) -> Self {
        Self { top: paths::resolve(top), is_real_dir: HashMap::new() }
    }

    /// `None` unless the path is a regular file or a symlink.
    pub fn file(&mut self, path: &Path) -> Option<fs::Metadata> {
        let file = self.top.join(path);
        let is_real = |dir: &PathBuf| dir.canonicalize().is_ok_and(|real| real == *dir);
        let is_reachable = *self.is_real_dir.entry(file.parent()?.to_owned()).or_insert_with_key(is_real);
        file.symlink_metadata().ok().filter(|found| is_reachable && (found.is_file() || found.is_symlink()))
    }

    pub fn read(&mut self, path: &Path) -> Result<Option<Contents>> {
        let (Some(found), file) = (self.file(path), self.top.join(path)) else { return Ok(None) };
        let (mode, bytes) = match found.permissions().mode() & 0o100 {
            _ if found.is_symlink() => (Mode::Symlink, fs::read_link(file)?.into_os_string().into_vec()),
            0 => (Mode::File, disk::load(&file)?),
            _ => (Mode::Executable, disk::load(&file)?),
        };
        Ok(Some(Contents { bytes, mode }))
    }
}
