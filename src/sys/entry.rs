//! The re-exec entry: how the host's own program turns into one of our helpers.
//!
//! This is the crate's only code that runs before `main`, which is why embedding needs no second binary.
//! Without [`MARKER`] in the environment it does nothing.

use std::{io, path::PathBuf};

use super::{helper, keeper};

/// Names the role that a re-executed host takes, as `role` or `role:argument`.
pub(crate) const MARKER: &str = "TURNWISE_HELPER";

/// A hook that prints instruction files. Its code is in the dialects.
pub(crate) const INSTRUCTIONS_ROLE: &str = "instructions";
/// The fake agent. Its code is in the test kit.
pub(crate) const FAKE_AGENT_ROLE: &str = "fake-agent";

/// Has the loader run a function before `main`, and names the static that points to it.
macro_rules! before_main {
    ($name:ident, $function:expr) => {
        #[used]
        #[allow(unsafe_code)]
        #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
        #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
        static $name: extern "C" fn() = {
            extern "C" fn run() {
                $function();
            }
            run
        };
    };
}

/// Gives one of the roles named above its `main`, which takes the role's argument and returns an exit code.
///
/// The module that has the code calls this, so that `sys` imports no module above it.
macro_rules! register_role {
    ($role:expr, $main:path) => {
        $crate::sys::entry::before_main!(ROLE_ENTRY, || $crate::sys::entry::enter_if_asked($role, $main));
    };
}

pub(crate) use {before_main, register_role};

before_main!(ENTRY, enter);

fn enter() {
    let Some(Asked { role, argument }) = asked() else {
        return;
    };
    std::process::exit(match role.as_str() {
        keeper::ROLE => keeper::main(),
        helper::HOOK_ROLE => helper::hook_main(&argument),
        helper::EDITOR_ROLE => helper::editor_main(&argument),
        // A registered role has an entry of its own, which the loader may run after this one.
        INSTRUCTIONS_ROLE => return,
        FAKE_AGENT_ROLE if cfg!(feature = "testkit") => return,
        // A role that this build lacks must not fall through to the host's `main`.
        _ => 2,
    });
}

pub(crate) fn enter_if_asked(role: &str, main: fn(&str) -> i32) {
    if let Some(asked) = asked().filter(|asked| asked.role == role) {
        std::process::exit(main(&asked.argument));
    }
}

/// What [`MARKER`] asks of this process.
struct Asked {
    role: String,
    argument: String,
}

fn asked() -> Option<Asked> {
    let marker = std::env::var(MARKER).ok()?;
    // The keeper runs whatever it is told to, so a set-id host must never become one.
    if is_privileged() {
        return None;
    }
    let (role, argument) = marker.split_once(':').unwrap_or((&marker, ""));
    Some(Asked { role: role.to_owned(), argument: argument.to_owned() })
}

/// A path by which others can run this process's program. On Linux it holds even if the file is replaced.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        // Not `std::process::id()`: `/proc` may belong to another pid namespace.
        Ok(std::fs::canonicalize("/proc/self")?.join("exe"))
    } else {
        std::env::current_exe()
    }
}

#[cfg(target_os = "linux")]
pub(super) fn is_privileged() -> bool {
    // SAFETY: reads a value that the kernel gave this process.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn is_privileged() -> bool {
    // SAFETY: takes nothing and cannot fail.
    unsafe { libc::issetugid() != 0 }
}

/// In a shared library, the process's program is someone else's and has no such entry.
#[cfg(target_os = "linux")]
pub(super) fn is_in_main_program() -> bool {
    // SAFETY: reads a value that the kernel gave this process.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    object_at(ENTRY as usize) == object_at(program_headers as usize)
}

/// An object begins with its Mach-O header, whose fourth word tells a program from a library.
#[cfg(target_os = "macos")]
pub(super) fn is_in_main_program() -> bool {
    const MH_EXECUTE: u32 = 2;
    let header = object_at(ENTRY as usize).cast::<[u32; 4]>();
    // SAFETY: the header of a loaded object is mapped and aligned, and this code's own object stays loaded.
    unsafe { header.as_ref() }.is_some_and(|header| header[3] == MH_EXECUTE)
}

/// Where the program or library that holds an address begins, or null.
fn object_at(address: usize) -> *mut libc::c_void {
    // SAFETY: `Dl_info` is plain data, and `dladdr` only looks the address up.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as *const libc::c_void, &mut info);
        info.dli_fbase
    }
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
