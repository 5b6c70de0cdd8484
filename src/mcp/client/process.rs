//! A server that runs as a process on this machine.

use std::{fs::DirBuilder, os::unix::fs::DirBuilderExt, path::Path, process::Stdio, sync::Arc};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    process::{ChildStdin, ChildStdout, Command},
};
use tokio_util::sync::CancellationToken;

use crate::{
    job::keeper,
    mcp::{Launch, Target},
    text,
};

const KEPT_STDERR: usize = 2000;

/// The server ends when its input is dropped.
pub struct Process {
    stderr: Arc<Mutex<Vec<u8>>>,
    ended: CancellationToken,
}

impl Process {
    pub fn spawn(target: &Target, executable: &Path) -> Result<(Self, (ChildStdout, ChildStdin))> {
        let Target { server, state, .. } = target;
        let Launch { words, cwd, env, .. } = Launch::of(target).context("the server has no command")?;
        if cwd.starts_with(state.mcp()) {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&cwd);
            made.with_context(|| format!("cannot create {}", cwd.display()))?;
        }
        ensure!(
            cwd.is_dir(),
            "The MCP server {} cannot start in {}: it is no directory.",
            server.name,
            cwd.display()
        );
        let mut command = Command::from(keeper::command(executable, &words, &env)?);
        command
            .env("PWD", &cwd)
            .current_dir(&cwd)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child =
            command.spawn().with_context(|| format!("The MCP server {} cannot start", server.name))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let (pipes, mut stderr) = pipes.expect("all three are piped");

        let process = Self { stderr: Arc::default(), ended: CancellationToken::new() };
        let (kept, ended) = (process.stderr.clone(), process.ended.clone().drop_guard());
        tokio::spawn(async move {
            let mut chunk = vec![0; 8192];
            while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
                let mut kept = kept.lock();
                kept.extend(&chunk[..length]);
                let excess = kept.len().saturating_sub(2 * KEPT_STDERR);
                kept.drain(..excess);
            }
            let _ = child.wait().await;
            drop(ended);
        });
        Ok((process, pipes))
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    /// The last of the server's standard error, in a form that can follow a sentence.
    pub fn stderr(&self) -> String {
        match text::tail(text::clean(&self.stderr.lock()).trim(), KEPT_STDERR) {
            "" => String::new(),
            tail => format!(" Its stderr ends:\n{tail}"),
        }
    }
}
