//! Reviewing a worktree, and bringing its work home in parts, as a whole or with its commits.

use super::*;
use crate::support::changes::undo_in;

const TALL: &str = "seq 40 > a; git commit -qam tall";

fn open_review(neovim: &Neovim, id: &str, list: &str) {
    neovim.command(&format!("AgentReview {id}"));
    lists(neovim, list);
    neovim.until("vim.wo.diff and vim.fn.maparg('dp', 'n') ~= ''");
}

#[test]
fn hunks_and_files_are_applied_and_commented_on_while_the_agent_works() {
    let script = "sed -i 's/^1$/one/; s/^20$/twenty/; s/^40$/forty/' a; echo x > new";
    let model = Model::plays([bash(script), monitor("slow", held("job"))]);
    let world = repository(World::new(&model), TALL);
    world.gates(&["job"]);
    let id = world.rouse(&["run", "--worktree", "--detach", "go"]).ok();
    world.row(&id, "waiting");
    let neovim = Neovim::start(&world);
    neovim.command("edit a | call setline(30, 'unsaved')");
    open_review(&neovim, &id, "M a  +3 -3\nA new  +1 -0");
    neovim.shows("(at work)");

    neovim.keys("20Gdp");
    lists(&neovim, "M a  +2 -2\nA new  +1 -0");
    assert_eq!(world.sh("git diff --numstat"), "1\t1\ta\n");
    assert_eq!(
        neovim.text("table.concat(vim.fn.getbufline(1, 20, 30), ' ')"),
        "twenty 21 22 23 24 25 26 27 28 29 unsaved"
    );
    neovim.keys("40Gdo");
    lists(&neovim, "M a  +1 -1\nA new  +1 -0");
    neovim.keys("ga");
    until_shown("is still at work", || neovim.notes());
    neovim.keys("<C-w>tjdP");
    lists(&neovim, "M a  +1 -1");
    assert_eq!(world.read("new"), "x\n");

    neovim.choose(&["why words?"]);
    neovim.until("vim.fn.bufname(vim.fn.winbufnr(vim.fn.winnr('$'))):find('/a$')");
    neovim.keys("<C-w>bggdc");
    until_shown("1 comment", || neovim.notes());
    neovim.keys("gs");
    model
        .request(3)
        .told()
        .has("a:1")
        .has("+one")
        .has("why words?")
        .has("reverted a change")
        .has("applied the worktree's changes");
    world.release("job");
    world.row(&id, "done");
    bring_home(&neovim, &id, &[REMOVE]);
    until_removed(&world, &neovim);
    world.sh("git diff").has("+one").has("+twenty").lacks("forty").lacks("unsaved");
}

