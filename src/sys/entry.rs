//! The re-exec entry: how the host's own program turns into one of our helpers.
//!
//! This is the crate's only code that runs before `main`. Without [`MARKER`] in the environment it does nothing.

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
    let (role, argument) = marker.split_once(':').unwrap_or((&marker, ""));
    let code = match role {
        #[cfg(feature = "testkit")]
        "fake-agent" => crate::testkit::fake::main(argument),
        _ => 2,
    };
    std::process::exit(code);
}

/// A path that runs the host's own program for as long as the host lives, even if its file is replaced.
pub(crate) fn own_program() -> std::io::Result<std::path::PathBuf> {
    Ok(format!("/proc/{}/exe", std::process::id()).into())
}
