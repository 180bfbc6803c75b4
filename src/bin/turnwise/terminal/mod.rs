//! What a person sees and types. All of an agent's text passes through [`inert`] on its way to them.

mod person;
mod printer;
mod progress;

use std::{
    fmt::Display,
    io::{self, Write},
};

pub use person::Person;
pub use printer::Printer;
pub use progress::{ProgressDisplay, describe, one_line};

/// Tells the person something, on stderr.
pub fn say(message: impl Display) {
    write_line(format_args!("turnwise: {}", inert(&message.to_string())));
}

/// Unlike `eprintln!`, it survives a closed stderr.
fn write_line(line: impl Display) {
    _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Spells out whatever a terminal would act on. Nothing is hidden, so an approval shows all that it approves,
/// and the spelling is JSON's, so JSON keeps its meaning.
pub fn inert(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match (c.is_control() && !matches!(c, '\n' | '\t')) || reorders(c) {
            true => shown += &format!("\\u{:04x}", u32::from(c)),
            false => shown.push(c),
        }
    }
    shown
}
