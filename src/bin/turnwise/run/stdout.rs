//! What goes to stdout: the answer, or the events.

use std::io::{self, IsTerminal, Write};

use turnwise::{Event, Verdict, stdio::Stdout};

use crate::terminal::inert;

pub fn answer(verdict: &Verdict) -> io::Result<()> {
    match &verdict.structured {
        Some(answer) if io::stdout().is_terminal() => line(format!("{answer:#}")),
        Some(answer) => line(answer.to_string()),
        None if verdict.text.is_empty() => Ok(()),
        None => line(verdict.text.clone()),
    }
}

pub fn event(event: &Event) -> io::Result<()> {
    line(serde_json::to_string(event)?)
}

/// A pipe or a file gets the text as it is.
fn line(text: String) -> io::Result<()> {
    let mut text = if io::stdout().is_terminal() { inert(&text) } else { text };
    if !text.ends_with('\n') {
        text.push('\n');
    }
    Stdout.write_all(text.as_bytes())
}
