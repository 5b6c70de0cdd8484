//! Whose change it is: review and undo take back only what the agent did.

use crate::support::{changes::*, *};

const EDITED: &str = "one 2 3 4 5 6 7 8 9";

/// An agent that edits `a.txt` and then waits for a slow job.
fn edits_and_waits() -> Model {
    Model::plays([edit("a.txt", "1", "one"), slow_job()])
}

/// Starts the agent of [`edits_and_waits`] from Neovim.
fn waiting_in_neovim(world: &World) -> Neovim {
    let neovim = Neovim::start(world);
    neovim.command("Agent go");
    neovim.until("(require('rouse').list()[1] or {}).state == 'waiting'");
    neovim.command("wincmd t | stopinsert");
    neovim
}

fn finish(world: &World, gate: &str) {
    world.release(gate);
    world.row("project", "done");
}

#[test]
fn what_changes_while_a_job_runs_is_left_named_and_taken_back_only_on_request() {
    let model = edits_and_waits();
    let world = repository(World::new(&model));
    let agent = Conversation::until(&world, "go", "waiting");
    world.sh("echo mine >> b.txt; echo notes > notes.md");
    agent.release("job");
    let status = || world.sh("git status --short");

    agent.send("/undo").has("Restored").has("Left alone").has("b.txt").has("notes.md");
    assert_eq!(status(), " M b.txt\n?? notes.md\n");
    agent.send("/undo all").has("b.txt").has("notes.md");
    assert_eq!(status(), "");
    agent.send("/redo");
    assert_eq!([flat(&world, "b.txt"), flat(&world, "notes.md")], ["1 2 3 4 5 6 7 8 9 mine", "notes"]);
}

#[test]
fn an_autosave_during_a_job_is_the_users() {
    let model = edits_and_waits();
    let world = repository(World::new(&model));
    let neovim = waiting_in_neovim(&world);
    neovim.command("edit b.txt | autocmd InsertLeave * update");
    neovim.keys("Gomine<Esc>");
    neovim.until("vim.fn.getline('$') == 'mine' and not vim.bo.modified");
    finish(&world, "job");
    undo_in(&neovim).has("a.txt").lacks("b.txt");
    assert_eq!([world.read("a.txt"), world.read("b.txt")], [LINES, &format!("{LINES}mine\n")]);
}

#[test]
fn a_save_that_is_half_done_as_a_command_begins_is_the_users() {
    let gate = Gate::default();
    let command = bash(format!("sed -i s/1/one/ a.txt; {}", held("command")));
    let model = Model::plays([bash("touch first"), command.pause(&gate, "")]);
    let world = repository(World::with(&model, "approval = 'auto'\njobs.inline = 60"));
    world.gates(&["save"]);
    let neovim = Neovim::start(&world);
    neovim.command("edit b.txt");
    neovim.command("Agent go");
    model.request(1);
    // Neovim renames a file to its backup, and then fills a new one.
    let (begin, end) = ("mv b.txt b.txt~; touch b.txt", "mv b.txt~ b.txt");
    neovim.command(&format!("autocmd BufWritePre b.txt call system('{begin}; {}; {end}')", held("save")));
    neovim.command("wincmd t | 1s/1/mine/");
    neovim.lua("vim.schedule(function() vim.cmd('write!') end)");
    until("the save has not begun", || world.exists("b.txt~"));
    gate.open();
    until_shown("one", || world.read("a.txt"));
    world.release("save");
    neovim.until("not vim.bo.modified");
    finish(&world, "command");

    undo_in(&neovim).lacks("b.txt~");
    assert_eq!([flat(&world, "a.txt"), flat(&world, "b.txt")], ["1 2 3 4 5 6 7 8 9", "mine 2 3 4 5 6 7 8 9"]);
    assert!(!world.exists("b.txt~"));
}

