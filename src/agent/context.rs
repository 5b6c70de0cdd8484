//! Builds the conversation that a model is sent from an agent's journal.

mod plain;

use std::{mem, ops::Range, slice, sync::Arc};

use jiff::Timestamp;
pub use plain::PlainMessage;

use crate::{
    id::EntryId,
    journal::{
        Attachment, Block, Body, Entry, Image, Journal, MODE_HEADING, Message, Part, Reply, ToolOutput,
    },
    provider::{CallResult, Content, Conversation, Exchange},
};

/// Used to estimate the size of text that no provider has counted yet.
pub const BYTES_PER_TOKEN: usize = 4;
const IMAGE_TOKENS: usize = 1500;
const SEARCH_RESULT_TOKENS: usize = 1000;
/// The seconds between requests that a one-hour prompt cache survives, and a five-minute cache does not.
const PAUSE: Range<i64> = 5 * 60..60 * 60;

const IMAGE_DROPPED: &str = "[An image was left out here, because the provider refused the request with it.]";
pub const INTERRUPTED: &str =
    "This call was interrupted. It may have run in part or in full; check before you repeat it.";

/// The current branch. A clone is cheap, and can be read without the agent's lock.
#[derive(Clone, Default)]
pub struct Context {
    /// Each entry comes with its place: the id of the entry that brought it into the conversation. A queued
    /// message enters at its `Delivered` entry, and a work update at the `Notice` that tells the model.
    entries: Arc<Vec<(EntryId, Arc<Entry>)>>,
    /// Kept up to date with the entries, since every request asks for it.
    tokens: u64,
    reasoning_from: EntryId,
    images_from: EntryId,
    last_reply: EntryId,
    last_replied: Option<Timestamp>,
    has_paused: bool,
    /// The last note that told the model the approval mode.
    pub mode_note: Option<EntryId>,
    /// The compaction whose summary comes before the entries.
    compacted: Option<Arc<Entry>>,
}

/// A context as one model is shown it. Its parts are the context's entries.
pub struct Shown<'a> {
    context: &'a Context,
    model: &'a str,
}

impl Conversation for Shown<'_> {
    fn parts(&self) -> usize {
        self.context.parts()
    }

    fn exchanges(&self, parts: Range<usize>) -> Vec<Exchange<'_>> {
        self.context.exchanges(self.model, parts)
    }
}

/// The unit that compaction keeps or summarises whole: a message, a notice, or a reply with its results.
pub struct Step {
    start: usize,
    pub tokens: u64,
    pub is_answered_calls: bool,
}

impl Context {
    pub fn of(journal: &Journal) -> Self {
        let mut context = Self::default();
        for entry in journal.branch() {
            context.take_in(journal, entry);
        }
        context
    }

    /// Follows the branch to its next entry.
    pub fn take_in(&mut self, journal: &Journal, entry: &Arc<Entry>) {
        let mut entering = slice::from_ref(&entry.id);
        match &entry.body {
            Body::Delivered { queued } => entering = slice::from_ref(queued),
            Body::Notice { told } => {
                let is_mode = |note: &&Arc<Entry>| matches!(&note.body, Body::ModelNote { text } if text.starts_with(MODE_HEADING));
                let note = told.iter().filter_map(|id| journal.get(*id)).rfind(is_mode);
                self.mode_note = note.map(|note| note.id).or(self.mode_note);
                entering = told;
            }
            Body::ToolResult { .. } => {}
            Body::Reply(_) => {
                self.has_paused = self.has_paused_by(entry.at);
                (self.last_reply, self.last_replied) = (entry.id, Some(entry.at));
            }
            Body::Dropped { part } => return self.leave_out(*part, entry.id),
            Body::Compacted { first_kept, .. } => {
                Arc::make_mut(&mut self.entries).retain(|(place, _)| place >= first_kept);
                (self.compacted, self.has_paused) = (Some(entry.clone()), false);
                return self.recount();
            }
            _ => return,
        }
        for entering in entering.iter().filter_map(|id| journal.get(*id)) {
            self.tokens = self.tokens_after(self.tokens, entry.id, &entering.body);
            Arc::make_mut(&mut self.entries).push((entry.id, entering.clone()));
        }
    }

    pub fn shown_to<'a>(&'a self, model: &'a str) -> Shown<'a> {
        Shown { context: self, model }
    }

    pub fn parts(&self) -> usize {
        self.entries.len()
    }

    /// The entry of the last compaction, or zero.
    pub fn compacted_at(&self) -> EntryId {
        self.compacted.as_ref().map_or(0, |compacted| compacted.id)
    }

    /// The context as it would be if these parts were dropped now.
    pub fn without(&self, parts: &[Part]) -> Self {
        let mut context = self.clone();
        parts.iter().for_each(|part| context.leave_out(*part, EntryId::MAX));
        context
    }

