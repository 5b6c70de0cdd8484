//! What undo restores, what it says, and how it steps back and forward.

use crate::support::{changes::*, *};

#[test]
fn undo_goes_further_back_each_time_and_redo_forward() {
    let model = Model::plays([
        edit("a.txt", "1", "one"),
        say("ok"),
        bash("sed -i s/9/nine/ a.txt; rm b.txt; echo c > c.txt"),
    ]);
    let world = repository(World::auto(&model));
    let state = || world.sh("git diff; git status --short");
    let start = state();
    let agent = Conversation::done(&world, "first");
    let first = state();
    agent.say("second");
    let second = state();
    agent.say("only talk");

    agent.send("/undo").lacks("Restored");
    assert_eq!(state(), second);
    for (command, expected) in [("/undo", &first), ("/undo", &start), ("/redo", &first), ("/redo", &second)] {
        agent.send(command).has("a.txt");
        assert_eq!(&state(), expected, "after {command}");
        // The steps are in the journal, so a new host knows them.
        world.kill_host();
    }
}

#[test]
fn a_steering_message_does_not_move_the_baseline() {
    let model = Model::plays([edit("a.txt", "1", "one"), bash(held("command")), edit("b.txt", "1", "one")]);
    let world = repository(World::with(&model, "jobs.inline = 60"));
    let agent = Conversation::until(&world, "go", "working");
    world.row("await-gate", "running");
    agent.send("and b.txt too");
    until_shown("one", || world.read("b.txt"));
    agent.release("command");

    let neovim = Neovim::start(&world);
    neovim.command(&format!("AgentReview {}", &*agent));
    lists(&neovim, "M a.txt  +1 -1\nM b.txt  +1 -1");
    agent.send("/undo");
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn the_revert_of_a_file_or_a_hunk_is_a_step() {
    let model = Model::plays([bash("sed -i 's/1/one/; s/5/five/; s/9/nine/' a.txt; echo c > c.txt")]);
    let world = repository(World::auto(&model));
    let neovim = Neovim::start(&world);
    say_to(&neovim, "go");
    neovim.command("AgentReview");
    neovim.until("vim.wo.diff");
    neovim.keys("5Gdo");
    lists(&neovim, "M a.txt  +2 -2\nA c.txt  +1 -0");
    neovim.keys("<C-w>t2GdO");
    lists(&neovim, "M a.txt  +2 -2");
    let state = || (flat(&world, "a.txt"), world.exists("c.txt"));

    undo_in(&neovim).has("c.txt");
    assert_eq!(state(), ("one 2 3 4 5 6 7 8 nine".into(), true));
    undo_in(&neovim).has("a.txt");
    assert_eq!(state(), ("one 2 3 4 five 6 7 8 nine".into(), true));
    answer(&neovim, "AgentRedo").has("a.txt");
    answer(&neovim, "AgentRedo").has("c.txt");
    assert_eq!(state(), ("one 2 3 4 5 6 7 8 nine".into(), false));
}

#[test]
fn the_revert_of_a_hunk_in_unsaved_text_is_a_step() {
    let model = Model::plays([edit("a.txt", "1", "one"), edit("a.txt", "5", "five")]);
    let world = repository(World::new(&model));
    let neovim = Neovim::start(&world);
    neovim.command("edit a.txt | 9s/9/mine/");
    say_to(&neovim, "go");
    neovim.command("AgentReview");
    neovim.until("vim.wo.diff");
    neovim.keys("5Gdo");
    lists(&neovim, "M a.txt  +1 -1");
    undo_in(&neovim).has("a.txt");
    assert_eq!(
        neovim.text("table.concat(vim.fn.getbufline(vim.fn.bufnr('^a.txt$'), 1, '$'), ' ')"),
        "one 2 3 4 five 6 7 8 mine"
    );
    assert_eq!(world.read("a.txt"), LINES);
}

#[test]
fn neovim_lists_what_a_command_changed_before_undoing_it() {
    let model =
        Model::plays([bash("sed -i s/1/one/ a.txt; echo c > c.txt"), say("ok"), edit("b.txt", "1", "one")]);
    let world = repository(World::auto(&model));
    let neovim = Neovim::start(&world);
    let status = || world.sh("git status --short");
    say_to(&neovim, "command");
    say_to(&neovim, "edit");
    answer(&neovim, "AgentUndo").has("Restored").has("b.txt");

    assert_eq!(answer(&neovim, "AgentUndo"), "restore a.txt\ndelete c.txt");
    neovim.keys("q");
    neovim.until("vim.bo.filetype ~= 'rouse-undo'");
    assert_eq!(status(), " M a.txt\n?? c.txt\n");
    answer(&neovim, "AgentUndo");
    accept(&neovim).has("Restored").has("a.txt").has("Deleted").has("c.txt");
    assert_eq!(status(), "");
}

#[test]
fn neovim_offers_what_undo_left_and_goes_back_in_the_tree_afterwards() {
    let model =
        Model::plays([edit("a.txt", "1", "one"), monitor("slow", format!("{}; touch late", held("job")))]);
    let world = repository(World::auto(&model));
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    world.row("project", "waiting");
    world.release("job");
    world.row("project", "done");
    neovim.command("AgentTree");
    neovim.until("vim.bo.filetype == 'rouse-tree'");
    answer(&neovim, "normal 1Gu").has("Left alone").has("late");
    assert_eq!(world.sh("git status --short"), "?? late\n");
    accept(&neovim).has("Deleted").has("late");
    assert_eq!(world.sh("git status --short"), "");
    neovim.lua("if vim.bo.filetype == 'rouse-undo' then vim.cmd.close() end");
    until("the message is not reopened", || neovim.buffer("rouse-prompt") == "go");
}

#[test]
fn a_review_that_an_undo_empties_stays_until_the_report_is_read() {
    let model = Model::plays([bash("sed -i s/1/one/ a.txt; echo c > c.txt")]);
    let world = repository(World::auto(&model));
    let neovim = Neovim::start(&world);
    say_to(&neovim, "go");
    neovim.command("AgentReview");
    neovim.until("vim.wo.diff");
    answer(&neovim, "AgentUndo");
    neovim.keys("gy");
    neovim.shows("Deleted c.txt");
    // A refresh that finds nothing shows no sign of having run, so there is no condition to wait for.
    neovim.command("doautocmd rouse.review TabEnter | sleep 300m");
    neovim.shows("Deleted c.txt");
    neovim.keys("q");
    neovim.until("vim.fn.tabpagenr('$') == 1");
}

#[test]
fn a_file_that_was_moved_out_of_an_ignored_folder_is_left_and_named() {
    let model = Model::plays([bash("mv out/draft.md draft.md")]);
    let world = repository(World::auto(&model));
    world.write("out/draft.md", "the only copy");
    Conversation::done(&world, "go").send("/undo").has("Left alone").has("draft.md");
    assert_eq!(world.read("draft.md"), "the only copy");
}

#[test]
fn a_tracked_file_in_an_ignored_folder_is_restored() {
    let model = Model::plays([bash("echo overwritten > out/app.conf")]);
    let world = repository(World::auto(&model));
    world.sh("echo committed > out/app.conf; git add -f out; git commit -qm conf; echo mine >> out/app.conf");
    Conversation::done(&world, "go").send("/undo").has("out/app.conf");
    assert_eq!(flat(&world, "out/app.conf"), "committed mine");
}

#[test]
fn a_nested_repository_that_cannot_be_restored_is_named() {
    let model = Model::plays([edit("a.txt", "1", "one"), bash("rm -rf lib")]);
    let world = repository(World::auto(&model));
    world.sh("git init -q lib; cd lib; echo x > x; git add x; git commit -qm x");
    let report = Conversation::done(&world, "go").send("/undo");
    assert_eq!(world.read("a.txt"), LINES);
    report.split_once("Not restored: ").unwrap_or_else(|| panic!("{report}")).1.has("lib");
}

#[test]
fn undo_says_what_is_still_staged() {
    let model = Model::plays([edit("a.txt", "1", "one"), bash("git add a.txt")]);
    let world = repository(World::auto(&model));
    world.sh("echo mine >> b.txt; git add b.txt");
    Conversation::done(&world, "go").send("/undo").has("Still staged: a.txt").lacks("b.txt");
    assert_eq!(world.sh("git status --short"), "MM a.txt\nM  b.txt\n");
}

#[test]
fn undo_to_the_middle_of_a_turn_takes_back_only_the_later_command() {
    let model = Model::plays([edit("a.txt", "1", "one"), bash("rm b.txt")]);
    let world = repository(World::auto(&model));
    let agent = Conversation::done(&world, "go");
    agent.send(&format!("/undo {}", agent.point("a.txt")));
    assert_eq!(world.sh("git status --short"), " M a.txt\n");
}

#[test]
fn an_edit_to_unsaved_text_leaves_both_the_disk_and_the_buffer() {
    let model = Model::plays([edit("a.txt", "1", "one")]);
    let world = repository(World::new(&model));
    let neovim = Neovim::start(&world);
    neovim.command("edit a.txt | 5s/5/saved/");
    say_to(&neovim, "go");
    neovim.command("wincmd t | write | 9s/9/typed/");
    undo_in(&neovim).has("a.txt");
    assert_eq!(flat(&world, "a.txt"), "1 2 3 4 saved 6 7 8 9");
    assert_eq!(
        neovim.text("table.concat(vim.fn.getbufline('a.txt', 1, '$'), ' ')"),
        "1 2 3 4 saved 6 7 8 typed"
    );
}

#[test]
fn redo_puts_a_line_back_beside_an_unsaved_one() {
    let model = Model::plays([edit("a.txt", "9", "9\nadded")]);
    let world = repository(World::new(&model));
    let neovim = Neovim::start(&world);
    say_to(&neovim, "go");
    neovim.command("edit a.txt | call append('$', 'mine')");
    for (command, added) in [("AgentUndo", ""), ("AgentRedo", "added\n")].repeat(2) {
        answer(&neovim, command).has("Restored 1 file").lacks("Not restored");
        assert_eq!(world.read("a.txt"), format!("{LINES}{added}"));
        assert_eq!(
            neovim.text("table.concat(vim.fn.getbufline('a.txt', 1, '$'), '\\n')"),
            format!("{LINES}{added}mine")
        );
    }
}

#[test]
fn undo_is_refused_while_a_child_is_halfway() {
    let gate = Gate::default();
    let second = json!({ "path": "b.txt", "edits": [{ "oldText": "1", "newText": "one" }] });
    let model = Model::casts([
        ("lead", vec![call("background_agent", json!({ "task": "helper" }))]),
        ("helper", vec![edit("a.txt", "1", "one"), say("next").pause(&gate, "").and("edit", second)]),
    ]);
    let world = repository(World::new(&model));
    let agent = Conversation::until(&world, "lead", "waiting");
    model.request_of("helper", 1);
    world.rouse(&["send", &agent, "/undo"]).fails(1);
    world.read("a.txt").has("one");
    gate.open();
    world.row(&agent, "done");
    agent.send("/undo");
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn a_renamed_folder_comes_back_with_its_modes_and_an_old_empty_folder_stays() {
    let model = Model::plays([bash("mv keys moved; touch empty/new")]);
    let world = repository(World::auto(&model));
    world.sh("mkdir -m 700 keys; mkdir empty; echo x > keys/deploy; chmod 600 keys/deploy");
    Conversation::done(&world, "go").send("/undo");
    assert_eq!(world.sh("stat -c %a keys keys/deploy; ls -A empty"), "700\n600\n");
    assert!(!world.exists("moved"));
}

#[test]
fn files_come_back_with_the_line_endings_that_they_had_on_disk() {
    let model = Model::plays([bash("sed -i s/1/one/ a.txt; rm b.txt")]);
    let world = repository(World::auto(&model));
    // Both files are clean. The checkout gives a.txt CRLF, and b.txt keeps its LF.
    world.sh("git config core.autocrlf true; rm a.txt; git checkout -q a.txt; touch -d yesterday *.txt; git add -u");
    Conversation::done(&world, "go").send("/undo");
    assert_eq!([world.read("a.txt"), world.read("b.txt")], [&LINES.replace('\n', "\r\n"), LINES]);
}

#[test]
fn undo_needs_nothing_that_the_users_git_gc_removes() {
    let model = Model::plays([bash("rm b.txt; echo new > a.txt")]);
    let world = repository(World::auto(&model));
    let agent = Conversation::done(&world, "go");
    world.sh("git commit -qa --amend -m only; git reflog expire --expire=now --all; git gc -q --prune=now");
    agent.send("/undo").has("HEAD has moved");
    assert_eq!([world.read("a.txt"), world.read("b.txt")], [LINES; 2]);
}
