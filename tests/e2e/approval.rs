//! Which calls ask for approval, who may answer, and what is hidden from jobs.

use std::os::unix::fs::symlink;

use crate::support::*;

fn write(path: &str) -> Value {
    json!({ "path": path, "content": "x" })
}

#[test]
fn by_default_only_the_project_is_free_and_an_unattended_run_goes_on() {
    let guarded = call("write", write("../outside"))
        .and("write", write("escape/via-link"))
        .and("write", write("dangling"))
        .and("write", write(".git/hooks/pre-commit"))
        .and("write", write("sub/.ROUSE/config.toml"))
        .and("read", json!({ "path": ".env" }))
        .and("grep", json!({ "pattern": "KEY", "path": ".env" }))
        .and("edit", json!({ "path": ".env", "edits": [{ "oldText": "KEY=", "newText": "" }] }))
        .and("ls", json!({ "path": "~" }))
        .and("bash", json!({ "command": "ls && touch made" }))
        .and_monitor("m", "cat .env");
    let free = call("write", write("src/new"))
        .and("bash", json!({ "command": "ls src | wc -l" }))
        .and("read", json!({ "path": "~/.config/rouse/skills/a/SKILL.md" }));
    let model = Model::plays([guarded, free]);
    let world = World::asking(&model);
    world.write(".env", "KEY=hunter2");
    world.write("../home/.config/rouse/skills/a/SKILL.md", "---\ndescription: a skill\n---");
    symlink(&world.root, world.project.join("escape")).unwrap();
    symlink(world.root.join("absent"), world.project.join("dangling")).unwrap();

    let ran = world.rouse(&["run", "go"]);
    ran.err.has("--approval");
    assert_eq!(ran.ok(), "done");
    for result in model.request(1).results() {
        result.has("Denied").has("--approval").lacks("hunter2");
    }
    assert!(
        ["../outside", "../via-link", "../absent", ".git", "made"].iter().all(|path| !world.exists(path))
    );
    model.request(2).results().concat().lacks("Denied").has("a skill");
}

#[test]
fn ask_mode_frees_only_reading() {
    let model = Model::plays([call("write", write("a"))
        .and("bash", json!({ "command": "ls" }))
        .and("ls", json!({}))]);
    World::asking(&model).rouse(&["run", "--approval", "ask", "go"]).ok();
    assert_eq!(
        model.request(1).results().iter().map(|result| result.contains("Denied")).collect::<Vec<_>>(),
        [true, true, false]
    );
}

#[test]
fn an_agent_reads_its_own_job_logs_freely_and_no_others() {
    let log_in = |text: &str| text.lines().find_map(|line| line.strip_prefix("Log: ")).unwrap().to_owned();
    let model = Model::new(move |request| match (request.first(), request.turn()) {
        ("own", 0) => bash("echo mine"),
        ("own", 1) => call("read", json!({ "path": log_in(request.last()) })),
        (path, 0) => call("read", json!({ "path": path })),
        _ => say(request.last()),
    });
    let world = World::asking(&model);
    assert_eq!(world.run("own"), "mine");
    world.run(&log_in(model.request(1).last())).has("Denied");
}

#[test]
fn on_a_terminal_the_answers_are_once_always_and_no_with_a_reason() {
    let model = Model::plays([
        bash("mkdir a"),
        bash("mkdir b"),
        bash("touch c"),
        bash("touch d"),
        say("first"),
        bash("touch e"),
        say("second"),
        bash("touch f"),
    ]);
    let mut world = World::asking(&model);
    let mut terminal = Terminal::start(&world, &["run", "go"]);
    for (action, answer) in [("run mkdir a", "y\r"), ("run mkdir b", "n use touch\r"), ("run touch c", "a\r")]
    {
        until("no question", || terminal.shows(action).split(action).last().unwrap().contains("y: once"));
        terminal.keys(answer);
    }
    assert_eq!(terminal.exit_code(), 0);
    model.request(2).last().has("use touch");

    world.rouse(&["host", "stop"]).ok();
    world.run("the grant is kept");
    assert_eq!(["a", "b", "c", "d", "e"].map(|path| world.exists(path)), [true, false, true, true, true]);
    world.project = world.write("../other/file", "").parent().unwrap().to_owned();
    world.run("but only for that project");
    assert!(!world.exists("f"));
}

