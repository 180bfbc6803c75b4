//! Prints past conversations to stdout, in words or as JSON lines.

use std::io::{self, BufWriter, Write};

use jiff::Timestamp;
use serde::Serialize;
use turnwise::{Conversation, Event, EventKind, Fault, Outcome, ToolStatus, stdio::Stdout};

use super::{describe, inert, one_line};

/// Control characters are spelled out in a pipe too, since a pager would pass them on. JSON keeps its meaning.
pub struct Printer {
    stdout: BufWriter<Stdout>,
    is_json: bool,
}

impl Printer {
    pub fn new(is_json: bool) -> Self {
        Self { stdout: BufWriter::new(Stdout), is_json }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }

    pub fn conversation(&mut self, conversation: &Conversation) -> io::Result<()> {
        if self.is_json {
            return self.json(conversation);
        }
        let time = Timestamp::from_millisecond(conversation.updated_at as i64).unwrap_or_default();
        self.line(&format!("{}  {}  {}", conversation.id, time.strftime("%F %R UTC"), one_line(conversation.label())))
    }

    pub fn event(&mut self, event: &Event) -> io::Result<()> {
        if self.is_json {
            return self.json(event);
        }
        in_words(event).map_or(Ok(()), |words| self.line(&words))
    }

    /// A stream of events that cannot begin is a lone `error`, as it is for a run.
    pub fn refusal(&mut self, fault: &Fault) -> io::Result<()> {
        if self.is_json { self.json(&Event::lone_error(fault.clone())) } else { Ok(()) }
    }

    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.line(&serde_json::to_string(value)?)
    }

    pub fn line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.stdout, "{}", inert(text))
    }
}

/// What a person is shown of an event.
fn in_words(event: &Event) -> Option<String> {
    match &event.kind {
        EventKind::Ack(ack) => {
            let quoted = String::from_iter(ack.prompt.as_ref()?.lines().map(|line| format!("> {line}\n")));
            Some(quoted)
        }
        EventKind::Text { text } => Some(text.trim_end().to_owned()),
        EventKind::ToolUse(call) => Some(format!("→ {}", one_line(&describe(call)))),
        EventKind::ToolResult(result) if result.status != ToolStatus::Completed => {
            Some(format!("✗ {}", one_line(result.output())))
        }
        EventKind::TurnEnd(end) => match (&end.error, end.outcome) {
            (Some(error), _) => Some(format!("✗ {error}\n")),
            (None, Outcome::Cancelled) => Some("✗ cancelled\n".to_owned()),
            (None, _) => Some(String::new()),
        },
        EventKind::Notice(notice) => Some(format!("! {}", notice.text)),
        _ => None,
    }
}
