//! The paths that a model writes.

use std::path::{Component, Path, PathBuf};

/// Resolves `.` and `..` by the text alone, as the agents do.
pub(super) fn normalised(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            Component::CurDir => {}
            _ => normal.push(part),
        }
    }
    normal
}
