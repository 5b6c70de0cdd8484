//! The private messages between the host and its clients, and the connection that carries them.
//!
//! Any release may change these, apart from [`handshake`]. What scripts read is defined in `cli/json.rs`.

pub mod editor;
mod error;
mod event;
mod extensions;
pub mod git;
pub mod handshake;
mod limits;
mod models;
mod peer;
mod prune;
mod question;
pub mod request;
mod review;
mod row;
mod submission;
mod transcript;
mod tree;
pub mod wire;
mod worktree;

pub use error::{ErrorCode, RpcError};
pub use event::*;
pub use extensions::*;
pub use handshake::{HostStatus, Origin};
pub use limits::*;
pub use models::*;
pub use peer::{Disconnected, Incoming, Peer};
pub use prune::*;
pub use question::*;
pub use review::*;
pub use row::*;
pub use submission::*;
pub use transcript::*;
pub use tree::*;
pub use worktree::*;
