//! The file tools, on files that are loaded in Neovim.

use std::fs;

use crate::support::*;

const FIVE: &str = "one\ntwo\nthree\nfour\nfive\n";

/// Writes `content` to the file `a`, and opens that file in a new Neovim.
fn editing(world: World, content: impl AsRef<[u8]>) -> (World, Neovim) {
    world.write("a", content);
    let neovim = Neovim::start(&world);
    neovim.command("edit a");
    (world, neovim)
}

fn text(neovim: &Neovim) -> String {
    neovim.text("table.concat(vim.fn.getbufline('a', 1, '$'), ' ')")
}

fn is_modified(neovim: &Neovim) -> bool {
    neovim.lua("return vim.bo[vim.fn.bufnr('a')].modified") == true
}

/// Connects Neovim, and waits until the host has handled every message that Neovim has sent.
fn connect(neovim: &Neovim) {
    neovim.lua(
        "_G.known = false; require('rouse.host.connection').call('status', {}, function() known = true end)",
    );
    neovim.until("known");
}

#[test]
fn an_edit_is_one_undo_step_that_keeps_the_cursor_marks_and_folds() {
    let edits =
        json!([{ "oldText": "one", "newText": "zero\none" }, { "oldText": "three", "newText": "three!" }]);
    let model = Model::plays([call("edit", json!({ "path": "a", "edits": edits }))]);
    let (world, neovim) = editing(World::new(&model), FIVE);
    neovim.command("set noautoread | 4,5fold | exe 'normal! 3G2lma2G$'");
    neovim.command("Agent go");
    model.request(1).last().lacks("unsaved");

    assert_eq!(text(&neovim), "zero one two three! four five");
    assert_eq!(
        (world.read("a").as_str(), is_modified(&neovim)),
        ("zero\none\ntwo\nthree!\nfour\nfive\n", false)
    );
    let places =
        "return { vim.api.nvim_win_get_cursor(0), vim.api.nvim_buf_get_mark(0, 'a'), vim.fn.foldclosed(6) }";
    assert_eq!(neovim.lua(places), json!([[3, 2], [4, 2], 5]));
    // `:checktime` and `:write` would each ask a question if Neovim thought that the file had changed on
    // disk.
    neovim.command("checktime | undo | write");
    assert_eq!(world.read("a"), FIVE);
}

#[test]
fn unsaved_text_is_read_searched_and_joined_and_saving_is_offered_once() {
    let looks = call("read", json!({ "path": "a" })).and("grep", json!({ "pattern": "typed" }));
    let model = Model::plays([looks, edit("a", "typed", "typed and edited"), bash("cat a"), bash("cat a")]);
    let (world, neovim) = editing(World::new(&model), FIVE);
    neovim.command("1s/one/typed/ | badd new | call bufload('new') | call setbufline('new', 1, 'typed too')");
    neovim.command("Agent go");

    let looked = model.request(1);
    looked.results()[0].has("typed\ntwo").has("unsaved text");
    assert_eq!(looked.results()[1], "a:1:typed\nnew:1:typed too\n");
    model.request(2).last().has("the disk lacks it");
    model.request(4).last().has("one\ntwo");
    assert_eq!(neovim.menus().has("will not see its edits to a").matches("Save").count(), 1);
    assert_eq!((world.read("a").as_str(), is_modified(&neovim)), (FIVE, true));
    neovim.command("undo");
    assert_eq!(text(&neovim), "typed two three four five");
}

#[test]
fn a_command_sees_the_edit_once_the_user_agrees_to_save() {
    let model = Model::plays([edit("a", "two", "2"), bash("cat a")]);
    let (_world, neovim) = editing(World::new(&model), FIVE);
    neovim.choose(&["Save"]);
    neovim.command("5s/five/5/ | Agent go");
    model.request(2).told().has("one\n2\nthree\nfour\n5").has("The user saved a");
}

#[test]
fn typing_goes_on_while_edits_arrive() {
    let steps: Vec<Reply> =
        (0..30).map(|n| edit("a", &format!("<{n}>"), &format!("<{}>\nline", n + 1))).collect();
    let model = Model::plays(steps);
    let (_world, neovim) = editing(World::new(&model), "<0>\n\n\nend:\n");
    neovim.command("Agent go");
    neovim.keys("GA");
    let mut typed = String::new();
    until("the edits go on", || {
        let key = char::from(b'a' + (typed.len() % 26) as u8).to_string();
        neovim.keys(&key);
        typed += &key;
        model.requests().len() > 30
    });
    neovim.keys("<Esc>");
    neovim.until(&format!("vim.fn.getline('$') == 'end:{typed}' and vim.fn.getline(1) == '<30>'"));
    assert_eq!(text(&neovim).matches("line").count(), 30);
}

