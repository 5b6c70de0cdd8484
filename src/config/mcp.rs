//! MCP servers, as `[mcp.NAME]` tables and a project's `.mcp.json` describe them.
//!
//! Each entry is read by itself, so that a mistake in one disables no other server.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use url::Url;

use super::{Environment, HumanDuration, without_value};
use crate::text;

/// Names the MCP servers that coding agents start in a project.
pub const MCP_FILE: &str = ".mcp.json";
const LARGEST_FILE: u64 = 1 << 20;
const LONGEST_NAME: usize = 64;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub struct McpServers(BTreeMap<String, Result<McpServer, String>>);

#[derive(Clone)]
pub struct McpServer {
    pub name: String,
    /// The project's file that has the entry, or `None` if the entry is in the user's own settings.
    pub project_file: Option<PathBuf>,
    /// The entry with its variables unexpanded. It may still hold keys.
    pub written: Value,
    /// How long the server may leave a request without an answer or any progress.
    pub timeout: Duration,
    pub transport: McpTransport,
}

#[derive(Clone)]
pub enum McpTransport {
    Stdio { command: Vec<String>, env: BTreeMap<String, String>, cwd: Option<String> },
    Http { url: Url, headers: HeaderMap, oauth: OAuthClient },
}

/// A client that was registered with a server's issuer beforehand.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuthClient {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub callback_port: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
struct Table {
    command: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    oauth: OAuthClient,
    timeout: Option<HumanDuration>,
    #[serde(rename = "enabled")]
    _enabled: bool,
}

/// An entry of `.mcp.json`. Other agents read the same file, so unknown keys are no mistake.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct JsonEntry {
    r#type: Option<String>,
    command: Option<String>,
    args: Vec<Value>,
    env: Map<String, Value>,
    cwd: Option<String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    oauth: Value,
}

impl McpServers {
    /// Adds the tables of a `config.toml`. An entry replaces the whole of an earlier one with its name.
    pub(super) fn add_settings(&mut self, file: &Path, source: &str, is_projects: bool, env: &Environment) {
        let mut settings: Value = toml::from_str(source).unwrap_or_default();
        let Some(Value::Object(entries)) = settings.get_mut("mcp").map(Value::take) else { return };
        self.add(entries, file, is_projects, env, parse);
    }

    pub(super) fn add_project_file(&mut self, project: &Path, env: &Environment) {
        let file = project.join(MCP_FILE);
        // Opening a named pipe would block.
        if !file.is_file() {
            return;
        }
        let mut env = env.clone();
        env.set("CLAUDE_PROJECT_DIR", &project.to_string_lossy());
        match read_entries(&file) {
            Ok(entries) => self.add(entries, &file, true, &env, |it| parse::<JsonEntry>(it)?.try_into()),
            Err(error) => {
                self.0.insert(MCP_FILE.into(), Err(format!("cannot read {}: {error:#}", file.display())));
            }
        }
    }

    fn add(
        &mut self,
        entries: Map<String, Value>,
        file: &Path,
        is_projects: bool,
        env: &Environment,
        read: fn(&Value) -> Result<Table>,
    ) {
        for (name, written) in entries {
            if written["enabled"] == false || written["disabled"] == true {
                self.0.remove(&name);
                continue;
            }
            let server = check_name(&name).and_then(|()| read(&written)).and_then(|table| {
                Ok(McpServer {
                    name: name.clone(),
                    project_file: is_projects.then(|| file.to_owned()),
                    timeout: table.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
                    transport: table.into_transport(env)?,
                    written,
                })
            });
            let name = text::fit(&name, LONGEST_NAME);
            self.0.insert(name, server.map_err(|error| format!("{}: {error:#}", file.display())));
        }
    }

    pub fn usable(&self) -> impl Iterator<Item = &McpServer> {
        self.0.values().flatten()
    }

    /// Includes those of the servers that a mistake disables.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.0.keys().filter_map(|name| Some(self.find(name).err()?.to_string()))
    }

    pub fn find(&self, name: &str) -> Result<&McpServer> {
        match self.0.get(name) {
            Some(Ok(server)) => Ok(server),
            Some(Err(mistake)) => bail!("The MCP server {name} is disabled: {mistake}"),
            None if self.0.is_empty() => bail!("There is no MCP server `{name}`, nor any other."),
            None => bail!("There is no MCP server `{name}`. There are: {}.", text::list(self.0.keys())),
        }
    }
}

