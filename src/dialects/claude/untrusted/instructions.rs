//! An untrusted folder's instruction files, as Claude would have found them.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};
use serde::{Deserialize, Serialize};

use crate::dialects::folder::{Folder, LeftOut};

const CLAUDE_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
/// Claude reads these where a project has none of its own.
const AGENTS_FILES: [&str; 2] = ["AGENTS.md", ".claude/AGENTS.md"];
const MOST_IMPORT_HOPS: u8 = 4;
/// More than any model can take. It bounds what a folder can make us hold.
const MOST_BYTES: usize = 8 << 20;
/// Claude imports no keys.
const KEY_EXTENSIONS: [&str; 3] = ["pem", "key", "crt"];

/// What decides which files are read. The TUI's hook for subfolders gets it in a file.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::dialects::claude) struct Scope {
    pub(super) folder: Folder,
    pub(super) home: PathBuf,
    /// Whether files above the repository count. They are the user's own, so an isolated agent gets none.
    pub(super) looks_above: bool,
    /// The patterns of `claudeMdExcludes`.
    pub(super) excluded: Vec<String>,
    /// The permission rules that deny. One on `Read` stops an import too.
    pub(super) deny_rules: Vec<String>,
}

impl Scope {
    /// The folders whose files Claude reads as it starts, from the top down.
    fn first_folders(&self) -> Vec<&Path> {
        let mut folders = if self.looks_above { self.folder.cwd.ancestors().collect() } else { Vec::new() };
        folders.retain(|folder| !folder.starts_with(&self.folder.root));
        folders.reverse();
        folders.extend(self.folder.down_from_root());
        folders
    }

    /// The files of this name in a folder. What is in `~/.claude` is the user's, and Claude reads that itself.
    fn files(&self, folder: &Path, names: &[&str]) -> Vec<PathBuf> {
        let users = self.home.join(".claude");
        names.iter().map(|name| folder.join(name)).filter(|file| file.exists() && !file.starts_with(&users)).collect()
    }

    fn is_excluded(&self, file: &Path) -> bool {
        self.excluded.iter().any(|pattern| matches(pattern, file))
    }

    /// It errs on the side of denying: it makes no exception for `!`, and finds a relative pattern at any depth of
    /// the repository.
    fn is_denied(&self, file: &Path) -> bool {
        let home = self.home.canonicalize().unwrap_or_else(|_| self.home.clone());
        let mut paths = self.deny_rules.iter().filter_map(|rule| rule.strip_prefix("Read(")?.strip_suffix(')'));
        paths.any(|path| {
            let path = path.trim_end_matches('/');
            let (base, pattern) = match (path.strip_prefix("//"), path.strip_prefix("~/")) {
                (Some(absolute), _) => (Path::new("/"), absolute.to_owned()),
                (_, Some(in_home)) => (&*home, in_home.to_owned()),
                _ => (&*self.folder.root, format!("**/{}", path.trim_start_matches("./").trim_start_matches('/'))),
            };
            file.strip_prefix(base).is_ok_and(|rest| rest.ancestors().any(|part| matches(&pattern, part)))
        })
    }
}

fn matches(pattern: &str, path: &Path) -> bool {
    fast_glob::glob_match(pattern, path.as_os_str().as_encoded_bytes())
}

/// One instruction file, as the model is given it.
pub(super) struct Section {
    pub(super) file: PathBuf,
    pub(super) text: String,
}

