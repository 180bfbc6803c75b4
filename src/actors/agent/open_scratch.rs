//! Makes the private folder that an agent needs, with its files and the socket for its helpers.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use actix::prelude::*;
use tokio::sync::watch;

use super::{calls::Calls, dialect::FromAgent, scratch_guard::ScratchGuard};
use crate::{
    actors::group::ActorGroup,
    dialects::Launch,
    sys::{program::needs_link, scratch::Scratch},
};

#[derive(Default)]
pub(super) struct OpenScratch {
    /// Present if the agent runs the helpers.
    pub(super) calls: Option<Addr<Calls>>,
    /// The link that a keeper has yet to make.
    pub(super) helper_link: Option<PathBuf>,
}

impl OpenScratch {
    /// The folder lasts as long as the group. A launch that needs none gets none.
    pub(super) fn open(
        mut scratch: Scratch,
        launch: &Launch,
        helper_program: &Path,
        group: &ActorGroup,
        listener: &Recipient<FromAgent>,
        is_busy: watch::Receiver<bool>,
    ) -> io::Result<Self> {
        for (name, contents) in &launch.files {
            scratch.write(name, contents)?;
        }
        let mut calls = None;
        if launch.calls_back {
            scratch.make()?;
            calls = Some(group.start("calls", Calls::bind(&scratch.socket(), listener.clone())?));
        }
        if !scratch.is_made() {
            return Ok(Self::default());
        }
        let helper_link = needs_link(helper_program).then(|| scratch.helper_link());
        let scratch = Arc::new(Mutex::new(scratch));
        let guard = ScratchGuard {
            scratch: Arc::downgrade(&scratch),
            calls: calls.clone(),
            dialect: listener.clone(),
            is_busy,
        };
        group.start("scratch guard", guard);
        group.keep(scratch);
        Ok(Self { calls, helper_link })
    }
}
