//! Streams as servers really send them, and what each one means.

use serde_json::{Value, json};

use super::*;
use crate::{config::Api, provider::Remedy, rpc::Channel};

/// A string is sent as it is, and anything else as JSON.
fn sse(events: &[Value]) -> String {
    let data = |event: &Value| event.as_str().map_or_else(|| event.to_string(), str::to_owned);
    events.iter().map(|event| format!("data: {}\n\n", data(event))).collect()
}

/// Reads a body in chunks of `size` bytes, and also returns the answer that was shown as it arrived.
fn read(api: Api, body: &str, size: usize) -> (Result<Decoded, Failure>, String) {
    let (mut reader, mut shown) = (Reader::new(api), String::new());
    let mut on_delta = |channel, piece: &str| shown.extend((channel == Channel::Text).then_some(piece));
    let mut chunks = body.as_bytes().chunks(size);
    let ended = loop {
        let Some(chunk) = chunks.next() else { break reader.end_of_body(&mut on_delta, &|_| ()) };
        match reader.feed(chunk, &mut on_delta, &|_| ()) {
            Ok(false) => {}
            last => break last.map(drop),
        }
    };
    (ended.and_then(|()| reader.finish()), shown)
}

/// Checks what each body means, wherever its chunks end. A reply is written as its blocks, then its stop unless
/// that is `Finished`. A failure is written as its remedy.
#[track_caller]
fn assert_meanings(api: Api, cases: &[(&str, String, &str)]) {
    let block = |block: &Block| match block {
        Block::Text { text } => text.clone(),
        Block::Thinking { text } => format!("({text})"),
        Block::Search(_) | Block::Cited { .. } => format!("{block:?}"),
        Block::Call(call) => format!("{}:{}{}", call.id, call.name, call.arguments),
    };
    for (name, body, expected) in cases {
        for size in [1, 7, usize::MAX] {
            let meaning = match read(api, body, size).0 {
                Ok(Decoded { blocks, stop, .. }) => {
                    let stop = (stop != Stop::Finished).then(|| format!("{stop:?}"));
                    blocks.iter().map(block).chain(stop).collect::<Vec<_>>().join(" | ")
                }
                Err(Failure { remedy: Remedy::Retry { .. }, .. }) => "Retry".to_owned(),
                Err(failure) => format!("{:?}", failure.remedy),
            };
            assert_eq!(meaning, *expected, "{name}, in chunks of {size}");
        }
    }
}

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn text(content: impl Into<Value>) -> Value {
    delta(json!({ "content": content.into() }))
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

fn said(pieces: &[&str]) -> String {
    sse(&pieces.iter().map(|piece| text(*piece)).chain([finish("stop")]).collect::<Vec<_>>())
}

/// Each fragment is an index, an id, a name and arguments. A negative index and an empty text are left out.
fn called(fragments: &[(i32, &str, &str, &str)]) -> String {
    let fragment = |&(index, id, name, arguments): &(i32, &str, &str, &str)| {
        let [id, name] = [id, name].map(|text| Some(text).filter(|text| !text.is_empty()));
        let (index, function) = (u32::try_from(index).ok(), json!({ "name": name, "arguments": arguments }));
        delta(json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] }))
    };
    sse(&fragments.iter().map(fragment).chain([finish("tool_calls")]).collect::<Vec<_>>())
}

