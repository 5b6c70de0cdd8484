//! A timer that somebody may be waiting for fires, or its loss is told.

use super::{command, log, tool};
use crate::support::*;

const UNLOAD_AT_ONCE: &str = "agents.reap_after = 0";

fn until_unloaded(world: &World, id: &str) {
    until("the agent stays in memory", || world.row(id, "done")["loaded"] == false);
}

#[test]
fn a_timer_outlasts_unloading_and_a_reload_from_another_project() {
    let model = Model::casts([("remind", vec![call("remind", json!({})), say("set"), say("woken")])]);
    let mut world = World::with(&model, UNLOAD_AT_ONCE);
    let remind =
        |word| tool("remind", &format!("ctx.after(3, function() ctx.send('{word}', {{ wake = true }}) end)"));
    world.extension("remind", &remind("old code"));
    let id = world.detach("remind");
    world.row(&id, "done");
    world.extension("remind", &remind("new code"));
    world.project = world.write("../other/file", "").with_file_name("");
    world.run("/reload");
    model.request_of("remind", 2).last().has("old code");
    until_unloaded(&world, &id);
    world.kill_host();
    world.rouse(&["log", &id]).ok().lacks("was lost");
}

#[test]
fn a_timer_that_another_sets_fires_too() {
    let model = Model::plays([]);
    let world = World::with(&model, UNLOAD_AT_ONCE);
    let wake = "ctx.after(1, function() ctx.send('second step', { wake = true }) end)";
    world.extension(
        "steps",
        &format!("rouse.on('start', function(_, ctx) ctx.after(0, function() {wake} end) end)"),
    );
    world.run("go");
    model.request(1).last().has("second step");
}

#[test]
fn a_timer_that_is_lost_with_the_host_is_told_once() {
    for stop in [World::kill_host, |world: &World| drop(world.rouse(&["host", "stop"]).ok())] {
        let model = Model::casts([("by tool", vec![call("remind", json!({}))])]);
        let world = World::new(&model);
        let body = "ctx.after('1h', print)";
        world.extension("remind", &(tool("remind", body) + &command("remind", body)));
        let [by_tool, by_user] = ["by tool", "by user"].map(|prompt| world.detach(prompt));
        world.row(&by_tool, "done");
        world.row(&by_user, "done");
        world.rouse(&["send", &by_user, "/remind"]).ok();
        stop(&world);

        world.rows();
        let lost = "set to fire after 1h, was lost, because the host exited";
        model.request_of("by tool", 2).last().has(lost);
        world.rouse(&["log", &by_user]).ok().has("was lost");
        stop(&world);
        assert_eq!(model.requests_of("by user").len(), 1);
        world.rouse(&["run", "--resume", &by_user, "go on"]).ok();
        assert_eq!(model.request_of("by user", 1).told().matches(lost).count(), 1);
    }
}

#[test]
fn a_reload_ends_loops_and_tells_only_of_one_that_was_asked_for() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let source = |word| {
        let tick = log(&world, word);
        format!(
            "rouse.on('start', function(_, ctx) local function tick() {tick} ctx.after(0.02, tick) end tick() end)\n"
        ) + &command("poll", "ctx.every('1h', print)")
    };
    let [old, new] = ["'old'", "'new'"].map(source);
    world.extension("loops", &old);
    let id = world.detach("go");
    until_shown("old\nold\nold\n", || world.read("log"));
    world.rouse(&["send", &id, "/poll"]).ok();
    world.extension("loops", &new);
    world.rouse(&["send", &id, "/reload"]).ok();
    until_shown(&"new\n".repeat(10), || world.read("log"));
    let transcript = world.rouse(&["log", &id]).ok();
    assert_eq!(transcript.has("every 1h").has("reloaded").matches("was lost").count(), 1);
}

#[test]
fn a_handlers_loop_keeps_no_agent_in_memory_and_a_kill_ends_any_other() {
    let model = Model::plays([]);
    let world = World::with(&model, UNLOAD_AT_ONCE);
    let start = "rouse.on('start', function(_, ctx) ctx.every(0.1, print)
        local function again() ctx.after(0.05, function() again() end) end again() end)";
    world.extension("loops", &(command("poll", "ctx.every('1h', print)") + start));
    let id = world.detach("go");
    until_unloaded(&world, &id);
    world.rouse(&["send", &id, "/poll"]).ok();
    world.rouse(&["kill", &id]).ok();
    until_unloaded(&world, &id);
    world.rouse(&["log", &id]).ok().lacks("was lost");
}
