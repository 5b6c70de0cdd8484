//! What the user has allowed for good, project by project.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::prefix::Prefix;
use crate::storage::{load_versioned, save_json};

/// Version 1 held only prefixes.
const FORMAT: u32 = 2;

/// Something that an answer of "always" allows. It is untagged so that a prefix is stored as a plain list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Grant {
    /// Commands that start with these words.
    Prefix(Prefix),
    /// Downloading the model in this Hugging Face repository.
    Download { download: String },
}

#[derive(Default, Serialize, Deserialize)]
struct File {
    version: u32,
    projects: BTreeMap<PathBuf, Vec<Grant>>,
}

/// `approvals.json`. It is read for each call, so that the user can revoke a grant by editing it.
pub struct Grants {
    /// Locked from reading the file to writing it, so that two answers cannot overwrite each other.
    path: Mutex<PathBuf>,
}

impl Grants {
    pub fn new(path: PathBuf) -> Self {
        Self { path: Mutex::new(path) }
    }

    pub fn of(&self, project: &Path) -> Result<Vec<Grant>> {
        Ok(load_versioned::<File>(&self.path.lock(), FORMAT)?.projects.remove(project).unwrap_or_default())
    }

    pub fn add(&self, project: &Path, grants: Vec<Grant>) -> Result<()> {
        let path = self.path.lock();
        let mut file = File { version: FORMAT, ..load_versioned(&path, FORMAT)? };
        file.projects.entry(project.to_owned()).or_default().extend(grants);
        save_json(&path, &file).with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Grant {
    pub fn into_prefix(self) -> Option<Prefix> {
        match self {
            Self::Prefix(prefix) => Some(prefix),
            Self::Download { .. } => None,
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefix(words) => write!(f, "`{}`", words.join(" ")),
            Self::Download { download } => write!(f, "downloading {download}"),
        }
    }
}
