//! Waiting out failures that say nothing about a job, such as the host running out of file descriptors.

use std::{fmt::Debug, path::Path, time::Duration};

use crate::storage::LoadError;

const FIRST_DELAY: Duration = Duration::from_millis(10);
const LONGEST_DELAY: Duration = Duration::from_secs(1);

/// The growing pauses between the attempts at one operation.
///
/// There is no limit on attempts. Giving up would mean guessing what became of the job, and a wrong guess
/// kills a healthy command or runs it twice.
#[derive(Default)]
pub struct Backoff {
    last_delay: Option<Duration>,
}

impl Backoff {
    /// Sleeps after a failed attempt to use `path`. Only the first failure is logged.
    pub async fn pause(&mut self, path: &Path, error: impl Debug) {
        let delay = match self.last_delay {
            Some(last) => (last * 2).min(LONGEST_DELAY),
            None => {
                tracing::warn!(path = %path.display(), ?error, "cannot reach a job; retrying");
                FIRST_DELAY
            }
        };
        self.last_delay = Some(delay);
        tokio::time::sleep(delay).await;
    }
}

/// Repeats `load` until the result is anything but [`LoadError::Unreadable`].
pub async fn until_readable<T>(load: impl Fn() -> Result<T, LoadError>) -> Result<T, LoadError> {
    let mut backoff = Backoff::default();
    loop {
        match load() {
            Err(LoadError::Unreadable(path, error)) => backoff.pause(&path, error).await,
            loaded => return loaded,
        }
    }
}
