//! Diagnostics and the `lsp` tool, with a real lua-language-server, and with a server whose timing the test sets.

use std::time::Duration;

use crate::support::*;

const LIBRARY: &str = "local M = {}\n\n--- Doubles it.\n---@param n number\nfunction M.twice(n)\n  return n * 2 + old_mistake\nend\n\nreturn M\n";
const SERVER: &str = r#"
    local cache = vim.env.HOME .. "/luals"
    vim.lsp.config("luals", {
      cmd = { "lua-language-server", "--logpath", cache .. "/log", "--metapath", cache .. "/meta" },
      filetypes = { "lua" },
      root_markers = { ".luarc.json" },
    })
    vim.lsp.enable("luals")
"#;

/// A Neovim whose server has read the project, with `lib.lua` open.
fn served(model: &Model) -> (World, Neovim) {
    let world = World::with(model, "editor.diagnostics_wait = '10s'");
    world.write(".luarc.json", "{}");
    world.write("lib.lua", LIBRARY);
    world.write("main.lua", "local lib = require('lib')\nprint('é', lib.twice(2), other_mistake)\n");
    let neovim = Neovim::start(&world);
    neovim.lua(SERVER);
    neovim.command("edit lib.lua");
    neovim.until("#vim.diagnostic.get(0) > 0");
    (world, neovim)
}

#[test]
fn a_change_comes_back_with_only_the_diagnostics_that_it_introduced() {
    let model = Model::plays([
        edit("lib.lua", "local M = {}", "local M = {}\nprint(in_open_file)"),
        edit("main.lua", "print(", "print(in_closed_file, "),
        call("write", json!({ "path": "new.lua", "content": "-- vim: tw=7\nlocal = 1\n" })),
        call("write", json!({ "path": "notes.txt", "content": "plain" })),
    ]);
    let (_world, neovim) = served(&model);
    neovim.command("set modeline | Agent fix @diagnostics");
    model.request(0).told().has("<diagnostics>\nlib.lua:6:18: warning: Undefined global `old_mistake`");
    model.request(1).last().has("lib.lua:2:7: warning: Undefined global `in_open_file`").lacks("old_mistake");
    model
        .request(2)
        .last()
        .has("main.lua:2:7: warning: Undefined global `in_closed_file`")
        .lacks("other_mistake");
    model.request(3).last().has("new.lua:2:").has(": error: ");
    assert_eq!(model.request(4).last(), "Wrote 1 line to notes.txt.");
    assert_eq!(
        neovim.lua("return { #vim.fn.getbufinfo({ buflisted = 1 }), vim.fn.bufnr('notes.txt') }"),
        json!([1, -1])
    );
    assert_eq!(neovim.lua("return vim.bo[vim.fn.bufnr('new.lua')].textwidth"), 0);
    neovim.command("edit new.lua");
    neovim.until("vim.bo.textwidth == 7");
}

/// A server for text files that says nothing until `report(file, message)` is called. If `is_chatty` is set, it
/// also answers every change with an empty list.
const TIMED_SERVER: &str = r#"
    local function cmd(dispatchers)
      local function publish(uri, diagnostics)
        dispatchers.notification("textDocument/publishDiagnostics", { uri = uri, diagnostics = diagnostics })
      end
      function _G.report(file, message)
        local start = { line = 0, character = 0 }
        publish(vim.uri_from_fname(vim.fs.abspath(file)), { { range = { start = start, ["end"] = start }, message = message, code = vim.NIL } })
      end
      return {
        request = function(method, _, callback)
          local start, capabilities = { line = 0, character = 0 }, { textDocumentSync = 1, documentSymbolProvider = true }
          local range = { start = start, ["end"] = start }
          local symbol = { name = "finale", kind = 13, range = range, selectionRange = range, children = vim.NIL, location = vim.NIL }
          vim.schedule(function() callback(nil, method == "initialize" and { capabilities = capabilities } or { symbol }) end)
          return true, 1
        end,
        notify = function(_, params)
          if _G.is_chatty and params and params.textDocument then
            vim.schedule(function() publish(params.textDocument.uri, {}) end)
          end
          return true
        end,
        is_closing = function() return false end,
        terminate = function() end,
      }
    end
    vim.cmd.edit("0.txt")
    vim.lsp.start({ name = "timed", cmd = cmd, root_dir = vim.fn.getcwd() })
"#;

fn with_timed_server(model: &Model, settings: &str) -> (World, Neovim) {
    let world = World::with(model, settings);
    (0..10).for_each(|n| drop(world.write(format!("{n}.txt"), "end\n")));
    let neovim = Neovim::start(&world);
    neovim.lua(TIMED_SERVER);
    neovim.until("#vim.lsp.get_clients({ bufnr = 0 }) > 0");
    (world, neovim)
}

