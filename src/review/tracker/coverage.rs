//! Which of a project's files checkpoints cover.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use ignore::{
    WalkBuilder,
    gitignore::{Gitignore, GitignoreBuilder},
};

use super::index::Index;

/// The largest file that is copied just in case. A file that is already covered may grow as large as the
/// file tools allow.
pub const LARGEST_COPY: u64 = 5 << 20;
/// For a directory of which git tracks nothing.
const LARGEST_DIRECTORY: Size = Size { files: 20_000, bytes: 256 << 20 };
/// For all that one scan copies.
pub const LARGEST_SCAN: Size = Size { files: 100_000, bytes: 1 << 30 };

#[derive(Clone, Copy, Default)]
pub struct Size {
    files: usize,
    bytes: u64,
}

impl Size {
    /// Counts one more file. Returns false if the size is now over `limit`.
    pub fn add_within(&mut self, bytes: u64, limit: Self) -> bool {
        (self.files, self.bytes) = (self.files + 1, self.bytes + bytes);
        self.files <= limit.files && self.bytes <= limit.bytes
    }
}

/// Git's ignore rules, read as they are needed. They apply outside a repository too.
pub struct IgnoreRules<'a> {
    project: &'a Path,
    index: &'a Index,
    /// rouse's own state, which may lie inside the project.
    state: &'a Path,
    /// The repository's `info/exclude`, then the user's global rules.
    outer: [Gitignore; 2],
    /// Each directory's `.gitignore`.
    inner: HashMap<PathBuf, Gitignore>,
}

impl<'a> IgnoreRules<'a> {
    pub fn new(project: &'a Path, index: &'a Index, state: &'a Path, exclude: Option<&Path>) -> Self {
        let exclude = exclude.map_or_else(Gitignore::empty, |file| read_rules(project, file));
        let outer = [exclude, GitignoreBuilder::new(project).build_global().0];
        Self { project, index, state, outer, inner: HashMap::new() }
    }

    /// `path` is relative to the project. What git tracks is never ignored.
    pub fn ignores(&mut self, path: &Path, is_dir: bool) -> bool {
        if self.index.tracks(path) {
            return false;
        }
        let mut dirs = path.ancestors().skip(1).filter(|dir| !dir.as_os_str().is_empty());
        path.ends_with(".git")
            || self.project.join(path) == self.state
            || self.matches(path, is_dir)
            || dirs.any(|dir| self.matches(dir, true))
    }

    fn matches(&mut self, path: &Path, is_dir: bool) -> bool {
        let whole = self.project.join(path);
        let verdict = |rules: &Gitignore| {
            Some(rules.matched(&whole, is_dir))
                .filter(|found| !found.is_none())
                .map(|found| found.is_ignore())
        };
        let nearest = path.ancestors().skip(1).find_map(|dir| {
            verdict(self.inner.entry(dir.to_owned()).or_insert_with(|| {
                let dir = self.project.join(dir);
                read_rules(&dir, &dir.join(".gitignore"))
            }))
        });
        nearest.or_else(|| self.outer.iter().find_map(verdict)).unwrap_or(false)
    }
}

fn read_rules(dir: &Path, file: &Path) -> Gitignore {
    let mut rules = GitignoreBuilder::new(dir);
    // Opening a named pipe would block. Git skips a bad pattern too.
    if file.is_file() {
        rules.add(file);
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Whether an untracked directory is small enough to copy. The count stops at the limit.
pub fn is_small_enough(dir: &Path) -> bool {
    let (mut walk, mut size) = (WalkBuilder::new(dir), Size::default());
    walk.hidden(false).ignore(false).require_git(false).max_filesize(Some(LARGEST_COPY));
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten();
    let mut files = entries.filter_map(|entry| entry.metadata().ok()).filter(|file| !file.is_dir());
    files.all(|file| size.add_within(file.len(), LARGEST_DIRECTORY))
}
