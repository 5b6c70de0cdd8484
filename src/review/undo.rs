//! Taking back an agent's changes.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};

use super::{Reviews, apply, store::Blobs, timeline, timeline::Timeline, version::Steps};
use crate::{agent::Agent, id::EntryId, journal::Cause, text};

impl Reviews {
    /// Restores the files to a point, or to before the last message, or takes back the undo just made.
    /// Returns what to tell the user.
    pub async fn undo(&self, agent: &Arc<Agent>, point: Option<EntryId>) -> Result<String> {
        let root = agent.root();
        ensure!(Arc::ptr_eq(agent, &root), "a child's changes are undone with its parent's");
        ensure!(!root.is_in_turn(), "the agent is at work; stop it first");
        self.catch_up(&root).await?;
        let (point, whither) = match point {
            Some(point) => (moment_of(&root, point)?, "an earlier point in the conversation"),
            None => last_step(&root)?,
        };

        let timeline = timeline::to_undo(root.changes_after(point), point);
        let mut restored = self.apply(&root, Cause::Undo, self.backward(&root, timeline).await?).await?;
        if restored.is_empty() {
            return Ok(format!("No file differs from {whither}."));
        }
        root.notify_model(format!(
            "The user restored these files to {whither}: {}.",
            apply::names(&restored)
        ));
        let files = restored.iter().map(|change| &change.path).collect::<HashSet<_>>().len();
        restored.retain(|change| change.after.is_none());
        let deleted = if restored.is_empty() {
            String::new()
        } else {
            format!(", deleting {}", apply::names(&restored))
        };
        Ok(format!("Restored {} to {whither}{deleted}.", text::count(files, "file")))
    }

    /// For each file, the steps that take its changes back.
    pub(super) async fn backward(&self, root: &Agent, timeline: Timeline) -> Result<Vec<(PathBuf, Steps)>> {
        if timeline.is_empty() {
            return Ok(Vec::new());
        }
        let blobs = Blobs::read(&self.store(root).await?.repo, timeline.values().flatten()).await?;
        Ok(timeline.into_iter().map(|(path, changes)| (path, Steps::backward(&changes, &blobs))).collect())
    }
}

/// The entry before the last message, or before an undo that nothing has followed.
fn last_step(root: &Agent) -> Result<(EntryId, &'static str)> {
    let message = root.last_message().context("this conversation has no message yet")?;
    let mut changes = root.changes_after(message).into_iter();
    Ok(match changes.rfind(|(_, cause, _)| !matches!(cause, Cause::Other | Cause::Kept { .. })) {
        Some((undo, Cause::Undo, _)) => (undo - 1, "before the undo"),
        _ => (message, "before the last message"),
    })
}

/// The last entry of a point, short of any undo that was made while the conversation stood there.
fn moment_of(root: &Agent, point: EntryId) -> Result<EntryId> {
    let undo = root.changes_after(point).into_iter().find(|(_, cause, _)| *cause == Cause::Undo);
    Ok(root.landing(point)?.entry.min(undo.map_or(EntryId::MAX, |(entry, ..)| entry - 1)))
}
