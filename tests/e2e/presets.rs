//! Child definitions that were written for other agents.

use crate::support::*;

/// One child for each preset, whose task is the preset's name.
fn spawn(presets: &[&str]) -> Reply {
    let specs: Vec<_> = presets.iter().map(|name| json!({ "task": name, "agent": name })).collect();
    call("spawn_agents", json!({ "agents": specs }))
}

fn define(world: &World, file: &str, fields: &str) {
    world
        .write(format!("../home/{file}"), format!("---\ndescription: Helps\n{fields}\n---\nYou are {file}."));
}

#[test]
fn definitions_for_other_agents_start_where_they_are() {
    let names = ["scout", "team/tester", "auditor", "planner", "Explore"];
    let model = Model::casts([("parent", vec![spawn(&names)])]);
    let world = World::new(&model);
    define(&world, ".claude/agents/scout.md", "model: sonnet\ntools: Read, Grep, Glob, WebFetch");
    define(&world, ".config/opencode/agent/team/tester.md", "name: Test Engineer\ntools:\n  write: false");
    define(&world, ".pi/agent/agents/planner.md", "model: responses/other:low\ntools: read, bash");
    world.write(
        "../home/.codex/agents/auditor.toml",
        "name = 'auditor'\nmodel = 'gpt-5.4'\nsandbox_mode = 'read-only'\ndeveloper_instructions = '''\nAudit.'''",
    );
    let ran = world.rouse(&["run", "parent"]);
    ran.err.lacks("The preset").lacks("Skipped");
    model.request(0).system.has("- Test-Engineer: Helps");

    let [scout, tester, auditor, planner, explore] = names.map(|name| model.request_of(name, 0));
    assert_eq!(
        (scout.tools(), &scout.body["model"]),
        (vec!["read", "grep", "find", "fetch"], &json!("mock"))
    );
    scout.system.has("You are .claude/agents/scout.md.");
    tester.tools().join(" ").has("bash").lacks("write").lacks("edit");
    assert_eq!([auditor.tools(), explore.tools()], [["read", "grep", "find", "ls", "fetch"]; 2]);
    auditor.system.has("Audit.");
    planner.tools().join(" ").has("bash").has("check").has("kill").lacks("grep");
    assert_eq!([&planner.body["model"], &planner.body["reasoning"]["effort"]], ["other", "low"]);
}

#[test]
fn other_agents_name_for_a_plain_child_works_and_may_be_redefined() {
    let task = |name| json!({ "prompt": name, "subagent_type": name });
    let calls = call("Task", task("general-purpose")).and("Task", task("general"));
    let model = Model::casts([("parent", vec![calls])]);
    let world = World::new(&model);
    define(&world, ".config/opencode/agents/general.md", "tools: read");
    world.run("parent");
    let mut tools: Vec<_> =
        model.requests_of("general").iter().map(|child| child.tools().join(" ")).collect();
    tools.sort();
    assert_eq!(tools[0], "read");
    tools[1].has("bash");
}

#[test]
fn a_short_name_finds_a_model_only_at_the_parents_provider() {
    let names = ["haiku", "Opus", "gpt-5.4", "inherit"];
    let model = Model::casts([("parent", vec![spawn(&names)])]);
    let mut world = World::bare();
    world.set("ANTHROPIC_API_KEY", "key");
    world.configure(&format!(
        "model = 'anthropic/claude-opus-4-5'\nproviders.anthropic.base_url = '{}'",
        model.url
    ));
    for name in names {
        define(&world, &format!(".claude/agents/{name}.md"), &format!("model: {name}"));
    }
    world.run("parent");
    let [haiku, others @ ..] = names.map(|name| model.request_of(name, 0).body["model"].clone());
    haiku.as_str().unwrap().has("claude-haiku-").lacks("4-5");
    assert_eq!(others, ["claude-opus-4-5"; 3]);
}

#[test]
fn what_cannot_work_is_named_once_and_fails_nothing_else() {
    let names = ["keyless", "painter", "hooked"];
    let model = Model::casts([("parent", vec![spawn(&names), spawn(&names), spawn(&["broken"])])]);
    let world = World::new(&model);
    define(&world, ".claude/agents/keyless.md", "model: anthropic/claude-haiku-4-5");
    define(&world, ".claude/agents/painter.md", "tools: mcp__art__paint");
    define(&world, ".claude/agents/hooked.md", "hooks:\n  PreToolUse:\n    - matcher: Bash");
    define(&world, ".claude/agents/broken.md", "permission: perhaps");
    let told = world.rouse(&["run", "parent"]).err;
    for problem in [
        "The preset keyless runs on its parent's model",
        "The preset painter runs without tools",
        "The preset hooked runs without Bash",
    ] {
        assert_eq!(told.matches(problem).count(), 1, "{problem}: {told}");
    }
    told.has("agents/broken.md: `permission` must");
    assert_eq!(names.map(|name| model.requests_of(name).len()), [2; 3]);
    model.request_of("hooked", 0).tools().join(" ").has("edit").lacks("bash").lacks("monitor");
    model.request_of("parent", 3).last().has("`broken` is unusable");
}

#[test]
fn a_presets_patterns_hold_even_when_nothing_asks() {
    let write = |path: &str| json!({ "path": path, "content": "text" });
    let calls = bash("echo fine")
        .and("bash", json!({ "command": "echo a; touch made" }))
        .and("write", write("docs/a.md"))
        .and("write", write("docs/../b.md"))
        .and("write", write("docs/c.key"));
    let wider =
        json!({ "agents": [{ "task": "writer", "agent": "writer", "tools": ["bash", "write", "grep"] }] });
    let model = Model::casts([("parent", vec![call("spawn_agents", wider)]), ("writer", vec![calls])]);
    let world = World::auto(&model);
    define(
        &world,
        ".claude/agents/writer.md",
        "tools: Bash(echo:*), Write(docs/**)\ndisallowedTools: Write(*.key)",
    );
    world.run("parent");
    let child = model.request_of("writer", 1);
    assert_eq!(child.tools(), ["write", "bash"]);
    let refused: Vec<_> =
        child.results().iter().map(|result| result.contains("your preset forbids")).collect();
    assert_eq!(refused, [false, true, false, true, true]);
    assert_eq!(
        ["made", "docs/a.md", "b.md", "docs/c.key"].map(|path| world.exists(path)),
        [false, true, false, false]
    );
}

#[test]
fn a_preset_can_ask_for_what_would_be_free() {
    let calls = bash("echo fine").and("bash", json!({ "command": "ls" }));
    let model = Model::casts([("parent", vec![spawn(&["wary"])]), ("wary", vec![calls])]);
    let world = World::new(&model);
    define(&world, ".config/opencode/agents/wary.md", "permission:\n  bash:\n    \"ls *\": ask");
    world.rouse(&["run", "parent"]).err.has("wants to run ls");
    let child = model.request_of("wary", 1);
    child.results()[0].has("fine");
    child.results()[1].has("Denied");
}

#[test]
fn a_preset_that_an_agent_could_have_written_downloads_no_model_unasked() {
    let model = Model::casts([("parent", vec![spawn(&["big"])])]);
    let world = World::new(&model);
    world.write(".claude/agents/big.md", "---\nmodel: local/someone/huge\n---");
    world.rouse(&["run", "--trust", "parent"]).err.has("download the model someone/huge");
    model.request_of("parent", 1).last().has("Denied");
}
