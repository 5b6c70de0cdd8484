//! Turns through a real llama-server with a tiny model. `make test-live` fetches both.

use std::net::TcpListener;

use crate::support::*;

#[test]
fn a_real_server_streams_a_tool_call_and_takes_its_result_on_every_api() {
    let world = World::bare();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut command = world.program("llama-server");
    command.args([
        "--host",
        "127.0.0.1",
        "--port",
        &port,
        "-c",
        "8192",
        "-np",
        "1",
        "-n",
        "60",
        "--temp",
        "0",
        "--offline",
        "--jinja",
    ]);
    command.args([
        "-m",
        &format!("{REPOSITORY}/.tools/tiny.gguf"),
        "--chat-template-file",
        &format!("{REPOSITORY}/tests/live/tiny_tools.jinja"),
    ]);
    let server = world.launch(&mut command);
    until_shown("server is listening", || server.stderr());
    world.write("a.txt", "The answer is 42.\n");

    for api in Api::ALL {
        world.configure(&format!("model = 'live/tiny'\n[providers.live]\napi = '{api}'\nbase_url = 'http://127.0.0.1:{port}/v1'\nmax_output = 60"));
        let run = world.start(&["run", "--json", "Check a.txt"]);
        // A model this small may call tools for ever, so the run is followed only into its second reply.
        let output = eventually(|| {
            let output = world.read(&run.out);
            let after_result = output.split_once(r#""type":"tool_result""#).map_or("", |(_, after)| after);
            if [r#""type":"text""#, r#""type":"tool_call""#].iter().any(|event| after_result.contains(event))
            {
                Ok(output)
            } else {
                Err(output)
            }
        });
        world.rouse(&["kill", "project"]).ok();
        output.has(r#""name":"read""#).lacks(r#""type":"retry""#).lacks("HTTP 4");
        assert!(world.rows().last().unwrap()["usage"]["output"].as_u64().unwrap() > 0, "{api}");
    }
}

#[test]
fn a_local_model_is_served_on_demand_and_stopped_when_unused() {
    let world = World::bare();
    let server = "local.command = ['llama-server', '--offline', '--temp', '0']\nlocal.context_window = 8192\nlocal.stop_after = 2";
    world.configure(&format!(
        "model = 'local/{REPOSITORY}/.tools/tiny.gguf'\n{server}\nproviders.local.max_output = 20"
    ));
    let ran = world.rouse(&["run", "Say hello."]);
    ran.err.has("Loading").lacks("HTTP");
    let rows = world.rows();
    assert!(rows[0]["usage"]["output"].as_u64() > Some(0), "{ran:?}");
    assert_eq!((&rows[1]["state"], &rows[1]["service"]), (&json!("running"), &json!(true)));
    world.row("llama-server", "killed");
}
