//! The provider trait: from a caller's options to a process and a dialect.

use std::{
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
};

use super::{
    BlockReporter, ConcurrencyLimiter, Dialect, ImageReader, Isolator, ModelResolver, Options, PromptFilter, Resumer,
    SchemaConstrainer, Sharer, SubagentDefiner, TaskStopper, ToolLists, TurnLimiter,
};
#[cfg(feature = "install")]
use crate::install::{Installer, Pinner, SigningIdentity};
use crate::{
    env::{Credential, Environment},
    messages::{Fault, Image, Observation, Prompt},
};

macro_rules! capabilities {
    ($($(#[$doc:meta])* $accessor:ident: $capability:ident,)+) => {$(
        $(#[$doc])*
        fn $accessor(&self) -> Option<&dyn $capability> {
            None
        }
    )+};
}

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
    ///
    /// The options that a capability stands for have been checked against it already.
    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault>;

    /// Whether a run's plan depends on this [`Options::single_prompt`], so that no agent started earlier can serve it.
    fn plans_for(&self, _prompt: &Prompt) -> bool {
        false
    }

    capabilities! {
        /// Present if a prompt cannot be promised to arrive as it is.
        prompt_filter: PromptFilter,
        /// Present if a prompt may carry images.
        image_reader: ImageReader,
        /// Present if the dialect acts on [`Action::StopTask`](crate::messages::Action::StopTask).
        task_stopper: TaskStopper,
        /// Present if it honours [`Options::history`].
        resumer: Resumer,
        /// Present if it honours [`Options::schema`].
        schema_constrainer: SchemaConstrainer,
        /// Present if it honours [`Options::allowed_tools`] and [`Options::denied_tools`].
        tool_lists: ToolLists,
        /// Present if it honours [`Options::max_turns`].
        turn_limiter: TurnLimiter,
        /// Present if it honours [`Options::subagents`].
        subagent_definer: SubagentDefiner,
        /// Present if it can tell a blocked credential from other failures.
        block_reporter: BlockReporter,
        /// Present if some of its credentials serve one process at a time.
        concurrency_limiter: ConcurrencyLimiter,
        /// Present if it has aliases for models.
        model_resolver: ModelResolver,
        /// Present if it honours [`Site::credential`].
        isolator: Isolator,
        /// Present if one of its processes can serve many sessions.
        sharer: Sharer,
        /// Present if it runs its own copy of the agent.
        #[cfg(feature = "install")]
        pinner: Pinner,
        /// Present if it can install a copy that the agent's publisher signed.
        #[cfg(feature = "install")]
        installer: Installer,
    }

    /// What vouches for the copy that is installed. While there is none: the most that an install can give.
    #[cfg(feature = "install")]
    fn signing_identity(&self) -> SigningIdentity {
        SigningIdentity::of(self.pinner(), self.installer())
    }
}

/// The prompt as this provider's agent can take it, or why it cannot.
pub(crate) fn prepare(provider: &dyn Provider, mut prompt: Prompt) -> Result<Prompt, Fault> {
    prompt.check_not_blank()?;
    for media_type in prompt.images.iter().map(Image::media_type) {
        if !provider.image_reader().is_some_and(|reader| reader.media_types().contains(&media_type)) {
            return Err(Fault::unsupported(provider.name(), &format!("images of type {media_type} in this mode")));
        }
    }
    if prompt.images.iter().any(Image::is_animated) {
        prompt.altered.push("an image's frames after the first".to_owned());
    }
    match provider.prompt_filter() {
        Some(filter) => filter.filter(prompt),
        None => Ok(prompt),
    }
}

/// Where a session will run.
#[derive(Debug)]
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
}

/// Shell commands that reach a session's dialect as [`Call`](super::Call)s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Helpers {
    /// Sends its stdin and prints the reply.
    pub hook: String,
    /// Sends the name of the file that it is given, and writes the reply to that file.
    pub editor: String,
    /// A hook of Claude's that prints the instruction files of an untrusted folder's subfolders. It makes no call.
    pub instructions: String,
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
    /// What planning has found out, such as a notice. The session hears it before anything of the dialect's.
    pub findings: Vec<Observation>,
    /// Present if the agent saves its conversations, so that each needs one writer at a time.
    pub conversation_lock: Option<ConversationLock>,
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
pub struct ConversationLock {
    /// The agent's profile directory.
    pub profile: PathBuf,
    /// The conversation's id, if it is known before the agent starts.
    pub id: Option<String>,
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
