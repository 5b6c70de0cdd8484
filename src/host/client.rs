//! One connection to the host: requests come in, and events go out.
//!
//! The command line makes msgpack-RPC requests. Neovim would block on a request, so the plugin sends a
//! notification with a ticket instead, and later finds the reply under that ticket among its events.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use futures::FutureExt;
use parking_lot::Mutex;
use rmpv::Value;
use tokio::{net::UnixStream, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::{Host, Subject, mentions::PathCache, outbox::Outbox};
use crate::{
    agent::{Agent, Attendance, Sender},
    auth::BrowserSignIn,
    config::{AGENT_VARIABLE, Environment, paths},
    editor::Editor,
    http,
    id::Id,
    job::caller::Caller,
    rpc::{
        ClientKind, ErrorCode, Event, Incoming, Origin, Peer,
        handshake::{PROTOCOL, VERSION},
        request,
        request::{Callers, Hello, Request},
        wire,
    },
};

/// While text streams, or only the rows of agents change, an editor redraws no more often than this.
const EDITOR_FRAME: Duration = Duration::from_millis(50);
const RECEIVE: &str = "require('rouse.host.connection').receive(...)";

pub struct Client {
    pub host: Arc<Host>,
    pub outbox: Arc<Outbox>,
    /// Who the process at the other end of the socket is.
    process: Caller,
    pub greeting: OnceLock<Greeting>,
    /// Makes calls to the client. Only an editor answers them.
    pub peer: OnceLock<Arc<Editor>>,
    /// The conversations whose questions a person at this client can answer, keyed by top-level agent.
    attending: Mutex<HashMap<Id, Attendance>>,
    pub paths: PathCache,
    /// The sign-in that the client has begun, and the token that cancels it.
    pub sign_in: Mutex<Option<(Arc<BrowserSignIn>, CancellationToken)>>,
    /// Keeps the client's git requests in order until each has found its worktree's queue.
    pub git_arrivals: tokio::sync::Mutex<()>,
    /// Cancelled when the connection closes.
    pub gone: CancellationToken,
    /// Cancelled then too, or before if the client's user interrupts it.
    pub interrupted: CancellationToken,
}

/// What the client said in its `hello`.
pub struct Greeting {
    pub origin: Origin,
    pub kind: ClientKind,
}

pub async fn serve(host: Arc<Host>, stream: UnixStream) {
    let gone = CancellationToken::new();
    let client = Arc::new(Client {
        process: identify(&host, &stream).await,
        host: host.clone(),
        outbox: Arc::default(),
        greeting: OnceLock::new(),
        peer: OnceLock::new(),
        attending: Mutex::default(),
        paths: PathCache::default(),
        sign_in: Mutex::default(),
        git_arrivals: tokio::sync::Mutex::default(),
        interrupted: gone.child_token(),
        gone,
    });
    let (peer, reading) = Peer::new(stream, client.clone());
    client.peer.get_or_init(|| Editor::new(peer.clone()));
    tokio::select! {
        () = reading => {}
        Err(error) = client.deliver(&peer) => tracing::debug!("cannot reach a client: {error:#}"),
    }
    host.board.disconnect(&client.outbox);
    if let Some(editor) = client.editor() {
        host.editors.disconnect(&editor);
    }
    client.attending.lock().clear();
    client.gone.cancel();
}

async fn identify(host: &Host, stream: &UnixStream) -> Caller {
    let state = host.state.clone();
    match stream.peer_cred().ok().and_then(|peer| peer.pid()) {
        // The process is outside the host's pid namespace, where none of the host's jobs can be.
        Some(0) => Caller::User,
        Some(pid) => spawn_blocking(move || Caller::of_process(pid.cast_unsigned(), &state))
            .await
            .unwrap_or(Caller::Unknown),
        None => Caller::Unknown,
    }
}

impl Client {
    /// Who makes the requests. A client can give up the user's rights with `$ROUSE_AGENT`, but never gain
    /// them.
    ///
    /// The variable covers a process that a job had another program start, such as a tmux server.
    pub fn caller(&self) -> Caller {
        self.caller_with(self.greeting.get().map(|greeting| &greeting.origin.env))
    }

    fn caller_with(&self, env: Option<&Environment>) -> Caller {
        match (&self.process, env.and_then(|env| env.get(AGENT_VARIABLE))) {
            (Caller::User, Some(agent)) => Id::parse(agent).map_or(Caller::Unknown, Caller::Job),
            (process, _) => process.clone(),
        }
    }

    /// `origin`, as far as the caller may choose it.
    ///
    /// A job gets its agent's settings, proxies and certificates, or the host's if that agent's are not known.
    /// With its own, it could send the user's stored keys anywhere, and have its own extensions loaded.
    pub fn vetted(&self, mut origin: Origin) -> Origin {
        let said = self.greeting.get().map_or(&origin, |greeting| &greeting.origin);
        let owners = match self.caller_with(Some(&said.env)) {
            Caller::User => return origin,
            Caller::Job(owner) => self.host.agents.load(&owner).ok().and_then(|owner| owner.env()),
            Caller::Server | Caller::Unknown => None,
        };
        let trusted = owners.map_or_else(Environment::current, |owners| owners.variables.clone());
        for name in http::route_variables().chain(paths::LOCATING_VARIABLES) {
            origin.env.copy(name, &trusted);
        }
        origin
    }

    pub fn is_user(&self) -> bool {
        self.caller() == Caller::User
    }

    pub fn sender(&self) -> Sender {
        if self.is_user() { Sender::Person } else { Sender::Program }
    }

    /// Fails unless the caller is the user. `action` completes "an agent's job cannot".
    pub fn require_user(&self, action: &str) -> Result<()> {
        ensure!(self.is_user(), ErrorCode::Refused.error(format!("an agent's job cannot {action}")));
        Ok(())
    }

    pub fn origin(&self) -> Result<&Origin> {
        let greeting =
            self.greeting.get().ok_or_else(|| ErrorCode::BadRequest.error("the client must say hello first"));
        Ok(&greeting?.origin)
    }

    /// The project that holds `dir`, given this client's home.
    pub fn project_of(&self, dir: &Path) -> Result<PathBuf> {
        Ok(paths::project_of(dir, self.origin()?.env.home().as_deref()))
    }

    fn kind(&self) -> Option<ClientKind> {
        self.greeting.get().map(|greeting| greeting.kind)
    }

    pub fn editor(&self) -> Option<Arc<Editor>> {
        self.peer.get().filter(|_| self.kind() == Some(ClientKind::Editor)).cloned()
    }

    /// Marks the agent as attended until this client disconnects, unless the client is a script. Extensions
    /// can ask questions only of an attended agent.
    pub fn attend(&self, agent: &Agent) {
        if matches!(self.kind(), Some(ClientKind::Editor | ClientKind::Terminal)) && !self.gone.is_cancelled()
        {
            self.attending.lock().insert(agent.root().id().clone(), agent.attend());
        }
    }

    /// Lends the client's environment to those agents of its project that have had none since a restart.
    pub fn lend_environment(&self) -> Result<()> {
        let origin = self.origin()?;
        if self.is_user() {
            self.host.supply(origin);
        }
        Ok(())
    }

    pub fn find(&self, target: &str) -> Result<Subject> {
        let subject = self.host.find(target)?;
        // Finding an agent may have loaded it from its journal, with no environment.
        self.lend_environment()?;
        Ok(subject)
    }

    pub fn agent(&self, target: &str) -> Result<Arc<Agent>> {
        match self.find(target)? {
            Subject::Agent(agent) => Ok(agent),
            Subject::Job(_) | Subject::Call(_) => {
                bail!(ErrorCode::NotFound.error(format!("`{target}` is a job, not an agent")))
            }
        }
    }

    /// nvim-rs reads large messages slowly, so the command line gets each value packed as one opaque blob.
    fn outgoing(&self, value: Value) -> Value {
        match self.kind() {
            Some(ClientKind::Terminal | ClientKind::Script) => wire::pack(value),
            Some(ClientKind::Editor) | None => value,
        }
    }

    /// Sends events until the connection fails. Each batch must be acknowledged before the next is sent, so
    /// that a busy client's backlog stays in its bounded [`Outbox`].
    async fn deliver(&self, peer: &Peer) -> Result<()> {
        loop {
            let mut batch = self.outbox.next(|| self.host.board.subscribe(&self.outbox)).await;
            let (is_editor, has_only_agents) = (self.editor().is_some(), batch.has_only_agents());
            if is_editor {
                batch.drop_superseded_rows();
            }
            let events =
                batch.events.iter().map(|event| wire::encode(event).map(|event| self.outgoing(event)));
            let events = Value::Array(events.collect::<Result<_>>()?);
            let acknowledgement = if is_editor {
                let arguments = Value::Array(vec![events, Value::Array(batch.replies)]);
                peer.call("nvim_exec_lua", vec![RECEIVE.into(), arguments]).await?
            } else {
                peer.call("events", vec![events]).await?
            };
            if let Err(error) = acknowledgement {
                tracing::warn!(%error, "a client rejected its events");
            }
            if is_editor && matches!(batch.events.last(), Some(Event::Delta { .. })) {
                tokio::time::sleep(EDITOR_FRAME).await;
            } else if is_editor && has_only_agents {
                let _ = tokio::time::timeout(EDITOR_FRAME, self.outbox.has_more_than_agents()).await;
            }
        }
    }

    async fn answer(&self, method: &str, argument: Option<Value>) -> Result<Value, Value> {
        let started = Instant::now();
        // The number is checked before the request is decoded, because another protocol may have other fields.
        let is_foreign = method == Hello::METHOD
            && argument.as_ref().and_then(|fields| fields["protocol"].as_u64()) != Some(PROTOCOL.into());
        let admit = |callers| {
            match callers {
            _ if is_foreign => bail!(ErrorCode::Refused.error(format!(
                "the host is rouse {VERSION}, and this client is from another version. Agents and jobs carry on; \
                 update the plugin and the executable together, then restart Neovim or run the command again"
            ))),
            Callers::Anyone => Ok(()),
            Callers::User => self.require_user(&format!("make the request `{method}`")),
        }
        };
        let result = AssertUnwindSafe(request::dispatch(self, method, argument, admit)).catch_unwind().await;
        let result = match result {
            Ok(result) => result.map_err(|error| ErrorCode::of(&error).error(format!("{error:#}"))),
            Err(_) => Err(ErrorCode::Internal
                .error(format!("the host hit a bug; see {}", self.host.state.log().display()))),
        };
        // Neither the argument nor an error's message is logged, since either may hold a secret.
        let error = result.as_ref().err().map(|error| tracing::field::debug(error.code));
        tracing::debug!(method, caller = ?self.caller(), error, elapsed = ?started.elapsed(), "request");
        match result {
            Ok(reply) => Ok(self.outgoing(reply)),
            Err(error) if self.greeting.get().is_none() => Err(error.message.into()),
            Err(error) => Err(wire::encode(&error).expect("an error is plain data")),
        }
    }
}

#[async_trait]
impl Incoming for Arc<Client> {
    async fn request(&self, method: String, arguments: Vec<Value>) -> Result<Value, Value> {
        self.answer(&method, arguments.into_iter().next()).await
    }

    async fn notification(&self, method: String, arguments: Vec<Value>) {
        let mut arguments = arguments.into_iter();
        let (client, argument, ticket) = (self.clone(), arguments.next(), arguments.next());
        let mut answering = Box::pin(async move {
            let result = client.answer(&method, argument).await;
            // Only Neovim says hello by notification. A refused client gets no replies, and its plugin may be
            // of any version, so the reason is shown through Neovim's own API.
            if let (Err(why), "hello", Some(neovim)) = (&result, method.as_str(), client.peer.get()) {
                let _ = neovim
                    .exec("vim.notify('rouse: ' .. ..., vim.log.levels.ERROR)", vec![why.clone()])
                    .await;
            }
            let Some(ticket) = ticket.filter(|_| client.editor().is_some()) else { return };
            let mut reply = vec![("ticket".into(), ticket)];
            match result {
                Ok(Value::Nil) => {}
                Ok(result) => reply.push(("result".into(), result)),
                Err(error) => reply.push(("error".into(), error)),
            }
            client.outbox.reply(Value::Map(reply));
        });
        // Each request runs here up to its first wait, and then moves to a task of its own. Requests
        // therefore start in the order sent, and a slow request does not delay the next.
        if futures::poll!(&mut answering).is_pending() {
            tokio::spawn(answering);
        }
    }
}
