//! Random prompts, cancels, steers, answers, calls to the host, slow reads and signals, with every turn held to the three promises.
//!
//! `CHAOS_TURNS` is the number of turns on each agent, and `CHAOS_SEED` the seed. The seed fixes the choices, and
//! the agents' own timing still varies.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use futures::FutureExt;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};
use turnwise::{
    Claude, Codex, CodexExec, Driver, Event, EventKind, Events, Fault, Feature, Outcome, PolicyDecision, Reply,
    Session, Shutdown,
    dialects::{Options, Plan, Provider, Site},
    messages::{Command, TurnId, TurnKind},
    testkit::{Cli, Step, Testbed, script},
};

use crate::{
    checked,
    echo::parrot,
    pool::{PATIENCE, agents, processes},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Agent {
    ClaudeHeadless,
    ClaudeTui,
    CodexAppServer,
    CodexExec,
    Fake,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Answer,
    Stream,
    Approval,
    HostCall,
    Background,
    ApiError,
}

#[derive(Clone, Copy, Debug)]
enum Mischief {
    Cancel,
    Steer,
    StopReading,
    Pause,
    Freeze,
    Kill,
}

struct Chaos {
    agent: Agent,
    bed: Testbed,
    driver: Driver,
    random: StdRng,
    /// What happened, for the report.
    tally: BTreeMap<String, usize>,
    turns: usize,
    steers: usize,
}

/// One session's record.
#[derive(Default)]
struct Record {
    events: Vec<Event>,
    prompts: HashMap<TurnId, (String, Work)>,
    open: Vec<TurnId>,
    allowed: HashSet<String>,
    cancelled: HashSet<TurnId>,
    /// The mark in each accepted steer.
    steers: Vec<String>,
    /// How many requests the model had had before this session.
    earlier_requests: usize,
    was_signalled: bool,
}

/// The arguments of the host's tool, which say how it behaves.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Errand {
    takes_ms: u64,
    panics: bool,
}

async fn run_errand(errand: Errand) -> &'static str {
    sleep(Duration::from_millis(errand.takes_ms)).await;
    assert!(!errand.panics, "as scripted");
    "done"
}

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Lets `codex exec` take its one prompt through a session, where the turn can be awaited and cancelled.
struct ExecAsSession(CodexExec);

impl Provider for ExecAsSession {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn program(&self) -> &std::path::Path {
        self.0.program()
    }

    fn install_hint(&self) -> &str {
        self.0.install_hint()
    }

    fn features(&self) -> turnwise::Features {
        self.0.features()
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        let plain_text = "any text".into();
        let mut site = site;
        site.single_prompt = Some(&plain_text);
        self.0.plan(options, site)
    }
}

impl Chaos {
    fn new(agent: Agent) -> Self {
        let bed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap().with_cli(Cli::Codex).unwrap();
        let driver = match agent {
            Agent::ClaudeHeadless => bed.driver(Claude::on_path()),
            Agent::ClaudeTui => bed.driver(Claude::on_path().tui()),
            Agent::CodexAppServer => bed.driver(Codex::on_path()),
            Agent::CodexExec => bed.driver(ExecAsSession(Codex::on_path().exec())),
            Agent::Fake => Ok(parrot(&bed)),
        };
        let random = StdRng::seed_from_u64(setting("CHAOS_SEED", 7501) + agent as u64);
        Self { agent, driver: driver.unwrap(), bed, random, tally: BTreeMap::new(), turns: 0, steers: 0 }
    }

    fn has(&self, feature: Feature) -> bool {
        self.driver.provider().features().contains(feature)
    }

    fn moment(&mut self, longest_ms: u64) -> Duration {
        Duration::from_millis(self.random.gen_range(0..longest_ms))
    }

    /// A prompt whose every text, and whose file, bears its own mark.
    fn prompt(&mut self) -> (String, (String, Work)) {
        use Work::*;
        self.turns += 1;
        let mark = format!("mark-{}-", self.turns);
        if self.agent == Agent::Fake {
            return (mark.clone(), (mark, Answer));
        }
        let mut choices = vec![Answer, Answer, Stream, Approval, Approval, Background, ApiError];
        if self.has(Feature::HostTools) {
            choices.extend([HostCall, HostCall]);
        }
        let work = *choices.choose(&mut self.random).unwrap();
        let (touch, is_claude) =
            (format!("touch {mark}"), matches!(self.agent, Agent::ClaudeHeadless | Agent::ClaudeTui));
        let first = match (work, is_claude) {
            (Answer, _) => None,
            (Stream, _) => Some(Step::say(&mark).repeated(10, self.moment(20))),
            (Approval, true) => Some(Step::tool("Bash", json!({"command": touch}))),
            (Approval, false) => {
                let input = json!({"cmd": touch, "sandbox_permissions": "require_escalated", "justification": "chaos"});
                Some(Step::tool("exec_command", input))
            }
            (HostCall, _) => {
                let input = json!({"takes_ms": self.random.gen_range(0..400), "panics": self.random.gen_ratio(1, 5)});
                Some(Step::tool(if is_claude { "mcp__host__errand" } else { "errand" }, input))
            }
            (Background, true) => Some(Step::tool("Bash", json!({"command": "sleep 0.3", "run_in_background": true}))),
            (Background, false) => Some(Step::tool("exec_command", json!({"cmd": "sleep 0.5", "yield_time_ms": 250}))),
            (ApiError, _) => Some(Step::http_error(400, "invalid_request_error", "as scripted")),
        };
        let delay = *[Duration::ZERO, self.moment(250)].choose(&mut self.random).unwrap();
        (script(first.into_iter().chain([Step::say(&mark)]).map(|step| step.delayed(delay))), (mark, work))
    }

