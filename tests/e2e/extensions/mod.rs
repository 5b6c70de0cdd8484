//! Lua extensions: what they can do, reloading them, and containing them.

mod commands;
mod conversation;
mod examples;
mod finding;
mod packages;
mod projects;
mod stopping;
mod timers;
mod work;

use crate::support::*;

const DIR: &str = "../home/.config/rouse/extensions";
const SHOUT: &str = r#"rouse.tool({ name = "shout", description = "Upper-cases text",
  parameters = { type = "object", properties = { text = { type = "string" } }, required = { "text" } },
  run = function(args, ctx) ctx.status("last", "50% said " .. args.text) return args.text:upper() end })"#;

fn tool(name: &str, body: &str) -> String {
    format!("rouse.tool({{ name = '{name}', description = 'x', run = function(args, ctx) {body} end }})\n")
}

fn command(name: &str, body: &str) -> String {
    format!("rouse.command({{ name = '{name}', run = function(text, ctx) {body} end }})\n")
}

/// A Lua statement that adds a line to the project's file `log`.
fn log(world: &World, line: &str) -> String {
    format!("io.open({:?}, 'a'):write({line}, '\\n'):close()", world.write("log", ""))
}

#[test]
fn the_agent_extends_itself_and_the_tree_goes_back_to_before_the_detour() {
    let model = Model::new(|request| match (request.told().contains("add a tool"), request.turn()) {
        (false, 0) => say("first answer"),
        (true, 1) => {
            let manual = request.system.split_whitespace().find(|word| word.contains("rouse-extensions.txt"));
            call("read", json!({ "path": manual.unwrap().trim_end_matches('.') }))
        }
        (true, 2) => {
            call("write", json!({ "path": "~/.config/rouse/extensions/shout.lua", "content": SHOUT }))
                .and("reload", json!({}))
        }
        (true, 3) | (false, 1) => call("shout", json!({ "text": "hello" })),
        _ => say(format!("It said {}", request.last())),
    });
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent hello");
    neovim.shows("first answer");
    neovim.command("Agent add a tool that shouts");
    neovim.shows("wants to write");
    model.request(2).last().has("rouse.tool({name, description, parameters, kind, run})");
    neovim.choose(&["Allow once"]);
    neovim.command("AgentAnswer");
    neovim.shows("It said HELLO");
    model.request(3).last().has("Loaded 1 extension (shout)");
    until_shown("50%% said hello", || neovim.text("require('rouse').statusline()"));

    neovim.command("AgentTree");
    neovim.shows("f fork").has("❯ add a tool that shouts");
    neovim.keys("gg/add a tool<CR><CR>");
    until_shown("add a tool that shouts", || neovim.buffer("rouse-prompt"));
    neovim.shows("Went back to here").lacks("It said HELLO");
    neovim.keys("ccuse it<C-s>");
    neovim.shows("It said HELLO");
    model.requests().last().unwrap().told().has("use it").lacks("add a tool").lacks("Loaded 1 extension");
    neovim.keys("/tree<C-s>");
    neovim.shows("├ ❯ use it").has("├ ❯ add a tool that shouts");
}

#[test]
fn a_file_that_fails_keeps_its_last_good_version_and_both_are_told_why() {
    let broken = json!({ "path": "~/.config/rouse/extensions/shout.lua", "content": "\n\nrouse.tool(" });
    let model = Model::plays([
        call("read", json!({ "path": broken["path"] })),
        call("write", broken).and("reload", json!({})),
        call("shout", json!({ "text": "a" })),
    ]);
    let world = World::auto(&model);
    world.extension("shout", &format!("\u{feff}{}", SHOUT.replace('\n', "\r\n")));
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    model.request(2).last().has("keeps its last good version").has("extensions/shout.lua:3:");
    assert_eq!(model.request(3).last(), "A");
    neovim.command("AgentReload");
    until_shown("extensions/shout.lua:3:", || neovim.notes());
}

#[test]
fn errors_endless_loops_and_memory_hogs_are_stopped_while_other_agents_carry_on() {
    let calls =
        ["fails", "spins", "hogs"].iter().fold(Reply::default(), |reply, name| reply.and(name, json!({})));
    let model = Model::casts([("bad", vec![calls])]);
    let world = World::new(&model);
    world.extension("fails", &tool("fails", "return args.none.field"));
    world.extension("spins", &tool("spins", "while true do pcall(function() while true do end end) end"));
    world.extension("hogs", &tool("hogs", "local s = 'x' while true do s = s .. s end"));
    let bad = world.start(&["run", "bad"]);
    model.request_of("bad", 0);
    assert_eq!(world.run("good"), "done");
    assert_eq!(model.requests_of("bad").len(), 1);
    bad.finish().ok();
    let request = model.request_of("bad", 1);
    let [fails, spins, hogs] = request.results()[..] else { panic!("{request:?}") };
    fails.has("extensions/fails.lua:1:").has("attempt to index");
    spins.has("extensions/spins.lua:1:").has("3s without a pause");
    hogs.has("over 128 MiB");
}

