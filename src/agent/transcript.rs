//! Turns journal entries into the items that clients draw, joining each call to its result and its work.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    config::ThinkingChoice,
    config::paths::StateDir,
    id::{EntryId, Id, Kind},
    journal::{
        Block, Body, Entry, Halt, Journal, Part, Role, Settings, Source, State, ToolCall, ToolKind,
        ToolOutput, WEB_SEARCH, WebSearch, Work, WorkUpdate,
    },
    rpc::{CallItem, Details, Event, Item, ResultItem, TranscriptEntry, WorkEnding, WorkItem},
    text,
};

#[derive(Clone, Copy)]
pub struct Transcript<'a> {
    pub journal: &'a Journal,
    pub state: &'a StateDir,
}

/// Names an item that later entries change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Call(&'a str),
    /// Work that no call started, by the entry that started it.
    Work(EntryId),
}

impl<'a> Transcript<'a> {
    /// The items of the current branch that were added or changed after the entry `since`.
    pub fn since(self, since: Option<EntryId>) -> Vec<TranscriptEntry> {
        let mut entries: Vec<TranscriptEntry> =
            self.damage().filter(|_| since.is_none()).into_iter().collect();
        let mut places: HashMap<Key, (usize, usize)> = HashMap::new();
        let branch = self.journal.branch();
        // Items hold copies of their text, so an older one is made only if a newer entry changes it.
        let newer = branch.iter().filter(|entry| Some(entry.id) > since);
        let changed: HashSet<Key> = newer.filter_map(|entry| self.changed_by(entry)).collect();
        for entry in branch {
            if let Some(&(index, item)) = self.changed_by(entry).and_then(|key| places.get(&key)) {
                self.change(&mut entries[index].items[item], entry);
                continue;
            }
            let mut added = self.added_by(entry);
            added.retain(|(key, _)| Some(entry.id) > since || key.is_some_and(|key| changed.contains(&key)));
            let (keys, items): (Vec<_>, Vec<_>) = added.into_iter().unzip();
            for (item, key) in keys.into_iter().enumerate() {
                places.extend(key.map(|key| (key, (entries.len(), item))));
            }
            entries.push(TranscriptEntry { id: entry.id, items });
        }
        for entry in entries.iter_mut().filter(|entry| Some(entry.id) <= since) {
            entry.items.retain(|item| item.last_change() > since);
        }
        entries.retain(|entry| !entry.items.is_empty());
        entries
    }

    /// The event to send to watchers for the journal's newest entry, or `None` if the entry is not drawn.
    pub fn event(self, agent: &Id, entry: &'a Entry) -> Option<Event> {
        let agent = agent.clone();
        match (self.changed_by(entry), self.work_after(entry)) {
            (Some(Key::Call(id)), _) if self.call(id).is_none() => {}
            (Some(_), Some(work)) => return Some(Event::Work { agent, work: work.into() }),
            (Some(Key::Call(id)), None) => return Some(Event::Item { agent, item: self.present_call(id)? }),
            _ => {}
        }
        let items: Vec<Item> = self.added_by(entry).into_iter().map(|(_, item)| item).collect();
        let entry = TranscriptEntry { id: entry.id, items };
        (!entry.items.is_empty()).then_some(Event::Entry { agent, entry })
    }

    /// A call, and the entries after its reply. The search starts at the end, because the call is usually recent.
    fn call(self, id: &str) -> Option<(&'a ToolCall, &'a [Arc<Entry>])> {
        let entries = self.journal.entries();
        entries.iter().enumerate().rev().find_map(|(index, entry)| match &entry.body {
            Body::Reply(reply) => Some((reply.calls().find(|call| call.id == id)?, &entries[index + 1..])),
            _ => None,
        })
    }

    fn present_call(self, id: &str) -> Option<Item> {
        let (call, later) = self.call(id)?;
        let mut item = call_item(call);
        for entry in later.iter().filter(|entry| self.changed_by(entry) == Some(Key::Call(id))) {
            self.change(&mut item, entry);
        }
        Some(item)
    }

    /// The work that an entry starts or ends, as it then stands.
    fn work_after(self, entry: &Entry) -> Option<WorkItem> {
        match &entry.body {
            Body::WorkStarted { work } => Some(work_item(entry.id, work)),
            Body::WorkUpdate { work, .. } => Some(WorkItem {
                ending: Some(self.ending(entry.id)?),
                ..work_item(*work, self.journal.work(*work)?)
            }),
            _ => None,
        }
    }

