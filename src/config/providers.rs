//! The services that serve models: the well-known ones, and the user's `[providers.*]` tables.

use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use super::Config;

/// The provider that uses a ChatGPT plan.
pub const CHATGPT: &str = "chatgpt";
/// The provider for the local server that the user picked.
pub const SERVER: &str = "server";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

/// Whose reading of its API a provider follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Plain,
    OpenAi,
    OpenRouter,
    DeepSeek,
    Gemini,
    /// llama.cpp and vLLM, where thinking is a switch of the chat template.
    Template,
    /// A llama-server that rouse runs itself.
    Local,
    /// OpenAI, paid for by a plan.
    ChatGpt,
}

/// A provider, with the user's table laid over what is well known about it.
#[derive(Clone)]
pub struct Provider {
    pub name: String,
    pub api: Api,
    pub dialect: Dialect,
    pub base_url: String,
    pub key_variable: Option<String>,
    pub key_command: Option<Vec<String>>,
    /// From `rouse login`. For a ChatGPT plan, it may need refreshing.
    pub stored_key: Option<String>,
    pub needs_key: bool,
    pub context_window: Option<u64>,
    pub max_output: Option<u64>,
}

pub struct WellKnown {
    pub name: &'static str,
    api: Api,
    dialect: Dialect,
    base_url: &'static str,
    pub key_variable: Option<&'static str>,
    /// Absent for local servers, which may also go without a key.
    pub default_model: Option<&'static str>,
}

/// In the order in which a default is looked for.
pub const WELL_KNOWN: &[WellKnown] = &[
    WellKnown {
        name: "anthropic",
        api: Api::Messages,
        dialect: Dialect::Plain,
        base_url: "https://api.anthropic.com/v1",
        key_variable: Some("ANTHROPIC_API_KEY"),
        default_model: Some("claude-sonnet-5-5"),
    },
    WellKnown {
        name: "openai",
        api: Api::Responses,
        dialect: Dialect::OpenAi,
        base_url: "https://api.openai.com/v1",
        key_variable: Some("OPENAI_API_KEY"),
        default_model: Some("gpt-6.2-sol"),
    },
    WellKnown {
        name: "openrouter",
        api: Api::Chat,
        dialect: Dialect::OpenRouter,
        base_url: "https://openrouter.ai/api/v1",
        key_variable: Some("OPENROUTER_API_KEY"),
        default_model: Some("anthropic/claude-sonnet-5.5"),
    },
    WellKnown {
        name: "deepseek",
        api: Api::Chat,
        dialect: Dialect::DeepSeek,
        base_url: "https://api.deepseek.com",
        key_variable: Some("DEEPSEEK_API_KEY"),
        default_model: Some("deepseek-v4-pro"),
    },
    WellKnown {
        name: "gemini",
        api: Api::Chat,
        dialect: Dialect::Gemini,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable: Some("GEMINI_API_KEY"),
        default_model: Some("gemini-4-argon"),
    },
    WellKnown {
        name: CHATGPT,
        api: Api::Responses,
        dialect: Dialect::ChatGpt,
        base_url: "https://api.openai.com/v1",
        key_variable: None,
        default_model: Some("gpt-6.2-sol"),
    },
    WellKnown {
        name: "local",
        api: Api::Chat,
        dialect: Dialect::Local,
        base_url: "",
        key_variable: None,
        default_model: None,
    },
    WellKnown {
        name: SERVER,
        api: Api::Chat,
        dialect: Dialect::Plain,
        base_url: "http://localhost:11434/v1",
        key_variable: None,
        default_model: None,
    },
    WellKnown {
        name: "ollama",
        api: Api::Chat,
        dialect: Dialect::Plain,
        base_url: "http://localhost:11434/v1",
        key_variable: None,
        default_model: None,
    },
    WellKnown {
        name: "llamacpp",
        api: Api::Chat,
        dialect: Dialect::Template,
        base_url: "http://127.0.0.1:9931/v1",
        key_variable: Some("LLAMA_API_KEY"),
        default_model: None,
    },
    WellKnown {
        name: "vllm",
        api: Api::Chat,
        dialect: Dialect::Template,
        base_url: "http://localhost:8000/v1",
        key_variable: Some("VLLM_API_KEY"),
        default_model: None,
    },
];

