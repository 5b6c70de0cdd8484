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

use anyhow::{Context, Result, anyhow, bail};
pub use buffer::Buffer;
use parking_lot::Mutex;
pub use registry::Editors;
use rmpv::Value;
pub use timeout::EDITOR_TIMEOUT;
use tokio::sync::oneshot;

use crate::{
    id::Id,
    rpc::{
        Peer,
        editor::{BufferState, EditorCall, PresentQuestion},
        wire,
    },
};

const SERVE: &str = "require('rouse.host.connection').serve(...)";
const GONE: &str = "the editor has gone";

/// One connected Neovim.
pub struct Editor {
    peer: Peer,
    next_ticket: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Result<Value, String>>>>,
    /// How many calls have timed out and are still unanswered.
    overdue: AtomicUsize,
    /// Keyed by buffer number. Each buffer's path has its symlinks resolved.
    buffers: Mutex<HashMap<u32, (PathBuf, BufferState)>>,
}

impl Editor {
    pub fn new(peer: Peer) -> Arc<Self> {
        let (waiting, overdue, buffers) = Default::default();
        Arc::new(Self { peer, next_ticket: AtomicU64::new(1), waiting, overdue, buffers })
    }

    /// Runs Lua in the editor, and returns the result.
    pub async fn exec(&self, code: &str, arguments: Vec<Value>) -> Result<Value> {
        let answer = self.peer.call("nvim_exec_lua", vec![code.into(), Value::Array(arguments)]).await;
        answer
            .ok()
            .context(GONE)?
            .map_err(|error| anyhow!("{}", error[1].as_str().unwrap_or("Neovim refused the call")))
    }

    /// Makes a call and waits for its reply, with no limit, since the handler may be waiting for a person.
    pub async fn ask<C: EditorCall>(&self, call: C) -> Result<C::Reply> {
        let ticket = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        let (sender, reply) = oneshot::channel();
        self.waiting.lock().insert(ticket, sender);
        self.exec(SERVE, vec![C::HANDLER.into(), wire::encode(&call)?, ticket.into()]).await?;
        tokio::select! {
            biased;
            reply = reply => wire::decode(&reply?.map_err(|error| anyhow!(error))?),
            () = self.peer.closed() => bail!(GONE),
        }
    }

    /// Makes a call that has no reply. If the editor has disconnected, the call is dropped.
    pub async fn tell<C: EditorCall<Reply = ()>>(&self, call: C) {
        if let Ok(argument) = wire::encode(&call) {
            let _ = self.exec(SERVE, vec![C::HANDLER.into(), argument]).await;
        }
    }

    /// Has the editor show a waiting question. Does not wait for the editor, which may be busy.
    pub fn present(self: Arc<Self>, agent: Id, question: u32) {
        tokio::spawn(async move { self.tell(PresentQuestion { agent, question }).await });
    }

    pub async fn closed(&self) {
        self.peer.closed().await;
    }

    pub fn answered(&self, ticket: u64, answer: Result<Value, String>) {
        if let Some(waiting) = self.waiting.lock().remove(&ticket) {
            let _ = waiting.send(answer);
        }
    }
}
