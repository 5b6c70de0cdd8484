//! Committing a child's changes on its branch, without anything of the user's that is uncommitted.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use bstr::ByteSlice;

use super::{
    changes::Changes,
    history,
    place::{Worktree, quietly, resolve},
    tree::{self, Tree, Version},
};
use crate::git::{Call, Repo};

/// The committer of rouse's commits, by which they are told from a child's own.
pub const EMAIL: &str = "rouse@localhost";
/// What git keeps in its directory while it is in the middle of a command that moves HEAD again later.
const UNDER_WAY: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

/// Makes a commit that no ref holds yet.
pub async fn create(repo: &Repo, tree: &str, parent: Option<&str>, message: &str) -> Result<String> {
    let mut repo = repo.clone();
    for role in ["AUTHOR", "COMMITTER"] {
        repo.env.set(&format!("GIT_{role}_NAME"), "rouse");
        repo.env.set(&format!("GIT_{role}_EMAIL"), EMAIL);
    }
    let parent = parent.into_iter().flat_map(|commit| ["-p", commit]);
    repo.git(["commit-tree", "--no-gpg-sign", "-m", message, tree]).args(parent).text().await
}

/// Brings the branch up to date, always by adding to it. Returns the changed files that the branch lacks.
pub async fn update_branch(worktree: &Worktree, changes: &mut Changes) -> Result<Vec<String>> {
    let (own, branch) = (&worktree.own, worktree.branch_ref());
    changes.history.keep_reachable().await?;
    let is_on_branch = own.git(["symbolic-ref", "--quiet", "HEAD"]).text().await.is_ok_and(|on| on == branch);
    if !may_move(worktree, is_on_branch).await? {
        return Ok(changes.files.iter().map(|change| change.path.clone()).collect());
    }

    let old_tip = worktree.tip().await;
    let mut parent = old_tip.clone().unwrap_or_else(|| changes.start.base.clone());
    // The child may have gone on from the branch, on another one or on none.
    if let Some(head) = &changes.history.head
        && history::is_ancestor(own, &parent, head).await
        && changes.history.footing(head).await? == changes.start.base
    {
        parent = head.clone();
    }
    let footing = tree::read(own, &changes.history.footing(&parent).await?).await?;
    let committed = tree::read(own, &parent).await?;
    let (mut entries, lacking) = own_versions(worktree, changes, &footing).await?;
    if is_on_branch {
        entries.extend(taken_back(changes, &footing, &committed));
    }

    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    own.git(["read-tree", &parent]).index(&index).run().await?;
    tree::stage(own, Some(&index), &entries).await?;
    let tree = own.git(["write-tree"]).index(&index).text().await?;
    let mut tip = parent.clone();
    if resolve(own, &format!("{parent}^{{tree}}")).await.as_ref() != Some(&tree) {
        tip = create(own, &tree, Some(&parent), &worktree.child.row().title).await?;
        if is_on_branch {
            tree::stage(own, None, &entries).await?;
            changes.history.head = Some(tip.clone());
        }
        changes.start.commits.insert(tip.clone(), changes.history.head.clone().unwrap_or_default());
        changes.start.save(worktree)?;
    }
    if old_tip.as_ref() != Some(&tip) {
        // The old tip is given, so that git refuses if the user has moved the branch meanwhile.
        let moving = quietly(own, ["update-ref", "-m", "commit: the child's changes", &branch, &tip]);
        moving.args([old_tip.unwrap_or_default()]).run().await?;
    }
    Ok(lacking)
}

/// False in the middle of a merge or a rebase, and while the user has the branch checked out.
async fn may_move(worktree: &Worktree, is_on_branch: bool) -> Result<bool> {
    let own = Repo::discover(worktree.dir(), &worktree.own.env).await?;
    let users = own.git(["for-each-ref", "--format=%(worktreepath)", &worktree.branch_ref()]).text().await?;
    let is_under_way = UNDER_WAY.iter().any(|name| own.git_dir.join(name).exists());
    Ok(!is_under_way && (is_on_branch || users.is_empty()))
}

/// Stores each changed file as it would be had the child made its change in `footing`. Also returns the files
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
                // A child that moves or copies one of the user's uncommitted files has not made its contents.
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

/// The files that the branch changes, though the child no longer does, each with its version in `footing`.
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