/// An entry can hold secrets.
impl fmt::Debug for McpServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

fn read_entries(file: &Path) -> Result<Map<String, Value>> {
    ensure!(file.metadata()?.len() <= LARGEST_FILE, "it is over 1 MiB");
    let mut top: Map<String, Value> = parse(&serde_json::from_str(&text::read(file)?)?)?;
    match top.remove("mcpServers").or_else(|| top.remove("servers")) {
        Some(Value::Object(entries)) => Ok(entries),
        _ => bail!("it has no object named `mcpServers`"),
    }
}

fn parse<T: DeserializeOwned>(written: &Value) -> Result<T> {
    serde_path_to_error::deserialize(written).map_err(|error| anyhow!(without_value(&error.to_string())))
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
    ensure!(is_plain, "a name must be one line of 1 to {LONGEST_NAME} bytes");
    Ok(())
}

impl TryFrom<JsonEntry> for Table {
    type Error = anyhow::Error;

    fn try_from(entry: JsonEntry) -> Result<Self> {
        let JsonEntry { r#type, command, args, env, cwd, url, headers, oauth } = entry;
        ensure!(
            !r#type.is_some_and(|name| name.eq_ignore_ascii_case("sse")),
            "the type `sse` is obsolete; give `http` and the server's other address, which usually ends in /mcp"
        );
        let word = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let env = env.into_iter().filter(|(_, value)| !value.is_null());
        let oauth = OAuthClient {
            client_id: oauth["clientId"].as_str().map(str::to_owned),
            client_secret: oauth["clientSecret"].as_str().map(str::to_owned),
            callback_port: parse(&oauth["callbackPort"]).context("oauth.callbackPort")?,
        };
        Ok(Self {
            command: command
                .map(|it| [it].into_iter().chain(args.into_iter().map(word)).collect())
                .unwrap_or_default(),
            env: env.map(|(name, value)| (name, word(value))).collect(),
            cwd,
            url,
            headers,
            oauth,
            ..Self::default()
        })
    }
}

impl Table {
    fn into_transport(self, variables: &Environment) -> Result<McpTransport> {
        let Self { command, env, cwd, url, headers, oauth, .. } = self;
        let fill = |written: &String| expand(written, variables);
        let fill_option = |written: Option<String>| written.as_ref().map(fill).transpose();
        let Some(url) = url else {
            ensure!(command.first().is_some_and(|program| !program.is_empty()), "give `command` or `url`");
            return Ok(McpTransport::Stdio {
                command: command.iter().map(fill).collect::<Result<_>>()?,
                env: env
                    .iter()
                    .map(|(name, value)| Ok((name.clone(), fill(value)?)))
                    .collect::<Result<_>>()?,
                cwd: fill_option(cwd)?,
            });
        };
        ensure!(command.is_empty(), "give `command` or `url`, and not both");
        let url = Url::parse(&fill(&url)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let header = |(name, value): (&String, &String)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(fill(value)?.trim()).ok());
            // A name may be a whole header by mistake, with its key.
            let name = name.split([':', '=', ' ']).next().unwrap_or_default();
            header.with_context(|| format!("the header `{name}` has a character that HTTP does not allow"))
        };
        Ok(McpTransport::Http {
            url: url.context("`url` must start with http:// or https://")?,
            headers: headers.iter().map(header).collect::<Result<_>>()?,
            oauth: OAuthClient {
                client_id: fill_option(oauth.client_id)?,
                client_secret: fill_option(oauth.client_secret)?,
                ..oauth
            },
        })
    }
}

/// Replaces each `${NAME}` and `${NAME:-default}`. Some editors write `${env:NAME}`.
fn expand(written: &str, variables: &Environment) -> Result<String> {
    let (mut filled, mut rest) = (String::new(), written);
    while let Some((before, (reference, after))) =
        rest.split_once("${").and_then(|(before, inside)| Some((before, inside.split_once('}')?)))
    {
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(name, it)| (name, Some(it)));
        let value = variables.get(name.strip_prefix("env:").unwrap_or(name)).or(default);
        filled.extend([before, value.ok_or_else(|| anyhow!("${name} is not set"))?]);
        rest = after;
    }
    Ok(filled + rest)
}
