//! What the user sees of servers: their questions, prompts, resources and states.

use super::*;

#[test]
fn a_servers_form_is_asked_field_by_field_in_either_era() {
    for modes in [&[][..], &["modern"]] {
        let model =
            Model::casts([("go", vec![tool("ask", ""), tool("ask", "")]), ("alone", vec![tool("ask", "")])]);
        let world = World::with(&model, &fake("fake", modes));
        let mut terminal = Terminal::start(&world, &["run", "go"]);
        for (shown, answer) in
            [("Who is it for?", "1"), ("age", "0"), ("Give at least 1.", "42"), ("2. L", "2")]
        {
            terminal.shows(shown);
            terminal.keys(&format!("{answer}\r"));
        }
        model.request(1).last().has(r#"{"action": "accept", "content": {"age": 42, "size": "L"}}"#);
        until("it asks only once", || terminal.raw().matches("2. Decline").count() == 2);
        terminal.keys("2\r");
        model.request(2).last().has(r#"{"action": "decline"}"#);
        assert_eq!(terminal.exit_code(), 0);
        world.run("alone");
        model.request_of("alone", 1).last().has(r#"{"action": "cancel"}"#);
    }
}

#[test]
fn prompts_are_commands_resources_are_mentions_and_completing_them_starts_nothing() {
    let model = Model::plays([]);
    let world = World::with(&model, &fake("fake", &[]));
    world.rouse(&["mcp", "list"]).ok();
    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    for (typed, completed) in [("/fake:g", "/fake:greet"), ("see @fake:no", "see @fake:notes://today")] {
        neovim.keys(&format!("<Esc>ggcG{typed}"));
        neovim.until("vim.fn.pumvisible() == 1");
        neovim.shows(completed.trim_start_matches("see "));
    }
    assert_eq!(received(&world, "fake", "started"), 1);

    world.run("/fake:greet Ann with Bob's love");
    model.request(0).first().has("Greet Ann with Bob's love");
    world.run("/mcp__fake__greet how=warmly \"Ann Lee\"");
    model.request(1).first().has("Greet Ann Lee warmly");
    world.run("read @fake:notes://today, and tell @fake:team");
    model.request(2).first().has("<resource name=\"fake:notes://today\">\nBuy milk.\n</resource>");
    world.rouse(&["run", "/fake:greet"]).fails(1).has("it takes who [how]");
}

#[test]
fn the_chat_and_the_health_check_show_each_servers_state() {
    let model = Model::plays([search("echo")]);
    let world = World::with(&model, &[fake("fake", &[]), fake("keyless", &["broken"])].concat());
    assert_eq!(world.run("/mcp"), "fake: starts at first use\nkeyless: starts at first use");
    world.run("go");
    world.run("/mcp").has("fake: running · 14 tools").has("no API key");
    let neovim = Neovim::start(&world);
    neovim.command("checkhealth rouse");
    until_shown("MCP server fake: running", || neovim.buffer("checkhealth")).has("no API key");
    world.run("/mcp stop fake");
    assert!(world.processes().iter().all(|(_, line)| !line.contains("server.py")));
    neovim.command("Agent /mcp start fake");
    neovim.shows("fake: running");
}
