//! Objects as buffers: their names, and the ways from one to another.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use super::*;

#[test]
fn any_object_opens_in_time_for_the_rest_of_its_chain() {
    let repo = Repo::new(&format!(
        "{RENAMED}; git tag -am release v1 HEAD~; git branch side HEAD~2; echo stashed >> dir/new; git stash -q
        echo staged > side; git add side"
    ));
    for (command, object, line) in [
        ("Gedit HEAD~:% | 6", "HEAD~:dir/new", "5"),
        ("AgentGit :edit @:% | 6", "HEAD:dir/new", "five"),
        ("Gedit +2 v1:%", "HEAD~:dir/new", "1"),
        ("Gedit main...side:old | $", "HEAD~2:old", "9"),
        ("6 | Gedit", ":0:dir/new", "five"),
        ("Gedit :side", ":0:side", "staged"),
        ("Gedit ./side", "side", "staged"),
        ("Gedit stash:% | $", "stash:dir/new", "stashed"),
        ("Gedit HEAD:%:h | $", "HEAD:dir", "new"),
        ("Gedit side | /added", "HEAD~2", "    added"),
        ("Gedit :/renamed | /top", "HEAD~", "+top"),
        ("Gedit HEAD~:% | Gedit !^:old", "HEAD~2:old", "1"),
        ("Gedit ./side | Gedit HEAD:# | 6", "HEAD:dir/new", "five"),
    ] {
        repo.neovim.command(&format!("edit dir/new | {command}"));
        assert_eq!(repo.neovim.text("vim.fn.getline('.')"), line, ":{command}");
        repo.is_at(object, line);
    }
    repo.neovim.command("Gedit v1");
    repo.neovim.buffer("git").has("tag v1").has("release");
    repo.neovim.command("Gedit .git/config");
    repo.neovim.until("vim.fn.getline(1) == '[core]'");
    repo.neovim
        .command("edit dir/new | vertical Gsplit HEAD | tab Gedit HEAD~ | tabprevious | Gpedit HEAD~2");
    assert_eq!(repo.neovim.lua("return { vim.fn.tabpagenr('$'), vim.fn.winnr('$') }"), json!([2, 3]));

    repo.neovim.command("only | edit dir/new");
    repo.refuses("Gedit absent | %delete").has("there is no revision or file `absent`");
    repo.refuses("Gedit HEAD:absent").has("absent is not in HEAD");
    repo.refuses("AgentGit :edit absent:% | %delete").has("there is no revision `absent`");
    assert_eq!(repo.neovim.text("vim.bo.modified"), "false");
}

#[test]
fn enter_walks_from_a_commit_to_its_parent_tree_and_files() {
    let repo = Repo::new(RENAMED);
    for (line, object, reached) in [
        ("^+five", "HEAD:dir/new", "five"),
        ("^-5", "HEAD~:dir/new", "5"),
        ("^ 7", "HEAD:dir/new", "7"),
        ("^parent", "HEAD~", &format!("commit {}", repo.hash("HEAD~"))),
        ("^tree", "HEAD:", &format!("tree {}:", repo.hash("HEAD"))),
    ] {
        repo.neovim.command("Gedit HEAD");
        repo.on(line, "<CR>");
        repo.is_at(object, reached);
    }
    repo.neovim.keys("G<CR>G<CR>");
    repo.is_at("HEAD:dir/new", "top");
    repo.neovim.keys("7G2~");
    repo.is_at("HEAD~2:old", "6");
    repo.neovim.keys("5G1<CR>");
    repo.is_at("HEAD", "-5");
    repo.neovim.keys("<C-o>");
    repo.is_at("HEAD~2:old", "5");
    repo.neovim.keys("G1<CR>");
    repo.is_at("dir/new", "9");
    repo.neovim.keys(":Gedit HEAD:%<CR>gg<CR>");
    repo.is_at("HEAD~", "+top");
    repo.neovim.keys("(k(<CR>");
    repo.compares(&["1 2 3 4 5 6 7 8 9", "top 1 2 3 4 5 6 7 8 9"]);
    repo.neovim.keys("dq-");
    repo.is_at("HEAD~:dir", "new");
    repo.neovim.keys("C");
    repo.is_at("HEAD~", &format!("commit {}", repo.hash("HEAD~")));
}

#[test]
fn enter_in_a_typed_diff_finds_the_file_or_its_old_version() {
    let repo = Repo::new(&format!("{RENAMED}; sed -i 's/8/eight/' dir/new"));
    for (line, text, is_file) in [("^+eight", "eight", true), ("^-8", "8", false)] {
        repo.neovim.command("only | Git diff");
        repo.neovim.until("vim.bo.filetype == 'diff'");
        repo.on(line, "<CR>");
        repo.neovim.until(&format!("vim.fn.getline('.') == '{text}' and vim.fn.line('.') == 9"));
        assert_eq!(repo.neovim.text("vim.bo.modifiable"), is_file.to_string());
    }
}

