//! The HTTP clients that every request shares.

use std::{sync::OnceLock, time::Duration};

use reqwest::{Client, redirect};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// The client for `url`. Plain HTTP uses a client without root certificates, because loading the system's
/// certificates is slow.
pub fn client(url: &str) -> reqwest::Result<&'static Client> {
    static SECURE: OnceLock<Client> = OnceLock::new();
    static PLAIN: OnceLock<Client> = OnceLock::new();
    let secure = url.starts_with("https:");
    let cell = if secure { &SECURE } else { &PLAIN };
    if let Some(client) = cell.get() {
        return Ok(client);
    }
    let builder = Client::builder()
        .user_agent(concat!("rouse/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect would carry the API key to another host.
        .redirect(redirect::Policy::none());
    let client = if secure { builder } else { builder.tls_certs_only([]) }.build()?;
    Ok(cell.get_or_init(|| client))
}
