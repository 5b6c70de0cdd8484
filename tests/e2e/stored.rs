//! What users have stored must open in every later version. Never change the files in `tests/stored/`; add to them.
//!
//! In the samples, `/project` stands for the project's path and `/state` for the state directory.

use std::{fs, path::Path};

use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

use crate::support::*;

/// The root agent of `tests/stored/0.1.0/`, and its two children.
const AGENT: &str = "aqje5rn";
const READER: &str = "a839wdx";
const BROKEN: &str = "acrts6n";

/// Copies a folder of `tests/stored/` to `target`, and fills in the placeholders in JSON records and journals.
fn restore(world: &World, folder: &str, target: &Path) {
    let placeholder = Regex::new(r"/(project|state)\b").unwrap();
    let real_path = |found: &Captures| match &found[1] {
        "project" => world.project.display().to_string(),
        _ => world.state().display().to_string(),
    };
    let source = format!("{REPOSITORY}/tests/stored/{folder}");
    let paths = glob::glob(&format!("{}/**/*", glob::Pattern::escape(&source))).unwrap();
    for file in paths.map(Result::unwrap).filter(|path| path.is_file()) {
        let mut bytes = fs::read(&file).unwrap();
        if file.extension().is_some_and(|extension| extension == "json" || extension == "jsonl") {
            bytes = placeholder.replace_all(str::from_utf8(&bytes).unwrap(), real_path).into_owned().into();
        }
        world.write(target.join(file.strip_prefix(&source).unwrap()), bytes);
    }
}

/// The state directory and the project as version 0.1.0 left them.
fn left_by_0_1_0(model: &Model) -> World {
    let world = World::with(model, "jobs.keep = '1000years'");
    restore(&world, "0.1.0/state", &world.state());
    restore(&world, "0.1.0/project", &world.project);

    // The hash is spelled out here, so that a change to how rouse names this folder fails the tests.
    let checkpoints = |project: &str| {
        let hash: String = Sha256::digest(project)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        world.state().join("checkpoints").join(hash)
    };
    let git_dir = checkpoints(world.project.to_str().unwrap());
    fs::rename(checkpoints("/project"), &git_dir).unwrap();
    // Git needs this empty folder, and a repository cannot hold one.
    fs::create_dir_all(git_dir.join("refs")).unwrap();
    world
}

#[test]
fn format_1_opens_whole_and_carries_on() {
    let model = Model::plays([call("check", json!({ "id": "count" }))]);
    let world = World::with(&model, "jobs.keep = '1000years'");
    restore(&world, "1", &world.state());

    let transcript = world.rouse(&["log", "aqp1kpq"]).ok();
    transcript.has("Count, and fix the note.").has("+the note").has("All is done.").lacks("damaged");
    world.rouse(&["log", "a0v7m67"]).ok().has("It says hello.").lacks("damaged");
    world.rouse(&["log", "jx518wp"]).ok().has("1\r\n2\r\n3");
    world.rouse(&["wait", "jx518wp"]).fails(1);

    world.rouse(&["run", "--resume", "aqp1kpq", "again"]).ok();
    model.request(0).told().has("teh note").has("exited with code 3").has("It says hello.").has("again");
    model.request(1).last().has("exited with code 3");
}

#[test]
fn version_0_1_0_is_printed_whole() {
    let model = Model::plays([]);
    let world = left_by_0_1_0(&model);
    world.assert_snapshot(
        &world.rouse(&["log", AGENT]).ok(),
        r#"
        ❯ Fix the note, and check everything.

        ● edit note
          @@ -1 +1 @@
          -teh note
          +the note
        ● bash sh checks.sh
          job checks ([job]): exited with code 3 after [time]
          │ first check passed
          │ Log: a line of the output
          │ second check failed
        ● spawn_agents 2 agents
          agent reader ([agent]): done after [time]
          │ It says hello.
          agent broken ([agent]): failed after [time]: HTTP 400: this model is retired
        ● background_monitor sh build.sh
          job build ([job]): running in the background
        The build is running.
        ◆ job build ([job]): exited with code 0 after [time]
          │ built 2 targets
        ● lookup
          │ Looking it up.
        The lookup is running.
        ◆ function dictionary ([function]): done after [time]
          │ found 3 meanings
        All is done.
        ◆ !wc -w note: exited with code 0 after [time]
          │ 2 note

        ❯ Reword the note.

        ● edit note
          @@ -1 +1 @@
          -the note
          +a mistake
        Reworded.
        ◆ Compacted
          │ The note was fixed, the checks failed, and the reader found a greeting.
          │ You have no work running.
        ◆ You restored these files to before the last message: note.

        ❯ Say goodbye, and tidy up.

        ● edit greeting
          @@ -1 +1 @@
          -hello
          +goodbye
        ● bash touch made
          job touch ([job]): exited with code 0 after [time]
        ● bash sh tidy.sh
          job sh ([job]): exited with code 0 after [time]
        Said goodbye.
        "#,
    );
    world.assert_snapshot(
        &world.rouse(&["log", READER]).ok(),
        "
        ❯ Read the greeting.

        ● read greeting
          │ hello
        It says hello.
        ",
    );
    world.rouse(&["log", BROKEN]).ok().has("HTTP 400: this model is retired");
    assert_eq!(
        world.rouse(&["log", "j1x1nza"]).ok(),
        "first check passed\r\nLog: a line of the output\r\nsecond check failed"
    );
    world.rouse(&["wait", "j1x1nza"]).fails(1);
    world.rouse(&["wait", "j0mxfkj"]).ok();
}

