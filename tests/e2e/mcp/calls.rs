//! Finding and calling tools, and servers that are slow, die or hang.

use super::*;

#[test]
fn a_search_reads_every_page_and_later_needs_no_server() {
    let model = Model::casts([
        ("first", vec![search("save notes"), search(""), tool("echo", "hi")]),
        ("second", vec![search("write")]),
    ]);
    let world = World::with(&model, &fake("fake", &[]));
    world.run("first");
    let found = model.request(1);
    found
        .last()
        .has("server: fake, tool: write\nSaves a note.\narguments: {")
        .has("Be gentle.")
        .lacks("echo");
    model.request(2).last().has("fake echo: Does echo.").has("fake shell").lacks("arguments");
    assert_eq!(model.request(3).last(), "echo: hi");
    assert_eq!(model.request(3).body["tools"], model.request(0).body["tools"]);

    world.rouse(&["host", "stop"]).ok();
    world.run("second");
    model.request_of("second", 1).last().has("tool: write");
    assert_eq!(received(&world, "fake", "started"), 1);
}

#[test]
fn either_era_works_and_so_does_a_server_that_the_probe_kills() {
    for (modes, starts) in [(&[][..], 2), (&["modern"], 2), (&["fragile"], 3)] {
        let model = Model::casts([("go", vec![tool("echo", "hi")])]);
        let world = World::with(&model, &fake("fake", modes));
        world.run("go");
        assert_eq!(model.request(1).last(), "echo: hi");
        assert_eq!(world.rouse(&["mcp", "call", "fake", "echo", r#"{"words": "x"}"#]).ok(), "echo: x");
        assert_eq!(received(&world, "fake", "started"), starts, "{modes:?}");
    }
}

#[test]
fn calls_are_read_as_models_write_them_and_bad_ones_say_what_is_right() {
    let model = Model::plays([call("mcp__fake__echo", json!({ "words": "a" }))
        .and("mcp", json!({ "search": "", "server": "fake", "tool": "echo", "args": r#"{"words": "b"}"#, "resource": "" }))
        .and("mcp", json!({ "server": "fake", "resource": "notes://today" }))
        .and("mcp", json!({ "server": "fake", "tool": "data" }))
        .and("mcp", json!({ "server": "fake" }))
        .and("mcp", json!({ "server": "fak", "tool": "echo" }))
        .and("mcp", json!({ "server": "fake", "tool": "ecko" }))
        .and("mcp", json!({ "server": "fake", "tool": "echo", "arguments": { "words": 1 } }))]);
    World::with(&model, &fake("fake", &[])).run("go");
    let request = model.request(1);
    let results = request.results();
    assert_eq!(results[..4], ["echo: a", "echo: b", "Buy milk.", "{\n  \"degrees\": 21\n}"]);
    results[4].has("Give either `search`");
    results[5].has("There are: fake.");
    results[6].has("It has: echo, ");
    results[7].has("words must be a string").has("Its arguments: {");
}

#[test]
fn images_are_images_and_the_rest_of_a_large_result_is_free_to_read() {
    for mode in ["sandbox", "edits"] {
        let model = Model::new(|request| match request.turn() {
            0 => tool("picture", "").and("mcp", json!({ "server": "fake", "tool": "flood" })),
            1 => {
                let file = request.last().rsplit(' ').next().unwrap().trim_end_matches(']');
                call("read", json!({ "path": file, "offset": 20000 }))
                    .and("bash", json!({ "command": format!("tail -n 1 {file}") }))
            }
            _ => say("done"),
        });
        World::on(Api::Messages, &model, &format!("approval = '{mode}'\n{}", fake("fake", &[]))).run("go");
        let first = model.request(1);
        first.results()[0].has("Two dots").has("of image/png are in").lacks("iVBOR");
        assert_eq!(first.body.to_string().matches(r#""type":"image""#).count(), 1);
        assert!(first.results()[1].has("line 2568\n[Cut here; it goes on in line 2569.").len() < 25_000);
        for result in model.request(2).results() {
            result.has("line 20000");
        }
    }
}

#[test]
fn an_answer_over_the_limit_is_refused_and_the_server_stays() {
    let model = Model::plays([tool("data", "x"), tool("echo", "next")]);
    World::with(&model, &fake("fake", &[])).run("go");
    assert_eq!(model.request(1).last(), "The MCP server fake gave an answer of over 16 MiB.");
    assert_eq!(model.request(2).last(), "echo: next");
}

#[test]
fn a_model_without_sight_still_gets_the_text() {
    let model = Model::plays([tool("picture", "")]);
    let world = World::new(&model);
    let settings = world.read("../home/.config/rouse/config.toml");
    world.configure(&format!("{settings}[providers.chat.dialect]\nimages = false\n{}", fake("fake", &[])));
    world.run("go");
    model.request(1).last().has("Two dots").has("cannot see images");
}

#[test]
fn a_dead_or_hung_server_shows_its_stderr_and_no_call_is_repeated() {
    let model = Model::plays([tool("crash", ""), tool("hang", ""), tool("echo", "back")]);
    let world = World::with(&model, &format!("{}timeout = '3s'", fake("fake", &[])));
    world.run("go");
    model
        .request(1)
        .last()
        .has("fake has ended")
        .has("out of cheese\n[exit status: 3]")
        .has("is not repeated");
    model.request(2).last().has("gave no answer for 3.0s").has("deadlocked");
    assert_eq!(model.request(3).last(), "echo: back");
    assert_eq!(
        ["tools/call crash", "tools/call hang", "started"].map(|it| received(&world, "fake", it)),
        [1, 1, 3]
    );
}

#[test]
fn servers_that_cannot_start_spoil_no_search() {
    let model = Model::plays([search("echo"), search("echo")]);
    let settings = [fake("fake", &[]), fake("keyless", &["broken"]), fake("mute", &["mute"])].concat();
    let world = World::with(
        &model,
        &format!("{settings}timeout = '2s'\n[mcp.absent]\ncommand = ['no-such-program']"),
    );
    world.run("go");
    for request in [model.request(1), model.request(2)] {
        request
            .last()
            .has("tool: echo")
            .has("no API key")
            .has("mute gave no answer")
            .has("cannot run no-such-program");
    }
    assert_eq!(received(&world, "mute", "started"), 1);
    let listed = world.rouse(&["mcp", "list"]);
    listed.out.has("fake: 14 tools, 1 prompt, 1 resource").has("  no API key");
    listed.fails(1);
}

#[test]
fn a_slow_call_shows_its_progress_goes_to_the_background_and_wakes_the_agent_once() {
    let model = Model::plays([tool("slow", ""), call("check", json!({ "id": "slow" })), say("under way")]);
    // Progress keeps the call from timing out.
    let world = World::with(&model, &format!("jobs.inline = '4s'\n{}timeout = '3s'", fake("fake", &[])));
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    neovim.shows("1/2 halfway there");
    model.request(1).last().has("goes on in the background");
    model.request(2).last().has("halfway there");
    world.row("project", "waiting");
    world.write("../home/released", "");
    model.request(3).last().has("MCP call \"slow\"").has("finally");
    world.row("project", "done");
    world.row("slow", "exited");
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn a_search_does_not_wait_for_a_server_that_a_slow_call_keeps_busy() {
    let model = Model::plays([tool("slow", ""), search("echo"), say("under way")]);
    let world = World::with(&model, &format!("jobs.inline = 1\n{}", fake("fake", &["serial"])));
    world.detach("go");
    model.request(2).last().has("tool: echo");
    world.write("../home/released", "");
    model.request(3).last().has("finally");
}

#[test]
fn the_user_or_the_model_kills_a_slow_call_and_the_server_is_told() {
    let kill = call("kill", json!({ "id": "slow" }));
    let model =
        Model::plays([tool("slow", ""), say("under way"), tool("slow", ""), kill, tool("echo", "still up")]);
    let world = World::with(&model, &format!("jobs.inline = 0\n{}", fake("fake", &[])));
    let run = world.start(&["run", "go"]);
    model.request(1);
    world.rouse(&["kill", "slow"]).ok();
    run.finish().ok();
    model.request(2).last().has("was killed");
    model.request(4).last().has("was killed");
    model.requests().last().unwrap().told().has("echo: still up");
    assert_eq!(["notifications/cancelled", "started"].map(|it| received(&world, "fake", it)), [2, 1]);
}

#[test]
fn agents_share_a_server_that_ends_with_the_host_and_its_open_call_is_reported_lost() {
    let model =
        Model::casts([("one", vec![tool("daemon", "")]), ("two", vec![tool("slow", ""), say("under way")])]);
    let world = World::with(&model, &format!("jobs.inline = 2\n{}", fake("fake", &[])));
    world.run("one");
    let agent = world.detach("two");
    world.row(&agent, "waiting");
    assert!(world.is_running("sleep 987"));
    world.kill_host();
    until("the server lives", || world.processes().is_empty());
    world.row(&agent, "done");
    model.request_of("two", 2).last().has("its outcome is unknown");
    assert_eq!(["tools/call slow", "started"].map(|it| received(&world, "fake", it)), [1, 1]);
}
