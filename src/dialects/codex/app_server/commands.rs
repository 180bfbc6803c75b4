//! The slash commands of a session that has a catalog. Codex's own belong to its terminal, so its server reads none.

use super::outgoing::{ClientRequest, ReviewTarget};
use crate::messages::{Prompt, SlashCommand};

pub(super) fn built_in() -> Vec<SlashCommand> {
    vec![
        SlashCommand::new("compact", "Summarise the conversation, to free the context", ""),
        SlashCommand::new("review", "Review the uncommitted changes, or what you describe", "what to review"),
    ]
}

/// Codex takes `$name` for a skill, so its command is that word behind a slash.
pub(super) fn for_skill(name: &str, description: String) -> SlashCommand {
    SlashCommand::new(format!("${name}"), description, "the task")
}

/// What a prompt asks the server for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    Turn,
    /// Its response names no turn.
    Compaction,
    /// Its turn is announced under another id than its items and its end have.
    Review,
}

/// Takes the command off the prompt's text. It is an error if the command would drop a part of the prompt.
pub(super) fn take_from(prompt: &mut Prompt) -> Result<Work, &'static str> {
    let text = prompt.text.trim();
    let (name, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let has_more_than_text = !prompt.images.is_empty() || !prompt.documents.is_empty() || prompt.schema.is_some();
    let (work, rest) = match name {
        "/compact" if has_more_than_text || !arguments.is_empty() => return Err("Codex's /compact takes nothing more"),
        "/compact" => (Work::Compaction, ""),
        "/review" if has_more_than_text => return Err("Codex's /review takes only text"),
        "/review" => (Work::Review, arguments.trim()),
        _ if name.starts_with("/$") => (Work::Turn, &text[1..]),
        _ => return Ok(Work::Turn),
    };
    prompt.text = rest.to_owned();
    Ok(work)
}

pub(super) fn review<'a>(thread_id: &'a str, instructions: &'a str) -> ClientRequest<'a> {
    let target = match instructions {
        "" => ReviewTarget::UncommittedChanges,
        instructions => ReviewTarget::Custom { instructions },
    };
    ClientRequest::Review { thread_id, target, delivery: "inline" }
}