#[test]
fn a_revert_in_the_worktree_is_undone_and_unsaved_text_there_is_never_left_behind() {
    let model = Model::plays([edit("a", "1", "one"), write("new", "x\n")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    let neovim = Neovim::start(&world);
    open_review(&neovim, &id, "M a  +1 -1\nA new  +1 -0");
    neovim.keys("<C-w>tjdO");
    lists(&neovim, "M a  +1 -1");
    let committed = || world.sh(&format!("git diff --name-only main {}", branch(&world)));
    assert_eq!(committed(), "a\n");
    undo_in(&neovim).has("in the worktree: new");
    assert_eq!(committed(), "a\nnew\n");
    lists(&neovim, "M a  +1 -1\nA new  +1 -0");

    neovim.keys("<C-w>bGotyped<Esc>");
    neovim.until("vim.bo.modified");
    for choice in [REMOVE, "Delete its"] {
        bring_home(&neovim, &id, &[choice]);
        until_shown("first write or discard your changes to the worktree's a", || neovim.notes());
    }
    neovim.command("wall");
    bring_home(&neovim, &id, &[REMOVE]);
    until_removed(&world, &neovim);
    assert_eq!(flat(&world, "a"), "one 2 3 4 5 6 7 8 9 typed ");
    neovim.text("vim.fn.execute('ls!')").lacks("worktrees");
}

#[test]
fn commits_come_home_onto_a_branch_that_has_moved_and_leave_the_users_work_uncommitted() {
    let script =
        "echo x > new; git add new; git commit -q --author='A <a@b>' -m 'Add new' -m Why; sed -i s/1/one/ a";
    let model = Model::plays([bash(script), say("done"), edit("a", "one", "uno")]);
    let world = repository(World::auto(&model), "sed -i s/5/mine/ a");
    let id = run_apart(&world, "Spell it out");
    world.sh("echo c > c; git add c; git commit -qm meanwhile; echo staged >> b; git add b");
    let neovim = Neovim::start(&world);
    bring_home(&neovim, &id, &["with 2 commits, and keep"]);
    until_shown("applied 2 files in 2 commits", || neovim.notes());
    assert_eq!(
        world.sh("git log -3 --format='%an %s %b'"),
        "T Spell it out \nA Add new Why\n\nT meanwhile \n"
    );
    assert_eq!(world.sh("git status --short; git diff --numstat"), " M a\nM  b\n1\t1\ta\n");

    send(&world, &id, "In Spanish");
    bring_home(&neovim, &id, &["with 1 commit, and remove"]);
    until_removed(&world, &neovim);
    assert_eq!(world.sh("git log -2 --format=%s"), "In Spanish\nSpell it out\n");
    assert_eq!(flat(&world, "a"), "uno 2 3 4 mine 6 7 8 9 ");
    world.sh("git log -p").lacks("mine").lacks("staged");
}

#[test]
fn commits_are_refused_whole_where_they_would_disturb_the_users_git() {
    let model = Model::plays([edit("a", "1", "one")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    let merge = "git checkout -qb other; echo x > b; git commit -qam x; git checkout -q main; git merge -q --no-ff --no-commit other";
    for (state, reason) in [("sed -i s/9/staged/ a; git add a", "unstage"), (merge, "finish your merge")] {
        let before = world.sh(&format!("git reset -q --hard; {state}; git diff HEAD; git rev-parse HEAD"));
        world.rouse(&["send", &id, "/apply commits"]).fails(1).has(reason);
        before.has(&world.sh("git diff HEAD; git rev-parse HEAD"));
    }
    world.sh("git reset -q --hard");
    send(&world, &id, "/apply commits").has("Added 1 commit");
    assert_eq!(world.sh(&format!("git status --short; git rev-list main...{}", branch(&world))), "");
}

#[test]
fn the_branch_can_outlive_the_worktree_and_the_agent_goes_on_from_it() {
    let model = Model::plays([edit("a", "1", "one"), say("done"), edit("a", "one", "uno")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    let neovim = Neovim::start(&world);
    bring_home(&neovim, &id, &["Leave it on the branch"]);
    until_shown("stays", || neovim.notes());
    assert_eq!(
        (world.sh("git worktree list").lines().count(), &owner(&world)["unapplied"]),
        (1, &json!(false))
    );
    send(&world, &id, "more");
    world.sh(&format!("git diff main {}", branch(&world))).has("-1\n+uno");
}

#[test]
fn an_agent_builds_on_or_takes_back_what_the_user_has_merged_with_git() {
    for merge in ["git merge -q", "git merge -q --squash"] {
        for (script, first) in [("sed -i s/one/uno/ a; rm new", "uno"), ("sed -i s/one/1/ a; rm new", "1")] {
            let model = Model::plays([bash("sed -i s/1/one/ a; echo x > new"), say("done"), bash(script)]);
            let world = repository(World::new(&model), "");
            let id = run_apart(&world, "go");
            world.sh(&format!("{merge} {}", branch(&world)));
            send(&world, &id, "think again");
            send(&world, &id, "/apply").has("Applied 2 files");
            assert_eq!(
                (flat(&world, "a"), world.exists("new")),
                (format!("{first} 2 3 4 5 6 7 8 9 "), false)
            );
        }
    }
}

#[test]
fn what_the_user_has_changed_since_its_commits_came_home_is_not_applied_again() {
    for is_merged in [true, false] {
        let model =
            Model::plays([bash("sed -i s/1/one/ a; echo x > new"), say("done"), edit("b", "1", "one")]);
        let world = repository(World::new(&model), "");
        let id = run_apart(&world, "go");
        world.sh("git commit -q --allow-empty -m meanwhile");
        if is_merged {
            world.sh(&format!("git merge -q --no-edit {}", branch(&world)));
        } else {
            send(&world, &id, "/apply commits");
        }
        world.sh("git rm -q new; sed -i s/one/mine/ a; git commit -qam mine");
        send(&world, &id, "and b");
        send(&world, &id, "/apply commits").has("Applied 1 file: b");
        assert_eq!(world.sh("git status --short; ls; head -1 a"), "a\nb\nmine\n");
    }
}

#[test]
fn markers_that_the_agent_has_not_resolved_do_not_come_home() {
    let model = Model::plays([edit("a", "1", "one")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    world.sh("sed -i s/1/mine/ a; git commit -qam mine");
    send(&world, &id, "/apply rebase");
    for command in ["/apply", "/apply commits"] {
        world.rouse(&["send", &id, command]).fails(1).has("conflict markers in the worktree's a");
    }
    assert_eq!(world.sh("git status --short; git log --format=%s"), "mine\nfirst\n");
}
