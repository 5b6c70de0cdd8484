//! The user's stored credentials, and signing in to get them.

mod accounts;
mod browser;
pub mod chatgpt;

pub use accounts::{Accounts, Tokens};
pub use browser::BrowserSignIn;
