//! One end of a msgpack-RPC connection. This is the only module that knows nvim-rs.

use std::{panic::AssertUnwindSafe, sync::Arc};

use async_trait::async_trait;
use futures::FutureExt;
use nvim_rs::{Handler, Neovim};
use rmpv::Value;
use tokio::net::{UnixStream, unix::OwnedWriteHalf};
use tokio_util::{
    compat::{Compat, TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt},
    sync::CancellationToken,
};

type Writer = Compat<OwnedWriteHalf>;

#[derive(Clone)]
pub struct Peer {
    neovim: Neovim<Writer>,
    closed: CancellationToken,
}

/// The other end went away before it answered.
#[derive(Debug, thiserror::Error)]
#[error("lost the connection to the host")]
pub struct Disconnected;

/// Handles the calls that the other end makes.
#[async_trait]
pub trait Incoming: Send + Sync + 'static {
    async fn request(&self, method: String, arguments: Vec<Value>) -> Result<Value, Value>;

    /// Notifications are handled one at a time, in the order in which they were sent.
    async fn notification(&self, _method: String, _arguments: Vec<Value>) {}
}

impl Peer {
    /// Returns the peer, and a future that reads from the stream. Dropping the future closes the connection.
    pub fn new(stream: UnixStream, incoming: impl Incoming) -> (Self, impl Future<Output = ()> + Send) {
        let (reader, writer) = stream.into_split();
        let (neovim, io) = Neovim::new(reader.compat(), writer.compat_write(), Adapter(Arc::new(incoming)));
        let closed = CancellationToken::new();
        let closing = closed.clone().drop_guard();
        let reading = async move {
            // nvim-rs may panic on bytes that are not msgpack-RPC, which must only end this connection.
            let _ = AssertUnwindSafe(io).catch_unwind().await;
            drop(closing);
        };
        (Self { neovim, closed }, reading)
    }

    /// Makes a request, and returns the other end's result or error. Cancel safe.
    pub async fn call(
        &self,
        method: &'static str,
        arguments: Vec<Value>,
    ) -> Result<Result<Value, Value>, Disconnected> {
        // The call gets a task of its own, because nvim-rs closes the connection if a call is dropped
        // halfway.
        let neovim = self.neovim.clone();
        let call = tokio::spawn(async move { neovim.call(method, arguments).await });
        tokio::select! {
            biased;
            answer = call => answer.ok().and_then(Result::ok).ok_or(Disconnected),
            () = self.closed.cancelled() => Err(Disconnected),
        }
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

#[derive(Clone)]
struct Adapter(Arc<dyn Incoming>);

#[async_trait]
impl Handler for Adapter {
    type Writer = Writer;

    async fn handle_request(
        &self,
        method: String,
        arguments: Vec<Value>,
        _: Neovim<Writer>,
    ) -> Result<Value, Value> {
        self.0.request(method, arguments).await
    }

    async fn handle_notify(&self, method: String, arguments: Vec<Value>, _: Neovim<Writer>) {
        self.0.notification(method, arguments).await;
    }
}
