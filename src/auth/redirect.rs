//! The browser's half of a sign-in: waiting for the redirect to a loopback address.

use std::io;

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use url::Url;

/// Dropping this value closes the loopback port.
pub struct Redirect {
    listener: TcpListener,
    /// The page at which the user consents. The redirect must repeat its `state`.
    pub page: Url,
    arrived: watch::Sender<Option<Url>>,
}

impl Redirect {
    pub fn new(listener: TcpListener, page: Url) -> Self {
        Self { listener, page, arrived: watch::Sender::new(None) }
    }

    /// Accepts the address that the browser was redirected to. The user pastes this address when the browser
    /// runs on another machine and so cannot reach the loopback port.
    pub fn accept_address(&self, address: &str) -> Result<()> {
        let state =
            |url: &Url| url.query_pairs().find(|(name, _)| name == "state").map(|(_, it)| it.into_owned());
        let url = self
            .page
            .join(address.trim())
            .ok()
            .filter(|url| *url != self.page && state(url) == state(&self.page));
        self.arrived.send_replace(Some(url.context("that address does not belong to this sign-in")?));
        Ok(())
    }

    /// Waits for the redirect. Only the query of the returned address means anything.
    pub async fn arrival(&self) -> Url {
        let (mut arrived, mut visits) = (self.arrived.subscribe(), JoinSet::new());
        loop {
            if let Some(url) = arrived.borrow_and_update().clone() {
                return url;
            }
            tokio::select! {
                Ok((browser, _)) = self.listener.accept() => {
                    visits.spawn(serve_visit(browser));
                }
                // Browsers also ask for icons, so an address that is not the redirect is ignored.
                Some(Ok(Ok(address))) = visits.join_next() => {
                    let _ = self.accept_address(&address);
                }
                _ = arrived.changed() => {}
            }
        }
    }
}

/// Answers one HTTP request, and returns the requested address.
async fn serve_visit(mut browser: TcpStream) -> io::Result<String> {
    let mut lines = BufReader::new(&mut browser).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    browser.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\nYou can go back to rouse now.\n").await?;
    Ok(request.split(' ').nth(1).unwrap_or_default().to_owned())
}
