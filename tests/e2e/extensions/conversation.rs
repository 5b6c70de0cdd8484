//! Reading a conversation, changing its settings, and changing what its model is sent.

use super::{command, tool};
use crate::support::*;

fn json_of(world: &World, agent: &str, command: &str) -> Value {
    serde_json::from_str(&world.rouse(&["send", agent, command]).ok()).unwrap()
}

#[test]
fn messages_and_usage_are_read_and_a_request_of_its_own_is_counted() {
    let model = Model::plays([call("ls", json!({ "path": "." })), say("Empty."), say("an aside")]);
    let world = World::new(&model);
    let aside = "return { ctx.complete('question', { system = 'Be brief.', model = 'messages/other' }) }";
    let commands = [("messages", "return ctx.messages()"), ("usage", "return ctx.usage()"), ("aside", aside)];
    world.extension("reader", &commands.map(|(name, body)| command(name, body)).concat());
    let id = world.detach("look");
    world.row(&id, "done");
    let messages = json_of(&world, &id, "/messages");
    let roles: Vec<_> = messages.as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant"]);
    assert_eq!([&messages[0]["text"], &messages[2]["name"], &messages[3]["text"]], ["look", "ls", "Empty."]);
    assert_eq!(messages[2]["args"], json!({ "path": "." }));

    let before = json_of(&world, &id, "/usage");
    assert_eq!([&before["context_tokens"], &before["context_window"]], [1010, 100_000]);
    assert_eq!(json_of(&world, &id, "/aside"), json!(["an aside"]));
    let request = model.request(2);
    assert_eq!(
        (request.api, &*request.system, request.told(), request.tools().len()),
        (Api::Messages, "Be brief.", "question".into(), 0)
    );
    world.kill_host();
    let after = json_of(&world, &id, "/usage");
    assert_eq!(after["output"].as_u64().unwrap() * 2, before["output"].as_u64().unwrap() * 3);
    assert_eq!(after["context_tokens"], 1010);
}

#[test]
fn neither_a_request_of_its_own_nor_a_new_conversation_gets_round_the_budget() {
    let model = Model::plays([call("chatter", json!({}))]);
    let world = World::with(&model, "budget.requests = 3");
    world.extension("chatter", &tool("chatter", "while true do ctx.complete('again') end"));
    world.rouse(&["run", "go"]).fails(1).has("budget.requests is 3");
    assert_eq!(model.requests().len(), 3);

    world.extension("chatter", "rouse.on('done', function(_, ctx) ctx.new_conversation('again') end)");
    world.run("go");
    until("none asks", || world.rows().iter().any(|row| row["state"] == "asking"));
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn a_new_conversation_from_a_worktree_goes_on_with_its_files_and_apart_from_the_users() {
    let model = Model::casts([
        ("first", vec![bash("echo one > made")]),
        ("second", vec![bash("echo two >> made; cat made")]),
    ]);
    let world = changes::repository(World::new(&model));
    world.extension("next", &command("next", "ctx.new_conversation(text)"));
    world.rouse(&["run", "--worktree", "first"]).ok();
    world.rouse(&["send", "first", "/next second"]).ok();
    model.request_of("second", 1).last().has("one\ntwo");
    assert!(!world.exists("made"));
}

#[test]
fn a_run_and_a_terminal_follow_to_a_new_conversation_which_keeps_the_limit_on_tools() {
    let model = Model::new(|request| say(format!("Answer to {}", request.last().lines().next().unwrap())));
    let world = World::new(&model);
    world.extension("narrow", &command("only", "ctx.configure({ tools = { 'read' } })"));
    world.extension("next", &command("next", "ctx.new_conversation(text)"));
    world.run("first");
    let resume = |text| world.rouse(&["run", "--resume", "first", text]).ok();
    resume("/only");
    assert_eq!(resume("/next second"), "Answer to second");
    assert_eq!(model.request(1).tools(), ["read"]);
    assert_eq!(resume("again"), "Answer to again");

    let mut terminal = Terminal::start(&world, &["attach", "first"]);
    terminal.shows("Answer to again");
    terminal.keys("/next third\r");
    terminal.shows("Answer to third");
    terminal.keys("more\r");
    model.request_of("third", 1).last().has("more");
}

#[test]
fn the_json_of_a_run_starts_again_for_a_new_conversation() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.extension("next", &command("next", "ctx.new_conversation(text)"));
    let events = json_lines(&world.rouse(&["run", "--json", "/next second"]).ok());
    let ids = |kind: &str| Vec::from_iter(events.iter().filter(|it| it["type"] == kind).map(|it| &it["id"]));
    let second = &world.row("second", "done")["id"];
    assert!(matches!(ids("start")[..], [first, next] if first != second && next == second), "{events:?}");
    assert_eq!(ids("done"), [second]);
}

#[test]
fn the_agents_name_is_the_one_that_lists_show() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.extension("who", &command("who", "return ctx.agent.name"));
    let id = world.detach("fix the parser");
    let send = |text| world.rouse(&["send", &id, text]).ok();
    assert_eq!(send("/who"), "fix-parser");
    send("/name other");
    assert_eq!(send("/who"), "other");
}

