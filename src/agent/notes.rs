//! What others leave with an agent beside its conversation: notes, remarks, values and status segments.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::Agent;
use crate::journal::Body;

impl Agent {
    /// For people. The model does not see it.
    pub fn note(self: &Arc<Self>, text: String) {
        self.update(|core| core.record(Body::Note { text }));
    }

    /// A note about something that went wrong. The same one is not given twice in a task.
    pub fn warn(self: &Arc<Self>, text: String) {
        self.update(|core| {
            if !core.task.warnings.contains(&text) {
                core.record(Body::Warning { text });
            }
        });
    }

    /// For the model, as a notice that waits for its next turn.
    pub fn notify_model(self: &Arc<Self>, text: String) {
        self.update(|core| core.record(Body::ModelNote { text }));
    }

    /// For a child's parent, to follow its answer. It replaces any earlier one in the task.
    pub fn postscript(self: &Arc<Self>, text: String) {
        self.update(|core| core.record(Body::Postscript { text }));
    }

    /// Keeps a value on this branch of the conversation. Null forgets it.
    pub fn remember(self: &Arc<Self>, key: String, value: Value) -> Result<()> {
        if self.recall(&key) != value {
            self.update(|core| core.commit(Body::Value { key, value }))?;
        }
        Ok(())
    }

    pub fn recall(&self, key: &str) -> Value {
        self.core.lock().values.get(key).cloned().unwrap_or_default()
    }

    pub fn set_segment(self: &Arc<Self>, key: String, text: Option<String>) {
        self.update(|core| match text {
            Some(text) => core.segments.insert(key, text),
            None => core.segments.remove(&key),
        });
    }

    pub fn clear_segments(self: &Arc<Self>, prefix: &str) {
        if !self.core.lock().segments.is_empty() {
            self.update(|core| core.segments.retain(|key, _| !key.starts_with(prefix)));
        }
    }
}
