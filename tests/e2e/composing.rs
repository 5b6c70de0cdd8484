//! Putting a message together: history, collected context, images, and finding or starting its conversation.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

fn chat(world: &World) -> Neovim {
    let neovim = Neovim::start(world);
    neovim.command("Agent");
    neovim
}

#[track_caller]
fn until_prompt(neovim: &Neovim, wanted: &str) {
    eventually(|| {
        Some(neovim.buffer("rouse-prompt")).filter(|text| text == wanted).ok_or_else(|| neovim.screen())
    });
}

fn write_image(world: &World, name: &str) -> String {
    let path = world.project.join(name);
    image::RgbImage::new(2, 2).save(&path).unwrap();
    path.display().to_string()
}

/// Stands in for the programs that read the clipboard.
fn copy_to_clipboard(world: &mut World, image: &str) {
    for reader in ["xclip", "osascript"] {
        let script =
            format!("#!/bin/sh\nfor last; do :; done\n[ $last = -out ] && cat {image} || cp {image} $last");
        let file = world.write(format!("../bin/{reader}"), script);
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }
    world.set(
        "PATH",
        &format!("{}:{}", world.root.join("bin").display(), world.sh("printf %s \"$PATH\"").trim()),
    );
}

#[test]
fn the_history_outlives_neovim_and_keeps_typed_text() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let first = chat(&world);
    first.keys("ifix one<C-s>test<CR>it all<C-s>fix two<C-s>");
    first.shows("❯ fix two");
    first.quit("qa");

    let neovim = chat(&world);
    for (keys, text) in [
        ("i<Up>", "fix two"),
        ("<Up>", "test\nit all"),
        ("<Up><Up>", "fix one"),
        ("<Down><Down><Down>", ""),
        ("fi<Up><Up>", "fix one"),
        ("<Down><Down>", "fi"),
        ("<CR>below<Up>!", "fi!\nbelow"),
    ] {
        neovim.keys(keys);
        until_prompt(&neovim, text);
    }
}

#[test]
fn collected_context_adds_up_outlasts_a_command_and_can_be_removed() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.write("a.txt", "one\ntwo\nthree\n");
    world.write("my notes.md", "a note");
    world.write("unwanted", "");
    let neovim = Neovim::start(&world);
    neovim.command("edit a.txt | AgentAdd my\\ notes.md");
    neovim.command("AgentAdd unw*");
    neovim.command("AgentAdd absent");
    neovim.lua("require('rouse').add({ text = 'E1 at @unwanted', label = 'lint' })");
    neovim.notes().has("3 attachments").has("there is no file `absent`");
    neovim.keys("V:Agent<CR><C-w>tGV:Agent<CR>");
    neovim.shows("+ a.txt:3-3").has("+ a.txt:1-1").has("+ my notes.md").has("+ lint").has("5 attached");
    neovim.choose(&["unwanted"]);
    neovim.keys("<C-g>x");
    neovim.shows("4 attached");
    neovim.keys("i/thinking<C-s>");
    neovim.shows("Thinking:").has("4 attached");
    neovim.keys("look<C-s>");
    let request = model.request(0);
    request
        .last()
        .has("\none\n")
        .has("\nthree\n")
        .has("a note")
        .has("label=\"lint\">\nE1 at")
        .lacks("/unwanted");
    neovim.shows("✓ done").lacks("attached");
    neovim.command("AgentAdd");
    neovim.shows("+ a.txt  <C-g>x removes");
}

#[test]
fn a_dropped_image_and_the_clipboards_are_attached() {
    let model = Model::plays([]);
    let mut world = World::new(&model);
    let (dropped, copied) = (write_image(&world, "Screen Shot.png"), write_image(&world, "copied.png"));
    copy_to_clipboard(&mut world, &copied);
    let neovim = chat(&world);
    let paste = |text: &str| neovim.lua(&format!("vim.api.nvim_paste([[{text}]], true, -1)"));
    paste(&format!("cannot open {copied} "));
    paste(&format!("{} ", dropped.replace(' ', "\\ ")));
    neovim.shows("+ Screen Shot.png");
    neovim.keys("<C-g>v");
    neovim.shows("+ the clipboard's image").has("2 attached");
    neovim.keys("<CR>");
    assert_eq!(model.request(0).body.to_string().matches("data:image/png").count(), 2);
}

#[test]
fn a_mention_means_the_agents_file_after_cd() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.write("a.txt", "the upper one");
    world.write("sub/a.txt", "the lower one");
    let neovim = chat(&world);
    neovim.command("Agent hello");
    neovim.shows("✓ done");
    neovim.command("cd sub");
    assert_eq!(neovim.lua("return vim.fn.getcompletion('Agent @su', 'cmdline')"), json!(["@sub/"]));
    neovim.command("Agent @a.txt");
    model.request(1).last().has("the upper one");
}

