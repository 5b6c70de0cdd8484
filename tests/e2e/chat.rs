//! The chat, in a real Neovim.

use crate::support::*;

const TRANSCRIPT: &str = "vim.fn.bufwinid('rouse://*/chat')";

fn chat(world: &World) -> Neovim {
    let neovim = Neovim::start(world);
    neovim.command("Agent");
    neovim
}

/// The part of the screen to the right of the window separator, with each run of empty rows cut to one.
fn chat_on_screen(neovim: &Neovim) -> String {
    let screen = neovim.screen();
    let mut rows: Vec<&str> = screen.lines().filter_map(|row| Some(row.split_once('│')?.1)).collect();
    // Neovim draws the status line, which starts with the buffer's name.
    rows.retain(|row| !row.starts_with("rouse://"));
    rows.dedup_by(|row, above| row.is_empty() && above.is_empty());
    rows.join("\n")
}

/// The highlight attributes of the cell at which `text` starts on the screen.
fn look(neovim: &Neovim, text: &str) -> Value {
    let screen = neovim.shows(text);
    let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains(text)).unwrap();
    let column = line[..line.find(text).unwrap()].chars().count();
    neovim.lua(&format!("return vim.fn.screenattr({}, {})", row + 1, column + 1))
}

#[test]
fn the_line_of_a_background_job_shows_how_it_ended() {
    let jobs = monitor("good", format!("echo good; {}", held("a")))
        .and_monitor("bad", format!("echo bad; {}; false", held("b")));
    let model = Model::plays([jobs]);
    let world = World::new(&model);
    world.gates(&["a", "b"]);
    let neovim = chat(&world);
    neovim.command("Agent go");
    neovim.shows("◐ background_monitor echo bad");
    world.release("a");
    neovim.shows("✓ background_monitor echo good").has("◐ background_monitor echo bad");
    world.release("b");
    neovim.shows("✗ background_monitor echo bad");

    let later = Neovim::start(&world);
    later.command("AgentResume project");
    later.shows("✗ background_monitor echo bad").has("✓ background_monitor echo good");
}

#[test]
fn loading_the_plugin_starts_and_requires_nothing() {
    let world = World::bare();
    let neovim = Neovim::start(&world);
    neovim.text("table.concat(vim.tbl_keys(package.loaded), ' ')").lacks("rouse");
    assert!(neovim.text("vim.fn.exists(':Agent')") == "2" && world.processes().len() == 1);
}

#[test]
fn a_turn_is_shown_with_folds_diffs_highlights_and_its_cost() {
    let answer = "## Result\nSee `a.lua:2` for plain words.\n```lua\nlocal word = 1\n```\n```python\ndef other(): pass\n```";
    let model = Model::plays([
        call("read", json!({ "path": "a.lua" })).thinking("private\nmusing"),
        call("edit", json!({ "path": "a.lua", "edits": [{ "oldText": "wrong", "newText": "right" }] })),
        say(answer),
    ]);
    let world = World::with(&model, "thinking = 'high'");
    world.write("a.lua", "one\nwrong\n\n\n\nfar below\n");
    let neovim = chat(&world);
    neovim.keys("ifix it<C-s>");
    neovim.shows("✓ done");
    world.until_snapshot(
        || chat_on_screen(&neovim),
        "
         chat/mock · high · 1% of 100k · $0.00

        ❯ fix it

        ▸ Thinking · 2 lines
        ✓ read a.lua · 6 lines
        ✓ edit a.lua +1 -1
          1 │ one
          2 │-wrong
          2 │+right
          3 │
          4 │
          5 │

        Result
        See a.lua:2 for plain words.
        lua
        local word = 1

        python
        def other(): pass

        ── 1 file +1 -1 · [time] · $0.00 · gd reviews

         ✓ done · sandbox · <C-s> sends · g? for keys
        ",
    );
    assert_eq!(neovim.buffer("rouse-prompt"), "");

    let plain = look(&neovim, "plain words");
    for styled in ["Result", "a.lua:2", "local word", "+right", "def other"] {
        until(styled, || look(&neovim, styled) != plain);
    }
    assert_eq!(
        neovim.text(&format!("vim.treesitter.highlighter.active[vim.fn.winbufnr({TRANSCRIPT})]")),
        "nil"
    );

    neovim.keys("<Esc><C-w>k:call search('read a')<CR><CR>");
    neovim.shows("far below");
    neovim.keys("/a.lua:2<CR>gf");
    neovim.until("vim.fn.expand('%') == 'a.lua' and vim.fn.line('.') == 2 and vim.fn.winnr('$') == 3");
    neovim.keys(":Agent<CR>g?");
    neovim.shows("<M-CR>").has("Send when the turn ends");
}

