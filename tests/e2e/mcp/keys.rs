//! The keys in a server's entry: who gets to see them, and whose are used.

use super::*;

/// It looks like no key, so only its place can give it away.
const KEY: &str = "open-sesame-now";

#[test]
fn a_mistyped_entry_is_reported_without_its_key() {
    let model = relaying(search(""));
    let mistakes = [
        format!("mcp.line.command = 'npx x --key \"{KEY}\", expected'"),
        format!("mcp.bare = 'https://127.0.0.1/?key={KEY}'"),
        format!("mcp.env = {{ command = ['x'], env = 'KEY={KEY}' }}"),
        "mcp.pin = { command = ['x'], env.PIN = 987654321 }".into(),
        format!("mcp.list = {{ url = 'http://127.0.0.1', headers = 'X-Key: {KEY}' }}"),
        format!("mcp.name = {{ url = 'http://127.0.0.1', headers.'X-Key: {KEY}' = '' }}"),
    ];
    let world = World::with(&model, &format!("{}\n{}", mistakes.join("\n"), fake("fake", &[])));
    for arguments in [&["run", "go"][..], &["run", "/mcp"], &["mcp", "list"]] {
        let shown = world.rouse(arguments);
        shown.out.has("command: invalid type: string, expected a sequence").has("the header `X-Key` has");
        (shown.out + &shown.err).lacks(KEY).lacks("987654321");
    }
}

#[test]
fn a_key_that_a_failing_server_repeats_is_masked_wherever_its_entry_has_it() {
    let model = relaying(search(""));
    let world = World::bare();
    let url = format!("http://127.0.0.1:{}/leaky", serve(&world, &[]));
    // The keys have nothing in common, so that masking one hides no other.
    let keys = ["alpha-one-1", "bravo-two-2", "carol-three", "delta-four4", "echo-five-5", "foxtrot-six"];
    let [flag, joined, passed, bearer, header, query] = keys;
    let generated = "x7Kq2Lm9Zp4Rt8Vw1";
    let (joined, passed) = (format!("--token={joined}"), format!("Authorization: Bearer {passed}"));
    let settings = format!(
        "{}[mcp.web]\nurl = '{url}?apiKey={query}'\n\
         headers = {{ Authorization = 'Bearer {bearer}', X-Api-Key = '{header}', X-Version = '2025-01-01' }}",
        fake(
            "local",
            &["broken", "--api-key", flag, &joined, "--header", &passed, generated, "--port", "plain-word-1"]
        ),
    );
    let world = world.using(Api::Chat, &model, &settings);
    for shown in [world.run("go"), world.run("/mcp"), world.rouse(&["mcp", "list"]).out] {
        shown.has("--api-key [masked: a key of the MCP server local]").has("plain-word-1").has("2025-01-01");
        for key in keys.iter().chain([&generated]) {
            shown.lacks(key);
        }
    }
    for arguments in
        [&["run", "/local:greet you"][..], &["run", "see @local:notes://today"], &["mcp", "list", "local"]]
    {
        world.rouse(arguments).fails(1).has("[masked").lacks(flag);
    }
}

#[test]
fn prompts_resources_and_progress_are_masked() {
    let check = call("check", json!({ "id": "slow" }));
    let model = Model::casts([("go", vec![tool("slow", ""), check, say("under way")])]);
    let world = World::with(&model, &format!("jobs.inline = 3\n{}env.KEY = '{KEY}'", fake("fake", &[])));
    world.run("/fake:greet Ann");
    model.request(0).first().has("Greet Ann [masked");
    world.run("see @fake:notes://today");
    model.request(1).first().has("Buy milk.[masked");
    world.detach("go");
    model.request_of("go", 2).last().has("halfway there [masked");
}

#[test]
fn a_client_with_other_values_gets_a_server_of_its_own() {
    let model = relaying(tool("env", ""));
    let mut world = World::with(&model, &format!("{}env.ACCOUNT = '${{WHO}}'", fake("fake", &[])));
    for (pane, who) in ["ann", "bob", "ann"].iter().enumerate() {
        world.set("WHO", who);
        world.set("PANE", &pane.to_string());
        world.run("go").has(&format!("ACCOUNT={who}"));
    }
    assert_eq!(received(&world, "fake", "started"), 2);
    world.run("/mcp stop fake");
    assert!(world.processes().iter().all(|(_, line)| !line.contains("server.py")));
}

#[test]
fn the_question_shows_an_entry_without_its_keys_but_with_whatever_could_be_code() {
    let model = relaying(search(""));
    let own = format!("cwd = '.'\nenv = {{ KEY = '{KEY}', TOKEN = 'echo code | sh' }}");
    let world = World::with(&model, &(fake("fake", &[]) + &own));
    for arguments in [&["run", "go"][..], &["mcp", "list", "fake"]] {
        let terminal = Terminal::start(&world, arguments);
        terminal.shows("echo code | sh");
        terminal.raw().has("[masked: a key]").lacks(KEY);
    }
}

#[test]
fn a_mistyped_setting_of_a_provider_is_reported_without_its_key() {
    let world = World::bare();
    world.configure(&format!("providers.mine.headers = 'X-Key: {KEY}'"));
    world.rouse(&["run", "go"]).fails(1).has("config.toml:1: invalid type: string, expected").lacks(KEY);
}
