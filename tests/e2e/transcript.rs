//! What the transcript shows of running and finished work, and the keys that act on it.

use crate::support::*;

const TRANSCRIPT: &str = "vim.fn.bufwinid('rouse://*/chat')";

fn chat_with(world: &World, message: &str) -> Neovim {
    let neovim = Neovim::start(world);
    neovim.command(&format!("Agent {message}"));
    neovim
}

fn numbered(count: usize) -> String {
    (1..=count).map(|n| format!("line {n}\n")).collect()
}

#[test]
fn a_command_shows_its_last_lines_and_nothing_that_is_meant_for_the_model() {
    let script = format!("seq 101 120; {}; echo later; {}; echo last", held("a"), held("b"));
    let model = Model::plays([
        bash("sh script").and("read", json!({ "path": "script" })),
        say("under way"),
        say("over"),
    ]);
    let world = World::with(&model, "approval = 'auto'\njobs.inline = '0.2s'");
    world.write("script", script);
    world.gates(&["a", "b"]);
    let neovim = chat_with(&world, "go");
    neovim.shows("under way");
    neovim.shows("│ 120").has("│ 116").lacks("│ 115").has("s in the background").has("✓ read").lacks("── ");
    world.release("a");
    neovim.shows("│ later").lacks("│ 116");
    world.release("b");
    neovim.shows("✓ done").lacks("│ later");

    neovim.keys(":Agent<CR><C-w>kzR");
    neovim.shows("│ last").has("│ 101").has("│ seq 101").lacks("poll").lacks("Log:");
    assert_eq!(neovim.buffer("rouse").matches("── ").count(), 1);
}

#[test]
fn a_turn_ends_with_what_it_changed_and_the_last_one_with_the_key_that_reviews_it() {
    let model = Model::plays([
        edit("a", "one", "uno"),
        edit("a", "uno", "eins"),
        bash("printf 'x\\ny\\n' > b; printf '\\0' > binary; rm c"),
        edit("d", "same", "other"),
        edit("d", "other", "same"),
        say("first answer"),
        say("second answer"),
    ]);
    let world = World::auto(&model);
    for (name, text) in [("a", "one\ntwo\n"), ("c", "1\n2\n3\n"), ("d", "same\n")] {
        world.write(name, text);
    }
    let neovim = chat_with(&world, "go");
    let ends = || {
        let text = neovim.buffer("rouse");
        text.lines().filter(|line| line.starts_with("──")).collect::<Vec<_>>().join("\n")
    };
    world.until_snapshot(ends, "── 4 files +3 -4 · [time] · $0.00 · gd reviews");
    neovim.keys(":Agent<CR>gd");
    neovim.shows("dp keep");
    neovim.command("tabclose");
    neovim.command("Agent again");
    let both = "── 4 files +3 -4 · [time] · $0.00\n── [time] · $0.00";
    world.until_snapshot(ends, both);
    world.rouse(&["host", "stop"]).ok();
    neovim.command("AgentNew");
    neovim.command("AgentResume project");
    world.until_snapshot(ends, both);
}

#[test]
fn gf_goes_to_the_line_of_a_diff_even_if_it_has_moved() {
    let model = Model::plays([edit("my file", "line 20\n", "changed\nadded\n"), say("edited")]);
    let world = World::new(&model);
    world.write("my file", numbered(40));
    let neovim = chat_with(&world, "go");
    neovim.shows("edited").has("20 │-line 20").has("21 │+added").has("22 │ line 21");
    for (pattern, line) in [("+added", 21), ("-line 20", 20), ("edit my", 20), ("│ line 22", 23)] {
        neovim.keys(&format!(":Agent<CR><C-w>k/{pattern}<CR>gf"));
        neovim.until(&format!("vim.fn.expand('%') == 'my file' and vim.fn.line('.') == {line}"));
    }
    neovim.keys("ggO<CR><Esc>:Agent<CR><C-w>k/+added<CR>gf");
    neovim.until("vim.fn.expand('%') == 'my file' and vim.fn.line('.') == 23");
}

#[test]
fn keys_move_by_message_and_yank_markdown_as_it_was_written() {
    let answer = "Use **this**:\n1. Run\n   ```sh\n   if x; then\n     y\n   fi\n   ```\nThat is all.";
    let model = Model::plays([say("first answer"), say(answer)]);
    let world = World::new(&model);
    let neovim = chat_with(&world, "one");
    neovim.shows("✓ done");
    neovim.command("Agent two");
    neovim.shows("That is all.").has("Use this:").lacks("```");
    // An answer counts once it is whole.
    until("the second turn goes on", || {
        neovim.shows("That is all.").rsplit("That is all.").next().unwrap().contains("done")
    });
    neovim.keys(":Agent<CR>gY");
    neovim.until("vim.fn.getreg('\"') ~= ''");
    assert_eq!(neovim.text("vim.fn.getreg('\"')"), format!("{answer}\n"));

    neovim.keys("<C-w>k/then<CR>\"agY");
    assert_eq!(until_shown("if", || neovim.text("vim.fn.getreg('a')")), "if x; then\n  y\nfi\n");
    neovim.keys("?Use<CR>yy");
    neovim.shows("Use **this**:");
    assert_eq!(neovim.text("vim.fn.getreg('0')"), "Use **this**:\n");

    for (keys, line) in [("[[", "❯ two"), ("[[", "❯ one"), ("]]", "❯ two"), ("]]", "── "), ("2[[", "❯ one")]
    {
        neovim.keys(keys);
        neovim.until(&format!("vim.startswith(vim.fn.getline('.'), '{line}')"));
    }
}

