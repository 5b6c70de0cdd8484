//! Noticing a change to the project's code. No list of a server's imports can be had, so every file counts that
//! is not plainly data, whether or not git ignores it.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::config::{
    MCP_FILE,
    paths::{PROJECT_DIR, resolve},
};

const DATA: &str = "md rst log csv jsonl pdf png jpg jpeg gif svg webp db db-shm db-wal sqlite sqlite3 swp";
/// No server loads these. Python is told to keep its bytecode elsewhere.
const NOT_WALKED: [&str; 2] = [".git", "__pycache__"];

/// A file's size, and the time of its last change, which no job can set back.
type Stamp = (u64, i64, i64);

pub fn is_code(file: &Path) -> bool {
    let is_data = file.extension().is_some_and(|end| DATA.split(' ').any(|it| end.eq_ignore_ascii_case(it)));
    file.metadata().is_ok_and(|found| found.is_file() && (!is_data || found.mode() & 0o111 != 0))
}

/// The code at or below `roots`, and wherever else in the project its symlinks lead.
pub fn stamps(roots: &[PathBuf], project: &Path) -> BTreeMap<PathBuf, Stamp> {
    // An agent changes rouse's own settings only with approval.
    let mut seen = HashSet::from([PROJECT_DIR, MCP_FILE].map(|name| project.join(name)));
    let (mut pending, mut stamps) = (roots.to_vec(), BTreeMap::new());
    while let Some(path) = pending.pop() {
        let Some(found) = path.symlink_metadata().ok().filter(|_| seen.insert(path.clone())) else {
            continue;
        };
        if found.is_dir() {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            let entries = entries.filter(|entry| NOT_WALKED.iter().all(|name| entry.file_name() != *name));
            pending.extend(entries.map(|entry| entry.path()));
        } else if found.is_symlink() || is_code(&path) {
            pending.extend(found.is_symlink().then(|| resolve(&path)).filter(|it| it.starts_with(project)));
            stamps.insert(path, (found.len(), found.ctime(), found.ctime_nsec()));
        }
    }
    stamps
}
