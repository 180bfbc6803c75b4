//! Blocking reads and writes on a descriptor that whoever shares it may have made non-blocking.

use std::{io, os::fd::AsFd};

use rustix::{
    event::{PollFd, PollFlags},
    io::Errno,
};

pub(crate) struct Blocking<Fd>(pub(crate) Fd);

impl<Fd: AsFd> Blocking<Fd> {
    fn when(&self, ready: PollFlags, mut act: impl FnMut() -> rustix::io::Result<usize>) -> io::Result<usize> {
        loop {
            match act() {
                Err(Errno::AGAIN) => _ = rustix::event::poll(&mut [PollFd::new(&self.0, ready)], None),
                Err(Errno::INTR) => {}
                done => return Ok(done?),
            }
        }
    }
}

impl<Fd: AsFd> io::Read for Blocking<Fd> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when(PollFlags::IN, || rustix::io::read(&self.0, &mut *buffer))
    }
}

impl<Fd: AsFd> io::Write for Blocking<Fd> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when(PollFlags::OUT, || rustix::io::write(&self.0, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
