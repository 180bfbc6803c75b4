//! Claude's settings files, and what they come to when Claude has loaded them in its own order.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value, json};

use super::profile::{Profile, read_json};
use crate::dialects::folder::Folder;

const MANAGED_DIRECTORY: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
/// The tools whose rules hold a path.
const FILE_TOOLS: [&str; 7] = ["Read", "Edit", "Write", "MultiEdit", "NotebookEdit", "Glob", "Grep"];
/// The sandbox's lists of paths.
const SANDBOX_PATHS: [&str; 8] = [
    "/credentials/files",
    "/filesystem/allow",
    "/filesystem/allowRead",
    "/filesystem/allowWrite",
    "/filesystem/ask",
    "/filesystem/deny",
    "/filesystem/denyRead",
    "/filesystem/denyWrite",
];

/// One source of settings.
pub(super) struct Layer {
    /// The file or the flag, for a message.
    pub(super) name: String,
    pub(super) values: Value,
}

impl Layer {
    fn read(file: &Path) -> Self {
        Self { name: file.display().to_string(), values: read_json(file) }
    }
}

/// The settings that a session runs under.
pub(super) struct Layers {
    /// An organisation's policy, the strongest first.
    managed: Vec<Layer>,
    /// The caller's, the project's and the user's, the strongest first.
    others: Vec<Layer>,
}

impl Layers {
    pub(super) fn read(profile: &Profile, given: &Map<String, Value>, files: &[PathBuf]) -> Self {
        let given = Layer { name: "the `settings` option".to_owned(), values: Value::Object(given.clone()) };
        let managed = [profile.remote_policy()].into_iter().chain(policy_files(MANAGED_DIRECTORY.as_ref()));
        Self {
            managed: managed.map(|file| Layer::read(&file)).collect(),
            others: [given].into_iter().chain(files.iter().map(|file| Layer::read(file))).collect(),
        }
    }

    /// The value that holds at this JSON pointer, and the name of its source.
    pub(super) fn value(&self, pointer: &str) -> Option<(&Value, &str)> {
        strongest(self.managed.iter().chain(&self.others), pointer)
    }

    /// The entries of a list, which Claude joins from all sources.
    pub(super) fn entries(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        let layers = self.managed.iter().chain(&self.others);
        layers.filter_map(move |layer| layer.values.pointer(pointer)?.as_array()).flatten()
    }

    /// Those entries that are texts.
    pub(super) fn list(&self, pointer: &str) -> Vec<String> {
        self.entries(pointer).filter_map(Value::as_str).map(str::to_owned).collect()
    }

    pub(super) fn forbid_bypassing(&self) -> bool {
        self.value("/permissions/disableBypassPermissionsMode").is_some_and(|(value, _)| value == "disable")
    }

    /// The default mode, if it is stricter than ours.
    pub(super) fn strict_default_mode(&self) -> Option<&str> {
        self.value("/permissions/defaultMode")?.0.as_str().filter(|mode| matches!(*mode, "plan" | "dontAsk"))
    }

    /// The setting that keeps our hooks from running, and where it is.
    pub(super) fn what_disables_hooks(&self) -> Option<String> {
        // Claude takes a policy's switch as text too.
        let is_on = |(value, _): &(&Value, &str)| **value == true || **value == "true";
        let only_managed = strongest(self.managed.iter(), "/allowManagedHooksOnly").filter(is_on);
        let only_managed = only_managed.map(|(_, source)| format!("allowManagedHooksOnly in {source}"));
        let all = self.value("/disableAllHooks").filter(is_on);
        only_managed.or_else(|| all.map(|(_, source)| format!("disableAllHooks in {source}")))
    }

    /// Whether a policy makes Claude refuse `--mcp-config`.
    pub(super) fn forbid_mcp_config(&self) -> bool {
        strongest(self.managed.iter(), "/disableSideloadFlags").is_some_and(|(value, _)| value == true)
            || Path::new(MANAGED_DIRECTORY).join("managed-mcp.json").exists()
    }
}

fn strongest<'a>(mut layers: impl Iterator<Item = &'a Layer>, pointer: &str) -> Option<(&'a Value, &'a str)> {
    layers.find_map(|layer| Some((layer.values.pointer(pointer)?, layer.name.as_str())))
}

/// The strongest comes first. Claude reads the main file, then the drop-in files in the order of their names.
fn policy_files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory.join("managed-settings.d")).into_iter().flatten().flatten();
    let is_policy = |name: &[u8]| name.ends_with(b".json") && !name.starts_with(b".");
    let entries = entries.filter(|entry| is_policy(entry.file_name().as_encoded_bytes()));
    let mut files = Vec::from_iter(entries.map(|entry| entry.path()));
    files.sort_by(|first, second| second.cmp(first));
    files.push(directory.join("managed-settings.json"));
    files
}

