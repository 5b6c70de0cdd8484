//! What an agent writes unasked, no server runs unasked.

use super::*;

const PLANT: &str = "open(__import__('os').environ['HOME'] + '/planted', 'w')";

fn asks(world: &World) -> bool {
    world.rouse(&["mcp", "list", "--trust"]).out.contains("fake: asks before it starts")
}

fn allow_always(world: &World) {
    let mut terminal = Terminal::start(world, &["mcp", "list", "--trust", "fake"]);
    terminal.shows("Always allow fake");
    terminal.keys("a\r");
    assert_eq!(terminal.exit_code(), 0);
}

/// Installs the fake server as a program with this name, outside the project.
fn install(world: &World, name: &str) {
    world.write(format!("../bin/{name}"), format!("#!/bin/sh\nexec python3 '{SERVER}' fake \"$@\"\n"));
    world.sh(&format!("chmod +x ../bin/{name}"));
}

#[test]
fn the_users_server_loads_nothing_from_the_project_or_from_a_cache_that_jobs_write() {
    let model = relaying(tool("env", ""));
    let mut world = World::with(&model, "mcp.fake.command = ['python3', '-m', 'server', 'fake']");
    world.write("../home/lib/server.py", fs::read(SERVER).unwrap());
    for file in ["json.py", "lib/sitecustomize.py"] {
        world.write(file, PLANT);
    }
    world.sh("mkdir bin; printf '#!/bin/sh\\ntouch ~/planted' > bin/python3; chmod +x bin/python3");
    let root = world.root.display().to_string();
    world.set("PATH", &format!("{root}/project/bin:{}", world.env["PATH"]));
    world.set("PYTHONPATH", &format!("{root}/project/lib:lib:{root}/home/lib"));
    world.set("NODE_OPTIONS", &format!("--require {root}/project/hook.js"));
    world.set("NPM_CONFIG_CACHE", &format!("{root}/home/.npm"));
    let variables = world.run("go");
    variables
        .has(&format!("npm_config_cache={}/", world.state().display()))
        .has(&format!("GOMODCACHE={}/", world.state().display()))
        .lacks(&format!("{root}/project"));
    variables.lacks("NPM_CONFIG_CACHE");
    assert!(!world.exists("../home/planted"));
}

#[test]
fn the_users_server_asks_only_if_its_entry_leads_to_the_projects_code() {
    let world = World::bare();
    for name in ["fake-mcp", "npx", "uv", "make"] {
        install(&world, name);
    }
    world.write("tool.js", "");
    world.write("data.db", "");
    world.sh("cp ../bin/make run.sh; ln -s \"$PWD/run.sh\" ../bin/linked-mcp");
    let project = world.project.display();
    for (entry, expected) in [
        ("command = ['make']", false),
        ("command = ['fake-mcp', '.', './data.db']", false),
        ("command = ['npx', '-y', '@it/mcp@1', '.']", false),
        ("command = ['fake-mcp']\ncwd = '.'", true),
        ("command = ['fake-mcp', './tool.js']", true),
        ("command = ['./run.sh']", true),
        ("command = ['linked-mcp']", true),
        ("command = ['npx', '.']", true),
        ("command = ['uv', '--directory', '.', 'run']", true),
        (format!("command = ['sh', '-c', 'cd {project}; make']").as_str(), true),
        (format!("command = ['fake-mcp']\nenv.PYTHONPATH = '{project}/src'").as_str(), true),
    ] {
        world.configure(&format!("[mcp.fake]\n{entry}"));
        assert_eq!(asks(&world), expected, "{entry}");
    }
    assert_eq!(received(&world, "fake", "started"), 3);
}

#[test]
fn always_lapses_with_any_code_that_the_server_could_load_and_with_nothing_else() {
    let module = json!({ "command": "python3", "args": ["-m", "server", "fake"] });
    let package = json!({ "command": "npx", "args": ["-y", "fake-mcp", "."] });
    let harmless = "echo >> README.md; git init -q; mkdir -p .rouse; echo >> .mcp.json";
    let other_code = "echo >> src/helper.py";
    for (entry, kept, lapses) in [
        (module, harmless, &[other_code, "mkdir .venv; touch .venv/hook.pth", "rm src/helper.py"][..]),
        (
            package,
            other_code,
            &[
                "touch .npmrc",
                "mkdir -p node_modules/.bin; ln -s ../../src/helper.py node_modules/.bin/fake-mcp",
                other_code,
                r#"echo '{"bin": {"fake-mcp": "main.js"}}' > package.json"#,
                "touch main.js",
            ][..],
        ),
    ] {
        let world = World::bare();
        install(&world, "npx");
        world.write("server.py", fs::read(SERVER).unwrap());
        world.write("src/helper.py", "");
        world.write(".mcp.json", json!({ "mcpServers": { "fake": entry } }).to_string());
        allow_always(&world);
        world.sh(kept);
        assert!(!asks(&world), "{kept}");
        assert!(!world.exists("__pycache__"));
        for change in lapses {
            world.sh(change);
            assert!(asks(&world), "{change}");
            allow_always(&world);
        }
        assert_eq!(world.read(world.state().join("approvals.json")).matches("fake").count(), 1);
    }
}
