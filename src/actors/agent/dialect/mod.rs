//! Hosts any dialect. Every source feeds this one mailbox, which is what puts an agent's output and its exit in order.

mod effects;
mod scans;

use std::{
    collections::VecDeque,
    process::ExitStatus,
    time::{Duration, Instant},
};

use actix::prelude::*;
use tracing::Level;

use self::{effects::ExtraTailer, scans::Scans};
use super::{calls::Reply, tailer::Tailer, writer::Write};
use crate::{
    actors::{
        group::ActorGroup,
        message, pace,
        pauses::Pauses,
        session::{
            timeouts::Alarm,
            tracker::{Observed, TrackerActor},
        },
    },
    dialects::{Call, CallId, Exit, Input, Translator},
    env::Redactor,
    journal::credits::{Credit, Credits},
    messages::{Action, ErrorCode, Fault, Observation, Process, TaskOutput},
    sys::{
        fence::{Escape, Fence},
        keeper::Order,
        lines::{self, Frame},
        stdio,
    },
};

/// How much of the end of stderr an error quotes.
const STDERR_BYTES: usize = 2 << 10;
/// Enough for the 256 characters that a `task_end` carries.
const TASK_OUTPUT_BYTES: u64 = 2 << 10;
/// How long a stop waits for an interrupted turn's ending. With the default grace, the agent is gone in half a second.
const ENDING_PATIENCE: Duration = Duration::from_millis(150);

/// What the tracker wants of the agent.
pub(crate) struct Actions(pub(crate) Vec<Action>);

/// Something from the agent's side.
pub(crate) enum FromAgent {
    Started {
        pid: u32,
    },
    Lines(Vec<u8>, Option<Credit>),
    Terminal(Vec<u8>),
    Stderr(Vec<u8>),
    Snapshot(Vec<u8>),
    Found(Vec<u8>),
    Processes(Vec<Process>),
    Call(CallId, Call),
    CallEnded {
        id: CallId,
        delivered: bool,
    },
    /// It needs no translation.
    Fact(Observation),
    Scanned,
    /// The reply to [`Order::ReadEnd`].
    TaskOutput(Option<String>),
    Drained,
    Exited(Result<ExitStatus, Fault>),
}

/// A refused file ends the session, since the dialect would wait for it in vain.
impl From<Escape> for FromAgent {
    fn from(escape: Escape) -> Self {
        Self::Fact(Observation::Failed(Fault::new(ErrorCode::Unsupported, escape.to_string())))
    }
}

impl FromAgent {
    pub(crate) fn frame(frame: Frame, credits: &Credits) -> Self {
        match frame {
            Frame::Lines(lines) => {
                let credit = credits.charge(lines.len());
                Self::Lines(lines, Some(credit))
            }
            Frame::TooLong => Self::Fact(Observation::Notice(lines::too_long())),
        }
    }
}

/// Send all that there is to read, then [`FromAgent::Drained`].
pub(crate) struct Drain;
message!(Actions, FromAgent, Drain);

/// The way to an agent: a process of its own, or a place on a shared one.
pub(crate) trait Link {
    fn write(&self, write: Write);
    fn order(&self, order: Order);
    fn reply(&self, reply: Reply);
    /// Asks for all that is left to read, and says how many [`FromAgent::Drained`] will follow it.
    fn drain(&self) -> usize;
    /// Whether a launcher's wrapper may give the agent another view of the files than ours.
    fn is_wrapped(&self) -> bool {
        false
    }
}

/// The actors around a dialect.
pub(crate) struct Wiring {
    pub(crate) group: ActorGroup,
    pub(crate) credits: Credits,
    pub(crate) tracker: Addr<TrackerActor>,
    pub(crate) link: Box<dyn Link>,
    /// Every file that the dialect asks for is opened through it.
    pub(crate) fence: Fence,
}

/// Observations on their way to the tracker.
struct HeldBatch {
    observed: Observed,
    /// It waits for the keeper to look for orphans, so that a `turn_end` already counts the daemon that its turn left.
    awaits_scan: bool,
}

pub(crate) struct DialectActor {
    translator: Translator,
    wiring: Wiring,
    redactor: Redactor,
    transcript: Option<Addr<Tailer>>,
    status_file: Option<Addr<Tailer>>,
    extra_tailers: Vec<ExtraTailer>,
    stderr: Vec<u8>,
    /// What came before the keeper said that the agent had started, which a dialect is told first.
    early: Option<Vec<FromAgent>>,
    /// What the tracker wanted before then.
    early_actions: Vec<Action>,
    held: VecDeque<HeldBatch>,
    scans: Scans,
    alarm: Alarm,
    pauses: Pauses,
    /// Set from [`Effect::AwaitEnding`](crate::dialects::Effect::AwaitEnding) until that ending.
    awaits_ending: bool,
    /// The order to stop, while it waits for that ending.
    delayed_stop: Option<Order>,
    drains_awaited: usize,
    exit: Option<Result<ExitStatus, Fault>>,
    keeper_is_gone: bool,
}

