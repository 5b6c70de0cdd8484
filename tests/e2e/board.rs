//! `:AgentBoard`, the statusline's counts, and chats side by side.

use crate::support::*;

const RECIPE: &str =
    r"set laststatus=2 statusline=%<%f\ %h%m%r%=%{%v:lua.require'rouse'.statusline()%}\ \ %-8(%l,%c%)%P";

/// Puts the board's cursor on an agent, once the board has it, and types the keys.
#[track_caller]
pub fn press(neovim: &Neovim, name: &str, keys: &str) {
    neovim.command("AgentBoard");
    neovim.until(&format!("vim.bo.filetype == 'rouse-board' and vim.fn.search([[\\V {name} ]]) > 0"));
    neovim.keys(keys);
}

/// Waits until the board's lines start with these texts, with runs of spaces taken for one.
#[track_caller]
pub fn until_board(neovim: &Neovim, starts: &[&str]) {
    eventually(|| {
        let board = neovim.buffer("rouse-board");
        let lines = board.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        // Of a project's path, only the last part is the same in every run.
        let lines: Vec<_> = lines
            .filter(|line| !line.is_empty())
            .map(
                |line| if line.starts_with('/') { line.rsplit('/').next().unwrap().to_owned() } else { line },
            )
            .collect();
        let is_right = lines.len() == starts.len()
            && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start));
        is_right.then_some(()).ok_or(format!("not {starts:#?}, but\n{board}\n{}", neovim.notes()))
    });
}

#[test]
fn the_board_follows_every_project_and_its_keys_act_on_the_agent_under_the_cursor() {
    let gate = Gate::default();
    let model = Model::casts([
        ("lead", vec![call("background_agent", json!({ "name": "kid", "task": "child" }))]),
        ("child", vec![say("").pause(&Gate::default(), "")]),
        (
            "far",
            vec![say("").pause(&gate, "").and("bash", json!({ "command": "touch made" })), say("far answer")],
        ),
    ]);
    let mut world = World::asking(&model);
    world.sh("git init -q -b trunk");
    world.detach("lead");
    let neovim = Neovim::start(&world);
    world.project = world.write("../other/file", "").parent().unwrap().canonicalize().unwrap();
    world.detach("far");
    press(&neovim, "kid", "");
    let family = ["project 2 agents", "◐ lead waiting waiting for child trunk", "└ ● kid working thinking"];
    until_board(&neovim, &[&family[..], &["other 1 agent", "● far working thinking"]].concat());

    gate.open();
    until_board(&neovim, &[&["other", "? far asking wants to run touch made"], &family[..]].concat());
    neovim.text("vim.fn.getline('.')").has("kid");
    neovim.choose(&["once"]);
    press(&neovim, "far", "gy");
    until_board(&neovim, &[&["other", "• ✓ far done far"], &family[..]].concat());
    assert!(world.exists("made"));

    neovim.choose(&["second task"]);
    neovim.keys("c");
    assert_eq!(world.row("second-task", "done")["project"], json!(world.project));
    press(&neovim, "far", "<CR>");
    neovim.shows("far answer");
    until("the answer is unread", || world.row("far", "done")["unread"] == false);
    neovim.keys("gq");
    press(&neovim, "far", "x");
    press(&neovim, "second-task", "x");
    until_board(&neovim, &family);

    press(&neovim, "lead", "x");
    until_shown("lead has not ended", || neovim.notes());
    press(&neovim, "kid", "s");
    world.row("kid", "paused");
    neovim.choose(&["carry on"]);
    press(&neovim, "kid", "i");
    let told = model.request_of("lead", 2).told();
    told.has("The user paused agent \"kid\"").has("The user wrote to it directly:\n> carry on");

    world.rouse(&["send", "far", "again"]).ok();
    press(&neovim, "far", "a");
    neovim.shows("❯ again");
}

