//! Typed text goes only when the user says so with a bang.

use std::fs;

use crate::support::*;

/// A repository in which `a` has two commits and a staged change.
fn repository() -> World {
    let world = World::bare();
    world.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.com");
    world.sh("git init -q; for n in 1 2; do echo $n > a; git add a; git commit -qm c$n; done; echo 3 > a; git add a");
    world
}

/// Opens the index's buffer of `a`, and enters its window.
fn open_index(neovim: &Neovim) {
    neovim.command("edit a | AgentGit diffsplit");
    neovim.until("vim.fn.bufwinid('*//0/a') ~= -1");
    neovim.command("call win_gotoid(bufwinid('*//0/a'))");
}

fn editing_index(world: &World) -> Neovim {
    let neovim = Neovim::start(world);
    open_index(&neovim);
    neovim.command("call setline(1, 'typed')");
    neovim
}

fn until_unsaved(neovim: &Neovim) {
    neovim.until(
        "vim.fn.bufwinid('*//0/a') ~= -1 and vim.fn.getbufvar('*//0/a', '&modified') == 1
        and vim.fn.getbufoneline('*//0/a', 1) == 'typed'",
    );
}

/// Runs a command that may be refused, without showing the refusal as an error.
fn attempt(neovim: &Neovim, command: &str) {
    neovim.lua(&format!("pcall(vim.cmd, [[{command}]])"));
}

/// Runs a git command, and enters the window of the file that git wants edited.
fn open_for_git(neovim: &Neovim, arguments: &str) {
    let last = neovim.text("vim.fn.bufnr('$')");
    neovim.command(&format!("AgentGit {arguments}"));
    neovim.until(&format!("vim.fn.bufnr() > {last} and vim.bo.filetype:find('^git')"));
}

fn kill_host(world: &World, neovim: &Neovim) {
    neovim.lua("_G.notes = {}");
    world.kill_host();
    until_shown("lost the connection", || neovim.notes());
}

fn until_git_has_ended(world: &World) {
    until("git still runs", || !world.processes().iter().any(|(_, line)| line.starts_with("git ")));
}

/// Stops the host without ending it, and returns its pid.
fn freeze_host(world: &World) -> Value {
    let host = world.host()["pid"].clone();
    world.sh(&format!("kill -STOP {host}"));
    host
}

#[test]
fn edits_that_a_held_index_refuses_are_unsaved_again_and_reopened_if_closed() {
    let world = repository();
    let neovim = editing_index(&world);
    let lock = world.write(".git/index.lock", "");
    for command in ["write", "wq", "normal ZZ"] {
        neovim.lua("_G.notes = {}");
        neovim.command(&format!("call win_gotoid(bufwinid('*//0/a')) | {command}"));
        until_shown("index.lock", || neovim.notes());
        until_unsaved(&neovim);
    }
    fs::remove_file(lock).unwrap();
    neovim.command("call win_gotoid(bufwinid('*//0/a')) | xit");
    until_shown("typed", || world.sh("git show :a"));
}

#[test]
fn only_a_bang_drops_edits_to_the_index_or_a_commit_message() {
    let world = repository();
    let neovim = editing_index(&world);
    let survives = || {
        let buf = neovim.text("vim.fn.bufnr()");
        neovim.command("tabnew | tabprevious");
        for command in [
            "quit",
            "close",
            "qall",
            "bdelete",
            "edit",
            "enew",
            "tabclose",
            "wincmd w | only",
            "tabnext | tabonly",
        ] {
            attempt(&neovim, command);
            assert_eq!(neovim.text(&format!("vim.fn.getbufoneline({buf}, 1)")), "typed", ":{command}");
            neovim.command(&format!("call win_gotoid(win_findbuf({buf})[0])"));
        }
    };
    neovim.command("normal gq");
    neovim.notes().has(":q! drops them");
    neovim.command("write ../copy");
    survives();
    until_unsaved(&neovim);
    assert_eq!([world.read("../copy"), world.sh("git show :a")], ["typed\n", "3\n"]);
    neovim.command("edit!");
    neovim.until("vim.fn.getline(1) == '3' and not vim.bo.modified");
    neovim.command("normal gq");
    neovim.until("vim.fn.bufloaded(vim.fn.bufnr('*//0/a')) == 0");

    open_for_git(&neovim, "commit");
    neovim.command("call setline(1, 'typed')");
    survives();
}

