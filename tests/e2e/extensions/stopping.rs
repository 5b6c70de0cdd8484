//! Seeing and stopping an extension's command, and what ends with a function.

use rustix::process::Signal;

use super::{command, tool};
use crate::support::*;

/// A world with the command `/slow`, which hands over to a new conversation unless it is stopped.
fn with_slow_command(model: &Model) -> World {
    let world = World::new(model);
    world.extension("slow", &command("slow", "ctx.exec('sleep 900') ctx.new_conversation('next')"));
    world
}

fn until_started(world: &World) {
    until("the command does not run", || world.is_running("sleep 900"));
}

fn until_stopped(world: &World) {
    until("the command runs on", || !world.is_running("sleep 900"));
}

#[test]
fn a_slow_command_is_shown_and_stopped_without_ending_the_task_again() {
    let model = Model::plays([]);
    let world = with_slow_command(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    neovim.shows("✓ done");
    neovim.command("autocmd User RouseDone let g:done_again = 1");
    let stops: [&dyn Fn(); 2] =
        [&|| neovim.command("AgentStop"), &|| drop(world.rouse(&["kill", "go"]).ok())];
    for (earlier, stop) in stops.into_iter().enumerate() {
        neovim.command("Agent /slow");
        neovim.shows("Running /slow");
        world.rouse(&["ls"]).ok().has("Running /slow");
        until_started(&world);
        stop();
        until_stopped(&world);
        until("the stop is not told", || neovim.screen().matches("/slow: it was stopped").count() > earlier);
        until("it is still shown", || !neovim.screen().contains("Running /slow"));
    }
    assert_eq!((neovim.text("vim.fn.exists('g:done_again')").as_str(), model.requests().len()), ("0", 1));
}

#[test]
fn an_interrupt_ends_a_command_from_the_shell() {
    let model = Model::plays([]);
    let world = with_slow_command(&model);
    let id = world.detach("go");
    world.row(&id, "done");
    for (arguments, code) in [(&["run", "/slow"][..], Some(130)), (&["send", &id, "/slow"], None)] {
        let running = world.start(arguments);
        until_started(&world);
        running.signal(Signal::TERM);
        assert_eq!(running.finish().code, code);
        until_stopped(&world);
    }

    let mut terminal = Terminal::start(&world, &["attach", &id]);
    terminal.shows("Ctrl-C pauses");
    terminal.keys("/slow\r");
    terminal.shows("Running /slow");
    terminal.keys("\x03");
    terminal.shows("/slow: it was stopped");
    until_stopped(&world);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_command_that_the_hosts_exit_ends_is_told() {
    let exits: [fn(&World); 2] = [|world| drop(world.rouse(&["host", "stop"]).ok()), World::kill_host];
    for exit in exits {
        let model = Model::plays([]);
        let world = with_slow_command(&model);
        let neovim = Neovim::start(&world);
        neovim.command("Agent go");
        neovim.command("Agent /slow");
        neovim.shows("Running /slow");
        until_started(&world);
        exit(&world);
        assert_eq!(
            world.rouse(&["log", "go"]).ok().matches("/slow: the host exited while it ran").count(),
            1
        );
        until_stopped(&world);
    }
}

#[test]
fn an_interrupt_of_a_run_kills_the_conversation_that_it_has_passed_to() {
    let model = Model::new(|request| match (request.first(), request.turn()) {
        ("first", 0) => call("pass", json!({})),
        ("first", _) => bash("sleep 901"),
        _ => bash("sleep 900"),
    });
    let world = World::new(&model);
    let body = "ctx.new_conversation('next')";
    world.extension("pass", &(tool("pass", body) + &command("pass", body)));
    for prompt in ["/pass", "first"] {
        let run = world.start(&["run", prompt]);
        until_started(&world);
        run.signal(Signal::INT);
        run.finish().fails(130);
        assert!(world.rows().iter().all(|row| !row["ended"].is_null()), "{:#?}", world.rows());
    }
}

#[test]
fn private_children_end_with_the_function_that_was_to_read_them() {
    let model =
        Model::new(
            |request| if request.first().starts_with("child") { bash("sleep 900") } else { say("done") },
        );
    let world = World::new(&model);
    let spawn = "local id = ctx.spawn({ task = 'child', name = text }, { private = true })";
    let started = "while #ctx.work() < 2 do ctx.sleep(0.01) end";
    let commands = [
        command("fail", &format!("{spawn} {started} error('no')")),
        command("watch", &format!("{spawn} return ctx.background(function() ctx.wait(id) end)")),
        command("leave", spawn),
        command("end", "ctx.kill(text)"),
    ];
    world.extension("boss", &commands.concat());
    let id = world.detach("go");
    world.row(&id, "done");
    let send = |text: &str| world.rouse(&["send", &id, text]);
    let is_killed = |name| {
        world.row(name, "killed");
        until_stopped(&world);
    };

    send("/fail failed").fails(1);
    is_killed("failed");

    let function = send("/watch unwatched").ok();
    until_started(&world);
    send(&format!("/end {function}")).ok();
    is_killed("unwatched");

    send("/leave left").ok();
    until_started(&world);
    world.row("left", "working");
    world.kill_host();
    is_killed("left");
}
