//! Frees a new keeper from what it has inherited from its host.

use std::{
    fs::{self, File},
    io,
    os::fd::{AsRawFd, RawFd},
};

/// Switches off what only Linux offers, so that tests can run the keeper as it runs on macOS.
pub(super) const NO_SUBREAPER: &str = "TURNWISE_TEST_NO_SUBREAPER";

/// Returns whether this process is now a subreaper.
pub(super) fn detach() -> io::Result<bool> {
    // A Ctrl-C in the host's terminal must not reach the keeper.
    match rustix::process::setsid() {
        // Inside a wrapper the keeper may lead a session already.
        Ok(_) | Err(rustix::io::Errno::PERM) => {}
        Err(error) => return Err(error.into()),
    }
    release_descriptors()?;
    unblock_signals();
    become_subreaper()
}

/// Lets go of what the host has leaked, such as the write end of a pipe whose reader waits for its end.
///
/// A library's constructor may have run before us and opened descriptors of its own. One that closes on exec cannot
/// have been inherited, so it stays. Any other is pointed at `/dev/null` and not closed, since its owner would
/// otherwise write to whatever we open next.
fn release_descriptors() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let names = fs::read_dir("/dev/fd")?.flatten().map(|entry| entry.file_name());
    let descriptors: Vec<RawFd> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for fd in descriptors.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: a descriptor that is open stays open, so no owner is left with a dangling number.
        unsafe {
            let flags = libc::fcntl(fd, libc::F_GETFD);
            if flags >= 0 && flags & libc::FD_CLOEXEC == 0 {
                libc::dup2(null.as_raw_fd(), fd);
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
    Ok(())
}

/// A host that takes its signals on one thread blocks them on the others, and children inherit that.
fn unblock_signals() {
    // SAFETY: the set is plain data, and is filled in before it is used.
    unsafe {
        let mut none: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}

#[cfg(target_os = "linux")]
fn become_subreaper() -> io::Result<bool> {
    use rustix::process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

    rustix::thread::set_name(c"turnwise-keeper")?;
    if std::env::var_os(NO_SUBREAPER).is_some() {
        return Ok(false);
    }
    // A keeper that was stopped must still see the host's death.
    set_parent_process_death_signal(Some(Signal::CONT))?;
    // An emulator may refuse this.
    Ok(set_child_subreaper(Some(getpid())).is_ok())
}

#[cfg(not(target_os = "linux"))]
fn become_subreaper() -> io::Result<bool> {
    Ok(false)
}
