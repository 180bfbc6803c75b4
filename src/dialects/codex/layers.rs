//! The settings that Codex will run with, merged in its own order, and the limits that an administrator has set.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::profile::Profile;
use crate::{
    dialects::{Options, Trust, folder::Folder},
    sys::fence,
};

const SYSTEM_SETTINGS: &str = "/etc/codex/config.toml";
const MANAGED_SETTINGS: &str = "/etc/codex/managed_config.toml";
const REQUIREMENTS: &str = "/etc/codex/requirements.toml";

/// A later layer overrides an earlier one.
#[derive(Default)]
pub(super) struct Layers {
    /// The system's and the user's, with the `--profile` that the caller names.
    pub(super) saved: Value,
    /// The folder's own, which count only if it is trusted.
    project: Value,
    /// The caller's `-c` arguments and `settings`.
    pub(super) callers: Value,
    managed: Value,
    pub(super) requirements: Requirements,
    /// The level of trust that the user has saved for the folder. The most specific entry decides.
    pub(super) saved_trust: Option<String>,
}

/// The merged settings, as far as we have to know them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Merged {
    pub(super) sandbox_mode: Option<String>,
    pub(super) sandbox_workspace_write: WorkspaceWrite,
    pub(super) default_permissions: Option<String>,
    /// The permission profiles, by name.
    pub(super) permissions: Map<String, Value>,
    pub(super) approval_policy: Option<Value>,
    pub(super) developer_instructions: Option<String>,
    /// The program that is told of each turn's end, with its arguments.
    pub(super) notify: Vec<String>,
    pub(super) features: Value,
    pub(super) hooks: Value,
    pub(super) bypass_hook_trust: Value,
    pub(super) mcp_servers: Value,
}

impl Merged {
    pub(super) fn are_hooks_off(&self) -> bool {
        self.features["hooks"] == false || self.features["codex_hooks"] == false
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WorkspaceWrite {
    pub(super) writable_roots: Vec<String>,
    pub(super) network_access: bool,
    pub(super) exclude_slash_tmp: bool,
    pub(super) exclude_tmpdir_env_var: bool,
}

/// What `requirements.toml` says. The app-server spells the same in camel case.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    #[serde(alias = "allowedSandboxModes")]
    pub(super) allowed_sandbox_modes: Option<Vec<String>>,
    #[serde(alias = "allowedPermissionProfiles")]
    pub(super) allowed_permission_profiles: Option<BTreeMap<String, bool>>,
    #[serde(alias = "defaultPermissions")]
    pub(super) default_permissions: Option<String>,
    #[serde(alias = "allowManagedHooksOnly")]
    allow_managed_hooks_only: Option<bool>,
    permissions: Value,
}

impl Requirements {
    /// Whether some files may never be read, which rules out running without a sandbox.
    pub(super) fn hides_files(&self) -> bool {
        self.permissions["filesystem"]["deny_read"].as_array().is_some_and(|paths| !paths.is_empty())
    }
}

impl Layers {
    /// A file that cannot be read counts as empty. Codex itself says what is wrong with it.
    pub(super) fn read(profile: &Profile, folder: &Folder, options: &Options) -> Self {
        let mut layers = Self {
            saved: read_toml(Path::new(SYSTEM_SETTINGS)),
            managed: read_toml(Path::new(MANAGED_SETTINGS)),
            requirements: Requirements::deserialize(read_toml(Path::new(REQUIREMENTS))).unwrap_or_default(),
            ..Self::default()
        };
        if !options.extra_args.iter().any(|arg| arg == "--ignore-user-config") {
            merge(&mut layers.saved, read_toml(&profile.directory.join("config.toml")));
        }
        for name in flag_values(&options.extra_args, "-p", "--profile") {
            merge(&mut layers.saved, read_toml(&profile.directory.join(format!("{name}.config.toml"))));
        }
        if options.trust != Trust::No {
            for folder in folder.down_from_root() {
                merge(&mut layers.project, read_toml(&folder.join(".codex/config.toml")));
            }
        }
        for pair in flag_values(&options.extra_args, "-c", "--config") {
            if let Some((key, text)) = pair.split_once('=') {
                merge(&mut layers.callers, nested(key.trim(), override_value(text.trim())));
            }
        }
        for feature in flag_values(&options.extra_args, "--disable", "--disable") {
            merge(&mut layers.callers, json!({ "features": { feature: false } }));
        }
        for (key, value) in &options.settings {
            merge(&mut layers.callers, nested(key, value.clone()));
        }
        let level = |folder: &PathBuf| layers.saved["projects"][folder.to_str()?]["trust_level"].as_str();
        let folders =
            Vec::from_iter([folder.cwd.clone(), folder.root.clone()].into_iter().chain(folder.main_checkout()));
        layers.saved_trust = folders.iter().find_map(level).map(str::to_owned);
        layers
    }

