//! What is known about a model: from its server's list, from the catalog, and from the user's picks.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::support::*;

/// A provider named `mine`, whose server lists `models`.
fn listing(model: &Model, models: Value, settings: &str) -> World {
    let url = front(model, move |path| (path == "/v1/models").then(|| json!({ "data": models })));
    let world = World::bare();
    world.configure(&format!("[providers.mine]\nbase_url = '{url}'\n{settings}"));
    world
}

/// Runs a prompt, and returns the agent's row.
fn run_on(world: &World, model: &str, prompt: &str) -> Value {
    world.rouse(&["run", "--model", model, prompt]).ok();
    world.row("project", "done")
}

fn offer(world: &World, name: &str) -> Value {
    let offers: Vec<Value> = serde_json::from_str(&world.rouse(&["models", "--json"]).ok()).unwrap();
    offers.into_iter().find(|offer| offer["model"] == name).unwrap_or_default()
}

fn picture(world: &World) {
    image::RgbImage::new(10, 10).save(world.project.join("a.png")).unwrap();
}

#[test]
fn the_servers_own_list_describes_the_model_from_the_first_request() {
    let model = Model::plays([]);
    let entry = json!({
        "id": "claude-opus-5-5", "context_length": 50000, "max_output_tokens": 900, "input_modalities": ["text"],
        "supported_reasoning_levels": [{ "effort": "low" }, { "effort": "max" }],
        "pricing": { "prompt": "0.001", "completion": "0.01", "input_cache_read": "0" },
    });
    let world = listing(&model, json!([entry]), "");
    picture(&world);
    let row = run_on(&world, "mine/claude-opus-5-5", "see @a.png");
    assert_eq!([&row["context_window"], &row["usage"]["cost"]], [&json!(50000), &json!(0.2)]);
    let body = model.request(0).body;
    assert_eq!([&body["max_tokens"], &body["reasoning_effort"]], [&json!(900), &json!("max")]);
    body.to_string().has("cannot see images").lacks("image_url");
}

#[test]
fn a_model_gets_no_other_providers_facts() {
    let model = Model::plays([]);
    let world = listing(&model, json!([]), "");
    for (id, window) in [("gpt-oss-120b", json!(null)), ("claude-opus-5.5", json!(1_000_000))] {
        let row = run_on(&world, &format!("mine/{id}"), "hi");
        assert_eq!([&row["context_window"], &row["usage"]["cost"]], [&window, &json!(0.0)], "{id}");
    }
    let world = listing(&model, json!([]), "catalog = 'anthropic'");
    assert!(run_on(&world, "mine/claude-opus-5.5", "hi")["usage"]["cost"].as_f64() > Some(0.0));
}

#[test]
fn a_list_is_read_page_by_page_and_hidden_models_are_not_offered() {
    let model = Model::plays([]);
    let url = front(&model, |path| match path {
        "/v1/models" => {
            Some(json!({ "data": [{ "id": "a", "visibility": "hide" }], "has_more": true, "last_id": "a" }))
        }
        "/v1/models?after_id=a" => {
            Some(json!({ "data": [{ "id": "b" }], "has_more": false, "last_id": "b" }))
        }
        "/api/v1/models" => Some(json!({ "models": [{ "key": "c", "max_context_length": 9000 }] })),
        _ => None,
    });
    let world = World::bare();
    world.configure(&format!("providers.mine.base_url = '{url}'\nproviders.lmstudio.base_url = '{url}'"));
    let listed = world.rouse(&["models"]).ok();
    assert_eq!(Vec::from_iter(listed.split_whitespace()), ["lmstudio/c", "9k", "mine/b"]);
}

#[test]
fn a_list_that_never_comes_holds_up_no_answer() {
    let (model, gate) = (Model::plays([]), Gate::default());
    let held = gate.clone();
    let url = front(&model, move |path| (path == "/v1/models").then(|| held.pass()).map(|()| json!({})));
    let world = World::bare();
    world.configure(&format!("model = 'mine/x'\nproviders.mine.base_url = '{url}'"));
    assert_eq!(world.run("hi"), "done");
    gate.open();
}

