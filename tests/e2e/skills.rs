//! Skills and prompt templates.

use crate::support::*;

#[test]
fn skills_as_people_write_them_are_listed_and_read_on_demand() {
    let model = Model::plays([call("read", json!({ "path": "~/.claude/skills/folded/notes.txt" }))]);
    let world = World::new(&model);
    for (file, text) in [
        (
            ".config/rouse/skills/plain/SKILL.md",
            "---\nname: plain\ndescription: Use when: it's plain\n---\nPlain body",
        ),
        (
            ".agents/skills/windows/skill.md",
            "\u{feff}---\r\nname: windows\r\ndescription: \"Quoted\"\r\n---\r\nBody",
        ),
        (".claude/skills/folded/SKILL.md", "---\ndescription: >-\n  Over two\n  lines\n---\nBody"),
        (".claude/skills/folded/notes.txt", "the notes"),
        (
            ".claude/skills/manual/SKILL.md",
            "---\rdescription: Hidden\rdisable-model-invocation: true # risky\r---\rBy hand",
        ),
        (".claude/skills/broken/SKILL.md", "No front matter"),
    ] {
        world.write(format!("../home/{file}"), text);
    }
    world.rouse(&["run", "go"]).err.has("skills/broken/SKILL.md").has("no `description`");
    let system = model.request(0).system;
    system.has("): Use when: it's plain").has("): Quoted").has("- folded (").has("): Over two lines");
    system.lacks("Plain body").lacks("Hidden").lacks("broken");
    assert_eq!(model.request(1).last(), "the notes");
    world.run("/skill:manual now");
    model.request(2).told().has("/skill:manual now").has("By hand");
}

#[test]
fn prompts_and_skills_complete_and_a_reload_finds_new_ones() {
    let model = Model::plays([]);
    let world = World::new(&model);
    world.write(
        "../home/.config/rouse/prompts/review.md",
        "---\r\ndescription: Look closely\r\n---\r\nReview $1 for ${2:-bugs}",
    );
    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    neovim.keys("i/revi");
    neovim.shows("/review");
    neovim.keys("ew 'a b.rs'<C-s>");
    assert_eq!(model.request(0).last(), "Review a b.rs for bugs");

    world.write("../home/.config/rouse/skills/late/SKILL.md", "---\ndescription: Came late\n---\nBody");
    neovim.command("AgentReload");
    until_shown("1 skill and 1 prompt", || neovim.notes());
    neovim.keys("/skill:l");
    neovim.shows("/skill:late");
    neovim.keys("ate<C-s>");
    model.request(1).system.has("Came late");
}

#[test]
fn sending_a_command_closes_the_menu_that_offered_it() {
    let world = World::new(&Model::plays([]));
    let neovim = Neovim::start(&world);
    neovim.keys(":Agent<CR>i/approval");
    neovim.shows("what needs approval");
    neovim.keys("<C-s>");
    neovim.shows("Approval: edits").lacks("what needs approval");
}

#[test]
fn a_mistyped_command_comes_back_with_the_cursor_at_its_end() {
    let world = World::new(&Model::plays([]));
    let neovim = Neovim::start(&world);
    neovim.keys(":Agent<CR>i/approvak<C-s>");
    neovim.shows("there is no command");
    neovim.keys("<BS>l<C-s>");
    neovim.shows("Approval: edits");
}
