//! A session in a folder that is not trusted.
//!
//! Claude is told to load nothing of the folder's, which is safe whatever the folder holds or comes to hold. This
//! module gives back what runs no code, loosens nothing and redirects nothing, and names the rest.

mod instructions;
mod restrictions;
mod sandbox_prompts;
mod subfolder_hook;
mod subfolders;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use self::instructions::Reader;
pub(super) use self::{
    instructions::Scope,
    subfolders::{FILE_TOOLS, Found, Touch},
};
use super::{
    launch::CommonLaunch,
    profile::read_json,
    settings::{add_weaker, anchor_paths, copy_rules_for_worktrees, local_files, project_file},
    trust::Sources,
};
use crate::dialects::{
    Options, Site,
    folder::{Folder, LeftOut, read_text},
};

/// Of a hook's longer text, Claude shows the model only the beginning and the name of a file.
const HOOK_CONTEXT_BYTES: usize = 9_500;
const MOST_HOOKS: usize = 32;
/// Each can run a command or grant a tool, or can be made to after we have looked.
const EXTENSIONS: [&str; 6] =
    [".mcp.json", ".claude/agents", ".claude/commands", ".claude/output-styles", ".claude/skills", ".claude/workflows"];

/// The part of the folder's settings that still holds.
pub(super) fn kept_settings(sources: &Sources, user_file: &Path, left_out: &mut LeftOut) -> Map<String, Value> {
    let folder = &sources.folder;
    let mut files = if sources.wants("local") { local_files(folder) } else { Vec::new() };
    files.extend(sources.wants("project").then(|| project_file(folder)));
    let mut all = Map::new();
    // In the home folder, the project's file is the user's own.
    for file in files.iter().filter(|file| file.exists() && *file != user_file) {
        let Value::Object(settings) = read_json(file) else {
            if read_text(file).is_none_or(|text| !text.trim().is_empty()) {
                left_out.add(format!("{}, which is no JSON object", folder.name(file)));
            }
            continue;
        };
        let names = restrictions::sort(settings.clone()).left_out;
        if !names.is_empty() {
            left_out.add(format!("{} in {}", names.join(", "), folder.name(file)));
        }
        add_weaker(&mut all, settings);
    }
    sandbox_prompts::turn_into_denials(&mut all);
    let mut kept = restrictions::sort(all).kept;
    copy_rules_for_worktrees(&mut kept, folder);
    anchor_paths(&mut kept, &folder.cwd);
    kept
}

impl CommonLaunch {
    /// Gives the project's instructions, and arranges for its subagents and subfolders to have theirs.
    pub(super) fn project_instructions(&mut self, options: &Options, site: &Site<'_>) -> String {
        let is_off = self.what_drops_customisations().is_some() || self.is_on("CLAUDE_CODE_DISABLE_CLAUDE_MDS");
        if self.sources.is_trusted || !self.sources.wants("project") || is_off {
            return String::new();
        }
        let mut deny_rules = self.layers.list("/permissions/deny");
        deny_rules.extend(options.denied_tools.iter().cloned().chain(self.sources.denied_by_flags()));
        let scope = Scope {
            folder: self.sources.folder.clone(),
            home: self.profile.home.clone(),
            looks_above: site.credential.is_none(),
            excluded: self.layers.list("/claudeMdExcludes"),
            deny_rules,
        };
        name_extensions(&scope.folder, &scope.home, &mut self.left_out);
        let text = Reader::new(&scope, &mut self.left_out).at_start();
        match self.layers.what_disables_hooks() {
            None => {
                self.subfolder_scope = Some(scope);
                self.instruct_subagents(&text, site);
            }
            Some(cause) => self.left_out.add(format!("instructions for subagents and subfolders, as {cause} says")),
        }
        text
    }

    /// A subagent does not get the system prompt. Hooks give it the text, in as many parts as their limit demands.
    fn instruct_subagents(&mut self, mut text: &str, site: &Site<'_>) {
        let mut hooks = Vec::new();
        while !text.is_empty() && hooks.len() < MOST_HOOKS {
            let (part, rest) = text.split_at(text.floor_char_boundary(HOOK_CONTEXT_BYTES));
            let output =
                json!({ "hookSpecificOutput": { "hookEventName": "SubagentStart", "additionalContext": part } });
            let file = self.launch.file(site.scratch, &format!("instructions-{}", hooks.len()), output.to_string());
            let command = shlex::try_join(["cat", &file.to_string_lossy()]).unwrap_or_default();
            hooks.push(json!({ "type": "command", "command": command }));
            text = rest;
        }
        if !text.is_empty() {
            self.left_out
                .add(format!("a subagent's instructions past the first {} bytes", MOST_HOOKS * HOOK_CONTEXT_BYTES));
        }
        if !hooks.is_empty() {
            let settings = Map::from_iter([("hooks".to_owned(), json!({ "SubagentStart": [{ "hooks": hooks }] }))]);
            add_weaker(&mut self.settings, settings);
        }
    }

    /// The servers that the user has added for this folder are in the profile, yet Claude drops them with the folder's.
    pub(super) fn restore_users_mcp_servers(&mut self, site: &Site<'_>) {
        let is_wanted = self.sources.wants("local")
            && site.credential.is_none()
            && !self.sources.has_flag("--strict-mcp-config")
            && self.what_drops_customisations().is_none();
        if self.sources.is_trusted || !is_wanted {
            return;
        }
        let folder = &self.sources.folder;
        let servers = self.profile.mcp_servers_for(&folder.main_checkout().unwrap_or_else(|| folder.root.clone()));
        if servers.is_empty() {
            return;
        }
        if self.layers.forbid_mcp_config() {
            return self.left_out.add("your MCP servers for this folder".to_owned());
        }
        let file = self.launch.file(site.scratch, "users-mcp-servers", json!({ "mcpServers": servers }).to_string());
        self.launch.args([format!("--mcp-config={}", file.display())]);
    }
}

fn name_extensions(folder: &Folder, home: &Path, left_out: &mut LeftOut) {
    let users = home.join(".claude");
    let paths = folder.down_from_root().into_iter().flat_map(|folder| EXTENSIONS.map(|name| folder.join(name)));
    for path in paths.filter(|path: &PathBuf| path.exists() && !path.starts_with(&users)) {
        left_out.add(folder.name(&path));
    }
}
