//! What a client and a host of different versions can still say to each other.
//!
//! An upgrade needs a new client to ask an old host for its `status` and to `shutdown`, and an old client to
//! learn why its `hello` is refused. So these types only ever gain optional fields, and until `hello`
//! succeeds, replies are not packed and errors are plain text.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Environment;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostStatus {
    pub pid: u32,
    pub socket: PathBuf,
    pub version: String,
    /// When the executable was built, which orders builds that share a version.
    pub built: Timestamp,
    pub protocol: Option<u32>,
}

/// A client's working directory and environment, which the agents that it starts take on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub cwd: PathBuf,
    #[serde(flatten)]
    pub env: Environment,
}

impl Origin {
    pub fn current() -> std::io::Result<Self> {
        Ok(Self { cwd: std::env::current_dir()?, env: Environment::current() })
    }
}

/// Goes up whenever a request, a reply or an event changes. `lua/rouse/host/launch.lua` has the same number.
pub const PROTOCOL: u32 = 4;

/// This executable's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// When this executable was built. Its file's date would change with each copy.
pub fn built() -> Timestamp {
    env!("ROUSE_BUILT").parse().ok().and_then(|time| Timestamp::from_second(time).ok()).unwrap_or_default()
}

impl HostStatus {
    /// Whether this executable is newer than that host's.
    pub fn is_outdated(&self) -> bool {
        let numbers =
            |version: &str| version.split('.').map(|n| n.parse().unwrap_or(0)).collect::<Vec<u64>>();
        (numbers(&self.version), self.built) < (numbers(VERSION), built())
    }
}
