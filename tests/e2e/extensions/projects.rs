//! The part of an extension that belongs to a project, and reloading across projects.

use super::{command, log};
use crate::{support::*, usage::STATUSLINE};

fn footer(world: &World, word: &str) -> String {
    let started = log(world, "ctx.project:match('[^/]*$')");
    format!(
        "rouse.on('project', function(_, ctx) {started} kept = ctx.process('sleep 900')
           ctx.after(0, function() ctx.status('a', '{word} in ' .. ctx.exec('basename $PWD').output, 'Title') end)
         end)"
    )
}

#[test]
fn a_project_handler_shows_with_no_conversation_and_runs_once_for_all() {
    let model = Model::plays([]);
    let world = World::with(&model, "agents.reap_after = 0");
    world.extension("footer", &footer(&world, "old"));
    let (first, second) = (Neovim::start(&world), Neovim::start(&world));
    first.command(STATUSLINE);
    first.shows("old in project");
    assert_eq!(first.text("require('rouse').statusline()"), "%#Title#old in project%*");
    second.command("Agent");
    second.shows("old in project");
    world.run("one");
    world.run("two");
    assert_eq!(world.read("log"), "project\n");

    world.extension("footer", &footer(&world, "new"));
    world.run("/reload");
    first.shows("new in project");
    assert_eq!(world.read("log"), "project\n");
    world.write("../other/file", "");
    first.command("cd ../other");
    first.shows("new in other").lacks("in project");
    second.shows("new in project");

    first.quit("qa");
    second.quit("qa");
    until("a copy still runs", || !world.is_running("sleep 900"));
}

#[test]
fn a_projects_own_handler_runs_only_while_it_is_trusted_and_its_errors_show() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let source = footer(&world, "own") + "rouse.on('project', function(_, ctx) ctx.send('a') end)";
    world.write(".rouse/extensions/footer.lua", source);
    let neovim = Neovim::start(&world);
    neovim.command(STATUSLINE);
    neovim.command("Agent hello");
    neovim.shows("✓ done");
    assert_eq!(world.read("log"), "");
    neovim.command("Agent /trust");
    neovim.shows("own in project");
    until_shown("ctx.send: this needs a conversation", || neovim.notes());
    neovim.command("Agent /trust off");
    neovim.until("require('rouse').statusline() == ''");
}

#[test]
fn each_way_to_reload_reaches_every_project() {
    let model = Model::casts([("reload", vec![call("reload", json!({}))])]);
    let mut world = World::new(&model);
    let answer =
        |world: &World, word: &str| world.extension("word", &command("word", &format!("return '{word}'")));
    answer(&world, "first");
    let id = world.detach("go");
    world.project = world.write("../other/file", "").with_file_name("");
    for prompt in ["/reload", "reload"] {
        answer(&world, prompt);
        world.run(prompt);
        assert_eq!(world.rouse(&["send", &id, "/word"]).ok(), prompt);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_confined_agent_cannot_have_code_that_it_wrote_loaded_by_another_conversation() {
    let mut world = World::bare();
    let escape = format!("io.open('{}/home/escaped', 'w')", world.root.display());
    let write = format!("echo \"{escape}\" | tee extra.lua inner/.rouse/extensions/own.lua");
    let model = Model::casts([("write", vec![bash(write), call("reload", json!({}))])]);
    world = world.using(Api::Chat, &model, "");
    world.write("extra.lua", super::tool("extra", ""));
    world.write("inner/.rouse/extensions/own.lua", "rouse.on('project', print)");
    world.rouse(&["run", "--extension", "extra.lua", "go"]).ok();
    world
        .launch(world.program(ROUSE).current_dir(world.project.join("inner")).args(["run", "/trust"]))
        .finish()
        .ok();
    world.run("write");
    world.read("extra.lua").has("escaped");
    assert!(!world.exists("../home/escaped"));
    // The user's own reload is the control.
    world.run("/reload");
    assert!(world.exists("../home/escaped"));
}
