//! Tools that read, search and change files, all in process.

pub mod change;
pub mod edit;
pub mod grep;
pub mod list;
mod patch;
pub mod read;
pub mod write;

use std::path::Path;

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;

use crate::{
    agent::{Agent, CallPlan, Effect},
    journal::ToolKind,
};

/// The most that a file tool returns.
const LARGEST_OUTPUT: usize = 50 << 10;

/// The plan of a call that searches `path`, or the working directory, for `pattern`.
fn search_plan(agent: &Agent, pattern: &str, path: Option<&str>) -> CallPlan {
    let path = path.unwrap_or("");
    CallPlan::new(ToolKind::Search, &format!("{pattern} {path}"), [Effect::Read(agent.locate(path))])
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
fn display_path(path: &Path, cwd: &Path) -> String {
    path.strip_prefix(cwd).unwrap_or(path).display().to_string()
}
