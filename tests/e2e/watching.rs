//! Following children from Neovim: the delegation block, the counts, the panel and the picker.

use crate::support::*;

/// A parent with one child that is done, one that failed, and one that waits for the gate `a`.
fn family() -> (Model, World, Neovim) {
    let specs = json!([
        { "name": "reader", "task": "read 日本語 notes\nand more" },
        { "name": "broken", "task": "fail" },
        { "name": "builder", "task": "build it" },
    ]);
    let model = Model::casts([
        (
            "parent",
            vec![
                call("spawn_agents", json!({ "agents": [{ "name": "early", "task": "earlier" }] })),
                call("spawn_agents", json!({ "agents": specs })),
            ],
        ),
        ("earlier", vec![say("early answer")]),
        (
            "read",
            vec![call("read", json!({ "path": "notes" })).thinking("musing"), say("reader's **answer**")],
        ),
        ("fail", vec![refuse(400, json!({ "message": "no good" }))]),
        (
            "build",
            vec![monitor("make", format!("echo compiling; {}", held("a"))), say("under way"), say("built")],
        ),
    ]);
    let world = World::new(&model);
    world.gates(&["a"]);
    world.write("notes", (1..=30).map(|n| format!("note {n}\n")).collect::<String>());
    let neovim = Neovim::start(&world);
    neovim.command("Agent parent");
    for (name, state) in [("reader", "done"), ("broken", "failed"), ("builder", "waiting")] {
        world.row(name, state);
    }
    neovim.shows("◐ builder");
    (model, world, neovim)
}

#[test]
fn a_delegation_is_a_live_block_with_counts_and_then_totals() {
    let (_model, world, neovim) = family();
    let screen = neovim.shows("1 job · 1 agent working · 3 idle");
    screen
        .has("● spawn_agents 3 agents")
        .has("✓ reader")
        .has("1 tool")
        .has("read 日本語 notes")
        .lacks("and more");
    screen.has("✗ broken").has("↳ HTTP 400: no good").has("↳ waiting for echo").has("<M-a> opens the panel");
    assert_eq!(neovim.text("require('rouse').statusline()"), "1 job · 2 agents working · 3 idle");
    assert_eq!(neovim.text("#require('rouse').list()"), "6");

    world.release("a");
    neovim
        .shows("2 tools · 5k tokens · $0.00")
        .has("▸ Answer of builder")
        .lacks("opens the panel")
        .lacks("reader's");
    neovim.keys(":Agent<CR><C-w>k?Answer of reader<CR>zo");
    neovim.shows("reader's answer");
}

#[test]
fn the_panel_has_a_timeline_for_every_child() {
    let (_model, world, neovim) = family();
    neovim.keys(":Agent<CR><M-a>");
    let screen = neovim.shows("reader's");
    screen.has("1 ✓ early  2 ✓ reader  3 ✗ broken  4 ◐ builder").has("❯ read 日本語 notes");
    screen.has("note 10").has("20 more lines").has("2k tokens").lacks("note 11").lacks("Thinking");
    neovim.keys("<Right>");
    neovim.shows("✗ HTTP 400: no good");
    neovim.keys("4");
    neovim.shows("under way");
    world.release("a");
    neovim.shows("4 ✓ builder").has("built");

    neovim.command("set columns=36 | doautocmd VimResized | doautocmd WinResized");
    neovim.shows(" 1 ✓  2 ✓  3 ✗  4 ✓ builder");
    neovim.keys("[");
    neovim.shows("early answer");
    neovim.keys("<Esc>");
    neovim.until("vim.bo.filetype == 'rouse-prompt'");
    neovim.command("set columns=80 | tabnew | AgentPanel");
    neovim.notes().has("no child agents");
    assert_eq!(neovim.text("vim.fn.winnr('$')"), "1");
}

