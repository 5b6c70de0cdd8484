//! A fresh copy of the plugin, whose executable is missing or stale; and shell completions.

use std::{
    fs,
    io::{BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    sync::Arc,
    thread,
};

use parking_lot::Mutex;

use crate::support::*;

/// Copies the plugin, and replaces cargo with a script, because a real build takes minutes.
fn install(world: &mut World, cargo: &str) {
    let copy = format!(
        "mkdir ../plugin && cd '{REPOSITORY}' && cp -R Cargo.* LICENSE-* build.lua doc examples licenses lua plugin scripts src \"$HOME/../plugin\""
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

/// Serves the copy's `dist/` under any path, and notes the paths. While `held` is locked, an archive stops halfway.
struct Releases {
    url: String,
    asked: Arc<Mutex<Vec<String>>>,
    held: Arc<Mutex<()>>,
}

impl Releases {
    /// The copy has no cargo that works.
    fn of(world: &mut World) -> Self {
        install(world, "echo 'error: no linker' >&2; exit 101");
        // Compressing is most of the time, and the least of it will do.
        let gzip = world.write("../bin/gzip", "#!/bin/sh\nPATH=${PATH#*:} exec gzip -1 \"$@\"");
        fs::set_permissions(gzip, fs::Permissions::from_mode(0o755)).unwrap();
        shell(world, &format!("../plugin/scripts/dist '{ROUSE}'"));
        let (listener, dist) = (TcpListener::bind("127.0.0.1:0").unwrap(), world.root.join("plugin/dist"));
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (asked, held) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<Mutex<()>>::default());
        let releases = Self { url, asked: asked.clone(), held: held.clone() };
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some((path, ..)) = read_http(&mut BufReader::new(&stream)) else { continue };
                let file = fs::read(dist.join(path.rsplit('/').next().unwrap()));
                let (status, body) = (if file.is_ok() { 200 } else { 404 }, file.unwrap_or_default());
                let (start, rest) = body.split_at(body.len() / 2);
                let _ = write!(stream, "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n", body.len());
                let _ = stream.write_all(start);
                drop(path.ends_with(".gz").then(|| held.lock()));
                asked.lock().push(path);
                let _ = stream.write_all(rest);
            }
        });
        releases
    }

    fn neovim(&self, world: &World) -> Neovim {
        let neovim = neovim(world);
        neovim.command(&format!("let g:rouse = #{{releases: '{}/'}}", self.url));
        neovim
    }
}

#[test]
fn the_first_message_downloads_the_executable_while_the_editor_stays_free() {
    let model = Model::plays([say("an answer"), say("another")]);
    let mut world = World::new(&model);
    let releases = Releases::of(&mut world);
    shell(&world, "tar -tzf ../plugin/dist/*.gz").has("licenses/LGPL-3.0").has("licenses/GPL-3.0");
    // A checkout with Windows' line endings has the same source.
    shell(&world, r"sed -i.bak 's/$/\r/' ../plugin/src/main.rs");
    let (held, first) = (releases.held.lock(), releases.neovim(&world));
    first.command("Agent hello");
    first.shows("Downloading rouse: ");
    first.keys("ityped meanwhile<Esc>");
    first.shows("typed meanwhile");
    drop(held);
    first.shows("an answer");
    assert_eq!(first.menus(), "");
    assert_eq!(shell(&world, "ls ../plugin/target/release"), "rouse");

    // Neither dates nor the plugin's Lua make the executable stale.
    shell(&world, "cd ../plugin; touch -t 202001010000 target/release/rouse; echo >> lua/rouse/init.lua");
    let second = releases.neovim(&world);
    second.command("AgentNew again");
    second.shows("another");
    assert_eq!(releases.asked.lock().len(), 2);
}

#[test]
fn a_failed_download_says_why_installs_nothing_and_offers_a_build() {
    let mut world = World::bare();
    let mut releases = Releases::of(&mut world);
    let fails = |releases: &Releases, change: &str, reason: &str| {
        shell(&world, &format!("cd ../plugin; {change}"));
        let neovim = releases.neovim(&world);
        neovim.choose(&["Build it now"]);
        neovim.command("Agent hello");
        until_shown("no linker", || neovim.notes());
        neovim.menus().has(reason);
        assert_eq!(shell(&world, "ls ../plugin/target/release"), "");
    };
    fails(&releases, "for file in dist/*.gz; do echo >> $file; done", "does not have the published SHA-256");
    fails(&releases, "echo >> src/main.rs", "no release matches this source and machine");
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    releases.url = format!("http://{closed}");
    fails(&releases, "true", "onnect");
}

#[test]
fn build_lua_downloads_from_the_clones_origin_once() {
    let mut world = World::bare();
    let releases = Releases::of(&mut world);
    let origin = releases.url.replace("//", "//me:secret@");
    shell(&world, &format!("cd ../plugin; git init -q; git remote add origin {origin}/me/rouse.git"));
    let neovim = Neovim::start(&world);
    for _ in 0..2 {
        neovim.lua("_G.build = coroutine.create(loadfile(vim.fs.normalize('~/../plugin/build.lua')))");
        neovim.until("assert(coroutine.resume(build)) and coroutine.status(build) == 'dead'");
    }
    let asked = releases.asked.lock().clone();
    assert_eq!(asked.len(), 2);
    asked[1].has(concat!("/me/rouse/releases/download/v", env!("CARGO_PKG_VERSION"), "/rouse-"));
    shell(&world, "../plugin/target/release/rouse --version").has("rouse");
}

#[test]
fn each_form_of_origin_leads_to_its_sites_releases() {
    let mut world = World::bare();
    install(&mut world, "false");
    let curl = world.write("../bin/curl", "#!/bin/bash\necho \"${@: -1}\" >&2; exit 1");
    fs::set_permissions(curl, fs::Permissions::from_mode(0o755)).unwrap();
    for (origin, said) in [
        ("git@forge.test:me/rouse.git", "https://forge.test/me/rouse/releases/"),
        ("ssh://git@forge.test:2222/me/rouse", "https://forge.test/me/rouse/releases/"),
        ("https://me:secret@forge.test/me/rouse.git/", "https://forge.test/me/rouse/releases/"),
        ("file:///srv/rouse", "no origin with releases"),
        ("/srv/rouse", "no origin with releases"),
    ] {
        let set = format!("cd ../plugin; git init -q; git config remote.origin.url {origin}");
        shell(&world, &format!("{set}; scripts/download 2>&1 || true")).has(said);
    }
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
    assert_eq!(neovim.menus().matches("not installed yet").count(), 1);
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
    until_shown("not installed yet", || neovim.notes());
    assert_eq!(neovim.menus().matches("not installed yet").count(), 1);
}

#[test]
fn a_stale_executable_is_offered_a_build_although_the_statusline_came_first() {
    let model = Model::plays([say("an answer")]);
    let mut world = World::new(&model);
    install(&mut world, "true");
    shell(&world, &format!("cd ../plugin; {}; echo >> src/main.rs", build()));
    let neovim = neovim(&world);
    neovim.lua("require('rouse').statusline(); vim.defer_fn(function() _G.later = true end, 0)");
    neovim.until("later");
    neovim.choose(&["Build it now"]);
    neovim.command("Agent hello");
    neovim.shows("an answer");
    neovim.menus().has("updated since its executable was built");
}

#[test]
fn agent_build_moves_the_host_to_the_new_executable() {
    let model = Model::plays([say("first answer"), say("second answer")]);
    let mut world = World::new(&model);
    let newer =
        format!("mkdir -p target/release && mv '{}' target/release", world.install_newer_build().display());
    install(&mut world, &newer);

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