#[test]
fn the_message_stays_in_view_while_there_is_room_for_it() {
    let gate = Gate::default();
    let model = Model::plays([
        call("read", json!({ "path": "long" })),
        call("write", json!({ "path": "../outside", "content": numbered(100) })),
        say("short").pause(&gate, " answer"),
    ]);
    let world = World::new(&model);
    world.write("long", numbered(300));
    let neovim = chat_with(&world, "my own words");
    neovim.shows("+line 100").lacks("my own words");
    neovim.keys(":Agent<CR>gy");
    neovim.shows("short").has("❯ my own words");
    gate.open();
}

#[test]
fn a_long_conversation_opens_at_its_end_and_builds_a_fold_when_it_is_needed() {
    let read = |path: &str| json!({ "path": path });
    let many = (1..400).fold(call("read", read("first")), |reply, _| reply.and("read", read("other")));
    let model = Model::plays([many, call("read", read("last")), say("all read")]);
    let world = World::new(&model);
    for name in ["first", "other", "last"] {
        world.write(name, format!("top of {name}\nmiddle\nbottom of {name}\n"));
    }
    world.run("the very start");
    let neovim = Neovim::start(&world);
    neovim.command("AgentResume project");
    neovim.shows("all read");
    let built = until_shown("the very start", || neovim.buffer("rouse"));
    assert_eq!(built.lacks("top of").matches("✓ read").count(), 401);
    neovim.shows("all read").lacks("…");

    neovim.command(&format!("call win_execute(luaeval(\"{TRANSCRIPT}\"), '?read last?foldopen')"));
    neovim.shows("│ top of last\n").has("│ middle\n");
    neovim.buffer("rouse").lacks("top of other");

    neovim.keys("<C-w>k");
    until_shown("bottom of first", || neovim.buffer("rouse"));
    neovim.keys("gg");
    neovim.shows("the very start").lacks("top of");
    neovim.keys("/bottom of first<CR>zv");
    neovim.shows("│ top of first").lacks("of other");
}

#[test]
fn code_that_came_in_a_rush_is_coloured_once_the_stream_slows() {
    let gate = Gate::default();
    let model =
        Model::plays([say(format!("```lua\n{}", "local a = 'text'\n".repeat(20))).pause(&gate, "```")]);
    let world = World::new(&model);
    let neovim = chat_with(&world, "go");
    neovim.shows("local a");
    eventually(|| {
        neovim.screen();
        let look =
            |column| format!("vim.fn.screenattr(10, vim.fn.win_screenpos({TRANSCRIPT})[2] + {column})");
        (neovim.text(&look(0)) != neovim.text(&look(12))).then_some(()).ok_or("no colours".to_owned())
    });
    gate.open();
}

#[test]
fn the_tree_shows_extensions_and_children_as_notices() {
    let child = json!({ "name": "helper", "task": "assist" });
    let gate = Gate::default();
    let model = Model::casts([
        ("assist", vec![say("helped").pause(&gate, "")]),
        ("begin", vec![call("background_agent", child), say("## Waiting"), say("thanks"), say("noted")]),
    ]);
    let world = World::new(&model);
    world.extension(
        "bell",
        "rouse.command({ name = 'ring', run = function(_, ctx) ctx.send('ding', { wake = true }) end })",
    );
    let neovim = chat_with(&world, "begin");
    neovim.shows("Waiting").has("↳ thinking");
    gate.open();
    neovim.shows("thanks");
    neovim.command("Agent /ring");
    neovim.shows("noted");
    neovim.command("AgentTree");
    until_shown("noted", || neovim.buffer("rouse-tree"))
        .has("◆ helper: done")
        .has("◆ bell: ding")
        .lacks("#")
        .lacks("❯ ding");
}

#[test]
fn narrow_windows_keep_a_long_commands_outcome_and_leave_no_hole_for_a_link() {
    let link = "[docs](https://example.com/a/long/way/down)";
    let model = Model::plays([
        bash(format!("echo {}; exit 3", "word ".repeat(60))),
        say(format!("{}{link} end\n\nlast", "text ".repeat(40))),
    ]);
    let world = World::new(&model);
    let neovim = chat_with(&world, "go");
    neovim.shows("✓ done").has("… · exit 3 · ").has("docs(https:");
    neovim.keys(":Agent<CR><C-w>kzR");
    assert_eq!(neovim.shows("  │ word").matches("· exit 3").count(), 1);
}

#[test]
fn a_wrapped_last_line_stays_in_view_when_another_window_takes_its_room() {
    let world = World::new(&Model::plays([]));
    let neovim = Neovim::start(&world);
    neovim.command("Agent !seq 20; printf 'long %.0s' {1..40}; echo end$((1 + 1))");
    neovim.shows("✓ !seq");
    for height in 12..20 {
        neovim.command(&format!("topleft {height}new"));
        neovim.shows("end2");
        neovim.command("close");
    }
}
