//! `:AgentEdit` and its operator.

use crate::support::*;

const TEXT: &str = "table.concat(vim.fn.getline(1, '$'), '|')";

fn editing(world: &World) -> Neovim {
    world.write("a.lua", "top\n  one\n  two\nbottom\n");
    let neovim = Neovim::start(world);
    neovim.command("edit a.lua");
    neovim
}

#[track_caller]
fn until_text(neovim: &Neovim, wanted: &str) {
    neovim.until(&format!("{TEXT} == '{wanted}'"));
}

#[test]
fn the_reply_lands_as_its_own_undo_step_while_the_user_types() {
    let gate = Gate::default();
    let model = Model::plays([say("<replacement>\n  one\n").pause(&gate, "  2\n  3\n</replacement>")]);
    let world = World::new(&model);
    let neovim = editing(&world);
    neovim.keys(":2,3AgentEdit use digits<CR>ggOnew");
    let request = model.request(0);
    request.last().has("<selection>\n  one\n  two\n</selection>").has("top").has("bottom").has("use digits");
    assert!(request.tools().is_empty());
    neovim.shows("rewriting 2 lines").has("new");
    gate.open();
    neovim.shows("gy keep · gn revert").has("  two");
    neovim.keys("er<Esc>");
    until_text(&neovim, "newer|top|  one|  2|  3|bottom");
    neovim.keys("u");
    until_text(&neovim, "new|top|  one|  2|  3|bottom");
    neovim.keys("u");
    until_text(&neovim, "new|top|  one|  two|bottom");
    neovim.until("vim.fn.maparg('gn') == ''");
    assert_eq!(world.read("a.lua"), "top\n  one\n  two\nbottom\n");
}

#[test]
fn the_operator_asks_and_its_edit_is_reverted_or_kept() {
    let model = Model::plays([say("```lua\nTOP\n```"), say("Top")]);
    let world = World::new(&model);
    let neovim = editing(&world);
    neovim.command("map ge <Plug>(rouse-edit)");
    for (keys, text) in [("gn", "top|  one|  two|bottom"), ("gy", "Top|bottom")] {
        neovim.choose(&["shout"]);
        neovim.keys("ggge2j");
        neovim.shows("gy keep");
        neovim.keys(keys);
        until_text(&neovim, text);
        neovim.until("vim.fn.maparg('gy') == ''");
        neovim.screen().lacks("gy keep");
    }
}

#[test]
fn a_reply_never_lands_on_changed_text() {
    for (keys, text) in [
        ("2GAx<Esc>", "top|  onex|  two|bottom"),
        ("2Gdj", "top|bottom"),
        ("2Go<Esc>", "top|  one||  two|bottom"),
    ] {
        let gate = Gate::default();
        let model = Model::plays([say("late").pause(&gate, "")]);
        let world = World::new(&model);
        let neovim = editing(&world);
        neovim.command("2,3AgentEdit go");
        model.request(0);
        neovim.keys(keys);
        until_text(&neovim, text);
        gate.open();
        until_shown("the edit was not made", || neovim.notes());
        assert_eq!(neovim.text(TEXT), text);
    }
}

#[test]
fn of_a_secret_file_only_the_range_is_sent() {
    let model = Model::plays([say("PORT=2")]);
    let world = World::new(&model);
    world.write(".env", "API_KEY=hidden\nPORT=1\n");
    let neovim = Neovim::start(&world);
    neovim.command("edit .env | 2AgentEdit next port");
    model.request(0).last().has("PORT=1").lacks("hidden");
    until_text(&neovim, "API_KEY=hidden|PORT=2");
}

#[test]
fn an_edit_that_outlasts_a_review_leaves_the_buffer_its_own_keys() {
    let model = Model::plays([bash("echo more >> a.lua"), say("done"), say("TOP")]);
    let world = World::auto(&model);
    let neovim = editing(&world);
    neovim.command("nnoremap <buffer> gs mine");
    changes::say_to(&neovim, "go");
    neovim.command("AgentReview");
    neovim.until("vim.wo.diff and vim.fn.maparg('dO') ~= ''");
    neovim.command("1AgentEdit shout");
    neovim.shows("gy keep");
    neovim.keys("gq");
    neovim.until("vim.fn.tabpagenr('$') == 1 and vim.fn.bufname() == 'a.lua'");
    neovim.keys("gy");
    neovim.until("vim.fn.maparg('gy') == ''");
    assert_eq!(neovim.text("vim.fn.maparg('dO') .. vim.fn.maparg('g?') .. vim.fn.maparg('gs')"), "mine");
}
