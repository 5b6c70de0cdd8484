//! Calls from the host into Neovim.

mod buffer;
mod registry;
mod timeout;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result, anyhow};
pub use buffer::{Buffer, Unsaved};
use nvim_rs::Neovim;
use parking_lot::Mutex;
pub use registry::Editors;
use rmpv::Value;
use serde::{Serialize, de::DeserializeOwned};
pub use timeout::EDITOR_TIMEOUT;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::rpc::{BufferState, wire, wire::Writer};

const SERVE: &str = "require('rouse.host.connection').serve(...)";
const GONE: &str = "the editor has gone";

/// One connected Neovim.
pub struct Editor {
    peer: Neovim<Writer>,
    gone: CancellationToken,
    next_ticket: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Result<Value, String>>>>,
    /// How many calls it has been too busy to answer in time, and has still not answered.
    overdue: AtomicUsize,
    /// By number, each with its real path.
    buffers: Mutex<HashMap<u32, (PathBuf, BufferState)>>,
}

impl Editor {
    pub fn new(peer: Neovim<Writer>, gone: CancellationToken) -> Arc<Self> {
        let (waiting, overdue, buffers) = Default::default();
        Arc::new(Self { peer, gone, next_ticket: AtomicU64::new(1), waiting, overdue, buffers })
    }

    /// Runs Lua, and returns what it returns.
    pub async fn exec(&self, code: &str, arguments: Vec<Value>) -> Result<Value> {
        // Spawned, because nvim-rs closes the connection over a call that was dropped halfway.
        let (peer, arguments) = (self.peer.clone(), vec![code.into(), Value::Array(arguments)]);
        let call = tokio::spawn(async move { peer.call("nvim_exec_lua", arguments).await });
        let answer = self.gone.run_until_cancelled(call).await.context(GONE)??.ok().context(GONE)?;
        answer.map_err(|error| anyhow!("{}", error[1].as_str().unwrap_or("Neovim refused the call")))
    }

    /// Calls `rouse.<function>(argument, done)`, and waits for it to call `done`, which may take a person.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        function: &str,
        argument: &(impl Serialize + Sync),
    ) -> Result<T> {
        let ticket = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = oneshot::channel();
        self.waiting.lock().insert(ticket, sender);
        self.exec(SERVE, vec![function.into(), wire::encode(argument)?, ticket.into()]).await?;
        let answer = self.gone.run_until_cancelled(answer).await.context(GONE)??;
        wire::decode(&answer.map_err(|error| anyhow!(error))?)
    }

    /// Calls `rouse.<function>(argument)`. An editor that has gone simply misses it.
    pub async fn tell(&self, function: &str, argument: &(impl Serialize + Sync)) {
        if let Ok(argument) = wire::encode(argument) {
            let _ = self.exec(SERVE, vec![function.into(), argument]).await;
        }
    }

    pub fn answered(&self, ticket: u64, answer: Result<Value, String>) {
        if let Some(waiting) = self.waiting.lock().remove(&ticket) {
            let _ = waiting.send(answer);
        }
    }
}
