//! Moving an agent's changes onto the project's files as they are now, for a rebase or for a fork.
//!
//! `git rebase` would not do, because what the changes conflict with may be uncommitted.

use std::{fs, sync::Arc};

use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};

use super::{
    Worktrees, calls,
    changes::{self, Changes},
    commit,
    conflict::{self, Merged},
    hide,
    pending::{self, Pending},
    place::{Disk, Worktree, quietly, within},
    replay,
    start::{self, Snapshot},
    tree::{self, Change},
};
use crate::{
    agent::{Agent, Sender},
    git::Repo,
    journal::{Delivery, Message},
    review::{AppliedBy, Contents, FileEdit},
    text,
};

/// The files that an agent has yet to resolve.
#[derive(Default)]
struct Conflicts {
    marked: Vec<String>,
    /// Those that have the agent's version, because the two cannot be merged.
    unmerged: Vec<String>,
}

impl Worktrees {
    /// Makes the project's present files and HEAD the worktree's starting point, and has the agent resolve what
    /// conflicts. Returns those files.
    ///
    /// The files are written first and the record last, so a host that dies halfway leaves every change in place.
    /// Nothing is committed then until a rebase has been finished, since the user's files would pass for changes.
    pub async fn rebase(&self, agent: &Arc<Agent>) -> Result<Vec<String>> {
        let (_alone, worktree) = self.hold(agent).await?;
        worktree.check_at_rest()?;
        self.check_saved(&worktree, None)?;
        let is_movable = worktree.is_on_branch().await && !worktree.own.has_operation().await?;
        ensure!(is_movable, "its worktree has left {}, or is in the middle of a merge", worktree.branch);
        let head =
            worktree.project.resolve("HEAD").await.context("your branch has no commit to rebase onto")?;
        let mut changes = Changes::of(&worktree).await?;
        commit::update_branch(&worktree, &mut changes).await?;

        let pending = Pending::among(&worktree, &changes).await?;
        let snapshot = snapshot_project(&worktree, &changes).await?;
        let (edits, conflicts) = edits_onto(&worktree, &changes, &pending, &snapshot).await?;
        let blocked = self.reviews.conflicts(&agent.root(), worktree.dir(), &edits).await?;
        let names = text::list(blocked.iter().map(|path| path.display()));
        ensure!(blocked.is_empty(), "other files of the worktree are in the way of your {names}");
        fs::write(worktree.private.rebasing(), "")?;
        self.reviews.apply(&agent.root(), worktree.dir(), AppliedBy::User, &edits).await?;

        move_branch(&worktree, &mut changes, &head).await?;
        let mut start = changes.start;
        (start.base, start.tree) = (head, snapshot.tree);
        (start.applied, start.merges, start.lacking, start.tips) = Default::default();
        start.hidden = hide::changed_by_user(&worktree, &start, &worktree.project).await?;
        start.hidden.retain(|path| !start.unstored.contains_key(path));
        start.pack(&worktree).await?;
        start.save(&worktree)?;
        hide::tracked(&worktree, &start.hidden).await?;
        let own: Vec<&str> = pending.files.iter().map(|change| change.path.as_str()).collect();
        hide::untracked(&worktree, &own).await?;
        fs::remove_file(worktree.private.rebasing())?;
        pending::publish(&worktree).await?;

        let told = "I have rebased your worktree onto my files as they are now.";
        match conflicts.task() {
            Some(task) => {
                agent.send(Message::plain(format!("{told} {task}")), Delivery::Steer, Sender::Person)?
            }
            None => {
                commit::update_branch(&worktree, &mut Changes::of(&worktree).await?).await?;
                agent.note("Rebased onto your files, with no conflict".into());
                agent.notify_model("The user rebased the worktree onto the project's present files.".into());
            }
        }
        Ok([conflicts.marked, conflicts.unmerged].concat())
    }

    /// Gives the new worktree of a fork the changes that its source has not brought home.
    pub(super) async fn inherit(&self, worktree: &Worktree) -> Result<()> {
        let fork = &worktree.agent;
        let Some(source) = fork.just_forked_from().and_then(|id| fork.agents().load(&id).ok()) else {
            return Ok(());
        };
        if source.env().is_none() {
            source.supply(fork.await_env().await);
        }
        let Ok((_alone, source)) = self.hold(&source).await else { return Ok(()) };
        let (store, mut conflicts, mut edits) = (start::store(worktree), Conflicts::default(), Vec::new());
        for edit in Pending::among(&source, &Changes::of(&source).await?).await?.edits {
            let before = Disk::at(worktree.dir()).read(&edit.path)?;
            let after = conflicts.merge(&store, &edit, &before).await?;
            calls::note_written(worktree.dir(), &edit.path)?;
            edits.push(FileEdit { path: edit.path, before, after });
        }
        self.reviews.apply(fork, worktree.dir(), AppliedBy::Agent, &edits).await?;
        if let Some(task) = conflicts.task() {
            fork.notify_model(format!("The user's files have changed since you began. {task}"));
        }
        Ok(())
    }
}

