//! Taking back an agent's changes: all of them, or none.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

use super::{
    Reviews, checkpoint,
    store::Blobs,
    timeline,
    version::{Steps, Version},
};
use crate::{
    agent::Agent,
    config::paths,
    protocol::{Cause, Change, EntryId, Event},
    text,
};

const PATHS_NAMED: usize = 10;

impl Reviews {
    /// Restores the files to a point, or to before the last message, or takes back the undo just made.
    /// Returns what to tell the user.
    pub async fn undo(&self, agent: &Arc<Agent>, point: Option<EntryId>) -> Result<String> {
        let root = agent.root();
        ensure!(Arc::ptr_eq(agent, &root), "a child's changes are undone with its parent's");
        ensure!(root.is_settled(), "the agent is at work; stop it first");
        self.catch_up(&root).await?;
        let (point, whither) = match point {
            Some(point) => (moment_of(&root, point)?, "an earlier point in the conversation"),
            None => last_step(&root)?,
        };

        let timeline = timeline::to_undo(root.changes_after(point), point);
        let blobs = Blobs::read(&self.store(&root).await?.repo, timeline.values().flatten()).await?;
        let steps = timeline.into_iter().map(|(path, changes)| (path, Steps::backward(&changes, &blobs)));
        let restored = self.apply(&root, Cause::Undo, steps.collect()).await?;
        if restored.is_empty() {
            return Ok(format!("No file differs from {whither}."));
        }
        root.remark(format!("The user restored these files to {whither}: {}.", list(&restored)));
        Ok(format!("Restored {} to {whither}.", text::count(restored.len(), "file")))
    }

    /// Changes the files unless any conflicts, and records that. Returns those that it changed.
    pub(super) async fn apply(
        &self,
        root: &Arc<Agent>,
        cause: Cause,
        steps: Vec<(PathBuf, Steps)>,
    ) -> Result<Vec<PathBuf>> {
        let (project, store) = (&root.header.project, self.store(root).await?);
        let _turn = self.turns.lock(root.id().clone()).await;
        let (mut planned, mut conflicts) = (Vec::new(), Vec::new());
        for (path, steps) in steps {
            let (file, folder) = (project.join(&path), project.join(&path).with_file_name(""));
            let present = Version::present(&self.files, &file, root.id()).await?;
            match steps.take(&present) {
                Ok(target) if target == present => {}
                // A folder may since have become a link to somewhere else.
                Ok(target) if paths::resolve(&folder) == folder => {
                    planned.push((path, steps, present, target))
                }
                _ => conflicts.push(path),
            }
        }
        ensure!(
            conflicts.is_empty(),
            "nothing was changed, because later changes conflict in {}",
            list(&conflicts)
        );
        // Deletions first, since a file may take the place of a folder.
        planned.sort_by_key(|(_, _, _, target)| target.bytes.is_some());

        // These changes are recorded here, so a span must not find them too.
        let reopens = checkpoint::is_spanning(root);
        if reopens {
            self.checkpoint(root, false).await?;
        }
        let mut changes = Vec::new();
        let applying = async {
            for (path, steps, present, target) in planned {
                let (before, after) = tokio::try_join!(
                    store.put(&present.bytes, present.mode),
                    store.put(&target.bytes, target.mode)
                )?;
                steps.apply(&self.files, &project.join(&path), root.id(), &present, &target).await?;
                remove_empty_folders(project, &path);
                changes.push(Change { path, before, after, since: None });
            }
            anyhow::Ok(())
        };
        let applied = applying.await;
        let paths = changes.iter().map(|change| change.path.clone()).collect();
        root.record_changes(cause, changes);
        self.observer.publish(Event::FilesChanged);
        if reopens {
            self.checkpoint(root, true).await?;
        }
        applied.map(|()| paths)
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

fn remove_empty_folders(project: &Path, path: &Path) {
    let folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    folders.map(|folder| std::fs::remove_dir(project.join(folder))).take_while(Result::is_ok).for_each(drop);
}

pub(super) fn list(paths: &[PathBuf]) -> String {
    let named: Vec<String> = paths.iter().take(PATHS_NAMED).map(|path| path.display().to_string()).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
