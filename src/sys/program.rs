//! Which program runs the keeper and the helpers.

use std::{
    io,
    path::{Path, PathBuf},
};

use rustix::process::{getegid, geteuid, getgid, getuid};

use super::entry;

/// Runs this process's program even if its file is replaced, but only when this process or its fork does so.
const SELF: &str = "/proc/self/exe";

/// The program that keepers run: the one that the caller has named, or else the host's own.
pub(crate) fn helper_program(named: Option<&Path>) -> io::Result<PathBuf> {
    // Whatever such a process starts is privileged too, and so would run its `main` and not become a keeper.
    if getuid() != geteuid() || getgid() != getegid() {
        return Err(io::Error::other("the real and effective user or group differ; make them equal first"));
    }
    match named {
        Some(named) => std::path::absolute(named),
        None if entry::is_privileged() || !entry::is_in_main_program() => {
            let cure = "name a helper program, such as the `turnwise` binary, with `Driver::helper_program`";
            Err(io::Error::other(format!("a set-id program or a shared library cannot re-execute itself; {cure}")))
        }
        None if cfg!(target_os = "linux") => Ok(SELF.into()),
        None => entry::own_program(),
    }
}

/// Whether an agent must reach this helper program through a link that its keeper makes.
///
/// The host's `/proc/PID/exe` would not do: once a host has dropped root, no other process may follow that.
pub(crate) fn needs_link(helper_program: &Path) -> bool {
    helper_program == Path::new(SELF)
}

/// The helper program's own file, which a wrapper can mount and run.
pub(crate) fn file_of(helper_program: &Path) -> io::Result<PathBuf> {
    if !needs_link(helper_program) {
        return Ok(helper_program.to_owned());
    }
    // The link of a program that has been deleted or replaced leads nowhere.
    helper_program.canonicalize().map_err(|error| {
        let cure = "restart the host, or name a lasting copy with `Driver::helper_program`";
        io::Error::new(error.kind(), format!("a launcher needs the host's program file ({error}); {cure}"))
    })
}
