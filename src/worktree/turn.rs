//! Which of the changes during a top-level agent's turn are the agent's own, so that undo can leave the rest.
//!
//! As in the project, they are those that a call made while the agent waited for it, less what the user saved
//! meanwhile. Any other change may be the user's, made in a shell or in another editor.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use bstr::{BString, ByteSlice};
use jiff::Timestamp;

use super::{
    Worktrees,
    changes::{self, Changes},
    place::Worktree,
    start::{self, Start},
    steps::{Step, Steps},
    tree::{self, Change, Tree},
};
use crate::{
    agent::{Call, Effect},
    config::paths,
    files::merge::{self, Bytes},
    git::Repo,
};

/// A file that the user wrote from an editor during a turn. `path` is relative to the top of the worktree.
#[derive(Clone)]
pub struct Save {
    path: PathBuf,
    before: Bytes,
    after: Bytes,
}

/// A running call that may change files, with those files as it found them.
pub struct Watched {
    worktree: Worktree,
    /// `None` if the call may change any file.
    paths: Option<BTreeSet<BString>>,
    found: Tree,
    earlier_saves: usize,
}

impl Worktrees {
    /// A turn that is still open, as it is while the agent's jobs run, goes on.
    pub(super) async fn begin_turn(&self, worktree: &Worktree) -> Result<()> {
        self.saves.lock().entry(worktree.dir().to_owned()).or_default();
        let mut steps = Steps::load(worktree)?;
        if steps.turn.is_none() {
            steps.turn = Some(Changes::of(worktree).await?.snapshot);
            steps.left.clear();
            steps.save(worktree)?;
        }
        Ok(())
    }

    /// Notes that the user has written a file, so that undoing the turn that is open there leaves their change.
    pub fn saved(&self, file: &Path, before: &Bytes, after: &Bytes) {
        for (dir, saves) in self.saves.lock().iter_mut() {
            if let Ok(path) = file.strip_prefix(dir) {
                saves.push(Save { path: path.to_owned(), before: before.clone(), after: after.clone() });
            }
        }
    }

    /// `None` unless the call may change files in a top-level agent's worktree before it returns.
    pub(super) async fn watch(&self, call: &Call) -> Result<Option<Watched>> {
        let Some(owner) = call.agent.worktree_owner().filter(|owner| owner.header.child.is_none()) else {
            return Ok(None);
        };
        let (effects, top) = (&call.plan.effects, owner.header.checkout());
        let is_unseen = |effect: &Effect| {
            effect.may_change_files_unseen() && !matches!(effect, Effect::Command { in_background: true, .. })
        };
        let written = |effect: &Effect| match effect {
            Effect::Write(file) => Some(paths::resolve(file).strip_prefix(top).ok()?.to_str()?.into()),
            _ => None,
        };
        let paths: Option<BTreeSet<BString>> =
            (!effects.iter().any(is_unseen)).then(|| effects.iter().filter_map(written).collect());
        if paths.as_ref().is_some_and(BTreeSet::is_empty) {
            return Ok(None);
        }
        let earlier_saves = self.saves.lock().get(top).map_or(0, Vec::len);
        let worktree = Worktree::of(&owner).await?;
        let found = files(&worktree, paths.as_ref()).await?;
        Ok(Some(Watched { worktree, paths, found, earlier_saves }))
    }

    /// Adds what a call has changed to the open turn.
    pub(super) async fn record_call(&self, watched: Watched) -> Result<()> {
        let Watched { worktree, paths, found, earlier_saves } = watched;
        let now = files(&worktree, paths.as_ref()).await?;
        let saves: Vec<Save> = self
            .saves
            .lock()
            .get(worktree.dir())
            .into_iter()
            .flatten()
            .skip(earlier_saves)
            .cloned()
            .collect();
        let own = changes::between(&found, &without_saves(&start::store(&worktree), now, saves).await?);
        if own.is_empty() {
            return Ok(());
        }
        let _alone = self.owners.lock(worktree.agent.id().clone()).await;
        let mut steps = Steps::load(&worktree)?;
        steps.own.extend(own);
        steps.save(&worktree)
    }

