//! For a command that serves one session on its stdout, as both binaries do: how it ends tidily.
//!
//! These act on the whole process, so they belong in a `main`.
//!
//! ```no_run
//! use std::io::Write;
//!
//! use turnwise::stdio::{Signals, Stdout};
//!
//! # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
//! let signals = Signals::listen()?;
//! let (session, mut events) = driver.session().open().await?;
//! signals.close_session(session.clone(), 130);
//! Stdout::end_with_reader(&session);
//! while let Some(event) = events.next().await {
//!     writeln!(Stdout, "{}", serde_json::to_string(&event)?)?;
//! }
//! # Ok(()) }
//! ```

mod signals;
mod stdout;

pub use signals::Signals;
pub use stdout::Stdout;