#[test]
fn a_turn_outlives_neovim_and_the_next_one_shows_it_streaming() {
    let gate = Gate::default();
    let model = Model::plays([say("first half, ").pause(&gate, "second half")]);
    let world = World::new(&model);
    Neovim::start(&world).quit("execute 'Agent go' | qa");
    model.request(0);
    let (one, other) = (chat(&world), chat(&world));
    for neovim in [&one, &other] {
        neovim.shows("first half,").has("❯ go").has("working");
    }
    gate.open();
    for neovim in [&one, &other] {
        assert_eq!(neovim.shows("✓ done").matches("first half, second half").count(), 1);
    }
}

#[test]
fn the_chat_reconnects_after_a_crash_but_not_after_a_stop() {
    let model = Model::plays([say("doomed").pause(&Gate::default(), ""), say("recovered")]);
    let world = World::new(&model);
    let neovim = chat(&world);
    neovim.command("Agent go");
    neovim.shows("doomed");
    world.kill_host();
    neovim.shows("recovered").lacks("doomed");

    // The plugin reconnects from a timer. Counting the pending timers tells when it can no longer do so.
    neovim.lua(
        "local defer = vim.defer_fn
        _G.timers = 0
        vim.defer_fn = function(callback, delay)
          timers = timers + 1
          return defer(function() callback(); timers = timers - 1 end, delay)
        end",
    );
    world.rouse(&["host", "stop"]).ok();
    neovim.shows("Not connected");
    neovim.lua("require('rouse').statusline()");
    neovim.until("timers == 0");
    until("Neovim has started another host", || world.processes().len() == 1);
    world.rouse(&["host", "status"]).fails(1);
    neovim.command("Agent again");
    assert_eq!(model.request(2).told(), "go\nagain");
}

#[test]
fn steering_comes_at_the_tool_boundary_and_a_follow_up_at_the_end() {
    let gate = Gate::default();
    let model = Model::plays([
        say("busy").pause(&gate, "").and("ls", json!({})),
        call("ls", json!({})),
        say("answered"),
    ]);
    let world = World::new(&model);
    let neovim = chat(&world);
    neovim.keys("igo<Esc><CR>");
    neovim.shows("busy");
    neovim.keys("iafterwards<M-CR>now<C-s>");
    neovim.shows("(queued) now").has("(queued) afterwards");
    gate.open();
    assert_eq!([model.request(1).last(), model.request(3).last()], ["now", "afterwards"]);
    model.request(2).told().lacks("afterwards");
}

#[test]
fn ctrl_c_stops_the_turn_even_as_an_interrupt_but_not_when_it_cancels_a_command() {
    for (program, keys, mode) in [("nvim", "i", "i"), ("nvim", "<C-w>k", "n"), ("nvim-0.11", "i", "i")] {
        let model = Model::plays([bash("sleep 600")]);
        let world = World::with(&model, "jobs.inline = '1h'").granting(&["sleep"]);
        let neovim = Neovim::start_as(&world, program);
        neovim.command("Agent");
        neovim.command("Agent go");
        until("not started", || world.is_running("sleep 600"));

        for cancelled in ["f", ":", "<Cmd>lua pcall(vim.fn.getchar)<CR>"] {
            neovim.keys("<Esc>");
            neovim.until("vim.fn.mode(1) == 'n'");
            neovim.lua(&format!("vim.api.nvim_feedkeys(vim.keycode('{cancelled}<C-c>'), 't', false)"));
        }
        neovim.keys("istill here<M-CR><Esc>");
        neovim.shows("(queued) still here");

        neovim.keys(keys);
        neovim.until(&format!("vim.fn.mode(1) == '{mode}'"));
        assert!(world.is_running("sleep 600"));
        // While an event is being handled, Neovim takes the key as an interrupt.
        neovim.lua("vim.schedule(function() vim.api.nvim_input('<C-c>') end)");
        until("not stopped", || !world.is_running("sleep 600"));
        until_shown("still here", || neovim.buffer("rouse-prompt"));
    }
}

