//! `rouse extension add`, `list`, `update` and `remove`.

use super::command;
use crate::support::*;

const INSTALLED: &str = "../home/.config/rouse/packages/tools";

/// Commits a version of the package `../tools` whose `/word` answers with `word`, and returns the commit.
fn publish(world: &World, word: &str) -> String {
    let marks = format!("io.open({:?}, 'w')", world.project.join("ran"));
    world.write("../tools/extensions/word.lua", command("word", &format!("return '{word}'")) + &marks);
    world.write("../tools/skills/release/SKILL.md", "---\ndescription: Cuts a release\n---\nBody");
    world.write("../tools/prompts/standup.md", "What did I do?");
    world.write("../tools/agents/scout.md", "---\ndescription: Finds things\n---\nLook.");
    let commit = format!("git -c user.name=a -c user.email=a@example.com commit -qm 'Say {word}'");
    world
        .sh(&format!(
            "cd ../tools; git init -q; git add -A; {commit}; git tag {word}; git rev-parse --short=12 HEAD"
        ))
        .trim()
        .into()
}

fn extension(world: &World, arguments: &str) -> Ran {
    world.rouse(&[vec!["extension"], arguments.split(' ').collect()].concat())
}

#[test]
fn adding_says_what_it_brings_and_runs_none_of_it_before_the_user_agrees() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let commit = publish(&world, "one");
    let id = world.detach("go");
    let refused = extension(&world, "add ../tools");
    let brings = "  extensions: word\n  skills: release\n  prompts: standup\n  presets: scout";
    refused.out.has(&format!("tools at {commit}")).has(brings).has("runs with all your rights");
    refused.fails(1).has("add --yes");
    assert!(!world.exists("ran") && world.sh("ls -A ~/.config/rouse/packages").is_empty());

    let mut terminal = Terminal::start(&world, &["extension", "add", "../tools"]);
    terminal.shows("Install it?");
    terminal.keys("y\r");
    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(world.rouse(&["send", &id, "/word"]).ok(), "one");
    world.run("/standup");
    model.request_of("What did I do?", 0).system.has("Cuts a release").has("Finds things");
    extension(&world, "list").ok().has(&commit).has(brings);

    world.extension("word", &command("word", "return 'mine'"));
    assert_eq!(extension(&world, "call word").ok(), "mine");
    extension(&world, "list").ok().has("word (only one loads, and there is ");
    extension(&world, "remove tools").ok();
    world.rouse(&["send", &id, "/help"]).ok().lacks("/standup");
}

#[test]
fn a_package_stays_at_its_commit_until_it_is_updated() {
    let world = World::bare();
    publish(&world, "one");
    extension(&world, &format!("add --yes file://{}/tools/.git", world.root.display())).ok();
    publish(&world, "two");
    let word = || extension(&world, "call word").ok();
    extension(&world, "update").fails(1);
    assert_eq!(word(), "one");
    extension(&world, "update --yes").ok().has("Say two").lacks("Say one");
    assert_eq!(word(), "two");

    extension(&world, "update tools --yes --rev one").ok();
    extension(&world, "update").ok().has("tools is up to date");
    assert_eq!(word(), "one");
    extension(&world, "update tools --yes --rev HEAD").ok();
    assert_eq!(word(), "two");
}

#[test]
fn mistakes_and_the_users_own_changes_lose_nothing() {
    let world = World::bare();
    publish(&world, "one");
    world.sh("git init -q ../plain; git -C ../plain -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a");
    extension(&world, "add --yes ../absent").fails(1).has("cannot clone ../absent");
    extension(&world, "add --yes ../plain").fails(1).has("nothing in extensions/");
    extension(&world, "add --yes ../tools --rev nine").fails(1).has("has no commit `nine`");
    extension(&world, "add --yes ../tools").ok();
    extension(&world, "add --yes ../tools").fails(1).has("there is a package tools already");
    extension(&world, "remove ..").fails(1).has("there is no package `..`");

    publish(&world, "two");
    world.write(format!("{INSTALLED}/prompts/mine.md"), "Mine.");
    let commit = "git add -A; git -c user.name=a -c user.email=a@example.com commit -qm mine";
    for change in ["true", commit, "git tag mine"] {
        world.sh(&format!("cd {INSTALLED}; {change}"));
        extension(&world, "update --yes").fails(1).has("has changes of yours");
        extension(&world, "remove tools").fails(1).has("has changes of yours");
    }
    world.write("../home/.config/rouse/packages/copied/init.lua", command("copied", "return 'here'"));
    extension(&world, "remove copied").fails(1).has("yours to manage");
    assert_eq!(extension(&world, "call copied").ok(), "here");
    assert_eq!(world.sh("ls -A ~/.config/rouse/packages"), "copied\ntools\n");
}

#[test]
fn files_that_git_passes_over_outlast_an_update_and_hold_up_a_removal() {
    let world = World::bare();
    world.write("../tools/.gitignore", "*.key\ncache/\n");
    publish(&world, "one");
    extension(&world, "add --yes ../tools").ok();
    let own = ["api.key", "cache/seen"].map(|file| world.write(format!("{INSTALLED}/{file}"), "mine"));
    let are_kept = || own.iter().all(|file| world.read(file) == "mine");
    publish(&world, "two");
    extension(&world, "update --yes").ok();
    extension(&world, "remove tools").fails(1).has("git ignores, such as api.key, cache/,");
    assert!(are_kept());

    world.sh("cd ../tools; echo theirs > api.key; git add -f api.key");
    publish(&world, "three");
    extension(&world, "update --yes").fails(1).has("cannot update").has("api.key");
    assert!(are_kept() && extension(&world, "call word").ok() == "two");

    world.sh(&format!(
        "cd {INSTALLED}; rm -r api.key cache
        git update-index --skip-worktree prompts/standup.md; echo mine > prompts/standup.md"
    ));
    extension(&world, "update --yes").ok();
    extension(&world, "remove tools").fails(1).has("such as prompts/standup.md");
    assert_eq!(world.read(format!("{INSTALLED}/prompts/standup.md")), "mine\n");
    world.sh(&format!("cd {INSTALLED}; git update-index --no-skip-worktree prompts/*; git checkout -q ."));
    extension(&world, "remove tools").ok();
}

#[test]
fn an_agents_job_adds_and_calls_nothing() {
    let model = Model::new(|request| match request.turn() {
        0 => {
            bash(format!("unset ROUSE_AGENT ROUSE_JOB ROUSE_SANDBOX; {ROUSE} extension {}", request.first()))
        }
        _ => say(request.last()),
    });
    let world = World::new(&model);
    publish(&world, "one");
    for line in ["add --yes ../tools", "call --extension ../tools/extensions/word.lua word"] {
        world
            .rouse(&["run", "--approval", "auto", line])
            .ok()
            .has("an agent's job can only list the packages");
    }
    world.run("add --yes ../tools").has("code 1");
    assert!(!world.exists(INSTALLED) && !world.exists("ran"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_confined_job_adds_no_extension_through_a_link_into_its_project() {
    let model = Model::plays([bash("touch mine/new.lua linked/init.lua other/new.lua")]);
    let world = World::new(&model);
    world.sh("mkdir mine linked other; cd ~/.config/rouse; mkdir packages
        ln -s \"$OLDPWD/mine\" extensions; ln -s \"$OLDPWD/linked\" packages/linked");
    world.run("go");
    let made = ["mine/new.lua", "linked/init.lua", "other/new.lua"].map(|file| world.exists(file));
    assert_eq!(made, [false, false, true]);
}