impl DialectActor {
    pub(crate) fn new(translator: Translator, redactor: Redactor, wiring: Wiring) -> Self {
        Self {
            translator,
            wiring,
            redactor,
            transcript: None,
            status_file: None,
            extra_tailers: Vec::new(),
            stderr: Vec::new(),
            early: Some(Vec::new()),
            early_actions: Vec::new(),
            held: VecDeque::new(),
            scans: Scans::default(),
            alarm: Alarm::default(),
            pauses: Pauses::default(),
            awaits_ending: false,
            delayed_stop: None,
            drains_awaited: 0,
            exit: None,
            keeper_is_gone: false,
        }
    }

    /// The dialect's clock, which stands still while the host does not run.
    fn now(&mut self) -> Instant {
        self.pauses.running_time(Instant::now())
    }

    fn input(&mut self, input: Input<'_>) {
        let now = self.now();
        self.translator.handle_input(input, now);
    }

    fn log(&self, source: &str, bytes: &[u8]) {
        if tracing::enabled!(Level::TRACE) {
            let _span = self.wiring.group.span.enter();
            tracing::trace!(source, text = ?self.redactor.redact(&String::from_utf8_lossy(bytes)));
        }
    }

    fn act(&mut self, actions: Vec<Action>, ctx: &mut Context<Self>) {
        let now = self.now();
        for action in actions {
            self.translator.handle_action(action, now);
        }
        self.flush(None, ctx);
    }

    fn receive(&mut self, message: FromAgent, ctx: &mut Context<Self>) {
        let mut credit = None;
        match message {
            FromAgent::Started { pid } => self.input(Input::Started { pid }),
            FromAgent::Lines(lines, charge) => {
                let now = self.now();
                for line in lines::split(&lines) {
                    self.translator.handle_input(Input::Line(line), now);
                }
                pace::note_read(lines.len(), self.translator.facts());
                credit = charge;
            }
            FromAgent::Terminal(bytes) => {
                self.log("pty", &bytes);
                self.input(Input::Terminal(&bytes));
            }
            FromAgent::Stderr(bytes) => {
                self.log("stderr", &bytes);
                self.stderr.extend(bytes);
                // Twice what is quoted, so that a secret on the edge is still whole when it is redacted.
                self.stderr.drain(..self.stderr.len().saturating_sub(2 * STDERR_BYTES));
            }
            FromAgent::Snapshot(bytes) => self.input(Input::Snapshot(&bytes)),
            FromAgent::Found(bytes) => self.input(Input::Found(&bytes)),
            FromAgent::Processes(found) => self.input(Input::Processes(&found)),
            FromAgent::Call(id, call) => self.input(Input::Call(id, &call)),
            FromAgent::CallEnded { id, delivered } => self.input(Input::CallEnded { id, delivered }),
            FromAgent::Fact(fact @ (Observation::OrphanStarted(_) | Observation::OrphanEnded(_))) => {
                self.wiring.tracker.do_send(Observed([fact].into_iter().collect(), None));
            }
            FromAgent::Fact(fact) => self.translator.observe(fact),
            FromAgent::Scanned => {
                if let Some(batch) = self.held.front_mut() {
                    batch.awaits_scan = false;
                }
            }
            FromAgent::TaskOutput(text) => self.fill_in_task_output(text),
            FromAgent::Drained => self.drains_awaited -= 1,
            FromAgent::Exited(exit) => {
                self.exit = Some(exit);
                self.keeper_is_gone = true;
                self.drains_awaited += self.wiring.link.drain();
                self.drain_files(ctx);
            }
        }
        self.flush(credit, ctx);
    }

    fn drain_files(&mut self, ctx: &Context<Self>) {
        // One of our own, so that the count falls to zero even with nothing to read.
        ctx.address().do_send(FromAgent::Drained);
        self.drains_awaited += 1;
        let extra = self.extra_tailers.iter().map(|extra| &extra.tailer);
        for tailer in self.transcript.iter().chain(&self.status_file).chain(extra) {
            tailer.do_send(Drain);
            self.drains_awaited += 1;
        }
    }

    /// A deadline means "nothing came", which is only known once the files have been read to their ends.
    fn ring(&mut self, ctx: &mut Context<Self>) {
        self.alarm.clear();
        if self.is_due() {
            self.drain_files(ctx);
        }
        self.flush(None, ctx);
    }

    fn is_due(&mut self) -> bool {
        let now = self.now();
        self.translator.deadline().is_some_and(|deadline| deadline <= now)
    }

    fn all_drained(&mut self) {
        let is_due = self.is_due();
        match self.exit.take() {
            Some(Ok(status)) => {
                let stderr = self.end_of_stderr();
                self.input(Input::Exited(&Exit { status, stderr }));
            }
            Some(Err(mut fault)) => {
                // A launcher's wrapper says there why it could not start the agent.
                let stderr = self.end_of_stderr();
                if fault.code == ErrorCode::Startup && !stderr.is_empty() {
                    fault.message = format!("{}: {stderr}", fault.message);
                }
                self.translator.observe(Observation::Failed(fault));
            }
            None if is_due && !self.keeper_is_gone => return self.input(Input::Timeout),
            None => return,
        }
        self.translator.observe(Observation::Gone);
    }

