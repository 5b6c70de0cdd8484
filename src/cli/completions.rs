//! `rouse completions`.

use std::{io, io::Write, process::ExitCode};

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;

use super::Arguments;
use crate::rpc::handshake::VERSION;

pub fn print(shell: Shell) -> Result<ExitCode> {
    // The generators would offer hidden subcommands too, and panic on a closed pipe.
    let all = Arguments::command();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = Command::new("rouse").version(VERSION).subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "rouse", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
