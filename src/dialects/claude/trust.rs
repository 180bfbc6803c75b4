//! Keeps an untrusted folder's settings, hooks and MCP servers off, while its instructions still reach the model.

use std::{ffi::OsString, fs, io::Read, path::Path};

use super::profile::Profile;
use crate::dialects::{Options, Site, Trust};

const INSTRUCTION_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const LONGEST_INSTRUCTIONS: u64 = 256 << 10;

/// What Claude will load.
pub(super) struct Sources {
    pub(super) project_trusted: bool,
    pub(super) user_settings: bool,
    /// The caller's arguments, with a `--setting-sources` that keeps to the above.
    pub(super) args: Vec<OsString>,
    /// For the system prompt, since Claude drops an untrusted folder's instruction files with its settings.
    pub(super) instructions: String,
}

pub(super) fn sources(options: &Options, site: &Site<'_>, profile: &Profile) -> Sources {
    let cwd = site.cwd;
    let is_trusted = match options.trust {
        Trust::Yes => true,
        Trust::AsSaved => profile.trusts_any(up_to_repository_root(cwd)),
        Trust::No => false,
    };
    let (asked, mut args) = take_setting_sources(&options.extra_args);
    let wants = |source: &str| asked.as_ref().is_none_or(|list| list.split(',').any(|listed| listed.trim() == source));
    let loaded: Vec<_> = ["user", "project", "local"]
        .into_iter()
        .filter(|source| wants(source) && if *source == "user" { site.credential.is_none() } else { is_trusted })
        .collect();
    if loaded.len() < 3 {
        args.insert(0, format!("--setting-sources={}", loaded.join(",")).into());
    }
    Sources {
        project_trusted: loaded.iter().any(|source| *source != "user"),
        user_settings: loaded.contains(&"user"),
        instructions: if !is_trusted && wants("project") { instructions(cwd) } else { String::new() },
        args,
    }
}

fn take_setting_sources(args: &[OsString]) -> (Option<String>, Vec<OsString>) {
    let (mut asked, mut kept, mut args) = (None, Vec::new(), args.iter());
    while let Some(arg) = args.next() {
        match arg.to_string_lossy().as_ref() {
            "--" => kept.extend([arg].into_iter().chain(&mut args).cloned()),
            "--setting-sources" => asked = args.next().map(|list| list.to_string_lossy().into_owned()),
            other => match other.strip_prefix("--setting-sources=") {
                Some(list) => asked = Some(list.to_owned()),
                None => kept.push(arg.clone()),
            },
        }
    }
    (asked, kept)
}

fn repository_root(cwd: &Path) -> Option<&Path> {
    cwd.ancestors().find(|folder| folder.join(".git").exists())
}

/// Trust in a folder covers what is below it, but not a repository that was cloned there.
fn up_to_repository_root(cwd: &Path) -> impl Iterator<Item = &Path> {
    let root = repository_root(cwd);
    cwd.ancestors().take_while(move |folder| root.is_none_or(|root| folder.starts_with(root)))
}

/// Plain text only: `@imports` are not followed, nor is a link that leaves the repository or enters `.git`.
fn instructions(cwd: &Path) -> String {
    let root = repository_root(cwd).unwrap_or(cwd);
    let mut folders: Vec<_> = cwd.ancestors().take_while(|folder| folder.starts_with(root)).collect();
    folders.reverse();
    let read = |file: &Path| {
        let real = file
            .canonicalize()
            .ok()
            .filter(|real| real.starts_with(root) && !real.starts_with(root.join(".git")) && real.is_file())?;
        let mut text = Vec::new();
        fs::File::open(real).ok()?.take(LONGEST_INSTRUCTIONS).read_to_end(&mut text).ok()?;
        Some(format!("\n\nThe project's instructions, from {}:\n\n{}", file.display(), String::from_utf8_lossy(&text)))
    };
    folders
        .into_iter()
        .flat_map(|folder| INSTRUCTION_FILES.map(|name| folder.join(name)))
        .filter_map(|file| read(&file))
        .collect()
}
