//! Agents that were started ahead of their sessions.

use std::collections::BTreeMap;

use crate::{Driver, Events, Session, dialects::Options};

/// The spares of one configuration.
pub(super) struct SpareSet {
    pub(super) driver: Driver,
    pub(super) options: Options,
    pub(super) wanted: usize,
    /// One has ended by itself, so none is started until one is asked for. It would likely fail again, for ever.
    pub(super) has_failed: bool,
    /// By number, so the oldest comes first. Dropping one closes it.
    pub(super) spares: BTreeMap<u64, (Session, Events)>,
}

impl SpareSet {
    pub(super) fn new(driver: Driver, options: &Options) -> Self {
        Self { driver, options: common_part(options), wanted: 0, has_failed: false, spares: BTreeMap::new() }
    }

    pub(super) fn serves(&self, driver: &Driver, options: &Options) -> bool {
        self.driver.is_same(driver)
            && !options.single_prompt.as_ref().is_some_and(|prompt| driver.provider().plans_for(prompt))
            && self.options == common_part(options)
    }

    pub(super) fn is_short(&self) -> bool {
        self.spares.len() < self.wanted && !self.has_failed
    }
}

/// A run's prompt and time limit can be given to an agent that is already running.
fn common_part(options: &Options) -> Options {
    let mut options = options.clone();
    (options.single_prompt, options.timeouts.session) = (None, None);
    options
}
