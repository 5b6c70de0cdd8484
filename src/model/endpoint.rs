//! From `provider/model` and an environment to somewhere a request can go.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, bail, ensure};

use super::catalog::{self, Facts, Prices};
use crate::{
    config::{Config, Dialect, Provider, WELL_KNOWN},
    protocol::{Environment, Thinking},
    text,
};

const DEFAULT_OUTPUT: u64 = 32_000;
/// Providers count the output limit against rate limits and the context window, used or not.
const LARGEST_DEFAULT_OUTPUT: u64 = 64_000;
/// Long enough to unlock a password manager.
const KEY_COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// A small model that is good at tool calls, and the size of its download.
pub const SUGGESTED_LOCAL: (&str, &str) = ("unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M", "2.5 GB");

#[derive(Clone)]
pub struct Model {
    /// `provider/model`.
    pub name: String,
    /// What the provider calls it.
    pub id: String,
    pub provider: Provider,
    pub(super) facts: Option<&'static Facts>,
}

/// A model and the means to reach it.
pub struct Endpoint {
    pub model: Model,
    pub key: Option<String>,
    pub(super) idle_timeout: Duration,
}

/// The configured model, else the one last picked, else that of the first provider with a key.
pub fn default_model(config: &Config, env: &Environment) -> Result<String> {
    if let Some(model) = config.model() {
        return Ok(model.to_owned());
    }
    let usable = |name: &&String| Model::find(config, name).is_ok_and(|model| model.check_key(env).is_ok());
    if let Some(model) = config.accounts.model.as_ref().filter(usable) {
        return Ok(model.clone());
    }
    let hosted = || WELL_KNOWN.iter().filter_map(|known| Some((known, known.default_model?)));
    for (known, model) in hosted() {
        let model = Model::find(config, &format!("{}/{model}", known.name))?;
        if model.check_key(env).is_ok() {
            return Ok(model.name);
        }
    }
    let variables: Vec<_> = hosted().filter_map(|(known, _)| known.key_variable).collect();
    bail!(
        "no model is available. Run `rouse login`; or set one of {}; or name a model in {}, such as model = \"ollama/qwen3\"",
        variables.join(", "),
        config.file().display()
    )
}

impl Model {
    pub fn find(config: &Config, name: &str) -> Result<Self> {
        let (provider, id) = config.split_model(name)?;
        Ok(Self { name: name.to_owned(), id: id.to_owned(), provider, facts: catalog::facts(id) })
    }

    /// Fails if it is plain already that no request could be authorised.
    pub fn check_key(&self, env: &Environment) -> Result<()> {
        let Provider { name, needs_key, key_command, key_variable, stored_key, .. } = &self.provider;
        let in_environment = key_variable.as_ref().is_some_and(|variable| env.get(variable).is_some());
        let or_set = key_variable.as_ref().map(|variable| format!("set {variable}, or ")).unwrap_or_default();
        let has_key = in_environment || key_command.is_some() || stored_key.is_some();
        ensure!(has_key || !needs_key, "{} needs credentials: {or_set}run `rouse login {name}`", self.name);
        Ok(())
    }

    pub fn is_local_file(&self) -> bool {
        self.provider.dialect == Dialect::Local && self.id.to_lowercase().ends_with(".gguf")
    }

    /// `None` where tokens are not paid for one by one.
    pub(super) fn prices(&self) -> Option<&'static Prices> {
        let is_prepaid = matches!(self.provider.dialect, Dialect::ChatGpt | Dialect::Local);
        self.facts.filter(|_| !is_prepaid).map(|facts| &facts.cost)
    }

    pub fn context_window(&self) -> Option<u64> {
        self.provider.context_window.or(self.facts.map(|facts| facts.context))
    }

    /// The chosen level, else medium for a model known to think. Other models are told nothing.
    pub fn thinking(&self, chosen: Option<Thinking>) -> Option<Thinking> {
        match self.facts {
            Some(facts) => facts.reasoning.then_some(chosen.unwrap_or(Thinking::Medium)),
            None => chosen,
        }
    }

    /// The output limit, if there is a reason to name one.
    pub(super) fn max_output(&self) -> Option<u64> {
        self.provider.max_output.or(self.facts.map(|facts| facts.output.min(LARGEST_DEFAULT_OUTPUT)))
    }

    /// The output limit for an API that insists on one.
    pub(super) fn required_max_output(&self) -> u64 {
        let half_the_window = self.context_window().map_or(u64::MAX, |window| window / 2);
        self.max_output().unwrap_or(DEFAULT_OUTPUT.min(half_the_window))
    }
}

impl Endpoint {
    /// `rejected` is a token that the provider has just turned down.
    pub async fn open(
        model: Model,
        config: &Config,
        env: &Environment,
        rejected: Option<&str>,
    ) -> Result<Self> {
        model.check_key(env)?;
        let (provider, stored) = (&model.provider, model.provider.stored_key.clone());
        let key = match &provider.key_command {
            _ if provider.dialect == Dialect::ChatGpt => {
                Some(super::chatgpt::access_token(config, rejected).await?)
            }
            Some(command) => Some(
                run_key_command(command, env)
                    .await
                    .with_context(|| format!("api_key_command of provider `{}`", provider.name))?,
            ),
            None => {
                provider.key_variable.as_ref().and_then(|name| env.get(name)).map(|key| key.trim().to_owned())
            }
        };
        Ok(Self { model, key: key.or(stored), idle_timeout: config.requests.idle_timeout.0 })
    }
}

async fn run_key_command(words: &[String], env: &Environment) -> Result<String> {
    let (program, arguments) = words.split_first().context("it is empty")?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).env_clear().envs(env.iter()).stdin(Stdio::null()).kill_on_drop(true);
    let output =
        tokio::time::timeout(KEY_COMMAND_TIMEOUT, command.output()).await.context("it timed out")??;
    ensure!(output.status.success(), "{}: {}", output.status, text::decode(&output.stderr).trim());
    let printed = text::decode(&output.stdout);
    Ok(printed.split_whitespace().next().context("it printed no key")?.to_owned())
}
