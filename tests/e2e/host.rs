//! The host's life, journals, settings, and the command line's contract.

use std::{fs, io::Write, os::unix::net::UnixStream};

use rustix::process::Signal;

use crate::support::*;

#[test]
fn the_host_starts_on_demand_once_however_many_ask() {
    let world = World::bare();
    world.rouse(&["host", "status", "--json"]).fails(1);
    assert!(!world.state().exists());
    let clients: Vec<_> = (0..20).map(|_| world.start(&["ls", "--json"])).collect();
    clients.into_iter().for_each(|client| assert_eq!(client.finish().ok(), "[]"));
    assert_eq!(world.processes().len(), 1);
    assert_eq!(world.host()["version"], env!("CARGO_PKG_VERSION"));

    world.kill_host();
    world.rouse(&["host", "status"]).fails(1);
    world.rows();
    world.rouse(&["host", "stop"]).ok();
    until("the host lingers", || world.processes().is_empty());
}

#[test]
fn a_state_directory_too_deep_for_a_socket_works() {
    let model = Model::plays([bash("echo deep")]);
    let mut world = World::new(&model);
    world.set("XDG_STATE_HOME", world.root.join("long".repeat(40)).to_str().unwrap());
    world.run("go");
    model.request(1).last().has("deep");
    fs::remove_dir_all(std::path::Path::new(world.host()["socket"].as_str().unwrap()).parent().unwrap())
        .unwrap();
}

#[test]
fn garbage_on_the_socket_troubles_nobody_else() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.rows();
    let host = world.host();
    for garbage in [
        &b"GET / HTTP/1.1\r\n\r\n"[..],
        b"\x90",
        b"\x94\x00\x01\xa4send\x91\x01",
        b"\xdd\xff\xff\xff\xff",
        b"\x94\x01\x63\xc0\xc0",
    ] {
        UnixStream::connect(host["socket"].as_str().unwrap()).unwrap().write_all(garbage).unwrap();
    }
    assert_eq!((world.run("hi").as_str(), world.host()), ("done", host));
}

#[test]
fn a_mistake_in_the_settings_gets_its_file_line_and_cause() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let good = world.read("../home/.config/rouse/config.toml");
    world.configure("# mine\n\n[jobs]\ninlin = '3s'\n");
    world.rouse(&["run", "hi"]).fails(1).has("rouse/config.toml:4: unknown field `inlin`");
    world.configure("model = \n");
    world.rouse(&["run", "hi"]).fails(1).has("config.toml:1: ");
    world.configure(&format!("\u{feff}{}", good.replace('\n', "\r\n")));
    assert_eq!(world.run("hi"), "done");
}

#[test]
fn piped_input_joins_the_prompt_and_usage_errors_exit_2() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let input = fs::File::open(world.write("notes", "see @notes")).unwrap();
    world.launch(world.program(ROUSE).args(["run", "explain"]).stdin(input)).finish().ok();
    assert_eq!(model.request(0).last(), "explain\n\nsee @notes");
    world.rouse(&["run"]).fails(2).has("give a prompt");
    world.rouse(&["run", "--approval", "yes", "x"]).fails(2).has("plan, ask, edits, sandbox, auto");
    world.rouse(&["run", "--model", "sonnet", "x"]).fails(2).has("provider/model");
    world.rouse(&["run", "--model", "nope/x", "x"]).fails(2).has("no provider named `nope`");
    world.rouse(&["wait", "nobody"]).fails(1).has("no agent or job `nobody`");
}

