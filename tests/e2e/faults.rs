//! Faults of the machine: a full disk, unwritable or deleted directories, an executable replaced while it
//! runs.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
    },
    path::Path,
    process::Stdio,
};

use rustix::process::Signal;

use crate::support::*;

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_refuses_messages_and_loses_no_ending() {
    let job = format!("echo before; {}; echo after; exit 7", held("a"));
    let model = Model::plays([monitor("m", job), say("waiting")]);
    let world = World::with(&model, "agents.reap_after = 0").granting(&["exit"]);
    world.gates(&["a"]);
    world.start_ordinary_host();
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    let agent = world.row("project", "waiting")["id"].as_str().unwrap().to_owned();
    let writers = [world.host()["pid"].clone(), world.row("m", "running")["worker_pid"].clone()];
    until_shown("before", || world.rouse(&["log", "m"]).ok());

    writers.iter().for_each(|pid| set_quota(pid, Some(0)));
    world.rouse(&["run", "another"]).fails(1).has("cannot create").has("rouse/agents/");
    world.rouse(&["send", &agent, "refused"]).fails(1).has("cannot write").has(".jsonl");
    neovim.keys(":Agent<CR>ia long thought<C-s>");
    neovim.shows("cannot write");
    assert_eq!(neovim.buffer("rouse-prompt"), "a long thought");
    neovim.quit("qa!");
    world.release("a");
    assert_eq!(world.row("m", "exited")["code"], 7);
    world.row(&agent, "failed")["error"].as_str().unwrap().has("cannot write");

    writers.iter().for_each(|pid| set_quota(pid, None));
    until("the worker lingers", || world.processes().len() == 1);
    until("the agent stays in memory", || world.row(&agent, "failed")["loaded"] == false);
    world.kill_host();
    world.rouse(&["run", "--resume", &agent, "again"]).ok();
    let told = model.request(2).told();
    assert_eq!(told.has("lacks 7 B").lacks("refused").matches("exited with code 7").count(), 1);
    assert_eq!(world.row("m", "exited")["code"], 7);
    world.rouse(&["log", &agent]).ok().lacks("damaged");
}

