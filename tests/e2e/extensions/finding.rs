//! What the agent and the user can find out about rouse and about what it has loaded.

use std::fs;

use super::{command, log, tool};
use crate::support::*;

#[test]
fn the_agent_is_told_its_settings_directory_and_reads_every_manual_and_example_unasked() {
    let root = glob::Pattern::escape(REPOSITORY);
    let patterns = ["doc/rouse*", "examples/[a-z]*.lua"].map(|pattern| format!("{root}/{pattern}"));
    let files: Vec<_> = patterns.iter().flat_map(|it| glob::glob(it).unwrap()).map(Result::unwrap).collect();
    let name = |file: &std::path::PathBuf| file.to_str().unwrap()[REPOSITORY.len() + 1..].replace("doc/", "");
    let names: Vec<String> = files.iter().map(name).collect();
    let model = Model::new(move |request| {
        let manual =
            request.system.split_whitespace().find_map(|word| word.strip_suffix("rouse-extensions.txt."));
        let read =
            |reply: Reply, name| reply.and("read", json!({ "path": format!("{}{name}", manual.unwrap()) }));
        if request.turn() == 0 { names.iter().fold(Reply::default(), read) } else { say("done") }
    });
    let mut world = World::new(&model);
    world.sh("mv ~/.config ~/elsewhere");
    world.set("XDG_CONFIG_HOME", &format!("{}/elsewhere", world.env["HOME"]));
    world.run("go");
    let request = model.request(1);
    request.system.has(&format!("{}/elsewhere/rouse.", world.env["HOME"]));
    assert!(files.len() > 10 && request.results().len() == files.len());
    for (file, result) in files.iter().zip(request.results()) {
        result.has(fs::read_to_string(file).unwrap().lines().next().unwrap());
    }
}

#[test]
fn the_types_cover_the_whole_api() {
    let world = World::bare();
    let body = r#"local names = {}
        for name in pairs(ctx) do table.insert(names, "---@field " .. name .. " ") end
        for event in events:match("there are (.*)"):gmatch("[%w_]+") do
          table.insert(names, ('---| "%s"'):format(event))
        end
        return names"#;
    world.extension(
        "lister",
        &(r#"local _, events = pcall(rouse.on, "none")"#.to_owned() + &command("names", body)),
    );
    let names: Vec<String> =
        serde_json::from_str(&world.rouse(&["extension", "call", "names"]).ok()).unwrap();
    let types = world.read(format!("{REPOSITORY}/doc/rouse-extensions.lua"));
    assert!(names.len() > 40);
    names.iter().for_each(|name| _ = types.has(name));
}

#[test]
fn a_broken_skill_is_a_warning_and_a_reload_says_where_it_looked() {
    let model = Model::plays([call("reload", json!({}))]);
    let world = World::new(&model);
    world.write("../home/.claude/skills/broken/SKILL.md", "no front matter");
    let events = json_lines(&world.rouse(&["run", "--json", "--trust", "go"]).ok());
    assert_eq!(events.iter().find(|event| event["type"] == "tool_result").unwrap()["is_error"], false);
    let root = world.root.display();
    let places =
        format!("of {root}/project/.rouse, {root}/home/.config/rouse; and in {root}/home/.claude/skills.");
    model.request(1).last().has("broken/SKILL.md: it has no front matter").has(&places);
}

#[test]
fn the_reload_tool_shows_the_model_its_segments_and_what_its_handlers_got_wrong() {
    let model = Model::plays([call("reload", json!({})), call("reload", json!({}))]);
    let world = World::new(&model);
    let events = ["start", "editor_attached", "project"];
    let handler = |event| {
        format!(
            "rouse.on('{event}', function(_, ctx) ctx.status('{event}', ctx.exec('echo on {event}').output) error('in {event}') end)\n"
        )
    };
    world.extension("faulty", &events.map(handler).concat());
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    for request in [model.request(1), model.request(2)] {
        let (errors, segments) = request.last().split_once("The statusline shows: ").unwrap();
        for event in events {
            errors.has(&format!(": in {event}"));
            segments.has(&format!("on {event}"));
        }
    }
}

#[test]
fn completing_in_a_new_chat_loads_an_extension_only_when_it_has_changed() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let loading = log(&world, "'loaded'");
    world.extension("drinks", &(command("order", "") + &loading));
    world.extension("broken", &format!("{loading} error('no')"));
    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    neovim.keys("i/or");
    neovim.shows("/order");
    neovim.keys("de");
    neovim.shows("/order");
    assert_eq!(world.read("log"), "loaded\nloaded\n");
    world.extension("drinks", &command("ordinary", ""));
    neovim.keys("<Esc>cc/ord");
    neovim.shows("/ordinary");
}

#[test]
fn checkhealth_lists_extensions_skills_and_trust() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.extension("good", &(tool("shout", "") + &command("order", "")));
    world.extension("bad", "rouse.tool(");
    world.write("../home/.config/rouse/skills/release/SKILL.md", "---\ndescription: Cuts one\n---\nBody");
    world.write(".rouse/extensions/own.lua", tool("own", ""));
    let neovim = Neovim::start(&world);
    let health = || {
        neovim.command("checkhealth rouse");
        until_shown("Looked in", || neovim.buffer("checkhealth"))
    };
    health()
        .has("good.lua (shout, /order)")
        .has("bad.lua is not loaded")
        .has("Skills: release")
        .has("is not trusted")
        .lacks("(own)");
    world.run("/trust");
    health().has("project is trusted").has("own.lua (own)");
}
