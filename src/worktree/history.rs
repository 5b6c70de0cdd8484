//! What an agent has done with git: which commits are its own, where it has moved, and what it has stashed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::place::{Worktree, quietly};
use crate::git::Repo;

/// How the reflog begins an entry that only moved HEAD to a commit that was there already.
const MOVES: [&str; 3] = ["checkout:", "reset:", "clone:"];
/// The steps of a pull, a merge or a rebase that do the same.
const MOVING_STEPS: [&str; 4] = [": Fast-forward", "(start):", "(finish):", "(abort):"];

/// The past of the worktree's HEAD, or of a submodule's in it.
pub struct History {
    pub repo: Repo,
    /// The commit that the agent began at.
    pub base: String,
    /// `None` on a branch that has no commit yet.
    pub head: Option<String>,
    /// The commits that the reflogs show being made here.
    made: BTreeSet<String>,
    /// The commits that rouse has amended or rebased, which need no keeping.
    replaced: BTreeSet<String>,
    /// Whether a checkout, a reset or a stash has run here.
    pub has_moved: bool,
    /// The agent's own branch, which does not count as a place where a commit is safe.
    branch: String,
}

pub struct Commit {
    pub id: String,
    /// The committer's.
    pub email: String,
    pub subject: String,
}

impl History {
    pub async fn of(worktree: &Worktree, repo: Repo, base: &str) -> Self {
        let (mut made, mut has_moved) = (BTreeSet::new(), false);
        for name in ["HEAD", &worktree.branch_ref()] {
            // A ref that is missing, or has no commit yet, has no reflog either.
            let reflog = repo.git(["log", "--walk-reflogs", "--format=%H %gs", name, "--"]).text().await;
            for (id, what) in reflog.as_deref().unwrap_or("").lines().filter_map(|line| line.split_once(' '))
            {
                let is_move = MOVES.iter().any(|start| what.starts_with(start))
                    || !what.starts_with("commit") && MOVING_STEPS.iter().any(|step| what.contains(step));
                has_moved |= is_move;
                if !is_move && !what.is_empty() && id != base {
                    made.insert(id.to_owned());
                }
            }
        }
        let head = repo.resolve("HEAD").await;
        Self {
            repo,
            base: base.to_owned(),
            head,
            made,
            replaced: BTreeSet::new(),
            has_moved,
            branch: worktree.branch.clone(),
        }
    }

    /// Counts the commits that took the place of others as made here, and those others as gone.
    pub fn allow_for(&mut self, replaced: &BTreeMap<String, String>) {
        self.made.extend(replaced.values().filter(|commit| **commit != self.base).cloned());
        self.replaced.extend(replaced.keys().cloned());
    }

    /// The commit that the agent's own commits up to `tip` stand on. That is `base`, unless the agent has
    /// moved to somebody else's commit, as with `git checkout -b fix main`.
    pub async fn footing(&self, tip: &str) -> Result<String> {
        let unheld = self.unheld([tip]).await?;
        let mut commit = tip.to_owned();
        while self.made.contains(&commit) || unheld.iter().any(|it| it.id == commit) {
            match self.repo.resolve(&format!("{commit}^")).await {
                Some(parent) => commit = parent,
                None => return Ok(self.base.clone()),
            }
        }
        Ok(commit)
    }

    /// The commits that lead to `tips` and that only the agent's branch or its worktree holds, newest first.
    pub async fn unheld(&self, tips: impl IntoIterator<Item: AsRef<str>>) -> Result<Vec<Commit>> {
        let own = format!("--exclude={}", self.branch);
        self.commits(tips, &[&own, "--branches", "--tags", "--remotes"]).await
    }

    /// The commits that lead to `tips`, but neither to `base` nor to what the options in `holders` name.
    pub async fn commits(
        &self,
        tips: impl IntoIterator<Item: AsRef<str>>,
        holders: &[&str],
    ) -> Result<Vec<Commit>> {
        let tips: String = tips.into_iter().map(|tip| format!("{}\n", tip.as_ref())).collect();
        let listing = self.repo.git(["log", "--ignore-missing", "--format=%H%x00%ce%x00%s", "--stdin"]);
        let listing = listing.args(["--not", &self.base]).args(holders).args(["--"]);
        let text = if tips.is_empty() { String::new() } else { listing.input(tips).text().await? };
        let commits = text.lines().filter_map(|line| {
            let [id, email, subject] = line.splitn(3, '\0').collect::<Vec<_>>()[..] else { return None };
            Some(Commit { id: id.to_owned(), email: email.to_owned(), subject: subject.to_owned() })
        });
        Ok(commits.filter(|commit| !self.replaced.contains(&commit.id)).collect())
    }

    /// Every commit that the agent may have made: those in HEAD's reflog, on its branch or in the branch's
    /// reflog, and those that [`Self::keep_reachable`] has kept.
    pub async fn own_tips(&self) -> Result<BTreeSet<String>> {
        let branch = format!("refs/heads/{}", self.branch);
        let reflog = self.repo.git(["log", "--walk-reflogs", "--format=%H", &branch, "--"]).text().await;
        let kept =
            self.repo.git(["for-each-ref", "--format=%(objectname)", &branch, &kept_refs(&self.branch)]);
        let listed = format!("{}\n{}", reflog.unwrap_or_default(), kept.text().await?);
        let listed = listed.split_whitespace().map(str::to_owned);
        Ok(listed.chain(self.made.clone()).chain(self.head.clone()).collect())
    }

    /// Gives a ref to each commit of the agent's that has none, because reflogs expire.
    pub async fn keep_reachable(&self) -> Result<()> {
        let kept = kept_refs(&self.branch);
        let holders = ["--branches", "--tags", "--remotes", &format!("--glob={kept}")];
        let loose = self.commits(self.own_tips().await?, &holders).await?;
        let updates: String =
            loose.iter().map(|Commit { id, .. }| format!("update {kept}/{id:.12} {id}\n")).collect();
        if !updates.is_empty() {
            quietly(&self.repo, ["update-ref", "--stdin"]).input(updates).run().await?;
        }
        Ok(())
    }

    /// The stashes that were made on the agent's branch, on the one that it is on, or on one of its commits, and
    /// then the others. All worktrees of a repository share one list of stashes.
    pub async fn stashes(&self) -> Result<(Vec<Commit>, Vec<Commit>)> {
        let current = self.repo.git(["branch", "--show-current"]).text().await?;
        let current = if current.is_empty() { "(no branch)" } else { &current };
        let listing = self.repo.git(["stash", "list", "--format=%H%x00%P%x00%gs"]).text().await?;
        let (mut own, mut others) = (Vec::new(), Vec::new());
        for line in listing.lines() {
            let [id, parents, subject] = line.splitn(3, '\0').collect::<Vec<_>>()[..] else { continue };
            let is_on = |branch: &str| {
                subject.split(':').next().is_some_and(|on| on.ends_with(&format!(" {branch}")))
            };
            let is_on_own_commit = parents.split(' ').next().is_some_and(|parent| self.made.contains(parent));
            let is_own = self.has_moved && (is_on(&self.branch) || is_on(current) || is_on_own_commit);
            let stash = Commit { id: id.to_owned(), email: String::new(), subject: subject.to_owned() };
            if is_own { own.push(stash) } else { others.push(stash) }
        }
        Ok((own, others))
    }
}

/// The folder of refs that hold an agent's commits which are on no branch.
pub fn kept_refs(branch: &str) -> String {
    format!("refs/{branch}")
}
