//! The undo and redo stacks, rebuilt from an agent's journal.
//!
//! Both stacks hold changes that can be taken back. Taking some back writes new changes, which go on the
//! other stack, so a redo is the undo of an undo.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use crate::{
    agent::Agent,
    id::EntryId,
    journal::{Body, Cause, Change, Entry, Taken},
};

/// One change to one file.
#[derive(Clone)]
pub struct Item {
    pub change: Change,
    pub origin: Origin,
    /// The entry that recorded the change, and HEAD at that time.
    pub entry: EntryId,
    pub head: Option<String>,
    /// The entry as of which the change counts. A redone change counts from when it was first made.
    made: EntryId,
    /// The entry that began its step: a turn's message, or else `entry`.
    step: EntryId,
    /// The undo or redo that came to this change and left it.
    passed_by: Option<EntryId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Unknown,
    Command,
    /// rouse wrote it: a file tool, an applied worktree, or an undo in format 1.
    Written,
    /// The user reverted changes in a review of all that came after this entry.
    Revert(EntryId),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Undo,
    Redo,
}

#[derive(Default)]
pub struct History {
    done: Vec<Item>,
    undone: Vec<Item>,
    /// Every change, including those that undos and redos wrote.
    written: Vec<Item>,
    /// What was left to review of a file each time that the user kept something, with the review's start.
    kept: Vec<(EntryId, Item)>,
    turn: EntryId,
    /// The entries of the undos and redos.
    moves: Vec<EntryId>,
    /// Those of them that went one way, one after the other, since the last change.
    run: Option<(Direction, Vec<EntryId>)>,
    /// Each turn in which a command moved HEAD, with the commit that it moved from.
    checkouts: Vec<(EntryId, String)>,
    /// What happened last. Changes of unknown cause do not count, since they come at any time.
    pub last: Option<Event>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// A turn began, and has changed no file.
    EmptyTurn,
    Change,
    Move {
        direction: Direction,
        wrote: bool,
    },
}

impl History {
    pub fn of(root: &Agent) -> Self {
        let mut history = Self::default();
        for entry in root.turns_and_changes() {
            history.add(&entry);
        }
        // A turn in a worktree is a step there, so it must not hide the project's last step.
        if root.header.own_worktree().is_some() && history.last == Some(Event::EmptyTurn) {
            history.last = Some(Event::Change);
        }
        history
    }

    fn add(&mut self, entry: &Entry) {
        let Body::Changed { cause, head, changes } = &entry.body else {
            (self.turn, self.last) = (entry.id, Some(Event::EmptyTurn));
            return;
        };
        let items = |origin, step| {
            changes.iter().map(move |change| Item {
                change: change.clone(),
                origin: if change.since.is_some() { Origin::Command } else { origin },
                entry: entry.id,
                head: head.clone(),
                made: change.since.map_or(entry.id, |since| since + 1),
                step,
                passed_by: None,
            })
        };
        let own = items(Origin::Written, entry.id);
        let items = match cause {
            Cause::Agent | Cause::Undo => items(Origin::Written, self.turn),
            Cause::Command if changes.is_empty() => {
                return self.checkouts.extend(head.clone().map(|head| (self.turn, head)));
            }
            Cause::Command => items(Origin::Command, self.turn),
            Cause::Unknown => items(Origin::Unknown, self.turn),
            Cause::Applied => own,
            Cause::Reverted { from } => items(Origin::Revert(*from), entry.id),
            Cause::Kept { from } => return self.kept.extend(own.map(|item| (*from, item))),
            Cause::Undone(taken) => return self.add_move(Direction::Undo, entry.id, taken, own.collect()),
            Cause::Redone(taken) => return self.add_move(Direction::Redo, entry.id, taken, own.collect()),
            Cause::Other => return,
        };
        for item in items {
            // Format 1 recorded a command's change late, so it may belong before changes that are here already.
            let is_earlier = |other: &Item| item.change.since.is_none() || other.entry < item.made;
            for list in [&mut self.done, &mut self.written] {
                let place = list.iter().rposition(is_earlier).map_or(0, |earlier| earlier + 1);
                list.insert(place, item.clone());
            }
        }
        if *cause != Cause::Unknown {
            (self.last, self.run) = (Some(Event::Change), None);
        }
    }

