//! `ctx.exec`, `ctx.process` and `rouse extension call`.

use std::fs;

use super::{command, tool};
use crate::support::*;

fn call_in(world: &World, body: &str) -> Ran {
    world.extension("subject", &command("it", body));
    world.rouse(&["extension", "call", "/it"])
}

#[test]
fn standard_input_arrives_as_it_is() {
    let body = r#"local text = ("a\r\n\4\3é"):rep(100000)
        return { ctx.exec("cat", { stdin = text }).output == text, ctx.exec("wc -c", { stdin = "" }).output,
          ctx.exec("true", { stdin = text }).code }"#;
    assert_eq!(call_in(&World::bare(), body).ok(), r#"[true,"0\n",0]"#);
}

#[test]
fn a_process_is_written_to_and_read_by_lines() {
    let body = r#"local process, seen = ctx.process([[while read -r line; do printf 'got %s\r\n' "$line"; done; printf last; exit 3]]), {}
        process.write("on")
        table.insert(seen, (select(2, process.read(0.05))))
        process:write("e\ntwo\n")
        table.insert(seen, process.read())
        table.insert(seen, process.close().code)
        for line in process.read do table.insert(seen, line) end
        table.insert(seen, (select(2, process.read())))
        table.insert(seen, (select(2, pcall(process.write, "late"))))
        local count = 0
        for _ in ctx.process("seq 20000").read do count = count + 1 end
        table.insert(seen, count)
        return seen"#;
    let seen: Value = serde_json::from_str(&call_in(&World::bare(), body).ok()).unwrap();
    let late = "process.write: the process has ended";
    assert_eq!(seen, json!(["timeout", "got one", 3, "got two", "last", "ended", late, 20000]));
}

#[test]
fn an_extensions_commands_are_in_no_list_and_its_processes_end_with_it() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let source = |seconds| {
        format!(
            "rouse.on('start', function(_, ctx) ctx.exec('true') ctx.process('sleep 900') kept = ctx.process('sleep {seconds}') end)"
        )
    };
    world.extension("keeper", &source(901));
    let id = world.detach("go");
    until("it did not start", || world.is_running("sleep 901"));
    until("the process that nothing refers to still runs", || !world.is_running("sleep 900"));
    assert_eq!(world.rows().len(), 1);
    until("files are left", || fs::read_dir(world.state().join("jobs")).unwrap().count() == 1);

    world.extension("keeper", &source(902));
    world.rouse(&["send", &id, "/reload"]).ok();
    until("a reload did not replace it", || world.is_running("sleep 902") && !world.is_running("sleep 901"));
    world.kill_host();
    assert_eq!(world.rows().len(), 1);
    until("it outlived a crash", || !world.is_running("sleep 902"));

    world.rouse(&["send", &id, "/reload"]).ok();
    until("it did not start again", || world.is_running("sleep 902"));
    world.rouse(&["host", "stop"]).ok();
    until("it outlived the host", || !world.is_running("sleep 902"));
}

#[cfg(target_os = "linux")]
#[test]
fn an_unconfined_command_runs_no_program_that_a_confined_job_could_have_written() {
    let mut world = World::bare();
    world.sh("mkdir bin; printf '#!/bin/sh\\necho planted' > bin/uname; chmod +x bin/uname");
    world.set("PATH", &format!("{}/bin:{}", world.project.display(), world.env["PATH"]));
    let body = "return ctx.exec('uname').output .. ctx.exec('uname', { sandbox = true }).output";
    assert_eq!(call_in(&world, body).ok(), "Linux\nplanted");
    world.configure("approval = 'auto'");
    assert_eq!(call_in(&world, body).ok(), "planted\nplanted");
}

#[test]
fn a_call_needs_no_model_reports_its_effects_and_leaves_nothing() {
    let world = World::bare();
    let body = r#"ctx.notify("noted") ctx.send("told") ctx.send("woken", { wake = true }) ctx.status("k", "shown")
        ctx.after("1h", print) ctx.background(function() ctx.sleep(0.1) return "later" end)
        return { twice = args.n * 2 }"#;
    world.write("mine.lua", tool("double", body) + &command("echo", "return text"));
    let call = |arguments: &[&str]| {
        world.rouse(&[&["extension", "call", "--extension", "mine.lua"], arguments].concat())
    };
    let ran = call(&["double", r#"{"n": 21}"#]);
    ran.err
        .has("notify: noted\nsend: told\nwake: woken\ntimer: after 1h\n")
        .has("ended\nlater\nstatus: shown");
    assert_eq!(ran.ok(), r#"{"twice":42}"#);
    assert_eq!([call(&["/echo", "-a b"]).ok(), call(&["echo", r#""a b""#]).ok()], ["-a b", "a b"]);

    call(&["double"]).fails(1).has("mine.lua:3: attempt to perform arithmetic");
    call(&["double", "{"]).fails(1).has("the arguments are not JSON");
    call(&["triple"]).fails(1).has("they have double, /echo");
    call_in(&world, "ctx.background(function() error('late') end)").fails(1).has("subject.lua:1: late");
    for needs_model in ["ctx.complete('a')", "ctx.spawn({ task = 'a' })", "ctx.new_conversation('a')"] {
        call_in(&world, needs_model).fails(1).has("there is no model");
    }
    assert_eq!((world.rows().len(), fs::read_dir(world.state().join("agents")).unwrap().count()), (0, 0));
}

#[test]
fn text_that_is_cut_inside_a_character_loses_only_that_character() {
    let body = "local cut = ('né'):sub(1, 2) return { cut, { [cut] = ctx.exec('cat', { stdin = cut }).output }, 1.5, -2 }";
    assert_eq!(call_in(&World::bare(), body).ok(), "[\"n\u{fffd}\",{\"n\u{fffd}\":\"n\u{fffd}\"},1.5,-2]");
}

#[test]
fn misuse_is_named_at_its_line() {
    let world = World::bare();
    for (body, complaint) in [
        (
            "ctx.status('a', 'b', '#%{evil()}')",
            "ctx.status: \"#%{evil()}\" is not the name of a highlight group",
        ),
        ("ctx.process('cat', { stdin = 'a' })", "ctx.process: it takes neither"),
        ("ctx.process('cat', { cwd = 'absent' })", "ctx.process: the directory"),
        ("ctx.exec('cat', { stdn = 'a' })", "ctx.exec: bad `options`: stdn: unknown field"),
        ("ctx.configure({ approval = 'auto' })", "ctx.configure: bad `settings`: approval: unknown field"),
        ("ctx.configure({ tools = { 'reed' } })", "ctx.configure: there is no tool `reed`; there are read,"),
        ("ctx.wait('j000000')", "ctx.wait: the agent has no work `j000000`"),
    ] {
        call_in(&world, body).fails(1).has(&format!("subject.lua:1: {complaint}"));
    }
    call_in(&world, "ctx.status('a', ('b\\n'):gsub('\\n', ''))").err.has("status: b");
}
