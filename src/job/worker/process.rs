//! Starting the shell, on a terminal or on pipes.

use std::{
    io,
    io::{Read, Write},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
};

use anyhow::{Context, Result, ensure};
use nix::sys::termios::LocalFlags;
use parking_lot::Mutex;
use portable_pty::{CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::job::{JOB_VARIABLE, Record, SCREEN, control::Size, record::JobDir};

const SHELL: &str = "bash";

/// The job's input side.
pub struct Terminal {
    /// `None` if the job runs on pipes.
    master: Option<Mutex<Box<dyn MasterPty + Send>>>,
    /// Input is written by a separate thread, because a write blocks for as long as the program does not
    /// read.
    input: Mutex<Option<mpsc::Sender<Vec<u8>>>>,
}

/// Starts the shell, and returns its pid, input and output. The caller must reap the shell.
pub fn spawn(record: &Record, dir: &JobDir) -> Result<(u32, Terminal, Box<dyn Read + Send>)> {
    // Given a missing directory, portable-pty would silently run the command in the home directory.
    ensure!(record.cwd.is_dir(), "the directory {} does not exist", record.cwd.display());
    if record.pty { on_terminal(record, dir) } else { on_pipes(record, dir) }
}

fn on_terminal(record: &Record, dir: &JobDir) -> Result<(u32, Terminal, Box<dyn Read + Send>)> {
    let pty = native_pty_system().openpty(pty_size(SCREEN))?;
    let mut command = CommandBuilder::new(SHELL);
    command.args(["-c", "--", &record.command]);
    command.cwd(&record.cwd);
    command.env(JOB_VARIABLE, &dir.0);
    let pid = pty.slave.spawn_command(command)?.process_id().context("the shell has no pid")?;
    let (input, output) = (pty.master.take_writer()?, pty.master.try_clone_reader()?);
    Ok((pid, Terminal::new(Some(pty.master), input), output))
}

fn on_pipes(record: &Record, dir: &JobDir) -> Result<(u32, Terminal, Box<dyn Read + Send>)> {
    let (output, to_output) = io::pipe()?;
    let mut shell = Command::new(SHELL)
        .args(["-c", "--", &record.command])
        .current_dir(&record.cwd)
        .env(JOB_VARIABLE, &dir.0)
        // The shell gets its own process group, so that `kill 0` in a script does not kill the worker.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(to_output.try_clone()?)
        .stderr(to_output)
        .spawn()
        .with_context(|| format!("cannot run {SHELL}"))?;
    let input = shell.stdin.take().context("the shell has no input")?;
    Ok((shell.id(), Terminal::new(None, Box::new(input)), Box::new(output)))
}

fn pty_size(size: Size) -> PtySize {
    PtySize { rows: size.rows, cols: size.columns, ..PtySize::default() }
}

impl Terminal {
    fn new(master: Option<Box<dyn MasterPty + Send>>, mut writer: Box<dyn Write + Send>) -> Self {
        let (input, pending) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || {
            for bytes in pending {
                if writer.write_all(&bytes).is_err() {
                    break;
                }
            }
        });
        Self { master: master.map(Mutex::new), input: Mutex::new(Some(input)) }
    }

    pub fn is_pty(&self) -> bool {
        self.master.is_some()
    }

    /// Queues input for the program. The input is discarded if the program has closed its standard input.
    pub fn write(&self, bytes: Vec<u8>) {
        if !bytes.is_empty()
            && let Some(input) = self.input.lock().as_ref()
        {
            let _ = input.send(bytes);
        }
    }

    pub fn close(&self) {
        self.input.lock().take();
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
