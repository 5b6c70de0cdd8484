//! Many agents from a shell: their names, `ls`, `log -f`, `wait`, `usage` and `host stop`.

use crate::support::*;

/// Every agent runs the command that is its task's last line, and then answers.
fn obedient() -> Model {
    Model::new(|request| match request.turn() {
        0 => bash(request.first().lines().last().unwrap()),
        _ => say("finished"),
    })
}

fn names(world: &World) -> Vec<Value> {
    world.rows().iter().filter(|row| row["kind"] == "agent").map(|row| row["name"].clone()).collect()
}

#[test]
fn names_come_from_the_task_are_unique_and_never_pick_among_live_agents() {
    let model = obedient();
    let world = World::auto(&model);
    world.gates(&["a", "b"]);
    let first = world.detach(&format!("Please fix the login page\n{}", held("a")));
    let second = world.detach(&format!("Fix the login page again\n{}", held("b")));
    world.rouse(&["run", "--name", "my own", "true"]).ok();
    assert_eq!(names(&world), ["fix-login-page", "fix-login-page-2", "my own"]);
    world.rouse(&["run", "--name", " ", "true"]).fails(2).has("the name is empty");

    world.rouse(&["kill", "project"]).fails(1).has("`project` matches 2").has(&first).has(&second);
    world.rouse(&["send", &second, "/name my own"]).ok();
    world.rouse(&["kill", "my own"]).ok();
    world.row(&second, "killed");
    world.row(&first, "working");

    world.kill_host();
    world.rouse(&["wait", "my own"]).fails(0).lacks(&second);
    world.rouse(&["send", "fix-login-page", "/fork"]).ok();
    assert_eq!(names(&world).last().unwrap(), "fix-login-page-2");
}

#[test]
fn an_answer_is_listed_until_it_has_been_read_even_across_hosts() {
    let todo = call("todo", json!({ "items": [{ "text": "Look", "status": "active" }] }));
    let model = Model::casts([("unseen", vec![todo, say("the answer")])]);
    let world = World::new(&model);
    world.run("seen");
    world.detach("unseen");
    assert_eq!(world.row("unseen", "done")["unread"], true);
    world.rouse(&["host", "stop"]).ok();
    world.rouse(&["ls"]).ok().has("unseen  done, unread").lacks(" seen");
    assert_eq!(world.row("unseen", "done")["todo"], json!([{ "text": "Look", "status": "active" }]));

    world.rouse(&["log", "unseen"]).ok().has("the answer");
    let listed = world.rouse(&["ls"]);
    listed.err.has("--all lists what has ended");
    listed.ok().lacks("unseen");
    world.rouse(&["ls", "--all"]).ok().has("unseen").has(" seen");
}

#[test]
fn logs_are_followed_and_several_ids_awaited_to_their_end() {
    let model = obedient();
    let world = World::auto(&model);
    world.gates(&["a"]);
    let slow = world.detach(&format!("slow\necho one; {}; echo two; exit 3", held("a")));
    let job = world.row("echo", "running")["id"].as_str().unwrap().to_owned();
    let [of_job, of_agent] = [&job, &slow].map(|id| world.start(&["log", "-f", id]));
    let (both, mixed) = (world.start(&["wait", &slow, "slow"]), world.start(&["wait", &job, &slow]));
    world.rouse(&["wait", &slow, "absent"]).fails(1).has("no agent or job `absent`");
    until_shown("one", || world.read(&of_job.out)).lacks("two");
    until_shown("● bash", || world.read(&of_agent.out));

    world.release("a");
    assert_eq!(of_job.finish().ok(), "one\r\ntwo");
    of_agent.finish().ok().has("│ two").has("finished");
    both.finish().ok();
    mixed.finish().fails(1).has("exited 3").has("done");
}

#[test]
fn usage_has_children_under_their_parent_and_totals_that_count_nothing_twice() {
    let model = Model::casts([(
        "lead",
        vec![say("later"), call("spawn_agents", json!({ "agents": [{ "name": "kid", "task": "help" }] }))],
    )]);
    let mut world = World::new(&model);
    world.run("lead");
    let project = world.project.clone();
    world.project = world.write("../other/file", "").parent().unwrap().canonicalize().unwrap();
    world.run("elsewhere");
    world.rouse(&["run", "--resume", "lead", "delegate"]).ok();
    world.rouse(&["send", "lead", "/fork"]).ok();

    let report = world.rouse(&["usage"]).ok();
    report.lines().skip_while(|line| !line.contains(" lead: lead")).nth(1).unwrap().has("    kid: help");
    report.has("5050    90%  $0.000  all");
    let report: Value = serde_json::from_str(&world.rouse(&["usage", "--json"]).ok()).unwrap();
    let output_in = |project: &std::path::Path| {
        let totals = report["totals"].as_array().unwrap().iter();
        let own = totals.filter(|total| total["project"] == json!(project));
        own.map(|total| total["usage"]["output"].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!((output_in(&project), output_in(&world.project)), (40, 10));

    let neovim = Neovim::start(&world);
    neovim.command("AgentUsage");
    neovim.shows("Day and project").has("$0.00    kid: help").has("/other");
}

#[test]
fn stopping_the_host_names_what_it_suspends_and_what_runs_on() {
    let model = Model::plays([monitor("server", "sleep 600")]);
    let world = World::auto(&model);
    let agent = world.detach("serve it");
    world.row(&agent, "waiting");
    let stopped = world.rouse(&["host", "stop"]).fails(0);
    stopped.has(&format!("project:\n  serve ({agent}) in project\nStill running:\n  server ("));
}

#[test]
fn requests_outside_a_turn_count_in_the_totals() {
    let model = Model::plays([say("new"), say("aside")]);
    let world = World::new(&model);
    let output = || {
        let report: Value = serde_json::from_str(&world.rouse(&["usage", "--json"]).ok()).unwrap();
        assert_eq!(report["totals"][0]["project"], json!(world.project));
        report["totals"][0]["usage"]["output"].clone()
    };
    world.write("a", "old\n");
    let neovim = Neovim::start(&world);
    neovim.command("edit a | AgentEdit renew it");
    neovim.shows("gy keep");
    neovim.quit("qa!");
    world.kill_host();
    assert_eq!(output(), 10);

    let asker = "rouse.command({ name = 'aside', run = function(_, ctx) ctx.complete('well?') end })";
    world.extension("asker", asker);
    world.run("/aside");
    assert_eq!(output(), 20);
}

#[test]
fn a_new_agent_is_not_listed_as_done_before_its_first_message() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let neovim = Neovim::start(&world);
    neovim.lua(
        "_G.states = {}
        require('rouse.host.store').observe(function(changes)
          for _, change in ipairs(changes) do table.insert(states, change.row.state) end
        end)",
    );
    neovim.command("AgentBoard");
    neovim.shows("No agents");
    world.rouse(&["run", "--name", "mine", "go"]).ok();
    neovim.until("states[#states] == 'done' and vim.list_contains(states, 'working')");
    assert_eq!(neovim.text("states[1]"), "working");
}
