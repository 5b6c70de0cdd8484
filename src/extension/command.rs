//! `ctx.exec` and `ctx.process`. Their jobs are in no agent's ledger, so the model is told nothing about them.

use std::{
    fs::File,
    future::pending,
    io::{BufRead, BufReader, Read, Seek},
    mem,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use mlua::{Lua, MultiValue, Table, UserData, UserDataRef};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Services,
    action::Action,
    owner::{Owner, Source, WeakOwner},
    runtime,
    script::Scope,
    values,
};
use crate::{
    config::{CommandLine, HumanDuration, paths},
    job::{Exit, Job, Record},
    journal::Role,
    rpc::Event,
    secrets::Mask,
    text, tools,
};

/// Of all that `exec` gives, and of one line that a process gives.
const LARGEST_OUTPUT: u64 = 8 << 20;
/// How long a process has to exit by itself once its input is closed. It may be saving its state.
const CLOSING_TIME: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    timeout: Option<HumanDuration>,
    cwd: Option<String>,
    sandbox: bool,
    pty: bool,
    stdin: Option<String>,
}

/// Dropping this ends the job, so that a cancelled function leaves no command running.
struct Started {
    job: Arc<Job>,
    _wanted: DropGuard,
}

struct Process {
    started: Started,
    mask: Arc<Mask>,
    /// The job's log, and the start of a line whose end has yet to be written.
    output: tokio::sync::Mutex<(BufReader<File>, Vec<u8>)>,
}

#[derive(Clone, Copy, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
enum ProcessVerb {
    Read,
    Write,
    Close,
}

pub async fn exec(action: &Action) -> Result<Value> {
    let (script, options): (_, Options) = (&action.script, action.options(1)?);
    ensure!(!options.pty || options.stdin.is_none(), "`stdin` cannot go with `pty`");
    let _keeps_host = script.services.functions.token();
    let started = start(action, &options, Role::Task).await?;
    let job = &started.job;
    if let Some(text) = &options.stdin {
        job.write(text.clone()).await;
        job.close_input().await;
    }
    let exit = job.ended().await;
    let mut output = Vec::new();
    File::open(job.log())?.take(LARGEST_OUTPUT).read_to_end(&mut output)?;
    let output = if options.pty {
        // Only the latest job of each command is kept, or a command on a timer would fill the list.
        if let Some(earlier) =
            script.last_jobs.lock().insert(job.record.command.clone(), job.record.id.clone())
        {
            script.services.tools.jobs.discard(&earlier);
        }
        text::clean(&output)
    } else {
        // Editors get no row of this job, whose end would have them look for changed files.
        script.services.dashboard.publish(Event::FilesChanged);
        text::decode(&output).into_owned()
    };
    let mut ran = describe(&exit);
    ran["output"] = mask(action, &options).await.apply(output).into();
    Ok(ran)
}

/// The functions of which the prelude makes `ctx.process`. `start` returns an error message and a process. The
/// others take that process, and return an error message, a result, and why there is no result.
pub fn process_functions(lua: &Lua) -> mlua::Result<Table> {
    let start = |lua: Lua, (scope, given): (UserDataRef<Scope>, MultiValue)| {
        runtime::collect_after_each_task(&lua);
        let action = Action::new(&lua, &scope, given);
        async move {
            Ok(match async { Process::start(&action?).await }.await {
                Ok(process) => (None, Some(process)),
                Err(error) => (Some(format!("ctx.process: {error:#}")), None),
            })
        }
    };
    let table = lua.create_table_from([("start", lua.create_async_function(start)?)])?;
    for &verb in <ProcessVerb as strum::VariantArray>::VARIANTS {
        let function = move |lua: Lua, (process, argument): (UserDataRef<Process>, mlua::Value)| async move {
            let argument = values::from_lua(&lua, argument).map_err(|error| anyhow!("{error}"));
            let done = async { process.perform(verb, argument?).await }.await;
            let done = done.with_context(|| format!("process.{verb}"));
            let why = done.as_ref().ok().and_then(|done| done.as_ref().err().copied());
            let (problem, result) = values::outcome(&lua, done.map(Result::unwrap_or_default))?;
            Ok((problem, result, why))
        };
        table.set(verb.to_string(), lua.create_async_function(function)?)?;
    }
    Ok(table)
}

impl UserData for Process {}

impl Process {
    async fn start(action: &Action) -> Result<Self> {
        let options: Options = action.options(1)?;
        ensure!(!options.pty && options.stdin.is_none(), "it takes neither `pty` nor `stdin`; use `write`");
        let started = start(action, &options, Role::Service).await?;
        let cwd = &started.job.record.cwd;
        ensure!(cwd.is_dir(), "the directory {} does not exist", cwd.display());
        let log = BufReader::new(File::open(started.job.log())?);
        Ok(Self { started, mask: mask(action, &options).await, output: (log, Vec::new()).into() })
    }

