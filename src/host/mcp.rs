//! What the user does with MCP servers: `/mcp`, prompts as slash commands, and resources as mentions.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};

use super::Host;
use crate::{
    agent::Agent,
    aliases,
    config::{Approval, Config, McpServer},
    files::image,
    journal::Attachment,
    library,
    mcp::{Catalog, Contents, Session, Status, Target},
    provider::AgentEnv,
    rpc::{Command, ServerState},
    text,
    tools::Asker,
};

const MOST_COMPLETIONS: usize = 50;

/// The servers that a message can draw on. Its conversation may not have begun yet.
pub struct Reach<'a> {
    pub host: &'a Host,
    pub agent: Option<&'a Arc<Agent>>,
    pub env: &'a AgentEnv,
    pub project: PathBuf,
    pub approval: Approval,
}

impl Host {
    /// Starts nothing.
    pub async fn server_states(
        &self,
        env: &AgentEnv,
        project: &Path,
        approval: Approval,
    ) -> Vec<ServerState> {
        let config = &env.config;
        if config.mcp.names().next().is_none() {
            return Vec::new();
        }
        let mask = self.services.mcp_mask(project, project, env).await;
        let describe = |server: &McpServer| {
            let stored = Catalog::stored(server, &config.state).map(|it| format!(" · {}", it.summary()));
            Ok(match self.services.mcp.status(server, project) {
                Status::Running(session) => format!("running · {}", session.catalog().summary()),
                Status::Starting => "starting".to_owned(),
                Status::Failed(error) => bail!(error),
                Status::NotStarted => {
                    match self.services.mcp_consent(&Target::new(server, project, env), approval)? {
                        Some(_) => format!("asks before it starts{}", stored.unwrap_or_default()),
                        None => format!("starts at first use{}", stored.unwrap_or_default()),
                    }
                }
            })
        };
        let state = |name: &String| match config.mcp.find(name).and_then(describe) {
            Ok(text) => ServerState { text: format!("{name}: {text}"), is_fault: false },
            Err(error) => ServerState { text: mask.apply(format!("{name}: {error:#}")), is_fault: true },
        };
        config.mcp.names().map(state).collect()
    }

    /// `/mcp`. Returns its output.
    pub async fn manage_servers(&self, agent: &Arc<Agent>, argument: &str) -> Result<String> {
        let (env, project) = (agent.await_env().await, &agent.header.project);
        match argument.split_once(' ').map(|(verb, name)| (verb, env.config.mcp.find(name.trim()))) {
            Some(("start", server)) => {
                let (services, agent, server) = (self.services.clone(), agent.clone(), server?.clone());
                let output = format!("Starting {}", server.name);
                // The start may ask a question or take long, and the prompt's next message must not wait for it.
                tokio::spawn(async move {
                    match services.mcp_session(&server, &agent, &env).await {
                        Ok(session) => {
                            agent.note(format!("{}: running · {}", server.name, session.catalog().summary()))
                        }
                        Err(error) => {
                            let mask =
                                services.mcp_mask(&agent.header.project, &agent.header.cwd, &env).await;
                            agent.warn(mask.apply(format!("{error:#}")));
                        }
                    }
                });
                Ok(output)
            }
            Some(("stop", server)) => {
                let name = &server?.name;
                self.services.mcp.stop(name, project).await;
                Ok(format!("{name} is stopped, and starts again at its next use"))
            }
            None if argument.is_empty() => {
                let states = self.server_states(&env, project, agent.approval()).await;
                let mut lines: Vec<String> = states.into_iter().map(|state| state.text).collect();
                lines.extend(
                    lines.is_empty().then(|| "No MCP server is set up; see :help rouse-mcp.".to_owned()),
                );
                lines.extend(library::untrusted_note(&env.config, project));
                Ok(lines.join("\n"))
            }
            _ => bail!("say /mcp, /mcp start NAME or /mcp stop NAME"),
        }
    }
}

/// A command for each prompt in the stored catalogues.
pub fn commands(config: &Config) -> Vec<Command> {
    let mut commands = Vec::new();
    for (server, catalog) in stored_catalogs(config) {
        commands.extend(catalog.prompts.iter().map(|prompt| {
            let about =
                [prompt.usage(), text::headline(prompt.description.as_deref().unwrap_or_default(), 200)];
            let description =
                about.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ");
            Command {
                name: format!("{}:{}", one_word(&server.name), one_word(&prompt.name)),
                description,
                arguments: Vec::new(),
            }
        }));
    }
    commands
}

