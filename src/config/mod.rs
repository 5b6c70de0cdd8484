//! The user's settings, and where rouse keeps things.

mod accounts;
mod duration;
mod frontmatter;
pub mod paths;
mod preset;
mod providers;

use std::{collections::BTreeMap, io, num::NonZeroUsize, ops::Range, path::PathBuf, time::Duration};

pub use accounts::{Accounts, Tokens};
use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
pub use duration::Span;
use paths::StateDir;
pub use preset::Preset;
pub use providers::{Api, CHATGPT, Dialect, Provider, SERVER, WELL_KNOWN};
use serde::Deserialize;
use toml::Spanned;

use crate::{
    protocol::{Approval, Environment, Thinking},
    text,
};

/// `config.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    model: Option<Spanned<String>>,
    pub thinking: Option<Thinking>,
    pub approval: Approval,
    providers: BTreeMap<Spanned<String>, providers::Table>,
    pub requests: Requests,
    pub jobs: Jobs,
    pub agents: Agents,
    pub usage: Usage,
    pub local: Local,
    /// The directory that holds the file.
    #[serde(skip)]
    pub dir: PathBuf,
    #[serde(skip)]
    pub state: StateDir,
    #[serde(skip)]
    pub accounts: Accounts,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    pub codex: bool,
    pub codex_command: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Local {
    /// The program, and arguments that follow rouse's own.
    pub command: Vec<String>,
    pub context_window: u64,
    pub stop_after: Span,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Requests {
    pub retries: u32,
    /// How long a stream may stay silent.
    pub idle_timeout: Span,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jobs {
    pub inline: Span,
    /// How long a job sits at a prompt before its agent is told.
    pub prompt_after: Span,
    pub log_limit: ByteSize,
    pub keep: Span,
    /// Variables that jobs inherit although they would be withheld.
    pub pass_env: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agents {
    pub per_call: NonZeroUsize,
    pub parallel: NonZeroUsize,
    pub max_live: NonZeroUsize,
    #[serde(deserialize_with = "duration::or_off")]
    pub reap_after: Option<Duration>,
}

impl Default for Usage {
    fn default() -> Self {
        Self { codex: true, codex_command: vec!["codex".into(), "app-server".into()] }
    }
}

impl Default for Local {
    fn default() -> Self {
        Self { command: vec!["llama-server".into()], context_window: 32_768, stop_after: Span::seconds(300) }
    }
}

impl Default for Requests {
    fn default() -> Self {
        Self { retries: 6, idle_timeout: Span::seconds(300) }
    }
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            inline: Span::seconds(10),
            prompt_after: Span::seconds(3),
            log_limit: ByteSize::gib(2),
            keep: Span::seconds(7 * 24 * 60 * 60),
            pass_env: Vec::new(),
        }
    }
}

impl Default for Agents {
    fn default() -> Self {
        Self {
            per_call: const { NonZeroUsize::new(8).unwrap() },
            parallel: const { NonZeroUsize::new(4).unwrap() },
            max_live: const { NonZeroUsize::new(32).unwrap() },
            reap_after: Some(Duration::from_secs(120)),
        }
    }
}

impl Config {
    /// Reads the file that `env` points to. A missing file gives the defaults.
    pub fn load(env: &Environment) -> Result<Self> {
        let file = paths::config_file(env)?;
        let source = match text::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("cannot read {}", file.display()))?,
        };
        let config = Self::parse(&source).map_err(|(span, cause)| {
            let line = text::head(&source, span.start).matches('\n').count() + 1;
            anyhow!("{}:{line}: {cause}", file.display())
        })?;
        let state = StateDir::locate(env)?;
        Ok(Self { dir: paths::config_dir(env)?, accounts: Accounts::load(&state)?, state, ..config })
    }

    fn parse(source: &str) -> Result<Self, (Range<usize>, String)> {
        let config: Self = toml::from_str(source)
            .map_err(|error| (error.span().unwrap_or_default(), error.message().trim().to_owned()))?;
        for name in config.providers.keys() {
            config.provider(name.get_ref()).map_err(|error| (name.span(), error.to_string()))?;
        }
        if let Some(model) = &config.model {
            config.split_model(model.get_ref()).map_err(|error| (model.span(), error.to_string()))?;
        }
        Ok(config)
    }

    pub fn model(&self) -> Option<&str> {
        self.model.as_ref().map(|model| model.get_ref().as_str())
    }

    pub fn file(&self) -> PathBuf {
        self.dir.join(paths::CONFIG_FILE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_name_their_place_and_cause() {
        for (source, place, cause) in [
            ("aproval = 'ask'", "aproval", "unknown field `aproval`"),
            ("approval = 'yes'", "'yes'", "expected one of `ask`, `edits`, `auto`"),
            ("model = 'sonnet'", "'sonnet'", "provider/model"),
            ("model = 'nope/x'", "'nope/x'", "no provider named `nope`"),
            ("[providers.mine]\napi = 'chat'", "mine", "needs `base_url`"),
            ("[providers.mine]\nbase_url = 'localhost:80'", "'localhost:80'", "http://"),
            ("[jobs]\ninline = 'soon'", "'soon'", "\"5m\""),
            ("[agents]\nparallel = 0", "0", "nonzero"),
        ] {
            let (span, error) = Config::parse(source).unwrap_err();
            assert_eq!(&source[span], place);
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn reaping_can_be_turned_off() {
        assert_eq!(Config::parse("agents.reap_after = 'off'").unwrap().agents.reap_after, None);
    }
}
