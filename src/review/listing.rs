//! What a review shows of each file, and keeping or reverting it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use similar::{ChangeTag, TextDiff};

use super::{
    Reviews, timeline,
    version::{Present, Steps, Version},
};
use crate::{
    agent::Agent,
    id::EntryId,
    journal::{Cause, Change},
    rpc::{Review, Reviewed},
};

/// A file now, and as it would be without the changes under review.
pub struct Sides {
    path: PathBuf,
    pub base: Version,
    present: Version,
    unsaved: bool,
}

/// The changes of one agent that are under review.
pub struct Scope {
    root: Arc<Agent>,
    from: EntryId,
}

impl Scope {
    pub fn of(agent: &Agent, whole: bool) -> Self {
        let root = agent.root();
        Self { from: root.last_message().filter(|_| !whole).unwrap_or_default(), root }
    }
}

impl Reviews {
    pub async fn list(&self, scope: &Scope) -> Result<Review> {
        self.catch_up(&scope.root).await?;
        let files = self.compare(scope, |_| true).await?;
        let files = tokio::task::spawn_blocking(|| files.into_iter().map(describe).collect()).await?;
        Ok(Review { project: scope.root.header.project.clone(), files })
    }

    pub async fn sides(&self, scope: &Scope, path: &Path) -> Result<Sides> {
        let found = self.compare(scope, |other| other == path).await?.pop();
        found.with_context(|| format!("{} has no changes to review", path.display()))
    }

    /// Takes changes out of the review: those that `base` holds, or else all in the file.
    pub async fn keep(&self, scope: &Scope, path: PathBuf, base: Option<Vec<u8>>) -> Result<()> {
        let (store, Sides { present, unsaved, .. }) =
            (self.store(&scope.root).await?, self.sides(scope, &path).await?);
        let before = store.put(&base.or(present.bytes.clone()), present.mode).await?;
        let after = store.put(&present.bytes, present.mode).await?;
        let rest = Change { unsaved, ..Change::new(path, before, after) };
        scope.root.record_changes(Cause::Kept { from: scope.from }, vec![rest]);
        Ok(())
    }

    /// Refuses, as an undo does, where that would lose a change of the user's.
    pub async fn revert(&self, scope: &Scope, path: &Path) -> Result<()> {
        let steps = self.steps(scope, |other| other == path).await?;
        if !self.apply(&scope.root, Cause::Other, steps).await?.is_empty() {
            scope.root.notify_model(format!("The user reverted your changes to {}.", path.display()));
        }
        Ok(())
    }

    async fn steps(
        &self,
        Scope { root, from }: &Scope,
        wanted: impl Fn(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, Steps)>> {
        let mut timeline = timeline::to_review(root.changes_after(*from), *from);
        timeline.retain(|path, _| wanted(path));
        self.backward(root, timeline).await
    }

    async fn compare(&self, scope: &Scope, wanted: impl Fn(&Path) -> bool) -> Result<Vec<Sides>> {
        let (root, mut files) = (&scope.root, Vec::new());
        for (path, steps) in self.steps(scope, wanted).await? {
            let present = Present::of(&self.files, &root.header.project.join(&path), root.id()).await?;
            files.extend(present.take(&steps).into_iter().find_map(|(present, taken, unsaved)| {
                // Lines that the user has since edited are still under review: a save accepts nothing.
                let base = taken.unwrap_or_else(|forced| forced);
                (base != present).then(|| Sides { path: path.clone(), base, present, unsaved })
            }));
        }
        Ok(files)
    }
}

fn describe(Sides { path, base, present, .. }: Sides) -> Reviewed {
    let status = match (&base.bytes, &present.bytes) {
        (None, _) => 'A',
        (_, None) => 'D',
        _ => 'M',
    };
    let is_text = base.is_text() && present.is_text();
    let [old, new] = [base, present].map(|version| version.bytes.filter(|_| is_text).unwrap_or_default());
    let [old, new] = [&old, &new].map(|bytes| String::from_utf8_lossy(bytes));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
    let count = |tag| diff.iter_all_changes().filter(|line| line.tag() == tag).count();
    Reviewed { path, status, added: count(ChangeTag::Insert), removed: count(ChangeTag::Delete), is_text }
}
