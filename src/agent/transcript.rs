//! Journal entries as people see them.

use serde_json::Value;

use crate::{
    id::{EntryId, Kind},
    journal::{Block, Body, Entry, Halt, Journal, Part, Role, Settings, ToolCall},
    rpc::{Item, TranscriptEntry},
    text,
};

/// The arguments that say most about a call, in order.
const TELLING: &[&str] =
    &["command", "action", "task", "pattern", "path", "symbol", "id", "ids", "text", "keys", "expect"];

/// The current branch after the entry `since`.
pub fn of(journal: &Journal, since: Option<EntryId>) -> Vec<TranscriptEntry> {
    let entries = journal.branch().into_iter().filter(|entry| Some(entry.id) > since);
    let damage = journal.damaged_lines().first().filter(|_| since.is_none()).map(|first| {
        let lines = text::count(journal.damaged_lines().len(), "damaged line");
        let text = format!("{}:{first}: skipped {lines}", journal.path().display());
        TranscriptEntry { id: 0, items: vec![Item::Error { text }] }
    });
    damage.into_iter().chain(entries.filter_map(|entry| show(journal, entry))).collect()
}

/// `None` for an entry that is only bookkeeping.
pub fn show(journal: &Journal, entry: &Entry) -> Option<TranscriptEntry> {
    let note = |text: &str| vec![Item::Note { text: text.to_owned() }];
    let items = match &entry.body {
        Body::Instructions { .. }
        | Body::Queued { .. }
        | Body::ModelNote { .. }
        | Body::Value { .. }
        | Body::Checkpoint { .. }
        | Body::Changed { .. } => {
            return None;
        }
        Body::Note { text } | Body::Postscript { text } => note(text),
        Body::Warning { text } => vec![Item::Warning { text: text.clone() }],
        Body::Compacted { summary, .. } => vec![Item::Summary { text: summary.clone() }],
        Body::Jumped => note("Went back to here"),
        Body::Forked { from } => note(&format!("Forked from {from}")),
        Body::Settings(settings) => note(&change(journal, entry.id, settings)?),
        Body::Delivered { queued } => {
            let message = journal.message(*queued)?;
            let labels = message.attachments.iter().map(|attachment| attachment.label.clone());
            let attachments = labels.filter(|label| !label.is_empty()).collect();
            vec![Item::Message { text: message.text.clone(), attachments }]
        }
        Body::Reply(reply) => reply.blocks.iter().filter_map(block).collect(),
        Body::ToolResult { call, output, .. } => vec![Item::ToolResult {
            call: call.clone(),
            text: output.text.clone(),
            is_error: output.is_error,
            diff: output.diff.clone(),
        }],
        Body::WorkStarted { work } => vec![Item::WorkStarted { work: work.clone() }],
        Body::WorkUpdate { work, update } => {
            let work = journal.work(*work)?.clone();
            let text =
                (work.id.kind() == Kind::Agent || work.role == Role::Shared).then(|| update.text.clone());
            vec![Item::WorkEnded { work, outcome: update.outcome.clone()?, text }]
        }
        Body::Notice { told } => (told.iter())
            .filter(|id| journal.update(**id).is_none_or(|(work, _)| work.role != Role::Shared))
            .filter_map(|id| Some(Item::Notice { text: journal.notice(*id)?.to_owned() }))
            .collect(),
        Body::Halted { halt: Halt::Paused, .. } => note("Stopped"),
        Body::Halted { halt: Halt::Killed, withdrawn } => {
            let unseen = withdrawn.iter().filter_map(|id| journal.message(*id));
            note(&unseen.fold("Killed".to_owned(), |note, message| {
                format!("{note}\nNot delivered: {}", message.text)
            }))
        }
        Body::Halted { halt: Halt::Failed { error }, .. } => vec![Item::Error { text: error.clone() }],
        Body::Dropped { part: Part::Reasoning } => {
            note("The provider rejected earlier reasoning; it is left out")
        }
        Body::Dropped { part: Part::OldImages | Part::Images } => {
            note("The request was too large; images are left out")
        }
    };
    (!items.is_empty()).then_some(TranscriptEntry { id: entry.id, items })
}

fn block(block: &Block) -> Option<Item> {
    match block {
        Block::Text { text } | Block::Thinking { text } if text.trim().is_empty() => None,
        Block::Text { text } => Some(Item::Text { text: text.clone() }),
        Block::Thinking { text } => Some(Item::Thinking { text: text.clone() }),
        Block::Call(call) => {
            Some(Item::ToolCall { call: call.id.clone(), name: call.name.clone(), summary: summary(call) })
        }
    }
}

/// What the settings in the entry `id` changed, if a person would care.
fn change(journal: &Journal, id: EntryId, now: &Settings) -> Option<String> {
    let before = journal.entries().iter().rev().find_map(|entry| match &entry.body {
        Body::Settings(settings) if entry.id < id => Some(settings),
        _ => None,
    })?;
    let changes = [
        (now.model != before.model).then(|| format!("Model: {}", now.model)),
        now.thinking.filter(|_| now.thinking != before.thinking).map(|level| format!("Thinking: {level}")),
        (now.approval != before.approval).then(|| format!("Approval: {}", now.approval)),
    ];
    Some(changes.into_iter().flatten().collect::<Vec<_>>().join(" · ")).filter(|text| !text.is_empty())
}

/// A call's arguments in one line.
pub fn summary(call: &ToolCall) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let words = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    };
    let telling: Vec<String> = TELLING.iter().filter_map(|name| arguments.get(name)).map(words).collect();
    match &arguments["agents"] {
        Value::Array(agents) => text::count(agents.len(), "agent"),
        _ if telling.is_empty() => text::headline(call.arguments.trim_start_matches("{}"), 100),
        _ => text::headline(&telling.join(" "), 300),
    }
}
