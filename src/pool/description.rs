//! What a session was opened with. Another request gets the open session only if it asks for the very same.

use super::digest::Digest;
use crate::{
    actors::agent::process::ProcessSpec,
    dialects::{History, Options},
    driver::{Driver, Launcher},
    messages::{ErrorCode, Fault},
};

pub(super) struct Description {
    driver: Digest,
    launchers: Vec<Launcher>,
    /// Without those that only say which conversation it is.
    options: Options,
}

impl Description {
    pub(super) fn new(driver: &Driver, options: &Options, process: &ProcessSpec) -> Self {
        let cwd = Some(process.cwd.clone());
        let options = Options { cwd, history: History::New, fork: false, session_id: None, ..options.clone() };
        Self { driver: Digest::of_driver(driver, process), launchers: driver.launchers.clone(), options }
    }

    /// Refuses a request that this session would not honour, or that comes from someone else.
    pub(super) fn check(&self, asked: &Self) -> Result<(), Fault> {
        let difference = if self.driver != asked.driver {
            "under another credential, home or environment"
        } else if self.launchers != asked.launchers {
            "under another launcher"
        } else if self.options.cwd != asked.options.cwd {
            "in another working directory"
        } else if self.options != asked.options {
            "with other options; close it before you change them"
        } else {
            return Ok(());
        };
        Err(Fault::new(ErrorCode::BadOptions, format!("that conversation is open {difference}")))
    }
}
