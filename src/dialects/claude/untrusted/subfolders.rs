//! The hook that gives Claude a subfolder's instructions once it has touched a file there, as it would read them itself.
//!
//! It runs as a process of its own, so it keeps its state in the session's private folder.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{
    HOOK_CONTEXT_BYTES,
    instructions::{Reader, Scope, Section},
};
use crate::{
    dialects::folder::LeftOut,
    messages::json,
    sys::entry::{INSTRUCTIONS_ROLE, Role, register_role},
};

/// The name of the private file that holds the [`Scope`].
pub(super) const SCOPE_FILE: &str = "instruction-scope";
/// It holds an empty file for each subfolder that a conversation or a subagent has been told of.
const TOLD_DIRECTORY: &str = "instructions-told";
/// The commands that Claude takes for reading a file.
const READING_COMMANDS: [&str; 4] = ["cat", "head", "tail", "sed"];

/// The settings that run `command` as this hook.
pub(super) fn hook_settings(command: &str) -> Map<String, Value> {
    let always = json!([{ "type": "command", "command": command }]);
    let only_for = |program| json!({ "type": "command", "command": command, "if": format!("Bash({program} *)") });
    let hooks = json!({
        "PostToolUse": [
            { "matcher": "Read|Write|Edit|NotebookEdit", "hooks": always },
            { "matcher": "Bash", "hooks": READING_COMMANDS.map(only_for) },
        ],
        "SessionStart": [{ "matcher": "compact", "hooks": always }],
    });
    Map::from_iter([("hooks".to_owned(), hooks)])
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    hook_event_name: String,
    session_id: String,
    agent_id: String,
    cwd: PathBuf,
    tool_input: ToolInput,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolInput {
    #[serde(alias = "notebook_path")]
    file_path: Option<String>,
    command: String,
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
    let payload: Payload = json::parse(io::read_to_string(io::stdin())?.as_bytes())?;
    let told = scratch.join(TOLD_DIRECTORY);
    fs::create_dir_all(&told)?;
    if payload.hook_event_name == "SessionStart" {
        // A compaction has dropped what the model was told.
        return fs::remove_dir_all(told);
    }
    let scope: Scope = serde_json::from_slice(&fs::read(scratch.join(SCOPE_FILE))?)?;
    let words = shlex::Shlex::new(&payload.tool_input.command).chain(payload.tool_input.file_path.clone());
    let files = words.filter_map(|word| payload.cwd.join(word.trim_end_matches(';')).canonicalize().ok());
    let files = Vec::from_iter(files.filter(|file| file.is_file() && scope.folder.contains(file)));

    let is_subfolder = |folder: &&Path| folder.starts_with(&scope.folder.cwd) && *folder != scope.folder.cwd;
    let mut folders = Vec::from_iter(files.iter().flat_map(|file| file.ancestors().skip(1).filter(is_subfolder)));
    folders.sort();
    folders.retain(|folder| File::create_new(told.join(mark(&payload, folder))).is_ok());

    let mut left_out = LeftOut::default();
    let mut output = Map::new();
    let sections = Reader::new(&scope, &mut left_out).in_folders(&folders);
    let text = fit_into_hook(&sections, &scope, &mut left_out);
    if !text.is_empty() {
        let context = json!({ "hookEventName": "PostToolUse", "additionalContext": text.trim_start() });
        output.insert("hookSpecificOutput".to_owned(), context);
    }
    output.extend(left_out.text().map(|text| ("systemMessage".to_owned(), text.into())));
    let mut stdout = io::stdout();
    serde_json::to_writer(&mut stdout, &output)?;
    stdout.flush()
}

/// Claude would cut a longer text in silence. So the model is told to read the files that do not fit.
fn fit_into_hook(sections: &[Section], scope: &Scope, left_out: &mut LeftOut) -> String {
    let pointer = |section: &Section| {
        format!("\n\nBefore you go on, read all of the project's instructions in {}", section.file.display())
    };
    let mut room = HOOK_CONTEXT_BYTES.saturating_sub(sections.iter().map(|section| pointer(section).len()).sum());
    let mut text = String::new();
    for section in sections {
        if section.text.len() <= room {
            room -= section.text.len();
            text += &section.text;
        } else {
            text += &pointer(section);
            let name = scope.folder.name(&section.file);
            left_out.add(format!("{name}, which is too long to pass on, so the model is told to read it"));
        }
    }
    text
}

fn mark(payload: &Payload, folder: &Path) -> String {
    let name = format!("{} {} {}", payload.session_id, payload.agent_id, folder.display());
    Sha256::digest(name).iter().map(|byte| format!("{byte:02x}")).collect()
}
