//! Completing `@path` and `/command` at the prompt.

use anyhow::Result;

use super::prompt::Prompt;
use crate::{
    cli::{
        connection::Connection,
        styled::{DIM, Line, PLAIN},
    },
    rpc::{
        Row,
        request::{CompletePath, ListCommands},
    },
};

const NAME_COLUMNS: usize = 12;

/// The candidates for the word before the cursor, which each Tab steps through.
pub struct Menu {
    /// Where the word starts.
    start: usize,
    /// Each with its description.
    candidates: Vec<(String, String)>,
    chosen: Option<usize>,
}

impl Menu {
    pub async fn for_word(connection: &Connection, row: &Row, prompt: &Prompt) -> Result<Self> {
        let before = prompt.before_cursor();
        let start = before.trim_end_matches(|c: char| !c.is_whitespace()).len();
        let (word, cwd) = (&before[start..], row.agent().map_or(&row.project, |agent| &agent.cwd).clone());
        let mut candidates = Vec::new();
        if let Some(query) = word.strip_prefix('@') {
            let paths = connection.call(CompletePath { cwd, query: query.to_owned() }).await?;
            let mention = |path: &String| {
                if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
            };
            candidates.extend(paths.iter().map(|path| (mention(path), String::new())));
        } else if before.starts_with('/') {
            for command in connection.call(ListCommands { agent: Some(row.id.clone()), cwd }).await? {
                let name = format!("/{}", command.name);
                if start == 0 {
                    candidates.push((name, command.description));
                } else if before[..start].trim_end() == name {
                    candidates
                        .extend(command.arguments.into_iter().map(|argument| (argument, String::new())));
                }
            }
            candidates.retain(|(text, _)| text.starts_with(word));
        }
        Ok(Self { start, candidates, chosen: None })
    }

    /// Puts the next or the previous candidate in the prompt. Returns false if there is no other to step to.
    pub fn step(&mut self, is_forward: bool, prompt: &mut Prompt) -> bool {
        let count = self.candidates.len();
        let chosen = match (self.chosen, is_forward) {
            _ if count == 0 => return false,
            (None, true) => 0,
            (Some(chosen), true) => (chosen + 1) % count,
            (chosen, false) => (chosen.unwrap_or(0) + count - 1) % count,
        };
        self.chosen = Some(chosen);
        prompt.replace_from(self.start, &self.candidates[chosen].0);
        count > 1
    }

    pub fn draw(&self, rows: usize) -> Vec<Line> {
        let first = self.chosen.map_or(0, |chosen| (chosen + 1).saturating_sub(rows));
        let draw = |(index, (text, description)): (usize, &(String, String))| {
            let style = if Some(index) == self.chosen { PLAIN.invert() } else { PLAIN };
            let gap = " ".repeat(NAME_COLUMNS.saturating_sub(text.len()));
            Line::of(PLAIN, "  ").and(style, text).and(DIM, &format!("{gap}  {description}"))
        };
        self.candidates.iter().enumerate().skip(first).take(rows).map(draw).collect()
    }
}
