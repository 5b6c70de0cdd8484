//! The command prefixes that the user allows always, project by project.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::prefix::Prefix;
use crate::storage::{load_versioned, save_json};

const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct File {
    version: u32,
    projects: BTreeMap<PathBuf, Vec<Prefix>>,
}

pub struct Grants {
    /// Locked from reading to writing. The file is read each time, so the user can revoke by editing it.
    path: Mutex<PathBuf>,
}

impl Grants {
    pub fn new(path: PathBuf) -> Self {
        Self { path: Mutex::new(path) }
    }

    pub fn of(&self, project: &Path) -> Result<Vec<Prefix>> {
        Ok(load_versioned::<File>(&self.path.lock(), FORMAT)?.projects.remove(project).unwrap_or_default())
    }

    pub fn add(&self, project: &Path, prefixes: Vec<Prefix>) -> Result<()> {
        let path = self.path.lock();
        let mut file = File { version: FORMAT, ..load_versioned(&path, FORMAT)? };
        file.projects.entry(project.to_owned()).or_default().extend(prefixes);
        save_json(&path, &file).with_context(|| format!("cannot write {}", path.display()))
    }
}
