//! The providers' own web search.

use crate::support::*;

const ON: &str = "web_search = true";
const URL: &str = "https://example.com/rust";

/// A Messages stream of blocks, each with its deltas.
fn messages(blocks: &[(Value, Vec<Value>)], stop: &str) -> Reply {
    let mut all = vec![json!({ "type": "message_start", "message": { "usage": { "input_tokens": 1 } } })];
    for (index, (block, deltas)) in blocks.iter().enumerate() {
        all.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        all.extend(
            deltas
                .iter()
                .map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
    }
    let usage = json!({ "server_tool_use": { "web_search_requests": 1 } });
    all.push(json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }));
    all.push(json!({ "type": "message_stop" }));
    events(all)
}

fn searching() -> (Value, Vec<Value>) {
    let query = json!({ "type": "input_json_delta", "partial_json": r#"{"query": "latest rust"}"# });
    (json!({ "type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {} }), vec![query])
}

fn answer_with_results() -> Vec<(Value, Vec<Value>)> {
    let page = json!({ "type": "web_search_result", "url": URL, "title": "Rust news", "encrypted_content": "sealed" });
    let citation = json!({ "type": "citations_delta", "citation": { "url": URL, "title": "Rust news", "encrypted_index": "at" } });
    let text = |text: &str, extra: &[Value]| {
        (
            json!({ "type": "text", "text": "" }),
            [extra, &[json!({ "type": "text_delta", "text": text })]].concat(),
        )
    };
    let results = json!({ "type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page] });
    vec![(results, Vec::new()), text("It is ", &[]), text("1.99", &[citation]), text(" now.", &[])]
}

fn offers_search(request: &Request) -> bool {
    request.body["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|tool| tool["type"].to_string().contains("web_search"))
}

#[test]
fn a_setting_turns_it_on_where_the_api_has_it() {
    for (api, settings, expected) in [
        (Api::Messages, "", false),
        (Api::Responses, "", false),
        (Api::Chat, ON, false),
        (Api::Messages, ON, true),
        (Api::Responses, ON, true),
    ] {
        let model = Model::plays([]);
        World::on(api, &model, settings).run("go");
        assert_eq!(offers_search(&model.request(0)), expected, "{api} {settings}");
    }
}

#[test]
fn a_search_and_its_sources_are_shown_and_replayed_whole_for_as_long_as_it_is_on() {
    let model = Model::plays([messages(&[vec![searching()], answer_with_results()].concat(), "end_turn")]);
    let world = World::on(Api::Messages, &model, ON);
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    neovim
        .shows("Sources:")
        .has("web_search latest rust")
        .has("It is 1.99 now.")
        .has(&format!("Rust news {URL}"));
    world.row("project", "done");
    world.rouse(&["run", "--continue", "more"]).ok();
    let replayed = model.request(1).body["messages"][1].to_string();
    replayed.has(r#""input":{"query":"latest rust"}"#).has("sealed").has(r#""encrypted_index":"at""#);

    let world = &world;
    world.configure(&world.read("../home/.config/rouse/config.toml").replace(ON, ""));
    world.rouse(&["run", "--continue", "last"]).ok();
    model.request(2).body.to_string().has("It is 1.99 now.").lacks("srvtoolu_1");
}

#[test]
fn only_results_come_between_an_open_search_and_its_end() {
    let command =
        json!({ "type": "tool_use", "id": "toolu_1", "name": "bash", "input": { "command": held("a") } });
    let model = Model::plays([
        messages(&[searching(), (command, Vec::new())], "tool_use"),
        messages(&answer_with_results(), "end_turn"),
    ]);
    let world = World::on(Api::Messages, &model, &format!("approval = 'auto'\n{ON}"));
    world.gates(&["a"]);
    let agent = world.detach("go");
    world.row("await-gate", "running");
    world.rouse(&["send", &agent, "be quick"]).ok();
    world.row(&agent, "waiting");
    world.release("a");
    for request in [model.request(1), model.request(2)] {
        let said = request.body["messages"].as_array().unwrap();
        said[1].to_string().has("server_tool_use");
        assert_eq!(said[2]["content"].as_array().unwrap().len(), 1);
        said[2]["content"][0]["content"].to_string().has("be quick");
        assert!(said.get(3).is_none_or(|next| next["role"] == "assistant"));
    }
}

#[test]
fn a_search_whose_result_never_came_is_left_out() {
    let command = json!({ "type": "tool_use", "id": "toolu_1", "name": "ls", "input": {} });
    let model = Model::plays([messages(&[searching(), (command, Vec::new())], "tool_use")]);
    let world = World::on(Api::Messages, &model, ON);
    world.run("go");
    world.rouse(&["run", "--continue", "more"]).ok();
    model.request(2).body.to_string().has("toolu_1").lacks("server_tool_use");
}

#[test]
fn a_citation_is_not_replayed_without_the_result_that_it_cites() {
    let thought = (json!({ "type": "thinking", "thinking": "Hm.", "signature": "signed" }), Vec::new());
    let model = Model::plays([messages(&[&[thought], &answer_with_results()[1..]].concat(), "end_turn")]);
    let world = World::on(Api::Messages, &model, ON);
    world.run("go");
    world.rouse(&["run", "--continue", "more"]).ok();
    model.request(1).body["messages"][1].to_string().has("signed").has("1.99").lacks("citations");
}

#[test]
fn a_round_comes_out_the_same_as_it_ages() {
    let thought = (json!({ "type": "thinking", "thinking": "Hm.", "signature": "signed" }), Vec::new());
    let ls = |id: usize| {
        (json!({ "type": "tool_use", "id": format!("toolu_{id}"), "name": "ls", "input": {} }), Vec::new())
    };
    let searched = [vec![searching()], answer_with_results(), vec![ls(0)]].concat();
    let citing = [vec![thought], answer_with_results()[1..].to_vec(), vec![ls(1)]].concat();
    let rounds = [searched, citing].into_iter().chain((2..8).map(|id| vec![ls(id)]));
    let model = Model::plays(rounds.map(|blocks| messages(&blocks, "tool_use")).collect::<Vec<_>>());
    World::on(Api::Messages, &model, ON).run("go");
    let [young, old] =
        [2, 8].map(|at| model.request(at).body["messages"][3].to_string().contains("citations"));
    assert_eq!(young, old);
}

#[test]
fn tokens_that_a_search_counts_several_times_do_not_fill_the_context() {
    let searched = [vec![searching()], answer_with_results()].concat();
    let content: Vec<Value> = searched.into_iter().map(|(block, _)| block).collect();
    let blocks = content.iter().map(|block| json!({ "type": "content_block_start", "content_block": block }));
    let usage = json!({ "input_tokens": 99_000 });
    let end = json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": usage });
    let text = json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": "1.99" } });
    let model = Model::plays([events(
        blocks.chain([text, end, json!({ "type": "message_stop" })]).collect::<Vec<_>>(),
    )]);
    let world = World::on(Api::Messages, &model, ON);
    world.run("go");
    world.rouse(&["run", "--continue", "more"]).ok();
    assert_eq!(model.requests().len(), 2);
    model.request(1).body.to_string().has("sealed");
}

#[test]
fn responses_shows_its_sources_and_counts_the_search_in_the_cost() {
    let action = json!({ "type": "search", "query": "latest rust", "sources": [{ "type": "url", "url": "https://example.org/" }] });
    let text = json!({ "type": "output_text", "text": "1.99", "annotations": [{ "type": "url_citation", "url": URL, "title": "Rust news" }] });
    let output = json!([
        { "type": "web_search_call", "id": "ws_1", "status": "completed", "action": action },
        { "type": "message", "role": "assistant", "content": [text] },
    ]);
    let model =
        Model::plays([events([json!({ "type": "response.completed", "response": { "output": output } })])]);
    let mut world = World::bare();
    world.configure(&format!("model = 'openai/gpt-5'\n{ON}\nproviders.openai.base_url = '{}'", model.url));
    world.set("OPENAI_API_KEY", "key");
    let ran = world.rouse(&["run", "go"]);
    ran.err.has("web_search latest rust").has("1 page").has(&format!("Rust news {URL}"));
    assert_eq!(ran.ok(), "1.99");
    world.rouse(&["usage"]).ok().has("$0.01");
    world.rouse(&["run", "--continue", "more"]).ok();
    model.request(1).body.to_string().has("ws_1").has("web_search_call.action.sources");
}

#[test]
fn a_server_that_refuses_it_is_asked_again_without() {
    let model = Model::new(|request| match offers_search(request) {
        true => refuse(400, json!({ "message": "Unsupported tool type: web_search" })),
        false => say("plain"),
    });
    let ran = World::on(Api::Responses, &model, ON).rouse(&["run", "go"]);
    ran.err.has("now offer no web search");
    assert_eq!(ran.ok(), "plain");
}

#[test]
fn a_child_searches_only_if_its_preset_lets_it() {
    let specs = ["offline", "online"].map(|name| json!({ "task": name, "agent": name }));
    let model = Model::casts([("parent", vec![call("spawn_agents", json!({ "agents": specs }))])]);
    let world = World::on(Api::Messages, &model, ON);
    world.write("../home/.claude/agents/offline.md", "---\ntools: Read\n---\n");
    world.write("../home/.claude/agents/online.md", "---\ntools: Read, WebSearch\n---\n");
    world.run("parent");
    assert_eq!(["offline", "online"].map(|name| offers_search(&model.request_of(name, 0))), [false, true]);
}
