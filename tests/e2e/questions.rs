//! The one queue of questions: any client can answer, and a question lasts as long as whatever asked it.

use crate::support::*;

/// The tool `order` asks one question of each kind, and returns the answers.
const ORDER: &str = r#"rouse.tool({ name = "order", description = "x", run = function(_, ctx)
  local drink = ctx.select("Drink?", { "tea", "coffee" })
  local size = ctx.input("Size?", "small")
  return ("%s %s %s"):format(drink, size, ctx.confirm("Sure?"))
end })"#;

/// A model that calls `order` once the gate opens, so that a test can first connect its clients.
fn ordering(gate: &Gate) -> (Model, World) {
    let model = Model::plays([say("ordering").pause(gate, "").and("order", json!({}))]);
    let world = World::asking(&model);
    world.extension("order", ORDER);
    (model, world)
}

fn open_gate() -> Gate {
    let gate = Gate::default();
    gate.open();
    gate
}

/// Waits for a question and for the hint that follows it, and types the answer.
fn answer(terminal: &mut Terminal, prompt: &str, line: &str) {
    until("no hint", || terminal.shows(prompt).rsplit(prompt).next().unwrap().contains(" · "));
    terminal.keys(&format!("{line}\r"));
}

fn attach(world: &World, agent: &str, shown: &str) -> Terminal {
    let terminal = Terminal::start(world, &["attach", agent]);
    terminal.shows(shown);
    terminal
}

/// Waits until the agent's waiting questions have exactly these prompts, and returns its row.
#[track_caller]
fn until_asking(world: &World, agent: &str, prompts: &[&str]) -> Value {
    eventually(|| {
        let row = world.rows().into_iter().find(|row| row["id"] == agent).unwrap();
        let questions = row["questions"].as_array().unwrap();
        let is_asked = |prompt: &&str| questions.iter().any(|question| question["prompt"] == *prompt);
        if questions.len() == prompts.len() && prompts.iter().all(is_asked) {
            Ok(row)
        } else {
            Err(format!("{row:#}"))
        }
    })
}

#[test]
fn rouse_run_answers_on_a_terminal() {
    let (model, world) = ordering(&open_gate());
    let mut terminal = Terminal::start(&world, &["run", "go"]);
    terminal.shows("1. tea\n  2. coffee");
    for (prompt, line) in [("asks: Drink?", "2"), ("asks: Size?", ""), ("asks: Sure?", "yes")] {
        answer(&mut terminal, prompt, line);
    }
    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(model.request(1).last(), "coffee small true");
}

#[test]
fn rouse_attach_answers() {
    let gate = Gate::default();
    let (model, world) = ordering(&gate);
    let mut terminal = attach(&world, &world.detach("go"), "❯ go");
    gate.open();
    for (prompt, line) in [("asks: Drink?", "n"), ("asks: Size?", "no idea"), ("asks: Sure?", "2")] {
        answer(&mut terminal, prompt, line);
    }
    assert_eq!(model.request(1).last(), "nil no idea false");
}

#[test]
fn an_attached_terminal_tells_a_command_from_a_path_and_takes_y_for_yes() {
    let gate = Gate::default();
    let (model, world) = ordering(&gate);
    let mut terminal = attach(&world, &world.detach("go"), "❯ go");
    gate.open();
    for (prompt, line) in [("asks: Drink?", "no"), ("asks: Size?", "/name\r/tmp"), ("asks: Sure?", "Y")] {
        answer(&mut terminal, prompt, line);
    }
    assert_eq!(model.request(1).last(), "nil /tmp true");
    terminal.shows("Name: go");
}

#[test]
fn neovim_answers_in_a_popup() {
    let (model, world) = ordering(&open_gate());
    let neovim = Neovim::start(&world);
    neovim.choose(&["tea", "large", "Yes"]);
    neovim.command("Agent go");
    assert_eq!(model.request(1).last(), "tea large true");
    assert_eq!(neovim.menus(), "Drink?\ntea\ncoffee\nSure?\nYes\nNo");
}

#[test]
fn a_second_neovim_answers_while_the_first_is_being_typed_in() {
    let gate = Gate::default();
    let (model, world) = ordering(&gate);
    let first = Neovim::start(&world);
    first.command("Agent go");
    first.shows("ordering");
    first.keys("<Esc>:tabnew<CR>ityping");
    first.shows("typing");
    gate.open();

    let agent = world.rows()[0]["id"].as_str().unwrap().to_owned();
    let second = Neovim::start(&world);
    for (prompt, choice) in [("Drink?", "coffee"), ("Size?", "large"), ("Sure?", "Yes")] {
        until_asking(&world, &agent, &[prompt]);
        second.choose(&[choice]);
        second.command("AgentAnswer");
    }
    assert_eq!(model.request(1).last(), "coffee large true");
    assert_eq!(first.menus(), "");
}

