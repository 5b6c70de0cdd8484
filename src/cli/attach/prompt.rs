//! The message that is being written.

use std::mem;

use unicode_width::UnicodeWidthChar;

use super::keys::Motion;
use crate::cli::styled::{Line, PLAIN, USER};

const MARK: &str = "❯ ";
const MARGIN: usize = 2;

#[derive(Default)]
pub struct Prompt {
    text: String,
    cursor: usize,
    /// The words or the part of a line that were deleted last.
    cut: String,
}

impl Prompt {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// Replaces the text, and returns what it was.
    pub fn set(&mut self, text: String) -> String {
        self.cursor = text.len();
        mem::replace(&mut self.text, text)
    }

    /// Puts messages that did not reach the model before whatever has been typed since.
    pub fn give_back(&mut self, messages: impl IntoIterator<Item = String>) {
        let typed = Some(mem::take(&mut self.text)).filter(|typed| !typed.is_empty());
        self.set(messages.into_iter().chain(typed).collect::<Vec<_>>().join("\n\n"));
    }

    pub fn insert(&mut self, text: &str) {
        self.replace_from(self.cursor, text);
    }

    /// Replaces what lies between `start` and the cursor.
    pub fn replace_from(&mut self, start: usize, text: &str) {
        self.text.replace_range(start..self.cursor, text);
        self.cursor = start + text.len();
    }

    pub fn go(&mut self, motion: Motion) {
        self.cursor = self.target(motion);
    }

    pub fn delete(&mut self, motion: Motion) {
        let target = self.target(motion);
        let deleted: String = self.text.drain(target.min(self.cursor)..target.max(self.cursor)).collect();
        self.cursor = target.min(self.cursor);
        if !matches!(motion, Motion::Left | Motion::Right) && !deleted.is_empty() {
            self.cut = deleted;
        }
    }

    pub fn yank(&mut self) {
        self.insert(&self.cut.clone());
    }

    /// Moves to the end of the line above. Returns false on the first line.
    pub fn go_up(&mut self) -> bool {
        self.before_cursor().rfind('\n').map(|end| self.cursor = end).is_some()
    }

    /// Moves to the end of the line below. Returns false on the last line.
    pub fn go_down(&mut self) -> bool {
        let Some(end) = self.text[self.cursor..].find('\n') else { return false };
        self.cursor += end + 1;
        self.go(Motion::LineEnd);
        true
    }

    fn target(&self, motion: Motion) -> usize {
        let (before, after) = self.text.split_at(self.cursor);
        // An accent or a joiner has no cell of its own, and goes with the character before it.
        let has_cell = |c: char| c.width() != Some(0);
        let is_in_word = |c: char| !c.is_whitespace();
        match motion {
            Motion::Left => before.rfind(has_cell).unwrap_or(0),
            Motion::Right => {
                let next = after.char_indices().skip(1).find(|(_, c)| has_cell(*c));
                self.cursor + next.map_or(after.len(), |(at, _)| at)
            }
            Motion::WordLeft => before.trim_end().trim_end_matches(is_in_word).len(),
            Motion::WordRight => self.text.len() - after.trim_start().trim_start_matches(is_in_word).len(),
            Motion::LineStart => before.rfind('\n').map_or(0, |at| at + 1),
            Motion::LineEnd => self.cursor + after.find('\n').unwrap_or(after.len()),
        }
    }

    /// At most `rows` lines around the cursor, and the cursor's row and column among them.
    pub fn draw(&self, columns: usize, rows: usize) -> (Vec<Line>, (usize, usize)) {
        let (mut lines, mut start, mut used, mut cursor) = (Vec::new(), 0, 0, None);
        for (at, c) in self.text.char_indices() {
            let width = if c == '\t' { 4 } else { c.width().unwrap_or(1) };
            if c != '\n' && used > 0 && MARGIN + used + width > columns {
                lines.push(&self.text[mem::replace(&mut start, at)..at]);
                used = 0;
            }
            if at == self.cursor {
                cursor = Some((lines.len(), used));
            }
            used += width;
            if c == '\n' {
                lines.push(&self.text[mem::replace(&mut start, at + 1)..at]);
                used = 0;
            }
        }
        let (row, column) = cursor.unwrap_or((lines.len(), used));
        lines.push(&self.text[start..]);
        let first = (row + 1).saturating_sub(rows);
        let draw = |(index, text): (usize, &str)| {
            Line::of(USER, if index == 0 { MARK } else { "  " }).and(PLAIN, text)
        };
        (
            lines.into_iter().enumerate().skip(first).take(rows).map(draw).collect(),
            (row - first, MARGIN + column),
        )
    }
}