#[test]
fn conversations_are_named_measured_started_and_searched() {
    let model =
        Model::plays([call("read", json!({ "path": "big" })), say("It is the Überlauf in the parser.")]);
    let world = World::new(&model);
    world.write("big", "0123456789012345678\n".repeat(2000));
    let neovim = chat(&world);
    neovim.command("Agent why");
    neovim.shows("✓ done");
    neovim.command("Agent /context");
    let screen = neovim.shows("of 100000 tokens");
    assert!(screen.find("Results of read").unwrap() < screen.find("System prompt").unwrap());
    neovim.command("Agent /name crash");
    neovim.shows("Named crash");
    neovim.command("Agent /new");
    neovim.shows("New conversation a");
    neovim.command("Agent other");
    model.request_of("other", 0);
    neovim.shows("❯ other").lacks("Überlauf");

    neovim.choose(&["crash: why"]);
    neovim.command("AgentResume überlauf WHY");
    neovim.shows("Named crash");
    neovim.menus().has("Überlauf in the parser").lacks("other");
    neovim.quit("qa");
    world.rouse(&["host", "stop"]).ok();
    fs::remove_dir_all(world.state().join("listed")).unwrap();
    world.rouse(&["log", "crash"]).ok().has("Überlauf");
}

#[test]
fn the_users_own_prompt_or_command_keeps_a_name_that_rouse_has_too() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.write("../home/.config/rouse/prompts/new.md", "Make a new $1.");
    world.extension("mine", "rouse.command({ name = 'context', run = function() return 'my own' end })");
    world.run("/new crate");
    assert_eq!(model.request(0).last(), "Make a new crate.");
    world.run("/context").has("my own");
    world.run("/help").has("conversation's name").lacks("Start a new").lacks("fills the");
}

#[test]
fn the_chat_shares_the_width_and_gives_the_layout_back() {
    let world = World::bare();
    let neovim = Neovim::start(&world);
    neovim.command("vsplit | vertical resize 90");
    let widths =
        || neovim.lua("return vim.tbl_map(vim.api.nvim_win_get_width, vim.api.nvim_tabpage_list_wins(0))");
    for close in ["gq", ":q<CR>", "<C-w>k<C-w>c"] {
        neovim.command("Agent");
        assert_eq!(widths(), json!([41, 41, 56, 56]));
        neovim.keys(close);
        eventually(|| {
            Some(widths()).filter(|now| *now == json!([90, 49])).ok_or_else(|| widths().to_string())
        });
    }
}

#[test]
fn collected_context_outlives_neovim() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.write("kept", "one\ntwo\n");
    world.write("gone", "");
    let first = Neovim::start(&world);
    first.command("edit kept | 2AgentAdd gone");
    first.quit("qa");
    world.sh("rm gone");

    let neovim = chat(&world);
    neovim.shows("+ kept:2-2").lacks("gone");
    neovim.keys("ilook<C-s>");
    model.request(0).told().has("two");
    neovim.shows("✓ done");
    neovim.quit("qa");
    chat(&world).shows("❯ look").lacks("removes");
}

#[test]
fn the_clipboards_image_outlives_neovim_until_it_is_sent_or_removed() {
    let model = Model::plays([]);
    let mut world = World::new(&model);
    let copied = write_image(&world, "copied.png");
    copy_to_clipboard(&mut world, &copied);
    for exit in ["qa", "lua vim.uv.kill(vim.uv.os_getpid(), 'sighup')"] {
        let neovim = chat(&world);
        neovim.keys("<C-g>v");
        neovim.shows(if exit == "qa" { "+ the clipboard's image" } else { "2 attached" });
        neovim.quit(exit);
    }

    let neovim = chat(&world);
    neovim.shows("2 attached");
    neovim.choose(&["clipboard"]);
    neovim.keys("<C-g>x");
    neovim.until("#menus == 1");
    neovim.shows("· + the clipboard's image");
    neovim.keys("<CR>");
    assert_eq!(model.request(0).body.to_string().matches("data:image/png").count(), 1);
    neovim.until("vim.fn.glob(vim.fn.stdpath('state') .. '/rouse-drafts/images/*') == ''");
}

#[test]
fn an_image_comes_back_with_its_message_when_the_turn_is_stopped() {
    let model = Model::plays([bash("sleep 600")]);
    let mut world = World::with(&model, "jobs.inline = '1h'").granting(&["sleep"]);
    let copied = write_image(&world, "copied.png");
    copy_to_clipboard(&mut world, &copied);
    let neovim = chat(&world);
    neovim.command("Agent go");
    until("not started", || world.is_running("sleep 600"));
    neovim.keys("<C-g>v");
    neovim.shows("+ the clipboard's image");
    neovim.keys("iwhat is this?<M-CR>");
    neovim.shows("(queued) what is this?");
    neovim.keys("<C-c>");
    until_shown("what is this?", || neovim.buffer("rouse-prompt"));
    neovim.shows("paused");
    neovim.keys("<C-s>");
    assert_eq!(model.request(1).body.to_string().matches("data:image/png").count(), 1);
}

#[test]
fn context_from_an_earlier_neovim_is_shown_before_it_goes_with_a_message() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.write("kept", "for another question\n");
    Neovim::start(&world).quit("edit kept | execute '1AgentAdd' | qa");

    let neovim = Neovim::start(&world);
    neovim.command("Agent hello");
    model.request(0).told().lacks("for another question");
    neovim.shows("+ kept:1-1  <C-g>x removes");
}

#[test]
fn a_message_is_sent_once_it_has_a_model_and_leaves_the_draft_alone() {
    let model = Model::plays([]);
    let world = World::bare();
    let neovim = chat(&world);
    neovim.command("call setline(1, 'half a thought')");
    let address = model.url.trim_start_matches("http://").trim_end_matches("/v1");
    neovim.choose(&["Use a local server", address, "server/listed"]);
    neovim.command("Agent first message");
    assert_eq!(model.request(0).first(), "first message");
    assert_eq!(neovim.buffer("rouse-prompt"), "half a thought");
}