    fn end_of_stderr(&self) -> String {
        let stderr = self.redactor.redact(&String::from_utf8_lossy(&self.stderr));
        stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_BYTES))..].trim().to_owned()
    }

    fn flush(&mut self, credit: Option<Credit>, ctx: &mut Context<Self>) {
        for effect in self.translator.take_effects() {
            self.perform(effect, ctx);
        }
        let mut observations = self.translator.take_observations();
        if !observations.facts.is_empty() {
            let mut awaits_scan = false;
            for fact in &mut observations.facts {
                awaits_scan |= self.scans.is_due_after(fact);
                self.awaits_ending &= !matches!(fact, Observation::TurnEnded(_));
                self.complete(fact);
            }
            if awaits_scan {
                self.wiring.link.order(Order::Scan);
            }
            self.held.push_back(HeldBatch { observed: Observed(observations, credit), awaits_scan });
        }
        while let Some(batch) = self.held.pop_front_if(|batch| !batch.awaits_scan || self.keeper_is_gone) {
            self.wiring.tracker.do_send(batch.observed);
        }
        if !self.awaits_ending {
            self.send_delayed_stop();
        }
        self.set_alarm(ctx);
    }

    fn set_alarm(&mut self, ctx: &mut Context<Self>) {
        match self.translator.deadline() {
            Some(deadline) if self.drains_awaited == 0 && !self.keeper_is_gone => {
                let next_look = self.pauses.watch_running_time(Instant::now(), deadline);
                self.alarm.set(next_look, ctx, Self::ring);
            }
            _ => self.pauses.stop_watching(),
        }
    }

    fn send_delayed_stop(&mut self) {
        if let Some(order) = self.delayed_stop.take() {
            self.wiring.link.order(order);
        }
    }

    /// The keeper replies in order, and before the scan that a task's end is held for.
    fn fill_in_task_output(&mut self, text: Option<String>) {
        for fact in self.held.iter_mut().flat_map(|batch| &mut batch.observed.0.facts) {
            if let Observation::TaskEnded { output: output @ Some(TaskOutput::File(_)), .. } = fact {
                *output = text.map(TaskOutput::Text);
                return;
            }
        }
    }

    /// Does for a fact what a pure dialect cannot: reads the file that it names, and takes out secrets.
    fn complete(&self, fact: &mut Observation) {
        let prose = match fact {
            Observation::TaskEnded { output, .. } => {
                if let Some(TaskOutput::File(path)) = output {
                    if self.wiring.link.is_wrapped() {
                        // Out here the path may lead nowhere, or to a file that the wrapper hides from the agent.
                        self.wiring.link.order(Order::ReadEnd { path: path.clone().into(), bytes: TASK_OUTPUT_BYTES });
                    } else {
                        *output = stdio::end_of_file(path, TASK_OUTPUT_BYTES).ok().map(TaskOutput::Text);
                    }
                }
                None
            }
            Observation::Failed(fault) | Observation::Error(fault) | Observation::Configured(Err(fault)) => {
                Some(&mut fault.message)
            }
            Observation::Notice(notice) => Some(&mut notice.text),
            Observation::TurnEnded(ending) | Observation::PromptRefused(_, ending) => ending.0.error.as_mut(),
            _ => None,
        };
        if let Some(prose) = prose {
            *prose = self.redactor.redact(prose);
        }
    }
}

impl Actor for DialectActor {
    type Context = Context<Self>;
}

impl Handler<Actions> for DialectActor {
    type Result = ();

    fn handle(&mut self, Actions(actions): Actions, ctx: &mut Context<Self>) {
        if self.early.is_some() {
            self.early_actions.extend(actions);
        } else {
            self.act(actions, ctx);
        }
    }
}

impl Handler<FromAgent> for DialectActor {
    type Result = ();

    fn handle(&mut self, message: FromAgent, ctx: &mut Context<Self>) {
        match (&mut self.early, &message) {
            (Some(_), FromAgent::Started { .. } | FromAgent::Exited(_)) => {
                let early = self.early.take().unwrap_or_default();
                self.receive(message, ctx);
                let actions = std::mem::take(&mut self.early_actions);
                self.act(actions, ctx);
                for message in early {
                    self.receive(message, ctx);
                }
            }
            (Some(early), _) => early.push(message),
            (None, FromAgent::Drained) if self.drains_awaited == 1 => {
                self.all_drained();
                self.receive(message, ctx);
                // Nothing may follow `Gone`: the tracker would take it for the next agent's.
                if self.keeper_is_gone {
                    self.wiring.group.stop();
                    ctx.stop();
                }
            }
            (None, _) => self.receive(message, ctx),
        }
    }
}

/// It comes by way of this mailbox so that it follows the tracker's last actions.
impl Handler<Order> for DialectActor {
    type Result = ();

    fn handle(&mut self, order: Order, ctx: &mut Context<Self>) {
        if self.awaits_ending && matches!(order, Order::Stop { .. }) {
            self.delayed_stop = Some(order);
            ctx.run_later(ENDING_PATIENCE, |this, _| this.send_delayed_stop());
        } else {
            self.wiring.link.order(order);
        }
    }
}