#[test]
fn stop_ends_inline_commands_keeps_the_rest_and_hands_back_queued_text() {
    let model = Model::plays([call("write", json!({ "path": "kept", "content": "" }))
        .and_monitor("m", "sleep 600")
        .and("bash", json!({ "command": "sleep 601" }))]);
    let world = World::with(&model, "jobs.inline = '1h'").granting(&["sleep"]);
    let neovim = chat(&world);
    neovim.command("Agent go");
    until("not started", || world.is_running("sleep 600") && world.is_running("sleep 601"));
    neovim.keys("iqueued words<M-CR>draft");
    neovim.shows("(queued) queued words");
    neovim.keys("<C-c>");
    neovim.shows("paused · 1 job").has("Stopped");
    assert_eq!(until_shown("queued", || neovim.buffer("rouse-prompt")), "queued words\n\ndraft");
    assert!(world.exists("kept") && world.is_running("sleep 600") && !world.is_running("sleep 601"));

    neovim.command("AgentStop!");
    world.row("m", "killed");
    world.row("project", "paused");
    neovim.command("Agent carry on");
    assert_eq!(model.request(1).told().lacks("queued words").matches("was killed").count(), 2);
}

#[test]
fn a_retry_counts_down_until_it_is_stopped() {
    let model = Model::plays([refuse(503, json!({ "message": "busy" })).header("retry-after", "50")]);
    let world = World::new(&model);
    let neovim = chat(&world);
    neovim.command("Agent go");
    neovim.shows("Retry 1 in").has("HTTP 503: busy");
    neovim.shows("Retry 1 in 4");
    neovim.command("AgentStop");
    neovim.shows("paused").lacks("Retry");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn the_view_follows_only_while_the_cursor_is_at_the_end() {
    let gate = Gate::default();
    let numbered = |range: std::ops::Range<u32>| range.map(|n| format!("line {n}\n")).collect::<String>();
    let model = Model::plays([say(numbered(0..100)).pause(&gate, &numbered(100..200))]);
    let world = World::new(&model);
    let neovim = chat(&world);
    neovim.command("Agent go");
    neovim.shows("line 99");
    neovim.lua(&format!("vim.api.nvim_win_set_cursor({TRANSCRIPT}, {{ 20, 0 }})"));
    gate.open();
    neovim.shows("✓ done").lacks("line 199");
    assert_eq!(neovim.text(&format!("vim.fn.line('.', {TRANSCRIPT})")), "20");
    let whole = format!("\n❯ go\n\n{}\n── [time] · $0.00", numbered(0..200));
    assert_eq!(world.normalise(&neovim.buffer("rouse")), whole);
}

#[test]
fn selections_files_and_command_output_go_with_a_message() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.write("src/a.txt", b"one\ntwo \xe9\nthree\n");
    world.write("my notes.md", "a note");
    let neovim = Neovim::start(&world);
    neovim.command("edit src/a.txt");
    neovim.keys("jVj:Agent explain | this<CR>");
    model.request(0).last().has("explain | this").has("/project/src/a.txt\" lines=\"2-3\">\ntwo é\nthree\n");
    neovim.shows("✓ done").has("+ src/a.txt:2-3");

    neovim.command("Agent !echo shared$((1 + 1)) | tee made");
    neovim.shows("│ shared2");
    assert_eq!(model.requests().len(), 1);
    neovim.command("Agent compare @\"my notes.md\" and @nobody");
    model.request(1).told().has("The user ran: echo").has("shared2").has("a note").has("@nobody");
}

#[test]
fn paths_and_commands_complete_in_the_prompt() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.write("src/deep/needle.rs", "");
    let neovim = chat(&world);
    neovim.keys("i");
    neovim.until("#vim.lsp.get_clients({ bufnr = 0 }) == 1 and vim.bo.omnifunc ~= ''");
    for (typed, completed) in [("see @needle", "see @src/deep/needle.rs"), ("/appr", "/approval")] {
        neovim.keys(&format!("<C-u>{typed}"));
        neovim.until("vim.fn.pumvisible() == 1");
        neovim.keys("<C-n><C-y>");
        assert_eq!(until_shown(completed, || neovim.buffer("rouse-prompt")), completed);
    }
}

