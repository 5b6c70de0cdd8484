//! Reading, writing, moving and deleting a file: links, failures, and bytes that must stay as they are.

use super::*;

const LINKED: &str = "ln -s b link; git add link; git commit -qm link";
const MODE: &str = "git ls-files --format='%(objectmode)' link";

#[test]
fn a_link_is_moved_and_deleted_and_its_target_stays() {
    for (command, status) in [
        ("GDelete", "D  link\n"),
        ("GRemove!", "D  link\n"),
        ("Git rm -q %", "D  link\n"),
        ("GMove other", "R  link -> other\n"),
        ("GRename other", "R  link -> other\n"),
    ] {
        let repo = Repo::pushed(LINKED);
        repo.neovim.command(&format!("edit link | {command}"));
        repo.neovim.until("ended == 1");
        assert_eq!(repo.sh("git status --short; cat b"), format!("{status}b\n"), ":{command}");
    }
}

#[test]
fn the_text_behind_a_link_is_its_targets() {
    let repo = Repo::pushed("ln -s b link");
    repo.neovim.command("edit link | call setline(1, 'typed') | Gwrite | Gvdiffsplit HEAD");
    repo.compares(&["b", "typed"]);
    assert_eq!(repo.sh(SHORT), "M  b\nA  link\n");
}

#[test]
fn a_link_that_crosses_the_worktrees_edge_never_costs_its_target() {
    let repo = Repo::pushed("ln -s $PWD/b ../inward; echo far > ../far; ln -s ../far outward");
    repo.neovim.command("edit ../inward | GDelete");
    repo.tells("is outside repository");
    repo.neovim.command("only | edit ../inward | call setline(1, 'typed') | Gwrite | edit outward | Gwrite");
    repo.until_prints(SHORT, "M  b\nA  outward\n");
    repo.neovim.command("GDelete!");
    repo.until_prints("git status --short; cat ../far", "M  b\nfar\n");
}

#[test]
fn text_replaces_a_link_with_a_file_and_a_links_version_brings_it_back() {
    let repo = Repo::pushed(LINKED);
    repo.neovim.command("edit a | Gwrite :0:link");
    repo.until_prints(MODE, "100644\n");
    repo.git("reset -q");
    repo.neovim.command("Gwrite! link");
    repo.until_prints("git status --short", "T  link\n");
    assert_eq!(repo.sh(&format!("{MODE}; cmp a link; cat b")), "100644\nb\n");
    repo.neovim.command("Gedit HEAD:link | Gwrite");
    repo.until_prints("git status --short; readlink link || true", "b\n");
}

#[test]
fn a_link_that_a_move_replaces_can_be_restored() {
    let repo = Repo::pushed("ln -s b link");
    repo.neovim.command("edit a | GMove! link");
    repo.restore();
    assert_eq!(repo.sh("readlink link"), "b\n");
}

#[test]
fn a_move_keeps_an_edit_that_is_only_on_disk() {
    let repo = Repo::pushed("");
    repo.neovim.command("edit b");
    repo.sh("echo outside > b");
    repo.neovim.command("GMove c");
    repo.neovim.until("vim.fn.expand('%:t') == 'c' and vim.fn.getline(1) == 'outside'");

    repo.neovim.command("call setline(1, 'unsaved')");
    repo.sh("echo once more > c");
    repo.neovim.command("GMove d");
    repo.tells("has changed on disk");
    repo.refuses("write").has("add ! to override");
    assert_eq!(repo.world.read("d"), "once more\n");
    assert_eq!(repo.neovim.text("vim.fn.getline(1)"), "unsaved");
}

#[test]
fn an_ignored_file_is_staged_only_with_a_bang_and_a_failure_ends_the_chain() {
    let repo = Repo::pushed("echo '*.env' > .git/info/exclude; echo secret > old.env");
    for command in [
        "edit old.env | Gwrite | q",
        "edit old.env | Gwq",
        "edit old.env | AgentGit :wq :0:%",
        "edit b | Gwrite new.env | q",
        "edit b | Gwq :(top):odd[1].env",
        "edit old.env | Gdiffsplit | call setline(1, 'secret') | Gwq :%",
    ] {
        repo.neovim.command(&format!("only | split | {command}"));
        let windows = repo.neovim.text("vim.fn.winnr('$')");
        repo.tells("not staged").has("ignored");
        repo.git("version");
        assert_eq!(repo.neovim.text("vim.fn.winnr('$')"), windows, ":{command}");
        assert_eq!(repo.sh("git status --short --ignored"), "!! old.env\n", ":{command}");
    }
    repo.neovim.command("quit! | edit b | Gwrite! new.env | Gwrite new.env.txt | Gwrite :0:new.env | only");
    repo.neovim.until("vim.fn.winnr('$') == 1");
    assert_eq!(repo.sh(SHORT), "A  new.env\nA  new.env.txt\n");
}

