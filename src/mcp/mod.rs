//! Talking to MCP servers. Only `client` knows the protocol's library; the rest deals in JSON.

mod catalog;
mod client;
mod code;
mod contents;
mod form;
mod launch;
mod search;
mod servers;
mod session;
mod target;

use async_trait::async_trait;
pub use catalog::Catalog;
pub use client::{NeedsSignIn, SignIn, check_takes_sign_in, sign_out};
pub use contents::{Blob, Contents};
pub use launch::Launch;
pub use search::search;
pub use servers::{Servers, Status};
pub use session::Session;
pub use target::Target;

use crate::{
    config::Config,
    rpc::{Answer, Question},
    secrets,
};

/// What a server could repeat of its entry or its sign-in, each with a description of where it comes from. Call this
/// after the server has answered, since the request may have refreshed a token.
pub fn keys(config: &Config) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for server in config.mcp.usable() {
        let source = format!("a key of the MCP server {}", server.name);
        let keys = [secrets::in_transport(&server.transport), client::stored_secrets(server, &config.state)];
        found.extend(keys.into_iter().flatten().map(|key| (key, source.clone())));
    }
    found
}

/// Whoever waits for a request's result.
#[async_trait]
pub trait Attendant: Send + Sync {
    fn progress(&self, _line: String) {}

    /// `None` if nobody is there to answer.
    async fn ask(&self, _question: Question) -> Option<Answer> {
        None
    }
}

/// The attendant of a request that no person watches.
struct Nobody;

impl Attendant for Nobody {}
