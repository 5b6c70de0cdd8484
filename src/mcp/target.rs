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
    /// What a job would get, and the entry's own variables.
    pub env: Environment,
    pub(super) state: StateDir,
}

impl Target {
    pub fn new(server: &McpServer, project: &Path, agent_env: &AgentEnv) -> Self {
        let mut env = agent_env.job_variables();
        if server.project_file.is_none() {
            // The user's own server starts unasked, so it must not be a program that a confined job has planted.
            env = env.outside(project);
        }
        if let McpTransport::Stdio { env: own, .. } = &server.transport {
            own.iter().for_each(|(name, value)| env.set(name, value));
        }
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

/// Differs whenever the entry does, or the file that it comes from.
pub(super) fn identity(server: &McpServer) -> String {
    let file = server.project_file.as_ref().map(|file| file.to_string_lossy());
    fingerprint(json!([server.name, file, server.written]).to_string().as_bytes())
}
