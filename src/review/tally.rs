//! Counting what a turn has changed, for the line that ends it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bstr::ByteSlice;
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    Reviews,
    history::{self, History, Item},
    store::Reader,
};
use crate::{
    agent::Agent,
    journal::{Blob, Change, LineCount},
    text::LineDiff,
};

/// The agent is not done until its changes are counted, so lines that take longer than this go uncounted.
const PATIENCE: Duration = Duration::from_secs(1);
/// Comparing takes many times a file's size in memory.
const LARGEST_COMPARED: usize = 1 << 20;

impl Reviews {
    /// Journals the tally of a top-level agent's turn, unless the turn has yet to go on.
    pub(super) async fn tally(&self, agent: &Arc<Agent>) {
        let Some(start) = agent.turn_to_tally() else { return };
        let history = History::of(agent);
        let mut files = history.to_review(start);
        files.retain(|_, items| !history::is_unknown(items.iter()));
        let files: Vec<_> =
            files.values().map(|items| net_changes(items)).filter(|it| !it.is_empty()).collect();
        let count = files.len();
        let lines = async {
            if files.is_empty() {
                return None;
            }
            let deadline = Instant::now() + PATIENCE;
            let store = timeout(PATIENCE, self.hold(agent)).await.ok()?.release().store;
            spawn_blocking(move || count_lines(&mut store.reader(), &files.concat(), deadline)).await.ok()?
        };
        agent.record_tally(start, count, lines.await);
    }
}

/// Joins each of a file's changes to the one before it, unless somebody else changed the file between them.
fn net_changes(items: &[Item]) -> Vec<Change> {
    let runs = items.chunk_by(|earlier, later| id(&earlier.change.after) == id(&later.change.before));
    runs.map(|run| Change { after: run[run.len() - 1].change.after.clone(), ..run[0].change.clone() })
        .filter(|change| change.before != change.after)
        .collect()
}

fn id(blob: &Option<Blob>) -> Option<&str> {
    blob.as_ref()?.id.as_deref()
}

/// Returns `None` if a version cannot be read or is too large, or if the deadline passes.
fn count_lines(reader: &mut Reader, changes: &[Change], deadline: Instant) -> Option<LineCount> {
    let mut total = LineCount::default();
    for change in changes {
        let mut read = |blob| id(blob).map_or(Some(Vec::new()), |id| reader.get(id).ok());
        let count = compare(&read(&change.before)?, &read(&change.after)?, deadline)?;
        total.added += count.added;
        total.removed += count.removed;
        if Instant::now() > deadline {
            return None;
        }
    }
    Some(total)
}

/// A binary file counts for no lines.
fn compare(old: &[u8], new: &[u8], deadline: Instant) -> Option<LineCount> {
    if old.contains(&0) || new.contains(&0) {
        return Some(LineCount::default());
    }
    if old.is_empty() || new.is_empty() {
        return Some(LineCount { added: new.lines().count(), removed: old.lines().count() });
    }
    if old.len().max(new.len()) > LARGEST_COMPARED {
        return None;
    }
    let diff = LineDiff::until(deadline, old, new);
    Some(LineCount { added: diff.added(), removed: diff.removed() })
}
