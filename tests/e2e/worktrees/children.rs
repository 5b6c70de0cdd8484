//! Children that edit in worktrees of their own.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn start(world: World, setup: &str) -> (World, Neovim) {
    world.write("a", LINES);
    world.sh(setup);
    let neovim = Neovim::start(&world);
    (world, neovim)
}

fn spawn() -> Reply {
    call("spawn_agents", json!({ "agents": [{ "task": "child", "name": "kid", "worktree": true }] }))
}

fn apply() -> Reply {
    call("apply", json!({ "id": "kid" }))
}

/// A parent that starts one child in a worktree, and then does nothing more.
fn delegates(child: impl Into<Vec<Reply>>) -> Model {
    Model::casts([("lead", vec![spawn()]), ("child", child.into())])
}

/// A parent that starts one child in a worktree, and applies its changes.
fn applies(child: impl Into<Vec<Reply>>) -> Model {
    Model::casts([("lead", vec![spawn(), apply()]), ("child", child.into())])
}

const SUBMODULE: &str = "git init -qb main ../lib; (cd ../lib; seq 9 > x; git add x; git commit -qm lib)
    git submodule -q add ../lib module; git commit -qm module";

/// What the parent was told after its reply with this number.
fn told(model: &Model, reply: usize) -> String {
    model.request_of("lead", reply).last().to_owned()
}

fn review(neovim: &Neovim, choices: &[&str]) {
    bring_home(neovim, "kid", choices);
}

#[test]
fn children_edit_in_worktrees_of_the_present_files() {
    let spec = |name: &str| json!({ "task": name, "name": name, "worktree": true });
    let script =
        call("write", json!({ "path": "run", "content": "x" })).and("read", json!({ "path": "untracked" }));
    let model = Model::casts([
        (
            "lead",
            vec![call("spawn_agents", json!({ "agents": [spec("top"), spec("bottom"), spec("idle")] }))],
        ),
        ("top", vec![edit("a", "1", "one"), script, bash("chmod +x run")]),
        ("bottom", vec![edit("a", "9", "nine")]),
    ]);
    let setup = "git init -q; git add a; git -c user.name=T -c user.email=t@example.com commit -qm a; sed -i s/5/dirty/ a; echo here > untracked";
    let (world, neovim) = start(World::new(&model).granting(&["chmod"]), setup);
    let status = world.sh("git status --short");
    say_to(&neovim, "lead");
    let branch = "rouse/top";
    let answers = model.request_of("lead", 1);
    answers
        .last()
        .has(&format!("on the branch {branch}"))
        .has("2 files changed")
        .has("its worktree was removed");
    assert_eq!(model.request_of("top", 2).results()[1], "here\n");
    let worktrees = || world.sh("git worktree list").lines().count() - 1;
    assert_eq!((world.sh("git status --short"), worktrees()), (status, 2));

    bring_home(&neovim, "top", &[REMOVE]);
    until_shown("deleted the worktree", || neovim.notes());
    bring_home(&neovim, "bottom", &[KEEP]);
    until_shown("applied 1 file", || neovim.notes());
    neovim.command("AgentReview");
    lists(&neovim, "M a  +2 -2\nA run  +1 -0");
    assert_eq!((flat(&world, "a").as_str(), worktrees()), ("one 2 3 4 dirty 6 7 8 nine ", 1));
    assert_ne!(world.project.join("run").metadata().unwrap().permissions().mode() & 0o100, 0);
    world.sh("git branch").lacks(branch);
}

#[test]
fn a_worktree_is_all_that_its_child_may_change_and_needs_a_repository() {
    let spawn = || call("spawn_agents", json!({ "agents": [{ "task": "child", "worktree": true }] }));
    let model = Model::new(move |request| match (request.first().contains("child"), request.turn()) {
        (false, 0) => spawn(),
        (true, 0) => {
            let project = request.system.split("worktree of ").nth(1).unwrap().split(',').next().unwrap();
            call("write", json!({ "path": "in", "content": "x" }))
                .and("write", json!({ "path": format!("{project}/out"), "content": "x" }))
        }
        _ => say("done"),
    });
    let world = World::new(&model);
    world.run("lead");
    model.request(1).last().has("needs a git repository");
    world.sh("git init -q");
    world.run("lead");
    let results = model.request_of("child", 1);
    results.results()[0].has("Wrote");
    results.results()[1].has("Denied");
}

