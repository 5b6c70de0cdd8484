//! Which of two executables is the newer.

use std::{path::PathBuf, sync::LazyLock};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostStatus {
    pub pid: u32,
    pub socket: PathBuf,
    pub version: String,
    /// When the executable was made. It orders builds that share a version.
    pub built: Timestamp,
}

/// This executable's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// When this executable was made. Force it early: an update may replace the file.
pub static BUILT: LazyLock<Timestamp> = LazyLock::new(|| {
    let modified = std::env::current_exe().and_then(|path| path.metadata()?.modified());
    modified.ok().and_then(|time| time.try_into().ok()).unwrap_or_default()
});

impl HostStatus {
    /// Whether this executable is newer than that host's.
    pub fn is_outdated(&self) -> bool {
        let numbers =
            |version: &str| version.split('.').map(|n| n.parse().unwrap_or(0)).collect::<Vec<u64>>();
        (numbers(&self.version), self.built) < (numbers(VERSION), *BUILT)
    }
}
