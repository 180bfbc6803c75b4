//! A program under a keeper that is asked something by a thread that may block, with no session.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::Path,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
};

use super::{AgentCommand, Keeper, Order, Report};
use crate::sys::{
    blocking::Blocking,
    lines::{self, Frame, Framer, MAX_AGENT_LINE, READ_SIZE},
    scratch::Scratch,
    stdio::Stdio,
};

const LONGEST_SILENCE: Timespec = Timespec { tv_sec: 120, tv_nsec: 0 };
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(500);
/// How long a keeper may take to report before it is taken for stuck.
const KEEPER_PATIENCE: Duration = Duration::from_secs(30);
/// How much of the end of stderr an error quotes.
const LAST_WORDS: usize = 2 << 10;

/// The pipes of a running program. Dropping it stops the program, and waits until its processes are gone.
pub(crate) struct Exchange {
    keeper: Keeper,
    socket: BufReader<UnixStream>,
    input: OwnedFd,
    output: OwnedFd,
    /// It is `None` once stderr has ended.
    errors: Option<OwnedFd>,
    last_words: Vec<u8>,
    framer: Framer,
    unread: VecDeque<Frame>,
    /// The program's working directory, which goes with it.
    _folder: Scratch,
}

impl Exchange {
    pub(crate) fn start(helper_program: &Path, command: AgentCommand, folder: Scratch) -> io::Result<Self> {
        let Stdio { agent, input, output, errors } = Stdio::pipes()?;
        let (keeper, mut socket) = Keeper::start(helper_program, agent, None)?;
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(KEEPER_PATIENCE))?;
        socket.write_all(&Order::Start(Box::new(command)).line())?;
        let mut socket = BufReader::new(socket);
        let mut report = String::new();
        socket.read_line(&mut report)?;
        if let Ok(Report::NotStarted { error }) = serde_json::from_str(&report) {
            return Err(io::Error::other(error));
        }
        let framer = Framer::new(MAX_AGENT_LINE);
        Ok(Self {
            keeper,
            socket,
            input,
            output,
            errors,
            last_words: Vec::new(),
            framer,
            unread: VecDeque::new(),
            _folder: folder,
        })
    }

    /// A program that has exited is no error here, since the next read can tell why it did.
    pub(crate) fn write_line(&mut self, line: &[u8]) -> io::Result<()> {
        match Blocking(&self.input).write_all(&[line, b"\n"].concat()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written,
        }
    }

    pub(crate) fn read_line(&mut self) -> io::Result<Vec<u8>> {
        loop {
            match self.unread.pop_front() {
                Some(Frame::Lines(mut bytes)) => {
                    let end = memchr::memchr(b'\n', &bytes).map_or(bytes.len(), |end| end + 1);
                    let rest = bytes.split_off(end);
                    if !rest.is_empty() {
                        self.unread.push_front(Frame::Lines(rest));
                    }
                    return Ok(bytes);
                }
                Some(Frame::TooLong) => return Err(io::Error::other(lines::too_long().text)),
                None => self.read_more()?,
            }
        }
    }

    /// Stderr is read too, since a program whose stderr is full would never answer.
    fn read_more(&mut self) -> io::Result<()> {
        let pipes = self.errors.iter().chain([&self.output]);
        let mut polled = Vec::from_iter(pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        if retry_on_intr(|| poll(&mut polled, Some(&LONGEST_SILENCE)))? == 0 {
            let message = format!("it gave no answer in {} s", LONGEST_SILENCE.tv_sec);
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
        let is_first_ready = !polled[0].revents().is_empty();
        let mut buffer = vec![0; READ_SIZE];
        if let Some(errors) = self.errors.as_ref().filter(|_| is_first_ready) {
            let size = Blocking(errors).read(&mut buffer)?;
            self.last_words.extend(&buffer[..size]);
            self.last_words.drain(..self.last_words.len().saturating_sub(LAST_WORDS));
            self.errors.take_if(|_| size == 0);
            return Ok(());
        }
        let size = Blocking(&self.output).read(&mut buffer)?;
        if size == 0 {
            let said = strip_ansi_escapes::strip_str(String::from_utf8_lossy(&self.last_words));
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, format!("it exited, and said {:?}", said.trim())));
        }
        self.framer.push(&buffer[..size], |frame| self.unread.push_back(frame));
        Ok(())
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        _ = self.socket.get_mut().write_all(&Order::Stop { grace: GRACE, keep_orphans: false }.line());
        // The keeper closes its socket when nothing is left.
        if io::copy(&mut self.socket, &mut io::sink()).is_ok() {
            self.keeper.reap();
        }
    }
}
