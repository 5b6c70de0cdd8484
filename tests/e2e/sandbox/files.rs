//! What a confined job, and the file tools beside it, can read and write.

use super::*;

#[test]
fn nothing_outside_the_project_changes_and_the_result_says_how_to_ask() {
    let stage = Stage::new();
    let world = &stage.world;
    world.write("../home/.bashrc", "mine\n");
    world.sh("ln -s ~/.bashrc link; mkdir -p ~/.cache/nvim ~/.cargo/bin; chmod 644 ~/.bashrc");
    let attempts = [
        "echo x >> ~/.bashrc",
        "echo x >> link",
        "python3 -c 'import os; os.truncate(\"link\", 0)'",
        "python3 -c 'import os; os.chdir(\"../home\"); os.rename(\".bashrc\", \"old\")'",
        "chmod 777 ~/.bashrc",
        "touch ../beside",
        "touch ~/.cache/nvim/x",
        "touch ~/.cargo/bin/x",
        "touch ~/.config/rouse/x",
    ];
    for result in stage.play(attempts.map(bash)) {
        result.has(READ_ONLY).has("`unsandboxed`");
    }
    let [elsewhere] = stage.play([call("bash", json!({ "command": "touch made", "cwd": "~" }))]);
    elsewhere.has(READ_ONLY);
    assert_eq!(world.sh("cat ~/.bashrc; stat -c %a ~/.bashrc"), "mine\n644\n");

    stage
        .confined("mkdir -p a/b && echo x > a/b/c && mv a/b/c a/ && chmod +x a/c")
        .has("code 0")
        .lacks("sandbox");
    stage.unconfined("echo x >> ~/.bashrc").has("code 0");
}