#[test]
fn the_board_grows_with_its_rows_until_the_user_resizes_it_and_an_ending_names_its_agent() {
    let gate = Gate::default();
    let agents: Vec<_> = (0..8).map(|_| json!({ "task": "help" })).collect();
    let lead = say("").pause(&gate, "").and("spawn_agents", json!({ "agents": agents }));
    let model = Model::casts([("lead", vec![lead])]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.command("AgentBoard");
    neovim.shows("No agents");
    world.rouse(&["run", "--detach", "--name", "chief", "lead"]).ok();
    neovim.until("vim.fn.getline('.'):find('chief')");
    gate.open();
    until_shown("chief done: lead", || neovim.notes());
    neovim.until("vim.fn.line('$') == 10 and vim.fn.line('w0') == 1 and vim.fn.line('w$') == 10");

    neovim.command("resize 5");
    world.run("another");
    neovim.until("vim.fn.line('$') == 11");
    assert_eq!(neovim.text("vim.api.nvim_win_get_height(0)"), "5");
}

#[test]
fn the_boards_keys_move_and_a_kill_asks_first() {
    let model = Model::plays([say("").pause(&Gate::default(), "")]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.lua("require('rouse').setup({ keys = { board_kill = 'D', board_new = 'N' } })");
    neovim.command("vertical AgentBoard");
    neovim.shows("No agents. N starts one.").has("gd review · g? keys");
    assert_eq!(neovim.text("vim.fn.winlayout()[1] .. vim.fn.maparg('X')"), "row");
    world.detach("slow");
    neovim.choose(&["Cancel", "Kill"]);
    press(&neovim, "slow", "D");
    until_shown("Kill slow and all its work?", || neovim.menus());
    neovim.command("edit");
    until_board(&neovim, &["project", "● slow working"]);
    press(&neovim, "slow", "D");
    until_board(&neovim, &["project", "✗ slow killed"]);
}

#[test]
fn the_statusline_tells_states_apart_once_and_leaves_room_for_the_name_and_the_ruler() {
    let endless = || say("").pause(&Gate::default(), "");
    let children = json!({ "agents": [{ "task": "slow", "name": "one" }, { "task": "later" }] });
    let model = Model::new(move |request| match request.first() {
        "lead" => call("spawn_agents", children.clone()),
        "ask" => bash("touch a"),
        "quick" => say("over"),
        _ => endless(),
    });
    let world = World::with(&model, "approval = 'edits'\nagents.parallel = 1");
    let neovim = Neovim::start(&world);
    neovim.command(RECIPE);
    neovim.command("edit a_file.txt | Agent pause");
    world.row("pause", "working");
    neovim.command("AgentStop");
    for task in ["lead", "ask", "quick"] {
        world.detach(task);
    }
    neovim.command("set columns=200");
    let screen = neovim.shows("2 agents working · 1 queued · 1 asking · 1 paused · 1 unread  0,0");
    assert_eq!(screen.matches("1 queued").count(), 1);
    neovim.command("set columns=100");
    neovim.shows("●2 ○1 ?1 ‖1 •1  0,0").has("a_file.txt");
}

#[test]
fn two_chats_stand_side_by_side_and_commands_go_to_the_one_used_last() {
    let model = Model::new(|request| say(format!("heard {}", request.last())));
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent left");
    neovim.shows("heard left");
    neovim.command("vertical AgentNew right");
    neovim.shows("heard right").has("heard left");
    neovim.command("Agent more");
    assert_eq!(model.request_of("right", 1).last(), "more");
    neovim.keys(":2wincmd w<CR>:1wincmd w<CR>:Agent again<CR>");
    assert_eq!(model.request_of("left", 1).last(), "again");

    neovim.keys(":$wincmd w<CR>gq");
    neovim.until("vim.fn.winnr('$') == 3");
    neovim.shows("heard again").lacks("heard more");
    neovim.command("vertical AgentResume right");
    neovim.shows("heard more").has("heard again");
}

#[test]
fn an_unread_answer_outlasts_hundreds_of_later_agents() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let id = world.detach("go");
    world.row(&id, "done");
    world.rouse(&["host", "stop"]).ok();
    let listed = world.state().join("listed");
    let mut later: Value = serde_json::from_str(&world.read(listed.join(format!("{id}.json")))).unwrap();
    (later["standing"], later["ended"]) = ("read".into(), json!(jiff::Timestamp::now()));
    for number in 0..200 {
        later["id"] = format!("a{number:06}").into();
        world.write(listed.join(format!("a{number:06}.json")), later.to_string());
    }
    let rows = world.rows();
    assert!(rows.len() == 200 && rows.iter().any(|row| row["id"] == id));
}