#[test]
fn every_save_that_fires_no_autocommand_during_a_command_is_the_users() {
    let model =
        Model::plays([bash(format!("sed -i s/1/one/ a.txt; {}; sed -i s/3/three/ b.txt", held("command")))]);
    let world = repository(World::with(&model, "approval = 'auto'\njobs.inline = 60"));
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    until_shown("one", || world.read("a.txt"));
    neovim.command("wincmd t | edit a.txt | 5s/5/five/ | noautocmd write | 9s/9/nine/ | noautocmd write");
    neovim.command("edit b.txt | 7s/7/saved/ | noautocmd write | 9s/9/unsaved/");
    neovim.command("new new.txt | call setline(1, 'new') | execute 'noautocmd write' | bwipeout");
    finish(&world, "command");

    undo_in(&neovim).lacks("new.txt").lacks("Left alone");
    let files = ["a.txt", "b.txt", "new.txt"].map(|path| flat(&world, path));
    assert_eq!(files, ["1 2 3 4 five 6 7 8 nine", "1 2 3 4 5 6 saved 8 9", "new"]);
    assert_eq!(
        neovim.text("table.concat(vim.fn.getbufline('b.txt', 1, '$'), ' ')"),
        "1 2 3 4 5 6 saved 8 unsaved"
    );
}

#[test]
fn a_reload_or_an_undo_in_a_buffer_is_no_save() {
    let script = format!("{}; sed -i s/1/one/ a.txt b.txt c.txt; {}", held("job"), held("command"));
    let model = Model::plays([bash(script)]);
    let world = repository(World::with(&model, "approval = 'auto'\njobs.inline = 60"));
    world.write("c.txt", LINES);
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    world.row("await-gate", "running");
    neovim.command("wincmd t | edit c.txt | split a.txt | 9s/9/dropped/ | split b.txt | 9s/9/undone/");
    world.release("job");
    until_shown("one", || world.read("c.txt"));
    neovim.command("undo | wincmd p | edit!");
    neovim.lua("require('rouse.editor.buffers.disk').reload()");
    finish(&world, "command");
    undo_in(&neovim);
    assert_eq!(["a.txt", "b.txt", "c.txt"].map(|path| world.read(path)), [LINES; 3]);
}

#[test]
fn a_save_beside_a_finished_agents_service_is_the_users() {
    let service = json!({ "command": held("job"), "name": "server", "service": true });
    let model = Model::plays([edit("a.txt", "1", "one"), call("background_monitor", service)]);
    let world = repository(World::new(&model));
    let neovim = Neovim::start(&world);
    say_to(&neovim, "go");
    neovim.command("wincmd t | edit b.txt | 5s/5/five/ | write");
    undo_in(&neovim).has("a.txt").lacks("b.txt");
    world.read("b.txt").has("five");
}

#[test]
fn what_changes_while_a_question_is_open_is_the_users() {
    let model = Model::plays([bash("git status"), bash("make test")]);
    let world = repository(World::asking(&model));
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    let agent = world.row("project", "asking")["id"].as_str().unwrap().to_owned();
    world.write("notes.md", "mine");
    neovim.command("AgentStop");
    world.row(&agent, "paused");
    for command in ["/undo", "/undo all"] {
        let ran = world.rouse(&["send", &agent, command]);
        (ran.out + &ran.err).lacks("notes.md");
    }
    assert_eq!(world.read("notes.md"), "mine");
}

#[test]
fn a_stash_that_is_popped_during_a_job_is_the_users() {
    let model = edits_and_waits();
    let world = repository(World::new(&model));
    world.sh("echo stashed >> b.txt; git stash -q");
    let neovim = waiting_in_neovim(&world);
    neovim.command("AgentGit stash pop");
    until("the stash is not popped", || !world.exists(".git/refs/stash"));
    finish(&world, "job");
    world.rouse(&["send", "project", "/undo"]).ok().has("a.txt").lacks("b.txt");
    assert_eq!([world.read("a.txt"), world.read("b.txt")], [LINES, &format!("{LINES}stashed\n")]);
}

#[test]
fn a_pull_during_a_job_is_not_reversed() {
    let model = edits_and_waits();
    let world = repository(World::new(&model));
    world.sh("git clone -q . ../other; cd ../other; echo pulled | tee -a b.txt > c.txt; git add .; git commit -qm c");
    let agent = Conversation::until(&world, "go", "waiting");
    world.sh("git pull -q ../other main");
    agent.release("job");
    agent.send("/undo all").has("HEAD has moved");
    assert_eq!([world.sh("git status --short"), world.read("c.txt")], ["", "pulled\n"]);
}

