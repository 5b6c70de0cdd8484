//! What a client's work inherits from the client.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize};
use soft_canonicalize::soft_canonicalize;

use super::process::{ProcessSettings, Umask};

/// The environment variable that holds the id of a job's agent. Any client that the job starts inherits it.
pub const AGENT_VARIABLE: &str = "ROUSE_AGENT";

/// Environment variables, and the settings of the process that has them. The values can be secrets, so they are
/// never stored on disk, and `Debug` does not print them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Environment {
    #[serde(rename = "env")]
    variables: BTreeMap<BString, BString>,
    /// Without these, work inherits the host's own.
    pub process: Option<ProcessSettings>,
}

impl Environment {
    pub fn current() -> Self {
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.as_bytes().into(), value.as_bytes().into()))
            .collect();
        Self { variables, process: Some(ProcessSettings::current()) }
    }

    pub fn umask(&self) -> Umask {
        self.process.as_ref().map(|process| process.umask).unwrap_or_default()
    }

    /// The variable's value, or `None` if the value is empty or not UTF-8.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(BStr::new(name))?.to_str().ok().filter(|value| !value.is_empty())
    }

    /// The home directory, with symlinks followed.
    pub fn home(&self) -> Option<PathBuf> {
        self.get("HOME").and_then(|home| soft_canonicalize(home).ok())
    }

    /// The absolute directories on the `PATH`.
    pub fn path(&self) -> impl Iterator<Item = PathBuf> {
        let path =
            self.variables.get(BStr::new("PATH")).map(|path| OsStr::from_bytes(path)).unwrap_or_default();
        std::env::split_paths(path).filter(|dir| dir.is_absolute())
    }

    /// Those of [`Self::path`] that lie outside the project. A project that takes in the home is never confined,
    /// and so has no need of this.
    pub fn path_outside(&self, project: &Path) -> Vec<PathBuf> {
        let spans_home = self.home().is_some_and(|home| home.starts_with(project));
        let is_inside = |dir: &Path| {
            dir.starts_with(project) || dir.canonicalize().is_ok_and(|it| it.starts_with(project))
        };
        self.path().filter(|dir| spans_home || !is_inside(dir)).collect()
    }

    /// These variables, with a `PATH` that leads to none of the project's programs.
    pub fn outside(&self, project: &Path) -> Self {
        let (mut env, path) =
            (self.clone(), std::env::join_paths(self.path_outside(project)).unwrap_or_default());
        env.variables.insert("PATH".into(), path.as_bytes().into());
        env
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.into(), value.into());
    }

    /// Gives a variable the value that it has in `other`, or unsets it if it has none.
    pub fn copy(&mut self, name: &str, other: &Self) {
        match other.variables.get(BStr::new(name)) {
            Some(value) => self.variables.insert(name.into(), value.clone()),
            None => self.variables.remove(BStr::new(name)),
        };
    }

    /// Gives every git that runs with these variables a setting that overrides the repository's own. Any
    /// `GIT_CONFIG_*` variables that the user set are kept.
    pub fn add_git_setting(&mut self, key: &str, value: &str) {
        let count: usize = self.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        self.set(&format!("GIT_CONFIG_KEY_{count}"), key);
        self.set(&format!("GIT_CONFIG_VALUE_{count}"), value);
        self.set("GIT_CONFIG_COUNT", &(count + 1).to_string());
    }

    pub fn remove(&mut self, name: &str) {
        self.variables.remove(BStr::new(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.variables.iter().map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value)))
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Environment(..)")
    }
}