/// The resources in the stored catalogues that complete an `@` mention.
pub fn mentions(config: &Config, query: &str) -> Vec<String> {
    let (query, mut found) = (query.to_lowercase(), Vec::new());
    for (server, catalog) in stored_catalogs(config).filter(|_| !query.is_empty()) {
        let labels =
            catalog.resources.iter().map(|resource| format!("{}:{}", one_word(&server.name), resource.uri));
        found.extend(labels.filter(|label| label.to_lowercase().contains(&query)).take(MOST_COMPLETIONS));
    }
    found
}

fn stored_catalogs(config: &Config) -> impl Iterator<Item = (&McpServer, Catalog)> {
    config.mcp.usable().filter_map(|server| Some((server, Catalog::stored(server, &config.state)?)))
}

/// A name as it is typed in a command or a mention.
fn one_word(name: &str) -> String {
    name.replace(|c: char| c.is_whitespace() || c.is_control() || "/*".contains(c), "_")
}

impl Reach<'_> {
    /// What the command `/SERVER:PROMPT` sends. `None` if `name` names no server.
    pub async fn prompt(&self, name: &str, line: &str) -> Result<Option<Vec<Attachment>>> {
        let Some((server, wanted)) = self.split(aliases::split_mcp_name(name).or(name.split_once(':')))
        else {
            return Ok(None);
        };
        let getting = async {
            let session = self.session(server).await?;
            let catalog = session.latest_catalog().await?;
            let prompt = catalog.prompts.iter().find(|prompt| one_word(&prompt.name) == wanted);
            let prompt = prompt.with_context(|| format!("{} has no such prompt", server.name))?;
            session.prompt(&prompt.name, prompt.read_arguments(line)?, &Asker::new(self.agent.cloned())).await
        };
        let contents = self.masked(getting.await).await.with_context(|| format!("cannot run /{name}"))?;
        attachments(name, "prompt", contents).await.map(Some)
    }

    /// What the mention `@SERVER:URI` attaches. `None` if `label` names no server's resource.
    pub async fn resource(&self, label: &str) -> Result<Option<Vec<Attachment>>> {
        let Some((server, uri)) = self.split(label.split_once(':')).filter(|(_, uri)| uri.contains(':'))
        else {
            return Ok(None);
        };
        let reading = async { self.session(server).await?.read(uri, &Asker::new(self.agent.cloned())).await };
        attachments(label, "resource", self.masked(reading.await).await?).await.map(Some)
    }

    async fn masked(&self, answer: Result<Contents>) -> Result<Contents> {
        let cwd = self.agent.map_or(&self.project, |agent| &agent.header.cwd);
        let mask = self.host.services.mcp_mask(&self.project, cwd, self.env).await;
        let contents = answer.map_err(|error| mask.apply_to_error(error))?;
        Ok(Contents { text: mask.apply(contents.text), ..contents })
    }

    fn split<'n>(&self, parts: Option<(&str, &'n str)>) -> Option<(&McpServer, &'n str)> {
        let (name, rest) = parts?;
        Some((self.env.config.mcp.usable().find(|server| one_word(&server.name) == name)?, rest))
    }

    /// There may be no conversation to ask in, so a server that would ask must have been started before.
    async fn session(&self, server: &McpServer) -> Result<Arc<Session>> {
        let (services, target) = (&self.host.services, Target::new(server, &self.project, self.env));
        let is_free = services.mcp_consent(&target, self.approval)?.is_none();
        ensure!(is_free, "{0} needs your approval: say /mcp start {0}", server.name);
        services.mcp.session(target).await
    }
}

async fn attachments(
    label: &str,
    tag: &str,
    Contents { mut text, blobs, .. }: Contents,
) -> Result<Vec<Attachment>> {
    let mut images = Vec::new();
    for blob in blobs {
        if image::is_image(&blob.bytes) {
            let image = Some(image::prepare(|| Ok(blob.bytes)).await?.0);
            images.push(Attachment { label: String::new(), text: String::new(), image, seen: None });
        } else {
            text += &format!("\n[Data of the type {} is left out.]", blob.media_type);
        }
    }
    let text = format!("<{tag} name={label:?}>\n{}\n</{tag}>", text.trim_matches('\n'));
    Ok([Attachment { label: label.to_owned(), text, image: None, seen: None }]
        .into_iter()
        .chain(images)
        .collect())
}
