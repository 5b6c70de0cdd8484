//! Asking the user about the connections that a confined job is waiting to make.

use std::sync::Arc;

use anyhow::Result;

use super::{
    Gate,
    grants::{Grant, options},
};
use crate::{
    agent::Agent,
    config::Approval,
    job::Job,
    rpc::{ALLOW_ALWAYS, Answer, Preview, Question, Topic},
    sandbox::Destination,
    text,
};

impl Gate {
    /// Decides about the job's connections one at a time. It never returns, so drop it when the job has ended.
    pub async fn decide_connections(&self, job: &Job, agent: &Arc<Agent>) -> std::convert::Infallible {
        loop {
            self.decide_connection(job.next_connection().await, job, agent).await;
        }
    }

    pub async fn decide_connection(&self, destination: Destination, job: &Job, agent: &Arc<Agent>) {
        let is_allowed = self.allows(&destination, job, agent).await.unwrap_or_else(|error| {
            agent.warn(format!("{error:#}"));
            false
        });
        job.decide(destination, is_allowed).await;
    }

    async fn allows(&self, destination: &Destination, job: &Job, agent: &Arc<Agent>) -> Result<bool> {
        let project = &agent.header.project;
        loop {
            let mut rules = agent.watch_rules();
            let granted: Vec<_> = self.grants.of(project)?.into_iter().filter_map(Grant::into_host).collect();
            if agent.approval() == Approval::Auto || destination.is_among(&granted) {
                return Ok(true);
            }
            let whose =
                if destination.is_local() { "a server of the project's jobs" } else { "a package registry" };
            let command = text::headline(&job.record.command, 200);
            let topic = Topic::Approval {
                action: format!("connect to {destination}"),
                reason: format!("it is not {whose}, and `{command}` is waiting"),
                preview: Preview::default(),
            };
            let grant = vec![Grant::Host { host: destination.pattern() }];
            let work = Some(job.record.id.clone()).filter(|id| agent.is_running(id));
            let mut question = agent.ask(Question { work, ..Question::new(topic, options(&grant)) });
            let answer = tokio::select! {
                answer = question.answer() => answer,
                () = rules.changed() => continue,
            };
            let Some(Answer::Option { id }) = answer else { return Ok(false) };
            if id == ALLOW_ALWAYS {
                self.grants.add(project, grant)?;
                agent.rejudge();
            }
            return Ok(true);
        }
    }
}
