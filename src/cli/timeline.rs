//! A transcript as a sequence of steps that never change, for output that cannot be redrawn.
//!
//! The host sends a call again with its result, and the whole transcript again after a restart. [`Timeline`] picks
//! out what is new, in the order in which it happened.

use std::{collections::BTreeMap, slice};

use crate::{
    id::EntryId,
    rpc::{CallItem, Details, Event, Item, ResultItem, WorkEnding, WorkItem},
};

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Message { text: &'a str, attachments: &'a [String] },
    Text(&'a str),
    Thinking(&'a str),
    Call(&'a CallItem),
    Result(&'a CallItem, &'a ResultItem),
    WorkStarted(&'a WorkItem),
    WorkEnded(&'a WorkItem, &'a WorkEnding),
    Notice { text: &'a str, details: Option<&'a Details> },
    Note(&'a str),
    Warning(&'a str),
    Summary(&'a str),
    Error(&'a str),
}

pub struct Timeline {
    /// The last journal entry whose steps have been returned, or that came before the watch began.
    seen: Option<EntryId>,
}

impl Timeline {
    pub fn after(seen: Option<EntryId>) -> Self {
        Self { seen }
    }

    /// The event's new steps, in one group for each journal entry.
    pub fn advance<'a>(&mut self, event: &'a Event) -> Vec<Vec<Step<'a>>> {
        let (entries, mut steps) = match event {
            Event::Transcript { entries, .. } => (&entries[..], Vec::new()),
            Event::Entry { entry, .. } => (slice::from_ref(entry), Vec::new()),
            Event::Item { item, .. } => (&[][..], later_steps(item)),
            Event::Work { work, .. } => (&[][..], work_steps(work).collect()),
            _ => return Vec::new(),
        };
        for entry in entries {
            for item in &entry.items {
                steps.extend(first_step(item).map(|step| (entry.id, step)));
                steps.extend(later_steps(item));
            }
        }
        let mut groups: BTreeMap<EntryId, Vec<Step>> = BTreeMap::new();
        for (entry, step) in steps.into_iter().filter(|(entry, _)| Some(*entry) > self.seen) {
            groups.entry(entry).or_default().push(step);
        }
        self.seen = self.seen.max(groups.keys().next_back().copied());
        groups.into_values().collect()
    }
}

/// The step with which an item entered the transcript. A work item's steps all come from [`later_steps`].
fn first_step(item: &Item) -> Option<Step<'_>> {
    Some(match item {
        Item::Message { text, attachments } => Step::Message { text, attachments },
        Item::Text { text } => Step::Text(text),
        Item::Thinking { text } => Step::Thinking(text),
        Item::ToolCall(call) => Step::Call(call),
        Item::Work(_) | Item::Tally(_) => return None,
        Item::Notice { text, details } => Step::Notice { text, details: details.as_ref() },
        Item::Note { text } => Step::Note(text),
        Item::Warning { text } => Step::Warning(text),
        Item::Summary { text } => Step::Summary(text),
        Item::Error { text } => Step::Error(text),
    })
}

fn later_steps(item: &Item) -> Vec<(EntryId, Step<'_>)> {
    let (result, work) = match item {
        Item::ToolCall(call) => {
            (call.result.as_ref().map(|result| (result.entry, Step::Result(call, result))), &call.work[..])
        }
        Item::Work(work) => (None, slice::from_ref(&**work)),
        _ => return Vec::new(),
    };
    result.into_iter().chain(work.iter().flat_map(work_steps)).collect()
}

fn work_steps(work: &WorkItem) -> impl Iterator<Item = (EntryId, Step<'_>)> {
    let ended = work.ending.as_ref().map(|ending| (ending.entry, Step::WorkEnded(work, ending)));
    [(work.entry, Step::WorkStarted(work))].into_iter().chain(ended)
}
