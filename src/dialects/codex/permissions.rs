//! The sandbox and the approval policy of a thread: the caller's options, within the user's own set-up.
//!
//! Codex drops the user's permission profile, with all that it hides, when it is given a sandbox mode. So a profile is
//! narrowed instead. It keeps its name, because Codex saves that name with the thread and needs it to resume.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::layers::{Layers, Merged, merge};
use crate::{
    dialects::{Options, Sandbox},
    messages::{ErrorCode, Fault},
};

const READ_ONLY: &str = ":read-only";
const WORKSPACE: &str = ":workspace";
const FULL_ACCESS: &str = ":danger-full-access";
/// In a profile, the working directory and the added ones.
pub(super) const WORKSPACE_ROOTS: &str = ":workspace_roots";

pub(super) const NEVER_ASK: &str = "never";
pub(super) const ALWAYS_ASK: &str = "untrusted";

/// The sandbox and the approval policy that Codex is told to use.
pub(super) struct PermissionChoice {
    pub(super) confinement: Confinement,
    pub(super) approval_policy: Value,
    /// Whether permissions are bypassed, unless Codex then reports otherwise.
    pub(super) bypass: bool,
    /// The sandbox that the options come to.
    pub(super) wanted: Sandbox,
    is_stated: bool,
    /// What an administrator has put in its place.
    overruled_by: Option<String>,
}

#[derive(PartialEq)]
pub(super) enum Confinement {
    Mode(Sandbox),
    Profile {
        name: String,
        /// Overrides for the `permissions` table.
        changes: Option<Value>,
    },
}

impl PermissionChoice {
    /// `default` is the widest sandbox that a caller gets who states none.
    pub(super) fn choose(options: &Options, default: Sandbox, cwd: &Path, layers: &Layers, trusted: bool) -> Self {
        let settings = layers.merged(trusted);
        let stated = options.sandbox.or(options.bypass_permissions.then_some(Sandbox::DangerFullAccess));
        let users_sandbox = users_sandbox(&settings);
        let requirements = &layers.requirements;
        let is_set_to_read_only = users_sandbox == Some(Sandbox::ReadOnly)
            || (settings.default_permissions.is_none()
                && requirements.default_permissions.as_deref() == Some(READ_ONLY));
        let wanted = stated.unwrap_or(if is_set_to_read_only { Sandbox::ReadOnly } else { default });

        let is_listed = |modes: &Vec<String>| modes.iter().any(|mode| mode.parse() == Ok(wanted));
        let is_forbidden = !requirements.allowed_sandbox_modes.as_ref().is_none_or(is_listed)
            || (wanted == Sandbox::DangerFullAccess && requirements.hides_files());
        // Codex would fall back to read-only too, but without the user's profile.
        let sandbox = if is_forbidden { Sandbox::ReadOnly } else { wanted };
        let mut overruled_by = is_forbidden.then(|| "the read-only sandbox".to_owned());

        let allowed = requirements.allowed_permission_profiles.as_ref();
        let is_allowed = |name: &str| allowed.is_none_or(|allowed| allowed.get(name) == Some(&true));
        let users_profile = settings.default_permissions.as_deref().filter(|name| is_allowed(name));
        let selected = users_profile.or(requirements.default_permissions.as_deref()).unwrap_or(WORKSPACE);
        let as_it_is = |name: &str| Confinement::Profile { name: name.to_owned(), changes: None };
        let is_full_access = sandbox == Sandbox::DangerFullAccess;
        let needs_no_profile = is_full_access || selected.starts_with(':');
        let confinement = if needs_no_profile && allowed.is_none() {
            Confinement::Mode(sandbox)
        } else if needs_no_profile && is_allowed(built_in_profile(sandbox)) {
            // With a list of allowed profiles, Codex ignores a sandbox mode.
            as_it_is(built_in_profile(sandbox))
        } else if stated.is_none() && sandbox == Sandbox::WorkspaceWrite {
            // A default grants nothing that the profile does not.
            as_it_is(selected)
        } else if let Some(profiles) = lineage(selected, &settings.permissions).filter(|_| !is_full_access) {
            // An override of the table replaces the caller's own, so it has to repeat that.
            let mut changes = layers.callers["permissions"].clone();
            let roots = Vec::from_iter(options.extra_dirs.iter().map(|folder| folder.as_path()).chain([cwd]));
            merge(&mut changes, without_writes(&profiles, sandbox, &roots));
            merge(&mut changes, json!({ selected: grants(&profiles, sandbox, &settings) }));
            Confinement::Profile { name: selected.to_owned(), changes: Some(changes) }
        } else {
            overruled_by = Some(format!("the permission profile `{selected}`"));
            as_it_is(selected)
        };

        let bypass = options.bypass_permissions && overruled_by.is_none();
        let approval_policy = match settings.approval_policy {
            _ if bypass => NEVER_ASK.into(),
            Some(granular @ Value::Object(_)) => granular,
            // Within a sandbox, never asking means that nothing gets out. Without one it restricts nothing.
            Some(policy) if policy == NEVER_ASK && users_sandbox != Some(Sandbox::DangerFullAccess) => policy,
            None if layers.saved_trust.as_deref() == Some("untrusted") && !trusted => ALWAYS_ASK.into(),
            _ => "on-request".into(),
        };
        Self { confinement, approval_policy, bypass, wanted, is_stated: stated.is_some(), overruled_by }
    }

