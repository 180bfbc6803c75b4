//! The fake agent's own process. It runs before `main`, so it uses no runtime.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, Read, Write};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::sync::Arc;
use std::{env, thread};

use signal_hook::consts::{SIGHUP, SIGKILL, SIGTERM};

use super::tui::Claude;
use super::{Act, INVOCATION_FILE, Invocation, SCRIPT_FILE, STDIN_FILE};
use crate::sys::entry::{MARKER, Role, register_role};

const ACT_FAILED: i32 = 70;

register_role! {
    pub(super) static ROLE: Role = Role { name: "fake-agent", main };
}

/// Plays the script in the folder that `argument` names, and gives the exit code.
fn main(argument: &str) -> i32 {
    play(Path::new(argument)).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "fake agent: {error}");
        ACT_FAILED
    })
}

fn play(folder: &Path) -> io::Result<i32> {
    let script: Vec<Act> = serde_json::from_slice(&fs::read(folder.join(SCRIPT_FILE))?)?;
    let invocation = own_invocation()?;
    fs::write(folder.join(INVOCATION_FILE), serde_json::to_vec(&invocation)?)?;
    let mut input = Input { record: File::create(folder.join(STDIN_FILE))? };
    let mut claude = Claude::new(invocation);
    for act in script {
        match act {
            Act::Stdout(text) => print(&text)?,
            Act::Stderr(text) => io::stderr().write_all(text.as_bytes())?,
            Act::FloodStdout(text, times) => (0..times).try_for_each(|_| print(&text))?,
            Act::FloodStderr(text, times) => (0..times).try_for_each(|_| io::stderr().write_all(text.as_bytes()))?,
            Act::Animate(frame, interval) => drop(thread::spawn(move || {
                while print(&frame).is_ok() {
                    thread::sleep(interval);
                }
            })),
            Act::Await(text) => input.read_through(&text)?,
            Act::AwaitLine => input.read_through("\n")?,
            Act::AwaitEof => drop(io::copy(&mut io::stdin(), &mut input.record)?),
            Act::Append(path, text) => append(&path, &text)?,
            Act::Run(command) => drop(shell(&command).status()?),
            Act::LeaveChild(command) => drop(shell(&command).spawn()?),
            Act::IgnoreTermination => {
                for signal in [SIGTERM, SIGHUP] {
                    signal_hook::flag::register(signal, Arc::default())?;
                }
            }
            Act::Hang => loop {
                thread::park();
            },
            Act::Crash => signal_hook::low_level::raise(SIGKILL)?,
            Act::Exit(code) => return Ok(code),
            Act::Tui(part) => claude.play(part, &mut input)?,
        }
    }
    Ok(0)
}

fn own_invocation() -> io::Result<Invocation> {
    let lossy = |text: OsString| text.to_string_lossy().into_owned();
    Ok(Invocation {
        pid: process::id(),
        args: env::args_os().skip(1).map(lossy).collect(),
        env: env::vars_os()
            .filter(|(name, _)| name != MARKER)
            .map(|(name, value)| (lossy(name), lossy(value)))
            .collect(),
        cwd: env::current_dir()?,
    })
}

/// Stdin, recorded as it is read.
pub(super) struct Input {
    record: File,
}

impl Input {
    pub(super) fn read_through(&mut self, wanted: &str) -> io::Result<()> {
        let Some(&last) = wanted.as_bytes().last() else {
            return Ok(());
        };
        let mut read = Vec::new();
        while !read.ends_with(wanted.as_bytes()) {
            // Recording each byte as it comes lets a test see input that the script is not waiting for.
            let mut stdin = io::stdin().lock();
            let available = stdin.fill_buf()?.len() as u64;
            if available == 0 {
                return Err(io::Error::other(format!("stdin ended before {wanted:?}")));
            }
            let start = read.len();
            stdin.take(available).read_until(last, &mut read)?;
            self.record.write_all(&read[start..])?;
        }
        Ok(())
    }
}

pub(super) fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

pub(super) fn append(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    OpenOptions::new().create(true).append(true).open(path)?.write_all(text.as_bytes())
}

pub(super) fn shell(command: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    // With our marker, any program that links this crate would become a second fake agent.
    shell.args(["-c", command]).env_remove(MARKER).stdin(Stdio::null());
    shell
}