#[test]
fn write_refuses_what_the_agent_has_not_seen() {
    let write = |path: &str| call("write", json!({ "path": path, "content": "new" }));
    let read = || call("read", json!({ "path": "b" }));
    let steps =
        [write("a"), read(), bash("echo x >> b"), edit("b", "old", "older"), write("b"), read(), write("b")];
    let model = Model::plays(steps);
    let (world, neovim) = editing(World::auto(&model), FIVE);
    world.write("b", "old\n");
    neovim.command("1s/one/typed/ | Agent go");
    model.request(1).last().has("unsaved changes in a. Read it first");
    model.request(5).last().has("b has changed since you read it");
    model.request(7).last().has("Wrote");
    assert_eq!([text(&neovim), world.read("b")], ["typed two three four five", "new"]);
}

#[test]
fn a_command_reloads_clean_buffers_only() {
    let model = Model::plays([bash("sed -i '1i zero' a b")]);
    let (world, neovim) = editing(World::auto(&model), FIVE);
    world.write("b", FIVE);
    neovim.command("set noautoread | 3mark a | split b | 5s/five/typed/ | wincmd p | Agent go");
    neovim.until("vim.fn.getline(1) == 'zero' and not vim.bo.modified and vim.fn.line(\"'a\") == 4");
    assert_eq!(
        neovim.lua("return vim.fn.getbufline('b', 1, '$')"),
        json!(["one", "two", "three", "four", "typed"])
    );
}

#[test]
fn two_neovims_follow_one_file_and_each_keeps_its_own_text() {
    let model = Model::plays([edit("a", "one", "1"), say("first"), edit("a", "three", "3")]);
    let (world, first) = editing(World::new(&model), FIVE);
    let second = Neovim::start(&world);
    second.command("edit a");
    connect(&second);
    first.command("Agent go");
    first.shows("first");
    assert_eq!([text(&first), text(&second)], ["1 two three four five"; 2]);

    second.command("5s/five/theirs/");
    connect(&second);
    first.command("5s/five/ours/ | Agent again");
    model.request(3).last().has("went into their buffer");
    assert_eq!([text(&first), text(&second)], ["1 two 3 four ours", "1 two three four theirs"]);
}

#[test]
fn a_busy_editor_costs_a_moment_and_gets_the_edit_later() {
    let model = Model::plays([
        call("read", json!({ "path": "b" })),
        call("read", json!({ "path": "a" })),
        edit("a", "one", "1"),
    ]);
    let (world, neovim) = editing(World::new(&model), FIVE);
    world.write("b", "clean");
    neovim.command("5s/five/typed/");
    connect(&neovim);
    world.gates(&["busy"]);
    neovim.keys(":lua io.open(vim.env.HOME .. '/busy.gate'):read()<CR>");
    world.run("go");

    assert_eq!(model.request(1).last(), "clean");
    model.request(2).last().has("five").has("their Neovim is busy");
    model.request(3).last().has("joins their unsaved text later");
    assert_eq!(world.read("a"), "1\ntwo\nthree\nfour\nfive\n");
    world.release("busy");
    until("the buffer lacks the edit", || text(&neovim) == "1 two three four typed");
    connect(&neovim);
    neovim.command("write");
    assert_eq!(world.read("a"), "1\ntwo\nthree\nfour\ntyped\n");
}

#[test]
fn an_editor_that_has_gone_loses_no_edit() {
    let model = Model::plays([edit("a", "one", "1")]);
    let (world, mut neovim) = editing(World::new(&model), FIVE);
    neovim.command("5s/five/typed/");
    connect(&neovim);
    neovim.kill();
    world.run("go");
    world.read("a").has("1\ntwo");
}

#[test]
fn a_clean_file_is_read_with_no_call_to_the_editor() {
    let model = Model::plays([call("read", json!({ "path": "a" })).and("grep", json!({ "pattern": "two" }))]);
    let (world, neovim) = editing(World::new(&model), FIVE);
    connect(&neovim);
    neovim.lua("_G.served = 0; require('rouse.host.connection').serve = function() served = served + 1 end");
    world.run("go");
    assert_eq!(model.request(1).results(), [FIVE, "a:2:two\n"]);
    assert_eq!(neovim.lua("return served"), 0);
}

