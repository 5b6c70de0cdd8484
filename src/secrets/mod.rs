//! Which files hold secrets.

mod table;

pub use table::is_secret;
