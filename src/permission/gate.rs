//! The hook that has each call judged, and asks the user about those that are not free.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::{
    confinement::{Confinement, GitFiles},
    consent::Consent,
    grants::{Grant, Grants, options},
    judge::{Held, Judge, Verdict},
    limits,
    made::{Made, UsersFiles},
    places::Places,
    precious::Precious,
};
use crate::{
    agent::{Agent, Asked, Call, Clearance, Effect, Hook, Tool},
    config::{Approval, paths::StateDir},
    provider::AgentEnv,
    review::Reviews,
    rpc::{ALLOW_ALWAYS, Answer, Preview, Question, Topic},
    sandbox::{Access, Policy, Scope},
    secrets::{KnownSecrets, is_secret},
    text,
};

#[derive(Clone)]
pub struct Gate {
    pub(super) grants: Arc<Grants>,
    reviews: Arc<Reviews>,
    secrets: Arc<KnownSecrets>,
    git_files: Arc<GitFiles>,
    users_files: Arc<UsersFiles>,
    executable: PathBuf,
}

impl Gate {
    pub fn new(
        state: &StateDir,
        reviews: Arc<Reviews>,
        secrets: Arc<KnownSecrets>,
        executable: &Path,
    ) -> Self {
        let (grants, executable) = (Arc::new(Grants::new(state.grants())), executable.to_owned());
        Self { grants, reviews, secrets, git_files: Arc::default(), users_files: Arc::default(), executable }
    }

    /// Notes a save in an editor, so that no agent takes the file for one of its own making.
    pub fn saved(&self, file: &Path) {
        self.users_files.add(file);
    }

    /// The policy for a command that an extension wants confined, whatever the mode. Fails if it cannot be.
    pub async fn confine(&self, agent: &Arc<Agent>, agent_env: &Arc<AgentEnv>) -> Result<Policy> {
        let checked = agent.check_sandbox(&agent_env.config).await;
        checked.map_err(|problem| anyhow!("commands cannot be confined here: {}", problem.reason))?;
        let (gate, agent, agent_env) = (self.clone(), agent.clone(), agent_env.clone());
        let confining = spawn_blocking(move || {
            let scope = if agent.approval() == Approval::Plan { Scope::Nothing } else { Scope::Files };
            let places = Places::of(&agent, &agent_env);
            gate.confinement(&agent, &agent_env, &places).policy(scope, &[], "")
        });
        confining.await?
    }

    /// Asks about what an extension does, wherever the model's own call with these effects would ask. An
    /// extension's tool may only be passing the model's arguments on. `action` completes "wants to".
    pub async fn approve(&self, agent: &Arc<Agent>, action: String, effects: Vec<Effect>) -> Result<()> {
        let agent_env = agent.await_env().await;
        let mode = agent.mode(&agent_env.config).await;
        if mode.approval == Approval::Auto {
            return Ok(());
        }
        let (gate, judged) = (self.clone(), agent.clone());
        let judging = spawn_blocking(move || {
            let places = Places::of(&judged, &agent_env);
            Judge::new(mode, true, gate.confinement(&judged, &agent_env, &places)).verdict(&effects)
        });
        let held = judging.await??.held;
        if held.is_empty() {
            return Ok(());
        }
        let reason = join_distinct(held.iter().map(|held| held.reason.clone()), "; ");
        ensure!(agent.is_attended(), "it needs approval ({reason}), and nobody is there to ask");
        let (grants, topic) =
            (grants_for(held), Topic::Approval { action, reason, preview: Preview::default() });
        let answer = agent.ask(Question::new(topic, options(&grants))).answer().await;
        let Some(Answer::Option { id }) = answer else { bail!("the user did not allow it") };
        if id == ALLOW_ALWAYS {
            self.grants.add(&agent.header.project, grants)?;
        }
        Ok(())
    }