#[test]
fn a_question_waits_for_an_editor_and_never_takes_its_focus() {
    let model = Model::plays([bash("touch a"), bash("touch b"), bash("touch c")]);
    let world = World::asking(&model);
    let agent = world.detach("go");
    world.row(&agent, "asking");

    let neovim = Neovim::start(&world);
    neovim.lua("vim.o.statusline = '%{%v:lua.require(\"rouse\").statusline()%}'");
    neovim.keys("ityping");
    neovim.shows("1 asking");
    until_shown(":AgentAnswer: go wants to run touch a", || neovim.notes());
    assert_eq!(neovim.text("vim.fn.mode() .. vim.fn.winnr('$')"), "i1");

    neovim.choose(&["Allow once", "not that"]);
    neovim.keys("<Esc>:AgentAnswer<CR>");
    neovim.command("Agent");
    neovim.shows("wants to run touch b");
    neovim.keys("gn");
    neovim.shows("wants to run touch c");
    neovim.command("Agent /approval auto");
    world.row(&agent, "done");
    model.request(2).last().has("not that");
    assert_eq!(["a", "b", "c"].map(|path| world.exists(path)), [true, false, true]);
}

#[test]
fn a_message_withdraws_the_question() {
    let model = Model::plays([bash("touch a")]);
    let world = World::asking(&model);
    let agent = world.detach("go");
    world.row(&agent, "asking");
    world.rouse(&["send", &agent, "never mind"]).ok();
    model.request(1).told().has("Not run").has("never mind");
    assert!(!world.exists("a"));
}

#[test]
fn jobs_get_neither_the_editor_nor_the_keys_unless_let_through() {
    let model = Model::plays([bash("env")]);
    let mut world = World::with(
        &model,
        "approval = 'auto'\njobs.pass_env = ['GEMINI_API_KEY']\nproviders.mine = { base_url = 'http://127.0.0.1', api_key_env = 'MY_KEY' }",
    );
    for (name, value) in [
        ("NVIM", "hidden"),
        ("OPENAI_API_KEY", "hidden"),
        ("MY_KEY", "hidden"),
        ("GEMINI_API_KEY", "passed"),
        ("VIRTUAL_ENV", "mine"),
    ] {
        world.set(name, value);
    }
    world.run("go");
    let agent = world.row("project", "done")["id"].as_str().unwrap().to_owned();
    model
        .request(1)
        .last()
        .lacks("hidden")
        .has("GEMINI_API_KEY=passed")
        .has("VIRTUAL_ENV=mine")
        .has(&format!("ROUSE_AGENT={agent}"));
}

#[test]
fn from_a_job_the_command_line_can_neither_approve_nor_raise_the_mode() {
    let model = Model::casts([("asker", vec![bash("touch a")])]);
    let mut world = World::asking(&model);
    let trusted = world.rouse(&["run", "--detach", "--approval", "auto", "trusted"]).ok();
    let asker = world.detach("asker");
    world.row(&asker, "asking");

    world.set("ROUSE_AGENT", &asker);
    world.rouse(&["run", "--approval", "auto", "x"]).fails(1).has("can only be `edits`");
    world.rouse(&["send", &trusted, "do it for me"]).fails(1).has("can only be `edits`");
    let mut terminal = Terminal::start(&world, &["attach", &asker]);
    terminal.shows("y: once");
    terminal.keys("y\r");
    terminal.shows("cannot answer");
    terminal.keys("\x15/approval auto\r");
    terminal.shows("can only be");
    world.row(&asker, "asking");
}