    fn add_move(&mut self, direction: Direction, entry: EntryId, taken: &Taken, mut written: Vec<Item>) {
        let (from, to) = match direction {
            Direction::Undo => (&mut self.done, &mut self.undone),
            Direction::Redo => (&mut self.undone, &mut self.done),
        };
        let entries: HashSet<EntryId> = taken.entries.iter().copied().collect();
        let left: HashSet<&PathBuf> = taken.left.iter().collect();
        let mut sources: HashMap<PathBuf, (Origin, EntryId)> = HashMap::new();
        from.retain_mut(|item| {
            if !entries.contains(&item.entry) || Some(item.made) <= taken.back_to {
                return true;
            }
            if left.contains(&item.change.path) || (item.origin == Origin::Unknown && !taken.all) {
                item.passed_by = Some(entry);
                return true;
            }
            // Once the user has taken back a change of unknown cause, it counts as the agent's.
            let origin = item.origin.max(Origin::Command);
            let source = sources.entry(item.change.path.clone()).or_insert((origin, item.made));
            *source = (source.0.min(origin), source.1.max(item.made));
            false
        });
        if let Some(moment) = taken.back_to {
            let reversed =
                to.extract_if(.., |item| entries.contains(&item.entry) && !left.contains(&item.change.path));
            from.extend(made_again(reversed.filter(|item| item.made <= moment).collect()));
        }
        for item in self.written.iter_mut().filter(|item| taken.all && entries.contains(&item.entry)) {
            item.origin = item.origin.max(Origin::Command);
        }
        // What the reversed move had left behind is part of the step again.
        for item in to.iter_mut().filter(|item| item.passed_by.is_some_and(|by| entries.contains(&by))) {
            (item.passed_by, item.step) = (None, entry);
        }
        self.written.extend(written.iter().cloned());
        for item in &mut written {
            (item.origin, item.made) =
                sources.get(&item.change.path).copied().unwrap_or((item.origin, entry));
        }
        self.last = Some(Event::Move { direction, wrote: !written.is_empty() });
        self.moves.push(entry);
        self.run.take_if(|(earlier, _)| *earlier != direction);
        self.run.get_or_insert((direction, Vec::new())).1.push(entry);
        to.extend(written);
    }

    fn stack(&self, direction: Direction) -> &[Item] {
        if direction == Direction::Undo { &self.done } else { &self.undone }
    }

    /// The changes that the latest undos or redos have left behind. Those of unknown cause come only from the
    /// last move that left any, since the user was offered those.
    pub fn leftovers(&self, direction: Direction) -> Vec<&Item> {
        let Some((_, run)) = self.run.as_ref().filter(|(last, _)| *last == direction) else {
            return Vec::new();
        };
        let left =
            || self.stack(direction).iter().filter(|it| it.passed_by.is_some_and(|by| run.contains(&by)));
        let offered =
            left().filter(|item| item.origin == Origin::Unknown).filter_map(|item| item.passed_by).max();
        left().filter(|item| item.origin != Origin::Unknown || item.passed_by == offered).collect()
    }

    /// The commit from which a command first moved HEAD, since the step with these changes began.
    pub fn checkout_since(&self, items: &[&Item]) -> Option<&str> {
        let step = items.iter().map(|item| item.step).min().unwrap_or(self.turn);
        self.checkouts.iter().find(|(turn, _)| *turn >= step).map(|(_, head)| head.as_str())
    }