#[test]
fn twenty_clean_edits_in_a_row_wait_no_longer_than_one_allowance() {
    // An edit takes time of its own on a busy machine, so the same edits are also made with no server to wait for.
    let time = |setup: &str| {
        let model =
            Model::plays(Vec::from_iter((0..20).map(|n| edit(&format!("{}.txt", n / 2), "end", "x end"))));
        let (_world, neovim) = with_timed_server(&model, "");
        neovim.lua(setup);
        neovim.command("Agent go");
        model.request(20).told().lacks("diagnostics");
        model.request(20).arrived - model.request(0).arrived
    };
    let unserved = time("vim.lsp.buf_detach_client(0, vim.lsp.get_clients()[1].id)");
    for setup in ["_G.is_chatty = false", "_G.is_chatty = true"] {
        let waited = time(setup).saturating_sub(unserved);
        assert!(waited < Duration::from_secs(3), "{setup}: {waited:?}");
    }
}

#[test]
fn late_diagnostics_are_told_once_with_the_next_result() {
    let gates = [(); 3].map(|()| Gate::default());
    let look = || call("read", json!({ "path": "9.txt" }));
    let model = Model::plays([
        edit("0.txt", "end", "x end"),
        look().pause(&gates[0], ""),
        edit("1.txt", "end", "x end"),
        edit("0.txt", "end", "y end").pause(&gates[1], ""),
        look().pause(&gates[2], ""),
    ]);
    let (_world, neovim) = with_timed_server(&model, "editor.diagnostics_wait = '200ms'");
    neovim.lua("report('2.txt', 'old')");
    neovim.command("Agent go");
    let steps = [
        (1, "report('0.txt', 'first')"),
        (3, "report('1.txt', 'second')"),
        (4, "vim.cmd('noautocmd call bufload(bufadd(\"3.txt\"))'); report('3.txt', 'opened by the user')"),
    ];
    for ((request, step), gate) in steps.into_iter().zip(&gates) {
        model.request(request);
        neovim.lua(step);
        gate.open();
    }
    assert_eq!(model.request(1).last(), "Made 1 edit in 0.txt.");
    assert_eq!(
        model.request(2).last(),
        "end\n\n\nYour edits introduced these diagnostics:\n0.txt:1:1: error: first"
    );
    assert_eq!(model.request(3).last(), "Made 1 edit in 1.txt.");
    model.request(4).last().has("1.txt:1:1: error: second").has("Some may be older").lacks("first");
    assert_eq!(model.request(5).last(), "end\n");
}

#[test]
fn the_lsp_tool_answers_by_path_line_and_symbol() {
    let at_call = |action| json!({ "action": action, "path": "main.lua", "line": 2, "symbol": "lib.twice" });
    let asks = call("lsp", at_call("definition"))
        .and("lsp", json!({ "action": "references", "path": "lib.lua", "symbol": "twice" }))
        .and("lsp", at_call("hover"))
        .and("lsp", json!({ "action": "symbols", "path": "lib.lua" }))
        .and("lsp", json!({ "action": "symbols", "symbol": "twice" }))
        .and("lsp", json!({ "action": "diagnostics", "path": "main.lua" }))
        .and("lsp", json!({ "action": "hover", "path": "main.lua", "line": 1, "symbol": "twice" }))
        .and("lsp", json!({ "action": "hover", "path": "none.lua", "symbol": "x" }));
    let model = Model::plays([asks]);
    let (world, neovim) = served(&model);
    neovim.command("Agent go");
    let expected = [
        "lib.lua:5: function M.twice(n)",
        "main.lua:2: print(",
        "Doubles it.",
        "5: Function M.twice",
        "lib.lua:5: ",
        "main.lua:2:27: warning: Undefined global `other_mistake`",
        "`twice` is not on line 1",
        "does not exist",
    ];
    for (result, expected) in model.request(1).results().iter().zip(expected) {
        result.has(expected);
    }
    world.run("from the shell");
    assert!(!model.request_of("from the shell", 0).tools().contains(&"lsp"));
}

#[test]
fn a_swap_file_is_asked_about_only_when_the_user_opens_the_file() {
    let model = Model::plays([edit("main.lua", "print(", "print(in_closed_file, ")]);
    let (world, neovim) = served(&model);
    let other = Neovim::start(&world);
    other.command("set swapfile | edit main.lua");
    neovim.command("set swapfile | let g:asked = 0");
    neovim.command("autocmd SwapExists * let [g:asked, v:swapchoice] = [1, 'e']");
    neovim.command("Agent go");
    model.request(1).last().has("Undefined global `in_closed_file`");
    assert_eq!(neovim.lua("return vim.g.asked"), 0);
    neovim.command("edit main.lua");
    neovim.until("vim.g.asked == 1");
}

#[test]
fn a_null_in_a_servers_reply_counts_as_missing() {
    let model = Model::plays([call("lsp", json!({ "action": "symbols", "path": "0.txt" }))]);
    let (_world, neovim) = with_timed_server(&model, "");
    neovim.lua("report('0.txt', 'a flaw')");
    neovim.until("#vim.diagnostic.get(0) > 0");
    neovim.command("Agent see @diagnostics");
    model.request(0).told().has("a flaw").lacks("NIL");
    model.request(1).last().has("finale");
}