#[test]
fn the_catalog_is_fetched_only_when_asked_and_a_failure_keeps_the_last() {
    let described = json!({
        "tool_call": true, "reasoning": true, "reasoning_options": [{ "type": "toggle" }, { "type": "effort", "values": [null, "high"] }],
        "modalities": { "input": ["text"], "output": ["text"] }, "limit": { "context": 90000, "output": 4000 },
        "cost": { "input": 7, "output": 9, "tiers": [] },
    });
    let models = json!({ "brand-new": described, "deepseek-v4-pro": described, "malformed": 1 });
    let answers = Arc::new(Mutex::new(vec![
        (500, json!({})),
        (200, json!([])),
        (200, json!({ "deepseek": { "models": models } })),
    ]));
    let left = answers.clone();
    let backend = Backend::new(move |_, _, _| left.lock().pop().unwrap());
    let model = Model::plays([]);
    let mut world = World::bare();
    world.set("DEEPSEEK_API_KEY", "key");
    world.configure(&format!(
        "catalog_url = '{}'\nproviders.deepseek.base_url = '{}'",
        backend.url, model.url
    ));
    assert_eq!(run_on(&world, "deepseek/brand-new", "hi")["context_window"], json!(null));
    assert_eq!(
        (offer(&world, "deepseek/deepseek-v4-pro")["input"].clone(), answers.lock().len()),
        (json!(1.32), 3)
    );

    world.rouse(&["models", "--refresh"]).err.has("Fetched 2 models");
    world.rouse(&["models", "--refresh"]).fails(1).has("lists no models");
    world.rouse(&["models", "--refresh"]).fails(1).has("500");
    assert_eq!(run_on(&world, "deepseek/brand-new", "hi")["context_window"], 90000);
    let facts = json!({
        "model": "deepseek/deepseek-v4-pro", "context": 90000, "input": 7.0, "output": 9.0,
        "thinking": ["off", "high"], "images": false,
    });
    assert_eq!(offer(&world, "deepseek/deepseek-v4-pro"), facts);

    world.write(world.state().join("catalog.json"), "{");
    assert_eq!(offer(&world, "deepseek/deepseek-v4-pro")["input"], 1.32);
}

#[test]
fn a_long_prompt_is_priced_by_the_highest_tier_that_it_exceeds() {
    let tier = |size: u64, input: u64| json!({ "tier": { "size": size }, "input": input, "output": 2000 });
    let tiers = [tier(1000, 9000), tier(999, 3000), tier(500, 2000)];
    let cost = json!({ "input": 1000, "output": 1000, "cache_read": 100, "tiers": tiers });
    let described = json!({ "tool_call": true, "modalities": { "output": ["text"] }, "cost": cost });
    let backend = Backend::new(move |_, _, _| (200, json!({ "mine": { "models": { "long": described } } })));
    let (model, world) = (Model::plays([]), World::bare());
    world.configure(&format!(
        "catalog_url = '{}'\nproviders.mine = {{ base_url = '{}', catalog = 'mine' }}",
        backend.url, model.url
    ));
    world.rouse(&["models", "--refresh"]).ok();
    // The prompt has 100 new tokens and 900 from the cache, and the reply has 10.
    assert_eq!(run_on(&world, "mine/long", "hi")["usage"]["cost"], 0.41);
}

