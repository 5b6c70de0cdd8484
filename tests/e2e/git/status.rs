//! The status: what it lists, and staging, unstaging and discarding from it.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use super::*;

#[test]
fn the_status_has_every_section_and_whole_files_are_staged_and_unstaged() {
    let repo = Repo::pushed(
        "git commit -qm theirs --allow-empty; git push -q; git reset -q HEAD^; git commit -qm mine --allow-empty
        echo x >> b; git stash -q; echo x >> a; git mv b c; mkdir d; touch d/new",
    );
    let status = repo.status("Head: main\nUpstream: origin/main\n");
    status
        .has("Untracked (1)\n? d/\n\nUnstaged (1)\nM a\n\nStaged (1)\nR b -> c\n\nUnpushed (1)\n")
        .has(" mine\n\nUnpulled (1)\n");
    status.has(" theirs\n\nStashes (1)\nstash@{0}: WIP on main");
    repo.neovim.keys("gsu");
    repo.until_prints(SHORT, " M a\n D b\n?? c\n?? d/\n");
    repo.lists("Unstaged (2)");
    repo.on("^Unstaged", "-");
    repo.until_prints(SHORT, "M  a\nD  b\n?? c\n?? d/\n");
    repo.lists("Staged (2)");
    repo.neovim.keys("U");
    repo.until_prints(SHORT, " M a\n D b\n?? c\n?? d/\n");
}

#[test]
fn keys_typed_ahead_act_on_what_was_shown_and_the_cursor_stays_put() {
    let repo = Repo::new("touch a b c d e");
    repo.status("main (no commits yet)");
    repo.neovim.keys("gusjjsjj");
    repo.until_prints(SHORT, "A  a\nA  c\n?? b\n?? d\n?? e\n");
    repo.lists("Staged (2)");
    assert_eq!(repo.neovim.text("vim.fn.getline('.')"), "? e");
    repo.neovim.keys("gsu");
    repo.until_prints(SHORT, "A  c\n?? a\n?? b\n?? d\n?? e\n");
}

#[test]
fn showing_a_diff_runs_git_for_that_file_only() {
    let mut world = World::bare();
    let trace = world.write("../trace", "");
    world.set("GIT_TRACE", trace.to_str().unwrap());
    let changes = "git mv a c; echo renamed >> c; git add c; echo changed >> b; echo untracked > d";
    let repo = Repo::in_world(world, &format!("{PUSHED}\n{changes}"));
    let runs = |command: &str| repo.world.read(&trace).matches(&format!("built-in: git {command} ")).count();
    // Connecting to the host refreshes every view shortly afterwards, so let that happen first.
    repo.neovim.lua("require('rouse.editor.buffers.disk').observe(function() _G.refreshed = true end)");
    repo.git("version");
    repo.neovim.until("_G.refreshed == true");
    repo.status("R a -> c");
    let statuses = runs("status");
    assert!(statuses > 0);

    repo.on("^M b", "=");
    repo.lists("M b\n@@ -1 +1,2 @@\n b\n+changed");
    repo.on("^R a", "=");
    repo.lists("R a -> c\n@@ -28,3 +28,4 @@").has("+changed");
    repo.on("^M b", "=");
    repo.lists("M b\n\nStaged").has("+renamed");
    repo.on("^? d", "=");
    repo.lists("+untracked");
    assert_eq!((runs("status"), runs("diff")), (statuses, 3));

    // A diff that was hidden is read again when it is next shown.
    repo.sh("echo later >> b");
    repo.on("^M b", "=");
    repo.lists("+changed\n+later");
    assert_eq!(runs("status"), statuses);
}

#[test]
fn staging_a_file_reads_the_status_once_and_loads_no_chat() {
    let mut world = World::bare();
    let trace = world.write("../trace", "");
    world.set("GIT_TRACE", trace.to_str().unwrap());
    let repo = Repo::in_world(world, &format!("{PUSHED}; echo changed >> b"));
    // Connecting to the host refreshes every view shortly afterwards, so let that happen first.
    repo.neovim.lua("require('rouse.editor.buffers.disk').observe(function() _G.refreshed = true end)");
    repo.git("version");
    repo.neovim.until("_G.refreshed == true");
    repo.world.write("../trace", "");
    repo.status("M b");
    repo.neovim.keys("gUs");
    repo.lists("Staged (1)");
    let runs = |command: &str| repo.world.read(&trace).matches(&format!("built-in: git {command}")).count();
    assert_eq!((runs("status"), runs("update-index"), runs("")), (2, 1, 10));
    assert_eq!(repo.neovim.text("package.loaded['rouse.chat']"), "nil");
}

#[test]
fn any_path_can_be_listed_staged_by_line_and_opened() {
    let repo = Repo::new("");
    let names: [&[u8]; 5] = [b"-dash", b"a space", b"caf\xe9", b"line\nbreak", b"star*"];
    for name in names {
        repo.world.write(OsStr::from_bytes(name), "one\ntwo\n");
    }
    repo.status("? line\\nbreak");
    for left in (1..=names.len()).rev() {
        repo.lists(&format!("Untracked ({left})"));
        repo.neovim.keys("gu>");
        repo.lists("+two");
        repo.on("^+two", "Vs");
    }
    repo.until_prints("git ls-files -z | xargs -0 -I{} git show :{}", &"two\n".repeat(5));
    repo.lists("Unstaged (5)");
    repo.on("^M line", "<CR>");
    repo.neovim
        .until("vim.endswith(vim.api.nvim_buf_get_name(0), 'line\\nbreak') and vim.fn.getline(1) == 'one'");
}

