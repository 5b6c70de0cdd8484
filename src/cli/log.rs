//! `rouse log`.

use std::{
    fs::File,
    io,
    io::{IsTerminal, Read, Seek, SeekFrom, Write},
    path::Path,
    pin::pin,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::{
    connection::Connection, launch, manage, output, printer::Printer, questions::rows, timeline::Timeline,
};
use crate::{
    id::Id,
    job::lines::Lines,
    rpc::{ClientKind, Event, request::Find},
    text,
};

/// A worker announces no output, so a log that is followed is looked at this often.
const POLL: Duration = Duration::from_millis(100);
const CHUNK: u64 = 64 << 10;

pub async fn show(target: String, follow: bool) -> Result<ExitCode> {
    let mut connection = launch::connect(ClientKind::Script).await?;
    let row = connection.call(Find { target }).await?;
    match row.job() {
        Some(job) if follow => follow_job(&mut connection, &row.id, &job.log).await?,
        // A pipe gets the raw bytes. For a terminal, escape sequences are removed so that the log cannot
        // control it.
        Some(job) if io::stdout().is_terminal() => {
            Lines::new(open(&job.log)?).copy_clean(&mut io::stdout().lock())?;
        }
        Some(job) => _ = io::copy(&mut open(&job.log)?, &mut io::stdout().lock())?,
        None => print_transcript(&mut connection, &row.id, follow).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn open(log: &Path) -> Result<File> {
    File::open(log).with_context(|| format!("cannot read {}", log.display()))
}

async fn follow_job(connection: &mut Connection, job: &Id, log: &Path) -> Result<()> {
    let (mut ended, mut position) = (pin!(manage::await_end(connection, job)), 0);
    loop {
        let has_ended = tokio::time::timeout(POLL, &mut ended).await.ok().transpose()?.is_some();
        // A job that has only just been started has no log yet.
        if has_ended || log.exists() {
            position = copy_from(open(log)?, position, has_ended)?;
        }
        if has_ended {
            return Ok(());
        }
    }
}

/// Prints the log from `position`, and returns where to go on. On a terminal an unfinished line waits, since it
/// may be redrawn or end in half an escape sequence.
fn copy_from(mut log: File, position: u64, is_complete: bool) -> io::Result<u64> {
    // A log shrinks when it reaches its limit.
    let mut position = position.min(log.metadata()?.len());
    let mut out = io::stdout().lock();
    loop {
        let mut bytes = Vec::new();
        log.seek(SeekFrom::Start(position))?;
        let is_full = (&mut log).take(CHUNK).read_to_end(&mut bytes)? as u64 == CHUNK;
        if out.is_terminal() {
            let unfinished = if is_full || is_complete { bytes.len() } else { 0 };
            bytes.truncate(bytes.rfind_byte(b'\n').map_or(unfinished, |at| at + 1));
            out.write_all(text::sanitize_for_terminal(&text::clean(&bytes)).as_bytes())?;
        } else {
            out.write_all(&bytes)?;
        }
        if bytes.is_empty() {
            return out.flush().map(|()| position);
        }
        position += bytes.len() as u64;
    }
}

async fn print_transcript(connection: &mut Connection, agent: &Id, follow: bool) -> Result<()> {
    let (mut timeline, mut printer) = (Timeline::after(None), Printer::new(io::stdout()));
    connection.follow(agent, None).await?;
    loop {
        let Some(event) = connection.event().await else {
            launch::reconnect(connection, ClientKind::Script).await?;
            connection.follow(agent, None).await?;
            printer.flush().iter().try_for_each(|line| output(line))?;
            continue;
        };
        let mut lines: Vec<_> =
            timeline.advance(&event).iter().flat_map(|steps| printer.steps(steps)).collect();
        lines.extend(printer.live(&event));
        let has_ended = rows(&event).iter().any(|row| row.id == *agent && row.state.is_over());
        let is_last = has_ended || (!follow && matches!(event, Event::Transcript { .. }));
        if is_last {
            lines.extend(printer.flush());
        }
        lines.iter().try_for_each(|line| output(line))?;
        if has_ended {
            connection.mark_read(agent).await;
        }
        if is_last {
            return Ok(());
        }
    }
}
