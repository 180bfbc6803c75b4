//! How a run's ending is told: the exit status, and the words on stderr.

use clap::ValueEnum;
use jiff::{SignedDuration, Timestamp};
use turnwise::{Failure, RunError, Sandbox, Verdict};

use super::Args;
use crate::{
    exit::Exit,
    flags::{Flags, PermissionFlags},
    terminal::say,
};

pub fn verdict(verdict: &Verdict) -> Exit {
    stopped_work(verdict);
    if verdict.is_success() {
        return Exit::Success;
    }
    let error = verdict.error.as_deref().unwrap_or("the agent gave no reason");
    if verdict.is_blocked() {
        say(format_args!("blocked: {error}"));
        if verdict.failure == Some(Failure::Exhausted) {
            say(reset(verdict.resets_at).as_deref().unwrap_or("the agent did not say when the limit resets"));
        }
        return Exit::Blocked;
    }
    say(format_args!("failed: {error}"));
    if !error.contains(verdict.text.trim()) {
        say(format_args!("the agent last said: {}", verdict.text));
    }
    Exit::Failed
}

pub fn falling_back(verdict: &Verdict, blocked: &Flags, next: &Flags) {
    let error = verdict.error.as_deref().unwrap_or("the agent gave no reason");
    say(format_args!("{} is blocked, so {} takes over: {error}", agent_name(blocked), agent_name(next)));
    if let Some(reset) = reset(verdict.resets_at) {
        say(reset);
    }
}

pub fn not_falling_back(next: &Flags) {
    say(format_args!("{} does not take over, since a tool has run and part of the work may be done", agent_name(next)));
}

/// The name that `--agent` takes.
fn agent_name(flags: &Flags) -> String {
    let value = flags.agent.interfaces.first().and_then(ValueEnum::to_possible_value);
    value.map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn stopped_work(verdict: &Verdict) {
    for start in &verdict.stopped_tasks {
        let name = start.command.as_ref().or(start.summary.as_ref()).unwrap_or(&start.task.id.0);
        say(format_args!("stopped a background task that was still running: {name}"));
    }
    for process in &verdict.stopped_processes {
        let name = process.command.clone().unwrap_or_else(|| process.pid.to_string());
        say(format_args!("stopped a process that was still running: {name}"));
    }
}

fn reset(resets_at: Option<u64>) -> Option<String> {
    let time = Timestamp::from_second(resets_at?.try_into().ok()?).ok()?;
    let wait = SignedDuration::from_mins(time.duration_since(Timestamp::now()).as_mins().max(0) + 1);
    Some(format!("the limit resets at {}, within {wait:#}", time.strftime("%F %R UTC")))
}

/// `own` holds the flags of the agent that failed.
pub fn error(error: &RunError, args: &Args, own: &Flags) -> Exit {
    say(error);
    if let Some(id) = error.session_id.as_ref().filter(|_| !args.flags.credentials.has_temporary_home()) {
        match args.flags.agent.interfaces.len() {
            1 => say(format_args!("to go on from there, add --resume {id}")),
            _ => say(format_args!("to go on from there, give --agent {} --resume {id}", agent_name(own))),
        }
    }
    Exit::from(error)
}

pub fn denied(tool: &str, has_tool_lists: bool, has_sandbox: bool, permissions: &PermissionFlags) {
    let rule = permissions.deny.iter().find(|rule| rule.split('(').next() == Some(tool));
    let cure = match (has_tool_lists, rule, permissions.sandbox) {
        (true, Some(rule), _) => format!("--allow {tool} allows it, except where --deny '{rule}' applies"),
        (true, None, _) => format!("--allow {tool} allows it"),
        (false, _, None | Some(Sandbox::ReadOnly)) if has_sandbox => {
            "--sandbox workspace-write allows changes in the working directory".to_owned()
        }
        (false, _, Some(Sandbox::WorkspaceWrite)) => "--sandbox danger-full-access allows changes anywhere".to_owned(),
        (false, _, _) => "--bypass-permissions stops the agent from asking".to_owned(),
    };
    say(format_args!("denied {tool}; {cure}"));
}
