//! Text from a model, a file's name or a job stays text in every place that shows it.

use crate::support::*;

/// A valid file name that would run code in a statusline, an Ex command or a shell, and would set the
/// clipboard in a terminal.
const HOSTILE: &str = "%{execute('!touch pwned')}\x1b]52;c;aGk=\x07|!touch pwned\n`touch pwned`\n vim: sw=7:";

/// Scripts a parent that asks to write a file, and a child whose job prints and keeps running.
fn tainted(after_the_write: Option<Reply>) -> (Model, World) {
    let mut parent = vec![
        call("background_agent", json!({ "name": HOSTILE, "task": format!("child {HOSTILE}") })),
        call("read", json!({ "path": HOSTILE })).and("ls", json!({})).and(HOSTILE, json!({})),
        say(HOSTILE).and("write", json!({ "path": format!("../out{HOSTILE}"), "content": HOSTILE })),
    ];
    parent.extend(after_the_write);
    let model = Model::casts([
        ("parent", parent),
        ("child", vec![monitor(HOSTILE, "cat notes; cat"), say(HOSTILE).thinking(HOSTILE)]),
    ]);
    let mut world = World::new(&model);
    // An agent is named after its project directory, so this makes the name hostile too.
    world.project.push(HOSTILE);
    world.write(HOSTILE, HOSTILE);
    world.write("notes", format!("{HOSTILE}\n"));
    world.launch(world.program("git").args(["init", "-q"])).finish().ok();
    (model, world)
}

/// The ids of the parent, the child and the job, once the job has printed.
fn started(world: &World) -> [String; 3] {
    eventually(|| {
        let rows = world.rows();
        let ids: Vec<String> = rows.iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect();
        let states: Vec<_> = rows.iter().map(|row| &row["state"]).collect();
        let ready = states == ["asking", "waiting", "running"]
            && world.rouse(&["log", &ids[2]]).ok().contains("sw=7");
        ids.try_into().ok().filter(|_| ready).ok_or(format!("{states:?}"))
    })
}

/// Starts Neovim with modelines on, which are off by default for root.
fn editor(world: &World) -> Neovim {
    let neovim = Neovim::start(world);
    neovim.lua("vim.o.modeline, vim.o.statusline = true, '%f %{%v:lua.require(\"rouse\").statusline()%}'");
    neovim
}

#[track_caller]
fn assert_inert(world: &World, neovim: &Neovim, view: &str) {
    // Modelines are read again whenever another plugin fires an event.
    neovim.command("doautoall BufRead");
    let obeyed =
        "vim.iter(vim.api.nvim_list_bufs()):any(function(buf) return vim.bo[buf].shiftwidth == 7 end)";
    assert_eq!(neovim.text(obeyed), "false", "{view}");
    neovim.notes().lacks("\x1b");
    assert!(!world.exists("pwned"), "{view}");
}

#[test]
fn no_command_hands_it_to_the_terminal() {
    let (_model, world) = tainted(Some(refuse(400, json!({ "message": HOSTILE }))));
    let mut run = Terminal::start(&world, &["run", "parent"]);
    let [parent, child, job] = started(&world);
    run.shows("y: once");
    let mut attached = Terminal::start(&world, &["attach", &child]);
    attached.shows("sw=7");
    attached.keys("\x1c\x1c");

    let mut typed_into = Terminal::start(&world, &["attach", &job]);
    typed_into.shows("sw=7");
    typed_into.keys("\x1c\x1c");

    let mut shown = vec![attached, typed_into];
    let unknown = format!("no {HOSTILE}");
    let commands: [&[&str]; 8] = [
        &["ls", "--all"],
        &["usage"],
        &["log", &parent],
        &["log", &child],
        &["log", &job],
        &["kill", &job],
        &["wait", &job],
        &["send", &unknown, "hello"],
    ];
    for arguments in commands {
        let mut terminal = Terminal::start(&world, arguments);
        terminal.shows("%{execute");
        terminal.exit_code();
        shown.push(terminal);
    }
    run.keys("y\r");
    run.shows("HTTP 400");
    assert_eq!(run.exit_code(), 1);
    for terminal in shown.iter().chain([&run]) {
        terminal.raw().lacks("\x1b]52");
    }
    assert!(!world.exists("pwned"));
}

