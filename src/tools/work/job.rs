//! A job as owned work: started for an agent, watched to its end, and reported.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    agent::{Agent, Owned, Surroundings},
    job::{Job, Record, report},
    protocol::{AGENT_VARIABLE, Environment, Id, Kind, Outcome, Role, State, Usage, Work},
    text,
    tools::{
        Kit,
        shell::{self, Script},
    },
};

/// A job could drive the editor through the first two; the rest describe the client, not the job.
const WITHHELD: [&str; 8] =
    ["NVIM", "NVIM_LISTEN_ADDRESS", "VIM", "VIMRUNTIME", "MYVIMRC", "COLUMNS", "LINES", "CDPATH"];
const PAGERS: [&str; 8] =
    ["PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "SYSTEMD_PAGER", "AWS_PAGER", "BAT_PAGER", "PSQL_PAGER"];

/// A job's record with the user's settings, to be adjusted before it is started.
pub fn record(agent: &Agent, surroundings: &Surroundings, command: String) -> Record {
    let script = Script::parse(&command);
    let program = script.commands.iter().filter_map(|words| shell::program(words)).find(|name| *name != "cd");
    Record {
        name: text::headline(program.unwrap_or("job"), 40),
        owner: Some(agent.id().clone()),
        project: agent.header.project.clone(),
        ..Record::new(command, agent.header.cwd.clone(), &surroundings.config.jobs)
    }
}

/// Runs the user's `!command`. The agent reads the result along with its next message.
pub fn share_command(
    kit: &Arc<Kit>,
    agent: &Arc<Agent>,
    surroundings: &Surroundings,
    command: String,
) -> Result<()> {
    start(
        kit,
        agent,
        surroundings,
        Record { role: Role::Shared, ..record(agent, surroundings, command) },
        None,
    )
    .map(drop)
}

pub fn start(
    kit: &Arc<Kit>,
    agent: &Arc<Agent>,
    surroundings: &Surroundings,
    record: Record,
    call: Option<String>,
) -> Result<Arc<Job>> {
    kit.jobs.check_room(&surroundings.config.jobs)?;
    let title = text::headline(&record.command, 200);
    let owned = agent.own(Work {
        id: record.id.clone(),
        name: record.name.clone(),
        title,
        role: record.role,
        call,
        task_bound: agent.settings().task_bound,
    })?;
    let job = kit.jobs.start(record, &environment(agent, surroundings));
    tokio::spawn(watch(kit.clone(), job.clone(), owned));
    Ok(job)
}

pub fn adopt(kit: &Arc<Kit>, owned: Owned) {
    match kit.jobs.get(&owned.work.id) {
        Some(job) => drop(tokio::spawn(watch(kit.clone(), job, owned))),
        None => owned.lose("its files are gone, or the host died before it could start it"),
    }
}

pub fn environment(agent: &Agent, Surroundings { env, config }: &Surroundings) -> Environment {
    let mut env = env.clone();
    for name in config
        .key_variables()
        .chain(WITHHELD)
        .filter(|name| !config.jobs.pass_env.iter().any(|passed| passed == name))
    {
        env.remove(name);
    }
    PAGERS.iter().for_each(|name| env.set(name, "cat"));
    env.set("TERM", "xterm-256color");
    env.set(AGENT_VARIABLE, agent.id().as_str());
    env
}

async fn watch(kit: Arc<Kit>, job: Arc<Job>, owned: Owned) {
    let exit = loop {
        tokio::select! {
            biased;
            exit = job.ended() => break exit,
            () = owned.kill.cancelled() => break job.kill().await,
            screen = job.next_prompt() => owned.tell(format!(
                "{}\nIt seems to be waiting for input. Answer with send, or kill it. Its screen:\n{screen}",
                report::running(&job)
            )),
        }
    };
    let seconds = job.elapsed().as_secs_f64();
    let outcome = Outcome {
        state: exit.state(),
        succeeded: exit.succeeded(),
        seconds,
        tools: 0,
        usage: Usage::default(),
    };
    let text = match job.record.role {
        Role::Shared => format!("The user ran: {}\n{}", job.record.command, report::full(&job)),
        Role::Task | Role::Service => report::full(&job),
    };
    if outcome.state != State::WorkerDead || !job.record.retry_on_worker_death {
        return owned.end(text, outcome);
    }
    match owned.kill.run_until_cancelled(rerun(&kit, &job, &owned)).await {
        Some(Ok(again)) => {
            owned.end_quietly(format!("{text}\nIt is being run once more, as {again}."), outcome)
        }
        Some(Err(error)) => owned.end(format!("{text}\nIt could not be run again: {error:#}"), outcome),
        None => owned.end(text, outcome),
    }
}

async fn rerun(kit: &Arc<Kit>, dead: &Job, owned: &Owned) -> Result<Id> {
    let owner = owned.owner();
    // A host may have died after starting the rerun and before reporting the first job.
    if let Some(started) = rerun_of(kit, owner, &dead.record.id) {
        return Ok(started.record.id.clone());
    }
    let surroundings = owner.await_surroundings().await;
    let id = Id::random(Kind::Job);
    let record = Record {
        id: id.clone(),
        retry_on_worker_death: false,
        rerun_of: Some(dead.record.id.clone()),
        started: Timestamp::now(),
        ..dead.record.clone()
    };
    start(kit, owner, &surroundings, record, owned.work.call.clone()).map(|_| id)
}

pub fn rerun_of(kit: &Kit, owner: &Agent, first: &Id) -> Option<Arc<Job>> {
    let later = owner.work().into_iter().rev().take_while(|work| work.id != *first);
    later.filter_map(|work| kit.jobs.get(&work.id)).find(|job| job.record.rerun_of.as_ref() == Some(first))
}
