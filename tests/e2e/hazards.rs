//! Commands and sequences of undos after which a careless undo would lose work, or deny a change.

use crate::support::{changes::*, *};

/// A repository whose branch `other` has changed the last line of `a.txt`.
fn with_branch(model: &Model) -> World {
    let world = repository(World::auto(model));
    world.sh("git switch -qc other; sed -i s/9/theirs/ a.txt; git commit -qam theirs; git switch -q main");
    world
}

#[test]
fn lines_that_a_forced_checkout_destroyed_are_offered_back() {
    let model = Model::plays([bash("git checkout -qf other")]);
    let world = with_branch(&model);
    world.sh("sed -i s/1/mine/ a.txt");
    let agent = Conversation::done(&world, "go");
    agent.send("/undo").has("Left alone").has("a.txt");
    agent.send("/undo all");
    world.read("a.txt").has("mine");
}

#[test]
fn undo_leaves_a_merge_and_says_so() {
    for dirtying in ["", "sed -i s/1/mine/ a.txt"] {
        let model = Model::plays([bash("git merge -q --autostash other")]);
        let world = with_branch(&model);
        world.sh(dirtying);
        Conversation::done(&world, "go").send("/undo").lacks("No file differs").lacks("Restored");
        world.read("a.txt").has("theirs");
    }
}

#[test]
fn an_edit_that_was_committed_on_a_new_branch_is_undone() {
    let model = Model::plays([bash("sed -i s/1/one/ a.txt; git commit -qam one; git checkout -qb new")]);
    let world = repository(World::auto(&model));
    Conversation::done(&world, "go").send("/undo").has("Restored 1 file");
    assert_eq!(world.read("a.txt"), LINES);
}

#[test]
fn a_secret_stays_out_of_the_store_under_a_new_name() {
    let model = Model::plays([bash("mv .env off; sed -i.bak s/A/B/ prod.env"), bash("echo more >> off")]);
    let world = repository(World::auto(&model));
    world.sh("echo KEY=hunter2 > .env; echo A=hunter2 > prod.env");
    let agent = Conversation::done(&world, "go");
    agent.send("/undo all").has("Not restored: .env");
    world.read("off").has("hunter2");
    let blobs = format!(
        "git --git-dir {}/checkpoints/* cat-file --batch-all-objects --batch",
        world.state().display()
    );
    world.sh(&blobs).lacks("hunter2");
}

#[test]
fn what_is_left_of_an_ignored_file_is_not_deleted() {
    for command in ["cat n.log > kept; rm n.log", "cat out/n > kept; rm out/n"] {
        let model = Model::plays([bash(command)]);
        let world = repository(World::auto(&model));
        world.sh("echo '*.log' >> .gitignore; echo mine > n.log; echo mine > out/n");
        Conversation::done(&world, "go").send("/undo").has("Not restored: ").has("Left alone");
        assert_eq!(world.read("kept"), "mine\n");
    }
}

#[test]
fn a_lost_checkpoint_does_not_bar_the_way_to_earlier_turns() {
    let model = Model::plays([bash("echo 1 > one"), say("ok"), bash("rm b.txt")]);
    let world = repository(World::auto(&model));
    let agent = Conversation::done(&world, "first");
    agent.say("second");
    let id = world.sh("git rev-parse HEAD:b.txt");
    world.sh(&format!(
        "rm {}/checkpoints/*/objects/{}/{}",
        world.state().display(),
        &id[..2],
        id[2..].trim()
    ));
    agent.send("/undo").has("b.txt (its checkpoint is missing");
    agent.send("/undo").has("Deleted one").has("b.txt (its checkpoint is missing");
}

#[test]
fn undo_goes_back_in_order_after_a_restore_to_a_later_point() {
    let model = Model::plays([bash("echo > one"), say("ok"), bash("echo > two"), say("finished")]);
    let world = repository(World::auto(&model));
    let agent = Conversation::done(&world, "first");
    agent.say("second");
    let files = || world.sh("git ls-files --others").replace('\n', " ");
    let last = format!("/undo {}", agent.point("finished"));
    for (command, expected) in
        [("/undo", "one "), ("/undo", ""), (&last, "one two "), ("/undo", "one "), ("/undo", "")]
    {
        agent.send(command);
        assert_eq!(files(), expected, "after {command}");
    }
}

#[test]
fn the_offer_outlasts_a_message_and_what_it_took_stays_gone() {
    let job = monitor("slow", format!("{}; echo > doubtful", held("job")));
    let model = Model::plays([bash("echo > one"), say("ok"), job, say("waiting"), say("ok"), say("talk")]);
    let world = repository(World::auto(&model));
    let agent = Conversation::done(&world, "first");
    agent.send("second");
    world.row(&agent, "waiting");
    agent.release("job");
    agent.send("/undo").has("Left alone");
    agent.say("only talk");
    agent.send("/undo all").has("Deleted doubtful.");
    assert!(world.exists("one"));
    agent.send(&format!("/undo {}", agent.point("first"))).lacks("doubtful");
    assert!(!world.exists("one") && !world.exists("doubtful"));
}

#[test]
fn changes_that_were_stashed_during_an_undo_are_undone_once_they_are_back() {
    let model = Model::plays([edit("a.txt", "1", "one")]);
    let world = repository(World::auto(&model));
    let agent = Conversation::done(&world, "go");
    world.sh("git stash -q");
    agent.send("/undo").has("No file differs");
    world.sh("git stash pop -q");
    agent.send("/undo").has("Restored 1 file");
    assert_eq!(world.read("a.txt"), LINES);
}

#[test]
fn a_file_is_restored_after_its_repository_was_made_anew_or_a_folder_took_its_place() {
    let model =
        Model::plays([bash("touch out/x"), say("ok"), bash("rm a.txt b.txt; mkdir a.txt; echo x > a.txt/x")]);
    let world = repository(World::auto(&model));
    let agent = Conversation::done(&world, "first");
    world.sh("rm -rf .git; git init -q");
    agent.say("second");
    agent.send("/undo").lacks("Not restored");
    assert_eq!([world.read("a.txt"), world.read("b.txt")], [LINES, LINES]);
}

#[test]
fn the_work_of_an_agent_in_a_nested_repository_is_left() {
    let model = Model::casts([
        ("outer", vec![bash(held("command"))]),
        (
            "inner",
            vec![
                call("write", serde_json::json!({ "path": "written", "content": "x" })),
                bash("echo > made"),
            ],
        ),
    ]);
    let world = repository(World::with(&model, "approval = 'auto'\njobs.inline = 60"));
    world.sh("git init -q sub");
    let outer = Conversation::until(&world, "outer", "working");
    world.row("await-gate", "running");
    world.sh(concat!("cd sub; ", env!("CARGO_BIN_EXE_rouse"), " run inner </dev/null"));
    outer.release("command");
    outer.send("/undo");
    assert!(world.exists("sub/written") && world.exists("sub/made"));
}
