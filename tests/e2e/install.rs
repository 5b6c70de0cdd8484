//! A fresh copy of the plugin, whose executable is missing or stale; and shell completions.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

/// Copies the plugin, and replaces cargo with a script, because a real build takes minutes.
fn install(world: &mut World, cargo: &str) {
    let copy = format!(
        "mkdir ../plugin && cd '{REPOSITORY}' && cp -R Cargo.* build.lua doc lua plugin src \"$HOME/../plugin\""
    );
    shell(world, &format!("{copy} && rm -f \"$HOME/../plugin/doc/tags\""));
    let file = world.write("../bin/cargo", format!("#!/bin/bash\n{cargo}"));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A script that imitates a successful build when run in the plugin's directory.
fn build() -> String {
    format!("mkdir -p target/release && cp '{ROUSE}' target/new && mv target/new target/release/rouse")
}

fn shell(world: &World, script: &str) -> String {
    world.launch(world.program("bash").args(["-ec", script])).finish().ok()
}

/// Starts Neovim with the copied plugin on its runtimepath, and without the `binary` option.
fn neovim(world: &World) -> Neovim {
    let neovim = Neovim::start(world);
    neovim.command(&format!("set runtimepath-={REPOSITORY} runtimepath^={}/plugin", world.root.display()));
    neovim.command("unlet g:rouse");
    neovim
}

#[test]
fn the_first_message_offers_a_build_shows_its_progress_and_is_then_sent() {
    let model = Model::plays([say("an answer")]);
    let mut world = World::new(&model);
    world.gates(&["cargo"]);
    install(&mut world, &format!("echo '   Compiling tokio' >&2; {}; {}", held("cargo"), build()));
    let neovim = neovim(&world);
    neovim.choose(&["Build it now"]);
    neovim.command("Agent hello");
    neovim.shows("Compiling tokio");
    world.release("cargo");
    neovim.shows("an answer");
    assert_eq!(neovim.menus().matches("not built yet").count(), 1);
    neovim.command("help rouse-install");
}

#[test]
fn the_offer_in_neovims_own_menu_leaves_no_hit_enter_prompt() {
    let mut world = World::bare();
    world.gates(&["cargo"]);
    install(&mut world, &format!("echo '   Compiling tokio' >&2; {}", held("cargo")));
    let outer = Neovim::start(&world);
    outer.command(
        "call jobstart(['nvim', '--clean', '--cmd', 'set runtimepath^=../plugin'], #{term: v:true})",
    );
    let type_in = |keys: &str| outer.lua(&format!("vim.fn.chansend(vim.bo.channel, '{keys}\\r')"));
    outer.shows("[No Name]");
    type_in(":Agent hello");
    outer.shows("1: Build it now");
    type_in("1");
    outer.shows("Compiling tokio").lacks("Press ENTER");
}

#[test]
fn a_failed_build_says_why_keeps_the_message_and_is_not_offered_again() {
    let mut world = World::bare();
    install(&mut world, "echo 'error: no linker' >&2; exit 101");
    let neovim = neovim(&world);
    neovim.choose(&["Build it now"]);
    neovim.command("Agent hello");
    until_shown("error: no linker", || neovim.notes());
    until_shown("hello", || neovim.buffer("rouse-prompt"));
    neovim.command("AgentList");
    until_shown("not built yet", || neovim.notes());
    assert_eq!(neovim.menus().matches("not built yet").count(), 1);
}

#[test]
fn a_stale_executable_is_offered_a_build_although_the_statusline_came_first() {
    let model = Model::plays([say("an answer")]);
    let mut world = World::new(&model);
    // This cargo builds nothing, as happens when the changed file does not affect the executable.
    install(&mut world, "true");
    shell(&world, &format!("cd ../plugin; {}; touch -t 202001010000 target/release/rouse", build()));
    let neovim = neovim(&world);
    neovim.lua("require('rouse').statusline(); vim.defer_fn(function() _G.later = true end, 0)");
    neovim.until("later");
    neovim.choose(&["Build it now"]);
    neovim.command("Agent hello");
    neovim.shows("an answer");
    neovim.menus().has("updated since it was built");
    assert_eq!(neovim.text("require('rouse.host.install').problem()"), "nil");
}

#[test]
fn agent_build_moves_the_host_to_the_new_executable() {
    let model = Model::plays([say("first answer"), say("second answer")]);
    let mut world = World::new(&model);
    install(&mut world, &build());

    std::os::unix::fs::symlink(ROUSE, world.root.join("bin/rouse")).unwrap();
    let neovim = neovim(&world);
    neovim.command("Agent one");
    neovim.shows("first answer");

    let old = world.host()["pid"].clone();
    neovim.command("AgentBuild");
    neovim.until(&format!("(require('rouse.host.connection').host or {{ pid = {old} }}).pid ~= {old}"));
    neovim.command("Agent two");
    neovim.shows("second answer").has("first answer");
}

#[test]
fn build_lua_yields_progress_and_raises_cargos_complaint() {
    let mut world = World::bare();
    world.gates(&["cargo"]);
    let cargo = format!("printf 'Compiling\\nno ' >&2; {}; printf linker >&2; exit 101", held("cargo"));
    install(&mut world, &cargo);
    let neovim = Neovim::start(&world);
    neovim.lua(
        "_G.build = coroutine.create(loadfile(vim.fs.normalize(vim.env.HOME .. '/../plugin/build.lua')))",
    );
    let resume = || neovim.lua("return { coroutine.resume(build) }").to_string();
    until_shown(r#"[true,"Compiling"]"#, resume);
    world.release("cargo");
    until_shown("[false,", resume).has("no linker");
}

#[test]
fn bash_completes_subcommands_and_flags_but_nothing_hidden() {
    let world = World::bare();
    let complete = |words: &str| {
        let call =
            r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _rouse rouse "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}""#;
        let source = format!("eval \"$('{ROUSE}' completions bash)\"");
        shell(&world, &format!("{source}; COMP_WORDS=(rouse {words}); {call}; echo \"${{COMPREPLY[*]}}\""))
    };
    assert_eq!(complete("w"), "wait");
    assert_eq!(complete("run --det"), "--detach");
    assert_eq!(complete("host sta"), "status start");
    world.rouse(&["completions", "zsh"]).ok().has("#compdef rouse").lacks("git-askpass");
    world.rouse(&["completions", "csh"]).fails(2).has("bash, elvish, fish, powershell, zsh");
    assert!(!world.state().exists());
}
