//! The process that stands between rouse and an MCP server.
//!
//! The keeper ends the server and all that it started once rouse closes the server's input, as even a killed
//! host does. Descending from a keeper is also what denies a process the user's standing with the host.

use std::{
    ffi::OsString,
    fs::File,
    io,
    io::Write,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, ExitStatus},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
    process::{Pid, WaitOptions, wait},
};

use super::processes::Processes;
use crate::config::{Environment, process::ProcessSettings};

pub const SUBCOMMAND: &str = "keep-server";
/// Holds the umask, limits and priority of the client that the server works for, as JSON.
const SETTINGS_VARIABLE: &str = "ROUSE_PROCESS_SETTINGS";
/// How long a server has to exit after the end of its input, and then again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);

/// The command that runs a program and its arguments under a keeper. `executable` is rouse's own.
pub fn command(executable: &Path, words: &[OsString], env: &Environment) -> Result<Command> {
    let mut command = Command::new(executable);
    command.args([SUBCOMMAND, "--"]).args(words);
    command.env_clear().envs(env.iter()).env(SETTINGS_VARIABLE, serde_json::to_string(&env.process)?);
    Ok(command)
}

pub fn run(words: &[OsString]) -> Result<()> {
    serde_json::from_str::<Option<ProcessSettings>>(&std::env::var(SETTINGS_VARIABLE)?)?
        .inspect(ProcessSettings::adopt);
    rustix::process::setsid()?;
    // As a subreaper, the keeper stays the ancestor of a process that daemonises itself.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let (program, arguments) = words.split_first().context("there is no command")?;
    let spawned = Command::new(program).args(arguments).env_remove(SETTINGS_VARIABLE).spawn();
    let server = Pid::from_child(&spawned.with_context(|| format!("cannot run {}", program.display()))?);
    // The keeper's own copy of the pipe would hide from rouse that the server has closed its output.
    rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    thread::spawn(|| {
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(&io::stdin(), PollFlags::HUP)], None));
        thread::sleep(GRACE);
        Processes::of_this_keeper().end(GRACE);
    });
    let status = loop {
        match retry_on_intr(|| wait(WaitOptions::empty()))? {
            Some((pid, status)) if pid == server => break ExitStatus::from_raw(status.as_raw()),
            _ => {}
        }
    };
    // Nobody reads this if the host has gone.
    let _ = writeln!(io::stderr(), "[{status}]");
    Processes::of_this_keeper().end(GRACE);
    Ok(())
}
