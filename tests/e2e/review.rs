//! `:AgentReview`, `:AgentUndo` and `:AgentRedo`.

use std::fs;

use crate::support::{changes::*, *};

fn start(world: World, setup: &str) -> (World, Neovim) {
    world.write("a", LINES);
    world.sh(setup);
    let neovim = Neovim::start(&world);
    (world, neovim)
}

#[test]
fn undo_takes_back_what_a_command_created_changed_and_deleted_and_redo_brings_it_back() {
    let changes = "mkdir -p new/deep; echo x > new/deep/made; echo 10 >> a; rm gone link; mv dir moved; chmod -x run; \
                   ln -s a other; echo y > ignored; printf '\\0\\2' > binary; rm swap; mkdir swap; echo z > swap/in";
    let model = Model::plays([bash(changes)]);
    let setup = "echo ignored > .gitignore; echo '* text eol=crlf' > .gitattributes; printf 'a\\r\\nb\\n' > gone; \
                 ln -s gone link; mkdir dir; echo d > dir/file; echo r > run; chmod +x run; printf '\\0\\1' > binary; echo s > swap";
    let (world, neovim) = start(World::auto(&model), setup);
    let state = || {
        world.sh("find . ! -name ignored -printf '%p %y %m %l\\n' | sort; cat a binary; cat gone swap swap/in || true")
    };
    let before = state();
    say_to(&neovim, "go");
    let after = state();

    undo_in(&neovim).has("Restored ").has("Deleted ");
    assert_eq!((state(), world.read("ignored")), (before.clone(), "y\n".into()));
    answer(&neovim, "AgentRedo");
    assert_eq!(state(), after);
    undo_in(&neovim);
    assert_eq!(state(), before);
    say_to(&neovim, "next");
    model.request(2).told().has("The user restored these files");
    neovim.shows("◆ You restored these files").lacks("The user");
}

#[test]
fn checkpoints_leave_the_repository_alone_and_say_what_they_skip() {
    let gate = Gate::default();
    let model = Model::plays([
        say("thinking").pause(&gate, " done"),
        bash("echo 10 >> a; echo x >> huge; : > .gitignore"),
    ]);
    let setup = "git init -q; git add a; echo secret > .gitignore; echo key > secret; head -c 6000000 /dev/zero > huge";
    let (world, neovim) = start(World::auto(&model), setup);
    let repository = || world.sh("find .git -type f | sort | xargs cksum");
    let before = repository();
    neovim.command("Agent only talk");
    neovim.shows("thinking");
    gate.open();
    neovim.until("require('rouse').list()[1].state == 'done'");
    assert!(!world.state().join("checkpoints").exists());

    say_to(&neovim, "go");
    neovim.shows("Too large for checkpoints");
    undo_in(&neovim).has("Not restored: ").has("huge");
    assert_eq!([world.read("a"), world.read("secret"), repository()], [LINES, "key\n", &before]);
    assert_eq!(fs::metadata(world.project.join("huge")).unwrap().len(), 6_000_002);
}

#[test]
fn the_users_own_changes_survive_an_undo_and_a_conflict_blocks_only_its_file() {
    let script = format!("sed -i s/1/one/ a; {}; sed -i s/9/nine/ a; echo new > b", held("half"));
    let model = Model::plays([bash(script)]);
    let (world, neovim) = start(World::auto(&model), "");
    world.gates(&["half"]);
    neovim.command("Agent go");
    until("the command has not begun", || world.read("a").starts_with("one"));
    neovim.command("edit a | 5s/5/during/ | write | new mine | call setline(1, 'mine') | write | close");
    answer(&neovim, "AgentUndo").has("stop it first");
    world.release("half");
    world.row("project", "done");

    world.sh("sed -i s/nine/clash/ a");
    undo_in(&neovim).has("Not restored: a");
    assert_eq!((flat(&world, "a"), world.exists("b")), ("one 2 3 4 during 6 7 8 clash".into(), false));
    world.sh("sed -i 's/clash/nine/; s/3/after/' a");
    neovim.command("close | edit! | 7s/7/unsaved/");
    undo_in(&neovim).has("Restored ");
    assert_eq!(flat(&world, "a"), "1 2 after 4 during 6 7 8 9");
    assert_eq!(neovim.text("table.concat(vim.fn.getline(1, '$'), ' ')"), "1 2 after 4 during 6 unsaved 8 9");
    assert!(world.exists("mine") && !world.exists("b"));
}