#[test]
fn an_ignored_file_that_the_child_wrote_is_applied_and_never_committed() {
    let model = delegates([write("out/report.md", "found\n")]);
    let world = repository(World::new(&model), "git init -q nested");
    world.run("lead");
    told(&model, 1).has("out/report.md | 1 +").has("not committed: out/report.md");
    assert_eq!(world.sh("git rev-list --all --count"), "1\n");

    let neovim = Neovim::start(&world);
    review(&neovim, &[REMOVE]);
    until_removed(&world, &neovim);
    assert_eq!(world.read("out/report.md"), "found\n");
}

#[test]
fn what_cannot_be_applied_is_named_and_goes_only_once_it_is_agreed_to() {
    let script =
        "mkdir -p out/deep; touch out/1 out/deep/2; echo KEY=1 > .env; truncate -s 33M big; mkfifo pipe
        git init -q lib; touch lib/x; touch $'\\xff'; sed -i s/1/one/ a";
    let model = delegates([bash(script)]);
    let world = repository(World::auto(&model), "");
    world.run("lead");
    assert_eq!(world.sh(&format!("git diff --name-only main {}", branch(&world))), "a\n");

    let neovim = Neovim::start(&world);
    review(&neovim, &[REMOVE, "Keep"]);
    neovim.notes().has("not applied: .env (may hold secrets), big (over 32 MiB)");
    let menus = neovim.menus();
    menus
        .has("out/ (2 files)")
        .has(".env")
        .has("big")
        .has("pipe")
        .has("lib/")
        .has("not UTF-8")
        .lacks("    commit");
    assert!(world.read("a").starts_with("one") && !world.exists(".env") && worktree(&world).exists());

    review(&neovim, &["Delete its", "and lose"]);
    until_removed(&world, &neovim);
}

#[test]
fn a_removal_is_refused_if_the_worktree_has_gained_something_since_the_question() {
    let model = delegates([bash("mkdir out; touch out/1")]);
    let world = repository(World::auto(&model), "");
    world.run("lead");
    told(&model, 1).has("no changes to apply").has("out/ (1 file)");

    let neovim = Neovim::start(&world);
    neovim.lua(
        "local select = vim.ui.select
        vim.ui.select = function(items, options, choose)
          select(items, options, function(...) _G.answer = items[1]:find('Keep') and vim.F.pack_len(choose, ...) or choose(...) end)
        end",
    );
    review(&neovim, &["Delete its", "and lose"]);
    neovim.until("answer ~= nil");
    world.write(worktree(&world).join("out/1"), "the user's notes");
    neovim.lua("answer[1](answer[2], answer[3])");
    until_shown("kept, because it also holds out/", || neovim.notes());
    assert!(worktree(&world).join("out/1").exists());
}

#[test]
fn changes_that_were_applied_and_taken_back_count_as_lost_again() {
    let model = applies([edit("a", "1", "one"), bash("rm b")]);
    let world = repository(World::auto(&model), "");
    world.run("lead");
    world.sh("git checkout -q .");
    let neovim = Neovim::start(&world);
    review(&neovim, &["Delete its", "Keep"]);
    neovim.menus().has("    a\n    the deletion of b");
    review(&neovim, &[REMOVE]);
    until_removed(&world, &neovim);
    assert!(world.read("a").starts_with("one") && !world.exists("b"));
}

