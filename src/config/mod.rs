//! The user's settings, and the paths of rouse's files.

mod budget;
mod dialect;
mod duration;
mod environment;
mod home;
mod interpolated;
mod mcp;
mod modes;
pub mod paths;
pub mod process;
mod providers;
pub mod repository;
mod sandbox;

use std::{
    collections::BTreeMap,
    io,
    num::NonZeroUsize,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
pub use budget::Budget;
use bytesize::ByteSize;
pub use dialect::{Api, Dialect, Feature};
pub use duration::HumanDuration;
pub use environment::{AGENT_VARIABLE, Environment};
pub use home::in_home;
pub use interpolated::Interpolated;
pub use mcp::{MCP_FILE, McpServer, McpServers, McpTransport, OAuthClient};
pub use modes::{Approval, Thinking, ThinkingChoice};
use paths::StateDir;
pub use providers::{Access, CommandLine, Header, Listing, ProviderTable, http_url};
use regex::Regex;
pub use sandbox::{HostPattern, canonical_host};
use serde::{Deserialize, de::IgnoredAny};
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use crate::text;

/// `config.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub approval: Approval,
    pub sandbox: sandbox::Sandbox,
    /// Lets models use their provider's own web search, which is paid for by the search.
    pub web_search: bool,
    pub providers: BTreeMap<String, ProviderTable>,
    /// A mirror of models.dev's list, for `rouse models --refresh`.
    #[serde(deserialize_with = "providers::plain_url")]
    pub catalog_url: Option<String>,
    /// Tells the user of an agent that no client attends.
    pub notify_command: Option<CommandLine>,
    pub requests: Requests,
    pub budget: Budget,
    pub jobs: Jobs,
    pub agents: Agents,
    pub worktree: Worktree,
    pub editor: Editor,
    pub usage: Usage,
    pub local: Local,
    /// The tables themselves are read file by file, into `mcp`.
    #[serde(rename = "mcp")]
    mcp_names: BTreeMap<String, IgnoredAny>,
    #[serde(skip)]
    pub mcp: McpServers,
    /// The directory that holds the user's `config.toml`.
    #[serde(skip)]
    pub dir: PathBuf,
    /// The project, if it is trusted.
    #[serde(skip)]
    pub project: Option<PathBuf>,
    #[serde(skip)]
    pub home: Option<PathBuf>,
    #[serde(skip)]
    pub state: StateDir,
    /// The path and text of each file that was read. A later file overrides an earlier file.
    #[serde(skip)]
    sources: Vec<(PathBuf, String)>,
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
    /// The server's program, and extra arguments to pass after the arguments that rouse sets.
    pub command: Vec<String>,
    pub context_window: u64,
    pub stop_after: HumanDuration,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Requests {
    pub retries: u32,
    /// How long a stream may stay silent.
    pub idle_timeout: HumanDuration,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jobs {
    /// How long a `bash` call waits for its command before the command continues in the background.
    pub inline: HumanDuration,
    /// How much of a command's output the model gets whole. Of more, it gets half as much, from the two ends.
    #[serde(deserialize_with = "size")]
    pub output: ByteSize,
    /// How long a job waits at a prompt before its agent is told.
    pub prompt_after: HumanDuration,
    #[serde(deserialize_with = "size")]
    pub log_limit: ByteSize,
    pub keep: HumanDuration,
    /// How many jobs may run at once, in all projects together.
    pub max_live: NonZeroUsize,
    /// Variables that jobs inherit although rouse normally withholds them, such as API keys.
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
    /// How long an edit waits for a language server's diagnostics. Zero turns the diagnostics off.
    pub diagnostics_wait: HumanDuration,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    /// A shell command that makes a new worktree ready to run the project.
    pub setup: String,
}

impl Default for Editor {
    fn default() -> Self {
        Self { diagnostics_wait: HumanDuration::seconds(2) }
    }
}

impl Default for Usage {
    fn default() -> Self {
        Self { codex: true, codex_command: vec!["codex".into(), "app-server".into()] }
    }
}

impl Default for Local {
    fn default() -> Self {
        Self {
            command: vec!["llama-server".into()],
            context_window: 32_768,
            stop_after: HumanDuration::seconds(300),
        }
    }
}

impl Default for Requests {
    fn default() -> Self {
        Self { retries: 8, idle_timeout: HumanDuration::seconds(300) }
    }
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            inline: HumanDuration::seconds(60),
            output: ByteSize::kib(24),
            prompt_after: HumanDuration::seconds(3),
            log_limit: ByteSize::gib(2),
            keep: HumanDuration::seconds(7 * 24 * 60 * 60),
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
    /// The user's settings, overridden by those of a trusted `project`. A missing file gives the defaults.
    pub fn load(env: &Environment, project: Option<&Path>) -> Result<Self> {
        let project_file = project.map(|project| project.join(paths::PROJECT_DIR).join(paths::CONFIG_FILE));
        let (mut sources, mut config) = (Vec::new(), Self::default());
        // The settings are parsed again after each file is added. An error carries a position but no file
        // name, and this way the error always belongs to the file that was added last.
        for file in [paths::config_file(env)?].into_iter().chain(project_file) {
            let source = match text::read(&file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                read => read.with_context(|| format!("cannot read {}", file.display()))?,
            };
            let layers =
                sources.iter().map(|(_, earlier): &(_, String)| earlier.as_str()).chain([source.as_str()]);
            config = Self::parse(layers)
                .map_err(|(span, cause)| anyhow!("{}: {cause}", place(&file, &source, span)))?;
            sources.push((file, source));
        }
        let (mut mcp, users) = (McpServers::default(), paths::config_file(env)?);
        let mut layers = sources.iter().filter(|_| !config.mcp_names.is_empty()).peekable();
        if let Some((file, source)) = layers.next_if(|(file, _)| *file == users) {
            mcp.add_settings(file, source, false, env);
        }
        project.inspect(|project| mcp.add_project_file(project, env));
        layers.for_each(|(file, source)| mcp.add_settings(file, source, true, env));
        Ok(Self {
            mcp,
            dir: paths::config_dir(env)?,
            project: project.map(Path::to_owned),
            home: env.get("HOME").map(PathBuf::from),
            state: StateDir::locate(env)?,
            sources,
            ..config
        })
    }

    fn parse<'a>(sources: impl IntoIterator<Item = &'a str>) -> Result<Self, (Range<usize>, String)> {
        let placed = |error: toml::de::Error| {
            (error.span().unwrap_or_default(), without_value(error.message().trim()))
        };
        let mut merged = Spanned::new(0..0, DeTable::new());
        for source in sources {
            overlay(merged.get_mut(), DeTable::parse(source).map_err(placed)?.into_inner());
        }
        Self::deserialize(Deserializer::from(merged)).map_err(placed)
    }

    /// The file and line that set a key, for mistakes that only a higher layer can find.
    pub fn place(&self, key: &[&str]) -> String {
        let found = self.sources.iter().rev().find_map(|(file, source)| {
            let table = DeTable::parse(source).ok()?.into_inner();
            let first = table.get(*key.first()?)?;
            let value = key[1..].iter().try_fold(first, |value, name| value.get_ref().get(*name))?;
            Some(place(file, source, value.span()))
        });
        found.unwrap_or_else(|| self.file().display().to_string())
    }

    pub fn file(&self) -> PathBuf {
        self.dir.join(paths::CONFIG_FILE)
    }
}

fn place(file: &Path, source: &str, span: Range<usize>) -> String {
    format!("{}:{}", file.display(), text::head(source, span.start).matches('\n').count() + 1)
}

/// Serde's errors quote a value of the wrong type, which may be a key. Only its type is kept.
fn without_value(error: &str) -> String {
    let quoted = Regex::new(r#"(?s)(invalid (?:type|value): [a-z ]+) ["`].*["`](, expected)"#);
    quoted.expect("the pattern is valid").replace(error, "$1$2").into_owned()
}

/// Parses a size with a helpful error. The error of `bytesize` says only "expected parsable string".
fn size<'de, D: serde::Deserializer<'de>>(written: D) -> Result<ByteSize, D::Error> {
    let explain = |_| serde::de::Error::custom("not a size: give bytes, or text such as \"2 GiB\"");
    ByteSize::deserialize(written).map_err(explain)
}

/// Merges `over` into `base`. Tables are merged key by key, and any other value is replaced.
fn overlay<'a>(base: &mut DeTable<'a>, over: DeTable<'a>) {
    for (key, value) in over {
        let span = value.span();
        match (base.get_mut(&key).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(below)), DeValue::Table(above)) => overlay(below, above),
            (_, value) => {
                base.insert(key, Spanned::new(span, value));
            }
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
            ("approval = 'yes'", "'yes'", "expected one of `plan`, `ask`, `edits`, `sandbox`, `auto`"),
            ("sandbox.hosts = ['https://a.b']", "['https://a.b']", "is not a host"),
            ("[providers.mine]\nbase_url = 'localhost:80'", "'localhost:80'", "http://"),
            ("providers.mine.dialect = { imges = false }", "{ imges = false }", "`images`"),
            ("providers.mine.headers = { 'a b' = 'c' }", "'a b'", "name of a header"),
            ("[jobs]\ninline = 'soon'", "'soon'", "\"5m\""),
            ("[jobs]\nlog_limit = 'lots'", "'lots'", "\"2 GiB\""),
            ("[agents]\nparallel = 0", "0", "nonzero"),
            ("[budget]\nrequests = 0", "0", "nonzero"),
            ("[budget]\ncost = '$5'", "'$5'", "dollars above zero"),
            ("[budget]\ncost = nan", "nan", "dollars above zero"),
        ] {
            let (span, error) = Config::parse([source]).unwrap_err();
            assert_eq!(&source[span], place);
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn reaping_can_be_turned_off() {
        assert_eq!(Config::parse(["agents.reap_after = 'off'"]).unwrap().agents.reap_after, None);
    }
}
