//! Where Claude Code keeps its files. We only ever read them.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::Deserialize;
use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use crate::{env::Environment, messages::json, sys::fence};

/// Past this length a project's folder name is cut, and a hash is added.
const LONGEST_PROJECT_NAME: usize = 200;

#[derive(Clone, Debug, Default)]
pub(super) struct Profile {
    pub(super) home: PathBuf,
    pub(super) directory: PathBuf,
    project: PathBuf,
    /// `.claude.json`.
    state_file: PathBuf,
}

impl Profile {
    pub(super) fn locate(env: &Environment, cwd: &Path) -> Self {
        let home = env.path("HOME").or_else(std::env::home_dir).unwrap_or_default();
        let named = env.path("CLAUDE_CONFIG_DIR");
        let state_file = named.as_ref().map_or_else(|| home.clone(), |named| cwd.join(named)).join(".claude.json");
        // Claude composes this name on every system, but not that of the state file.
        let directory = cwd.join(composed(&named.unwrap_or_else(|| home.join(".claude"))));
        fence::add_folder(&directory);
        Self { project: directory.join("projects").join(project_name(cwd)), home, directory, state_file }
    }

    /// Claude has changed its project, as when it enters a worktree.
    pub(super) fn move_to(&mut self, cwd: &Path) {
        self.project.set_file_name(project_name(cwd));
    }

    pub(super) fn user_settings(&self) -> PathBuf {
        self.directory.join("settings.json")
    }

    /// Claude's copy of the policy that an organisation serves.
    pub(super) fn remote_policy(&self) -> PathBuf {
        self.directory.join("remote-settings.json")
    }

    /// The MCP servers that the user has added for one project, and has not turned off.
    pub(super) fn mcp_servers_for(&self, project: &Path) -> Map<String, Value> {
        let state = read_json(&self.state_file);
        let project = &state["projects"][project_key(project)];
        let turned_off = project["disabledMcpServers"].as_array().cloned().unwrap_or_default();
        let mut servers = project["mcpServers"].as_object().cloned().unwrap_or_default();
        servers.retain(|name, _| !turned_off.iter().any(|off| off == name));
        servers
    }

    /// Where Claude keeps the items of a conversation's to-do list.
    pub(super) fn todo_folder(&self, session_id: &str) -> PathBuf {
        self.directory.join("tasks").join(session_id)
    }

    pub(super) fn keybindings(&self) -> PathBuf {
        self.directory.join("keybindings.json")
    }

    /// Whether the user has accepted the trust dialog in one of these folders.
    pub(super) fn trusts_any<'a>(&self, mut folders: impl Iterator<Item = &'a Path>) -> bool {
        let state = read_json(&self.state_file);
        folders.any(|folder| state["projects"][project_key(folder)]["hasTrustDialogAccepted"] == true)
    }

    pub(super) fn status_file(&self, pid: u32) -> PathBuf {
        self.directory.join(format!("sessions/{pid}.json"))
    }

    /// Where a conversation that begins in this project is written.
    pub(super) fn new_transcript(&self, session_id: &str) -> PathBuf {
        self.project.join(format!("{session_id}.jsonl"))
    }

    /// A conversation resumed from another folder goes on in its original file.
    pub(super) fn existing_transcript(&self, session_id: &str) -> Option<PathBuf> {
        let elsewhere = fs::read_dir(self.directory.join("projects")).into_iter().flatten().flatten();
        let candidates = [self.project.clone()].into_iter().chain(elsewhere.map(|project| project.path()));
        candidates.map(|project| project.join(format!("{session_id}.jsonl"))).find(|file| file.is_file())
    }

    /// The newest conversation that was held in this working directory.
    pub(super) fn latest_session(&self, cwd: &Path) -> Option<String> {
        Some(self.sessions_held_in(cwd).ok()?.next()?.id)
    }

    /// The conversations that were held in this working directory, newest first.
    pub(super) fn sessions_held_in(&self, cwd: &Path) -> io::Result<impl Iterator<Item = SavedSession>> {
        let files = match fs::read_dir(&self.project) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            files => Some(files?),
        };
        let sessions = files.into_iter().flatten().flatten().filter_map(|file| {
            let id = file.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
            let file = fs::metadata(file.path()).ok().filter(|file| file.is_file() && is_session_id(&id))?;
            Some(SavedSession { modified: file.modified().ok()?, id })
        });
        let mut sessions = Vec::from_iter(sessions);
        sessions.sort();
        Ok(sessions.into_iter().rev().filter(move |session| was_held_in(cwd, &self.new_transcript(&session.id))))
    }
}

/// A transcript in the project's folder. They are ordered by their age.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SavedSession {
    pub(super) modified: SystemTime,
    pub(super) id: String,
}

/// Folders such as `my-app` and `my_app` share a project's name, so only its entries tell whose a transcript is.
fn was_held_in(cwd: &Path, transcript: &Path) -> bool {
    #[derive(Deserialize)]
    struct Entry {
        cwd: PathBuf,
    }
    let Ok(file) = fence::open(transcript) else {
        return false;
    };
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    let mut folders = lines.filter_map(|line| json::parse::<Entry>(&line).ok()).map(|entry| entry.cwd);
    // A fork, or a conversation that has entered a worktree, begins with another project's entries.
    let first = folders.find(|folder| project_name(folder) == project_name(cwd));
    first.is_some_and(|folder| folder.canonicalize().is_ok_and(|folder| folder == cwd))
}

/// Null if the file is missing or broken, which is Claude's to report.
pub(super) fn read_json(file: &Path) -> Value {
    // A folder can put a pipe in its place.
    let bytes = file.is_file().then(|| fence::read(file).ok()).flatten().unwrap_or_default();
    json::parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).unwrap_or_default()
}

pub(super) fn is_session_id(id: &str) -> bool {
    id.parse::<uuid::fmt::Hyphenated>().is_ok()
}

/// How Claude spells a project's folder. It composes the name only on macOS, where both spellings are one folder.
fn project_key(folder: &Path) -> String {
    let folder = if cfg!(target_os = "macos") { &composed(folder) } else { folder };
    folder.to_string_lossy().into_owned()
}

/// The path in Unicode's form NFC, in which a letter and its accent are one character.
fn composed(path: &Path) -> PathBuf {
    path.to_str().map_or_else(|| path.to_owned(), |text| text.nfc().collect::<String>().into())
}

/// Claude's own rule, which counts in UTF-16 and hashes as Java does.
fn project_name(cwd: &Path) -> String {
    let units: Vec<u16> = project_key(cwd).encode_utf16().collect();
    let plain = |unit: &u16| u8::try_from(*unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    let name: String = units.iter().take(LONGEST_PROJECT_NAME).map(plain).collect();
    if units.len() <= LONGEST_PROJECT_NAME {
        return name;
    }
    let hash = units.iter().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(i32::from(*unit)));
    let rests = std::iter::successors(Some(hash.unsigned_abs()), |rest| Some(rest / 36).filter(|rest| *rest > 0));
    let digits: Vec<char> = rests.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
    format!("{name}-{}", digits.iter().rev().collect::<String>())
}
