//! Keeps a checkpoint store small: packs the blobs that are needed, with deltas, and deletes the others.
//!
//! Git packs while commands go on. Only deleting what is not needed takes the tracker. Whoever writes or
//! reuses a blob holds the tracker until a journal or the baseline names the blob, so both are read again then.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use tokio::task::block_in_place;

use super::{
    Reviews,
    needed::{Blobs, Needed},
    store::Store,
    tracker::{Held, Tracker},
};
use crate::{
    agent::{Agent, Agents},
    config::{Environment, paths::StateDir},
    git::Repo,
    id::Id,
    storage::{delete_dir, entries},
    text,
};

const MOST_LOOSE_BYTES: u64 = 2 << 20;
const MOST_LOOSE_BLOBS: usize = 500;
/// A pack up to this size is always written anew, so that new versions become deltas of the old ones.
const SMALL_PACK: u64 = 32 << 20;
/// A larger pack is written anew only if it is at most this many times all that is packed with it.
const GROWTH: u64 = 4;
/// Git reads lines of limited length, and uses only the end of a path.
const LONGEST_HINT: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// The loose blobs and the small packs.
    Recent,
    Everything,
}

struct Loose {
    id: String,
    bytes: u64,
}

struct Pack {
    file: PathBuf,
    ids: Vec<String>,
}

struct Packer<'a> {
    state: &'a StateDir,
    agents: &'a Agents,
    tracker: &'a Arc<Tracker>,
    store: Store,
}

impl Reviews {
    /// Packs the store of the agent's project in the background, if enough has been added to it.
    pub(super) fn pack_later(&self, agent: &Agent) {
        let (state, agents, tracker) = (self.state.clone(), agent.agents().clone(), self.tracker(agent));
        let Some(agent_env) = agent.env() else { return };
        tokio::spawn(async move {
            let _alone = tracker.packing.lock().await;
            let store = Store::new(state.checkpoints(&tracker.top), &agent_env.variables);
            let loose = block_in_place(|| list_loose(&store));
            if loose.len() <= MOST_LOOSE_BLOBS && total(&loose) <= MOST_LOOSE_BYTES {
                return;
            }
            let packer = Packer { state: &state, agents: &agents, tracker: &tracker, store };
            if let Err(error) = packer.pack(Extent::Recent).await {
                tracing::warn!(project = %tracker.top.display(), "cannot tidy the checkpoints: {error:#}");
            }
        });
    }

    /// Frees the checkpoints that `conversations` have made so far, and all in the store at `dir` that nothing
    /// needs. `project` is `None` if no journal belongs to the store.
    pub async fn prune(
        &self,
        agents: &Arc<Agents>,
        dir: &Path,
        project: Option<&Path>,
        conversations: &[Id],
        env: &Environment,
    ) -> Result<()> {
        let tracker = match project {
            Some(top) => self.tracker_at(top, agents),
            None => {
                // While this lock is held, no agent can begin to use the store.
                let trackers = self.trackers.lock();
                match trackers.values().find(|tracker| self.state.checkpoints(&tracker.top) == dir) {
                    Some(tracker) => tracker.clone(),
                    None => return block_in_place(|| delete_dir(dir)),
                }
            }
        };
        let _alone = tracker.packing.lock().await;
        let store = Store::new(dir.to_owned(), env);
        let packer = Packer { state: &self.state, agents, tracker: &tracker, store };
        let mut needed = Needed::new(&self.state, &tracker.top);
        block_in_place(|| needed.catch_up())?;
        let mut held = packer.hold(&mut needed).await?;
        if !tracker.activities.concern_an_agent() {
            held.forget();
        }
        if !needed.has_journals() {
            held.forget();
            return block_in_place(|| delete_dir(dir));
        }
        needed.give_up(conversations, dir)?;
        drop(held);
        packer.pack(Extent::Everything).await
    }
}

