//! Diagnostics and the `lsp` tool, with a real lua-language-server.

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