#[test]
fn run_prints_each_step_once_on_standard_error_and_the_answer_on_standard_output() {
    let model = Model::plays([
        say("Let me see.").thinking("run it first").and("bash", json!({ "command": "sh test.sh" })),
        edit("word", "wrong", "right"),
        bash("sh test.sh"),
        say("Fixed the word."),
    ]);
    let world = World::new(&model).granting(&["sh test.sh"]);
    world.write("word", "wrong\n");
    world.write("test.sh", "cat word; grep -q right word");
    let ran = world.rouse(&["run", "fix the failing test"]);
    world.assert_snapshot(
        &ran.err,
        r#"
        Let me see.
        ● bash sh test.sh
          job sh ([job]): exited with code 1 after [time]
          │ wrong
        ● edit word
          @@ -1 +1 @@
          -wrong
          +right
        ● bash sh test.sh
          job sh ([job]): exited with code 0 after [time]
          │ right
        "#,
    );
    assert_eq!(ran.ok(), "Fixed the word.");
}

#[test]
fn json_events_end_in_done_or_failed() {
    let model =
        Model::plays([call("ls", json!({})), say("all good"), refuse(401, json!({ "message": "who?" }))]);
    let world = World::new(&model);
    let events =
        |ran: Ran| ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let run = events(world.rouse(&["run", "--json", "go"]));
    let types: Vec<_> =
        run.iter().map(|event| event["type"].as_str().unwrap()).filter(|kind| *kind != "delta").collect();
    assert_eq!(types, ["start", "message", "tool_call", "tool_result", "text", "done"]);
    assert_eq!(run.last().unwrap()["answer"], "all good");
    for arguments in [&["run", "--json", "go"][..], &["run", "--json", "--model", "nope/x", "go"]] {
        assert_eq!(events(world.rouse(arguments)).last().unwrap()["type"], "failed");
    }
}

#[test]
fn conversations_come_back_whole_by_recency_or_by_id() {
    let model = Model::plays([call("ls", json!({})), say("first answer"), say("second answer")]);
    let world = World::new(&model);
    world.rouse(&["run", "--continue", "x"]).fails(1).has("no conversation");
    world.run("first");
    let first = world.row("project", "done")["id"].as_str().unwrap().to_owned();
    world.run("second");
    world.kill_host();

    world.rouse(&["run", "--continue", "more"]).ok();
    assert_eq!(model.request(3).told(), "second\nmore");
    world.rouse(&["run", "--resume", &first, "again"]).ok();
    assert_eq!((model.request(4).first(), model.request(4).messages.len()), ("first", 5));
    world.assert_snapshot(
        &world.rouse(&["log", &first]).ok(),
        "
        ❯ first

        ● ls
          │ The directory is empty.
        first answer

        ❯ again

        done
        ",
    );

    let journal = world.read(world.state().join(format!("agents/{first}.jsonl")));
    let lines: Vec<Value> = journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines[0]["version"] == 2 && lines[1..].windows(2).all(|pair| pair[1]["parent"] == pair[0]["id"]));
}