#[test]
fn no_view_in_neovim_obeys_it() {
    let (_model, world) = tainted(None);
    let neovim = editor(&world);
    neovim.command("Agent parent");
    let [_, child, job] = started(&world);
    let views = [
        ("Agent".to_owned(), "", "wants to write"),
        ("AgentPanel".into(), "", "1 ◐ %{execute"),
        ("AgentList".into(), "cat notes", "From a shell"),
        ("AgentBoard".into(), "", "└ ◐ %{execute"),
        ("AgentUsage".into(), "", "Tokens  Cache"),
        ("AgentTree".into(), "", "go back"),
        (format!("AgentResume {child}"), "", "❯ child %{execute"),
        (format!("AgentAttach {child}"), "", "sw=7"),
        (format!("AgentAttach {job}"), "", "sw=7"),
        ("AgentGit".into(), "", "Untracked"),
    ];
    for (command, choice, wanted) in views {
        neovim.choose(&[choice, "Snapshot"]);
        neovim.command(&command);
        if command.starts_with("AgentAttach") {
            neovim.until("vim.bo.buftype == 'terminal'");
        }
        neovim.shows(wanted);
        assert_inert(&world, &neovim, &command);
        neovim.command("stopinsert | tabfirst");
        neovim.lua("for _, win in ipairs(vim.api.nvim_list_wins()) do
              if vim.api.nvim_win_get_config(win).relative ~= '' then pcall(vim.api.nvim_win_close, win, true) end
            end");
    }
    neovim.choose(&[]);
    neovim.command("AgentAnswer");
    neovim.command("AgentResume");
    until_shown("Resume", || neovim.menus()).has("wants to write").lacks("\x1b");
    assert_inert(&world, &neovim, "the menus");
}

#[test]
fn no_git_view_obeys_it() {
    let mut world = World::bare();
    world.set("TEXT", HOSTILE);
    let setup = r#"git init -q; git config user.name "$TEXT"; git config user.email a@example.com
        git switch -qc '%{1+1}|x'
        echo one > plain; echo "$TEXT" > "$TEXT"; git add .; git commit -qm "$TEXT"; echo two >> plain
        printf '#!/bin/sh\necho "$TEXT"; exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"#;
    world.launch(world.program("bash").args(["-ec", setup])).finish().ok();
    let neovim = editor(&world);
    let views = [
        ("AgentGit", "%{1+1}|x"),
        ("AgentGit log", "%{execute"),
        ("AgentGit show", "sw=7"),
        ("AgentGit show -s --oneline", "%{execute"),
        ("AgentGit blame", "%{execute"),
        ("AgentGit commit -am next", "commit failed"),
    ];
    for (command, wanted) in views {
        neovim.command(&format!("silent only | edit plain | {command}"));
        until_shown(wanted, || neovim.screen() + &neovim.notes());
        assert_inert(&world, &neovim, command);
        neovim.lua("notes = {}");
    }
}

#[test]
fn what_an_extension_passes_on_stays_text() {
    let mut world = World::new(&Model::plays([]));
    world.set("TEXT", HOSTILE);
    let source = r#"local show = function(_, ctx)
      local text = ctx.env("TEXT")
      ctx.status("key", text)
      ctx.notify(text)
      ctx.select(text, { text })
      error(text)
    end
    rouse.command({ name = "show", description = "", run = show })"#;
    world.write("../home/.config/rouse/extensions/show.lua", source);
    let neovim = editor(&world);
    neovim.command("Agent /show");
    neovim.shows("show.lua:6").has("sw=7");
    until_shown("%%{execute", || neovim.text("require('rouse').statusline()")).lacks("\x1b");
    neovim.menus().has("%{execute").lacks("\x1b");
    assert_inert(&world, &neovim, "the chat");
}

#[test]
fn a_path_that_looks_like_an_argument_of_edit_is_only_opened() {
    let model = Model::plays([say("See +tabnew")]);
    let world = World::new(&model);
    world.write("+tabnew", "its content");
    world.write("plain", "");
    let neovim = editor(&world);
    neovim.command("edit plain | Agent go");
    neovim.shows("See +tabnew");
    neovim.keys(":Agent<CR><C-w>k/tabnew<CR>gf");
    neovim.shows("its content");
    assert_eq!(neovim.text("vim.fn.tabpagenr('$')"), "1");
}
