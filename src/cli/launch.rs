//! Making sure that a host is running, and that it is not older than this executable.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::{process::Command, task::spawn_blocking, time::timeout};

use super::{connection::Connection, print_stderr};
use crate::{
    config::{AGENT_VARIABLE, Environment, paths::StateDir},
    http,
    job::{JOB_VARIABLE, caller::Caller},
    rpc::{
        ClientKind, Disconnected, ErrorCode, HostStatus, Origin,
        handshake::PROTOCOL,
        request::{Hello, Request, Shutdown, Status},
    },
    text,
};

const STATUS_TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPTS: usize = 4;

/// Looked up early, because the running executable has no path once an update has replaced its file.
static EXECUTABLE: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());

/// Connects and says hello, starting a host if there is none.
pub async fn connect(kind: ClientKind) -> Result<Connection> {
    let origin = Origin::current().context("cannot tell the current directory")?;
    Ok(reach(&origin.env, || hello(origin.clone(), kind)).await?.0)
}

/// Replaces a connection that has closed, unless the user stopped the host.
pub async fn reconnect(connection: &mut Connection, kind: ClientKind) -> Result<()> {
    connection.closed().await;
    ensure!(
        !connection.is_stopped,
        "the host was stopped; its agents carry on when rouse next runs in their project"
    );
    *connection = connect(kind).await?;
    Ok(())
}

fn hello(origin: Origin, kind: ClientKind) -> Hello {
    Hello { protocol: PROTOCOL, origin, client: kind }
}

/// Connects to an up-to-date host and sends the `opening` request. If the host exits before it replies,
/// another host is started.
pub async fn reach<R: Request>(env: &Environment, opening: impl Fn() -> R) -> Result<(Connection, R::Reply)> {
    LazyLock::force(&EXECUTABLE);
    let state = StateDir::locate(env)?;
    for _ in 0..ATTEMPTS {
        let attempt = async {
            let connection = current_host(&state, env).await?;
            connection.call(opening()).await.map(|status| (connection, status))
        };
        match attempt.await {
            Err(error) if error.is::<Disconnected>() => {}
            reached => return reached,
        }
    }
    bail!("the host keeps exiting; see {}", state.log().display())
}

async fn current_host(state: &StateDir, env: &Environment) -> Result<Connection> {
    // A host started from a job would be one of the job's processes, and would be killed when the job ends.
    let in_job = env.get(JOB_VARIABLE).is_some_and(|dir| Path::new(dir).starts_with(state.root()));
    match running_host(state).await? {
        Some((connection, status)) if in_job || !status.is_outdated() => return Ok(connection),
        _ => ensure!(!in_job, "no host is running, and a job cannot start one"),
    }

    state.create()?;
    let lock = File::create(state.launch_lock())
        .with_context(|| format!("cannot write to {}", state.root().display()))?;
    // The wait for another client must not keep this one from noticing an interrupt.
    let _lock = spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    let origins = match running_host(state).await? {
        Some((connection, status)) if !status.is_outdated() => return Ok(connection),
        Some((mut old, _)) => {
            let origins = match old.call(Shutdown { replaced: true }).await {
                // The host has identified this process as part of a job. A job may not replace the host, so
                // it uses the old one.
                Err(error) if ErrorCode::of(&error) == ErrorCode::Refused => return Ok(old),
                origins => origins.unwrap_or_default(),
            };
            print_stderr("rouse: replacing an older host; its agents and jobs carry on");
            old.closed().await;
            origins
        }
        None => Vec::new(),
    };
    start().await?;
    let dial = async || Connection::dial(state).await.ok_or(Disconnected);
    for origin in origins {
        dial().await?.call(hello(origin, ClientKind::Script)).await?;
    }
    Ok(dial().await?)
}

/// Connects to the running host. Returns `None` if there is no host, or if the host is exiting.
pub async fn running_host(state: &StateDir) -> Result<Option<(Connection, HostStatus)>> {
    let Some(connection) = Connection::dial(state).await else { return Ok(None) };
    let status = timeout(STATUS_TIMEOUT, connection.call(Status {})).await;
    let status =
        status.with_context(|| format!("the host does not answer on {}", state.socket().display()))?;
    Ok(status.ok().map(|status| (connection, status)))
}

/// Whether an agent's job has started this process. Commands that use stored credentials without the host ask.
pub fn is_in_job() -> Result<bool> {
    let state = StateDir::locate(&Environment::current())?;
    Ok(matches!(Caller::of_process(std::process::id(), &state), Caller::Job(_) | Caller::Server))
}

async fn start() -> Result<()> {
    let mut command = Command::new(EXECUTABLE.as_ref().context("cannot find this executable")?);
    for name in http::TRUST_VARIABLES {
        command.env_remove(name);
    }
    let mut host = command
        .arg("serve")
        .current_dir("/")
        .env_remove(JOB_VARIABLE)
        .env_remove(AGENT_VARIABLE)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start the host")?;
    let mut ready = Vec::new();
    tokio::io::copy(&mut host.stdout.take().context("the host has no output")?, &mut ready).await?;
    if ready.is_empty() {
        let stderr = host.wait_with_output().await?.stderr;
        ensure!(!stderr.is_empty(), Disconnected);
        bail!("cannot start the host: {}", text::decode(&stderr).trim().trim_start_matches("rouse: "));
    }
    Ok(())
}
