//! What the user does around a worktree without rouse: editing there, merging with git, and starting other agents.

use super::*;
use crate::board::until_board;

#[test]
fn undo_leaves_and_names_what_another_program_changed_during_the_turn() {
    let thinking = Gate::default();
    let script = json!({ "command": "sed -i s/2/two/ a; echo x > new" });
    let model = Model::plays([
        edit("a", "1", "one"),
        say("hm").pause(&thinking, "").and("bash", script),
        monitor("slow", held("job")),
    ]);
    let world = repository(World::new(&model), "");
    world.gates(&["job"]);
    let id = world.rouse(&["run", "--worktree", "--detach", "go"]).ok();
    model.request(1);
    let dir = worktree(&world);
    world.sh(&format!("cd '{}'; sed -i s/9/mine/ a", dir.display()));
    thinking.open();
    world.row(&id, "waiting");
    world.kill_host();
    world.write(dir.join("notes"), "mine\n");
    world.release("job");
    world.row(&id, "done");

    send(&world, &id, "/undo").has("in the worktree: a, new.").has("may have changed them: a, notes.");
    assert_eq!(
        [flat(&world, dir.join("a")), flat(&world, dir.join("notes"))],
        ["1 2 3 4 5 6 7 8 mine ", "mine "]
    );
    assert!(!dir.join("new").exists());
    send(&world, &id, "/undo all").has("in the worktree: a, notes.").lacks("Left alone");
    assert_eq!((world.read(dir.join("a")).as_str(), dir.join("notes").exists()), (LINES, false));
    send(&world, &id, "/redo");
    send(&world, &id, "/redo");
    assert_eq!(flat(&world, dir.join("a")), "one two 3 4 5 6 7 8 mine ");
}

