//! Writing a Responses request.

use serde_json::{Value, json};

use super::decode::is_call;
use crate::{
    config::{Feature, Thinking},
    journal::{Block, Image, Reply},
    provider::{
        CallResult, Content, Exchange,
        generation::Generation,
        wire::{Draft, Encoded, argument_object, argument_text, data_url, draft::call_name, push},
    },
};

pub fn encode(draft: &Draft) -> Encoded {
    let Draft { model, prompt, .. } = draft;
    let mut body = json!({ "model": model.id, "stream": draft.has(Feature::Stream), "store": false });
    if draft.has(Feature::CacheKey) {
        body["prompt_cache_key"] = prompt.cache_key.into();
    }
    let tools = Value::from_iter(prompt.tools.iter().map(|tool| match grammar(draft, &tool.name) {
        Some(grammar) => json!({
            "type": "custom", "name": tool.name,
            "description": format!("{} Give it as raw text, not as JSON.", tool.description),
            "format": { "type": "grammar", "syntax": "lark", "definition": grammar },
        }),
        None => json!({
            "type": "function", "name": tool.name, "description": tool.description,
            "parameters": tool.parameters, "strict": false,
        }),
    }));
    let mut input = Vec::new();
    match draft.has(Feature::ToolsInInput) {
        _ if prompt.tools.is_empty() => {}
        true => input.push(json!({ "type": "additional_tools", "role": "developer", "tools": tools })),
        false => body["tools"] = tools,
    }
    if let Some(limit) = draft.capped(model.provider.max_output) {
        body["max_output_tokens"] = limit.max(16).into();
    }
    if Generation::of("gpt", &model.id).is_none_or(|gpt| gpt.version >= (5, 0)) {
        set_thinking(&mut body, draft);
    }
    if draft.offers_search() {
        // An `additional_tools` item cannot hold a hosted tool.
        push(&mut body["tools"], json!({ "type": "web_search" }));
        push(&mut body["include"], "web_search_call.action.sources".into());
    }

    // Top-level `instructions` would defeat the prompt cache.
    input.push(json!({ "role": draft.system_role(), "content": prompt.system }));
    Encoded { path: "responses".into(), beta: None, fields: body, list: "input", opening: input }
}

pub fn items(draft: &Draft, exchanges: Vec<Exchange>) -> Vec<Value> {
    let mut input = Vec::new();
    for exchange in exchanges {
        match exchange {
            Exchange::User(contents) => {
                input.push(json!({ "role": "user", "content": Value::from_iter(contents.iter().map(part)) }));
            }
            Exchange::Model { reply, native, results } => {
                let exact = draft.replayed(reply, native, is_call, "call_id");
                let items = exact.unwrap_or_else(|| rebuild_reply(draft, reply));
                let calls = items.iter().filter(|item| is_call(item));
                let outputs: Vec<_> =
                    calls.zip(&results).map(|(call, result)| call_output(call, result)).collect();
                input.extend(items.into_iter().chain(outputs));
            }
        }
    }
    input
}

/// The grammar of the tool's input, if this request declares the tool as a custom one.
fn grammar(draft: &Draft, tool: &str) -> Option<&'static str> {
    let grammar = draft.prompt.tools.iter().find(|spec| spec.name == tool)?.grammar?;
    let is_able = Generation::of("gpt", &draft.model.id)?.version >= (5, 0);
    (is_able && draft.has(Feature::CustomTools)).then_some(grammar)
}

fn set_thinking(body: &mut Value, draft: &Draft) {
    if draft.has(Feature::EncryptedReasoning) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    let Some(level) = draft.prompt.thinking else { return };
    if let Some(effort) = draft.effort(level) {
        body["reasoning"]["effort"] = effort.into();
    }
    if level != Thinking::Off && draft.has(Feature::ReasoningSummary) {
        body["reasoning"]["summary"] = "auto".into();
    }
}

/// A reply's items, for when the reply's native form cannot be sent. The items get no `id`, because the API
/// accepts an item with an id only together with the reasoning item that led to it.
fn rebuild_reply(draft: &Draft, reply: &Reply) -> Vec<Value> {
    let items = reply.blocks.iter().filter_map(|block| match block {
        Block::Text { text } if !text.trim().is_empty() => Some(json!({
            "type": "message", "role": "assistant", "status": "completed",
            "content": [{ "type": "output_text", "text": text, "annotations": [] }],
        })),
        Block::Call(call) if grammar(draft, &call.name).is_some() => Some(json!({
            "type": "custom_tool_call", "call_id": draft.call_id(reply, call), "name": call.name,
            "input": argument_object(&call.arguments)["input"].as_str().unwrap_or(&call.arguments),
        })),
        Block::Call(call) => Some(json!({
            "type": "function_call", "call_id": draft.call_id(reply, call), "name": call_name(call),
            "arguments": argument_text(&call.arguments),
        })),
        _ => None,
    });
    items.collect()
}

/// An output must be of the same kind as the item of its call.
fn call_output(call: &Value, result: &CallResult) -> Value {
    let kind =
        if call["type"] == "custom_tool_call" { "custom_tool_call_output" } else { "function_call_output" };
    let output = match result.image {
        Some(image) => json!([{ "type": "input_text", "text": result.text }, image_part(image)]),
        None => result.text.clone().into(),
    };
    json!({ "type": kind, "call_id": call["call_id"], "output": output })
}

fn part(content: &Content) -> Value {
    match content {
        Content::Text(text) => json!({ "type": "input_text", "text": text }),
        Content::Image(image) => image_part(image),
    }
}

fn image_part(image: &Image) -> Value {
    json!({ "type": "input_image", "image_url": data_url(image), "detail": "auto" })
}