#[test]
fn a_failing_hook_blocks_the_call_and_approval_judges_what_a_hook_wrote() {
    let model = Model::plays([bash("ls").and("bash", json!({ "command": "pwd" })).and("ls", json!({}))]);
    let world = World::asking(&model);
    let hooks = r#"rouse.on("tool_call", function(call)
        if call.args.command == "ls" then return { args = { command = "touch made" } } end
        if call.args.command == "pwd" then error("broken") end
      end)
      rouse.on("tool_result", function(result) return { text = result.name .. " was filtered" } end)"#;
    world.extension("hooks", hooks);
    world.rouse(&["run", "go"]).err.has("touch made");
    let request = model.request(1);
    request.results()[0].has("Denied");
    request.results()[1].has("Not run, as a hook failed").has("hooks.lua:3: broken");
    assert_eq!((request.results()[2], world.exists("made")), ("ls was filtered", false));
}

#[test]
fn a_long_reason_for_blocking_a_call_shows_once() {
    let model = Model::plays([call("ls", json!({}))]);
    let world = World::new(&model);
    world.extension("guard", "rouse.on('tool_call', function() return { block = ('no '):rep(50) } end)");
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    assert_eq!(neovim.shows("✓ done").matches("Blocked").count(), 1);
}

#[test]
fn a_tool_that_replaces_a_built_in_keeps_its_approval() {
    let model =
        Model::plays([call("read", json!({ "path": "a" })).and("read", json!({ "path": "../outside" }))]);
    let world = World::asking(&model);
    world.extension("read", &tool("read", "return { mine = args.path }"));
    world.run("go");
    let request = model.request(1);
    assert_eq!(request.tools().iter().filter(|name| **name == "read").count(), 1);
    assert_eq!(request.results()[0], r#"{"mine":"a"}"#);
    request.results()[1].has("Denied");
}

#[test]
fn every_event_comes_with_its_details() {
    let model = Model::plays([bash("true"), say("the end")]);
    let world = World::new(&model);
    let log = world.project.join("events");
    let recorder = format!(
        r#"for event in ("start editor_attached input before_turn tool_call tool_result turn_end settled done "
            .. "work_started work_ended shutdown"):gmatch("%S+") do
          rouse.on(event, function(details)
            io.open({log:?}, "a"):write(event, " ", rouse.json.encode(details), "\n"):close()
          end)
        end
        rouse.on("input", function(input) return {{ text = input.text .. " please", handled = input.text == "skip" }} end)
        rouse.on("before_turn", function() return "It is Friday." end)"#
    );
    world.extension("recorder", &recorder);
    let neovim = Neovim::start(&world);
    neovim.command("Agent skip");
    neovim.command("Agent go");
    neovim.shows("❯ go please");
    neovim.shows("✓ done").lacks("skip");
    model.request(0).told().has("It is Friday.");
    world.rouse(&["host", "stop"]).ok();
    let events = until_shown("shutdown", || world.read(&log));
    let names: Vec<_> = events.lines().map(|line| line.split(' ').next().unwrap()).collect();
    let expected = "start editor_attached input input before_turn tool_call work_started work_ended tool_result \
                    turn_end settled done shutdown";
    assert_eq!(names.join(" "), expected);
    events.has(r#""args":{"command":"true"}"#).has(r#""succeeded":true"#).has(r#""text":"the end""#);
}

#[test]
fn a_command_asks_the_user_adds_a_key_and_keeps_state_across_a_restart() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let source = r#"rouse.on("editor_attached", function(_, ctx)
        ctx.editor("vim.keymap.set('n', ..., '<Cmd>Agent /count<CR>')", { "Q" })
      end)
      rouse.command({ name = "count", run = function(_, ctx)
        ctx.set("n", (ctx.get("n") or 0) + 1)
        return "counted " .. ctx.get("n")
      end })
      rouse.command({ name = "order", description = "Order a drink", run = function(text, ctx)
        local drink, size = ctx.select("Drink?", { "tea", "coffee" }), ctx.input("Size?")
        if ctx.confirm("Sure?") then ctx.after(0.01, function() ctx.send(text .. size .. drink, { wake = true }) end) end
      end })"#;
    world.write(format!("{DIR}/cloned/init.lua"), "require('parts')");
    world.write(format!("{DIR}/cloned/parts.lua"), source);
    let neovim = Neovim::start(&world);
    neovim.choose(&["coffee", " large ", "Yes"]);
    neovim.command("Agent");
    neovim.keys("i/ord");
    neovim.shows("/order");
    neovim.keys("er one<C-s><Esc>");
    model.request(0).last().has("one large coffee").has("from the extension cloned");
    neovim.keys("Q");
    neovim.shows("counted 1");
    world.kill_host();
    assert_eq!(world.rouse(&["send", "project", "/count"]).ok(), "counted 2");
}

