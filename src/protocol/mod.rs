//! The data that crosses a boundary: between layers, to disk, or over the socket.

mod change;
mod entry;
mod environment;
mod event;
pub mod git;
mod id;
mod limits;
mod message;
mod request;
mod row;
mod version;
pub mod wire;

pub use change::*;
pub use entry::*;
pub use environment::*;
pub use event::*;
pub use id::*;
pub use limits::*;
pub use message::*;
pub use request::*;
pub use row::*;
pub use version::*;
