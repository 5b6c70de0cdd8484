//! The host's life: taking the lock, listening, and leaving when it is asked to or no longer needed.

use std::{
    fs,
    fs::File,
    io,
    io::Write,
    os::unix::{fs::MetadataExt, net::UnixStream},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use futures::future::{join_all, select_all};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
};
use tracing::Level;
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    fmt,
    prelude::*,
};

use super::{Host, client};
use crate::{
    auth::chatgpt,
    config::{Config, Environment, paths::StateDir, process},
    journal::State,
    rpc::{Event, Observer, handshake::VERSION},
};

const IDLE_LIFETIME: Duration = Duration::from_secs(10 * 60);
const HOUSEKEEPING: Duration = Duration::from_secs(2);
const TIDY_EVERY: Duration = Duration::from_secs(60 * 60);
/// How long a new host waits for its predecessor to exit. An exiting host gives its turns half of this time.
const HANDOVER: Duration = Duration::from_secs(15);
const LOCK_AGAIN_AFTER: Duration = Duration::from_millis(10);
/// Holds the log's filter, such as `debug` or `info,rouse::permission=debug`.
const LOG_VARIABLE: &str = "ROUSE_LOG";
/// The size at which the log is rotated. One older log is kept.
const LOG_SIZE: usize = 2 << 20;
/// Messages are decoded recursively, and a stack overflow would end every agent. Unused stack costs no
/// memory.
const STACK_SIZE: usize = 16 << 20;

/// Runs the host. Standard output and error stay open until clients can connect, so that the process which
/// started the host sees any error in starting.
pub fn run() -> Result<()> {
    // A pipe inherited from a script that called rouse would otherwise stay open for as long as the host.
    portable_pty::unix::close_random_fds();
    // `setsid` fails if the host is run by hand from a shell, which does no harm.
    let _ = rustix::process::setsid();
    process::prepare_host();
    let state = StateDir::locate(&Environment::current())?;
    state.create()?;
    let Some(lock) = take_lock(&state)? else { return detach() };
    start_logging(&state);

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        let host = Host::new(state)?;
        let listener = listen(&host.state)?;
        tracing::info!(version = VERSION, pid = std::process::id(), "started");
        detach()?;
        tokio::spawn(serve(host, listener, lock.metadata()?.ino())).await?
    });
    runtime.shutdown_background();
    result
}

/// Waits for the previous host to release the lock. Returns `None` if that host accepts a connection instead,
/// as happens when it was still starting or has just recreated a deleted socket.
fn take_lock(state: &StateDir) -> Result<Option<File>> {
    let path = state.host_lock();
    let lock = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let deadline = Instant::now() + HANDOVER;
    while lock.try_lock().is_err() {
        if UnixStream::connect(state.socket()).is_ok() {
            return Ok(None);
        }
        ensure!(Instant::now() < deadline, "another host holds {}, and does not answer", path.display());
        thread::sleep(LOCK_AGAIN_AFTER);
    }
    Ok(Some(lock))
}

fn start_logging(state: &StateDir) {
    let log = FileRotate::new(
        state.log(),
        AppendCount::new(1),
        ContentLimit::BytesSurpassed(LOG_SIZE),
        Compression::None,
        None,
    );
    let filter = Environment::current().get(LOG_VARIABLE).map(parse_filter).transpose();
    let wanted =
        filter.as_ref().ok().cloned().flatten().unwrap_or_else(|| Targets::new().with_default(Level::INFO));
    // The HTTP libraries log request headers, API keys included, so only rouse's own events are ever written.
    let is_wanted = filter_fn(move |event| {
        event.target().starts_with(env!("CARGO_CRATE_NAME"))
            && wanted.would_enable(event.target(), event.level())
    });
    tracing_subscriber::registry()
        .with(fmt::layer().with_writer(Mutex::new(log)).with_filter(is_wanted))
        .init();
    if let Err(error) = filter {
        tracing::warn!("{LOG_VARIABLE} is ignored: {error:#}");
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

fn parse_filter(text: &str) -> Result<Targets> {
    let filter: Targets = text.parse().with_context(|| format!("cannot read `{text}`"))?;
    // A misspelt level parses as a module's name, and would turn the whole log off.
    for (module, _) in &filter {
        ensure!(
            module.starts_with(env!("CARGO_CRATE_NAME")),
            "`{module}` is neither a level nor a module of rouse"
        );
    }
    Ok(filter)
}

fn listen(state: &StateDir) -> Result<UnixListener> {
    let socket = state.socket();
    // Holding the lock proves that any socket already there is stale.
    let _ = fs::remove_file(&socket);
    UnixListener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))
}