    /// Leaves `part` out of all that entered the conversation up to the place `end`.
    fn leave_out(&mut self, part: Part, end: EntryId) {
        match part {
            Part::Reasoning => self.reasoning_from = end,
            Part::OldImages => self.images_from = self.images_from.max(self.last_reply),
            Part::Images => self.images_from = end,
        }
    }

    /// Becomes equal to `other`, and returns how many parts stay the same. The list of entries is not shared,
    /// because `other` would then have to copy it whole in order to grow.
    pub fn catch_up_with(&mut self, other: &Self) -> usize {
        let (shared, mut entries) = (self.parts_shared_with(other), mem::take(&mut self.entries));
        Arc::make_mut(&mut entries).splice(shared.., other.entries[shared..].iter().cloned());
        *self = Self { entries, ..other.clone() };
        shared
    }

    /// How many parts there are before the first point at which a model would see the two differ.
    fn parts_shared_with(&self, other: &Self) -> usize {
        let frame = |context: &Self| {
            (context.reasoning_from, context.images_from, context.compacted.as_ref().map(Arc::as_ptr))
        };
        if frame(self) != frame(other) {
            return 0;
        }
        let pairs = self.entries.iter().zip(other.entries.iter());
        pairs.take_while(|(own, theirs)| own.0 == theirs.0 && Arc::ptr_eq(&own.1, &theirs.1)).count()
    }

    /// The provider's last token count, plus an estimate for the entries added since.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    fn recount(&mut self) {
        let add = |before, (place, entry): &(_, Arc<Entry>)| self.tokens_after(before, *place, &entry.body);
        self.tokens = self.entries.iter().fold(self.summary_tokens(), add);
    }

    /// The tokens of a conversation that had `before`, once `body` has entered it at `place`.
    fn tokens_after(&self, before: u64, place: EntryId, body: &Body) -> u64 {
        let estimated = before + estimate(body);
        match body {
            Body::Reply(reply) if place > self.compacted_at() && reply.usage.tokens() > 0 => {
                // The provider reads the conversation again after each search of its own, and counts every pass.
                let has_searched = reply.blocks.iter().any(|block| matches!(block, Block::Search(_)));
                if has_searched { reply.usage.tokens().min(estimated) } else { reply.usage.tokens() }
            }
            _ => estimated,
        }
    }

    pub fn summary_tokens(&self) -> u64 {
        self.compacted.as_deref().map_or(0, |entry| estimate(&entry.body))
    }

    /// Whether the conversation has ever waited so long between requests that a short prompt cache would lapse.
    pub fn has_paused(&self) -> bool {
        self.has_paused_by(Timestamp::now())
    }

    fn has_paused_by(&self, time: Timestamp) -> bool {
        self.has_paused
            || self.last_replied.is_some_and(|last| PAUSE.contains(&time.duration_since(last).as_secs()))
    }

    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        self.entries.iter().map(|(_, entry)| &entry.body)
    }

    pub fn steps(&self) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        let mut unanswered = 0;
        for (start, (place, entry)) in self.entries.iter().enumerate() {
            let is_result = matches!(entry.body, Body::ToolResult { .. });
            match &entry.body {
                Body::Reply(reply) => unanswered = reply.calls().count(),
                _ => unanswered = unanswered.saturating_sub(1),
            }
            match steps.last_mut().filter(|step| is_result || self.entries[step.start].0 == *place) {
                Some(step) => {
                    step.tokens += estimate(&entry.body);
                    step.is_answered_calls = is_result && unanswered == 0;
                }
                None => steps.push(Step { start, tokens: estimate(&entry.body), is_answered_calls: false }),
            }
        }
        steps
    }

    /// Keeps the first `steps` steps. Returns the place at which the removed entries began, and their tokens.
    pub fn truncate(&mut self, steps: usize) -> (EntryId, u64) {
        let end = self.steps().get(steps).map_or(self.entries.len(), |step| step.start);
        let rest = Arc::make_mut(&mut self.entries).split_off(end);
        self.recount();
        let after_all = || self.entries.last().map_or(0, |(place, _)| place + 1);
        (
            rest.first().map_or_else(after_all, |(place, _)| *place),
            rest.iter().map(|(_, entry)| estimate(&entry.body)).sum(),
        )
    }

    /// Whether leaving `part` out would change a request to `model`.
    pub fn holds(&self, part: Part, model: &str) -> bool {
        self.entries.iter().any(|(place, entry)| {
            let has_image = *place > self.images_from
                && match &entry.body {
                    Body::Queued { message, .. } => {
                        message.attachments.iter().any(|file| file.image.is_some())
                    }
                    Body::ToolResult { output, .. } => output.image.is_some(),
                    _ => false,
                };
            match part {
                Part::Images => has_image,
                Part::OldImages => has_image && *place < self.last_reply,
                Part::Reasoning => {
                    *place > self.reasoning_from
                        && matches!(&entry.body, Body::Reply(reply) if reply.model == model && !reply.native.is_null())
                }
            }
        })
    }

    /// A stretch of the conversation for `model`. Every call has a result and no text is blank, whatever the
    /// journal holds.
    pub fn exchanges(&self, model: &str, parts: Range<usize>) -> Vec<Exchange<'_>> {
        let mut exchanges = Vec::new();
        let compacted = self.compacted.as_ref().filter(|_| parts.start == 0);
        if let Some(Body::Compacted { summary, .. }) = compacted.map(|entry| &entry.body) {
            let text = format!(
                "The conversation so far was compacted into this summary.\n<summary>\n{summary}\n</summary>"
            );
            exchanges.push(Exchange::User(vec![Content::Text(text.into())]));
        }
        let mut notice = None;
        for (place, entry) in &self.entries[parts] {
            match &entry.body {
                Body::Queued { message, .. } => {
                    exchanges.push(Exchange::User(self.contents(*place, message)))
                }
                Body::WorkUpdate { .. } | Body::ModelNote { .. } => {
                    let text = entry.notice().unwrap_or_default();
                    let text = Content::Text(format!("<notice>\n{text}\n</notice>").into());
                    match exchanges.last_mut() {
                        Some(Exchange::User(contents)) if notice == Some(place) => contents.push(text),
                        _ => exchanges.push(Exchange::User(vec![text])),
                    }
                    notice = Some(place);
                }
                Body::Reply(reply) => {
                    let replayable = reply.model == model && *place > self.reasoning_from;
                    exchanges.push(unanswered(reply, replayable));
                }
                Body::ToolResult { call, output, .. } => {
                    if let Some(Exchange::Model { results, .. }) = exchanges.last_mut()
                        && let Some(result) = results.iter_mut().find(|result| result.call.id == *call)
                    {
                        self.fill(result, *place, output);
                    }
                }
                _ => {}
            }
        }
        exchanges
    }

    fn contents<'a>(&self, place: EntryId, message: &'a Message) -> Vec<Content<'a>> {
        let text = |text: &'a str| (!text.trim().is_empty()).then(|| Content::Text(text.into()));
        let image = |image: &'a Image| match place > self.images_from {
            true => Content::Image(image),
            false => Content::Text(IMAGE_DROPPED.into()),
        };
        let attached =
            message.attachments.iter().flat_map(|file| [text(&file.text), file.image.as_ref().map(image)]);
        [text(&message.text)].into_iter().chain(attached).flatten().collect()
    }

    fn fill<'a>(&self, result: &mut CallResult<'a>, place: EntryId, output: &'a ToolOutput) {
        result.is_error = output.is_error;
        result.image = output.image.as_ref();
        result.text = if output.text.trim().is_empty() { "(no output)" } else { &output.text }.into();
        if place <= self.images_from {
            result.leave_out_image(IMAGE_DROPPED);
        }
    }
}

