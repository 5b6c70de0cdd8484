//! Committing an agent's changes on its branch, without anything of the user's that is uncommitted.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use bstr::ByteSlice;

use super::{
    changes::Changes,
    hide, lock, others,
    place::{Worktree, quietly},
    start::Tip,
    tree::{self, Tree, Version},
};
use crate::{
    git::{Call, Repo},
    text,
};

/// Stands in for a user whom git cannot name. A commit that bears it is rouse's, even if no record says so.
pub const EMAIL: &str = "rouse@localhost";
const WIDEST_SUBJECT: usize = 72;

/// Makes a commit in the user's name that no ref holds yet. It is not signed, since that may need a passphrase.
pub async fn create(repo: &Repo, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
    let mut repo = repo.clone();
    for role in ["AUTHOR", "COMMITTER"] {
        if repo.git(["var", &format!("GIT_{role}_IDENT")]).run().await.is_err() {
            repo.env.set(&format!("GIT_{role}_NAME"), "rouse");
            repo.env.set(&format!("GIT_{role}_EMAIL"), EMAIL);
        }
    }
    let parent = parent.into_iter().flat_map(|commit| ["-p", commit]);
    let committing = repo.git(["commit-tree", "--no-gpg-sign", tree]).args(parent);
    committing.input(format!("{}\n", message.trim_end())).text().await
}

/// Brings the branch up to date, once the agent's task is over. Returns the changed files that the branch lacks.
///
/// The worktree is unlocked if the branch has everything, and git would see any further edit to a tracked file.
pub async fn update_branch(worktree: &Worktree, changes: &mut Changes) -> Result<Vec<String>> {
    lock::take(worktree);
    let lacking = commit_changes(worktree, changes).await?;
    let has_all = lacking.is_empty() && changes.left_out.is_empty();
    if has_all && changes.start.hidden.is_empty() && others::unprovided(worktree, changes).is_empty() {
        lock::release(worktree);
    }
    Ok(lacking)
}

/// rouse's own last commit is amended while only the branch has it, so that a pull request does not show each turn.
/// No other commit ever leaves the branch.
async fn commit_changes(worktree: &Worktree, changes: &mut Changes) -> Result<Vec<String>> {
    let (own, is_on_branch) = (&worktree.own, worktree.is_on_branch().await);
    changes.history.keep_reachable().await?;
    if worktree.private.rebasing().exists()
        || own.has_operation().await?
        || !is_on_branch && worktree.is_checked_out().await?
    {
        return Ok(changes.files.iter().map(|change| change.path.clone()).collect());
    }

    let old_tip = worktree.tip().await;
    let mut tip = old_tip.clone().unwrap_or_else(|| changes.start.base.clone());
    // The agent may have gone on from the branch, on another one or on none.
    if let Some(head) = &changes.history.head
        && own.is_ancestor(&tip, head).await
        && changes.history.footing(head).await? == changes.start.base
    {
        tip = head.clone();
    }
    let footing = tree::read(own, &changes.history.footing(&tip).await?).await?;
    let committed = tree::read(own, &tip).await?;
    let (mut entries, lacking) = own_versions(worktree, changes, &footing).await?;
    if is_on_branch {
        entries.extend(taken_back(changes, &footing, &committed));
    }

    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    own.git(["read-tree", &tip]).index(&index).run().await?;
    tree::stage(own, Some(&index), &entries).await?;
    let tree = own.git(["write-tree"]).index(&index).text().await?;
    if !has_tree(own, &tip, &tree).await {
        let amends = is_on_branch && may_amend(worktree, changes, &tip).await?;
        tip = if amends {
            amend(own, changes, tip, &tree).await?
        } else {
            add(worktree, changes, &tip, &tree).await?
        };
        if is_on_branch {
            tree::stage(own, None, &entries).await?;
            hide::tracked(worktree, &changes.start.hidden).await?;
            changes.history.head = Some(tip.clone());
        }
        changes.history.allow_for(&changes.start.replaced);
        changes
            .start
            .commits
            .entry(tip.clone())
            .and_modify(|head| *head = changes.history.head.clone().unwrap_or_default());
        changes.start.save(worktree)?;
    }
    if old_tip.as_ref() != Some(&tip) {
        // The old tip is given, so that git refuses if the user has moved the branch meanwhile.
        let moving =
            quietly(own, ["update-ref", "-m", "commit: the agent's changes", &worktree.branch_ref(), &tip]);
        moving.args([old_tip.unwrap_or_default()]).run().await?;
    }
    if is_on_branch {
        record_tip(worktree, changes, tip, &lacking)?;
    }
    Ok(lacking)
}

