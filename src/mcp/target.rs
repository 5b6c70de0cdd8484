//! One server, with all that it takes to reach it for one project.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::json;

use crate::{
    config::{AGENT_VARIABLE, Environment, McpServer, McpTransport, paths::StateDir},
    provider::AgentEnv,
    storage::fingerprint,
};

/// Leaves time for a launcher such as `npx` to download the server.
const LONGEST_START: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Target {
    pub server: McpServer,
    pub project: PathBuf,
    /// What a job would get.
    pub env: Environment,
    pub state: StateDir,
}

impl Target {
    pub fn new(server: &McpServer, project: &Path, agent_env: &AgentEnv) -> Self {
        let mut env = agent_env.job_variables();
        // This is no agent's id, so it gives a client that inherits it the least rights.
        env.set(AGENT_VARIABLE, "mcp");
        Self {
            server: server.clone(),
            project: project.to_owned(),
            env,
            state: agent_env.config.state.clone(),
        }
    }

    /// How long the server may take to start, and to list what it offers.
    pub(super) fn start_timeout(&self) -> Duration {
        self.server.timeout.min(LONGEST_START)
    }
}

/// Differs whenever the entry does, or the file that it comes from, or the values of the variables that it names.
pub(super) fn identity(server: &McpServer) -> String {
    let file = server.project_file.as_ref().map(|file| file.to_string_lossy());
    let values = match &server.transport {
        McpTransport::Stdio { command, env, cwd } => json!([command, env, cwd]),
        McpTransport::Http { url, headers, oauth } => {
            let headers: Vec<&[u8]> = headers.values().map(|value| value.as_bytes()).collect();
            json!([url, headers, oauth.client_id, oauth.client_secret])
        }
    };
    fingerprint(json!([server.name, file, server.written, values]).to_string().as_bytes())
}
