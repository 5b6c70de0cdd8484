//! A job as owned work: started for an agent, watched to its end, and reported.

use std::{pin::pin, sync::Arc};

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    agent::{Agent, WorkHandle},
    config::{AGENT_VARIABLE, Environment},
    id::{Id, Kind},
    job::{Job, Record, report},
    journal::{Role, State, Work, WorkUpdate},
    permission,
    permission::{shell, shell::Script},
    provider::AgentEnv,
    text,
    tools::ToolServices,
    worktree,
};

const PAGERS: [&str; 8] =
    ["PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "SYSTEMD_PAGER", "AWS_PAGER", "BAT_PAGER", "PSQL_PAGER"];

/// A job's record with the user's settings, to be adjusted before it is started.
pub fn record(agent: &Agent, agent_env: &AgentEnv, command: String) -> Record {
    let script = Script::parse(&command);
    let program = script.commands.iter().filter_map(|words| shell::program(words)).find(|name| *name != "cd");
    Record {
        name: text::headline(program.unwrap_or("job"), 40),
        owner: Some(agent.id().clone()),
        project: agent.header.project.clone(),
        ..Record::new(command, agent.header.cwd.clone(), &agent_env.config.jobs)
    }
}

/// Runs the user's `!command`. The agent reads the result along with its next message.
pub fn share_command(
    services: &Arc<ToolServices>,
    agent: &Arc<Agent>,
    agent_env: &AgentEnv,
    command: String,
) -> Result<()> {
    let record = Record { role: Role::Shared, ..record(agent, agent_env, command) };
    start(services, agent, agent_env, record, None)?;
    Ok(())
}

pub fn start(
    services: &Arc<ToolServices>,
    agent: &Arc<Agent>,
    agent_env: &AgentEnv,
    record: Record,
    call: Option<String>,
) -> Result<Arc<Job>> {
    services.jobs.check_room(&agent_env.config.jobs)?;
    let title = text::headline(&record.command, 200);
    let handle = agent.own(Work {
        id: record.id.clone(),
        name: record.name.clone(),
        title,
        role: record.role,
        call,
        task_bound: agent.settings().task_bound,
        is_private: false,
    })?;
    let mut env = environment(agent, agent_env);
    if record.empty_input {
        // Nobody could use an editor, so git takes the message that it has prepared, or gives up without one.
        env.set("GIT_EDITOR", "true");
    }
    if record.is_unasked {
        permission::neutralize(&mut env, &record.command);
    }
    if record.avoids_project_programs {
        env = env.outside(&record.project);
    }
    if record.refuses_bare_repositories {
        env.add_git_setting("safe.bareRepository", "explicit");
    }
    let job = services.jobs.start(record, &env);
    tokio::spawn(watch(services.clone(), job.clone(), handle));
    Ok(job)
}

pub fn adopt(services: &Arc<ToolServices>, handle: WorkHandle) {
    let services = services.clone();
    tokio::spawn(async move {
        match services.jobs.find_when_readable(&handle.work.id).await {
            Ok(job) => watch(services, job, handle).await,
            Err(error) => handle.report_lost(&format!("{error:#}")),
        }
    });
}

pub fn environment(agent: &Agent, agent_env: &AgentEnv) -> Environment {
    let mut env = ownerless_environment(agent_env);
    env.set(AGENT_VARIABLE, agent.id().as_str());
    if let Some(file) = worktree::excludes_file(agent) {
        env.add_git_setting("core.excludesFile", &file.to_string_lossy());
    }
    env
}

/// The part of a job's environment that depends on no agent.
pub fn ownerless_environment(agent_env: &AgentEnv) -> Environment {
    let mut env = agent_env.job_variables();
    for name in PAGERS {
        env.set(name, "cat");
    }
    env.set("TERM", "xterm-256color");
    env
}

/// Reports the job's prompts and its ending to its owner.
async fn watch(services: Arc<ToolServices>, job: Arc<Job>, handle: WorkHandle) {
    let owner = handle.owner();
    // Secrets are looked for while the job runs, so that its ending need not wait for the walk.
    services.mask(owner).await;
    let current_mask = async || {
        // An adopted job can end before any client has brought the variables whose values must be masked.
        handle.kill.run_until_cancelled(owner.await_env()).await;
        services.mask(owner).await
    };
    let mut connections = pin!(services.gate.decide_connections(&job, owner));
    let exit = loop {
        tokio::select! {
            biased;
            exit = job.ended() => break exit,
            () = handle.kill.cancelled() => break job.kill().await,
            never = &mut connections => match never {},
            screen = job.next_prompt() => {
                let screen = current_mask().await.apply(screen);
                let advice = if job.is_attended().await {
                    "The user has just attached to it, so leave it to them."
                } else if job.record.empty_input {
                    "It has none: kill it, and if need be run it with `pty: true`."
                } else {
                    "Answer with send, or kill it."
                };
                let running = report::running(&job);
                let status = format!("{running}\nIt seems to be waiting for input. {advice} Its screen:\n");
                handle.report(WorkUpdate { status, body: screen, wakes: true, ..WorkUpdate::default() });
            }
        }
    };
    if !exit.incidents.planted.is_empty() {
        let names = text::list(exit.incidents.planted.iter().map(|file| file.display()));
        owner
            .root()
            .warn(format!("These appeared while a command ran, where git would load or run them: {names}"));
    }
    let mut ending = report::ending(&job, &exit, &*current_mask().await);
    if owner.env().is_none() && !ending.body.is_empty() {
        (ending.body, ending.unseen) = ("(See the output with check.)".into(), None);
    }
    if job.is_killed_by_user() {
        ending.footer += "\nThe user killed it.";
    }
    if job.record.role == Role::Shared {
        ending.status = format!("The user ran: {}\n{}", job.record.command, ending.status);
    }
    if exit.state() == State::WorkerDead && job.record.retry_on_worker_death {
        match handle.kill.run_until_cancelled(rerun(&services, &job, &handle)).await {
            Some(Ok(again)) => {
                ending.footer = format!("\nIt is being run once more, as {again}.");
                ending.wakes = false;
            }
            Some(Err(error)) => ending.footer = format!("\nIt could not be run again: {error:#}"),
            None => {}
        }
    }
    handle.report(ending);
}

async fn rerun(services: &Arc<ToolServices>, dead: &Job, handle: &WorkHandle) -> Result<Id> {
    let owner = handle.owner();
    // A host may have died after starting the rerun and before reporting the first job.
    if let Some(started) = rerun_of(services, owner, &dead.record.id).await? {
        return Ok(started.record.id.clone());
    }
    let agent_env = owner.await_env().await;
    let id = Id::random(Kind::Job);
    let record = Record {
        id: id.clone(),
        retry_on_worker_death: false,
        rerun_of: Some(dead.record.id.clone()),
        started: Timestamp::now(),
        ..dead.record.clone()
    };
    start(services, owner, &agent_env, record, handle.work.call.clone())?;
    Ok(id)
}

pub async fn rerun_of(services: &ToolServices, owner: &Agent, first: &Id) -> Result<Option<Arc<Job>>> {
    let ids = owner.work().into_iter().rev().map(|work| work.id);
    let later: Vec<Id> = ids.take_while(|id| id != first).filter(|id| id.kind() == Kind::Job).collect();
    services.jobs.find_rerun(first, &later).await
}
