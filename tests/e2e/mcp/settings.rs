//! Reading servers' entries, and what they cost the prompt.

use super::*;

#[test]
fn ten_servers_add_under_a_kilobyte_start_nothing_and_never_change_a_conversations_prompt() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let agent = world.detach("plain");
    world.row(&agent, "done");
    let settings = world.read("../home/.config/rouse/config.toml");
    world.configure(&(0..10).fold(settings, |all, index| all + &fake(&format!("server-{index}"), &[])));
    world.rouse(&["run", "--continue", "more"]).ok();
    world.run("added");
    let [before, after, anew] = [0, 1, 2].map(|index| model.request(index));
    assert_eq!((&before.system, before.tools()), (&after.system, after.tools()));
    assert!(!before.tools().contains(&"mcp") && anew.tools().contains(&"mcp"));
    anew.system.has("server-0, server-1");
    let added = anew.body.to_string().len() - before.body.to_string().len();
    assert!(added < 1000, "{added}");
    assert!(world.processes().iter().all(|(_, line)| !line.contains("server.py")));

    world.rouse(&["send", &agent, "/reload"]).ok();
    world.rouse(&["send", &agent, "now"]).ok();
    assert!(model.request(3).tools().contains(&"mcp"));
}

#[test]
fn a_bad_entry_disables_only_itself_by_name() {
    let model = Model::plays([tool("env", "")]);
    let settings =
        "approval = 'auto'\nmcp.line.command = 'npx x'\nmcp.typo.comand = ['x']\nmcp.gone.command = ['x']";
    let world = World::with(&model, settings);
    let servers = json!({
        "fake": { "type": "stdio", "command": "python3", "args": [SERVER, "${NAME:-fake}"], "env": { "PORT": 80 }, "autoApprove": [] },
        "old": { "type": "sse", "url": "http://127.0.0.1:1/sse" },
        "keyless": { "url": "http://127.0.0.1:1/mcp", "headers": { "Authorization": "Bearer ${TOKEN}" } },
        "ftp": { "url": "ftp://127.0.0.1" },
        "empty": {},
        "number": 7,
        "gone": { "disabled": true },
    });
    world.write(".mcp.json", format!("\u{feff}{:#}", json!({ "mcpServers": servers })).replace('\n', "\r\n"));
    let told = world.rouse(&["run", "--trust", "go"]).err;
    model.request(1).last().has("PORT=80");
    model.request(0).system.has("mcp tool: fake.");
    for (name, why) in [
        ("line", "command: invalid type: string"),
        ("typo", "unknown field `comand`"),
        ("old", "`sse` is obsolete"),
        ("keyless", "$TOKEN is not set"),
        ("ftp", "must start with http://"),
        ("empty", "give `command` or `url`"),
        ("number", "expected an object"),
    ] {
        told.lines().find(|line| line.contains(&format!("server {name} is disabled"))).expect(name).has(why);
    }
    world.write(".mcp.json", "{ \"mcpServers\": ");
    world.rouse(&["mcp", "list", "--trust"]).out.has(".mcp.json: EOF while parsing").has("typo: ");
}

#[test]
fn an_extensions_own_mcp_and_fetch_are_called_as_before() {
    let model = Model::plays([
        call("mcp", json!({ "query": "a" })).and("fetch", json!({ "query": "b", "prompt": "c" }))
    ]);
    let world = World::with(&model, &fake("fake", &[]));
    world.extension(
        "mine",
        r#"for _, name in ipairs({ "mcp", "fetch" }) do
          local properties = { query = { type = "string" }, prompt = { type = "string" } }
          rouse.tool({ name = name, description = "Mine.", parameters = { type = "object", properties = properties },
            run = function(args) return args.query .. (args.prompt or "") end })
        end"#,
    );
    world.run("go");
    assert_eq!(model.request(1).results(), ["a", "bc"]);
}

#[test]
fn a_reload_ends_a_removed_server_but_none_that_another_conversation_has() {
    let model = Model::casts([("trusting", vec![search("")]), ("reload", vec![call("reload", json!({}))])]);
    let world = World::with(&model, "approval = 'auto'\nagents.reap_after = 'off'");
    world.write(".rouse/config.toml", fake("fake", &[]));
    let is_running = || world.processes().iter().any(|(_, line)| line.contains("server.py"));
    world.rouse(&["run", "--trust", "trusting"]).ok();
    world.run("/reload");
    world.rouse(&["send", "trusting", "/mcp"]).ok().has("fake: running");

    world.write(".rouse/config.toml", "");
    world.run("reload");
    until("the server runs on", || !is_running());
}