#[test]
fn edits_in_a_submodule_are_applied_and_its_commits_are_named() {
    let script = "git submodule -q update --init; cd module; echo new > y; git add y; git commit -qm inside";
    let model = delegates([edit("a", "1", "one"), edit("module/x", "1", "one"), bash(script)]);
    let world = repository(World::auto(&model), &format!("{SUBMODULE}; sed -i s/9/mine/ module/x"));
    world.run("lead");
    let neovim = Neovim::start(&world);
    review(&neovim, &[REMOVE, "Keep"]);
    neovim.menus().has("in module: inside").lacks("module/x");
    assert_eq!([flat(&world, "module/x"), flat(&world, "module/y")], ["one 2 3 4 5 6 7 8 mine ", "new "]);
    review(&neovim, &["Delete its", "and lose"]);
    until_removed(&world, &neovim);
}

#[test]
fn a_submodule_that_only_the_child_checked_out_keeps_the_worktree() {
    let model = delegates([bash("git submodule -q update --init; echo more >> module/x")]);
    let world = repository(World::auto(&model), &format!("{SUBMODULE}; git submodule -q deinit module"));
    world.run("lead");
    told(&model, 1).has("Kept only in its worktree").has("module/");
    world.read(worktree(&world).join("module/x")).has("more");
}

#[test]
fn a_childs_commits_stay_reachable_wherever_it_ends() {
    let commit = "sed -i s/1/one/ a; git commit -qam mine";
    for script in [
        format!("{commit}; git checkout -q HEAD~"),
        format!("{commit}; git reset -q --hard HEAD~"),
        format!("git checkout -q --detach; {commit}; git checkout -q -"),
        format!("{commit}; git checkout -q HEAD~; echo 10 >> b"),
    ] {
        let model = delegates([bash(&script)]);
        let world = repository(World::auto(&model), "");
        world.run("lead");
        world.sh("git log --format=%s --glob='refs/*'").has("mine");
        let neovim = Neovim::start(&world);
        review(&neovim, &["Delete its", "Keep"]);
        neovim.menus().has(": mine");
        assert_eq!(world.read("a"), LINES);
    }
}

#[test]
fn a_stash_keeps_the_worktree_but_the_users_own_does_not() {
    let model = delegates([bash("echo 10 >> a; git stash push -qm parked")]);
    let world = repository(World::auto(&model), "echo 0 >> b; git stash push -qm users");
    world.run("lead");
    told(&model, 1).has("Kept only in its worktree").has("parked").lacks("users");
}

#[test]
fn the_users_stashes_are_put_back_if_the_child_takes_them() {
    for script in ["git stash; git stash pop", "git stash clear"] {
        let model = delegates([bash(script)]);
        let setup = "for name in older newer; do echo $name >> b; git stash push -qm $name; done";
        let world = repository(World::auto(&model), setup);
        let stashes = || world.sh("git stash list --format='%H %gs'");
        let before = stashes();
        world.run("lead");
        model.request_of("child", 1).last().has("is not yours");
        assert_eq!(stashes(), before, "{script}");
    }
}

#[test]
fn what_the_childs_git_commands_do_to_the_users_work_is_not_applied() {
    let setup = "git checkout -qb feature; echo f > f; sed -i s/9/nine/ a; git add .; git commit -qm feature
        sed -i s/5/mine/ b; echo notes > notes.md";
    for script in [
        "git checkout -qb fix main",
        "git checkout -qfb fix main; git clean -qfdx",
        "git reset -q --hard HEAD~; git clean -qfdx",
        "git stash -q --all",
        "git restore .; git clean -qfdx",
    ] {
        let model =
            applies([bash(format!("{script}; sed -i s/1/one/ a; sed -i s/4/four/ b; sed -i s/four/4/ b"))]);
        let world = repository(World::auto(&model), setup);
        world.run("lead");
        told(&model, 1).has("1 file changed, 1 insertion(+), 1 deletion(-)");
        let files = ["a", "b", "f", "notes.md"].map(|path| flat(&world, path));
        assert_eq!(files, ["one 2 3 4 5 6 7 8 nine ", "1 2 3 4 mine 6 7 8 9 ", "f ", "notes "], "{script}");
        assert_eq!(
            world.sh(&format!("git diff --numstat {0}~ {0}", branch(&world))),
            "1\t1\ta\n",
            "{script}"
        );
    }
}