#[test]
fn a_message_that_cannot_be_sent_is_handed_back_with_the_reason() {
    let world = World::bare();
    let neovim = chat(&world);
    neovim.keys("imy long thought<C-s>");
    neovim.shows("ANTHROPIC_API_KEY");
    assert_eq!(neovim.buffer("rouse-prompt"), "my long thought");
}

#[test]
fn each_tab_has_its_own_agent_and_a_hidden_one_says_when_it_is_done() {
    let gate = Gate::default();
    let model = Model::casts([
        ("slow", vec![say("slow").pause(&gate, " answer")]),
        ("other", vec![say("other answer")]),
    ]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.lua("vim.api.nvim_create_autocmd('User', { pattern = 'RouseDone', callback = function(event) _G.done = event.data end })");
    neovim.command("Agent slow task");
    model.request(0);
    neovim.command("tabnew | Agent other task");
    neovim.shows("other answer");
    neovim.shows("✓ done").lacks("slow");
    assert_eq!((neovim.notes().as_str(), neovim.text("done.state").as_str()), ("", "done"));
    gate.open();
    until_shown("done: slow task", || neovim.notes());
    neovim.command("tabprevious");
    neovim.shows("slow answer");

    neovim.command("AgentNew third task");
    assert_eq!(model.request(2).told(), "third task");
    world.rouse(&["host", "stop"]).ok();
    neovim.choose(&["other task"]);
    neovim.command("AgentResume");
    neovim.shows("other answer").lacks("third");
}

#[test]
fn the_model_changes_mid_conversation_and_keys_can_be_moved() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.lua("require('rouse').setup({ keys = { send = '<C-j>' } })");
    neovim.command("Agent");
    neovim.keys("ione<C-j>");
    neovim.shows("✓ done");
    neovim.keys("/model messages/other<C-j>two<C-j>");
    assert_eq!((model.request(1).api, model.request(1).told().as_str()), (Api::Messages, "one\ntwo"));
    neovim.keys("/modle<C-j>");
    neovim.shows("there is no command /modle").has("Model: messages/other");
    assert_eq!(neovim.text("vim.fn.maparg('<C-s>', 'n')"), "");
}

#[test]
fn hostile_text_stays_text() {
    let hostile = "%{execute('let g:pwned=1')} | let g:pwned=1 \0 \x1b[2J\nvim: set sw=7:";
    // The job's ending may come with its call's result, or need a request of its own.
    let model = Model::new(move |request| match request.turn() {
        0 => call("background_monitor", json!({ "command": "true", "name": hostile })),
        _ => say(hostile),
    });
    let world = World::new(&model);
    let neovim = chat(&world);
    neovim.command("Agent /model chat/%{execute('let\\ g:pwned=1')}");
    neovim.command("Agent go");
    neovim.shows("vim: set sw=7:");
    neovim.choose(&["finished command", "execute", "Snapshot"]);
    neovim.command("doautoall BufRead | AgentList");
    neovim.shows("From a shell");
    assert_eq!(neovim.text(&format!("vim.g.pwned or vim.bo[vim.fn.winbufnr({TRANSCRIPT})].shiftwidth")), "8");
}

#[test]
fn checkhealth_names_each_problem() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    let report = || {
        neovim.command("checkhealth rouse");
        until_shown("rouse", || neovim.buffer("checkhealth"))
    };
    report().has("Model: chat/mock").lacks("ERROR").lacks("WARNING");
    world.configure("approval = 3");
    neovim.lua("require('rouse').setup({ widht = 1 })");
    report().has("config.toml:1:").has("vim.g.rouse.widht is not an option");
    neovim.lua("require('rouse').setup({ binary = '/absent' })");
    report().has("not executable: /absent");
}

