//! The hook that gives an untrusted folder's instructions to each subagent.
//!
//! A subagent inherits no prompt, and its role's instructions replace the developer instructions.

use super::{
    declared_hooks::{DeclaredHook, Event, in_posix_shell},
    layers::Layers,
    profile::Profile,
};
use crate::dialects::{Launch, Site};

pub(super) const CANNOT_RUN: &str = "Codex's hooks are turned off, so a subagent may not get the AGENTS.md of a folder \
                                     that is not trusted; trust the folder, or turn hooks on";
const TIMEOUT_SECONDS: u64 = 60;

/// Whether the user has defined a role for subagents.
pub(super) fn has_roles(layers: &Layers, profile: &Profile) -> bool {
    let mut entries = [&layers.saved, &layers.callers].into_iter().filter_map(|it| it["agents"].as_object()).flatten();
    entries.any(|(_, role)| role.is_object()) || profile.directory.join("agents").is_dir()
}

/// Adds the hook to the caller's own.
pub(super) fn declare(instructions: &str, layers: &mut Layers, launch: &mut Launch, site: &Site<'_>) {
    // Codex would take an output that begins with a bracket for JSON.
    let text = format!("These are the instructions for the working folder.\n\n{instructions}");
    let file = launch.file(site.scratch, "subagent-instructions.md", text);
    let hook = DeclaredHook {
        event: Event::SubagentStart,
        matcher: None,
        // Hooks run outside the sandbox, and a folder on the user's `PATH` may be one that the model can write in.
        command: in_posix_shell(r#"command -p cat "$1""#, &file.to_string_lossy()),
        timeout_seconds: TIMEOUT_SECONDS,
        status_message: None,
        blocks_on_failure: false,
    };
    let mut hooks = layers.callers_hooks();
    hook.add_to(&mut hooks);
    layers.callers["hooks"] = hooks;
}
