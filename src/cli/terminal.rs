//! The terminal that the command line runs in.

use std::{io, io::Write, os::fd::AsFd};

use anyhow::{Context, Result};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

use crate::job::control::Size;

/// `None` unless the stream is a terminal that knows its size.
pub fn size(stream: impl AsFd) -> Option<Size> {
    let size = tcgetwinsize(stream).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some(Size { rows: size.ws_row, columns: size.ws_col })
}

/// The size of the terminal that the keyboard belongs to.
pub fn own_size() -> Size {
    size(io::stdin()).unwrap_or(Size { rows: 24, columns: 80 })
}

/// Writes text and escape codes at once.
pub fn draw(codes: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(codes.as_bytes()).and_then(|()| out.flush())
}

pub fn columns(stream: impl AsFd) -> Option<usize> {
    size(stream).map(|size| size.columns.into())
}

/// Saves the terminal's modes, and restores them when dropped.
pub struct Modes(Termios);

impl Modes {
    pub fn save() -> Result<Self> {
        Ok(Self(
            tcgetattr(io::stdin())
                .context("attaching needs a terminal; try `rouse log`, `send` or `wait`")?,
        ))
    }

    pub fn make_raw(&self) -> Result<()> {
        let mut raw = self.0.clone();
        raw.make_raw();
        Ok(tcsetattr(io::stdin(), OptionalActions::Now, &raw)?)
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        // Fails only if the terminal is gone.
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
