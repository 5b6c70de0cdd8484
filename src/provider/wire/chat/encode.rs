//! Writing a Chat Completions request.

use serde_json::{Value, json};

use super::CALL_EXTRAS;
use crate::{
    config::{Feature, Thinking},
    journal::Reply,
    provider::{
        Content, Exchange,
        wire::{Draft, Encoded, argument_text, data_url, draft::call_name},
    },
};

/// Stands between a tool result and a user message, for servers that refuse that order.
const FILLER: &str = "I have the results.";

pub fn encode(draft: &Draft) -> Encoded {
    let Draft { model, prompt, .. } = draft;
    let mut body = json!({ "model": model.id, "stream": draft.has(Feature::Stream) });
    if draft.has(Feature::Stream) && draft.has(Feature::StreamOptions) {
        body["stream_options"] = json!({ "include_usage": true });
    }
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| {
            // One literal, since `json!` would build a nested value a second time.
            json!({
                "type": "function",
                "function": { "name": tool.name, "description": tool.description, "parameters": tool.parameters },
            })
        });
        body["tools"] = tools.collect();
        if draft.has(Feature::ToolStream) {
            body["tool_stream"] = true.into();
        }
    }
    if let Some(limit) = draft.capped(model.max_output()) {
        let field =
            if draft.has(Feature::MaxCompletionTokens) { "max_completion_tokens" } else { "max_tokens" };
        body[field] = limit.into();
    }
    if draft.has(Feature::CacheKey) {
        body["store"] = false.into();
        body["prompt_cache_key"] = prompt.cache_key.into();
    }
    if let Some(mark) = draft.cache_mark() {
        body["cache_control"] = mark;
    }
    if let Some(level) = prompt.thinking {
        set_thinking(&mut body, draft, level);
    }
    let opening = vec![json!({ "role": draft.system_role(), "content": prompt.system })];
    Encoded { path: "chat/completions".into(), beta: None, fields: body, list: "messages", opening }
}

fn set_thinking(body: &mut Value, draft: &Draft, level: Thinking) {
    let thinks = level != Thinking::Off;
    if draft.has(Feature::ThinkingType) {
        body["thinking"]["type"] = if thinks { "enabled" } else { "disabled" }.into();
        if thinks && draft.has(Feature::KeepThinking) {
            body["thinking"]["clear_thinking"] = false.into();
        }
    }
    if draft.has(Feature::ReasoningEnabled) {
        body["reasoning"]["enabled"] = thinks.into();
    }
    if draft.has(Feature::EnableThinking) {
        body["chat_template_kwargs"]["enable_thinking"] = thinks.into();
    }
    // A server that has a switch has no level that means "off".
    let switches = [Feature::ThinkingType, Feature::ReasoningEnabled, Feature::EnableThinking];
    let is_switched_off = !thinks && switches.into_iter().any(|switch| draft.has(switch));
    match draft.effort(level).filter(|_| !is_switched_off) {
        Some(effort) if draft.has(Feature::ReasoningObject) => body["reasoning"]["effort"] = effort.into(),
        Some(effort) => body["reasoning_effort"] = effort.into(),
        None => {}
    }
}

pub fn items(draft: &Draft, exchanges: Vec<Exchange>) -> Vec<Value> {
    let mut messages = Vec::new();
    // The user messages since the model's last, which some servers need as one.
    let mut said: Vec<Vec<Content>> = Vec::new();
    for exchange in exchanges {
        match exchange {
            Exchange::User(contents) => said.push(contents),
            Exchange::Model { reply, native, results } => {
                let Some(message) = assistant(draft, reply, native.unwrap_or(&Value::Null)) else { continue };
                push_said(&mut messages, &std::mem::take(&mut said), draft);
                messages.push(message);
                messages.extend(results.iter().map(|result| {
                    json!({ "role": "tool", "tool_call_id": draft.call_id(reply, result.call), "content": result.text })
                }));
                // A tool message cannot hold an image, so the results' images follow in one user message.
                let images: Vec<_> =
                    results.iter().filter_map(|result| result.image.map(Content::Image)).collect();
                if !images.is_empty() {
                    said.push(
                        [vec![Content::Text("The images from those tool results:".into())], images].concat(),
                    );
                }
            }
        }
    }
    push_said(&mut messages, &said, draft);
    messages
}

fn push_said(messages: &mut Vec<Value>, said: &[Vec<Content>], draft: &Draft) {
    if said.is_empty() || !draft.has(Feature::AlternateRoles) {
        return messages.extend(said.iter().map(|contents| user(contents)));
    }
    if messages.last().is_some_and(|last| last["role"] == "tool") {
        let mut filler = json!({ "role": "assistant", "content": FILLER });
        if draft.has(Feature::AlwaysReasoningContent) {
            filler["reasoning_content"] = "".into();
        }
        messages.push(filler);
    }
    messages.push(user(&said.concat()));
}

fn user(contents: &[Content]) -> Value {
    let mut texts = Vec::new();
    let mut parts = Vec::new();
    for content in contents {
        parts.push(match content {
            Content::Text(text) => {
                texts.push(text.as_ref());
                json!({ "type": "text", "text": text })
            }
            Content::Image(image) => json!({ "type": "image_url", "image_url": { "url": data_url(image) } }),
        });
    }
    // Servers for text-only models may not accept a list of parts.
    let content: Value = if texts.len() == parts.len() { texts.join("\n\n").into() } else { parts.into() };
    json!({ "role": "user", "content": content })
}

fn assistant(draft: &Draft, reply: &Reply, native: &Value) -> Option<Value> {
    let calls = reply.calls().enumerate().map(|(index, call)| {
        let function = json!({ "name": call_name(call), "arguments": argument_text(&call.arguments) });
        let mut call = json!({ "id": draft.call_id(reply, call), "type": "function", "function": function });
        match &native[CALL_EXTRAS][index] {
            // Gemini requires a signature even on a call that another model made, and documents this
            // placeholder for that case.
            Value::Null if draft.has(Feature::CallSignature) && index == 0 => {
                call[CALL_EXTRAS] =
                    json!({ "google": { "thought_signature": "skip_thought_signature_validator" } });
            }
            Value::Null => {}
            extra => call[CALL_EXTRAS] = extra.clone(),
        }
        call
    });
    let (text, calls) = (reply.text(), calls.collect::<Vec<_>>());
    if text.is_empty() && calls.is_empty() {
        return None;
    }
    let content = Some(text).filter(|text| !text.is_empty() || !draft.has(Feature::NullContent));
    let mut message = json!({ "role": "assistant", "content": content });
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    if draft.has(Feature::AlwaysReasoningContent) {
        message["reasoning_content"] = "".into();
    }
    for (field, value) in native.as_object().into_iter().flatten().filter(|(field, _)| *field != CALL_EXTRAS)
    {
        message[field] = value.clone();
    }
    Some(message)
}
