//! The host's end of a keeper.

use std::{
    ffi::OsString,
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::{
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags},
    process::{Pid, Signal},
};

use super::{Deadline, Order, ROLE, detach::NO_SUBREAPER, marker::SESSIONS};
use crate::sys::entry::MARKER;

/// What a dynamically linked host may need in order to start at all.
const LOADER_VARIABLES: [&str; 3] = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"];
/// What the keeper reads itself. It gets no other variables.
const KEEPER_VARIABLES: [&str; 2] = [SESSIONS, NO_SUBREAPER];

/// A running keeper. Closing its socket makes it stop everything; dropping this reaps it.
#[derive(Debug)]
pub(crate) struct Keeper(Option<Child>);

impl Keeper {
    /// Starts a keeper and hands it the agent's stdio, and any deadline. Write [`Order::Start`] to the socket next.
    pub(crate) fn start(
        program: &Path,
        stdio: [OwnedFd; 3],
        deadline: Option<&Deadline>,
    ) -> io::Result<(Self, UnixStream)> {
        let (socket, keepers_end) = socket_pair(stdio, deadline)?;
        let inherited = LOADER_VARIABLES.into_iter().chain(KEEPER_VARIABLES);
        let child = Command::new(program)
            .arg0("turnwise-keeper")
            .env_clear()
            .envs(inherited.filter_map(|name| Some((name, std::env::var_os(name)?))))
            .env(MARKER, ROLE)
            .stdin(keepers_end)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| naming_program(error, program))?;
        Ok((Self(Some(child)), socket))
    }

    /// A tool can stop its ancestors, and a stopped keeper would hold up the events and stop nothing.
    pub(crate) fn wake(&self) {
        if let Some(child) = &self.0 {
            _ = rustix::process::kill_process(Pid::from_child(child), Signal::CONT);
        }
    }

    /// Reaps a keeper that has closed its socket, or that no longer answers. Either way the wait is instant.
    pub(crate) fn reap(&mut self) {
        if let Some(mut child) = self.0.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // The keeper is still stopping the tree, so it must be neither killed nor waited for here.
        if let Some(mut child) = self.0.take() {
            _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }
}

/// The host's end of a keeper's socket, and the end that is the keeper's stdin. The agent's stdio waits in it.
pub(crate) fn socket_pair(stdio: [OwnedFd; 3], deadline: Option<&Deadline>) -> io::Result<(UnixStream, OwnedFd)> {
    let (socket, keepers_end) = UnixStream::pair()?;
    let descriptors = Vec::from_iter(stdio.iter().map(AsFd::as_fd).chain(deadline.map(|file| file.0.as_fd())));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(&socket, &[IoSlice::new(b"\n")], &mut rights, SendFlags::empty())?;
    socket.set_nonblocking(true)?;
    Ok((socket, keepers_end.into()))
}

/// The program and the arguments by which a wrapper runs a keeper.
///
/// The role is among the words, so that a wrapper which clears the environment cannot run the host's `main`.
pub(crate) fn wrapped_command(helper_program: &Path) -> io::Result<(PathBuf, Vec<OsString>)> {
    if helper_program.as_os_str().as_encoded_bytes().contains(&b'=') {
        let program = helper_program.display();
        return Err(io::Error::other(format!("a launcher cannot run {program}, since that path has `=` in it")));
    }
    Ok(("/usr/bin/env".into(), vec![format!("{MARKER}={ROLE}").into(), helper_program.into()]))
}

/// Other errors keep their number, by which the caller may know a cure.
fn naming_program(error: io::Error, program: &Path) -> io::Error {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
            io::Error::new(error.kind(), format!("cannot run the helper program {}: {error}", program.display()))
        }
        _ => error,
    }
}

impl Order {
    pub(crate) fn line(&self) -> Vec<u8> {
        super::line(self)
    }
}