#[test]
fn with_nobody_to_ask_there_is_no_answer() {
    let (model, world) = ordering(&open_gate());
    world.run("go");
    assert_eq!(model.request(1).last(), "nil nil false");
}

#[test]
fn a_question_is_withdrawn_when_the_last_client_leaves() {
    let gate = Gate::default();
    let (model, world) = ordering(&gate);
    let agent = world.detach("go");
    let [mut first, mut second] = [(); 2].map(|()| attach(&world, &agent, "❯ go"));
    gate.open();
    first.shows("asks: Drink?");
    first.keys("\x1c\x1c");
    assert_eq!(first.exit_code(), 0);
    answer(&mut second, "asks: Drink?", "tea");
    second.shows("asks: Size?");
    second.keys("\x1c\x1c");
    assert_eq!(model.request(1).last(), "tea nil false");
}

#[test]
fn a_question_of_background_work_outlives_the_turn_and_ends_with_that_work() {
    let gate = Gate::default();
    let model = Model::plays([
        say("starting")
            .pause(&gate, "")
            .and("later", json!({ "name": "kept" }))
            .and("later", json!({ "name": "killed" })),
        say("waiting"),
        call("kill", json!({ "id": "killed" })),
        say("still waiting"),
    ]);
    let world = World::asking(&model);
    world.extension(
        "later",
        r#"rouse.tool({ name = "later", description = "x", run = function(args, ctx)
          ctx.background({ name = args.name }, function(ctx) return "said " .. ctx.input(args.name .. "?") end)
        end })"#,
    );
    let agent = world.detach("go");
    let mut terminal = attach(&world, &agent, "❯ go");
    gate.open();
    terminal.shows("waiting");
    assert_eq!(until_asking(&world, &agent, &["kept?", "killed?"])["state"], "asking");

    world.rouse(&["send", &agent, "kill one"]).ok();
    terminal.shows("still waiting");
    let row = until_asking(&world, &agent, &["kept?"]);
    answer(&mut terminal, "asks: kept?", "at last");
    model.request(4).last().has("said at last").has(row["questions"][0]["work"].as_str().unwrap());
    world.row(&agent, "done");
}

#[test]
fn a_question_of_a_timer_or_a_command_leaves_a_finished_agent_finished() {
    let model = Model::plays([]);
    let world = World::asking(&model);
    world.extension(
        "asker",
        r#"local endings = 0
        rouse.on("done", function() endings = endings + 1 end)
        rouse.command({ name = "endings", run = function() return tostring(endings) end })
        rouse.command({ name = "ask", run = function(_, ctx)
          ctx.input("Command?")
          ctx.after(0.01, function() ctx.notify("The timer got " .. ctx.input("Timer?")) end)
        end })"#,
    );
    let agent = world.detach("go");
    let mut terminal = attach(&world, &agent, "── done");
    terminal.keys("/ask\r");
    for prompt in ["Command?", "Timer?"] {
        assert_eq!(until_asking(&world, &agent, &[prompt])["state"], "done");
        answer(&mut terminal, prompt, "this");
    }
    terminal.shows("The timer got this");
    assert_eq!(world.rouse(&["send", &agent, "/endings"]).ok(), "1");
}

#[test]
fn the_offer_to_save_is_answered_from_a_shell() {
    let gate = Gate::default();
    let model = Model::plays([
        edit("a", "two", "2"),
        say("next").pause(&gate, "").and("bash", json!({ "command": "cat a" })),
    ]);
    let world = World::asking(&model);
    world.write("a", "one\ntwo\n");
    let neovim = Neovim::start(&world);
    neovim.command("edit a | 1s/one/1/ | Agent go");
    neovim.shows("next");
    // Neovim shows no dialog while the user types.
    neovim.keys("<Esc>:tabnew<CR>ityping");
    neovim.shows("typing");
    let mut terminal = attach(&world, "project", "❯ go");
    gate.open();
    answer(&mut terminal, "will not see its edits to a", "save");
    model.request(2).told().has("1\n2").has("The user saved a");
    assert_eq!((world.read("a").as_str(), neovim.menus().as_str()), ("1\n2\n", ""));
}
