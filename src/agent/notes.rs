//! What extensions and hooks attach to an agent: notes, warnings, stored values and statusline segments.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::{Agent, Core, Sender};
use crate::{
    journal::{Body, Delivery, Entry, Message, State},
    rpc::Segment,
};

impl Agent {
    /// Adds a note to the transcript. The model does not see it.
    pub fn note(self: &Arc<Self>, text: String) {
        self.update(|core| core.record(Body::Note { text }));
    }

    /// Adds a warning to the transcript, unless the current task has had the same warning already.
    pub fn warn(self: &Arc<Self>, text: String) {
        self.update(|core| {
            if !core.task.warnings.contains(&text) {
                core.record(Body::Warning { text });
            }
        });
    }

    /// Lets [`Self::warn`] repeat the current task's warnings.
    pub fn forget_warnings(&self) {
        self.core.lock().task.warnings.clear();
    }

    /// Adds a warning to the transcript, unless the conversation has ever had the same warning.
    pub fn warn_once(self: &Arc<Self>, text: String) {
        self.update(|core| core.warn_once(text));
    }

    /// Queues text for the model's next request, without waking the agent.
    pub fn notify_model(self: &Arc<Self>, text: String) {
        self.update(|core| core.record(Body::ModelNote { text }));
    }

    /// Gives the model an extension's text. An agent that the user has stopped is not woken, or a timer could
    /// restart it.
    pub fn hear_from(self: &Arc<Self>, extension: &str, text: String, wakes: bool) -> Result<()> {
        if !wakes || matches!(self.state(), State::Paused | State::Killed) {
            self.notify_model(text);
            return Ok(());
        }
        self.send(Message::from_extension(extension, text), Delivery::Steer, Sender::Program)
    }

    /// Replaces the paragraphs that follow the instructions in the system prompt.
    pub fn set_prompt_additions(&self, paragraphs: impl Iterator<Item = String>) {
        self.core.lock().prompt_additions = paragraphs.map(|text| format!("\n\n{text}")).collect();
    }

    /// Every entry of every branch, oldest first.
    pub fn entries(&self) -> Vec<Arc<Entry>> {
        self.core.lock().journal.entries().to_vec()
    }

    /// Sets the text that a child's parent reads after the child's answer, replacing any set earlier in the
    /// task.
    pub fn postscript(self: &Arc<Self>, text: String) {
        self.update(|core| core.record(Body::Postscript { text }));
    }

    /// Stores a value on the current branch of the conversation. Storing null removes the value.
    pub fn remember(self: &Arc<Self>, key: String, value: Value) -> Result<()> {
        if self.recall(&key) != value {
            self.update(|core| core.commit(Body::Value { key, value }))?;
        }
        Ok(())
    }

    pub fn recall(&self, key: &str) -> Value {
        self.core.lock().values.get(key).cloned().unwrap_or_default()
    }

    pub fn recall_where(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, Value)> {
        let values = &self.core.lock().values;
        let wanted = values.iter().filter(|(key, _)| is_wanted(key));
        wanted.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn set_segment(self: &Arc<Self>, key: String, segment: Option<Segment>) {
        self.update(|core| match segment {
            Some(segment) => core.segments.insert(key, segment),
            None => core.segments.remove(&key),
        });
    }

    pub fn segment_texts(&self) -> Vec<String> {
        self.core.lock().segments.values().map(|segment| segment.text.clone()).collect()
    }

    pub fn clear_segments(self: &Arc<Self>, prefix: &str) {
        if !self.core.lock().segments.is_empty() {
            self.update(|core| core.segments.retain(|key, _| !key.starts_with(prefix)));
        }
    }
}

impl Core {
    pub(super) fn warn_once(&mut self, text: String) {
        let is_same = |body: &Body| matches!(body, Body::Warning { text: earlier } if *earlier == text);
        if !self.journal.entries().iter().any(|entry| is_same(&entry.body)) {
            self.record(Body::Warning { text });
        }
    }
}
