//! The commands that Fugitive has besides `:Git`, under its names and as forms of `:AgentGit`.

use super::*;

#[test]
fn fugitives_names_are_defined_on_request_and_only_where_they_are_free() {
    let world = World::bare();
    let enable = "require('rouse').setup({ fugitive_commands = true })";
    let neovim = Neovim::start(&world);
    assert_eq!(neovim.text("vim.fn.exists(':Git')"), "0");
    neovim.command("command Gread let g:own = 1");
    neovim.lua(enable);
    neovim.command("Gread");
    assert_eq!(neovim.lua("return { vim.fn.exists(':Git'), vim.g.own }"), json!([2, 1]));

    world.write("../other/plugin/fugitive.vim", "");
    let neovim = Neovim::start(&world);
    neovim.command("set runtimepath+=../other");
    neovim.lua(enable);
    assert_eq!(neovim.text("vim.fn.exists(':Git')"), "0");
}

#[test]
fn no_form_hides_an_alias_and_a_chain_waits_for_success() {
    let repo =
        Repo::pushed("for name in edit read write; do git config alias.$name \"!echo my $name\"; done");
    repo.neovim.command("edit a");
    for name in ["edit", "read", "write"] {
        repo.git(name);
        repo.tells(&format!("my {name}"));
    }
    repo.neovim.command("Git branch one | Git branch -m one two | let g:reached = 1");
    repo.neovim.until("vim.g.reached");
    repo.git("branch -m absent three | Git branch four");
    repo.git("log -1 --format=%s|%an");
    repo.tells("first|Test");
    assert_eq!(repo.sh("git for-each-ref --format='%(refname:lstrip=2)' refs/heads"), "main\ntwo\n");
}

#[test]
fn write_and_quit_stages_before_neovim_is_gone() {
    for (command, text) in [("Gwrite | q", "one\n"), ("AgentGit :write | q", "two\n"), ("Gwq", "three\n")] {
        let Repo { neovim, world } = Repo::pushed("");
        neovim.command(&format!("edit b | call setline(1, '{}')", text.trim()));
        neovim.quit(command);
        assert_eq!(world.sh("git show :b"), text);
    }
}

#[test]
fn read_is_one_undo_step_and_takes_a_range_or_a_command() {
    let repo = Repo::pushed("");
    let text = || repo.neovim.text("table.concat(vim.fn.getline(1, '$'), ' ')");
    repo.neovim.command("edit b | call setline(1, 'unsaved') | Gread | undo");
    assert_eq!(text(), "unsaved");
    repo.neovim.command("0Gread HEAD:b | $Gread ./b");
    assert_eq!(text(), "b unsaved b");
    repo.neovim.command("1Gread! log --format=%s");
    until_shown("b first unsaved b", text);
    repo.neovim.command("0Git! -p branch --show-current");
    until_shown("main b first", text);
    repo.neovim.command("edit! new");
    repo.refuses("Gread").has("new is not in the index");
}

#[test]
fn writing_an_old_version_loses_neither_unsaved_nor_uncommitted_text() {
    let repo = Repo::pushed("echo uncommitted > b");
    repo.neovim.command("edit b | call setline(1, 'unsaved') | Gsplit HEAD:%");
    repo.refuses("Gwrite").has("b has unsaved changes");
    repo.refuses("Gwrite a").has("a exists");
    repo.neovim.command("Gwrite! | wincmd p");
    repo.until_prints("cat b; git status --short", "b\n");
    repo.neovim.until("vim.fn.bufname() == 'b'");
    repo.restore();
    assert_eq!(repo.world.read("b"), "uncommitted\n");
    repo.neovim.command("undo 1");
    assert_eq!(repo.neovim.text("vim.fn.getline(1)"), "unsaved");
    repo.neovim.command("Gwrite :0:% | Gwrite new/copy");
    repo.until_prints(
        "git show :b :new/copy && cat b new/copy || true",
        "unsaved\nunsaved\nuncommitted\nunsaved\n",
    );
}

#[test]
fn moving_and_deleting_take_the_buffer_along_and_keep_what_no_commit_has() {
    let repo = Repo::pushed("echo precious > taken");
    repo.neovim.command("edit b | call setline(1, 'unsaved') | GMove sub/ | GRename c.lua | write");
    repo.until_prints("git status --short; cat sub/c.lua || true", "RM b -> sub/c.lua\n?? taken\nunsaved\n");
    assert_eq!(
        repo.neovim.lua("return { vim.bo.filetype, #vim.fn.getbufinfo({ buflisted = 1 }) }"),
        json!(["lua", 1])
    );

    repo.neovim.command("GMove taken");
    repo.tells("destination exists");
    repo.neovim.command("only | buffer c.lua | GMove! taken");
    repo.restore();
    repo.neovim.until("vim.fn.getline(1) == 'precious'");

    repo.neovim.command("call setline(1, 'typed')");
    repo.refuses("GDelete").has("taken has unsaved changes");
    repo.neovim.command("write | GDelete");
    repo.tells("git rm failed");
    repo.neovim.command("buffer taken | only | GDelete!");
    repo.neovim.until("vim.fn.bufloaded('taken') == 0");
    assert!(!repo.world.exists("taken"));
    repo.restore();
    assert_eq!(repo.world.read("taken"), "typed\n");

    repo.neovim.command("edit a | GRemove");
    repo.neovim.until("vim.fn.bufname() == 'a' and vim.fn.line('$') == 1 and not vim.bo.modified");
    assert!(!repo.world.exists("a"));
}

