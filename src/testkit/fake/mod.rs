//! A scripted stand-in for an agent's executable: the test's side.

mod act;
mod player;
mod tui;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::executable;
use crate::sys::entry::{self, MARKER};

pub use act::{Act, Tui};

const SCRIPT_FILE: &str = "script.json";
const INVOCATION_FILE: &str = "invocation.json";
const STDIN_FILE: &str = "stdin";

/// An executable that records how it was run, performs its [`Act`]s and exits with code 0.
///
/// It re-executes the test's own program, so there is nothing to build, and it can be started only while that
/// program runs. If an act fails, it says why on stderr and exits with code 70.
#[derive(Debug)]
pub struct FakeAgent {
    folder: TempDir,
}

/// How a [`FakeAgent`] was run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Invocation {
    /// Its process id.
    pub pid: u32,
    /// Its arguments, without the program.
    pub args: Vec<String>,
    /// Its environment. The shell that starts it may add variables such as `PWD`.
    pub env: BTreeMap<String, String>,
    /// Its working directory.
    pub cwd: PathBuf,
}

impl Invocation {
    /// The argument after the last `flag`.
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        self.args.windows(2).rfind(|pair| pair[0] == flag).map(|pair| pair[1].as_str())
    }
}

impl FakeAgent {
    /// Writes the executable.
    pub fn new(script: impl IntoIterator<Item = Act>) -> io::Result<Self> {
        let agent = Self { folder: tempfile::Builder::new().prefix("fake-agent-").tempdir()? };
        fs::write(agent.file(SCRIPT_FILE), serde_json::to_vec(&Vec::from_iter(script))?)?;
        let folder = quoted(agent.folder.path())?;
        let host = quoted(&entry::own_program()?)?;
        // This reference is what links the player in, so a program that makes no fake agent has none.
        let role = std::hint::black_box(&player::ROLE).name;
        executable::write(&agent.program(), &format!(r#"{MARKER}={role}:{folder} exec {host} "$@""#))?;
        Ok(agent)
    }

    /// The path to run.
    pub fn program(&self) -> PathBuf {
        self.file("agent")
    }

    /// The latest run. It is recorded before the first act.
    pub fn invocation(&self) -> io::Result<Invocation> {
        Ok(serde_json::from_slice(&fs::read(self.file(INVOCATION_FILE))?)?)
    }

    /// What the latest run has read from stdin. It reads only in the acts that wait for input.
    pub fn stdin(&self) -> io::Result<Vec<u8>> {
        fs::read(self.file(STDIN_FILE))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn quoted(path: &Path) -> io::Result<String> {
    let word = path.to_str().and_then(|path| shlex::try_quote(path).ok());
    word.map(Into::into).ok_or_else(|| io::Error::other(format!("cannot quote {}", path.display())))
}
