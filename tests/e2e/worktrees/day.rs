//! A day with five agents in two projects, from the first task to all of their work being home.

use super::*;
use crate::board::{press, until_board};

#[test]
fn five_agents_in_two_projects_are_answered_steered_and_brought_home_across_a_restart() {
    let summary = Gate::default();
    let question = call("ask_user", json!({ "question": "Which one?", "options": ["MIT", "GPL"] }));
    let model = Model::casts([
        ("Spell", vec![edit("a", "1", "one"), say("spelled")]),
        ("Translate", vec![edit("a", "1", "uno"), edit("b", "1", "uno"), say("translated")]),
        ("Pick", vec![question, write("LICENSE", "MIT\n"), say("picked")]),
        ("Restyle", vec![bash(held("build")), write("style.css", "green\n"), say("restyled")]),
        ("Summarise", vec![say("It has").pause(&summary, " one page.")]),
    ]);
    let world = repository(World::new(&model), "git clone -q . ../site");
    world.gates(&["build"]);

    let neovim = Neovim::start(&world);
    neovim.command("edit a | AgentNew ++worktree Spell the numbers");
    neovim.shows("spelled");
    neovim.choose(&["Translate the numbers"]);
    press(&neovim, "spell-numbers", "C");
    world.row("translate-numbers", "done");
    neovim.choose(&["Pick a licence"]);
    neovim.keys("c");
    world.row("pick-licence", "asking");
    let mut run = world.program(ROUSE);
    run.args(["run", "--worktree", "--detach", "Restyle the pages"]).current_dir(world.root.join("site"));
    world.launch(&mut run).finish().ok();
    world.row("await-gate", "running");
    neovim.choose(&["Summarise the site"]);
    press(&neovim, "restyle-pages", "c");
    model.request_of("Summarise", 0);
    neovim.quit("qa");

    summary.open();
    world.row("summarise-site", "done");
    let neovim = Neovim::start(&world);
    neovim.command("edit a | AgentBoard");
    until_board(
        &neovim,
        &[
            "project 3 agents",
            "? pick-licence asking asks: Which one? main",
            "•±✓ translate-numbers done Translate the numbers rouse/translate",
            "±✓ spell-numbers done Spell the numbers rouse/spell",
            "site 2 agents",
            "• ✓ summarise-site done Summarise the site main",
            "● restyle-pages working bash await-gate build rouse/restyle",
        ],
    );
    assert_eq!(world.sh("git status --short; git -C ../site status --short"), "");

    neovim.choose(&["MIT"]);
    press(&neovim, "pick-licence", "gy");
    model.request_of("Pick", 1).last().has("The user answered: MIT");
    world.row("pick-licence", "done");
    press(&neovim, "summarise-site", "K");
    neovim.shows("It has one page.");
    neovim.keys("q");
    neovim.until("vim.bo.filetype == 'rouse-board'");

    press(&neovim, "restyle-pages", "a");
    neovim.shows("── working");
    neovim.keys("make it green<CR>");
    model.request_of("Restyle", 1).told().has("make it green");
    neovim.shows("restyled");
    world.release("build");
    neovim.shows("── done");
    neovim.keys(r"<C-\><C-\>");
    neovim.until("vim.bo.filetype == 'rouse-board'");

    let bring_home_from_board = |name: &str, choices: &[&str]| {
        neovim.lua("_G.notes = {}");
        neovim.choose(choices);
        press(&neovim, name, "gd");
        neovim.until("vim.fn.maparg('ga', 'n') ~= ''");
        neovim.keys("ga");
    };
    let until_back = || {
        until_shown("deleted the worktree", || neovim.notes());
        neovim.command("silent! tabonly 1");
    };
    bring_home_from_board("spell-numbers", &[REMOVE]);
    until_back();
    bring_home_from_board("translate-numbers", &[REMOVE, "three-way"]);
    neovim.shows("<<<<<<< yours");
    neovim.keys("d3oggccone, uno<Esc>:wq<CR>");
    until_back();
    assert_eq!(world.row("translate-numbers", "done")["unread"], false);
    bring_home_from_board("restyle-pages", &["with 1 commit, and remove"]);
    until_back();

    assert_eq!([flat(&world, "a"), flat(&world, "b")], ["one, uno 2 3 4 5 6 7 8 9 ", "uno 2 3 4 5 6 7 8 9 "]);
    assert_eq!(world.sh("git status --short"), " M a\n M b\n?? LICENSE\n");
    let site = "cd ../site; git status --short; git log --format=%s; cat style.css";
    assert_eq!(world.sh(site), "Restyle the pages\nfirst\ngreen\n");
    assert_eq!(world.sh("ls -A ../home/.local/state/rouse/worktrees"), "");
    for name in ["pick-licence", "spell-numbers", "translate-numbers", "restyle-pages", "summarise-site"] {
        press(&neovim, name, "x");
    }
    until_board(&neovim, &["No agents."]);
    world.rouse(&["ls"]).err.has("Nothing is live or unread");
}
