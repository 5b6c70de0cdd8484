//! Which files hold secrets, and keeping the values in them out of a command's output.

mod known;
mod mask;
mod scrub;
mod servers;
mod survey;
mod table;
mod values;

pub use known::KnownSecrets;
pub use mask::Mask;
pub use scrub::scrub;
pub use servers::{in_transport, masked_entry};
pub use survey::{Arrivals, Survey};
pub use table::{IN_HOME, REGISTRY_SETTINGS, is_dot_path, is_secret, meets_credentials, pathspecs};
