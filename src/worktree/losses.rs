//! What is in a worktree and nowhere in the project, and so would be lost with the worktree.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tokio::task::block_in_place;

use super::{
    changes::Changes,
    commit,
    history::{Commit, History},
    pending::Pending,
    place::Worktree,
    replay, start,
};
use crate::{rpc::Loss, storage::fingerprint, text};

const WIDEST_SUBJECT: usize = 60;

/// Has what is in the worktree besides its changes count as no loss for as long as it stays the same. It came from
/// `.worktreeinclude` or the setup command, so it can be had again.
pub fn discount(worktree: &Worktree, mut changes: Changes) -> Result<()> {
    let others = block_in_place(|| other_files(worktree, &changes));
    changes.start.provided = others.into_iter().map(|Loss { name, mark }| (name, mark)).collect();
    changes.start.save(worktree)
}

/// The files besides the changes that have not been discounted.
pub fn unprovided(worktree: &Worktree, changes: &Changes) -> Vec<Loss> {
    let mut others = block_in_place(|| other_files(worktree, changes));
    others.retain(|loss| changes.start.provided.get(&loss.name) != Some(&loss.mark));
    others
}

/// What would be lost if the branch stayed. `uncommitted` names the changed files that the branch lacks.
pub async fn beyond_branch(
    worktree: &Worktree,
    changes: &Changes,
    uncommitted: &[String],
) -> Result<Vec<Loss>> {
    let (mut losses, on_branch) =
        (all(worktree, changes).await?, changes.history.unheld(worktree.tip().await).await?);
    let files = changes.files.iter().map(|change| &change.path).filter(|path| !uncommitted.contains(path));
    let committed: HashSet<String> = files.flat_map(|path| [path.clone(), deletion_of(path)]).collect();
    losses.retain(|loss| {
        !committed.contains(&loss.name) && on_branch.iter().all(|commit| commit.id != loss.mark)
    });
    Ok(losses)
}

fn deletion_of(path: &str) -> String {
    format!("the deletion of {path}")
}

pub async fn all(worktree: &Worktree, changes: &Changes) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for change in Pending::among(worktree, changes).await?.files {
        let mark = change.after.map_or(String::new(), |after| after.id);
        let name = if mark.is_empty() { deletion_of(&change.path) } else { change.path };
        losses.push(Loss { name, mark });
    }
    losses.extend(beyond_changes(worktree, changes).await?);
    Ok(losses)
}

/// What applying the changes would not bring into the project.
pub async fn beyond_changes(worktree: &Worktree, changes: &Changes) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for (path, file) in &changes.left_out {
        losses.push(Loss { name: format!("{path} ({})", file.reason), mark: file.stamp.clone() });
    }
    losses.extend(unprovided(worktree, changes));

    let history = &changes.history;
    let users_head = worktree.project.resolve("HEAD").await;
    for found in history.unheld(history.own_tips().await?).await? {
        let is_merged = match &users_head {
            Some(head) => {
                history.repo.is_ancestor(&found.id, head).await
                    || replay::is_landed(&history.repo, &changes.start, &found.id, head).await
            }
            None => false,
        };
        if !is_merged && !is_superseded(&found, changes).await {
            losses.push(commit_loss("commit", &found, ""));
        }
    }
    losses.extend(history.stashes().await?.0.iter().map(|stash| commit_loss("stash", stash, "")));
    for (folder, history) in &changes.submodules {
        losses.extend(in_submodule(folder, history).await?);
    }
    Ok(losses)
}

/// Whether rouse made the commit from the worktree's files, and the agent has not moved away since. The files
/// then stand for it.
async fn is_superseded(found: &Commit, changes: &Changes) -> bool {
    let is_rouses = found.email == commit::EMAIL || changes.start.commits.contains_key(&found.id);
    let (true, Some(head)) = (is_rouses, &changes.history.head) else { return false };
    let head_then = changes.start.commits.get(&found.id).unwrap_or(&found.id);
    changes.history.repo.is_ancestor(head_then, head).await
}

/// A submodule's repository goes with the worktree, so even its branches keep nothing safe.
async fn in_submodule(folder: &str, history: &History) -> Result<Vec<Loss>> {
    let refs = ["for-each-ref", "--format=%(objectname)", "refs/heads", "refs/stash"];
    let mut tips = history.own_tips().await?;
    tips.extend(history.repo.git(refs).text().await?.lines().map(str::to_owned));
    let commits = history.commits(tips, &["--remotes"]).await?;
    Ok(commits.iter().map(|found| commit_loss("commit", found, &format!(" in {folder}"))).collect())
}

fn commit_loss(kind: &str, Commit { id, subject, .. }: &Commit, place: &str) -> Loss {
    Loss {
        name: format!("{kind} {id:.7}{place}: {}", text::headline(subject, WIDEST_SUBJECT)),
        mark: id.clone(),
    }
}

/// Everything on disk that the changes do not account for, such as build output or a repository that the
/// agent made. A folder that holds nothing else is named as a whole.
///
/// The disk is walked, and git is not asked, so that nothing can be missed because git would not list it.
fn other_files(worktree: &Worktree, changes: &Changes) -> Vec<Loss> {
    let repositories = changes.submodules.keys().map(|folder| Path::new(folder).join(".git"));
    let repositories: Vec<PathBuf> = repositories.chain([".git".into()]).collect();
    let known = changes.known.iter().map(Path::new).chain(repositories.iter().map(PathBuf::as_path));
    let shared_dirs: HashSet<&Path> = known.flat_map(|path| path.ancestors().skip(1)).collect();

    let mut stamps: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
    let mut unvisited = vec![PathBuf::new()];
    while let Some(path) = unvisited.pop() {
        let place = worktree.dir().join(&path);
        let Ok(found) = place.symlink_metadata() else { continue };
        if repositories.contains(&path) || changes.known.contains(&*path.to_string_lossy()) {
            continue;
        }
        if let Some(entries) = found.is_dir().then(|| fs::read_dir(&place).ok()).flatten() {
            unvisited.extend(entries.flatten().map(|entry| path.join(entry.file_name())));
            continue;
        }
        let outermost = path.ancestors().take_while(|dir| !shared_dirs.contains(dir)).last().unwrap_or(&path);
        let stamp = format!("{} {}", path.display(), start::stamp(&found));
        stamps.entry(outermost.to_owned()).or_default().push(stamp);
    }
    let losses = stamps.into_iter().map(|(path, mut stamps)| {
        stamps.sort();
        let name = match worktree.dir().join(&path).symlink_metadata() {
            Ok(found) if found.is_dir() => {
                format!("{}/ ({})", path.display(), text::count(stamps.len(), "file"))
            }
            _ => path.display().to_string(),
        };
        Loss { name, mark: fingerprint(stamps.join("\0").as_bytes()) }
    });
    losses.collect()
}