fn unanswered(reply: &Reply, replayable: bool) -> Exchange<'_> {
    let results =
        reply.calls().map(|call| CallResult { call, text: INTERRUPTED.into(), image: None, is_error: true });
    let native = Some(&reply.native).filter(|native| replayable && !native.is_null());
    Exchange::Model { reply, native, results: results.collect() }
}

fn size(text: &str, image: &Option<Image>) -> usize {
    text.len() / BYTES_PER_TOKEN + image.iter().count() * IMAGE_TOKENS
}

pub fn attachment_tokens(attachment: &Attachment) -> usize {
    size(&attachment.text, &attachment.image)
}

pub fn estimate(body: &Body) -> u64 {
    let block = |block: &Block| match block {
        Block::Text { text } | Block::Thinking { text } => size(text, &None),
        Block::Call(call) => size(&call.arguments, &None),
        Block::Search(search) => search.found.len() * SEARCH_RESULT_TOKENS,
        Block::Cited { .. } => 0,
    };
    (match body {
        Body::Queued { message, .. } => {
            size(&message.text, &None) + message.attachments.iter().map(attachment_tokens).sum::<usize>()
        }
        Body::Reply(reply) => reply.blocks.iter().map(block).sum(),
        Body::ToolResult { output, .. } => size(&output.text, &output.image),
        Body::WorkUpdate { update, .. } => size(&update.text(), &None),
        Body::ModelNote { text } | Body::Compacted { summary: text, .. } => size(text, &None),
        _ => 0,
    }) as u64
}
