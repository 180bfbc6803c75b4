//! Which folders the host keeps to when it reads or writes a wrapped agent's files.

use std::path::Path;

use super::Driver;
use crate::{
    dialects::{Options, repository_folders},
    messages::{ErrorCode, Fault},
    sys::fence::{Escape, Fence},
};

impl Driver {
    /// The profile and the private folder are added while the agent is planned. `cwd` is where the options' directory leads.
    pub(super) fn fence(&self, options: &Options, cwd: &Path) -> Result<Fence, Fault> {
        if self.launchers.is_empty() {
            return Ok(Fence::default());
        }
        // The names are taken as they were given, since one may pass through a folder that the agent can write to.
        let mut folders = vec![options.cwd.as_ref().unwrap_or(&self.default_cwd).clone()];
        folders.extend(options.extra_dirs.iter().cloned());
        folders.extend(self.env.path("HOME"));
        let absolute = folders.into_iter().map(|folder| std::path::absolute(&folder).unwrap_or(folder));
        let mut fence = Fence::around(absolute.collect()).map_err(refused)?;
        for folder in repository_folders(cwd, &self.env) {
            fence.add(&folder).map_err(refused)?;
        }
        Ok(fence)
    }
}

pub(super) fn refused(escape: Escape) -> Fault {
    Fault::new(ErrorCode::Startup, escape.to_string())
}