#[test]
fn the_tools_that_an_extension_chooses_hold_for_as_long_as_it_is_there() {
    let model = Model::plays([bash("touch made")]);
    let world = World::new(&model);
    let only = "ctx.configure({ tools = { 'read', 'ls' }, thinking = 'low' }) return ctx.settings()";
    let lift = command("all", "ctx.configure({ tools = ctx.settings().all_tools })");
    world.extension("narrow", &(command("only", only) + &lift));
    let id = world.detach("/name chooser").lines().next().unwrap().to_owned();
    let settings = json_of(&world, &id, "/only");
    assert_eq!([&settings["tools"], &settings["thinking"]], [&json!(["read", "ls"]), &json!("low")]);
    let tools_after = |text: &str| {
        world.rouse(&["send", &id, text]).ok();
        world.rouse(&["run", "--resume", &id, "go"]).ok();
        model.requests().last().unwrap().tools().join(" ")
    };
    world.kill_host();
    assert_eq!(tools_after("/reload"), "read ls");
    model.request(1).last().has("You have no tool named `bash`");
    tools_after("/all").has("bash");
    assert_eq!(tools_after("/only"), "read ls");
    std::fs::remove_file(world.project.join(super::DIR).join("narrow.lua")).unwrap();
    tools_after("/reload").has("bash");
}

#[test]
fn a_tool_that_stops_the_turn_keeps_its_result() {
    let model =
        Model::new(|request| if request.turn() == 0 { call("halt", json!({})) } else { say("on again") });
    let world = World::new(&model);
    world.extension("halt", &tool("halt", "ctx.stop() return 'halted'"));
    world.rouse(&["run", "go"]).fails(1).has("stopped by the extension halt");

    let neovim = Neovim::start(&world);
    neovim.command("AgentNew go");
    neovim.shows("paused");
    neovim.command("Agent more");
    model.request(2).told().has("halted");
}

#[test]
fn an_addition_to_the_system_prompt_is_the_same_in_each_request_until_it_changes() {
    let model = Model::plays([call("ls", json!({}))]);
    let world = World::new(&model);
    let source = "rouse.on('system_prompt', function(_, ctx) return ctx.get('rule') or 'Use tabs.' end)";
    world.extension("rules", &(command("rule", "ctx.set('rule', text)") + source));
    world.run("go");
    world.kill_host();
    for text in ["again", "/rule Use spaces.", "again"] {
        world.rouse(&["run", "--continue", text]).ok();
    }
    let systems: Vec<_> = model.requests().into_iter().map(|request| request.system).collect();
    let base = systems[0].strip_suffix("\n\nUse tabs.").unwrap();
    assert_eq!(systems, ["tabs", "tabs", "tabs", "spaces"].map(|word| format!("{base}\n\nUse {word}.")));
}

#[test]
fn any_edit_of_the_messages_gives_a_request_that_providers_accept() {
    let source = r#"rouse.on("before_request", function(request, ctx)
        local messages = request.messages
        if #messages > 1 then
          load(ctx.env("EDIT"), "edit", "t", { m = messages, insert = table.insert, remove = table.remove })()
          return { messages = messages }
        end
      end)"#;
    let unchanged = "go | looking | one | two";
    let cases = [
        ("", unchanged),
        (
            "m[1].text = 'went'; m[2].text = 'x'; m[3].text = 'uno'; m[4].text = ''",
            "went | looking | uno | [Left out.]",
        ),
        ("remove(m, 3)", "go | looking | [Left out.] | two"),
        ("remove(m, 2)", "go"),
        ("remove(m, 1)", "[Left out.] | looking | one | two"),
        ("insert(m, 3, { text = 'note' })", "go | looking | one | two | note"),
        ("m[1].id = 999", unchanged),
        ("for i = 1, 4 do m[i] = nil end", unchanged),
        ("m[1] = 'text'", unchanged),
    ];
    for api in Api::ALL {
        let both = Reply { text: "looking".into(), ..call("echo", json!({ "word": "one" })) };
        let both = both.and("echo", json!({ "word": "two" })).thinking("hmm");
        let model = Model::plays(cases.map(|_| [both.clone(), say("done")]).concat());
        let mut world = World::on(api, &model, "");
        world.extension("editor", &(tool("echo", "return args.word") + source));
        for (edit, expected) in cases {
            world.set("EDIT", &format!("{edit};"));
            let warnings = world.rouse(&["run", "go"]).err;
            let sent: Vec<_> =
                model.requests().pop().unwrap().messages.into_iter().map(|it| it.text).collect();
            assert_eq!(sent.join(" | "), expected, "{api}: {edit}");
            let is_refused = expected == unchanged && !edit.is_empty();
            assert_eq!(
                warnings.contains("without the changes of extension editor"),
                is_refused,
                "{warnings}"
            );
        }
    }
}

#[test]
fn an_extension_compacts_and_writes_the_summary() {
    let model = Model::plays([say("first"), say("second")]);
    let world = World::new(&model);
    let source = r#"rouse.on("compaction", function(older) return ("%s, for %s"):format(older.messages[1].text, older.focus) end)"#;
    world.extension("brief", &(command("shrink", "ctx.compact(text)") + source));
    world.run("one");
    for text in ["two", "/shrink speed", "three"] {
        world.rouse(&["run", "--continue", text]).ok();
    }
    model.request(2).first().has("<summary>\none, for speed\n").has("You have no work running.");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_title_or_a_summary_that_fails_costs_only_itself() {
    let model = Model::plays([call("odd", json!({ "word": "plain" }))]);
    let world = World::new(&model);
    let source = "rouse.tool({ name = 'odd', description = 'x', run = function() return 'result' end,
        title = function() error('no title') end, summary = function(result) return 'a ' .. result end })";
    world.extension("odd", source);
    world.rouse(&["run", "go"]).err.has("odd.lua:2: no title").has("odd plain").has("a result");
    assert_eq!(model.request(1).last(), "result");
    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    neovim.shows("odd plain · a result");
}