    /// Asks in the agent's conversation for whatever `needed` returns, and fails unless the user allows it.
    /// `needed` is called again whenever the mode or the grants change.
    pub async fn obtain(
        &self,
        agent: &Arc<Agent>,
        needed: impl Fn() -> Result<Option<Consent>>,
    ) -> Result<()> {
        loop {
            let mut rules = agent.watch_rules();
            let Some(consent) = needed()? else { return Ok(()) };
            let mut question = agent.ask(consent.question());
            let answer = tokio::select! {
                biased;
                Some(answer) = question.answer() => answer,
                () = rules.changed() => continue,
            };
            let is_for_good = matches!(&answer, Answer::Option { id } if id == ALLOW_ALWAYS);
            consent.settle_in(&self.grants, answer, &agent.header.project)?;
            if is_for_good {
                agent.rejudge();
            }
            return Ok(());
        }
    }

    fn confinement<'a>(
        &'a self,
        agent: &'a Agent,
        agent_env: &'a Arc<AgentEnv>,
        places: &'a Places<'a>,
    ) -> Confinement<'a> {
        let Self { grants, secrets, git_files, users_files, executable, .. } = self;
        Confinement { agent, agent_env, places, grants, secrets, git_files, users_files, executable }
    }

    async fn judge(&self, tool: &dyn Tool, call: &Call) -> Result<Verdict> {
        let mode = call.agent.mode(&call.agent_env.config).await;
        if mode.approval == Approval::Auto {
            return Ok(Verdict::default());
        }
        let (gate, judged, is_builtin) = (self.clone(), call.clone(), tool.is_builtin());
        // Judging a command can walk thousands of files.
        let judging = spawn_blocking(move || {
            let Call { agent, agent_env, plan, .. } = &judged;
            let places = Places::of(agent, agent_env);
            Judge::new(mode, is_builtin, gate.confinement(agent, agent_env, &places)).verdict(&plan.effects)
        });
        let mut verdict = judging.await??;
        if !verdict.targets.is_empty() {
            self.judge_deletions(&mut verdict, call).await?;
        }
        for effect in call.plan.effects.iter().filter(|effect| limits::asks(effect, call)) {
            let reason = "the child's preset says to ask".into();
            verdict.held.push(Held { effect: effect.clone(), reason, always: Vec::new() });
        }
        Ok(verdict)
    }

    /// Holds a command that would destroy what undo cannot bring back.
    async fn judge_deletions(&self, verdict: &mut Verdict, call: &Call) -> Result<()> {
        let (root, targets) = (call.agent.root(), std::mem::take(&mut verdict.targets));
        let left_out = call.stop.run_until_cancelled(self.reviews.left_out(&root)).await;
        let left_out = left_out.context("Not run: the user stopped the turn.")??;
        let (gate, policy) = (self.clone(), verdict.policy.iter().flat_map(|it| it.files.iter()));
        let is_protected = |(file, access): &(&Path, Access)| {
            *access == Access::Read && file.starts_with(&root.header.project) && is_secret(file, None)
        };
        let protected: Vec<PathBuf> = policy.filter(is_protected).map(|(file, _)| file.into()).collect();
        let finding = spawn_blocking(move || {
            let (project, made) = (&root.header.project, &Made::by(&root, &gate.users_files, &gate.secrets));
            let precious = Precious { project, left_out: &left_out, made, protected: &protected };
            targets.iter().flat_map(|target| precious.within(target)).collect::<Vec<_>>()
        });
        let mut files = finding.await?;
        files.sort_unstable();
        files.dedup();
        let command = call.plan.effects.iter().find(|effect| matches!(effect, Effect::Command { .. }));
        if let Some(effect) = command.filter(|_| !files.is_empty()) {
            // The policy is used only if the user agrees, and then a secret file must not stay read-only.
            if let Some(policy) = &mut verdict.policy {
                files.iter().filter(|file| is_secret(file, None)).for_each(|file| policy.unprotect(file));
            }
            let project = &call.agent.header.project;
            let names =
                text::list(files.iter().map(|file| file.strip_prefix(project).unwrap_or(file).display()));
            let reason = format!("it may delete or overwrite what undo cannot bring back: {names}");
            verdict.held.push(Held { effect: effect.clone(), reason, always: Vec::new() });
        }
        Ok(())
    }
}