#[test]
fn a_comparison_puts_the_newer_version_last() {
    let repo = Repo::new(
        "for n in 1 2; do echo $n > f; git add f; git commit -qm $n; done; echo 3 > f; git add f; echo 4 > f",
    );
    for (command, texts, focused) in [
        ("Gvdiffsplit", ["3", "4"], "3"),
        ("Gdiffsplit! HEAD~", ["1", "4"], "4"),
        ("Gedit | Ghdiffsplit", ["3", "4"], "4"),
        ("Gedit HEAD:% | Gdiffsplit!", ["1", "2"], "2"),
        ("Gedit HEAD:% | tab Gdiffsplit :%", ["2", "3"], "3"),
    ] {
        repo.neovim.command(&format!("only | diffoff | edit f | {command}"));
        repo.compares(&texts);
        assert_eq!(repo.neovim.text("vim.fn.getline(1)"), focused, ":{command}");
    }
}

#[test]
fn a_link_is_permanent_and_has_the_lines_as_they_were_pushed() {
    let repo = Repo::pushed(
        "git mv a 'a #1'; git commit -qm moved; git push -q; sed -i '1i new' a*; git commit -qam local",
    );
    repo.neovim.lua(
        "vim.ui.open = function(url) vim.notify('opened ' .. url) end
        require('rouse').setup({ git_hosts = { ['git.example.com'] = 'gitlab', work = { kind = 'github', url = 'https://example.org' } } })",
    );
    repo.neovim.command("Gedit a \\#1");
    let pushed = repo.hash("HEAD~");
    for (remote, link) in [
        ("git@github.com:me/it.git", "https://github.com/me/it/blob/@/a%20%231#L2-L4"),
        ("https://me:secret@gitlab.com/a/b/it.git", "https://gitlab.com/a/b/it/-/blob/@/a%20%231#L2-4"),
        ("git@bitbucket.org:me/it.git", "https://bitbucket.org/me/it/src/@/a%20%231#lines-2:4"),
        ("ssh://git@codeberg.org:22/me/it.git", "https://codeberg.org/me/it/src/commit/@/a%20%231#L2-L4"),
        ("git@git.sr.ht:~me/it", "https://git.sr.ht/~me/it/tree/@/item/a%20%231#L2-4"),
        ("http://git.example.com:8080/it", "http://git.example.com:8080/it/-/blob/@/a%20%231#L2-4"),
        ("work:me/it", "https://example.org/me/it/blob/@/a%20%231#L2-L4"),
    ] {
        repo.sh(&format!("git remote set-url origin '{remote}'"));
        repo.neovim.command("3,5GBrowse");
        repo.tells(&format!("opened {}\n", link.replace('@', &pushed)));
    }
    repo.sh("echo cell > n.IPYNB; git add .; git commit -qm notebook");
    repo.neovim.command("1GBrowse HEAD:n.IPYNB");
    repo.tells("/n.IPYNB?plain=1#L1\n");
    repo.sh("git remote add fork git@github.com:you/it; git remote add odd git@unknown.example:it");
    repo.neovim.command("GBrowse! HEAD@fork");
    repo.tells("/commit/").has("fork may not have this commit yet").lacks("opened");
    assert_eq!(
        repo.neovim.text("vim.fn.getreg('\"')"),
        format!("https://github.com/you/it/commit/{}", repo.hash("HEAD"))
    );
    repo.neovim.command("GBrowse @odd");
    repo.tells("name its kind in vim.g.rouse.git_hosts");
}

#[test]
fn the_statusline_has_the_branch_of_the_buffers_worktree() {
    let repo = Repo::pushed("git worktree add -qb 100%linked ../linked");
    let is_on = |branch: &str| repo.neovim.until(&format!("require('rouse').git_branch() == '{branch}'"));
    is_on("main");
    repo.sh("git switch -q --detach");
    is_on(&repo.hash("HEAD")[..7]);
    repo.neovim.command("edit ../linked/a");
    is_on("100%linked");
    repo.neovim.command("edit ../home/file");
    is_on("");
}

#[test]
fn objects_paths_and_options_complete() {
    let repo = Repo::new(&format!("{RENAMED}; git branch topic; touch 'dir/a b'"));
    repo.neovim.command("edit dir/new");
    for (line, word) in [
        ("Gedit to", "topic"),
        ("vertical Gdiffsplit! HEAD~2:o", "HEAD~2:old"),
        ("AgentGit :read :dir/n", ":dir/new"),
        ("Gwrite dir/a", r"dir/a\ b"),
        ("GRename n", "new"),
        ("G comm", "commit"),
        ("Git commit --ame", "--amend"),
        ("Ggrep --cach", "--cached"),
        ("AgentGit :bro", ":browse"),
    ] {
        repo.neovim
            .until(&format!("vim.list_contains(vim.fn.getcompletion('{line}', 'cmdline'), [[{word}]])"));
    }
}

#[test]
fn a_worktree_that_only_the_environment_names_has_its_status_and_objects() {
    let mut world = World::bare();
    world.set("GIT_WORK_TREE", &world.project.display().to_string());
    world.set("GIT_DIR", &world.root.join("dotfiles").display().to_string());
    world.write("../home/.gitconfig", SETTINGS);
    world.sh("git init -q; mkdir d; echo one > d/f; git add .; git commit -qm first; echo two > d/f");
    let neovim = Neovim::start(&world);
    neovim.command("edit d/f | AgentGit :write | AgentGit :vsplit HEAD:% | AgentGit");
    neovim.shows("Staged (1)").has("one");
    assert_eq!(neovim.text("require('rouse').git_branch()"), "main");
}
