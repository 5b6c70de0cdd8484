//! Undo and redo where a worktree is involved.
//!
//! The project's checkpoints hold only what was applied. Inside a worktree the steps are each revert, and each turn
//! of a top-level agent.

use std::{collections::BTreeSet, mem, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{
    Worktrees,
    changes::{self, Changes},
    commit,
    pending::{self, Pending},
    place::Worktree,
    start,
    steps::{Step, Steps},
    tree::Change,
};
use crate::{
    agent::Agent,
    id::Kind,
    review::{AppliedBy, Direction, Reviews, UndoOptions, warn_of},
    rpc::UndoOutcome,
    text,
};

pub async fn record_revert(worktree: &Worktree, change: Change) -> Result<()> {
    let mut steps = Steps::load(worktree)?;
    steps.done.push(Step::new(worktree.agent.leaf(), vec![change]));
    steps.left.clear();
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
        let mut left = mem::take(&mut steps.left);
        let mut latest = 1;
        if options.all && !left.is_empty() {
            latest = left.len();
            steps.done.append(&mut left);
        }
        let (from, _) = steps.stacks(direction);
        let count = match options.point.map(|point| agent.landing(point)).transpose()? {
            Some(landing) => from.iter().rev().take_while(|step| step.entry > landing.entry).count(),
            None => {
                let in_project = Reviews::time_of_top(&agent.root(), direction);
                if from.last().map(|step| step.at) > in_project { latest } else { 0 }
            }
        };
        if count == 0 {
            return Ok(None);
        }
        ensure!(worktree.is_at_rest(), "the agent is at work; stop it first");
        let first = from.len() - count;
        if options.all {
            from[first..].iter_mut().for_each(Step::include_unknown);
        }
        let paths = paths_of(&from[first..]);
        // Nothing tells a command's changes from those that another program made while it ran.
        if options.asks && !paths.is_empty() {
            let plan = paths.iter().map(|path| format!("restore {path} in the worktree")).collect();
            return Ok(Some(UndoOutcome { plan, ..UndoOutcome::default() }));
        }
        let (mut restored, mut blocked) = (BTreeSet::new(), BTreeSet::new());
        for _ in 0..count {
            let (from, to) = steps.stacks(direction);
            let Some(mut step) = from.pop() else { break };
            let unknown = Step::new(step.entry, step.unknown.clone());
            blocked.extend(self.reverse(&worktree, &mut step).await?);
            if !step.changes.is_empty() {
                restored.extend(step.changes.iter().map(|change| change.path.clone()));
                to.push(Step { at: Timestamp::now(), ..step });
            }
            if direction == Direction::Undo && !unknown.changes.is_empty() {
                steps.left.insert(0, unknown);
            }
            steps.save(&worktree)?;
        }
        if !restored.is_empty() {
            let names = text::list(restored.iter());
            agent.notify_model(format!("The user restored these files to an earlier state: {names}."));
            follow_files(&worktree).await?;
        }
        Ok(Some(outcome(restored, blocked, paths_of(&steps.left))))
    }

    /// Takes a step's changes out of the files, and makes it the step that would bring them back. Returns the files
    /// that stay as they are, because the same lines have been changed since.
    async fn reverse(&self, worktree: &Worktree, Step { changes, .. }: &mut Step) -> Result<Vec<String>> {
        changes.iter_mut().for_each(|change| mem::swap(&mut change.before, &mut change.after));
        let (root, dir) = (worktree.agent.root(), worktree.dir());
        let mut edits = changes::edits(&start::store(worktree), changes).await?;
        let conflicts = self.reviews.conflicts(&root, dir, &edits).await?;
        edits.retain(|edit| !conflicts.contains(&edit.path));
        self.reviews.apply(&root, dir, AppliedBy::User, &edits).await?;
        let blocked =
            changes.extract_if(.., |change| conflicts.iter().any(|path| *path == Path::new(&change.path)));
        Ok(blocked.map(|change| change.path).collect())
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

fn paths_of(steps: &[Step]) -> Vec<String> {
    let paths: BTreeSet<&String> = steps.iter().flat_map(|step| &step.changes).map(|it| &it.path).collect();
    paths.into_iter().cloned().collect()
}

fn outcome(restored: BTreeSet<String>, blocked: BTreeSet<String>, unknown: Vec<String>) -> UndoOutcome {
    let mut lines =
        Vec::from_iter(restored.is_empty().then(|| "Nothing was restored in the worktree.".to_owned()));
    for (label, paths) in [
        ("Restored in the worktree", Vec::from_iter(restored)),
        ("Not restored, because the same lines have changed since", Vec::from_iter(blocked)),
        ("Left alone, because somebody else may have changed them", unknown.clone()),
    ] {
        lines.extend((!paths.is_empty()).then(|| format!("{label}: {}.", paths.join(", "))));
    }
    if !unknown.is_empty() {
        lines.push("The same undo with `all`, as in `/undo all`, takes those back too.".into());
    }
    UndoOutcome { report: lines.join("\n"), plan: Vec::new(), unknown }
}
