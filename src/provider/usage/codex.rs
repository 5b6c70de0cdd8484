//! Asking `codex app-server` how much of the user's plan is used. Its tokens stay its own.

use std::{io, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
    time::timeout,
};

use crate::{
    config::Environment,
    provider::wire::text_of,
    rpc::{CODEX, Limits, VERSION, Window},
    text,
};

const CODEX_TIMEOUT: Duration = Duration::from_secs(8);
/// Lets it finish saving, should it be refreshing its own tokens.
const TIME_TO_EXIT: Duration = Duration::from_secs(3);
const MOST_READ: u64 = 4 << 20;

/// There is no plan to report on, as opposed to a failure that may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

pub async fn read_limits(words: &[String], env: &Environment) -> Result<Limits> {
    let (program, arguments) =
        words.split_first().context(Unavailable("usage.codex_command is empty".into()))?;
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(env.iter()).process_group(0);
    let mut server = match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!(Unavailable(format!("`{program}` is not installed")))
        }
        spawned => spawned.with_context(|| format!("cannot run `{program}`"))?,
    };
    let answer = timeout(CODEX_TIMEOUT, run(&mut server)).await;
    tokio::spawn(dismiss(server));
    let answer = answer
        .ok()
        .with_context(|| format!("`{program}` did not answer within {}", text::duration(CODEX_TIMEOUT)))??;

    let limits = answer
        .get("rateLimits")
        .filter(|limits| limits.is_object())
        .context("Codex's answer holds no rate limits")?;
    let windows = ["primary", "secondary"].into_iter().filter_map(|which| {
        let window = &limits[which];
        Some(Window::of_length(
            window["windowDurationMins"].as_u64(),
            window["usedPercent"].as_f64()?,
            window["resetsAt"].as_i64(),
        ))
    });
    Ok(Limits {
        plan: limits["planType"].as_str().map(str::to_owned),
        ..Limits::new(CODEX, windows.collect())
    })
}

/// Closes the server's input on return, which is how it is told to exit.
async fn run(server: &mut Child) -> Result<Value> {
    let (mut input, output) = server.stdin.take().zip(server.stdout.take()).context("Codex has no pipes")?;
    let mut lines = BufReader::new(output.take(MOST_READ)).split(b'\n');
    let mut call = async |id: u32, messages: String| {
        input.write_all(messages.as_bytes()).await.context("Codex exited without answering")?;
        while let Some(line) = lines.next_segment().await? {
            let mut message: Value = serde_json::from_slice(&line).unwrap_or_default();
            match text_of(&message["error"]["message"]) {
                _ if message["id"] != id || message.get("method").is_some() => {}
                "" => return Ok(message["result"].take()),
                error if error.contains("authentication required") => {
                    bail!(Unavailable("Codex is not signed in with ChatGPT; run `codex login`".into()))
                }
                error => bail!("Codex says: {}", text::headline(error, 200)),
            }
        }
        bail!("Codex gave no answer that rouse understands")
    };
    let initialize = json!({ "id": 1, "method": "initialize", "params": { "clientInfo": { "name": "rouse", "version": VERSION } } });
    call(1, format!("{initialize}\n")).await?;
    let read = json!({ "id": 2, "method": "account/rateLimits/read", "params": { "excludeResetCreditDetails": true } });
    call(2, format!("{}\n{read}\n", json!({ "method": "initialized" }))).await
}

async fn dismiss(mut server: Child) {
    // Not yet reaped, so the group's id is still its own. npm's wrapper has a child of its own in it.
    if timeout(TIME_TO_EXIT, server.wait()).await.is_err()
        && let Some(group) = server.id().and_then(|pid| Pid::from_raw(pid.cast_signed()))
    {
        let _ = kill_process_group(group, Signal::KILL);
    }
}
