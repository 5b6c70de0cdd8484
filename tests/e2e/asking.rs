//! How an agent keeps the user informed: its checklist, its own questions, and notifications.

use crate::support::*;

fn ask() -> Reply {
    call("ask_user", json!({ "question": "Which database?", "options": ["SQLite", "Postgres"] }))
}

fn todo(statuses: [&str; 2]) -> Reply {
    let items = [
        json!({ "text": "Test it", "status": statuses[0] }),
        json!({ "text": "Fix 100%", "status": statuses[1] }),
    ];
    call("todo", json!({ "items": items }))
}

#[test]
fn the_checklist_shows_in_the_chat_the_picker_and_the_statusline_until_it_is_done() {
    let gate = Gate::default();
    let model =
        Model::plays([todo(["done", "active"]), say("busy").pause(&gate, ""), todo(["done", "done"])]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    neovim.shows("▶ Fix 100%").has("✓ Test it").has("working · todo 1/2");
    neovim.until("require('rouse').statusline():find('todo 1/2')");
    neovim.command("AgentList");
    until_shown("[todo 1/2 Fix 100%] go", || neovim.menus());
    gate.open();
    neovim.command("Agent on");
    neovim.shows("✓ done").lacks("▶ Fix").lacks("todo 2/2");
}

#[test]
fn the_checklist_survives_a_restart_and_a_compaction() {
    let model = Model::new(|request| match request.last() {
        "go" => call(
            "TodoWrite",
            json!({ "todos": [{ "content": "Test it", "status": "in_progress", "activeForm": "…" }] }),
        ),
        _ => say("noted"),
    });
    let world = World::new(&model);
    world.run("go");
    world.rouse(&["host", "stop"]).ok();
    for text in ["more", "/compact", "last"] {
        world.rouse(&["send", "project", text]).ok();
        world.row("project", "done");
    }
    model.request_of("The conversation so far", 0).first().has("checklist:\n- [active] Test it");
}

#[test]
fn a_key_or_any_message_answers_the_model_and_typed_text_stays() {
    let model = Model::plays([ask(), ask(), say("first"), ask()]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    neovim.keys("igo<C-s>half a thought");
    neovim.shows("<C-g>2 Postgres").has("asks: Which database?");
    neovim.keys("<C-g>2, and on");
    assert_eq!(model.request(1).last(), "The user answered: Postgres");
    neovim.shows("half a thought, and on");
    until_shown("The user answered: Postgres", || neovim.buffer("rouse"));
    neovim.until(
        "vim.tbl_get(require('rouse').list()[1], 'tools') == 2 and require('rouse').list()[1].questions[1]",
    );
    neovim.keys("<M-CR>");
    let answered = model.request(2);
    answered.told().has("with the message that follows");
    assert_eq!(answered.last(), "half a thought, and on");

    neovim.shows("✓ done");
    neovim.command("Agent again");
    world.row("project", "asking");
    neovim.shows("Or send a message");
    neovim.choose(&["Something else", "DuckDB"]);
    neovim.command("AgentAnswer");
    assert_eq!(model.request(4).last(), "The user answered: DuckDB");
}

#[test]
fn an_approval_is_answered_from_insert_mode() {
    let model = Model::plays([bash("touch made")]);
    let world = World::asking(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    neovim.keys("igo<C-s>gy is text");
    neovim.shows("<C-g>y once");
    assert!(!world.exists("made"));
    neovim.keys("<C-g>y here");
    neovim.shows("✓ done").has("gy is text here");
    assert!(world.exists("made"));
}

#[test]
fn a_terminal_answers_the_model_and_with_nobody_to_ask_it_is_told_so() {
    let borrowed = json!({ "questions": [{ "question": "Which?", "options": [{ "label": "Mine", "description": "best" }] }] });
    let model = Model::plays([ask(), say("assumed"), call("AskUserQuestion", borrowed)]);
    let world = World::new(&model);
    world.run("alone");
    model.request(1).last().has("Nobody is there to ask");
    let mut terminal = Terminal::start(&world, &["run", "go"]);
    terminal.shows("your own answer").has("1. Mine: best");
    terminal.keys("n is enough\r");
    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(model.request(3).last(), "The user answered: n is enough");
}

#[test]
fn commands_and_mentions_work_in_an_attached_terminal_while_the_model_asks() {
    let gate = Gate::default();
    let question = json!({ "question": "Which database?" });
    let model = Model::plays([say("hm").pause(&gate, "").and("ask_user", question), ask()]);
    let world = World::new(&model);
    world.write("notes", "use the small one");
    let id = world.detach("go");
    let mut terminal = Terminal::start(&world, &["attach", &id]);
    terminal.shows("hm");
    gate.open();
    terminal.shows("asks: Which database?");
    terminal.keys("/name chooser\r/name\r");
    terminal.shows("Name: chooser");
    world.row(&id, "asking");
    terminal.keys("see @notes\r");
    model.request(1).told().has("use the small one").lacks("chooser");
    terminal.shows("2. Postgres");
    terminal.keys("2\r");
    assert_eq!(model.request(2).last(), "The user answered: Postgres");
}

#[test]
fn an_extensions_own_todo_is_called_as_before() {
    let model = Model::plays([call("todo", json!({ "action": "list" }))]);
    let world = World::new(&model);
    let parameters = r#"{ type = "object", properties = { action = { type = "string" } } }"#;
    let tool = format!(r#"name = "todo", description = "Mine.", kind = "read", parameters = {parameters}"#);
    world
        .extension("mine", &format!("rouse.tool({{ {tool}, run = function(args) return args.action end }})"));
    world.run("go");
    assert_eq!(model.request(1).last(), "list");
}

#[test]
fn notify_command_tells_of_agents_that_nobody_attends() {
    let refusal = refuse(400, json!({ "error": { "message": "no luck" } }));
    let model = Model::casts([("ask", vec![bash("touch made")]), ("fail", vec![refusal])]);
    let settings = r#"approval = 'edits'
        notify_command = 'echo "$1|$2" >> "$HOME/told"'"#;
    let world = World::with(&model, settings);
    world.write("../home/told", "");
    let neovim = Neovim::start(&world);
    neovim.command("Agent watched");
    neovim.shows("✓ done");
    for (prompt, told) in [
        ("$(id) `id`", "id-id|Done: $(id) `id`"),
        ("ask", "ask|The agent wants to run"),
        ("fail", "fail|Failed: "),
    ] {
        world.detach(prompt);
        until_shown(&format!("rouse: {told}"), || world.read("../home/told"));
    }
    assert_eq!(world.read("../home/told").lines().count(), 3);
}

#[test]
fn the_terminal_is_notified_only_while_neovim_has_no_focus() {
    let model = Model::plays([say("one"), say("two")]);
    let world = World::new(&model);
    // This Neovim's `:terminal` is the terminal of the Neovim under test.
    let outer = Neovim::start(&world);
    outer.lua(&format!(
        r#"_G.sequences = ''
        vim.api.nvim_create_autocmd('TermRequest', {{ callback = function(event) sequences = sequences .. event.data.sequence end }})
        _G.inner = vim.fn.jobstart({{ 'nvim', '--clean', '--cmd', 'set rtp^={REPOSITORY}',
          '--cmd', "let g:rouse = {{'binary': '{ROUSE}'}}", '-c', 'Agent seen' }}, {{ term = true }})"#
    ));
    outer.shows("✓ done");
    outer.lua(r"vim.fn.chansend(inner, '\27[O:Agent unseen\r')");
    until_shown("]9;rouse: seen done", || outer.text("sequences"));
    outer.shows("two");
    assert_eq!(outer.text("sequences").matches("]9;").count(), 1);
    outer.lua(r"vim.fn.chansend(inner, ':qa!\r') vim.fn.jobwait({ inner }, 10000)");
}