#[test]
fn a_line_that_the_user_has_rewritten_since_stays_and_holds_up_no_other_files_undo() {
    let model = Model::plays([bash("sed -i s/1/one/ a b")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    let dir = worktree(&world);
    let mine = world.write(dir.join("a"), LINES.replace('1', "mine"));
    send(&world, &id, "/undo").has("Restored in the worktree: b.").has("have changed since: a.");
    assert_eq!([flat(&world, mine).as_str(), &world.read(dir.join("b"))], ["mine 2 3 4 5 6 7 8 9 ", LINES]);
}

#[test]
fn undo_restores_an_ignored_file_that_the_user_had_put_in_the_worktree() {
    let model = Model::plays([edit("a", "1", "one"), say("done"), edit("out/local", "mine", "edited")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    let file = world.write(worktree(&world).join("out/local"), "mine\n");
    send(&world, &id, "edit it");
    assert_eq!(world.read(&file), "edited\n");
    send(&world, &id, "/undo all");
    assert_eq!(world.read(&file), "mine\n");
}

#[test]
fn the_lists_follow_work_that_the_user_merges_or_throws_out_with_git() {
    let model = Model::plays([edit("a", "1", "one")]);
    let world = repository(World::new(&model), "");
    run_apart(&world, "go");
    let branch = branch(&world);
    for (script, unapplied) in [
        (format!("git merge -q --squash {branch}"), false),
        ("git reset -q --hard".to_owned(), true),
        (format!("git merge -q --no-edit -s ours --no-ff {branch}"), false),
        ("git reset -q --hard HEAD~".to_owned(), true),
    ] {
        world.sh(&script);
        assert_eq!(owner(&world)["unapplied"], unapplied, "{script}");
    }

    world.kill_host();
    let neovim = Neovim::start(&world);
    neovim.command("AgentBoard");
    until_board(&neovim, &["project", "•±✓ go"]);
    world.sh(&format!("git merge -q {branch}"));
    until_board(&neovim, &["project", "• ✓ go"]);
}

#[test]
fn git_diff_has_the_agents_edits_to_a_file_that_the_user_had_not_committed() {
    let model = Model::plays([
        bash("sed -i s/1/one/ a b; git --no-pager diff"),
        say("done"),
        bash("git diff"),
        bash("sed -i s/2/two/ a; git status --short"),
        bash("git diff"),
    ]);
    let world = repository(World::new(&model), "sed -i s/9/mine/ a");
    let id = run_apart(&world, "go");
    model.request(1).last().has("+++ b/b").has("+++ b/a\n@@ -1,4 +1,4 @@\n-1\n+one").lacks("mine");
    let shown = world.sh(&format!("git -C '{}' diff --numstat main", worktree(&world).display()));
    assert_eq!(shown, "1\t1\ta\n1\t1\tb\n");

    send(&world, &id, "again");
    model.request(3).last().lacks("+one").lacks("passes over");
    model.request(4).last().has("your edits to a,").lacks("+two");
    model.request(5).last().has("+two").lacks("+one");
}

#[test]
fn a_new_conversation_in_an_attached_terminal_is_offered_a_worktree() {
    let first = vec![edit("a", "1", "one"), monitor("slow", held("job"))];
    let model = Model::casts([("first", first), ("second", vec![edit("b", "1", "one")])]);
    let world = repository(World::new(&model), "");
    world.gates(&["job"]);
    world.row(&world.detach("first"), "waiting");
    let mut terminal = Terminal::start(&world, &["attach", "first"]);
    terminal.shows("── waiting");
    terminal.keys("/new\rsecond\r");
    terminal.shows("Work in a worktree?").has("❯ second\n? first is editing this checkout");
    terminal.keys("y");
    terminal.shows("1 changed file on rouse/second");
    assert_eq!(world.read("b"), LINES);

    terminal.keys("/new\rthird\rn");
    model.request_of("third", 0).system.lacks("git worktree");
    world.release("job");
}

#[test]
fn a_worktree_stays_while_another_agent_works_in_it() {
    let gate = Gate::default();
    let model =
        Model::casts([("go", vec![edit("a", "1", "one")]), ("guest", vec![say("hm").pause(&gate, "")])]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    let mut run = world.program(ROUSE);
    run.args(["run", "--detach", "guest"]).current_dir(worktree(&world));
    let guest = world.launch(&mut run).finish().ok();
    let neovim = Neovim::start(&world);
    bring_home(&neovim, &id, &[REMOVE]);
    until_shown("guest is at work in the worktree of go", || neovim.notes());
    gate.open();
    world.row(&guest, "done");
    bring_home(&neovim, &id, &["Delete its"]);
    until_removed(&world, &neovim);
}

#[test]
fn git_removes_a_worktree_only_once_the_branch_has_all_of_the_work() {
    let thinking = Gate::default();
    let model = Model::plays([
        write("out/report", "x"),
        say("hm").pause(&thinking, ""),
        bash("rm out/report; sed -i s/1/one/ a"),
    ]);
    let world = repository(World::new(&model), "");
    let id = world.rouse(&["run", "--worktree", "--detach", "go"]).ok();
    model.request(1);
    let dir = worktree(&world);
    let remove = || world.sh(&format!("git worktree remove '{}' 2>&1 || true", dir.display()));
    remove().has("rouse prune");
    thinking.open();
    world.row(&id, "done");
    remove().has("rouse prune");

    send(&world, &id, "again");
    world.sh(&format!("git worktree lock '{}'", dir.display()));
    send(&world, &id, "/apply commits");
    world.rouse(&["prune", "--discard", &id, "--yes"]).out.has("the worktree is locked");
    world.sh(&format!("git worktree unlock '{}'", dir.display()));
    assert_eq!((remove().as_str(), dir.exists()), ("", false));
}

#[test]
fn git_does_not_remove_an_ignored_file_that_a_command_made() {
    let model = Model::plays([bash("mkdir -p out; echo findings > out/report")]);
    let world = repository(World::new(&model), "");
    run_apart(&world, "go");
    let dir = worktree(&world);
    world.sh(&format!("git worktree remove '{}' 2>&1 || true", dir.display())).has("rouse prune");
    assert_eq!(world.read(dir.join("out/report")), "findings\n");
}

#[test]
fn git_does_not_remove_an_edit_that_it_passes_over() {
    let model = Model::plays([edit("a", "mine", "both")]);
    let world = repository(World::new(&model), "sed -i s/9/mine/ a");
    let id = run_apart(&world, "go");
    let dir = worktree(&world);
    world.sh(&format!("git worktree remove '{}' 2>&1 || true", dir.display())).has("rouse prune");
    world.read(dir.join("a")).has("both");
    world.rouse(&["prune", "--discard", &id, "--yes"]).ok();
    assert_eq!(world.sh("git worktree list").lines().count(), 1);
}

#[test]
fn undo_and_redo_keep_the_order_of_turns_and_applies() {
    let model = Model::plays([edit("a", "1", "one"), say("done"), edit("b", "1", "one")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    send(&world, &id, "/apply");
    send(&world, &id, "more");
    send(&world, &id, "/undo").has("in the worktree: b.");
    send(&world, &id, "/undo").has("before the worktree was applied: a.");
    send(&world, &id, "/redo").has("before the undo: a.");
    send(&world, &id, "/redo").has("in the worktree: b.");
}

#[test]
fn no_commit_is_added_in_the_middle_of_a_bisection() {
    let model = Model::plays([edit("a", "1", "one")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    world.sh("git bisect start");
    world.rouse(&["send", &id, "/apply commits"]).err.has("first finish your");
    assert_eq!(world.read("a"), LINES);
}

#[test]
fn listing_runs_no_git_while_nothing_changes() {
    let model = Model::plays([edit("a", "1", "one")]);
    let mut world = repository(World::new(&model), "");
    let trace = world.root.join("trace");
    world.set("GIT_TRACE", &trace.display().to_string());
    run_apart(&world, "go");
    world.rows();
    let before = world.read(&trace);
    before.has("update-ref");
    world.rows();
    assert_eq!(world.read(&trace), before);
}
