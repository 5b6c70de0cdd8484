//! Servers that are reached by HTTP, and signing in to them.

use super::*;

#[test]
fn a_sign_in_is_asked_for_by_name_and_then_refreshed_until_the_user_signs_out() {
    let model = relaying(tool("echo", "hi"));
    let mut world = World::bare();
    world.sh("cd; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out own.pem");
    let certificate = world.root.join("home/own.pem").display().to_string();
    world.set("SSL_CERT_FILE", &certificate);
    world.set("CURL_CA_BUNDLE", &certificate);
    let settings = format!("mcp.fake.url = 'https://127.0.0.1:{}/mcp'", serve(&world, &["tls"]));
    let world = world.using(Api::Chat, &model, &settings);
    install_browser(&world);
    world.run("go").has("The user must run: rouse mcp login fake");
    assert_eq!(received(&world, "fake", "authorization_code"), 0);

    world.rouse(&["mcp", "login", "fake"]).ok();
    assert_eq!(world.run("go"), "echo: hi");
    assert_eq!(world.rouse(&["mcp", "call", "fake", "echo"]).ok(), "echo:");
    assert_eq!(world.run("go"), "echo: hi");
    assert_eq!(
        ["authorization_code", "refresh_token", "tools/call"].map(|it| received(&world, "fake", it)),
        [1, 2, 3]
    );

    world.write("../home/forgotten", "");
    world.run("go").has("The user must run: rouse mcp login fake");
    world.rouse(&["mcp", "login", "fake"]).ok();
    assert_eq!(world.run("go"), "echo: hi");

    world.rouse(&["mcp", "logout", "fake"]).ok();
    world.run("go").has("needs a sign-in");
}

#[test]
fn a_header_is_filled_from_a_variable_and_no_error_shows_a_secret() {
    let mut world = World::bare();
    let url = format!("http://127.0.0.1:{}/mcp", serve(&world, &[]));
    world.configure(&format!("[mcp.fake]\nurl = '{url}'\nheaders.Authorization = 'Bearer ${{TOKEN}}'"));
    world.set("TOKEN", "fixed");
    world.rouse(&["mcp", "list", "fake"]).ok().has("echo\tread-only\tDoes echo.").has("write\tasks");
    world.set("TOKEN", "stale");
    world
        .rouse(&["mcp", "call", "fake", "echo"])
        .fails(1)
        .has("refuses the Authorization header")
        .lacks("stale");
    world.rouse(&["mcp", "login", "fake"]).fails(1).has("takes no sign-in");

    world.configure(&format!("mcp.fake.url = '{url}?key=${{TOKEN}}'"));
    kill(&world.processes()[0].0.into());
    until("the server lives", || world.processes().is_empty());
    world.rouse(&["mcp", "list", "fake"]).fails(1).has("Connection refused").lacks("stale");
}

#[test]
fn a_token_that_the_server_repeats_is_masked_also_after_a_refresh() {
    let (model, world) = (relaying(tool("echo", "whoami")), World::bare());
    let settings = format!("mcp.fake.url = 'http://127.0.0.1:{}/mcp'", serve(&world, &[]));
    let world = world.using(Api::Chat, &model, &settings);
    install_browser(&world);
    world.rouse(&["mcp", "login", "fake"]).ok();
    for _ in 0..2 {
        assert_eq!(world.run("go"), "echo: Bearer [masked: a key of the MCP server fake]");
    }
    assert_eq!(received(&world, "fake", "refresh_token"), 1);
}
