//! The keeper: one small process between the host and each agent.
//!
//! It is the subreaper of the agent's tree, so every process that loses its parent becomes the keeper's child.
//! It reports those, and when its socket to the host closes, for whatever reason, it stops them all.
//! It signals only its own unreaped children, so a reused pid cannot misdirect a kill.

mod host;
mod process;
mod tree;

use std::{ffi::OsString, time::Duration};

use serde::{Deserialize, Serialize};

pub(crate) use self::host::{Keeper, kill_group};
pub(super) use self::process::main;
use crate::messages::{OrphanEnd, Process};

pub(super) const ROLE: &str = "keeper";

/// How much of an agent's tree can be stopped on this platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Containment {
    /// Every descendant, daemons included, and orphans are reported. Linux.
    Tree,
    /// The agent's process group only. Untested.
    Group,
}

impl Containment {
    /// The level in force.
    pub const CURRENT: Self = if cfg!(target_os = "linux") { Self::Tree } else { Self::Group };
}

/// The agent's process. Its stdio has been passed already.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spawn {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) cwd: OsString,
    pub(crate) terminal: bool,
    /// Removed when the keeper ends, since a killed host cannot.
    pub(crate) scratch: OsString,
}

/// Each line from the host.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Start the agent. Anything else in first place ends the keeper.
    Start(Box<Spawn>),
    /// Look for orphans now, and reply [`Report::Scanned`].
    Scan,
    /// SIGTERM, then SIGKILL after the grace; then the keeper exits.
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
    OrphanStarted(Process),
    OrphanEnded(OrphanEnd),
    Scanned,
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