/// Records what the project will have of the changes if it ever gets this commit.
fn record_tip(worktree: &Worktree, changes: &mut Changes, commit: String, lacking: &[String]) -> Result<()> {
    let Changes { start, files, .. } = changes;
    if commit == start.base || start.tips.iter().any(|tip| tip.commit == commit) {
        return Ok(());
    }
    let held = files.iter().filter(|change| !lacking.contains(&change.path));
    start.tips.retain(|tip| !start.replaced.contains_key(&tip.commit));
    start.tips.push(Tip { commit, files: held.map(|it| (it.path.clone(), it.after.clone())).collect() });
    start.save(worktree)
}

async fn has_tree(repo: &Repo, commit: &str, tree: &str) -> bool {
    repo.resolve(&format!("{commit}^{{tree}}")).await.is_some_and(|found| found == tree)
}

/// Whether rouse made the commit, and it has been neither pushed, merged nor built upon.
async fn may_amend(worktree: &Worktree, Changes { start, history, .. }: &Changes, tip: &str) -> Result<bool> {
    Ok(start.commits.contains_key(tip)
        && !start.landed.contains_key(tip)
        && history.unheld([tip]).await?.iter().any(|commit| commit.id == tip)
        && !worktree.project.is_ancestor(tip, "HEAD").await)
}

/// Drops the commit instead if none of its changes is left.
async fn amend(own: &Repo, changes: &mut Changes, tip: String, tree: &str) -> Result<String> {
    let mut amended = own.git(["rev-parse", &format!("{tip}^")]).text().await?;
    if !has_tree(own, &amended, tree).await {
        let message = own.git(["show", "--no-patch", "--format=%B", &tip]).text().await?;
        amended = create(own, tree, Some(&amended), &message).await?;
        changes.start.commits.insert(amended.clone(), String::new());
    }
    changes.start.replaced.insert(tip, amended.clone());
    changes.start.replaced.remove(&amended);
    Ok(amended)
}

/// The first commit is named after the agent's first task, and a later one after the task at hand.
async fn add(worktree: &Worktree, changes: &mut Changes, parent: &str, tree: &str) -> Result<String> {
    let [first, latest] = worktree.agent.task_titles();
    let is_first = changes.history.footing(parent).await? == parent;
    let subject = changes.start.subject.take().unwrap_or(if is_first { first } else { latest });
    let subject = text::headline(&subject, WIDEST_SUBJECT);
    let commit = create(&worktree.own, tree, Some(parent), &subject).await?;
    changes.start.commits.insert(commit.clone(), String::new());
    changes.start.replaced.remove(&commit);
    Ok(commit)
}

