//! The files that carry one of Claude's conversations to another machine, and what a stored session's client may change.

use std::path::Path;

use super::{
    Claude,
    launch::CommonLaunch,
    profile::{Profile, is_session_id},
};
use crate::{
    dialects::{ConversationFiles, Options, Site},
    messages::{Configuration, ErrorCode, Fault},
};

/// The transcript, and the folder beside it with the subagents' transcripts and the large outputs of tools.
pub(super) fn locate(claude: &Claude, id: &str, site: &Site<'_>) -> Result<ConversationFiles, Fault> {
    if !is_session_id(id) {
        return Err(Fault::new(ErrorCode::UnknownConversation, format!("{id:?} is not the id of a conversation")));
    }
    let mut env = site.env.clone();
    if let Some(directory) = &claude.config_dir {
        env.set("CLAUDE_CONFIG_DIR", std::path::absolute(directory).unwrap_or_else(|_| directory.clone()));
    }
    let profile = Profile::locate(&env, site.cwd);
    let transcript = profile.existing_transcript(id).unwrap_or_else(|| profile.new_transcript(id));
    let folder = transcript.parent().map(Path::to_owned).unwrap_or_default();
    Ok(ConversationFiles::new(folder, vec![format!("{id}.jsonl").into(), id.into()]))
}

pub(super) fn widens(
    claude: &Claude,
    options: &Options,
    site: &Site<'_>,
    change: &Configuration,
) -> Result<bool, Fault> {
    // A client that takes requests can approve a plan, and so leave that mode. An unknown mode may allow anything.
    let reach = |mode: &str| match mode {
        "plan" if !options.takes_input => 0,
        "dontAsk" => 1,
        "manual" | "default" | "plan" => 2,
        "acceptEdits" => 3,
        "auto" => 4,
        _ => 5,
    };
    let Some(wanted) = &change.permission_mode else {
        return Ok(false);
    };
    let given = CommonLaunch::new(claude, options, site)?.permission_mode;
    Ok(reach(wanted) > reach(&given))
}