/// One `[providers.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    api: Option<Api>,
    #[serde(deserialize_with = "http_url")]
    base_url: Option<String>,
    /// Where `chatgpt` signs in.
    #[serde(deserialize_with = "http_url")]
    auth_url: Option<String>,
    api_key_env: Option<String>,
    api_key_command: Option<CommandLine>,
    context_window: Option<u64>,
    max_output: Option<u64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a shell line, or a list of a program and its arguments")]
pub enum CommandLine {
    Shell(String),
    Words(Vec<String>),
}

impl Config {
    pub fn provider(&self, name: &str) -> Result<Provider> {
        let known = WELL_KNOWN.iter().find(|known| known.name == name);
        let table =
            self.providers.get(name).cloned().or(known.map(|_| Table::default())).with_context(|| {
                format!("there is no provider named `{name}`; there are {}", self.provider_names().join(", "))
            })?;
        let base_url = table
            .base_url
            .or(self.accounts.server.clone().filter(|_| name == SERVER))
            .or(known.map(|known| known.base_url.to_owned()));
        Ok(Provider {
            name: name.to_owned(),
            api: table.api.or(known.map(|known| known.api)).unwrap_or(Api::Chat),
            dialect: known.map_or(Dialect::Plain, |known| known.dialect),
            base_url: base_url.with_context(|| format!("provider `{name}` needs `base_url`"))?,
            needs_key: known.is_some_and(|known| known.default_model.is_some()),
            stored_key: match name {
                CHATGPT => self.accounts.chatgpt.as_ref().map(|tokens| tokens.access.clone()),
                _ => self.accounts.keys.get(name).cloned(),
            },
            key_variable: table.api_key_env.or(known.and_then(|known| known.key_variable).map(str::to_owned)),
            key_command: table.api_key_command.map(|command| match command {
                CommandLine::Shell(line) => vec!["sh".into(), "-c".into(), line],
                CommandLine::Words(words) => words,
            }),
            context_window: table.context_window.or((name == "local").then_some(self.local.context_window)),
            max_output: table.max_output,
        })
    }

    /// The provider and the model's own id in `provider/model`.
    pub fn split_model<'a>(&self, model: &'a str) -> Result<(Provider, &'a str)> {
        let (provider, id) = (model.split_once('/').filter(|(_, id)| !id.is_empty()))
            .with_context(|| format!("write the model `{model}` as provider/model"))?;
        Ok((self.provider(provider)?, id))
    }

    pub fn has_table(&self, provider: &str) -> bool {
        self.providers.contains_key(provider) || (provider == SERVER && self.accounts.server.is_some())
    }

    pub fn chatgpt_issuer(&self) -> String {
        let configured = self.providers.get(CHATGPT).and_then(|table| table.auth_url.clone());
        configured.unwrap_or_else(|| "https://auth.openai.com".into())
    }

    pub fn provider_names(&self) -> Vec<&str> {
        let known =
            WELL_KNOWN.iter().map(|known| known.name).filter(|name| !self.providers.contains_key(*name));
        self.providers.keys().map(|name| name.get_ref().as_str()).chain(known).collect()
    }

    /// Every variable that may hold a provider's key.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let configured = self.providers.values().filter_map(|table| table.api_key_env.as_deref());
        WELL_KNOWN.iter().filter_map(|known| known.key_variable).chain(configured)
    }
}

fn http_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let url = Url::parse(&String::deserialize(deserializer)?).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| D::Error::custom("expected a URL that starts with http:// or https://"))?;
    Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
}
