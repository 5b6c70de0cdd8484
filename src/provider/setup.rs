//! Setting up a model: the steps that the command line and Neovim both offer. Each step saves its result.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use url::Url;

use super::{Access, AgentEnv, CHATGPT, Provider, SERVER, listing};
use crate::{
    auth::{Accounts, BrowserSignIn},
    config::{Thinking, paths},
    rpc::{LabelledWay, Offer, Picked, SetupChoices, SetupWay},
};

/// A small model that is good at tool calls, and the size of its download.
const SUGGESTED_LOCAL: (&str, &str) = ("unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M", "2.5 GB");

/// What a client offers a user who has no model yet.
pub fn choices(env: &AgentEnv) -> Result<SetupChoices> {
    let ways = [
        (SetupWay::SignIn, "Sign in with ChatGPT"),
        (SetupWay::Key, "Enter an API key"),
        (SetupWay::Server, "Use a local server"),
        (SetupWay::Local, "Run a local model"),
    ];
    let keyed = env.providers.all().iter().filter(|provider| provider.access == Access::Key);
    Ok(SetupChoices {
        ways: ways.map(|(way, label)| LabelledWay { way, label: label.to_owned() }).into(),
        key_providers: keyed.map(|provider| provider.name.clone()).collect(),
        server: env.providers.get(SERVER)?.base_url.clone(),
        local_model: SUGGESTED_LOCAL.0.to_owned(),
        local_size: SUGGESTED_LOCAL.1.to_owned(),
    })
}

/// Sets the default model and thinking level for new conversations. A model's file is relative to `cwd`.
pub async fn pick(
    env: &AgentEnv,
    cwd: &Path,
    model: Option<&str>,
    thinking: Option<Thinking>,
) -> Result<Picked> {
    let model = model.map(|name| absolute_name(env, cwd, name)).transpose()?;
    let is_overridden = model.is_some() && env.config.model.is_some() && model != env.config.model;
    let warning = is_overridden.then(|| {
        format!("`model` in {} still comes first for new conversations.", env.config.file().display())
    });
    Accounts::change(&env.config.state, |accounts| {
        accounts.model = model.clone().or(accounts.model.take());
        accounts.thinking = thinking.or(accounts.thinking);
    })
    .await?;
    Ok(Picked { model, thinking, warning })
}

/// Picks a GGUF file or a Hugging Face repository, for the host to serve with llama-server.
pub async fn pick_local(env: &AgentEnv, cwd: &Path, source: &str) -> Result<Picked> {
    pick(env, cwd, Some(&format!("local/{source}")), None).await
}

/// Makes the path in a local model's name absolute, so that the name works in any directory.
fn absolute_name(env: &AgentEnv, cwd: &Path, name: &str) -> Result<String> {
    let model = env.usable_model(name)?;
    if !model.is_local_file() {
        return Ok(model.name);
    }
    let file = paths::expand(&model.id, cwd, &env.variables);
    ensure!(file.is_file(), "there is no file {}", file.display());
    Ok(format!("{}/{}", model.provider.name, file.display()))
}

/// Stores a provider's API key, and picks the provider's default model.
pub async fn save_key(env: &AgentEnv, provider: &str, key: &str) -> Result<()> {
    let (model, key) = (env.providers.get(provider)?.default_model(), key.trim().to_owned());
    ensure!(!key.is_empty() && !key.contains(char::is_whitespace), "that is not a key");
    Accounts::change(&env.config.state, |accounts| {
        accounts.keys.insert(provider.to_owned(), key);
        accounts.model = model.or(accounts.model.take());
    })
    .await
}

/// Makes the server at `address` the provider named `server`, and returns the server's models. Fails if
/// the server lists no model.
pub async fn use_server(env: &AgentEnv, address: &str) -> Result<Vec<Offer>> {
    let scheme = if address.contains("://") { "" } else { "http://" };
    let mut url = Url::parse(&format!("{scheme}{address}"))
        .with_context(|| format!("`{address}` is not an address"))?;
    if url.path() == "/" {
        url.set_path("v1");
    }
    let base_url = url.as_str().trim_end_matches('/').to_owned();
    let provider = Provider { base_url: base_url.clone(), ..env.providers.get(SERVER)?.clone() };
    let offers = listing::own_list(&provider, env).await.with_context(|| base_url.clone())?;
    ensure!(!offers.is_empty(), "{base_url} has no models");
    Accounts::change(&env.config.state, |accounts| accounts.server = Some(base_url)).await?;
    Ok(offers)
}

/// Starts a ChatGPT sign-in. The user has to open the returned `url`.
pub async fn begin_sign_in(env: &AgentEnv) -> Result<BrowserSignIn> {
    BrowserSignIn::begin(env.providers.get(CHATGPT)?.auth_url.clone(), &env.config.state).await
}

/// Waits for the user to sign in, stores the tokens, and picks and returns a model of the user's plan.
pub async fn finish_sign_in(env: &AgentEnv, sign_in: &BrowserSignIn) -> Result<String> {
    let tokens = sign_in.finish().await?;
    Accounts::change(&env.config.state, |accounts| accounts.chatgpt = Some(tokens)).await?;
    let env = AgentEnv::load(env.variables.clone(), None)?;
    let provider = env.providers.get(CHATGPT)?;
    // Plans differ in their models, so the provider's default is taken only if this plan offers it.
    let default = provider.default_model().context("ChatGPT has no default model")?;
    let offered = listing::own_list(provider, &env).await.unwrap_or_default();
    let offer = offered.iter().find(|offer| offer.model == default).or(offered.first());
    let model = offer.map_or(default, |offer| offer.model.clone());
    Accounts::change(&env.config.state, |accounts| accounts.model = Some(model.clone())).await?;
    Ok(model)
}
