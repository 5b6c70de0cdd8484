//! The job's emulated screen.
//!
//! Emulating a terminal is much slower than writing a log. So output is queued and emulated later, and the
//! oldest queued output is skipped when the job prints faster than the emulator can follow.

use std::{mem, num::NonZeroU16, time::Instant};

use bstr::ByteSlice;
use vt100::{Callbacks, Parser, Screen};

use crate::job::control::Size;

/// How many bytes of queued output are kept when skipping ahead. This fills several screens, even in colour.
const BACKLOG: usize = 64 << 10;

pub struct Emulator {
    parser: Option<Parser<Answers>>,
    size: Size,
    /// False on pipes, where no terminal driver adds a carriage return to a line feed, and where the
    /// program's queries must not be answered.
    pty: bool,
    backlog: Vec<u8>,
    behind_since: Option<Instant>,
}

pub fn new_parser<C: Callbacks>(size: Size, callbacks: C) -> Parser<C> {
    Parser::new_with_callbacks(nonzero(size.rows), nonzero(size.columns), 0, callbacks)
}

fn nonzero(length: u16) -> NonZeroU16 {
    NonZeroU16::new(length).unwrap_or(NonZeroU16::MIN)
}

impl Emulator {
    pub fn new(size: Size, pty: bool) -> Self {
        Self { parser: None, size, pty, backlog: Vec::new(), behind_since: None }
    }

    pub fn defer(&mut self, output: &[u8]) {
        if self.backlog.len() > 4 * BACKLOG {
            self.backlog.drain(..self.backlog.len() - BACKLOG);
        }
        self.backlog.extend_from_slice(output);
        self.behind_since.get_or_insert_with(Instant::now);
    }

    pub fn behind_since(&self) -> Option<Instant> {
        self.behind_since
    }

    /// Emulates the queued output, and returns the answers to the terminal queries in that output.
    pub fn catch_up(&mut self) -> Vec<u8> {
        self.behind_since = None;
        let backlog = mem::take(&mut self.backlog);
        if !self.pty {
            self.parser().process(&backlog.replace("\n", "\r\n"));
            self.parser().callbacks_mut().0.clear();
            return Vec::new();
        }
        self.parser().process(&backlog);
        mem::take(&mut self.parser().callbacks_mut().0).into_bytes()
    }

    pub fn screen(&mut self) -> &Screen {
        self.parser().screen()
    }

    pub fn resize(&mut self, size: Size) {
        self.parser().set_size(nonzero(size.rows), nonzero(size.columns));
    }

    pub fn shows_prompt(&mut self) -> bool {
        let screen = self.screen();
        let (row, column) = screen.cursor_position();
        is_prompt(&screen.contents_between(row, 0, row, column))
    }

    /// The parser is created on first use, because most commands end before their screen is needed.
    fn parser(&mut self) -> &mut Parser<Answers> {
        self.parser.get_or_insert_with(|| new_parser(self.size, Answers::default()))
    }
}

/// Whether the text before the cursor asks for something, as opposed to showing progress.
fn is_prompt(line: &str) -> bool {
    let lower = line.to_lowercase();
    line.trim_end().ends_with([':', '?', '>', '$'])
        || ["] ", ") ", "# "].iter().any(|end| line.ends_with(end))
        || ["y/n", "yes/no", "press ", "? "].iter().any(|phrase| lower.contains(phrase))
}

#[derive(Default)]
struct Answers(String);

impl Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        let (rows, columns) = screen.size();
        let first = params.first().and_then(|param| param.first()).copied().unwrap_or(0);
        self.0 += &match (prefix, first, action) {
            (None, 5, 'n') => "\x1b[0n".into(),
            (None, 6, 'n') => format!("\x1b[{};{}R", row + 1, column + 1),
            (None, 0, 'c') => "\x1b[?62;22c".into(),
            (Some(b'>'), 0, 'c') => "\x1b[>1;10;0c".into(),
            (None, 18, 't') => format!("\x1b[8;{rows};{columns}t"),
            _ => return,
        };
    }

    fn unhandled_osc(&mut self, _: &mut Screen, params: &[&[u8]]) {
        self.0 += match params {
            [b"10", b"?"] => "\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
            [b"11", b"?"] => "\x1b]11;rgb:0000/0000/0000\x1b\\",
            _ => return,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::is_prompt;

    #[test]
    fn questions_are_told_from_progress() {
        for line in ["Password:", "Continue? [Y/n] ", ">>> ", "(gdb) ", "Press Enter to go on"] {
            assert!(is_prompt(line), "{line}");
        }
        for line in ["", "Building...", " 42%", "[====>    ]", "#######"] {
            assert!(!is_prompt(line), "{line}");
        }
    }
}
