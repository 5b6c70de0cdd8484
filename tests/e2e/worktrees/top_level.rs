//! A top-level agent in a worktree: getting one, setting it up, and what else meets it there.

use super::*;
use crate::support::changes::undo_in;

/// The replies are played in order, since a notice of the setup comes before the first message.
fn setting_up(replies: impl Into<Vec<Reply>>, settings: &str) -> (Model, World) {
    let model = Model::plays(replies);
    let world = repository(World::with(&model, settings), "");
    (model, world)
}

#[test]
fn run_gives_an_agent_a_worktree_and_a_branch_fit_for_a_pull_request() {
    let model = Model::plays([edit("../a", "1", "one"), say("done"), write("new", "x\n")]);
    let world = repository(World::new(&model), "mkdir sub; touch sub/x; sed -i s/9/mine/ a");
    let mut command = world.program(ROUSE);
    command.args(["run", "--worktree", "Spell out the first number"]).current_dir(world.project.join("sub"));
    let ran = world.launch(&mut command).finish();
    let (id, branch) = (owner_id(&world), branch(&world));
    ran.err.has(&format!("1 changed file on {branch}")).has(&format!("rouse send {id} /apply"));
    branch.has("rouse/").lacks(&id);
    assert_eq!(
        (flat(&world, "a").as_str(), &owner(&world)["unapplied"]),
        ("1 2 3 4 5 6 7 8 mine ", &json!(true))
    );

    send(&world, &id, "no, also add a file");
    let log = world.sh(&format!("git log --format='%an %ce %s' --numstat main..{branch}"));
    assert_eq!(log, "T t@example.com Spell out the first number\n\n1\t1\ta\n1\t0\tsub/new\n");
    assert_eq!(world.sh("git for-each-ref refs/rouse"), "");

    world.kill_host();
    assert_eq!((&owner(&world)["branch"], &owner(&world)["unapplied"]), (&json!(branch), &json!(true)));
    send(&world, &id, "/apply").has("Applied 2 files: a, sub/new");
    assert_eq!(
        (flat(&world, "a").as_str(), &owner(&world)["unapplied"]),
        ("one 2 3 4 5 6 7 8 mine ", &json!(false))
    );
    world.rouse(&["prune", "conversations", "--yes"]).ok();
    assert_eq!(
        world.sh("git branch --format='%(refname)'; ls ../home/.local/state/rouse/agents"),
        "refs/heads/main\n"
    );
}

#[test]
fn a_commit_that_was_pushed_is_built_upon_and_a_taken_name_is_passed_over() {
    let spawn =
        call("spawn_agents", json!({ "agents": [{ "task": "Fix: the ~parser~..", "worktree": true }] }));
    let child = vec![edit("a", "1", "one"), say("done"), edit("a", "2", "two")];
    let model = Model::casts([("lead", vec![spawn]), ("Fix", child)]);
    let setup = "git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main:rouse/fix-the-parser";
    let world = repository(World::new(&model), setup);
    world.run("lead");
    assert_eq!(branch(&world), "rouse/fix-the-parser-2");
    world.sh("git push -q origin rouse/fix-the-parser-2");
    send(&world, &owner_id(&world), "And the second");
    assert_eq!(
        world.sh("git log --format=%s main..rouse/fix-the-parser-2"),
        "And the second\nFix: the ~parser~..\n"
    );
}

#[test]
fn a_worktree_needs_a_repository_and_a_new_conversation() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.rouse(&["run", "--worktree", "go"]).fails(2).has("needs a git repository");
    world.rouse(&["run", "--worktree", "--continue", "go"]).fails(2).has("cannot be used with");
    let neovim = Neovim::start(&world);
    neovim.command("AgentNew ++wroktree go");
    neovim.notes().has("no option ++wroktree");
    neovim.command("AgentNew ++worktree my words");
    neovim.shows("needs a git repository");
    assert_eq!(neovim.buffer("rouse-prompt"), "my words");
    assert!(world.rows().is_empty());
}