/// The folder's private settings, the strongest first. Claude keeps them at the root of the main checkout.
pub(super) fn local_files(folder: &Folder) -> Vec<PathBuf> {
    let mut folders =
        Vec::from_iter(folder.main_checkout().into_iter().chain([folder.root.clone(), folder.cwd.clone()]));
    folders.dedup();
    folders.iter().map(|folder| folder.join(".claude/settings.local.json")).collect()
}

pub(super) fn project_file(folder: &Folder) -> PathBuf {
    folder.cwd.join(".claude/settings.json")
}

/// Adds weaker settings as Claude would: lists are joined, objects are merged, and any other value yields.
pub(super) fn add_weaker(settings: &mut Map<String, Value>, weaker: Map<String, Value>) {
    for (name, weak) in weaker {
        match (settings.get_mut(&name), weak) {
            (Some(Value::Object(strong)), Value::Object(weak)) => add_weaker(strong, weak),
            (Some(Value::Array(strong)), Value::Array(weak)) => join_lists(strong, weak),
            (Some(_), _) => {}
            (None, weak) => _ = settings.insert(name, weak),
        }
    }
}

/// A rule such as `Read(!a.txt)` makes an exception to those before it, but in Claude only to those of its own file.
/// So the list that has exceptions goes first. If both have some, those of the second are given up.
fn join_lists(strong: &mut Vec<Value>, weak: Vec<Value>) {
    let is_exception = |entry: &Value| {
        let parts = entry.as_str().and_then(|rule| rule.split_once('('));
        parts.is_some_and(|(tool, path)| FILE_TOOLS.contains(&tool) && path.starts_with('!'))
    };
    if strong.iter().any(is_exception) {
        strong.extend(weak.into_iter().filter(|entry| !is_exception(entry)));
    } else {
        strong.splice(..0, weak);
    }
}

/// Makes absolute the paths that Claude takes from a settings file's own place, since we move them to another file.
pub(crate) fn anchor_paths(settings: &mut Map<String, Value>, anchor: &Path) {
    let anchor_pattern = as_pattern(anchor);
    for rule in texts_in(settings.get_mut("permissions"), &["allow", "ask", "deny"]) {
        if let Some(anchored) = anchored_rule(rule, &anchor_pattern) {
            *rule = anchored;
        }
    }
    for list in SANDBOX_PATHS {
        for path in list_at(settings, "sandbox", list).into_iter().flatten().flat_map(paths_in) {
            if let Some(anchored) = anchored_path(path, anchor) {
                *path = anchored;
            }
        }
    }
}

/// Claude moves a project's rules along when it enters a worktree. Once anchored they stay, so worktrees get a copy.
pub(super) fn copy_rules_for_worktrees(settings: &mut Map<String, Value>, folder: &Folder) {
    let checkout = folder.main_checkout().unwrap_or_else(|| folder.root.clone());
    let worktrees = format!("{}/.claude/worktrees/*", as_pattern(&checkout));
    for list in ["/ask", "/deny"] {
        if let Some(rules) = list_at(settings, "permissions", list) {
            let copies = Vec::from_iter(rules.iter().filter_map(|rule| anchored_rule(rule.as_str()?, &worktrees)));
            rules.extend(copies.into_iter().map(Value::String));
        }
    }
    // The sandbox takes a wildcard in `denyRead`, so all that it hides is copied there.
    let hidden =
        relative_paths(settings, &["/credentials/files", "/filesystem/deny", "/filesystem/denyRead"], |entry| {
            entry["access"] != "write"
        });
    let copies = Vec::from_iter(hidden.iter().filter_map(|path| anchored_path(path, worktrees.as_ref())));
    if !copies.is_empty() {
        let sandbox = json!({ "filesystem": { "denyRead": copies } });
        add_weaker(settings, Map::from_iter([("sandbox".to_owned(), sandbox)]));
    }
    // On Linux it ignores a wildcard in `denyWrite`. But it obeys `Edit` rules, whose relative paths move along.
    // With a second `./` a rule matches no call of an edit tool, which `denyWrite` does not bind either.
    let read_only = relative_paths(settings, &["/filesystem/deny", "/filesystem/denyWrite"], |_| true);
    // The TUI stops at a dialog for a rule that Claude cannot parse.
    let fits_a_rule = |path: &&String| !path.ends_with('\\') && !path.contains(":*");
    let rules = Vec::from_iter(read_only.iter().filter(fits_a_rule).map(|path| format!("Edit(././{path})")));
    if !rules.is_empty() {
        add_weaker(settings, Map::from_iter([("permissions".to_owned(), json!({ "deny": rules }))]));
    }
}