impl Conflicts {
    async fn merge(
        &mut self,
        store: &Repo,
        edit: &FileEdit,
        onto: &Option<Contents>,
    ) -> Result<Option<Contents>> {
        let path = edit.path.display().to_string();
        Ok(match conflict::merge(store, edit, onto, conflict::FOR_AGENT).await? {
            Merged::Clean(contents) => contents,
            Merged::Marked(contents) => {
                self.marked.push(path);
                Some(contents)
            }
            Merged::Impossible => {
                self.unmerged.push(path);
                edit.after.clone()
            }
        })
    }

    /// What the agent is asked to do.
    fn task(&self) -> Option<String> {
        let marked = format!(
            "Resolve the conflict markers in {}, so that both sides' changes work, and check the result.",
            self.marked.join(", ")
        );
        let unmerged = format!(
            "These could not be merged, so the worktree has your side; compare them with the project's: {}.",
            self.unmerged.join(", ")
        );
        let parts = [(marked, &self.marked), (unmerged, &self.unmerged)].into_iter();
        parts.filter(|(_, files)| !files.is_empty()).map(|(text, _)| text).reduce(|a, b| format!("{a} {b}"))
    }
}

/// The edits that make the worktree's files those of `snapshot`, with the pending changes merged in.
async fn edits_onto(
    worktree: &Worktree,
    changes: &Changes,
    pending: &Pending,
    snapshot: &Snapshot,
) -> Result<(Vec<FileEdit>, Conflicts)> {
    let (store, mut wanted, mut conflicts) =
        (&changes.store, snapshot.files(worktree).await?, Conflicts::default());
    let in_project =
        |change: &Change| Change { before: None, after: wanted.get(&change.path).cloned(), ..change.clone() };
    let in_project = changes::edits(store, &pending.files.iter().map(in_project).collect::<Vec<_>>()).await?;
    for ((edit, Change { path, .. }), theirs) in pending.edits.iter().zip(&pending.files).zip(in_project) {
        match start::put_contents(store, conflicts.merge(store, edit, &theirs.after).await?).await? {
            Some(version) => wanted.insert(path.clone(), version),
            None => wanted.remove(path),
        };
    }
    let mut moves = changes::between(&changes.now, &wanted);
    let unstored = [&snapshot.unstored, &changes.start.unstored, &changes.left_out];
    moves.retain(|change| !unstored.iter().any(|files| files.contains_key(&change.path)));
    Ok((changes::edits(store, &moves).await?, conflicts))
}

/// Stores the files of the project that a new worktree would get, and those that this one has changed.
async fn snapshot_project(worktree: &Worktree, changes: &Changes) -> Result<Snapshot> {
    let mut paths = tree::visible(&worktree.project).await?;
    for folder in
        changes.submodules.keys().filter(|folder| worktree.project.top.join(folder).join(".git").exists())
    {
        let inner = tree::visible(&within(&worktree.project, folder)).await?;
        paths.extend(inner.iter().map(|path| bstr::join("/", [folder.as_bytes(), path]).into()));
    }
    paths.extend(changes.then.keys().chain(changes.now.keys()).map(|path| BString::from(path.as_str())));
    let is_left_out = |path: &str| changes.start.included.contains(path) || worktree.is_state(path.as_ref());
    paths.retain(|path| !is_left_out(&path.to_str_lossy()));
    Snapshot::take(worktree, &worktree.project.top, &paths).await
}

/// Moves the branch onto `head`, with its commits up to the first that conflicts. The files hold the rest.
async fn move_branch(worktree: &Worktree, changes: &mut Changes, head: &str) -> Result<()> {
    let own = &worktree.own;
    let commits = replay::unlanded(worktree, changes, head).await?;
    let replayed = replay::replay(own, &commits, head).await?;
    let old_tip = worktree.tip().await.unwrap_or_default();

    let start = &mut changes.start;
    if let Some(commit) = &replayed.stuck {
        start.subject = Some(own.git(["show", "--no-patch", "--format=%s", commit]).text().await?);
    }
    let superseded =
        start.commits.keys().chain([&start.base]).map(|commit| (commit.clone(), head.to_owned()));
    start.replaced.extend(superseded.collect::<Vec<_>>());
    for (commit, copy) in replayed.copies {
        if start.commits.contains_key(&commit) && copy != head {
            start.commits.insert(copy.clone(), copy.clone());
        }
        start.replaced.insert(commit, copy.clone());
        start.replaced.remove(&copy);
    }
    // With no reason given, the reflog counts this neither as a commit of the agent's nor as a checkout.
    quietly(own, ["update-ref", &worktree.branch_ref(), &replayed.tip, &old_tip]).run().await?;
    quietly(own, ["read-tree", "HEAD"]).run().await?;
    quietly(own, ["update-index", "-q", "--refresh"]).output().await.map(drop)
}
