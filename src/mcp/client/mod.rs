//! A connection to one server. No type of `rmcp` leaves this module.

mod failure;
mod inbox;
mod oauth;
mod process;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
pub use failure::{NeedsSignIn, Rejected};
use futures::future::OptionFuture;
pub use oauth::{SignIn, check_takes_sign_in, sign_out, stored_secrets};
use parking_lot::Mutex;
use reqwest::{
    StatusCode,
    header::{AUTHORIZATION, HeaderMap},
    redirect::Policy,
};
use rmcp::{
    ClientLifecycleMode, ClientServiceExt, Peer, RoleClient, ServiceError,
    model::{ClientRequest, CustomRequest, ProtocolVersion},
    service::{ClientInitializeError, PeerRequestOptions, RequestHandle, RunningService},
    transport::{
        StreamableHttpClientTransport, auth::AuthClient, common::client_side_sse::ExponentialBackoff,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use self::{
    failure::Fault,
    inbox::{Event, Inbox},
    process::Process,
};
use super::{Attendant, Target, form};
use crate::{config::McpTransport, http, text};

/// A server's tools are of use however these fail.
const OPTIONAL_METHODS: [&str; 2] = ["prompts/list", "resources/list"];
const MOST_RECONNECTIONS: usize = 4;
const MOST_REDIRECTS: usize = 5;
/// How long closing waits for the server's processes to end, or for it to hear that the session is over.
const LONGEST_CLOSING: Duration = Duration::from_secs(8);

type Service = RunningService<RoleClient, Arc<Inbox>>;

pub struct Connection {
    target: Target,
    peer: Peer<RoleClient>,
    inbox: Arc<Inbox>,
    /// Dropping the service closes the connection.
    service: Mutex<Option<Service>>,
    process: Option<Process>,
    /// Set once the connection cannot be relied on, although it may still be open.
    broken: Mutex<Option<String>>,
}

/// Tells the server that a request is cancelled, if it is dropped before the answer has come.
struct Pending(Option<RequestHandle<RoleClient>>);

impl Connection {
    /// Tries both ways to begin, and first the handshake if `has_handshake`. A second attempt needs a fresh
    /// process, because some older servers exit when they are asked to describe themselves.
    pub async fn open(target: &Target, executable: &Path, has_handshake: bool) -> Result<Self> {
        let discover = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        let mut modes = [discover, ClientLifecycleMode::Initialize];
        modes.rotate_left(has_handshake.into());
        let [first, second] = modes;
        let (fault, process) = match Self::attempt(target, executable, first).await? {
            Ok(connection) => return Ok(connection),
            Err(failed @ (Fault::Silent(_) | Fault::Unauthorized(_), _)) => failed,
            Err(_) => match Self::attempt(target, executable, second).await? {
                Ok(connection) => return Ok(connection),
                Err(failed) => failed,
            },
        };
        Err(fault.explain(target, process.as_ref()).await)
    }

    /// The outer error is one that no other attempt would mend.
    async fn attempt(
        target: &Target,
        executable: &Path,
        mode: ClientLifecycleMode,
    ) -> Result<Result<Self, (Fault, Option<Process>)>> {
        let (inbox, limit) = (Arc::new(Inbox::default()), target.start_timeout());
        let (served, process) = match &target.server.transport {
            McpTransport::Stdio { .. } => {
                let (process, pipes) = Process::spawn(target, executable)?;
                (timeout(limit, inbox.clone().serve_with_lifecycle(pipes, mode)).await, Some(process))
            }
            McpTransport::Http { url, headers, .. } => {
                match timeout(limit, serve_http(target, url, headers, inbox.clone(), mode)).await {
                    Ok(served) => (Ok(served?), None),
                    Err(elapsed) => (Err(elapsed), None),
                }
            }
        };
        Ok(match served {
            Ok(Ok(service)) => Ok(Self {
                target: target.clone(),
                peer: service.peer().clone(),
                inbox,
                service: Mutex::new(Some(service)),
                process,
                broken: Mutex::default(),
            }),
            Ok(Err(error)) => Err((error.into(), process)),
            Err(_) => Err((Fault::Silent(limit), process)),
        })
    }

    /// The server's `capabilities` and `instructions`.
    pub fn about(&self) -> Value {
        let about = self.peer.peer_info();
        about
            .map(|it| json!({ "capabilities": it.capabilities, "instructions": it.instructions }))
            .unwrap_or_default()
    }

    pub fn has_handshake(&self) -> bool {
        self.peer.peer_info().is_some_and(|about| about.protocol_version.has_initialize())
    }

    /// Whether no request is in progress.
    pub fn is_idle(&self) -> bool {
        self.inbox.is_idle()
    }

    /// Whether the server has announced a change to one of its lists since this was last called.
    pub fn take_list_changes(&self) -> bool {
        self.inbox.take_list_changes()
    }

    /// Sends a request once, and fails if `patience` passes with neither an answer nor progress. Dropping the
    /// future cancels the request.
    pub async fn request(
        &self,
        method: &str,
        parameters: Value,
        patience: Duration,
        attendant: &dyn Attendant,
    ) -> Result<Value> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(parameters)));
        let fault = match self.exchange(request, patience, attendant).await {
            Ok(result) => return Ok(result),
            Err(fault) => fault,
        };
        if let Fault::Rejected(rejected) = fault {
            return Err(rejected.into());
        }
        if matches!(fault, Fault::TooLarge(_)) || OPTIONAL_METHODS.contains(&method) {
            return Err(fault.explain(&self.target, None).await);
        }
        // Another call may be going well, and the connection then lasts until that has ended.
        if self.inbox.is_idle() {
            self.service.lock().take();
        }
        let error = fault.explain(&self.target, self.process.as_ref()).await;
        self.broken.lock().get_or_insert_with(|| format!("{error:#}"));
        if error.is::<NeedsSignIn>() || method != "tools/call" {
            return Err(error);
        }
        Err(anyhow!(
            "{error:#}\nThe call may have run in part, and is not repeated. The next one starts a new session, \
             without the state of this one."
        ))
    }

    async fn exchange(
        &self,
        request: ClientRequest,
        patience: Duration,
        attendant: &dyn Attendant,
    ) -> Result<Value, Fault> {
        let handle = self.peer.send_request_with_option(request, PeerRequestOptions::no_options()).await?;
        let mut events = self.inbox.subscribe(handle.progress_token.clone());
        let mut pending = Pending(None);
        let answer = &mut pending.0.insert(handle).rx;
        let attend = async {
            while let Ok(Some(event)) = timeout(patience, events.recv()).await {
                match event {
                    Event::Progress(line) => attendant.progress(text::headline(&line, 300)),
                    Event::Question(request, mut reply) => tokio::select! {
                        filled = form::fill(&self.target.server.name, &request, attendant) => drop(reply.send(filled)),
                        () = reply.closed() => {}
                    },
                }
            }
        };
        let answer = tokio::select! {
            answer = answer => answer.unwrap_or(Err(ServiceError::TransportClosed)),
            () = attend => return Err(Fault::Silent(patience)),
        };
        pending.0 = None;
        serde_json::to_value(answer?).map_err(|error| Fault::Other(error.to_string()))
    }

    /// Why the connection can take no further request.
    pub fn failure(&self) -> Option<String> {
        let ended = || {
            let stderr = self.process.as_ref().map(Process::stderr).unwrap_or_default();
            format!("The MCP server {} has ended.{stderr}", self.target.server.name)
        };
        self.broken.lock().clone().or_else(|| self.peer.is_transport_closed().then(ended))
    }

    pub async fn close(&self) {
        let service = self.service.lock().take();
        let closing = async {
            OptionFuture::from(service.map(Service::cancel)).await;
            OptionFuture::from(self.process.as_ref().map(Process::ended)).await;
        };
        let _ = timeout(LONGEST_CLOSING, closing).await;
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.take().map(|handle| tokio::spawn(handle.cancel(None)));
    }
}

