//! A person's terminal, with a shell line running on it.

use std::{
    io::{Read, Write},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Instant,
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::termios::LocalModes;
use turnwise::testkit::Testbed;

use crate::{TURNWISE, harness::PATIENCE};

pub struct Pty {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    output: Receiver<Vec<u8>>,
    shown: Vec<u8>,
    /// How much of `shown` has been waited for.
    seen: usize,
}

impl Pty {
    /// In the line, `$TURNWISE` is the program and `$1` is the prompt.
    pub fn start(bed: &Testbed, line: &str, prompt: &str) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows: 50, cols: 120, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new("/bin/sh");
        command.args(["-c", line, "sh", prompt]);
        command.env_clear();
        bed.env().into_iter().for_each(|(name, value)| command.env(name, value));
        command.env("TURNWISE", TURNWISE);
        command.cwd(bed.project());
        let child = pair.slave.spawn_command(command).unwrap();

        let (mut screen, (sender, output)) = (pair.master.try_clone_reader().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut buffer) {
                _ = sender.send(buffer[..length].to_vec());
            }
        });
        let keyboard = pair.master.take_writer().unwrap();
        Self { master: pair.master, keyboard, child, output, shown: Vec::new(), seen: 0 }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until the text is shown, later than what was last waited for, and then types.
    #[track_caller]
    pub fn answer(&mut self, text: &str, keys: &str) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(at) = memchr::memmem::find(&self.shown[self.seen..], text.as_bytes()) {
                self.seen += at + text.len();
                return self.press(keys);
            }
            assert!(self.read(deadline), "{text:?} is not in {:?}", String::from_utf8_lossy(&self.shown));
        }
    }

    /// Gives every byte that the terminal was sent, once the line has ended with this status.
    #[track_caller]
    pub fn finish(mut self, code: u32) -> String {
        let deadline = Instant::now() + PATIENCE;
        while self.read(deadline) {}
        let shown = String::from_utf8_lossy(&self.shown).into_owned();
        assert_eq!(self.child.wait().unwrap().exit_code(), code, "{shown:?}");
        let modes = self.master.get_termios().unwrap().local_flags.bits();
        assert_ne!(modes & LocalModes::ECHO.bits(), 0, "the terminal is left without its echo");
        shown
    }

    /// False at the end. The deadline is for the whole wait, since a spinner never falls silent.
    fn read(&mut self, deadline: Instant) -> bool {
        let more = self.output.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        assert_ne!(more, Err(RecvTimeoutError::Timeout), "stuck at {:?}", String::from_utf8_lossy(&self.shown));
        more.map(|bytes| self.shown.extend(bytes)).is_ok()
    }
}