fn detach() -> Result<()> {
    let null = File::options().write(true).open("/dev/null")?;
    // The client that started the host may have exited already.
    let _ = writeln!(io::stdout(), "ready");
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    Ok(())
}

async fn serve(host: Arc<Host>, mut listener: UnixListener, lock_inode: u64) -> Result<()> {
    // Catching a signal also keeps jobs from ignoring it, as they would if the host was started under `nohup`.
    let mut signals = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::hangup())?,
        signal(SignalKind::quit())?,
    ];
    host.recover();
    let mut next_tidy = tidy(&host);
    let mut exiting = host.exiting.subscribe();
    let mut housekeeping = tokio::time::interval(HOUSEKEEPING);
    let mut last_needed = Instant::now();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    last_needed = Instant::now();
                    tokio::spawn(client::serve(host.clone(), stream));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a client");
                    housekeeping.tick().await;
                }
            },
            _ = exiting.changed() => break,
            _ = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => break,
            _ = housekeeping.tick() => {
                if is_needed(&host) {
                    last_needed = Instant::now();
                } else if last_needed.elapsed() > IDLE_LIFETIME {
                    break;
                }
                if !host.state.host_lock().metadata().is_ok_and(|lock| lock.ino() == lock_inode) {
                    abandon(&host).await;
                    return Ok(());
                }
                // Recreate any directory that has been deleted. A failure is reported by the code that next
                // needs the directory.
                let _ = host.state.create();
                host.agents.forget_environments(|id| host.board.has_row(id));
                if !host.state.socket().exists() {
                    listener = listen(&host.state)?;
                }
                if Instant::now() > next_tidy {
                    next_tidy = tokio::task::block_in_place(|| tidy(&host));
                }
            }
        }
    }

    let replaced = exiting.borrow().unwrap_or(false);
    tracing::info!(replaced, "stopping");
    let _ = fs::remove_file(host.state.socket());
    drop(listener);
    let _ = tokio::time::timeout(HANDOVER / 2, host.agents.suspend()).await;
    let extensions = host.extensions.shut_down(&host.agents);
    tokio::join!(chatgpt::finish_refreshes(), host.servers.stop_all(), extensions);
    host.board.publish(Event::Stopping { replaced });
    host.board.flush().await;
    Ok(())
}

/// Fails every agent and kills every job, because the state directory has been deleted. Nothing can be
/// recorded any more, and no later host could find or stop a job that kept running.
async fn abandon(host: &Host) {
    let error = format!("{} was deleted", host.state.root().display());
    let (agents, jobs) = (host.agents.loaded(), host.services.jobs.running());
    for agent in &agents {
        agent.fail(error.clone());
    }
    // `rouse run` must learn why its agent failed before it learns that the host has stopped.
    let runs = agents.iter().filter(|agent| agent.settings().task_bound).map(|agent| agent.over());
    let _ = tokio::time::timeout(HANDOVER, async {
        tokio::join!(host.agents.suspend(), join_all(jobs.iter().map(|job| job.kill())), join_all(runs))
    })
    .await;
    host.board.publish(Event::Stopping { replaced: false });
    host.board.flush().await;
}

fn is_needed(host: &Host) -> bool {
    host.board.has_clients()
        || host.agents.any_turn_running()
        || host.extensions.any_function_running()
        || host.board.rows().iter().any(|row| row.state == State::Running)
}

/// Drops old rows and old jobs' logs. Returns the time of the next tidying.
fn tidy(host: &Host) -> Instant {
    // A mistake in the settings must not cost the user logs that they meant to keep.
    let keep = Config::load(&Environment::current(), None).map_or(Duration::MAX, |config| config.jobs.keep.0);
    host.board.tidy();
    host.services.jobs.tidy(keep);
    let running = host.services.jobs.running();
    let used: Vec<_> =
        running.iter().filter_map(|job| Some(job.record.sandbox.as_ref()?.place.clone())).collect();
    crate::sandbox::Place::tidy(&host.state, keep, &used);
    Instant::now() + keep.min(TIDY_EVERY)
}
