//! Anthropic's Messages API.

use std::collections::BTreeMap;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Decoded, Decoder, append, argument_object, count_of, items_of, portable_id, text_of};
use crate::{
    config::Thinking,
    journal::{Block, Image, Reply, Stop, ToolCall, Usage},
    provider::{CallResult, Content, Exchange, Failure, Model, OnDelta, Prompt, catalog::Generation},
    rpc::Channel,
};

const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
const SMALLEST_BUDGET: u64 = 1024;

pub fn request(mut request: RequestBuilder, model: &Model, prompt: &Prompt) -> RequestBuilder {
    let body = body(model, prompt);
    if body["thinking"].get("block_binding").is_some() {
        request = request.header("anthropic-beta", BINDING_BETA);
    }
    request.json(&body)
}

fn body(model: &Model, prompt: &Prompt) -> Value {
    let mut system = [text_block(prompt.system)];
    let mut tools: Vec<Value> = (prompt.tools.iter())
        .map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }))
        .collect();
    let mut messages = messages(prompt.exchanges);
    mark_for_cache(&mut system);
    mark_for_cache(&mut tools);
    // The last two user messages are marked. The API looks back only a limited number of blocks from a mark
    // for a cached prefix, so after a long batch of calls the newest mark would miss the previous request's
    // entry. The older mark sits exactly where that request ended.
    for (_, content) in messages.iter_mut().rev().filter(|(role, _)| *role == "user").take(2) {
        mark_for_cache(content);
    }

    let max_tokens = model.required_max_output();
    let mut body = json!({ "model": model.id, "max_tokens": max_tokens, "stream": true, "system": system });
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    if let Some(level) = prompt.thinking {
        set_thinking(&mut body, &model.id, level, max_tokens);
    }
    body["messages"] =
        messages.into_iter().map(|(role, content)| json!({ "role": role, "content": content })).collect();
    body
}

fn mark_for_cache(blocks: &mut [Value]) {
    if let Some(last) = blocks.last_mut() {
        last["cache_control"] = json!({ "type": "ephemeral" });
    }
}

fn set_thinking(body: &mut Value, id: &str, level: Thinking, max_tokens: u64) {
    let adaptive = Generation::of("claude", id).filter(|claude| claude.version >= (4, 6));
    let always_thinks = adaptive.is_some_and(|claude| claude.is("fable") || claude.version >= (5, 5));
    if level == Thinking::Off && !always_thinks {
        body["thinking"] = json!({ "type": "disabled" });
    } else if let Some(claude) = adaptive {
        let effort = match level {
            Thinking::Xhigh if claude.version < (4, 7) => Thinking::Max,
            level => level.max(Thinking::Low),
        };
        body["thinking"] = json!({ "type": "adaptive", "display": "summarized" });
        body["output_config"] = json!({ "effort": effort });
        // These models sign a thinking block together with the history before it. Without `drop_block`, they
        // would reject every request after that history has changed.
        let since = [("opus", (5, 0)), ("fable", (5, 1)), ("", (5, 5))];
        if since.iter().any(|(variant, version)| claude.is(variant) && claude.version >= *version) {
            body["thinking"]["block_binding"] = json!({ "prefix_mismatch_behavior": "drop_block" });
        }
    } else if max_tokens >= 2 * SMALLEST_BUDGET {
        let budget = match level {
            Thinking::Off | Thinking::Minimal => SMALLEST_BUDGET,
            Thinking::Low => 2048,
            Thinking::Medium => 8192,
            Thinking::High | Thinking::Xhigh | Thinking::Max => 16384,
        };
        body["thinking"] =
            json!({ "type": "enabled", "budget_tokens": budget.min(max_tokens - SMALLEST_BUDGET) });
    }
}

/// The messages of a request, as roles with their content.
///
/// Adjacent messages of the same role are not merged. Merging would change a message that an earlier request
/// has sent, and so miss the prompt cache.
fn messages(exchanges: &[Exchange]) -> Vec<(&'static str, Vec<Value>)> {
    let mut messages = Vec::new();
    for exchange in exchanges {
        match exchange {
            Exchange::User(contents) => messages.push(("user", contents.iter().map(content_block).collect())),
            Exchange::Model { reply, native, results } => {
                let exact = native.and_then(Value::as_array);
                let id =
                    |id: &str| if exact.is_some() { id.to_owned() } else { portable_id(id).into_owned() };
                messages.push(("assistant", exact.cloned().unwrap_or_else(|| rebuild_reply(reply))));
                messages.push((
                    "user",
                    results.iter().map(|result| result_block(&id(&result.call.id), result)).collect(),
                ));
            }
        }
    }
    messages.retain(|(_, content)| !content.is_empty());
    messages
}

