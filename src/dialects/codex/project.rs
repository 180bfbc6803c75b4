//! The working directory as Codex sees it: whether it is trusted, and what stands in for its files if it is not.

use std::path::Path;

use serde_json::{Value, json};

use super::{launch::config_override, layers::Layers, profile::Profile, subagent_hook, untrusted::ProjectSettings};
use crate::{
    dialects::{
        ConversationLock, History, Launch, Options, Site, Trust,
        folder::{Folder, GIT_OVERRIDES, LeftOut, disable_git_programs},
    },
    messages::{ErrorCode, Fault},
};

/// In each folder, the first that exists is read. The user's settings can name more.
const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];
/// Codex's own default limit, over all the files.
const INSTRUCTION_BYTES: usize = 32 << 10;

pub(super) struct Project {
    pub(super) cwd: String,
    pub(super) is_trusted: bool,
    pub(super) layers: Layers,
    /// A `projects` table that overrides whatever is saved. Where the level is stated, Codex saves none.
    pub(super) trust_override: Option<Value>,
    /// The instructions that Codex skips in a folder that is not trusted.
    pub(super) instructions: Option<String>,
    /// Whether a hook gives those to subagents. It is among the caller's hooks in the layers.
    pub(super) has_subagent_hook: bool,
}

pub(super) fn unnameable(folder: &Path) -> Fault {
    Fault::new(ErrorCode::BadOptions, format!("Codex cannot work in {}: it is not UTF-8", folder.display()))
}

impl Project {
    /// Decides on trust. For a folder that has none, it adds to the launch what keeps the folder's restrictions.
    pub(super) fn open(
        options: &Options,
        site: &Site<'_>,
        profile: &Profile,
        launch: &mut Launch,
    ) -> Result<Self, Fault> {
        let cwd = site.cwd.to_str().ok_or_else(|| unnameable(site.cwd))?.to_owned();
        let folder = Folder::locate(site.cwd, &site.env);
        let id = match &options.history {
            History::Resume(id) if !options.fork => Some(id.clone()),
            _ => None,
        };
        launch.conversation_lock = Some(ConversationLock { profile: profile.directory.clone(), id });
        let mut layers = Layers::read(profile, &folder, options);
        let is_saved_as_trusted = layers.saved_trust.as_deref() == Some("trusted");
        if options.trust == Trust::Yes || (options.trust == Trust::AsSaved && is_saved_as_trusted) {
            // Saved trust is left as it is, since it may set a nested folder apart.
            let trust_override = (options.trust == Trust::Yes).then(|| trust_table(&folder, true));
            return Ok(Self {
                cwd,
                is_trusted: true,
                layers,
                trust_override,
                instructions: None,
                has_subagent_hook: false,
            });
        }

        let mut left_out = LeftOut::default();
        let settings = ProjectSettings::read(&folder, &profile.directory, is_saved_as_trusted, &mut left_out)?;
        for (key, value) in &settings.kept {
            launch.args(config_override(key, value));
        }
        layers.add_beneath_callers(&settings.kept);
        if settings.needs_codex_to_load {
            // Codex's own reader would follow a link out of the repository.
            launch.args(config_override("project_doc_max_bytes", &json!(0)));
        }
        let trust_override = Some(trust_table(&folder, settings.needs_codex_to_load));
        let setting =
            |name| layers.callers.get(name).or(settings.for_instructions.get(name)).unwrap_or(&layers.saved[name]);
        let files = instruction_files(&folder, setting, &mut left_out);
        let parts = Vec::from_iter(settings.developer_instructions().into_iter().chain(files));

        disable_git_programs(&folder, &mut launch.env, &mut left_out)?;
        if let Some(overrides) = launch.env.get(GIT_OVERRIDES).filter(|now| Some(*now) != site.env.get(GIT_OVERRIDES)) {
            // The user's settings may keep the variable from tools.
            let overrides = json!(overrides.to_string_lossy());
            launch.args(config_override(&format!("shell_environment_policy.set.{GIT_OVERRIDES}"), &overrides));
        }
        launch.findings.extend(left_out.notice());
        let instructions = (!parts.is_empty()).then(|| parts.join("\n\n"));
        let mut project =
            Self { cwd, is_trusted: false, layers, trust_override, instructions, has_subagent_hook: false };
        if subagent_hook::has_roles(&project.layers, profile) {
            project.instruct_subagents(launch, site);
        }
        Ok(project)
    }

    /// Makes sure that a hook gives the instructions, if there are any, to each subagent.
    pub(super) fn instruct_subagents(&mut self, launch: &mut Launch, site: &Site<'_>) {
        if let Some(instructions) = self.instructions.as_ref().filter(|_| !self.has_subagent_hook) {
            subagent_hook::declare(instructions, &mut self.layers, launch, site);
            self.has_subagent_hook = true;
        }
    }

    /// Whether subagents need that hook, and Codex will not run it.
    pub(super) fn leaves_subagents_uninstructed(&self) -> bool {
        self.has_subagent_hook && !self.layers.allow_hooks()
    }
}

fn trust_table(folder: &Folder, is_trusted: bool) -> Value {
    let level = json!({ "trust_level": if is_trusted { "trusted" } else { "untrusted" } });
    // The user's `project_root_markers` can put the root higher than we do, so distrust goes all the way up.
    let folders = folder.cwd.ancestors().filter(|above| !is_trusted || above.starts_with(&folder.root));
    folders.map(|folder| (folder.to_string_lossy(), level.clone())).collect()
}

/// The instruction files from the root down, found by the settings that Codex would go by.
fn instruction_files<'a>(
    folder: &Folder,
    setting: impl Fn(&'static str) -> &'a Value,
    left_out: &mut LeftOut,
) -> Vec<String> {
    let texts = |name| setting(name).as_array().into_iter().flatten().filter_map(Value::as_str);
    let names = Vec::from_iter(INSTRUCTION_FILES.into_iter().chain(texts("project_doc_fallback_filenames")));
    let mut room = setting("project_doc_max_bytes").as_u64().map_or(INSTRUCTION_BYTES, |bytes| bytes as usize);
    let mut folder = folder.clone();
    if !folder.is_in_repository {
        let is_marked =
            |above: &&Path| texts("project_root_markers").any(|marker| marker != ".git" && above.join(marker).exists());
        folder.root = folder.cwd.ancestors().find(is_marked).unwrap_or(&folder.cwd).to_owned();
    }
    let mut sections = Vec::new();
    for directory in folder.down_from_root() {
        let mut files = names.iter().filter_map(|name| folder.read(&directory.join(name), left_out));
        let Some(file) = files.find(|file| !file.text.trim().is_empty()) else {
            continue;
        };
        let text = &file.text[..file.text.floor_char_boundary(room)];
        if !text.is_empty() {
            room -= text.len();
            let directory = directory.display();
            sections
                .push(format!("# AGENTS.md instructions for {directory}\n\n<INSTRUCTIONS>\n{text}\n</INSTRUCTIONS>"));
        }
    }
    sections
}
