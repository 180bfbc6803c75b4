//! Starts a session's actors, wires them together, and makes sure that they end together.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::Arc,
    time::{Instant, SystemTime},
};

use actix::prelude::*;
use tempfile::TempDir;
use tokio::sync::{mpsc, watch};
use tracing::Span;

use super::{
    calls::Calls,
    credits::Credits,
    dialect::{DialectActor, Heard, Wiring},
    message,
    output::{Emit, Output, Progress},
    permit::Permit,
    reader::{AsItComes, ByLines, PipeReader, PtyReader, StderrReader},
    supervisor::Supervisor,
    timeouts::InputTimeouts,
    tracker::{Observed, TrackerActor},
    writer::Writer,
};
use crate::{
    dialects::{Connection, Plan, Provider, Translator},
    env::Redactor,
    messages::{ErrorCode, Fault, Observation},
    sys::{
        keeper::{Keeper, Spawn},
        scratch::Scratch,
        stdio::Stdio,
    },
    tracker::{Config, Tracker},
};

/// Everything that is decided before a session starts.
pub(crate) struct Blueprint {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) program: PathBuf,
    pub(crate) helper_program: PathBuf,
    pub(crate) cwd: PathBuf,
    pub(crate) plan: Plan,
    pub(crate) scratch: Scratch,
    /// An isolated agent's temporary home, which must outlive it.
    pub(crate) home: Option<Arc<TempDir>>,
    /// What to lock while the credential is in use.
    pub(crate) lock: Option<PathBuf>,
    pub(crate) redactor: Redactor,
    pub(crate) config: Config,
    pub(crate) keep_orphans: bool,
    pub(crate) span: Span,
}

/// The client's ends of a started session.
pub(crate) struct Ends {
    pub(crate) tracker: Addr<TrackerActor>,
    pub(crate) events: mpsc::UnboundedReceiver<Emit>,
    pub(crate) progress: watch::Receiver<Progress>,
    pub(crate) credits: Credits,
}

enum Lifecycle {
    /// This actor stopped before its time, which only a panic causes.
    Died(&'static str),
    Disband,
}
message!(Lifecycle);

/// Owns the session's lifetime. Its actors refer to each other in circles, so they stop when this one does.
struct SessionActor {
    tracker: Addr<TrackerActor>,
    _alive: watch::Sender<()>,
    _scratch: Scratch,
    _home: Option<Arc<TempDir>>,
}

impl Actor for SessionActor {
    type Context = Context<Self>;
}

impl Handler<Lifecycle> for SessionActor {
    type Result = ();

    fn handle(&mut self, lifecycle: Lifecycle, ctx: &mut Context<Self>) {
        match lifecycle {
            Lifecycle::Disband | Lifecycle::Died("tracker" | "output") => ctx.stop(),
            // The tracker can still close the stream. Disbanding then closes the keeper's socket, which stops the agent.
            Lifecycle::Died(name) => {
                let fault = Fault::new(ErrorCode::Internal, format!("the {name} actor panicked"));
                self.tracker
                    .do_send(Observed([Observation::Failed(fault), Observation::Gone].into_iter().collect(), None));
            }
        }
    }
}

/// Starts actors as members of one session.
#[derive(Clone)]
pub(super) struct Crew {
    session: Addr<SessionActor>,
    alive: watch::Receiver<()>,
    pub(super) span: Span,
}

/// Reports an actor's end, however it comes. After a disbanding nobody listens.
struct Lifeline(Addr<SessionActor>, &'static str);

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.0.do_send(Lifecycle::Died(self.1));
    }
}

impl Crew {
    pub(super) fn start<A: Actor<Context = Context<A>>>(&self, name: &'static str, actor: A) -> Addr<A> {
        self.start_in(Context::new(), name, actor)
    }

    fn start_in<A: Actor<Context = Context<A>>>(&self, mut ctx: Context<A>, name: &'static str, actor: A) -> Addr<A> {
        let (mut alive, lifeline) = (self.alive.clone(), Lifeline(self.session.clone(), name));
        let disbanded = async move {
            let _lifeline = lifeline;
            _ = alive.changed().await;
        };
        ctx.spawn(disbanded.into_actor(&actor).map(|(), _, ctx| ctx.stop()));
        ctx.run(actor)
    }

