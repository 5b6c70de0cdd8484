//! rouse beside the real Fugitive, whose directory `make test-fugitive` puts in `FUGITIVE`.
//!
//! `ROUSE_FUGITIVE_ROUNDS` says how many random sequences to play, and `ROUSE_FUGITIVE_SEED` with which to begin.

use std::collections::BTreeSet;

use regex::Regex;

use super::*;

const STEPS: usize = 25;
/// All that a user's keys can change, apart from reflogs and unreachable objects.
const SNAPSHOT: &str = "git ls-files --stage; git status --porcelain=v2 --branch -uall; git for-each-ref
    git stash list --format=%H; git rev-parse -q --verify MERGE_HEAD || true; cat .git/info/exclude
    find . -name .git -prune -o -type f -print0 | sort -z | xargs -0r git hash-object";
const REPOSITORY_SETUP: &str = "git init -q; mkdir d; for f in a b 'c c' d/e; do seq -f \"$f %g\" 30 > \"$f\"; done
    git add .; git commit -qm first; git init -q --bare ../remote; git remote add origin ../remote
    git push -qu origin main; git switch -qc other; sed -i '2s/$/ theirs/' a b; git commit -qam other
    git switch -q main; sed -i '2s/$/ ours/' a; git commit -qam second; sed -i '28s/$/ ours/' b; git commit -qam third";

fn directory() -> String {
    std::env::var("FUGITIVE")
        .ok()
        .filter(|path| !path.is_empty())
        .expect("`make test-fugitive` sets FUGITIVE")
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

#[test]
#[ignore = "needs Fugitive; see `make test-fugitive`"]
fn each_command_and_key_of_fugitives_manual_exists_or_is_listed_as_left_out() {
    let manual = fs::read_to_string(format!("{}/doc/fugitive.txt", directory())).unwrap();
    let own = fs::read_to_string(format!("{REPOSITORY}/doc/rouse-git.txt")).unwrap();
    let left_out = captures("`([^`]+)`", between(&own, "*rouse-git-left-out*", "\n\n"));
    let repo = Repo::new(CONFLICT);
    assert_eq!(repo.neovim.text("vim.g.loaded_fugitive"), "nil");

    // A tag such as `:Git_blame` is for a subcommand, and one such as `fugitive-:Ge` for an abbreviation.
    let commands = captures(r"\*(?:fugitive-)?(:G[A-Za-z]*!?)(?:_\S+)?\*", &manual);
    let is_command = |name: &str| {
        let full = repo.neovim.text(&format!("vim.fn.fullcommand('{name}')"));
        repo.neovim.text(&format!("(vim.api.nvim_get_commands({{}})['{full}'] or {{}}).bang")) == "true"
    };
    let mut missing: Vec<&String> =
        commands.iter().filter(|name| !is_command(name.trim_end_matches('!'))).collect();

    let is_mapped = |key: &str| {
        let key = key.replace("star", "*").replace("c_", "").replace("y_", "y");
        let key = Regex::new("CTRL-(.)_?").unwrap().replace_all(&key, "<C-$1>").into_owned();
        let mapping = |mode| repo.neovim.text(&format!("vim.fn.maparg({key:?}, '{mode}')"));
        !(mapping("n") + &mapping("c")).is_empty()
    };
    // Most keys for commits have no tag, but start a line. The tag of such a family is the start of its keys.
    let mut keys = captures(
        r"(?m)^([^\s\[]\S*|\[[^\s\x22]+)(?: {2,}\S|$)",
        between(&manual, "*fugitive-staging-maps*", "*g:fugitive_no_maps*"),
    );
    let tags = captures(r"\*fugitive_([^\s*]+)\*", &manual);
    let is_family = |tag: &String| {
        tag.starts_with(['c', 'd', 'r']) && keys.iter().any(|key| key != tag && key.starts_with(tag))
    };
    keys.extend(tags.iter().filter(|tag| !is_family(tag)).cloned().collect::<Vec<_>>());
    let blame_keys = captures(
        r"(?m)^ {24}(\S{1,4}) {2,}\S",
        between(&manual, "*:Git_blame*", "*g:fugitive_dynamic_colors*"),
    );
    let counts = (commands.len(), keys.len(), blame_keys.len());
    assert!(counts.0 > 50 && counts.1 > 90 && counts.2 > 10, "the manual was not understood: {counts:?}");

    let mut unmapped: Vec<&String> = keys.iter().collect();
    for view in ["Git", "Gedit HEAD"] {
        repo.neovim.command(view);
        unmapped.retain(|key| !is_mapped(key));
    }
    repo.neovim.command("only | Gedit HEAD:f | Git blame");
    repo.neovim.until("vim.bo.filetype == 'rouse-git'");
    unmapped.extend(blame_keys.iter().filter(|key| !is_mapped(key)));
    missing.extend(unmapped);
    assert_eq!(missing.into_iter().cloned().collect::<BTreeSet<_>>(), left_out);
}

/// One of the two plugins, in a world of its own.
struct Player {
    neovim: Neovim,
    world: World,
}

impl Player {
    fn new(load: &str) -> Self {
        let mut world = World::bare();
        // With one date, the same commits get the same hashes in both worlds.
        for name in ["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"] {
            world.set(name, "2020-01-01T00:00:00Z");
        }
        world.write("../home/.gitconfig", SETTINGS);
        world.sh(REPOSITORY_SETUP);
        let neovim = Neovim::start(&world);
        neovim.command(load);
        neovim.lua(&format!("_G.player = dofile('{REPOSITORY}/tests/e2e/git/player.lua')"));
        Self { neovim, world }
    }

    fn play(&self, step: &Value) -> String {
        self.neovim.lua(&format!("player.play(vim.json.decode([==[{step}]==]))"));
        self.neovim.until("not player.is_playing");
        self.world.sh(SNAPSHOT)
    }
}

#[test]
#[ignore = "needs Fugitive; see `make test-fugitive`"]
fn the_same_keys_leave_the_same_index_files_and_refs() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, rounds): (u64, u64) = (number("ROUSE_FUGITIVE_SEED", 0), number("ROUSE_FUGITIVE_ROUNDS", 20));
    let (mut played, mut changes) = (0, 0);
    for seed in first..first + rounds {
        let rouse = Player::new("lua require('rouse').setup({ fugitive_commands = true })");
        let fugitive =
            Player::new(&format!("set runtimepath+={} | runtime plugin/fugitive.vim", directory()));
        assert_eq!([&rouse, &fugitive].map(|it| it.neovim.text("vim.g.loaded_fugitive")), ["nil", "1"]);
        rouse.neovim.lua(&format!("math.randomseed({seed})"));
        let (mut steps, mut before) = (String::new(), rouse.world.sh(SNAPSHOT));
        for _ in 0..STEPS {
            let step = rouse.neovim.lua("return player.choose()");
            steps += &format!("{step}\n");
            let (ours, theirs) = (rouse.play(&step), fugitive.play(&step));
            assert!(
                ours == theirs,
                "{steps}\nBefore:\n{before}\nrouse:\n{ours}{}\nFugitive:\n{theirs}\nPlay it again with ROUSE_FUGITIVE_SEED={seed} ROUSE_FUGITIVE_ROUNDS=1",
                rouse.neovim.notes()
            );
            played += usize::from(step["shell"].is_null());
            changes += usize::from(step["shell"].is_null() && ours != before);
            before = ours;
        }
    }
    assert!(changes * 3 > played, "only {changes} of {played} steps changed anything");
}
