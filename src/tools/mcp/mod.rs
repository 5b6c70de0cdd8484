//! `mcp`: the one tool through which a model finds and calls the tools of every MCP server.

mod asker;
mod slow;

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
pub use asker::Asker;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::task::block_in_place;

use super::{ToolServices, builtin::Builtin, outputs::Outputs};
use crate::{
    agent::{Agent, Call, CallPlan, Effect},
    aliases,
    config::{Approval, McpServer},
    journal::{ToolKind, ToolOutput},
    mcp::{self, Catalog, Contents, Session, Status, Target},
    permission::Consent,
    provider::AgentEnv,
    secrets::Mask,
};

/// Stands for the tool in the plan of a call that reads a resource.
const READ_RESOURCE: &str = "resources/read";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    /// Keywords or a tool's name; "" lists all
    search: Option<String>,
    server: Option<String>,
    tool: Option<String>,
    #[serde(default)]
    arguments: Map<String, Value>,
    /// A URI to read from `server`
    resource: Option<String>,
}

enum Request<'a> {
    Search { words: &'a str, server: Option<&'a str> },
    Call { server: &'a str, tool: &'a str },
    Read { server: &'a str, uri: &'a str },
}

impl Builtin for Mcp {
    const NAME: &str = aliases::MCP;
    const KIND: ToolKind = ToolKind::Other;
    const DESCRIPTION: &str = "Use the tools of MCP servers. `search` finds tools and gives their schemas; then \
        `server`, `tool` and `arguments` call one. A slow call goes on in the background and wakes you.";
    const GIVES_WAY: bool = true;

    /// Some models fill in every field.
    fn normalize_arguments(arguments: &mut Value) {
        let Some(fields) = arguments.as_object_mut() else { return };
        fields.retain(|name, value| name == "search" || value != "");
        if fields.contains_key("tool") || fields.contains_key("resource") {
            fields.retain(|name, value| name != "search" || value != "");
        }
    }

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        let config = &agent.env().context("the agent has no environment")?.config;
        let effect = |server: &str, tool: &str, only_reads| Effect::Mcp {
            server: server.into(),
            tool: tool.into(),
            only_reads,
        };
        let (title, effect) = match self.request()? {
            Request::Search { words, server } => (
                ["search"].into_iter().chain(server).chain([words]).collect::<Vec<_>>().join(" "),
                Effect::Control,
            ),
            Request::Read { server, uri } => (format!("{server} {uri}"), effect(server, READ_RESOURCE, true)),
            Request::Call { server, tool } => {
                let catalog = Catalog::stored(config.mcp.find(server)?, &config.state).unwrap_or_default();
                let only_reads = catalog.tool(tool).is_some_and(|tool| tool.only_reads());
                let arguments = Some(&self.arguments)
                    .filter(|it| !it.is_empty())
                    .map(|it| Value::from(it.clone()).to_string());
                (
                    format!("{server} {tool} {}", arguments.unwrap_or_default()),
                    effect(server, tool, only_reads),
                )
            }
        };
        Ok(CallPlan::new(Self::KIND, &title, [effect]))
    }

    /// Only a running server can say whether its tool is read-only, and so whether the call asks.
    async fn prepare(&self, call: &Call, services: &ToolServices) -> Result<bool> {
        let Request::Call { server, tool } = self.request()? else { return Ok(false) };
        let asking = async { call.wait_for(connect(server, call, services).await?.only_reads(tool)).await };
        with_error_masked(asking.await, call, services).await.map(|_| true)
    }

    fn shown_arguments(&self) -> Option<String> {
        self.resource.clone().or_else(|| Some(format!("{:#}", Value::from(self.arguments.clone()))))
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        with_error_masked(self.carry_out(call, services).await, call, services).await
    }
}

impl Mcp {
    async fn carry_out(&self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        match self.request()? {
            Request::Search { words, server } => search(words, server, call, services).await,
            Request::Read { server, uri } => {
                let (session, uri) = (connect(server, call, services).await?, uri.to_owned());
                let read = async move |asker: Asker| {
                    session.read(&uri, &asker).await.unwrap_or_else(|it| Contents::error(&it))
                };
                slow::follow(server, call, services, read).await
            }
            Request::Call { server, tool } => {
                let session = connect(server, call, services).await?;
                let is_judged_harmless =
                    matches!(call.plan.effects[..], [Effect::Mcp { only_reads: true, .. }]);
                let only_reads = call.wait_for(session.only_reads(tool)).await?;
                ensure!(
                    only_reads || !is_judged_harmless,
                    "Not run: {tool} is no longer read-only. Make the call again."
                );
                let (name, arguments) = (tool.to_owned(), self.arguments.clone());
                slow::follow(tool, call, services, async move |asker: Asker| {
                    session.call(&name, arguments, &asker).await
                })
                .await
            }
        }
    }

