//! `make demo`, played through in a terminal buffer.

use std::path::Path;

use crate::support::*;

#[test]
fn the_demo_plays_through_to_a_commit_and_leaves_nothing_behind() {
    let world = World::bare();
    let outer = Neovim::start(&world);
    let command = format!("['python3', '-B', '{REPOSITORY}/demo/run.py', '--fast', '--rouse', '{ROUSE}']");
    outer.command(&format!("call jobstart({command}, #{{term: v:true}})"));
    let answer = |prompt: &str, keys: &str| {
        outer.shows(prompt);
        outer.lua(&format!("vim.fn.chansend(vim.bo.channel, vim.keycode([[{keys}]]))"));
    };

    answer("Fix the failing test", "<CR>");
    outer.shows("CI passed");
    answer("2 agents working", ":AgentBoard<CR>");
    answer("├ ◐ fuzzer", "ja");
    answer("This takes 45 seconds", "how is it going?<CR>");
    answer("I read “how is it going?”", "finish<CR>");
    answer("My last reading", r"<C-\><C-\>");
    answer("├ ✓ fuzzer", "q:AgentAttach timer<CR>");
    answer("This takes 50 seconds", "finish<CR>");
    answer("My last reading", r"<C-\><C-\>");

    answer("Your turn", ":AgentReview<CR>");
    outer.shows("M CHANGELOG.md").has("M stats.py");
    answer("dp keep", "gq");
    answer("Your turn", ":AgentGit<CR>");
    answer("Unstaged (2)", "/^Unstaged<CR>s");
    answer("Staged (2)", "cc");
    answer("ga drafts a message", "ga");
    answer("Fix the median of an even number", ":wq<CR>");
    answer("] Fix the median", ":echo 'in=' .. getcwd()<CR>");
    let screen = outer.shows("in=/");
    let project = screen.split_once("in=").unwrap().1.split_whitespace().next().unwrap();
    assert!(Path::new(project).exists());

    answer("in=/", ":Agent !sleep 600<CR>");
    until("the job has not started", || world.is_running("sleep 600"));
    answer("1 job", ":qa!<CR>");
    until("a process is left", || world.processes().len() == 1);
    assert!(!Path::new(project).parent().unwrap().exists());
}
