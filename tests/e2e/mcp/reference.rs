//! The protocol's own reference servers.

use super::*;

fn everything(tool: &str, arguments: Value) -> Reply {
    call("mcp", json!({ "server": "everything", "tool": tool, "arguments": arguments }))
}

#[test]
#[ignore = "needs the reference servers: make test-mcp"]
fn everything_works_over_stdio_and_http() {
    for is_http in [false, true] {
        let model = Model::casts([(
            "go",
            vec![
                search("sum of numbers"),
                everything("get-sum", json!({ "a": 2, "b": 3 })),
                everything("get-sum", json!({ "a": "two" })),
                everything("get-tiny-image", json!({})),
                everything("get-resource-links", json!({ "count": 2 })),
                everything("trigger-long-running-operation", json!({ "duration": 5, "steps": 5 })),
                say("under way"),
            ],
        )]);
        let (world, program) = (World::bare(), format!("{KIT}/mcp-server-everything"));
        let entry = if is_http {
            let server = world.launch(
                world.program("node").args(["-r", LOOPBACK, &program, "streamableHttp"]).env("PORT", "0"),
            );
            let said = until_shown("listening", || server.stderr());
            format!(
                "url = 'http://{}/mcp'",
                said.split_once("Confined to ").unwrap().1.lines().next().unwrap()
            )
        } else {
            format!("command = ['{program}', 'stdio']")
        };
        let world =
            world.using(Api::Messages, &model, &format!("jobs.inline = 3\n[mcp.everything]\n{entry}"));
        world.run("go");
        assert!(model.request(1).last().starts_with("server: everything, tool: get-sum (read-only)"));
        model.request(2).last().has("is 5");
        model.request(3).last().has("Its arguments: {");
        model.request(4).messages.last().unwrap().raw.has(r#""media_type":"image/png""#);
        model.request(5).last().has("[Resource demo://");
        model.request(6).last().has("goes on in the background");
        model.request(7).last().has("operation completed");

        world.run("/everything:args-prompt Oslo");
        model.request_of("/everything", 0).first().has("weather in Oslo");
        world.run("see @everything:demo://resource/dynamic/text/1");
        model.request_of("see", 0).first().has("Resource 1");
        let mut terminal =
            Terminal::start(&world, &["mcp", "call", "everything", "trigger-elicitation-request"]);
        terminal.shows("Decline");
        terminal.keys("decline\r");
        terminal.shows("User declined");
    }
}

#[test]
#[ignore = "needs the reference servers: make test-mcp"]
fn filesystem_reads_unasked_and_writes_only_with_approval() {
    let files = |tool: &str, arguments| {
        call("mcp", json!({ "server": "files", "tool": tool, "arguments": arguments }))
    };
    let write = files("write_file", json!({ "path": "b.txt", "content": "new" }));
    let model = Model::casts([
        (
            "ask",
            vec![
                files("read_text_file", json!({ "path": "a.txt" })),
                files("read_text_file", json!({ "path": "../home" })),
                write.clone(),
            ],
        ),
        ("auto", vec![write]),
    ]);
    let world = World::with(&model, &format!("mcp.files.command = ['{KIT}/mcp-server-filesystem', '.']"));
    world.write("a.txt", "old");
    world.run("ask");
    model.request(1).last().has("old");
    model.request(2).last().has("Access denied");
    model.request(3).last().has("Denied, and not run");
    assert!(!world.exists("b.txt"));
    world.rouse(&["run", "--approval", "auto", "auto"]).ok();
    assert_eq!(world.read("b.txt"), "new");
    assert_eq!(world.rouse(&["mcp", "list"]).ok(), "files: 14 tools");
}
