//! `rouse attach` and `:AgentAttach`.

use crate::support::*;

#[test]
fn a_job_is_typed_into_resized_and_left_running() {
    let model = Model::plays([monitor("shell", "echo before; PS1='ready> ' bash --norc")]);
    let world = World::auto(&model);
    world.detach("go");
    world.row("shell", "running");
    let mut terminal = Terminal::start(&world, &["attach", "shell"]);
    terminal.shows("before\nready>");
    terminal.keys("stty size\r");
    terminal.shows("40 100");
    terminal.resize(30, 70);
    terminal.keys("until stty size | grep '30 7.'; do sleep 0.01; done\r");
    terminal.shows("30 70");
    terminal.keys("\x1c\x1c");
    assert_eq!(terminal.exit_code(), 0);
    world.row("shell", "running");

    let mut terminal = Terminal::start(&world, &["attach", "shell"]);
    terminal.shows("30 70");
    terminal.keys("exit 4\r");
    terminal.shows("exited with code 4");
}

#[test]
fn an_agent_is_steered_paused_and_asked_from_a_shell() {
    let hostile = "**Bold** \x1b]52;c;aGk=\x07 line\n";
    let model = Model::casts([
        ("parent", vec![call("background_agent", json!({ "task": "child", "name": "kid" }))]),
        ("child", vec![say(hostile).pause(&Gate::default(), ""), bash("touch made"), say("the answer")]),
    ]);
    let world = World::asking(&model);
    let parent = world.detach("parent");
    world.row("kid", "working");
    let mut terminal = Terminal::start(&world, &["attach", "kid"]);
    terminal.shows("Bold ␛]52;c;aGk=␇ line").has("❯ child");
    terminal.keys("draft\x03");
    terminal.shows("paused").has("❯ draft");
    world.row("kid", "paused");
    world.row(&parent, "waiting");
    assert_eq!(model.requests_of("parent").len(), 2);

    terminal.keys("\x15/thinking low\r");
    terminal.shows("Thinking: low");
    terminal.keys("\x1b[200~two\rlines\x1b[201~\r");
    assert_eq!(model.request_of("child", 1).last(), "two\nlines");
    terminal.shows("kid wants to run touch made");
    terminal.keys("y\r");
    let told = model.request_of("parent", 2).told();
    told.has("The user paused agent \"kid\"")
        .has("The user wrote to it directly:\n> two\n> lines\n\nthe answer");
    terminal.keys("\x1c\x1c");
    assert_eq!(terminal.exit_code(), 0);
    terminal.raw().lacks("\x1b]52");
    assert!(world.exists("made"));
}

#[test]
fn what_is_typed_in_the_attach_buffer_reaches_the_child_even_in_a_later_neovim() {
    let model = Model::casts([
        ("parent", vec![call("background_agent", json!({ "task": "child", "name": "kid" }))]),
        ("child", vec![monitor("its", "echo job screen; cat"), say("under way")]),
    ]);
    let world = World::new(&model);
    let first = Neovim::start(&world);
    first.command("Agent parent");
    world.row("kid", "waiting");
    first.quit("qa");

    let neovim = Neovim::start(&world);
    neovim.command("vsplit | tabnew | tabfirst");
    let origin = neovim.text("vim.fn.win_getid()");
    neovim.until("vim.deep_equal(vim.fn.getcompletion('AgentAttach k', 'cmdline'), { 'kid' })");
    neovim.command("AgentAttach kid");
    neovim.shows("under way");
    assert_eq!(neovim.text("vim.bo.buftype"), "terminal");
    neovim.keys("look at 日本語 too<CR>");
    assert_eq!(model.request_of("child", 2).last(), "look at 日本語 too");
    neovim.keys(r"<C-\><C-\>");
    neovim.until(&format!("vim.fn.win_getid() == {origin} and vim.fn.tabpagenr('$') == 2"));

    neovim.choose(&["its"]);
    neovim.command("AgentAttach");
    neovim.shows("job screen");
    neovim.keys("echoed<CR>");
    neovim.shows("echoed\nechoed");
    neovim.command("bwipeout!");
    until("still attached", || world.processes().iter().all(|(_, line)| !line.contains(" attach ")));
    world.row("its", "running");
}

#[test]
fn the_live_line_markdown_diffs_and_output_are_drawn_and_survive_a_resize() {
    let markdown = "# Title\n- *one* [link](http://a.test)\n\n| a | bb |\n|---|--:|\n| ccc | 1 |\n\n```sh\n**raw**\n```\nunfinished";
    let gate = Gate::default();
    let model = Model::plays([
        edit("a", "two", "2"),
        bash(format!("seq 1 12; {}", held("a"))),
        say(markdown).pause(&gate, " line"),
    ]);
    let world = World::auto(&model);
    world.gates(&["a"]);
    world.write("a", "one\ntwo\n");
    world.detach("go");
    let mut terminal = Terminal::start(&world, &["attach", "go"]);
    let screen = terminal.shows("  │ 8\n  │ 9\n  │ 10\n  │ 11\n  │ 12\n");
    screen.has("     1  one\n     2 -two\n     2 +2").has("── working ").has("s · bash seq 1 12");
    screen.has("mock · 1% of 100k · $0.00 ──");

    world.release("a");
    let screen = terminal.shows("unfinished");
    screen.has("│ 4\n  │ … 8 more lines").has("Title\n• one link (http://a.test)");
    screen.has("a   │ bb\n────┼───\nccc │  1").has("── sh\n**raw**\n──\n");
    terminal.keys("\x0f");
    terminal.shows("│ 4\n  │ 5\n").has("unfinished").lacks("more lines");

    terminal.keys("a draft");
    terminal.resize(12, 36);
    gate.open();
    terminal.shows("── done");
    terminal.shows("❯ a draft").has("unfinished line").lacks("working");
    until("the answer is unread", || world.row("go", "done")["unread"] == false);
}

