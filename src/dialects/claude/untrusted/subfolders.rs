//! A subfolder's instructions, which Claude is given once it has touched a file there, as it would read them itself.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    HOOK_CONTEXT_BYTES,
    instructions::{Reader, Scope, Section},
};
use crate::dialects::folder::LeftOut;

/// The tools that name a file in their input.
pub(in crate::dialects::claude) const FILE_TOOLS: &str = "Read|Write|Edit|NotebookEdit";
/// The commands that Claude takes for reading a file.
pub(super) const READING_COMMANDS: [&str; 4] = ["cat", "head", "tail", "sed"];

/// What is read of the input of a hook that runs after a tool.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(in crate::dialects::claude) struct Touch {
    pub(super) hook_event_name: String,
    session_id: String,
    agent_id: String,
    cwd: PathBuf,
    tool_input: ToolInput,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ToolInput {
    #[serde(alias = "notebook_path")]
    file_path: Option<String>,
    command: String,
}

/// What a touch has brought to light.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(in crate::dialects::claude) struct Found {
    /// The text for the model. It is empty if there are no new instructions.
    pub(in crate::dialects::claude) context: String,
    /// The text of the notice that names what was left out.
    pub(in crate::dialects::claude) left_out: Option<String>,
}

impl Touch {
    /// The paths that may be files which the tool has touched.
    fn paths(&self) -> Vec<PathBuf> {
        let mut words = Vec::from_iter(shlex::Shlex::new(&self.tool_input.command));
        let is_reader = |word: &str| READING_COMMANDS.contains(&word);
        if !words.iter().flat_map(|word| word.split([';', '&', '|', '('])).any(is_reader) {
            words.clear();
        }
        words.extend(self.tool_input.file_path.clone());
        words.iter().map(|word| self.cwd.join(word.trim_end_matches(';'))).collect()
    }

    /// Names the fact that this conversation or subagent has been told of a folder.
    fn mark(&self, folder: &Path) -> String {
        format!("{} {} {}", self.session_id, self.agent_id, folder.display())
    }

    /// Whether a look at the files could find anything. `is_told` says whether a mark has been made.
    pub(in crate::dialects::claude) fn may_be_news(&self, scope: &Scope, is_told: impl Fn(&str) -> bool) -> bool {
        let is_known = |folder: &Path| folder == scope.folder.cwd || is_told(&self.mark(folder));
        self.paths().iter().any(|path| !path.parent().is_some_and(is_known))
    }

    /// Reads the instructions of the touched subfolders. `tell` makes a mark, and says whether it is new.
    pub(in crate::dialects::claude) fn find(&self, scope: &Scope, tell: impl Fn(String) -> bool) -> Found {
        let files = self.paths().into_iter().filter_map(|path| path.canonicalize().ok());
        let files = Vec::from_iter(files.filter(|file| file.is_file() && scope.folder.contains(file)));

        let is_subfolder = |folder: &&Path| folder.starts_with(&scope.folder.cwd) && *folder != scope.folder.cwd;
        let mut folders = Vec::from_iter(files.iter().flat_map(|file| file.ancestors().skip(1).filter(is_subfolder)));
        folders.sort();
        folders.retain(|folder| tell(self.mark(folder)));

        let mut left_out = LeftOut::default();
        let sections = Reader::new(scope, &mut left_out).in_folders(&folders);
        let context = fit_into_hook(&sections, scope, &mut left_out).trim_start().to_owned();
        Found { context, left_out: left_out.text() }
    }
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
