//! `rouse attach`.

mod completion;
mod history;
mod keys;
mod prompt;
mod screen;
mod session;
mod status;
mod viewer;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use viewer::Parting;

use super::{launch, output, print_stderr};
use crate::{
    config::{Environment, paths::StateDir},
    rpc::{
        ClientKind,
        request::{Find, JobSocket, Snapshot, Wait},
    },
    text,
};

pub async fn attach(target: String, parting_file: Option<PathBuf>) -> Result<ExitCode> {
    let connection = launch::connect(ClientKind::Terminal).await?;
    let row = connection.call(Find { target }).await?;
    if row.agent().is_some() {
        return session::run(connection, row, parting_file).await.map(|()| ExitCode::SUCCESS);
    }
    let socket = connection.call(JobSocket { job: row.id.clone() }).await?;
    if let Parting::Detached = viewer::view(&socket).await? {
        print_stderr(&format!("Detached; {} runs on.", row.name));
        return Ok(ExitCode::SUCCESS);
    }
    // The host may have been replaced in the meantime, or stopped for good.
    if launch::running_host(&StateDir::locate(&Environment::current())?).await?.is_none() {
        print_stderr(&format!("{} has ended.", row.name));
        return Ok(ExitCode::SUCCESS);
    }
    let connection = launch::connect(ClientKind::Script).await?;
    connection.call(Wait { target: row.id.to_string() }).await?;
    output(&text::sanitize_for_terminal(&connection.call(Snapshot { target: row.id.to_string() }).await?))?;
    Ok(ExitCode::SUCCESS)
}