#[test]
fn the_prompt_completes_edits_recalls_and_loses_no_message() {
    let model = Model::plays([say("hello"), say("busy").pause(&Gate::default(), "")]);
    let world = World::new(&model);
    world.write("notes/first.md", "the first");
    world.write("notes/with space.md", "");
    world.run("go");
    let mut terminal = Terminal::start(&world, &["attach", "go"]);
    terminal.shows("── done");
    terminal.keys("/thi\t h\t");
    terminal.shows("❯ /thinking high");
    terminal.keys("\x15/absent\r");
    terminal.shows("✗ ").has("❯ /absent");
    terminal.keys("\x15see @notes/\t\t\t");
    terminal.shows("❯ see @\"notes/with space.md\"").has("  @notes/first.md");
    terminal.keys("\x1b[Z wrong\x17é\x7fnow\x01\x1bfn\x1b[D\x1b[3~\r");
    model.request(1).last().has("see @notes/first.md now").has("the first");

    terminal.keys("too late\x1b\rand gone\x1b\x7f\x1b\x7f\x7f\r");
    terminal.shows("❯ (queued) too late");
    terminal.keys("\x03");
    terminal.shows("── paused").has("❯ too late").lacks("queued");
    terminal.keys(" unsent\x1c\x1c");
    assert_eq!(terminal.exit_code(), 0);

    let mut terminal = Terminal::start(&world, &["attach", "go"]);
    terminal.shows("── paused");
    terminal.keys("\x1b[A");
    terminal.shows("❯ too late unsent");
    terminal.keys("\x15se\x1b[A\x05!");
    terminal.shows("❯ see @notes/first.md now!");
    terminal.keys("\x15/new other\rits task\r");
    assert_eq!(model.request(2).first(), "its task");
    terminal.shows("❯ its task");
}

#[test]
fn a_job_is_left_to_the_person_who_is_attached() {
    let gate = Gate::default();
    let send = json!({ "id": "ask", "text": "model" });
    let model = Model::plays([
        monitor("ask", "read -p 'Name? ' name; echo got $name; sleep 600"),
        say("waiting"),
        say("").pause(&gate, "").and("send", send.clone()),
        say("leaving it"),
        call("send", send),
    ]);
    let world = World::with(&model, "approval = 'auto'\njobs.prompt_after = '300ms'");
    world.detach("go");
    model.request(2).last().has("waiting for input");
    let mut terminal = Terminal::start(&world, &["attach", "ask"]);
    terminal.shows("Name?");
    gate.open();
    model.request(3).last().has("Not sent: the user is attached").lacks("kill");
    world.row("go", "waiting");
    terminal.keys("\x1c\x1c");
    model.request(4).last().has("waiting for input");
    model.request(5).last().has("got model");
    world.rouse(&["kill", "ask"]).ok();
    model.request(6).last().has("The user killed it.");
}

#[test]
fn one_key_opens_the_attached_agent_as_a_chat_and_wqa_is_not_held_up() {
    for program in ["nvim-0.11", "nvim-0.12"] {
        let model = Model::plays([say("an answer")]);
        let world = World::new(&model);
        world.run("go");
        let neovim = Neovim::start_as(&world, program);
        neovim.command("edit file | call setline(1, 'kept')");
        neovim.command("AgentAttach go");
        neovim.shows("── done").has("<C-t> opens it as a chat");
        neovim.keys("half 日本<M-CR>typed<C-t>");
        neovim.until("vim.bo.filetype == 'rouse-prompt' and vim.fn.tabpagenr('$') == 1");
        neovim.shows("an answer");
        assert_eq!(neovim.buffer("rouse-prompt"), "half 日本\ntyped");
        neovim.command("vertical AgentAttach go");
        neovim.shows("── done");
        neovim.quit("wqa");
        assert_eq!(world.read("file"), "kept\n");
    }
}

#[test]
fn a_long_paragraph_is_printed_as_it_comes_and_each_word_once() {
    let (words, gate): (Vec<_>, _) = ((0..150).map(|n| format!("w{n}")).collect(), Gate::default());
    let start = format!("{} **{}", words[..100].join(" "), words[100..].join(" "));
    let model = Model::plays([say(start).pause(&gate, "** end")]);
    let world = World::new(&model);
    let mut terminal = Terminal::start(&world, &["run", "go"]);
    terminal.shows("w30 ");
    gate.open();
    assert_eq!(terminal.exit_code(), 0);
    let screen = terminal.shows("w149 end");
    assert_eq!(screen.split_whitespace().collect::<Vec<_>>().join(" "), words.join(" ") + " end");
}

#[test]
fn a_command_that_goes_to_the_background_under_a_persons_hands_is_not_to_be_killed() {
    let model = Model::plays([bash("echo started; sleep 600")]);
    let world = World::auto(&model);
    world.detach("go");
    world.row("echo", "running");
    let terminal = Terminal::start(&world, &["attach", "echo"]);
    terminal.shows("started");
    world.rouse(&["send", "go", "and meanwhile?"]).ok();
    model.request(1).told().has("The user is attached to it").lacks("kill");
}
