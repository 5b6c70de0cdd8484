//! The whole transcript as markdown.

use super::{Agent, transcript};
use crate::rpc::Item;

impl Agent {
    pub fn markdown(&self) -> String {
        let core = self.core.lock();
        let title = format!("# {}", core.title.as_deref().unwrap_or(&self.header.name));
        let items = transcript::of(&core.journal, None).into_iter().flat_map(|entry| entry.items);
        [title].into_iter().chain(items.filter_map(paragraph)).collect::<Vec<_>>().join("\n\n") + "\n"
    }
}

fn paragraph(item: Item) -> Option<String> {
    Some(match item {
        Item::Message { text, attachments } => {
            let attached = attachments.iter().map(|label| format!("\n\nAttached: {label}"));
            format!("## User\n\n{text}{}\n\n## Agent", attached.collect::<String>())
        }
        Item::Text { text } => text,
        Item::ToolCall { name, summary, .. } => format!("Call: **{name}**\n\n{}", fenced("", &summary)),
        Item::ToolResult { diff: Some(diff), .. } => fenced("diff", &diff),
        Item::ToolResult { text, .. } | Item::WorkEnded { text: Some(text), .. } => fenced("", &text),
        Item::Notice { text } => format!("Notice:\n\n{}", fenced("", &text)),
        Item::Summary { text } => quoted(&format!("Compacted. The summary:\n\n{text}")),
        Item::Thinking { text } | Item::Note { text } | Item::Warning { text } | Item::Error { text } => {
            quoted(&text)
        }
        Item::WorkStarted { .. } | Item::WorkEnded { text: None, .. } => return None,
    })
}

/// The fence is longer than any in the text.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

fn quoted(text: &str) -> String {
    text.lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
}