#[test]
fn version_0_1_0_is_drawn_in_the_chat() {
    let model = Model::plays([]);
    let world = left_by_0_1_0(&model);
    let neovim = Neovim::start(&world);
    neovim.command(&format!("AgentResume {AGENT}"));
    neovim.shows("Said goodbye.");
    neovim.keys("<C-w>k");
    until_shown("first check passed", || neovim.buffer("rouse"));
    neovim.until("vim.fn.search('│ …$', 'nw') == 0");
    world
        .normalise(&neovim.buffer("rouse"))
        .has("✓ edit note +1 -1\n  1 │-teh note\n  1 │+the note\n")
        .has("✗ bash sh checks.sh · exit 3 · [time]\n")
        .has("  │ first check passed\n  │ Log: a line of the output\n  │ second check failed\n")
        .has("  ✓ reader  [time] · 1 tool\n")
        .has("  ▸ Answer of reader\nIt says hello.\n")
        .has("  ✗ broken  [time] · 0 tools\n")
        .has("↳ HTTP 400: this model is retired\n")
        .has("✓ background_monitor sh build.sh")
        .has("  │ built 2 targets\n")
        .has("  │ found 3 meanings\n")
        .has("✓ !wc -w note\n  │ 2 note\n")
        .has("◆ Compacted into this summary\n  │ The note was fixed")
        .has("◆ You restored these files to before the last message: note.")
        .lacks("damaged");
}

#[test]
fn version_0_1_0_lists_its_recent_agents() {
    let model = Model::plays([]);
    let world = left_by_0_1_0(&model);
    // A host lists an ended agent for only a day.
    for id in [AGENT, READER, BROKEN] {
        let file = world.state().join(format!("listed/{id}.json"));
        let mut row: Value = serde_json::from_str(&world.read(&file)).unwrap();
        row["ended"] = json!(jiff::Timestamp::now());
        world.write(file, row.to_string());
    }
    assert_eq!(world.row(AGENT, "done")["title"], "Fix the note, and check everything.");
    assert_eq!(world.row("reader", "done")["owner"], AGENT);
    assert_eq!(world.row("broken", "failed")["error"], "HTTP 400: this model is retired");
}

#[test]
fn version_0_1_0_carries_on_with_its_key_its_grant_and_its_trust() {
    let model = Model::plays([
        bash("touch granted").and("bash", json!({ "command": "mkdir refused" })),
        say("carried on"),
    ]);
    let world = left_by_0_1_0(&model);
    assert_eq!(world.rouse(&["run", "--resume", AGENT, "again"]).ok(), "carried on");

    let request = model.request(0);
    request.first().has("The note was fixed");
    request.told().has("The user restored these files").has("Say goodbye").lacks("first check passed");
    assert_eq!(request.last(), "again");
    assert_eq!(request.headers["authorization"], "Bearer fake-key-for-tests");
    assert_eq!(["granted", "refused"].map(|path| world.exists(path)), [true, false]);

    // This tool comes from the project's own extension, which loads only in a trusted project.
    world.run("a new conversation");
    assert!(model.request(2).tools().contains(&"lookup"));
}

#[test]
fn the_last_turn_of_version_0_1_0_is_undone_from_its_checkpoints() {
    let model = Model::plays([]);
    let world = left_by_0_1_0(&model);
    assert_eq!([world.read("greeting"), world.read("note")], ["goodbye\n", "the note\ntidied\n"]);
    assert!(world.exists("made") && !world.exists("scratch"));

    world.rouse(&["send", AGENT, "/undo"]).ok().has("Restored 3 files").has("Deleted made");
    assert_eq!([world.read("greeting"), world.read("note")], ["hello\n", "the note\n"]);
    assert_eq!(fs::read(world.project.join("scratch")).unwrap(), b"\0\x01\xff not text\r\n");
    assert!(!world.exists("made"));
}

#[test]
fn packing_a_store_of_version_0_1_0_drops_its_index_and_keeps_what_undo_needs() {
    let model = Model::plays([call("write", json!({ "path": "other", "content": "x" }))]);
    let world = left_by_0_1_0(&model);
    let store = format!("cd '{}'/checkpoints/*", world.state().display());
    world.sh(&format!("{store}; head -c 3000000 /dev/urandom | git --git-dir . hash-object -w --stdin"));
    world.run("go");
    until("the store is not packed", || !world.sh(&format!("{store}; ls")).contains("index"));
    assert_eq!(world.sh(&format!("{store}; ls objects")), "pack\n");

    world.rouse(&["send", AGENT, "/undo"]).ok().has("Restored 3 files").has("Deleted made");
    assert_eq!([world.read("greeting"), world.read("note")], ["hello\n", "the note\n"]);
}

#[test]
fn a_file_from_a_newer_version_is_refused_and_left_as_it_is() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let id = world.detach("go");
    let newer = r#"{"version":2,"projects":[],"more":1}"#;
    let file = world.write(world.state().join("trusted.json"), newer);
    world.rouse(&["send", &id, "/trust"]).fails(1).has("trusted.json was written by a newer rouse");
    assert_eq!(world.read(file), newer);
}
