//! What a fake agent can do.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One step of a [`FakeAgent`](super::FakeAgent).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Act {
    /// Writes to stdout.
    Stdout(String),
    /// Writes to stderr.
    Stderr(String),
    /// Writes the text to stdout this many times.
    FloodStdout(String, usize),
    /// Writes the text to stderr this many times.
    FloodStderr(String, usize),
    /// From now on, also writes the text to stdout at this interval.
    Animate(String, Duration),
    /// Reads stdin up to and including this text.
    Await(String),
    /// Reads one line from stdin.
    AwaitLine,
    /// Reads stdin to its end.
    AwaitEof,
    /// Appends the text to a file, creating it and its folders if need be.
    Append(PathBuf, String),
    /// Runs a shell command to its end.
    Run(String),
    /// Starts a shell command that shares stdout and stderr, and never waits for it.
    LeaveChild(String),
    /// From now on, survives SIGTERM and SIGHUP.
    IgnoreTermination,
    /// Does nothing more until it is killed.
    Hang,
    /// Dies by SIGKILL.
    Crash,
    /// Exits with this code.
    Exit(i32),
    /// Plays a part of Claude Code's terminal interface.
    Tui(Tui),
}

/// The parts of Claude Code's terminal interface. An ordinary turn takes them in this order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Tui {
    /// Puts the terminal in raw mode and reports the state `idle`.
    Start,
    /// Waits for ctrl+g, takes the prompt from `$VISUAL`, and waits for the submit key.
    ReadPrompt,
    /// Reports the state `working`, runs the `UserPromptSubmit` hooks in `--settings`, and writes the `user` entry.
    AcceptPrompt,
    /// Writes an `assistant` entry with this text.
    Say(String),
    /// Writes the end marker and reports the state `done`.
    EndTurn,
    /// Writes any entry to the transcript of `--session-id`, adding the fields that all entries have.
    Entry(Value),
    /// Appends any text to that transcript, this many times.
    Raw(String, usize),
    /// Reports any state over OSC 7501.
    State(String),
}

impl From<Tui> for Act {
    fn from(part: Tui) -> Self {
        Self::Tui(part)
    }
}