#[test]
fn an_edit_to_unsaved_text_is_reviewed_and_undone_even_once_it_is_saved() {
    let model = Model::plays([edit("a", "1", "one")]);
    let (world, neovim) = start(World::new(&model), "");
    neovim.command("edit a | 9s/9/mine/");
    say_to(&neovim, "go");
    neovim.command("write | AgentReview");
    lists(&neovim, "M a  +1 -1");
    undo_in(&neovim).has("Restored ");
    assert_eq!(flat(&world, "a"), "1 2 3 4 5 6 7 8 mine");
}

#[test]
fn a_review_keeps_reverts_and_comments_by_hunk_and_by_file() {
    let script = "sed -i 's/1/one/; s/5/five/; s/9/nine/' a; echo x > made; rm gone; printf '\\0' > binary";
    let model = Model::plays([bash("echo early > first"), say("ok"), bash(script)]);
    let (world, neovim) = start(World::auto(&model), "echo old > gone");
    neovim.command("edit a | nnoremap <buffer> dp mine");
    say_to(&neovim, "first");
    say_to(&neovim, "second");
    neovim.command("AgentReview");
    lists(&neovim, "M a  +3 -3\nA binary\nD gone  +0 -1\nA made  +1 -0");
    neovim.until("vim.wo.diff and vim.fn.expand('%:t') == 'a' and vim.fn.maparg('dc') ~= ''");

    neovim.keys("1Gdp");
    lists(&neovim, "M a  +2 -2\nA binary\nD gone  +0 -1\nA made  +1 -0");
    neovim.keys("5Gdo");
    lists(&neovim, "M a  +1 -1\nA binary\nD gone  +0 -1\nA made  +1 -0");
    assert_eq!(flat(&world, "a"), "one 2 3 4 5 6 7 8 nine");
    neovim.choose(&["why %{nine}?"]);
    neovim.keys("9Gdc");
    neovim.shows("◆ why %{nine}?");

    neovim.keys("<C-w>t3GdO");
    lists(&neovim, "M a  +1 -1\nA binary\nA made  +1 -0");
    neovim.keys("2GdO");
    lists(&neovim, "M a  +1 -1\nA made  +1 -0");
    neovim.keys("2GdP");
    lists(&neovim, "M a  +1 -1");
    assert_eq!([world.read("gone"), world.read("made")], ["old\n", "x\n"]);
    neovim.keys("gw");
    lists(&neovim, "M a  +1 -1\nA first  +1 -0");

    neovim.keys("gs");
    let told = model.request(4).told();
    told.has("a:9\n````diff\n-9\n+nine\n````\nwhy %{nine}?").has("reverted the changes to gone");
    neovim.until("vim.fn.tabpagenr('$') == 1 and not vim.wo.diff and vim.fn.maparg('dp') == 'mine'");
    assert_eq!(neovim.text("vim.fn.maparg('dc')"), "");
}

#[test]
fn the_tree_restores_the_files_to_any_point() {
    let steps =
        [edit("a", "1", "one"), say("first"), edit("a", "5", "five"), edit("a", "9", "nine"), say("second")];
    let model = Model::plays(steps);
    let (world, neovim) = start(World::new(&model), "");
    say_to(&neovim, "do one");
    say_to(&neovim, "do two");
    let pick = |keys: &str, expected: &str| {
        neovim.command("AgentTree");
        neovim.until("vim.bo.filetype == 'rouse-tree'");
        neovim.keys(keys);
        until(expected, || flat(&world, "a") == expected);
    };
    pick("5GU", "one 2 3 4 five 6 7 8 9");
    pick("1Gu", "1 2 3 4 5 6 7 8 9");
    until("the message is not reopened", || neovim.buffer("rouse-prompt") == "do one");
    pick("7Gu", "one 2 3 4 five 6 7 8 nine");
}

#[test]
fn children_count_a_background_job_is_of_unknown_cause_and_other_agents_do_not_count() {
    let model = Model::casts([
        (
            "lead",
            vec![
                call("spawn_agents", json!({ "agents": [{ "task": "helper" }] })),
                monitor("late", format!("{}; echo x > by-job", held("late"))),
            ],
        ),
        ("helper", vec![call("write", json!({ "path": "by-child", "content": "x" }))]),
        ("stranger", vec![edit("a", "1", "one")]),
    ]);
    let (world, neovim) = start(World::new(&model), "");
    world.gates(&["late"]);
    let lead = world.detach("lead");
    world.row(&lead, "waiting");
    world.run("stranger");
    world.release("late");
    world.row(&lead, "done");
    world.kill_host();
    neovim.command(&format!("AgentReview {lead}"));
    lists(&neovim, "A by-child  +1 -0\nA by-job  +1 -0  (cause unknown)");
}

