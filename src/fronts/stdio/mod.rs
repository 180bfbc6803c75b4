//! The wire on stdin and stdout, and a tidy end on a signal or when the reader goes away.
//!
//! These act on the whole process, so they belong in a `main`. [`serve`] is all of it. A command that writes something
//! else uses [`Signals`] and [`Stdout`] alone.
//!
//! ```no_run
//! use turnwise::{Claude, Driver, stdio::{Front, SessionEnd, serve}};
//!
//! struct Reviewer;
//!
//! impl Front for Reviewer {
//!     fn exit_status(end: &SessionEnd) -> u8 {
//!         if matches!(end, SessionEnd::Finished) { 0 } else { 1 }
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     serve::<Reviewer>(Driver::new(Claude::on_path()).map(|driver| driver.session().deny("Edit")))
//! }
//! ```

mod input;
mod output;
mod serve;
mod signals;
mod stdout;
mod stored;
pub(super) mod trace;

pub use serve::{Front, SessionEnd, serve};
pub use signals::Signals;
pub use stdout::Stdout;
pub use stored::{Attachment, serve_stored};
