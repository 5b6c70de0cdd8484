//! `bash` and `background_monitor`: the same job, waited for briefly or not at all.

use std::{path::PathBuf, pin::pin, sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{job, show_new_output};
use crate::{
    agent::{Agent, Call, CallPlan, Clearance, Effect},
    config::HumanDuration,
    job::{Job, Record, report},
    journal::{Role, ToolKind, ToolOutput},
    permission,
    permission::{shell, shell::Script},
    sandbox::Place,
    text,
    tools::{ToolServices, builtin::Builtin},
};

/// Long enough to see a service fail to start.
const SERVICE_INLINE: Duration = Duration::from_secs(2);
/// Linux limits a single argument to 128 KiB, and the command is passed to the shell as one.
const LONGEST_COMMAND: usize = 128_000;
/// Other agents have no services, so their models start a server as a task, which `rouse run` waits for.
const TASK_GOES_ON: &str = "It goes on in the background, and a notice will wake you when it ends. Do not poll. \
    If it never ends by itself, as with a server, kill it before your final answer, or that answer is held up.";
const ATTENDED_GOES_ON: &str = "The user is attached to it, so leave it running, and to them. A notice will wake \
    you when it ends. Do not poll.";
const SERVICE_GOES_ON: &str = "It goes on in the background as a service, so do not end your turn to wait for it. \
    To know when it is ready, use wait with `expect`.";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Bash {
    command: String,
    cwd: Option<String>,
    /// Short label, usable as an id
    name: Option<String>,
    /// true: a terminal to type into; false: pipes
    pty: Option<bool>,
    /// Seconds, or like "5m"
    timeout: Option<HumanDuration>,
    /// End it after this long without output
    idle_timeout: Option<HumanDuration>,
    /// Only if it is safe to run twice
    #[serde(default)]
    retry_on_worker_death: bool,
    /// A server or watcher; ends with `rouse run`
    #[serde(default)]
    service: bool,
    /// Why it must leave the sandbox; asks the user
    unsandboxed: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct BackgroundMonitor(Bash);

impl Bash {
    fn directory(&self, agent: &Agent) -> PathBuf {
        self.cwd.as_ref().map_or_else(|| agent.header.cwd.clone(), |cwd| agent.locate(cwd))
    }

    fn plan_command(&self, agent: &Agent, in_background: bool) -> Result<CallPlan> {
        let line = self.command.clone();
        ensure!(!line.trim().is_empty(), "`command` is empty.");
        ensure!(line.len() <= LONGEST_COMMAND, "The command is over 128 KB; write it to a script.");
        if let Some(culprit) = Script::parse(&line).detaches() {
            bail!(
                "Not run: with `{culprit}` the command would escape supervision. Leave that out and use \
             background_monitor, with service: true if it is meant to keep running."
            );
        }
        let cwd = self.directory(agent);
        let title = match cwd.strip_prefix(&agent.header.cwd).unwrap_or(&cwd) {
            below if below.as_os_str().is_empty() => line.clone(),
            other => format!("in {}: {}", other.display(), line.trim_start()),
        };
        // Some models fill in every field.
        let unsandboxed = self.unsandboxed.as_deref().map(|reason| text::headline(reason, 300));
        let unsandboxed = unsandboxed.filter(|reason| !reason.is_empty());
        let only_reads = permission::only_reads(&line);
        let effect = Effect::Command { only_reads, line, cwd, in_background, unsandboxed };
        Ok(CallPlan::new(ToolKind::Execute, &title, [effect]))
    }

    fn start(self, call: &Call, services: &Arc<ToolServices>, empty_input: bool) -> Result<Arc<Job>> {
        let cwd = self.directory(&call.agent);
        let defaults = job::record(&call.agent, &call.agent_env, self.command);
        let limit = |duration: Option<HumanDuration>| {
            duration.map(|duration| duration.0).filter(|limit| !limit.is_zero())
        };
        let name = self.name.map(|name| text::headline(&name, 60)).filter(|name| !name.is_empty());
        // Approval checked that no bare repository has been planted to make git run a program. A job or a
        // child could still plant one before git starts, so git itself is told to refuse them.
        let &Clearance { ref policy, is_unasked, steps_out, .. } = call.clearance()?;
        let runs_git = || {
            Script::parse(&defaults.command).commands.iter().any(|words| shell::program(words) == Some("git"))
        };
        let record = Record {
            refuses_bare_repositories: is_unasked && (steps_out || runs_git()),
            is_unasked,
            avoids_project_programs: is_unasked && steps_out,
            name: name.unwrap_or(defaults.name),
            role: if self.service { Role::Service } else { Role::Task },
            cwd,
            pty: self.pty.unwrap_or(true),
            empty_input,
            timeout: limit(self.timeout),
            idle_timeout: limit(self.idle_timeout),
            retry_on_worker_death: self.retry_on_worker_death,
            ..defaults
        };
        job::start(
            services,
            &call.agent,
            &call.agent_env,
            record.confined(policy.clone()),
            Some(call.id.clone()),
        )
    }
}

impl Builtin for Bash {
    const NAME: &str = "bash";
    const KIND: ToolKind = ToolKind::Execute;
    const DESCRIPTION: &str = "Run a shell command as a job. Stdin is empty, and cd does not last. A quick one returns its \
        output; one that takes longer goes on in the background and wakes you when it ends. Never use & or nohup.";

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        self.plan_command(agent, false)
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let inline = call.agent_env.config.jobs.inline.0;
        let inline_limit = if self.service { inline.min(SERVICE_INLINE) } else { inline };
        // A service holds nothing up, and many watchers exit as soon as their input ends.
        let empty_input = self.pty != Some(true) && !self.service;
        let mut job = self.start(call, services, empty_input)?;
        let mut stop_waiting = pin!(tokio::time::timeout(inline_limit, call.interrupted()));
        let mut result = String::new();
        loop {
            let id = &job.record.id;
            let has_update = tokio::select! {
                biased;
                () = call.stop.cancelled() => {
                    call.agent.end_work(id).await;
                    false
                }
                () = call.agent.has_update(id) => true,
                _ = &mut stop_waiting => false,
            };
            let Some(update) = call.take_updates(id).pop() else {
                let mask = services.mask(&call.agent).await;
                let advice = if job.is_attended().await { ATTENDED_GOES_ON } else { advice_on(&job) };
                let (status, output) = (report::running(&job), show_new_output(&job, call, &mask));
                result += &format!("{status}\n{advice}\nOutput so far:\n{output}");
                return Ok(ToolOutput::text(result));
            };
            result += &update.text();
            // The update says whether there is a rerun, and a notice tells its end if it is not followed here.
            let again = if has_update && job.record.retry_on_worker_death {
                call.stop.run_until_cancelled(job::rerun_of(services, &call.agent, id)).await
            } else {
                None
            };
            let Some(Ok(Some(again))) = again else {
                let is_error = update.outcome.is_some_and(|outcome| !outcome.succeeded);
                if is_error && call.clearance()?.steps_out && job.record.command.contains("/tmp/") {
                    let scratch = Place::of(&job.record.project, &services.state).scratch();
                    result +=
                        &format!("\nOutside the sandbox, what you put in /tmp is in {}.", scratch.display());
                }
                return Ok(ToolOutput { is_error, ..ToolOutput::text(result) });
            };
            result += "\n\n";
            job = again;
        }
    }
}

impl Builtin for BackgroundMonitor {
    const NAME: &str = "background_monitor";
    const KIND: ToolKind = ToolKind::Execute;
    const DESCRIPTION: &str = "Run a slow, finite command (a build, tests, a CI watch) in the background; it wakes \
        you when the command ends.\nReturns at once: say what is under way and end your turn. Also starts servers \
        (service) and interactive programs to drive with send.";
    const ARGUMENTS_AS: Option<&str> = Some(Bash::NAME);

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        self.0.plan_command(agent, true)
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let job = self.0.start(call, services, false)?;
        job.started().await;
        Ok(ToolOutput::text(format!("{}\n{}", report::running(&job), advice_on(&job))))
    }
}

/// What the model is told of a job that its call leaves running.
fn advice_on(job: &Job) -> &'static str {
    if job.record.role == Role::Service { SERVICE_GOES_ON } else { TASK_GOES_ON }
}
