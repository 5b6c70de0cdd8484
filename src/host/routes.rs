//! What each request does.

use std::{collections::HashSet, path::Path, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use rmpv::Value;

use super::{
    Subject,
    client::{Client, Greeting},
    mentions,
};
use crate::{
    agent::Agent,
    config::paths,
    id::Id,
    job::report,
    journal::{State, saved},
    library,
    provider::AgentEnv,
    rpc::{
        Answer, AnyReviewOp, BUILT, Event, Health, HostStatus, Observer, Origin, Reloaded, Request, Row,
        VERSION, wire::encode,
    },
};

impl Client {
    pub(super) async fn route(&self, request: Request) -> Result<Value> {
        let host = &self.host;
        match request {
            Request::Status => encode(&self.status()),
            Request::Hello { origin, editor, packed } => {
                host.supply(&origin);
                if origin.calling_agent().is_none() {
                    host.meter.use_environment(&origin.env);
                }
                ensure!(
                    self.greeting.set(Greeting { origin, editor, packed }).is_ok(),
                    "this client has said hello already"
                );
                host.board.connect(self.outbox.clone());
                self.editor().into_iter().for_each(|editor| host.editors.connect(editor));
                encode(&self.status())
            }
            Request::Shutdown { replaced } => encode(&self.shut_down(replaced)),
            Request::Subscribe => encode(&host.board.subscribe(&self.outbox)),
            Request::Watch { target, since } => {
                let agent = self.agent(&target)?;
                self.outbox.watch(&agent, since);
                if let Some(editor) = self.editor() {
                    host.editors.showed(&editor, agent.root().id());
                    let (extensions, agent) = (host.extensions.clone(), agent.clone());
                    tokio::spawn(async move { extensions.prepare(&agent).await });
                }
                encode(agent.id())
            }
            Request::Unwatch { agent } => encode(&self.outbox.unwatch(&agent)),
            Request::List => encode(&host.board.rows()),
            Request::Find { target } => encode(&self.find(&target)?.row()),
            Request::Saved { cwd, limit } => {
                let project = paths::project_of(&cwd);
                let saved =
                    saved::list(&host.state, |header| header.child.is_none() && header.project == project);
                encode(&saved.take(limit.unwrap_or(usize::MAX)).collect::<Vec<_>>())
            }
            Request::Latest { cwd, abandoned } => encode(&self.latest(&cwd, abandoned)),
            Request::Paths { cwd, query } => {
                let env = self.origin()?.env.clone();
                encode(&tokio::task::spawn_blocking(move || mentions::complete(&query, &cwd, &env)).await?)
            }
            Request::Send(submission) => encode(&self.submit(*submission).await?),
            Request::Stop { agent, work } => {
                let agent = self.agent(agent.as_str())?;
                let unseen = agent.stop();
                if work {
                    agent.end_all_work().await;
                }
                encode(&unseen)
            }
            Request::Kill { target } => encode(&self.find(&target)?.kill().await),
            Request::Fail { agent, error } => encode(&self.agent(agent.as_str())?.fail(error)),
            Request::Usage => encode(&host.meter.report().await),
            Request::Wait { target } => {
                encode(&self.gone.run_until_cancelled(self.find(&target)?.over()).await)
            }
            Request::Answer { agent, question, answer } => encode(&self.answer(&agent, question, answer)?),
            Request::Snapshot { target } => encode(&self.find(&target)?.snapshot().await?),
            Request::JobSocket { job } => {
                encode(&host.services.jobs.get(&job).context("there is no such job")?.socket())
            }
            Request::Commands { agent, cwd } => {
                let agent = agent.map(|agent| self.agent(agent.as_str())).transpose()?;
                let kept = agent.as_ref().and_then(|agent| agent.env());
                let agent_env = kept.map_or_else(|| self.env_in(cwd.as_deref()), Ok)?;
                encode(&host.commands(agent.as_ref(), &agent_env.config, &[]).await)
            }
            Request::Tree { agent } => encode(&self.agent(agent.as_str())?.tree()),
            Request::Review { target, op: AnyReviewOp::Worktree(op) } => {
                host.worktrees.handle(&self.agent(&target)?, op).await
            }
            Request::Review { target, op: AnyReviewOp::Review(op) } => {
                host.services.reviews.handle(&self.agent(&target)?, op).await
            }
            Request::Buffer(state) => {
                encode(&self.editor().context("only editors have buffers")?.report(state))
            }
            Request::Wrote { path, before, after } => {
                let (path, [before, after]) =
                    (paths::resolve(path.to_path()?), [before, after].map(|it| it.map(Vec::from)));
                host.services.reviews.saved(host.agents.loaded(), &path, before, after).await;
                encode(&host.board.publish(Event::FilesChanged))
            }
            Request::Reload { cwd } => encode(&self.reload(&cwd).await?),
            Request::Git { dir, op } => host.git.handle(&dir, op, &self.origin()?.env, self.editor()).await,
            Request::GitPrompt { job, prompt } => {
                ensure!(
                    self.origin()?.calling_agent().is_none(),
                    "an agent's job cannot ask for the user's secrets"
                );
                encode(&self.gone.run_until_cancelled(host.git.prompt(&job, prompt)).await.transpose()?)
            }
            Request::Answered { ticket, result, error } => {
                let editor = self.editor().context("only editors are asked anything")?;
                encode(&editor.answered(ticket, error.map_or(Ok(result.unwrap_or(Value::Nil)), Err)))
            }
            Request::Health { origin } => encode(&self.health(&origin)?),
        }
    }

    pub(super) fn origin(&self) -> Result<&Origin> {
        Ok(&self.greeting.get().context("the client must say hello first")?.origin)
    }

    pub(super) fn find(&self, target: &str) -> Result<Subject> {
        let subject = self.host.find(target)?;
        // It may just have come back from its journal.
        self.host.supply(self.origin()?);
        Ok(subject)
    }

    fn agent(&self, target: &str) -> Result<Arc<Agent>> {
        match self.find(target)? {
            Subject::Agent(agent) => Ok(agent),
            Subject::Job(_) => bail!("`{target}` is a job, not an agent"),
        }
    }

    fn env_in(&self, cwd: Option<&Path>) -> Result<Arc<AgentEnv>> {
        let origin = self.origin()?;
        AgentEnv::for_project(origin.env.clone(), &paths::project_of(cwd.unwrap_or(&origin.cwd)), false)
    }

    /// Reloads for every agent, and reports on the project of `cwd`.
    async fn reload(&self, cwd: &Path) -> Result<Reloaded> {
        let (project, agents) = (paths::project_of(cwd), self.host.reload(|_| true).await);
        let config = &self.env_in(Some(cwd))?.config;
        let mut report = self.host.extensions.check(config).await;
        let here = agents.into_iter().filter(|(agent, _)| agent.header.project == project);
        for problem in
            here.flat_map(|(_, reloaded)| reloaded.problems).chain(library::untrusted_note(config, &project))
        {
            if !report.problems.contains(&problem) {
                report.problems.push(problem);
            }
        }
        Ok(report)
    }

    fn latest(&self, cwd: &Path, abandoned: bool) -> Option<Id> {
        let (board, project) = (&self.host.board, paths::project_of(cwd));
        let under_way = |row: &Row| !row.state.is_over() && row.state != State::Paused;
        let mut rows = board.rows();
        rows.retain(|row| row.agent().is_some() && row.owner.is_none() && row.project == project);
        rows.retain(|row| !abandoned || (under_way(row) && !board.is_watched(&row.id)));
        // One that only waits for a job may have been left long ago.
        let is_in_turn = |row: &Row| under_way(row) && row.state != State::Waiting;
        let moved = |row: &Row| row.ended.or_else(|| Some(self.host.agents.get(&row.id)?.last_change()));
        rows.into_iter()
            .max_by_key(|row| (is_in_turn(row), moved(row).unwrap_or(row.started)))
            .map(|row| row.id)
    }

    fn status(&self) -> HostStatus {
        HostStatus {
            pid: std::process::id(),
            socket: self.host.state.socket(),
            version: VERSION.to_owned(),
            built: *BUILT,
        }
    }

    fn shut_down(&self, replaced: bool) -> Vec<Origin> {
        self.host.exiting.send_replace(Some(replaced));
        let mut projects = HashSet::new();
        let mut agents = self.host.agents.loaded();
        agents.retain(|agent| {
            replaced && !agent.state().is_over() && projects.insert(agent.header.project.clone())
        });
        let origin = |agent: &Arc<Agent>| {
            Some(Origin { cwd: agent.header.project.clone(), env: agent.env()?.variables.clone() })
        };
        agents.iter().filter_map(origin).collect()
    }

    fn answer(&self, agent: &Id, question: u32, answer: Answer) -> Result<()> {
        // A `rouse run` inside a job has to be able to refuse the questions of its own agent.
        let permitted = self.origin()?.calling_agent().is_none() || matches!(answer, Answer::No { .. });
        ensure!(permitted, "an agent's job cannot approve anything");
        self.agent(agent.as_str())?.answer(question, answer)
    }

    fn health(&self, Origin { env, .. }: &Origin) -> Result<Health> {
        let model = AgentEnv::load(env.clone(), None)
            .and_then(|env| Ok(env.usable_model(&env.default_model()?)?.name));
        Ok(Health {
            config: paths::config_file(env)?,
            log: self.host.state.log(),
            problem: model.as_ref().err().map(|error| format!("{error:#}")),
            model: model.ok(),
        })
    }
}

impl Subject {
    fn row(&self) -> Row {
        match self {
            Self::Agent(agent) => agent.row(),
            Self::Job(job) => job.row(),
        }
    }

    async fn over(&self) -> Row {
        match self {
            Self::Agent(agent) => agent.over().await,
            Self::Job(job) => drop(job.ended().await),
        }
        self.row()
    }

    async fn kill(&self) -> Row {
        match self {
            Self::Agent(agent) => agent.kill(),
            Self::Job(job) => drop(job.kill().await),
        }
        self.over().await
    }

    async fn snapshot(&self) -> Result<String> {
        Ok(match self {
            Self::Agent(agent) => agent.progress(),
            Self::Job(job) if job.exit().is_some() || !job.record.pty => report::full(job),
            Self::Job(job) => {
                let (status, screen, output) =
                    (report::status(job), job.screen().await?, report::output(job));
                let scrolled = output.split_whitespace().ne(screen.split_whitespace()) && !screen.is_empty();
                let output = if scrolled { format!("\n\nOutput:\n{output}") } else { String::new() };
                format!("{status}\n\nScreen:\n{screen}{output}")
            }
        })
    }
}
