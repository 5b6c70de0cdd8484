//! Writing a Messages request.

use serde_json::{Value, json};

use super::search;
use crate::{
    config::{Feature, Thinking},
    journal::{Block, Image, Reply},
    provider::{
        CallResult, Content, Exchange,
        generation::Generation,
        wire::{Draft, Encoded, argument_object, draft::call_name},
    },
};

const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
const SMALLEST_BUDGET: u64 = 1024;

pub fn encode(draft: &Draft) -> Encoded {
    let Draft { model, prompt, .. } = draft;
    let mut system = [text_block(prompt.system)];
    let mut tools: Vec<Value> = (prompt.tools.iter())
        .map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }))
        .collect();
    tools.extend(draft.offers_search().then(search::tool));
    if let Some(mark) = draft.cache_mark() {
        for block in [system.last_mut(), tools.last_mut()].into_iter().flatten() {
            block["cache_control"] = mark.clone();
        }
    }

    let streams = draft.has(Feature::Stream);
    let (path, mut body) = if draft.has(Feature::RawPredict) {
        let method = if streams { "streamRawPredict" } else { "rawPredict" };
        (format!("models/{}:{method}", model.id), json!({ "anthropic_version": "vertex-2023-10-16" }))
    } else {
        ("messages".into(), json!({ "model": model.id }))
    };
    let max_tokens = model.required_max_output().min(draft.output_cap.unwrap_or(u64::MAX));
    body["max_tokens"] = max_tokens.into();
    body["stream"] = streams.into();
    body["system"] = system.into();
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    if let Some(level) = prompt.thinking {
        set_thinking(&mut body, draft, level, max_tokens);
    }
    let beta = body["thinking"].get("block_binding").map(|_| BINDING_BETA);
    Encoded { path, beta, fields: body, list: "messages", opening: Vec::new() }
}

/// `is_end` is true if the conversation ends with these exchanges.
pub fn items(draft: &Draft, exchanges: Vec<Exchange>, is_end: bool) -> Vec<Value> {
    let mut messages = search::settle(messages(draft, exchanges), is_end);
    if is_end && let Some(mark) = draft.cache_mark() {
        // The last two user messages are marked. The API looks back only a limited number of blocks from a mark
        // for a cached prefix, so after a long batch of calls the newest mark would miss the previous request's
        // entry. The older mark sits exactly where that request ended.
        let said = messages.iter_mut().rev().filter(|(role, _)| *role == "user").take(2);
        for block in said.filter_map(|(_, content)| content.last_mut()) {
            block["cache_control"] = mark.clone();
        }
    }
    let message = |(role, content): search::Message| {
        Value::from_iter([("role", Value::from(role)), ("content", content.into())])
    };
    messages.into_iter().map(message).collect()
}

fn set_thinking(body: &mut Value, draft: &Draft, level: Thinking, max_tokens: u64) {
    let claude = Generation::of("claude", &draft.model.id);
    let since =
        |variant, version| claude.is_some_and(|claude| claude.is(variant) && claude.version >= version);
    let always_thinks = since("fable", (4, 6)) || since("", (5, 5));
    let thinking = if level == Thinking::Off && !always_thinks {
        json!({ "type": "disabled" })
    } else if draft.dialect.setting(Feature::AdaptiveThinking).unwrap_or(since("", (4, 6))) {
        let effort = match level {
            Thinking::Xhigh | Thinking::Max if !draft.has(Feature::EffortsAboveHigh) => Thinking::High,
            Thinking::Xhigh if since("", (4, 6)) && !since("", (4, 7)) => Thinking::Max,
            level => level.max(Thinking::Low),
        };
        if draft.has(Feature::ReasoningEffort) {
            body["output_config"] = json!({ "effort": effort });
        }
        let mut thinking = json!({ "type": "adaptive" });
        if draft.has(Feature::ReasoningSummary) {
            thinking["display"] = "summarized".into();
        }
        // These models sign a thinking block together with the history before it. Without `drop_block`, they
        // would reject every request after that history has changed.
        let signs_history = since("opus", (5, 0)) || since("fable", (5, 1)) || since("", (5, 5));
        if signs_history && draft.has(Feature::ThinkingBinding) {
            thinking["block_binding"] = json!({ "prefix_mismatch_behavior": "drop_block" });
        }
        thinking
    } else if max_tokens >= 2 * SMALLEST_BUDGET {
        let budget = match level {
            Thinking::Off | Thinking::Minimal => SMALLEST_BUDGET,
            Thinking::Low => 2048,
            Thinking::Medium => 8192,
            Thinking::High | Thinking::Xhigh | Thinking::Max => 16384,
        };
        json!({ "type": "enabled", "budget_tokens": budget.min(max_tokens - SMALLEST_BUDGET) })
    } else {
        return;
    };
    if draft.has(Feature::ThinkingType) {
        body["thinking"] = thinking;
    }
}

/// The messages of a request, as roles with their content.
///
/// Adjacent messages of the same role are not merged. Merging would change a message that an earlier request
/// has sent, and so miss the prompt cache.
fn messages(draft: &Draft, exchanges: Vec<Exchange>) -> Vec<search::Message> {
    let mut messages = Vec::new();
    for exchange in exchanges {
        match exchange {
            Exchange::User(contents) => messages.push(("user", contents.iter().map(content_block).collect())),
            Exchange::Model { reply, native, results } => {
                let exact = draft.replayed(reply, native, |block| block["type"] == "tool_use", "id");
                messages.push(("assistant", exact.unwrap_or_else(|| rebuild_reply(draft, reply))));
                let results =
                    results.iter().map(|result| result_block(&draft.call_id(reply, result.call), result));
                messages.push(("user", results.collect()));
            }
        }
    }
    messages.retain(|(_, content)| !content.is_empty());
    messages
}

/// A reply's content blocks, for when the reply's native form cannot be sent.
fn rebuild_reply(draft: &Draft, reply: &Reply) -> Vec<Value> {
    let blocks = reply.blocks.iter().filter_map(|block| match block {
        Block::Text { text } if !text.trim().is_empty() => Some(text_block(text)),
        Block::Call(call) => Some(json!({
            "type": "tool_use", "id": draft.call_id(reply, call), "name": call_name(call),
            "input": argument_object(&call.arguments),
        })),
        _ => None,
    });
    blocks.collect()
}

fn result_block(id: &str, result: &CallResult) -> Value {
    let content = match result.image.filter(|_| !result.is_error) {
        Some(image) => json!([text_block(&result.text), image_block(image)]),
        None => result.text.clone().into(),
    };
    json!({ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error })
}

fn content_block(content: &Content) -> Value {
    match content {
        Content::Text(text) => text_block(text),
        Content::Image(image) => image_block(image),
    }
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn image_block(image: &Image) -> Value {
    json!({ "type": "image", "source": { "type": "base64", "media_type": image.media_type, "data": image.data } })
}
