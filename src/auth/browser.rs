//! Signing in with ChatGPT through the user's browser.

use std::sync::Arc;

use anyhow::Result;
use tokio::net::TcpListener;

use super::{
    Accounts, Redirect, Tokens,
    chatgpt::{Issuer, SignIn},
};
use crate::config::{Environment, paths::StateDir};

const USUAL_PORT: u16 = 1455;

/// A sign-in that waits for the user.
pub struct BrowserSignIn {
    pub redirect: Arc<Redirect>,
    sign_in: SignIn,
}

impl BrowserSignIn {
    /// With `anew`, rouse registers again even if it has a client id.
    pub async fn begin(issuer: String, state: &StateDir, env: &Environment, anew: bool) -> Result<Self> {
        let listener = match TcpListener::bind(("127.0.0.1", USUAL_PORT)).await {
            Err(_) => TcpListener::bind(("127.0.0.1", 0)).await?,
            Ok(listener) => listener,
        };
        let client_id = Accounts::load(state)?.client_id().filter(|_| !anew).cloned();
        let sign_in = SignIn::new(Issuer::new(issuer, env)?, state, client_id, listener.local_addr()?.port());
        Ok(Self { redirect: Arc::new(Redirect::new(listener, sign_in.url().await?)), sign_in })
    }

    pub async fn finish(&self) -> Result<Tokens> {
        let callback = self.redirect.arrival().await.query_pairs().into_owned().collect();
        self.sign_in.finish(&callback).await
    }
}
