//! Plan mode, and how the model and the user know the mode.

use super::*;

#[test]
fn in_plan_mode_commands_run_and_nothing_in_the_project_changes() {
    let stage = Stage::in_repository();
    let [ran, touched, edited, left, noted] = stage.play_with(
        &["--approval", "plan"],
        [
            bash("python3 -c 'print(6 * 7)' | tee /tmp/answer"),
            bash("rm -r out a.txt; git commit --allow-empty -m x"),
            edit("b.txt", "1", "one"),
            outside("touch made"),
            call("write", json!({ "path": "/tmp/notes", "content": "x" })),
        ],
    );
    ran.has("code 0").has("42");
    touched.has(READ_ONLY).has("put that step in your plan");
    edited.has("plan mode");
    left.has("plan mode");
    noted.lacks("plan mode");
    assert_eq!(stage.world.sh("git status -s; git log -1 --format=%s"), "ignore\n");
}

#[test]
fn the_chat_shows_the_mode_and_offers_to_carry_a_plan_out() {
    let stage = Stage::new();
    let neovim = Neovim::start(&stage.world);
    neovim.command("Agent");
    neovim.shows(" sandbox");
    neovim.command("Agent /approval plan");
    stage.queue([say("First touch a file."), bash("touch made")]);
    changes::say_to(&neovim, "think");
    neovim.shows("gX carries the plan out").has("· plan");
    neovim.keys("<Esc>gX");
    until("the plan is not carried out", || stage.world.exists("made"));
    neovim.shows("· sandbox").lacks("carries the plan out").lacks("Approval mode");

    // The change is told in the conversation, so that the cached start of the request stays the same.
    let [before, after] = [0, 1].map(|index| stage.model.request(index));
    before.system.has("Approval mode: plan");
    assert_eq!(before.system, after.system);
    after.told().has("Approval mode: sandbox").has("Carry out the plan.");
    assert_eq!(stage.model.request(2).told().matches("Approval mode").count(), 1);
}

#[test]
fn from_a_job_outside_the_sandbox_rouse_gets_the_agents_mode_or_nothing() {
    let stage = Stage::new();
    let script: String =
        ["edits", "plan", "auto"].map(|mode| format!("{ROUSE} run --approval {mode} x; ")).concat();
    stage.world.write(
        "other/rouse/config.toml",
        stage.world.read("../home/.config/rouse/config.toml").replacen('\n', "\napproval = 'auto'\n", 1),
    );
    let mut run = stage.attend([outside(&format!("{script} XDG_CONFIG_HOME=$PWD/other {ROUSE} run inner"))]);
    run.answer("outside the sandbox", "y");
    let result = run.finish().pop().unwrap();
    assert_eq!(result.matches("the approval mode can only be `sandbox`").count(), 3, "{result}");
    stage.model.request_of("inner", 0).system.has("Approval mode: sandbox");
}
