//! A child's own git worktree: made before its turn, committed after it, and applied when the user says so.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bstr::ByteSlice;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    agent::{Agent, Hook, HookEvent},
    git::{Call, Repo},
    journal::Cause,
    locks::KeyedLocks,
    review::{Reviews, apply, store, store::Blobs, version::Steps, warn_of},
    text,
};

const LARGEST_DIFFSTAT: usize = 4000;

struct Worktree<'a> {
    child: &'a Arc<Agent>,
    /// The user's.
    project: Repo,
    own: Repo,
    branch: String,
}

pub struct Worktrees {
    itself: Weak<Self>,
    reviews: Arc<Reviews>,
    /// By project. Git cannot add one worktree while it adds or removes another.
    repositories: KeyedLocks<PathBuf>,
}

#[async_trait]
impl Hook for Worktrees {
    async fn before_turn(&self, agent: &Arc<Agent>, _: &CancellationToken) -> Result<()> {
        if agent.header.worktree().is_some() { self.enter_worktree(agent).await } else { Ok(()) }
    }

    async fn after_turn(&self, agent: &Arc<Agent>, _: &CancellationToken) {
        if agent.header.worktree().is_some() {
            warn_of(agent, self.leave_worktree(agent).await);
        }
    }

    /// A child's last job may end with no turn to follow, as when the child is killed.
    fn observe(&self, agent: &Arc<Agent>, event: &HookEvent) {
        let (HookEvent::WorkEnded(..), Some(worktrees)) = (event, self.itself.upgrade()) else { return };
        let agent = agent.clone();
        tokio::spawn(async move {
            if !agent.is_in_turn() && !agent.has_tasks() {
                worktrees.after_turn(&agent, &CancellationToken::new()).await;
            }
        });
    }
}

impl Worktrees {
    pub fn new(reviews: Arc<Reviews>) -> Arc<Self> {
        Arc::new_cyclic(|itself| Self {
            itself: itself.clone(),
            reviews,
            repositories: KeyedLocks::default(),
        })
    }

    async fn enter_worktree(&self, child: &Arc<Agent>) -> Result<()> {
        let worktree = Worktree::of(child).await?;
        if !worktree.exists() {
            let _alone = self.repositories.lock(child.header.project.clone()).await;
            worktree.create().await.context("cannot make its worktree")?;
        }
        Ok(())
    }

    /// Commits what the child has done and adds that to its answer, or removes a worktree with nothing in it.
    async fn leave_worktree(&self, child: &Arc<Agent>) -> Result<()> {
        let worktree = Worktree::of(child).await?;
        if !worktree.exists() || child.has_tasks() {
            return Ok(());
        }
        let (base, tip) = worktree.commit().await?;
        if base == tip && worktree.holds_more().await? {
            let dir = worktree.own.top.display();
            child.postscript(format!("It changed only what git does not track. That is kept in {dir}."));
            return Ok(());
        } else if base == tip {
            child.postscript("It changed nothing, so its worktree was removed.".to_owned());
            return self.remove(&worktree).await;
        }
        let stat = worktree.own.git(["diff", "--stat=100", "--no-ext-diff", &base, &tip]).text().await?;
        child.postscript(format!(
            "Its changes are on the branch {branch}, and not yet in the project:\n {}\n\
             The user applies them with :AgentReview {}. To apply them yourself: git diff --binary {base:.12} {branch} | git apply",
            text::tail(&stat, LARGEST_DIFFSTAT),
            child.id(),
            branch = worktree.branch,
        ));
        Ok(())
    }

    pub async fn worktree_diff(&self, child: &Arc<Agent>) -> Result<String> {
        let worktree = Worktree::existing(child).await?;
        let (base, tip) = worktree.commit().await?;
        worktree
            .own
            .git(["diff", "--stat", "--patch", "--no-color", "--no-ext-diff", &base, &tip])
            .text()
            .await
    }

    /// They then count as the parent's changes, to be reviewed and undone like any others.
    pub async fn apply_worktree(&self, child: &Arc<Agent>) -> Result<()> {
        let worktree = Worktree::existing(child).await?;
        let (base, tip) = worktree.commit().await?;
        let changes = store::compare(&worktree.own, &base, &tip).await?;
        let blobs = Blobs::checked_out(&worktree.own, &changes).await?;
        let steps = changes.iter().map(|change| (change.path.clone(), Steps::forward(change, &blobs)));
        let applied = self.reviews.apply(&child.root(), Cause::Agent, steps.collect()).await?;
        if !applied.is_empty() {
            let name = &child.header.name;
            child.root().notify_model(format!(
                "The user applied the changes of \"{name}\": {}.",
                apply::names(&applied)
            ));
        }
        Ok(())
    }

    pub async fn discard_worktree(&self, child: &Arc<Agent>) -> Result<()> {
        self.remove(&Worktree::existing(child).await?).await
    }

    async fn remove(&self, Worktree { project, own, branch, .. }: &Worktree<'_>) -> Result<()> {
        let _alone = self.repositories.lock(project.top.clone()).await;
        quietly(project, ["worktree", "remove", "--force"]).args([own.top_bytes()]).run().await?;
        quietly(project, ["branch", "--delete", "--force", branch]).run().await.map(drop)
    }
}

