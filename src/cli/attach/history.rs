//! What was typed at `rouse attach` in a project, kept as one JSON string a line.

use std::{fs, fs::OpenOptions, io, io::Write, path::PathBuf};

const MOST_ENTRIES: usize = 200;

pub struct History {
    file: PathBuf,
    /// While browsing: the entries that start with what was typed, that text last, and the one on show.
    browsing: Option<(Vec<String>, usize)>,
}

impl History {
    pub fn new(file: PathBuf) -> Self {
        Self { file, browsing: None }
    }

    /// Appends, so that several terminals share the history. The file is cut back once it has doubled.
    pub fn add(&self, text: &str) -> io::Result<()> {
        if text.trim().is_empty() {
            return Ok(());
        }
        let stored = self.read();
        let lines: Vec<&str> = stored.split_inclusive('\n').collect();
        if lines.len() >= 2 * MOST_ENTRIES {
            fs::write(&self.file, lines[lines.len() - MOST_ENTRIES..].concat())?;
        }
        self.file.parent().map(fs::create_dir_all).transpose()?;
        let line = serde_json::to_string(text)? + "\n";
        OpenOptions::new().create(true).append(true).open(&self.file)?.write_all(line.as_bytes())
    }

    /// An older or newer entry. As in the chat, only those that start with the typed text are offered, so
    /// recalling never replaces that text.
    pub fn recall(&mut self, shown: &str, step: isize) -> Option<String> {
        let ongoing =
            self.browsing.take().filter(|(texts, index)| index + 1 < texts.len() && texts[*index] == shown);
        let browsing = ongoing.unwrap_or_else(|| {
            let texts = self.starting_with(shown);
            let last = texts.len() - 1;
            (texts, last)
        });
        let (texts, index) = self.browsing.insert(browsing);
        *index = index.checked_add_signed(step).filter(|next| *next < texts.len())?;
        Some(texts[*index].clone())
    }

    /// Oldest first and none twice, followed by `typed`.
    fn starting_with(&self, typed: &str) -> Vec<String> {
        let mut texts = vec![typed.to_owned()];
        for text in self.read().lines().rev().filter_map(|line| serde_json::from_str::<String>(line).ok()) {
            if text.starts_with(typed) && !texts.contains(&text) {
                texts.push(text);
            }
        }
        texts.reverse();
        texts
    }

    fn read(&self) -> String {
        fs::read_to_string(&self.file).unwrap_or_default()
    }
}
