//! What the terminal dialect claims, and on what evidence, with the settings and mishaps of real machines.

mod approvals;
mod commands;
mod endings;
mod older_transcripts;
mod settings;
mod surroundings;

use std::{fs, path::PathBuf};

use serde_json::Value;
use turnwise::testkit::Testbed;

const WITHOUT_HOOKS: [&str; 2] = ["--settings", r#"{"disableAllHooks":true}"#];

/// Writes a JSON file below the testbed's home.
fn save(bed: &Testbed, file: &str, contents: &Value) {
    let file = bed.home().join(file);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, contents.to_string()).unwrap();
}

fn files_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn only_one(files: impl Iterator<Item = PathBuf>, extension: &str) -> PathBuf {
    let files = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|its| its == extension)));
    let [file] = files.try_into().unwrap();
    file
}

fn transcript(bed: &Testbed) -> PathBuf {
    only_one(files_in(bed.home().join(".claude/projects")).flat_map(files_in), "jsonl")
}

fn status_file(bed: &Testbed) -> PathBuf {
    only_one(files_in(bed.home().join(".claude/sessions")), "json")
}