#[test]
fn a_second_agent_is_offered_a_worktree_while_the_first_is_editing() {
    let first = vec![edit("a", "1", "one"), monitor("slow", held("job"))];
    let second = || vec![edit("b", "1", "one")];
    let model = Model::casts([("first", first), ("second", second()), ("fourth", second())]);
    let world = repository(World::new(&model), "");
    world.gates(&["job"]);
    let first = world.detach("first");
    world.row(&first, "waiting");

    let neovim = Neovim::start(&world);
    neovim.command("AgentNew second");
    until_shown("is editing this checkout", || neovim.menus());
    assert_eq!(neovim.buffer("rouse-prompt"), "second");
    neovim.choose(&["of its own"]);
    neovim.keys("<C-w>b<CR>");
    neovim.shows("1 changed file on");
    assert_eq!(
        (world.read("b").as_str(), flat(&world, worktree(&world).join("a"))),
        (LINES, flat(&world, "a"))
    );

    // CTRL-C at Neovim's own menu leaves the chat able to send.
    neovim.lua(
        "_G.stub, vim.ui.select = vim.ui.select, dofile(vim.env.VIMRUNTIME .. '/lua/vim/ui.lua').select",
    );
    neovim.command("AgentNew third");
    neovim.until("vim.fn.mode() == 'c'");
    neovim.keys("<C-c>");
    neovim.until("vim.fn.mode() == 'n'");
    neovim.lua("vim.ui.select = stub");
    neovim.choose(&["same files"]);
    neovim.keys("<C-w>b<CR>");
    model.request_of("third", 0).system.lacks("git worktree");
    neovim.choose(&["from the board", "of its own"]);
    crate::board::press(&neovim, "first", "c");
    assert!(world.row("from-board", "done")["worktree"].is_string());
    let mut terminal = Terminal::start(&world, &["run", "fourth"]);
    terminal.shows("Work in a worktree?");
    terminal.keys("\r");
    assert_eq!((terminal.exit_code(), world.read("b").as_str()), (0, LINES));
    world.rouse(&["run", "fifth"]).err.has("is editing this checkout too");

    world.release("job");
    world.row(&first, "done");
    world.rouse(&["run", "sixth"]).err.lacks("is editing");
}

#[test]
fn included_files_are_copied_and_never_stored_committed_or_applied() {
    let script = "cat .env out/local.yml out/link; ls out; : > .gitignore; git add -A; git commit -qm all";
    let model = Model::plays([bash(script), say("done"), edit("out/local.yml", "private", "changed")]);
    let setup = r"mkdir out; echo API_KEY=hunter2hunter2 > .env; echo private > out/local.yml; touch out/other
        echo shared > ../shared; ln -s ../../shared out/link
        printf '\xef\xbb\xbf.env\r\n# settings\r\nout/l*\r\n' > .worktreeinclude";
    let world = repository(World::auto(&model), setup);
    let id = run_apart(&world, "go");
    model.request(1).last().has("API_KEY=").has("private").has("shared").lacks("hunter2").lacks("other");
    send(&world, &id, "edit it");
    let objects = "for git in .git ../home/.local/state/rouse/{worktrees/*/store,checkpoints/*}; do
        git --git-dir=$git cat-file --batch-all-objects --batch || true; done";
    world.sh(objects).lacks("hunter2").lacks("private").lacks("changed");

    let neovim = Neovim::start(&world);
    bring_home(&neovim, &id, &["with 1 commit, and remove", "Keep"]);
    neovim.menus().has("out/").lacks(".env");
    assert_eq!(world.read("out/local.yml"), "private\n");
}

#[test]
fn an_included_file_is_neither_landed_nor_a_way_to_read_what_is_hidden() {
    let model =
        Model::plays([bash("git add --force .env; git commit -qm key"), say("done"), write("new", "x")]);
    let world = repository(World::auto(&model), "echo KEY=1 > .env; echo .env > .worktreeinclude");
    let id = run_apart(&world, "go");
    world.rouse(&["send", &id, "/apply commits"]).fails(1).has("hold your .env");

    world.sh("echo private > ~/key; ln -sf ~/key .worktreeinclude; touch untracked");
    run_apart(&world, "again");
    world.sh("cat ../home/.local/state/rouse/worktrees/*/excludes").has("/untracked").lacks("private");

    let model = Model::plays([bash("ls out; cat out/keys")]);
    let hiding = World::with(&model, "sandbox.hide = ['~/../project/out/keys']");
    let world = repository(hiding, "mkdir out; echo private > out/keys; echo out/ > .worktreeinclude");
    run_apart(&world, "go");
    model.request(1).last().has("keys").lacks("private");
}

#[test]
fn setup_runs_confined_before_the_first_request_and_its_output_is_no_loss() {
    let setup = "[worktree]\nsetup = 'mkdir out && touch out/dep && echo ready; touch ~/escaped'";
    let (model, world) = setting_up([bash("ls out")], setup);
    world.rouse(&["run", "--worktree", "go"]).err.has("its worktree was removed");
    model.request(0).told().has("\"setup\"").has("ready");
    model.request(1).last().has("dep");
    assert!(!world.exists("../home/escaped") && !world.exists("out"));
}

