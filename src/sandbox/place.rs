//! The directory in rouse's state that one project's confined jobs share.

use std::{
    fs,
    fs::{DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::TMP;
use crate::{config::paths::StateDir, storage};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place(PathBuf);

impl Place {
    pub fn of(project: &Path, state: &StateDir) -> Self {
        Self(state.sandbox(project))
    }

    pub(super) fn at(dir: &Path) -> Self {
        Self(dir.to_owned())
    }

    /// Makes the directories, and notes that they are in use.
    pub fn create(&self) -> io::Result<()> {
        for dir in [self.scratch(), self.outputs(), self.listeners()] {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        }
        File::open(&self.0)?.set_modified(SystemTime::now())
    }

    /// The only part that jobs can write.
    pub fn scratch(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// Holds the results of tools that are too large for the model, or are not text. Jobs can read it.
    pub fn outputs(&self) -> PathBuf {
        self.0.join("outputs")
    }

    /// Holds an empty file for each socket on which one of the jobs listens.
    pub(super) fn listeners(&self) -> PathBuf {
        self.0.join("listeners")
    }

    /// Where the copy of a settings file without its secrets is kept.
    pub(super) fn copy_of(&self, file: &Path) -> PathBuf {
        self.0.join(file.file_name().unwrap_or_default())
    }

    /// Whether a job may mean another file by the path than the host does.
    pub fn may_replace(path: &Path) -> bool {
        TMP.is_some_and(|tmp| path.starts_with(tmp))
    }

    /// The file that a job means by `path`. A name in `/tmp` that only the real one has, such as the user's
    /// screenshot, stays as it is.
    pub fn translate(&self, path: PathBuf) -> PathBuf {
        let Some((tmp, rest)) = TMP.and_then(|tmp| Some((Path::new(tmp), path.strip_prefix(tmp).ok()?)))
        else {
            return path;
        };
        // An empty directory is what a mount of the real one leaves in the scratch directory.
        let is_unused = |own: PathBuf| match fs::read_dir(own) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        match rest.iter().next() {
            Some(top) if tmp.join(top).exists() && is_unused(self.scratch().join(top)) => path,
            _ => self.scratch().components().chain(rest.components()).collect(),
        }
    }

    /// Removes the directories in which no job has started for `keep`, other than those in `used`.
    pub fn tidy(state: &StateDir, keep: Duration, used: &[Self]) {
        for dir in storage::entries(&state.sandboxes()) {
            let age = dir.metadata().and_then(|dir| dir.modified()).ok().and_then(|time| time.elapsed().ok());
            if age > Some(keep)
                && used.iter().all(|place| place.0 != dir)
                && let Err(error) = fs::remove_dir_all(&dir)
            {
                tracing::warn!(%error, directory = %dir.display(), "cannot remove an old scratch directory");
            }
        }
    }
}
