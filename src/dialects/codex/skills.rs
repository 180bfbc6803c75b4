//! Codex attaches the skill that a prompt names as `$name`, which a literal prompt must not make it do.
//!
//! A run turns those skills off. A session's skills are settled when its thread opens, so each turn hides the names.

use std::{
    collections::{BTreeSet, VecDeque},
    fs,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::profile::Profile;
use crate::{
    dialects::{Options, Site, folder::Folder},
    sys::fence,
};

pub(super) const SETTING: &str = "skills.config";
/// Links can make a search endless.
const MOST_FOLDERS: usize = 4096;
const FRONT_MATTER_BYTES: u64 = 8 << 10;

/// The words in a run's literal prompt that Codex could take for the name of a skill.
pub(super) fn mentioned<'a>(options: &Options, site: &Site<'a>) -> BTreeSet<&'a str> {
    let literal = site.single_prompt.filter(|_| !options.interpret_prompts);
    literal.map(|prompt| mentioned_in(&prompt.text)).unwrap_or_default()
}

/// The words that follow a `$`.
pub(super) fn mentioned_in(text: &str) -> BTreeSet<&str> {
    text.split('$').skip(1).map(leading_name).filter(|name| !name.is_empty()).collect()
}

fn leading_name(text: &str) -> &str {
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && !"_-:".contains(c);
    text.split(ends_name).next().unwrap_or_default()
}

/// Cuts the text after the bracket of each `[$name](path)`, a link that names a skill by its file.
pub(super) fn cut_at_links(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    for (bracket, opening) in text.match_indices("[$") {
        let rest = &text[bracket + opening.len()..];
        let after_label = rest[leading_name(rest).len()..].strip_prefix(']');
        if after_label.is_some_and(|target| target.trim_start().starts_with('(')) {
            parts.push(&text[start..=bracket]);
            start = bracket + 1;
        }
    }
    parts.push(&text[start..]);
    parts
}

pub(super) fn turned_off(name: &str) -> Value {
    json!({ "name": name, "enabled": false })
}

/// Those of the mentioned words that do name a skill. No other word of a prompt may go into argv.
pub(super) fn mentioned_and_installed<'a>(options: &Options, profile: &Profile, site: &Site<'a>) -> Vec<&'a str> {
    let mentioned = mentioned(options, site);
    if mentioned.is_empty() {
        return Vec::new();
    }
    let mut folders = VecDeque::from([profile.directory.join("skills"), PathBuf::from("/etc/codex/skills")]);
    let folder = Folder::locate(site.cwd, &site.env);
    for base in folder.down_from_root().into_iter().map(Path::to_owned).chain(site.env.path("HOME")) {
        folders.extend([base.join(".agents/skills"), base.join(".codex/skills")]);
    }
    folders.push_back(profile.directory.join("plugins"));
    let installed = names_under(folders);
    // A plugin's skill is named `plugin:skill`.
    let is_installed = |name: &&str| name.rsplit(':').next().is_some_and(|skill| installed.contains(skill));
    mentioned.into_iter().filter(is_installed).collect()
}

fn names_under(mut folders: VecDeque<PathBuf>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for _ in 0..MOST_FOLDERS {
        let Some(folder) = folders.pop_front() else {
            break;
        };
        let file = folder.join("SKILL.md");
        if file.is_file() {
            names.extend(stated_name(&file).or_else(|| Some(folder.file_name()?.to_str()?.to_owned())));
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        folders.extend(entries.filter(|entry| entry.is_dir()).take(MOST_FOLDERS.saturating_sub(folders.len())));
    }
    names
}

fn stated_name(file: &Path) -> Option<String> {
    let mut lines = BufReader::new(fence::open(file).ok()?.take(FRONT_MATTER_BYTES)).lines().map_while(Result::ok);
    lines.find_map(|line| Some(line.strip_prefix("name:")?.trim().trim_matches(['"', '\'']).to_owned()))
}
