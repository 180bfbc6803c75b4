//! What Codex leaves behind, and what the keeper is asked to do about it.
//!
//! On Linux a sandbox helper makes an empty placeholder for each protected path that is missing, and removes it when
//! its command ends. Codex stops a command by killing that helper, and the next one takes the placeholder for the user's.

use std::{
    collections::BTreeMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{layers::Merged, permissions::WORKSPACE_ROOTS};
use crate::dialects::{Effect, Options, Site};

/// Codex keeps commands from making these in any writable folder.
const PROTECTED_NAMES: [&str; 4] = [".git", ".codex", ".agents", ".aws"];
const SLASH_TMP: &str = "/tmp";

pub(super) struct Leftovers {
    /// The working directory and the added ones.
    workspace: Vec<PathBuf>,
    temporary_folder: PathBuf,
    home: PathBuf,
}

impl Leftovers {
    pub(super) fn new(options: &Options, site: &Site<'_>) -> Self {
        let resolved = |folder: PathBuf| folder.canonicalize().unwrap_or(folder);
        let added = options.extra_dirs.iter().map(|folder| resolved(site.cwd.join(folder)));
        Self {
            workspace: added.chain([site.cwd.to_owned()]).collect(),
            temporary_folder: resolved(site.env.path("TMPDIR").unwrap_or_else(|| SLASH_TMP.into())),
            home: site.env.path("HOME").unwrap_or_default(),
        }
    }

    pub(super) fn effects(&self, settings: &Merged) -> Vec<Effect> {
        let mut effects = Vec::new();
        // Codex starts that program as a turn ends, and does not wait for it.
        if !settings.notify.is_empty() {
            effects.push(Effect::AwaitChildren);
        }
        if cfg!(target_os = "linux") {
            let user = rustix::process::geteuid().as_raw();
            let registry = self.temporary_folder.join(format!("codex-bwrap-synthetic-mount-targets-{user}"));
            effects.push(Effect::RemovePlaceholders { registry, paths: self.placeholders(settings) });
        }
        effects
    }

    /// Every path that may get a placeholder, by its name in the registry. One too many does no harm.
    fn placeholders(&self, settings: &Merged) -> BTreeMap<String, PathBuf> {
        let mut roots = self.workspace.clone();
        roots.extend([self.temporary_folder.clone(), SLASH_TMP.into()]);
        roots.extend(settings.sandbox_workspace_write.writable_roots.iter().map(|root| self.expanded(root)));
        let in_profiles = self.paths_in_profiles(settings);
        let protected = roots.iter().chain(&in_profiles).flat_map(|root| PROTECTED_NAMES.map(|name| root.join(name)));
        protected.chain(in_profiles.iter().cloned()).map(|path| (name_in_registry(&path), path)).collect()
    }

    /// Each is either writable, or protected itself.
    fn paths_in_profiles(&self, settings: &Merged) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        let tables =
            settings.permissions.values().flat_map(|profile| [&profile["filesystem"], &profile["workspace_roots"]]);
        for (path, access) in tables.filter_map(|table| table.as_object()).flatten() {
            let bases = if path == WORKSPACE_ROOTS { self.workspace.clone() } else { vec![self.expanded(path)] };
            for subpath in access.as_object().into_iter().flat_map(|rules| rules.keys()) {
                paths.extend(bases.iter().map(|base| base.join(subpath)));
            }
            paths.extend(bases);
        }
        paths.retain(|path| path.is_absolute());
        paths
    }

    fn expanded(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| path.into(), |rest| self.home.join(rest))
    }
}

/// The 64-bit FNV-1a hash of the path.
fn name_in_registry(path: &Path) -> String {
    const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x0100_0000_01b3;
    let normal: PathBuf = path.components().collect();
    let bytes = normal.as_os_str().as_bytes().iter();
    format!("{:016x}", bytes.fold(OFFSET_BASIS, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(PRIME)))
}