#[test]
fn random_ranges_of_lines_are_staged_and_unstaged_exactly() {
    let repo = Repo::new("touch f; git add f; git commit -qm first");
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (ending, unstage) = (if seed % 3 == 0 { "\r\n" } else { "\n" }, seed % 2 == 1);
        let old: Vec<String> = (0..random.usize(1..30)).map(|n| format!("old {n}")).collect();
        let mut new: Vec<String> = old.iter().filter(|_| random.u8(..6) > 0).cloned().collect();
        for n in 0..random.usize(1..5) {
            new.insert(random.usize(..=new.len()), format!("new {seed}.{n}"));
        }
        let [old, new] =
            [old, new].map(|lines| lines.join(ending) + if random.u8(..3) > 0 { ending } else { "" });
        repo.world.write("f", &old);
        repo.sh("git commit -qam next --allow-empty");
        repo.world.write("f", &new);
        repo.sh(if unstage { "git add f" } else { "true" });

        repo.neovim.command("silent! bwipeout *//status");
        repo.status("M f");
        repo.on("^M f", ">");
        let shown = repo.lists(&format!("+new {seed}."));
        let shown: Vec<&str> = shown.split('\n').collect();
        let changes: Vec<usize> = (0..shown.len()).filter(|at| shown[*at].starts_with(['+', '-'])).collect();
        let first = random.choice(changes).unwrap();
        let last = random.usize(first..shown.len());

        // Every line is unique, so the expected index can be worked out from the full diff alone.
        let full = repo.sh("git -c color.ui=never diff HEAD -U99 | sed 1,5d");
        let full: Vec<&str> = full.split('\n').filter(|line| !line.is_empty()).collect();
        let mut expected = String::new();
        for (at, line) in full.iter().enumerate().filter(|(_, line)| !line.starts_with('\\')) {
            let applied = shown[first..=last].contains(line) != unstage;
            if line.starts_with(' ') || line.starts_with('+') == applied {
                let text = format!(
                    "{}{}",
                    &line[1..],
                    if full.get(at + 1).is_some_and(|next| next.starts_with('\\')) { "" } else { "\n" }
                );
                expected += if expected.is_empty() || expected.ends_with('\n') { "" } else { ending };
                expected += &text;
            }
        }
        repo.neovim.keys(&format!("{}GV{}G{}", first + 1, last + 1, if unstage { 'u' } else { 's' }));
        repo.until_prints("git show :f", &expected);
        repo.neovim.until("vim.fn.mode() == 'n'");
        repo.git("reset -q");
    }
}

#[test]
fn a_hunk_is_staged_and_what_is_discarded_can_be_restored() {
    let repo = Repo::pushed("sed -i 's/^2$/two/; s/^28$/late/' a; mkdir d; echo new > d/file");
    repo.neovim.command("edit a");
    repo.status("M a");
    repo.on("^M a", "=");
    repo.lists("+late");
    repo.on("^+two", "s");
    repo.until_prints("git show :a | sed -n '/[a-z]/p'", "two\n");
    repo.lists("Staged (1)");
    repo.on("^-28", "X");
    repo.neovim.until("vim.fn.getbufline('a', 28)[1] == '28'");
    repo.on("^? d", "X");
    repo.until_prints(SHORT, "M  a\n");

    repo.neovim.until("#notes == 2");
    for note in repo.neovim.notes().lines() {
        repo.git(note.strip_prefix("To restore: :AgentGit ").unwrap());
    }
    assert_eq!(repo.sh("grep -h '[a-z]' a d/file"), "two\nlate\nnew\n");
}

#[test]
fn clean_buffers_follow_a_checkout_and_an_agents_edit_and_modified_ones_do_not() {
    let model = Model::plays([edit("a", "other", "by the agent")]);
    let repo = Repo::in_world(
        World::new(&model),
        &format!(
            "{PUSHED}; git switch -qc other; echo other | tee a > b; git commit -qam other; git switch -q main"
        ),
    );
    repo.neovim.command("set noautoread | edit a | split b | normal! Aunsaved");
    repo.status("Head: main");
    repo.git("switch other");
    repo.lists("Head: other");
    assert_eq!(
        repo.neovim.text("vim.fn.getbufline('a', 1)[1] .. vim.fn.getbufline('b', 1)[1]"),
        "otherbunsaved"
    );
    repo.neovim.command("Agent go");
    repo.lists("M a");
    repo.neovim.until("vim.fn.getbufline(vim.fn.bufadd('a'), 1)[1] == 'by the agent'");
}

#[test]
fn the_repository_is_the_buffers_own_and_outside_one_git_says_so() {
    let repo = Repo::pushed(
        "git worktree add -qb linked ../linked; echo x >> ../linked/a
        git -c protocol.file.allow=always submodule -q add $PWD/../remote sub; git commit -qm sub; echo x >> sub/b",
    );
    repo.status("M sub");
    for (file, listed) in [("../linked/a", "Head: linked"), ("sub/b", "M b")] {
        repo.neovim.command(&format!("bwipeout | edit {file}"));
        repo.status(listed);
        repo.neovim.keys("gUs");
        repo.lists("Staged (1)");
    }
    assert_eq!(repo.sh(SHORT), " m sub\n");
    repo.neovim.command("bwipeout | edit ../home/file | AgentGit");
    until_shown("fatal: not a git repository", || repo.neovim.notes());
}

#[test]
fn a_held_index_is_waited_for_and_its_lock_never_deleted() {
    let repo = Repo::pushed("echo x | tee -a a >> b; touch .git/index.lock");
    repo.status("M a");
    repo.neovim.keys("gUs");
    until_shown("index.lock': File exists", || repo.neovim.notes());
    assert!(repo.world.exists(".git/index.lock"));
    repo.neovim.keys("js");
    repo.sh("rm .git/index.lock");
    repo.until_prints(SHORT, " M a\nM  b\n");
}
