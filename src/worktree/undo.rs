//! Undo and redo where a worktree is involved.
//!
//! The project's checkpoints hold only what was applied. Inside a worktree the steps are kept with its starting
//! point: each revert, and for a top-level agent whatever differs between the start of a turn and its end, less what
//! the user saved meanwhile.

use std::{
    mem,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Worktrees,
    changes::{self, Changes},
    commit,
    pending::{self, Pending},
    place::Worktree,
    start,
    tree::{self, Change, Tree},
};
use crate::{
    agent::Agent,
    config::paths,
    files::merge::{self, Bytes},
    id::{EntryId, Kind},
    review::{AppliedBy, Direction, Reviews, UndoOptions, warn_of},
    rpc::UndoOutcome,
    storage, text,
};

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Steps {
    version: u32,
    /// The store's tree of the files that the present turn began with.
    turn: Option<String>,
    done: Vec<Step>,
    undone: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    /// The journal's entry as of which the step counts.
    entry: EntryId,
    at: Timestamp,
    changes: Vec<Change>,
}

/// A file that the user wrote from an editor during a turn. `path` is relative to the top of the worktree.
pub struct Save {
    path: PathBuf,
    before: Bytes,
    after: Bytes,
}

impl Steps {
    fn load(worktree: &Worktree) -> Result<Self> {
        Ok(Self { version: VERSION, ..storage::load_versioned(&worktree.private.steps(), VERSION)? })
    }

    fn save(&self, worktree: &Worktree) -> Result<()> {
        Ok(storage::save_json(&worktree.private.steps(), self)?)
    }

    /// The stack that a move in this direction takes from, and the one that it adds to.
    fn stacks(&mut self, direction: Direction) -> (&mut Vec<Step>, &mut Vec<Step>) {
        match direction {
            Direction::Undo => (&mut self.done, &mut self.undone),
            Direction::Redo => (&mut self.undone, &mut self.done),
        }
    }
}

/// Returns whether a turn was open, and has changed anything.
pub async fn end_turn(worktree: &Worktree, changes: &Changes, saves: Vec<Save>) -> Result<bool> {
    let mut steps = Steps::load(worktree)?;
    let Some(began) = steps.turn.take() else { return Ok(false) };
    let began = tree::read(&changes.store, &began).await?;
    let mut files = changes::between(&began, &without_saves(changes, saves).await?);
    files.retain(|change| !changes.left_out.contains_key(&change.path));
    let has_changed = !files.is_empty();
    if has_changed {
        steps.done.push(Step {
            entry: worktree.agent.turn_start().unwrap_or_default(),
            at: Timestamp::now(),
            changes: files,
        });
    }
    steps.save(worktree).map(|()| has_changed)
}

/// The worktree's files as they would be had the user not saved any. Lines that the agent has changed since stay.
async fn without_saves(Changes { store, now, .. }: &Changes, saves: Vec<Save>) -> Result<Tree> {
    let mut files = now.clone();
    for Save { path, before, after } in saves.into_iter().rev() {
        let Some((path, version)) = path.to_str().and_then(|path| files.remove_entry(path)) else { continue };
        let present = tree::blobs(store, [version.id.as_str()].into()).await?.remove(&version.id);
        let (Ok(unsaved) | Err(unsaved)) = merge::carry(&after, &before, &present);
        if let Some(bytes) = unsaved {
            files.insert(path, version.with_id(start::put(store, bytes).await?));
        }
    }
    Ok(files)
}

pub async fn record_revert(worktree: &Worktree, change: Change) -> Result<()> {
    let mut steps = Steps::load(worktree)?;
    steps.done.push(Step { entry: worktree.agent.leaf(), at: Timestamp::now(), changes: vec![change] });
    steps.save(worktree)?;
    follow_files(worktree).await
}

/// Has the branch and the row follow a change that the user has made, so that a push takes what they see. While
/// the agent works, the end of its task does that for the branch.
async fn follow_files(worktree: &Worktree) -> Result<()> {
    let mut changes = Changes::of(worktree).await?;
    if worktree.is_at_rest() {
        commit::update_branch(worktree, &mut changes).await?;
    }
    Pending::publish(worktree, &mut changes).await.map(drop)
}

/// The agent whose history holds what was applied from this one's worktree.
fn in_project(agent: &Arc<Agent>) -> Arc<Agent> {
    if agent.header.own_worktree().is_some() { agent.root() } else { agent.clone() }
}