#[test]
fn each_model_keeps_its_own_thinking_level() {
    let model = Model::plays([]);
    let world = listing(&model, json!([]), "");
    world.write(world.state().join("auth.json"), r#"{"version":1,"model":"mine/old","thinking":"high"}"#);
    let level = |arguments: &[&str]| {
        world.rouse(&[&["run"], arguments, &["hi"]].concat()).ok();
        model.requests().pop().unwrap().body["reasoning_effort"].as_str().unwrap_or("none sent").to_owned()
    };
    assert_eq!([level(&[]), level(&["--model", "mine/a"])], ["high", "none sent"]);

    world.rouse(&["models", "mine/a", "--thinking", "low"]).ok();
    world.rouse(&["models", "mine/b"]).ok();
    assert_eq!([level(&[]), level(&["--model", "mine/old"])], ["none sent", "high"]);
    assert_eq!(level(&["-c", "--model", "mine/a"]), "low");
    assert_eq!(level(&["-c", "--thinking", "medium"]), "medium");
    assert_eq!(
        [level(&["-c", "--model", "mine/b"]), level(&["-c", "--model", "mine/a"])],
        ["none sent", "medium"]
    );
    assert_eq!(level(&["-c", "--thinking", "default"]), "none sent");
    world.rouse(&["models", "mine/a", "--thinking", "default"]).ok();
    assert_eq!(level(&[]), "none sent");
}

#[test]
fn a_child_inherits_the_level_only_with_the_model() {
    let agents = json!({ "agents": [{ "task": "same" }, { "task": "other", "model": "chat/other" }] });
    let model = Model::casts([("go", vec![call("spawn_agents", agents)])]);
    World::new(&model).rouse(&["run", "--thinking", "high", "go"]).ok();
    let level = |cue| model.request_of(cue, 0).body["reasoning_effort"].clone();
    assert_eq!([level("same"), level("other")], [json!("high"), json!(null)]);
}

#[test]
fn neovims_picker_offers_the_levels_that_the_model_takes() {
    let model = Model::plays([]);
    let levels = json!([{ "effort": "low" }, { "effort": "xhigh" }]);
    let world = listing(&model, json!([{ "id": "thinker", "supported_reasoning_levels": levels }]), "");
    let neovim = Neovim::start(&world);
    neovim.choose(&["mine/thinker", "low"]);
    neovim.command("AgentModel");
    until_shown("model: mine/thinker", || neovim.notes());
    neovim.menus().has("default").has("xhigh").lacks("minimal");
    neovim.command("Agent hi");
    assert_eq!(model.request(0).body["reasoning_effort"], "low");
    neovim.shows("✓ done");
    neovim.command("AgentModel mine/thinker default");
    neovim.shows("Thinking: default");
}

/// An Ollama whose window is known only while the model is loaded.
fn ollama(model: &Model, provider: &str, window: &Arc<AtomicU64>) -> World {
    let (window, is_loaded) = (window.clone(), AtomicBool::new(false));
    let url = front(model, move |path| match path {
        "/v1/models" => Some(json!({ "data": [{ "id": "small:latest", "owned_by": "library" }] })),
        "/api/show" => Some(json!({ "capabilities": ["completion", "tools"] })),
        "/api/generate" => Some(json!({ "done": !is_loaded.swap(true, Relaxed) })),
        "/api/ps" => {
            let loaded = json!({ "name": "small:latest", "context_length": window.load(Relaxed) });
            Some(json!({ "models": Vec::from_iter(is_loaded.load(Relaxed).then_some(loaded)) }))
        }
        _ => None,
    });
    let world = World::bare();
    world.configure(&format!(
        "model = '{provider}/small'\nthinking = 'high'\n[providers.{provider}]\nbase_url = '{url}'\ncontext_window = 100000"
    ));
    world
}

#[test]
fn ollamas_small_window_is_named_until_the_user_enlarges_it() {
    for provider in ["ollama", "server"] {
        let (model, window) = (Model::plays([]), Arc::new(AtomicU64::new(4096)));
        let world = ollama(&model, provider, &window);
        picture(&world);
        world
            .rouse(&["run", "see @a.png"])
            .err
            .has("a window of 4096 tokens")
            .has("OLLAMA_CONTEXT_LENGTH=64000");
        model.request(0).body.to_string().lacks("reasoning_effort").lacks("image_url");
        world.rouse(&["doctor"]).out.has("FAILED Window: 4096 tokens").has("OLLAMA_CONTEXT_LENGTH");
        window.store(64000, Relaxed);
        world.rouse(&["run", "hi"]).err.lacks("Ollama");
        assert_eq!(world.row("project", "done")["context_window"], 64000);
    }
}

#[test]
fn a_conversation_on_ollama_is_compacted_although_ollama_counts_only_what_it_kept() {
    let model = Model::new(|request| say(if request.tools().is_empty() { "THE SUMMARY" } else { "noted" }));
    let world = ollama(&model, "ollama", &Arc::new(AtomicU64::new(16384)));
    let long = "word ".repeat(4800);
    world.run(&long);
    world.rouse(&["host", "stop"]).ok();
    world.rouse(&["run", "--continue", &long]).err.lacks("too small");
    model.requests().pop().unwrap().first().has("THE SUMMARY");
}

#[test]
fn listing_models_takes_no_keys_command_from_the_project() {
    let model = Model::plays([]);
    let mut world = listing(&model, json!([{ "id": "a" }]), "api_key_command = ['get-key']");
    world.sh(r#"for dir in . ..; do
        mkdir -p $dir/keys; printf '#!/bin/sh\necho "$0" >> ~/ran; echo key' > $dir/keys/get-key; chmod +x $dir/keys/get-key
      done"#);
    let (project, root) = (world.project.display(), world.root.display());
    let path = format!("{project}/keys:{root}/keys:{}", world.env["PATH"]);
    world.set("PATH", &path);
    let neovim = Neovim::start(&world);
    neovim.choose(&["mine/a", "default"]);
    neovim.command("AgentModel");
    until_shown("get-key", || std::fs::read_to_string(world.root.join("home/ran")).unwrap_or_default())
        .lacks("project/keys");
}
