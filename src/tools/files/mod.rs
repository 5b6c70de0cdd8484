//! Tools that read, search and change files, all in process.

mod disk;
pub mod edit;
pub mod grep;
pub mod list;
mod patch;
pub mod read;
pub mod write;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;
use parking_lot::Mutex;
use similar::TextDiff;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};

use crate::{config::paths, text};

/// The most that a file tool returns.
const LARGEST_OUTPUT: usize = 50 << 10;
const LARGEST_DIFF: usize = 100 << 10;

/// One queue for each file in use, whatever name it is reached by and whichever agent reaches it.
#[derive(Default)]
pub struct Locks(Mutex<HashMap<PathBuf, Weak<Queue<()>>>>);

impl Locks {
    /// First come, first served, so one reply's calls on a file run in the order written.
    async fn lock(&self, path: &Path) -> OwnedMutexGuard<()> {
        self.queue(paths::resolve(path)).lock_owned().await
    }

    fn queue(&self, path: PathBuf) -> Arc<Queue<()>> {
        let mut queues = self.0.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&path).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(path, Arc::downgrade(&queue));
        queue
    }
}

/// The hunks of a unified diff.
fn diff(before: &[u8], after: &[u8]) -> String {
    let [before, after] = [before, after].map(|bytes| text::decode(bytes).replace("\r\n", "\n"));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&before, &after);
    text::head(&diff.unified_diff().to_string(), LARGEST_DIFF).to_owned()
}

/// Everything below `root` that is not ignored, in order. Symlinks are not followed.
fn walk(root: &Path) -> Result<impl Iterator<Item = ignore::DirEntry> + use<>> {
    root.metadata().with_context(|| format!("Cannot search {}", root.display()))?;
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false)
        .require_git(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    Ok(walk.build().flatten())
}

/// A glob without a slash matches a name at any depth.
fn glob(pattern: &str) -> Result<GlobMatcher> {
    let pattern = if pattern.contains('/') {
        pattern.trim_start_matches("./").to_owned()
    } else {
        format!("**/{pattern}")
    };
    Ok(GlobBuilder::new(&pattern).literal_separator(true).build()?.compile_matcher())
}

/// Whether the glob matches the path as seen from the search's root, from the working directory, or whole.
fn matches(glob: &GlobMatcher, path: &Path, root: &Path, cwd: &Path) -> bool {
    [root, cwd, Path::new("")]
        .iter()
        .any(|base| path.strip_prefix(base).is_ok_and(|path| glob.is_match(path)))
}

/// A path as the model should write it.
fn shown(path: &Path, cwd: &Path) -> String {
    path.strip_prefix(cwd).unwrap_or(path).display().to_string()
}
