//! The manuals and examples. They are part of the executable, which may be installed far from the plugin's files.

use std::fs;

use anyhow::{Context, Result};

use crate::config::paths::StateDir;

/// Pairs each file's path in the repository with its text.
macro_rules! embedded {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = embedded![
    "doc/rouse.txt",
    "doc/rouse-extensions.lua",
    "doc/rouse-extensions.txt",
    "doc/rouse-git.txt",
    "doc/rouse-guide.txt",
    "doc/rouse-mcp.txt",
    "doc/rouse-review.txt",
    "doc/rouse-sandbox.txt",
    "doc/rouse-skills.txt",
    "doc/rouse-worktrees.txt",
    "examples/changed_files.lua",
    "examples/cheaper_model.lua",
    "examples/codex_usage.lua",
    "examples/handoff.lua",
    "examples/review.lua",
    "examples/rtk.lua",
    "examples/strict_bash.lua",
    "examples/watch_log.lua",
    "examples/watch_pr.lua",
    "examples/web_fetch.lua",
];

/// Writes them to the directory that the system prompt names, which agents may read in every mode.
pub fn install_manuals(state: &StateDir) -> Result<()> {
    let (stamp, own) = (state.manuals().join(".built-from"), env!("ROUSE_STAMP"));
    let is_current = fs::read(&stamp).is_ok_and(|stamp| stamp == own.as_bytes());
    fs::create_dir_all(state.manuals().join("examples"))?;
    for (path, text) in FILES {
        let file = state.manuals().join(path.trim_start_matches("doc/"));
        if !(is_current && file.metadata().is_ok_and(|file| file.len() == text.len() as u64)) {
            fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
        }
    }
    if !is_current {
        fs::write(stamp, own)?;
    }
    Ok(())
}
