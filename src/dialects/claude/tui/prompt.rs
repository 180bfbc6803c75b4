//! What the composer can carry. Text goes in through Claude's external editor, so none of it is ever a keystroke,
//! but Claude still cleans it, and holds a prompt back when it finds certain invisible characters.

use std::{borrow::Cow, sync::LazyLock};

use regex_lite::Regex;

use crate::{
    dialects::PromptFilter,
    messages::{ErrorCode, Fault, Prompt},
};

const QUITTING: [&str; 6] = ["exit", "quit", ":q", ":q!", ":wq", ":wq!"];
const QUITS: &str = "would quit Claude; reword it, or close the session";
/// Commands that take Claude, or its work, out of the session.
const LEAVING: [(&[&str], &str); 3] = [
    (&["/exit", "/quit"], QUITS),
    (
        &["/fork", "/background", "/bg", "/subtask"],
        "would start work that no count shows; ask for a subagent, or open another session",
    ),
    (&["/resume", "/continue"], "would take over another conversation; open a session that resumes it"),
];
/// A longer list says no more.
const MOST_NAMES: usize = 16;

/// Control sequences, operating-system commands and character-set switches, each whole.
static ESCAPE_SEQUENCE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~])").ok());

pub(in crate::dialects::claude) struct Composer;

impl PromptFilter for Composer {
    fn filter(&self, mut prompt: Prompt) -> Result<Prompt, Fault> {
        let was_blank = prompt.text.trim().is_empty();
        let mut name = |what: Cow<'_, str>| {
            if prompt.altered.len() < MOST_NAMES && !prompt.altered.iter().any(|named| *named == what) {
                prompt.altered.push(what.into_owned());
            }
        };
        let mut text = carried(&prompt.text, &mut name);
        if text.trim_end().len() < text.len() {
            text.truncate(text.trim_end().len());
            name("trailing whitespace".into());
        }
        if text.is_empty() && !was_blank {
            return Err(Fault::new(ErrorCode::BadPrompt, "the prompt holds only control or invisible characters"));
        }
        let first_word = text.split_whitespace().next().unwrap_or_default();
        let leaves = LEAVING.iter().find(|(commands, _)| commands.contains(&first_word)).map(|(_, why)| *why);
        if let Some(why) = leaves.or(QUITTING.contains(&text.trim()).then_some(QUITS)) {
            return Err(Fault::new(ErrorCode::BadPrompt, format!("the prompt '{first_word}' {why}")));
        }
        prompt.text = text;
        Ok(prompt)
    }
}

fn carried(mut rest: &str, name: &mut impl FnMut(Cow<'_, str>)) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some(c) = rest.chars().next() {
        let mut taken = c.len_utf8();
        let after = &rest[taken..];
        match c {
            '<' if after.trim_start_matches('/').starts_with("pasted_content") => {
                text.push_str("<\\");
                name("the tag pasted_content, escaped with a backslash".into());
            }
            '\t' | '\n' | ' '..='~' => text.push(c),
            '\r' if after.starts_with('\n') => text.push(c),
            '\r' | '\u{b}' | '\u{c}' | '\u{85}' | '\u{2028}' | '\u{2029}' => {
                text.push('\n');
                name(format!("U+{:04X}, replaced by a newline", u32::from(c)).into());
            }
            '\x1b' => {
                taken = ESCAPE_SEQUENCE.as_ref().and_then(|pattern| pattern.find(rest)).map_or(1, |found| found.len());
                name("terminal escape sequences".into());
            }
            _ if c.is_control() || is_invisible(c, &text, after) => name(format!("U+{:04X}", u32::from(c)).into()),
            _ => text.push(c),
        }
        rest = &rest[taken..];
    }
    text
}

/// Joiners, selectors and tags stay where they can be part of an emoji or of a script's spelling.
fn is_invisible(c: char, before: &str, after: &str) -> bool {
    let previous = before.chars().next_back().unwrap_or(' ');
    let follows_symbol =
        !(previous.is_ascii() || previous.is_alphabetic()) || matches!(previous, 'ℹ' | 'Ⓜ' | '🅰'..='🅿');
    let follows_joining_script = matches!(previous, '\u{590}'..='\u{109f}' | '\u{1780}'..='\u{18af}');
    match c {
        '\u{200c}' | '\u{180b}'..='\u{180f}' => !follows_joining_script,
        '\u{200d}' => !(follows_joining_script || follows_symbol),
        '\u{fe0e}' | '\u{fe0f}' => !(follows_symbol || after.starts_with('\u{20e3}')),
        '\u{e0020}'..='\u{e007f}' => !matches!(previous, '🏴' | '\u{e0020}'..='\u{e007e}'),
        '\u{fe00}'..='\u{fe0d}' | '\u{1107f}' | '\u{13430}'..='\u{1343f}' | '\u{16fe4}' => true,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{3164}' => true,
        '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' => true,
        '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' => true,
        '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}' => true,
        _ => false,
    }
}

/// Whether Claude looks for a command in it. It may still decide that it is a path, and send it.
pub(super) fn is_command(text: &str) -> bool {
    text.trim_start().starts_with('/')
}

/// Whether `recorded` is `typed`, allowing for cleaning that we did not foresee.
pub(super) fn is_same(typed: &str, recorded: &str) -> bool {
    let visible = |c: &char| c.is_alphanumeric() || (c.is_ascii_graphic() && *c != '\\');
    typed == recorded || typed.chars().filter(visible).eq(recorded.chars().filter(visible))
}
