//! Which recorded changes a review shows, and which an undo takes back.

use std::{collections::BTreeMap, path::PathBuf};

use crate::{
    id::EntryId,
    journal::{Cause, Change},
};

type Recorded = (EntryId, Cause, Change);

/// Each file's changes, oldest first.
pub type Timeline = BTreeMap<PathBuf, Vec<Change>>;

/// Those made after `point`, by the agent or by an undo.
pub fn to_undo(mut recorded: Vec<Recorded>, point: EntryId) -> Timeline {
    recorded.retain(|(_, cause, _)| !matches!(cause, Cause::Kept { .. }));
    to_review(recorded, point)
}

/// The same, less what the user has kept.
pub fn to_review(mut recorded: Vec<Recorded>, point: EntryId) -> Timeline {
    let time = |(entry, _, change): &Recorded| change.since.unwrap_or(*entry);
    recorded.retain(|it| it.1 != Cause::Other && time(it) > point);
    recorded.sort_by_key(|it| (time(it), it.2.since.is_some()));
    let last_undo = recorded.iter().rposition(|(_, cause, _)| *cause == Cause::Undo);

    let mut files: BTreeMap<PathBuf, Vec<(EntryId, Change)>> = BTreeMap::new();
    for (index, it) in recorded.into_iter().enumerate() {
        let (made, (_, cause, change)) = (time(&it), it);
        let changes = files.entry(change.path.clone()).or_default();
        match cause {
            Cause::Kept { .. } if Some(index) < last_undo => continue,
            Cause::Kept { from } => changes.retain(|(earlier, _)| *earlier <= from),
            _ => {}
        }
        changes.push((made, change));
    }
    let joined = files.into_iter().map(|(path, changes)| (path, join(changes.into_iter().map(|it| it.1))));
    joined.filter(|(_, changes)| !changes.is_empty()).collect()
}

/// Makes one of changes that follow each other directly, so that a passing version can cause no conflict.
fn join(changes: impl Iterator<Item = Change>) -> Vec<Change> {
    let mut joined: Vec<Change> = Vec::new();
    for change in changes {
        match joined.last_mut().filter(|last| last.after == change.before) {
            Some(last) => (last.after, last.unsaved) = (change.after, last.unsaved && change.unsaved),
            None => joined.push(change),
        }
    }
    joined.retain(|change| change.before != change.after);
    joined
}