    fn request(&self) -> Result<Request<'_>> {
        let [search, server, tool, resource] =
            [&self.search, &self.server, &self.tool, &self.resource].map(Option::as_deref);
        Ok(match (search, server, tool, resource) {
            (None, Some(server), Some(tool), None) => Request::Call { server, tool },
            (None, Some(server), None, Some(uri)) => Request::Read { server, uri },
            (Some(words), server, None, None) if self.arguments.is_empty() => {
                Request::Search { words, server }
            }
            _ => bail!(
                "Give either `search`, or `server` with `tool` and `arguments`, or `server` with `resource`."
            ),
        })
    }
}

impl ToolServices {
    /// The server's session for the agent's project. If the server has to start and that needs approval, the
    /// agent's user is asked.
    pub async fn mcp_session(
        &self,
        server: &McpServer,
        agent: &Arc<Agent>,
        env: &AgentEnv,
    ) -> Result<Arc<Session>> {
        let target = Target::new(server, &agent.header.project, env);
        let needed = || self.mcp_consent(&target, agent.approval());
        if needed()?.is_none() {
            return self.mcp.session(target).await;
        }
        self.gate.obtain(agent, needed).await?;
        let session = self.mcp.session(target);
        // A relative that is asking about the same server need ask no longer.
        agent.rejudge();
        session.await
    }

    /// `None` if the server is up, or may start unasked.
    pub fn mcp_consent(&self, target: &Target, mode: Approval) -> Result<Option<Consent>> {
        if self.mcp.status(&target.server, &target.project).is_up() {
            return Ok(None);
        }
        block_in_place(|| Consent::to_start(target, mode))
    }

    /// The mask for whatever a server says. It is a command's mask, with the servers' keys and tokens.
    pub async fn mcp_mask(&self, project: &Path, cwd: &Path, env: &AgentEnv) -> Arc<Mask> {
        self.secrets.mask_with(mcp::keys(&env.config), project, cwd, env.variables.clone()).await
    }
}

async fn mask(Call { agent, agent_env, .. }: &Call, services: &ToolServices) -> Arc<Mask> {
    services.mcp_mask(&agent.header.project, &agent.header.cwd, agent_env).await
}

/// An error may quote the server's standard error, its address or its answer.
async fn with_error_masked<T>(result: Result<T>, call: &Call, services: &ToolServices) -> Result<T> {
    match result {
        Ok(value) => Ok(value),
        Err(error) => Err(mask(call, services).await.apply_to_error(error)),
    }
}

async fn connect(name: &str, call: &Call, services: &ToolServices) -> Result<Arc<Session>> {
    let Call { agent, agent_env, .. } = call;
    call.wait_for(services.mcp_session(agent_env.config.mcp.find(name)?, agent, agent_env)).await
}

async fn search(words: &str, only: Option<&str>, call: &Call, services: &ToolServices) -> Result<ToolOutput> {
    let config = &call.agent_env.config;
    let servers: Vec<&McpServer> = match only {
        Some(name) => vec![config.mcp.find(name)?],
        None => config.mcp.usable().collect(),
    };
    let catalog = async |server: &McpServer| {
        match (
            services.mcp.status(server, &call.agent.header.project),
            Catalog::stored(server, &config.state),
        ) {
            (Status::Running(session), _) => session.latest_catalog().await,
            (_, Some(stored)) => Ok(Arc::new(stored)),
            // A server that hangs at its start would otherwise hold up every search.
            (Status::Failed(error), None) if only.is_none() => {
                bail!("{error}\nSearch with `server` to try it again.")
            }
            (_, None) => Ok(services.mcp_session(server, &call.agent, &call.agent_env).await?.catalog()),
        }
    };
    let catalogs =
        call.wait_for(async { Ok(join_all(servers.iter().map(|server| catalog(server))).await) }).await?;
    let named = servers.iter().zip(&catalogs);
    let found: Vec<_> =
        named.filter_map(|(server, it)| Some((server.name.as_str(), &**it.as_ref().ok()?))).collect();
    let text = mcp::search(&found, words, config.jobs.output.0 as usize);
    let mut contents = Contents { text, is_error: found.is_empty(), ..Contents::default() };
    let failures = catalogs.iter().filter_map(|catalog| Some(format!("{:#}", catalog.as_ref().err()?)));
    for problem in failures.chain(config.mcp.problems().filter(|_| only.is_none())) {
        contents.add_text(&format!("\n{problem}"));
    }
    contents.text = mask(call, services).await.apply(contents.text.trim_start().to_owned());
    Ok(Outputs::of(call).as_text(contents))
}
