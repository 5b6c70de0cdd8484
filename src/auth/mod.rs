//! The user's stored credentials, and signing in to get them.

mod accounts;
mod browser;
pub mod chatgpt;
mod redirect;

pub use accounts::{Accounts, Tokens};
pub use browser::BrowserSignIn;
pub use redirect::Redirect;
