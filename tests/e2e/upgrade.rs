//! Clients, hosts and files of different versions, and what the host keeps of a conversation that is over.

use std::{fs, io::Write, os::unix::net::UnixStream};

use crate::support::*;

const MISMATCH: &str = "this client is from another version";

/// Makes requests as the command line does, but with any fields.
struct RawClient(UnixStream);

impl RawClient {
    fn connect(world: &World) -> Self {
        world.rows();
        Self(UnixStream::connect(world.host()["socket"].as_str().unwrap()).unwrap())
    }

    /// The request's error, or null.
    fn error_of(&mut self, method: &str, argument: Value) -> Value {
        self.0.write_all(&rmp_serde::to_vec(&json!([0, 1, method, [argument]])).unwrap()).unwrap();
        loop {
            let message = rmpv::decode::read_value(&mut self.0).unwrap();
            // The host also makes requests, to deliver events.
            if message[0].as_u64() == Some(1) {
                return serde_json::to_value(&message[2]).unwrap();
            }
        }
    }
}

fn hello(world: &World, protocol: &Value) -> Value {
    json!({ "protocol": protocol, "client": "script", "origin": { "cwd": world.project, "env": world.env } })
}

#[test]
fn a_hello_of_another_protocol_is_refused_in_plain_text() {
    let world = World::bare();
    let mut client = RawClient::connect(&world);
    let protocol = world.host()["protocol"].clone();
    for other in [Value::Null, json!(protocol.as_u64().unwrap() + 1)] {
        client.error_of("hello", hello(&world, &other)).as_str().unwrap().has(MISMATCH);
    }
    // Another protocol's `hello` may have other fields.
    client.error_of("hello", json!({ "protocol": 999, "client": "robot" })).as_str().unwrap().has(MISMATCH);
    assert_eq!(client.error_of("hello", hello(&world, &protocol)), Value::Null);
}

#[test]
fn a_neovim_whose_hello_is_refused_is_told_why() {
    let world = World::bare();
    world.rows();
    let neovim = Neovim::start(&world);
    neovim.lua(&format!(
        "local channel = vim.fn.sockconnect('pipe', {}, {{ rpc = true }})
        vim.rpcnotify(channel, 'hello', {{ origin = {{ cwd = '/', env = vim.fn.environ() }}, editor = true }})",
        world.host()["socket"]
    ));
    until_shown(MISMATCH, || neovim.notes());
}

#[test]
fn the_plugin_and_the_executable_have_the_same_protocol() {
    let world = World::bare();
    world.rows();
    assert_eq!(
        Neovim::start(&world).lua("return require('rouse.host.launch').PROTOCOL"),
        world.host()["protocol"]
    );
}

#[test]
fn the_plugin_refuses_an_executable_of_another_protocol_and_keeps_the_message() {
    for (change, complaint) in [(1, "is older than"), (-1, "is newer than")] {
        let model = Model::plays([]);
        let world = World::new(&model);
        let neovim = Neovim::start(&world);
        neovim.lua(&format!("local it = require('rouse.host.launch'); it.PROTOCOL = it.PROTOCOL + {change}"));
        neovim.command("Agent my message");
        neovim.shows(complaint);
        until_shown("my message", || neovim.buffer("rouse-prompt"));
        assert!(model.requests().is_empty());
    }
}

#[test]
fn every_error_has_a_code() {
    let mut world = World::bare();
    let mut client = RawClient::connect(&world);
    let protocol = world.host()["protocol"].clone();
    world.set("ROUSE_AGENT", "a000000");
    assert_eq!(client.error_of("hello", hello(&world, &protocol)), Value::Null);
    let gone = json!({ "cwd": world.root.join("gone"), "env": world.env });
    for (method, argument, code) in [
        ("send", json!({ "message": { "text": "hi" } }), "no_model"),
        ("find", json!({ "target": "nobody" }), "not_found"),
        ("find", json!({}), "bad_request"),
        ("unheard_of", json!({}), "bad_request"),
        ("hello", hello(&world, &protocol), "bad_request"),
        ("shutdown", json!({ "replaced": false }), "refused"),
        ("send", json!({ "message": { "text": "hi" }, "origin": gone }), "failed"),
    ] {
        let error = client.error_of(method, argument);
        assert_eq!((&error["code"], error["message"].is_string()), (&json!(code), true), "{method}: {error}");
    }
}

#[test]
fn a_newer_listing_or_journal_is_refused_and_left_as_it_is() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let agent = world.detach("go");
    world.row(&agent, "done");
    world.rouse(&["host", "stop"]).ok();
    let files = [("listed", "json", 1), ("agents", "jsonl", 2)].map(|(folder, extension, version)| {
        let file = world.state().join(format!("{folder}/{agent}.{extension}"));
        let [current, newer] = [version, version + 1].map(|version| format!(r#"{{"version":{version},"#));
        let newer = world.read(&file).has(&current).replacen(&current, &newer, 1);
        (world.write(file, &newer), newer)
    });

    assert_eq!(world.rows(), [Value::Null; 0]);
    world.host_log().has(&format!("listed/{agent}.json was written by a newer rouse; update to open it"));
    let refusal = world.rouse(&["send", &agent, "more"]).fails(1);
    refusal.has(&format!("agents/{agent}.jsonl was written by a newer rouse; update to open it"));
    world.rouse(&["host", "stop"]).ok();
    for (file, newer) in files {
        assert_eq!(world.read(file), newer);
    }
}

#[test]
fn a_conversations_environment_is_dropped_once_it_is_unloaded_and_no_longer_listed() {
    let model = Model::new(|request| match (request.first(), request.last()) {
        (_, "who?") => bash("echo $WHO"),
        // Only the 200 agents that ended last stay listed.
        (_, "crowd") => call("spawn_agents", json!({ "agents": vec![json!({ "task": "x" }); 200] })),
        _ => say("done"),
    });
    let limits = "agents = { reap_after = 0.1, per_call = 200, max_live = 200 }";
    let mut world = World::with(&model, &format!("approval = 'auto'\n{limits}"));
    world.set("WHO", "the first client");
    let agent = world.detach("go");
    world.set("WHO", "a later client");
    let unload = || until("still loaded", || world.row(&agent, "done")["loaded"] == false);
    // The host drops environments in the round of housekeeping that also replaces a deleted socket.
    let keep_house = || {
        let socket = world.host()["socket"].as_str().unwrap().to_owned();
        fs::remove_file(&socket).unwrap();
        until("no socket", || UnixStream::connect(&socket).is_ok());
    };

    unload();
    keep_house();
    world.rouse(&["send", &agent, "who?"]).ok();
    model.request_of("go", 2).last().has("the first client");

    // An unread answer would stay listed.
    world.row(&agent, "done");
    world.rouse(&["log", &agent]).ok();
    unload();
    world.run("crowd");
    assert!(world.rows().iter().all(|row| row["id"] != *agent));
    keep_house();
    world.rouse(&["send", &agent, "who?"]).ok();
    model.request_of("go", 4).last().has("a later client");
}