#[test]
fn hidden_edits_to_the_index_stop_a_quit_and_are_in_the_next_diffsplit() {
    let world = repository();
    let neovim = editing_index(&world);
    for command in ["hide", "call nvim_win_hide(0)", "wincmd T | tabclose!"] {
        neovim.command(command);
        open_index(&neovim);
        until_unsaved(&neovim);
    }
    neovim.command("hide");
    until_shown(":sbuffer", || neovim.notes());
    attempt(&neovim, "qall");
    open_index(&neovim);
    until_unsaved(&neovim);
    neovim.command("split | quit | new | wincmd p | quit!");
    neovim.until("vim.fn.bufloaded(vim.fn.bufnr('*//0/a')) == 0");
}

#[test]
fn git_waits_for_a_hidden_message_until_it_is_written_or_dropped() {
    for (leave, subject) in
        [("bdelete! #", "c2\n"), ("sbuffer # | quit!", "c2\n"), ("sbuffer # | wq", "typed\n")]
    {
        let world = repository();
        let neovim = Neovim::start(&world);
        open_for_git(&neovim, "commit");
        let buf = neovim.text("vim.fn.bufnr()");
        neovim.command("call setline(1, 'typed') | hide");
        assert_eq!(neovim.text(&format!("vim.fn.getbufoneline({buf}, 1)")), "typed");
        until_shown(&format!(":sbuffer {buf}"), || neovim.notes());
        neovim.command(&leave.replace('#', &buf));
        until_git_has_ended(&world);
        assert_eq!(world.sh("git log -1 --format=%s"), subject, ":{leave}");
    }
}

#[test]
fn edits_to_the_index_come_back_when_the_host_dies() {
    let world = repository();
    let neovim = editing_index(&world);
    let host = freeze_host(&world);
    neovim.command("wq");
    kill(&host);
    until_unsaved(&neovim);
}

#[test]
fn edits_that_cannot_be_staged_as_neovim_exits_wait_for_the_next_one() {
    let world = repository();
    let lock = world.write(".git/index.lock", "");
    editing_index(&world).quit("wqa");
    fs::remove_file(lock).unwrap();

    let neovim = Neovim::start(&world);
    open_index(&neovim);
    neovim.notes().has("edits were not staged");
    until_unsaved(&neovim);
    neovim.quit("wqa");
    assert_eq!(world.sh("git show :a; find ~/.local/state/nvim -path '*rouse-drafts*' -type f"), "typed\n");
}

#[test]
fn gits_buffers_outlive_the_terminal_but_not_a_forced_quit() {
    for is_hangup in [true, false] {
        let world = repository();
        let neovim = Neovim::start(&world);
        open_index(&neovim);
        neovim.keys("cctyped<Esc>");
        until_unsaved(&neovim);
        open_for_git(&neovim, "commit");
        neovim.keys("isubject<Esc>");
        neovim.shows("subject");
        neovim.quit(if is_hangup { "lua vim.uv.kill(vim.uv.os_getpid(), 'sighup')" } else { "qa!" });
        until_git_has_ended(&world);

        let neovim = Neovim::start(&world);
        open_index(&neovim);
        assert_eq!(neovim.text("vim.fn.getline(1)"), if is_hangup { "typed" } else { "3" });
        open_for_git(&neovim, "commit");
        assert_eq!(neovim.text("vim.fn.getline(1)"), if is_hangup { "subject" } else { "" });
    }
}

#[test]
fn a_message_that_git_no_longer_waits_for_is_offered_by_the_next_commit() {
    for leave in ["wq", "write", "wincmd w"] {
        let world = repository();
        let neovim = Neovim::start(&world);
        open_for_git(&neovim, "commit");
        neovim.command("call setline(1, 'typed')");
        kill_host(&world, &neovim);
        until_git_has_ended(&world);
        neovim.command(leave);
        open_for_git(&neovim, "commit");
        assert_eq!(neovim.text("vim.fn.getline(1)"), "typed", ":{leave}");
        neovim.command("wq");
        until_shown("typed", || world.sh("git log -1 --format=%s"));
    }
}

#[test]
fn a_message_that_the_host_dies_with_is_offered_by_the_next_commit() {
    let world = repository();
    let neovim = Neovim::start(&world);
    open_for_git(&neovim, "commit");
    let host = freeze_host(&world);
    neovim.command("call setline(1, 'typed') | wq");
    kill(&host);
    until_shown("offers it again", || neovim.notes());
    until_git_has_ended(&world);
    open_for_git(&neovim, "commit");
    assert_eq!(neovim.text("vim.fn.getline(1)"), "typed");
}

#[test]
fn an_unsaved_message_stays_when_another_commit_needs_its_file() {
    let world = repository();
    let neovim = Neovim::start(&world);
    open_for_git(&neovim, "commit");
    neovim.command("call setline(1, 'typed')");
    kill_host(&world, &neovim);
    until_git_has_ended(&world);
    open_for_git(&neovim, "commit --amend");
    assert_eq!(neovim.text("vim.fn.getline(1)"), "c2");
    neovim.shows("typed");
}

