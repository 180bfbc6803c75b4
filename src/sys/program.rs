//! Which program runs the keeper and the helpers.

use std::path::Path;

/// Runs this process's program even if its file is replaced, but only when this process or its fork does so.
const SELF: &str = "/proc/self/exe";

/// Whether an agent must reach this helper program through a link that its keeper makes.
///
/// The host's `/proc/PID/exe` would not do: once a host has dropped root, no other process may follow that.
pub(crate) fn needs_link(helper_program: &Path) -> bool {
    helper_program == Path::new(SELF)
}