async fn serve_http(
    target: &Target,
    url: &Url,
    headers: &HeaderMap,
    inbox: Arc<Inbox>,
    mode: ClientLifecycleMode,
) -> Result<Result<Service, ClientInitializeError>> {
    // Many servers redirect `/mcp` to `/mcp/`. Any other origin must not be sent the headers.
    let origin = url.origin();
    let redirects = Policy::custom(move |next| {
        let keeps_body =
            matches!(next.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        let is_safe = keeps_body && next.url().origin() == origin && next.previous().len() <= MOST_REDIRECTS;
        if is_safe { next.follow() } else { next.stop() }
    });
    let client = http::own_client(url, &target.env, |builder| builder.redirect(redirects))?;
    let mut backoff = ExponentialBackoff::default();
    backoff.max_times = Some(MOST_RECONNECTIONS);
    let mut settings = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect());
    settings.retry_config = Arc::new(backoff);
    Ok(if headers.contains_key(AUTHORIZATION) {
        inbox.serve_with_lifecycle(StreamableHttpClientTransport::with_client(client, settings), mode).await
    } else {
        let client = AuthClient::new(client, oauth::resume(target).await?);
        inbox.serve_with_lifecycle(StreamableHttpClientTransport::with_client(client, settings), mode).await
    })
}
