//! What `write` may replace, and what a change leaves as it was.

use std::{fs, os::unix::fs::MetadataExt};

use crate::support::*;

fn write(path: &str) -> Reply {
    call("write", json!({ "path": path, "content": "new\n" }))
}

fn read(path: &str, offset: u32, limit: u32) -> Reply {
    call("read", json!({ "path": path, "offset": offset, "limit": limit }))
}

fn numbers(count: u32) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}

/// A reply that stays unfinished until `gate` opens, and then writes the file `a`.
fn slow_write(gate: &Gate) -> Reply {
    say("thinking").pause(gate, ".").and("write", json!({ "path": "a", "content": "new\n" }))
}

#[test]
fn an_unread_file_is_refused_whatever_else_has_shown_it() {
    let model = Model::plays([
        write("notes"),
        bash("cat notes"),
        edit("notes", "one", "1"),
        write("notes"),
        write("out/data.csv"),
        write("binary"),
        write("wide"),
        write("empty"),
        write("empty"),
    ]);
    let world = World::new(&model);
    world.write("notes", "one\ntwo\n");
    world.write(".gitignore", "out\n");
    let data = world.write("out/data.csv", "1,2\n".repeat(3 << 19));
    world.write("binary", b"\x7fELF\0");
    world.write("wide", "x".repeat(60_000));
    world.write("empty", "");
    world.run("go");
    for turn in [1, 4, 5] {
        model.request(turn).last().has("Not written").has("Read it first");
    }
    for turn in [6, 7] {
        model.request(turn).last().has("Not written").has("read cannot show all of it");
    }
    model.request(9).last().has("Wrote");
    assert_eq!([world.read("notes"), world.read("empty")], ["1\ntwo\n", "new\n"]);
    assert_eq!(data.metadata().unwrap().len(), 6 << 20);
}

#[test]
fn pages_count_once_they_cover_one_version() {
    let model = Model::plays([
        read("a", 1, 9000),
        write("a"),
        read("a", 2501, 9000),
        write("a"),
        read("a", 2001, 500),
        read("a", 7, 1),
        write("a"),
        read("b", 1, 2),
        bash("sed -i 1s/1/one/ b"),
        read("b", 3, 2),
        write("b"),
    ]);
    let world = World::auto(&model);
    world.write("a", numbers(3000));
    world.write("b", numbers(4));
    world.run("go");
    for turn in [2, 4] {
        model.request(turn).last().has("only part of a").has("offset=2001");
    }
    model.request(7).last().has("Wrote");
    model.request(11).last().has("only part of b").has("offset=1,");
}

#[test]
fn a_page_of_bytes_that_are_not_utf8_is_not_cut_unnoticed() {
    let model = Model::plays([read("a", 1, 9000), write("a")]);
    let world = World::new(&model);
    world.write("a", [&[0xe9; 99][..], b"\n"].concat().repeat(400));
    world.run("go");
    model.request(1).last().has("Go on with offset=");
    model.request(2).last().has("only part of a");
}

#[test]
fn a_read_counts_only_for_later_replies() {
    let both = || read("a", 1, 9).and("write", json!({ "path": "a", "content": "new\n" }));
    let model = Model::plays([both(), both()]);
    let world = World::new(&model);
    world.write("a", "mine\n");
    world.run("go");
    model.request(1).last().has("before you had the result");
    model.request(2).last().has("Wrote");
}

#[test]
fn a_mentioned_file_counts_unless_it_was_cut_and_a_new_host_knows_that() {
    let model =
        Model::plays([say("seen"), write("short"), write("long"), read("long", 2001, 9), write("long")]);
    let world = World::new(&model);
    world.write("short", numbers(3));
    world.write("long", numbers(2001));
    world.run("look at @short and @long");
    world.kill_host();
    world.rouse(&["run", "--continue", "go"]).ok();
    model.request(2).last().has("Wrote");
    model.request(3).last().has("offset=2001");
    model.request(5).last().has("Wrote");
}

