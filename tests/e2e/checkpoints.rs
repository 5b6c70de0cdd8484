//! Checkpoints and undo under faults, and what they store. `bench/` has their timings.

use crate::support::{changes::*, *};

const MIB: usize = 1 << 20;

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::fill(&mut bytes);
    bytes
}

fn stored_bytes(world: &World) -> usize {
    let sizes = world.sh("find ~/.local/state/rouse/checkpoints -type f -printf '%s\\n' || true");
    sizes.lines().map(|size| size.parse::<usize>().unwrap()).sum()
}

/// A model that answers each message with one command, which is the message itself.
fn obedient() -> Model {
    Model::new(|request| {
        if request.results().is_empty() { bash(request.last().lines().last().unwrap()) } else { say("done") }
    })
}

#[test]
fn checkpoints_succeed_beside_a_watcher_that_rewrites_a_file() {
    let model = obedient();
    let world = repository(World::auto(&model));
    world.write("../bundle", noise(2 * MIB));
    let watch = "while :; do { date +%N; cat ../bundle; } > bundle.js; sleep 0.1; done";
    let _watcher = world.launch(world.program("sh").args(["-c", watch]));
    let agent = Conversation::done(&world, "echo 0 >> a.txt");
    for turn in 1..12 {
        agent.say(&format!("echo {turn} >> a.txt"));
    }
    for turn in (0..12).rev() {
        world.read("a.txt").has(&format!("\n{turn}\n"));
        agent.send("/undo").has("a.txt");
    }
    assert_eq!(world.read("a.txt"), LINES);
}

#[test]
fn a_log_that_grows_does_not_stop_an_undo() {
    let model = Model::plays([edit("a.txt", "1", "one"), bash(held("command"))]);
    let world = repository(World::with(&model, "jobs.inline = 60"));
    world.write("dev.log", "before\n");
    let agent = Conversation::until(&world, "go", "working");
    world.row("await-gate", "running");
    world.sh("echo during >> dev.log");
    agent.release("command");
    world.sh("echo after >> dev.log");
    agent.send("/undo").has("dev.log");
    assert_eq!(world.read("a.txt"), LINES);
    world.read("dev.log").has("before").has("after");
}

#[test]
#[cfg(target_os = "linux")]
fn an_undo_that_runs_out_of_room_is_finished_by_another() {
    let model = Model::plays([bash("echo short | tee a > b; rm c")]);
    let world = repository(World::auto(&model));
    let contents = [1, 200_000, 200_000].map(|times| LINES.repeat(times));
    std::iter::zip(["a", "b", "c"], &contents).for_each(|(path, text)| _ = world.write(path, text));
    world.start_ordinary_host();
    let agent = Conversation::done(&world, "go");

    set_quota(&world.host()["pid"], Some(MIB as u64));
    let ran = world.rouse(&["send", &agent, "/undo"]);
    (ran.out + &ran.err).has("Not restored: ");
    assert_eq!((world.read("b"), world.exists("c")), ("short\n".into(), false));
    set_quota(&world.host()["pid"], None);
    agent.send("/undo");
    assert!(["a", "b", "c"].map(|path| world.read(path)) == contents);
    assert_eq!(world.sh("git status --short"), "?? a\n?? b\n?? c\n");
}

#[test]
fn a_store_whose_files_a_power_cut_emptied_serves_a_new_conversation() {
    let model = obedient();
    let world = repository(World::auto(&model));
    world.write("notes.md", "mine\n");
    Conversation::done(&world, "echo first >> a.txt");
    world.kill_host();
    world.sh("cd ~/.local/state/rouse/checkpoints; chmod -R u+w .; find . -type f -exec truncate -s 0 {} +");
    Conversation::done(&world, "echo second >> a.txt; rm notes.md").send("/undo");
    assert_eq!([flat(&world, "a.txt"), flat(&world, "notes.md")], ["1 2 3 4 5 6 7 8 9 first", "mine"]);
}

#[test]
fn an_edit_to_a_file_that_is_too_large_for_checkpoints_is_undone() {
    let model = Model::plays([edit("large", "first", "changed")]);
    let world = repository(World::new(&model));
    let text = format!("first\n{}", "more\n".repeat(6 * MIB / 5));
    world.write("large", &text);
    Conversation::done(&world, "go").send("/undo").has("large");
    assert!(world.read("large") == text);
}

