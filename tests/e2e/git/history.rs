//! Blame, the log, and the lists of commits, matches and hunks.

use super::*;

#[test]
fn blame_log_diffsplit_and_read_follow_the_buffer() {
    let repo = Repo::pushed(
        "sed -i 's/^2$/two/' a; git commit -qam second
        for n in $(seq 400); do printf 'commit refs/heads/long\\ncommitter T <t@example.com> %d +0000\\ndata 2\\nm\\n' $n; done | git fast-import --quiet",
    );
    repo.neovim.command("edit a | 2 | AgentGit blame");
    repo.neovim.until("vim.bo.filetype == 'rouse-git' and vim.wo.scrollbind and vim.fn.line('.') == 2 and vim.fn.line('$') == 30");
    repo.neovim.keys("<CR>");
    repo.neovim.until("vim.bo.filetype == 'git'");
    repo.neovim.buffer("git").has("    second").has("+two");
    repo.is_at("HEAD", "+two");
    repo.neovim.keys("gq");
    repo.neovim.until("vim.fn.winnr('$') == 1 and vim.fn.bufname() == 'a' and not vim.wo.scrollbind");

    repo.neovim.command("AgentGit log long");
    repo.neovim.until("vim.fn.line('$') == 300");
    repo.neovim.keys("G");
    repo.neovim.until("vim.fn.line('$') == 400");
    repo.neovim.keys("gq:AgentGit log -- %<CR>");
    repo.lists("second").has("first");

    repo.neovim.keys("gq:AgentGit read HEAD^<CR>");
    repo.neovim.until("vim.fn.getline(2) == '2' and vim.bo.modified");
    repo.neovim.command("AgentGit diffsplit");
    repo.neovim.until("vim.wo.diff");
    repo.neovim.keys("2Gdp<C-w>h:write<CR>");
    repo.until_prints("git show :a | sed -n 2p", "2\n");
}

#[test]
fn blame_stays_level_and_views_survive_edit() {
    let repo = Repo::pushed("seq 200 > a; git commit -qam second");
    repo.neovim.command("edit a | AgentGit blame");
    repo.neovim.until("vim.bo.filetype == 'rouse-git'");
    repo.neovim.keys("40Go");
    repo.neovim.until("vim.bo.filetype == 'git'");
    repo.neovim.until("vim.fn.line('w0', vim.fn.win_getid(1)) == vim.fn.line('w0', vim.fn.win_getid(2))");

    for (command, filetype) in [("wincmd b", "git"), ("wincmd t", "rouse-git")] {
        repo.neovim.command(command);
        let before = repo.neovim.buffer(filetype);
        repo.neovim.command("edit");
        assert_eq!(repo.neovim.buffer(filetype), before);
        assert_eq!(
            repo.neovim.lua("return { vim.bo.modifiable, vim.b.current_syntax }"),
            json!([false, filetype])
        );
    }
}

#[test]
fn blame_goes_with_its_file_and_leaves_no_option_behind() {
    let repo = Repo::pushed("");
    repo.neovim.command("edit a | AgentGit blame");
    repo.neovim.until("vim.bo.filetype == 'rouse-git'");
    repo.neovim.command("wincmd p | AgentGit blame");
    repo.neovim.until("vim.bo.filetype == 'rouse-git' and vim.fn.winnr('$') == 2");
    repo.neovim.command("wincmd l | edit b");
    repo.neovim.until("vim.fn.winnr('$') == 1");
    repo.neovim.command("buffer a");
    assert_eq!(repo.neovim.lua("return { vim.wo.scrollbind, vim.wo.wrap }"), json!([false, true]));
}

