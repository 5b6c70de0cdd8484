//! What an agent's tool calls mean for its worktree.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::Result;
use regex::Regex;

use super::place::Private;
use crate::{
    agent::{Agent, Call, Effect},
    config::paths,
};

/// Git commands that can throw away uncommitted changes. Some of them leave no trace in the reflog.
static DISCARDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\bgit\b[^;&|\n]*\s(checkout|clean|reset|restore|stash|switch)\b")
        .expect("the pattern is valid")
});

/// Records the files that a call is about to write, which count as changes even if git ignores them, and
/// whether it may discard the user's uncommitted work.
pub fn note(call: &Call) -> Result<()> {
    let Some(dir) = call.agent.header.worktree() else { return Ok(()) };
    let private = Private::beside(dir);
    for effect in &call.plan.effects {
        if let Effect::Write(path) = effect
            && let Ok(path) = paths::resolve(path).strip_prefix(paths::resolve(dir))
        {
            note_written(dir, path)?;
        } else if let Effect::Command { line, only_reads: false, .. } = effect
            && DISCARDS.is_match(line)
        {
            fs::create_dir_all(&private.0)?;
            fs::write(private.discarded(), "")?;
        }
    }
    Ok(())
}

/// Makes a file of the worktree at `dir` count as a change even if git ignores it.
pub fn note_written(dir: &Path, path: &Path) -> Result<()> {
    let private = Private::beside(dir);
    fs::create_dir_all(&private.0)?;
    let mut list = fs::File::options().create(true).append(true).open(private.written())?;
    Ok(list.write_all(&[path.as_os_str().as_encoded_bytes(), b"\0"].concat())?)
}

/// The ignore file for the jobs of an agent that has a worktree. It hides the user's untracked files, so that
/// the agent's own commits leave them out. Git has no such file for one worktree alone.
pub fn excludes_file(agent: &Agent) -> Option<PathBuf> {
    Some(Private::beside(agent.header.worktree()?).excludes()).filter(|file| file.exists())
}