#[test]
#[cfg(target_os = "linux")]
fn an_edit_that_does_not_fit_leaves_the_file_as_it_was() {
    let grow = |path| json!({ "path": path, "edits": [{ "oldText": "start", "newText": "x".repeat(2000) }] });
    let model = Model::plays([call("edit", grow("plain")).and("edit", grow("linked"))]);
    let world = World::new(&model);
    let content = format!("start{}", "\n".repeat(99_000));
    world.write("plain", &content);
    fs::hard_link(world.write("linked", &content), world.project.join("twin")).unwrap();
    world.start_ordinary_host();
    set_quota(&world.host()["pid"], Some(100_000));
    world.run("go");
    assert_eq!(model.request(1).told().matches("Cannot write").count(), 2);
    assert!(world.read("plain") == content && world.read("linked") == content);
    assert_eq!(fs::read_dir(&world.project).unwrap().count(), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn a_new_file_that_does_not_fit_leaves_nothing_behind() {
    let large = json!({ "path": "kept/new/deeper/file", "content": "x".repeat(200_000) });
    let model = Model::plays([bash(held("a")).and("write", large)]);
    let world = World::with(&model, "jobs.inline = '1h'");
    world.gates(&["a"]);
    fs::create_dir(world.project.join("kept")).unwrap();
    world.start_ordinary_host();
    let agent = world.detach("go");
    // The disk fills only now, because the journal has to hold the reply.
    until("no command runs", || world.rows().iter().any(|row| row["state"] == "running"));
    set_quota(&world.host()["pid"], Some(100_000));
    world.release("a");
    world.row(&agent, "failed");
    assert!(world.exists("kept") && !world.exists("kept/new"));
    set_quota(&world.host()["pid"], None);
    world.rouse(&["run", "--resume", &agent, "again"]).ok();
    model.request(1).told().has("Cannot write");
}

#[test]
fn a_read_only_place_is_named_and_only_what_needs_it_fails() {
    let model = Model::plays([call("write", json!({ "path": "new", "content": "x" }))
        .and("bash", json!({ "command": "true" }))
        .and("read", json!({ "path": "old" }))]);
    let world = World::new(&model);
    world.write("old", "still readable");
    world.start_ordinary_host();
    let places = [world.project.clone(), world.state().join("jobs"), world.state().join("agents")];

    places[..2].iter().for_each(|place| set_mode(place, 0o500));
    world.run("go");
    let request = model.request(1);
    request.results()[0].has("Cannot write").has("Permission denied");
    request.results()[1].has("could not start").has("rouse/jobs/").has("Permission denied");
    assert_eq!(request.results()[2], "still readable");

    set_mode(&places[2], 0o500);
    world.rouse(&["run", "new"]).fails(1).has("rouse/agents/").has("Permission denied");
    assert_eq!(world.rouse(&["run", "--continue", "more"]).ok(), "done");
    places.iter().for_each(|place| set_mode(place, 0o700));
}

#[test]
fn a_state_directory_that_cannot_be_made_is_named() {
    let world = World::bare();
    world.write(world.state(), "a file in its place");
    world.rouse(&["ls"]).fails(1).has("cannot create").has("state/rouse");
    let neovim = Neovim::start(&world);
    neovim.keys(":Agent<CR>ia long thought<C-s>");
    neovim.shows("cannot create");
    until_shown("a long thought", || neovim.buffer("rouse-prompt"));
}

#[test]
fn a_deleted_project_fails_its_own_commands_and_nobody_elses() {
    let gate = Gate::default();
    let model =
        Model::casts([("doomed", vec![bash("pwd").pause(&gate, "")]), ("other", vec![bash("echo fine")])]);
    let mut world = World::new(&model);
    let agent = world.detach("doomed");
    let project = std::mem::replace(&mut world.project, world.root.join("home"));
    fs::remove_dir(project).unwrap();
    gate.open();
    world.rouse(&["wait", &agent]).ok();
    model.request_of("doomed", 1).last().has("project does not exist");
    world.run("other");
    model.request_of("other", 1).last().has("fine");
}

#[test]
fn a_deleted_journal_fails_its_own_agent_and_no_other() {
    let waits = |gate| vec![monitor(gate, held(gate)), say("waiting")];
    let model = Model::casts([("a", waits("a")), ("b", waits("b"))]);
    let world = World::new(&model);
    world.gates(&["a", "b"]);
    let runs = ["a", "b"].map(|prompt| world.start(&["run", prompt]));
    let owners = ["a", "b"].map(|job| world.row(job, "running")["owner"].as_str().unwrap().to_owned());
    owners.iter().for_each(|owner| drop(world.row(owner, "waiting")));
    fs::remove_file(world.state().join(format!("agents/{}.jsonl", owners[0]))).unwrap();
    ["a", "b"].iter().for_each(|gate| world.release(gate));
    let [lost, other] = runs.map(Running::finish);
    lost.fails(1).has("cannot write").has(&owners[0]);
    assert_eq!(other.ok(), "done");
}

#[test]
fn deleted_logs_cost_only_the_logs() {
    let model = Model::plays([monitor("m", held("a") + "; exit 7"), say("waiting"), bash("echo fine")]);
    let world = World::new(&model).granting(&["exit"]);
    world.gates(&["a"]);
    let run = world.start(&["run", "go"]);
    world.row("project", "waiting");
    fs::remove_dir_all(world.state().join("jobs")).unwrap();
    until("not made again", || world.state().join("jobs").exists());
    world.release("a");
    run.finish().ok();
    model.request(2).last().has("exited with code 7").has("the log cannot be read");
    model.request(3).last().has("fine");
}

#[test]
fn deleting_the_state_leaves_no_host_or_job_out_of_reach() {
    let model = Model::plays([monitor("m", "sleep 600"), say("waiting")]);
    let world = World::new(&model).granting(&["sleep"]);
    let run = world.start(&["run", "go"]);
    world.row("project", "waiting");
    fs::rename(world.state(), world.root.join("trash")).unwrap();
    fs::remove_dir_all(world.root.join("trash")).unwrap();
    // A new host starts before the old host has noticed that its state is gone.
    assert_eq!(world.run("afresh"), "done");
    let new = world.host();
    run.finish().fails(1).has("state/rouse was deleted");
    until("something lingers", || world.processes().len() == 1);
    assert_eq!(world.host(), new);
}

#[test]
fn sockets_that_were_swept_away_strand_neither_the_host_nor_a_job() {
    let model = Model::plays([monitor("m", "sleep 600"), say("waiting")]);
    let world = World::new(&model).granting(&["sleep"]);
    world.detach("go");
    world.row("project", "waiting");
    let host = world.host();
    fs::remove_dir_all(world.state().join("sockets")).unwrap();
    world.rouse(&["kill", "m"]).ok();
    assert!(!world.is_running("sleep 600") && world.host() == host);
    model.request(2).last().has("was killed");
}

#[test]
fn garbage_on_a_jobs_socket_or_in_the_state_troubles_nobody() {
    let model = Model::plays([monitor("m", held("a")), say("waiting"), say("finished")]);
    let world = World::new(&model);
    world.gates(&["a"]);
    let run = world.start(&["run", "go"]);
    world.row("project", "waiting");
    let job = world.state().join("sockets").join(world.row("m", "running")["id"].as_str().unwrap());
    let nested = vec![0x91; 5000];
    for socket in [job, world.state().join("sockets/host")] {
        for garbage in [&b"\xff\xfe\n"[..], b"{\"resize\":{\"rows\":0,\"columns\":0}}\n{\n", &nested] {
            UnixStream::connect(&socket).unwrap().write_all(garbage).unwrap();
        }
    }
    for file in ["listed/a000000.json", "agents/a000000.jsonl", "jobs/j000000/job.json", "sockets/j000000"] {
        world.write(world.state().join(file), "{\"vers");
    }
    world.row("m", "running");
    assert!(!run.stderr().contains("restarted"));
    world.kill_host();
    world.release("a");
    assert_eq!(run.finish().ok(), "finished");
    world.rouse(&["log", "a000000"]).fails(1).has("a000000.jsonl:1: damaged header");
    assert_eq!(world.rouse(&["run", "--continue", "more"]).ok(), "done");
}

#[test]
fn an_update_under_a_working_tree_loses_nothing_and_says_so() {
    let spawn = call("spawn_agents", json!({ "agents": [{ "task": "child", "name": "kid" }] }));
    let model = Model::casts([
        ("parent", vec![spawn, say("waiting"), say("finished")]),
        ("child", vec![monitor("m", held("a")), say("under way"), bash("echo $WHO"), say("the answer")]),
    ]);
    let mut world = World::auto(&model);
    world.gates(&["a"]);
    world.set("WHO", "the-first-editor");
    let editor = |world: &World| {
        let neovim = Neovim::start(world);
        neovim.lua(&format!("vim.g.rouse = {{ binary = '{}' }}", world.install_newer_build().display()));
        neovim
    };
    let old = editor(&world);
    old.command("Agent parent");
    old.shows("◐ kid");

    world.project = world.root.join("home");
    world.set("WHO", "the-second-editor");
    let new = editor(&world);
    new.command("Agent");
    until_shown("replacing an older host; its agents and jobs carry on", || new.notes());
    model.request_of("parent", 1);
    world.release("a");
    old.shows("finished");
    model.request_of("child", 3).last().has("the-first-editor");
    assert_eq!(model.request_of("parent", 2).told().matches("the answer").count(), 1);
}

#[test]
fn an_older_host_still_starts_jobs_once_its_executable_is_replaced() {
    let gate = Gate::default();
    let model = Model::plays([bash("echo fine").pause(&gate, ""), say("finished")]);
    let world = World::new(&model);
    let run = world.launch(world.program(world.install_newer_build()).args(["run", "go"]));
    model.request(0);
    world.install_newer_build();
    gate.open();
    assert_eq!(run.finish().ok(), "finished");
    model.request(1).last().has("exited with code 0").has("fine");
}

#[test]
fn a_run_whose_executable_was_replaced_still_rides_out_a_crash() {
    let model = Model::plays([monitor("m", held("a")), say("waiting"), say("finished")]);
    let world = World::new(&model);
    world.gates(&["a"]);
    let run = world.launch(world.program(world.install_newer_build()).args(["run", "go"]));
    model.request(0);
    world.row("project", "waiting");
    world.install_newer_build();
    world.kill_host();
    world.release("a");
    assert_eq!(run.finish().ok(), "finished");
}

#[test]
fn a_run_whose_reader_has_left_kills_its_work() {
    let gate = Gate::default();
    let model = Model::plays([monitor("m", "sleep 600"), say("one").pause(&gate, "two")]);
    let world = World::new(&model).granting(&["sleep"]);
    let mut run = world.program(ROUSE).args(["run", "--json", "go"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut events = BufReader::new(run.stdout.take().unwrap()).lines();
    assert!(events.any(|event| event.unwrap().contains("tool_result")));
    drop(events);
    gate.open();
    assert_eq!(eventually(|| run.try_wait().unwrap().ok_or("still running".into())).code(), Some(130));
    world.row("project", "killed");
    assert!(!world.is_running("sleep 600"));
}

#[test]
#[cfg(target_os = "linux")]
fn on_a_full_disk_the_model_gets_the_real_end_of_the_output_or_hears_that_it_is_lost() {
    for (room, told) in [(500_000, "\n300000\nLASTLINE"), (50_000, "stops before the output did")] {
        let command = format!("{}; seq 300000; echo LASTLINE", held("a"));
        let model = Model::plays([call("bash", json!({ "command": command, "name": "long" }))]);
        let world = World::auto(&model);
        world.gates(&["a"]);
        world.start_ordinary_host();
        let run = world.start(&["run", "go"]);
        set_quota(&world.row("long", "running")["worker_pid"], Some(room));
        world.release("a");
        run.finish().ok();
        model.request(1).last().has("\n1\n2\n").has("disk was full").has(told);
    }
}

#[test]
fn a_run_says_that_it_waits_for_a_silent_input_and_loses_none_of_it() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let mut run = world.launch(world.program(ROUSE).args(["run", "go"]).stdin(Stdio::piped()));
    until_shown("waiting for standard input", || run.stderr());
    run.child.stdin.take().unwrap().write_all(b"late").unwrap();
    run.finish().ok();
    assert_eq!(model.request(0).last(), "go\n\nlate");
}

#[test]
fn an_interrupt_ends_a_run_whose_host_does_not_answer() {
    let model = Model::plays([]);
    let world = World::new(&model);
    // To a client this is a stopped host, but it shows when the run has connected and so catches signals.
    fs::create_dir_all(world.state().join("sockets")).unwrap();
    let silent = UnixListener::bind(world.state().join("sockets/host")).unwrap();
    let run = world.start(&["run", "go"]);
    let _connection = silent.accept().unwrap();
    run.signal(Signal::INT);
    run.finish().fails(130);
    assert!(model.requests().is_empty());
}

#[test]
fn a_run_fails_rather_than_wait_a_day_for_a_retry() {
    let model = Model::plays([refuse(429, json!({ "message": "slow down" })).header("retry-after", "86400")]);
    World::new(&model).rouse(&["run", "go"]).fails(1).has("slow down").has("asks for a wait of 1day");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_renamed_project_is_not_made_anew_by_a_running_or_a_resumed_agent() {
    let gate = Gate::default();
    let model = Model::plays([call("write", json!({ "path": "new", "content": "x" })).pause(&gate, "")]);
    let mut world = World::new(&model);
    let agent = world.detach("go");
    model.request(0);
    let old = std::mem::replace(&mut world.project, world.root.join("renamed"));
    fs::rename(&old, &world.project).unwrap();
    gate.open();
    world.rouse(&["wait", &agent]).ok();
    model.request(1).last().has("no longer exists");
    world.rouse(&["run", "--resume", &agent, "again"]).fails(1).has("/project, no longer exists");
    assert!(!old.exists());
}

#[test]
fn a_neovim_whose_directory_was_deleted_says_so_and_keeps_the_message() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    fs::remove_dir(&world.project).unwrap();
    fs::create_dir(&world.project).unwrap();
    neovim.command("Agent hello");
    until_shown("hello", || neovim.buffer("rouse-prompt"));
    neovim.shows("directory was deleted");
    for command in ["AgentGit", "AgentGit log", "AgentResume", "AgentReload", "AgentModel"] {
        let before = neovim.notes().len();
        neovim.command(command);
        until_shown("directory was deleted", || neovim.notes()[before..].to_owned());
    }
    neovim.command(&format!("cd {}", world.project.display()));
    neovim.keys(":Agent<CR><C-s>");
    assert_eq!(model.request(0).last(), "hello");
}
