//! What a provider plans with, a [`Site`], and what it gives back, a [`Plan`].

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::Dialect;
pub use crate::sys::helper::Helpers;
use crate::{
    env::{Credential, Environment},
    messages::{Observation, Prompt},
};

/// The circumstances of one agent's start: what the runtime knows, as opposed to what the caller asked for.
#[derive(Debug)]
#[non_exhaustive]
pub struct Site<'a> {
    /// The working directory: absolute, free of symlinks, and known to exist.
    pub cwd: &'a Path,
    /// The environment, for the provider to adjust and put in its [`Launch`].
    pub env: Environment,
    /// The credential to use in place of any login. The environment is then a built one, with a private `HOME`.
    pub credential: Option<&'a Credential>,
    /// The private directory that will hold [`Launch::files`].
    pub scratch: &'a Path,
    /// The commands by which the agent can call its dialect.
    pub helpers: &'a Helpers,
    /// The session's only prompt, if the session is a run. It is still delivered as any other prompt is.
    pub single_prompt: Option<&'a Prompt>,
    /// Whether the agent takes over a parked session, whose conversation has the session's instructions already.
    pub is_woken: bool,
}

impl<'a> Site<'a> {
    /// The site of a session's first agent, on the user's own login.
    pub fn new(cwd: &'a Path, env: Environment, scratch: &'a Path, helpers: &'a Helpers) -> Self {
        Self { cwd, env, credential: None, scratch, helpers, single_prompt: None, is_woken: false }
    }
}

/// One agent, ready to be started: its process, and the dialect that talks to that process.
#[allow(clippy::exhaustive_structs, reason = "every provider builds it")]
pub struct Plan {
    /// The process.
    pub launch: Launch,
    /// The state machine that talks to it.
    pub dialect: Box<dyn Dialect>,
}

/// The process of a [`Plan`]: its arguments, environment and files. Its `Debug` shows no value that could be a secret.
#[derive(Clone, Default)]
#[allow(clippy::exhaustive_structs, reason = "every provider builds it from its default")]
pub struct Launch {
    /// Its arguments. Other users can read them, so no token or prompt belongs here.
    pub args: Vec<OsString>,
    /// Its whole environment.
    pub env: Environment,
    /// How it is connected.
    pub connection: Connection,
    /// Files to put in [`Site::scratch`], by name.
    pub files: Vec<(String, Vec<u8>)>,
    /// Whether it will run the [`Helpers`].
    pub calls_back: bool,
    /// What planning has found out, such as a notice. The session hears it before anything of the dialect's.
    pub findings: Vec<Observation>,
    /// Present if the agent saves its conversations, so that each needs one writer at a time.
    pub conversation_lock: Option<ConversationLock>,
    /// How much longer than usual it may take to exit at an orderly end, since it runs the user's hooks then.
    pub exit_hooks_take: Duration,
}

impl Launch {
    /// Adds arguments.
    pub fn args<A: Into<OsString>>(&mut self, args: impl IntoIterator<Item = A>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds an option whose value is a private file. An argument holds at most 128 KiB, and other users can read it.
    pub fn file_option(&mut self, flag: &str, scratch: &Path, contents: impl Into<Vec<u8>>) -> &mut Self {
        let file = self.file(scratch, flag.trim_start_matches('-'), contents);
        self.args([flag]).args([file])
    }

    /// Adds a private file, and returns the path that it will have.
    pub fn file(&mut self, scratch: &Path, name: &str, contents: impl Into<Vec<u8>>) -> PathBuf {
        self.files.push((name.to_owned(), contents.into()));
        scratch.join(name)
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("env", &self.env).field("connection", &self.connection).finish_non_exhaustive()
    }
}

/// Where the sessions of one profile say which conversations they write to, across processes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConversationLock {
    /// The agent's profile directory.
    pub profile: PathBuf,
    /// The conversation's id, if it is known before the agent starts.
    pub id: Option<String>,
}

impl ConversationLock {
    /// A lock in this profile, for a conversation whose id may not be known yet.
    pub fn new(profile: PathBuf, id: Option<String>) -> Self {
        Self { profile, id }
    }
}

/// How an agent's stdio is connected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Connection {
    /// Three pipes. Stdout is read by lines.
    #[default]
    Pipes,
    /// A pty of this size.
    Terminal {
        /// Its height.
        rows: u16,
        /// Its width.
        cols: u16,
    },
}
