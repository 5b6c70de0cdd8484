//! What the bytes from the keyboard mean. The keys are readline's.

use std::{io, io::Read, mem, thread};

use tokio::sync::mpsc;

const ESCAPE: u8 = 0x1b;

#[derive(Debug, PartialEq)]
pub enum Key {
    /// Typed or pasted.
    Text(String),
    Enter,
    Move(Motion),
    Delete(Motion),
    Yank,
    Up,
    Down,
    Complete,
    CompleteBack,
    Pause,
    Expand,
    Redraw,
    /// The terminal has gained or lost the focus.
    Focus(bool),
    /// Detaches from an empty line, and otherwise deletes a character.
    EndOfInput,
    /// Twice in a row, this detaches.
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    Left,
    Right,
    WordLeft,
    WordRight,
    LineStart,
    LineEnd,
}

/// Reads the keyboard on a thread. The channel closes when the terminal does.
pub fn read() -> mpsc::Receiver<Vec<Key>> {
    let (sender, receiver) = mpsc::channel(16);
    thread::spawn(move || {
        let (mut buffer, mut keyboard) = ([0; 4096], Keyboard::default());
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
            if sender.blocking_send(keyboard.decode(&buffer[..length])).is_err() {
                return;
            }
        }
    });
    receiver
}

#[derive(Default)]
struct Keyboard {
    parser: vte::Parser,
    decoder: Decoder,
}

impl Keyboard {
    fn decode(&mut self, mut bytes: &[u8]) -> Vec<Key> {
        // The parser reads a program's output, in which Esc never stands alone or before a control code.
        while !bytes.is_empty() {
            let (key, length) = match bytes {
                _ if self.decoder.pasted.is_some() => (None, 0),
                [ESCAPE] | [ESCAPE, ESCAPE, ..] => (None, 1),
                [ESCAPE, b'\r', ..] => (Some(Key::Text("\n".into())), 2),
                [ESCAPE, 0x7f, ..] => (Some(Key::Delete(Motion::WordLeft)), 2),
                _ => (None, 0),
            };
            self.decoder.keys.extend(key);
            if length == 0 {
                self.parser.advance(&mut self.decoder, &bytes[..1]);
            }
            bytes = &bytes[length.max(1)..];
        }
        mem::take(&mut self.decoder.keys)
    }
}

#[derive(Default)]
struct Decoder {
    keys: Vec<Key>,
    /// `Some` between the brackets of a paste, which is text whatever it holds.
    pasted: Option<String>,
    /// True after `Esc O`, with which some terminals start a cursor key.
    awaits_cursor_key: bool,
}

impl vte::Perform for Decoder {
    fn print(&mut self, c: char) {
        match &mut self.pasted {
            Some(pasted) => pasted.push(c),
            None if mem::take(&mut self.awaits_cursor_key) => self.keys.extend(cursor_key(c, false)),
            None if c == '\x7f' => self.keys.push(Key::Delete(Motion::Left)),
            None => self.keys.push(Key::Text(c.into())),
        }
    }

    fn execute(&mut self, byte: u8) {
        if let Some(pasted) = &mut self.pasted {
            return pasted.extend(matches!(byte, b'\r' | b'\n' | b'\t').then_some(char::from(byte)));
        }
        self.keys.push(match byte ^ 0x40 {
            b'A' => Key::Move(Motion::LineStart),
            b'B' => Key::Move(Motion::Left),
            b'C' => Key::Pause,
            b'D' => Key::EndOfInput,
            b'E' => Key::Move(Motion::LineEnd),
            b'F' => Key::Move(Motion::Right),
            b'H' | b'?' => Key::Delete(Motion::Left),
            b'I' => Key::Complete,
            b'J' | b'M' => Key::Enter,
            b'K' => Key::Delete(Motion::LineEnd),
            b'L' => Key::Redraw,
            b'N' => Key::Down,
            b'O' => Key::Expand,
            b'P' => Key::Up,
            b'U' => Key::Delete(Motion::LineStart),
            b'W' => Key::Delete(Motion::WordLeft),
            b'Y' => Key::Yank,
            b'\\' => Key::Quit,
            _ => return,
        });
    }

    fn esc_dispatch(&mut self, _: &[u8], _: bool, byte: u8) {
        match byte {
            _ if self.pasted.is_some() => {}
            b'O' => self.awaits_cursor_key = true,
            b'b' => self.keys.push(Key::Move(Motion::WordLeft)),
            b'f' => self.keys.push(Key::Move(Motion::WordRight)),
            b'd' => self.keys.push(Key::Delete(Motion::WordRight)),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, _: &[u8], _: bool, action: char) {
        match (action, params.iter().next().map_or(0, |param| param[0])) {
            ('~', 201) => {
                let pasted = self.pasted.take().unwrap_or_default();
                self.keys.push(Key::Text(pasted.replace("\r\n", "\n").replace('\r', "\n")));
            }
            _ if self.pasted.is_some() => {}
            ('~', 200) => self.pasted = Some(String::new()),
            ('~', 1 | 7) => self.keys.push(Key::Move(Motion::LineStart)),
            ('~', 4 | 8) => self.keys.push(Key::Move(Motion::LineEnd)),
            ('~', 3) => self.keys.push(Key::Delete(Motion::Right)),
            ('I' | 'O', _) => self.keys.push(Key::Focus(action == 'I')),
            ('Z', _) => self.keys.push(Key::CompleteBack),
            _ => self.keys.extend(cursor_key(action, params.len() > 1)),
        }
    }
}

fn cursor_key(letter: char, is_modified: bool) -> Option<Key> {
    Some(match letter {
        'A' => Key::Up,
        'B' => Key::Down,
        'C' => Key::Move(if is_modified { Motion::WordRight } else { Motion::Right }),
        'D' => Key::Move(if is_modified { Motion::WordLeft } else { Motion::Left }),
        'H' => Key::Move(Motion::LineStart),
        'F' => Key::Move(Motion::LineEnd),
        _ => return None,
    })
}
