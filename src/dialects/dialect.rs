//! The dialect trait: input or action in, observations and effects out.

use std::{collections::BTreeMap, fmt, path::PathBuf, process::ExitStatus, sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};

use super::paths;
use crate::messages::{Action, Notice, NoticeKind, Observation, Observations, Process};
pub use crate::sys::helper::Call;

/// One agent's way of talking, as a synchronous state machine. It does no I/O and reads no clock.
///
/// The time that it is given stands still while the host does not run, so its timers never count such a pause.
///
/// It must take any input without panicking, and should answer [`Input::Exited`] with [`Observation::Failed`].
pub trait Dialect: Send + 'static {
    /// Takes something that the agent did.
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects);

    /// Takes something that the tracker wants.
    fn handle_action(&mut self, action: Action, now: Instant, effects: &mut Effects);

    /// When it next wants [`Input::Timeout`]. The followed files are read to their ends first.
    fn deadline(&self) -> Option<Instant> {
        None
    }
}

/// Something that the agent did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Input<'a> {
    /// Its process is running. Always first.
    Started {
        /// Its process id, which also leads its session.
        pid: u32,
    },
    /// One line of its stdout, or of a file given to [`Effect::Follow`] or [`Effect::FollowAlso`].
    Line(&'a [u8]),
    /// Bytes from its terminal, cut anywhere.
    Terminal(&'a [u8]),
    /// The new contents of the file given to [`Effect::Watch`], or the part of a file that was asked for.
    /// It may be half written.
    Snapshot(&'a [u8]),
    /// What a [`Lookup`] has returned.
    Found(&'a [u8]),
    /// The processes that [`Effect::FindProcesses`] has found, each with its whole command line.
    Processes(&'a [Process]),
    /// It ran one of the [`Helpers`](super::Helpers), which now waits for [`Effect::Reply`].
    Call(CallId, &'a Call),
    /// That helper is gone.
    CallEnded {
        /// The call.
        id: CallId,
        /// Whether it had acted on our reply.
        delivered: bool,
    },
    /// The dialect's deadline has passed.
    Timeout,
    /// It has exited, and everything that it wrote has been given. Always last.
    Exited(&'a Exit),
}

/// Names a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(clippy::exhaustive_structs, reason = "an id is only its value")]
pub struct CallId(pub u64);

/// How an agent ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// Its exit status.
    pub status: ExitStatus,
    /// The end of its stderr.
    pub stderr: String,
}

/// Something that a dialect wants done.
#[derive(Clone, PartialEq, Eq, strum::IntoStaticStr)]
#[non_exhaustive]
pub enum Effect {
    /// Write to the agent's stdin or terminal.
    Write(Vec<u8>),
    /// Close its stdin, after what was written.
    CloseInput,
    /// Give this file's lines, from this offset on, in place of any other's. It need not exist yet.
    /// If it is the same file, moved to another folder, its lines go on from where they were.
    Follow(PathBuf, u64),
    /// Give all of this file's lines too, in no fixed order with those of other files. It need not exist yet.
    FollowAlso(PathBuf),
    /// Stop following a file that was given to [`Effect::FollowAlso`]. Lines that have been read may still come.
    Unfollow(PathBuf),
    /// Give this file's contents whenever they change. It need not exist yet.
    Watch(PathBuf),
    /// Watch, in place of that file, the newest of its folder and extension that holds this text, once there is one.
    WatchHolding(String),
    /// Give the last 4 MiB of this file once, as [`Input::Snapshot`]. That is empty if the file cannot be read.
    ReadEnd(PathBuf),
    /// Give the first line of this file once, in the same way.
    ReadFirstLine(PathBuf),
    /// Run this on a thread where it may block, and give what it returns as [`Input::Found`].
    LookUp(Lookup),
    /// Give, as [`Input::Processes`], the agent's topmost descendants whose arguments hold this text.
    FindProcesses(String),
    /// Answer a call, or refuse it with `None`.
    Reply(CallId, Option<String>),
    /// From now on, take this secret out of errors, notices and traces.
    Conceal(String),
    /// The agent may end while a short-lived child of its own still works. At an orderly end that child gets to finish.
    AwaitChildren,
    /// Remove the empty placeholders that the agent's sandbox has made to mount over, whenever that sandbox is killed.
    RemovePlaceholders {
        /// The folder in which sandboxes record, by pid, which paths they use.
        registry: PathBuf,
        /// The paths that may get a placeholder, by their names in the registry.
        paths: BTreeMap<String, PathBuf>,
    },
    /// The agent gives its tools this variable, so a process that has it is this session's.
    ///
    /// It is for an agent that may filter its tools' environment, and with it the keeper's own marker.
    Mark {
        /// The variable's name.
        name: String,
        /// A value that no other running agent gives its tools.
        value: String,
    },
    /// The running turn has been interrupted, and only its ending will tell what it used. If the agent is to be
    /// stopped, that waits a moment for the ending.
    AwaitEnding,
}

/// What is written may hold a token or a secret answer, so only the kind is shown.
impl fmt::Debug for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.into())
    }
}

/// A look at files that no other [`Effect`] can express. It only reads.
#[derive(Clone)]
pub struct Lookup(pub(crate) Arc<dyn Fn() -> Vec<u8> + Send + Sync>);

impl Lookup {
    /// The lookup that this function does.
    pub fn new(look: impl Fn() -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self(Arc::new(look))
    }
}

impl PartialEq for Lookup {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Lookup {}

/// Where a dialect puts its results.
#[derive(Debug, Default)]
pub struct Effects {
    pub(crate) observations: Observations,
    pub(crate) wanted: Vec<Effect>,
    pub(super) turn_ends: u64,
}

impl Effects {
    /// Reports a fact. An action or a diff that names a relative path is left out of it, with a notice.
    pub fn observe(&mut self, mut fact: Observation) {
        if let Some(path) = paths::take_relative(&mut fact) {
            let text = format!("the agent gave the relative path {path:?}, so that call's action or diff is left out");
            self.notice(NoticeKind::UnreadableLine, text);
        }
        self.turn_ends += u64::from(matches!(fact, Observation::TurnEnded(_)));
        self.observations.push(fact);
    }

    /// Keeps the facts so far apart from the next, when one input tells of two moments. Each gets its own counts.
    pub fn end_moment(&mut self) {
        self.observations.end_group();
    }

    /// Reports something worth knowing.
    pub fn notice(&mut self, kind: NoticeKind, text: impl Into<String>) {
        self.observe(Observation::Notice(Notice { kind, text: text.into() }));
    }

    /// Asks for something to be done.
    pub fn request(&mut self, effect: Effect) {
        self.wanted.push(effect);
    }

    /// Writes to the agent.
    pub fn write(&mut self, bytes: impl Into<Vec<u8>>) {
        self.request(Effect::Write(bytes.into()));
    }
}
