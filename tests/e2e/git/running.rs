//! Commands that run as jobs: commits, pushes and rebases, with their messages and prompts.

use super::*;

#[test]
fn the_editor_answers_during_a_slow_hook_and_the_message_takes_no_keys() {
    let repo = Repo::pushed("echo x >> a; git add a");
    repo.world.gates(&["lint"]);
    repo.hook("pre-commit", &format!("echo linting; {}", held("lint")));
    repo.neovim.command("edit b | AgentGit commit");
    until_shown("git commit: linting", || repo.neovim.text("require('rouse').statusline()"));
    repo.world.row("git-commit", "running");
    repo.neovim.keys("Atyping");
    repo.neovim.until("vim.fn.getline(1) == 'btyping' and vim.fn.winnr('$') == 1");
    repo.world.release("lint");
    repo.neovim.shows("Please enter the commit message");
    repo.neovim.keys(" on<Esc>");
    repo.neovim.until("vim.fn.getline(1) == 'btyping on'");
    let log = repo.world.row("git-commit", "running")["log"].clone();
    repo.world.read(log.as_str().unwrap()).lacks("Waiting for your editor");
    repo.neovim.keys("<C-w>kiSecond<Esc>:wq<CR>");
    repo.neovim.until("ended == 1");
    assert_eq!(repo.sh("git log -1 --format=%s"), "Second\n");
    repo.neovim.notes().has("Second").has("1 file changed");
}

#[test]
fn a_refusal_met_while_drafting_is_still_told_in_the_next_conversation() {
    let model = Model::plays([say("Drafted subject")]).imitating(Vendor::Mistral);
    let repo = Repo::in_world(World::new(&model), &format!("{PUSHED}; echo staged-line >> a; git add a"));
    repo.status("M a");
    repo.neovim.keys("cc");
    repo.neovim.until("vim.bo.filetype == 'gitcommit'");
    repo.neovim.keys("ga");
    repo.neovim.shows("Drafted subject");
    repo.world.rouse(&["run", "go"]).err.has("now ask for no token counts");
    assert_eq!(model.refusals().len(), 2);
}

#[test]
fn a_draft_sends_the_model_no_secret_file_and_nothing_decrypted() {
    let model = Model::plays([say("Drafted subject")]);
    let staging = "echo staged-line >> a; echo KEY=hunter2 > .env; echo 2retnuh > sealed; git add -f a .env sealed
        echo 'sealed diff=crypt' > .git/info/attributes; git config diff.crypt.textconv 'sed s/2retnuh/hunter2/'";
    let repo = Repo::in_world(World::new(&model), &format!("{PUSHED}; {staging}"));
    repo.neovim.command("AgentGit commit");
    repo.neovim.until("vim.bo.filetype == 'gitcommit'");
    repo.neovim.keys("ga");
    model.request(0).last().has("+staged-line").has("the changes to .env").lacks("hunter2");
}

#[test]
fn a_message_is_drafted_survives_a_failed_hook_and_the_failure_goes_to_the_agent() {
    let model = Model::plays([say("Drafted subject")]);
    let repo = Repo::in_world(World::new(&model), &format!("{PUSHED}; echo staged-line >> a; git add a"));
    repo.hook("commit-msg", "echo 'needs a ticket'; exit 1");
    repo.status("M a");
    repo.neovim.keys("cc");
    repo.neovim.until("vim.bo.filetype == 'gitcommit'");
    repo.neovim.keys("ga");
    repo.neovim.shows("Drafted subject");
    model.request(0).last().has("+staged-line").has("first");
    repo.neovim.keys(":wq<CR>");
    repo.neovim.shows("ga hands it to the agent").has("needs a ticket");
    repo.neovim.keys("<C-w>bga");
    model.request(1).last().has("`git commit` failed").has("needs a ticket").has("output.log");

    repo.hook("commit-msg", "true");
    repo.neovim.command("AgentGit commit");
    repo.neovim.until("vim.bo.filetype == 'gitcommit' and vim.fn.getline(1) == 'Drafted subject'");
    repo.neovim.keys(":wq<CR>");
    repo.until_prints("git log -1 --format=%s", "Drafted subject\n");
}

#[test]
fn a_push_survives_the_editor_and_a_rejected_one_shows_gits_words() {
    let repo = Repo::pushed("git commit -qm second --allow-empty");
    repo.sh("git -C ../remote config receive.denyNonFastForwards true");
    repo.git("push -f origin HEAD:refs/heads/other");
    repo.git("push -f origin HEAD^:other");
    repo.neovim.shows("denying non-fast-forward");

    repo.world.gates(&["a"]);
    repo.hook("pre-push", &held("a"));
    let Repo { neovim, world } = repo;
    neovim.quit("execute 'AgentGit push' | qa");
    world.row("git-push", "running");
    world.release("a");
    world.rouse(&["wait", "git-push"]).ok();
    assert_eq!(world.sh("git -C ../remote rev-parse main"), world.sh("git rev-parse main"));
}

