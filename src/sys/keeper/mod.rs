//! The keeper: one small process between the host and each agent.
//!
//! It reports the agent's processes that lose their parent. When its socket to the host closes, for whatever reason,
//! it stops them all.
//!
//! On Linux it is the subreaper of the agent's tree, so those processes become its children, and a reused pid cannot
//! misdirect a kill. Elsewhere it finds them in the process table, as the host does if the keeper is killed.

mod deadline;
mod descendants;
mod detach;
mod exchange;
mod guest_folders;
mod host;
mod marker;
mod placeholders;
mod process;
mod tree;

use std::{ffi::OsString, time::Duration};

use serde::{Deserialize, Serialize};

pub(super) use self::process::main;
pub(crate) use self::{
    deadline::Deadline,
    descendants::Descendants,
    exchange::Exchange,
    host::{Keeper, socket_pair, wrapped_command},
    marker::Marker,
};
use super::process_table::Identity;
use crate::messages::{OrphanEnd, Process};

pub(super) const ROLE: &str = "keeper";
/// The time between SIGTERM and SIGKILL when the host or the agent has died. Both agents exit well within it.
pub(crate) const SHORT_GRACE: Duration = Duration::from_millis(200);
const STOPPING_TICK: Duration = Duration::from_millis(10);

/// How an agent's processes are found on this platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::exhaustive_enums, reason = "the keeper has these two ways to find a process")]
pub enum Containment {
    /// The kernel hands over every descendant, daemons included. Linux.
    Tree,
    /// They are looked up in the process table, by ancestry and by a variable that they inherit. A daemon that also
    /// drops its environment can escape. macOS.
    Marked,
}

impl Containment {
    /// The level in force.
    pub const CURRENT: Self = if cfg!(target_os = "linux") { Self::Tree } else { Self::Marked };
}

/// The agent's process. Its stdio has been passed already.
#[derive(Serialize, Deserialize)]
pub(crate) struct AgentCommand {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    /// A keeper inside a wrapper has none, and passes on the variables that the wrapper gave it.
    pub(crate) env: Option<Vec<(OsString, OsString)>>,
    pub(crate) cwd: OsString,
    pub(crate) terminal: bool,
    /// The keeper removes this folder as it ends, since a killed host cannot.
    pub(crate) scratch: OsString,
    /// Where to make a link that runs the keeper's own program.
    pub(crate) helper_link: Option<OsString>,
    /// The keeper adds this marker to the agent's environment.
    pub(crate) marker: Marker,
}

/// Each line from the host.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Start the agent. Anything else in first place ends the keeper.
    Start(Box<AgentCommand>),
    /// Look for orphans now, and reply [`Report::Scanned`].
    Scan,
    /// Look for the agent's topmost descendants whose arguments hold this text, and reply [`Report::Found`].
    Find(String),
    /// Read the end of a file as the agent sees it, and reply [`Report::FileEnd`].
    ReadEnd { path: OsString, bytes: u64 },
    /// Processes with this marker are the agent's too.
    Mark(Marker),
    /// Let the children that the agent leaves at an orderly end use the grace, before they are told to stop.
    AwaitChildren,
    /// Look after these paths, which are given with their names in the registry.
    RemovePlaceholders { registry: OsString, paths: Vec<(OsString, OsString)> },
    /// Do for the folder of a session that shares the agent what is done for [`AgentCommand::scratch`].
    AddGuestFolder { folder: OsString, helper_link: Option<OsString> },
    /// SIGTERM, then SIGKILL after the grace; then the keeper exits. A second one can only be stricter.
    Stop { grace: Duration, keep_orphans: bool },
}

/// Each line from the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Started {
        pid: u32,
    },
    NotStarted {
        error: String,
    },
    /// The agent, and then each orphan, so that the host can find them if the keeper is killed.
    Identified(Identity),
    OrphanStarted(Process),
    OrphanEnded(OrphanEnd),
    Scanned,
    Found(Vec<Process>),
    /// It has no text if the file cannot be read.
    FileEnd(Option<String>),
    /// The last report: the agent has been reaped, and the rest of its tree too.
    Finished {
        wait_status: i32,
    },
}

fn line(message: &impl Serialize) -> Vec<u8> {
    // Our own plain types always serialise.
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}
