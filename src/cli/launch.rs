//! Making sure that a host is running, and that it is not older than this executable.

use std::{fs::File, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{process::Command, time::timeout};

use super::{connection::Connection, remark};
use crate::{
    config::paths::StateDir,
    job::JOB_VARIABLE,
    protocol::{AGENT_VARIABLE, Environment, HostStatus, Origin, Request},
    text,
};

const PATIENCE: Duration = Duration::from_secs(30);

pub async fn current_host(env: &Environment) -> Result<Connection> {
    let state = StateDir::locate(env)?;
    // A host started from a job would be one of the job's processes, and end with it.
    let in_job = env.get(JOB_VARIABLE).is_some_and(|dir| Path::new(dir).starts_with(state.root()));
    match running_host(&state).await? {
        Some((connection, status)) if in_job || !status.is_outdated() => return Ok(connection),
        _ => ensure!(!in_job, "no host is running, and a job cannot start one"),
    }

    state.create()?;
    let lock = File::create(state.launch_lock())
        .with_context(|| format!("cannot write to {}", state.root().display()))?;
    lock.lock()?;
    let origins = match running_host(&state).await? {
        Some((connection, status)) if !status.is_outdated() => return Ok(connection),
        Some((mut old, _)) => {
            remark("rouse: replacing an older host; its agents and jobs carry on");
            let origins: Vec<Origin> =
                old.call(Request::Shutdown { replaced: true }).await.unwrap_or_default();
            old.closed().await;
            origins
        }
        None => Vec::new(),
    };
    start().await?;
    let dial = async || {
        Connection::dial(&state)
            .await
            .with_context(|| format!("the host has exited; see {}", state.log().display()))
    };
    for origin in origins {
        dial().await?.call::<HostStatus>(Request::Hello { origin, editor: false }).await?;
    }
    dial().await
}

/// `None` too for a host that is on its way out.
pub async fn running_host(state: &StateDir) -> Result<Option<(Connection, HostStatus)>> {
    let Some(connection) = Connection::dial(state).await else { return Ok(None) };
    let status = timeout(PATIENCE, connection.call(Request::Status)).await;
    let status =
        status.with_context(|| format!("the host does not answer on {}", state.socket().display()))?;
    Ok(status.ok().map(|status| (connection, status)))
}

async fn start() -> Result<()> {
    let mut host = Command::new(std::env::current_exe()?)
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
        let complaint = host.wait_with_output().await?.stderr;
        anyhow::bail!(
            "cannot start the host: {}",
            text::decode(&complaint).trim().trim_start_matches("rouse: ")
        );
    }
    Ok(())
}
