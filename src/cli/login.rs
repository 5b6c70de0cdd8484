//! `rouse login` and `rouse logout`.

use std::{
    io::{self, BufRead, IsTerminal},
    process::{ExitCode, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

use super::{remark, setup};
use crate::{
    config::{Accounts, CHATGPT, Config, WELL_KNOWN},
    model::{chatgpt::SignIn, listing},
    protocol::Environment,
};

const USUAL_PORT: u16 = 1455;

pub async fn login(provider: Option<String>) -> Result<ExitCode> {
    let config = Config::load(&Environment::current())?;
    match provider.as_deref() {
        None => setup::offer(&config).await?,
        Some(CHATGPT) => chatgpt(&config).await?,
        Some(provider) => key(&config, provider).await?,
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn logout(provider: Option<String>) -> Result<ExitCode> {
    let state = Config::load(&Environment::current())?.state;
    let forgotten = Accounts::change(&state, |accounts| {
        let is_meant = |name: &str| provider.as_deref().is_none_or(|provider| provider == name);
        let mut forgotten: Vec<String> =
            accounts.keys.extract_if(.., |name, _| is_meant(name)).map(|(name, _)| name).collect();
        forgotten.extend(accounts.chatgpt.take_if(|_| is_meant(CHATGPT)).map(|_| CHATGPT.to_owned()));
        forgotten
    });
    match forgotten.await?.join(", ") {
        none if none.is_empty() => remark("No such credentials were stored."),
        names => remark(&format!("Forgot the credentials for {names}.")),
    }
    Ok(ExitCode::SUCCESS)
}

/// Takes the key from the keyboard, unseen, or else from standard input.
async fn key(config: &Config, provider: &str) -> Result<()> {
    config.provider(provider)?;
    let key = match io::stdin().is_terminal() {
        true => rpassword::prompt_password(format!("API key for {provider}: "))?,
        false => io::read_to_string(io::stdin())?,
    };
    save_key(config, provider, &key).await
}

pub async fn save_key(config: &Config, provider: &str, key: &str) -> Result<()> {
    let key = key.trim().to_owned();
    ensure!(!key.is_empty() && !key.contains(char::is_whitespace), "that is not a key");
    let usual = WELL_KNOWN.iter().find(|known| known.name == provider).and_then(|known| known.default_model);
    Accounts::change(&config.state, |accounts| {
        accounts.keys.insert(provider.to_owned(), key);
        accounts.model = usual.map(|model| format!("{provider}/{model}")).or(accounts.model.take());
    })
    .await?;
    remark(&format!("Saved the key for {provider}."));
    Ok(())
}

pub async fn chatgpt(config: &Config) -> Result<()> {
    let listener = match TcpListener::bind(("127.0.0.1", USUAL_PORT)).await {
        Err(_) => TcpListener::bind(("127.0.0.1", 0)).await?,
        Ok(listener) => listener,
    };
    let sign_in = SignIn::new(config, listener.local_addr()?.port());
    let url = sign_in.url(&config.state).await?;
    remark(&format!(
        "Open this page to sign in:\n\n{url}\n\nIf the browser is on another machine, paste the address that it ends up at:"
    ));
    open_browser(url.as_str());

    let (sender, mut addresses) = mpsc::unbounded_channel();
    let pasted = sender.clone();
    std::thread::spawn(move || read_pasted(&pasted));
    let callback = loop {
        tokio::select! {
            Ok((browser, _)) = listener.accept() => drop(tokio::spawn(greet(browser, sender.clone()))),
            Some(address) = addresses.recv() => match sign_in.callback(&address) {
                Some(callback) => break callback,
                None => remark("That address does not belong to this sign-in; still waiting."),
            },
        }
    };
    drop(addresses);
    let tokens = sign_in.finish(&callback).await?;
    Accounts::change(&config.state, |accounts| accounts.chatgpt = Some(tokens)).await?;

    // Plans differ in their models, so the usual one is taken only if this plan has it.
    let env = Environment::current();
    let offered = listing::own_list(CHATGPT, &Config::load(&env)?, &env).await.unwrap_or_default();
    let usual = WELL_KNOWN.iter().find(|known| known.name == CHATGPT).and_then(|known| known.default_model);
    let usual = format!("{CHATGPT}/{}", usual.context("ChatGPT has a default model")?);
    let model = offered
        .iter()
        .find(|offer| offer.model == usual)
        .or(offered.first())
        .map_or(usual.clone(), |offer| offer.model.clone());
    remark(&format!("Signed in. The model is {model}."));
    Accounts::change(&config.state, |accounts| accounts.model = Some(model)).await
}

/// Reads only when there is input, so that it is not left waiting for keys meant for what follows.
fn read_pasted(addresses: &mpsc::UnboundedSender<String>) -> Option<()> {
    let (keyboard, briefly) = (io::stdin(), Timespec { tv_sec: 0, tv_nsec: 100_000_000 });
    while !addresses.is_closed() {
        if poll(&mut [PollFd::new(&keyboard, PollFlags::IN)], Some(&briefly)).unwrap_or(0) > 0
            && !addresses.is_closed()
        {
            addresses.send(keyboard.lock().lines().next()?.ok()?).ok()?;
        }
    }
    None
}

/// Over SSH there is no browser to open, and the printed address serves.
fn open_browser(url: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let has_screen = cfg!(target_os = "macos")
        || ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    if let Some(browser) = std::env::var_os("BROWSER").or(has_screen.then(|| usual.into())) {
        let _ = tokio::process::Command::new(browser)
            .arg(url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}

async fn greet(mut browser: TcpStream, addresses: mpsc::UnboundedSender<String>) -> io::Result<()> {
    let mut lines = BufReader::new(&mut browser).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    browser.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\nYou can go back to rouse now.\n").await?;
    if let Some(address) = request.split(' ').nth(1).filter(|address| address.starts_with("/auth/callback")) {
        let _ = addresses.send(address.to_owned());
    }
    Ok(())
}
