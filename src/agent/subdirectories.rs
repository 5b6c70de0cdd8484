//! The instructions of the project's directories that the system prompt does not cover.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::{Agent, Core, Effect, prompt};
use crate::{
    config::paths,
    journal::{Body, Header},
};

/// Gives the model the instructions for the files that a call has touched, unless it has them already.
pub async fn tell_instructions(agent: &Arc<Agent>, effects: &[Effect]) -> Result<()> {
    let touched = effects.iter().filter_map(|effect| match effect {
        Effect::Read(path) | Effect::Write(path) => Some(path),
        _ => None,
    });
    let files: Vec<PathBuf> = touched.filter(|path| !path.is_dir()).cloned().collect();
    let dirs: BTreeSet<PathBuf> = files.iter().flat_map(|file| directories_of(file, &agent.header)).collect();
    if dirs.is_empty() {
        return Ok(());
    }
    let agent = agent.clone();
    let telling = spawn_blocking(move || {
        let mut warnings = Vec::new();
        for dir in dirs {
            let Some(instructions) = prompt::instructions_in(&dir, &mut warnings) else { continue };
            let name = dir.strip_prefix(&agent.header.project).unwrap_or(&dir).display();
            let opening = format!("These instructions hold for the project's files under {name}/.\n");
            agent.update(|core| {
                if !has_note(core, &opening) {
                    core.record(Body::ModelNote { text: opening + &instructions });
                }
            });
        }
        for warning in warnings {
            agent.root().warn_once(warning);
        }
    });
    Ok(telling.await?)
}

/// The directories above a file that are in the project, but are not the working directory or above it.
/// A worktree lacks ignored files, so its directories stand for the project's.
fn directories_of(file: &Path, header: &Header) -> Vec<PathBuf> {
    let (file, top) = (paths::resolve(file), header.checkout());
    let dirs = file.ancestors().skip(1).filter(|dir| *dir != top && !header.cwd.starts_with(dir));
    dirs.filter_map(|dir| Some(header.project.join(dir.strip_prefix(top).ok()?))).collect()
}

/// Whether the next request will hold such a note. One that was compacted away, or is on another branch, does
/// not count.
fn has_note(core: &Core, opening: &str) -> bool {
    let is_it = |body: &Body| matches!(body, Body::ModelNote { text } if text.starts_with(opening));
    let mut untold = core.ledger.untold().filter_map(|id| core.journal.get(id));
    untold.any(|entry| is_it(&entry.body)) || core.context.bodies().any(is_it)
}