#[test]
#[cfg(target_os = "linux")]
fn a_checkpoint_that_does_not_fit_leaves_nothing_half_written() {
    let model = obedient();
    let world = repository(World::auto(&model));
    world.write("data", noise(3 * MIB));
    world.start_ordinary_host();
    set_quota(&world.host()["pid"], Some(2 * MIB as u64));
    let agent = Conversation::done(&world, "echo 10 >> a.txt");
    assert!(stored_bytes(&world) < MIB, "{}", world.sh("ls -lR ~/.local/state/rouse/checkpoints"));

    set_quota(&world.host()["pid"], None);
    agent.say("rm data");
    agent.send("/undo");
    assert_eq!(std::fs::metadata(world.project.join("data")).unwrap().len(), 3 * MIB as u64);
}

#[test]
fn no_checkpoint_holds_a_secret() {
    let model = Model::plays([bash("echo 10 >> a.txt; echo MORE=hunter2 >> .env; cp .env.local .npmrc")]);
    let world = repository(World::auto(&model));
    world.sh("echo KEY=placeholder > .env.local; git add .; git commit -qm env
        echo KEY=hunter2 | tee .env .env.local > id_ed25519; echo visible > notes.md");
    Conversation::done(&world, "go").send("/undo").has("Not restored: ").has(".env");
    assert_eq!(world.read("a.txt"), LINES);
    let stored = "cd ~/.local/state/rouse/checkpoints
        for store in */; do git --git-dir $store cat-file --batch-all-objects --batch; done; grep -ar '' .";
    world.sh(stored).has("9\n10\n").lacks("hunter2");
}

#[test]
fn a_clean_repository_is_not_copied() {
    let model = obedient();
    let world = repository(World::auto(&model));
    (0..200).for_each(|index| _ = world.write(format!("src/{index}"), noise(20_000)));
    world.sh("touch -d yesterday src/*; git add .; git commit -qm many");
    let agent = Conversation::done(&world, "rm src/7");
    assert!(stored_bytes(&world) < 200_000, "{}", stored_bytes(&world));
    agent.send("/undo");
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn a_message_gets_through_while_a_command_waits_for_its_checkpoint() {
    let model = Model::plays([bash("touch made")]);
    let world = repository(World::auto(&model));
    // A git that waits at a gate the first time that it lists files stands in for a large project.
    world.sh(&format!(
        r#"cat > ../bin/git <<-END
	#!/bin/sh
	case "\$*" in *ls-files*|*status*) mkdir ~/slow 2>/dev/null && {};; esac
	exec $(command -v git) "\$@"
	END
        chmod +x ../bin/git"#,
        held("command")
    ));
    let agent = Conversation::until(&world, "go", "working");
    model.request(0);
    until("no checkpoint has begun", || world.exists("../home/slow"));
    agent.send("meanwhile");
    model.request(1).told().has("meanwhile");
    agent.release("command");
}

#[test]
fn a_thousand_files_are_restored() {
    let model = Model::plays([bash("sed -i s/1/one/ src/*")]);
    let world = repository(World::auto(&model));
    (0..1000).for_each(|index| _ = world.write(format!("src/{index}"), format!("{LINES}{index}\n")));
    world.sh("git add .; git commit -qm many");
    Conversation::done(&world, "go").send("/undo");
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
#[cfg(target_os = "linux")]
fn undo_does_not_hold_the_files_in_memory() {
    let model =
        Model::plays([bash("for n in $(seq 50); do mkdir $n; yes $n | head -c 4000000 > $n/made; done")]);
    let world = repository(World::with(&model, "approval = 'auto'\njobs.inline = 60"));
    Conversation::done(&world, "go").send("/undo");
    assert_eq!(world.sh("git status --short"), "");
    let peak = world.sh(&format!("awk '/VmHWM/ {{ print $2 }}' /proc/{}/status", world.host()["pid"]));
    assert!(peak.trim().parse::<usize>().unwrap() < 100 * 1024, "{peak} KiB");
}
