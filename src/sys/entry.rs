//! The re-exec entry: how the host's own program turns into one of our helpers.
//!
//! This is the crate's only code that runs before `main`, which is why embedding needs no second binary.
//! Without [`MARKER`] in the environment it does nothing.

use std::{io, path::PathBuf};

use super::{helper, keeper};

/// Names the role that a re-executed host takes, as `role` or `role:argument`.
pub(crate) const MARKER: &str = "TURNWISE_HELPER";

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static ENTRY: extern "C" fn() = enter;

extern "C" fn enter() {
    let Ok(marker) = std::env::var(MARKER) else {
        return;
    };
    // The keeper runs whatever it is told to, so a set-id host must never become one.
    if is_privileged() {
        return;
    }
    let (role, argument) = marker.split_once(':').unwrap_or((&marker, ""));
    std::process::exit(match role {
        keeper::ROLE => keeper::main(),
        helper::HOOK_ROLE => helper::hook_main(argument),
        helper::EDITOR_ROLE => helper::editor_main(argument),
        helper::INSTRUCTIONS_ROLE => crate::dialects::claude::instructions_hook_main(argument),
        #[cfg(feature = "testkit")]
        "fake-agent" => crate::testkit::fake::main(argument),
        _ => 2,
    });
}

/// A path that runs the host's own program for as long as the host lives, even if its file is replaced.
#[cfg(target_os = "linux")]
pub(crate) fn own_program() -> io::Result<PathBuf> {
    if is_privileged() || !entry_is_in_main_program() {
        let cure = "name a helper program, such as the `turnwise` binary, with `Driver::helper_program`";
        return Err(io::Error::other(format!("a set-id program or a shared library cannot re-execute itself; {cure}")));
    }
    // Not `std::process::id()`: `/proc` may belong to another pid namespace.
    Ok(std::fs::canonicalize("/proc/self")?.join("exe"))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

#[cfg(target_os = "linux")]
fn is_privileged() -> bool {
    // SAFETY: reads a value that the kernel gave this process.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

#[cfg(not(target_os = "linux"))]
fn is_privileged() -> bool {
    // SAFETY: takes nothing and cannot fail.
    unsafe { libc::issetugid() != 0 }
}

/// In a shared library, the process's program is someone else's and has no such entry.
#[cfg(target_os = "linux")]
fn entry_is_in_main_program() -> bool {
    let object_at = |address: usize| {
        // SAFETY: `Dl_info` is plain data, and `dladdr` only looks the address up.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address as *const libc::c_void, &mut info);
            info.dli_fbase
        }
    };
    // SAFETY: reads a value that the kernel gave this process.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    object_at(ENTRY as usize) == object_at(program_headers as usize)
}

/// The last argument of this process. Before `main`, std has the arguments on glibc and macOS only.
pub(super) fn last_argument() -> io::Result<PathBuf> {
    #[cfg(target_os = "linux")]
    let last = {
        use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
        let line = std::fs::read("/proc/self/cmdline")?;
        line.split(|byte| *byte == 0)
            .skip(1)
            .filter(|word| !word.is_empty())
            .last()
            .map(|word| OsStr::from_bytes(word).to_owned())
    };
    #[cfg(not(target_os = "linux"))]
    let last = std::env::args_os().skip(1).last();
    last.map(PathBuf::from).ok_or_else(|| io::Error::other("no file was named"))
}