#[test]
fn the_chat_survives_edit_commands_and_leaves_nothing_in_a_session() {
    let model = Model::plays([say("first answer"), say("second answer")]);
    let world = World::new(&model);
    let neovim = chat(&world);
    neovim.command("Agent one");
    neovim.shows("first answer");
    neovim.keys("idraft<Esc>:edit<CR><C-w>k:edit<CR>:Agent two<CR>");
    neovim.shows("second answer").has("first answer").has("draft");
    neovim.keys("<C-w>j:edit a.txt<CR>");
    neovim.until(
        "vim.fn.winnr() == 1 and vim.fn.bufname() == 'a.txt' and vim.fn.bufwinnr('rouse://*/prompt') == 3",
    );

    neovim.command("mksession");
    let restored = Neovim::start(&world);
    restored.command("source Session.vim");
    restored.until("vim.fn.winnr('$') == 1");
}

#[test]
fn a_later_run_leaves_the_editors_service_alone_and_stop_ends_a_shared_command() {
    let model =
        Model::plays([call("background_monitor", json!({ "command": "sleep 600", "service": true }))]);
    let world = World::new(&model).granting(&["sleep"]);
    let neovim = chat(&world);
    neovim.command("Agent serve");
    neovim.shows("✓ done");
    world.rouse(&["run", "-c", "a question"]).ok();
    world.rouse(&["run", "-c", "--approval", "ask"]).ok();
    neovim.shows("· ask");
    neovim.command("Agent !sleep 601");
    until("not started", || world.is_running("sleep 601"));
    neovim.keys("<C-c>");
    until("not stopped", || !world.is_running("sleep 601"));
    assert!(world.is_running("sleep 600"));
}

#[test]
fn only_gives_the_chat_the_whole_tab_page() {
    let world = World::bare();
    let neovim = chat(&world);
    for keys in ["idraft<Esc><C-w>o", "<C-w>k<C-w>o"] {
        neovim.lua("_G.before = vim.api.nvim_list_wins()");
        neovim.keys(keys);
        neovim.until("vim.fn.winnr('$') == 2 and not vim.deep_equal(before, vim.api.nvim_list_wins())");
        neovim.shows("draft").has("New conversation");
    }
    neovim.command("close");
    neovim.until("vim.fn.winnr('$') == 1 and vim.bo.filetype == ''");
    neovim.command("Agent");
    neovim.command("only");
    neovim.until("vim.fn.winnr('$') == 2");
    neovim.quit("quit");
}

#[test]
fn the_prompt_is_proof_against_jumps_virtualedit_and_edit() {
    let model = Model::plays([say("heard")]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.command("set virtualedit=all | edit file | Agent");
    neovim.keys("<C-o>");
    neovim.until("vim.bo.filetype == 'rouse-prompt' and vim.fn.winbufnr(1) == vim.fn.bufnr('file')");
    neovim.keys("ihello there<C-s>");
    neovim.shows("heard");
    neovim.keys("/model<C-s>");
    neovim.shows("Model: chat/mock");
    neovim.keys("<Esc>:edit<CR>i/appr");
    neovim.shows("/approval");
}

#[test]
fn a_draft_outlives_the_terminal_and_stays_with_its_project() {
    let world = World::bare();
    let neovim = chat(&world);
    neovim.keys("iunsent<Esc>");
    neovim.shows("unsent");
    neovim.quit("cd .. | lua vim.uv.kill(vim.fn.getpid(), 'sighup')");
    assert_eq!(chat(&world).buffer("rouse-prompt"), "unsent");
}

#[test]
fn an_unsent_draft_comes_back_once_in_the_next_prompt() {
    let model = Model::plays([say("heard")]);
    let world = World::new(&model);
    let neovim = chat(&world);
    neovim.keys("ihalf a<CR>thought<Esc>");
    neovim.shows("thought");
    for command in ["edit", "bdelete | Agent", "tabnew | tabclose 1"] {
        neovim.command(command);
        neovim.command("Agent");
        assert_eq!(until_shown("half", || neovim.buffer("rouse-prompt")), "half a\nthought", "{command}");
    }
    neovim.quit("qa");

    let neovim = chat(&world);
    neovim.keys("<CR>");
    neovim.shows("heard");
    assert_eq!(model.request(0).last(), "half a\nthought");
    neovim.quit("qa");
    assert_eq!(chat(&world).buffer("rouse-prompt"), "");
}
