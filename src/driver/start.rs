//! From a request to a running session.

use std::{io, path::PathBuf, sync::Arc};

use tokio::sync::oneshot;

use super::{Driver, Events, Session, checks};
use crate::{
    actors::session::{self, Blueprint},
    dialects::{ConcurrencyLimit, Helpers, Options, Site},
    env::Redactor,
    messages::{ErrorCode, Fault},
    sys::{entry, helper, keeper::Containment, scratch::Scratch},
    tracker::Config,
};

/// Where one session runs.
pub(super) struct Place {
    cwd: PathBuf,
    scratch: Scratch,
    helper_program: PathBuf,
    helpers: Helpers,
}

impl Driver {
    pub(super) async fn start(&self, options: Options) -> Result<(Session, Events), Fault> {
        let (blueprint, (started, handles)) = (self.blueprint(options)?, oneshot::channel());
        // The handles are made on the arbiter, so that dropping this future drops them and ends the session.
        let start = move || _ = started.send(session::start(blueprint).map(Session::from_ends));
        self.runtime.run(start).map_err(cannot_start)?;
        handles.await.map_err(io::Error::other).flatten().map_err(cannot_start)
    }

    pub(super) fn place(&self, options: &Options) -> Result<Place, Fault> {
        let cwd = checks::directory(options.cwd.as_deref().unwrap_or(".".as_ref()))?;
        let scratch = Scratch::new();
        let helper_program = self.helper_program.as_ref().map_or_else(entry::own_program, std::path::absolute);
        let helper_program = helper_program.map_err(cannot_start)?;
        let helpers = helper::commands(&helper_program, &scratch.socket()).map_err(cannot_start)?;
        Ok(Place { cwd, scratch, helper_program, helpers })
    }

    fn site<'a>(&'a self, place: &'a Place) -> Site<'a> {
        let (env, credential) = (self.env.clone(), self.credential.as_ref());
        Site { cwd: &place.cwd, env, credential, scratch: place.scratch.path(), helpers: &place.helpers }
    }

    pub(super) fn limit_at(&self, place: &Place) -> Option<ConcurrencyLimit> {
        self.provider.concurrency_limiter()?.concurrency_limit(&self.site(place))
    }

    fn blueprint(&self, options: Options) -> Result<Blueprint, Fault> {
        let options = checks::options(self.provider(), options)?;
        let place = self.place(&options)?;
        let mut plan = self.provider.plan(&options, self.site(&place))?;
        if let Some(schema) = &options.schema {
            plan.dialect = super::schema::validating(plan.dialect, schema)?;
        }
        let limit = self.limit_at(&place).filter(|_| !options.ignore_concurrency_limit);
        let mut redactor = Redactor::for_environment(&plan.launch.env);
        self.credential.iter().for_each(|credential| redactor.add(credential.expose()));
        let config = Config {
            agent: self.provider.name().to_owned(),
            bypass: options.bypass_permissions,
            takes_input: options.takes_input,
            sees_orphans: Containment::CURRENT == Containment::Tree,
            stoppable: self.provider.task_stopper().map(|stopper| stopper.stoppable().to_vec()).unwrap_or_default(),
            turns_need_permit: limit.is_some(),
            startup_needs_permit: limit.as_ref().is_some_and(|limit| limit.covers_startup),
            timeouts: options.timeouts,
        };
        Ok(Blueprint {
            provider: self.provider.clone(),
            program: self.program.clone(),
            span: tracing::info_span!("session", agent = config.agent, cwd = %place.cwd.display()),
            helper_program: place.helper_program,
            cwd: place.cwd,
            scratch: place.scratch,
            home: self.home.as_ref().map(Arc::clone),
            lock: limit.map(|limit| limit.lock),
            plan,
            redactor,
            config,
            keep_orphans: options.keep_orphans,
        })
    }
}

fn cannot_start(error: io::Error) -> Fault {
    Fault::new(ErrorCode::Startup, format!("cannot start a session: {error}"))
}
