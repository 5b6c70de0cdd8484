//! The one-shot commands for people and scripts.

use std::process::ExitCode;

use anyhow::Result;

use super::{
    connection::Connection,
    launch,
    list::{project_name, state},
    output, print_stderr,
};
use crate::{
    config::{Environment, paths::StateDir},
    id::{Id, Kind},
    journal::State,
    rpc::{
        ClientKind, Disconnected, Draft, HostStatus, Row,
        request::{Find, Kill, List, SendMessage, Shutdown, Status, TypeLine, Wait},
    },
    text,
};

async fn connect() -> Result<Connection> {
    launch::connect(ClientKind::Script).await
}

pub async fn send(target: String, text: String) -> Result<ExitCode> {
    let connection = connect().await?;
    let row = connection.call(Find { target }).await?;
    if row.job().is_some() {
        connection.call(TypeLine { job: row.id, text }).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let message = Draft { text: text.into(), ..Draft::default() };
    let sent = connection
        .call(SendMessage { target: Some(row.id.to_string()), message, origin: None, settings: None })
        .await?;
    for line in sent.output.iter().chain(&sent.draft) {
        output(&text::sanitize_for_terminal(line))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn wait(targets: Vec<String>) -> Result<ExitCode> {
    let mut connection = connect().await?;
    // Every name is looked up first, so that a mistake shows at once.
    let mut ids = Vec::new();
    for target in targets {
        ids.push(connection.call(Find { target }).await?.id);
    }
    let mut code = ExitCode::SUCCESS;
    for id in ids {
        let row = await_end(&mut connection, &id).await?;
        print_stderr(&format!("{} ({id}): {}", row.name, state(&row)));
        if !row.succeeded() {
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}

/// The row of an agent or job once it is over, however often the host restarts meanwhile.
pub async fn await_end(connection: &mut Connection, id: &Id) -> Result<Row> {
    loop {
        match connection.call(Wait { target: id.to_string() }).await {
            Err(error) if error.is::<Disconnected>() => {
                launch::reconnect(connection, ClientKind::Script).await?
            }
            ended => return ended,
        }
    }
}

pub async fn kill(target: String) -> Result<ExitCode> {
    let row = connect().await?.call(Kill { target }).await?;
    print_stderr(&format!("{} ({}): {}", row.name, row.id, state(&row)));
    Ok(ExitCode::SUCCESS)
}

pub async fn host_status(json: bool) -> Result<ExitCode> {
    let Some((_, status)) = launch::running_host(&StateDir::locate(&Environment::current())?).await? else {
        print_stderr("no host is running");
        return Ok(ExitCode::FAILURE);
    };
    let HostStatus { pid, socket, version, .. } = &status;
    output(&if json {
        serde_json::to_string(&status)?
    } else {
        format!("rouse {version}, pid {pid}, on {}", socket.display())
    })?;
    Ok(ExitCode::SUCCESS)
}

pub async fn host_start() -> Result<ExitCode> {
    let env = Environment::current();
    let mut status = serde_json::to_value(launch::reach(&env, || Status {}).await?.1)?;
    // Lua cannot read Neovim's umask or limits, but this process has inherited them.
    status["process"] = serde_json::to_value(env.process)?;
    output(&status.to_string())?;
    Ok(ExitCode::SUCCESS)
}

pub async fn host_stop() -> Result<ExitCode> {
    if let Some((mut connection, _)) =
        launch::running_host(&StateDir::locate(&Environment::current())?).await?
    {
        // A host of another version may have other rows, and must be stopped all the same.
        let rows = connection.call(List {}).await.unwrap_or_default();
        match connection.call(Shutdown { replaced: false }).await {
            // The host may exit before its reply arrives.
            Err(error) if !error.is::<Disconnected>() => return Err(error),
            _ => connection.closed().await,
        }
        report_suspended(&rows);
    }
    Ok(ExitCode::SUCCESS)
}

fn report_suspended(rows: &[Row]) {
    // A slow call of an MCP tool is listed as a job, but ends with the host.
    let live = rows
        .iter()
        .filter(|row| !row.state.is_over() && row.state != State::Paused && row.id.kind() != Kind::Function);
    let (agents, jobs): (Vec<_>, Vec<_>) = live.partition(|row| row.agent().is_some());
    let headings = ["Suspended, until Neovim or rouse next runs in the project:", "Still running:"];
    for (heading, rows) in headings.into_iter().zip([agents, jobs]).filter(|(_, rows)| !rows.is_empty()) {
        print_stderr(heading);
        for row in rows {
            print_stderr(&format!("  {} ({}) in {}", row.name, row.id, project_name(&row.project)));
        }
    }
}
