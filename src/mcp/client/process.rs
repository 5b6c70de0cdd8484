//! A server that runs as a process on this machine.

use std::{ffi::OsString, path::Path, process::Stdio, sync::Arc};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    process::{ChildStdin, ChildStdout, Command},
};
use tokio_util::sync::CancellationToken;

use crate::{config::paths, job::keeper, mcp::Target, text};

const KEPT_STDERR: usize = 2000;

/// The server ends when its input is dropped.
pub struct Process {
    stderr: Arc<Mutex<Vec<u8>>>,
    ended: CancellationToken,
}

impl Process {
    pub fn spawn(
        Target { server, project, env, .. }: &Target,
        executable: &Path,
        words: &[String],
        cwd: Option<&str>,
    ) -> Result<(Self, (ChildStdout, ChildStdin))> {
        let cwd = paths::expand(cwd.unwrap_or_default(), project, env);
        ensure!(
            cwd.is_dir(),
            "The MCP server {} cannot start in {}: it is no directory.",
            server.name,
            cwd.display()
        );
        let word = |word: &String| match word.starts_with("~/") {
            true => paths::expand(word, &cwd, env).into_os_string(),
            false => OsString::from(word),
        };
        let mut command =
            Command::from(keeper::command(executable, &words.iter().map(word).collect::<Vec<_>>(), env)?);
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
