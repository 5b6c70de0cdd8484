//! Children that edit in worktrees of their own.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn start(world: World, setup: &str) -> (World, Neovim) {
    world.write("a", LINES);
    world.sh(setup);
    let neovim = Neovim::start(&world);
    (world, neovim)
}

/// Sends a message, and waits for the agent to be done with it.
fn say_to(neovim: &Neovim, text: &str) {
    neovim.lua("_G.done = false; vim.api.nvim_create_autocmd('User', { pattern = 'RouseDone', callback = function() done = true end })");
    neovim.command(&format!("Agent {text}"));
    neovim.until("done");
}

fn lists(neovim: &Neovim, expected: &str) {
    eventually(|| Some(neovim.buffer("rouse-review")).filter(|list| list != expected).map_or(Ok(()), Err));
}

fn flat(world: &World, path: &str) -> String {
    world.read(path).replace('\n', " ")
}

#[test]
fn children_edit_in_worktrees_of_the_present_files() {
    let spec = |name: &str| json!({ "task": name, "name": name, "worktree": true });
    let script =
        call("write", json!({ "path": "run", "content": "x" })).and("read", json!({ "path": "untracked" }));
    let model = Model::casts([
        (
            "lead",
            vec![call("spawn_agents", json!({ "agents": [spec("top"), spec("bottom"), spec("idle")] }))],
        ),
        ("top", vec![edit("a", "1", "one"), script, bash("chmod +x run")]),
        ("bottom", vec![edit("a", "9", "nine")]),
    ]);
    let setup = "git init -q; git add a; git -c user.name=T -c user.email=t@example.com commit -qm a; sed -i s/5/dirty/ a; echo here > untracked";
    let (world, neovim) = start(World::new(&model).granting(&["chmod"]), setup);
    let status = world.sh("git status --short");
    say_to(&neovim, "lead");
    let branch = format!("rouse/{}", world.row("top", "done")["id"].as_str().unwrap());
    let answers = model.request_of("lead", 1);
    answers
        .last()
        .has(&format!("on the branch {branch}"))
        .has("2 files changed")
        .has("its worktree was removed");
    assert_eq!(model.request_of("top", 2).results()[1], "here\n");
    let worktrees = || world.sh("git worktree list").lines().count() - 1;
    assert_eq!((world.sh("git status --short"), worktrees()), (status, 2));

    neovim.choose(&["and remove", "and keep"]);
    neovim.command("AgentReview top");
    lists(&neovim, "M a  +1 -1\nA run  +1 -0");
    neovim.command("AgentReview bottom");
    lists(&neovim, "M a  +2 -2\nA run  +1 -0");
    assert_eq!((flat(&world, "a").as_str(), worktrees()), ("one 2 3 4 dirty 6 7 8 nine ", 1));
    assert_ne!(world.project.join("run").metadata().unwrap().permissions().mode() & 0o100, 0);
    world.sh("git branch").lacks(&branch);
}

#[test]
fn a_worktree_is_all_that_its_child_may_change_and_needs_a_repository() {
    let spawn = || call("spawn_agents", json!({ "agents": [{ "task": "child", "worktree": true }] }));
    let model = Model::new(move |request| match (request.first().contains("child"), request.turn()) {
        (false, 0) => spawn(),
        (true, 0) => {
            let project = request.system.split("worktree of ").nth(1).unwrap().split(',').next().unwrap();
            call("write", json!({ "path": "in", "content": "x" }))
                .and("write", json!({ "path": format!("{project}/out"), "content": "x" }))
        }
        _ => say("done"),
    });
    let world = World::new(&model);
    world.run("lead");
    model.request(1).last().has("needs a git repository");
    world.sh("git init -q");
    world.run("lead");
    let results = model.request_of("child", 1);
    results.results()[0].has("Wrote");
    results.results()[1].has("Denied");
}

#[test]
fn a_worktree_is_kept_for_what_git_does_not_track() {
    let model = Model::casts([
        ("lead", vec![call("spawn_agents", json!({ "agents": [{ "task": "child", "worktree": true }] }))]),
        ("child", vec![call("write", json!({ "path": "out/report", "content": "x" }))]),
    ]);
    let world = World::new(&model);
    world.sh("git init -q; echo out > .gitignore; git init -q nested");
    world.run("lead");
    model.request_of("lead", 1).last().has("only what git does not track");
    assert_eq!(world.sh("cat ../home/.local/state/rouse/worktrees/*/out/report"), "x");
}

#[test]
fn a_worktree_is_kept_for_what_is_in_a_submodule() {
    let model = Model::casts([
        ("lead", vec![call("spawn_agents", json!({ "agents": [{ "task": "child", "worktree": true }] }))]),
        ("child", vec![call("write", json!({ "path": "module/work", "content": "x" }))]),
    ]);
    let world = World::new(&model);
    let commit = "git -c user.name=a -c user.email=a@localhost commit -qm first --allow-empty";
    world.sh(&format!("git init -q; git init -q module; (cd module; {commit}); git add module; {commit}"));
    world.run("lead");
    model.request_of("lead", 1).last().has("only what git does not track");
    assert_eq!(world.sh("cat ../home/.local/state/rouse/worktrees/*/module/work"), "x");
}
