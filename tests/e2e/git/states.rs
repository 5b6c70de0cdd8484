//! Every state that `git status` reports is staged, discarded and compared rightly, or rouse says why not.

use super::*;

const SUBMODULE: &str =
    "git -c protocol.file.allow=always submodule -q add $PWD/../remote sub; git commit -qm sub";

#[test]
fn a_discard_leaves_a_clean_worktree_and_can_be_taken_back() {
    let filter =
        "git config filter.lossy.clean 'sed /secret/d'; echo 'b filter=lossy' > .git/info/attributes";
    for (setup, line, kept) in [
        ("echo new > n; git add -N n", "A n", "n"),
        ("mv a n; git add -N n", "R a -> n", "n"),
        ("git mv a n; echo more >> n", "R a -> n", "n"),
        ("git rm -q --cached b; echo b > .git/info/exclude; echo ignored > b", "D b", "b"),
        ("rm b; ln -s a b", "T b", "b"),
        ("chmod +x b", "M b", "b"),
        (&format!("{filter}; printf 'new\\nsecret\\n' > b"), "M b", "b"),
    ] {
        let repo = Repo::pushed(setup);
        let before = repo.world.read(kept);
        repo.status(line);
        repo.on(&format!("^{line}"), "X");
        repo.until_prints(SHORT, "");
        repo.restore();
        assert_eq!(repo.world.read(kept), before, "{setup}");
    }
}

#[test]
fn what_cannot_be_done_is_said_and_nothing_is_claimed() {
    for (setup, line, keys, reason) in [
        ("mkdir d; git init -q d/inner; touch d/file", "? d/", "X", "holds a repository"),
        ("mkdir d; touch d/file", "? d/", "dv", "is a directory"),
        ("rm b; mkdir b; touch b/precious", "D b", "X", "b is in the way"),
        ("rm b; ln -s a b", "T b", "dv", "is a symbolic link"),
        ("ln -s a n", "? n", "dv", "is a symbolic link"),
        (&format!("{SUBMODULE}; echo x >> sub/b"), "M sub", "s", "must be committed in that submodule"),
        (&format!("{SUBMODULE}; git -C sub commit -qm next --allow-empty"), "M sub", "X", "is a submodule"),
        (CONFLICT, "UU f", "X", "a count of 2 takes our side"),
        (CONFLICT, "UU f", "u", "nothing to unstage"),
    ] {
        let repo = Repo::pushed(setup);
        let before = repo.sh("git status --short -uall");
        repo.status(line);
        repo.on(&format!("^{line}"), keys);
        repo.tells(reason).lacks("To restore");
        assert_eq!(repo.sh("git status --short -uall"), before);
    }
}

#[test]
fn a_file_that_has_moved_on_since_it_was_listed_is_not_discarded() {
    let repo = Repo::pushed("echo new > n");
    // Connecting to the host refreshes every view shortly afterwards, so let that happen first.
    repo.neovim.lua("require('rouse.editor.buffers.disk').observe(function() _G.refreshed = true end)");
    repo.git("version");
    repo.neovim.until("_G.refreshed == true");
    repo.status("? n");
    repo.sh("git add n");
    repo.neovim.keys("guX");
    repo.tells("n has changed since it was listed").lacks("To restore");
}

#[test]
fn a_count_takes_one_side_of_any_conflict() {
    let deleted = CONFLICT.replace("echo theirs > f", "rm f");
    for (setup, line, keys, text) in [
        (CONFLICT, "UU f", "2X", "ours\n"),
        (CONFLICT, "UU f", "3X", "theirs\n"),
        (&deleted, "UD f", "3X", ""),
    ] {
        let repo = Repo::new(setup);
        repo.status(line);
        repo.on(&format!("^{line}"), keys);
        repo.tells("To restore");
        repo.neovim.keys("s");
        repo.until_prints("git ls-files --unmerged; git show :f || true", text);
    }
}

#[test]
fn each_side_of_a_comparison_has_its_own_name() {
    let first = "seq 4 > f; git add f; git commit -qm first";
    for (setup, line, texts) in [
        (&*format!("{first}; git mv f g; echo 5 >> g; git add g"), "R f -> g", ["1 2 3 4", "1 2 3 4 5"]),
        (&format!("{first}; mv f g; echo 5 >> g; git add -N g"), "R f -> g", ["1 2 3 4", "1 2 3 4 5"]),
        (&format!("{first}; git rm -q f"), "D f", ["1 2 3 4", ""]),
        ("echo 1 > f; git add f", "A f", ["", "1"]),
        ("echo 1 > f", "? f", ["", "1"]),
    ] {
        let repo = Repo::new(setup);
        repo.status(line);
        repo.on(&format!("^{line}"), "dv");
        repo.compares(&texts);
    }
}

#[test]
fn a_cherry_pick_is_under_way_wherever_git_keeps_its_refs() {
    let repo = Repo::new(&format!("{CONFLICT}; git merge --abort"));
    repo.git("cherry-pick other");
    repo.tells("git cherry-pick stopped at a conflict in 1 file");
    repo.status(&format!("Under way: Cherry-picking {:.10}", repo.hash("other")));
}

#[test]
fn a_rebase_lists_its_steps_with_either_backend() {
    for backend in ["merge", "apply"] {
        let repo = Repo::new(&format!(
            "{CONFLICT}; git merge --abort; touch g; git add g; git commit -qm later; git config rebase.backend {backend}"
        ));
        let (next, stop) = (repo.hash("HEAD"), repo.hash("HEAD~"));
        repo.git("rebase other");
        repo.tells("stopped at a conflict in 1 file");
        repo.status(&format!(
            "step 1 of 2\nHelp: g?\n\nRebasing (2)\npick {next:.7} later\nstop {stop:.7} ours"
        ));
    }
}

#[test]
fn files_are_ignored_by_their_exact_names() {
    let repo = Repo::pushed("touch '[x]' x y");
    repo.status("? [x]");
    repo.neovim.keys("gugI:wq<CR>");
    repo.until_prints(SHORT, "?? x\n?? y\n");
    repo.status("Untracked (2)");
    repo.neovim.keys("2gu1gI:wq<CR>");
    repo.until_prints("git status --short; cat .gitignore || true", "?? .gitignore\n?? x\n/y\n");
}

#[test]
fn motions_open_and_close_diffs_on_their_way() {
    let repo = Repo::pushed("sed -i 's/^2$/two/; s/^28$/  3/; /^3$/d' a; echo x >> b; touch c");
    repo.status("M b");
    for (keys, line) in [
        ("2gU", "M b"),
        ("[c", "@@ -25,6 +24,6 @@"),
        ("[c", "@@ -1,6 +1,5 @@"),
        ("/^-3<CR>*", "+  3"),
        ("]m", "M b"),
        ("i", "@@ -1 +1,2 @@"),
        ("[]", "? c"),
        ("][", "+x"),
    ] {
        repo.neovim.keys(keys);
        repo.neovim.until(&format!("vim.fn.getline('.') == '{line}'"));
    }
    repo.lists("M a\nM b");
    repo.neovim.keys(".add<CR>");
    repo.until_prints(SHORT, " M a\nM  b\n?? c\n");
    repo.neovim.keys("cz?");
    repo.neovim.shows("Pop a stash").lacks("Amend");
}
