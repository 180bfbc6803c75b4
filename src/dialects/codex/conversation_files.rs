//! The files that carry one of Codex's threads to another machine, and what a stored session's client may change.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Codex, profile::Profile};
use crate::{
    dialects::{ConversationFiles, Options, Sandbox, Site},
    messages::{Configuration, Fault},
    sys::fence,
};

/// The thread's rollout, and those of the threads that it was forked from, at which it only points.
pub(super) fn locate(codex: &Codex, id: &str, site: &Site<'_>) -> Result<ConversationFiles, Fault> {
    let folder = Profile::locate(codex, site)?.directory.join("sessions");
    let mut entries = Vec::new();
    let mut threads = vec![id.to_owned()];
    while let Some(thread) = threads.pop() {
        for rollout in rollouts_of(&thread, &folder) {
            if !entries.contains(&rollout) {
                threads.extend(source_of(&folder.join(&rollout)));
                entries.push(rollout);
            }
        }
    }
    Ok(ConversationFiles::new(folder, entries))
}

/// A rollout is filed under the local date on which its thread began. The id tells that moment, but not the time zone.
fn rollouts_of(thread: &str, folder: &Path) -> Vec<PathBuf> {
    let began = uuid::Uuid::try_parse(thread).ok().and_then(|id| id.get_timestamp());
    let began = began.and_then(|time| Timestamp::from_second(time.to_unix().0 as i64).ok());
    let moments =
        [-24, 0, 24].into_iter().filter_map(|hours| began?.checked_add(SignedDuration::from_hours(hours)).ok());
    let mut rollouts = Vec::new();
    for day in moments.map(|moment| PathBuf::from(moment.strftime("%Y/%m/%d").to_string())) {
        let names = fs::read_dir(folder.join(&day)).into_iter().flatten().flatten().map(|file| file.file_name());
        rollouts.extend(names.filter(|name| name.to_string_lossy().contains(thread)).map(|name| day.join(name)));
    }
    rollouts
}

fn source_of(rollout: &Path) -> Option<String> {
    let first_line = BufReader::new(fence::open(rollout).ok()?).lines().next()?.ok()?;
    let first: Value = serde_json::from_str(&first_line).ok()?;
    Some(first["payload"]["history_base"]["thread_id"].as_str()?.to_owned())
}

pub(super) fn widens(codex: &Codex, options: &Options, change: &Configuration) -> bool {
    let reach = |sandbox| match sandbox {
        Sandbox::ReadOnly => 0,
        Sandbox::WorkspaceWrite => 1,
        Sandbox::DangerFullAccess => 2,
    };
    let unstated = if options.bypass_permissions { Sandbox::DangerFullAccess } else { codex.default_sandbox };
    change.sandbox.is_some_and(|sandbox| reach(sandbox) > reach(options.sandbox.unwrap_or(unstated)))
}
