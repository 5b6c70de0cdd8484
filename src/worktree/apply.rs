//! Bringing a worktree's changes into the checkout that it was made from.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use bstr::BString;

use super::{
    Worktrees, calls,
    changes::Changes,
    commit,
    conflict::{self, Merged},
    pending::{self, Pending},
    place::{Disk, Worktree},
    replay::Landing,
    start::{self, Start},
    tree::Change,
};
use crate::{
    agent::Agent,
    journal::Mode,
    review::{AppliedBy, Contents, FileEdit},
    rpc::{Applied, Conflict, Selection},
    text,
};

impl Worktrees {
    /// Applies all of a child's changes or none, as a part of its parent's turn.
    ///
    /// `check` sees what is about to be done, and can refuse it.
    pub async fn apply_for_parent(
        &self,
        child: &Arc<Agent>,
        check: impl FnOnce(&Pending) -> Result<()>,
    ) -> Result<Applied> {
        let (_alone, worktree) = self.hold(child).await?;
        worktree.check_at_rest()?;
        let changes = Changes::of(&worktree).await?;
        let pending = Pending::among(&worktree, &changes).await?;
        check(&pending)?;
        conflict::check_resolved(&pending.edits)?;
        let conflicts = self.conflicts(&worktree, &pending).await?;
        let files = if conflicts.is_empty() {
            self.write(&worktree, AppliedBy::Agent, pending).await?
        } else {
            Vec::new()
        };
        Ok(Applied { files, conflicts, left_out: changes.left_out_names(), commits: 0 })
    }

    /// Applies what the user has selected, as an undo step of its own. Single files can be taken while the agent
    /// works.
    pub async fn apply_for_user(&self, agent: &Arc<Agent>, selection: Selection) -> Result<Applied> {
        let (_alone, worktree) = self.hold(agent).await?;
        let only = match &selection {
            Selection::File { path, .. } | Selection::Resolved { path, .. } => Some(path.as_str()),
            Selection::Changes | Selection::Commits | Selection::Fitting => None,
        };
        self.check_saved(&worktree, only)?;
        let mut changes = Changes::of(&worktree).await?;
        let mut pending = Pending::among(&worktree, &changes).await?;
        let mut applied = Applied::default();
        match only {
            Some(path) => pending = select(&worktree, pending.only(path)?, &selection).await?,
            None => {
                worktree.check_at_rest()?;
                conflict::check_resolved(&pending.edits)?;
                applied.left_out = changes.left_out_names();
            }
        }

        applied.conflicts = self.conflicts(&worktree, &pending).await?;
        if matches!(selection, Selection::Fitting) {
            let conflicts: HashSet<&PathBuf> = applied.conflicts.iter().collect();
            let both = pending.edits.into_iter().zip(pending.files);
            (pending.edits, pending.files) = both.filter(|(edit, _)| !conflicts.contains(&edit.path)).unzip();
        } else if !applied.conflicts.is_empty() {
            return Ok(applied);
        }
        let mut landing = None;
        if matches!(selection, Selection::Commits) {
            // The user may have edited or reverted something in the worktree since its last turn.
            commit::update_branch(&worktree, &mut changes).await?;
            landing = Some(Landing::prepare(&worktree, &changes).await?);
        }

        applied.files = self.write(&worktree, AppliedBy::User, pending).await?;
        if !applied.files.is_empty() {
            let names = text::list(applied.files.iter().map(|path| path.display()));
            agent.root().notify_model(match agent.header.child {
                Some(_) => format!("The user applied the changes of \"{}\": {names}.", agent.header.name),
                None => format!("The user applied the worktree's changes to {names} in the main checkout."),
            });
        }
        if let Some(landing) = landing {
            applied.commits = landing.finish(&worktree).await?;
        }
        if only.is_none() && applied.files.len() + applied.commits > 0 {
            agent.note(applied.to_string());
        }
        Ok(applied)
    }

