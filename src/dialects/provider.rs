//! The provider trait: from a caller's options to a process and a dialect.

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
};

use super::{Dialect, Options};
use crate::{
    env::Environment,
    messages::{Fault, Prompt, TaskKind},
};

/// One way to run one agent.
///
/// What a provider can do beyond the basics is a trait, reached through an accessor that is `None` by default.
pub trait Provider: Send + Sync + 'static {
    /// The name that `ready` states.
    fn name(&self) -> &str;

    /// The program to run: a path, or a name to find on the agent's `PATH`.
    fn program(&self) -> &Path;

    /// How to get the program, for the error when it is missing.
    fn install_hint(&self) -> &str;

    /// Plans a session, or refuses what it cannot honour. Nothing has been started yet.
    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault>;

    /// Present if the agent cannot take every text as it is.
    fn prompt_filter(&self) -> Option<&dyn PromptFilter> {
        None
    }

    /// Present if the dialect acts on [`Action::StopTask`](crate::messages::Action::StopTask).
    fn task_stopper(&self) -> Option<&dyn TaskStopper> {
        None
    }
}

/// The capability to stop a background task on the client's word.
pub trait TaskStopper {
    /// The kinds of task that can be stopped.
    fn stoppable(&self) -> &[TaskKind];
}

/// The capability of an agent that interprets or alters what it is given.
pub trait PromptFilter {
    /// Takes out what cannot be carried and names it in [`Prompt::altered`], or refuses the prompt.
    fn filter(&self, prompt: Prompt) -> Result<Prompt, Fault>;
}

/// Where a session will run.
#[derive(Debug)]
pub struct Site<'a> {
    /// The working directory: absolute, free of symlinks, and known to exist.
    pub cwd: &'a Path,
    /// The environment, for the provider to adjust and put in its [`Launch`].
    pub env: Environment,
    /// The private directory that will hold [`Launch::files`].
    pub scratch: &'a Path,
    /// The commands by which the agent can call its dialect.
    pub helpers: &'a Helpers,
}

/// Shell commands that reach a session's dialect as [`Call`](super::Call)s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Helpers {
    /// Sends its stdin and prints the reply.
    pub hook: String,
    /// Sends the name of the file that it is given, and writes the reply to that file.
    pub editor: String,
}

/// A session, ready to be started.
pub struct Plan {
    /// The process.
    pub launch: Launch,
    /// The state machine that talks to it.
    pub dialect: Box<dyn Dialect>,
}

/// How to start an agent. Its `Debug` shows no value that could be a secret.
#[derive(Clone, Default)]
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
}

impl Launch {
    /// Adds arguments.
    pub fn args<A: Into<OsString>>(&mut self, args: impl IntoIterator<Item = A>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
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

/// How an agent's stdio is connected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
