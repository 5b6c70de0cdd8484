//! Agents that edit in worktrees of their own, and bringing their work home.

mod children;
mod conflicts;
mod day;
mod home;
mod meanwhile;
mod top_level;

use std::path::PathBuf;

use crate::support::{
    changes::{LINES, lists, say_to},
    *,
};

const REMOVE: &str = "uncommitted changes, and remove";
const KEEP: &str = "uncommitted changes, and keep";

fn write(path: &str, content: &str) -> Reply {
    call("write", json!({ "path": path, "content": content }))
}

/// Commits `a` and `b` on `main`, ignores `out/`, and then runs `setup`.
fn repository(world: World, setup: &str) -> World {
    world.write("a", LINES);
    world.write("b", LINES);
    world.sh(&format!(
        "git config --global user.name T; git config --global user.email t@example.com
        git config --global protocol.file.allow always
        git init -qb main; echo out/ > .gitignore; git add .; git commit -qm first; {setup}"
    ));
    world
}

/// The row of the newest agent that has a worktree.
fn owner(world: &World) -> Value {
    world.rows().into_iter().rfind(|row| row["worktree"].is_string()).unwrap()
}

fn owner_id(world: &World) -> String {
    owner(world)["id"].as_str().unwrap().to_owned()
}

fn worktree(world: &World) -> PathBuf {
    owner(world)["worktree"].as_str().unwrap().into()
}

fn branch(world: &World) -> String {
    owner(world)["branch"].as_str().unwrap().to_owned()
}

/// Runs a top-level agent in a worktree until it is done, and returns its id.
fn run_apart(world: &World, prompt: &str) -> String {
    let id = world.rouse(&["run", "--worktree", "--detach", prompt]).ok();
    world.row(&id, "done");
    id
}

/// Sends a message or a slash command, waits for the agent to be done, and returns the command's output.
fn send(world: &World, id: &str, text: &str) -> String {
    let output = world.rouse(&["send", id, text]).ok();
    world.row(id, "done");
    output
}

/// Opens the menu of an agent's worktree, and gives these answers to it and to the questions that follow.
fn bring_home(neovim: &Neovim, agent: &str, choices: &[&str]) {
    neovim.lua("if vim.fn.maparg('ga', 'n') ~= '' then vim.cmd.normal('gq') end");
    neovim.until("vim.fn.maparg('ga', 'n') == ''");
    neovim.lua("_G.notes, _G.menus = {}, {}");
    neovim.choose(choices);
    neovim.command(&format!("AgentReview {agent}"));
    // With no file left to review, the menu comes at once.
    neovim.until("#menus > 0 or vim.fn.maparg('ga', 'n') ~= ''");
    neovim.lua("if #menus == 0 then vim.cmd.normal('ga') end");
    neovim.until("#choices == 0");
}

fn until_removed(world: &World, neovim: &Neovim) {
    until_shown("deleted the worktree", || neovim.notes());
    assert_eq!(world.sh("ls -A ../home/.local/state/rouse/worktrees; git for-each-ref '**/rouse/**'"), "");
    assert_eq!(world.sh("git worktree list").lines().count(), 1);
}

fn flat(world: &World, path: impl AsRef<std::path::Path>) -> String {
    world.read(path).replace('\n', " ")
}