    /// The sandbox that Codex is given, unless a profile that we have not narrowed decides.
    pub(super) fn sandbox(&self) -> Option<Sandbox> {
        match &self.confinement {
            Confinement::Mode(sandbox) => Some(*sandbox),
            Confinement::Profile { name, changes: None } => sandbox_of_profile(name),
            Confinement::Profile { .. } if self.overruled_by.is_some() => Some(Sandbox::ReadOnly),
            Confinement::Profile { .. } => Some(self.wanted),
        }
    }

    /// Gives a notice if the sandbox is not the wanted one, or a refusal if a stated read-only one cannot be had.
    pub(super) fn check(&self, reported: Option<Sandbox>) -> Result<Option<String>, Fault> {
        let Some(other) = self.overruled_by.as_ref().filter(|_| reported != Some(self.wanted)) else {
            return Ok(None);
        };
        let wanted: &str = self.wanted.into();
        let message = format!("Codex's managed requirements impose {other} in place of the {wanted} sandbox");
        if self.is_stated && self.wanted == Sandbox::ReadOnly {
            return Err(Fault::new(ErrorCode::Unsupported, message));
        }
        Ok(Some(message))
    }
}

fn built_in_profile(sandbox: Sandbox) -> &'static str {
    match sandbox {
        Sandbox::ReadOnly => READ_ONLY,
        Sandbox::WorkspaceWrite => WORKSPACE,
        Sandbox::DangerFullAccess => FULL_ACCESS,
    }
}

/// Only a built-in profile is the same as a sandbox.
fn sandbox_of_profile(name: &str) -> Option<Sandbox> {
    match name {
        READ_ONLY => Some(Sandbox::ReadOnly),
        WORKSPACE => Some(Sandbox::WorkspaceWrite),
        FULL_ACCESS => Some(Sandbox::DangerFullAccess),
        _ => None,
    }
}

/// The sandbox that the settings choose, unless they choose none or a profile of the user's own.
fn users_sandbox(settings: &Merged) -> Option<Sandbox> {
    match settings.default_permissions.as_deref() {
        Some(name) => sandbox_of_profile(name),
        None => settings.sandbox_mode.as_deref()?.parse().ok(),
    }
}

struct NamedProfile<'a> {
    name: &'a str,
    table: &'a Value,
}

/// A profile and those that it extends. There is none if one of them is an administrator's, which we cannot change.
fn lineage<'a>(mut name: &'a str, defined: &'a Map<String, Value>) -> Option<Vec<NamedProfile<'a>>> {
    let mut profiles = Vec::new();
    // Codex refuses a profile that extends itself, so a cycle only has to end.
    while profiles.len() <= defined.len() {
        let table = defined.get(name)?;
        profiles.push(NamedProfile { name, table });
        match table["extends"].as_str() {
            Some(parent) if !parent.starts_with(':') => name = parent,
            _ => break,
        }
    }
    Some(profiles)
}

/// The changes that turn each write that this sandbox does not allow into a read.
fn without_writes(profiles: &[NamedProfile<'_>], sandbox: Sandbox, roots: &[&Path]) -> Value {
    let is_in_workspace =
        |path: &str| path == WORKSPACE_ROOTS || roots.iter().any(|it| Path::new(path).starts_with(it));
    let mut changes = Value::Null;
    for NamedProfile { name, table } in profiles {
        if table["extends"] == WORKSPACE {
            changes[name]["extends"] = READ_ONLY.into();
        }
        for (path, access) in table["filesystem"].as_object().into_iter().flatten() {
            if sandbox == Sandbox::WorkspaceWrite && is_in_workspace(path) {
                continue;
            }
            if access == "write" {
                changes[name]["filesystem"][path] = "read".into();
            }
            for (subpath, _) in access.as_object().into_iter().flatten().filter(|(_, access)| *access == "write") {
                changes[name]["filesystem"][path][subpath] = "read".into();
            }
        }
    }
    changes
}

/// What the sandbox mode would allow beyond reading, less what the profiles deny.
fn grants(profiles: &[NamedProfile<'_>], sandbox: Sandbox, settings: &Merged) -> Value {
    if sandbox == Sandbox::ReadOnly {
        return json!({ "network": { "enabled": false } });
    }
    let mode = &settings.sandbox_workspace_write;
    let mut paths = vec![WORKSPACE_ROOTS];
    paths.extend((!mode.exclude_slash_tmp).then_some(":slash_tmp"));
    paths.extend((!mode.exclude_tmpdir_env_var).then_some(":tmpdir"));
    paths.extend(mode.writable_roots.iter().map(String::as_str));

    let mut grants = json!({ "network": { "enabled": mode.network_access } });
    for path in paths {
        let entries = Vec::from_iter(profiles.iter().map(|profile| &profile.table["filesystem"][path]));
        let denies = |entry: &&Value| matches!(entry.get(".").unwrap_or(entry).as_str(), Some("deny" | "none"));
        if !entries.iter().any(denies) {
            // A plain word would replace a table of rules for what lies under the path.
            let has_subpaths = path == WORKSPACE_ROOTS || entries.iter().any(|entry| entry.is_object());
            grants["filesystem"][path] = if has_subpaths { json!({ ".": "write" }) } else { json!("write") };
        }
    }
    grants
}
