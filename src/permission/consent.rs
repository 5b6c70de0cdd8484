//! Approval for reaching beyond the project: starting its MCP servers, and fetching from a new host.
//!
//! The need for either can arise after a call has been judged, or with no call at all.

use std::{fs, path::Path};

use anyhow::{Result, bail, ensure};
use serde_json::json;
use url::Url;

use super::grants::{Grant, Grants, options};
use crate::{
    agent::Agent,
    config::{Approval, McpServer, McpTransport, paths::StateDir},
    provider::AgentEnv,
    rpc::{ALLOW_ALWAYS, Answer, Preview, Question, Topic},
    sandbox,
    sandbox::{Destination, Listener, Place},
    storage::fingerprint,
};

/// The endings of files that hold a server's code, as opposed to its data.
const SCRIPTS: [&str; 12] = ["cjs", "js", "jsx", "lua", "mjs", "mts", "php", "pl", "py", "rb", "sh", "ts"];

/// Something that the user has yet to allow.
pub struct Consent {
    action: String,
    pub(super) reason: String,
    details: Option<String>,
    /// What "always" grants.
    pub(super) grant: Grant,
}

impl Consent {
    /// `None` if the server may start unasked.
    pub fn to_start(
        server: &McpServer,
        project: &Path,
        mode: Approval,
        state: &StateDir,
    ) -> Result<Option<Self>> {
        let Some(file) = server.project_file.as_ref().filter(|_| mode != Approval::Auto) else {
            return Ok(None);
        };
        let (name, file) = (&server.name, file.strip_prefix(project).unwrap_or(file).display());
        let grant = Grant::Server { server: name.clone(), entry: digest(server, project) };
        let (action, risk) = match server.transport {
            McpTransport::Stdio { .. } => ("start", "runs outside the sandbox"),
            McpTransport::Http { .. } => ("connect to", "is sent the variables that its entry names"),
        };
        Ok((!Grants::new(state.grants()).of(project)?.contains(&grant)).then(|| Self {
            action: format!("{action} the MCP server {name}"),
            reason: format!("it comes from the project's {file}, and {risk}"),
            details: Some(format!("{:#}", server.written)),
            grant,
        }))
    }

    /// `None` if a confined job could reach the URL's host unasked.
    pub fn to_fetch(
        url: &Url,
        agent: &Agent,
        AgentEnv { config, variables, .. }: &AgentEnv,
    ) -> Result<Option<Self>> {
        let (project, destination) = (&agent.header.project, Destination::of_page(url)?);
        if agent.approval() == Approval::Auto {
            return Ok(None);
        }
        let granted =
            Grants::new(config.state.grants()).of(project)?.into_iter().filter_map(Grant::into_host);
        if destination.is_among(&sandbox::listed_hosts(config, variables).chain(granted).collect::<Vec<_>>())
        {
            return Ok(None);
        }
        if destination.is_local() {
            let listener = sandbox::listener_at(destination.port, &Place::of(project, &config.state))?;
            ensure!(
                listener != Listener::Nobody,
                "Nothing listens on port {} of this machine.",
                destination.port
            );
            if listener == Listener::Own {
                return Ok(None);
            }
        }
        Ok(Some(Self {
            action: format!("fetch {url}"),
            reason: format!("{destination} is not among the allowed hosts"),
            details: None,
            grant: Grant::Host { host: destination.pattern() },
        }))
    }

    pub fn question(&self) -> Question {
        let (action, reason) = (self.action.clone(), self.reason.clone());
        let preview = Preview { arguments: self.details.clone(), ..Preview::default() };
        Question::new(Topic::Approval { action, reason, preview }, options(std::slice::from_ref(&self.grant)))
    }

    /// Fails unless the answer allows it. For a process that has no gate.
    pub fn settle(self, answer: Answer, project: &Path, state: &StateDir) -> Result<()> {
        self.settle_in(&Grants::new(state.grants()), answer, project)
    }

    pub(super) fn settle_in(self, grants: &Grants, answer: Answer, project: &Path) -> Result<()> {
        match answer {
            Answer::Option { id } if id == ALLOW_ALWAYS => grants.add(project, vec![self.grant]),
            Answer::Option { .. } => Ok(()),
            Answer::Decline { reason: None } => bail!("The user did not allow rouse to {}.", self.action),
            Answer::Decline { reason: Some(why) } | Answer::Text { text: why } => {
                bail!("Denied leave to {}: {why}", self.action)
            }
        }
    }
}

/// Covers the entry and the project's scripts that it names, since an agent edits those without a question.
fn digest(server: &McpServer, project: &Path) -> String {
    let mut scripts = Vec::new();
    if let McpTransport::Stdio { command, cwd, .. } = &server.transport {
        for (index, word) in command.iter().enumerate() {
            let file = project.join(cwd.as_deref().unwrap_or_default()).join(word);
            let is_code =
                index == 0 || file.extension().is_some_and(|end| SCRIPTS.iter().any(|it| end == *it));
            if is_code && file.starts_with(project) && file.is_file() {
                scripts.push(fingerprint(&fs::read(file).unwrap_or_default()));
            }
        }
    }
    fingerprint(json!([server.written, scripts]).to_string().as_bytes())
}