impl Packer<'_> {
    /// The caller holds [`Tracker::packing`].
    async fn pack(&self, extent: Extent) -> Result<()> {
        if !self.store.dir.join("objects").is_dir() {
            return Ok(());
        }
        let loose = block_in_place(|| list_loose(&self.store));
        let old_packs = self.packs_to_rewrite(extent, total(&loose)).await;
        let present = || loose.iter().map(|it| &it.id).chain(old_packs.iter().flat_map(|pack| &pack.ids));

        // Blobs pass from the baseline to the journals, so the baseline is read first.
        let mut needed = Needed::new(self.state, &self.tracker.top);
        needed.blobs = self.tracker.hold(None).await.blobs();
        let is_complete = block_in_place(|| needed.catch_up()).is_ok();
        let wanted = present().filter(|id| !is_complete || needed.blobs.contains_key(*id));
        let mut packed: HashSet<&String> = wanted.collect();
        let new_pack = match self.write_pack(&packed, &needed.blobs).await {
            Ok(pack) => pack,
            // One damaged blob stops git, and would do so for ever.
            Err(_) => {
                let mut reader = self.store.reader();
                block_in_place(|| packed.retain(|id| reader.get(id).is_ok()));
                self.write_pack(&packed, &needed.blobs).await?
            }
        };
        let (copies, others): (Vec<_>, Vec<_>) = loose.iter().partition(|it| packed.contains(&it.id));
        block_in_place(|| copies.iter().for_each(|it| remove(&self.store.loose(&it.id))));
        let rewritten = old_packs.iter().filter(|pack| Some(&pack.file) != new_pack.as_ref());
        let (copies, mixed): (Vec<_>, Vec<_>) =
            rewritten.partition(|pack| pack.ids.iter().all(|id| packed.contains(id)));
        copies.into_iter().for_each(Pack::remove);

        let held = self.hold(&mut needed).await?;
        block_in_place(|| {
            needed.blobs.extend(held.blobs());
            let can_go = |id: &String| packed.contains(id) || !needed.blobs.contains_key(id);
            others.iter().filter(|it| can_go(&it.id)).for_each(|it| remove(&self.store.loose(&it.id)));
            mixed.into_iter().filter(|pack| pack.ids.iter().all(can_go)).for_each(Pack::remove);
            remove_litter(&self.store);
        });
        Ok(())
    }

    /// Takes the tracker, so that no blob is added, and brings `needed` up to date with the journals.
    async fn hold(&self, needed: &mut Needed) -> Result<Held> {
        let held = self.tracker.hold(None).await;
        let loaded = self.agents.loaded();
        let mut own = loaded.iter().filter(|agent| agent.header.project == self.tracker.top);
        own.try_for_each(|agent| agent.flush_journal())?;
        block_in_place(|| needed.catch_up())?;
        Ok(held)
    }

    /// A pack whose index cannot be read is left as it is.
    async fn packs_to_rewrite(&self, extent: Extent, mut bytes: u64) -> Vec<Pack> {
        let files = entries(&self.store.dir.join("objects/pack"));
        let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "pack"));
        let mut sized: Vec<_> = files.filter_map(|file| Some((file.metadata().ok()?.len(), file))).collect();
        sized.sort();
        let mut packs = Vec::new();
        for (size, file) in sized {
            if extent == Extent::Recent && size > SMALL_PACK.max(GROWTH * bytes) {
                break;
            }
            bytes += size;
            let Ok(index) = fs::read(file.with_extension("idx")) else { continue };
            if let Ok(listing) = self.repo().git(["show-index"]).input(index).text().await {
                let ids = listing.lines().filter_map(|line| Some(line.split(' ').nth(1)?.to_owned()));
                packs.push(Pack { file, ids: ids.collect() });
            }
        }
        packs
    }

    /// Git looks for deltas among the blobs that have similar paths, and syncs the pack to the disk.
    async fn write_pack(&self, ids: &HashSet<&String>, paths: &Blobs) -> Result<Option<PathBuf>> {
        if ids.is_empty() {
            return Ok(None);
        }
        let line = |id: &&String| {
            let path = paths.get(*id).map(|path| path.to_string_lossy().replace('\n', " "));
            format!("{id} {}\n", text::tail(&path.unwrap_or_default(), LONGEST_HINT))
        };
        let dir = self.store.dir.join("objects/pack");
        fs::create_dir_all(&dir)?;
        let options = ["--quiet", "--threads=1", "--window-memory=64m", "--delta-base-offset"];
        let packing = self.repo().git(["pack-objects"]).args(options).args(["objects/pack/pack"]);
        let name = packing.input(ids.iter().map(line).collect::<String>()).text().await?;
        Ok(Some(dir.join(format!("pack-{name}.pack"))))
    }

    fn repo(&self) -> Repo {
        let Store { dir, env, .. } = self.store.clone();
        Repo { top: dir.clone(), git_dir: dir, env }
    }
}

impl Pack {
    /// The index goes first, since git looks for packs by their indexes.
    fn remove(&self) {
        for extension in ["idx", "pack", "rev"] {
            remove(&self.file.with_extension(extension));
        }
    }
}

fn list_loose(store: &Store) -> Vec<Loose> {
    let files = fan_dirs(store).flat_map(|dir| entries(&dir));
    let describe = |file: PathBuf| {
        let id = [file.parent()?.file_name()?.to_str()?, file.file_name()?.to_str()?].concat();
        let bytes = file.metadata().ok()?.blocks() * 512;
        id.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(Loose { id, bytes })
    };
    files.filter_map(describe).collect()
}

fn total(loose: &[Loose]) -> u64 {
    loose.iter().map(|it| it.bytes).sum()
}

/// Removes what an interrupted write has left, empty folders, and the index that a format 1 store has.
fn remove_litter(store: &Store) {
    for dir in fan_dirs(store).chain([store.dir.join("objects/pack")]) {
        for file in entries(&dir) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(".tmp") || name.starts_with("tmp_") {
                remove(&file);
            }
        }
        let _ = fs::remove_dir(dir);
    }
    remove(&store.dir.join("index"));
}

/// The folders of loose blobs, each named by the first two digits of their ids.
fn fan_dirs(store: &Store) -> impl Iterator<Item = PathBuf> + use<> {
    entries(&store.dir.join("objects")).filter(|dir| dir.file_name().is_some_and(|name| name.len() == 2))
}

/// A file that cannot be removed only takes space, and the next packing tries again.
fn remove(file: &Path) {
    let _ = fs::remove_file(file);
}