    /// The changes of the step on top of a stack, oldest first, with any of unknown cause since it began.
    /// A turn or an undo that changed nothing is a step too, as long as it is the last thing that happened.
    pub fn top(&self, direction: Direction) -> Option<Vec<&Item>> {
        let waiting = || self.stack(direction).iter().filter(|item| item.passed_by.is_none());
        let step = match (direction, self.last?) {
            (Direction::Undo, Event::EmptyTurn) => self.turn,
            (Direction::Redo, Event::Move { direction: Direction::Undo, wrote: false }) => {
                return Some(Vec::new());
            }
            _ => waiting().rfind(|item| item.origin != Origin::Unknown).or(waiting().next_back())?.step,
        };
        Some(waiting().filter(|item| item.step >= step).collect())
    }

    /// Says where the step with these changes began, as in "before the last message".
    pub fn describe_start(&self, items: &[&Item]) -> &'static str {
        match items.iter().min_by_key(|item| item.step) {
            None => "before the last message",
            Some(first) if first.step == self.turn => "before the last message",
            Some(first) if self.moves.contains(&first.step) => "before the redo",
            Some(first) if matches!(first.origin, Origin::Revert(_)) => "before the revert",
            Some(first) if first.step == first.entry => "before the worktree was applied",
            Some(_) => "before an earlier message",
        }
    }

    /// The last entry from when the conversation stood at `point`, which ends with `last`. An undo that was
    /// made while the conversation stood there counts as later than the point.
    pub fn moment_of(&self, point: EntryId, last: EntryId) -> EntryId {
        self.moves.iter().find(|entry| **entry > point).map_or(last, |entry| last.min(entry - 1))
    }

    /// Every change after an entry, including those that undos and redos wrote.
    pub fn since(&self, moment: EntryId) -> Vec<&Item> {
        self.written.iter().filter(|item| item.made > moment).collect()
    }

    /// For each file, the changes after the entry `from` that are yet to be reviewed. A file's changes of
    /// unknown cause wait until the agent's own are dealt with.
    pub fn to_review(&self, from: EntryId) -> BTreeMap<&Path, Vec<Item>> {
        let is_in_scope = |item: &&Item| match item.origin {
            Origin::Revert(start) => start >= from,
            _ => item.made > from && item.change.is_stored() && !item.change.is_directory(),
        };
        let mut files: BTreeMap<&Path, Vec<Item>> = BTreeMap::new();
        for item in self.done.iter().filter(is_in_scope) {
            files.entry(&item.change.path).or_default().push(item.clone());
        }
        for (start, rest) in &self.kept {
            let Some(items) = files.get_mut(rest.change.path.as_path()) else { continue };
            let is_earlier = |item: &Item| item.made > *start && item.entry < rest.entry;
            let origin = if is_unknown(items.iter().filter(|it| is_earlier(it))) {
                Origin::Unknown
            } else {
                rest.origin
            };
            let count = items.len();
            items.retain(|item| {
                !is_earlier(item) || (item.origin == Origin::Unknown && origin != Origin::Unknown)
            });
            if items.len() < count && rest.change.before != rest.change.after {
                let place = items.iter().position(|item| item.entry > rest.entry).unwrap_or(items.len());
                items.insert(place, Item { origin, ..rest.clone() });
            }
        }
        for items in files.values_mut().filter(|items| !is_unknown(items.iter())) {
            items.retain(|item| item.origin != Origin::Unknown);
        }
        files
    }
}

/// The changes that come back when these undos are reversed, oldest first. Each undo gives one step.
fn made_again(undos: Vec<Item>) -> Vec<Item> {
    let mut items = Vec::new();
    for undo in undos.chunk_by(|a, b| a.entry == b.entry).rev() {
        let step = undo.iter().map(|item| item.made).min().unwrap_or_default();
        for mut item in undo.iter().rev().cloned() {
            std::mem::swap(&mut item.change.before, &mut item.change.after);
            items.push(Item { step, passed_by: None, ..item });
        }
    }
    items
}

/// Whether none of a file's changes is known to be the agent's.
pub fn is_unknown<'a>(mut items: impl Iterator<Item = &'a Item>) -> bool {
    items.all(|item| matches!(item.origin, Origin::Unknown | Origin::Revert(_)))
}