#[test]
fn a_todo_that_git_no_longer_waits_for_is_offered_by_the_same_rebase() {
    let world = repository();
    world.sh("git commit -qm c3");
    let neovim = Neovim::start(&world);
    open_for_git(&neovim, "rebase -i HEAD~2");
    neovim.command("2s/pick/fixup/ | write");
    kill_host(&world, &neovim);
    until_git_has_ended(&world);
    neovim.command("quit");
    open_for_git(&neovim, "rebase -i HEAD~2");
    neovim.text("vim.fn.getline(2)").has("fixup");
}

#[test]
fn a_refused_message_is_kept_whole_and_through_other_commits() {
    let world = repository();
    world.sh(
        "printf '#!/bin/sh\\n! grep -q typed $1' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg",
    );
    let neovim = Neovim::start(&world);
    neovim.lua("_G.ended = 0; vim.api.nvim_create_autocmd('User', { pattern = 'RouseGitDone', callback = function() ended = ended + 1 end })");
    open_for_git(&neovim, "commit --verbose");
    neovim.command("call append(0, ['typed', '', '#12 is why', 'and more']) | wq");
    neovim.until("ended == 1");
    open_for_git(&neovim, "commit --amend --only");
    neovim.command("call setline(1, 'reworded') | wq");
    neovim.until("ended == 2");
    open_for_git(&neovim, "commit");
    assert_eq!(neovim.lua("return vim.fn.getline(1, 5)"), json!(["typed", "", "#12 is why", "and more", ""]));
    neovim.buffer("gitcommit").lacks(">8");
}

#[test]
fn the_prompt_keeps_its_text_however_it_is_closed() {
    let world = World::new(&Model::plays([]));
    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    neovim.command("call setline(1, 'typed')");
    for command in [
        "quit",
        "quit!",
        "hide",
        "wq",
        "xit",
        "bdelete",
        "bwipeout!",
        "edit!",
        "wincmd h | only",
        "normal gq",
    ] {
        attempt(&neovim, command);
        neovim.command("Agent");
        assert_eq!(neovim.buffer("rouse-prompt"), "typed", ":{command}");
    }
    neovim.command("tabnew | tabprevious | tabclose");
    neovim.until("vim.fn.bufnr('rouse://*/prompt') == -1");
    neovim.command("Agent");
    assert_eq!(neovim.buffer("rouse-prompt"), "typed");
}

#[test]
fn a_message_that_fails_after_its_tab_has_closed_is_in_the_next_prompt() {
    let world = World::new(&Model::plays([]));
    world.rouse(&["host", "start"]).ok();
    let neovim = Neovim::start(&world);
    neovim.command("tab Agent");
    neovim.until("require('rouse.host.connection').host");
    let host = freeze_host(&world);
    neovim.command("Agent /mistaken words");
    world.write("gone", "");
    neovim.command("AgentAdd gone");
    neovim.lua("require('rouse').add({ text = 'E1', label = 'lint' })");
    neovim.command("Agent look");
    world.sh("rm gone");
    neovim.command("tabclose");
    neovim.until("vim.fn.bufnr('rouse://*/prompt') == -1");
    world.sh(&format!("kill -CONT {host}"));
    until_shown("no longer exists; the message will be in the next prompt", || neovim.notes());
    neovim.command("Agent");
    assert_eq!(neovim.buffer("rouse-prompt"), "/mistaken words\n\nlook");
    neovim.shows("+ lint");
}

#[test]
fn messages_that_are_refused_or_unanswered_as_neovim_exits_are_in_the_next_prompt() {
    let world = World::new(&Model::plays([]));
    Neovim::start(&world).quit("execute 'Agent /mistaken words' | qa");

    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    assert_eq!(neovim.buffer("rouse-prompt"), "/mistaken words");
    neovim.until("require('rouse.host.connection').host");
    let host = freeze_host(&world);
    neovim.lua("require('rouse').add({ text = 'E1', label = 'lint' })");
    neovim.quit("%delete | execute 'Agent one' | execute 'Agent two' | qa");
    kill(&host);
    let next = Neovim::start(&world);
    next.command("Agent");
    assert_eq!(next.buffer("rouse-prompt"), "one\n\ntwo");
    next.shows("+ lint");
}

#[test]
fn a_message_for_another_agent_comes_back_if_it_is_refused() {
    let world = World::new(&Model::plays([]));
    let neovim = Neovim::start(&world);
    neovim.lua("require('rouse').send('typed', { agent = 'absent' })");
    until_shown("in the prompt", || neovim.notes());
    neovim.command("Agent");
    assert_eq!(neovim.buffer("rouse-prompt"), "typed");
}
