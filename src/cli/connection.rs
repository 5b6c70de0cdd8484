//! The command line's connection to the host.

use anyhow::Result;
use async_trait::async_trait;
use rmpv::Value;
use tokio::{net::UnixStream, sync::mpsc};

use crate::{
    config::paths::StateDir,
    id::{EntryId, Id},
    rpc::{
        ErrorCode, Event, Incoming, Peer, RpcError,
        request::{MarkRead, Request, Subscribe, Watch},
        wire,
    },
    text,
};

pub struct Connection {
    host: Peer,
    events: mpsc::Receiver<Event>,
    /// True once the host has said that it is stopping with no successor.
    pub is_stopped: bool,
}

struct Events(mpsc::Sender<Event>);

#[async_trait]
impl Incoming for Events {
    async fn request(&self, _: String, arguments: Vec<Value>) -> Result<Value, Value> {
        for event in arguments.iter().filter_map(Value::as_array).flatten() {
            let event = wire::decode(event).map_err(|error| error.to_string())?;
            self.0.send(event).await.map_err(|_| "the client is leaving")?;
        }
        Ok(Value::Nil)
    }
}

impl Connection {
    /// Connects to a host that is running already, without saying hello.
    pub async fn dial(state: &StateDir) -> Option<Self> {
        let stream = UnixStream::connect(state.trusted_socket()?).await.ok()?;
        let (sender, events) = mpsc::channel(64);
        let (host, reading) = Peer::new(stream, Events(sender));
        tokio::spawn(reading);
        Some(Self { host, events, is_stopped: false })
    }

    /// Fails with [`crate::rpc::Disconnected`] if the connection closes before the reply, and with an
    /// [`RpcError`] if the host returns an error.
    pub async fn call<R: Request>(&self, request: R) -> Result<R::Reply> {
        match self.host.call(R::METHOD, vec![wire::encode(&request)?]).await? {
            Ok(reply) => wire::decode(&reply),
            // Errors are plain text until `hello` has succeeded.
            Err(Value::String(refusal)) => {
                Err(ErrorCode::Refused.error(text::decode(refusal.as_bytes())).into())
            }
            Err(error) => Err(wire::decode::<RpcError>(&error)?.into()),
        }
    }

    /// Subscribes to an agent's transcript and to all rows.
    pub async fn follow(&self, agent: &Id, since: Option<EntryId>) -> Result<()> {
        self.call(Watch { target: agent.to_string(), since }).await?;
        self.call(Subscribe {}).await
    }

    /// Says that the agent's ending has been printed. If the host has gone, the ending merely stays unread.
    pub async fn mark_read(&self, agent: &Id) {
        let _ = self.call(MarkRead { agent: agent.clone() }).await;
    }

    /// `None` once the connection has closed. Cancel safe.
    pub async fn event(&mut self) -> Option<Event> {
        let event = self.events.recv().await;
        self.is_stopped |= matches!(event, Some(Event::Stopping { replaced: false }));
        event
    }

    pub async fn closed(&mut self) {
        while self.event().await.is_some() {}
    }
}
