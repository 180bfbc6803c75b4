//! The commands that an agent runs to reach its session: a hook, an editor, and a relay.
//!
//! Each connects to the session's socket, sends one [`Call`] line, reads one reply line (a JSON string, or null
//! for a refusal), acts on it, and confirms with one byte.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    entry::{self, INSTRUCTIONS_ROLE, MARKER},
    scratch::{RESTORED_WITHIN, Scratch},
};

const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(super) const HOOK_ROLE: &str = "hook";
pub(super) const EDITOR_ROLE: &str = "editor";
pub(super) const RELAY_ROLE: &str = "relay";

/// Shell commands that reach a session's dialect as [`Call`]s.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Helpers {
    /// Sends its stdin and prints the reply.
    pub hook: String,
    /// Sends the name of the file that it is given, and writes the reply to that file.
    pub editor: String,
    /// Sends each line of its stdin as a [`Call::Hook`], and prints each reply when it comes. It can stand for an MCP server.
    pub relay: String,
    /// A hook of Claude's that prints the instruction files of an untrusted folder's subfolders. It makes no call.
    pub instructions: String,
}

/// What a helper command asks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Call {
    /// The reply is printed on the hook's stdout.
    Hook {
        /// The hook's stdin.
        payload: String,
    },
    /// The reply replaces the file's contents.
    Editor {
        /// The file to edit.
        file: PathBuf,
        /// The leader of the caller's session, which tells the agent from its tools.
        session_leader: u32,
    },
}

/// The shell commands that run `program` in each role.
pub(crate) fn commands(program: &Path, scratch: &Scratch) -> io::Result<Helpers> {
    let command = |role, path: &Path| {
        let not_text = || io::Error::other("not UTF-8");
        let program = program.to_str().ok_or_else(not_text)?;
        let path = path.to_str().ok_or_else(not_text)?;
        // `env` also hides the host's name, from which an agent would guess which editor this is.
        shlex::try_join(["env", &format!("{MARKER}={role}:{path}"), program]).map_err(io::Error::other)
    };
    Ok(Helpers {
        hook: command(HOOK_ROLE, &scratch.socket())?,
        editor: command(EDITOR_ROLE, &scratch.socket())?,
        relay: command(RELAY_ROLE, &scratch.socket())?,
        instructions: command(INSTRUCTIONS_ROLE, scratch.path())?,
    })
}

/// Exit code 2 blocks the hooked operation, so a dead channel fails closed.
pub(super) fn hook_main(socket: &str) -> i32 {
    let hook = || {
        let payload = io::read_to_string(io::stdin())?;
        call(socket, &Call::Hook { payload }, print)
    };
    exit_code(hook(), 2, "the host did not answer this hook")
}

/// Each line has a thread of its own, since a tool that takes long must not hold up the next.
pub(super) fn relay_main(socket: &str) -> i32 {
    const FAILURE: &str = "the host did not answer this message";
    let relay = || {
        for payload in io::stdin().lines() {
            let message = Call::Hook { payload: payload? };
            let socket = socket.to_owned();
            thread::Builder::new().spawn(move || {
                // The agent would wait for ever for a reply that is lost, but it notices a server that has gone.
                if let Err(error) = call(&socket, &message, print) {
                    std::process::exit(exit_code(Err(error), 1, FAILURE));
                }
            })?;
        }
        Ok(())
    };
    exit_code(relay(), 1, FAILURE)
}

fn print(reply: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(reply.as_bytes())?;
    stdout.flush()
}

pub(super) fn editor_main(socket: &str) -> i32 {
    let edit = || {
        let file = entry::last_argument()?;
        let session_leader = rustix::process::getsid(None)?.as_raw_pid().unsigned_abs();
        call(socket, &Call::Editor { file: file.clone(), session_leader }, |text| std::fs::write(&file, text))
    };
    exit_code(edit(), 1, "no editor is available in this session")
}

fn call(socket: &str, call: &Call, act: impl FnOnce(&str) -> io::Result<()>) -> io::Result<()> {
    let mut stream = connect(socket)?;
    let mut request = serde_json::to_vec(call)?;
    request.push(b'\n');
    stream.write_all(&request)?;
    let mut reply = String::new();
    BufReader::new(&stream).read_line(&mut reply)?;
    act(&serde_json::from_str::<Option<String>>(&reply)?.ok_or_else(|| io::Error::other("refused"))?)?;
    stream.write_all(b"\n")
}

/// A socket that is missing has been deleted with its folder, and the session is about to put it back.
fn connect(socket: &str) -> io::Result<UnixStream> {
    let deadline = Instant::now() + RESTORED_WITHIN;
    loop {
        match UnixStream::connect(socket) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && Instant::now() < deadline => {
                thread::sleep(RETRY_PAUSE)
            }
            result => return result,
        }
    }
}

fn exit_code(result: io::Result<()>, failure: i32, what: &str) -> i32 {
    result.map_or_else(
        |error| {
            _ = writeln!(io::stderr(), "turnwise: {what} ({error})");
            failure
        },
        |()| 0,
    )
}
