//! An agent's own git worktree: made before its turn, committed after it, applied on request, and removed only
//! when nothing would be lost that was not agreed to.

mod apply;
mod branch;
mod calls;
mod changes;
mod commit;
mod conflict;
mod create;
mod filters;
mod hide;
mod history;
mod lock;
mod losses;
mod others;
mod pending;
mod place;
mod rebase;
mod recheck;
mod remove;
mod replay;
mod report;
mod review;
mod setup;
mod start;
mod stashes;
mod steps;
mod tree;
mod turn;
mod undo;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::{Arc, Weak},
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
pub use calls::excludes_file;
use parking_lot::Mutex;
pub use pending::Pending;
pub use remove::Branch;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::{
    changes::Changes,
    place::Worktree,
    stashes::Stashes,
    turn::{Save, Watched},
};
use crate::{
    agent::{Agent, Call, Hook, HookEvent, Tool},
    editor::Editors,
    id::Id,
    journal::ToolOutput,
    locks::{Guard, KeyedLocks},
    review::{Reviews, warn_of},
    text,
};

pub struct Worktrees {
    itself: Weak<Self>,
    reviews: Arc<Reviews>,
    editors: Arc<Editors>,
    /// Held to make, commit, apply or remove an agent's worktree, so that no turn begins in the middle of that.
    /// A parent's is taken before its child's.
    owners: KeyedLocks<Id>,
    /// By project, and taken after an owner's lock. Git cannot add one worktree while it adds or removes another.
    repositories: KeyedLocks<PathBuf>,
    /// The agents whose last turn ended while their work was still running.
    unfinished: Mutex<HashSet<Id>>,
    /// What each running call that may drop a stash found, by its agent and its id.
    stashes: Mutex<HashMap<(Id, String), Stashes>>,
    /// The running calls whose changes belong to a turn, by their agents and their ids.
    watched: Mutex<HashMap<(Id, String), Watched>>,
    /// What the user has saved in each worktree that has an open turn.
    saves: Mutex<HashMap<PathBuf, Vec<Save>>>,
    /// For each agent, a mark of the files as they were when [`Self::recheck`] last looked.
    checked: Mutex<HashMap<Id, String>>,
}

#[async_trait]
impl Hook for Worktrees {
    async fn before_turn(&self, agent: &Arc<Agent>, stop: &CancellationToken) -> Result<()> {
        self.enter(agent, stop).await.context("cannot make its worktree")?;
        let Some(owner) = agent.worktree_owner() else { return Ok(()) };
        self.set_up(agent, &owner, stop).await?;
        // What the user has taken with git can be recognised only until the agent changes it again.
        if Arc::ptr_eq(agent, &owner) && owner.worktree_state().unapplied {
            warn_of(agent, async { pending::publish(&self.hold(&owner).await?.1).await }.await);
        }
        if owner.header.child.is_none() {
            warn_of(agent, async { self.begin_turn(&self.hold(&owner).await?.1).await }.await);
        }
        Ok(())
    }

    async fn before_call(&self, _: &dyn Tool, _: &Value, call: &Call) -> Result<()> {
        let key = (call.agent.id().clone(), call.id.clone());
        if let Some(stashes) = Stashes::before(call).await? {
            self.stashes.lock().insert(key.clone(), stashes);
        }
        calls::note(call)?;
        // Without a record, undo takes the call's changes for somebody else's, which loses nothing.
        let watching = self.watch(call).await;
        warn_of(&call.agent, watching.map(|watched| self.watched.lock().extend(watched.map(|it| (key, it)))));
        Ok(())
    }

    async fn after_call(&self, _: &dyn Tool, _: &Value, output: &mut ToolOutput, call: &Call) {
        let key = (call.agent.id().clone(), call.id.clone());
        let watched = self.watched.lock().remove(&key);
        if let Some(watched) = watched {
            warn_of(&call.agent, self.record_call(watched).await);
        }
        warn_of(&call.agent, hide::passed_over(call).await.map(|told| output.text.extend(told)));
        let Some(stashes) = self.stashes.lock().remove(&key) else { return };
        match stashes.restore().await {
            Ok(told) => output.text.extend(told),
            Err(error) => {
                call.agent.root().warn(format!("A command may have dropped a stash of yours: {error:#}"))
            }
        }
    }

    async fn after_turn(&self, agent: &Arc<Agent>, _: &CancellationToken) {
        // A call that is stopped after `before_call` gets no `after_call`.
        self.stashes.lock().retain(|(owner, _), _| owner != agent.id());
        self.watched.lock().retain(|(owner, _), _| owner != agent.id());
        if agent.header.own_worktree().is_some() {
            let _alone = self.owners.lock(agent.id().clone()).await;
            warn_of(agent, self.leave(agent).await);
        }
    }

    /// Finishes with the worktree if an agent's last job ends with no turn to follow, as when it is killed.
    fn observe(&self, agent: &Arc<Agent>, event: &HookEvent) {
        let is_due = match event {
            HookEvent::WorkEnded(..) => agent.header.own_worktree().is_some(),
            HookEvent::Settled => self.unfinished.lock().contains(agent.id()),
            HookEvent::Done | HookEvent::WorkStarted(_) => false,
        };
        let (true, Some(worktrees)) = (is_due, self.itself.upgrade()) else { return };
        let agent = agent.clone();
        tokio::spawn(async move {
            let _alone = worktrees.owners.lock(agent.id().clone()).await;
            if !agent.is_in_turn() && !has_running_work(&agent) && agent.env().is_some() {
                warn_of(&agent, worktrees.leave(&agent).await);
            }
        });
    }
}