#[test]
fn a_buffer_keeps_its_encoding_and_line_endings() {
    let cases: [(&[u8], &[u8]); 4] = [
        (b"\xef\xbb\xbfx\r\none\r\n", b"\xef\xbb\xbfy\r\n1\r\n2\r\n"),
        (b"x\xe9\none", b"y\xe9\n1\n2\n"),
        (b"\xff\xfex\0\n\0o\0n\0e\0\n\0", b"\xff\xfey\0\n\x001\0\n\x002\0\n\0"),
        ("xé日本\none\n".as_bytes(), "yé日本\n1\n2\n".as_bytes()),
    ];
    for (before, after) in cases {
        let model = Model::plays([edit("a", "one", "1"), say("clean"), edit("a", "1", "1\n2")]);
        let (world, neovim) = editing(World::new(&model), before);
        neovim.command("Agent go");
        neovim.shows("clean");
        assert!(!is_modified(&neovim));
        neovim.command("1s/x/y/ | Agent again");
        model.request(3).last().has("went into their buffer");
        neovim.command("write");
        assert_eq!(fs::read(world.project.join("a")).unwrap(), after);
    }
}

#[test]
fn mentions_attach_the_buffer_the_quickfix_list_the_diff_and_unsaved_files() {
    let model = Model::plays([]);
    let (world, neovim) = editing(World::new(&model), FIVE);
    world.sh("git init -q; echo old > b; git add b; git -c user.name=T -c user.email=t@example.com commit -qm b; echo new > b");
    neovim.command("2s/two/typed/ | call setqflist([{'filename': 'a', 'lnum': 3, 'text': 'is odd'}])");
    neovim.command("Agent see @buffer, @quickfix, @diff and @a but not @buffers");
    let told = model.request(0).told();
    told.has("/a (unsaved), with the cursor on line 2:\none\ntyped").has("<quickfix>\na:3: is odd\n");
    told.has("-old\n+new\nUntracked: a").has("/a\">\none\ntyped");
    assert_eq!(told.matches("<buffer>").count(), 1);
}

#[test]
fn an_edit_that_arrives_during_another_files_formatter_swallows_no_save() {
    let model = Model::plays([edit("a", "one", "1")]);
    let (world, neovim) = editing(World::new(&model), FIVE);
    connect(&neovim);
    neovim.command("split b | autocmd BufWritePre b lua io.open('began', 'w'); vim.wait(9000, function() return vim.fn.getbufoneline('a', 1) == '1' end)");
    neovim.keys(":write | close<CR>");
    until("the formatter has not begun", || world.exists("began"));
    world.run("go");
    neovim.command("5s/five/typed/ | write");
    assert_eq!(world.read("a"), "1\ntwo\nthree\nfour\ntyped\n");
}

#[test]
fn what_a_buffer_holds_beyond_its_file_survives() {
    let script = "echo new | gzip > z.tmp; mv z.tmp z.gz";
    let model = Model::plays([
        edit("a", "two", "2"),
        call("write", json!({ "path": "a", "content": "" })),
        bash(script),
    ]);
    let (world, neovim) = editing(World::new(&model).granting(&["gzip", "mv"]), b"caf\xe9\ntwo\n");
    world.sh("echo old | gzip > z.gz");
    neovim.command("split z.gz | wincmd p | call append('$', '日本') | Agent go");
    model.request(2).last().has("Read it first");
    neovim.until("vim.fn.getbufoneline('z.gz', 1) == 'new'");
    assert_eq!(text(&neovim), "café 2 日本");
}

#[test]
fn a_late_merge_leaves_the_warning_about_another_programs_change() {
    let model = Model::plays([bash("sed -i s/three/other/ a"), edit("a", "one", "1")]);
    let (world, neovim) = editing(World::auto(&model), FIVE);
    neovim.command("5s/five/typed/");
    connect(&neovim);
    world.gates(&["busy"]);
    neovim.keys(":lua io.open(vim.env.HOME .. '/busy.gate'):read()<CR>");
    world.run("go");
    world.release("busy");
    until("the buffer lacks the edit", || text(&neovim) == "1 two three four typed");
    connect(&neovim);
    assert_eq!(
        neovim.lua("return require('rouse.editor.buffers.disk').has_changed(vim.fn.bufnr('a'))"),
        true
    );
}

#[test]
fn a_read_only_buffer_follows_without_a_warning() {
    let model = Model::plays([edit("a", "one", "1")]);
    let (_world, neovim) = editing(World::new(&model), FIVE);
    neovim.command("setlocal readonly | Agent go");
    model.request(1);
    neovim.until("vim.fn.getline(1) == '1' and vim.bo.readonly and not vim.bo.modified");
    neovim.text("vim.fn.execute('messages')").lacks("W10");
}
