//! Undo and redo.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};

use super::{
    Reviews,
    history::{Direction, Event, History, Item, Origin},
    report::Report,
    steps,
    tracker::Held,
    writer::{Conflict, Written},
};
use crate::{
    agent::Agent,
    id::EntryId,
    journal::{Cause, Mode, Taken},
    rpc::UndoOutcome,
};

#[derive(Default)]
pub struct UndoOptions {
    /// A point of the conversation to go back to, instead of one step.
    pub point: Option<EntryId>,
    /// Take back changes of unknown cause too.
    pub all: bool,
    /// If a file would be touched that no file tool changed, only list the files.
    pub asks: bool,
}

impl Reviews {
    pub async fn undo(&self, root: &Arc<Agent>, options: UndoOptions) -> Result<UndoOutcome> {
        self.step(root, Direction::Undo, options).await
    }

    pub async fn redo(&self, root: &Arc<Agent>) -> Result<UndoOutcome> {
        self.step(root, Direction::Redo, UndoOptions::default()).await
    }

    async fn step(
        &self,
        root: &Arc<Agent>,
        direction: Direction,
        options: UndoOptions,
    ) -> Result<UndoOutcome> {
        ensure!(root.header.child.is_none(), "a child's changes are undone with its parent's");
        let mut held = self.hold(root).await;
        ensure_idle(root)?;
        held.catch_up().await;
        let (history, UndoOptions { point, all, asks }) = (History::of(root), options);
        ensure!(history.last.is_some(), "this conversation has no message yet");

        let (mut items, mut whither) = (Vec::new(), "as they were");
        let mut stuck = Vec::new();
        if let Some(point) = point {
            (items, whither) =
                (history.since(point, root.landing(point)?.entry), "to an earlier point in the conversation");
        } else {
            let leftovers = history.leftovers(direction);
            if leftovers.iter().any(|item| all || item.origin != Origin::Unknown) {
                let (report, taken) = self.take_back(&mut held, root, &leftovers, all).await;
                // If the same conflicts remain, the user wants to go further.
                if !report.written.changes.is_empty() || !are_all_conflicts(&report.written) || all {
                    return Ok(self.conclude(&held, root, direction, report, taken, whither).await);
                }
                stuck = report.written.left;
            }
            let follows_empty_undo =
                history.last == Some(Event::Move { direction: Direction::Undo, wrote: false });
            if !(direction == Direction::Redo && follows_empty_undo) {
                items = history.top(direction);
            }
            whither = match direction {
                Direction::Redo => "to before the undo",
                Direction::Undo if history.are_of_last_turn(&items) => "to before the last message",
                Direction::Undo => "to one step further back",
            };
            let has_empty_step = match direction {
                Direction::Undo => history.last == Some(Event::EmptyTurn),
                Direction::Redo => follows_empty_undo,
            };
            if items.is_empty() && !has_empty_step {
                let verb = if direction == Direction::Undo { "undo" } else { "redo" };
                let report =
                    Report { written: Written { left: stuck, ..Written::default() }, ..Report::default() };
                return Ok(report.into_outcome(format!("There is nothing to {verb}."), whither));
            }
        }
        if asks && let Some(plan) = preview(&items, all) {
            return Ok(UndoOutcome { plan, ..UndoOutcome::default() });
        }
        let (mut report, taken) = self.take_back(&mut held, root, &items, all).await;
        stuck.retain(|(path, _)| !taken.left.contains(path));
        report.written.left.extend(stuck);
        Ok(self.conclude(&held, root, direction, report, taken, whither).await)
    }

    async fn take_back(&self, held: &mut Held, root: &Agent, items: &[&Item], all: bool) -> (Report, Taken) {
        let (wanted, unknown): (Vec<&Item>, Vec<&Item>) =
            items.iter().partition(|item| all || item.origin != Origin::Unknown);
        let (mut plan, head) = (steps::backward(wanted.iter().copied()), held.project.head().await);
        let head_note = steps::allow_for_head(&mut plan, &wanted, &held.project, head.as_deref()).await;
        let written = self.write(held, root, &plan);

        let paths = |items: &mut dyn Iterator<Item = &&Item>| -> BTreeSet<PathBuf> {
            items.filter(|item| !item.change.is_directory()).map(|item| item.change.path.clone()).collect()
        };
        let entries: BTreeSet<EntryId> = items.iter().map(|item| item.entry).collect();
        let left = written.left.iter().map(|(path, _)| path.clone()).collect();
        let report = Report {
            unstored: paths(&mut wanted.iter().filter(|item| !item.change.is_stored())),
            unknown: paths(&mut unknown.iter()),
            written,
            head,
            notes: head_note.into_iter().collect(),
            ..Report::default()
        };
        (report, Taken { entries: entries.into_iter().collect(), left, all })
    }

    /// Records an undo or a redo, and tells the model. Returns what to tell the user.
    async fn conclude(
        &self,
        held: &Held,
        root: &Arc<Agent>,
        direction: Direction,
        mut report: Report,
        taken: Taken,
        whither: &str,
    ) -> UndoOutcome {
        let cause = if direction == Direction::Undo { Cause::Undone(taken) } else { Cause::Redone(taken) };
        root.record_changes(cause, report.head.clone(), report.written.changes.clone());
        if let Some(names) = report.names_for_model() {
            root.notify_model(format!("The user restored these files {whither}: {names}."));
        }
        report.staged =
            held.project.only_staged(report.written.changes.iter().map(|change| &change.path)).await;
        if !held.project.is_scanned() {
            report.notes.push("In the home directory, what commands change is not recorded.".into());
        }
        let nothing = match whither.strip_prefix("to ") {
            Some(point) if report.is_complete() => format!("No file differs from {point}."),
            _ => "No file was restored.".into(),
        };
        report.into_outcome(nothing, whither)
    }
}

/// A child that went on working would leave the second half of a change whose first half is gone.
fn ensure_idle(root: &Arc<Agent>) -> Result<()> {
    ensure!(!root.is_in_turn(), "the agent is at work; stop it first");
    for child in root.agents().loaded() {
        let shares_files = Arc::ptr_eq(&child.root(), root) && child.header.worktree().is_none();
        if shares_files && root.is_running(child.id()) {
            bail!("the child agent \"{}\" is at work; kill it or let it finish first", child.header.name);
        }
    }
    Ok(())
}

fn are_all_conflicts(written: &Written) -> bool {
    written.left.iter().all(|(_, error)| error.is::<Conflict>())
}

/// One line for each file that taking back `items` would touch, if a command changed any of them.
fn preview(items: &[&Item], all: bool) -> Option<Vec<String>> {
    let wanted = || items.iter().copied().filter(|item| all || item.origin != Origin::Unknown);
    let mut plan = steps::backward(wanted());
    plan.retain(|_, steps| {
        steps.first_version().iter().chain(&steps.last_version()).any(|it| it.mode != Mode::Directory)
    });
    let has_surprise =
        wanted().any(|item| item.origin <= Origin::Command && plan.contains_key(&item.change.path));
    let lines = plan.iter().map(|(path, steps)| {
        format!("{} {}", if steps.last_version().is_some() { "restore" } else { "delete" }, path.display())
    });
    has_surprise.then(|| lines.collect())
}