impl Repo {
    /// Waits until the quickfix list has these entries, each as its name, line and text.
    #[track_caller]
    fn has_listed(&self, entries: &[&str]) {
        let listed = "return vim.tbl_map(function(entry)
            local name = entry.module ~= '' and entry.module:gsub('^%x%x%x%x%x%x%x+', '@') or vim.fn.bufname(entry.bufnr)
            return ('%s %d %s'):format(name, entry.lnum, entry.text)
          end, vim.fn.getqflist())";
        eventually(|| {
            let seen = self.neovim.lua(listed);
            if seen == json!(entries) { Ok(()) } else { Err(format!("{seen}\n{}", self.neovim.notes())) }
        });
    }
}

#[test]
fn a_long_log_across_a_rename_has_each_commit_once() {
    let repo = Repo::new(
        "commit() { printf 'commit refs/heads/main\\ncommitter T <t@example.com> %d +0000\\ndata <<.\\nc%d\\n.\\n' $1 $1; }
        change() { for n in $(seq $1 $2); do commit $n; printf 'M 644 inline %s\\ndata <<.\\n%d\\n.\\n' $3 $n; done; }
        { change 1 200 old; commit 201; echo 'R old new'; change 202 351 new; } | git fast-import --quiet; git reset -q --hard",
    );
    repo.neovim.command("edit new | AgentGit log --follow -- %");
    repo.neovim.until("vim.fn.line('$') == 300");
    repo.neovim.keys("G");
    repo.neovim.until("vim.fn.line('$') > 300");
    let listed = repo.neovim.buffer("rouse-git");
    let subjects: Vec<&str> = listed.lines().map(|line| line.split_whitespace().nth(3).unwrap()).collect();
    assert_eq!(subjects, (1..=351).rev().map(|n| format!("c{n}")).collect::<Vec<_>>());
}

#[test]
fn the_check_of_a_signature_is_not_a_line_of_the_log() {
    let repo = Repo::new(
        "git config log.showSignature true; git config gpg.program ~/gpg
        printf '#!/bin/sh\\necho gpg: Signature made today >&2' > ~/gpg; chmod +x ~/gpg
        printf 'tree %s\\nauthor T <t> 1 +0000\\ncommitter T <t> 1 +0000\\n' $(git write-tree) > ../commit
        printf 'gpgsig -----BEGIN PGP SIGNATURE-----\\n x\\n -----END PGP SIGNATURE-----\\n\\nsigned\\n' >> ../commit
        git update-ref HEAD $(git hash-object -w -t commit ../commit)",
    );
    repo.sh("git log").has("gpg: Signature");
    repo.neovim.command("AgentGit log");
    assert_eq!(repo.lists(" signed").lines().count(), 1);
    repo.neovim.keys("<CR>");
    until_shown("    signed", || repo.neovim.buffer("git")).lacks("gpg:");
}

#[test]
fn the_history_of_a_file_and_of_its_lines_crosses_renames() {
    let repo = Repo::new(&RENAMED.replace("qam changed", "qam changé"));
    repo.neovim.command("edit dir/new | 0Gclog");
    repo.has_listed(&["@:dir/new 0 changé", "@:dir/new 0 renamed", "@:old 0 added"]);
    repo.is_at("HEAD:dir/new", "top");
    repo.neovim.command("clast");
    repo.is_at("HEAD~2:old", "1");

    // The range counts unsaved lines, which git has not seen.
    repo.neovim.command("edit dir/new | call append(0, ['a', 'b']) | 8Gclog!");
    repo.has_listed(&["@:dir/new 6 changé", "@:old 5 added"]);
    repo.neovim.command("Gclog -2 --oneline | cnext");
    repo.has_listed(&["@ 0 changé", "@ 0 renamed"]);
    repo.is_at("HEAD~", &format!("commit {}", repo.hash("HEAD~")));
    repo.neovim.command("cclose | Gllog");
    repo.neovim.until("#vim.fn.getloclist(0) == 3 and #vim.fn.getqflist() == 2");
}

