//! What can be learned about whoever reads a descriptor that we write to.

use std::{os::fd::AsRawFd, time::Duration};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fd::BorrowedFd,
};

const GONE: PollFlags = PollFlags::ERR.union(PollFlags::HUP);

/// Whether the reader has closed its end. A file has no reader to lose.
pub(crate) fn has_gone(output: BorrowedFd<'_>) -> bool {
    // macOS reports a hang-up only together with something that was asked for.
    let mut fds = [PollFd::new(&output, PollFlags::OUT)];
    poll(&mut fds, Some(&Timespec::default())).is_ok() && fds[0].revents().intersects(GONE)
}

/// Blocks until [`has_gone`] is true.
pub(crate) fn wait_until_gone(output: BorrowedFd<'_>) {
    const TICK: Duration = Duration::from_millis(100);
    loop {
        // With nothing asked for, Linux sleeps until a hang-up.
        if cfg!(target_os = "linux") {
            _ = poll(&mut [PollFd::new(&output, PollFlags::empty())], None);
        }
        if has_gone(output) {
            return;
        }
        std::thread::sleep(TICK);
    }
}

/// How much of what was written is still unread, in a pipe, a socket or a terminal.
pub(crate) fn backlog(output: BorrowedFd<'_>) -> Option<u64> {
    let mut queued: libc::c_int = 0;
    // SAFETY: this request writes one `int`.
    match unsafe { libc::ioctl(output.as_raw_fd(), libc::TIOCOUTQ, &raw mut queued) } {
        0 => queued.try_into().ok(),
        _ => rustix::io::ioctl_fionread(output).ok(),
    }
}
