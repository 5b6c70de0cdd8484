//! A Lua state on a thread of its own, so that an extension cannot block an agent's loop.

use std::{
    future::poll_fn,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use futures::future::LocalBoxFuture;
use mlua::{HookTriggers, Lua, VmState};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot, watch},
    task::{LocalSet, spawn_local},
};

/// How long Lua may run without waiting for anything.
const LONGEST_RUN: Duration = Duration::from_secs(3);
/// The hook that enforces [`LONGEST_RUN`] cannot interrupt a library function such as `string.find`, so
/// callers stop waiting for the thread after this long.
const STUCK_AFTER: Duration = Duration::from_secs(5);
const LARGEST_HEAP: usize = 128 << 20;
const STACK: usize = 8 << 20;

type Task = Box<dyn FnOnce(Lua) -> LocalBoxFuture<'static, ()> + Send>;

/// Dropping the runtime ends its thread.
pub struct Runtime {
    tasks: mpsc::UnboundedSender<Task>,
    running_since: watch::Sender<Option<Instant>>,
}

impl Runtime {
    pub fn start() -> Result<Self> {
        let (tasks, mut incoming) = mpsc::unbounded_channel::<Task>();
        let (running_since, host) = (watch::Sender::new(None), Handle::current());
        let clock = Clock(running_since.subscribe());
        let serve = move || -> Result<(), String> {
            let lua = limited(clock).map_err(|error| error.to_string())?;
            host.block_on(LocalSet::new().run_until(async {
                while let Some(task) = incoming.recv().await {
                    spawn_local(task(lua.clone()));
                }
            }));
            Ok(())
        };
        thread::Builder::new().name("extension".into()).stack_size(STACK).spawn(serve)?;
        Ok(Self { tasks, running_since })
    }

    /// Runs a task on the Lua thread. Tasks start in the order of these calls. Dropping the returned future
    /// cancels the task at its next wait.
    pub fn run<T, F>(&self, task: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: AsyncFnOnce(Lua) -> mlua::Result<T> + Send + 'static,
    {
        let (mut answer, answered) = oneshot::channel();
        let running_since = self.running_since.clone();
        // If the thread has exited, `answer` is dropped, which the returned future reports as an error.
        let _ = self.tasks.send(Box::new(move |lua| {
            Box::pin(async move {
                let mut task = Box::pin(task(lua.clone()));
                let timed = poll_fn(|context| {
                    running_since.send_replace(Some(Instant::now()));
                    let polled = task.as_mut().poll(context);
                    running_since.send_replace(None);
                    polled
                });
                tokio::select! {
                    biased;
                    () = answer.closed() => {}
                    result = timed => {
                        let _ = answer.send(result.map_err(|error| describe(&error)));
                    }
                }
                drop(task);
                if lua.app_data_ref::<CollectAfterEachTask>().is_some() {
                    lua.expire_registry_values();
                    // An object with a finaliser takes two cycles to go. An error here is a script's own `__gc`.
                    let _ = lua.gc_collect().and_then(|()| lua.gc_collect());
                }
            })
        }));
        let running_since = self.running_since.subscribe();
        async move {
            tokio::select! {
                biased;
                answer = answered => answer.context("the extension was unloaded")?.map_err(|error| anyhow!(error)),
                () = stuck(running_since) => bail!("it is stuck in a library function; mend it, and reload"),
            }
        }
    }
}

struct CollectAfterEachTask;

/// From now on, frees what a task leaves behind as soon as the task is over. Lua would do so only when it runs
/// short of memory, which is too late for a value that keeps a program running.
pub fn collect_after_each_task(lua: &Lua) {
    lua.set_app_data(CollectAfterEachTask);
}

#[derive(Clone)]
struct Clock(watch::Receiver<Option<Instant>>);

impl Clock {
    fn check(&self, place: impl FnOnce() -> Option<String>) -> mlua::Result<()> {
        if self.0.borrow().is_none_or(|since| since.elapsed() < LONGEST_RUN) {
            return Ok(());
        }
        let seconds = LONGEST_RUN.as_secs();
        let place = place().unwrap_or_default();
        Err(mlua::Error::runtime(format!("{place}stopped, having run for {seconds}s without a pause")))
    }
}

/// True if the running task has exceeded [`LONGEST_RUN`]. The prelude then keeps `pcall` from catching the
/// error.
pub fn is_overdue(lua: &Lua) -> bool {
    lua.app_data_ref::<Clock>().is_some_and(|clock| clock.check(|| None).is_err())
}

fn limited(clock: Clock) -> mlua::Result<Lua> {
    let lua = Lua::new();
    lua.set_memory_limit(LARGEST_HEAP)?;
    lua.set_app_data(clock.clone());
    lua.set_global_hook(HookTriggers::new().every_nth_instruction(1000), move |_, debug| {
        let place = || Some(format!("{}:{}: ", debug.source().short_src?, debug.current_line()?));
        clock.check(place).map(|()| VmState::Continue)
    })?;
    Ok(lua)
}

async fn stuck(mut running_since: watch::Receiver<Option<Instant>>) {
    loop {
        let since = *running_since.borrow_and_update();
        let deadline = since.unwrap_or_else(Instant::now) + STUCK_AFTER;
        tokio::time::sleep_until(deadline.into()).await;
        if since.is_some() && *running_since.borrow() == since {
            return;
        }
    }
}

/// The error's message, which starts with the file and line. The traceback is left out, because it is mostly
/// rouse's own frames.
fn describe(error: &mlua::Error) -> String {
    match error {
        mlua::Error::CallbackError { cause, .. } => describe(cause),
        mlua::Error::MemoryError(_) => format!("stopped, having used over {} MiB", LARGEST_HEAP >> 20),
        mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => {
            message.split("\nstack traceback:").next().unwrap_or(message).to_owned()
        }
        other => other.to_string(),
    }
}
