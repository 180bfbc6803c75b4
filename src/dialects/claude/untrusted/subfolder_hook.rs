//! The hook that gives the TUI a subfolder's instructions.
//!
//! It runs as a process of its own, so it keeps its state in the session's private folder.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use serde_json::{Map, json};
use sha2::{Digest, Sha256};

use super::{
    Scope,
    subfolders::{FILE_TOOLS, READING_COMMANDS, Touch},
};
use crate::{
    dialects::{
        Site,
        claude::{launch::CommonLaunch, settings::add_weaker},
    },
    messages::json,
    sys::entry::{INSTRUCTIONS_ROLE, Role, register_role},
};

/// The name of the private file that holds the [`Scope`].
const SCOPE_FILE: &str = "instruction-scope";
/// It holds an empty file for each subfolder that a conversation or a subagent has been told of.
const TOLD_DIRECTORY: &str = "instructions-told";

impl CommonLaunch {
    /// Has Claude run this hook, if subfolders' instructions are ours to give.
    pub(in crate::dialects::claude) fn add_subfolder_hook(&mut self, site: &Site<'_>) {
        match self.subfolder_scope.as_ref().map(serde_json::to_vec) {
            None => return,
            Some(Err(error)) => return self.left_out.add(format!("instructions for subfolders ({error})")),
            Some(Ok(scope)) => self.launch.file(site.scratch, SCOPE_FILE, scope),
        };
        let command = &site.helpers.instructions;
        let always = json!([{ "type": "command", "command": command }]);
        let only_for = |program| json!({ "type": "command", "command": command, "if": format!("Bash({program} *)") });
        let hooks = json!({
            "PostToolUse": [
                { "matcher": FILE_TOOLS, "hooks": always },
                { "matcher": "Bash", "hooks": READING_COMMANDS.map(only_for) },
            ],
            "SessionStart": [{ "matcher": "compact", "hooks": always }],
        });
        add_weaker(&mut self.settings, Map::from_iter([("hooks".to_owned(), hooks)]));
    }
}

register_role! {
    #[used]
    static ROLE: Role = Role { name: INSTRUCTIONS_ROLE, main: instructions_hook_main };
}

/// The hook's whole `main`, given the session's private folder.
fn instructions_hook_main(scratch: &str) -> i32 {
    match run(scratch.as_ref()) {
        Ok(()) => 0,
        Err(error) => {
            _ = writeln!(io::stderr(), "turnwise: cannot read a subfolder's instructions ({error})");
            1
        }
    }
}

fn run(scratch: &Path) -> io::Result<()> {
    let touch: Touch = json::parse(io::read_to_string(io::stdin())?.as_bytes())?;
    let told = scratch.join(TOLD_DIRECTORY);
    fs::create_dir_all(&told)?;
    if touch.hook_event_name == "SessionStart" {
        // A compaction has dropped what the model was told.
        return fs::remove_dir_all(told);
    }
    let scope: Scope = serde_json::from_slice(&fs::read(scratch.join(SCOPE_FILE))?)?;
    let found = touch.find(&scope, |mark| File::create_new(told.join(file_name(&mark))).is_ok());

    let mut output = Map::new();
    if !found.context.is_empty() {
        let context = json!({ "hookEventName": "PostToolUse", "additionalContext": found.context });
        output.insert("hookSpecificOutput".to_owned(), context);
    }
    output.extend(found.left_out.map(|text| ("systemMessage".to_owned(), text.into())));
    let mut stdout = io::stdout();
    serde_json::to_writer(&mut stdout, &output)?;
    stdout.flush()
}

fn file_name(mark: &str) -> String {
    Sha256::digest(mark).iter().map(|byte| format!("{byte:02x}")).collect()
}
