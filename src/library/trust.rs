//! The projects whose own settings, extensions and skills the user has agreed to load.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    config::paths::StateDir,
    storage::{load_versioned, save_json},
};

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct File {
    version: u32,
    projects: BTreeSet<PathBuf>,
}

pub fn is_trusted(state: &StateDir, project: &Path) -> Result<bool> {
    Ok(load_versioned::<File>(&state.trusted(), FORMAT)?.projects.contains(project))
}

pub fn set(state: &StateDir, project: &Path, trusted: bool) -> Result<()> {
    let path = state.trusted();
    let mut file = File { version: FORMAT, ..load_versioned(&path, FORMAT)? };
    if trusted {
        file.projects.insert(project.to_owned());
    } else {
        file.projects.remove(project);
    }
    save_json(&path, &file).with_context(|| format!("cannot write {}", path.display()))
}