    pub(super) fn disband(&self) {
        self.session.do_send(Lifecycle::Disband);
    }
}

/// Starts the keeper and the actors. Call it on an arbiter. On failure, whatever was started stops by itself.
pub(crate) fn start(blueprint: Blueprint) -> io::Result<Ends> {
    let Blueprint {
        provider,
        program,
        helper_program,
        cwd,
        plan,
        mut scratch,
        home,
        lock,
        redactor,
        config,
        keep_orphans,
        span,
    } = blueprint;
    let Plan { launch, dialect: state_machine } = plan;
    let (session_ctx, tracker_ctx, dialect_ctx) = (Context::new(), Context::new(), Context::new());
    let (tracker, dialect): (Addr<TrackerActor>, Addr<DialectActor>) = (tracker_ctx.address(), dialect_ctx.address());
    let (alive, credits) = (watch::Sender::new(()), Credits::default());
    let crew = Crew { session: session_ctx.address(), alive: alive.subscribe(), span };

    for (name, contents) in &launch.files {
        scratch.write(name, contents)?;
    }
    let mut calls = None;
    if launch.calls_back {
        scratch.make()?;
        calls = Some(crew.start("calls", Calls::bind(&scratch.socket(), dialect.clone())?));
    }

    let Stdio { agent, input, output, errors } = match launch.connection {
        Connection::Pipes => Stdio::pipes()?,
        Connection::Terminal { rows, cols } => Stdio::terminal(rows, cols)?,
    };
    let (keeper, socket) = Keeper::start(&helper_program, agent)?;
    let spawn = Spawn {
        program: program.clone().into(),
        args: launch.args,
        env: launch.env.iter().map(|(name, value)| (name.clone(), value.clone())).collect(),
        cwd: cwd.into(),
        terminal: errors.is_none(),
        scratch: scratch.path().into(),
    };
    let orders = crew.start("writer", Writer::new(socket.try_clone()?.into())?);
    let supervisor = Supervisor::new(keeper, socket, orders, program.display().to_string(), dialect.clone())?;
    let supervisor = crew.start("supervisor", supervisor);

    let readers = match errors {
        Some(errors) => vec![
            crew.start("reader", PipeReader::new(output, ByLines::new(credits.clone()), dialect.clone())?).recipient(),
            crew.start("reader", StderrReader::new(errors, AsItComes(Heard::Stderr), dialect.clone())?).recipient(),
        ],
        None => {
            vec![crew.start("reader", PtyReader::new(output, AsItComes(Heard::Terminal), dialect.clone())?).recipient()]
        }
    };
    let wiring = Wiring {
        crew: crew.clone(),
        credits: credits.clone(),
        tracker: tracker.clone(),
        supervisor: supervisor.clone(),
        writer: crew.start("writer", Writer::new(input)?),
        readers,
        calls,
    };
    crew.start_in(dialect_ctx, "dialect", DialectActor::new(Translator::new(state_machine), redactor, wiring));

    let ((emit, events), (report, progress)) = (mpsc::unbounded_channel(), watch::channel(Progress::default()));
    let output = Output { events: emit, progress: report, awaited: HashMap::new(), crew: crew.clone() };
    let tracker_actor = TrackerActor {
        grace: config.timeouts.grace,
        permit: lock.map(|path| (crew.start("permit", Permit::new(path, tracker.clone())), false)),
        spawn: Some(Box::new(spawn)),
        tracker: Tracker::new(config, Instant::now(), SystemTime::now()),
        provider,
        keep_orphans,
        credits: credits.clone(),
        dialect,
        supervisor: Some(supervisor),
        timeouts: crew.start("timeouts", InputTimeouts::new(tracker.clone().recipient())),
        armed: None,
        output: crew.start("output", output),
    };
    crew.start_in(tracker_ctx, "tracker", tracker_actor);
    session_ctx.run(SessionActor { tracker: tracker.clone(), _alive: alive, _scratch: scratch, _home: home });
    Ok(Ends { tracker, events, progress, credits })
}