impl Worktrees {
    /// A turn that is still open, as it is while the agent's jobs run, goes on.
    pub(super) async fn begin_turn(&self, worktree: &Worktree) -> Result<()> {
        self.saves.lock().entry(paths::resolve(worktree.dir())).or_default();
        let mut steps = Steps::load(worktree)?;
        if steps.turn.is_none() {
            steps.turn = Some(Changes::of(worktree).await?.snapshot);
            steps.save(worktree)?;
        }
        Ok(())
    }

    /// Notes that the user has written a file, so that undoing the turn that is open there leaves their change.
    pub fn saved(&self, file: &Path, before: &Bytes, after: &Bytes) {
        for (dir, saves) in self.saves.lock().iter_mut() {
            if let Ok(path) = file.strip_prefix(dir) {
                saves.push(Save { path: path.to_owned(), before: before.clone(), after: after.clone() });
            }
        }
    }

    pub async fn undo(&self, agent: &Arc<Agent>, options: UndoOptions) -> Result<UndoOutcome> {
        if let Some(outcome) = self.step(agent, Direction::Undo, &options).await? {
            return Ok(outcome);
        }
        let root = in_project(agent);
        let outcome = self.reviews.undo(&root, options).await?;
        self.publish_family(&root).await;
        Ok(outcome)
    }

    pub async fn redo(&self, agent: &Arc<Agent>) -> Result<UndoOutcome> {
        if let Some(outcome) = self.step(agent, Direction::Redo, &UndoOptions::default()).await? {
            return Ok(outcome);
        }
        let root = in_project(agent);
        let outcome = self.reviews.redo(&root).await?;
        self.publish_family(&root).await;
        Ok(outcome)
    }

    /// Takes back the worktree's last step, or all since `options.point`. Returns `None` if there is none, or
    /// if the project has a later one.
    async fn step(
        &self,
        agent: &Arc<Agent>,
        direction: Direction,
        options: &UndoOptions,
    ) -> Result<Option<UndoOutcome>> {
        if agent.header.own_worktree().is_none() {
            return Ok(None);
        }
        let Ok((_alone, worktree)) = self.hold(agent).await else { return Ok(None) };
        let mut steps = Steps::load(&worktree)?;
        let (from, _) = steps.stacks(direction);
        let count = match options.point.map(|point| agent.landing(point)).transpose()? {
            Some(landing) => from.iter().rev().take_while(|step| step.entry > landing.entry).count(),
            None => {
                let in_project =
                    Reviews::next_undo_time(&agent.root()).filter(|_| direction == Direction::Undo);
                usize::from(from.last().map(|step| step.at) > in_project)
            }
        };
        let mut paths: Vec<String> =
            from.iter().rev().take(count).flat_map(|step| &step.changes).map(|it| it.path.clone()).collect();
        paths.sort_unstable();
        paths.dedup();
        if paths.is_empty() {
            return Ok(None);
        }
        ensure!(worktree.is_at_rest(), "the agent is at work; stop it first");
        // Nothing tells the agent's changes from those that another program made in the worktree during its turn.
        if options.asks {
            let plan = paths.iter().map(|path| format!("restore {path} in the worktree")).collect();
            return Ok(Some(UndoOutcome { plan, ..UndoOutcome::default() }));
        }
        for _ in 0..count {
            let (from, to) = steps.stacks(direction);
            let Some(mut step) = from.pop() else { break };
            step.changes.iter_mut().for_each(|change| mem::swap(&mut change.before, &mut change.after));
            let edits = changes::edits(&start::store(&worktree), &step.changes).await?;
            self.reviews.apply(&agent.root(), worktree.dir(), AppliedBy::User, &edits).await?;
            to.push(Step { at: Timestamp::now(), ..step });
            steps.save(&worktree)?;
        }
        let names = text::list(paths.iter());
        agent.notify_model(format!("The user restored these files to an earlier state: {names}."));
        follow_files(&worktree).await?;
        Ok(Some(UndoOutcome {
            report: format!("Restored in the worktree: {names}."),
            ..UndoOutcome::default()
        }))
    }

    /// After an undo or a redo in the project, it may lack changes that it had, or have them again.
    async fn publish_family(&self, root: &Arc<Agent>) {
        let Some(env) = root.env() else { return };
        let children = root.work().into_iter().map(|work| work.id).filter(|id| id.kind() == Kind::Agent);
        for id in children.chain([root.id().clone()]).filter(|id| env.config.state.worktree(id).exists()) {
            let publishing = async { pending::publish(&self.hold(&root.agents().load(&id)?).await?.1).await };
            warn_of(root, publishing.await);
        }
    }
}