    /// Makes the open turn a step for undo. Returns false if none was open, or if it has changed nothing.
    pub(super) async fn end_turn(&self, worktree: &Worktree, changes: &Changes) -> Result<bool> {
        let Changes { store, now, left_out, .. } = changes;
        let saves = self.saves.lock().remove(worktree.dir()).unwrap_or_default();
        let mut steps = Steps::load(worktree)?;
        let Some(began) = steps.turn.take() else { return Ok(false) };
        let (began, own) = (tree::read(store, &began).await?, std::mem::take(&mut steps.own));
        let between = |before: &Tree, after: &Tree| {
            let mut files = changes::between(before, after);
            files.retain(|change| !left_out.contains_key(&change.path));
            files
        };

        let without_own = without(store, now.clone(), &own).await?;
        let mut unknown = between(&began, &without_saves(store, without_own.clone(), saves).await?);
        // An ignored file counts only once a tool has written it, and must not pass for a new one.
        let is_old = |path: &str| own.iter().find(|it| it.path == path).is_some_and(|it| it.before.is_some());
        unknown.retain(|change| change.before.is_some() || !is_old(&change.path));
        let unknown = between(&without(store, without_own.clone(), &unknown).await?, &without_own);

        let has_changed = !own.is_empty() || !unknown.is_empty();
        if has_changed {
            let (entry, changes) =
                (worktree.agent.turn_start().unwrap_or_default(), between(&without_own, now));
            steps.done.push(Step { entry, at: Timestamp::now(), changes, unknown });
        }
        steps.save(worktree).map(|()| has_changed)
    }
}

/// Stores the worktree's files, or only those among `paths`.
async fn files(worktree: &Worktree, paths: Option<&BTreeSet<BString>>) -> Result<Tree> {
    let Some(paths) = paths else { return Ok(Changes::of(worktree).await?.now) };
    let included = Start::load(worktree).await?.included;
    let paths = paths.iter().filter(|path| !included.contains(&*path.to_str_lossy())).cloned().collect();
    start::put_files(worktree, &paths).await
}

/// The files as they would be had the user not saved any.
async fn without_saves(store: &Repo, files: Tree, saves: Vec<Save>) -> Result<Tree> {
    let mut changes = Vec::new();
    for Save { path, before, after } in saves {
        let Some((path, version)) = path.to_str().and_then(|path| files.get_key_value(path)) else {
            continue;
        };
        let mut sides = [None, None];
        for (side, bytes) in sides.iter_mut().zip([before, after]) {
            if let Some(bytes) = bytes {
                *side = Some(version.with_id(start::put(store, bytes).await?));
            }
        }
        let [before, after] = sides;
        changes.push(Change { path: path.clone(), before, after });
    }
    without(store, files, &changes).await
}

/// The files as they would be without a series of changes. Lines that have been changed again stay as they are.
async fn without(store: &Repo, mut files: Tree, changes: &[Change]) -> Result<Tree> {
    for Change { path, before, after } in changes.iter().rev() {
        let earlier = match (before, after, files.remove(path)) {
            (_, _, present) if present == *after => before.clone(),
            (Some(before), Some(after), Some(present)) => {
                let ids = [after, before, &present].map(|version| version.id.as_str());
                let blobs = tree::blobs(store, ids.into()).await?;
                let [from, to, onto] = ids.map(|id| blobs.get(id).cloned());
                let (Ok(merged) | Err(merged)) = merge::carry(&from, &to, &onto);
                Some(present.with_id(start::put(store, merged.unwrap_or_default()).await?))
            }
            (_, _, present) => present,
        };
        files.extend(earlier.map(|version| (path.clone(), version)));
    }
    Ok(files)
}
