//! The user's say over the views: moving keys, and placing windows with command modifiers.

use crate::support::*;

const COMMITTED: &str = "git init -q; echo one > a; git add a
    git -c user.name=Test -c user.email=test@example.com commit -qm first; echo two >> a";

/// The tab page's windows as nested `row(…)` and `col(…)`, each window named by its filetype or buffer type.
const LAYOUT: &str = "(function()
  local function describe(node)
    if node[1] ~= 'leaf' then return ('%s(%s)'):format(node[1], vim.iter(node[2]):map(describe):join(' ')) end
    local options = vim.bo[vim.fn.winbufnr(node[2])]
    return options.filetype ~= '' and options.filetype or options.buftype ~= '' and options.buftype or 'file'
  end
  return ('%d: %s'):format(vim.fn.tabpagenr(), describe(vim.fn.winlayout()))
end)()";

fn with_keys(world: &World, keys: &str) -> Neovim {
    let neovim = Neovim::start(world);
    neovim.lua(&format!("require('rouse').setup({{ keys = {{ {keys} }} }})"));
    neovim
}

/// Waits until the current buffer maps `key` in Normal mode, and checks that the `removed` keys are unmapped.
#[track_caller]
fn assert_maps(neovim: &Neovim, key: &str, removed: &[&str]) {
    let is_mapped = |key: &str| format!("vim.fn.maparg([[{key}]], 'n', false, true).buffer == 1");
    neovim.until(&is_mapped(key));
    for key in removed {
        assert_eq!(neovim.text(&is_mapped(key)), "false", "{key}");
    }
}

#[track_caller]
fn assert_layout(neovim: &Neovim, expected: &str) {
    eventually(|| {
        let layout = neovim.text(LAYOUT);
        if layout == expected { Ok(()) } else { Err(format!("{layout}, not {expected}")) }
    });
}

#[test]
fn keys_of_the_status_log_and_blame_move() {
    let world = World::bare();
    world.sh(COMMITTED);
    let keys = "git_stage = 'S', git_discard = false, git_open_commit = 'K', git_close = 'q', help = '?'";
    let neovim = with_keys(&world, keys);
    neovim.command("edit a | AgentGit");
    assert_maps(&neovim, "S", &["s", "X", "gq", "g?"]);
    neovim.shows("Help: ?");
    neovim.keys("gUS");
    neovim.shows("Staged (1)");
    neovim.keys("q");
    for view in ["log", "blame"] {
        assert_layout(&neovim, "1: file");
        neovim.command(&format!("AgentGit {view}"));
        assert_maps(&neovim, "K", &["<CR>", "gq"]);
        neovim.keys("K");
        neovim.until("vim.bo.filetype == 'git'");
        neovim.keys(if view == "log" { "q<C-w>tq" } else { "q" });
    }
    assert_layout(&neovim, "1: file");
}

#[test]
fn keys_of_the_tree_panel_and_review_move_and_their_hints_follow() {
    let children = call("spawn_agents", json!({ "agents": [{ "task": "help" }] }));
    let write = call("write", json!({ "path": "file", "content": "new\n" }));
    let model = Model::plays([
        children,
        say("helped"),
        call("read", json!({ "path": "file" })),
        write,
        say("all over"),
    ]);
    let world = World::with(&model, "approval = 'auto'");
    let keys =
        "tree_fork = 'F', tree_undo = false, float_close = 'Q', panel_close = 'x', panel_child = false,
        review_keep_hunk = '<C-k>', review_close = 'q'";
    let neovim = with_keys(&world, keys);
    neovim.command("Agent go");
    neovim.shows("all over");

    neovim.command("AgentTree");
    assert_maps(&neovim, "F", &["f", "u", "q"]);
    neovim.shows("<CR> go back · F fork · g? keys");
    neovim.keys("Q:AgentPanel<CR>");
    assert_maps(&neovim, "x", &["q", "<Esc>", "1"]);
    neovim.keys("x:AgentReview<CR>");
    assert_maps(&neovim, "<C-k>", &["dp", "gq"]);
    neovim.shows("<C-k> keep · do revert");
    assert_eq!(neovim.text("vim.fn.maparg('<C-k>', 'i')"), "");
    neovim.keys("q:edit file<CR>");
    neovim.until("vim.fn.tabpagenr('$') == 1 and vim.fn.expand('%:t') == 'file'");
    assert_eq!(neovim.text("#vim.api.nvim_buf_get_keymap(0, 'n')"), "0");
}

#[test]
fn mistakes_in_keys_are_reported_once_and_ignored() {
    let world = World::bare();
    world.sh(COMMITTED);
    let neovim = with_keys(&world, "git_stag = 'S', git_unstage = 1");
    neovim.command("AgentGit");
    assert_maps(&neovim, "u", &["S"]);
    neovim.command("AgentGit");
    let notes = neovim.notes();
    notes.has("vim.g.rouse.keys.git_stag is not an action").has("keys.git_unstage must be a key");
    assert_eq!(notes.lines().count(), 2);
}