#[test]
fn damaged_and_torn_journal_lines_are_skipped_and_reported() {
    let model = Model::plays([call("ls", json!({})), say("kept")]);
    let world = World::new(&model);
    world.run("first");
    let agent = world.row("project", "done")["id"].as_str().unwrap().to_owned();
    world.rouse(&["host", "stop"]).ok();
    let path = world.state().join(format!("agents/{agent}.jsonl"));
    world.write(&path, world.read(&path).replace(r#""type":"tool_result""#, "\0\0\0") + r#"{"id":99,"par"#);

    for message in ["second", "third"] {
        world.rouse(&["run", "-c", message]).ok();
        world.rouse(&["host", "stop"]).ok();
    }
    model.request(3).told().has("first").has("interrupted").has("second").has("third");
    world.rouse(&["log", &agent]).ok().has("skipped 2 damaged lines").has("kept");
}

#[test]
fn a_run_rides_out_a_crash_and_no_command_runs_twice() {
    let model = Model::plays([
        bash(format!("echo x >> runs; {}; echo survived", held("a"))),
        say("waiting"),
        say("finished"),
    ]);
    let world = World::new(&model);
    world.gates(&["a"]);
    let run = world.start(&["run", "go"]);
    world.row("echo", "running");
    world.kill_host();
    model.request(1).last().has("interrupted").has("Do not start that again");
    world.release("a");
    let ran = run.finish();
    ran.err.has("The host restarted");
    assert_eq!(ran.ok(), "finished");
    model.request(2).last().has("survived");
    assert_eq!(world.read("runs"), "x\n");
}

#[test]
fn after_a_crash_an_agent_waits_for_a_client_in_its_own_project() {
    let model = Model::plays([say("lost").pause(&Gate::default(), ""), bash("echo $WHO")]);
    let mut world = World::auto(&model);
    let agent = world.detach("go");
    model.request(0);
    world.kill_host();

    let project = std::mem::replace(&mut world.project, world.root.join("home"));
    world.row(&agent, "queued");
    world.project = project;
    world.set("WHO", "the-new-client");
    world.rouse(&["wait", &agent]).ok();
    model.request(2).last().has("the-new-client");
}

#[test]
fn a_newer_executable_replaces_the_host_and_an_older_one_does_not() {
    let model = Model::plays([bash(held("a")), say("waiting"), say("finished")]);
    let world = World::new(&model);
    world.gates(&["a"]);
    let run = world.start(&["run", "go"]);
    world.row("await-gate", "running");
    let old = world.host();

    let copy = world.root.join("copy");
    assert!(world.program("cp").arg(ROUSE).arg(&copy).status().unwrap().success());
    world.launch(world.program(&copy).arg("ls")).finish().ok();
    assert_eq!(world.host(), old, "a later file date makes no newer build");

    let newer = world.install_newer_build();
    world.launch(world.program(&newer).arg("ls")).finish().err.has("replacing an older host");
    let new = world.host();
    world.release("a");
    assert_eq!(run.finish().ok(), "finished");
    assert!(old["pid"] != new["pid"] && world.host() == new);
}

#[test]
fn stopping_the_host_leaves_jobs_running_and_starts_no_other() {
    let model = Model::plays([monitor("m", held("a")), say("waiting")]);
    let world = World::new(&model);
    world.gates(&["a"]);
    let run = world.start(&["run", "go"]);
    world.row("project", "waiting");
    world.rouse(&["host", "stop"]).ok();
    run.finish().fails(1).has("the host was stopped");
    world.rouse(&["host", "status"]).fails(1);
    world.row("m", "running");
}

#[test]
fn an_interrupted_run_kills_its_work_and_can_be_continued() {
    let model = Model::plays([monitor("m", "sleep 600").and("bash", json!({ "command": "sleep 601" }))]);
    let world = World::new(&model).granting(&["sleep"]);
    let run = world.start(&["run", "go"]);
    until("not started", || world.is_running("sleep 600") && world.is_running("sleep 601"));
    run.signal(Signal::INT);
    run.finish().fails(130);
    assert!(!world.is_running("sleep 600") && !world.is_running("sleep 601"));
    world.rouse(&["wait", "project"]).fails(1).has("killed");
    assert_eq!(world.rouse(&["run", "-c"]).ok(), "done");
    assert_eq!(model.request(1).told().matches("was killed").count(), 2);
}

#[test]
fn a_client_that_stops_reading_slows_nobody_and_catches_up() {
    let gate = Gate::default();
    let many = (0..1500).fold(say("busy").pause(&gate, ""), |reply, _| reply.and("check", json!({})));
    let model = Model::plays([many, say("finished")]);
    let world = World::new(&model);
    let run = world.start(&["run", "--json", "go"]);
    until("nothing streamed", || world.read(&run.out).contains("message"));
    run.signal(Signal::STOP);
    gate.open();
    world.row("project", "done");
    run.signal(Signal::CONT);
    assert_eq!(
        run.finish().ok().has(r#""answer":"finished""#).matches(r#""type":"tool_result""#).count(),
        1500
    );
}
