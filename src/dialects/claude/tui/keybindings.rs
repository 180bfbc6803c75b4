//! The user's key bindings. No setting overrides them, so those that take one of our keys are refused.

use std::path::Path;

use crate::{
    dialects::claude::{launch::refusal, profile::read_json},
    messages::Fault,
};

/// The keys that we press, and what they must do.
const NEEDED: [(&str, &str); 3] =
    [("ctrl+g", "chat:externalEditor"), ("ctrl+x enter", "chat:queueSubmit"), ("escape", "chat:cancel")];
/// Those that are in force at the composer.
const CONTEXTS: [&str; 2] = ["Chat", "Global"];

pub(super) fn check(file: &Path) -> Result<(), Fault> {
    let saved = read_json(file);
    let blocks = saved["bindings"].as_array().into_iter().flatten();
    let in_force = blocks.filter(|block| CONTEXTS.iter().any(|context| block["context"] == *context));
    for (written, action) in in_force.filter_map(|block| block["bindings"].as_object()).flatten() {
        let chord = spelled_out(written);
        // Claude waits for the rest of a longer chord.
        let is_taken = |(key, needed): &(&str, &str)| match chord.strip_prefix(key) {
            Some("") => action != needed,
            rest => rest.is_some_and(|rest| rest.starts_with(' ')),
        };
        if let Some((key, needed)) = NEEDED.into_iter().find(is_taken) {
            let file = file.display();
            return Err(refusal(format!(
                "Claude's terminal interface is driven with {key} as {needed}, and \"{written}\" in {file} changes \
                 that; remove the binding, or use headless Claude"
            )));
        }
    }
    Ok(())
}

fn spelled_out(chord: &str) -> String {
    let name = |name| match name {
        "control" => "ctrl",
        "esc" => "escape",
        "return" => "enter",
        other => other,
    };
    let chord = chord.to_lowercase();
    Vec::from_iter(chord.split_whitespace().map(|key| Vec::from_iter(key.split('+').map(name)).join("+"))).join(" ")
}
