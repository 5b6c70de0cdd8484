//! What a comment in `:AgentReview` is about.

use crate::support::*;

const OLD: &str = "top\nlocal a = 1\nlocal b = 2\nkeep\n  spaced\nnext\nx\ny\nx\ngone\nend\nlast\n";
const NEW: &str = "added\ntop\nlocal a = 10\nfresh line\nlocal b = 20\nkeep\nspaced  \nNEXT\ny\nx\nx\nend\n";

/// Opens the review of a reply, in a project whose file `a` holds [`OLD`].
fn review(reply: Reply) -> (Model, World, Neovim) {
    let model = Model::plays([reply]);
    let world = World::auto(&model);
    world.write("a", OLD);
    world.write("../new", NEW);
    let neovim = Neovim::start(&world);
    neovim.lua("vim.api.nvim_create_autocmd('User', { pattern = 'RouseDone', command = 'let g:done = 1' })");
    neovim.command("Agent go");
    neovim.until("vim.g.done");
    neovim.command("AgentReview");
    neovim.until("vim.wo.diff and vim.fn.maparg('dc') ~= ''");
    (model, world, neovim)
}

fn comment(neovim: &Neovim, keys: &str, text: &str) {
    neovim.lua("_G.notes = {}");
    neovim.choose(&[text]);
    neovim.keys(&format!("{keys}dc"));
    neovim.until("#notes > 0");
}

#[test]
fn a_comment_quotes_the_hunk_that_diff_mode_shows() {
    let (model, _world, neovim) = review(bash("cp ../new a; echo x > made"));
    neovim.command("set diffopt=internal,filler,linematch:60");
    comment(&neovim, "4G", "split by linematch");
    comment(&neovim, "<C-w>h3G", "from the left");
    neovim.command("set diffopt=internal,filler,iwhiteall");
    comment(&neovim, "<C-w>l8G", "without the spaces");
    comment(&neovim, "7G", "on no hunk");
    neovim.notes().has("not on a hunk");
    comment(&neovim, "<C-w>t2G", "on a file");
    neovim.keys("gs");
    model
        .request(2)
        .told()
        .has("a:4\n````diff\n+fresh line\n````\nsplit by linematch")
        .has("a:5\n````diff\n-local b = 2\n+local b = 20\n````\nfrom the left")
        .has("a:8\n````diff\n-next\n-x\n+NEXT\n````\nwithout the spaces")
        .has("\n\nmade\non a file")
        .lacks("on no hunk");
}

#[test]
fn the_hunk_is_what_do_reverts_on_every_line_of_either_side_under_any_diffopt() {
    let world = World::bare();
    world.write("old", OLD);
    world.write("new", NEW);
    let neovim = Neovim::start(&world);
    let mismatches = neovim.lua(
        r#"
        local texts, mismatches = { old = vim.fn.readfile("old"), new = vim.fn.readfile("new") }, {}
        local function check(diffopt, side, line)
          vim.o.diffopt = diffopt
          vim.cmd("silent! %bwipeout! | edit old | diffthis | vsplit new | diffthis")
          vim.cmd(("%dwincmd w | %d | redraw"):format(side == "new" and 1 or 2, line))
          local function state()
            return { vim.fn.getcurpos(), vim.fn.win_getid(), vim.api.nvim_list_bufs(), vim.o.scrollopt }
          end
          local before = state()
          local hunk = require("rouse.review.hunk").at(texts.old, texts.new, side, line)
          local is_undisturbed = vim.deep_equal(before, state())
          hunk = hunk or { old = {}, new = {}, first = 1 }
          local expected = vim.list_extend(vim.list_slice(texts.new, 1, hunk.first - 1), hunk.old)
          vim.list_extend(expected, texts.new, hunk.first + #hunk.new)
          vim.cmd(side == "new" and "normal! do" or "normal! dp")
          if not (is_undisturbed and vim.deep_equal(vim.fn.getbufline("new", 1, "$"), expected)) then
            table.insert(mismatches, ("%s, %s:%d"):format(diffopt, side, line))
          end
        end
        for _, extra in ipairs({
          "", ",filler,closeoff,linematch:60", ",linematch:60", ",filler,linematch:4", ",algorithm:patience",
          ",filler,algorithm:histogram,indent-heuristic", ",filler,iwhiteall,icase,linematch:60", ",iwhite,context:0",
        }) do
          for side, lines in pairs(texts) do
            for line = 1, #lines do
              check("internal" .. extra, side, line)
            end
          end
        end
        return table.concat(mismatches, "\n")"#,
    );
    assert_eq!(mismatches, "");
}

#[test]
fn comments_on_their_way_to_a_stuck_host_come_back_in_the_next_prompt() {
    let (_model, world, neovim) = review(bash("cp ../new a"));
    comment(&neovim, "1G", "why this?");
    let host = world.host()["pid"].clone();
    world.sh(&format!("kill -STOP {host}"));
    neovim.command("normal gs");
    neovim.quit("qa");
    kill(&host);

    let neovim = Neovim::start(&world);
    neovim.command("Agent");
    neovim.buffer("rouse-prompt").has("+added").has("why this?");
}
