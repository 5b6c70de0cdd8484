//! Asks git what a git command would run and print, which its words alone do not tell.

pub mod history;
pub mod output;
pub mod setup;
pub mod writes;

use std::{
    ffi::OsStr,
    io::{Read, Write},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use super::environment;
use crate::config::{Environment, paths::resolve};

/// Past this time or size, asking the user is quicker than waiting for git.
const TIMEOUT: Duration = Duration::from_secs(3);
const LARGEST_ANSWER: u64 = 16 << 20;
const NO_ANSWER: &str = "git did not tell in time what it would touch";

/// Git as an agent's commands would find it.
pub struct Git<'a> {
    /// The variables that those commands get.
    pub env: &'a Environment,
    /// Whether the agent's free edits can reach a path without symlinks. A `git` there is never run.
    pub is_in_project: Box<dyn Fn(&Path) -> bool + 'a>,
}

impl Git<'_> {
    /// What git prints in `dir`, with the job's variables. A git that fails or is not installed prints nothing, and
    /// then the command that is being judged fails too.
    fn ask(&self, dir: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, String> {
        self.ask_about(dir, arguments, String::new())
    }

    /// Like [`Self::ask`], with this standard input.
    fn ask_about(
        &self,
        dir: &Path,
        arguments: &[impl AsRef<OsStr>],
        input: String,
    ) -> Result<Vec<u8>, String> {
        let mut programs = environment::candidates("git", dir, self.env);
        let program = programs.find(|program| !(self.is_in_project)(&resolve(program)));
        let Some(program) = program.filter(|_| dir.is_dir()) else { return Ok(Vec::new()) };
        // The `git` on the `PATH` may be a shell script, as a version manager's is.
        let mut env = self.env.clone();
        environment::neutralize(&mut env, "git status");
        let mut git = Command::new(program)
            .args(["--no-optional-locks", "-c", "safe.bareRepository=explicit"])
            .args(arguments)
            .current_dir(dir)
            .env_clear()
            .envs(env.iter())
            .stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() })
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| format!("git could not be asked what it would touch ({error})"))?;
        if let Some(mut stdin) = git.stdin.take() {
            thread::spawn(move || stdin.write_all(input.as_bytes()));
        }
        let stdout = git.stdout.take().expect("the output is piped");
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut answer = Vec::new();
            let is_whole = stdout
                .take(LARGEST_ANSWER)
                .read_to_end(&mut answer)
                .is_ok_and(|n| (n as u64) < LARGEST_ANSWER);
            sender.send(is_whole.then_some(answer))
        });
        let answer = receiver.recv_timeout(TIMEOUT).ok().flatten();
        if answer.is_none() {
            let _ = git.kill();
        }
        let _ = git.wait();
        answer.ok_or_else(|| NO_ANSWER.to_owned())
    }
}
