//! A worktree whose changes conflict with the user's.

use super::*;
use crate::support::changes::undo_in;

fn until_resolving(neovim: &Neovim) {
    neovim.until("vim.bo.buftype == 'acwrite' and vim.wo.diff and vim.fn.winnr('$') == 3");
}

#[test]
fn a_conflict_is_resolved_in_a_three_way_diff() {
    let model = Model::plays([bash("sed -i 's/1/one/; s/9/nine/' a; rm b; echo x > new")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    world.sh("echo 10 >> b");
    let neovim = Neovim::start(&world);
    neovim.command("edit a | call setline(1, 'mine') | call setline(9, 'mine too')");
    bring_home(&neovim, &id, &[REMOVE, "nothing"]);
    neovim.menus().has("both changed a, b").has("three-way diff, after saving");
    assert_eq!(world.sh("git status --short"), " M b\n");

    bring_home(&neovim, &id, &[REMOVE, "three-way"]);
    until_resolving(&neovim);
    neovim.shows("<<<<<<< yours");
    neovim.keys("d3o:w<CR>");
    until_shown("a conflict is left", || neovim.notes());
    assert_eq!([flat(&world, "a"), flat(&world, "new")], ["mine 2 3 4 5 6 7 8 mine too ", "x "]);
    // The user goes on elsewhere in the file meanwhile.
    neovim.command("call setbufline(1, 5, 'typed')");
    neovim.choose(&["Keep yours"]);
    neovim.keys("d2o:wq<CR>");
    until_removed(&world, &neovim);
    assert_eq!(
        [flat(&world, "a"), flat(&world, "b")],
        ["one 2 3 4 5 6 7 8 mine too ", "1 2 3 4 5 6 7 8 9 10 "]
    );
    assert_eq!(neovim.text("vim.fn.tabpagenr('$') .. vim.fn.getline(1) .. vim.fn.getline(5)"), "1onetyped");
}

#[test]
fn a_resolution_that_is_given_up_or_undone_leaves_the_work_unapplied() {
    let model = Model::plays([edit("a", "1", "one")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    world.sh("sed -i s/1/mine/ a; git commit -qam mine");
    let neovim = Neovim::start(&world);
    bring_home(&neovim, &id, &[REMOVE, "three-way"]);
    until_resolving(&neovim);
    neovim.keys("d3o:q!<CR>");
    neovim.until("vim.fn.tabpagenr('$') == 1");
    assert_eq!((world.sh("git status --short").as_str(), &owner(&world)["unapplied"]), ("", &json!(true)));

    bring_home(&neovim, &id, &[KEEP, "three-way"]);
    until_resolving(&neovim);
    neovim.keys("d3oggccboth<Esc>:hide<CR>:sbuffer result/a<CR>:w<CR>");
    until_shown("applied 1 file", || neovim.notes());
    assert_eq!(
        (flat(&world, "a").as_str(), &owner(&world)["unapplied"]),
        ("both 2 3 4 5 6 7 8 9 ", &json!(false))
    );
    neovim.command(&format!("AgentResume {id}"));
    neovim.shows("1 changed file");
    undo_in(&neovim).has("Restored");
    assert_eq!((world.sh("git status --short").as_str(), &owner(&world)["unapplied"]), ("", &json!(true)));
}

#[test]
fn the_agent_rebases_onto_committed_and_uncommitted_changes() {
    let work = "echo x > new; git add new; git commit -qm 'Add new'; sed -i s/1/one/ a b";
    let resolve = "grep -c '^<<<<<<< user' a; cat c notes; sed -i '/^<<<<<<< /,/^>>>>>>> /c both' a";
    let model = Model::plays([bash(work), say("done"), bash(resolve)]);
    let world = repository(World::auto(&model), "");
    let id = run_apart(&world, "Spell it out");
    world.sh("sed -i s/1/uno/ a; echo committed > c; git add .; git commit -qm mine; sed -i s/9/dirty/ b; echo private > notes");
    let neovim = Neovim::start(&world);
    bring_home(&neovim, &id, &["with 2 commits, and remove", "rebase"]);
    model.request(2).last().has("conflict markers in a,");
    model.request(3).last().has("1\n").has("committed").has("private");
    world.row(&id, "done");
    assert_eq!(flat(&world, "a"), "uno 2 3 4 5 6 7 8 9 ");

    bring_home(&neovim, &id, &["with 2 commits, and remove"]);
    until_removed(&world, &neovim);
    assert_eq!(
        world.sh("git log --format=%s; git status --short"),
        "Spell it out\nAdd new\nmine\nfirst\n M b\n?? notes\n"
    );
    assert_eq!([flat(&world, "a"), flat(&world, "b")], ["both 2 3 4 5 6 7 8 9 ", "one 2 3 4 5 6 7 8 dirty "]);
    world.sh("git cat-file --batch-all-objects --batch").lacks("dirty").lacks("private").lacks("<<<<<<<");
}

#[test]
fn a_rebase_without_a_conflict_needs_no_model_and_a_conflict_with_uncommitted_work_is_resolved_too() {
    let model =
        Model::plays([edit("a", "1", "one"), say("done"), bash("sed -i '/^<<<<<<< /,/^>>>>>>> /c both' a")]);
    let world = repository(World::new(&model), "");
    let id = run_apart(&world, "go");
    world.sh("sed -i s/2/two/ a; git rm -q b; git commit -qam mine");
    send(&world, &id, "/apply rebase");
    assert_eq!(
        world.sh(&format!("git log --format=%s --numstat main..{0}; git rev-list {0}..main", branch(&world))),
        "go\n\n1\t1\ta\n"
    );
    assert!(model.requests().len() == 2 && !worktree(&world).join("b").exists());

    world.sh("sed -i s/1/uno/ a");
    world.rouse(&["send", &id, "/apply"]).fails(1).has("conflict in a.");
    send(&world, &id, "/apply rebase");
    send(&world, &id, "/apply");
    assert_eq!(flat(&world, "a"), "both two 3 4 5 6 7 8 9 ");
    world.rouse(&["prune", "worktrees", "--yes"]).ok();
    assert_eq!(world.sh("git for-each-ref '**/rouse/**'"), "");
}