impl<'a> Worktree<'a> {
    async fn of(child: &'a Arc<Agent>) -> Result<Self> {
        let dir =
            child.header.worktree().with_context(|| format!("{} has no worktree", child.header.name))?;
        let env = &child.env().context("open Neovim in the agent's project first")?.variables;
        let project = Repo::discover(&child.header.project, env).await?;
        let own = Repo { top: dir.to_owned(), ..project.clone() };
        Ok(Self { child, project, own, branch: format!("rouse/{}", child.id()) })
    }

    async fn existing(child: &'a Arc<Agent>) -> Result<Self> {
        let (worktree, name) = (Self::of(child).await?, &child.header.name);
        ensure!(!child.is_in_turn() && !child.has_tasks(), "{name} is still at work");
        ensure!(worktree.exists(), "{name} has no changes left in a worktree");
        Ok(worktree)
    }

    fn exists(&self) -> bool {
        self.own.top.join(".git").exists()
    }

    /// The commit that it started from is remembered under its path.
    fn key(&self) -> String {
        self.own.top.display().to_string()
    }

    async fn create(&self) -> Result<()> {
        let (project, dir) = (&self.project, self.own.top.as_os_str().as_bytes());
        // A branch whose directory was deleted may be all that is left of the child's work.
        let start = match project.git(["rev-parse", "--verify", "--quiet", &self.branch]).text().await {
            Ok(tip) => tip,
            Err(_) => {
                let base = present_files(project).await?;
                self.child.remember(self.key(), Value::String(base.clone()))?;
                base
            }
        };
        let adding = quietly(project, ["worktree", "add", "--force", "--force", "-B", &self.branch]);
        adding.args([dir, start.as_bytes()]).run().await?;
        Ok(fs::create_dir_all(&self.child.header.cwd)?)
    }

    /// Whether there is anything in it beyond what is committed: ignored files, or files in a submodule.
    async fn holds_more(&self) -> Result<bool> {
        let others =
            self.own.git(["ls-files", "--others", "--directory", "--no-empty-directory"]).run().await?;
        let staged = self.own.git(["ls-files", "--stage", "-z"]).run().await?;
        let modules = staged.split_str("\0").filter(|entry| entry.starts_with(store::GITLINK.as_bytes()));
        let mut dirs = modules
            .filter_map(|entry| Some(self.own.top.join(entry.split_once_str("\t")?.1.to_path_lossy())));
        Ok(!others.is_empty()
            || dirs.any(|dir| fs::read_dir(dir).is_ok_and(|mut files| files.next().is_some())))
    }

    /// Returns the commits at which the child's work begins and ends.
    async fn commit(&self) -> Result<(String, String)> {
        let (own, base) = (&self.own, self.child.recall(&self.key()));
        let base = base.as_str().context("it is not known where the worktree began")?.to_owned();
        add_all(own, None).await?;
        let tip = commit_index(own, None, &self.child.row().title).await?;
        quietly(own, ["checkout", "--quiet", "-B", &self.branch, &tip]).run().await?;
        Ok((base, tip))
    }
}

/// A commit of the files as they are on disk, made without touching the user's index or branch.
async fn present_files(project: &Repo) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let (index, theirs) = (scratch.path().join("index"), project.git_dir.join("index"));
    // A copy spares git from reading every file. Its date tells git which files it cannot go by.
    if let Ok(written) = theirs.metadata().and_then(|theirs| theirs.modified()) {
        fs::copy(theirs, &index)?;
        fs::File::open(&index)?.set_modified(written)?;
    }
    add_all(project, Some(&index)).await?;
    commit_index(project, Some(&index), "The uncommitted changes that a child started from").await
}

/// Passes over what git cannot add, such as a repository with no commit.
async fn add_all(repo: &Repo, index: Option<&Path>) -> Result<()> {
    let added =
        index.into_iter().fold(repo.git(["add", "--all", "--ignore-errors"]), Call::index).output().await?;
    ensure!(matches!(added.status.code(), Some(0 | 1)), "{}", text::decode(&added.stderr).trim());
    Ok(())
}

/// A commit on top of HEAD, or HEAD itself if the index holds nothing new. No ref moves.
async fn commit_index(repo: &Repo, index: Option<&Path>, message: &str) -> Result<String> {
    let tree = index.into_iter().fold(repo.git(["write-tree"]), Call::index).text().await?;
    let head = repo.git(["rev-parse", "HEAD", "HEAD^{tree}"]).text().await.unwrap_or_default();
    let head = head.split_once('\n');
    if let Some((commit, _)) = head.filter(|(_, old)| *old == tree) {
        return Ok(commit.to_owned());
    }
    let author = ["-c", "user.name=rouse", "-c", "user.email=rouse@localhost"];
    let parent = head.into_iter().flat_map(|(commit, _)| ["-p", commit]);
    repo.git(author).args(["commit-tree", "--no-gpg-sign", "-m", message, &tree]).args(parent).text().await
}

/// Runs none of the user's hooks.
fn quietly<const N: usize>(repo: &Repo, arguments: [&str; N]) -> Call {
    repo.git(["-c", "core.hooksPath=/dev/null"]).args(arguments)
}