#[test]
fn a_rebase_is_edited_meets_a_conflict_and_goes_on() {
    let repo = Repo::pushed("echo two > b; git commit -qam two; echo three > b; git commit -qam three");
    repo.status("Unpushed (2)");
    repo.on(" two$", "u");
    repo.neovim.until("vim.bo.filetype == 'gitrebase'");
    repo.neovim.keys("dd:wq<CR>");
    repo.lists("Conflicted (1)\nUU b");
    repo.lists("Under way: Rebasing main, step 1 of 1");
    repo.lists("Rebasing (1)\nstop ");
    repo.tells("git rebase stopped at a conflict in 1 file").lacks("fatal").lacks("failed");
    repo.neovim.until("ended == 1 and vim.fn.winnr('$') == 2");
    repo.status("UU b");
    repo.on("^UU b", "dd");
    repo.neovim
        .until("#vim.tbl_filter(function(win) return vim.wo[win].diff end, vim.api.nvim_list_wins()) == 3");
    repo.neovim.keys(":%d<CR>imerged<Esc>:AgentGit write<CR>");
    repo.lists("Staged (1)");
    repo.status("M b");
    repo.neovim.keys("rr");
    repo.neovim.until("vim.bo.filetype == 'gitcommit'");
    repo.neovim.keys(":q<CR>");
    repo.until_prints("git log --format=%s main; git show main:b", "three\nfirst\nmerged\n");
}

#[test]
fn amend_fixup_and_stash_keys_run_in_the_order_typed() {
    let repo = Repo::pushed("git commit -qm second --allow-empty; echo x >> a; echo x >> b; touch c");
    repo.status("M b");
    repo.neovim.keys("gUsce");
    repo.until_prints("git show --format=%s --name-only", "second\n\na\n");
    repo.neovim.until("ended == 1");
    repo.neovim.keys("czz");
    repo.lists("Stashes (1)");
    repo.neovim.until("ended == 2");
    repo.neovim.keys("czp");
    repo.until_prints(SHORT, " M b\n?? c\n");
    repo.neovim.until("ended == 3");
    until("the stash is listed", || !repo.lists("M b").contains("Stashes"));
    repo.neovim.keys("gUs");
    repo.on(" second$", "cf");
    repo.until_prints("git show --format=%s --name-only", "fixup! second\n\nb\n");
}

#[test]
fn output_is_a_message_or_a_buffer_and_arguments_are_expanded_and_completed() {
    let repo = Repo::pushed(
        "git config alias.changes diff; git config alias.hello '!echo hi from'; git branch topic; echo x >> a",
    );
    repo.neovim.command("edit a");
    repo.git("hello % 'a | b' --format=%h");
    repo.git("rev-parse --abbrev-ref HEAD");
    assert_eq!(repo.neovim.notes(), "rouse: hi from a a | b --format=%h\nrouse: main");
    repo.git("changes");
    repo.neovim.buffer("diff").has("+x");
    for (line, word) in
        [("hel", "hello"), ("switch to", "topic"), ("commit --ame", "--amend"), ("add b", "b")]
    {
        repo.neovim.until(&format!(
            "vim.list_contains(vim.fn.getcompletion('AgentGit {line}', 'cmdline'), '{word}')"
        ));
    }
}

#[test]
fn a_password_is_asked_unseen_and_logged_nowhere_and_other_prompts_are_attached_to() {
    let repo = Repo::pushed(
        "git config alias.auth '!printf \"protocol=https\\nhost=example.com\\nusername=me\\n\" | git credential fill > ../got'
        git config alias.confirm '!printf \"Sure? \"; read answer; echo $answer > ../answer'",
    );
    repo.neovim.command("AgentGit auth");
    repo.neovim.shows("Password for 'https://me@example.com'");
    repo.neovim.keys("hunter2");
    repo.neovim.shows("*******").lacks("hunter2");
    repo.neovim.keys("<CR>");
    repo.neovim.until("ended == 1");
    repo.world.read("../got").has("password=hunter2");
    assert_eq!(repo.sh("grep -rl hunter2 ../home || true"), "");

    repo.neovim.command("AgentGit confirm");
    let note = until_shown("wants input", || repo.neovim.notes());
    repo.neovim.command(note.rsplit(" :").next().unwrap());
    repo.neovim.until("vim.fn.mode() == 't' and vim.fn.getline(1):find('Sure')");
    repo.neovim.keys("yes<CR>");
    repo.until_prints("cat ../answer || true", "yes\n");
}