#[test]
fn setup_is_judged_as_any_command_and_an_untrusted_projects_does_not_run() {
    let (model, world) = setting_up([], "approval = 'edits'");
    world.write(".rouse/config.toml", "[worktree]\nsetup = 'touch ~/ran'");
    world.rouse(&["run", "--worktree", "go"]).err.lacks("touch");
    world.rouse(&["run", "--worktree", "--trust", "go"]).err.has("Denied").has("is not set up");
    model.request(1).told().has("is not set up");
    assert!(!world.exists("../home/ran"));

    let mut terminal = Terminal::start(&world, &["run", "--worktree", "--trust", "go"]);
    terminal.shows("y: once");
    terminal.keys("y\r");
    assert_eq!(terminal.exit_code(), 0);
    assert!(world.exists("../home/ran"));
}

#[test]
fn setup_outlives_the_host_and_runs_once() {
    let settings = format!("approval = 'auto'\n[worktree]\nsetup = 'echo x >> ~/runs; {}'", held("job"));
    let (model, world) = setting_up([], &settings);
    world.gates(&["job"]);
    let id = world.rouse(&["run", "--worktree", "--detach", "go"]).ok();
    until("the setup has not begun", || world.exists("../home/runs"));
    world.kill_host();
    world.row(&id, "working");
    assert!(model.requests().is_empty());
    world.release("job");
    world.row(&id, "done");
    assert_eq!((world.read("../home/runs").as_str(), model.requests().len()), ("x\n", 1));
}

#[test]
fn undo_steps_back_through_turns_in_the_worktree_and_applies_to_the_project() {
    let model = Model::plays([edit("a", "1", "one"), say("done"), bash("rm b; sed -i s/2/two/ a")]);
    let world = repository(World::new(&model), "");
    let neovim = Neovim::start(&world);
    neovim.command("AgentNew ++worktree");
    say_to(&neovim, "first");
    say_to(&neovim, "second");
    let (id, dir) = (owner_id(&world), worktree(&world));
    send(&world, &id, "/apply");
    undo_in(&neovim).has("Restored");
    assert_eq!((world.sh("git status --short").as_str(), &owner(&world)["unapplied"]), ("", &json!(true)));

    world.write(dir.join("a"), world.read(dir.join("a")).replace('9', "mine"));
    undo_in(&neovim).has("in the worktree: a, b");
    assert_eq!([flat(&world, dir.join("a")), world.read(dir.join("b"))], ["one 2 3 4 5 6 7 8 mine ", LINES]);
    assert_eq!(world.sh(&format!("git diff --name-only main {}", branch(&world))), "a\n");
    send(&world, &id, "/redo");
    assert!(!dir.join("b").exists() && world.exists("b"));
    send(&world, &id, "/redo");
    assert!(!world.exists("b"));
}