#[test]
fn blame_goes_back_across_a_rename_and_its_labels_follow_unsaved_edits() {
    let repo = Repo::new(RENAMED);
    let [changed, renamed, added] = ["HEAD", "HEAD~", "HEAD~2"].map(|name| repo.hash(name)[..8].to_owned());
    let labels = |wanted: &[(usize, &str)]| {
        for (line, hash) in wanted {
            eventually(|| {
                let shown = repo.neovim.buffer("rouse-git");
                shown
                    .lines()
                    .nth(line - 1)
                    .is_some_and(|it| it.starts_with(hash))
                    .then_some(())
                    .ok_or(shown.clone())
            });
        }
    };
    repo.neovim.command("edit dir/new | Git blame");
    labels(&[(1, &renamed), (2, &added), (6, &changed)]);
    repo.neovim.keys("<C-w>lggOone<CR>two<Esc>");
    labels(&[(1, "00000000 Not committed"), (3, &renamed), (8, &changed), (12, &added)]);
    repo.neovim.keys("u");
    labels(&[(1, &renamed), (6, &changed)]);

    repo.neovim.keys("<C-w>h6G~");
    labels(&[(6, &added)]);
    repo.neovim.keys("<C-w>l");
    repo.is_at("HEAD~:dir/new", "5");
    repo.neovim.keys("<C-w>hggP");
    labels(&[(1, &added)]);
    repo.neovim.keys("<C-w>l");
    repo.is_at("HEAD~2:old", "1");
    repo.neovim.keys("<C-w>hC");
    repo.neovim.until("vim.fn.winwidth(0) == 9");
    repo.neovim.keys("gq");
    repo.neovim.until("vim.fn.winnr('$') == 1 and vim.fn.bufname() == 'dir/new' and not vim.wo.scrollbind");

    repo.neovim.command("5,6Git blame");
    assert_eq!(until_shown("five", || repo.neovim.buffer("rouse-output")).lines().count(), 2);
}

#[test]
fn grep_and_difftool_fill_the_quickfix_list() {
    let repo =
        Repo::new(&format!("{RENAMED}; echo 'a five' > 'x:1: y'; git add .; sed -i 's/9/nine/' dir/new"));
    repo.neovim.command("Ggrep five");
    repo.has_listed(&["dir/new 6 five", "x:1: y 1 a five"]);
    repo.is_at("dir/new", "five");
    repo.neovim.command("Ggrep! -q -e 5 HEAD~2");
    repo.has_listed(&["@:old 5 5"]);
    repo.neovim.command("Ggrep absent");
    repo.tells("nothing found");

    repo.neovim.command("Git! difftool");
    repo.has_listed(&["dir/new 10 -9"]);
    repo.neovim.command("Git! difftool --cached --name-only");
    repo.has_listed(&[":0:x:1: y 1 "]);
    repo.neovim.command("Git difftool HEAD~..HEAD");
    repo.is_at("HEAD:dir/new", "five");
    repo.neovim.command("Git difftool -y -M HEAD~2 HEAD~");
    repo.compares(&["1 2 3 4 5 6 7 8 9", "top 1 2 3 4 5 6 7 8 9"]);
}

#[test]
fn mergetool_lists_conflicts_and_each_side_can_be_taken() {
    let repo = Repo::new(CONFLICT);
    repo.neovim.command("Git mergetool");
    repo.has_listed(&["f 1 <<<<<<< HEAD"]);
    repo.is_at("f", "<<<<<<< HEAD");
    repo.neovim.command("cclose | %delete | call setline(1, 'mine') | Gvdiffsplit!");
    repo.compares(&["ours", "mine", "theirs"]);
    repo.neovim.keys("d3o");
    repo.compares(&["ours", "theirs", "theirs"]);
    repo.neovim.keys("d2o");
    repo.compares(&["ours", "ours", "theirs"]);
    repo.neovim.command("Gwrite | only");
    repo.until_prints("git ls-files --unmerged; cat f", "ours\n");
    assert_eq!(repo.neovim.text("vim.fn.maparg('d2o')"), "");
}