#[test]
fn the_picker_is_a_tree_from_which_work_is_seen_steered_opened_and_killed() {
    let (model, mut world, neovim) = family();
    world.project = world.write("../elsewhere/file", "").parent().unwrap().to_owned();
    world.run("newer, but in another project");

    neovim.choose(&["make", "Snapshot"]);
    neovim.command("AgentList");
    neovim.shows("From a shell: rouse attach j").has("Screen:").has("compiling");
    let menu = neovim.menus();
    let rows: Vec<&str> =
        menu.lines().skip(1).take(7).map(|row| row.trim_start().split("  ").next().unwrap()).collect();
    assert_eq!(
        rows,
        [
            "● parent",
            "├ ✓ early",
            "├ ✓ reader",
            "├ ✗ broken",
            "└ ◐ builder",
            "└ ● make",
            "✓ newer-but-another"
        ]
    );
    menu.has("waiting").has("s  build it");

    neovim.choose(&["builder", "Steer", "use clang"]);
    neovim.keys("q:AgentList<CR>");
    assert_eq!(model.request_of("build", 2).last(), "use clang");
    neovim.choose(&["reader", "Open as chat"]);
    neovim.command("AgentList");
    neovim.shows("✓ reader done");
    neovim.shows("reader's").has("‹ <BS> goes back to parent");
    neovim.keys("<BS>");
    neovim.shows("❯ parent");
    neovim.choose(&["builder", "Kill"]);
    neovim.command("AgentList");
    world.row("make", "killed");
    model
        .request_of("parent", 2)
        .last()
        .has("### [builder] aborted")
        .has("> use clang")
        .has("The user killed it");

    neovim.choose(&["1 finished command", "make", "Snapshot"]);
    neovim.command("AgentList");
    neovim.shows("was killed");
}

#[test]
fn a_childs_question_is_shown_by_name_in_its_parents_chat() {
    let model = Model::casts([
        ("parent", vec![call("background_agent", json!({ "name": "kid", "task": "child" }))]),
        ("child", vec![call("write", json!({ "path": ".env", "content": "A=1\n" }))]),
    ]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent parent");
    neovim.shows("? kid wants to write .env").has("+A=1").has("1 asking");
    neovim.keys(":Agent<CR>gy");
    world.row("kid", "done");
    assert_eq!(world.read(".env"), "A=1\n");
}

#[test]
fn a_childs_question_is_answered_in_the_panel() {
    let model = Model::casts([
        ("lead", vec![call("spawn_agents", json!({ "agents": [{ "task": "child", "name": "kid" }] }))]),
        ("child", vec![bash("touch made")]),
    ]);
    let world = World::asking(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent lead");
    neovim.shows("kid wants to");
    neovim.command("AgentPanel");
    neovim.until("vim.api.nvim_win_get_config(0).relative ~= '' and vim.fn.search('kid wants to', 'nw') > 0");
    neovim.command("edit");
    neovim.until("vim.fn.search('kid wants to', 'nw') > 0");
    neovim.keys("gy");
    until("the command has not run", || world.exists("made"));
    neovim.keys("q");
    neovim.until("vim.api.nvim_win_get_config(0).relative == ''");
    for view in ["AgentPanel", "AgentTree"] {
        neovim.command(view);
        neovim.until("vim.api.nvim_win_get_config(0).relative ~= ''");
        neovim.command("wincmd T");
        neovim.until("vim.fn.tabpagenr('$') == 1");
    }
}

#[test]
fn ls_lists_each_agent_and_job_once_under_its_owner() {
    let (_model, world, _neovim) = family();
    world.row("make", "running");
    world.until_snapshot(
        || world.rouse(&["ls", "--all"]).ok(),
        "
        ID       NAME       STATE    AGE  PROJECT  TASK
        [agent]  parent     working  [time]  project  parent
        [agent]    early    done  [time]           earlier
        [agent]    reader   done  [time]           read 日本語 notes
        [agent]    broken   failed  [time]           fail
        [agent]    builder  waiting  [time]           build it
        [job]      make   running  [time]           echo compiling; await-gate a
        ",
    );
    world.rouse(&["ls"]).ok().has("parent").has("builder").has("make").lacks("reader");
    world.release("a");
    world.rouse(&["wait", "project"]).ok();
}
