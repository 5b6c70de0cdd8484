//! What the requests outside any conversation have used, such as `:AgentEdit` and a commit message's draft. No
//! journal holds them, so they have a file of their own.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Usage;
use crate::{config::paths::StateDir, storage};

const VERSION: u32 = 1;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(31 * 24);

/// Held from reading the file until it is replaced. Only the host writes it.
static WRITING: Mutex<()> = Mutex::new(());

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    requests: Vec<Request>,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub at: Timestamp,
    pub project: PathBuf,
    pub usage: Usage,
}

pub fn all(state: &StateDir) -> Result<Vec<Request>> {
    Ok(storage::load_versioned::<Stored>(&state.consulted(), VERSION)?.requests)
}

pub fn record(state: &StateDir, project: &Path, usage: Usage) -> Result<()> {
    let (_writing, at) = (WRITING.lock(), Timestamp::now());
    let mut requests = all(state)?;
    requests.retain(|request| at.duration_since(request.at) < KEPT_FOR);
    requests.push(Request { at, project: project.to_owned(), usage });
    Ok(storage::save_json(&state.consulted(), &Stored { version: VERSION, requests })?)
}
