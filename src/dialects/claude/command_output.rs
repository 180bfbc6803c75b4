//! Whether one of Claude's built-in `/commands` did its work.
//!
//! Most of them print a complaint in the same way as a result, so only the words tell the two apart.

use regex_lite::Regex;

/// The commands that change something, and how each says that it has.
const CONFIRMATIONS: [(&[&str], &str); 16] = [
    (&["add-dir"], r"^Added |^.* is (already|inside) "),
    (&["autocompact"], r"^Auto-compact window.* set to "),
    (&["branch"], r"^Branched "),
    (&["cd"], r"^(Moved to|Already in) "),
    (&["color"], r"^Session color (set|reset) to"),
    (&["config", "settings"], r"^(Set .*\n?)+$"),
    (&["copy"], r"^(Copied|Sent) to "),
    (&["effort"], r"^(Set effort level|Effort level( set to|:)|Current effort|Ultracode (on|off))"),
    (&["export"], r"^Conversation exported to"),
    (&["fast"], r"^\W*Fast mode (ON|OFF)"),
    (&["focus"], r"^Focus view (enabled|disabled)"),
    (&["goal"], r"^(Goal set|Goal cleared|No goal set)"),
    (&["mcp"], r"^(Turned on|Turned off|Reconnected) |^.* (is|are) already "),
    (&["model"], r"^(Set model to|Current model)"),
    (&["output-style"], r"^Output style (set to|is already) "),
    (&["rename", "name"], r"^Session renamed to"),
];

/// Those of them that need no argument for it. Without one, the others only tell how things stand.
const ACT_WITHOUT_ARGUMENTS: [&str; 6] = ["branch", "color", "copy", "focus", "name", "rename"];

/// A recap is the model's prose, so only these words of Claude's make it a complaint.
const NO_RECAP: &str = r"^(Nothing to recap|Couldn't generate a recap)";

/// How the first line of a complaint reads.
const COMPLAINT: &str = concat!(
    r"^(Couldn't|Could not|Can't|Cannot|Unable to|Failed to|Error|Unknown|Invalid|Expected|Usage:|Nothing to|Not enough)",
    r"|^No [\w ]+ to \w+",
    r"|^.*((isn't|aren't|can't|couldn't) |not (available|supported|found)|unavailable|has been removed)",
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Output {
    /// The command has made the change that it was asked for.
    Confirmation,
    /// The command was asked for no change, and this is what it has to tell.
    Report,
    Complaint,
    /// The command was asked for a change, and does not say that it has made it.
    Unconfirmed,
}

impl Output {
    pub(super) fn is_failure(self) -> bool {
        matches!(self, Self::Complaint | Self::Unconfirmed)
    }

    /// Judges what a command printed. `command` is its name and arguments, with or without the slash.
    pub(super) fn of(command: &str, printed: &str) -> Self {
        let says = |pattern| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(printed.trim()));
        let mut words = command.split_whitespace();
        let name = words.next().unwrap_or_default().trim_start_matches('/');
        let asks_for_change = words.next().is_some() || ACT_WITHOUT_ARGUMENTS.contains(&name);
        let complaint = if name == "recap" { NO_RECAP } else { COMPLAINT };
        match CONFIRMATIONS.iter().find(|(names, _)| asks_for_change && names.contains(&name)) {
            Some((_, confirmation)) if says(confirmation) => Self::Confirmation,
            _ if says(complaint) => Self::Complaint,
            Some(_) => Self::Unconfirmed,
            None => Self::Report,
        }
    }
}
