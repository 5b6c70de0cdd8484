//! Where a child's worktree is, and the repositories that git is run in on its behalf.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use crate::{
    agent::Agent,
    config::paths,
    git::{Call, Repo},
    secrets,
};

/// A child's worktree, which may not exist at present.
pub struct Worktree {
    pub child: Arc<Agent>,
    /// The user's repository.
    pub project: Repo,
    /// The worktree itself. Its `git_dir` is not meaningful.
    pub own: Repo,
    pub branch: String,
    pub private: Private,
    home: Option<PathBuf>,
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

    /// Exists while the worktree is being made or removed. Files that are missing then are not deletions.
    pub fn unfinished(&self) -> PathBuf {
        self.0.join("unfinished")
    }

    /// The paths that the child's file tools were given, each followed by a zero byte.
    pub fn written(&self) -> PathBuf {
        self.0.join("written")
    }

    /// Exists once the child has run a git command that can discard uncommitted changes.
    pub fn discarded(&self) -> PathBuf {
        self.0.join("discarded")
    }

    /// The patterns that hide the user's untracked files from the child's own git commands.
    pub fn excludes(&self) -> PathBuf {
        self.0.join("excludes")
    }
}

impl Worktree {
    pub async fn of(child: &Arc<Agent>) -> Result<Self> {
        let header = &child.header;
        let dir = header.worktree().with_context(|| format!("{} has no worktree", header.name))?;
        let agent_env = child.env().context("open Neovim in the agent's project first")?;
        let mut env = agent_env.variables.clone();
        // A git hook that starts rouse exports these, and they would aim every command at the user's index.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            env.remove(name);
        }
        let project = Repo::discover(&header.project, &env).await?;
        ensure!(project.top == header.project, "{} is not the top of a repository", header.project.display());
        Ok(Self {
            child: child.clone(),
            own: Repo { top: dir.to_owned(), ..project.clone() },
            project,
            branch: format!("rouse/{}", child.id()),
            private: Private::beside(dir),
            home: agent_env.config.home.as_deref().map(paths::resolve),
        })
    }

    /// The worktree of a child that is not changing it.
    pub async fn at_rest(child: &Arc<Agent>) -> Result<Self> {
        let worktree = Self::of(child).await?;
        ensure!(is_at_rest(child), "{} is still at work", child.header.name);
        ensure!(worktree.exists(), "{} has no changes left in a worktree", child.header.name);
        Ok(worktree)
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
        resolve(&self.project, &self.branch_ref()).await
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        secrets::is_secret(&self.project.top.join(path), self.home.as_deref())
    }
}

pub fn is_at_rest(child: &Agent) -> bool {
    !child.is_in_turn() && !child.has_tasks()
}

/// The repository at `path` within another, or that one itself if the path is empty.
pub fn within(repo: &Repo, path: &str) -> Repo {
    Repo { top: repo.top.join(path), ..repo.clone() }
}

/// The object that a name stands for, if there is one.
pub async fn resolve(repo: &Repo, name: &str) -> Option<String> {
    repo.git(["rev-parse", "--verify", "--quiet", name]).text().await.ok()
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
}
