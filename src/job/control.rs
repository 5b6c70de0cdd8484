//! What is said over a worker's socket: one JSON value a line, one conversation a connection.
//!
//! A host may adopt a worker of an older version, so variants are only ever added.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};

use super::record::{Exit, Pids};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerRequest {
    /// Answered by `Started`, then any `Prompt` or `Unsaved`. The connection closes when the worker is gone.
    Follow,
    /// Answered by `Draw` whenever the screen changes.
    Attach(Size),
    Resize(Size),
    /// Raw keystrokes from an attached terminal.
    Keys(Vec<u8>),
    /// Answered by the `Extent` just before the input.
    Type {
        text: String,
        keys: Vec<String>,
    },
    /// Answered by `Screen`.
    Look,
    /// Answered by `Extent` once the job has written this many bytes.
    Await(u64),
    Kill,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerReply {
    Started {
        version: u32,
        pids: Pids,
    },
    Prompt(Screen),
    Screen(Screen),
    Draw(String),
    Extent(Extent),
    /// The job has ended, and the disk will not take its exit record.
    Unsaved(Exit),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Screen {
    pub text: String,
    /// How much the job had written by then.
    pub written: u64,
}

/// How much a job has written, and how much of that its log lacks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    pub written: u64,
    pub dropped: u64,
}

/// A connection to a worker.
pub struct WorkerConnection {
    reports: Lines<BufReader<OwnedReadHalf>>,
    orders: OwnedWriteHalf,
}

impl WorkerConnection {
    pub async fn open(socket: &Path, order: &WorkerRequest) -> io::Result<Self> {
        let (reports, orders) = UnixStream::connect(socket).await?.into_split();
        let mut line = Self { reports: BufReader::new(reports).lines(), orders };
        line.send(order).await?;
        Ok(line)
    }

    pub async fn send(&mut self, order: &WorkerRequest) -> io::Result<()> {
        self.orders.write_all((serde_json::to_string(order)? + "\n").as_bytes()).await
    }

    /// `None` once the worker is gone. Cancel safe.
    pub async fn next(&mut self) -> Option<WorkerReply> {
        loop {
            if let Ok(report) = serde_json::from_str(&self.reports.next_line().await.ok()??) {
                return Some(report);
            }
        }
    }
}
