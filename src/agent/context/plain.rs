//! The conversation as a list of plain texts, which extensions read and edit. Its JSON is a public format.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Context;
use crate::{
    id::EntryId,
    journal::{Block, Body, Delivery, Entry, Message, ToolCall},
};

const LEFT_OUT: &str = "[Left out.]";

/// Only `id` and `text` count in an edited list.
#[derive(Default, Serialize, Deserialize)]
pub struct PlainMessage {
    /// Absent from a message that an edit adds.
    id: Option<EntryId>,
    #[serde(skip_deserializing)]
    role: &'static str,
    text: String,
    /// This and the next two are set for a tool's result.
    #[serde(skip_deserializing)]
    name: Option<String>,
    #[serde(skip_deserializing)]
    args: Option<Value>,
    #[serde(skip_deserializing)]
    is_error: Option<bool>,
}

impl Context {
    pub fn plain_messages(&self) -> Vec<PlainMessage> {
        let mut calls: HashMap<&str, &ToolCall> = HashMap::new();
        let mut messages = Vec::new();
        for entry in self.compacted.iter().chain(self.entries.iter().map(|(_, entry)| entry)) {
            let (role, text) = read(entry);
            let mut message = PlainMessage { id: Some(entry.id), role, text, ..PlainMessage::default() };
            match &entry.body {
                Body::Reply(reply) => calls = reply.calls().map(|call| (call.id.as_str(), call)).collect(),
                Body::ToolResult { call, output, .. } => {
                    let call = calls.get(call.as_str());
                    message.name = call.map(|call| call.tool.as_ref().unwrap_or(&call.name).clone());
                    message.args = call.and_then(|call| serde_json::from_str(&call.arguments).ok());
                    message.is_error = Some(output.is_error);
                }
                _ => {}
            }
            messages.push(message);
        }
        messages
    }

    /// The conversation with the texts of `edited`, without the messages that it lacks, and with its new ones as
    /// the user's messages. The result keeps the order of the conversation, and is one that providers accept.
    pub fn edited(&self, edited: Vec<PlainMessage>) -> Result<Self> {
        // `added` holds the new texts by the message that they follow.
        let (mut texts, mut added, mut last) = (HashMap::new(), HashMap::<_, Vec<String>>::new(), None);
        for PlainMessage { id, text, .. } in edited {
            match id {
                Some(id) => (_, last) = (texts.insert(id, text), Some(id)),
                None if text.trim().is_empty() => {}
                None => added.entry(last).or_default().push(text),
            }
        }

        let mut waiting = added.remove(&None).unwrap_or_default();
        let compacted = self.compacted.as_ref().and_then(|entry| {
            waiting.extend(added.remove(&Some(entry.id)).unwrap_or_default());
            Some(reworded(entry, texts.remove(&entry.id)?))
        });
        let (mut entries, mut open_calls) = (Vec::new(), HashSet::new());
        for (place, entry) in self.entries.iter() {
            let text = match (&entry.body, texts.remove(&entry.id)) {
                // A call keeps its result for as long as its reply stays, and nothing may come between them.
                (Body::ToolResult { call, .. }, text) => {
                    open_calls.remove(call).then(|| text.unwrap_or_else(|| LEFT_OUT.into()))
                }
                (body, text) => {
                    entries.extend(waiting.drain(..).map(user_message));
                    open_calls = match body {
                        Body::Reply(reply) if text.is_some() => reply.calls().map(|call| &call.id).collect(),
                        _ => HashSet::new(),
                    };
                    text
                }
            };
            entries.extend(text.map(|text| (*place, reworded(entry, text))));
            waiting.extend(added.remove(&Some(entry.id)).unwrap_or_default());
        }
        entries.extend(waiting.into_iter().map(user_message));

        let is_reply = |item: &(EntryId, Arc<Entry>)| matches!(item.1.body, Body::Reply(_));
        ensure!(texts.is_empty(), "a message has an `id` that the conversation lacks");
        ensure!(
            entries.last().map_or(compacted.is_some(), |last| !is_reply(last))
                || (!entries.is_empty() && self.entries.last().is_some_and(is_reply)),
            "the messages leave the model nothing to answer"
        );
        if compacted.is_none() && entries.first().is_some_and(is_reply) {
            entries.insert(0, user_message(LEFT_OUT.into()));
        }
        let mut context = Self { entries: entries.into(), compacted, ..*self };
        context.recount();
        Ok(context)
    }
}

/// An entry's role and text.
fn read(entry: &Entry) -> (&'static str, String) {
    match &entry.body {
        Body::Queued { message, .. } => {
            let texts = [&message.text].into_iter().chain(message.attachments.iter().map(|file| &file.text));
            let texts: Vec<&str> = texts.map(String::as_str).filter(|text| !text.is_empty()).collect();
            ("user", texts.join("\n\n"))
        }
        Body::Reply(reply) => ("assistant", reply.text()),
        Body::ToolResult { output, .. } => ("tool", output.text.clone()),
        Body::Compacted { summary, .. } => ("summary", summary.clone()),
        _ => ("notice", entry.notice().unwrap_or_default()),
    }
}

/// An entry whose text is unchanged stays as it is, so that the prompt cache holds up to the first change.
fn reworded(entry: &Arc<Entry>, text: String) -> Arc<Entry> {
    // Providers refuse calls that come back without the reasoning which was signed along with them.
    let is_sealed = matches!(&entry.body, Body::Reply(reply) if reply.calls().next().is_some());
    if is_sealed || read(entry).1 == text {
        return entry.clone();
    }
    let text = if text.trim().is_empty() { LEFT_OUT.to_owned() } else { text };
    let mut entry = Entry::clone(entry);
    match &mut entry.body {
        Body::Queued { message, .. } => {
            message.text = text;
            message.attachments.iter_mut().for_each(|file| file.text.clear());
        }
        Body::Reply(reply) => (reply.native, reply.blocks) = (Value::Null, vec![Block::Text { text }]),
        Body::ToolResult { output, .. } => output.text = text,
        Body::Compacted { summary, .. } => *summary = text,
        body => *body = Body::ModelNote { text },
    }
    Arc::new(entry)
}

fn user_message(text: String) -> (EntryId, Arc<Entry>) {
    let body = Body::Queued { message: Message::plain(text), delivery: Delivery::Steer, past_parent: false };
    (0, Arc::new(Entry { id: 0, parent: None, at: Timestamp::now(), body }))
}
