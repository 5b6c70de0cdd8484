//! The manual has a help tag for every command, key, tool and setting. The lists come from the product.

use std::{collections::BTreeSet, fs};

use regex::Regex;

use crate::support::*;

const LISTER: &str = r#"local events = select(2, pcall(rouse.on, "none")):match("there are (.*)")
rouse.command({ name = "members", run = function(_, ctx)
  local names = { events }
  for owner, members in pairs({ rouse = rouse, ctx = ctx }) do
    for name, member in pairs(members) do
      table.insert(names, owner .. "." .. name .. (type(member) == "function" and "()" or ""))
    end
  end
  return table.concat(names, ", ")
end })"#;

/// The tags that `:helptags` finds in a copy of `doc/`. A duplicate tag makes that command fail.
fn tags(world: &World, neovim: &Neovim) -> BTreeSet<String> {
    assert!(world.program("cp").args(["-R", &format!("{REPOSITORY}/doc"), "."]).status().unwrap().success());
    neovim.command("helptags doc");
    captures(r"(?m)^(\S+)\t", &world.read("doc/tags")).into_iter().collect()
}

#[track_caller]
fn assert_tagged(tags: &BTreeSet<String>, prefix: &str, names: Vec<String>) {
    assert!(!names.is_empty(), "nothing was found for `{prefix}`");
    let wanted = names.iter().map(|name| format!("{prefix}{name}"));
    let missing: Vec<_> = wanted.filter(|tag| !tags.contains(tag)).collect();
    assert!(missing.is_empty(), "doc/ lacks the tags {missing:?}");
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn keys_of(neovim: &Neovim, table: &str) -> Vec<String> {
    serde_json::from_value(neovim.lua(&format!("return vim.tbl_keys({table})"))).unwrap()
}

/// The current buffer's own keys in Normal mode.
fn mapped_keys(neovim: &Neovim) -> Vec<String> {
    captures(r"(?m)^n +(\S+)", &neovim.text("vim.fn.execute('nmap <buffer>')"))
}

/// The text of the repository's files that match a glob.
fn sources(pattern: &str) -> String {
    let files = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(REPOSITORY))).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap()).unwrap()).collect()
}

/// The keys that a table of `config.toml` accepts, read from the error message for an unknown key.
fn settings_in(world: &World, table: &str) -> Vec<String> {
    world.write("../home/.config/rouse/config.toml", format!("{table}none = 1"));
    let complaint = world.rouse(&["run", "go"]).err;
    let expected = complaint.split_once("unknown field `none`").map_or("", |(_, expected)| expected);
    captures(r"`(\w+)`", expected)
}

