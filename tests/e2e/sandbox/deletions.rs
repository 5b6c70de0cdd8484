//! A confined command still asks before it plainly destroys what undo cannot bring back.

use super::*;

fn with_data() -> Stage {
    let stage = Stage::in_repository();
    stage
        .world
        .sh("mkdir -p data src/__pycache__ node_modules/a; echo mine | tee data/rows.csv src/run.log .env \
        src/a.py src/__pycache__/a.pyc node_modules/a/a.js; head -c 6000000 /dev/zero > large.bin");
    stage
}

#[test]
fn destroying_what_checkpoints_leave_out_asks() {
    let stage = with_data();
    let attempts = [
        "rm -rf data",
        "cd data && rm *.csv",
        "rm -r src",
        "git clean -fdx",
        "git clean -fd",
        "mv data/rows.csv /tmp",
        "cp a.txt data/rows.csv",
        "echo x > src/run.log",
        "echo x > .env",
        "find . -name '*.log' -delete",
        "rm large.bin",
        "cd ~/../project/data && rm rows.csv",
        "mv data/rows.csv \"$TMPDIR/\"",
        "ls data/* | xargs -I{} rm {}",
        "rm -rf data/{rows.csv,b} 2> /tmp/errors",
        "for f in data/*; do rm $f; done",
    ];
    for (attempt, result) in attempts.iter().zip(stage.play(attempts.map(bash))) {
        assert!(result.contains(ASKED), "{attempt}: {result}");
    }
    stage.world.sh("touch data/a.key data/b.key; echo mine > data/rows.csv");
    let mut run = stage.attend([bash("rm -r data .env")]);
    run.answer("undo cannot bring back: .env, data/a.key", "y").lacks("Always");
    run.finish()[0].has("code 0");
    assert!(!stage.world.exists("data") && !stage.world.exists(".env"));
}

#[test]
fn covered_files_build_output_and_the_agents_own_files_go_unasked() {
    let stage = with_data();
    let results = stage.play([
        bash("rm -rf node_modules a.txt src/a.py; find . -name '*.pyc' -delete; echo x >> data/rows.csv"),
        bash("echo 1 > test.log; mkdir out/new; touch out/new/a"),
        bash("echo 2 > test.log"),
        call("write", json!({ "path": "data/new.csv", "content": "x" })),
        bash("rm -r test.log out data/new.csv; git clean -n"),
        bash("d=$(mktemp -d); cd $d; mkdir data; rm -rf data *; rm -r $d"),
    ]);
    for result in results {
        result.lacks(ASKED).lacks("code 1");
    }
}

#[test]
fn a_file_of_the_agents_is_the_users_once_they_have_changed_it() {
    let stage = with_data();
    stage.confined("echo 1 > notes.log");
    stage.world.sh("echo mine >> notes.log");
    let [result] = stage.play_with(&["--continue"], [bash("rm notes.log")]);
    result.has(ASKED);
}

#[test]
fn a_file_that_the_user_saves_while_a_command_runs_stays_theirs() {
    let stage = with_data();
    let (world, neovim) = (&stage.world, Neovim::start(&stage.world));
    stage.queue([bash(held("command")), bash("echo x >> .env"), bash("rm src/run.log")]);
    neovim.command("Agent go");
    neovim.shows("1 job");
    neovim.command("wincmd t | set backupcopy=no | edit src/run.log | call append(0, 'new') | write");
    world.sh("sed -i s/mine/ours/ .env");
    world.release("command");
    neovim.shows("wants to run rm src/run.log");
    assert_eq!(world.read(".env"), "ours\n");
}

#[test]
fn a_file_that_another_editor_replaces_while_a_command_runs_stays_the_users() {
    let stage = with_data();
    let world = &stage.world;
    let command = format!("touch started; {}", held("command"));
    let first = stage.queue([bash(command), bash("rm src/run.log"), bash("rm data/rows.csv")]);
    let run = world.start(&["run", "go"]);
    until("the command has started", || world.exists("started"));
    world.sh("sed -i s/mine/ours/ src/run.log data/rows.csv");
    world.release("command");
    run.finish().ok();
    assert_eq!(stage.results_after(first).iter().filter(|result| result.contains(ASKED)).count(), 2);
    assert_eq!(world.sh("cat src/run.log data/rows.csv"), "ours\nours\n");
}