/// Gathers instruction files, each file once.
pub(super) struct Reader<'a> {
    scope: &'a Scope,
    left_out: &'a mut LeftOut,
    seen: HashSet<PathBuf>,
    sections: Vec<Section>,
    bytes: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(scope: &'a Scope, left_out: &'a mut LeftOut) -> Self {
        Self { scope, left_out, seen: HashSet::new(), sections: Vec::new(), bytes: 0 }
    }

    /// What Claude would read as it starts.
    pub(super) fn at_start(self) -> String {
        let folders = self.scope.first_folders();
        self.in_folders(&folders).into_iter().map(|section| section.text).collect()
    }

    pub(super) fn in_folders(mut self, folders: &[&Path]) -> Vec<Section> {
        let scope = self.scope;
        let has_claude_files = |folder: &&Path| !scope.files(folder, &CLAUDE_FILES).is_empty();
        let reads_agents_files = !scope.first_folders().iter().any(has_claude_files);
        for folder in folders {
            let names: &[_] =
                if reads_agents_files && !has_claude_files(folder) { &AGENTS_FILES } else { &CLAUDE_FILES };
            for file in scope.files(folder, names) {
                self.add(&file, &self.bounds_of(folder), 0);
            }
            for rules in scope.files(folder, &[".claude/rules"]) {
                self.add_rules(&rules, &self.bounds_of(folder));
            }
        }
        self.sections
    }

    /// A file above the repository must be in the folder that it was found in.
    fn bounds_of(&self, folder: &Path) -> Folder {
        let root = &self.scope.folder.root;
        Folder { root: if folder.starts_with(root) { root } else { folder }.to_owned(), ..self.scope.folder.clone() }
    }

    /// A rule for some paths only is given from the start too. Its own header tells the model where it applies.
    fn add_rules(&mut self, directory: &Path, bounds: &Folder) {
        let Ok(real_path) = directory.canonicalize() else {
            return;
        };
        if !bounds.contains(&real_path) {
            return self.left_out.add(format!("{}, which leads out of the repository", bounds.name(directory)));
        }
        if !self.seen.insert(real_path) {
            return;
        }
        let mut entries = Vec::from_iter(fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path()));
        entries.sort();
        for entry in entries {
            if entry.is_dir() {
                self.add_rules(&entry, bounds);
            } else if entry.extension().is_some_and(|extension| extension == "md") {
                self.add(&entry, bounds, 0);
            }
        }
    }

    fn add(&mut self, file: &Path, bounds: &Folder, hops: u8) {
        if self.scope.is_excluded(file) {
            return;
        }
        if self.bytes > MOST_BYTES {
            return self.left_out.add(format!("instruction files past the first {} MiB", MOST_BYTES >> 20));
        }
        let Some(found) = bounds.read(file, self.left_out) else {
            return;
        };
        let path = &found.real_path;
        let is_key = path.extension().is_some_and(|extension| KEY_EXTENSIONS.iter().any(|key| extension == *key));
        let is_elsewhere = hops > 0 || path != file;
        if is_elsewhere && (is_key || self.scope.is_excluded(path)) {
            return;
        }
        if is_elsewhere && self.scope.is_denied(path) {
            return self.left_out.add(format!("{}, which a `Read` rule denies", bounds.name(path)));
        }
        if found.text.contains('\0') || found.text.trim().is_empty() || !self.seen.insert(path.clone()) {
            return;
        }
        let text = format!("\n\nThe project's instructions, from {}:\n\n{}", file.display(), found.text);
        self.bytes += text.len();
        self.sections.push(Section { file: file.to_owned(), text });
        if hops < MOST_IMPORT_HOPS {
            let scope = self.scope;
            for import in imports(&found.text) {
                let target = import
                    .strip_prefix("~/")
                    .map_or_else(|| path.with_file_name("").join(&import), |rest| scope.home.join(rest));
                self.add(&target, &scope.folder, hops + 1);
            }
        }
    }
}

/// The paths that a text names as `@path`, outside code and comments.
fn imports(markdown: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut is_in_code = false;
    for event in TextMergeStream::new(Parser::new(markdown)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_code = true,
            Event::End(TagEnd::CodeBlock) => is_in_code = false,
            Event::Text(text) if !is_in_code => {
                // A backslash keeps a space in the path. No instruction file holds a NUL.
                let text = text.replace("\\ ", "\0");
                let words = text.split_whitespace().filter_map(|word| word.strip_prefix('@')?.split('#').next());
                paths.extend(words.map(|path| path.replace('\0', " ")));
            }
            _ => {}
        }
    }
    paths
}