#[test]
fn commands_keys_options_functions_and_events_of_the_plugin() {
    let world = World::bare();
    assert!(world.program("git").args(["init", "-q"]).status().unwrap().success());
    let neovim = Neovim::start(&world);
    let tags = tags(&world, &neovim);
    let commands = keys_of(&neovim, "vim.api.nvim_get_commands({})");
    assert_tagged(&tags, ":", commands.into_iter().filter(|name| name.starts_with("Agent")).collect());
    assert_tagged(&tags, "rouse-option-", keys_of(&neovim, "(require('rouse.config').get())"));
    assert_tagged(&tags, "rouse-key-", keys_of(&neovim, "require('rouse.config').get().keys"));
    let functions = keys_of(&neovim, "require('rouse')").into_iter().map(|name| name + "()");
    assert_tagged(&tags, "rouse.", functions.collect());
    assert_tagged(&tags, "", captures(r#"pattern = "(Rouse\w+)""#, &sources("lua/**/*.lua")));

    neovim.command("AgentGit");
    neovim.shows("Untracked");
    // A tag cannot have a `*`.
    assert_tagged(
        &tags,
        "rouse-git_",
        mapped_keys(&neovim).iter().map(|key| key.replace('*', "star")).collect(),
    );
}

#[test]
fn keys_of_a_review() {
    let model = Model::plays([bash("echo x > a")]);
    let world = World::auto(&model);
    let neovim = Neovim::start(&world);
    let tags = tags(&world, &neovim);
    changes::say_to(&neovim, "go");
    neovim.command("AgentReview");
    neovim.until("vim.wo.diff");
    neovim.command("wincmd t");
    assert_tagged(&tags, "rouse-review_", mapped_keys(&neovim));
}

#[test]
fn keys_of_the_tree_the_panel_and_the_review() {
    let delegation = call("spawn_agents", json!({ "agents": [{ "task": "help" }] }));
    let model = Model::plays([delegation, say("helped"), bash("echo new > file"), say("all over")]);
    let world = World::auto(&model);
    let neovim = Neovim::start(&world);
    let tags = tags(&world, &neovim);
    neovim.command("Agent go");
    neovim.shows("all over");
    for (command, prefix) in [("AgentTree", "rouse-tree_"), ("AgentPanel", "rouse-panel_")] {
        neovim.command(command);
        neovim.until("vim.api.nvim_win_get_config(0).relative ~= ''");
        let mut keys = mapped_keys(&neovim);
        // The named keys are tagged by their actions, and the digits share one tag, so none needs a tag of
        // its own.
        keys.retain(|key| {
            !["g?", "<M-a>", "gy", "ga", "gn", "gf", "gX", "gY"].contains(&key.as_str())
                && !key.starts_with("<C-G>")
                && !matches!(key.parse(), Ok(2..=8))
        });
        assert_tagged(&tags, prefix, keys);
        neovim.command("close");
    }
    neovim.command("AgentReview");
    neovim.shows("dp keep");
    neovim.keys("<C-w>t");
    neovim.until("vim.bo.filetype == 'rouse-review' and vim.fn.maparg('dp') ~= ''");
    assert_tagged(&tags, "rouse-review_", mapped_keys(&neovim));
}

#[test]
fn tools_slash_commands_subcommands_and_the_extension_api() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    let tags = tags(&world, &neovim);
    // The message comes from Neovim, because only an agent started there has every tool.
    neovim.command("Agent go");
    assert_tagged(&tags, "rouse-tool-", model.request(0).tools().into_iter().map(String::from).collect());
    assert_tagged(&tags, "rouse-", captures(r"(?m)^(/\w+)", &world.run("/help")));
    let mut subcommands = captures(r"(?m)^  ([a-z-]+)  ", &world.rouse(&["--help"]).ok());
    subcommands.retain(|name| name != "help");
    assert_tagged(&tags, "rouse-shell-", subcommands);

    world.write("../home/.config/rouse/extensions/lister.lua", LISTER);
    let (members, events) =
        world.run("/members").split(", ").map(String::from).partition(|it| it.contains('.'));
    assert_tagged(&tags, "", members);
    assert_tagged(&tags, "rouse-event-", events);
}

#[test]
fn settings() {
    let world = World::bare();
    let tags = tags(&world, &Neovim::start(&world));
    let mut settings = Vec::new();
    for key in settings_in(&world, "") {
        let table = if key == "providers" { "providers.mine" } else { &key };
        match settings_in(&world, &format!("{table}.")).as_slice() {
            [] => settings.push(key),
            inner => settings.extend(inner.iter().map(|name| format!("{key}.{name}"))),
        }
    }
    assert!(settings.contains(&"providers.base_url".into()), "{settings:?}");
    assert_tagged(&tags, "rouse-setting-", settings);
}

#[test]
fn every_link_leads_somewhere() {
    let world = World::bare();
    let neovim = Neovim::start(&world);
    let mut tags = tags(&world, &neovim);
    tags.extend(captures(r"(?m)^(\S+)\t", &world.read(neovim.text("vim.env.VIMRUNTIME") + "/doc/tags")));
    assert_tagged(&tags, "", captures(r"\|([^\s|]+)\|", &sources("doc/*.txt")));
    // The guide's examples are not links, and must name real commands too.
    assert_tagged(&tags, "", captures(r"(:Agent\w*)", &sources("doc/rouse-guide.txt")));
}

#[test]
fn every_source_file_that_the_architecture_names_exists() {
    let find = |dir| glob::glob(&format!("{}/{dir}/**/*", glob::Pattern::escape(REPOSITORY))).unwrap();
    let files: Vec<_> = ["src", "lua", "plugin", "tests/e2e"].into_iter().flat_map(find).flatten().collect();
    let mut named = captures(r"`([\w/]+\.(?:rs|lua))`", &sources("doc/architecture.md"));
    assert!(!named.is_empty());
    named.retain(|name| !files.iter().any(|file| file.ends_with(name)));
    assert!(named.is_empty(), "doc/architecture.md names {named:?}");
}