impl Worktrees {
    pub fn new(reviews: Arc<Reviews>, editors: Arc<Editors>) -> Arc<Self> {
        let (owners, repositories, unfinished, stashes, watched, saves, checked) = Default::default();
        Arc::new_cyclic(|itself| Self {
            itself: itself.clone(),
            reviews,
            editors,
            owners,
            repositories,
            unfinished,
            stashes,
            watched,
            saves,
            checked,
        })
    }

    /// Makes the worktree that the agent works in, and the one that this is made from, if they are missing.
    pub async fn enter(&self, agent: &Arc<Agent>, stop: &CancellationToken) -> Result<()> {
        let parent = agent.header.child.as_ref().map(|_| agent.root());
        for owner in parent.iter().chain([agent]).filter(|owner| owner.header.own_worktree().is_some()) {
            let _alone = self.owners.lock(owner.id().clone()).await;
            let mut worktree = Worktree::of(owner).await?;
            if !worktree.exists() {
                agent.show_progress(Some("Making its worktree".into()));
                let made = self.make(&mut worktree, stop).await;
                agent.show_progress(None);
                made?;
                owner.postscript(report::under_way(&worktree));
            }
            lock::take(&worktree);
        }
        Ok(())
    }

    async fn make(&self, worktree: &mut Worktree, stop: &CancellationToken) -> Result<()> {
        let project = worktree.agent.header.project.clone();
        let repository = self.repositories.lock(project.clone()).await;
        let added = create::add(worktree).await?;
        drop(repository);
        let filling = async {
            create::fill(worktree, &added, stop).await?;
            self.inherit(worktree).await?;
            create::finish(worktree)
        };
        if let Err(error) = filling.await {
            let _alone = self.repositories.lock(project).await;
            return create::abandon(worktree, &added).await.and(Err(error));
        }
        Ok(())
    }

    /// Commits what the agent has done and says so after its answer, or removes a worktree with nothing in it.
    async fn leave(&self, agent: &Arc<Agent>) -> Result<()> {
        let worktree = Worktree::of(agent).await?;
        if !worktree.exists() {
            return Ok(());
        }
        let is_busy = has_running_work(agent);
        if is_busy {
            self.unfinished.lock().insert(agent.id().clone());
        } else {
            self.unfinished.lock().remove(agent.id());
        }
        let goes_on = agent.has_tasks() || agent.is_suspending();
        let report = if goes_on { Ok(None) } else { self.wind_up(&worktree, is_busy).await };
        // The parent is told as soon as the child's work has ended, so the text must be there beforehand.
        let fallback = agent.header.child.as_ref().map(|_| report::under_way(&worktree));
        if let Some(text) = report.as_ref().ok().cloned().flatten().or(fallback) {
            agent.postscript(text);
        }
        report.map(drop)
    }

    async fn wind_up(&self, worktree: &Worktree, is_busy: bool) -> Result<Option<String>> {
        let (agent, mut changes) = (&worktree.agent, Changes::of(worktree).await?);
        let has_changed = self.end_turn(worktree, &changes).await?;
        // A chat goes on after a question that changed nothing, and would have to set up a worktree again.
        let is_finished = agent.settings().task_bound && !is_busy && self.unsaved(worktree).is_empty();
        let is_empty = changes.files.is_empty() && changes.start.applied.is_empty();
        let is_needed = !remove::dependants(worktree).is_empty() || remove::guest(worktree).is_some();
        if is_finished && is_empty && !is_needed {
            let _alone = self.repositories.lock(agent.header.project.clone()).await;
            if remove::unless_lossy(worktree, &mut changes, Branch::Deleted, &[]).await?.is_empty() {
                return Ok(Some(report::REMOVED.to_owned()));
            }
        }
        let unapplied = Pending::publish(worktree, &mut changes).await?.files;
        let uncommitted = commit::update_branch(worktree, &mut changes).await?;
        if agent.header.child.is_none() {
            return Ok(report::for_user(worktree, &unapplied, &uncommitted).filter(|_| has_changed));
        }
        let mut others = losses::beyond_changes(worktree, &changes).await?;
        if let (false, Some(tip)) = (changes.files.is_empty(), worktree.tip().await) {
            // The report has named the branch already, so the commits on it need no mention.
            let on_branch = changes.history.unheld([tip]).await?;
            others.retain(|loss| on_branch.iter().all(|commit| commit.id != loss.mark));
        }
        report::finished(worktree, &changes, &uncommitted, &others).await.map(Some)
    }

    /// The sole right to an agent's worktree, which must exist.
    async fn hold(&self, agent: &Arc<Agent>) -> Result<(Guard, Worktree)> {
        let alone = self.owners.lock(agent.id().clone()).await;
        let worktree = Worktree::of(agent).await?;
        worktree.check_exists()?;
        Ok((alone, worktree))
    }

    /// The worktree's files that have unsaved changes in some editor, by their paths from its top.
    fn unsaved(&self, worktree: &Worktree) -> Vec<String> {
        let modified = self.editors.modified();
        let inside = modified.iter().filter_map(|file| file.strip_prefix(worktree.dir()).ok());
        inside.map(|path| path.display().to_string()).collect()
    }

    /// Only what is on disk is applied, so unsaved text would be left behind.
    fn check_saved(&self, worktree: &Worktree, only: Option<&str>) -> Result<()> {
        let mut unsaved = self.unsaved(worktree);
        unsaved.retain(|path| only.is_none_or(|only| only == path));
        let names = text::list(unsaved.iter());
        ensure!(unsaved.is_empty(), "first write or discard your changes to the worktree's {names}");
        Ok(())
    }
}

/// Services count too, because they can still write in the worktree.
fn has_running_work(agent: &Agent) -> bool {
    agent.work().iter().any(|work| agent.is_running(&work.id))
}
