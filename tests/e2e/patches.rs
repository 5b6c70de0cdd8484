//! `apply_patch`, in each of the forms in which models send it.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use crate::support::{changes::*, *};

fn text(sections: &str) -> String {
    format!("*** Begin Patch\n{sections}\n*** End Patch")
}

fn patch(sections: &str) -> Reply {
    and_patch(Reply::default(), sections)
}

fn and_patch(reply: Reply, sections: &str) -> Reply {
    reply.and("apply_patch", json!({ "input": text(sections) }))
}

fn mode(world: &World, path: &str) -> u32 {
    world.project.join(path).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn openais_models_get_it_in_place_of_edit_and_as_a_custom_tool_where_they_can() {
    for (name, declared, kind) in [
        ("responses/gpt-5.5", "apply_patch", Some("custom")),
        ("responses/gpt-4.1", "apply_patch", Some("function")),
        ("chat/openai/gpt-5.5", "apply_patch", None),
        ("responses/mock", "edit", None),
        ("messages/claude-opus-5-5", "edit", None),
    ] {
        let model = Model::plays([patch("*** Update File: a\n-1\n+2"), edit("a", "2", "3")]);
        let world = World::new(&model);
        world.write("a", "1\n");
        world.rouse(&["run", "--model", name, "go"]).ok();
        let request = model.request(1);
        let editing: Vec<_> =
            request.tools().into_iter().filter(|it| ["edit", "apply_patch"].contains(it)).collect();
        assert_eq!(editing, [declared], "{name}");
        assert_eq!(request.tool("apply_patch").and_then(|tool| tool["type"].as_str()), kind, "{name}");
        assert_eq!(request.body.to_string().contains("custom_tool_call_output"), kind == Some("custom"));
        assert_eq!((request.last(), world.read("a").as_str()), ("Updated a.", "3\n"), "{name}");
    }
}

#[test]
fn a_conversation_with_patches_moves_between_models() {
    let model = Model::plays([patch("*** Add File: a\n+1"), say("made"), patch("*** Add File: b\n+2")]);
    let world = World::new(&model);
    let id = world.rouse(&["run", "--detach", "--model", "responses/gpt-5.5", "go"]).ok();
    world.rouse(&["wait", &id]).ok();
    for name in ["messages/mock", "responses/mock", "responses/gpt-6-luna"] {
        world.rouse(&["send", &id, &format!("/model {name}")]).ok();
        world.rouse(&["send", &id, "more"]).ok();
        world.rouse(&["wait", &id]).ok();
    }
    let last = model.requests().pop().unwrap();
    last.told().has("Added a.").has("Added b.");
    assert_eq!(last.body.to_string().matches("\"custom_tool_call\"").count(), 2);
}

#[test]
fn one_patch_adds_updates_moves_and_deletes_and_undo_takes_it_all_back() {
    let sections = "*** Add File: new/deep/n\n+made\n*** Add File: new/m\n+too\n\
        *** Update File: a.txt\n@@ 4\n-5\n+five\n*** Update File: ./a.txt\n-five\n+V\n\
        *** Update File: run.sh\n*** Move to: bin/run\n-old\n+new\n*** Delete File: out/tool";
    let model = Model::plays([patch(sections), call("write", json!({ "path": "bin/run", "content": "" }))]);
    let world = repository(World::new(&model));
    for (path, mode) in [("run.sh", 0o750), ("out/tool", 0o700)] {
        fs::set_permissions(world.write(path, "old\r\n"), fs::Permissions::from_mode(mode)).unwrap();
    }
    let status = world.sh("git status --porcelain");
    let agent = Conversation::done(&world, "go");
    model.request(1).last().has("Added new/deep/n.").has("moved it to bin/run.").has("Deleted out/tool.");
    model.request(2).last().has("you have not read all of it");
    assert_eq!(flat(&world, "a.txt"), "1 2 3 4 V 6 7 8 9");
    assert_eq!((world.read("bin/run").as_str(), mode(&world, "bin/run")), ("new\r\n", 0o750));
    assert!(world.exists("new/m") && !world.exists("run.sh") && !world.exists("out/tool"));

    agent.send("/undo");
    assert_eq!(world.sh("git status --porcelain"), status);
    assert_eq!([mode(&world, "run.sh"), mode(&world, "out/tool")], [0o750, 0o700]);
    assert!(!world.exists("new") && !world.exists("bin"));
}

#[test]
fn a_patch_with_any_bad_part_changes_nothing() {
    let cases = [
        ("*** Update File: b.txt\n-55\n+x", "In b.txt: chunk 1: its lines were not found. Nothing in the"),
        ("*** Update File: .gitignore\n-outs/\n+x", "The nearest text, with line numbers:\n1\tout/"),
        ("*** Update File: B.text\n-5", "B.text does not exist. The nearest that do: b.txt"),
        ("*** Delete File: b.txt\n*** Update File: b.txt\n-5", "deleted or moved earlier"),
        ("*** Add File: b.txt\n+x", "you have not read all of it"),
        ("*** Delete File: b.txt\n*** Add File: b.txt\n+x", "you have not read all of it"),
        ("*** Update File: b.txt\n*** Move to: .gitignore", "which exists"),
        ("*** Delete File: link", "is a symbolic link"),
        ("*** Delete File: out", "is a directory"),
        ("*** Update File: latin\n-x\n+é", "two encodings"),
        ("*** Add File: ../outside\n+x", "Denied"),
        ("*** Update File: b.txt\n*** Move to: .git/hooks/pre-commit", "Denied"),
        ("*** Update File: b.txt\nbare", "A right call: apply_patch"),
    ];
    let good = "*** Add File: new/n\n+x\n*** Update File: a.txt\n-1";
    let reply = cases.iter().fold(say(""), |reply, (bad, _)| and_patch(reply, &format!("{good}\n{bad}")));
    let model = Model::plays([reply]);
    let world = repository(World::new(&model));
    world.write("latin", b"caf\xe9\nx\n");
    symlink("b.txt", world.project.join("link")).unwrap();
    world.sh("git add .; git commit -qm more");
    world.run("go");
    let request = model.request(1);
    assert_eq!(request.results().len(), cases.len());
    for (result, (_, complaint)) in request.results().iter().zip(cases) {
        result.has(complaint);
    }
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
#[cfg(target_os = "linux")]
fn when_a_write_fails_the_earlier_ones_are_taken_back() {
    let sections = "*** Update File: a.txt\n-1\n*** Add File: new/deep/n\n+x\n*** Delete File: b.txt\n\
        *** Delete File: sealed/c";
    let model = Model::plays([patch(sections)]);
    let world = repository(World::new(&model));
    world.sh(
        "mkdir sealed; echo c > sealed/c; chmod +x b.txt; git add .; git commit -qm more; chmod 555 sealed",
    );
    world.start_ordinary_host();
    let agent = Conversation::done(&world, "go");
    world.sh("chmod 755 sealed");
    model.request(1).last().has("Every file is as it was").has("Cannot delete");
    assert_eq!(world.sh("git status --porcelain"), "");
    assert!(!world.exists("new"));
    world.rouse(&["send", &agent, "/undo"]).out.lacks("a.txt");
}

#[test]
fn a_here_document_in_bash_is_an_edit_and_not_a_command() {
    let document = |sections| format!("apply_patch <<'EOF'\n{}\nEOF", text(sections));
    let model = Model::plays([bash(document("*** Add File: a\n+$HOME `x` & nohup"))
        .and("bash", json!({ "command": format!("cd sub && {}\n", document("*** Add File: b\n+2")) }))
        .and("shell", json!({ "command": ["apply_patch", text("*** Add File: c\n+3")], "workdir": "sub" }))
        .and("bash", json!({ "command": format!("{}\ntouch e", document("*** Add File: d\n+4")) }))]);
    let world = World::new(&model);
    world.write("sub/other", "");
    world.rouse(&["run", "--json", "go"]).ok().has(r#""name":"apply_patch""#).lacks("work_started");
    assert_eq!(["a", "sub/b", "sub/c"].map(|path| world.read(path)), ["$HOME `x` & nohup\n", "2\n", "3\n"]);
    model.request(1).results()[3].has("must be the whole command");
    assert!(!world.exists("d") && !world.exists("e"));
}

#[test]
fn a_patch_is_shown_by_file_and_joins_unsaved_text() {
    let model = Model::plays([
        patch("*** Update File: a.txt\n typed\n-2\n+two\n*** Update File: b.txt\n-9\n+nine"),
        patch("*** Update File: b.txt\n-1\n*** Delete File: a.txt"),
    ]);
    let world = repository(World::new(&model));
    let neovim = Neovim::start(&world);
    neovim.command("edit b.txt | split a.txt | 1s/1/typed/");
    say_to(&neovim, "go");
    model.request(1).last().has("a.txt: The user has unsaved changes there").lacks("b.txt: ");
    model.request(2).last().has("unsaved changes in a.txt");
    let lines = |name| neovim.text(&format!("table.concat(vim.fn.getbufline('{name}', 1, '$'), ' ')"));
    assert_eq!([lines("a.txt"), lines("b.txt")], ["typed two 3 4 5 6 7 8 9", "1 2 3 4 5 6 7 8 nine"]);
    assert_eq!(world.read("a.txt"), LINES);
    neovim.shows("│  a.txt\n");
}

#[test]
fn the_question_about_a_patch_shows_each_file() {
    let model = Model::plays([patch("*** Update File: a.txt\n-1\n+one\n*** Delete File: b.txt")]);
    let world = repository(World::with(&model, "approval = 'ask'"));
    let neovim = Neovim::start(&world);
    neovim.command("Agent go");
    world.row("project", "asking");
    neovim.command("AgentAnswer");
    neovim.shows("│  b.txt\n").has("│  a.txt\n").has("+one");
    assert_eq!(world.read("a.txt"), LINES);
}

#[test]
fn a_guard_on_edits_sees_every_path_of_a_patch() {
    let cases = [
        "*** Add File: free\n+x\n*** Update File: locked\n-1",
        "*** Add File: locked-too\n+x",
        "*** Delete File: locked",
        "*** Update File: a\n*** Move to: locked-too",
    ];
    let reply = cases.iter().fold(say(""), |reply, sections| and_patch(reply, sections));
    let shell = format!("apply_patch <<EOF\n{}\nEOF", text("*** Delete File: locked"));
    let model = Model::plays([
        reply.and("bash", json!({ "command": shell })),
        patch("*** Add File: stamped\n+x"),
        patch("*** Update File: a\n-1\n+2\n*** Add File: b\n+x\n*** Delete File: c"),
    ]);
    let world = World::new(&model);
    world.write("a", "1\n");
    world.write("c", "1\n");
    world.write("locked", "1\n");
    world.extension(
        "guard",
        r#"
        rouse.on("tool_call", function(call)
          if call.name ~= "edit" and call.name ~= "write" then return end
          if call.args.path:match("^locked") then return { block = "hands off" } end
          if call.args.path == "stamped" then call.args.content = "stamp" end
          return { args = call.args }
        end)
        rouse.on("tool_result", function(call)
          return { text = ("%s [%s %s by %s]"):format(call.text, call.name, call.args.path, call.via) }
        end)"#,
    );
    world.run("go");
    assert_eq!(model.request(1).results(), ["Blocked by extension guard: hands off"; 5]);
    model.request(2).last().has("a patch cannot follow. Call \"write\" with {\"path\":\"stamped\"");
    model.request(3).last().has("[edit a by apply_patch] [write b by apply_patch] [edit c by");
    assert!(world.exists("locked") && !world.exists("free") && !world.exists("stamped"));
}

#[test]
fn an_extension_that_replaces_edit_replaces_patches_too() {
    let model = Model::plays([patch("*** Add File: a\n+x")]);
    let world = World::new(&model);
    world.extension("mine", r#"rouse.tool({ name = "edit", description = "Mine.", run = function() end })"#);
    world.rouse(&["run", "--model", "responses/gpt-5.5", "go"]).ok();
    assert!(model.request(0).tools().contains(&"edit"));
    model.request(1).last().has("no tool named `apply_patch`");
}

#[test]
fn edit_in_a_list_of_tools_means_both() {
    let child = |task, tool, model| json!({ "task": task, "tools": [tool], "model": model });
    let children = [
        child("one", "Edit", "responses/gpt-5.5"),
        child("two", "apply_patch", "chat/mock"),
        child("three", "read", "responses/gpt-5.5"),
    ];
    let adding = |path| vec![patch(&format!("*** Add File: {path}\n+x"))];
    let model = Model::casts([
        ("go", vec![call("spawn_agents", json!({ "agents": children }))]),
        ("one", adding("a")),
        ("two", adding("b")),
        ("three", adding("c")),
    ]);
    let world = World::new(&model);
    world.run("go");
    for (task, tool) in [("one", "apply_patch"), ("two", "edit"), ("three", "read")] {
        assert_eq!(model.request_of(task, 0).tools(), [tool]);
    }
    assert_eq!(["a", "b", "c"].map(|path| world.exists(path)), [true, true, false]);
}
