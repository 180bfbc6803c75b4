//! What still holds of the `.codex` folders of a project that is not trusted.
//!
//! The bare CLI obeys them only if the user has saved the project as trusted. In that case their restrictions and plain
//! preferences hold here too, and in any case a notice names the rest.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex_lite::{Captures, Regex};
use serde_json::{Map, Value};

use crate::{
    dialects::folder::{Folder, HOW_TO_TRUST, LeftOut, read_text},
    messages::{ErrorCode, Fault},
};

/// Whether a value of a setting is kept.
type Check = fn(&Value) -> bool;

/// The settings that are kept, by their dotted names. `*` stands for one plain name.
const KEPT: &[(&str, Check)] = &[
    ("allow_login_shell", is_off),
    ("approval_policy", |policy| policy == "never"),
    ("default_permissions", |name| name.is_string() && name != ":danger-full-access"),
    ("permissions.*", Value::is_object),
    ("sandbox_mode", |mode| mode == "read-only"),
    ("sandbox_workspace_write.exclude_slash_tmp", is_on),
    ("sandbox_workspace_write.exclude_tmpdir_env_var", is_on),
    ("sandbox_workspace_write.network_access", is_off),
    ("shell_environment_policy.exclude", Value::is_array),
    ("shell_environment_policy.ignore_default_excludes", is_off),
    ("shell_environment_policy.include_only", Value::is_array),
    ("shell_environment_policy.inherit", |inherit| inherit == "none" || inherit == "core"),
    ("web_search", |mode| mode == "disabled"),
    ("features.apps", is_off),
    ("features.memories", is_off),
    ("features.multi_agent", is_off),
    ("features.plugins", is_off),
    ("features.shell_tool", is_off),
    ("tools.view_image", is_off),
    ("model", Value::is_string),
    ("model_reasoning_effort", Value::is_string),
    ("model_reasoning_summary", Value::is_string),
    ("model_verbosity", Value::is_string),
];
/// We act on these ourselves.
const FOR_INSTRUCTIONS: [&str; 3] =
    ["developer_instructions", "project_doc_fallback_filenames", "project_doc_max_bytes"];
/// What may be said of one of the user's own MCP servers.
const SERVER_RESTRICTIONS: [&str; 3] = ["disabled_tools", "enabled", "enabled_tools"];

#[derive(Default)]
pub(super) struct ProjectSettings {
    /// Overrides for the command line, by their dotted names.
    pub(super) kept: Map<String, Value>,
    pub(super) for_instructions: Map<String, Value>,
    /// Codex takes rules about commands from no other place than the folder. This is set when it has such rules,
    /// and holds nothing that would be left out.
    pub(super) needs_codex_to_load: bool,
}

impl ProjectSettings {
    pub(super) fn read(
        folder: &Folder,
        profile: &Path,
        would_be_obeyed: bool,
        left_out: &mut LeftOut,
    ) -> Result<Self, Fault> {
        let mut settings = Self::default();
        let mut restricting_rules = None;
        let directories = folder.down_from_root().into_iter().map(|folder| folder.join(".codex"));
        for directory in directories.filter(|directory| directory != profile) {
            let config = directory.join("config.toml");
            if would_be_obeyed {
                settings.take(&config, folder, left_out);
            }
            let whole_files = [directory.join("hooks.json"), directory.join("agents")].into_iter();
            for file in whole_files.chain((!would_be_obeyed).then_some(config)).filter(|file| file.exists()) {
                left_out.add(folder.name(&file));
            }
            for file in rule_files(&directory) {
                let rules = read_text(&file).unwrap_or_default();
                if !would_be_obeyed || !only_restricts(&rules) {
                    left_out.add(folder.name(&file));
                }
                if would_be_obeyed && (rules.contains("forbidden") || rules.contains("prompt")) {
                    restricting_rules = Some(file);
                }
            }
        }
        if let Some(file) = restricting_rules {
            if !left_out.is_empty() {
                let message = format!(
                    "{} restricts commands, and Codex obeys it only together with the folder's other settings, which \
                     loosen or run code; you have trusted this folder in Codex, so trust it here too, with {HOW_TO_TRUST}",
                    file.display()
                );
                return Err(Fault::new(ErrorCode::BadOptions, message));
            }
            settings.needs_codex_to_load = true;
        }
        Ok(settings)
    }

    pub(super) fn developer_instructions(&self) -> Option<String> {
        self.for_instructions.get("developer_instructions")?.as_str().map(str::to_owned)
    }

    /// A nearer folder's file comes later, and wins.
    fn take(&mut self, file: &Path, folder: &Folder, left_out: &mut LeftOut) {
        if !file.exists() {
            return;
        }
        let Some(table) = read_text(file).and_then(|text| toml::from_str(&text).ok()) else {
            return left_out.add(format!("{}, which is not valid TOML", folder.name(file)));
        };
        let mut names = Vec::new();
        self.sort(table, "", &mut names);
        if !names.is_empty() {
            left_out.add(format!("{} in {}", names.join(", "), folder.name(file)));
        }
    }

    fn sort(&mut self, table: Map<String, Value>, parent: &str, left_out: &mut Vec<String>) {
        for (field, value) in table {
            let name = format!("{parent}{field}");
            let is_plain = field.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            let is_kept = |(known, check): &(&str, Check)| {
                (*known == name || known.strip_suffix('*') == Some(parent)) && check(&value)
            };
            let holds_kept = |(known, _): &(&str, Check)| known.starts_with(&format!("{name}."));
            match value {
                _ if !is_plain => left_out.push(name),
                _ if FOR_INSTRUCTIONS.contains(&name.as_str()) => _ = self.for_instructions.insert(name, value),
                _ if KEPT.iter().any(is_kept) => _ = self.kept.insert(name, value),
                _ if parent == "mcp_servers." && restricts_server(&value) => _ = self.kept.insert(name, value),
                Value::Object(table) if name == "mcp_servers" || KEPT.iter().any(holds_kept) => {
                    self.sort(table, &format!("{name}."), left_out);
                }
                _ => left_out.push(name),
            }
        }
    }
}

fn is_on(value: &Value) -> bool {
    value == true
}

fn is_off(value: &Value) -> bool {
    value == false
}

fn restricts_server(server: &Value) -> bool {
    let is_restriction = |field: &String| SERVER_RESTRICTIONS.contains(&field.as_str());
    server["enabled"] != true && server.as_object().is_some_and(|fields| fields.keys().all(is_restriction))
}

fn rule_files(directory: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(directory.join("rules")).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "rules")).collect()
}

/// A rule file is a program. It is harmless if it is only literal rules, each of which forbids or asks.
fn only_restricts(rules: &str) -> bool {
    static TOKEN: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\s+"#).ok());
    static SHAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let field = r"(?:pattern|justification|match|not_match)=[SR\[\],]+";
        Regex::new(&format!(r"^(?:prefix_rule\((?:{field})*decision=R(?:,(?:{field})*)?\))*$")).ok()
    });
    // A restricting word becomes `R`, any other text `S`, and comments and spaces go.
    let simplify = |token: &Captures<'_>| match &token[0] {
        r#""forbidden""# | r#""prompt""# | "'forbidden'" | "'prompt'" => "R",
        text if text.starts_with(['"', '\'']) => "S",
        _ => "",
    };
    let has_long_text = rules.contains(r#"""""#) || rules.contains("'''");
    let regexes = TOKEN.as_ref().zip(SHAPE.as_ref());
    !has_long_text && regexes.is_some_and(|(token, shape)| shape.is_match(&token.replace_all(rules, simplify)))
}
