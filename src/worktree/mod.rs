//! A child's own git worktree: made before its turn, committed after it, applied on request, and removed only
//! when nothing would be lost that was not agreed to.

mod calls;
mod changes;
mod commit;
mod create;
mod history;
mod losses;
mod pending;
mod place;
mod remove;
mod report;
mod start;
mod tree;

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, Weak},
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
pub use calls::excludes_file;
use parking_lot::Mutex;
pub use pending::Pending;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::{changes::Changes, place::Worktree, start::Start};
use crate::{
    agent::{Agent, Call, Hook, HookEvent, Tool},
    id::Id,
    locks::KeyedLocks,
    review::{AppliedBy, Reviews, warn_of},
    rpc::Loss,
    text,
};

pub struct Worktrees {
    itself: Weak<Self>,
    reviews: Arc<Reviews>,
    /// Held to make, commit, apply or remove a child's worktree, so that no turn begins in the middle of that.
    children: KeyedLocks<Id>,
    /// By project, and taken after a child's lock. Git cannot add one worktree while it adds or removes another.
    repositories: KeyedLocks<PathBuf>,
    /// The children whose last turn ended while their work was still running.
    unfinished: Mutex<HashSet<Id>>,
}

#[async_trait]
impl Hook for Worktrees {
    async fn before_turn(&self, agent: &Arc<Agent>, stop: &CancellationToken) -> Result<()> {
        if agent.header.worktree().is_none() {
            return Ok(());
        }
        self.enter(agent, stop).await.context("cannot make its worktree")
    }

    async fn before_call(&self, _: &dyn Tool, _: &Value, call: &Call) -> Result<()> {
        calls::note(call)
    }

    async fn after_turn(&self, agent: &Arc<Agent>, _: &CancellationToken) {
        if agent.header.worktree().is_some() {
            let _alone = self.children.lock(agent.id().clone()).await;
            warn_of(agent, self.leave(agent).await);
        }
    }

    /// Finishes with the worktree if a child's last job ends with no turn to follow, as when it is killed.
    fn observe(&self, agent: &Arc<Agent>, event: &HookEvent) {
        let is_due = match event {
            HookEvent::WorkEnded(..) => agent.header.worktree().is_some(),
            HookEvent::Settled => self.unfinished.lock().contains(agent.id()),
            HookEvent::Done | HookEvent::WorkStarted(_) => false,
        };
        let (true, Some(worktrees)) = (is_due, self.itself.upgrade()) else { return };
        let agent = agent.clone();
        tokio::spawn(async move {
            let _alone = worktrees.children.lock(agent.id().clone()).await;
            if !agent.is_in_turn() && !has_running_work(&agent) && agent.env().is_some() {
                warn_of(&agent, worktrees.leave(&agent).await);
            }
        });
    }
}

impl Worktrees {
    pub fn new(reviews: Arc<Reviews>) -> Arc<Self> {
        let (children, repositories, unfinished) = Default::default();
        Arc::new_cyclic(|itself| Self { itself: itself.clone(), reviews, children, repositories, unfinished })
    }

    async fn enter(&self, child: &Arc<Agent>, stop: &CancellationToken) -> Result<()> {
        let _alone = self.children.lock(child.id().clone()).await;
        let worktree = Worktree::of(child).await?;
        if worktree.exists() {
            return Ok(());
        }
        let repository = self.repositories.lock(child.header.project.clone()).await;
        let added = create::add(&worktree).await?;
        drop(repository);
        if let Err(error) = create::fill(&worktree, &added, stop).await {
            let _alone = self.repositories.lock(child.header.project.clone()).await;
            return create::abandon(&worktree, &added).await.and(Err(error));
        }
        child.postscript(report::under_way(&worktree));
        Ok(())
    }

    /// Commits what the child has done and adds that to its answer, or removes a worktree with nothing in it.
    async fn leave(&self, child: &Arc<Agent>) -> Result<()> {
        let worktree = Worktree::of(child).await?;
        if !worktree.exists() {
            return Ok(());
        }
        let is_busy = has_running_work(child);
        if is_busy {
            self.unfinished.lock().insert(child.id().clone());
        } else {
            self.unfinished.lock().remove(child.id());
        }
        let report =
            if child.has_tasks() { Ok(None) } else { self.wind_up(&worktree, is_busy).await.map(Some) };
        // The parent is told as soon as the child's work has ended, so the text must be there beforehand.
        let text = report.as_ref().ok().cloned().flatten();
        child.postscript(text.unwrap_or_else(|| report::under_way(&worktree)));
        report.map(drop)
    }

