//! The working directory as Codex sees it: whether it is trusted, and its instruction files.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    dialects::Trust,
    messages::{ErrorCode, Fault},
};

/// In each folder, the first that exists is read.
const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];
/// Codex's own default limit, over all the files.
const INSTRUCTION_BYTES: u64 = 32 << 10;

pub(super) struct Project {
    pub(super) cwd: String,
    /// The root of the repository, or the working directory if it is in none.
    root: PathBuf,
    /// The main checkout of a linked worktree, which shares its saved trust.
    main_checkout: Option<PathBuf>,
}

/// An entry of the `projects` table in the user's settings.
#[derive(Deserialize)]
pub(super) struct SavedTrust {
    trust_level: Option<String>,
}

pub(super) fn unnameable(folder: &Path) -> Fault {
    Fault::new(ErrorCode::BadOptions, format!("Codex cannot work in {}: it is not UTF-8", folder.display()))
}

impl Project {
    pub(super) fn locate(cwd: &Path) -> Result<Self, Fault> {
        let root = cwd.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(cwd);
        let cwd = cwd.to_str().ok_or_else(|| unnameable(cwd))?.to_owned();
        Ok(Self { cwd, root: root.to_owned(), main_checkout: main_checkout(root) })
    }

    pub(super) fn is_trusted(&self, trust: Trust, saved: Option<&HashMap<PathBuf, SavedTrust>>) -> bool {
        match trust {
            Trust::No => false,
            Trust::AsSaved => saved.is_some_and(|saved| self.is_trusted_in(saved)),
            Trust::Yes => true,
        }
    }

    /// Saved trust is left as it is, since it may set a nested folder apart.
    pub(super) fn trust_override(&self, trust: Trust, trusted: bool) -> Option<Value> {
        (!(trusted && trust == Trust::AsSaved)).then(|| self.trust_table(trusted))
    }

    /// The most specific entry decides.
    fn is_trusted_in(&self, saved: &HashMap<PathBuf, SavedTrust>) -> bool {
        let mut folders = [Path::new(&self.cwd), &self.root].into_iter().chain(self.main_checkout.as_deref());
        folders.find_map(|folder| saved.get(folder)?.trust_level.as_deref()) == Some("trusted")
    }

    /// A `projects` table that overrides whatever is saved. Where the level is stated, Codex saves none.
    pub(super) fn trust_table(&self, trusted: bool) -> Value {
        let level = json!({ "trust_level": if trusted { "trusted" } else { "untrusted" } });
        // The user's `project_root_markers` can put the root higher than we do, so distrust goes all the way up.
        let folders = Path::new(&self.cwd).ancestors().filter(|folder| !trusted || folder.starts_with(&self.root));
        folders.map(|folder| (folder.to_string_lossy(), level.clone())).collect()
    }

    /// The instruction files from the root down. Codex skips them in an untrusted folder.
    pub(super) fn instructions(&self) -> Option<String> {
        let folders = Vec::from_iter(Path::new(&self.cwd).ancestors().filter(|folder| folder.starts_with(&self.root)));
        let (mut sections, mut room) = (Vec::new(), INSTRUCTION_BYTES);
        for folder in folders.into_iter().rev() {
            let text = INSTRUCTION_FILES.iter().find_map(|name| self.read_inside(&folder.join(name), room));
            if let Some(text) = text {
                room = room.saturating_sub(text.len() as u64);
                let folder = folder.display();
                sections
                    .push(format!("# AGENTS.md instructions for {folder}\n\n<INSTRUCTIONS>\n{text}\n</INSTRUCTIONS>"));
            }
        }
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }

    /// A link may lead to another of the repository's files, but not out of it or into `.git`, which can hold a token.
    fn read_inside(&self, file: &Path, limit: u64) -> Option<String> {
        let file = file.canonicalize().ok().filter(|file| file.is_file())?;
        if file.strip_prefix(&self.root).ok()?.iter().any(|part| part == ".git") {
            return None;
        }
        let mut bytes = Vec::new();
        File::open(file).ok()?.take(limit).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|text| !text.trim().is_empty())
    }
}

/// Any folder can claim to be a worktree, so the main checkout must name it too.
fn main_checkout(root: &Path) -> Option<PathBuf> {
    let follow = |file: &Path, prefix: &str| {
        let text = file.is_file().then(|| fs::read_to_string(file).ok())??;
        file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let link = root.join(".git");
    let entry = follow(&link, "gitdir:").filter(|entry| follow(&entry.join("gitdir"), "").as_ref() == Some(&link))?;
    Some(entry.parent().filter(|list| list.ends_with(".git/worktrees"))?.parent()?.parent()?.to_owned())
}