    /// The two sides of a file, for the user to resolve.
    pub async fn conflict(&self, agent: &Arc<Agent>, path: &str) -> Result<Conflict> {
        let (_alone, worktree) = self.hold(agent).await?;
        let changes = Changes::of(&worktree).await?;
        let (edit, _) = Pending::among(&worktree, &changes).await?.only(path)?;
        let is_saved = !self.editors.modified().contains(&worktree.project.top.join(path));
        ensure!(is_saved, "first write or discard your changes to {path}");
        let ours = Disk::at(&worktree.project.top).read(&edit.path)?;
        let merged = match conflict::merge(&changes.store, &edit, &ours, ["yours", &worktree.name()]).await? {
            Merged::Clean(merged) => merged.filter(|_| ours.is_some()),
            Merged::Marked(merged) => Some(merged),
            Merged::Impossible => None,
        };
        let [ours, theirs, merged] = [ours, edit.after, merged].map(|side| side.map(|it| it.bytes.into()));
        Ok(Conflict { ours, theirs, merged })
    }

    async fn conflicts(&self, worktree: &Worktree, pending: &Pending) -> Result<Vec<PathBuf>> {
        self.reviews.conflicts(&worktree.agent.root(), &worktree.project.top, &pending.edits).await
    }

    /// Makes the edits, records them as applied, and returns the files that changed.
    async fn write(&self, worktree: &Worktree, by: AppliedBy, pending: Pending) -> Result<Vec<PathBuf>> {
        let (root, top, store) = (worktree.agent.root(), &worktree.project.top, start::store(worktree));
        let mut merged = Vec::new();
        for (edit, change) in pending.edits.iter().zip(&pending.files) {
            let found = Disk::at(top).read(&edit.path)?;
            if found != edit.before || pending.is_resolved {
                merged.push((&change.path, found));
            }
            if *top != root.header.project {
                calls::note_written(top, &edit.path)?;
            }
        }
        let written = self.reviews.apply(&root, top, by, &pending.edits).await?;

        let mut start = Start::load(worktree).await?;
        for Change { path, after, .. } in &pending.files {
            start.applied.insert(path.clone(), after.clone());
            start.merges.remove(path);
        }
        for (path, before) in merged {
            let before = start::put_contents(&store, before).await?;
            let after = start::put_contents(&store, Disk::at(top).read(path.as_ref())?).await?;
            start.merges.insert(path.clone(), Change { path: path.clone(), before, after });
        }
        start.save(worktree)?;
        pending::publish(worktree).await?;
        Ok(written)
    }
}

/// Narrows the change to a file to what the user has selected of it.
async fn select(
    worktree: &Worktree,
    (mut edit, mut change): (FileEdit, Change),
    selection: &Selection,
) -> Result<Pending> {
    let store = start::store(worktree);
    let like = |model: &Option<Contents>, bytes: &Option<BString>| {
        let mode = model.as_ref().map_or(Mode::File, |model| model.mode);
        bytes.clone().map(|bytes| Contents { bytes: bytes.into(), mode })
    };
    match selection {
        Selection::File { text: text @ Some(_), .. } => {
            edit.after = like(&edit.before, text);
            change.after = start::put_contents(&store, edit.after.clone()).await?;
        }
        Selection::Resolved { ours, theirs, result, .. } => {
            let found = Disk::at(&worktree.project.top).read(&edit.path)?;
            // The agent may have gone on since, and only the version that the user saw is dealt with.
            change.after = start::put_contents(&store, like(&edit.after, theirs)).await?;
            let sets_mode = edit.before.as_ref().map(|it| it.mode) != edit.after.as_ref().map(|it| it.mode);
            let is_like_theirs = result != ours && (sets_mode || result == theirs);
            edit.after =
                like(if is_like_theirs && edit.after.is_some() { &edit.after } else { &found }, result);
            edit.before = like(&found, ours);
        }
        _ => {}
    }
    Ok(Pending {
        edits: vec![edit],
        files: vec![change],
        is_resolved: matches!(selection, Selection::Resolved { .. }),
    })
}