#[test]
#[rustfmt::skip]
fn fragments_of_calls_come_in_any_order_and_with_any_ids() {
    let (open, close, one, two) = (r#"{"n":"#, "1}", r#"{"n":1}"#, r#"{"n":2}"#);
    let (single, pair) = (r#"a:f{"n":1}"#, r#"a:f{"n":1} | b:g{"n":2}"#);
    let object = delta(json!({ "tool_calls": [{ "id": "a", "function": { "name": "f", "arguments": { "n": 1 } } }] }));
    let old_form = delta(json!({ "function_call": { "name": "f", "arguments": one } }));
    assert_meanings(Api::Chat, &[
        ("interleaved", called(&[(0, "a", "f", open), (1, "b", "g", open), (0, "", "", close), (1, "", "", "2}")]), pair),
        ("the second first", called(&[(1, "b", "g", two), (0, "a", "f", one)]), pair),
        ("one index for all", called(&[(0, "a", "f", one), (0, "b", "g", two)]), pair),
        ("no index", called(&[(-1, "a", "f", open), (-1, "b", "g", two), (-1, "a", "", close)]), pair),
        ("a new id each time", called(&[(0, "a", "f", ""), (0, "b", "", open), (0, "c", "", close)]), single),
        ("a new index each time", called(&[(0, "a", "f", ""), (1, "", "", open), (2, "", "", close)]), single),
        ("a new index, with the id", called(&[(0, "a", "f", open), (1, "a", "", close)]), single),
        ("the name each time", called(&[(0, "a", "f", open), (0, "a", "f", close), (0, "", "f", "")]), single),
        ("the name last", called(&[(0, "", "", open), (0, "", "", close), (0, "a", "f", "")]), single),
        ("the name in pieces", called(&[(0, "a", "re", ""), (0, "", "ad", one)]), r#"a:read{"n":1}"#),
        ("one id for all", called(&[(0, "a", "f", one), (1, "a", "f", two)]), r#"a:f{"n":1} | a:f{"n":2}"#),
        ("no id, one index", called(&[(0, "", "f", one), (0, "", "g", two)]), r#":f{"n":1} | :g{"n":2}"#),
        ("nothing to tell by", called(&[(-1, "", "f", one), (-1, "", "f", two)]), r#":f{"n":1} | :f{"n":2}"#),
        ("a placeholder first", called(&[(0, "a", "f", "{}"), (0, "", "", open), (0, "", "", close)]), single),
        ("all so far each time", called(&[(0, "a", "f", "{"), (0, "", "", open), (0, "", "", one)]), single),
        ("again whole", called(&[(0, "a", "f", open), (0, "", "", close), (0, "a", "f", one)]), single),
        ("again at another index", called(&[(0, "a", "f", one), (1, "a", "f", one)]), single),
        ("again, written anew", called(&[(0, "a", "f", one), (1, "a", "f", r#"{ "n": 1 }"#)]), single),
        ("again, with no id", called(&[(0, "a", "f", one), (1, "", "f", one)]), single),
        ("twice on purpose", called(&[(0, "a", "f", one), (1, "b", "f", one)]), r#"a:f{"n":1} | b:f{"n":1}"#),
        ("an empty fragment", called(&[(0, "a", "f", one), (1, "", "", "")]), single),
        ("nested", called(&[(0, "a", "f", open), (0, "", "", one), (0, "", "", "}")]), r#"a:f{"n":{"n":1}}"#),
        ("an object for arguments", sse(&[object, finish("stop")]), single),
        ("the old form", sse(&[old_form, finish("function_call")]), r#":f{"n":1}"#),
    ]);
}

#[test]
#[rustfmt::skip]
fn thinking_is_kept_out_of_the_answer() {
    let thought = json!([{ "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] }]);
    let parts = sse(&[text(thought), text(json!([{ "type": "text", "text": "ye" }])), text("s"), finish("stop")]);
    let halves = [r#"{"choices":[{"delta":{"content":"a\ud83d"}}]}"#, r#"{"choices":[{"delta":{"content":"\ude00\\ude00"}}]}"#];
    assert_meanings(Api::Chat, &[
        ("parts", parts, "(hm) | yes"),
        ("a field", sse(&[delta(json!({ "reasoning": "hm" })), text("yes"), finish("stop")]), "(hm) | yes"),
        ("empty tags", said(&["<think>\n\n</think>\n\nyes"]), "yes"),
        ("another tag", said(&["<th", "ead> x"]), "<thead> x"),
        ("the start of a tag", said(&["<thin"]), "<thin"),
        ("nothing but thinking", said(&["<think>hm"]), "Nudge"),
        ("half an emoji each", sse(&[halves[0].into(), halves[1].into(), finish("stop")]), r"a😀\ude00"),
    ]);

    let content = "\n<think>a < b</think>\n\nUse <think> tags.";
    for cut in 0..content.len() {
        let body = said(&[&content[..cut], &content[cut..]]);
        assert_meanings(Api::Chat, &[("tags", body.clone(), "(a < b) | Use <think> tags.")]);
        let (decoded, shown) = read(Api::Chat, &body, usize::MAX);
        assert_eq!((&*shown, &decoded.unwrap().native), ("Use <think> tags.", &json!({ "content": content })));
    }
}

#[test]
#[rustfmt::skip]
fn only_a_known_good_ending_is_success() {
    let half = |reason| sse(&[text("half"), finish(reason), "[DONE]".into()]);
    let native = |reason| json!({ "choices": [{ "delta": {}, "finish_reason": "stop", "native_finish_reason": reason }] });
    let whole = json!({ "choices": [{ "message": { "content": "all" }, "finish_reason": "stop" }] });
    let error = |error: Value| json!({ "error": error });
    assert_meanings(Api::Chat, &[
        ("eos", half("eos"), "half"),
        ("capitals", half("STOP"), "half"),
        ("model_length", half("model_length"), "half | Length"),
        ("sensitive", half("sensitive"), "half | Refused"),
        ("network_error", half("network_error"), "Retry"),
        ("abort", half("abort"), "Retry"),
        ("malformed", half("function_call_filter: MALFORMED_FUNCTION_CALL"), "RetryBriefly"),
        ("unknown", half("gremlins"), "RetryBriefly"),
        ("the window", sse(&[finish("model_context_window_exceeded")]), "Shrink"),
        ("stop after length", sse(&[text("half"), finish("length"), finish("stop")]), "half | Length"),
        ("a native error", sse(&[native("network_error")]), "Retry"),
        ("a native word", sse(&[text("all"), native("whatever")]), "all"),
        ("empty", said(&[" \n"]), "Nudge"),
        ("[DONE] alone", sse(&[text("all"), "[DONE]".into()]), "all"),
        ("no ending", sse(&[text("half")]), "Retry"),
        ("no body", String::new(), "Retry"),
        ("only comments", ": waiting\n\n".into(), "Retry"),
        ("no last blank line", said(&["all"]).trim_end().into(), "all"),
        ("cut in the usage", said(&["all"]) + r#"data: {"usa"#, "all"),
        ("BOM and CRLF", format!("\u{feff}{}", said(&["é"]).replace('\n', "\r\n")), "é"),
        ("a null error", sse(&[json!({ "error": null }), text("all"), finish("stop")]), "all"),
        ("an error event", sse(&[text("half")]) + "event: error\ndata: gone\n\n", "Retry"),
        ("an error in the choice", sse(&[json!({ "choices": [error(json!({ "code": 403 }))] })]), "None"),
        ("a bare error", sse(&[json!({ "type": "permission_error", "message": "no" })]), "None"),
        ("stop after an error", sse(&[text("half"), finish("error"), finish("stop")]), "Retry"),
        ("the message after its deltas", sse(&[text("all"), whole.clone()]), "all"),
        ("no stream", format!("\n{whole:#}"), "all"),
        ("a plain error", error(json!({ "message": "no such route" })).to_string(), "RetryBriefly"),
        ("a late plain error", format!(": waiting\n\n{}", error(json!({ "code": 402 }))), "None"),
        ("a web page", "<html>Sign in</html>".into(), "RetryBriefly"),
    ]);
}

#[test]
#[rustfmt::skip]
fn messages_streams() {
    let start = |index: u64, block: &Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let delta = |index: u64, delta: Value| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let text = |text: &str| delta(0, json!({ "type": "text_delta", "text": text }));
    let arguments = |index| delta(index, json!({ "type": "input_json_delta", "partial_json": r#"{"n":1}"# }));
    let call = json!({ "type": "tool_use", "id": "a", "name": "f", "input": {} });
    let ended = |events: &[Value], reason: &str| {
        let end = [json!({ "type": "message_delta", "delta": { "stop_reason": reason } }), json!({ "type": "message_stop" })];
        sse(&[events, &end].concat())
    };
    let filled = json!({ "type": "tool_use", "id": "a", "name": "f", "input": { "n": 1 } });
    let whole = json!({ "content": [{ "type": "text", "text": "so" }, call], "stop_reason": "tool_use" });
    let single = r#"a:f{"n":1}"#;
    assert_meanings(Api::Messages, &[
        ("one index for all", ended(&[text("so"), start(0, &call), arguments(0)], "tool_use"), r#"so | a:f{"n":1}"#),
        ("announced twice", ended(&[start(0, &call), start(0, &call), arguments(0)], "tool_use"), single),
        ("sent twice", ended(&[start(0, &call), arguments(0), start(1, &call), arguments(1)], "tool_use"), single),
        ("again whole", ended(&[start(0, &call), arguments(0), start(1, &filled)], "tool_use"), single),
        ("begun again", ended(&[text("ha"), json!({ "type": "message_start" }), text("all")], "end_turn"), "all"),
        ("the window", ended(&[text("half")], "model_context_window_exceeded"), "Shrink"),
        ("a failed schema", ended(&[start(0, &call)], "schema_enforcement_failed"), "RetryBriefly"),
        ("unknown", ended(&[start(0, &call)], "gremlins"), "RetryBriefly"),
        ("a pause", ended(&[text("half")], "pause_turn"), "half | Continue"),
        ("empty", ended(&[], "end_turn"), "Nudge"),
        ("no ending", sse(&[text("half"), "[DONE]".into()]), "Retry"),
        ("no stream", whole.to_string(), "so | a:f{}"),
    ]);

    let refusal = json!({ "stop_reason": "refusal", "stop_details": { "explanation": "It is malware." } });
    let body = sse(&[start(0, &call), json!({ "type": "message_delta", "delta": refusal })]);
    assert_eq!(read(Api::Messages, &body, 1).0.err().unwrap().message, "the model refused to go on: It is malware.");
}

#[test]
#[rustfmt::skip]
fn responses_streams() {
    let call = |id: &str, arguments: &str| {
        json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": "f", "arguments": arguments })
    };
    let added = |item: Value| json!({ "type": "response.output_item.added", "item": item });
    let done = |index: u64, item: Value| json!({ "type": "response.output_item.done", "output_index": index, "item": item });
    let end = |response: Value| json!({ "type": "response.completed", "response": response });
    let completed = || end(json!({ "status": "completed", "output": [] }));
    let incomplete = |reason: &str| end(json!({ "status": "incomplete", "incomplete_details": { "reason": reason } }));
    let text = || json!({ "type": "response.output_text.delta", "delta": "so" });
    let arguments = json!({ "type": "response.function_call_arguments.delta", "item_id": "fc_a", "delta": "{}" });
    let listed = json!({ "status": "completed", "output": [call("a", "{}")] });
    assert_meanings(Api::Responses, &[
        ("out of order", sse(&[done(1, call("b", "{}")), done(0, call("a", "{}")), completed()]), "a:f{} | b:f{}"),
        ("sent twice", sse(&[done(0, call("a", "{}")), done(1, call("a", "{}")), end(listed.clone())]), "a:f{}"),
        ("only at the end", sse(&[added(call("a", "")), end(listed.clone())]), "a:f{}"),
        ("written anew", sse(&[done(0, call("a", "{}")), done(1, call("a", "{ }")), completed()]), "a:f{}"),
        ("in deltas, then whole", sse(&[arguments.clone(), done(0, call("a", "")), done(1, call("a", "{}")), completed()]), "a:f{}"),
        ("only in deltas", sse(&[text(), arguments, done(1, call("a", "")), completed()]), "so | a:f{}"),
        ("never finished", sse(&[text(), added(call("a", "{}")), completed()]), "Retry"),
        ("the limit", sse(&[text(), incomplete("max_output_tokens")]), "so | Length"),
        ("a filter", sse(&[text(), incomplete("content_filter")]), "so | Refused"),
        ("unknown", sse(&[text(), incomplete("gremlins")]), "RetryBriefly"),
        ("failed", sse(&[text(), end(json!({ "status": "failed", "error": { "code": "bio_policy" } }))]), "None"),
        ("empty", sse(&[completed()]), "Nudge"),
        ("no stream", listed.to_string(), "a:f{}"),
    ]);
}

#[test]
fn no_part_of_a_reply_can_grow_without_end() {
    let piece = "x".repeat(1 << 20);
    let call = json!({ "tool_calls": [{ "index": 0, "function": { "name": "f", "arguments": piece } }] });
    let block = json!({ "type": "content_block_start", "content_block": { "type": "text" } });
    for (api, event) in [
        (Api::Chat, delta(json!({ "reasoning": piece }))),
        (Api::Chat, delta(call)),
        (Api::Chat, delta(json!({ "reasoning_details": [{}] }))),
        (Api::Messages, block),
        (Api::Responses, json!({ "type": "response.function_call_arguments.delta", "delta": piece })),
        (Api::Responses, json!({ "type": "response.output_item.done", "item": {} })),
    ] {
        let (mut reader, event) = (Reader::new(api), sse(&[event]));
        let failure = (0..10_000).find_map(|_| reader.feed(event.as_bytes(), &mut |_, _| (), &|_| ()).err());
        assert_eq!(failure.unwrap().message, "the provider sent a reply of over 8 MiB");
    }
}

#[test]
fn reasoning_that_a_gateway_passes_on_is_kept_for_the_next_request() {
    let native = |api, events: &[Value]| read(api, &sse(events), 7).0.ok().unwrap().native;
    let thought =
        |text: &str, signature: &str| json!({ "type": "thinking", "thinking": text, "signature": signature });
    let (redacted, item) = (json!({ "type": "redacted_thinking", "data": "d" }), json!({ "id": "rs_1" }));
    let pieces = [thought("h", ""), thought("m", ""), thought("", "s"), redacted.clone(), thought("a", "")];
    let pieces = pieces.into_iter().chain([thought("a", "t"), thought("cut short", "")]);
    let mut events = Vec::from_iter(pieces.map(|piece| delta(json!({ "thinking_blocks": [piece] }))));
    events.extend([delta(json!({ "reasoning_items": [item] })), text("a"), finish("stop")]);
    assert_eq!(
        native(Api::Chat, &events),
        json!({ "thinking_blocks": [thought("hm", "s"), redacted, thought("a", "t")], "reasoning_items": [item] })
    );

    let done = |item: &Value| json!({ "type": "response.output_item.done", "item": item });
    let message = json!({ "type": "message", "content": [{ "type": "output_text", "text": "a" }] });
    let output = json!([{ "type": "reasoning", "id": "rs_1", "encrypted_content": "e" }, message]);
    let end = json!({ "type": "response.completed", "response": { "output": output } });
    let events = [done(&json!({ "type": "reasoning", "id": "rs_1" })), done(&message), end];
    assert_eq!(native(Api::Responses, &events), output);
}
