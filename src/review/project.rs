//! A project as review and undo see it: its checkpoint store, and what its own repository says.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::store::Store;
use crate::{
    config::{
        Environment,
        paths::StateDir,
        repository::{HOOK_VARIABLES, is_repository},
    },
    git::Repo,
    secrets,
};

/// Keeps git from running a filter, which may be code in the project that a confined job has just changed.
pub const UNFILTERED: &str = ":(attr:!filter)";

pub struct Project {
    pub top: PathBuf,
    pub home: Option<PathBuf>,
    pub store: Store,
    /// `None` if the project is not a git work tree.
    pub repo: Option<Repo>,
}

impl Project {
    pub fn new(top: &Path, state: &StateDir, client: &Environment) -> Self {
        let repo = is_repository(top).then(|| {
            let mut repo = Repo::outside(top, client);
            HOOK_VARIABLES.iter().for_each(|name| repo.env.remove(name));
            repo
        });
        Self {
            top: top.to_owned(),
            home: client.home(),
            store: Store::new(state.checkpoints(top), client),
            repo,
        }
    }

    /// False for the home directory and those above it, where only the file tools' changes are recorded.
    pub fn is_scanned(&self) -> bool {
        !self.home.as_ref().is_some_and(|home| home.starts_with(&self.top))
    }

    pub fn is_secret(&self, file: &Path) -> bool {
        secrets::is_secret(file, self.home.as_deref())
    }

    pub async fn head(&self) -> Option<String> {
        self.repo.as_ref()?.resolve("HEAD").await
    }

    pub async fn is_ancestor(&self, old: &str, new: &str) -> bool {
        let Some(repo) = &self.repo else { return false };
        repo.is_ancestor(old, new).await
    }

    /// Whether HEAD has come from `old` by nothing but `git commit`, which changes no file.
    pub async fn has_only_committed(&self, old: &str) -> bool {
        let Some(repo) = &self.repo else { return false };
        let moves = repo.git(["log", "--walk-reflogs", "--max-count=100", "--format=%H %gs", "HEAD", "--"]);
        let moves = moves.text().await.unwrap_or_default();
        let moves: Vec<(&str, &str)> = moves.lines().filter_map(|line| line.split_once(' ')).collect();
        let Some(start) = moves.iter().position(|(commit, _)| *commit == old) else { return false };
        // A move that stays on one commit, as to a new branch, changes no file either.
        moves[..=start].windows(2).all(|pair| pair[0].1.starts_with("commit") || pair[0].0 == pair[1].0)
    }

    /// The files that differ between two commits, each with the id of its blob in the old commit.
    pub async fn files_between(&self, old: &str, new: &str) -> HashMap<PathBuf, Option<String>> {
        let Some(repo) = &self.repo else { return HashMap::new() };
        let output =
            repo.git(["diff-tree", "-r", "-z", "--no-renames", old, new]).run().await.unwrap_or_default();
        let records: Vec<&[u8]> = output.split_str("\0").collect();
        let files = records.chunks_exact(2).map(|record| {
            let id = record[0].fields().nth(2).filter(|id| id.iter().any(|digit| *digit != b'0'));
            (record[1].to_path_lossy().into_owned(), id.map(|id| id.to_str_lossy().into_owned()))
        });
        files.collect()
    }

    /// Those of `files` with a staged change that the disk does not hold. A file with a filter cannot be compared
    /// without running that, so any staged change to it counts.
    pub async fn only_staged<'a>(&self, files: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
        let staged = self.paths(&["diff", "--cached", "-z", "--name-only", "--no-renames"]).await;
        let mut files: Vec<PathBuf> = files.filter(|path| staged.contains(*path)).cloned().collect();
        if !files.is_empty() {
            // Each record is two letters, for the index and the disk, then a space and the path.
            let status = self
                .paths(&[
                    "status",
                    "--porcelain",
                    "-z",
                    "--no-renames",
                    "--untracked-files=no",
                    "--ignore-submodules",
                    "--",
                    UNFILTERED,
                ])
                .await;
            let records = status.iter().filter_map(|record| record.to_str()?.split_at_checked(3));
            let on_disk: HashSet<&Path> = records
                .filter(|(state, path)| {
                    state.as_bytes()[1] == b' ' && !(*state == "D  " && self.top.join(path).exists())
                })
                .map(|(_, path)| Path::new(path))
                .collect();
            files.retain(|path| !on_disk.contains(path.as_path()));
        }
        files
    }

    /// The paths that a git command lists, or none if it fails.
    async fn paths(&self, arguments: &[&str]) -> HashSet<PathBuf> {
        let Some(repo) = &self.repo else { return HashSet::new() };
        let output =
            repo.parsable(["-c", "core.fsmonitor=false"]).args(arguments).run().await.unwrap_or_default();
        let names = output.split_str("\0").filter(|name| !name.is_empty());
        names.map(|name| name.to_path_lossy().into_owned()).collect()
    }
}
