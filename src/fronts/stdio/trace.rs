//! Traces the lines of stdin and stdout, until they may hold a person's answer.
//!
//! An answer comes back in tool results, on the terminal and in the model's own words, cut and escaped in any way.
//! No search could find it there. So once the conversation may hold one, only the kinds of events are logged.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::messages::{Answer, Command, Event, EventKind, Fault, Reply};

static WITHHOLDS_CONTENT: AtomicBool = AtomicBool::new(false);

/// From now on, nothing that the client, the agent or the model says is logged.
pub(crate) fn withhold_content(reason: &str) {
    if !WITHHOLDS_CONTENT.swap(true, Ordering::SeqCst) {
        tracing::info!("content is left out from here on, since {reason}");
    }
}

pub(crate) fn withholds_content() -> bool {
    WITHHOLDS_CONTENT.load(Ordering::SeqCst)
}

/// An answer may be a secret, and so may a line that failed to be one.
pub(super) fn command(command: &Result<Command, Fault>, line: &[u8]) {
    match command {
        Ok(Command::Answer { request, reply }) => {
            tracing::debug!(source = "stdin", "an answer to {request}");
            let is_text = |answer: &Answer| matches!(answer, Answer::Text(_));
            if matches!(reply, Reply::Answers(answers) if answers.values().any(is_text)) {
                withhold_content("it may repeat an answer");
            }
        }
        Err(fault) => content("stdin", fault.message.as_bytes()),
        Ok(_) => content("stdin", line),
    }
}

pub(super) fn event(event: &Event, line: &[u8]) {
    content("stdout", line);
    // An approval's answer is yes or no, which the events show anyway.
    if matches!(&event.kind, EventKind::InputRequest { request, .. } if request.approval().is_none()) {
        withhold_content("it may repeat the answer to that question");
    }
}

fn content(source: &str, line: &[u8]) {
    if !withholds_content() {
        tracing::trace!(source, text = %String::from_utf8_lossy(line));
    }
}
