//! A server is no way round the sandbox.

use super::*;

fn add_to_project(world: &World, extra: &str) {
    world.write("server.py", fs::read(SERVER).unwrap());
    let entry = json!({ "command": "python3", "args": ["server.py", "fake", extra] });
    world.write(".mcp.json", json!({ "mcpServers": { "fake": entry } }).to_string());
}

/// Runs the prompt in a terminal, and answers the question that holds the first text of each pair.
fn attend(world: &World, prompt: &str, answers: &[(&str, &str)]) -> String {
    let mut terminal = Terminal::start(world, &["run", prompt]);
    for (question, answer) in answers {
        terminal.shows(question);
        terminal.keys(&format!("{answer}\r"));
    }
    assert_eq!(terminal.exit_code(), 0);
    terminal.raw()
}

#[test]
fn a_projects_server_needs_trust_and_then_asks_until_always_which_lapses_with_any_change() {
    let model = relaying(tool("echo", "hi"));
    let world = World::new(&model);
    add_to_project(&world, "one");
    let untrusted = world.rouse(&["run", "go"]);
    untrusted.err.has(".mcp.json will not load");
    untrusted.out.has("no tool named `mcp`");

    world.run("/trust");
    world.run("go").has("Denied leave to start the MCP server fake");
    world.rouse(&["mcp", "list"]).ok().has("asks before it starts");
    world.rouse(&["mcp", "call", "fake", "echo"]).fails(1).has("needs your approval");
    world.rouse(&["run", "/fake:greet you"]).fails(1).has("/mcp start fake");
    assert_eq!(received(&world, "fake", "started"), 0);

    attend(&world, "go", &[("Always allow fake, until its entry or code changes", "a")]).has("\"server.py\"");
    world.run("/mcp stop fake");
    assert_eq!(world.run("go"), "echo: hi");

    world.run("/mcp stop fake");
    world.sh("echo '# edited' >> server.py");
    world.run("go").has("Denied");
    add_to_project(&world, "two");
    world.run("go").has("Denied");
    assert_eq!(world.rouse(&["run", "--approval", "auto", "go"]).ok(), "echo: hi");
}

#[test]
fn a_call_that_may_write_asks_with_its_arguments_and_always_covers_that_tool_alone() {
    let model = Model::casts([
        ("first", vec![tool("write", "one")]),
        ("second", vec![tool("write", "two"), tool("shell", "touch made")]),
    ]);
    let world = World::with(&model, &fake("fake", &[]));
    let shown = attend(&world, "first", &[("Always allow write of fake", "a")]);
    shown.has("wants to call write of the MCP server fake").has(r#""words": "one""#);
    world.run("second");
    assert_eq!(world.read("note.txt"), "two");
    model.request_of("second", 2).last().has("Denied");
    assert!(!world.exists("made"));
    world.rouse(&["run", "--continue", "/undo"]).ok();
    assert_eq!(world.read("note.txt"), "one");
}

#[test]
fn plan_mode_refuses_writing_ask_mode_asks_for_reading_and_a_withdrawn_mark_counts() {
    let model = Model::casts([
        ("plan", vec![tool("echo", "hi"), tool("write", "x")]),
        ("ask", vec![tool("echo", "hi")]),
        ("sandbox", vec![tool("grow", ""), tool("pid", ""), tool("echo", "hi")]),
    ]);
    let world = World::with(&model, &fake("fake", &[]));
    for mode in ["plan", "ask", "sandbox"] {
        world.rouse(&["run", "--approval", mode, mode]).ok();
    }
    model.request_of("plan", 2).told().has("echo: hi").has("this is plan mode");
    model.request_of("ask", 1).last().has("Denied");
    model.request_of("sandbox", 3).last().has("Denied");
    assert_eq!(received(&world, "fake", "tools/call"), 3);
}

#[test]
fn a_server_has_a_jobs_variables_and_a_jobs_standing() {
    let stop = format!("env -i HOME=$HOME {ROUSE} host stop; env -i HOME=$HOME {ROUSE} mcp list");
    let model = Model::plays([tool("env", ""), tool("shell", &stop)]);
    let env = "env = { OWN_TOKEN = 'k3y-0f-the-serv3r', GREETING = '${WORD} ${UNSET:-there}' }";
    let mut world = World::with(&model, &format!("approval = 'auto'\n{}{env}", fake("fake", &[])));
    world.set("OPENAI_API_KEY", "sk-0123456789abcdef");
    world.set("WORD", "hello");
    world.run("go");
    let variables = model.request(1);
    variables.last().has("GREETING=hello there").has("OWN_TOKEN=[masked").lacks("OPENAI_API_KEY");
    assert_eq!(model.request(2).last().matches("an agent's job cannot").count(), 2);
}

#[test]
fn hooks_see_the_real_tool_before_anything_starts() {
    let model = Model::plays([call("mcp__fake__write", json!({ "words": "x" }))]);
    let world = World::with(&model, &fake("fake", &[]));
    let reason = "call.args.server .. ' ' .. call.args.tool .. ' ' .. call.args.arguments.words";
    world.extension(
        "guard",
        &format!("rouse.on('tool_call', function(call) return {{ block = {reason} }} end)"),
    );
    world.run("go");
    assert_eq!(model.request(1).last(), "Blocked by extension guard: fake write x");
    assert_eq!(received(&world, "fake", "started"), 0);
}

#[test]
fn a_preset_narrows_which_tools_of_a_server_its_child_calls() {
    let presets = [
        ("only", "tools: Read, mcp__fake__echo", [true, false]),
        ("server", "tools: mcp__fake", [true, true]),
        ("without", "disallowedTools: mcp__fake__pid", [true, false]),
        ("opencode", "tools:\n  fake_*: false", [false, false]),
        ("hooked", "hooks:\n  PreToolUse:\n    - matcher: mcp__.*", [false, false]),
        ("files", "tools: Read", [false, false]),
    ];
    let model = Model::new(move |request| match (request.first(), request.turn()) {
        ("parent", 0) => call(
            "spawn_agents",
            json!({ "agents": presets.map(|it| json!({ "task": it.0, "agent": it.0 })) }),
        ),
        (_, 0) => tool("echo", "").and("mcp", json!({ "server": "fake", "tool": "pid" })),
        _ => say("done"),
    });
    let world = World::with(&model, &format!("approval = 'auto'\n{}", fake("fake", &[])));
    for (name, fields, _) in presets {
        world.write(
            format!("../home/.claude/agents/{name}.md"),
            format!("---\ndescription: Helps\n{fields}\n---\n"),
        );
    }
    world.run("parent");
    for (name, _, expected) in presets {
        let request = model.request_of(name, 1);
        let ran = request
            .results()
            .into_iter()
            .map(|it| !it.contains("preset forbids") && !it.contains("no tool named"));
        assert_eq!(ran.collect::<Vec<_>>(), expected, "{name}");
    }
    model.request_of("files", 0).system.lacks("mcp");
}