#[test]
fn modifiers_place_the_chat() {
    let model = Model::plays([say("an answer")]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    for (modifiers, layout) in [
        ("", "1: row(file col(rouse rouse-prompt))"),
        ("topleft", "1: row(col(rouse rouse-prompt) file)"),
        ("horizontal", "1: col(file rouse rouse-prompt)"),
        ("horizontal topleft", "1: col(rouse rouse-prompt file)"),
    ] {
        neovim.command(&format!("{modifiers} Agent"));
        assert_layout(&neovim, layout);
        neovim.keys("gq");
        assert_layout(&neovim, "1: file");
    }
    neovim.command("Agent go");
    neovim.shows("an answer");
    neovim.command("tab Agent");
    assert_layout(&neovim, "2: col(rouse rouse-prompt)");
    neovim.shows("an answer");
    neovim.command("0tab AgentNew");
    assert_layout(&neovim, "1: col(rouse rouse-prompt)");
    neovim.shows("New conversation").lacks("an answer");
    neovim.command("tabnext");
    assert_layout(&neovim, "2: row(file col(rouse rouse-prompt))");
    neovim.shows("an answer");
}

#[test]
fn modifiers_place_the_views_of_git() {
    let world = World::bare();
    world.sh(COMMITTED);
    let neovim = Neovim::start(&world);
    for (command, layout) in [
        ("AgentGit", "1: col(rouse-git file)"),
        ("vertical AgentGit", "1: row(rouse-git file)"),
        ("botright AgentGit", "1: col(file rouse-git)"),
        ("tab AgentGit", "2: rouse-git"),
        ("vertical belowright AgentGit log", "1: row(file rouse-git)"),
        ("AgentGit diff", "1: col(file diff)"),
        ("tab AgentGit diff", "2: diff"),
    ] {
        neovim.command(command);
        assert_layout(&neovim, layout);
        neovim.keys("gq");
        assert_layout(&neovim, "1: file");
    }
    world.sh("git config user.name Test; git config user.email test@example.com");
    neovim.command("vertical AgentGit commit -a");
    assert_layout(&neovim, "1: row(gitcommit file)");
}

#[test]
fn modifiers_place_an_attached_job_and_its_detach_key_moves() {
    let model = Model::plays([monitor("server", "echo listening; sleep 600")]);
    let world = World::with(&model, "approval = 'auto'");
    world.detach("go");
    world.row("server", "running");
    let neovim = with_keys(&world, "attach_detach = '<C-q>'");
    neovim.command("set splitright");
    for (modifiers, layout) in
        [("", "2: terminal"), ("vertical", "1: row(file terminal)"), ("topleft", "1: col(terminal file)")]
    {
        neovim.command(&format!("{modifiers} AgentAttach server"));
        assert_layout(&neovim, layout);
        neovim.shows("listening");
        assert_maps(&neovim, "<C-q>", &[r"<C-\><C-\>"]);
        neovim.keys("<C-q>");
        assert_layout(&neovim, "1: file");
    }
}

#[test]
fn a_file_opens_elsewhere_when_the_file_window_has_winfixbuf() {
    let world = World::bare();
    world.sh(COMMITTED);
    let neovim = Neovim::start(&world);
    let pinned_stays = "vim.fn.bufwinnr('pinned') > 0 and vim.fn.bufname() == 'a'";
    neovim.command("edit pinned | set winfixbuf | AgentGit");
    neovim.shows("M a");
    neovim.keys("gU<CR>");
    neovim.until(pinned_stays);
    for keys in ["ia<Esc>gf", ":edit a<CR>"] {
        neovim.command("close | Agent");
        neovim.keys(keys);
        neovim.until(&format!("{pinned_stays} and vim.fn.bufwinnr('rouse://*/prompt') > 0"));
    }
}

#[test]
fn splits_and_comparisons_open_beside_a_window_with_winfixbuf() {
    let world = World::bare();
    world.sh(&format!("{COMMITTED}; git add a"));
    let neovim = Neovim::start(&world);
    neovim.command("edit a | set winfixbuf | AgentGit");
    neovim.shows("M a");
    neovim.keys("gsdv");
    neovim.until("#vim.tbl_filter(function(win) return vim.wo[win].diff end, vim.api.nvim_list_wins()) == 2");
    neovim.until("vim.fn.bufwinnr('^a$') > 0");
}

#[test]
fn checkhealth_reports_a_missing_git() {
    let world = World::bare();
    let neovim = Neovim::start(&world);
    neovim.command("let $PATH = '/absent' | checkhealth rouse");
    until_shown("git is not on the PATH", || neovim.buffer("checkhealth"));
}
