//! The files in a worktree besides its changes, such as build output.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tokio::task::block_in_place;

use super::{changes::Changes, place::Worktree, start};
use crate::{rpc::Loss, storage::fingerprint, text};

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