    /// Adds overrides that go on the command line ahead of the caller's, by their dotted keys.
    pub(super) fn add_beneath_callers(&mut self, overrides: &Map<String, Value>) {
        let callers = self.callers.take();
        for (key, value) in overrides {
            merge(&mut self.callers, nested(key, value.clone()));
        }
        merge(&mut self.callers, callers);
    }

    /// Adds what the app-server has read. It also knows the layers that come from the cloud or from device management.
    pub(super) fn add_reported_settings(&mut self, settings: Value) {
        merge(&mut self.saved, settings);
    }

    /// The app-server does not report the hidden files, so those stay as they were read.
    pub(super) fn add_reported_requirements(&mut self, reported: Requirements) {
        self.requirements = Requirements { permissions: self.requirements.permissions.take(), ..reported };
    }

    /// The caller's `hooks` table, which may be empty.
    pub(super) fn callers_hooks(&self) -> Value {
        Value::Object(self.callers["hooks"].as_object().cloned().unwrap_or_default())
    }

    /// Whether a hook that we declare will run in a folder that is not trusted.
    pub(super) fn allow_hooks(&self) -> bool {
        !self.merged(false).are_hooks_off() && self.requirements.allow_managed_hooks_only != Some(true)
    }

    pub(super) fn merged(&self, trusted: bool) -> Merged {
        let mut merged = self.saved.clone();
        if trusted {
            merge(&mut merged, self.project.clone());
        }
        merge(&mut merged, self.callers.clone());
        merge(&mut merged, self.managed.clone());
        Merged::deserialize(merged).unwrap_or_default()
    }
}

/// Tables are merged key by key, and any other value replaces the earlier one. Null stands for a setting that is absent.
pub(super) fn merge(earlier: &mut Value, later: Value) {
    match later {
        Value::Null => {}
        Value::Object(table) => {
            if !earlier.is_object() {
                *earlier = json!({});
            }
            for (key, value) in table.into_iter().filter(|(_, value)| !value.is_null()) {
                merge(&mut earlier[key], value);
            }
        }
        other => *earlier = other,
    }
}

fn read_toml(file: &Path) -> Value {
    // Reading a named pipe would never end.
    if !file.is_file() {
        return Value::Null;
    }
    toml::from_str(&fence::read_to_string(file).unwrap_or_default()).unwrap_or_default()
}

/// Codex takes the value of a `-c` as TOML if it can, and otherwise as a string.
fn override_value(text: &str) -> Value {
    match toml::from_str::<Value>(&format!("value = {text}")) {
        Ok(mut table) => table["value"].take(),
        Err(_) => text.trim_matches(['"', '\'']).into(),
    }
}

fn nested(dotted_key: &str, value: Value) -> Value {
    dotted_key.rsplit('.').fold(value, |inner, key| json!({ key: inner }))
}

/// The values of one flag, whether each is joined to it or is the next argument.
fn flag_values<'a>(args: &'a [OsString], short: &str, long: &str) -> Vec<&'a str> {
    let mut args = args.iter().filter_map(|arg| arg.to_str());
    let mut values = Vec::new();
    while let Some(arg) = args.next() {
        match arg.strip_prefix(long).or_else(|| arg.strip_prefix(short)) {
            Some("") => values.extend(args.next()),
            Some(joined) => values.push(joined.trim_start_matches('=')),
            None => {}
        }
    }
    values
}