#[test]
fn an_edit_after_a_reset_leaves_the_users_line_in_the_same_file() {
    let model = applies([bash("git reset -q --hard; sed -i s/1/one/ b")]);
    let world = repository(World::auto(&model), "sed -i s/5/mine/ b");
    world.run("lead");
    assert_eq!(flat(&world, "b"), "one 2 3 4 mine 6 7 8 9 ");
}

#[test]
fn the_branch_holds_only_the_childs_own_changes() {
    let script =
        "sed -i s/1/one/ a; sed -i s/mine/ours/ b; echo more >> notes.md; mv draft moved; echo x > new";
    let model = applies([bash(script)]);
    let setup = "sed -i s/5/mine/ a b; echo notes > notes.md; echo private > draft";
    let world = repository(World::auto(&model), setup);
    world.run("lead");
    told(&model, 1).has("not committed: b, draft, moved, notes.md");
    world.sh("git log --all -p").has("+one").has("+x").lacks("mine").lacks("notes").lacks("private");
    let files = ["a", "b", "notes.md", "moved"].map(|path| flat(&world, path));
    assert_eq!(files, ["one 2 3 4 mine 6 7 8 9 ", "1 2 3 4 ours 6 7 8 9 ", "notes more ", "private "]);
    assert!(!world.exists("draft"));
}

#[test]
fn a_childs_own_commit_leaves_out_the_users_untracked_files() {
    let model = applies([bash("echo x > new; touch y.swp; git add --all; git commit -qm all")]);
    let setup = "echo notes > 'my [1] notes'; mkdir -p data ~/.config/git; touch data/1; echo '*.swp' > ~/.config/git/ignore";
    let world = repository(World::auto(&model), setup);
    world.run("lead");
    assert_eq!(
        world.sh(&format!("git log --format=%s --name-only main..{}", branch(&world))),
        "all\n\nnew\n"
    );
    assert_eq!(world.read("new"), "x\n");
}

#[test]
fn a_childs_own_commits_and_stashes_leave_out_the_users_uncommitted_lines() {
    let script =
        "sed -i s/1/one/ a b; git commit -qam all; echo 10 >> a; git stash -q; git stash pop -q; git add -A";
    let again = call("send", json!({ "id": "kid", "text": "again" })).and("wait", json!({ "ids": ["kid"] }));
    let child = vec![bash(script), say("done"), bash("echo 11 >> a; git commit -qam more")];
    let model = Model::casts([("lead", vec![spawn(), again, apply()]), ("child", child)]);
    let world =
        repository(World::auto(&model), "touch c; git add c; git commit -qm c; rm c; sed -i s/5/mine/ b");
    world.run("lead");
    world.sh("git cat-file --batch-all-objects --batch").lacks("mine");
    assert_eq!(world.sh("git diff --numstat main rouse/kid"), "3\t1\ta\n1\t1\tb\n");
    assert_eq!(flat(&world, "b"), "one 2 3 4 mine 6 7 8 9 ");
}

#[test]
fn secrets_are_neither_copied_nor_committed() {
    let look = bash("git log -p -1; git diff; cat .env .npmrc; true");
    let model = applies([look, edit("a", "1", "one")]);
    let setup = "echo placeholder > .npmrc; git add .; git commit -qm npm; echo hunter2 | tee .env > .npmrc";
    let world = repository(World::auto(&model), setup);
    world.run("lead");
    model.request_of("child", 1).last().lacks("hunter2");
    assert_eq!(world.read(worktree(&world).join(".npmrc")), "placeholder\n");
    let stores = "for git in .git ../home/.local/state/rouse/worktrees/*/store; do
        git --git-dir=$git cat-file --batch-all-objects --batch; done; grep -r hunter2 ../home/.local/state/rouse/worktrees || true";
    world.sh(stores).lacks("hunter2");
    assert_eq!([world.read(".env"), world.read(".npmrc")], ["hunter2\n", "hunter2\n"]);
}