/// Stores each changed file as it would be had the agent made its change in `footing`. Also returns the files
/// for which there is no such version: those that git ignores, those in a submodule, and those where the
/// change cannot be parted from the user's uncommitted work.
async fn own_versions(
    worktree: &Worktree,
    changes: &Changes,
    footing: &Tree,
) -> Result<(Vec<(String, Option<Version>)>, Vec<String>)> {
    let own = &worktree.own;
    let committed: HashSet<&str> = footing.values().map(|version| version.id.as_str()).collect();
    let empty = own.git(["hash-object", "--stdin"]).text().await?;
    let found_at_start: HashSet<&str> = changes.then.values().map(|version| version.id.as_str()).collect();

    let (mut entries, mut as_on_disk, mut lacking) = (Vec::new(), Vec::new(), Vec::new());
    for change in &changes.files {
        let path = &change.path;
        let is_visible = changes.visible.contains(path.as_bytes().as_bstr());
        match (footing.get(path), &change.before, &change.after) {
            (Some(_), _, None) => entries.push((path.clone(), None)),
            (None, None, Some(after)) if is_visible => {
                // An agent that moves or copies one of the user's uncommitted files has not made its contents.
                let is_users = found_at_start.contains(after.id.as_str())
                    && after.id != empty
                    && !committed.contains(after.id.as_str())
                    && !committed.contains(id_in_git(own, changes, path, after).await?.as_str());
                if is_users { lacking.push(path.clone()) } else { as_on_disk.push(path) }
            }
            (Some(old), Some(before), Some(after)) if !old.is_submodule() => {
                if before.id == old.id || id_in_git(own, changes, path, before).await? == old.id {
                    as_on_disk.push(path);
                } else if let Some(id) = merged(own, changes, path, [before, after], old).await? {
                    let version = if before.mode() == after.mode() { old } else { after }.with_id(id);
                    entries.push((path.clone(), Some(version)));
                } else {
                    lacking.push(path.clone());
                }
            }
            _ => lacking.push(path.clone()),
        }
    }

    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    // The old entries come first, because git goes by them where `core.fileMode` is off.
    let old: Vec<_> = as_on_disk.iter().map(|path| ((*path).clone(), footing.get(*path).cloned())).collect();
    tree::stage(own, Some(&index), &old).await?;
    let adding =
        own.git(["-c", "core.safecrlf=false", "update-index", "--add", "--replace", "-z", "--stdin"]);
    adding.index(&index).input(bstr::join("\0", as_on_disk)).run().await?;
    let added = tree::read(own, &own.git(["write-tree"]).index(&index).text().await?).await?;
    entries.extend(added.into_iter().map(|(path, version)| (path, Some(version))));
    Ok((entries, lacking))
}

/// The id that git would give to a version's raw bytes, after the user's line endings and filters.
async fn id_in_git(own: &Repo, changes: &Changes, path: &str, version: &Version) -> Result<String> {
    let bytes = changes.store.git(["cat-file", "blob", &version.id]).run().await?;
    hash_object(own, path).input(bytes).text().await
}

/// Makes a change in the committed version `old`, and stores the result in the user's repository.
/// Returns `None` if the change overlaps the user's uncommitted one.
async fn merged(
    own: &Repo,
    changes: &Changes,
    path: &str,
    [before, after]: [&Version; 2],
    old: &Version,
) -> Result<Option<String>> {
    let contents = tree::blobs(&changes.store, [before.id.as_str(), after.id.as_str()].into()).await?;
    let (from, to) = (&contents[&before.id], &contents[&after.id]);
    // The user's file may be as a checkout writes it, or as it is stored, if no checkout has written it.
    let mut merged = tree::carry(own, from, to, &tree::checked_out(own, path, old).await?).await?;
    if merged.is_none() {
        merged = tree::carry(own, from, to, &own.git(["cat-file", "blob", &old.id]).run().await?).await?;
    }
    match merged {
        Some(bytes) => hash_object(own, path).args(["-w"]).input(bytes).text().await.map(Some),
        None => Ok(None),
    }
}

fn hash_object(own: &Repo, path: &str) -> Call {
    own.git(["-c", "core.safecrlf=false", "hash-object", "--stdin", &format!("--path={path}")])
}

/// The files that the branch changes, though the agent no longer does, each with its version in `footing`.
fn taken_back(changes: &Changes, footing: &Tree, committed: &Tree) -> Vec<(String, Option<Version>)> {
    let changed: HashSet<&String> =
        changes.files.iter().map(|change| &change.path).chain(changes.left_out.keys()).collect();
    let paths: BTreeSet<&String> = footing.keys().chain(committed.keys()).collect();
    let is_taken_back = |path: &&String| {
        let versions = [footing.get(*path), committed.get(*path)];
        let is_submodule = versions.iter().flatten().any(|version| version.is_submodule());
        versions[0] != versions[1] && !is_submodule && !changed.contains(path)
    };
    paths.into_iter().filter(is_taken_back).map(|path| (path.clone(), footing.get(path).cloned())).collect()
}
