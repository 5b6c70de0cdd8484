//! OpenAI's Responses API, used without server-side storage.

use serde_json::{Value, json};

use super::{Decoded, Decoder, argument_text, count_of, data_url, items_of, portable_id, text_of};
use crate::{
    config::Thinking,
    journal::{Block, Image, Reply, Stop, ToolCall, Usage},
    provider::{
        CallResult, Content, Exchange, Failure, Model, OnDelta, Prompt,
        catalog::{Generation, openai_effort},
    },
    rpc::Channel,
};

pub fn body(model: &Model, prompt: &Prompt) -> Value {
    // Top-level `instructions` would defeat the prompt cache.
    let mut input = vec![json!({ "role": "developer", "content": prompt.system })];
    for exchange in prompt.exchanges {
        match exchange {
            Exchange::User(contents) => {
                input.push(json!({ "role": "user", "content": Value::from_iter(contents.iter().map(part)) }));
            }
            Exchange::Model { reply, native, results } => {
                let exact = native.and_then(Value::as_array);
                let id =
                    |id: &str| if exact.is_some() { id.to_owned() } else { portable_id(id).into_owned() };
                input.extend(exact.cloned().unwrap_or_else(|| rebuild_reply(reply)));
                input.extend(results.iter().map(|result| call_output(&id(&result.call.id), result)));
            }
        }
    }
    let tools = prompt.tools.iter().map(|tool| {
        json!({
            "type": "function", "name": tool.name, "description": tool.description,
            "parameters": tool.parameters, "strict": false,
        })
    });
    let mut body = json!({
        "model": model.id, "stream": true, "store": false, "prompt_cache_key": prompt.cache_key,
        "tools": Value::from_iter(tools),
    });
    if let Some(limit) = model.provider.max_output.filter(|_| !model.provider.dialect.refuses_output_limit) {
        body["max_output_tokens"] = limit.max(16).into();
    }
    if Generation::of("gpt", &model.id).is_none_or(|gpt| gpt.version >= (5, 0)) {
        body["include"] = json!(["reasoning.encrypted_content"]);
        if let Some(level) = prompt.thinking {
            body["reasoning"] = json!({ "effort": openai_effort(&model.id, level) });
            if level != Thinking::Off {
                body["reasoning"]["summary"] = "auto".into();
            }
        }
    }
    body["input"] = input.into();
    body
}

/// A reply's items, for when the reply's native form cannot be sent. The items get no `id`, because the API
/// accepts an item with an id only together with the reasoning item that led to it.
fn rebuild_reply(reply: &Reply) -> Vec<Value> {
    let items = reply.blocks.iter().filter_map(|block| match block {
        Block::Text { text } if !text.trim().is_empty() => Some(json!({
            "type": "message", "role": "assistant", "status": "completed",
            "content": [{ "type": "output_text", "text": text, "annotations": [] }],
        })),
        Block::Call(call) => Some(json!({
            "type": "function_call", "call_id": portable_id(&call.id), "name": call.name,
            "arguments": argument_text(&call.arguments),
        })),
        Block::Text { .. } | Block::Thinking { .. } => None,
    });
    items.collect()
}

fn call_output(id: &str, result: &CallResult) -> Value {
    let output = match result.image {
        Some(image) => json!([{ "type": "input_text", "text": result.text }, image_part(image)]),
        None => result.text.into(),
    };
    json!({ "type": "function_call_output", "call_id": id, "output": output })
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

#[derive(Default)]
pub struct Stream {
    items: Vec<Value>,
    calls_begun: usize,
    /// The terminal event's `response`, and why the reply ended.
    end: Option<(Value, Stop)>,
}

impl Decoder for Stream {
    fn event(&mut self, event: Value, on_delta: OnDelta) -> Result<bool, Failure> {
        let response = &event["response"];
        let kind = text_of(&event["type"]);
        match kind.strip_prefix("response.").unwrap_or(kind) {
            "output_text.delta" | "refusal.delta" => on_delta(Channel::Text, text_of(&event["delta"])),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                on_delta(Channel::Thinking, text_of(&event["delta"]));
            }
            "reasoning_summary_part.added" if count_of(&event["summary_index"]) > 0 => {
                on_delta(Channel::Thinking, "\n\n");
            }
            "output_item.added" if event["item"]["type"] == "function_call" => self.calls_begun += 1,
            "output_item.done" => self.items.push(event["item"].clone()),
            "completed" => self.end = Some((response.clone(), Stop::Finished)),
            "incomplete" => {
                let filtered = response["incomplete_details"]["reason"] == "content_filter";
                self.end = Some((response.clone(), if filtered { Stop::Refused } else { Stop::Length }));
            }
            "failed" => return Err(Failure::in_stream(response)),
            "error" => return Err(Failure::in_stream(&event)),
            _ => {}
        }
        Ok(self.end.is_some())
    }

    fn finish(self: Box<Self>) -> Result<Decoded, Failure> {
        let (response, stop) = self.end.ok_or_else(Failure::truncated_stream)?;
        let blocks: Vec<Block> = self.items.iter().filter_map(block).collect();
        let calls = blocks.iter().filter(|block| matches!(block, Block::Call(_))).count();
        if stop == Stop::Finished && calls < self.calls_begun {
            return Err(Failure::truncated_stream());
        }
        let usage = &response["usage"];
        let cache_read = count_of(&usage["input_tokens_details"]["cached_tokens"]);
        let cache_write = count_of(&usage["input_tokens_details"]["cache_write_tokens"]);
        let input = count_of(&usage["input_tokens"]).saturating_sub(cache_read + cache_write);
        let usage =
            Usage { input, output: count_of(&usage["output_tokens"]), cache_read, cache_write, cost: 0.0 };

        // The native form is dropped if sending it back would fail. The API rejects a reasoning item that no
        // other item follows, and strict servers reject malformed arguments.
        let dangling = self.items.last().is_none_or(|item| item["type"] == "reasoning");
        let malformed = |block: &Block| matches!(block, Block::Call(call) if argument_text(&call.arguments) != call.arguments);
        let native = if dangling || blocks.iter().any(malformed) { Value::Null } else { self.items.into() };
        Ok(Decoded { blocks, native, usage, stop })
    }
}

fn block(item: &Value) -> Option<Block> {
    let field = |name: &str| text_of(&item[name]).to_owned();
    let texts = |list: &str| {
        let parts = items_of(&item[list]).iter();
        parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect::<Vec<_>>()
    };
    match text_of(&item["type"]) {
        "message" => Some(Block::Text { text: texts("content").concat() }),
        "reasoning" => {
            Some(Block::Thinking { text: [texts("summary"), texts("content")].concat().join("\n\n") })
        }
        "function_call" => Some(Block::Call(ToolCall {
            id: field("call_id"),
            name: field("name"),
            arguments: field("arguments"),
            ..ToolCall::default()
        })),
        _ => None,
    }
}
