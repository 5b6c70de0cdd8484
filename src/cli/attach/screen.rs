//! A terminal whose scrollback holds the transcript, with a frame below it that is redrawn in place.

use std::{io, mem};

use anyhow::Result;

use crate::{
    cli::{
        styled::Line,
        terminal::{Modes, draw, own_size},
    },
    text,
};

/// Brackets pastes, reports the focus, and saves the title.
const ENTER: &str = "\x1b[?2004h\x1b[?1004h\x1b[22;2t";
const LEAVE: &str = "\x1b[?2004l\x1b[?1004l\x1b[23;2t";
/// Between these, a terminal shows nothing half drawn.
const BEGIN_UPDATE: &str = "\x1b[?2026h";
const END_UPDATE: &str = "\x1b[?2026l";
/// The frame must take one row for each line, even where the terminal disagrees about a character's width.
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";
/// The first row is erased apart, because tmux takes erasing from the top left corner for clearing the screen,
/// and saves a copy in the scrollback.
const ERASE_BELOW: &str = "\r\x1b[K\x1b[C\x1b[J\r";

pub struct Frame {
    pub lines: Vec<Line>,
    /// The row and column.
    pub cursor: (usize, usize),
}

pub struct Screen {
    _modes: Modes,
    /// What goes above the frame when it is next drawn.
    pending: String,
    /// The codes that drew the frame, and the row of it that has the cursor.
    frame: (String, usize),
    /// How many lines have been printed above the frame.
    printed: usize,
}

impl Screen {
    pub fn enter() -> Result<Self> {
        let modes = Modes::save()?;
        modes.make_raw()?;
        draw(ENTER)?;
        Ok(Self { _modes: modes, pending: String::new(), frame: Default::default(), printed: 0 })
    }

    /// Takes lines that are already safe for a terminal.
    pub fn print(&mut self, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.printed += 1;
            self.pending.extend([&*line.replace('\n', "\r\n"), "\r\n"]);
        }
    }

    pub fn set_title(&mut self, title: &str) {
        self.pending += &format!("\x1b]2;{}\x07", text::headline(title, 100));
    }

    /// Empties the visible part of the terminal. The scrollback is the user's and stays, and while the screen may
    /// hold the user's own output, the terminal is left to save that there.
    pub fn clear(&mut self) {
        let is_all_ours = self.printed >= own_size().rows.into();
        self.pending = format!("\x1b[H{}", if is_all_ours { ERASE_BELOW } else { "\x1b[2J" });
    }

    pub fn draw(
        &mut self,
        Frame { lines, cursor: (row, column) }: Frame,
        has_colours: bool,
    ) -> io::Result<()> {
        let painted: Vec<String> = lines.iter().map(|line| line.paint(has_colours)).collect();
        let to_cursor = up(lines.len() - 1 - row);
        let codes = format!("{NO_WRAP}{}{WRAP}{to_cursor}\x1b[{}G", painted.join("\r\n"), column + 1);
        if self.pending.is_empty() && codes == self.frame.0 {
            return Ok(());
        }
        let (erase, pending) = (self.erase_frame(), mem::take(&mut self.pending));
        self.frame = (codes, row);
        draw(&[BEGIN_UPDATE, &erase, &pending, &self.frame.0, END_UPDATE].concat())
    }

    fn erase_frame(&self) -> String {
        up(self.frame.1) + ERASE_BELOW
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // Fails only if the terminal is gone.
        let _ = draw(&[&self.erase_frame(), &self.pending, LEAVE].concat());
    }
}

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}