#[test]
fn a_fork_gets_a_worktree_of_its_own_with_the_work_so_far() {
    let model = Model::plays([edit("a", "1", "one"), say("done"), edit("b", "1", "one")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    let source = worktree(&world);
    let forked = send(&world, &id, "/fork");
    let fork = forked.rsplit(' ').next().unwrap();
    send(&world, fork, "and b");
    model.request(2).system.has(fork).lacks(&id);
    assert_eq!([world.read(source.join("b")), world.sh("git status --short")], [LINES, ""]);
    send(&world, fork, "/apply").has("Applied 2 files: a, b");
}

#[test]
fn children_share_their_parents_worktree_or_get_one_that_comes_back_to_it() {
    let specs = json!([{ "task": "shares" }, { "task": "apart", "name": "kid", "worktree": true }]);
    let lead = vec![
        edit("a", "1", "one"),
        call("spawn_agents", json!({ "agents": specs })),
        call("apply", json!({ "id": "kid" })),
    ];
    let model = Model::casts([
        ("lead", lead),
        ("shares", vec![edit("b", "1", "one")]),
        ("apart", vec![edit("a", "one", "uno")]),
    ]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "lead");
    assert_eq!(world.sh("git status --short"), "");
    let neovim = Neovim::start(&world);
    bring_home(&neovim, &id, &[REMOVE]);
    until_removed(&world, &neovim);
    assert_eq!([flat(&world, "a"), flat(&world, "b")], ["uno 2 3 4 5 6 7 8 9 ", "one 2 3 4 5 6 7 8 9 "]);
}

/// Has the host killed by the first git command whose arguments match the pattern, once that has run.
fn kill_host_after(world: &World, pattern: &str) {
    world.sh(&format!(
        r#"mkdir -p ../bin; rm -rf ~/killed; cat > ../bin/git.new <<'END'
#!/bin/sh
case "$*" in {pattern}) if mkdir "${{0%/*}}/../home/killed" 2>/dev/null; then /usr/bin/git "$@"; kill -9 $PPID; exit; fi;; esac
exec /usr/bin/git "$@"
END
        chmod +x ../bin/git.new; mv ../bin/git.new ../bin/git"#
    ));
}

#[test]
fn a_host_that_is_killed_during_a_rebase_commits_nothing_of_the_users() {
    let model = Model::plays([edit("a", "1", "one")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    world.sh("echo 10 >> b; git commit -qam mine; echo private > notes");
    kill_host_after(&world, "*--3way*");
    world.rouse(&["send", &id, "/apply rebase"]).fails(1);
    send(&world, &id, "one more turn");
    world.rouse(&["send", &id, "/apply commits"]).fails(1).has("rebase it again");
    send(&world, &id, "/apply rebase");
    send(&world, &id, "/apply commits");
    assert_eq!(world.sh("git log --format=%s; git status --short"), "go\nmine\nfirst\n?? notes\n");
    world.sh("git cat-file --batch-all-objects --batch").has("one").lacks("private");
}

#[test]
fn a_host_that_is_killed_while_it_makes_or_removes_a_worktree_loses_nothing() {
    for (making, removing) in
        [("*worktree\\ add*", "*worktree\\ remove*"), ("*pack-objects*", "*branch\\ --delete*")]
    {
        let model = Model::plays([edit("a", "1", "one"), say("done"), edit("a", "2", "two")]);
        let world = repository(World::new(&model), "sed -i s/9/mine/ a; echo notes > notes");
        kill_host_after(&world, making);
        world.rouse(&["run", "--worktree", "go"]).ok();
        let id = owner_id(&world);
        assert!(world.exists("../home/killed"));
        assert_eq!(world.sh("git branch --list 'rouse/*'").lines().count(), 1);
        send(&world, &id, "/apply").has("Applied 1 file: a");

        kill_host_after(&world, removing);
        world.rouse(&["prune", "worktrees", "--yes"]).fails(1);
        send(&world, &id, "again");
        send(&world, &id, "/apply");
        assert_eq!([flat(&world, "a"), flat(&world, "notes")], ["one two 3 4 5 6 7 8 mine ", "notes "]);
        assert_eq!(world.sh("git worktree list").lines().count(), 2);
    }
}

#[test]
fn undoing_a_turn_leaves_what_the_user_saved_in_the_worktree_during_it() {
    let model = Model::plays([edit("a", "1", "one"), monitor("slow", held("job"))]);
    let world = repository(World::new(&model), "");
    world.gates(&["job"]);
    let id = world.rouse(&["run", "--worktree", "--detach", "go"]).ok();
    world.row(&id, "waiting");
    let (neovim, dir) = (Neovim::start(&world), worktree(&world));
    neovim.command(&format!("AgentReview {id}"));
    neovim.until(&format!("vim.wo.diff and require('rouse.host.store').rows['{id}']"));
    neovim.command(&format!("tabedit {0}/a | call setline(9, 'mine') | write", dir.display()));
    neovim.command(&format!("edit {0}/notes | call setline(1, 'mine') | write", dir.display()));
    neovim.command("tabprevious");
    crate::support::changes::lists(&neovim, "M a  +2 -2\nA notes  +1 -0");
    world.release("job");
    world.row(&id, "done");
    send(&world, &id, "/undo").has("in the worktree: a.");
    assert_eq!(
        [flat(&world, dir.join("a")), flat(&world, dir.join("notes"))],
        ["1 2 3 4 5 6 7 8 mine ", "mine "]
    );
}

#[test]
fn a_conversation_that_was_only_named_and_configured_is_offered_a_worktree_too() {
    let first = vec![edit("a", "1", "one"), monitor("slow", held("job"))];
    let model = Model::casts([("first", first), ("second", vec![edit("b", "1", "one")])]);
    let world = repository(World::new(&model), "");
    world.gates(&["job"]);
    world.row(&world.detach("first"), "waiting");
    let neovim = Neovim::start(&world);
    neovim.choose(&["of its own"]);
    for command in ["AgentNew /new apart", "Agent /approval auto", "Agent second"] {
        neovim.command(command);
    }
    neovim.shows("1 changed file on rouse/apart");
    assert_eq!((world.read("b").as_str(), &owner(&world)["approval"]), (LINES, &json!("auto")));
    world.release("job");
}

#[test]
fn what_the_first_message_attaches_is_named_as_the_worktrees_copy() {
    let model = Model::plays([]);
    let world = repository(World::new(&model), "mkdir sub; echo x > sub/x");
    let neovim = Neovim::start(&world);
    neovim.command("edit a | cd sub");
    neovim.command("1,2AgentNew ++worktree see @x and @buffer");
    let request = model.request(0);
    let told = request.told();
    told.has("<selection path=\"../a\"").has("<file path=\"./x\">").has("<buffer>\n../a, with");
    told.lacks(world.project.to_str().unwrap());
}
