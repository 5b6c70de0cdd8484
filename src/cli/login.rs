//! `rouse login` and `rouse logout`.

use std::{
    io,
    io::{BufRead, IsTerminal},
    process::ExitCode,
    sync::{Arc, Weak},
};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{launch, print_stderr};
use crate::{
    auth::{Accounts, Redirect, Tokens, chatgpt::Issuer},
    config::{Environment, paths::StateDir},
    provider::{Access, AgentEnv, CHATGPT, setup},
};

pub async fn login(provider: &str, anew: bool) -> Result<ExitCode> {
    ensure!(!launch::is_in_job()?, "an agent's job cannot log in");
    let env = AgentEnv::load(Environment::current(), None)?;
    let signs_in = env.providers.get(provider)?.access == Access::SignIn;
    ensure!(signs_in || !anew, "--new is only for `rouse login {CHATGPT}`");
    if signs_in {
        sign_in(&env, anew).await?;
    } else if io::stdin().is_terminal() {
        type_key(&env, provider).await?;
    } else {
        save_key(&env, provider, &io::read_to_string(io::stdin())?).await?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn logout(provider: Option<String>) -> Result<ExitCode> {
    ensure!(!launch::is_in_job()?, "an agent's job cannot log out");
    // The lock is held throughout, so that no agent refreshes the token that is being revoked.
    let mut locked = Accounts::lock(&StateDir::locate(&Environment::current())?).await?;
    let (accounts, is_meant) =
        (&mut locked.accounts, |name: &str| provider.as_deref().is_none_or(|meant| meant == name));
    let mut forgotten: Vec<String> =
        accounts.keys.extract_if(.., |name, _| is_meant(name)).map(|(name, _)| name).collect();
    if let Some(tokens) = accounts.chatgpt.take_if(|_| is_meant(CHATGPT)) {
        if let Err(error) = revoke(&tokens).await {
            print_stderr(&format!(
                "OpenAI has not confirmed that the session is over: {error:#}. You can disconnect rouse in \
                 ChatGPT's settings."
            ));
        }
        accounts.registration.get_or_insert(tokens.client_id);
        forgotten.push(CHATGPT.to_owned());
    }
    locked.save()?;
    if forgotten.is_empty() {
        print_stderr("No such credentials were stored.");
    } else {
        print_stderr(&format!("Forgot the credentials for {}.", forgotten.join(", ")));
    }
    Ok(ExitCode::SUCCESS)
}

async fn revoke(tokens: &Tokens) -> Result<()> {
    let env = AgentEnv::load(Environment::current(), None)?;
    Issuer::new(env.providers.get(CHATGPT)?.auth_url.clone(), &env.variables)?.revoke(tokens).await
}

/// Reads a key from the keyboard without showing it, and stores it.
pub async fn type_key(env: &AgentEnv, provider: &str) -> Result<()> {
    save_key(env, provider, &rpassword::prompt_password(format!("API key for {provider}: "))?).await
}

async fn save_key(env: &AgentEnv, provider: &str, key: &str) -> Result<()> {
    setup::save_key(env, provider, key).await?;
    print_stderr(&format!("Saved the key for {provider}."));
    Ok(())
}

pub async fn sign_in(env: &AgentEnv, anew: bool) -> Result<()> {
    let sign_in = setup::begin_sign_in(env, anew).await?;
    send_to_browser(&sign_in.redirect);
    let model = setup::finish_sign_in(env, &sign_in).await?;
    print_stderr(&format!("Signed in. The model is {model}."));
    Ok(())
}

pub fn send_to_browser(redirect: &Arc<Redirect>) {
    let url = redirect.page.to_string();
    print_stderr(&format!(
        "Open this page to sign in:\n\n{url}\n\nIf the browser is on another machine, paste the address that it ends up at:"
    ));
    // Opening a browser fails over SSH, where the user opens the printed address instead.
    let _ = open::that_detached(url);
    let pasting = Arc::downgrade(redirect);
    std::thread::spawn(move || read_pasted_addresses(&pasting));
}

/// Passes pasted addresses to the sign-in until it ends. Input is polled before each read, because a blocked
/// read would outlast the sign-in and swallow the answer to the next prompt.
fn read_pasted_addresses(sign_in: &Weak<Redirect>) -> Option<()> {
    let (keyboard, briefly) = (io::stdin(), Timespec { tv_sec: 0, tv_nsec: 100_000_000 });
    loop {
        let has_input = poll(&mut [PollFd::new(&keyboard, PollFlags::IN)], Some(&briefly)).unwrap_or(0) > 0;
        let sign_in = sign_in.upgrade()?;
        if has_input && let Err(error) = sign_in.accept_address(&keyboard.lock().lines().next()?.ok()?) {
            print_stderr(&format!("Still waiting: {error}."));
        }
    }
}
