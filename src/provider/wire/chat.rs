//! The Chat Completions API, including the dialects of the many providers that offer it.

use serde_json::{Map, Value, json};

use super::{Decoded, Decoder, append, argument_text, count_of, data_url, items_of, portable_id, text_of};
use crate::{
    config::Thinking,
    journal::{Block, Reply, Stop, ToolCall, Usage},
    provider::{
        CallResult, Content, Exchange, Failure, Model, OnDelta, Prompt,
        catalog::{Generation, openai_effort},
        dialect::{Dialect, ThinkingField},
    },
    rpc::Channel,
};

const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];
/// Where `native` keeps each call's `extra_content`, in call order.
const CALL_EXTRAS: &str = "extra_content";

pub fn body(model: &Model, prompt: &Prompt) -> Value {
    let dialect = model.provider.dialect;
    let role = if dialect.developer_role { "developer" } else { "system" };
    let mut messages = vec![json!({ "role": role, "content": prompt.system })];
    for exchange in prompt.exchanges {
        match exchange {
            Exchange::User(contents) => messages.push(user(contents)),
            Exchange::Model { reply, native, results } => {
                messages.extend(assistant(reply, native.unwrap_or(&Value::Null), dialect));
                messages.extend(tool_messages(results));
            }
        }
    }

    let mut body = json!({ "model": model.id, "stream": true, "stream_options": { "include_usage": true } });
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| {
            let function =
                json!({ "name": tool.name, "description": tool.description, "parameters": tool.parameters });
            json!({ "type": "function", "function": function })
        });
        body["tools"] = tools.collect();
    }
    if let Some(limit) = model.max_output() {
        body[if dialect.max_completion_tokens { "max_completion_tokens" } else { "max_tokens" }] =
            limit.into();
    }
    if dialect.cache_key {
        body["store"] = false.into();
        body["prompt_cache_key"] = prompt.cache_key.into();
    }
    if dialect.claude_cache_control && Generation::of("claude", &model.id).is_some() {
        body["cache_control"] = json!({ "type": "ephemeral" });
    }
    if let Some(level) = prompt.thinking {
        set_thinking(&mut body, model, level);
    }
    body["messages"] = messages.into();
    body
}

