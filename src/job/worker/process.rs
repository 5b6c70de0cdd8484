//! Starting the shell, on a terminal or on pipes.

use std::{
    io,
    io::{Read, Write},
    mem,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
};

use anyhow::{Context, Result, ensure};
use nix::sys::termios::LocalFlags;
use parking_lot::Mutex;
use portable_pty::{MasterPty, PtySize, native_pty_system};
use rustix::fs::{Mode, OFlags};

use crate::{
    config::{Environment, paths},
    job::{JOB_VARIABLE, Record, SCREEN, control::Size, record::JobDir},
    sandbox::{Confined, Launch},
    sys,
};

/// The job's input side.
pub struct Terminal {
    /// `None` if the job runs on pipes.
    master: Option<Mutex<Box<dyn MasterPty + Send>>>,
    input: Mutex<Input>,
}

enum Input {
    /// Most jobs get no input, and so need no thread for it.
    Unused(Box<dyn Write + Send>),
    /// A thread writes it, because a write blocks for as long as the program does not read.
    Queued(mpsc::Sender<Vec<u8>>),
    Closed,
}

/// The caller must reap the shell.
pub struct Spawned {
    pub shell: u32,
    pub terminal: Terminal,
    pub output: Box<dyn Read + Send>,
}

/// The worker's ends of the shell's input and output.
struct Ends {
    master: Option<Box<dyn MasterPty + Send>>,
    input: Box<dyn Write + Send>,
    output: Box<dyn Read + Send>,
}

/// Starts the shell. If the job has a policy that cannot be applied, no part of the command runs.
pub fn spawn(record: &Record, dir: &JobDir) -> Result<(Spawned, Option<Confined>)> {
    // The system's error would seem to be about the shell.
    ensure!(record.cwd.is_dir(), "the directory {} does not exist", record.cwd.display());
    let launch = record.sandbox.as_ref().map(Launch::new).transpose()?;
    let bash = paths::program_for(&record.project, "bash", &Environment::current());
    let mut command = launch.as_ref().map_or_else(|| Ok(Command::new(&bash)), |it| it.command(&bash))?;
    // The last word names the shell in its error messages.
    command.args(["-c", "--", &record.command, "bash"]).current_dir(&record.cwd).env(JOB_VARIABLE, &dir.0);
    let connect = if record.pty { connect_terminal } else { connect_pipes };
    let Ends { master, input, output } = connect(&mut command, record)?;
    let (shell, confined) = match launch {
        Some(launch) => launch.start(command).map(|(shell, confined)| (shell, Some(confined)))?,
        None => (command.spawn().with_context(|| format!("cannot run {}", bash.display()))?, None),
    };
    let terminal = Terminal { master: master.map(Mutex::new), input: Mutex::new(Input::Unused(input)) };
    Ok((Spawned { shell: shell.id(), terminal, output }, confined))
}

/// Even a job without input gets a terminal, which makes programs print each line at once, and in colour for a
/// person who attaches. Nothing can then wait for input: the terminal is open only for writing, and `/dev/tty` does
/// not lead to it.
fn connect_terminal(command: &mut Command, record: &Record) -> Result<Ends> {
    let pty = native_pty_system().openpty(pty_size(SCREEN))?;
    let name = pty.master.tty_name().context("the terminal has no name")?;
    let access = if record.empty_input { OFlags::WRONLY } else { OFlags::RDWR };
    let terminal = rustix::fs::open(name, access | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    if record.empty_input {
        start_own_group(command).stdin(Stdio::null());
    } else {
        sys::control_by_terminal(command.stdin(terminal.try_clone()?));
    }
    command.stdout(terminal.try_clone()?).stderr(terminal);
    let (input, output) = (pty.master.take_writer()?, pty.master.try_clone_reader()?);
    Ok(Ends { master: Some(pty.master), input, output })
}

fn connect_pipes(command: &mut Command, record: &Record) -> Result<Ends> {
    let ((from_input, input), (output, to_output)) = (io::pipe()?, io::pipe()?);
    // Some programs, such as ripgrep, read a pipe where they would otherwise look at files.
    let from_input = if record.empty_input { Stdio::null() } else { from_input.into() };
    start_own_group(command).stdin(from_input).stdout(to_output.try_clone()?).stderr(to_output);
    Ok(Ends { master: None, input: Box::new(input), output: Box::new(output) })
}

/// For a shell that stays in the worker's session, where `kill 0` in a script must not kill the worker.
fn start_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

fn pty_size(size: Size) -> PtySize {
    PtySize { rows: size.rows, cols: size.columns, ..PtySize::default() }
}

/// Starts a thread that writes what it is sent, and closes `writer` once the sender is dropped.
fn queue_for(mut writer: Box<dyn Write + Send>) -> mpsc::Sender<Vec<u8>> {
    let (queue, pending) = mpsc::channel::<Vec<u8>>();
    thread::spawn(move || pending.iter().try_for_each(|bytes| writer.write_all(&bytes)));
    queue
}

impl Terminal {
    pub fn is_pty(&self) -> bool {
        self.master.is_some()
    }

    /// Queues input for the program. The input is discarded if the program has closed its standard input.
    pub fn write(&self, bytes: Vec<u8>) {
        if bytes.is_empty() {
            return;
        }
        let mut input = self.input.lock();
        let queue = match mem::replace(&mut *input, Input::Closed) {
            Input::Unused(writer) => queue_for(writer),
            Input::Queued(queue) => queue,
            Input::Closed => return,
        };
        let _ = queue.send(bytes);
        *input = Input::Queued(queue);
    }

    pub fn close(&self) {
        *self.input.lock() = Input::Closed;
    }

    pub fn resize(&self, size: Size) {
        if let Some(master) = &self.master {
            // Resizing fails only after the job has closed its terminal, when the size no longer matters.
            let _ = master.lock().resize(pty_size(size));
        }
    }

    /// Whether the program takes single keys or hides what is typed, as pagers and password prompts do.
    pub fn reads_keys(&self) -> bool {
        let modes = self.master.as_ref().and_then(|master| master.lock().get_termios());
        modes.is_some_and(|modes| !modes.local_flags.contains(LocalFlags::ICANON | LocalFlags::ECHO))
    }
}
