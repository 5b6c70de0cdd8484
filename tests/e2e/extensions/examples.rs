//! The examples, both as they are and as each release had them.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
};

use crate::{
    support::*,
    usage::{STATUSLINE, SUNDAY_EVENING, codex, window},
};

fn example(world: &World, name: &str) {
    world.extension(name, &world.read(format!("{REPOSITORY}/examples/{name}.lua")));
}

/// The example's distinct sources. A release's folder leaves out those that are as in the release before.
fn versions(name: &str) -> BTreeSet<String> {
    let root = glob::Pattern::escape(REPOSITORY);
    let released = glob::glob(&format!("{root}/tests/stored/extensions/*/{name}.lua")).unwrap();
    let released: Vec<_> = released.map(Result::unwrap).collect();
    assert!(!released.is_empty(), "no release had {name}");
    let present = fs::read_to_string(format!("{REPOSITORY}/examples/{name}.lua"));
    released.iter().map(|file| fs::read_to_string(file).unwrap()).chain(present).collect()
}

/// Puts a script on the PATH in place of a program that calls a remote service or may not be installed.
fn program(world: &mut World, name: &str, script: &str) {
    let file = world.write(format!("../bin/{name}"), format!("#!/bin/bash\n{script}"));
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_rtk_example_rewrites_commands_when_rtk_says_so() {
    for source in versions("rtk") {
        let model = Model::plays([bash("echo \"it's\"").and("bash", json!({ "command": "pwd" }))]);
        let mut world = World::new(&model);
        program(
            &mut world,
            "rtk",
            r#"echo warning >&2; [[ $3 == echo* ]] || exit 1; echo "$3 rewritten"; exit 3"#,
        );
        world.extension("rtk", &source);
        world.run("go");
        model.request(1).results()[0].has("it's rewritten");
        model.request(1).results()[1].has("/project");
    }
}

#[test]
fn the_strict_example_sends_all_but_bounded_reads_to_the_monitor() {
    for source in versions("strict_bash") {
        let commands = ["ls -a | head -n 1", "make", "tail -f log", "ls; make"];
        let calls = commands
            .iter()
            .fold(monitor("m", "true"), |reply, line| reply.and("bash", json!({ "command": line })));
        let model = Model::plays([calls]);
        let world = World::new(&model);
        world.extension("strict_bash", &source);
        world.run("go");
        let blocked: Vec<_> =
            model.request(1).results().iter().map(|text| text.contains("Blocked")).collect();
        assert_eq!(blocked, [false, false, true, true, true]);
    }
}

#[test]
fn the_pull_request_example_wakes_the_agent() {
    for source in versions("watch_pr") {
        let model = Model::plays([say("on it")]);
        let mut world = World::new(&model);
        program(&mut world, "gh", r#"echo "lint fail ${*: -1}"; exit 1"#);
        world.extension("watch_pr", &source);
        world.run("/watch-pr 12").has("on it");
        model.request(0).last().has("pull request 12 did not pass").has("lint fail 12");
    }
}

#[test]
fn the_web_example_reads_a_page_as_text() {
    for source in versions("web_fetch") {
        let site = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", site.local_addr().unwrap());
        let model = Model::plays([call("web_fetch", json!({ "url": url }))]);
        let world = World::new(&model);
        world.extension("web_fetch", &source);
        let run = world.start(&["run", "go"]);
        site.set_nonblocking(true).unwrap();
        let (mut visitor, _) = eventually(|| site.accept().map_err(|error| error.to_string()));
        read_http(&mut BufReader::new(&visitor));
        write!(visitor, "HTTP/1.0 200 OK\r\n\r\n<html><script>no()</script><h1>Fish &amp; chips</h1></html>")
            .unwrap();
        drop(visitor);
        run.finish().ok();
        assert_eq!(model.request(1).last().trim(), "Fish & chips");
    }
}

#[test]
fn the_status_example_shows_in_the_chat_where_no_statusline_does() {
    for source in versions("changed_files") {
        let model = Model::plays([bash("git init -q && touch a b")]);
        let world = World::new(&model).granting(&["git init", "touch"]);
        world.extension("changed_files", &source);
        let neovim = Neovim::start(&world);
        neovim.command("Agent go");
        neovim.shows("2 changed");
    }
}

#[test]
fn each_is_under_80_lines() {
    let files = glob::glob(&format!("{}/examples/[a-z]*.lua", glob::Pattern::escape(REPOSITORY))).unwrap();
    let lengths = files.map(|file| fs::read_to_string(file.unwrap()).unwrap().lines().count());
    assert!((1..80).contains(&lengths.max().unwrap()));
}

#[test]
fn the_footer_shows_what_the_real_codex_says_in_a_fresh_neovim() {
    let mut world = World::bare();
    codex(&mut world, [window(32, 300, SUNDAY_EVENING), window(91, 10080, SUNDAY_EVENING)]);
    example(&world, "codex_usage");
    let neovim = Neovim::start(&world);
    neovim.command(STATUSLINE);
    neovim.shows("5h 32% · 7d 91%");
    assert_eq!(
        neovim.text("require('rouse').statusline()"),
        "%#DiagnosticOk#5h 32%%%* · %#DiagnosticError#7d 91%%%*"
    );
    until("Codex still runs", || !world.processes().iter().any(|(_, line)| line.contains("app-server")));
    assert_eq!(world.rows(), Vec::<Value>::new());

    fs::remove_file(world.root.join("home/.codex/auth.json")).unwrap();
    neovim.command("AgentReload");
    neovim.shows("Codex says: ").lacks("32%");
}

#[test]
fn the_monitor_wakes_the_agent_for_each_matching_line_until_it_is_killed() {
    let watch = call("watch_log", json!({ "path": "app.log", "text": "ERROR" }));
    let kill = call("kill", json!({ "id": "watch app.log" }));
    let model = Model::plays([watch, say("watching"), say("saw one"), kill, say("all over")]);
    let world = World::new(&model);
    world.write("app.log", "ERROR old\n");
    example(&world, "watch_log");
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    neovim.shows("watch_log app.log for \"ERROR\" · watching as f");
    world.row("go", "waiting");
    world.sh("printf 'fine\\nERROR one\\n' >> app.log");
    model.request(2).last().has("app.log: ERROR one");
    neovim.shows("saw one");

    neovim.command("AgentReload");
    until_shown("Loaded 1 extension", || neovim.notes());
    world.sh("echo 'ERROR two' >> app.log");
    model.request(3).told().has("app.log: ERROR two").lacks("ERROR old").lacks("fine");
    neovim.shows("all over");
    until("tail still runs", || !world.processes().iter().any(|(_, line)| line.starts_with("tail ")));
}

#[cfg(target_os = "linux")]
#[test]
fn the_monitor_shows_the_model_no_more_than_its_own_commands_would() {
    let watch = |path: &str| json!({ "path": path, "text": "=" });
    let model = Model::new(move |request| match request.turn() {
        0 => call("watch_log", watch("../home/.netrc")).and("watch_log", watch(".env")),
        _ => say("watching"),
    });
    let world = World::new(&model);
    world.write("../home/.netrc", "");
    world.write(".env", "TOKEN=hunter2-hunter2\n");
    example(&world, "watch_log");
    world.detach("go");
    model.request(1);
    world.sh("echo password=private-words >> ~/.netrc; echo SEEN=hunter2-hunter2 >> .env");
    let told = until_shown("SEEN=", || model.requests().last().unwrap().told());
    told.lacks("hunter2").lacks("private-words");
}

#[test]
fn the_review_runs_two_children_at_once_and_wakes_the_agent_with_one_list() {
    let gate = Gate::default();
    let waiting = gate.clone();
    let model = Model::new(move |request| match request.first() {
        task if task.contains("only for bugs") => say("a.rs:1: off").pause(&waiting, " by one"),
        task if task.contains("only for needless") => say("a.rs:9: too long"),
        reviews if reviews.starts_with("## bugs") => say("1. off by one\n2. too long"),
        _ => say("Two findings."),
    });
    let world = World::new(&model);
    example(&world, "review");
    let run = world.start(&["run", "/review src/"]);
    world.row("design", "done");
    world.row("bugs", "working");
    gate.open();
    run.finish().ok().has("Two findings.");
    assert_eq!(model.request_of("Review src/.", 0).tools(), ["read", "grep", "bash"]);
    assert_eq!(model.request(2).first(), "## bugs\na.rs:1: off by one\n\n## design\na.rs:9: too long");
    model.request(3).told().has("review of src/").has("1. off by one").lacks("a.rs:9");
    assert_eq!(model.requests().len(), 4);
}

#[test]
fn killing_the_review_kills_both_its_children() {
    let model = Model::new(|request| match request.first() {
        task if task.starts_with("Review ") => bash("sleep 900"),
        _ if request.last() == "never mind" => call("kill", json!({ "id": "review" })),
        _ => say("done"),
    });
    let world = World::new(&model);
    example(&world, "review");
    let id = world.detach("/review");
    let reach = |state| ["bugs", "design"].map(|child| world.row(child, state));
    reach("working");
    world.rouse(&["send", &id, "never mind"]).ok();
    reach("killed");
    world.row(&id, "done");
}

#[test]
fn the_handoff_moves_the_chat_to_a_new_conversation_that_starts_with_a_brief() {
    let model =
        Model::plays([bash("echo built"), say("It builds."), say("The build works."), say("Writing tests.")]);
    let world = World::new(&model);
    example(&world, "handoff");
    let neovim = Neovim::start(&world);
    neovim.command("Agent build it");
    neovim.shows("It builds.");
    neovim.command("Agent /handoff write tests");
    neovim.shows("Writing tests.").lacks("It builds.");
    model
        .request(2)
        .first()
        .has("[user]\nbuild it")
        .has("[bash {\"command\":\"echo built\"}]")
        .has("goal: write tests");
    model.request(3).told().has("write tests\n").has("The build works.").lacks("build it");
    neovim.command("Agent more");
    model.request(4).first().has("The build works.");
}

#[test]
fn the_cheaper_model_takes_over_at_90_percent_of_the_plan_until_the_reset() {
    let used = |percent| {
        call("ls", json!({}))
            .header("x-codex-primary-used-percent", percent)
            .header("x-codex-primary-window-minutes", "300")
    };
    let model = Model::plays([used("89"), used("90"), used("2")]);
    let mut world = World::with(&model, "budget.repeats = 0");
    world.set("ROUSE_CHEAPER_MODEL", "chat/cheap");
    example(&world, "cheaper_model");
    world.rouse(&["run", "go"]).err.has("The 5h window is 90% used, so chat/cheap takes over.");
    let models: Vec<_> = model.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(models, ["mock", "mock", "cheap", "mock"]);
}
