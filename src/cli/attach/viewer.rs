//! `rouse attach` on a job: shows the job's live screen, which comes straight from the job's worker.

use std::{io, io::Read, path::Path, thread};

use anyhow::Result;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use crate::cli::terminal::{Modes, draw, own_size};
use crate::job::control::{WorkerConnection, WorkerReply, WorkerRequest};

/// Ctrl-\. Pressing this key twice in a row detaches.
const ESCAPE: u8 = 0x1c;
const ENTER_SCREEN: &str = "\x1b[?1049h";
/// Leaves the alternate screen, and resets the modes that the job may have set: colours, cursor, keypad,
/// paste and mouse.
const LEAVE_SCREEN: &str =
    "\x1b[m\x1b[?25h\x1b[?1l\x1b>\x1b[?2004l\x1b[?9;1000;1002;1003;1005;1006l\x1b[?1049l";

pub enum Parting {
    Detached,
    JobEnded,
}

pub async fn view(socket: &Path) -> Result<Parting> {
    let modes = Modes::save()?;
    let Some(connection) = WorkerConnection::open(socket, &WorkerRequest::Attach(own_size())).await else {
        return Ok(Parting::JobEnded);
    };
    modes.make_raw()?;
    draw(ENTER_SCREEN)?;
    let outcome = relay(connection).await;
    draw(LEAVE_SCREEN)?;
    outcome
}

async fn relay(mut connection: WorkerConnection) -> Result<Parting> {
    let mut resized = signal(SignalKind::window_change())?;
    let mut keys = read_keyboard();
    loop {
        let request = tokio::select! {
            reply = connection.next() => match reply {
                Some(WorkerReply::Draw(change)) => {
                    draw(&change)?;
                    continue;
                }
                Some(_) => continue,
                None => return Ok(Parting::JobEnded),
            },
            _ = resized.recv() => WorkerRequest::Resize(own_size()),
            keys = keys.recv() => match keys {
                Some(keys) => WorkerRequest::Keys(keys),
                None => return Ok(Parting::Detached),
            },
        };
        connection.send(&request).await;
    }
}

/// Reads the user's keystrokes on a thread. The channel closes when the user detaches.
fn read_keyboard() -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(16);
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        let mut escaped = false;
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
            let mut keys = Vec::new();
            for &key in &buffer[..length] {
                match (std::mem::take(&mut escaped), key) {
                    (true, ESCAPE) => {
                        let _ = sender.blocking_send(keys);
                        return;
                    }
                    (false, ESCAPE) => escaped = true,
                    (true, key) => keys.extend([ESCAPE, key]),
                    (false, key) => keys.push(key),
                }
            }
            if sender.blocking_send(keys).is_err() {
                return;
            }
        }
    });
    receiver
}