    async fn wind_up(&self, worktree: &Worktree, is_busy: bool) -> Result<String> {
        let mut changes = Changes::of(worktree).await?;
        if changes.files.is_empty() && changes.start.applied.is_empty() && !is_busy {
            let _alone = self.repositories.lock(worktree.project.top.clone()).await;
            if remove::unless_lossy(worktree, &changes, &[]).await?.is_empty() {
                return Ok(report::REMOVED.to_owned());
            }
        }
        let uncommitted = commit::update_branch(worktree, &mut changes).await?;
        let mut others = losses::beyond_changes(worktree, &changes).await?;
        if let (false, Some(tip)) = (changes.files.is_empty(), worktree.tip().await) {
            // The report has named the branch already, so the commits on it need no mention.
            let on_branch = changes.history.unheld([tip]).await?;
            others.retain(|loss| on_branch.iter().all(|commit| commit.id != loss.mark));
        }
        report::finished(worktree, &changes, &uncommitted, &others).await
    }

    /// The child's changes as a diffstat and a patch, followed by what cannot be applied.
    pub async fn diff(&self, child: &Arc<Agent>) -> Result<String> {
        let _alone = self.children.lock(child.id().clone()).await;
        let worktree = Worktree::at_rest(child).await?;
        let changes = Changes::of(&worktree).await?;
        let mut diff = changes.diff(&["--stat", "--patch"]).await?;
        for loss in losses::beyond_changes(&worktree, &changes).await? {
            diff += &format!("\nOnly in the worktree: {}", loss.name);
        }
        Ok(diff.trim_start_matches('\n').to_owned())
    }

    /// Applies the child's changes to the project, all of them or none, and returns the files that changed.
    /// They then count as the parent's changes, to be reviewed and undone like any others.
    ///
    /// `check` sees what is about to be done, and can refuse it.
    pub async fn apply(
        &self,
        child: &Arc<Agent>,
        by: AppliedBy,
        check: impl FnOnce(&Pending) -> Result<()>,
    ) -> Result<Vec<PathBuf>> {
        let _alone = self.children.lock(child.id().clone()).await;
        let pending = Pending::of(child).await?;
        check(&pending)?;
        let (root, is_by_user) = (child.root(), matches!(by, AppliedBy::User));
        let applied = self.reviews.apply(&root, by, pending.edits).await?;
        if is_by_user && !applied.is_empty() {
            let names = text::list(applied.iter().map(|path| path.display()));
            root.notify_model(format!("The user applied the changes of \"{}\": {names}.", child.header.name));
        }
        let worktree = Worktree::of(child).await?;
        let mut start = Start::load(&worktree).await?;
        start.applied.extend(pending.versions);
        start.save(&worktree)?;
        Ok(applied)
    }

    /// What removing the child's worktree would lose: everything in it that is not in the project.
    pub async fn losses(&self, child: &Arc<Agent>) -> Result<Vec<Loss>> {
        let _alone = self.children.lock(child.id().clone()).await;
        let worktree = removable(child).await?;
        if !worktree.exists() {
            return Ok(Vec::new());
        }
        losses::all(&worktree, &Changes::of(&worktree).await?).await
    }

    /// Removes the child's worktree and its branch. Fails, and removes nothing, if that would lose anything
    /// but `agreed`, which comes from [`Self::losses`].
    pub async fn remove(&self, child: &Arc<Agent>, agreed: &[Loss]) -> Result<()> {
        let _alone = self.children.lock(child.id().clone()).await;
        let worktree = removable(child).await?;
        let _repository = self.repositories.lock(child.header.project.clone()).await;
        if !worktree.exists() {
            // The branch stays, because it may be all that is left of the child's work.
            return remove::delete_files(&worktree).await;
        }
        let unagreed = remove::unless_lossy(&worktree, &Changes::of(&worktree).await?, agreed).await?;
        let names = text::list(unagreed.iter().map(|loss| &loss.name));
        ensure!(unagreed.is_empty(), "the worktree was kept, because it also holds {names}");
        Ok(())
    }
}

async fn removable(child: &Arc<Agent>) -> Result<Worktree> {
    ensure!(!child.is_in_turn() && !has_running_work(child), "{} is still at work", child.header.name);
    Worktree::of(child).await
}

/// Services count too, because they can still write in the worktree.
fn has_running_work(child: &Agent) -> bool {
    child.work().iter().any(|work| child.is_running(&work.id))
}
