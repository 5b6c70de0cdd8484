//! The command line's connection to the host.

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use nvim_rs::{Handler, Neovim};
use rmpv::Value;
use serde::de::DeserializeOwned;
use tokio::{net::UnixStream, sync::mpsc};
use tokio_util::{
    compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt},
    sync::CancellationToken,
};

use super::launch;
use crate::{
    config::paths::StateDir,
    id::{EntryId, Id},
    rpc::{Event, Origin, Request, wire, wire::Writer},
};

/// The host went away before it answered.
#[derive(Debug, thiserror::Error)]
#[error("lost the connection to the host")]
pub struct Lost;

pub struct Connection {
    host: Neovim<Writer>,
    events: mpsc::Receiver<Event>,
    closed: CancellationToken,
    /// Whether the host said that it was stopping for good.
    stopped: bool,
}

#[derive(Clone)]
struct Events(mpsc::Sender<Event>);

#[async_trait]
impl Handler for Events {
    type Writer = Writer;

    async fn handle_request(
        &self,
        _: String,
        arguments: Vec<Value>,
        _: Neovim<Writer>,
    ) -> Result<Value, Value> {
        let events = arguments.iter().filter_map(Value::as_array).flatten();
        // A newer host may send events that this version does not know.
        for event in events.filter_map(|event| wire::decode(event).ok()) {
            self.0.send(event).await.map_err(|_| "the client is leaving")?;
        }
        Ok(Value::Nil)
    }
}

impl Connection {
    /// Connects and says hello, starting a host if there is none.
    pub async fn open() -> Result<Self> {
        let origin = Origin::current().context("cannot tell the current directory")?;
        let hello = || Request::Hello { origin: origin.clone(), editor: false, packed: true };
        Ok(launch::reach(&origin.env, hello).await?.0)
    }

    /// Connects to a host that is running already.
    pub async fn dial(state: &StateDir) -> Option<Self> {
        let (reader, writer) = UnixStream::connect(state.trusted_socket()?).await.ok()?.into_split();
        let (sender, events) = mpsc::channel(64);
        let (host, io) = Neovim::new(reader.compat(), writer.compat_write(), Events(sender));
        let closed = CancellationToken::new();
        let closing = closed.clone().drop_guard();
        tokio::spawn(async move { (io.await, closing).0 });
        Some(Self { host, events, closed, stopped: false })
    }

    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let (method, argument) = wire::encode_request(&request)?;
        // Spawned, because nvim-rs closes the connection over a call that was dropped halfway.
        let host = self.host.clone();
        let call = tokio::spawn(async move { host.call(&method, vec![argument]).await });
        let answer = tokio::select! {
            biased;
            answer = call => answer?.map_err(|_| Lost)?,
            () = self.closed.cancelled() => bail!(Lost),
        };
        wire::decode(&answer.map_err(|error| anyhow!("{}", error.as_str().unwrap_or("the host refused")))?)
    }

    /// Starts the flow of an agent's transcript and of all rows.
    pub async fn follow(&self, agent: &Id, since: Option<EntryId>) -> Result<()> {
        self.call::<Id>(Request::Watch { target: agent.to_string(), since }).await?;
        self.call(Request::Subscribe).await
    }

    /// `None` once the connection has closed. Cancel safe.
    pub async fn event(&mut self) -> Option<Event> {
        let event = self.events.recv().await;
        self.stopped |= matches!(event, Some(Event::Stopping { replaced: false }));
        event
    }

    pub async fn closed(&mut self) {
        while self.event().await.is_some() {}
    }

    /// Replaces a closed connection, unless the user stopped the host.
    pub async fn reopen(&mut self) -> Result<()> {
        self.closed().await;
        if self.stopped {
            bail!("the host was stopped; its agents carry on when rouse next runs in their project");
        }
        *self = Self::open().await?;
        Ok(())
    }
}
