//! The protocol of a worker's socket: one JSON value on each line, and one exchange on each connection.
//!
//! A host may adopt a worker that an older rouse started, so variants may be added but never changed or
//! removed. Both sides skip lines that they cannot parse.

use std::{
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Split},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};

use super::{
    record::{Exit, Pids},
    retry::Backoff,
};
use crate::sandbox::Destination;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerRequest {
    /// Answered by `Started`, then by any `Prompt`, `Connecting` or `Unsaved`. The connection stays open until the worker
    /// exits.
    Follow,
    /// Answered by `Draw` whenever the screen changes.
    Attach(Size),
    Resize(Size),
    /// Raw keystrokes from an attached terminal.
    Keys(Vec<u8>),
    /// Types the text and then the named keys. Answered by the `Extent` of the output before the input.
    Type {
        text: String,
        keys: Vec<String>,
    },
    /// Input in which no byte stands for a key. This and the next are answered by `Extent`.
    Write(String),
    CloseInput,
    /// Answered by `Screen`.
    Look,
    /// Answered by `Extent` once the job has written this many bytes.
    Await(u64),
    Kill,
    /// Has a prompt that was reported already reported again, once nobody is attached.
    Remind,
    /// Lets a confined job connect, or refuses it, for as long as it runs. Answered by `Connecting`.
    Decide {
        destination: Destination,
        is_allowed: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerReply {
    Started {
        /// The format of the worker's protocol and of the exit record that the worker will write.
        version: u32,
        pids: Pids,
    },
    /// The job seems to be waiting for input.
    Prompt(Screen),
    Screen(Screen),
    /// Escape codes that bring an attached terminal up to date.
    Draw(String),
    Extent(Extent),
    /// One of the destinations that a confined job is waiting to connect to, or `None` once there are none.
    Connecting(Option<Destination>),
    /// The job has ended, but the worker cannot write `exit.json`, usually because the disk is full.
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
    /// How many bytes the job had written when the screen was captured.
    pub written: u64,
    /// True if a person's terminal is attached.
    #[serde(default)]
    pub is_attended: bool,
}

/// How many bytes a job has written, and how many of those bytes are missing from its log.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    pub written: u64,
    pub dropped: u64,
}

/// A connection to a worker.
///
/// The host takes a lost connection as proof that the worker has exited. Unless the worker left an exit
/// record, the host then kills the job's processes and may run the command again. So the methods here give up
/// only on the errors that [`means_worker_is_gone`] lists, and retry after any other.
pub struct WorkerConnection {
    socket: PathBuf,
    replies: Split<BufReader<OwnedReadHalf>>,
    requests: OwnedWriteHalf,
}

impl WorkerConnection {
    /// Connects and sends the first request. Returns `None` if the worker is gone.
    pub async fn open(socket: &Path, request: &WorkerRequest) -> Option<Self> {
        let mut backoff = Backoff::default();
        let (replies, requests) = loop {
            match UnixStream::connect(socket).await {
                Ok(stream) => break stream.into_split(),
                Err(error) if means_worker_is_gone(&error) => return None,
                Err(error) => backoff.pause(socket, error).await,
            }
        };
        let replies = BufReader::new(replies).split(b'\n');
        let mut connection = Self { socket: socket.to_owned(), replies, requests };
        connection.send(request).await;
        Some(connection)
    }

    /// Sends a request. If the worker is gone, the request is dropped, and [`Self::next`] reports the loss.
    pub async fn send(&mut self, request: &WorkerRequest) {
        let line = serde_json::to_string(request).expect("requests hold only strings and numbers") + "\n";
        let mut unsent = line.as_bytes();
        let mut backoff = Backoff::default();
        // `write_all_buf` advances `unsent`, so a retry never repeats the part that was already written.
        while let Err(error) = self.requests.write_all_buf(&mut unsent).await {
            if means_worker_is_gone(&error) {
                return;
            }
            backoff.pause(&self.socket, error).await;
        }
    }

    /// Returns the next reply, or `None` once the worker is gone. This method is cancel safe.
    pub async fn next(&mut self) -> Option<WorkerReply> {
        let mut backoff = Backoff::default();
        loop {
            match self.replies.next_segment().await {
                Ok(Some(line)) => {
                    if let Ok(reply) = serde_json::from_slice(&line) {
                        return Some(reply);
                    }
                }
                Ok(None) => return None,
                Err(error) if means_worker_is_gone(&error) => return None,
                Err(error) => backoff.pause(&self.socket, error).await,
            }
        }
    }
}

/// True if the socket is missing, nothing listens on it, or the worker has closed its end.
///
/// Other errors, such as too many open files or a full backlog, also occur while the worker is healthy.
fn means_worker_is_gone(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotConnected, NotFound};
    matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | NotConnected)
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::means_worker_is_gone;

    #[test]
    fn only_a_closed_or_missing_socket_means_death() {
        for errno in [Errno::NOENT, Errno::CONNREFUSED, Errno::CONNRESET, Errno::PIPE] {
            assert!(means_worker_is_gone(&errno.into()), "{errno}");
        }
        for errno in [Errno::MFILE, Errno::NFILE, Errno::AGAIN, Errno::NOMEM, Errno::NOBUFS, Errno::ACCESS] {
            assert!(!means_worker_is_gone(&errno.into()), "{errno}");
        }
    }
}
