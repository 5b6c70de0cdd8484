//! Undo and redo.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    io::ErrorKind,
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Error, Result, bail, ensure};
use jiff::Timestamp;

use super::{
    Reviews,
    history::{Direction, Event, History, Item, Origin},
    needed::Freed,
    report::Report,
    steps,
    tracker::Held,
    writer::Written,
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

/// One undo or redo in progress.
struct Move<'a> {
    reviews: &'a Reviews,
    root: &'a Arc<Agent>,
    held: Held,
    direction: Direction,
    options: UndoOptions,
    /// The last entry whose checkpoints were freed.
    freed: EntryId,
    /// As in [`Taken`].
    back_to: Option<EntryId>,
}

impl Reviews {
    pub async fn undo(&self, root: &Arc<Agent>, options: UndoOptions) -> Result<UndoOutcome> {
        let point = options.point;
        let (mut undo, history) = Move::begin(self, root, Direction::Undo, options).await?;
        let Some(point) = point else { return Ok(undo.one_step(&history).await) };
        let moment = history.moment_of(point, root.landing(point)?.entry);
        undo.back_to = Some(moment);
        Ok(undo
            .finish(&history, &history.since(moment), Vec::new(), "an earlier point in the conversation")
            .await)
    }

    /// When the changes were made that the next undo or redo would take back.
    pub fn time_of_top(root: &Agent, direction: Direction) -> Option<Timestamp> {
        let newest = History::of(root).top(direction)?.iter().map(|item| item.entry).max()?;
        root.turns_and_changes().iter().rfind(|entry| entry.id == newest).map(|entry| entry.at)
    }

    pub async fn redo(&self, root: &Arc<Agent>) -> Result<UndoOutcome> {
        let (redo, history) = Move::begin(self, root, Direction::Redo, UndoOptions::default()).await?;
        Ok(redo.one_step(&history).await)
    }
}

impl<'a> Move<'a> {
    async fn begin(
        reviews: &'a Reviews,
        root: &'a Arc<Agent>,
        direction: Direction,
        options: UndoOptions,
    ) -> Result<(Self, History)> {
        ensure!(root.header.child.is_none(), "a child's changes are undone with its parent's");
        let mut held = reviews.hold(root).await;
        ensure_idle(root)?;
        held.catch_up().await;
        let history = History::of(root);
        ensure!(history.last.is_some(), "this conversation has no message yet");
        let freed = Freed::last_entry(&held.project.store.dir, root.id());
        Ok((Self { reviews, root, held, direction, options, freed, back_to: None }, history))
    }

    /// Tries again what earlier moves left behind. If that changes nothing, takes the next step.
    async fn one_step(mut self, history: &History) -> UndoOutcome {
        let (mut leftovers, top, mut stuck) =
            (history.leftovers(self.direction), history.top(self.direction), Vec::new());
        leftovers.retain(|item| item.entry > self.freed);
        let takes_offer = self.options.all && leftovers.iter().any(|item| item.origin == Origin::Unknown);
        let retries = match history.last {
            Some(Event::EmptyTurn) => takes_offer && top.as_ref().is_none_or(Vec::is_empty),
            _ => leftovers.iter().any(|item| self.wants(item)),
        };
        if retries {
            let (report, taken) = self.take_back(&leftovers).await;
            let Written { changes, left } = &report.written;
            if takes_offer || !changes.is_empty() || left.iter().any(|(_, error)| is_out_of_room(error)) {
                let target =
                    if self.direction == Direction::Undo { "before that step" } else { "before the undo" };
                return self.conclude(report, taken, target).await;
            }
            stuck = report.written.left;
        }
        let Some(items) = top else {
            let verb = if self.direction == Direction::Undo { "undo" } else { "redo" };
            let report =
                Report { written: Written { left: stuck, ..Written::default() }, ..Report::default() };
            return report.into_outcome(format!("There is nothing to {verb}."), "");
        };
        let target = match self.direction {
            Direction::Redo => "before the undo",
            Direction::Undo => history.describe_start(&items),
        };
        self.finish(history, &items, stuck, target).await
    }

