//! Test a program that embeds an agent, with no account and no bill.
//!
//! - [`Testbed`] runs the real, [pinned](Cli) CLIs in a throwaway home against a [`ScriptedModel`].
//! - [`FakeAgent`] does what a real CLI cannot be made to do: crash, hang, flood, stay silent.
//! - [`Checker`] holds a stream of wire messages to the protocol's invariants.
//! - [`strategies`] hold a dialect to them under disturbed input.
//!
//! ```no_run
//! use turnwise::testkit::{Cli, Step, Testbed, script};
//!
//! let testbed = Testbed::new()?.with_cli(Cli::Claude)?;
//! let output = testbed.command("claude").args(["-p", &script([Step::say("PONG")])]).output()?;
//! assert_eq!(output.stdout, b"PONG\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "schema")]
mod acp_schema;
mod executable;
mod fake;
mod invariants;
mod model;
mod packages;
mod pinned;
mod sign_in;
pub mod strategies;
mod testbed;

#[cfg(feature = "schema")]
pub use acp_schema::{AcpMismatch, AcpSchema};
pub use fake::{Act, FakeAgent, Invocation, Tui};
pub use invariants::{Breach, Checker, Violation, check};
pub use model::{NoSuchRequest, Request, ScriptedModel, Step, script};
pub use pinned::Cli;
pub use testbed::Testbed;