#[test]
fn neither_edit_nor_cquit_nor_a_forced_quit_commits_a_message() {
    let repo = Repo::pushed("echo x >> a; git add a");
    repo.neovim.command("AgentGit commit");
    repo.neovim.until("vim.bo.filetype == 'gitcommit'");
    let Repo { neovim, world } = repo;
    neovim.command("call setline(1, 'half') | write | edit");
    neovim.quit("call setline(1, 'not yet') | write | cquit");
    world.rouse(&["wait", "git-commit"]).fails(1);
    assert_eq!(world.sh("git log --format=%s"), "first\n");

    let neovim = Neovim::start(&world);
    neovim.command("AgentGit commit");
    neovim.until("vim.fn.getline(1) == 'not yet'");
    neovim.command("quit!");
    world.rouse(&["wait", "git-commit"]).fails(1);
    assert_eq!(world.sh("git log --format=%s"), "first\n");
}

#[test]
fn a_refused_message_is_offered_again_whatever_git_comments_with() {
    for comment in ["';'", "auto"] {
        let repo = Repo::pushed(&format!("git config core.commentChar {comment}; echo x >> a; git add a"));
        repo.hook("commit-msg", "exit 1");
        let message = if comment == "auto" { "mend it" } else { "#12 mend it" };
        repo.neovim.command("Git commit");
        repo.neovim.until("vim.bo.filetype == 'gitcommit'");
        repo.neovim.command(&format!("call setline(1, '{message}') | wq"));
        repo.neovim.until("ended == 1");
        repo.neovim.command("Git commit");
        repo.neovim.until(&format!("vim.bo.filetype == 'gitcommit' and vim.fn.getline(1) == '{message}'"));
        assert_eq!(repo.neovim.buffer("gitcommit").matches("Please enter").count(), 1);
    }
}

#[test]
fn fixups_are_folded_in_and_a_rebase_lists_its_steps_down_to_the_first_commit() {
    let repo = Repo::new(
        "for n in 1 2 3; do echo $n > f$n; git add .; git commit -qm c$n; done; echo x >> f1; git add .",
    );
    repo.neovim.command("Git log");
    repo.lists(" c1");
    repo.on(" c1$", "cF");
    repo.until_prints("git log --format=%s main; git show main~2:f1", "c3\nc2\nc1\n1\nx\n");
    repo.neovim.until("ended == 2");
    repo.lists(&repo.hash("HEAD~")[..7]);
    repo.on(" c2$", "rm");
    repo.neovim.until("vim.bo.filetype == 'gitrebase' and vim.fn.getline(1):find('^edit ')");
    repo.neovim.keys("Gobreak<Esc>:wq<CR>");
    repo.neovim.until("ended == 3");
    repo.neovim.command("Git | only");
    let (next, stop) = (repo.hash("main"), repo.hash("HEAD"));
    repo.lists(&format!("Rebasing (3)\nbreak\npick {next:.7} c3\nstop {stop:.7} c2"));
    repo.neovim.keys("2gr<CR>");
    repo.neovim.until("vim.bo.filetype == 'git'");
    repo.neovim.buffer("git").has("    c3");
    repo.neovim.keys("ra");
    repo.until_prints("git branch --show-current", "main\n");
}

#[test]
fn git_asks_about_hunks_in_a_terminal_that_closes_afterwards() {
    let repo = Repo::pushed("sed -i 's/^2$/two/; s/^28$/late/' a; touch new");
    repo.status("M a");
    repo.neovim.keys("gUI");
    repo.neovim.shows("(1/2) Stage this hunk");
    repo.neovim.keys("n<CR>");
    repo.neovim.shows("(2/2) Stage this hunk");
    repo.neovim.keys("y<CR>");
    repo.until_prints("git show :a | sed -n '/[a-z]/p'", "late\n");
    repo.neovim.until("vim.bo.filetype == 'rouse-git' and vim.fn.winnr('$') == 2 and vim.fn.mode() == 'n'");
    repo.neovim.keys("guP");
    repo.until_prints(SHORT, "MM a\n A new\n");
}

#[test]
fn a_commit_a_hunk_and_a_line_of_a_blame_go_to_the_agent_with_the_next_message() {
    let model = Model::plays([]);
    let repo = Repo::in_world(World::new(&model), &format!("{RENAMED}; sed -i 's/9/nine/' dir/new"));
    let views = [
        ("Git log", " renamed$", "ga", "    renamed"),
        ("Git blame", "\\%6l", "ga", "five"),
        ("Git", "^M dir", ">", "+nine"),
    ];
    for (number, (command, line, keys, wanted)) in views.into_iter().enumerate() {
        repo.neovim.command(&format!("tabnew dir/new | {command}"));
        repo.neovim.until("vim.bo.filetype == 'rouse-git' and vim.fn.line('$') > 2");
        repo.on(line, keys);
        if keys == ">" {
            repo.lists(wanted);
            repo.on("^+nine", "ga");
        }
        repo.neovim.until("vim.bo.filetype == 'rouse-prompt'");
        repo.neovim.keys("iwhy?<C-s><Esc>");
        model.request(number).last().has("why?").has(wanted);
    }
    model.request(1).last().has(&repo.hash("HEAD"));
}
