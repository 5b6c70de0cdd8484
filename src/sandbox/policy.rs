//! What one job may touch. It is stored in `job.json`, so that a rerun gets the same.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Access, Place, files::FileRules};
use crate::config::{HostPattern, paths::resolve};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub scope: Scope,
    pub place: Place,
    /// The rule for a path is that of its nearest ancestor here, and without one the path is read-only.
    /// No path leads through a symlink, so that a job cannot redirect a later job's rule.
    pub files: FileRules,
    /// For some paths in `files`, what the job finds there in place of the real file.
    pub substitutes: BTreeMap<PathBuf, PathBuf>,
    /// Files that git would load or run. They do not exist yet, so no mount can guard them.
    pub absent: Vec<PathBuf>,
    /// Registries, mirrors and the hosts in the settings. They may have any address.
    pub hosts: Vec<HostPattern>,
    /// Hosts that were allowed by an answer of "always". If one has a private address, that asks again.
    pub granted: Vec<HostPattern>,
    /// Set if the project may use pnpm, which has to be told to keep to its usual store.
    pub pnpm_store: Option<PathBuf>,
}

/// How much of the project a job may change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Nothing,
    Files,
    /// The files, and git's objects, refs and index.
    Repository,
}

impl Policy {
    /// A policy under which everything is read-only and no host is allowed.
    pub fn new(scope: Scope, place: Place) -> Self {
        let (files, substitutes, absent, hosts, granted) = Default::default();
        Self { scope, place, files, substitutes, absent, hosts, granted, pnpm_store: None }
    }

    pub fn access(&self, real: &Path) -> Access {
        self.files.upwards(real).next().unwrap_or(Access::Read)
    }

    /// Whether something below the directory is hidden.
    pub fn hides_below(&self, dir: &Path) -> bool {
        self.files.below(dir).any(|access| access == Access::Hidden)
    }

    /// Whether a directory above the path is writable, even if a nearer one is not.
    #[cfg(target_os = "linux")]
    pub fn is_in_writable_tree(&self, path: &Path) -> bool {
        path.parent().is_some_and(|dir| self.files.upwards(dir).any(|access| access == Access::Write))
    }

    /// Sets the rule for a path without symlinks.
    pub fn set(&mut self, real: PathBuf, access: Access) {
        self.files.insert(&real, access);
    }

    /// Makes a path without symlinks readable, unless it has a rule of its own.
    pub fn reveal(&mut self, real: &Path) {
        self.files.insert(real, self.files.get(real).unwrap_or(Access::Read));
    }

    /// Makes a path read-only if it is writable: the file that it leads to, and each symlink on the way there.
    pub fn protect(&mut self, path: &Path) {
        for real in links_and_target(path) {
            if self.access(&real) == Access::Write {
                self.set(real, Access::Read);
            }
        }
    }

    pub fn unprotect(&mut self, real: &Path) {
        if self.files.get(real) == Some(Access::Read) {
            self.files.remove(real);
        }
    }

    /// Like [`Self::protect`], for a file that is later run by its path. The directories above it can then no
    /// longer be renamed, or a job could move them away and make the path anew.
    pub fn guard(&mut self, path: &Path) {
        for real in links_and_target(path) {
            if self.access(&real) != Access::Write {
                continue;
            }
            for dir in
                real.ancestors().skip(1).take_while(|dir| self.files.get(dir).is_none()).collect::<Vec<_>>()
            {
                self.set(dir.to_owned(), Access::Write);
            }
            self.set(real, Access::Read);
        }
    }

    /// Like [`Self::guard`], but a file that is missing is watched instead.
    pub fn guard_or_watch(&mut self, path: &Path) {
        let missing = (!path.exists()).then(|| resolve(path)).filter(|real| real.to_str().is_some());
        self.absent.extend(missing.filter(|real| self.access(real) == Access::Write));
        self.guard(path);
    }
}

/// The symlinks among a path and its ancestors, and then the file itself if it exists.
fn links_and_target(path: &Path) -> Vec<PathBuf> {
    let target = path.canonicalize().ok();
    let links = path.ancestors().filter(|link| target.as_deref() != Some(path) && link.is_symlink());
    let links = links.filter_map(|link| Some(resolve(link.parent()?).join(link.file_name()?)));
    links.chain(target.clone()).collect()
}