#[test]
fn a_session_brings_gits_buffers_back() {
    let Repo { neovim, world } = Repo::new(&format!("{RENAMED}; touch untracked"));
    neovim.command("edit dir/new | Gsplit HEAD~:% | 6 | Gvsplit :% | Git | Git log | mksession ../session");
    until("there is no session", || world.exists("../session"));
    neovim.quit("qa");
    let neovim = Neovim::start(&world);
    neovim.command("source ../session");
    neovim.shows("? untracked");
    neovim.shows(" renamed").has("five");
    neovim.command("call win_gotoid(bufwinid('*//[0-9a-f][0-9a-f]*/dir/new'))");
    assert_eq!(neovim.lua("return { vim.fn.getline('.'), vim.bo.modifiable }"), json!(["5", false]));
    neovim.command("call win_gotoid(bufwinid('*//0/dir/new')) | call setline(1, 'staged') | write");
    until_shown("staged", || world.sh("git show :dir/new"));
}

#[test]
fn any_name_stays_text_in_every_command() {
    let repo = Repo::new("");
    let names: [&[u8]; 8] =
        [b"-dash", b"a space", b"caf\xe9", b"line\nbreak", b"50%41", b"a|quit", b"#1", b"[x]*'\"$HOME"];
    for name in names {
        repo.world.write(OsStr::from_bytes(name), "one\n");
    }
    repo.sh("git add .; git commit -qm first; echo bystander > \"x'\\\"\\$HOME\"");
    for (number, name) in names.into_iter().enumerate() {
        let name: String = name.iter().map(|byte| format!("\\{byte:03}")).collect();
        repo.neovim.lua(&format!(
            "vim.cmd('tabnew | tabonly'); vim.api.nvim_set_current_buf(vim.fn.bufadd('{name}'))"
        ));
        repo.neovim.command("call setline(1, 'two') | Gwrite | Gvdiffsplit HEAD | wincmd p | Gvdiffsplit");
        repo.compares(&["one", "two", "two"]);
        repo.neovim.command("close | only | Gedit HEAD:% | Gedit");
        repo.git("commit -qm next -- %");
        repo.neovim.command("only | 0Gclog");
        repo.neovim
            .until("#vim.fn.getqflist() == 2 and not vim.bo.modifiable and vim.fn.getline(1) == 'two'");
        repo.neovim.command("cclose | Git blame");
        repo.lists(&repo.hash("HEAD")[..8]);
        repo.neovim.keys("<CR>");
        repo.is_at("HEAD", "+two");
        repo.neovim.keys("k<CR>");
        repo.neovim.until("vim.fn.getline(1) == 'one'");
        repo.neovim.command(&format!("Gedit | GMove moved{number}"));
        repo.neovim.until(&format!("vim.fn.expand('%:t') == 'moved{number}'"));
        repo.sh("git commit -qm moved");
    }
    assert_eq!(repo.sh("cat moved*; git ls-files --others | wc -l"), "two\n".repeat(8) + "1\n");
}

#[test]
fn the_indexs_buffer_follows_the_index_and_never_overwrites_it_unasked() {
    let repo = Repo::pushed("printf 'caf\\351\\r\\nb\\r\\n' > b; git add b");
    repo.neovim.command("Gedit :b | call setline(2, 'typed') | write");
    repo.until_prints("git show :b | iconv -f latin1 -t utf-8", "café\r\ntyped\r\n");
    repo.git("reset -q");
    repo.neovim.until("vim.fn.getline(1) == 'b' and not vim.bo.modified");

    repo.neovim.command("call setline(1, 'mine')");
    repo.sh("echo agent > b; git add b");
    repo.neovim.command("write");
    repo.tells("the index has another version of b");
    assert_eq!(repo.sh("git show :b"), "agent\n");
    repo.neovim.command("write!");
    repo.until_prints("git show :b", "mine\n");
}

#[test]
fn opening_a_name_writes_nothing() {
    let repo = Repo::new(RENAMED);
    let top = repo.world.project.display();
    repo.neovim.lua(&format!("vim.fn.bufload(vim.fn.bufadd('rouse-git://{top}//log?--output=dir/new'))"));
    repo.tells("takes no --output");
    repo.neovim.lua(&format!("vim.fn.bufload(vim.fn.bufadd('rouse-git://{top}//blame/--output=x/dir/new'))"));
    repo.tells("not the name of a git buffer");
    assert_eq!(repo.sh(SHORT), "");
}

#[test]
fn bytes_that_are_no_text_are_staged_as_they_were() {
    let repo = Repo::new(r"printf '\211PNG\r\n\032\n\0\0\377' > f; git add f");
    let before = repo.hash(":f");
    repo.neovim.command("Gedit :f | Gwrite copy");
    repo.until_prints("git rev-parse -q --verify :copy || true", &format!("{before}\n"));
}
