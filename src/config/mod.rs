//! The user's settings, and where rouse keeps things.

mod accounts;
mod duration;
mod frontmatter;
mod library;
pub mod paths;
mod preset;
mod providers;
mod skill;
pub mod stored;
mod template;
pub mod trust;

use std::{
    collections::BTreeMap,
    io,
    num::NonZeroUsize,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

pub use accounts::{Accounts, Tokens};
use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
pub use duration::Span;
use paths::StateDir;
pub use preset::Preset;
pub use providers::{Api, CHATGPT, CommandLine, Dialect, Provider, SERVER, WELL_KNOWN};
use serde::Deserialize;
pub use skill::Skill;
pub use template::Template;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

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
    pub editor: Editor,
    pub usage: Usage,
    pub local: Local,
    /// The directory that holds the file.
    #[serde(skip)]
    pub dir: PathBuf,
    /// The project, if it is trusted.
    #[serde(skip)]
    project: Option<PathBuf>,
    #[serde(skip)]
    home: Option<PathBuf>,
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
    #[serde(deserialize_with = "size")]
    pub log_limit: ByteSize,
    pub keep: Span,
    /// How many may run at once, in all projects together.
    pub max_live: NonZeroUsize,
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

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Editor {
    /// How long an edit waits for a language server's verdict. Zero asks for none.
    pub diagnostics_wait: Span,
}

impl Default for Editor {
    fn default() -> Self {
        Self { diagnostics_wait: Span::seconds(2) }
    }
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
            max_live: const { NonZeroUsize::new(256).unwrap() },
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
    /// The user's own settings. A missing file gives the defaults.
    pub fn load(env: &Environment) -> Result<Self> {
        Self::read(env, None)
    }

    /// With the project's laid over them, if it is trusted for good or `vouched` for this once.
    pub fn load_for(env: &Environment, project: &Path, vouched: bool) -> Result<Self> {
        let is_trusted = vouched || trust::is_trusted(&StateDir::locate(env)?, project)?;
        Self::read(env, is_trusted.then_some(project))
    }

    fn read(env: &Environment, project: Option<&Path>) -> Result<Self> {
        let own = project.map(|project| project.join(paths::PROJECT_DIR).join(paths::CONFIG_FILE));
        let (mut sources, mut config) = (Vec::new(), Self::default());
        // One layer at a time, so that a mistake is in the last one added.
        for file in [paths::config_file(env)?].into_iter().chain(own) {
            match text::read(&file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                read => sources.push(read.with_context(|| format!("cannot read {}", file.display()))?),
            }
            config = Self::parse(&sources).map_err(|(span, cause)| {
                let line = text::head(&sources[sources.len() - 1], span.start).matches('\n').count() + 1;
                anyhow!("{}:{line}: {cause}", file.display())
            })?;
        }
        let state = StateDir::locate(env)?;
        Ok(Self {
            dir: paths::config_dir(env)?,
            project: project.map(Path::to_owned),
            home: env.get("HOME").map(PathBuf::from),
            accounts: Accounts::load(&state)?,
            state,
            ..config
        })
    }

    fn parse(sources: &[String]) -> Result<Self, (Range<usize>, String)> {
        let placed =
            |error: toml::de::Error| (error.span().unwrap_or_default(), error.message().trim().to_owned());
        let mut merged = Spanned::new(0..0, DeTable::new());
        for source in sources {
            overlay(merged.get_mut(), DeTable::parse(source).map_err(placed)?.into_inner());
        }
        let config = Self::deserialize(Deserializer::from(merged)).map_err(placed)?;
        for name in config.providers.keys() {
            config.provider(name.get_ref()).map_err(|error| (name.span(), error.to_string()))?;
        }
        if let Some(model) = &config.model {
            config.split_model(model.get_ref()).map_err(|error| (model.span(), error.to_string()))?;
        }
        Ok(config)
    }

    /// A line for each skill, prompt and preset that cannot be used.
    pub fn broken_files(&self) -> Vec<String> {
        let skills = Skill::all(self).into_iter().filter_map(Result::err);
        let templates = Template::all(self).into_iter().filter_map(Result::err);
        let presets = Preset::all(self).into_iter().filter_map(Result::err);
        skills.chain(templates).chain(presets).map(|error| format!("Skipped {error:#}")).collect()
    }

    pub fn model(&self) -> Option<&str> {
        self.model.as_ref().map(|model| model.get_ref().as_str())
    }

    pub fn file(&self) -> PathBuf {
        self.dir.join(paths::CONFIG_FILE)
    }
}

/// The library's own complaint is "expected parsable string".
fn size<'de, D: serde::Deserializer<'de>>(written: D) -> Result<ByteSize, D::Error> {
    let complaint = |_| serde::de::Error::custom("not a size: give bytes, or text such as \"2 GiB\"");
    ByteSize::deserialize(written).map_err(complaint)
}

fn overlay<'a>(base: &mut DeTable<'a>, over: DeTable<'a>) {
    for (key, value) in over {
        let span = value.span();
        match (base.get_mut(&key).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(below)), DeValue::Table(above)) => overlay(below, above),
            (_, value) => drop(base.insert(key, Spanned::new(span, value))),
        }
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
            ("[jobs]\nlog_limit = 'lots'", "'lots'", "\"2 GiB\""),
            ("[agents]\nparallel = 0", "0", "nonzero"),
        ] {
            let (span, error) = Config::parse(&[source.into()]).unwrap_err();
            assert_eq!(&source[span], place);
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn reaping_can_be_turned_off() {
        assert_eq!(Config::parse(&["agents.reap_after = 'off'".into()]).unwrap().agents.reap_after, None);
    }
}