    /// The earlier item that an entry changes, if any.
    fn changed_by(self, entry: &'a Entry) -> Option<Key<'a>> {
        match &entry.body {
            Body::ToolResult { call, .. } => Some(Key::Call(call)),
            Body::WorkStarted { work } => work.call.as_deref().map(Key::Call),
            Body::WorkUpdate { work, update } if update.outcome.is_some() => {
                Some(self.journal.work(*work)?.call.as_deref().map_or(Key::Work(*work), Key::Call))
            }
            _ => None,
        }
    }

    fn change(self, item: &mut Item, entry: &Entry) {
        match (item, &entry.body) {
            (Item::ToolCall(call), Body::ToolResult { output, told, .. }) => {
                let mut details: Vec<Details> =
                    told.iter().filter_map(|id| self.update_details(*id)).collect();
                let is_told = |work: &&WorkItem| details.iter().any(|told| told.id == work.work.id);
                let running: Vec<_> = call.work.iter().filter(|work| !is_told(work)).collect();
                details
                    .extend(running.into_iter().map(|work| self.details(&work.work, &WorkUpdate::default())));
                let ToolOutput { text, is_error, diffs, summary, image: _ } = output;
                let (text, is_error, diffs, summary) =
                    (text.clone(), *is_error, diffs.clone(), summary.clone());
                call.result = Some(ResultItem { entry: entry.id, text, summary, is_error, diffs, details });
            }
            (Item::ToolCall(call), Body::WorkStarted { work }) => call.work.push(work_item(entry.id, work)),
            (Item::ToolCall(call), Body::WorkUpdate { work, .. }) => {
                if let Some(item) = call.work.iter_mut().find(|item| item.entry == *work) {
                    item.ending = self.ending(entry.id);
                }
            }
            (Item::Work(item), Body::WorkUpdate { .. }) => item.ending = self.ending(entry.id),
            _ => {}
        }
    }

    /// The items that an entry adds, each with the key by which later entries change it.
    fn added_by(self, entry: &'a Entry) -> Vec<(Option<Key<'a>>, Item)> {
        let journal = self.journal;
        let note = |text: &str| Some(Item::Note { text: text.to_owned() });
        let item = match &entry.body {
            Body::Reply(reply) => {
                return reply.blocks.iter().filter_map(|block| block_item(entry.id, block)).collect();
            }
            Body::WorkStarted { work } => {
                return vec![(Some(Key::Work(entry.id)), Item::Work(work_item(entry.id, work).into()))];
            }
            Body::Notice { told } => {
                return told.iter().filter_map(|id| Some((None, self.notice(*id)?))).collect();
            }
            // Work that started on another branch has no item for its ending to change.
            Body::WorkUpdate { .. } => self.work_after(entry).map(|work| Item::Work(work.into())),
            Body::Delivered { queued } => journal.message(*queued).map(|message| {
                let labels = message.attachments.iter().map(|attachment| attachment.label.clone());
                let attachments = labels.filter(|label| !label.is_empty()).collect();
                Item::Message { text: message.text.clone(), attachments }
            }),
            Body::Note { text } | Body::Postscript { text } => note(text),
            Body::Warning { text } => Some(Item::Warning { text: text.clone() }),
            Body::Compacted { summary, .. } => Some(Item::Summary { text: summary.clone() }),
            Body::Tally(tally) => Some(Item::Tally(*tally)),
            Body::Named { name, is_default: false } => note(&format!("Named {name}")),
            Body::Jumped => note("Went back to here"),
            Body::Forked { from } => note(&format!("Forked from {from}")),
            Body::Settings(settings) => {
                self.settings_change(entry.id, settings).map(|text| Item::Note { text })
            }
            Body::Halted { halt: Halt::Paused, .. } => note("Stopped"),
            Body::Halted { halt: Halt::Killed, withdrawn } => {
                let unseen = withdrawn.iter().filter_map(|id| journal.message(*id));
                let unseen: String =
                    unseen.map(|message| format!("\nNot delivered: {}", message.text)).collect();
                note(&format!("Killed{unseen}"))
            }
            Body::Halted { halt: Halt::Failed { error }, .. } => Some(Item::Error { text: error.clone() }),
            Body::Dropped { part: Part::Reasoning } => {
                note("The provider rejected earlier reasoning; it is left out")
            }
            Body::Dropped { part: Part::OldImages | Part::Images } => {
                note("The provider refused the request with its images; they are left out")
            }
            Body::Instructions { .. }
            | Body::Named { is_default: true, .. }
            | Body::Queued { .. }
            | Body::ToolResult { .. }
            | Body::ModelNote { .. }
            | Body::Value { .. }
            | Body::Budget { .. }
            | Body::Discarded { .. }
            | Body::Worktree(_)
            | Body::Aside { .. }
            | Body::TimerSet(_)
            | Body::TimerEnded { .. }
            | Body::Checkpoint { .. }
            | Body::Changed { .. } => None,
        };
        item.into_iter().map(|item| (None, item)).collect()
    }

    /// The item for one update in a notice. The user's `!command` gets none, because its work item already
    /// shows the output.
    fn notice(self, id: EntryId) -> Option<Item> {
        if self.journal.update(id).is_some_and(|(work, _)| work.role == Role::Shared) {
            return None;
        }
        Some(Item::Notice { text: self.journal.shown_notice(id)?, details: self.update_details(id) })
    }

    fn ending(self, entry: EntryId) -> Option<WorkEnding> {
        let (work, update) = self.journal.update(entry)?;
        let is_shown = work.id.kind() == Kind::Agent || work.role == Role::Shared;
        Some(WorkEnding {
            entry,
            outcome: update.outcome.clone()?,
            text: is_shown.then(|| update.text()),
            details: is_shown.then(|| self.details(work, update)),
        })
    }

    fn update_details(self, entry: EntryId) -> Option<Details> {
        self.journal.update(entry).map(|(work, update)| self.details(work, update))
    }

    fn details(self, work: &Work, update: &WorkUpdate) -> Details {
        let (kind, outcome) = (work.id.kind(), update.outcome.as_ref());
        let unfinished = if kind == Kind::Agent { State::Working } else { State::Running };
        Details {
            id: work.id.clone(),
            kind,
            name: work.name.clone(),
            state: outcome.map_or(unfinished, |outcome| outcome.state),
            seconds: outcome.map(|outcome| outcome.seconds),
            code: outcome.and_then(|outcome| outcome.code),
            log: (kind == Kind::Job).then(|| self.state.job_log(&work.id)),
            output: update.body.clone(),
            footer: update.footer.clone(),
            truncated: outcome.is_some_and(|outcome| outcome.truncated),
            error: outcome.and_then(|outcome| outcome.error.clone()),
        }
    }

    /// Describes how the settings in the entry `id` changed the model, the thinking level or the approval
    /// mode.
    fn settings_change(self, id: EntryId, now: &Settings) -> Option<String> {
        let before = self.journal.entries().iter().rev().find_map(|entry| match &entry.body {
            Body::Settings(settings) if entry.id < id => Some(settings),
            _ => None,
        })?;
        let changes = [
            (now.model != before.model).then(|| format!("Model: {}", now.model)),
            (now.thinking != before.thinking)
                .then(|| format!("Thinking: {}", String::from(ThinkingChoice(now.thinking)))),
            (now.approval != before.approval).then(|| format!("Approval: {}", now.approval)),
        ];
        let changes: Vec<String> = changes.into_iter().flatten().collect();
        (!changes.is_empty()).then(|| changes.join(" · "))
    }

    fn damage(self) -> Option<TranscriptEntry> {
        let lines = self.journal.damaged_lines();
        let (path, count) = (self.journal.path().display(), text::count(lines.len(), "damaged line"));
        let text = format!("{path}:{}: skipped {count}", lines.first()?);
        Some(TranscriptEntry { id: 0, items: vec![Item::Error { text }] })
    }
}

fn block_item(reply: EntryId, block: &Block) -> Option<(Option<Key<'_>>, Item)> {
    match block {
        Block::Text { text } | Block::Thinking { text } if text.trim().is_empty() => None,
        Block::Text { text } => Some((None, Item::Text { text: text.clone() })),
        Block::Thinking { text } => Some((None, Item::Thinking { text: text.clone() })),
        Block::Call(call) => Some((Some(Key::Call(&call.id)), call_item(call))),
        Block::Search(search) => Some((None, search_item(reply, search))),
        Block::Cited { sources } => {
            Some((None, Item::Note { text: format!("Sources:\n{}", source_lines(sources)) }))
        }
    }
}

/// A provider's search is drawn as a call that has its result already.
fn search_item(entry: EntryId, WebSearch { id, query, found, error }: &WebSearch) -> Item {
    let text = error.clone().unwrap_or_else(|| source_lines(found));
    let result = ResultItem {
        entry,
        text,
        summary: (!found.is_empty()).then(|| text::count(found.len(), "page")),
        is_error: error.is_some(),
        diffs: Vec::new(),
        details: Vec::new(),
    };
    Item::ToolCall(CallItem {
        call: id.clone(),
        name: WEB_SEARCH.to_owned(),
        kind: ToolKind::Search,
        title: text::headline(query, 300),
        result: Some(result),
        work: Vec::new(),
    })
}

fn source_lines(sources: &[Source]) -> String {
    let line =
        |Source { url, title }: &Source| format!("{} {url}", text::headline(title, 100)).trim().to_owned();
    sources.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn call_item(ToolCall { id, name, kind, title, tool, .. }: &ToolCall) -> Item {
    let (call, name, title) = (id.clone(), tool.as_ref().unwrap_or(name).clone(), title.clone());
    Item::ToolCall(CallItem { call, name, kind: *kind, title, result: None, work: Vec::new() })
}

fn work_item(entry: EntryId, work: &Work) -> WorkItem {
    WorkItem { entry, kind: work.id.kind(), work: work.clone(), ending: None }
}