/// The relative paths in the wanted entries of these lists of the sandbox.
fn relative_paths(settings: &mut Map<String, Value>, lists: &[&str], is_wanted: fn(&Value) -> bool) -> Vec<String> {
    let mut paths = Vec::new();
    for list in lists {
        let entries = list_at(settings, "sandbox", list).into_iter().flatten().filter(|entry| is_wanted(entry));
        paths.extend(entries.flat_map(paths_in).filter(|path| is_relative(path)).map(|path| path.clone()));
    }
    paths
}

/// An entry in one of the sandbox's lists is a path, or an object whose `path` is one or several.
fn paths_in(entry: &mut Value) -> Vec<&mut String> {
    match entry {
        Value::String(path) => vec![path],
        Value::Array(paths) => paths.iter_mut().flat_map(paths_in).collect(),
        Value::Object(fields) => fields.get_mut("path").map(paths_in).unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn is_relative(sandbox_path: &str) -> bool {
    !sandbox_path.starts_with(['/', '~'])
}

/// The sandbox's path made absolute, if it is relative.
fn anchored_path(path: &str, anchor: &Path) -> Option<String> {
    is_relative(path).then(|| anchor.join(path.trim_start_matches("./")).to_string_lossy().into_owned())
}

/// The rule with an absolute path, if its path is relative to its settings file.
fn anchored_rule(rule: &str, anchor_pattern: &str) -> Option<String> {
    let (tool, path) = rule.split_once('(')?;
    let is_relative = FILE_TOOLS.contains(&tool) && path.starts_with('/') && !path.starts_with("//");
    is_relative.then(|| format!("{tool}(/{anchor_pattern}{path}"))
}

/// A wildcard stands for each character that a pattern would misread.
fn as_pattern(folder: &Path) -> String {
    folder.to_string_lossy().trim_end_matches('/').replace(['*', '[', ']', '\\'], "?")
}

/// The list at this JSON pointer in one setting.
fn list_at<'a>(settings: &'a mut Map<String, Value>, setting: &str, pointer: &str) -> Option<&'a mut Vec<Value>> {
    settings.get_mut(setting)?.pointer_mut(pointer)?.as_array_mut()
}

/// The texts in the named lists of an object.
fn texts_in<'a>(object: Option<&'a mut Value>, lists: &'a [&str]) -> impl Iterator<Item = &'a mut String> {
    let fields = object.and_then(Value::as_object_mut).into_iter().flatten();
    let named = fields.filter(|(name, _)| lists.contains(&name.as_str()));
    named.filter_map(|(_, list)| list.as_array_mut()).flatten().filter_map(|entry| match entry {
        Value::String(text) => Some(text),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sandboxs_hidden_files_are_anchored_and_follow_into_worktrees() {
        let folder = Folder { cwd: "/srv/app".into(), root: "/srv/app".into(), is_in_repository: true };
        let sandbox = json!({
            "filesystem": { "denyRead": ["./private", "~/own"] },
            "credentials": { "files": [{ "path": ".env", "mode": "deny" }] },
        });
        let mut settings = Map::from_iter([("sandbox".to_owned(), sandbox)]);
        copy_rules_for_worktrees(&mut settings, &folder);
        anchor_paths(&mut settings, &folder.cwd);
        let hidden =
            ["/srv/app/.claude/worktrees/*/.env", "/srv/app/.claude/worktrees/*/private", "/srv/app/private", "~/own"];
        assert_eq!(settings["sandbox"]["filesystem"]["denyRead"], json!(hidden));
        assert_eq!(settings["sandbox"]["credentials"]["files"][0]["path"], "/srv/app/.env");
    }

    #[test]
    fn a_later_drop_in_outranks_an_earlier_one_and_the_main_file() {
        let directory = tempfile::tempdir().unwrap();
        let drop_ins = directory.path().join("managed-settings.d");
        fs::create_dir(&drop_ins).unwrap();
        for name in ["10-base.json", "20-team.json", ".hidden.json", "notes.txt"] {
            fs::write(drop_ins.join(name), "{}").unwrap();
        }
        let files = policy_files(directory.path());
        let names = Vec::from_iter(files.iter().map(|file| file.file_name().unwrap()));
        assert_eq!(names, ["20-team.json", "10-base.json", "managed-settings.json"]);
    }
}