#[test]
fn undo_deletes_no_file_that_a_checkpoint_had_left_out() {
    let script =
        ": > .gitignore; sed -i s/key/KEY/ .env; sed -i 2,\\$d huge; mv a b; echo 10 >> b; echo x > logs/new";
    let model = Model::plays([bash(script), say("ok"), bash("mv old.log kept")]);
    let setup = "printf '.env\\n*.log' > .gitignore; echo key > .env; seq 1000000 > huge; mkdir logs; touch logs/a.log old.log";
    let (world, neovim) = start(World::auto(&model), setup);
    say_to(&neovim, "go");
    undo_in(&neovim).has("Deleted ").has("logs/new");
    assert_eq!([world.read(".env"), world.read("huge"), world.read("a")], ["KEY\n", "1\n", LINES]);
    say_to(&neovim, "move");
    undo_in(&neovim);
    assert!(world.exists("kept") || world.exists("old.log"));
}

#[test]
fn undo_reaches_the_disk_behind_a_modified_buffer_and_saves_none_of_it() {
    let model = Model::plays([edit("a", "mine", "MINE"), bash("sed -i s/1/one/ a")]);
    let (world, neovim) = start(World::auto(&model), "");
    neovim.command("edit a | call append('$', 'mine')");
    say_to(&neovim, "go");
    undo_in(&neovim).has("Restored ");
    assert_eq!([world.read("a"), neovim.text("vim.fn.getline('$')")], [LINES, "mine"]);
}

#[test]
fn a_file_that_cannot_be_restored_is_named_and_a_revert_loses_no_saved_line() {
    let model =
        Model::plays([bash("sed -i s/1/one/ a; rm swap; mkdir swap; touch swap/ignored; echo x > new")]);
    let (world, neovim) = start(World::auto(&model), "echo ignored > .gitignore; echo s > swap");
    say_to(&neovim, "go");
    world.write("new", "x\nmine\n");
    neovim.command("AgentReview");
    neovim.until("vim.wo.diff");
    answer(&neovim, "1wincmd w | 2 | normal dO").has("new");
    undo_in(&neovim).has("Not restored: ").has("swap");
    assert_eq!([world.read("a"), world.read("new")], [LINES, "x\nmine\n"]);
}

#[test]
fn in_a_new_neovim_undo_asks_about_the_conversation_that_was_used_last() {
    let model = Model::casts([
        ("older", vec![monitor("long", "sleep 600")]),
        ("newer", vec![call("write", json!({ "path": "new", "content": "x" }))]),
    ]);
    let world = World::new(&model).granting(&["sleep"]);
    world.row(&world.detach("older"), "waiting");
    world.run("newer");
    world.write("mine", "y");

    let neovim = Neovim::start(&world);
    neovim.choose(&["Cancel", "Undo"]);
    neovim.command("AgentUndo");
    until_shown("Undo the last changes of “newer”?", || neovim.menus());
    assert!(world.exists("new"));
    answer(&neovim, "AgentUndo").has("Deleted ");
    assert!(world.exists("mine") && !world.exists("new"));
}

#[test]
fn a_save_in_gits_own_directory_is_no_change() {
    let model =
        Model::plays([monitor("long", "sleep 600").and("write", json!({ "path": "new", "content": "x" }))]);
    let (world, neovim) = start(World::new(&model).granting(&["sleep"]), "git init -q");
    neovim.command("Agent go");
    world.row("project", "waiting");
    world.write(".git/todo", "git's\n");
    neovim.command("split .git/todo | call setline(1, 'mine') | write | bwipeout");
    world.sh("rm .git/todo");
    undo_in(&neovim).has("Deleted ").lacks("todo");
    assert!(!world.exists("new") && !world.exists(".git/todo"));
}

#[test]
fn a_review_survives_edit_and_its_unsent_comments_the_editor() {
    let model = Model::plays([edit("a", "5", "five")]);
    let (world, neovim) = start(World::new(&model), "");
    say_to(&neovim, "go");
    neovim.command("AgentReview");
    neovim.until("vim.wo.diff");
    neovim.command("windo edit");
    lists(&neovim, "M a  +1 -1");
    neovim.choose(&["why five?"]);
    neovim.keys("5Gdc");
    until_shown("1 comment", || neovim.notes());
    neovim.keys("do");
    until("the hunk is not reverted", || world.read("a") == LINES);
    neovim.quit("qa");

    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    neovim.buffer("rouse-prompt").has("+five").has("why five?");
}