#[test]
fn a_mentioned_buffer_counts_as_exactly_the_text_that_was_sent() {
    let (small, large) = (b"caf\xe9\r\n".to_vec(), numbers(20_000).into_bytes());
    for (content, before, meanwhile, result) in [
        (&small, "Agent @buffer", "", "Wrote"),
        (&small, "call append(1, 'early') | Agent @buffer", "", "Wrote"),
        (&small, "Agent @buffer", "call append(1, 'late')", "has changed since"),
        (&small, "Agent @buffer", "call append(1, 'late') | write", "has changed since"),
        (&small, "%Agent this", "", "Read it first"),
        (&large, "Agent @buffer", "", "Read it first"),
    ] {
        let gate = Gate::default();
        let model = Model::plays([slow_write(&gate)]);
        let world = World::new(&model);
        world.write("a", content);
        let neovim = Neovim::start(&world);
        neovim.command(&format!("edit a | {before}"));
        neovim.shows("thinking");
        neovim.command(&format!("call win_gotoid(bufwinid(bufnr('^a$'))) | {meanwhile}"));
        neovim.lua("require('rouse.host.connection').call('status', {}, function() _G.known = true end)");
        neovim.until("known");
        gate.open();
        model.request(1).last().has(result);
    }
}

#[test]
fn a_mention_does_not_count_until_its_message_reaches_the_model() {
    let gate = Gate::default();
    let model = Model::plays([slow_write(&gate), write("a")]);
    let world = World::new(&model);
    world.write("a", "one\n");
    let agent = world.detach("rewrite @a");
    model.request(0);
    world.write("a", "one\nmine\n");
    world.rouse(&["send", &agent, "I added to @a"]).ok();
    gate.open();
    model.request(1).told().has("a has changed since you read it");
    model.request(2).last().has("Wrote");
}

#[test]
fn an_ignored_hard_link_gets_its_own_copy_and_other_links_stay() {
    for setup in ["true", "git init -q; ln ~/twin out/tracked; git add -f out/tracked"] {
        let model = Model::plays([
            edit("out/dep.js", "old", "new"),
            edit("linked", "one", "1"),
            edit("out/tracked", "two", "2"),
        ]);
        let world = World::new(&model);
        world.sh(&format!(
            "mkdir out; echo out > .gitignore; echo old > ~/store; chmod 750 ~/store; ln ~/store out/dep.js
            echo one two > ~/twin; ln ~/twin linked; {setup}"
        ));
        world.run("go");
        assert_eq!([world.read("out/dep.js"), world.read("../home/store")], ["new\n", "old\n"]);
        assert_eq!(fs::metadata(world.project.join("out/dep.js")).unwrap().mode() & 0o777, 0o750);
        assert_eq!(world.read("../home/twin"), if world.exists(".git") { "1 2\n" } else { "1 two\n" });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_edit_and_a_move_keep_extended_attributes_and_the_acl_and_inherit_none() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    const ACCESS: &str = "system.posix_acl_access";
    // The kernel's encoding of user::rw-, user:4242:r--, group::---, mask::r--, other::---.
    let entries =
        [(0x01, 6, u32::MAX), (0x02, 4, 4242), (0x04, 0, u32::MAX), (0x10, 4, u32::MAX), (0x20, 0, u32::MAX)];
    let words = entries.into_iter().flat_map(|(tag, rights, id)| [tag | rights << 16, id]);
    let acl: Vec<u8> = [2].into_iter().chain(words).flat_map(u32::to_le_bytes).collect();

    let moves = "*** Begin Patch\n*** Update File: marked\n*** Move to: new/marked\n\
        *** Update File: shared/plain\n*** Move to: shared/moved\n*** End Patch";
    let model = Model::plays([
        edit("marked", "old", "new"),
        edit("shared/plain", "old", "new"),
        call("apply_patch", json!({ "input": moves })),
    ]);
    let world = World::new(&model);
    world.write("marked", "old");
    world.write("shared/plain", "old");
    let [marked, plain] = ["new/marked", "shared/moved"].map(|path| world.project.join(path));
    let set = |path: &str, name, value| setxattr(world.project.join(path), name, value, XattrFlags::empty());
    if set("marked", "user.note", b"kept").and(set("marked", ACCESS, &acl)) == Err(rustix::io::Errno::NOTSUP)
    {
        return;
    }
    set("shared", "system.posix_acl_default", &acl).unwrap();
    world.run("go");
    let get = |path, name| {
        let mut value = [0; 64];
        getxattr(path, name, &mut value).ok().map(|size| value[..size].to_vec())
    };
    assert_eq!([world.read(&marked), world.read(&plain)], ["new", "new"]);
    assert_eq!(
        [get(&marked, "user.note"), get(&marked, ACCESS), get(&plain, ACCESS)],
        [Some(b"kept".to_vec()), Some(acl), None]
    );
}