#[test]
fn another_agents_command_during_a_job_is_that_agents() {
    let model = Model::casts([
        ("first", vec![edit("a.txt", "1", "one"), slow_job()]),
        ("second", vec![bash("echo theirs > c.txt")]),
    ]);
    let world = repository(World::auto(&model));
    let first = Conversation::until(&world, "first", "waiting");
    let second = Conversation::done(&world, "second");
    first.release("job");
    first.send("/undo all").lacks("c.txt");
    assert_eq!([world.read("a.txt"), world.read("c.txt")], [LINES, "theirs\n"]);
    second.send("/undo").has("Deleted").has("c.txt");
}

#[test]
fn a_review_lists_a_change_of_unknown_cause_apart_and_its_revert_can_be_undone() {
    let model = edits_and_waits();
    let world = repository(World::new(&model));
    let neovim = waiting_in_neovim(&world);
    world.write("0.md", "mine\n");
    finish(&world, "job");
    neovim.command("AgentReview");
    lists(&neovim, "M a.txt  +1 -1\nA 0.md  +1 -0  (cause unknown)");
    neovim.shows("These may be yours");
    // The keys are bound once the first file has been drawn.
    neovim.until("vim.wo.diff");
    neovim.keys("<C-w>t2GdO");
    lists(&neovim, "M a.txt  +1 -1");
    assert!(!world.exists("0.md"));
    undo_in(&neovim).has("0.md");
    assert_eq!([flat(&world, "0.md"), flat(&world, "a.txt")], ["mine", EDITED]);
}

#[test]
fn a_review_after_a_switch_of_branches_leaves_the_other_branchs_line() {
    let model = Model::plays([edit("a.txt", "2", "agent")]);
    let world = repository(World::new(&model));
    world.sh("git switch -qc other; sed -i s/2/theirs/ a.txt; git commit -qam other; git switch -q main");
    let neovim = Neovim::start(&world);
    say_to(&neovim, "go");
    world.sh("git stash -q; git switch -q other");
    neovim.command("AgentReview");
    until_shown("HEAD has moved", || neovim.screen() + &neovim.notes());
    if neovim.buffer("rouse-review") != "nil" {
        neovim.until("vim.wo.diff");
        neovim.command("normal 2Gdo");
    }
    undo_in(&neovim).has("HEAD has moved");
    assert_eq!([flat(&world, "a.txt"), world.sh("git status --short")], ["1 theirs 3 4 5 6 7 8 9", ""]);
}

#[test]
fn what_changes_while_the_host_is_dead_is_of_unknown_cause() {
    let model = Model::plays([edit("a.txt", "1", "one"), bash(format!("touch begun; {}", held("command")))]);
    let world = repository(World::with(&model, "approval = 'auto'\njobs.inline = 60"));
    let agent = Conversation::until(&world, "go", "working");
    until("the command has not begun", || world.exists("begun"));
    world.kill_host();
    world.sh("echo mine >> b.txt; echo notes > notes.md");
    agent.release("command");
    agent.send("/undo").has("Left alone").has("begun").has("notes.md");
    assert_eq!(world.sh("git status --short"), " M b.txt\n?? begun\n?? notes.md\n");
}

#[test]
fn what_changes_between_two_commands_is_the_users() {
    let gate = Gate::default();
    let second = say("thinking").pause(&gate, "").and("bash", json!({ "command": "sed -i s/9/nine/ a.txt" }));
    let model = Model::plays([bash("sed -i s/1/one/ a.txt"), second]);
    let world = repository(World::auto(&model));
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    neovim.shows("thinking");
    // A review waits for the look that follows the first command.
    neovim.command("AgentReview");
    lists(&neovim, "M a.txt  +1 -1");
    world.sh("sed -i s/5/mine/ a.txt; echo notes > notes.md");
    gate.open();
    world.row("project", "done");
    world.rouse(&["send", "project", "/undo all"]).ok().lacks("notes.md");
    assert_eq!([flat(&world, "a.txt"), flat(&world, "notes.md")], ["1 2 3 4 mine 6 7 8 9", "notes"]);
}