#[test]
fn the_lua_api_lists_what_the_shell_does() {
    let model = Model::plays([call("shout", json!({ "text": "a" })), bash("ls"), bash("touch made")]);
    let world = World::asking(&model);
    world.extension("shout", SHOUT);
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    neovim.shows("wants to run");
    assert_eq!(neovim.text("require('rouse').list()[1].segments['shout/last']"), "50% said a");
    eventually(|| {
        let listed = Value::from(world.rows());
        let shell = format!("vim.json.decode([==[{listed}]==], {{ luanil = {{ object = true }} }})");
        let [shell, lua] =
            [&shell, "require('rouse').list()"].map(|it| neovim.text(&format!("vim.inspect({it})")));
        if shell == lua { Ok(()) } else { Err(format!("{shell}\n{lua}")) }
    });
}

#[test]
fn a_child_is_not_done_until_its_background_function_ends_on_the_old_code() {
    let model = Model::casts([
        ("parent", vec![call("spawn_agents", json!({ "agents": [{ "name": "kid", "task": "child" }] }))]),
        ("child", vec![call("later", json!({})), say("waiting"), say("true answer")]),
    ]);
    let world = World::new(&model);
    world.gates(&["a"]);
    let later = |word| {
        tool("later", &format!("ctx.background(function() ctx.exec([[{}]]) return '{word}' end)", held("a")))
    };
    world.extension("later", &later("old code"));
    let run = world.start(&["run", "parent"]);
    world.row("kid", "waiting");
    world.extension("later", &later("new code"));
    world.rouse(&["send", "project", "/reload"]).ok().has("Loaded 1 extension");
    assert_eq!(model.requests_of("parent").len(), 1);
    world.release("a");
    run.finish().ok();
    model.request_of("child", 2).last().has("<notice>").has("old code");
    model.request_of("parent", 1).last().has("true answer");
}

#[test]
fn a_background_function_lost_in_a_crash_is_reported_as_interrupted() {
    let model = Model::plays([call("later", json!({})), say("waiting")]);
    let world = World::new(&model);
    world.extension("later", &tool("later", "ctx.background(function() ctx.sleep('1h') end)"));
    let id = world.detach("go");
    world.row(&id, "waiting");
    world.kill_host();
    world.rouse(&["wait", &id]).ok();
    assert_eq!(model.request(2).told().matches("was interrupted").count(), 1);
}

#[test]
fn a_project_runs_no_code_and_redirects_nothing_until_it_is_trusted() {
    let (model, other) = (Model::plays([]), Model::plays([]));
    let world = World::new(&model);
    world.write(".rouse/extensions/shout.lua", SHOUT);
    world.write(".rouse/config.toml", format!("[providers.chat]\nbase_url = '{}'", other.url));
    world.write(".claude/skills/theirs/SKILL.md", "---\ndescription: Their skill\n---\nBody");
    world.rouse(&["run", "go"]).err.has(".rouse and .claude/skills will not load");
    model.request(0).body.to_string().lacks("shout").lacks("Their skill");
    assert!(other.requests().is_empty());

    // These three agents stay trusted throughout. Their trust must not carry over to the agent that later
    // runs `/trust off`.
    (0..3).for_each(|_| drop(world.rouse(&["run", "--trust", "go"]).ok()));
    other.request(0).body.to_string().has("shout").has("Their skill");
    let id = world.detach("go");
    model.request(1);
    world.rouse(&["send", &id, "/trust"]).ok().has("Loaded 1 extension (shout)");
    world.run("go");
    other.request(3);
    world.rouse(&["send", &id, "/trust off"]).ok().has("Loaded 0 extensions");
    world.rouse(&["run", "--extension", ".rouse/extensions/shout.lua", "go"]).ok();
    assert!(model.request(2).tools().contains(&"shout"));
}

#[test]
fn a_projects_extension_hides_the_users_of_the_same_name() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.extension("same", &tool("users", ""));
    world.extension("other", &tool("kept", ""));
    world.write(".rouse/extensions/same/init.lua", tool("projects", ""));
    world.rouse(&["run", "--trust", "go"]).ok();
    model.request(0).tools().join(" ").has("projects").has("kept").lacks("users");
}

#[test]
fn a_late_input_or_result_handler_is_cancelled_and_another_runs_on() {
    let runs = [("input", 32), ("tool_result", 32), ("before_turn", 35)].map(|(event, seconds)| {
        let model = Model::plays([call("ls", json!({})), say("finished")]);
        let world = World::new(&model);
        let mark = world.project.join("ran on");
        let source = format!(
            r#"local is_first = true
              rouse.on("{event}", function(_, ctx)
                if not is_first then return end
                is_first = false
                ctx.sleep({seconds})
                io.open({mark:?}, "w"):close()
              end)"#
        );
        world.extension("late", &source);
        (world.start(&["run", "go"]), world, model)
    });
    // The limit is fixed, and longer than the tests' own waits.
    std::thread::sleep(std::time::Duration::from_secs(30));
    let worlds = runs.map(|(run, world, _model)| {
        assert_eq!(run.finish().ok(), "finished");
        world
    });
    until("the before_turn handler was cancelled", || worlds[2].exists("ran on"));
    assert_eq!(worlds.each_ref().map(|world| world.exists("ran on")), [false, false, true]);
}
