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
use crate::{
    config::HostPattern,
    rpc::{ALLOW_ALWAYS, ALLOW_ONCE, QuestionOption},
    storage::{load_versioned, save_json},
};

/// Version 1 held only prefixes.
const FORMAT: u32 = 2;

/// Something that an answer of "always" allows. It is untagged so that a prefix is stored as a plain list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Grant {
    /// Commands that start with these words, in the modes that have no sandbox.
    Prefix(Prefix),
    /// Git commands that start with these words, in the sandbox but with the repository writable.
    Git { git: Prefix },
    /// Leaving the sandbox, for commands that start with these words.
    Unsandboxed { unsandboxed: Prefix },
    /// Confined jobs' connections to this host.
    Host { host: HostPattern },
    /// Downloading the model in this Hugging Face repository.
    Download { download: String },
    /// Starting an MCP server, for as long as its entry and the project's code that it could load have this digest.
    Server { server: String, entry: String },
    /// Calling this tool of an MCP server.
    Tool { server: String, tool: String },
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
        let known = file.projects.entry(project.to_owned()).or_default();
        known.retain(|old| !grants.iter().any(|new| new.replaces(old)));
        known.extend(grants);
        save_json(&path, &file).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The answers that allow something. "Always" is among them only if there are grants for it to give.
pub fn options(grants: &[Grant]) -> Vec<QuestionOption> {
    let mut options = vec![QuestionOption { id: ALLOW_ONCE.into(), label: "Allow once".into() }];
    let mut names: Vec<String> = grants.iter().map(Grant::to_string).collect();
    names.dedup();
    if !names.is_empty() {
        options.push(QuestionOption {
            id: ALLOW_ALWAYS.into(),
            label: format!("Always allow {}", names.join(", ")),
        });
    }
    options
}

impl Grant {
    fn replaces(&self, old: &Self) -> bool {
        matches!((self, old), (Self::Server { server, .. }, Self::Server { server: other, .. }) if server == other)
    }

    /// What may leave the sandbox may also run where there is none.
    pub fn into_prefix(self) -> Option<Prefix> {
        if let Self::Prefix(prefix) | Self::Unsandboxed { unsandboxed: prefix } = self {
            Some(prefix)
        } else {
            None
        }
    }

    /// A git command that may run unconfined may also run confined.
    pub fn into_git(self) -> Option<Prefix> {
        if let Self::Git { git } = self {
            Some(git)
        } else {
            self.into_prefix().filter(|prefix| prefix.starts_with(&["git".into()]))
        }
    }

    pub fn into_unsandboxed(self) -> Option<Prefix> {
        if let Self::Unsandboxed { unsandboxed } = self { Some(unsandboxed) } else { None }
    }

    pub fn into_host(self) -> Option<HostPattern> {
        if let Self::Host { host } = self { Some(host) } else { None }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefix(words) | Self::Git { git: words } => write!(f, "`{}`", words.join(" ")),
            Self::Unsandboxed { unsandboxed } => write!(f, "`{}` outside the sandbox", unsandboxed.join(" ")),
            Self::Host { host } => host.fmt(f),
            Self::Download { download } => write!(f, "downloading {download}"),
            Self::Server { server, .. } => write!(f, "{server}, until its entry or code changes"),
            Self::Tool { server, tool } => write!(f, "{tool} of {server}"),
        }
    }
}