#[async_trait]
impl Hook for Gate {
    async fn before_call(&self, tool: &dyn Tool, arguments: &Value, call: &Call) -> Result<()> {
        // The log gets neither the command nor the arguments, since either may hold a secret.
        let log = |verdict: &str| {
            let (agent, mode) = (call.agent.id(), call.agent.approval());
            tracing::debug!(%agent, call = call.id, tool = tool.spec().name, %mode, "verdict: {verdict}");
        };
        limits::enforce(call)?;
        loop {
            let rules = call.agent.watch_rules();
            let is_judged = call.agent.approval() != Approval::Auto;
            let Verdict { held, policy, steps_out, files, .. } = self.judge(tool, call).await?;
            if held.is_empty() {
                log("free");
                call.clear(Clearance { is_unasked: is_judged && policy.is_none(), policy, steps_out, files });
                return Ok(());
            }
            let reason = join_distinct(held.iter().map(|held| held.reason.clone()), "; ");
            log(&format!("asks, because {}", if steps_out { "it would leave the sandbox" } else { &reason }));
            let actions = held.iter().map(|held| action(&held.effect, tool, call, steps_out));
            let action = join_distinct(actions, ", and ");
            // A preview's error is dropped, because it could quote the very file that is being asked about.
            let preview = tool.preview(arguments, call).await.unwrap_or_default();
            let grants = grants_for(held);
            let question = Question::new(Topic::Approval { action, reason, preview }, options(&grants));
            match call.ask_approval(question, rules).await {
                Asked::RulesChanged => {}
                Asked::Allowed { always } => {
                    log(if always { "allowed always" } else { "allowed once" });
                    if always {
                        self.grants.add(&call.agent.header.project, grants)?;
                        call.agent.rejudge();
                    }
                    call.clear(Clearance { is_unasked: false, policy, steps_out, files });
                    return Ok(());
                }
                Asked::Denied { reason } => {
                    log("denied");
                    match reason {
                        Some(reason) => bail!("Denied, and not run: {reason}"),
                        None => bail!("Denied by the user, and not run."),
                    }
                }
                Asked::Withdrawn(why) => {
                    log(&format!("withdrawn, because {why}"));
                    bail!("Not run: {why}.")
                }
            }
        }
    }
}

/// The grants that would free the whole call, or none if some part of it can only be allowed once.
fn grants_for(held: Vec<Held>) -> Vec<Grant> {
    if held.iter().any(|held| held.always.is_empty()) {
        return Vec::new();
    }
    let mut grants: Vec<Grant> = held.into_iter().flat_map(|held| held.always).collect();
    grants.dedup();
    grants
}

/// What the agent "wants to" do. Unlike a call's title, this is never cut short.
fn action(effect: &Effect, tool: &dyn Tool, call: &Call, steps_out: bool) -> String {
    let (name, header) = (&tool.spec().name, &call.agent.header);
    let project = header.checkout();
    match effect {
        Effect::Read(path) | Effect::Write(path) => {
            format!("{name} {}", path.strip_prefix(project).unwrap_or(path).display())
        }
        Effect::Command { line, cwd, .. } => {
            let place =
                (*cwd != header.cwd || !cwd.starts_with(project)).then(|| format!(", in {}", cwd.display()));
            match (if steps_out { ", outside the sandbox" } else { "" }.to_owned()
                + &place.unwrap_or_default())
                .as_str()
            {
                "" => format!("run {line}"),
                how => format!("run{how}, {line}"),
            }
        }
        Effect::Input { job, text, .. } => format!("type into {job}: {text}"),
        Effect::Checkout => "make a worktree".into(),
        Effect::Download(repository) => format!("download the model {repository}"),
        Effect::Mcp { server, tool, .. } => format!("call {tool} of the MCP server {server}"),
        Effect::Fetch(url) => format!("fetch {url}"),
        Effect::Delegate | Effect::Control | Effect::Extension { .. } | Effect::Unknown => {
            format!("use {name}")
        }
    }
}

fn join_distinct(parts: impl Iterator<Item = String>, separator: &str) -> String {
    let mut parts: Vec<String> = parts.collect();
    parts.dedup();
    parts.join(separator)
}
