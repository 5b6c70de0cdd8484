//! Which of a project's files a checkpoint holds.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use ignore::{DirEntry, WalkBuilder};
use rustix::fs::{Access, access};

pub const LARGEST_FILE: u64 = 5 << 20;
/// For each directory at the top of the project.
const LARGEST_DIRECTORY: Size = Size { files: 20_000, bytes: 256 << 20 };
const LARGEST_PROJECT: Size = Size { files: 100_000, bytes: 1 << 30 };

#[derive(Default)]
pub struct Survey {
    /// From the top of the project.
    pub files: Vec<PathBuf>,
    dirs: Vec<PathBuf>,
    /// All else, with a directory standing for what it holds.
    pub left_out: Vec<PathBuf>,
    /// The names of what is left out for its size.
    pub skipped: Vec<String>,
}

#[derive(Clone, Copy, Default)]
struct Size {
    files: usize,
    bytes: u64,
}

impl Size {
    fn exceeds(self, limit: Self) -> bool {
        self.files > limit.files || self.bytes > limit.bytes
    }
}

/// `state` is left out, for when the project is the home directory.
pub fn survey(project: &Path, state: &Path) -> Survey {
    let (mut all, mut total) = (Survey::default(), Size::default());
    for top in walk(project, project, state).max_depth(Some(1)).build().flatten().skip(1) {
        let (mut part, mut size) = (Survey::default(), Size::default());
        let mut fits = |entry: DirEntry| {
            part.take(&entry, project, &mut size);
            let sum = Size { files: total.files + size.files, bytes: total.bytes + size.bytes };
            !size.exceeds(LARGEST_DIRECTORY) && !sum.exceeds(LARGEST_PROJECT)
        };
        let name = top.file_name().display().to_string();
        let is_whole = match top.file_type().is_some_and(|kind| kind.is_dir()) {
            true => walk(top.path(), project, state).build().flatten().all(fits),
            false => fits(top),
        };
        if is_whole {
            total = Size { files: total.files + size.files, bytes: total.bytes + size.bytes };
            all.files.extend(part.files);
            all.dirs.extend(part.dirs);
            all.skipped.extend(part.skipped);
        } else {
            all.skipped.push(name + "/");
        }
    }
    all.skipped.sort();
    let dirs = all.dirs.iter().map(PathBuf::as_path).chain([Path::new("")]);
    let held: HashSet<&Path> = all.files.iter().map(PathBuf::as_path).chain(dirs.clone()).collect();
    let entries = dirs.flat_map(|dir| {
        fs::read_dir(project.join(dir))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| dir.join(entry.file_name()))
    });
    all.left_out = entries.filter(|path| !held.contains(path.as_path()) && !path.ends_with(".git")).collect();
    all
}

impl Survey {
    fn take(&mut self, entry: &DirEntry, project: &Path, size: &mut Size) {
        let (Ok(metadata), Ok(path)) =
            (fs::symlink_metadata(entry.path()), entry.path().strip_prefix(project))
        else {
            return;
        };
        if metadata.is_dir() {
            return self.dirs.push(path.to_owned());
        }
        // One file that git cannot read would fail the whole checkpoint, and journals hold only UTF-8.
        let is_readable = metadata.is_file() && access(entry.path(), Access::READ_OK).is_ok();
        if !(is_readable || metadata.is_symlink()) || path.to_str().is_none() {
            return;
        }
        if metadata.len() > LARGEST_FILE {
            return self.skipped.push(path.display().to_string());
        }
        (size.files, size.bytes) = (size.files + 1, size.bytes + metadata.len());
        self.files.push(path.to_owned());
    }
}

/// Obeys what git would, and `.gitignore` files outside a repository too.
fn walk(root: &Path, project: &Path, state: &Path) -> WalkBuilder {
    let (mut walk, state) = (WalkBuilder::new(root), state.to_owned());
    walk.hidden(false).ignore(false).current_dir(project).require_git(project.join(".git").exists());
    walk.filter_entry(move |entry| entry.file_name() != ".git" && entry.path() != state);
    walk
}
