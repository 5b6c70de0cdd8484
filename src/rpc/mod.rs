//! The private messages between the host and its clients. They may change in any release.

mod event;
pub mod git;
mod limits;
mod models;
mod request;
mod review;
mod row;
mod version;
pub mod wire;

pub use event::*;
pub use limits::*;
pub use models::*;
pub use request::*;
pub use review::*;
pub use row::*;
pub use version::*;
