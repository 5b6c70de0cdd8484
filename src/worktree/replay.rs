//! Copying a branch's commits onto the user's HEAD. No hook runs, and no checkout's files are touched.

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;

use super::{
    changes::Changes,
    commit,
    place::{Worktree, quietly},
    start::Start,
};
use crate::git::Repo;

/// The result of copying commits, each onto the copy before it, until one conflicts.
pub struct Replayed {
    /// Each commit with its copy. One that changed nothing there has the commit before it for a copy.
    pub copies: Vec<(String, String)>,
    pub tip: String,
    /// The commit that conflicts.
    pub stuck: Option<String>,
}

/// Commits that are ready to be added to the user's branch.
pub struct Landing {
    head: String,
    replayed: Replayed,
}

/// The agent's commits that `head` lacks, oldest first.
pub async fn unlanded(worktree: &Worktree, changes: &Changes, head: &str) -> Result<Vec<String>> {
    let (own, history) = (&worktree.own, &changes.history);
    let Some(tip) = &history.head else { return Ok(Vec::new()) };
    let footing = history.footing(tip).await?;
    let listed = own.git(["rev-list", "--reverse", "--first-parent", tip, "--not", &footing, head, "--"]);
    let mut commits = Vec::new();
    for commit in listed.text().await?.lines() {
        if !is_landed(own, &changes.start, commit, head).await {
            commits.push(commit.to_owned());
        }
    }
    Ok(commits)
}

/// Whether `head` holds a copy of the commit.
pub async fn is_landed(repo: &Repo, start: &Start, commit: &str, head: &str) -> bool {
    let Some(copy) = start.landed.get(commit) else { return false };
    repo.is_ancestor(copy, head).await
}

pub async fn replay(repo: &Repo, commits: &[String], onto: &str) -> Result<Replayed> {
    let mut replayed = Replayed { copies: Vec::new(), tip: onto.to_owned(), stuck: None };
    for commit in commits {
        let Some(copy) = copy(repo, commit, &replayed.tip).await? else {
            return Ok(Replayed { stuck: Some(commit.clone()), ..replayed });
        };
        replayed.copies.push((commit.clone(), copy.clone()));
        replayed.tip = copy;
    }
    Ok(replayed)
}

/// Makes a commit's change in `onto`, with its author and message. Returns `None` if they conflict.
async fn copy(repo: &Repo, commit: &str, onto: &str) -> Result<Option<String>> {
    let parent =
        repo.resolve(&format!("{commit}^")).await.context("a commit of the agent's has no parent")?;
    if parent == onto {
        return Ok(Some(commit.to_owned()));
    }
    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    repo.git(["read-tree", onto]).index(&index).run().await?;
    let patch = repo.git(["diff-tree", "--patch", "--binary", "--full-index", &parent, commit]).run().await?;
    let applying = repo.git(["apply", "--cached", "--3way", "--whitespace=nowarn"]).index(&index);
    if !patch.is_empty() && applying.input(patch).run().await.is_err() {
        return Ok(None);
    }
    let tree = repo.git(["write-tree"]).index(&index).text().await?;
    if repo.resolve(&format!("{onto}^{{tree}}")).await.as_ref() == Some(&tree) {
        return Ok(Some(onto.to_owned()));
    }
    let shown =
        repo.git(["show", "--no-patch", "--format=format:%an%x00%ae%x00%aI%x00%B", commit]).run().await?;
    let (shown, mut as_author) = (shown.to_str_lossy(), repo.clone());
    let mut fields = shown.splitn(4, '\0');
    for (name, value) in ["NAME", "EMAIL", "DATE"].into_iter().zip(&mut fields) {
        as_author.env.set(&format!("GIT_AUTHOR_{name}"), value);
    }
    commit::create(&as_author, &tree, Some(onto), fields.next().unwrap_or_default()).await.map(Some)
}

impl Landing {
    /// Changes nothing that the user can see, and fails if the commits cannot be added.
    pub async fn prepare(worktree: &Worktree, changes: &Changes) -> Result<Self> {
        let project = &worktree.project;
        ensure!(
            project.top == worktree.agent.header.project,
            "its changes go to its parent's worktree, uncommitted"
        );
        ensure!(!project.has_operation().await?, "first finish your merge, rebase, cherry-pick or bisection");
        ensure!(
            !worktree.private.rebasing().exists(),
            "a rebase of its worktree was cut short; rebase it again"
        );
        let head = project.resolve("HEAD").await.context("your branch has no commit to add them to")?;
        let replayed = replay(&worktree.own, &unlanded(worktree, changes, &head).await?, &head).await?;
        if let Some(commit) = &replayed.stuck {
            bail!(
                "its commit {commit:.7} conflicts with yours; apply the changes uncommitted, or have it rebase"
            );
        }
        // Only `git add --force` gets such a file into a commit.
        let touched =
            project.git(["log", "--format=", "--name-only", "-z", &replayed.tip, "--not", &head, "--"]);
        let touched = touched.text().await?;
        if let Some(path) = touched.split('\0').find(|path| changes.start.included.contains(*path)) {
            bail!("its commits hold your {path}; apply the changes uncommitted");
        }
        let staging = project.git(["read-tree", "--dry-run", "-i", "-m", &head, &replayed.tip]).run().await;
        staging.context("first commit or unstage your staged changes to the same files")?;
        Ok(Self { head, replayed })
    }

    /// Moves the user's index and branch, once their files have the changes. Returns how many commits it added.
    ///
    /// The index comes first: if the host dies in between, the changes are staged, and not their reversal.
    pub async fn finish(self, worktree: &Worktree) -> Result<usize> {
        let (project, Self { head, replayed: Replayed { copies, tip, .. } }) = (&worktree.project, self);
        let mut start = Start::load(worktree).await?;
        start.landed.extend(copies);
        start.save(worktree)?;
        let moving = async {
            project.write(|| quietly(project, ["read-tree", "-i", "-m", &head, &tip])).await?;
            let reason = format!("commit: the work on {}", worktree.branch);
            quietly(project, ["update-ref", "-m", &reason, "HEAD", &tip, &head]).run().await
        };
        moving.await.context("the changes are applied, but not committed")?;
        quietly(project, ["update-index", "-q", "--refresh"]).output().await?;
        Ok(project.git(["rev-list", "--count", &tip, "--not", &head, "--"]).text().await?.parse()?)
    }
}
