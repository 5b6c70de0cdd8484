//! What the state directory takes: `rouse prune`, and the packing of checkpoints.

use std::fs;

use crate::support::*;

/// Runs the message as a command, and then answers.
fn obedient() -> Model {
    Model::new(|request| match request.last().strip_prefix("do ") {
        Some(command) => bash(command.lines().next().unwrap()),
        None => say("done"),
    })
}

/// Runs a new conversation to its end, and returns its id.
fn converse(world: &World, prompt: &str) -> String {
    let id = world.detach(prompt);
    world.row(&id, "done");
    id
}

fn prune(world: &World, arguments: &str) -> Ran {
    world.rouse(&["prune"].into_iter().chain(arguments.split_whitespace()).collect::<Vec<_>>())
}

fn sizes(world: &World) -> Vec<Value> {
    serde_json::from_str(&prune(world, "--json").ok()).unwrap()
}

fn count(world: &World, folder: &str) -> usize {
    fs::read_dir(world.state().join(folder)).map_or(0, Iterator::count)
}

fn has_journal(world: &World, id: &str) -> bool {
    world.state().join(format!("agents/{id}.jsonl")).exists()
}

fn backdate(world: &World, id: &str) {
    world.sh(&format!("touch -t 202001010000 ~/.local/state/rouse/agents/{id}.jsonl"));
}

fn undo(world: &World, id: &str) -> String {
    let ran = world.rouse(&["send", id, "/undo"]);
    ran.out + &ran.err
}

fn store_size(world: &World) -> u64 {
    sizes(world)[0]["checkpoints"].as_u64().unwrap()
}

