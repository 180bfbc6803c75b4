//! The descriptors between host and agent: three pipes, or a pty.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::fd::{BorrowedFd, OwnedFd},
    path::Path,
};

use portable_pty::{PtySize, native_pty_system};
use rustix::fs::{Mode, OFlags};
use tokio::io::{Interest, unix::AsyncFd};

use super::fence::Fence;

/// Both ends of an agent's stdio. The host's ends never block.
#[derive(Debug)]
pub(crate) struct Stdio {
    /// The agent's stdin, stdout and stderr.
    pub(crate) agent: [OwnedFd; 3],
    pub(crate) input: OwnedFd,
    pub(crate) output: OwnedFd,
    /// The host's end of stderr. A terminal has no separate stderr.
    pub(crate) errors: Option<OwnedFd>,
}

impl Stdio {
    pub(crate) fn pipes() -> io::Result<Self> {
        let (stdin, input) = io::pipe()?;
        let (output, stdout) = output_pipe()?;
        let (errors, stderr) = output_pipe()?;
        Ok(Self {
            agent: [stdin.into(), stdout, stderr],
            input: non_blocking(input.into())?,
            output,
            errors: Some(errors),
        })
    }

    /// Takes only the descriptors from portable-pty. Its reader and writer block, and dropping its writer
    /// types a newline, which would approve an open dialog.
    pub(crate) fn terminal(rows: u16, cols: u16) -> io::Result<Self> {
        let pair = native_pty_system().openpty(PtySize { rows, cols, ..PtySize::default() });
        // The error of portable-pty has the cause only as text.
        let pair = pair.map_err(|_| io::Error::last_os_error())?;
        let no_device = || io::Error::other("the pty has no device");
        let master = pair.master.as_raw_fd().ok_or_else(no_device)?;
        let name = pair.master.tty_name().ok_or_else(no_device)?;
        // SAFETY: `pair` keeps the descriptor open until after the copy is made.
        let output = non_blocking(unsafe { BorrowedFd::borrow_raw(master) }.try_clone_to_owned()?)?;
        let slave = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self {
            agent: [slave.try_clone()?, slave.try_clone()?, slave],
            input: output.try_clone()?,
            output,
            errors: None,
        })
    }
}

/// The host's end of a pipe that a child writes to, and the child's end.
pub(crate) fn output_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((non_blocking(reader.into())?, writer.into()))
}

/// Registers a non-blocking descriptor with the current runtime.
pub(crate) fn register(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as it is registered.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

fn non_blocking(fd: OwnedFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    Ok(fd)
}

/// The last `bytes` of a regular file. An agent names the path, so a FIFO there must not block us.
pub(crate) fn end_of_file(path: &Path, bytes: u64) -> io::Result<String> {
    end_of(Fence::default().open(path)?, bytes)
}

/// The last `bytes` of an open file.
pub(crate) fn end_of(mut file: File, bytes: u64) -> io::Result<String> {
    let size = file.metadata()?.len();
    file.seek(SeekFrom::Start(size.saturating_sub(bytes)))?;
    let mut end = Vec::new();
    file.take(size.min(bytes)).read_to_end(&mut end)?;
    Ok(String::from_utf8_lossy(&end).into_owned())
}

/// The first line of an open file, up to `most_bytes`.
pub(crate) fn first_line(file: File, most_bytes: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::new(file.take(most_bytes)).read_until(b'\n', &mut line)?;
    Ok(line)
}