    async fn open(&mut self, record: &mut Record) -> (Session, Events) {
        let mut options = Options::default();
        options.cwd = Some(self.bed.project());
        options.takes_input = self.has(Feature::InputRequests);
        options.deltas = self.has(Feature::Deltas) && self.random.r#gen();
        // Long enough for a busy machine, and short enough to wait out for a frozen agent.
        let (timeouts, patience) = (&mut options.timeouts, Duration::from_secs(10));
        (timeouts.stall, timeouts.unmatched, timeouts.confirmation) = (patience, patience, patience);
        (timeouts.turn, timeouts.startup) = (Some(2 * patience), 3 * patience);
        let first = self.prompt();
        let mut request = self.driver.session().options(options);
        if self.has(Feature::HostTools) {
            request = request.tool("errand", "Runs an errand.", run_errand);
        }
        if self.has(Feature::Policy) && self.random.r#gen() {
            let thinking = self.moment(100);
            request = request.policy(move |_| sleep(thinking).map(|()| PolicyDecision::Defer));
        }
        let (session, events) = request.start().await.unwrap();
        record.submit(&session, first).await;
        (session, events)
    }

    fn signal(&self, signal: Signal) {
        for pid in agents(&self.bed, "") {
            _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
        }
    }

    async fn make_mischief(&mut self, session: &Session, record: &mut Record) {
        use Mischief::*;
        let steer_weight = if self.has(Feature::Steer) { 100 } else { 0 };
        let weights = [(Cancel, 100), (Steer, steer_weight), (StopReading, 30), (Pause, 10), (Kill, 8), (Freeze, 1)];
        let (mischief, _) = *weights.choose_weighted(&mut self.random, |(_, weight)| *weight).unwrap();
        *self.tally.entry(format!("{mischief:?}")).or_default() += 1;
        record.was_signalled |= matches!(mischief, Freeze | Kill);
        match mischief {
            Cancel => {
                if let Some(&turn) = record.open.choose(&mut self.random) {
                    record.cancelled.insert(turn);
                    _ = session.cancel(turn).await;
                }
            }
            Steer => {
                if let Some(&turn) = record.open.choose(&mut self.random) {
                    self.steers += 1;
                    let mark = format!("steer-{}-", self.steers);
                    // The text has no script, so the model goes on with that of the turn.
                    if session.send(Command::Steer { turn, text: mark.clone() }).await.is_ok() {
                        record.steers.push(mark);
                    }
                }
            }
            StopReading => sleep(self.moment(400)).await,
            Pause => {
                self.signal(Signal::STOP);
                sleep(self.moment(600)).await;
                self.signal(Signal::CONT);
            }
            Freeze => {
                self.signal(Signal::STOP);
                session.shutdown(Shutdown::Finish);
            }
            Kill => self.signal(Signal::KILL),
        }
    }

    async fn session(&mut self, last_turn: usize) {
        let mut record = Record { earlier_requests: self.bed.model().requests().len(), ..Record::default() };
        let (session, mut events) = self.open(&mut record).await;
        let last_turn = last_turn.min(self.turns + if self.agent == Agent::CodexExec { 0 } else { 30 });
        let (mut heard_at, mut next_mischief) = (Instant::now(), Instant::now() + self.moment(1500));
        loop {
            let Ok(event) = timeout_at(next_mischief, events.next()).await else {
                assert!(heard_at.elapsed() < PATIENCE, "it hangs after {:#?}", record.events);
                self.make_mischief(&session, &mut record).await;
                next_mischief = Instant::now() + self.moment(1500);
                continue;
            };
            let Some(event) = event else { break };
            heard_at = Instant::now();
            if self.random.gen_ratio(1, 20) {
                next_mischief = heard_at;
            }
            match (&event.kind, event.turn) {
                (EventKind::InputRequest { request, .. }, _) => {
                    let reply = [Reply::Allow, Reply::Allow, Reply::Deny, Reply::Dismiss].choose(&mut self.random);
                    if reply == Some(&Reply::Allow) {
                        record.allowed.extend(request.approval().map(|approval| approval.operation.clone()));
                    }
                    sleep(self.moment(30)).await;
                    _ = session.answer(request.id, reply.unwrap().clone()).await;
                }
                (EventKind::TurnStart { .. }, Some(turn)) if turn.kind == TurnKind::Unowned => {
                    record.open.push(turn.id)
                }
                (EventKind::Steered(steered), _) => {
                    *self.tally.entry(format!("steers that ended as {:?}", steered.state)).or_default() += 1;
                    record.open.extend(steered.as_turn.filter(|turn| !record.open.contains(turn)));
                }
                (EventKind::CallEnd { reason, .. }, _) => {
                    *self.tally.entry(format!("calls that ended as {reason:?}")).or_default() += 1;
                }
                (EventKind::TurnEnd(_), Some(turn)) => record.open.retain(|open| *open != turn.id),
                _ => {}
            }
            record.events.push(event);
            while self.turns < last_turn && record.open.len() < self.random.gen_range(1..4) {
                if !record.submit(&session, self.prompt()).await {
                    self.turns -= 1;
                    break;
                }
            }
            if record.open.is_empty() {
                session.shutdown(Shutdown::Finish);
            }
        }
        assert_eq!(processes(&self.bed, ""), [0; 0], "a process is left");
        self.judge(record, &session).await;
    }

    async fn judge(&mut self, record: Record, session: &Session) {
        let events = checked(record.events);
        let story = || String::from_iter(events.iter().map(|event| format!("{:.400}\n", json!(event).to_string())));
        // Only a signal interrupts `codex exec`, and that ends its session.
        let may_fail = record.was_signalled || (self.agent == Agent::CodexExec && !record.cancelled.is_empty());
        assert!(may_fail || session.closed().await.is_ok(), "the session failed unprovoked:\n{}", story());
        for request in self.bed.model().requests().iter().skip(record.earlier_requests) {
            let body = request.body.to_string();
            let repeated = record.steers.iter().find(|mark| body.matches(*mark).count() > 1);
            assert_eq!(repeated, None, "the model saw a steer twice:\n{}", story());
        }
        for (id, (mark, work)) in record.prompts.iter().filter(|_| events.len() > 1) {
            let own = || events.iter().filter(|event| event.turn.is_some_and(|turn| turn.id == *id));
            let texts = Vec::from_iter(
                own().filter_map(|it| if let EventKind::Text { text } = &it.kind { Some(text) } else { None }),
            );
            let Some(EventKind::TurnEnd(end)) = own().rfind(|_| true).map(|event| &event.kind) else { panic!("{id}") };
            let verdict = match end.outcome {
                _ if texts.iter().any(|text| text.contains("mark-") && !text.contains(mark)) => "has another's text",
                Outcome::Success if *work == Work::ApiError || !texts.iter().any(|it| it.contains(mark)) => {
                    "is a false success"
                }
                Outcome::Cancelled if !record.cancelled.contains(id) && !may_fail => "was never cancelled",
                Outcome::Error if *work != Work::ApiError && !may_fail => "failed unprovoked",
                _ if self.bed.project().join(mark).exists() && !record.allowed.iter().any(|it| it.contains(mark)) => {
                    "ran without consent"
                }
                _ => "",
            };
            assert!(verdict.is_empty(), "{id} ({mark}, {work:?}) {verdict}:\n{}", story());
            *self.tally.entry(format!("turns that ended as {:?}", end.outcome)).or_default() += 1;
        }
    }
}

impl Record {
    async fn submit(&mut self, session: &Session, (prompt, expected): (String, (String, Work))) -> bool {
        let accepted = session.submit(prompt).await.map(|turn| {
            self.prompts.insert(turn.id(), expected);
            self.open.push(turn.id());
        });
        accepted.is_ok()
    }
}

macro_rules! chaos {
    ($($test:ident: $agent:ident, $turns:literal;)+) => {$(
        #[tokio::test]
        async fn $test() {
            let (mut chaos, turns) = (Chaos::new(Agent::$agent), setting("CHAOS_TURNS", $turns) as usize);
            while chaos.turns < turns {
                chaos.session(turns).await;
            }
            println!("{:?}: {:?}", chaos.agent, chaos.tally);
        }
    )+};
}

chaos! {
    claude_headless: ClaudeHeadless, 25;
    claude_tui: ClaudeTui, 25;
    codex_app_server: CodexAppServer, 25;
    codex_exec: CodexExec, 8;
    fake: Fake, 200;
}
