//! Nothing runs away: repeats, and the bounds on what one message may spend.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

const TOLD: &str = "You are repeating";

fn read(path: impl ToString) -> Reply {
    call("read", json!({ "path": path.to_string() }))
}

/// A model that never finishes, and never repeats itself.
fn tireless() -> Model {
    Model::new(|request| read(request.turn()))
}

/// One call that never repeats, as a Chat Completions stream that ends for this reason and states its cost.
fn costing(dollars: f64, turn: usize, finish: &str) -> Reply {
    let function = json!({ "name": "read", "arguments": json!({ "path": turn.to_string() }).to_string() });
    let delta = json!({ "tool_calls": [{ "index": 0, "id": format!("call_{turn}"), "function": function }] });
    events([
        json!({ "choices": [{ "delta": delta, "finish_reason": finish }] }),
        json!({ "choices": [], "usage": { "prompt_tokens": 10, "completion_tokens": 1, "cost": dollars } }),
        json!("[DONE]"),
    ])
}

#[test]
fn a_model_that_goes_round_in_circles_is_told_once_and_then_stopped() {
    type Script = fn(&Request) -> Reply;
    let scripts: [(Script, usize); 6] = [
        (|_| read("absent"), 9),
        // Each run has another id and duration.
        (|_| bash("cat absent"), 9),
        (|request| read(request.turn() % 2), 10),
        (|request| read(request.turn() % 6), 18),
        (|request| if request.turn() % 2 == 0 { bash("cat absent") } else { read("absent") }, 10),
        (|_| call("spawn_agents", json!({ "agents": [{ "task": "help" }] })), 9),
    ];
    for (script, requests) in scripts {
        let model =
            Model::new(move |request| if request.first() == "go" { script(request) } else { say("no") });
        World::new(&model).rouse(&["run", "go"]).fails(1).has("budget.repeats").has("kept repeating");
        assert_eq!(model.requests_of("go").len(), requests);
        assert_eq!(model.request_of("go", requests - 1).told().matches(TOLD).count(), 1);
    }
}

#[test]
fn a_circle_through_wake_ups_is_stopped() {
    let model = Model::new(|request| match request.results()[..] {
        [] => monitor("try", held("try")),
        _ => say("waiting"),
    });
    let world = World::with(&model, "budget.repeats = 2");
    world.gates(&["try"]);
    let run = world.start(&["run", "go"]);
    for round in 0..3 {
        model.request(2 * round + 1);
        world.release("try");
    }
    run.finish().fails(1).has("budget.repeats");
    assert_eq!(model.requests().len(), 6);
}

#[test]
fn a_model_that_heeds_the_warning_goes_on_and_a_message_starts_the_count_again() {
    let model =
        Model::new(|request| if request.last().contains(TOLD) { say("stuck") } else { read("absent") });
    let world = World::new(&model);
    assert_eq!(world.run("go"), "stuck");
    assert_eq!(world.rouse(&["run", "--continue", "again"]).ok(), "stuck");
    assert_eq!(model.requests().len(), 12);
}

#[test]
fn the_same_call_with_new_results_is_no_repeat_and_zero_turns_the_check_off() {
    for (settings, reply) in [
        ("approval = 'auto'\nbudget.repeats = 1", bash("echo x >> tally; wc -l tally")),
        ("budget.repeats = 0", read("absent")),
    ] {
        let model = Model::plays(vec![reply; 10]);
        World::with(&model, settings).run("go");
        model.request(10).told().lacks(TOLD);
    }
}

#[test]
fn waiting_for_a_job_is_no_repeat_but_polling_it_is() {
    let wait = call("wait", json!({ "ids": ["slow"], "timeout": "150ms" }));
    let model =
        Model::plays([vec![monitor("slow", held("slow"))], vec![wait; 6], vec![say("later")]].concat());
    let world = World::with(&model, "budget.repeats = 1");
    world.gates(&["slow"]);
    let run = world.start(&["run", "go"]);
    model.request(7).told().lacks(TOLD);
    world.release("slow");
    run.finish().ok();

    let model = Model::new(|request| match request.turn() {
        0 => monitor("slow", held("slow")),
        _ => call("check", json!({ "id": "slow" })),
    });
    let world = World::new(&model);
    world.gates(&["slow"]);
    world.rouse(&["run", "go"]).fails(1).has("kept repeating check slow");
}

