//! Reaching a model, for an agent's turn or for a single question.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{Agents, Lease, OnProgress};
use crate::{
    config::{Thinking, paths},
    journal::{Stop, consulted},
    provider,
    provider::{AgentEnv, Content, Endpoint, Exchange, Prompt, Report},
    rpc::Event,
};

impl Agents {
    /// Resolves a model's name to an endpoint, starting the server of a local model. `rejected` is an access
    /// token that the provider has just refused, and that must therefore be refreshed.
    pub async fn connect(
        &self,
        model: &str,
        cwd: &Path,
        agent_env: &AgentEnv,
        rejected: Option<&str>,
        on_progress: OnProgress<'_>,
    ) -> Result<(Endpoint, Option<Lease>)> {
        let mut endpoint = Endpoint::open(agent_env.model(model)?, agent_env, rejected).await?;
        if endpoint.model.provider.access != provider::Access::Managed {
            return Ok((endpoint, None));
        }
        let lease = self.local.lease(&endpoint.model.id, cwd, agent_env, on_progress).await?;
        endpoint.model.provider.base_url = lease.base_url.clone();
        endpoint.key = Some(lease.key.clone());
        Ok((endpoint, Some(lease)))
    }

    /// Puts one question to a model, outside any conversation. What that uses is counted for the project of `cwd`.
    pub async fn consult(
        &self,
        agent_env: &AgentEnv,
        model: &str,
        cwd: &Path,
        system: &str,
        question: &str,
    ) -> Result<String> {
        let (mut endpoint, _lease) = self.connect(model, cwd, agent_env, None, &|_| ()).await?;
        endpoint.remembers_refusals = false;
        let exchanges = vec![Exchange::User(vec![Content::Text(question.into())])];
        let thinking = endpoint.model.thinking(None).map(|_| Thinking::Low);
        let prompt = Prompt {
            system,
            tools: &[],
            conversation: &exchanges,
            thinking,
            cache_key: "rouse",
            may_pause: false,
            may_search: false,
        };
        let project = paths::project_of(cwd, agent_env.variables.home().as_deref());
        let count = |usage| {
            if let Err(error) = consulted::record(&self.state, &project, usage) {
                tracing::warn!("cannot count a request: {error:#}");
            }
        };
        let on_report = |report| match report {
            Report::Limits(limits) => self.observer.publish(Event::Limits { limits }),
            Report::Discarded(usage) => count(usage),
            // There is no journal to put this in, and the sentence quotes the server, so it is not logged.
            Report::Adapted(_) => {}
        };
        let reply = provider::stream(
            &endpoint,
            &prompt,
            &mut provider::Encoding::default(),
            &mut |_, _| (),
            &on_report,
        )
        .await?;
        count(reply.usage);
        ensure!(
            reply.stop == Stop::Finished && !reply.text().is_empty(),
            "the model gave no complete answer"
        );
        Ok(reply.text())
    }
}