#[test]
fn the_users_repository_does_not_grow_by_their_untracked_data() {
    let model = delegates([bash("wc -c data.bin small.bin")]);
    let setup = "head -c 40000000 /dev/urandom > data.bin; head -c 6000000 /dev/urandom > small.bin";
    let world = repository(World::new(&model), setup);
    world.run("lead");
    model.request_of("child", 1).last().has("46000000");
    told(&model, 1).has("its worktree was removed");
    assert!(world.sh("du -sk .git | cut -f1").trim().parse::<u32>().unwrap() < 1024);
    assert_eq!(world.sh("ls -A ../home/.local/state/rouse/worktrees"), "");
}

#[test]
fn the_starting_point_survives_the_users_gc() {
    let model = delegates([edit("a", "1", "one")]);
    let world = repository(World::new(&model), "sed -i s/5/staged/ a; git add a");
    world.run("lead");
    world.sh("sed -i s/9/later/ a; git commit -qam later; git gc -q --prune=now");
    let neovim = Neovim::start(&world);
    review(&neovim, &[REMOVE]);
    until_removed(&world, &neovim);
    assert_eq!(flat(&world, "a"), "one 2 3 4 staged 6 7 8 later ");
}

#[test]
fn the_parent_of_a_killed_child_hears_where_its_edits_are() {
    let model = delegates([edit("a", "1", "one"), monitor("slow", "sleep 600")]);
    let world = repository(World::new(&model).granting(&["sleep"]), "");
    world.detach("lead");
    world.row("kid", "waiting");
    world.rouse(&["kill", "kid"]).ok();
    told(&model, 1).has("aborted").has(&branch(&world)).has("`apply`");
    until_shown("+one", || world.sh("git log --all -p"));
}

#[test]
fn a_child_gets_the_instructions_that_its_parent_has() {
    let model = delegates([]);
    let setup = "echo CLAUDE.md >> .gitignore; echo ignored-rule > CLAUDE.md; echo outer-rule > ../AGENTS.md";
    repository(World::new(&model), setup).run("lead");
    model.request_of("child", 0).system.has("ignored-rule").has("outer-rule");
}

#[test]
fn a_parent_in_a_subfolder_applies_every_file_whatever_gits_settings_say() {
    let model = applies([edit("x", "1", "one"), edit("../a", "1", "one"), write("../src/new.txt", "new\n")]);
    let setup = "mkdir sub; seq 9 > sub/x; git add .; git commit -qm sub; git config diff.noprefix true";
    let world = repository(World::new(&model), setup);
    world
        .launch(world.program(ROUSE).args(["run", "lead"]).current_dir(world.project.join("sub")))
        .finish()
        .ok();
    told(&model, 2).has("Applied 3 files");
    assert_eq!(world.sh("git status --short"), " M a\n M sub/x\n?? src/\n");
    assert_eq!(world.read("src/new.txt"), "new\n");
}

