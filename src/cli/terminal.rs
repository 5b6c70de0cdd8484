//! The terminal that the command line runs in.

use std::{io, os::fd::AsFd};

use anyhow::{Context, Result};
use rustix::termios::{InputModes, LocalModes, OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

use crate::job::control::Size;

/// `None` unless the stream is a terminal that knows its size.
pub fn size(stream: impl AsFd) -> Option<Size> {
    let size = tcgetwinsize(stream).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some(Size { rows: size.ws_row, columns: size.ws_col })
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

    /// Turns off signals, echo and line buffering, so that Ctrl-C and typed-ahead text reach the line editor
    /// even between two of its reads.
    pub fn hold_keys(&self) -> Result<()> {
        let mut modes = self.0.clone();
        modes.local_modes -= LocalModes::ISIG | LocalModes::ICANON | LocalModes::ECHO;
        modes.input_modes -= InputModes::ICRNL;
        Ok(tcsetattr(io::stdin(), OptionalActions::Now, &modes)?)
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
