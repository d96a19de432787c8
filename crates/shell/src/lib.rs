//! What the `growler` and `growler-sql` commands share, so that they take the same arguments and
//! print the same text. Other programs should depend on `growler`, since this API may change.

mod connection;
mod log;
pub mod parse;
pub mod remedy;
pub mod signals;

pub use connection::Connection;
pub use log::start_log;
