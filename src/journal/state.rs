//! The states of agents and of their work.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Queued,
    Working,
    Waiting,
    Asking,
    Paused,
    Done,
    Failed,
    Killed,
    Running,
    Exited,
    TimedOut,
    WorkerDead,
}

impl State {
    /// True if nothing more will happen unless a new task is given.
    pub fn is_over(self) -> bool {
        match self {
            Self::Done | Self::Failed | Self::Killed | Self::Exited | Self::TimedOut | Self::WorkerDead => {
                true
            }
            Self::Queued | Self::Working | Self::Waiting | Self::Asking | Self::Paused | Self::Running => {
                false
            }
        }
    }
}
