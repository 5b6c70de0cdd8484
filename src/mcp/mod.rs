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

use crate::rpc::{Answer, Question};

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
