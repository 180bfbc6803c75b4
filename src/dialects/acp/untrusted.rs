//! The protocol cannot say that a folder is not trusted, so an agent does not start where it would load the folder's code.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::profile::Profile;
use crate::{
    dialects::folder::{Folder, HOW_TO_TRUST, read_text},
    env::Environment,
    messages::{ErrorCode, Fault},
};

/// These hold only text for the model, or nothing that an agent loads.
const INERT_PATHS: [&str; 4] = [".opencode/.gitignore", ".opencode/plans", ".qwen/.gitignore", ".qwen/QWEN.local.md"];
/// What the header of a subagent or a skill holds if it brings a server, a hook or a grant. An escape could spell any.
const ACTIVE_WORDS: [&str; 4] = ["mcp", "hook", "allow", "\\"];

pub(super) fn refuse_what_would_load(profile: &Profile, folder: &Folder, env: &Environment) -> Result<(), Fault> {
    let refusal = |file: &Path, danger: &str| {
        let message = format!(
            "this folder is not trusted, and {} cannot be kept from loading {}, which {danger}. \
             If you trust the folder, say so with {HOW_TO_TRUST}",
            profile.name,
            file.display()
        );
        Err(Fault::new(ErrorCode::BadOptions, message))
    };
    if let Some(file) = active_files(profile.always_loads, folder, env).first() {
        return refusal(file, "can run code, loosen a rule or redirect your token");
    }
    for directory in folder.down_from_root().into_iter().filter(|directory| !is_users_own(directory, env)) {
        for file in profile.instruction_files.iter().map(|name| directory.join(name)) {
            if file.canonicalize().is_ok_and(|real_path| !folder.contains(&real_path)) {
                return refusal(&file, "leads out of the repository");
            }
        }
    }
    Ok(())
}

/// What can do harm among the files and folders with these names.
///
/// Agents differ in how far up they look, so this looks in every folder above that is not the user's home or above that.
pub(super) fn active_files(names: &[&str], folder: &Folder, env: &Environment) -> Vec<PathBuf> {
    let directories = folder.cwd.ancestors().filter(|directory| !is_users_own(directory, env));
    let paths = directories.flat_map(|directory| names.iter().map(|name| directory.join(name)));
    // A folder called `.env` is a virtual environment of Python's, which no agent loads.
    let paths = paths.filter(|path| !(path.ends_with(".env") && path.is_dir()));
    paths.flat_map(with_entries).filter(|path| path.exists() && !is_inert(path)).collect()
}

fn is_users_own(directory: &Path, env: &Environment) -> bool {
    env.path("HOME").and_then(|home| home.canonicalize().ok()).is_some_and(|home| home.starts_with(directory))
}

/// The entries of a folder, or else the path itself.
fn with_entries(path: PathBuf) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(&path) else {
        return vec![path];
    };
    let mut entries = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    entries.sort();
    entries
}

fn is_inert(path: &Path) -> bool {
    if INERT_PATHS.iter().any(|inert| path.ends_with(inert)) || (path.ends_with(".DS_Store") && path.is_file()) {
        return true;
    }
    if path.parent().is_some_and(|folder| folder.ends_with("skills")) {
        return only_instructs(&path.join("SKILL.md"));
    }
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("md") => only_instructs(path),
        // Only strict JSON counts, since an agent may end a comment elsewhere than we do.
        Some("json" | "jsonc") => {
            read_text(path).and_then(|text| serde_json::from_str(&text).ok()).is_some_and(|it| only_restricts(&it))
        }
        _ => false,
    }
}

/// Whether a subagent or a skill is only text for the model.
fn only_instructs(file: &Path) -> bool {
    let Some(text) = read_text(file) else {
        return false;
    };
    let lines = text.trim_start().lines().skip(1);
    let header = Vec::from_iter(lines.take_while(|line| *line != "---")).join("\n").to_lowercase();
    !text.trim_start().starts_with("---") || ACTIVE_WORDS.iter().all(|word| !header.contains(word))
}

/// Whether the settings do nothing but deny. A rule that asks could take the place of a denial of the user's.
fn only_restricts(settings: &Value) -> bool {
    let Some(settings) = settings.as_object() else {
        return false;
    };
    settings.iter().all(|(key, value)| match key.as_str() {
        // OpenCode puts the contents of a file in place of `{file:…}`, wherever that stands.
        "$schema" | "$version" => !value.to_string().contains('{'),
        "permission" => value.as_object().is_some_and(|rules| rules.iter().all(|(tool, rule)| denies(tool, rule))),
        "permissions" => {
            value.as_object().is_some_and(|lists| lists.keys().all(|list| list == "deny" || list == "ask"))
        }
        _ => false,
    })
}

/// Patterns do not count, since they would take the place of the user's denial of the whole tool.
fn denies(tool: &str, rule: &Value) -> bool {
    rule == "deny" && !tool.contains('{')
}
