//! `auth.json`: the credentials that the user gave, and the model that they last picked.

use std::{collections::BTreeMap, fmt, fs::File};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{
    config::{Thinking, paths::StateDir},
    storage::{load_versioned, save_json},
};

const FORMAT: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Accounts {
    version: u32,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// The base URL of the provider named `server`.
    pub server: Option<String>,
    /// By provider.
    pub keys: BTreeMap<String, String>,
    /// Names this installation to OpenAI.
    pub host_id: Option<String>,
    pub chatgpt: Option<Tokens>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    /// Issued to this installation when it signed in.
    pub client_id: String,
    pub access: String,
    /// Good for one use.
    pub refresh: String,
    /// Unix time.
    pub expires_at: i64,
}

/// The accounts, for as long as no other process can change them.
pub struct Locked {
    pub accounts: Accounts,
    state: StateDir,
    _lock: File,
}

impl Accounts {
    pub fn load(state: &StateDir) -> Result<Self> {
        load_versioned(&state.accounts(), FORMAT)
    }

    /// Waits for the lock, and reads the file afresh under it.
    pub async fn lock(state: &StateDir) -> Result<Locked> {
        state.create()?;
        let lock = File::create(state.accounts().with_extension("lock"))?;
        let lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        Ok(Locked { accounts: Self::load(state)?, state: state.clone(), _lock: lock })
    }

    pub async fn change<T>(state: &StateDir, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let mut locked = Self::lock(state).await?;
        let result = change(&mut locked.accounts);
        locked.save().map(|()| result)
    }
}

impl Locked {
    pub fn save(&mut self) -> Result<()> {
        self.accounts.version = FORMAT;
        let path = self.state.accounts();
        // Synced, because a refresh token that is lost cannot be had again.
        let saved = save_json(&path, &self.accounts).and_then(|()| File::open(&path)?.sync_all());
        saved.with_context(|| format!("cannot write {}", path.display()))
    }
}

impl fmt::Debug for Accounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Accounts(..)")
    }
}
