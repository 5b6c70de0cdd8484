//! What users have stored must open in every later version. Never change the files in `tests/stored/`; add to them.

use std::fs;

use crate::support::*;

/// Fills the state directory from a folder of `tests/stored/`, whose agents worked in `/project`.
fn restore(world: &World, format: &str) {
    let stored = format!("{REPOSITORY}/tests/stored/{format}/");
    for file in glob::glob(&format!("{}**/*.*", glob::Pattern::escape(&stored))).unwrap().flatten() {
        let text = fs::read_to_string(&file).unwrap().replace("/project", world.project.to_str().unwrap());
        world.write(world.state().join(file.strip_prefix(&stored).unwrap()), text);
    }
}

#[test]
fn format_1_opens_whole_and_carries_on() {
    let model = Model::plays([call("check", json!({ "id": "count" }))]);
    let world = World::with(&model, "approval = 'auto'\njobs.keep = '1000years'");
    restore(&world, "1");

    let transcript = world.rouse(&["log", "aqp1kpq"]).ok();
    transcript.has("Count, and fix the note.").has("+the note").has("All is done.").lacks("damaged");
    world.rouse(&["log", "a0v7m67"]).ok().has("It says hello.").lacks("damaged");
    world.rouse(&["log", "jx518wp"]).ok().has("1\r\n2\r\n3");
    world.rouse(&["wait", "jx518wp"]).fails(1);

    world.rouse(&["run", "--resume", "aqp1kpq", "again"]).ok();
    model.request(0).told().has("teh note").has("exited with code 3").has("It says hello.").has("again");
    model.request(1).last().has("exited with code 3");
}

#[test]
fn a_file_from_a_newer_version_is_refused_and_left_as_it_is() {
    let model = Model::plays([]);
    let world = World::new(&model);
    let id = world.detach("go");
    let newer = r#"{"version":2,"projects":[],"more":1}"#;
    let file = world.write(world.state().join("trusted.json"), newer);
    world.rouse(&["send", &id, "/trust"]).fails(1).has("trusted.json was written by a newer rouse");
    assert_eq!(world.read(file), newer);
}
