//! Where we keep what must outlast a restart.

use std::{env, path::PathBuf};

/// `turnwise` in `$XDG_STATE_HOME`, or else in `~/.local/state`.
pub(crate) fn locate() -> Option<PathBuf> {
    let configured = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(configured.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("turnwise"))
}
