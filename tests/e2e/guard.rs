//! What the default approval mode must not let through. The unit tests of `permission` hold the full tables.

use crate::support::*;

#[test]
fn an_action_after_a_double_dash_asks() {
    let model = Model::plays([bash("find -- sub -delete"), bash("find sub -name '*.txt'")]);
    let world = World::new(&model);
    world.write("sub/kept.txt", "");
    world.run("go");
    model.request(1).last().has("Denied");
    model.request(2).last().has("sub/kept.txt");
    assert!(world.exists("sub/kept.txt"));
}

#[test]
fn a_listed_program_or_a_redirect_cannot_write_by_another_route() {
    let model = Model::plays([bash("git blame -- a --output=b"), bash("echo x 1<b >/dev/stdout")]);
    let world = World::new(&model);
    world
        .sh("echo kept | tee a b; git init -q; git add a; git -c user.name=a -c user.email=a@b commit -qm a");
    world.run("go");
    model.request(1).last().has("Denied");
    model.request(2).last().has("Denied");
    assert_eq!(world.read("b"), "kept\n");
}

#[test]
fn a_diff_of_directories_does_not_print_an_ignored_secret() {
    for (setup, diff) in [("true", "git diff sub ."), ("git init -q", "git diff sub ../project")] {
        let model = Model::plays([bash(diff)]);
        let world = World::new(&model);
        world.sh(&format!("mkdir sub; echo KEY=hunter2 > .env; echo .env > .gitignore; {setup}"));
        world.sh(&format!("{diff} || true")).has("hunter2");
        world.run("go");
        model.request(1).last().has("Denied").lacks("hunter2");
    }
}

#[test]
fn always_for_one_subcommand_does_not_cover_its_siblings() {
    let model =
        Model::plays([bash("gh pr checks 1"), say("first"), bash("gh pr checks 2"), bash("gh pr merge 2")]);
    let world = World::new(&model);
    world.write("../bin/gh", "#!/bin/sh\necho \"$*\" >> calls\n");
    world.sh("chmod +x ../bin/gh");
    let mut terminal = Terminal::start(&world, &["run", "go"]);
    terminal.shows("`gh pr checks`");
    terminal.keys("a\r");
    assert_eq!(terminal.exit_code(), 0);

    world.run("again");
    assert_eq!(world.read("calls"), "pr checks 1\npr checks 2\n");
}

#[test]
fn only_a_real_repository_makes_a_parent_directory_the_project() {
    for (setup, is_free) in [("mkdir .git", false), ("git init -q", true)] {
        let model = Model::plays([call("write", json!({ "path": "../beside", "content": "x" }))]);
        let mut world = World::new(&model);
        world.sh(&format!("mkdir sub; {setup}"));
        world.project.push("sub");
        world.run("go");
        assert_eq!(world.exists("../beside"), is_free, "{setup}");
    }
}
