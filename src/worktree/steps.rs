//! What undo and redo can take back in a worktree. It is stored with the starting point.

use std::mem;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{place::Worktree, tree::Change};
use crate::{id::EntryId, review::Direction, storage};

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Steps {
    version: u32,
    /// The store's tree of the files that the open turn began with.
    pub turn: Option<String>,
    /// What the calls of the open turn have changed, oldest first.
    pub own: Vec<Change>,
    pub done: Vec<Step>,
    undone: Vec<Step>,
    /// The changes of unknown cause that the last undo left, oldest first.
    pub left: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    /// The journal's entry as of which the step counts.
    pub entry: EntryId,
    pub at: Timestamp,
    pub changes: Vec<Change>,
    /// What else changed during a turn. These lead to the versions that `changes` start from.
    #[serde(default)]
    pub unknown: Vec<Change>,
}

impl Steps {
    pub fn load(worktree: &Worktree) -> Result<Self> {
        Ok(Self { version: VERSION, ..storage::load_versioned(&worktree.private.steps(), VERSION)? })
    }

    pub fn save(&self, worktree: &Worktree) -> Result<()> {
        Ok(storage::save_json(&worktree.private.steps(), self)?)
    }

    /// The stack that a move in this direction takes from, and the one that it adds to.
    pub fn stacks(&mut self, direction: Direction) -> (&mut Vec<Step>, &mut Vec<Step>) {
        match direction {
            Direction::Undo => (&mut self.done, &mut self.undone),
            Direction::Redo => (&mut self.undone, &mut self.done),
        }
    }
}

impl Step {
    pub fn new(entry: EntryId, changes: Vec<Change>) -> Self {
        Self { entry, at: Timestamp::now(), changes, unknown: Vec::new() }
    }

    /// Has the changes of unknown cause taken back with the others.
    pub fn include_unknown(&mut self) {
        for earlier in mem::take(&mut self.unknown) {
            match self.changes.iter_mut().find(|change| change.path == earlier.path) {
                Some(change) => change.before = earlier.before,
                None => self.changes.push(earlier),
            }
        }
    }
}
