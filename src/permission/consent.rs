//! Approval for reaching beyond the project: starting an MCP server, and fetching from a new host.
//!
//! The need for either can arise after a call has been judged, or with no call at all.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use url::Url;

use super::grants::{Grant, Grants, options};
use crate::{
    agent::Agent,
    config::{Approval, paths::StateDir},
    mcp::{Launch, Target},
    provider::AgentEnv,
    rpc::{ALLOW_ALWAYS, Answer, Preview, Question, Topic},
    sandbox,
    sandbox::{Destination, Listener, Place},
    secrets,
    storage::fingerprint,
};

/// Something that the user has yet to allow.
pub struct Consent {
    action: String,
    pub(super) reason: String,
    details: Option<String>,
    /// What "always" grants.
    pub(super) grant: Grant,
}

impl Consent {
    /// `None` if the server may start unasked. This can walk the whole project.
    pub fn to_start(target: &Target, mode: Approval) -> Result<Option<Self>> {
        let (Target { server, project, state, .. }, launch) = (target, Launch::of(target));
        let is_exposed = launch.as_ref().is_some_and(|launch| !launch.exposure.is_empty());
        if mode == Approval::Auto || (server.project_file.is_none() && !is_exposed) {
            return Ok(None);
        }
        let (action, risk) = match launch {
            Some(_) => ("start", "runs outside the sandbox"),
            None => ("connect to", "is sent the variables that its entry names"),
        };
        let origin = match &server.project_file {
            Some(file) => {
                format!("comes from the project's {}", file.strip_prefix(project).unwrap_or(file).display())
            }
            None => "can load code from the project".to_owned(),
        };
        let code = launch.map(|launch| launch.code_digest(project));
        let entry = fingerprint(json!([server.written, code]).to_string().as_bytes());
        let grant = Grant::Server { server: server.name.clone(), entry };
        Ok((!Grants::new(state.grants()).of(project)?.contains(&grant)).then(|| Self {
            action: format!("{action} the MCP server {}", server.name),
            reason: format!("it {origin}, and {risk}"),
            details: Some(secrets::masked_entry(server)),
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
