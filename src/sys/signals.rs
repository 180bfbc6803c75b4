//! How this process was told to treat a signal.

/// Whether the signal is ignored, as `nohup` arranges for SIGHUP.
pub(crate) fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: the struct is plain data, and without a new action the call changes nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