/// A reply's content blocks, for when the reply's native form cannot be sent.
fn rebuild_reply(reply: &Reply) -> Vec<Value> {
    let blocks = reply.blocks.iter().filter_map(|block| match block {
        Block::Text { text } if !text.trim().is_empty() => Some(text_block(text)),
        Block::Call(call) => Some(json!({
            "type": "tool_use", "id": portable_id(&call.id), "name": call.name,
            "input": argument_object(&call.arguments),
        })),
        Block::Text { .. } | Block::Thinking { .. } => None,
    });
    blocks.collect()
}

fn result_block(id: &str, result: &CallResult) -> Value {
    let content = match result.image.filter(|_| !result.is_error) {
        Some(image) => json!([text_block(result.text), image_block(image)]),
        None => result.text.into(),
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

#[derive(Default)]
pub struct Stream {
    /// The content blocks received so far, by index. The string collects the arguments of a tool call.
    blocks: BTreeMap<u64, (Value, String)>,
    usage: Usage,
    stop_reason: String,
    complete: bool,
}

impl Stream {
    fn update_usage(&mut self, usage: &Value) {
        for (field, total) in [
            ("input_tokens", &mut self.usage.input),
            ("output_tokens", &mut self.usage.output),
            ("cache_read_input_tokens", &mut self.usage.cache_read),
            ("cache_creation_input_tokens", &mut self.usage.cache_write),
        ] {
            *total = usage[field].as_u64().unwrap_or(*total);
        }
    }

    fn extend(&mut self, index: u64, delta: &Value, on_delta: OnDelta) {
        let Some((block, arguments)) = self.blocks.get_mut(&index) else { return };
        let (field, channel) = match text_of(&delta["type"]) {
            "text_delta" => ("text", Some(Channel::Text)),
            "thinking_delta" => ("thinking", Some(Channel::Thinking)),
            "signature_delta" => ("signature", None),
            "input_json_delta" => return arguments.push_str(text_of(&delta["partial_json"])),
            _ => return,
        };
        append(&mut block[field], text_of(&delta[field]));
        if let Some(channel) = channel {
            on_delta(channel, text_of(&delta[field]));
        }
    }
}

impl Decoder for Stream {
    fn event(&mut self, event: Value, on_delta: OnDelta) -> Result<bool, Failure> {
        let index = count_of(&event["index"]);
        match text_of(&event["type"]) {
            "message_start" => self.update_usage(&event["message"]["usage"]),
            "content_block_start" if event["content_block"].is_object() => {
                self.blocks.insert(index, (event["content_block"].clone(), String::new()));
            }
            "content_block_delta" => self.extend(index, &event["delta"], on_delta),
            "message_delta" => {
                self.update_usage(&event["usage"]);
                self.stop_reason = text_of(&event["delta"]["stop_reason"]).to_owned();
            }
            "message_stop" => self.complete = true,
            "error" => return Err(Failure::in_stream(&event)),
            _ => {}
        }
        Ok(self.complete)
    }

    fn finish(self: Box<Self>) -> Result<Decoded, Failure> {
        if !self.complete {
            return Err(Failure::truncated_stream());
        }
        let mut blocks = Vec::new();
        let mut native = Vec::new();
        for (mut block, mut arguments) in self.blocks.into_values() {
            let field = |name: &str| text_of(&block[name]).to_owned();
            let replayable = match field("type").as_str() {
                "text" => {
                    blocks.push(Block::Text { text: field("text") });
                    !field("text").trim().is_empty()
                }
                "thinking" => {
                    blocks.push(Block::Thinking { text: field("thinking") });
                    !field("signature").is_empty()
                }
                "tool_use" => {
                    let (id, name) = (field("id"), field("name"));
                    if arguments.is_empty() {
                        arguments = block.get("input").map_or("{}".into(), Value::to_string);
                    }
                    block["input"] = argument_object(&arguments);
                    blocks.push(Block::Call(ToolCall { id, name, arguments, ..ToolCall::default() }));
                    true
                }
                _ => true,
            };
            if replayable {
                native.push(block);
            }
        }
        let native = Value::from(native);
        // The native form is stored only if it holds blocks that cannot be rebuilt, such as signed thinking.
        let opaque =
            items_of(&native).iter().any(|block| !matches!(text_of(&block["type"]), "text" | "tool_use"));
        let stop = match self.stop_reason.as_str() {
            "max_tokens" | "model_context_window_exceeded" => Stop::Length,
            "refusal" => Stop::Refused,
            "pause_turn" => Stop::Continue,
            _ => Stop::Finished,
        };
        Ok(Decoded { blocks, native: if opaque { native } else { Value::Null }, usage: self.usage, stop })
    }
}