#[test]
fn a_message_that_a_shells_git_has_opened_is_only_written() {
    let Repo { neovim, world } = Repo::pushed("");
    neovim.command("edit .git/COMMIT_EDITMSG | call setline(1, 'typed')");
    neovim.quit("Gwq");
    assert_eq!(world.read(".git/COMMIT_EDITMSG"), "typed\n");
}

#[test]
fn a_failed_write_leaves_unsaved_edits_unsaved() {
    let repo = Repo::pushed("touch .git/index.lock");
    repo.neovim.command("edit b | call setline(1, 'unsaved') | Gsplit HEAD:% | Gwrite!");
    repo.tells("index.lock");
    assert_eq!(
        repo.neovim.lua("return { vim.fn.getbufoneline('^b$', 1), vim.fn.getbufvar('^b$', '&modified') }"),
        json!(["unsaved", 1])
    );
}

#[test]
fn a_written_file_has_the_buffers_text_whatever_a_filter_stages() {
    let repo =
        Repo::pushed("git config filter.f.clean 'sed /out/d'; echo 'n filter=f' > .git/info/attributes");
    repo.neovim.command("call setline(1, ['in', 'out']) | Gwrite n | let g:written = 1");
    repo.neovim.until("vim.g.written");
    assert_eq!(repo.sh("git status --short; git show :n; cat n"), "A  n\nin\nin\nout\n");
}

#[test]
fn a_read_waits_for_the_writes_before_it_but_not_for_an_open_message() {
    let repo = Repo::pushed("echo 'b filter=slow' > .git/info/attributes; git branch other");
    repo.world.gates(&["filter"]);
    repo.hook("slow", &format!("test -e ../passed || {}; touch ../passed; cat", held("filter")));
    repo.sh("git config filter.slow.clean .git/hooks/slow");
    repo.neovim.command("edit b | call setline(1, 'typed') | execute 'Gwrite' | enew | Gread! show :b");
    // Completion takes no turn, so its answer shows that the host has had time for the read.
    repo.neovim.until("vim.list_contains(vim.fn.getcompletion('Gedit ot', 'cmdline'), 'other')");
    assert_eq!(repo.neovim.text("ended"), "0");
    repo.world.release("filter");
    repo.neovim.until("vim.fn.getline(1) == 'typed'");

    for (write, text) in [("Gwrite", "one"), ("Git add %", "two")] {
        repo.neovim
            .command(&format!("edit! b | call setline(1, '{text}') | write | execute '{write}' | Gread"));
        assert_eq!(repo.neovim.text("vim.fn.getline(1)"), text);
    }
    repo.neovim.command("Git commit");
    repo.neovim.until("vim.bo.filetype == 'gitcommit'");
    repo.neovim.command("Gsplit :b");
    repo.is_at(":0:b", "two");
}

#[test]
fn a_commands_output_is_read_byte_for_byte() {
    let repo = Repo::new(
        r#"printf 'a\r\nb\r\n' > dos; printf '\na\r\n' > mixed; printf '\033[1m, done.\n\351\0' > odd; seq 200001 > long
        git add .; git commit -qm first; git branch twice; git tag twice
        git config alias.cat '!echo remark >&2; cat'"#,
    );
    // The first form runs on pipes, with a warning that its name is ambiguous. The second is a job.
    for form in ["show twice:", "cat "] {
        for name in ["dos", "mixed", "odd", "long"] {
            repo.neovim.command("enew! | setlocal nofixendofline");
            repo.git(&format!(":read! {form}{name}"));
            repo.neovim.command("write! ../read | bwipeout!");
            assert_eq!(repo.sh(&format!("cmp {name} ../read 2>&1 || true")), "", "{form}{name}");
        }
    }
    repo.git(":read! cat dos");
    for (words, ended) in [("cat mixed", 10), ("cat dos", 11), ("diff", 12)] {
        repo.neovim.command(&format!("$Gread! {words}"));
        repo.neovim.until(&format!("ended == {ended}"));
    }
    assert_eq!(repo.neovim.lua("return vim.fn.getline(1, '$')"), json!(["a", "b", "", "a\r", "a", "b"]));
}
