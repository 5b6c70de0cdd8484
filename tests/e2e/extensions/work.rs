//! Starting, listing, messaging, awaiting and ending an agent's work.

use super::{command, tool};
use crate::support::*;

#[test]
fn a_childs_answer_wakes_the_agent_and_a_child_starts_no_agent() {
    let model = Model::casts([
        ("parent", vec![call("start", json!({})), say("waiting"), say("thanks")]),
        ("child", vec![call("start", json!({})), say("the answer")]),
    ]);
    let world = World::new(&model);
    world.extension("starter", &tool("start", "return ctx.spawn({ task = 'child', name = 'kid' })"));
    let ran = world.rouse(&["run", "parent"]);
    ran.err.has("The extension starter started kid");
    assert_eq!(model.request_of("parent", 1).results()[0], world.row("kid", "done")["id"]);
    model.request_of("parent", 2).told().has("[kid] completed").has("the answer");
    model.request_of("child", 1).last().has("a child cannot start agents");
}

#[test]
fn a_private_child_is_messaged_awaited_and_killed_without_a_word_to_the_model() {
    let model = Model::casts([(
        "child",
        vec![say("first"), say("second"), say("third").and("bash", json!({ "command": held("a") }))],
    )]);
    let world = World::new(&model);
    world.gates(&["a"]);
    let body = r#"local id = ctx.spawn({ task = "child", name = "kid" }, { private = true })
        local seen = { ctx.wait(id).text }
        ctx.send("again", { to = id })
        seen[2] = ctx.wait(id).text
        ctx.send("hang", { to = id })
        while #ctx.work() < 2 do ctx.sleep(0.01) end
        seen[3] = tostring(ctx.wait(id, 0.05))
        for _, work in ipairs(ctx.work()) do
          table.insert(seen, ("%s %s %s"):format(work.kind, work.state, work.step and work.step:match("%a+") or work.owner == id))
        end
        table.insert(seen, ctx.work()[2].text)
        ctx.kill(id)
        table.insert(seen, ctx.wait(id).state)
        return table.concat(seen, ", ")"#;
    world.extension("boss", &command("boss", body));
    world.run("/boss").has("first, second, nil, job running true, agent running bash, third, killed");
    world.kill_host();
    world.rouse(&["run", "--resume", world.rows()[0]["id"].as_str().unwrap(), "parent"]).ok();
    assert_eq!((model.request(3).told(), model.requests().len()), ("parent".into(), 4));
}

#[cfg(target_os = "linux")]
#[test]
fn typing_through_an_extension_is_free_only_where_it_is_for_the_model() {
    let typing = |outside: bool| {
        let arguments =
            json!({ "command": "read -r line; echo got $line", "unsandboxed": outside.then_some("why") });
        vec![call("background_monitor", arguments), call("poke", json!({}))]
    };
    let model = Model::casts([("inside", typing(false)), ("outside", typing(true))]);
    let world = World::new(&model);
    world.extension(
        "poke",
        &tool("poke", "local id = ctx.work()[1].id ctx.send('it', { to = id }) return ctx.wait(id).text"),
    );
    world.run("inside");
    model.request_of("inside", 2).told().has("got it");

    let mut terminal = Terminal::start(&world, &["run", "outside"]);
    terminal.shows("outside the sandbox");
    terminal.keys("y\r");
    terminal.shows("typing into a job can run anything");
    terminal.keys("n\r");
    model.request_of("outside", 2).last().has("the user did not allow it");
}

#[test]
fn nothing_is_typed_into_a_job_that_the_user_is_attached_to() {
    let model = Model::plays([monitor("asker", "echo ready; read -r line; echo got $line")]);
    let world = World::auto(&model);
    world.extension("poke", &command("poke", "ctx.send('theirs', { to = ctx.work()[1].id })"));
    let id = world.detach("go");
    world.row("asker", "running");
    let mut terminal = Terminal::start(&world, &["attach", "asker"]);
    terminal.shows("ready");
    world.rouse(&["send", &id, "/poke"]).fails(1).has("the user is attached");
    terminal.keys("mine\r");
    terminal.shows("got mine");
}