#[test]
fn raw_bytes_are_applied_under_line_endings_and_filters() {
    let model = applies([bash("sed -i s/1/one/ a b; sed -i s/x/y/ c.up; ln -s a link; mv d.up e.up")]);
    let setup =
        "git config core.autocrlf true; rm b; git checkout -q b; echo '*.up filter=up' > .gitattributes
        git config filter.up.clean 'tr a-z A-Z'; git config filter.up.smudge cat
        echo x > c.up; echo d > d.up; git add .; git commit -qm up";
    let world = repository(World::auto(&model), setup);
    world.run("lead");
    let changed = LINES.replace('1', "one");
    assert_eq!(
        ["a", "b", "c.up"].map(|path| world.read(path)),
        [&changed, &changed.replace('\n', "\r\n"), "y\n"]
    );
    assert_eq!(world.sh("readlink link"), "a\n");
    assert_eq!(
        world.sh(&format!("git show {0}:b {0}:c.up {0}:e.up", branch(&world))),
        format!("{changed}Y\nD\n")
    );
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    let model = applies([bash("git status --short; echo x > kept/new")]);
    let setup =
        "mkdir kept far; touch kept/1 far/2; git add .; git commit -qm dirs; git sparse-checkout set kept";
    let world = repository(World::auto(&model), setup);
    world.run("lead");
    model.request_of("child", 1).last().lacks("far");
    assert_eq!(world.sh(&format!("git diff --name-only main {}", branch(&world))), "kept/new\n");
    assert!(world.exists("kept/new"));
}

#[test]
fn apply_asks_where_any_edit_would_and_is_not_for_children() {
    let model = applies([bash("mkdir .rouse; echo guarded > .rouse/config.toml; echo 10 >> a")]);
    let world = repository(World::asking(&model), "");
    world.detach("lead");
    let mut terminal =
        Terminal::start(&world, &["attach", world.row("kid", "asking")["id"].as_str().unwrap()]);
    terminal.shows("y: once");
    terminal.keys("y\r");
    world.row("kid", "done");

    let lead = world.row("project", "asking");
    let terminal = Terminal::start(&world, &["attach", lead["id"].as_str().unwrap()]);
    terminal.shows("apply .rouse/config.toml");
    terminal.shows("+guarded");
    assert_eq!(world.read("a"), LINES);
    assert!(!model.request_of("child", 0).tools().contains(&"apply"));
}

#[test]
fn a_conflict_applies_nothing_and_a_second_task_builds_on_the_first() {
    let again = call("send", json!({ "id": "kid", "text": "again" })).and("wait", json!({ "ids": ["kid"] }));
    let lead =
        vec![spawn(), edit("b", "1", "clash"), apply(), edit("b", "clash", "1"), apply(), again, apply()];
    let child =
        vec![bash("sed -i s/1/one/ a b"), say("done"), bash("sed -i s/one/uno/ a; sed -i s/one/1/ b")];
    let model = Model::casts([("lead", lead), ("child", child)]);
    let world = repository(World::auto(&model), "");
    world.run("lead");
    told(&model, 3).has("conflict in b.").has(worktree(&world).to_str().unwrap());
    told(&model, 5).has("Applied 2 files: a, b");
    assert_eq!([flat(&world, "a"), world.read("b")], ["uno 2 3 4 5 6 7 8 9 ", LINES]);
    assert_eq!(world.sh(&format!("git diff --name-only main {}", branch(&world))), "a\n");
}

#[test]
fn a_child_whose_folder_was_deleted_goes_on_from_its_branch() {
    let model = delegates([edit("a", "1", "one"), say("done"), edit("a", "9", "nine")]);
    let world = repository(World::new(&model), "");
    world.run("lead");
    std::fs::remove_dir_all(worktree(&world)).unwrap();
    world.rouse(&["send", "kid", "again"]).ok();
    model.request_of("child", 3);
    world.row("kid", "done");
    let neovim = Neovim::start(&world);
    review(&neovim, &[REMOVE]);
    until_removed(&world, &neovim);
    assert_eq!(flat(&world, "a"), "one 2 3 4 5 6 7 8 nine ");
}

