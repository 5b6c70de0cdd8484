//! Puts the ways in which a connection fails into words.

use std::time::Duration;

use anyhow::anyhow;
use reqwest::header::AUTHORIZATION;
use rmcp::{
    ServiceError,
    service::ClientInitializeError,
    transport::{DynamicTransportError, auth::AuthError, streamable_http_client::StreamableHttpError},
};
use tokio::time::timeout;

use super::{oauth, process::Process};
use crate::{config::McpTransport, http, mcp::Target, text};

/// A dying server's last words may still be on their way.
const WAIT_FOR_STDERR: Duration = Duration::from_secs(1);
const LARGEST_MESSAGE: usize = 2000;

/// The server's own error in answer to a request. The connection is still good.
#[derive(Debug, thiserror::Error)]
#[error("{message} (error {code})")]
pub struct Rejected {
    pub code: i32,
    message: String,
}

#[derive(Debug, thiserror::Error)]
#[error("The MCP server {0} needs a sign-in. The user must run: rouse mcp login {name}", name = shlex::try_quote(.0).unwrap_or_default())]
pub struct NeedsSignIn(String);

pub enum Fault {
    Rejected(Rejected),
    /// With the `WWW-Authenticate` header, if there was one.
    Unauthorized(Option<String>),
    Silent(Duration),
    /// An answer was over this many bytes, and has been skipped.
    TooLarge(usize),
    Closed,
    Other(String),
}

impl Fault {
    pub async fn explain(self, target: &Target, process: Option<&Process>) -> anyhow::Error {
        let has_own_token = matches!(&target.server.transport, McpTransport::Http { headers, .. } if headers.contains_key(AUTHORIZATION));
        let what = match self {
            Self::Unauthorized(_) if has_own_token => "refuses the Authorization header in its entry".into(),
            Self::Unauthorized(challenge) => {
                challenge.inspect(|challenge| oauth::note_challenge(target, challenge));
                return NeedsSignIn(target.server.name.clone()).into();
            }
            Self::Silent(time) => format!("gave no answer for {}", text::duration(time)),
            Self::TooLarge(limit) => format!("gave an answer of over {} MiB", limit >> 20),
            Self::Closed => "has ended".into(),
            Self::Rejected(rejected) => format!("refused: {rejected}"),
            Self::Other(cause) => format!("failed: {}", text::head(cause.trim(), LARGEST_MESSAGE)),
        };
        if let Some(process) = process {
            let _ = timeout(WAIT_FOR_STDERR, process.ended()).await;
        }
        anyhow!(
            "The MCP server {} {what}.{}",
            target.server.name,
            process.map(Process::stderr).unwrap_or_default()
        )
    }

    fn of_transport(failure: &DynamicTransportError) -> Self {
        match failure.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(StreamableHttpError::Client(error)) => Self::Other(http::cause(error)),
            Some(StreamableHttpError::UnexpectedServerResponse(text)) if text.starts_with("HTTP 401") => {
                Self::Unauthorized(None)
            }
            // Issuers forget the clients that registered themselves, and only a new sign-in registers again.
            Some(StreamableHttpError::Auth(AuthError::TokenRefreshFailed(why)))
                if ["invalid_client", "unauthorized_client"].iter().any(|code| why.contains(code)) =>
            {
                Self::Unauthorized(None)
            }
            Some(error) => Self::Other(error.to_string()),
            // Writing to a process fails only once it has closed its input.
            None => Self::Closed,
        }
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        if error.is_authorization_required() || error.auth_challenge().is_some() {
            return Self::Unauthorized(error.auth_challenge().map(str::to_owned));
        }
        match error {
            ServiceError::McpError(error) => {
                let data = error.data.map(|data| format!(" {data}")).unwrap_or_default();
                Self::Rejected(Rejected { code: error.code.0, message: format!("{}{data}", error.message) })
            }
            ServiceError::TransportClosed => Self::Closed,
            ServiceError::TransportSend(error) => Self::of_transport(&error),
            ServiceError::ResponseTooLarge { max_line_length } => Self::TooLarge(max_line_length),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<ClientInitializeError> for Fault {
    fn from(error: ClientInitializeError) -> Self {
        if error.is_authorization_required() || error.auth_challenge().is_some() {
            return Self::Unauthorized(error.auth_challenge().map(str::to_owned));
        }
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            ClientInitializeError::JsonRpcError(error) => ServiceError::McpError(error).into(),
            ClientInitializeError::ConnectionClosed(_) => Self::Closed,
            ClientInitializeError::TransportError { error, .. } => Self::of_transport(&error),
            other => Self::Other(other.to_string()),
        }
    }
}
