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

/// A role whose code is in a module above `sys`, which `sys` may not import.
pub(crate) struct Role {
    pub(crate) name: &'static str,
    /// Takes the role's argument and returns an exit code.
    pub(crate) main: fn(&str) -> i32,
}

/// Has the linker put a static [`Role`] among those that the entry knows.
///
/// The linker may leave out a role that is not `#[used]` and that no linked code refers to.
macro_rules! register_role {
    ($role:item) => {
        #[allow(unsafe_code)]
        #[cfg_attr(target_os = "linux", unsafe(link_section = "turnwise_roles"))]
        #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__turnwise_roles"))]
        $role
    };
}
pub(crate) use register_role;

fn registered_roles() -> &'static [Role] {
    // The linker defines these two at the ends of the section.
    unsafe extern "C" {
        #[cfg_attr(target_os = "linux", link_name = "__start_turnwise_roles")]
        #[cfg_attr(target_os = "macos", link_name = "\x01section$start$__DATA$__turnwise_roles")]
        static START: [u8; 0];
        #[cfg_attr(target_os = "linux", link_name = "__stop_turnwise_roles")]
        #[cfg_attr(target_os = "macos", link_name = "\x01section$end$__DATA$__turnwise_roles")]
        static END: [u8; 0];
    }
    let start = std::hint::black_box(&raw const START).cast::<Role>();
    let bytes = (&raw const END).addr() - start.addr();
    // SAFETY: the section holds only immutable statics of this type, which are aligned and leave no gaps.
    unsafe { std::slice::from_raw_parts(start, bytes / size_of::<Role>()) }
}

/// The loader runs this before `main`.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static ENTRY: extern "C" fn() = enter;

extern "C" fn enter() {
    let Some(Asked { role, argument }) = asked() else {
        return;
    };
    std::process::exit(match role.as_str() {
        keeper::ROLE => keeper::main(),
        helper::HOOK_ROLE => helper::hook_main(&argument),
        helper::EDITOR_ROLE => helper::editor_main(&argument),
        helper::RELAY_ROLE => helper::relay_main(&argument),
        name => match registered_roles().iter().find(|role| role.name == name) {
            Some(role) => (role.main)(&argument),
            // A role that this build lacks must not fall through to the host's `main`.
            None => 2,
        },
    });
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