#[test]
fn replies_that_keep_being_cut_off_fail_the_turn() {
    for api in Api::ALL {
        let model = Model::new(|request| Reply {
            calls: vec![("write".into(), format!(r#"{{"path":"a","content":"{}"#, request.turn()))],
            truncated: true,
            ..Reply::default()
        });
        World::on(api, &model, "").rouse(&["run", "go"]).fails(1).has("5 replies in a row were cut off");
        assert_eq!(model.requests().len(), 5);
        model.request(4).told().has("keep hitting the output limit");
    }
}

#[test]
fn a_refusal_that_carries_a_call_ends_the_turn() {
    let model = Model::plays([costing(0.0, 0, "content_filter")]);
    let world = World::new(&model);
    world.rouse(&["run", "go"]).fails(1).has("refused");
    assert_eq!(model.requests().len(), 1);
    world.rouse(&["run", "--continue", "and now?"]).ok();
    model.request(1).told().has("Not run");
}

#[test]
fn with_nobody_to_ask_the_run_fails_at_the_bound_and_each_message_has_its_own() {
    let model = tireless();
    let world = World::with(&model, "budget.requests = 3");
    world.write(".rouse/config.toml", "budget.requests = 5");
    world.rouse(&["run", "go"]).fails(1).has("made 3 requests, and budget.requests is 3");
    assert_eq!(model.requests().len(), 3, "the project is not trusted");
    world.rouse(&["run", "--continue", "more"]).fails(1).has("budget.requests");
    assert_eq!(model.requests().len(), 6);
    world.rouse(&["run", "--continue", "/compact"]);
    model.request(6).system.has("You summarise");
}

#[test]
fn cost_is_bounded_and_a_model_without_a_price_is_named() {
    let model = Model::new(|request| costing(0.75, request.turn(), "tool_calls"));
    World::with(&model, "budget.cost = 2").rouse(&["run", "go"]).fails(1).has("$2.25, and budget.cost is 2");
    assert_eq!(model.requests().len(), 3);

    let ran = World::with(&Model::plays([read("a")]), "budget.cost = 2").rouse(&["run", "go"]);
    assert_eq!(ran.err.matches("chat/mock has no known price").count(), 1, "{ran:?}");
}

#[test]
fn replies_that_are_thrown_away_count() {
    let cut = events([json!({ "choices": [{ "delta": { "content": "Half a" } }] })]);
    for discarded in [say(""), cut] {
        let model = Model::plays([discarded, costing(0.75, 0, "tool_calls")]);
        World::with(&model, "budget.requests = 2").rouse(&["run", "go"]).fails(1).has("made 2 requests");
        assert_eq!(model.requests().len(), 2);
    }
}

#[test]
fn a_reply_that_cannot_be_used_is_paid_for() {
    let model = Model::new(|_| costing(1.5, 0, "network_error"));
    let world = World::with(&model, "budget.cost = 2");
    for requests in [2, 4] {
        let again: &[&str] = if requests == 2 { &["run", "go"] } else { &["run", "--continue", "go"] };
        world.rouse(again).fails(1).has("$3.00, and budget.cost is 2");
        assert_eq!(model.requests().len(), requests);
    }
    assert_eq!(world.rows()[0]["usage"]["cost"], 6.0);
}

#[test]
fn children_share_the_bound() {
    let model = Model::new(|request| match request.first() {
        "go" => call("spawn_agents", json!({ "agents": vec![json!({ "task": "help" }); 4] })),
        _ => read(request.turn()),
    });
    let world = World::with(&model, "budget.requests = 7");
    world.rouse(&["run", "go"]).fails(1).has("budget.requests is 7");
    assert!(model.requests().len() <= 7, "{}", model.requests().len());
    assert_eq!(model.requests_of("go").len(), 1);
}

#[test]
fn compactions_count() {
    let turns = AtomicUsize::new(0);
    let model = Model::new(move |request| match turns.fetch_add(1, Ordering::Relaxed) {
        _ if request.system.contains("You summarise") => say("so far"),
        2 => refuse(400, json!({ "code": "context_length_exceeded", "message": "too long" })),
        turn => read(turn),
    });
    World::with(&model, "budget.requests = 4").rouse(&["run", "go"]).fails(1).has("budget.requests");
    // The request that was refused is not counted.
    assert_eq!(model.requests().len(), 5);
    model.request(3).system.has("You summarise");
}

#[test]
fn wake_ups_count_and_so_does_what_was_spent_before_a_restart() {
    let model = Model::new(|request| match (request.first(), request.turn()) {
        ("go", 0) => call("spawn_agents", json!({ "agents": [{ "task": "help" }] })),
        ("go", 1) => monitor("slow", held("slow")),
        ("go", 2) => say("so far"),
        (task, _) if task.starts_with("help") => say("helped"),
        (_, turn) => read(turn),
    });
    let world = World::with(&model, "budget.requests = 5");
    world.gates(&["slow"]);
    let run = world.start(&["run", "go"]);
    world.row("project", "waiting");
    world.row("slow", "running");
    world.kill_host();
    until_shown("restarted", || run.stderr());
    world.release("slow");
    run.finish().fails(1).has("budget.requests is 5");
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn a_message_from_the_agents_own_job_renews_nothing() {
    let model = Model::new(|request| bash(format!("{ROUSE} send project more{}", request.turn())));
    let world = World::with(&model, "approval = 'auto'\nbudget.requests = 3");
    world.rouse(&["run", "go"]).fails(1).has("budget.requests");
    assert_eq!(model.requests().len(), 3);
    model.request(2).told().has("more0");
}

#[test]
fn at_the_bound_a_terminal_is_asked() {
    let model = tireless();
    let world = World::with(&model, "budget.requests = 2");
    let mut terminal = Terminal::start(&world, &["run", "go"]);
    for (asked, line) in [(1, "1\r"), (2, "2\r")] {
        until("no question", || terminal.shows("Go on?").matches("a number").count() == asked);
        assert_eq!(model.requests().len(), 2 * asked);
        terminal.keys(line);
    }
    assert_eq!(terminal.exit_code(), 1);
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn at_the_bound_the_chat_asks_and_a_message_or_a_higher_bound_goes_on() {
    let model = tireless();
    let world = World::with(&model, "budget.requests = 2");
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    neovim.shows("Go on?");
    neovim.command("Agent try elsewhere");
    assert_eq!(model.request(2).last(), "try elsewhere");
    model.request(3);
    world.row("project", "asking");

    let settings = "../home/.config/rouse/config.toml";
    world.write(settings, world.read(settings).replace("requests = 2", "requests = 3"));
    neovim.command("AgentReload");
    model.request(4);
    neovim.shows("has made 3");
    neovim.choose(&["Stop"]);
    neovim.command("AgentAnswer");
    world.row("project", "failed");
    assert_eq!(model.requests().len(), 5);
}

#[test]
fn with_no_bound_the_user_is_told_at_each_further_ten_dollars() {
    let script = || Model::plays([0, 1, 2, 3].map(|turn| costing(6.0, turn, "tool_calls")));
    let told = World::new(&script()).rouse(&["run", "go"]).err;
    told.has("cost $12.00 so far").has("cost $24.00 so far");
    assert_eq!(told.matches("so far").count(), 2);
    World::with(&script(), "budget.requests = 9").rouse(&["run", "go"]).err.lacks("so far");

    let gate = Gate::default();
    let opened = gate.clone();
    let model = Model::new(move |request| {
        opened.pass();
        if request.turn() == 0 { costing(11.0, 0, "tool_calls") } else { say("done") }
    });
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    world.row("project", "working");
    neovim.command("tabnew");
    gate.open();
    until_shown("$10 spent on one message: go", || neovim.notes());
}