    /// Takes back `items`, unless the user must see the list first. `stuck` are earlier failures to mention.
    async fn finish(
        mut self,
        history: &History,
        items: &[&Item],
        mut stuck: Vec<(PathBuf, Error)>,
        target: &str,
    ) -> UndoOutcome {
        if items.iter().any(|item| item.entry <= self.freed) {
            let report = "No file was restored, because `rouse prune` has freed these checkpoints.".into();
            return UndoOutcome { report, ..UndoOutcome::default() };
        }
        let wanted: Vec<&Item> = items.iter().copied().filter(|item| self.wants(item)).collect();
        if self.options.asks
            && let Some(plan) = preview(&wanted)
        {
            return UndoOutcome { plan, ..UndoOutcome::default() };
        }
        let (mut report, taken) = self.take_back(items).await;
        if let (Direction::Undo, Some(old), Some(head)) =
            (self.direction, history.checkout_since(items), &report.head)
            && old != head
        {
            report.has_checkout = true;
            report.notes = vec![format!(
                "HEAD has moved, from {old:.7} to {head:.7}. Undo leaves HEAD, and the files that followed it."
            )];
        }
        stuck.retain(|(path, _)| !report.written.left.iter().any(|(other, _)| other == path));
        report.written.left.extend(stuck);
        self.conclude(report, taken, target).await
    }

    fn wants(&self, item: &Item) -> bool {
        self.options.all || item.origin != Origin::Unknown
    }

    async fn take_back(&mut self, items: &[&Item]) -> (Report, Taken) {
        let (wanted, unknown): (Vec<&Item>, Vec<&Item>) = items.iter().partition(|item| self.wants(item));
        let (mut plan, head) = (steps::backward(wanted.iter().copied()), self.held.project.head().await);
        let head_note = steps::allow_for_head(&mut plan, &wanted, &self.held.project, head.as_deref()).await;
        let written = self.reviews.write(&mut self.held, self.root, &plan);

        let entries: BTreeSet<EntryId> = items.iter().map(|item| item.entry).collect();
        // A change that is absent now may come back, as it does with `git stash pop`.
        let changed: HashSet<&PathBuf> = written.changes.iter().map(|change| &change.path).collect();
        let untouched = plan.keys().filter(|path| !changed.contains(path));
        let left: BTreeSet<&PathBuf> = written.left.iter().map(|(path, _)| path).chain(untouched).collect();
        let left = left.into_iter().cloned().collect();
        let report = Report {
            unstored: files(wanted.into_iter().filter(|item| !item.change.is_stored())),
            unknown: files(unknown.into_iter()),
            written,
            head,
            notes: head_note.into_iter().collect(),
            ..Report::default()
        };
        (
            report,
            Taken {
                entries: entries.into_iter().collect(),
                left,
                all: self.options.all,
                back_to: self.back_to,
            },
        )
    }

    /// Records the move, and tells the model. Returns what to tell the user.
    async fn conclude(self, mut report: Report, taken: Taken, target: &str) -> UndoOutcome {
        let cause =
            if self.direction == Direction::Undo { Cause::Undone(taken) } else { Cause::Redone(taken) };
        self.root.record_changes(cause, report.head.clone(), report.written.changes.clone());
        if let Some(names) = report.names_for_model() {
            self.root.notify_model(format!("The user restored these files to {target}: {names}."));
        }
        let project = self.held.release();
        report.staged = project.only_staged(report.written.changes.iter().map(|change| &change.path)).await;
        if !project.is_scanned() {
            report.notes.push("In the home directory, what commands change is not recorded.".into());
        }
        let nothing = match report.is_complete() {
            true => format!("No file differs from {target}."),
            false => "No file was restored.".into(),
        };
        report.into_outcome(nothing, target)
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

/// Going further back would fail too, so the user must make room first.
fn is_out_of_room(error: &Error) -> bool {
    let kind = error.root_cause().downcast_ref::<io::Error>().map(io::Error::kind);
    matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge))
}

fn files<'a>(items: impl Iterator<Item = &'a Item>) -> BTreeSet<PathBuf> {
    items.filter(|item| !item.change.is_directory()).map(|item| item.change.path.clone()).collect()
}

/// One line for each file that taking back `items` would touch, unless file tools changed them all.
fn preview(items: &[&Item]) -> Option<Vec<String>> {
    let mut plan = steps::backward(items.iter().copied());
    plan.retain(|_, steps| {
        steps.first_version().iter().chain(&steps.last_version()).any(|it| it.mode != Mode::Directory)
    });
    let has_surprise =
        items.iter().any(|item| item.origin <= Origin::Command && plan.contains_key(&item.change.path));
    let lines = plan.iter().map(|(path, steps)| {
        format!("{} {}", if steps.last_version().is_some() { "restore" } else { "delete" }, path.display())
    });
    has_surprise.then(|| lines.collect())
}