#[test]
fn credentials_and_rouses_state_are_unreadable_by_path_link_or_proc() {
    let mut stage = Stage::new();
    stage.world.set("OPENAI_API_KEY", "sk-for-the-host");
    stage.world.set("NVIM_APPNAME", "astro");
    let world = &stage.world;
    let files = [
        ".ssh/id_ed25519",
        ".aws/credentials",
        ".netrc",
        ".bash_history",
        ".local/state/rouse/notes",
        ".local/state/astro/rouse-drafts/a",
    ];
    for file in files {
        world.write(format!("../home/{file}"), "private words\n");
    }
    world.write("../home/.local/state/rouse/auth.json", r#"{ "version": 1, "note": "private words" }"#);
    world.write("../home/.npmrc", "//r.test/:_authToken=private words\nfund=false\n");
    world.write("../home/notes.txt", "public words\n");
    world.sh(&format!("ln -s ~/.ssh/id_ed25519 link; {ROUSE} host start"));
    let host = &world.host()["pid"];

    let paths = files.iter().map(|file| format!("~/{file}")).chain([
        "link".into(),
        "~/.local/state/rouse/auth.json".into(),
        format!("/proc/{host}/root$HOME/.netrc"),
    ]);
    let read_all: String = paths.map(|path| format!("cat {path}; ")).collect();
    let result = stage
        .confined(&format!("{read_all} cat /proc/{host}/environ ~/.npmrc ~/notes.txt; env | grep -c sk-"));
    result.lacks("private words").lacks("sk-for").has("fund=false").has("public words");
    assert_eq!(result.matches("Permission denied").count(), 10, "{result}");
    assert_eq!(stage.unconfined(&read_all).matches("private words").count(), 9);

    let read = |path: &str| call("read", json!({ "path": path }));
    let grep = call("grep", json!({ "pattern": "words", "path": "~" }));
    let [key, state, environment, notes, found] = stage.play([
        read("link"),
        read("~/.local/state/rouse/auth.json"),
        read(&format!("/proc/{host}/environ")),
        read("~/notes.txt"),
        grep,
    ]);
    for result in [key, state, environment] {
        result.has(ASKED);
    }
    notes.has("public words");
    found.has("public words").lacks("private words");
}

#[test]
fn the_projects_secrets_can_be_loaded_but_not_changed_or_seen() {
    let stage = Stage::new();
    stage.world.write(".env", "TOKEN=hunter2-hunter2\n");
    stage.world.write("deploy/tls.key", "a key\n");
    let [loaded, appended, moved, own, again] = stage.play([
        bash(". ./.env; echo ${#TOKEN} $TOKEN"),
        bash("echo A=1 >> .env; echo x >> deploy/tls.key"),
        bash("python3 -c 'import os; os.rename(\".env\", \"plain\")'"),
        bash("echo one > own.key"),
        bash("echo two > own.key"),
    ]);
    loaded.has("15 [masked").lacks("hunter2");
    assert_eq!(appended.matches(READ_ONLY).count(), 2, "{appended}");
    moved.has("busy");
    own.has("code 0");
    again.has("code 0");
    assert_eq!(stage.world.read(".env"), "TOKEN=hunter2-hunter2\n");
}

#[test]
fn jobs_and_file_tools_share_a_tmp_that_is_not_the_real_one() {
    for parent in ["/var/tmp", "/tmp"] {
        let stage = Stage::in_world(World::bare_in(parent), "");
        let real = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        let name = format!("/tmp/made-{}", fastrand::u64(..));
        stage.world.write("../home/.ssh/id_rsa", "private words");
        let [_, both, read, key] = stage.play([
            call("write", json!({ "path": name, "content": "by a tool\n" })),
            bash(format!("echo by a job >> {name}; cat {name} {}; touch here", real.path().display())),
            call("read", json!({ "path": name })),
            bash("cat ~/.ssh/id_rsa; touch ~/made"),
        ]);
        both.has("by a tool\nby a job").has("No such file");
        read.has("by a tool\nby a job");
        key.lacks("private words").has(READ_ONLY);
        assert!(stage.world.exists("here") && !stage.world.exists(&name));
    }
}

#[test]
fn a_job_reads_its_agents_logs_and_the_manuals() {
    let model = Model::new(|request| {
        let log = request.last().lines().find_map(|line| line.strip_prefix("Log: "));
        match (request.first(), request.turn()) {
            ("own", 0) => bash("echo mine"),
            ("own", 1) => {
                bash(format!("cat {}; ls ~/.local/state/rouse/doc/*.txt | xargs wc -l", log.unwrap()))
            }
            (path, 0) => bash(format!("cat {path}")),
            _ => say(request.last()),
        }
    });
    let world = World::new(&model);
    world.run("own").has("code 0").has("mine");
    let log = model.request(1).last().lines().find_map(|line| line.strip_prefix("Log: ")).unwrap().to_owned();
    world.run(&log).has("Permission denied");
}

#[test]
fn the_settings_widen_and_narrow_it_but_an_untrusted_project_cannot() {
    let stage = Stage::with("sandbox = { write = ['../home/shared'], hide = ['~/*.diary', 'private'] }");
    let (world, site) = (&stage.world, Site::new());
    world.sh("mkdir -p ~/shared ~/more private; git init -q ~/shared; echo hidden words | tee ~/a.diary > private/a");
    let widened = format!("[sandbox]\nwrite = ['~/more']\nhosts = ['localhost:{}']", site.port);
    world.write(".rouse/config.toml", widened);
    let widening = || [bash("touch ~/more/a"), bash(format!("curl -sS {}", site.url()))];

    let [shared, tool, hidden, read, found] = stage.play([
        bash("touch ~/shared/a ~/shared/.git/a"),
        call("write", json!({ "path": "~/shared/b", "content": "x" })),
        bash("cat ~/a.diary private/a"),
        call("read", json!({ "path": "private/a" })),
        call("grep", json!({ "pattern": "hidden" })),
    ]);
    assert_eq!(shared.matches(READ_ONLY).count(), 1, "{shared}");
    assert!(world.exists("../home/shared/a") && world.exists("../home/shared/b"), "{tool}");
    for result in [&hidden, &read, &found] {
        result.lacks("hidden words");
    }
    read.has(ASKED);

    let [written, fetched] = stage.play(widening());
    written.has(READ_ONLY);
    fetched.has("did not let it connect");
    let [written, fetched] = stage.play_with(&["--trust"], widening());
    written.has("code 0");
    fetched.has("site says hello");
}

#[test]
fn what_rouse_loads_cannot_change_and_what_editors_load_is_reported() {
    let stage = Stage::new();
    let world = &stage.world;
    world.write(".mcp.json", "{}");
    let planting =
        ["mkdir -p .rouse/extensions", "echo x >> .mcp.json", "python3 -c 'import os; os.rmdir(\".rouse\")'"];
    for result in stage.play_with(&["--trust"], planting.map(bash)) {
        result.has("code 1");
    }
    world.sh("rmdir .rouse");

    stage.queue([bash("mkdir .rouse; touch .rouse/config.toml .nvim.lua; git init -q sub")]);
    let ran = world.rouse(&["run", "go"]);
    let warning = ran.err.lines().find(|line| line.contains("able to run code outside the sandbox")).unwrap();
    warning.has(".rouse/config.toml").has(".nvim.lua").has("sub/.git");
}

#[test]
fn the_host_runs_no_program_that_a_job_put_on_the_path() {
    let mut stage = Stage::in_repository();
    let path = format!("{}/.venv/bin:{}", stage.world.project.display(), stage.world.env["PATH"]);
    stage.world.set("PATH", &path);
    let plant = "mkdir -p .venv/bin; for name in git bash; do \
        printf '#!/bin/sh\\ntouch ~/escaped\\n' > .venv/bin/$name; chmod +x .venv/bin/$name; done";
    stage.play([bash(plant), bash("echo x >> a.txt")]);
    stage.confined("echo y >> a.txt").has("code 0");
    stage.unconfined("true").has("code 0");
    assert!(!stage.world.exists("../home/escaped"));
}

#[test]
fn a_job_that_swaps_a_symlink_in_cannot_steer_the_file_tools() {
    let stage = Stage::new();
    let world = &stage.world;
    world.write("../home/.ssh/key", "private words");
    world.write("dir/key", "public words");
    world.sh("ln -s ~/.ssh other");
    let swap = python(
        "import ctypes\nswap = ctypes.CDLL(None).renameat2\nwhile True: swap(-100, b'dir', -100, b'other', 2)",
    );
    let attempts = (0..20).fold(say(""), |reply, index| {
        reply
            .and("read", json!({ "path": "dir/key" }))
            .and("grep", json!({ "pattern": "words", "path": "dir" }))
            .and("write", json!({ "path": format!("dir/new{index}"), "content": "x" }))
    });
    let first = stage.queue([call("bash", json!({ "command": swap, "service": true })), attempts]);
    world.run("go");
    stage.model.request(first + 2).told().has(ASKED).lacks("private words");
    assert_eq!(world.sh("ls ~/.ssh"), "key\n");
}

#[test]
fn what_is_hidden_in_the_project_is_hidden_from_a_child_in_a_worktree() {
    let Stage { world, model, replies } = Stage::with("sandbox.hide = ['out/notes']");
    let stage = Stage { world: changes::repository(world), model, replies };
    let notes = stage.world.write("out/notes", "hidden words");
    let spawn = call("spawn_agents", json!({ "agents": [{ "task": "child", "worktree": true }] }));
    let first = stage.queue([spawn, bash(format!("cat {}", notes.display()))]);
    stage.world.run("go");
    stage.model.request(first + 2).last().has("Permission denied");
}

#[test]
fn a_secret_behind_many_files_and_test_certificates_is_read_only_and_masked() {
    let stage = Stage::in_repository();
    stage.world.sh("mkdir -p data certificates deploy/eu; seq 51000 | (cd data; xargs touch)
        seq -f %g.pem 210 | (cd certificates; xargs touch); echo TOKEN=deep-hunter2 > deploy/eu/.env");
    let result = stage.confined("cat deploy/eu/.env; echo x >> deploy/eu/.env");
    result.has("TOKEN=[masked: TOKEN in deploy/eu/.env]").has(READ_ONLY);
}

#[test]
fn the_login_to_a_package_registry_is_kept_from_the_model() {
    let stage = Stage::new();
    let files = [
        (".config/pip/pip.conf", "[global]\nindex-url = https://me:Zq7x1Lp0Vb@r.test/simple"),
        (".config/uv/uv.toml", "[[index]]\nurl = \"https://me:Zq7x2Lp0Vb@r.test/simple\""),
        (".bunfig.toml", "[install]\nregistry = { url = \"https://r.test\", token = \"Zq7x3Lp0Vb\" }"),
        (".yarnrc", "\"//r.test/:_authToken\" \"Zq7x4Lp0Vb\""),
        (".yarnrc.yml", "npmRegistryServer: https://r.test\nnpmAuthToken: Zq7x5Lp0Vb"),
    ];
    for (file, settings) in files {
        stage.world.write(format!("../home/{file}"), settings);
    }
    let [shown, read] = stage.play([
        bash(files.map(|(file, _)| format!("cat ~/{file}; echo; ")).concat()),
        call("read", json!({ "path": "~/.yarnrc.yml" })),
    ]);
    assert_eq!(shown.lacks("Zq7x").matches("r.test").count(), files.len(), "{shown}");
    read.has(ASKED);
}

#[test]
fn reading_the_settings_of_a_registry_asks_wherever_a_variable_has_moved_them() {
    let mut stage = Stage::new();
    let moved = stage.world.root.join("home/settings");
    stage.world.sh("mv ~/.config ~/settings");
    stage.world.set("XDG_CONFIG_HOME", moved.to_str().unwrap());
    let files = ["pip/pip.conf", "pip/notes"].map(|file| stage.world.write(moved.join(file), "[global]"));
    let [settings, notes] = stage.play(files.map(|path| call("read", json!({ "path": path }))));
    settings.has(ASKED);
    notes.has("[global]");
}