/// Version 0.1.0 committed the user's files, and put that commit in the child's journal under the worktree's path.
#[test]
fn a_worktree_of_version_0_1_0_is_shown_applied_and_removed() {
    let model = delegates([]);
    let world =
        repository(World::new(&model), "sed -i s/5/mine/ a; echo notes > notes.md; echo KEY=1 > .env");
    world.run("lead");
    let (id, dir) = (owner_id(&world), worktree(&world).display().to_string());
    world.kill_host();
    let base = world.sh(&format!(
        "git worktree add -qb rouse/{id} {dir}; cp a notes.md .env {dir}; cd {dir}
        commit() {{ git add .; git -c user.email=rouse@localhost commit -qm $1; }}
        commit start; git rev-parse HEAD; sed -i s/1/one/ a; echo x > new; commit child"
    ));
    let journal = world.state().join(format!("agents/{id}.jsonl"));
    let text = world.read(&journal);
    let last: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
    let next = last["id"].as_u64().unwrap() + 1;
    let entry = json!({
        "id": next, "parent": last["id"], "at": last["at"], "type": "value", "key": dir, "value": base.trim(),
    });
    world.write(journal, format!("{text}{entry}\n"));

    let neovim = Neovim::start(&world);
    neovim.command("AgentReview kid");
    lists(&neovim, "M a  +1 -1\nA new  +1 -0");
    neovim.until("vim.wo.diff");
    review(&neovim, &["with 1 commit, and remove"]);
    until_removed(&world, &neovim);
    assert_eq!(world.sh("git log --format=%s"), "child\nfirst\n");
    world.sh("git log -p").lacks("mine").lacks("KEY");
    assert_eq!(
        ["a", "new", ".env"].map(|path| flat(&world, path)),
        ["one 2 3 4 mine 6 7 8 9 ", "x ", "KEY=1 "]
    );
}

#[test]
fn a_child_starts_from_the_users_files_in_whatever_state_git_has_them() {
    for setup in [
        "git mv b renamed; mkdir b; touch b/in $'odd\\xff' $'two\\nlines'",
        "mkdir d; touch d/x; git add .; git commit -qm d; mv d ../elsewhere; ln -s ../elsewhere d; rm b",
        "git checkout -qb other; echo x > b; git commit -qam x; git checkout -q main; echo y > b; git commit -qam y
        git merge other || true",
        "git checkout -q --detach; git config core.logAllRefUpdates false; git config core.splitIndex true",
        "rm -rf .git; git init -q --object-format=sha256 --ref-format=reftable; git add a",
    ] {
        let model = applies([edit("a", "1", "one")]);
        let world = repository(World::new(&model), setup);
        let others = || world.sh("git status --short -- ':!a'; git diff --cached");
        let before = others();
        world.run("lead");
        told(&model, 1).has("1 file changed").lacks("Kept only");
        told(&model, 2).has("Applied 1 file: a.");
        assert_eq!(others(), before, "{setup}");
    }
}

#[test]
fn modes_links_and_a_folder_in_a_files_place_are_applied() {
    let model = applies([bash(
        "chmod +x a; rm b link; mkdir b; echo x > b/in; echo file > link; rm -r d; echo y > d",
    )]);
    let world =
        repository(World::auto(&model), "ln -s a link; mkdir d; touch d/x; git add .; git commit -qm more");
    world.run("lead");
    assert_eq!(world.sh(&format!("git add --all; git diff --cached {}", branch(&world))), "");
    assert_eq!(world.sh("test -x a; cat b/in link d"), "x\nfile\ny\n");
    let neovim = Neovim::start(&world);
    review(&neovim, &["Delete its"]);
    until_removed(&world, &neovim);
}

#[test]
fn a_branch_that_the_user_has_checked_out_is_neither_moved_nor_deleted() {
    let model =
        delegates([bash("git checkout -q --detach; echo 10 >> a"), say("done"), bash("echo 10 >> b")]);
    let world = repository(World::auto(&model), "");
    world.run("lead");
    let head = world.sh(&format!("git checkout -q {}; git rev-parse HEAD", branch(&world)));
    world.rouse(&["send", "kid", "again"]).ok();
    model.request_of("child", 3);
    world.row("kid", "done");
    let neovim = Neovim::start(&world);
    review(&neovim, &[REMOVE]);
    until_shown("deleted the worktree", || neovim.notes());
    assert_eq!(world.sh("git rev-parse HEAD; git status --short"), format!("{head} M b\n"));
}
