//! The part of Claude's command line that does not depend on the interface.

use std::path::PathBuf;

use super::{
    profile::{Profile, is_session_id},
    trust::Sources,
};
use crate::{
    dialects::{Exit, History, Launch, Options, Site},
    messages::{ErrorCode, Fault},
};

/// The conversation that a launch will have.
pub(super) struct Conversation {
    pub(super) id: String,
    pub(super) is_resumed: bool,
    pub(super) transcript: PathBuf,
}

pub(super) fn refusal(message: impl Into<String>) -> Fault {
    Fault::new(ErrorCode::BadOptions, message)
}

pub(super) fn check_session_id(id: &str) -> Result<(), Fault> {
    let message = || format!("'{id}' is not a session id; use the UUID that `ready` gave as `session_id`");
    is_session_id(id).then_some(()).ok_or_else(|| refusal(message()))
}

/// The id is always settled here, so that `ready` can state it and the transcript can be found.
pub(super) fn common(
    options: &Options,
    site: &Site<'_>,
    profile: &Profile,
    sources: &Sources,
) -> Result<(Launch, Conversation), Fault> {
    let mut launch = Launch { env: site.env.clone(), ..Launch::default() };
    // A Claude started by another Claude's tool would otherwise write no transcript.
    launch.env.set("CLAUDE_CODE_FORCE_SESSION_PERSISTENCE", "1").remove("CLAUDE_CODE_SKIP_PROMPT_HISTORY");

    if options.sandbox.is_some() {
        return Err(Fault::new(ErrorCode::Unsupported, "Claude has no sandbox modes; give it a permission mode"));
    }
    if options.session_id.is_some() && options.history != History::New && !options.fork {
        return Err(refusal(
            "--session-id names a new session, so with --resume or --continue it needs --fork-session",
        ));
    }
    let base = match &options.history {
        History::New => None,
        History::Resume(id) => Some(id.clone()),
        History::Latest => profile.latest_session(),
    };
    options.session_id.as_deref().map_or(Ok(()), check_session_id)?;
    let conversation = match base {
        Some(id) if !options.fork => {
            launch.args(["--resume", &id]);
            let transcript = profile.existing_transcript(&id).unwrap_or_else(|| profile.new_transcript(&id));
            Conversation { id, is_resumed: true, transcript }
        }
        base => {
            let id = options.session_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
            launch.args(base.iter().flat_map(|base| ["--resume", base, "--fork-session"])).args(["--session-id", &id]);
            Conversation { transcript: profile.new_transcript(&id), id, is_resumed: false }
        }
    };

    if let Some(model) = &options.model {
        launch.args(["--model", model]);
    }
    let appended = [options.append_system_prompt.as_deref().unwrap_or_default(), &sources.instructions].concat();
    if !appended.is_empty() {
        // One argument holds at most 128 KiB, and other users can read it.
        let file = launch.file(site.scratch, "append-system-prompt", appended);
        launch.args(["--append-system-prompt-file"]).args([file]);
    }
    match options.bypass_permissions {
        true => launch.args(["--dangerously-skip-permissions"]),
        false => launch.args(["--permission-mode", options.permission_mode.as_deref().unwrap_or("manual")]),
    };
    Ok((launch, conversation))
}

/// Why Claude exited before it was ready, from what it printed, with the cure.
pub(super) fn startup_failure(exit: &Exit, said: &str) -> Fault {
    const CURES: [(&str, &str); 4] = [
        ("root/sudo", "run as another user, set IS_SANDBOX=1 if this is a sandbox, or do not bypass permissions"),
        ("No conversation found", "check the session id, or start a new session"),
        ("already in use", "choose another session id, or resume that one"),
        ("unknown option", "check the arguments, or update Claude Code, which may be too old to know that option"),
    ];
    let cure = CURES.iter().find(|(sign, _)| said.contains(sign));
    let cure = cure.map_or("run it by hand in this folder to see why", |(_, cure)| cure);
    let said = if said.is_empty() { String::new() } else { format!(" with \"{said}\"") };
    Fault::new(ErrorCode::Startup, format!("claude exited during start-up ({}){said}; {cure}", exit.status))
}