#[test]
fn sizes_are_shown_by_project_and_a_project_that_is_gone_can_be_freed() {
    let model = obedient();
    let mut world = World::auto(&model);
    let kept = converse(&world, "do echo a > a");
    world.sh("mkdir ../other");
    world.project.set_file_name("other");
    let gone = converse(&world, "do echo b > b");
    world.project.set_file_name("project");
    world.sh("rm -r ../other");

    prune(&world, "").ok().has("/other (gone)").has("/project\n").has("in all");
    for project in sizes(&world) {
        assert_eq!(project["gone"], project["project"].as_str().unwrap().ends_with("other"));
        assert!(["conversations", "logs", "checkpoints"].iter().all(|kind| project[kind] != 0), "{project}");
    }
    let unconfirmed = prune(&world, "conversations --gone");
    unconfirmed.out.has(&gone).has("do echo b > b").lacks(&kept);
    unconfirmed.fails(1).has("add --yes");
    prune(&world, "conversations --project ../other --json").ok().has(r#""done":false"#).has(&gone);
    assert!(has_journal(&world, &gone));

    prune(&world, "conversations --gone --yes").ok().has("Freed");
    assert_eq!(["agents", "jobs", "checkpoints"].map(|folder| count(&world, folder)), [1, 1, 1]);
    world.rouse(&["ls", "--all"]).ok().has(&kept).lacks(&gone);
    world.rouse(&["log", &gone]).fails(1).has("there is no agent");
    undo(&world, &kept);
    assert!(!world.exists("a"));
}

#[test]
fn a_conversation_goes_with_its_children_once_all_are_old_enough_and_the_user_agrees() {
    let spawn = call("spawn_agents", json!({ "agents": [{ "task": "help", "name": "helper" }] }));
    let model = Model::casts([("lead", vec![spawn]), ("help", vec![bash("echo hello")])]);
    let world = World::new(&model);
    let lead = converse(&world, "lead");
    backdate(&world, &lead);
    prune(&world, "conversations --older-than 30d --yes").ok().has("nothing to free");
    backdate(&world, world.row("helper", "done")["id"].as_str().unwrap());

    for (answer, code, journals) in [("\r", 1, 2), ("y\r", 0, 0)] {
        let mut terminal = Terminal::start(&world, &["prune", "conversations", "--older-than", "30d"]);
        terminal.shows("(y/N)");
        terminal.keys(answer);
        assert_eq!((terminal.exit_code(), count(&world, "agents")), (code, journals));
    }
    assert_eq!((count(&world, "jobs"), world.rows()), (0, Vec::new()));
}

#[test]
fn work_that_is_running_or_was_resumed_after_the_question_is_left_alone() {
    let model = obedient();
    let world = World::auto(&model);
    world.gates(&["gate"]);
    let resumed = converse(&world, "hello");
    let busy = world.detach(&format!("do echo a > a; {}", held("gate")));
    until("the command has not started", || world.exists("a"));

    let mut terminal = Terminal::start(&world, &["prune", "conversations", "logs", "checkpoints"]);
    terminal.shows("(y/N)").has("it is at work").has("it has not ended");
    world.rouse(&["run", "--resume", &resumed, "again"]).ok();
    terminal.keys("y\r");
    terminal.shows("it has changed since");
    assert_eq!(terminal.exit_code(), 1);
    assert_eq!(["agents", "jobs"].map(|folder| count(&world, folder)), [2, 1]);

    world.release("gate");
    world.row(&busy, "done");
    undo(&world, &busy);
    assert!(!world.exists("a"));
    prune(&world, "logs --yes").ok().has("the logs of 1 job");
    assert_eq!(["agents", "jobs"].map(|folder| count(&world, folder)), [2, 0]);
}

#[test]
fn an_agent_cannot_prune() {
    let model = obedient();
    let world = World::auto(&model);
    let first = converse(&world, "hello");
    converse(&world, &format!("do {ROUSE} prune conversations --yes"));
    model.request(2).last().has("an agent's job cannot");
    assert!(has_journal(&world, &first));
}

#[test]
fn a_worktree_with_unapplied_work_stays_with_its_conversation_until_it_is_named() {
    let spec = |name: &str| json!({ "task": format!("child {name}"), "name": name, "worktree": true });
    let report = || vec![call("write", json!({ "path": "report", "content": "x" }))];
    let model = Model::casts([
        ("lead", vec![call("spawn_agents", json!({ "agents": [spec("one"), spec("two")] }))]),
        ("child one", report()),
        ("child two", report()),
    ]);
    let mut world = World::new(&model);
    world.sh("git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty");
    let lead = converse(&world, "lead");
    let [one, two] = ["one", "two"].map(|name| world.row(name, "done")["id"].as_str().unwrap().to_owned());
    // The next host has no environment for the project.
    world.rouse(&["host", "stop"]).ok();
    world.project = world.root.join("home");

    let said = prune(&world, "conversations worktrees --yes").ok();
    said.has(&format!("--discard {one}")).has("Only there: report").has("a worktree of it stays");
    prune(&world, &format!("--discard {lead} --yes")).fails(1).has("has no worktree");
    prune(&world, &format!("--discard {one} --yes")).ok().has("loses report");
    world.sh("cd ../project; git worktree list; git branch").has("rouse/two").lacks("rouse/one").lacks(&one);

    world.sh("rm -rf ../project");
    prune(&world, "conversations --gone --yes").ok().has("no project to compare");
    assert!(has_journal(&world, &lead) && world.state().join("worktrees").join(&two).join("report").exists());
    prune(&world, &format!("conversations --gone --discard {two} --yes")).ok();
    assert_eq!(["agents", "worktrees"].map(|folder| count(&world, folder)), [0, 0]);
}

#[test]
fn undo_says_that_its_checkpoints_were_freed_and_other_conversations_keep_theirs() {
    let model = obedient();
    let world = World::auto(&model);
    world.sh("head -c 1000000 /dev/urandom > big; echo 1 > small");
    let old = converse(&world, "do rm big; echo new > made");
    let recent = converse(&world, "do echo 2 > small");
    backdate(&world, &old);
    assert!(store_size(&world) > 1_000_000);

    prune(&world, "checkpoints --older-than 30d --yes").ok().has("the checkpoints of 1 conversation");
    assert!(store_size(&world) < 500_000);
    undo(&world, &old).has("rouse prune");
    assert!(world.exists("made") && !world.exists("big"));
    undo(&world, &recent);
    assert_eq!(world.read("small"), "1\n");

    prune(&world, "checkpoints --yes").ok();
    world.rouse(&["run", "--resume", &old, "do echo 3 > small"]).ok();
    undo(&world, &old);
    assert_eq!(world.read("small"), "1\n");
    undo(&world, &old).has("rouse prune");
    assert!(world.exists("made"));
}

#[test]
fn no_checkpoint_is_deleted_while_a_journal_cannot_be_read() {
    let model = obedient();
    let world = World::auto(&model);
    world.sh("head -c 1000000 /dev/urandom > big");
    converse(&world, "do rm big");
    world.write(world.state().join("agents/a000000.jsonl"), "{\"version\":999}\n");
    prune(&world, "conversations checkpoints --yes").ok().has("newer rouse");
    assert!(has_journal(&world, "a000000"));
    assert!(sizes(&world)[0]["checkpoints"].as_u64().unwrap() > 1_000_000);
}

#[test]
fn versions_of_a_large_file_are_packed_and_every_turn_still_undoes() {
    let model = obedient();
    let world = World::auto(&model);
    world.sh("git init -q; head -c 3000000 /dev/urandom > data.db");
    let mut versions = vec![world.sh("cksum data.db")];
    let id = converse(&world, "hello");
    for _ in 0..15 {
        world.rouse(&["run", "--resume", &id, "do head -c 100 /dev/urandom >> data.db"]).ok();
        versions.push(world.sh("cksum data.db"));
    }
    until("the store is not packed", || store_size(&world) < 12 << 20);
    for version in versions.iter().rev().skip(1) {
        undo(&world, &id);
        assert_eq!(world.sh("cksum data.db"), *version);
    }
}

#[test]
fn commands_run_during_packing_and_a_version_that_they_reuse_is_not_deleted() {
    let model = obedient();
    let world = World::auto(&model);
    world.gates(&["pack"]);
    let git = world.sh("command -v git");
    let pause = "case $* in *pack-objects*) touch ${0%/*}/../home/packing; HOME=${0%/*}/../home await-gate pack;; esac";
    world.sh(&format!(
        "echo '#!/bin/sh\n{pause}\nexec {} \"$@\"' > ../bin/git; chmod +x ../bin/git",
        git.trim()
    ));
    let is_loose = |text: &str| {
        let id = world.sh(&format!("echo {text} | git hash-object --stdin"));
        let object =
            format!("{}/checkpoints/*/objects/{}/{}", world.state().display(), &id[..2], id[2..].trim());
        glob::glob(&object).unwrap().next().is_some()
    };
    world.sh("echo reused > a; echo unwanted > b");
    let id = converse(&world, "do mkdir -p .");
    world.sh("rm a b");
    world.rouse(&["run", "--resume", &id, "do head -c 3000000 /dev/urandom > big"]).ok();
    until("packing has not begun", || world.exists("../home/packing"));
    assert!(is_loose("reused") && is_loose("unwanted"));

    world.sh("echo reused > a");
    world.rouse(&["run", "--resume", &id, "do rm a"]).ok();
    world.release("pack");
    until("nothing was deleted", || !is_loose("unwanted"));
    undo(&world, &id);
    assert_eq!(world.read("a"), "reused\n");
}

#[test]
fn a_damaged_version_does_not_keep_the_others_from_being_packed() {
    let model = obedient();
    let world = World::auto(&model);
    world.sh("echo damaged > a; echo whole > b");
    let id = converse(&world, "do rm a b");
    world.sh("id=$(echo damaged | git hash-object --stdin); cd ~/.local/state/rouse/checkpoints/*/objects
        echo rubbish > ${id:0:2}/${id:2}");
    converse(&world, "do head -c 3000000 /dev/urandom > big");
    let loose = || world.sh("git --git-dir ~/.local/state/rouse/checkpoints/* count-objects 2>&1");
    until("the store is not packed", || loose().starts_with("0 objects"));
    undo(&world, &id).has("Not restored: a");
    assert_eq!(world.read("b"), "whole\n");
}