fn set_thinking(body: &mut Value, model: &Model, level: Thinking) {
    let thinks = level != Thinking::Off;
    let effort = |level| openai_effort(&model.id, level);
    match model.provider.dialect.thinking {
        ThinkingField::AnyEffort => body["reasoning_effort"] = effort(level).into(),
        ThinkingField::Effort => body["reasoning_effort"] = effort(level.min(Thinking::High)).into(),
        ThinkingField::ReasoningObject => {
            body["reasoning"] = json!({ "effort": effort(level.min(Thinking::Xhigh)) })
        }
        ThinkingField::Switch => {
            body["thinking"] = json!({ "type": if thinks { "enabled" } else { "disabled" } })
        }
        ThinkingField::Template => body["chat_template_kwargs"] = json!({ "enable_thinking": thinks }),
    }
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

fn assistant(reply: &Reply, native: &Value, dialect: Dialect) -> Option<Value> {
    let calls = reply.calls().enumerate().map(|(index, call)| {
        let function = json!({ "name": call.name, "arguments": argument_text(&call.arguments) });
        let mut call = json!({ "id": portable_id(&call.id), "type": "function", "function": function });
        match &native[CALL_EXTRAS][index] {
            // Gemini requires a signature even on a call that another model made, and documents this
            // placeholder for that case.
            Value::Null if dialect.needs_call_signature && index == 0 => {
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
    let mut message = json!({ "role": "assistant", "content": Some(text).filter(|text| !text.is_empty()) });
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    if dialect.needs_reasoning_content {
        message["reasoning_content"] = "".into();
    }
    if let Some(fields) = native.as_object() {
        for (field, value) in fields.iter().filter(|(field, _)| *field != CALL_EXTRAS) {
            message[field] = value.clone();
        }
    }
    Some(message)
}

/// A tool message cannot hold an image, so the results' images follow in one user message.
fn tool_messages(results: &[CallResult]) -> Vec<Value> {
    let mut messages: Vec<Value> = (results.iter())
        .map(|result| json!({ "role": "tool", "tool_call_id": portable_id(&result.call.id), "content": result.text }))
        .collect();
    let mut images: Vec<Content> =
        results.iter().filter_map(|result| result.image.map(Content::Image)).collect();
    if !images.is_empty() {
        images.insert(0, Content::Text("The images from those tool results:".into()));
        messages.push(user(&images));
    }
    messages
}

#[derive(Default)]
pub struct Stream {
    text: String,
    /// The field that the service streams reasoning in, and the text so far.
    reasoning: Option<(&'static str, String)>,
    details: Vec<Value>,
    calls: Vec<PartialCall>,
    usage: Usage,
    stop: Option<Stop>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    call: ToolCall,
    extra: Value,
}

impl Stream {
    fn extend_call(&mut self, delta: &Value) {
        let (index, id) = (delta["index"].as_u64(), text_of(&delta["id"]));
        // Gemini omits or repeats the index, so a new id always starts a new call.
        let position = self.calls.iter().rposition(|known| {
            (id.is_empty() || id == known.call.id) && (index.is_none() || index == known.index)
        });
        let position = position.unwrap_or_else(|| {
            let call = ToolCall { id: id.to_owned(), ..ToolCall::default() };
            self.calls.push(PartialCall { index, call, extra: Value::Null });
            self.calls.len() - 1
        });
        let partial = &mut self.calls[position];
        if partial.call.name.is_empty() {
            partial.call.name = text_of(&delta["function"]["name"]).to_owned();
        }
        partial.call.arguments.push_str(text_of(&delta["function"]["arguments"]));
        if !delta[CALL_EXTRAS].is_null() {
            partial.extra = delta[CALL_EXTRAS].clone();
        }
    }

    /// Joins the pieces of `reasoning_details`. OpenRouter streams each text or summary entry in pieces, but
    /// expects whole entries in later requests.
    fn extend_details(&mut self, piece: &Map<String, Value>) {
        let continues = |last: &&mut Value| {
            matches!(text_of(&last["type"]), "reasoning.text" | "reasoning.summary")
                && ["type", "index"].iter().all(|field| last.get(field) == piece.get(*field))
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            self.details.push(piece.clone().into());
            return;
        };
        for (field, value) in piece.iter().filter(|(_, value)| !value.is_null()) {
            match field.as_str() {
                "text" | "summary" => append(&mut last[field], text_of(value)),
                _ => last[field] = value.clone(),
            }
        }
    }

    fn update_usage(&mut self, usage: &Value) {
        let details = &usage["prompt_tokens_details"];
        let cache_read = count_of(&details["cached_tokens"]).max(count_of(&usage["prompt_cache_hit_tokens"]));
        let cache_write = count_of(&details["cache_write_tokens"]);
        self.usage = Usage {
            input: count_of(&usage["prompt_tokens"]).saturating_sub(cache_read + cache_write),
            output: count_of(&usage["completion_tokens"]),
            cache_read,
            cache_write,
            cost: usage["cost"].as_f64().unwrap_or_default(),
        };
    }
}

impl Decoder for Stream {
    fn event(&mut self, event: Value, on_delta: OnDelta) -> Result<bool, Failure> {
        if !event["error"].is_null() {
            return Err(Failure::in_stream(&event));
        }
        if event["usage"].is_object() {
            self.update_usage(&event["usage"]);
        }
        let choice = &event["choices"][0];
        let delta = &choice["delta"];
        if let Some(field) = REASONING_FIELDS.into_iter().find(|field| !text_of(&delta[field]).is_empty()) {
            self.reasoning.get_or_insert((field, String::new())).1.push_str(text_of(&delta[field]));
            on_delta(Channel::Thinking, text_of(&delta[field]));
        }
        for piece in [text_of(&delta["content"]), text_of(&delta["refusal"])] {
            self.text.push_str(piece);
            on_delta(Channel::Text, piece);
        }
        for piece in items_of(&delta["reasoning_details"]).iter().filter_map(Value::as_object) {
            self.extend_details(piece);
        }
        for call in items_of(&delta["tool_calls"]) {
            self.extend_call(call);
        }
        match text_of(&choice["finish_reason"]) {
            "" => {}
            "error" => return Err(Failure::transient("the provider ended the reply with an error")),
            "length" => self.stop = Some(Stop::Length),
            "content_filter" => self.stop = Some(Stop::Refused),
            _ => self.stop = Some(Stop::Finished),
        }
        // Usage may arrive after `finish_reason`, so only `[DONE]` or the end of the body ends the stream.
        Ok(false)
    }

    fn finish(self: Box<Self>) -> Result<Decoded, Failure> {
        let stop = self.stop.ok_or_else(Failure::truncated_stream)?;
        let mut blocks = Vec::new();
        let mut native = Value::Null;
        if let Some((field, text)) = self.reasoning {
            native[field] = text.as_str().into();
            blocks.push(Block::Thinking { text });
        }
        if !self.details.is_empty() {
            native["reasoning_details"] = self.details.into();
        }
        if self.calls.iter().any(|partial| !partial.extra.is_null()) {
            native[CALL_EXTRAS] = self.calls.iter().map(|partial| partial.extra.clone()).collect();
        }
        if !self.text.is_empty() {
            blocks.push(Block::Text { text: self.text });
        }
        blocks.extend(self.calls.into_iter().map(|partial| Block::Call(partial.call)));
        Ok(Decoded { blocks, native, usage: self.usage, stop })
    }
}
