//! Whether a folder is trusted, and so which sources of settings Claude may load.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    profile::Profile,
    settings::{local_files, project_file},
};
use crate::dialects::{Options, Site, Trust, folder::Folder};

const ALL_SOURCES: [&str; 3] = ["user", "project", "local"];

/// What Claude will load.
pub(super) struct Sources {
    pub(super) folder: Folder,
    pub(super) is_trusted: bool,
    /// The caller's own `--setting-sources`.
    asked: Option<String>,
    loaded: Vec<&'static str>,
    /// The caller's arguments, with a `--setting-sources` that keeps to the above.
    pub(super) args: Vec<OsString>,
}

impl Sources {
    pub(super) fn new(options: &Options, site: &Site<'_>, profile: &Profile) -> Self {
        let folder = Folder::locate(site.cwd, &site.env);
        let is_trusted = match options.trust {
            Trust::Yes => true,
            Trust::AsSaved => is_saved_as_trusted(&folder, profile),
            Trust::No => false,
        };
        let (asked, args) = take_setting_sources(&options.extra_args);
        let mut sources = Self { folder, is_trusted, asked, loaded: Vec::new(), args };
        let may_load = |source: &str| if source == "user" { site.credential.is_none() } else { is_trusted };
        sources.loaded = ALL_SOURCES.into_iter().filter(|source| sources.wants(source) && may_load(source)).collect();
        if sources.loaded != ALL_SOURCES {
            sources.args.insert(0, format!("--setting-sources={}", sources.loaded.join(",")).into());
        }
        sources
    }

    /// Whether the bare CLI would load this source, given the caller's arguments.
    pub(super) fn wants(&self, source: &str) -> bool {
        let is_listed = |list: &String| list.split(',').any(|listed| listed.trim() == source);
        self.asked.as_ref().is_none_or(is_listed)
    }

    pub(super) fn project_trusted(&self) -> bool {
        self.loaded.iter().any(|source| *source != "user")
    }

    /// The settings files that Claude will read, the strongest first.
    pub(super) fn files(&self, profile: &Profile) -> Vec<PathBuf> {
        let mut files = if self.loaded.contains(&"local") { local_files(&self.folder) } else { Vec::new() };
        files.extend(self.loaded.contains(&"project").then(|| project_file(&self.folder)));
        files.extend(self.loaded.contains(&"user").then(|| profile.user_settings()));
        files
    }

    pub(super) fn has_flag(&self, flag: &str) -> bool {
        self.args.iter().take_while(|arg| *arg != "--").any(|arg| arg == flag)
    }

    /// The rules with a pattern that the caller's own `--disallowedTools` holds.
    pub(super) fn denied_by_flags(&self) -> Vec<String> {
        let mut rules = Vec::new();
        let mut is_in_list = false;
        for arg in self.args.iter().filter_map(|arg| arg.to_str()) {
            if arg.starts_with('-') {
                is_in_list = arg.starts_with("--disallowed");
            }
            for rule in arg.split_inclusive(')').filter(|_| is_in_list) {
                let tool = rule.split('(').next().unwrap_or_default();
                rules.push(rule[tool.rfind([' ', ',', '=']).map_or(0, |gap| gap + 1)..].to_owned());
            }
        }
        rules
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

/// Trust in a folder covers what is below it and its linked worktrees, but not a repository that was cloned there.
fn is_saved_as_trusted(folder: &Folder, profile: &Profile) -> bool {
    let main_checkout = folder.main_checkout();
    let covers = |above: &&Path| !folder.is_in_repository || above.starts_with(&folder.root);
    profile.trusts_any(folder.cwd.ancestors().take_while(covers).chain(main_checkout.as_deref()))
}
