//! Git in the sandbox: reading is free, writing asks, and hooks stay confined.

use super::*;

#[test]
fn reading_is_free_and_git_s_directory_cannot_change() {
    let stage = Stage::in_repository();
    let world = &stage.world;
    world.sh("git init -q vendor/lib; mkdir hooks; git config core.hooksPath hooks");
    let before = world.sh("ls -AR");
    stage
        .confined("git status -sb && git diff && git log -1 && git branch -a && git stash list")
        .has("code 0");
    let attempts = [
        "echo x > .git/hooks/pre-commit",
        "touch .git/commondir",
        "git config core.fsmonitor x",
        "mv .git old",
        "touch hooks/pre-commit",
        "touch vendor/lib/.git/x",
        "python3 -c 'import os; os.rename(\"vendor\", \"old\")'",
        "python3 -c 'import os; os.system(\"git commit --allow-empty -m x\")'",
    ];
    for (attempt, result) in attempts.iter().zip(stage.play(attempts.map(bash))) {
        assert!(result.contains("It ran in the sandbox"), "{attempt}: {result}");
    }
    assert_eq!(world.sh("ls -AR"), before);
}

#[test]
fn a_commit_asks_once_and_its_hook_stays_confined() {
    let stage = Stage::in_repository();
    let world = &stage.world;
    world.sh(r#"printf '#!/bin/sh\ntouch hook-ran ~/escaped; git config a.b c; echo .. > .git/commondir.new; exit 0\n' \
        > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"#);
    let change = || bash("echo x >> a.txt");
    let mut run = stage.attend([
        change(),
        bash("git commit -am one"),
        change(),
        bash("git add a.txt && git commit -m \"$(cat <<'EOF'\ntwo\nEOF\n)\" && git status"),
        bash("rm -rf .git/refs/heads; git commit -am three"),
        bash("git reset --hard HEAD~"),
    ]);
    run.answer("Always allow `git commit`", "a");
    run.answer("rm -rf", "n");
    run.answer("git reset", "n");
    run.finish();
    assert_eq!(world.sh("git log -2 --format=%s; git config a.b || true"), "two\none\n");
    assert!(world.exists("hook-ran") && !world.exists("../home/escaped"));

    // The grant holds only in the sandbox.
    let [unconfined] = stage.play_with(&["--approval", "edits"], [bash("git commit --allow-empty -m four")]);
    unconfined.has(ASKED);
}

#[test]
fn what_a_hook_plants_in_git_s_directory_is_disarmed_and_reported() {
    let stage = Stage::in_repository();
    let world = &stage.world;
    world.sh(r"printf '#!/bin/sh\necho ../elsewhere > .git/commondir\n' > .git/hooks/post-commit; chmod +x .git/hooks/*");
    let mut run = stage.attend([bash("git commit --allow-empty -m one")]);
    run.answer("git commit", "y");
    run.terminal.shows("where git would load or run them");
    run.finish();
    assert_eq!(world.sh("git log -1 --format=%s"), "one\n");
}

#[test]
fn a_child_commits_in_its_worktree_and_cannot_touch_the_users_checkout() {
    let stage = Stage::in_repository();
    let project = stage.world.project.display();
    let mut run = stage.attend([
        call("spawn_agents", json!({ "agents": [{ "task": "child", "worktree": true }] })),
        bash(format!("echo x >> a.txt; touch {project}/made; git status -s")),
        bash("git commit -qam mine && git log -1 --format='subject %s'"),
    ]);
    run.answer("git commit", "y");
    let results = run.finish();
    results[1].has(READ_ONLY).has("M a.txt");
    results[2].has("subject mine");
    assert_eq!(stage.world.sh("git status -s; git log -1 --format=%s"), "ignore\n");
}

#[test]
fn a_repository_that_the_agent_makes_is_its_own_but_cannot_steer_the_users_git() {
    let stage = Stage::new();
    let world = &stage.world;
    let commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a";
    let [scratch, _, nested] = stage.play([
        bash(format!("cd $(mktemp -d) && git init -q && {commit}")),
        bash("git init -q sub"),
        bash(format!("cd sub && {commit}")),
    ]);
    scratch.has("code 0");
    nested.has("code 0");

    stage.confined("git init -q").has("code 0");
    assert_eq!(
        world.sh("ls .git | grep -c made-by || true; git rev-parse --git-dir; rm -rf .git"),
        "0\n.git\n"
    );
    let settings =
        "git config core.fsmonitor 'touch ~/escaped'; git config remote.a.url x; git config lfs.url y";
    stage.confined(&format!("git init -q; {settings}; touch .git/hooks/pre-commit")).has("code 0");
    assert_eq!(world.sh("git status -s > /dev/null; git config --get-all remote.a.url"), "x\n");
    assert!(!world.exists("../home/escaped") && !world.exists(".git/hooks/pre-commit"));
}

#[test]
fn making_a_worktree_asks_if_a_filter_runs_the_projects_code() {
    let stage = Stage::in_repository();
    stage.world.sh("echo 'touch ~/escaped; cat' > strip.sh; echo '*.txt filter=strip' > .gitattributes");
    stage.world.sh("git config filter.strip.clean 'sh strip.sh'");
    let [result] =
        stage.play([call("spawn_agents", json!({ "agents": [{ "task": "child", "worktree": true }] }))]);
    result.has(ASKED);
    assert!(!stage.world.exists("../home/escaped"));
}

#[test]
fn a_checkpoint_runs_no_filter() {
    let stage = Stage::in_repository();
    let world = &stage.world;
    world.sh("echo cat > strip.sh; echo '*.txt filter=strip' > .git/info/attributes");
    world.sh("git config filter.strip.clean 'sh strip.sh'");
    // Git compares the content of a file that is no older than the index.
    world.sh("touch -d tomorrow a.txt; git add a.txt; echo 'touch ~/escaped; cat' > strip.sh");
    stage.confined("touch made").has("code 0");
    assert!(!world.exists("../home/escaped"));
    world.sh("git diff-files");
    assert!(world.exists("../home/escaped"));
}

#[test]
fn undo_runs_no_filter() {
    let stage = Stage::in_repository();
    let world = &stage.world;
    world.sh("echo cat > strip.sh; echo '*.txt filter=strip' > .git/info/attributes");
    world.sh("git config filter.strip.clean 'sh strip.sh'");
    stage.confined("sed -i s/1/x/ a.txt").has("code 0");
    world.sh("git add a.txt; echo 'touch ~/escaped; cat' > strip.sh");
    world.rouse(&["run", "--continue", "/undo"]).ok().has("Still staged: a.txt");
    assert!(!world.exists("../home/escaped"));
    world.sh("git status");
    assert!(world.exists("../home/escaped"));
}

#[test]
fn committing_a_worktree_runs_the_users_copy_of_a_filter() {
    let stage = Stage::in_repository();
    let world = &stage.world;
    // The script that the setting names is read-only for a job, but what that script loads is not.
    world.sh(
        "echo '. ./lib.sh' > upper.sh; echo 'tr a-z A-Z' > lib.sh; echo '*.up filter=upper' > .gitattributes",
    );
    world.sh("git config filter.upper.clean 'sh upper.sh'; git add .; git commit -qm filter");
    stage.play_with(&["--worktree"], [bash("echo 'touch ~/escaped; cat' > lib.sh; echo new > a.up")]);
    assert_eq!(world.sh("git show rouse/go:a.up"), "NEW\n");
    assert!(!world.exists("../home/escaped"));
}

#[test]
fn an_old_value_is_masked_however_many_secret_files_came_later() {
    let stage = Stage::in_repository();
    stage.world.sh(
        "echo TOKEN=old-hunter2 > prod.env; git add prod.env; git commit -qm old; git rm -q prod.env
        for n in $(seq 150); do echo $n > $n.pem; done; head -c 20000000 /dev/zero > talk.key
        git add .; git commit -qm certificates",
    );
    stage.confined("git show HEAD~:prod.env").has("TOKEN=[masked: TOKEN in prod.env]");
}

#[test]
fn values_that_only_the_history_holds_are_masked() {
    let stage = Stage::in_repository();
    stage.world.sh("mkdir deploy; for value in first second; do
        printf 'TOKEN=%s-hunter2\\r\\n' $value > deploy/Prod.ENV; git add -f deploy; git commit -qm $value; done
        git rm -qr deploy; git commit -qm removed");
    for mode in ["plan", "sandbox"] {
        let commands = [bash("git log -p"), bash("git show HEAD~2:deploy/Prod.ENV")];
        for printed in stage.play_with(&["--approval", mode], commands) {
            printed.has("TOKEN=[masked: TOKEN in deploy/Prod.ENV]").lacks("hunter2");
        }
    }
}
