//! One connection: calls in, events out.
//!
//! A program makes msgpack-RPC requests. Neovim would block on those, so it sends a notification with a
//! ticket instead, and finds the answer under that ticket among its events.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use futures::FutureExt;
use nvim_rs::{Handler, Neovim};
use rmpv::Value;
use tokio::net::UnixStream;
use tokio_util::{
    compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt},
    sync::CancellationToken,
};

use super::{Host, outbox::Outbox};
use crate::{
    editor::Editor,
    rpc::{Event, Origin, wire, wire::Writer},
};

/// While text streams, an editor redraws no more often than this.
const EDITOR_FRAME: Duration = Duration::from_millis(50);
const RECEIVE: &str = "require('rouse.host.connection').receive(...)";

pub struct Client {
    pub host: Arc<Host>,
    pub outbox: Arc<Outbox>,
    pub greeting: OnceLock<Greeting>,
    /// The way back to the client, which only an editor answers.
    peer: OnceLock<Arc<Editor>>,
    /// Cancelled when the connection closes.
    pub gone: CancellationToken,
}

pub struct Greeting {
    pub origin: Origin,
    pub editor: bool,
    pub packed: bool,
}

#[derive(Clone)]
struct Calls(Arc<Client>);

pub async fn serve(host: Arc<Host>, stream: UnixStream) {
    let outbox = Arc::new(Outbox::default());
    let client = Arc::new(Client {
        host: host.clone(),
        outbox: outbox.clone(),
        greeting: OnceLock::new(),
        peer: OnceLock::new(),
        gone: CancellationToken::new(),
    });
    let (reader, writer) = stream.into_split();
    let (peer, io) = Neovim::new(reader.compat(), writer.compat_write(), Calls(client.clone()));
    client.peer.get_or_init(|| Editor::new(peer.clone(), client.gone.clone()));
    // nvim-rs may panic on bytes that are not msgpack-RPC, and the client must be let go all the same.
    tokio::select! {
        _ = AssertUnwindSafe(io).catch_unwind() => {}
        Err(error) = client.deliver(&peer) => tracing::debug!("cannot reach a client: {error:#}"),
    }
    host.board.disconnect(&outbox);
    client.editor().inspect(|editor| host.editors.disconnect(editor));
    client.gone.cancel();
}

impl Client {
    pub fn editor(&self) -> Option<Arc<Editor>> {
        self.peer.get().filter(|_| self.greeting.get().is_some_and(|greeting| greeting.editor)).cloned()
    }

    fn outgoing(&self, value: Value) -> Value {
        if self.greeting.get().is_some_and(|greeting| greeting.packed) { wire::pack(value) } else { value }
    }

    /// Awaits each batch's acknowledgement, so a busy client's backlog stays here, where it is bounded.
    async fn deliver(&self, peer: &Neovim<Writer>) -> Result<()> {
        loop {
            let batch = self.outbox.next(&self.host.board).await;
            let events =
                batch.events.iter().map(|event| wire::encode(event).map(|event| self.outgoing(event)));
            let events = Value::Array(events.collect::<Result<_>>()?);
            let editor = self.editor().is_some();
            let acknowledgement = if editor {
                let arguments = Value::Array(vec![events, Value::Array(batch.replies)]);
                peer.call("nvim_exec_lua", vec![RECEIVE.into(), arguments]).await?
            } else {
                peer.call("events", vec![events]).await?
            };
            if let Err(error) = acknowledgement {
                tracing::warn!(%error, "a client rejected its events");
            }
            if editor && matches!(batch.events.last(), Some(Event::Delta { .. })) {
                tokio::time::sleep(EDITOR_FRAME).await;
            }
        }
    }

    async fn call(self: Arc<Self>, method: String, argument: Option<Value>) -> Result<Value, Value> {
        let routed = async { self.route(wire::decode_request(&method, argument)?).await };
        let result = AssertUnwindSafe(routed).catch_unwind().await;
        let result = result
            .unwrap_or_else(|_| Err(anyhow!("the host hit a bug; see {}", self.host.state.log().display())));
        result.map(|answer| self.outgoing(answer)).map_err(|error| format!("{error:#}").into())
    }
}

#[async_trait]
impl Handler for Calls {
    type Writer = Writer;

    async fn handle_request(
        &self,
        method: String,
        arguments: Vec<Value>,
        _: Neovim<Writer>,
    ) -> Result<Value, Value> {
        self.0.clone().call(method, arguments.into_iter().next()).await
    }

    async fn handle_notify(&self, method: String, arguments: Vec<Value>, _: Neovim<Writer>) {
        let mut arguments = arguments.into_iter();
        let (client, argument, ticket) = (self.0.clone(), arguments.next(), arguments.next());
        let mut answer = Box::pin(async move {
            let result = client.clone().call(method, argument).await;
            let Some(ticket) = ticket else { return };
            let mut reply = vec![("ticket".into(), ticket)];
            match result {
                Ok(Value::Nil) => {}
                Ok(result) => reply.push(("result".into(), result)),
                Err(error) => reply.push(("error".into(), error)),
            }
            client.outbox.reply(Value::Map(reply));
        });
        // Each call runs here up to its first wait, which keeps calls in order without one holding up the next.
        if futures::poll!(&mut answer).is_pending() {
            tokio::spawn(answer);
        }
    }
}