    /// The inner error says why a read gives no line.
    async fn perform(&self, verb: ProcessVerb, argument: Value) -> Result<Result<Value, &'static str>> {
        let job = &self.started.job;
        Ok(match verb {
            ProcessVerb::Read => {
                let limit = Option::<HumanDuration>::deserialize(argument).context("bad `timeout`")?;
                match timeout(limit.map_or(Duration::MAX, |limit| limit.0), self.read_line()).await {
                    Ok(line) => line?.map(Value::from).ok_or("ended"),
                    Err(_) => Err("timeout"),
                }
            }
            ProcessVerb::Write => {
                ensure!(job.exit().is_none(), "the process has ended");
                job.write(String::deserialize(argument).context("bad `text`")?).await;
                Ok(Value::Null)
            }
            ProcessVerb::Close => Ok(describe(&close(job).await)),
        })
    }

    /// `None` once the process has ended and all its output has been read. Cancel safe.
    async fn read_line(&self) -> Result<Option<String>> {
        let (job, (log, line)) = (&self.started.job, &mut *self.output.lock().await);
        loop {
            let has_ended = job.exit().is_some();
            log.by_ref().take(LARGEST_OUTPUT - line.len() as u64).read_until(b'\n', line)?;
            if line.ends_with(b"\n") || line.len() as u64 == LARGEST_OUTPUT || (has_ended && !line.is_empty())
            {
                let line = mem::take(line);
                return Ok(Some(
                    self.mask.apply(text::decode(&line).trim_end_matches(['\r', '\n']).to_owned()),
                ));
            }
            if has_ended {
                return Ok(None);
            }
            match job.await_output(log.stream_position()? + 1).await {
                Some(extent) => {
                    ensure!(extent.dropped == 0, "its output has outgrown jobs.log_limit or the disk")
                }
                None => drop(job.ended().await),
            }
        }
    }
}

async fn start(action: &Action, options: &Options, role: Role) -> Result<Started> {
    let Action { script, owner, lineage, .. } = action;
    let command = match action.argument(0, "command")? {
        CommandLine::Shell(line) => line,
        CommandLine::Words(words) => shlex::try_join(words.iter().map(String::as_str))?,
    };
    let (agent_env, services) = (owner.env().await, &script.services);
    let policy = match options.sandbox {
        true => Some(services.tools.gate.confine(owner.agent().context("`sandbox`")?, &agent_env).await?),
        false => None,
    };
    let (record, mut env, may_be_confined) = match owner {
        Owner::Agent(agent) => (
            tools::job_record(agent, &agent_env, command),
            tools::job_environment(agent, &agent_env),
            agent.approval().wants_sandbox(),
        ),
        Owner::Project(project) => (
            Record {
                name: script.name.clone(),
                ..Record::new(command, project.dir.clone(), &agent_env.config.jobs)
            },
            tools::ownerless_environment(&agent_env),
            true,
        ),
    };
    // A confined job could put a `git` into an active `.venv/bin`, and so have it run with the user's rights.
    if may_be_confined && policy.is_none() {
        env = env.outside(&record.project);
    }
    let record = Record {
        role,
        pty: options.pty,
        is_unlisted: !options.pty,
        empty_input: role == Role::Task && !options.pty && options.stdin.is_none(),
        timeout: options.timeout.map(|duration| duration.0),
        cwd: paths::expand(options.cwd.as_deref().unwrap_or(""), &record.cwd, &agent_env.variables),
        ..record
    };
    services.tools.jobs.check_room(&agent_env.config.jobs)?;
    let job = services.tools.jobs.start(record.confined(policy), &env);

    let unwanted = CancellationToken::new();
    // The new copy's handlers start their processes again, whereas a call or a command has to run to its end.
    let ends_with_script = role == Role::Service && lineage.source == Source::Event && lineage.work.is_none();
    let retired = if ends_with_script { script.retired.clone() } else { CancellationToken::new() };
    tokio::spawn(supervise(job.clone(), owner.downgrade(), services.clone(), unwanted.clone(), retired));
    Ok(Started { job, _wanted: unwanted.drop_guard() })
}

/// Has the job's connections decided, ends it when either token is cancelled, and then removes its files.
async fn supervise(
    job: Arc<Job>,
    owner: WeakOwner,
    services: Arc<Services>,
    unwanted: CancellationToken,
    retired: CancellationToken,
) {
    let connections = async {
        loop {
            let destination = job.next_connection().await;
            let Some(Owner::Agent(agent)) = owner.upgrade() else { return pending().await };
            services.tools.gate.decide_connection(destination, &job, &agent).await;
        }
    };
    tokio::select! {
        _ = job.ended() => {}
        () = unwanted.cancelled() => {}
        () = retired.cancelled() => {}
        () = connections => {}
    }
    if job.record.role == Role::Service {
        close(&job).await;
    }
    job.kill().await;
    unwanted.cancelled().await;
    if job.record.is_unlisted {
        services.tools.jobs.discard(&job.record.id);
    }
}

async fn close(job: &Job) -> Exit {
    job.close_input().await;
    let _ = timeout(CLOSING_TIME, job.ended()).await;
    job.kill().await
}

/// A confined command can read the project's secrets, which must not reach the model through an extension.
async fn mask(action: &Action, options: &Options) -> Arc<Mask> {
    match &action.owner {
        Owner::Agent(agent) if options.sandbox => action.script.services.tools.mask(agent).await,
        Owner::Agent(_) | Owner::Project(_) => Arc::default(),
    }
}

fn describe(exit: &Exit) -> Value {
    json!({ "code": exit.code.unwrap_or(-1), "state": exit.state() })
}
