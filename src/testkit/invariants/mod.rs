//! The protocol's invariants, checked on plain JSON so that a mistake in the crate's own types cannot hide.

mod control;
mod fields;
#[cfg(test)]
mod tests;
mod violation;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use self::fields::{Vocabulary, one_of, text};
pub use violation::{Breach, Violation};

const REQUIRED_COUNTS: [&str; 5] = ["user", "unowned", "background", "monitor", "agent"];
const OPTIONAL_COUNTS: [&str; 2] = ["orphan", "input"];
/// These are left out at zero.
const PASSING_COUNTS: [&str; 2] = ["call", "steer"];
/// What may follow a fatal `error`. An orphan that is first seen as the session closes begins there too.
const CLOSING_TYPES: [&str; 4] = ["turn_end", "task_end", "orphan_start", "orphan_end"];
/// A session that a pool has reopened counts on from the Unix time in microseconds, and any other from 1.
const CLOCK_NUMBERS: u64 = 1_000_000_000_000_000;

type Counts = BTreeMap<String, u64>;
type Checked<T = ()> = Result<T, Violation>;

/// Checks a finished stream.
pub fn check(stream: &[Value]) -> Result<(), Breach> {
    let mut checker = Checker::default();
    stream.iter().try_for_each(|message| checker.push(message))?;
    checker.finish()
}

/// Checks a stream one message at a time; [`Violation`] lists the rules.
///
/// It keeps ids and no messages, so its memory does not grow with content. Unknown types and fields pass.
/// A stream whose first message has no `at` is held to the rules of Turnwise 0.1.0 and the Python agent-proxy.
#[derive(Debug, Default)]
pub struct Checker {
    position: u64,
    last_seq: u64,
    is_stored: bool,
    vocabulary: Vocabulary,
    stage: Stage,
    counts: Counts,
    /// Everything that has begun and not ended, with the count that it belongs in.
    open: HashMap<Subject, &'static str>,
    announced: HashSet<Subject>,
    running: Option<String>,
    non_blocking: HashSet<String>,
    cancelled: HashSet<String>,
    /// The turn that each open steer is for, if that was open.
    steered_turns: HashMap<String, Option<String>>,
    /// Whether a steer has been dropped without a cancel, which only the closing sequence may do.
    must_close: bool,
}

#[derive(Clone, Copy, Debug, Default)]
enum Stage {
    #[default]
    Unopened,
    FailedToStart,
    Open,
    /// A fatal `error` has come.
    Closing,
    /// An `error` with `ends_work` has come, and something that was running has not ended yet.
    EndingWork,
}

/// Something that begins and ends within a stream.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Subject {
    Turn(String),
    Task(String),
    Orphan(u64),
    Request(String),
    Call(String),
    Steer(String),
}

impl Subject {
    fn name(&self) -> String {
        match self {
            Self::Turn(id) => format!("turn {id}"),
            Self::Task(id) => format!("task {id}"),
            Self::Orphan(pid) => format!("orphan {pid}"),
            Self::Request(id) => format!("request {id}"),
            Self::Call(id) => format!("call {id}"),
            Self::Steer(id) => format!("steer {id}"),
        }
    }
}

impl Checker {
    /// A checker for a stored session's stream, from its first event on. Such a stream may lack deltas, and has no
    /// fatal `error`.
    pub fn stored() -> Self {
        Self { is_stored: true, ..Self::default() }
    }

    /// Takes the next message.
    pub fn push(&mut self, message: &Value) -> Result<(), Breach> {
        self.position += 1;
        self.take(message).map_err(|violation| self.breach(violation))
    }

    /// Checks that the stream may end here.
    pub fn finish(self) -> Result<(), Breach> {
        let violation = if self.position == 0 {
            Violation::Opening
        } else if let Some(name) = self.open.keys().map(Subject::name).min() {
            Violation::NeverEnds(name)
        } else if let Some((key, _)) = self.counts.iter().find(|(_, count)| **count > 0) {
            Violation::CountLeft(key.clone())
        } else {
            return Ok(());
        };
        Err(self.breach(violation))
    }

    fn breach(&self, violation: Violation) -> Breach {
        Breach { position: self.position, violation }
    }

    fn take(&mut self, message: &Value) -> Checked {
        if self.position == 1 {
            self.last_seq = message["seq"].as_u64().filter(|seq| *seq > CLOCK_NUMBERS).map_or(0, |seq| seq - 1);
            self.vocabulary = Vocabulary::of(message);
        }
        self.take_seq(message)?;
        let kind = text(message, "/type")?;
        self.take_stage(kind, message)?;
        self.take_counts(message)?;
        match message.get("turn") {
            Some(_) => self.take_turn(kind, message)?,
            None => self.take_without_turn(kind, message)?,
        }
        self.take_lifetimes(kind, message)?;
        self.take_control(kind, message)?;
        self.vocabulary.check(kind, message)
    }

    fn take_seq(&mut self, message: &Value) -> Checked {
        let seq = message["seq"].as_u64().filter(|seq| *seq > self.last_seq).ok_or(Violation::Sequence)?;
        // Deltas come only while a turn runs, so no gap at another time can be theirs.
        let may_lack_deltas = self.is_stored && self.running.is_some();
        ensure(seq - 1 == self.last_seq || may_lack_deltas, || Violation::Sequence)?;
        self.last_seq = seq;
        Ok(())
    }

    fn has_running_work(&self) -> bool {
        self.running.is_some() || self.open.keys().any(|subject| matches!(subject, Subject::Task(_)))
    }

    fn take_stage(&mut self, kind: &str, message: &Value) -> Checked {
        let is_fatal = kind == "error" && message["fatal"] == true;
        let ends_work = kind == "error" && message["ends_work"] == true;
        if matches!(self.stage, Stage::EndingWork) && !self.has_running_work() {
            self.stage = Stage::Open;
        }
        self.stage = match (self.stage, kind) {
            (Stage::Unopened, "ready") => Stage::Open,
            (Stage::Unopened, "error") => {
                ensure(is_fatal || self.vocabulary == Vocabulary::Original, || Violation::Field("/fatal"))?;
                Stage::FailedToStart
            }
            (Stage::Unopened | Stage::FailedToStart, _) | (_, "ready") => return Err(Violation::Opening),
            (Stage::Closing, _) if !CLOSING_TYPES.contains(&kind) => return Err(Violation::AfterFatal(kind.into())),
            (Stage::EndingWork, _) if !CLOSING_TYPES.contains(&kind) => return Err(Violation::WorkGoesOn(kind.into())),
            (Stage::Open, _) if is_fatal && self.is_stored => return Err(Violation::Field("/fatal")),
            (Stage::Open, _) if is_fatal => Stage::Closing,
            (Stage::Open, _) if ends_work => Stage::EndingWork,
            (stage, _) => stage,
        };
        Ok(())
    }

    fn take_counts(&mut self, message: &Value) -> Checked {
        let given = message["outstanding"].as_object().ok_or(Violation::Field("/outstanding"))?;
        let count = |(key, value): (&String, &Value)| {
            Ok((key.clone(), value.as_u64().ok_or_else(|| Violation::CountValue(key.clone()))?))
        };
        let mut counts = given.iter().map(count).collect::<Checked<Counts>>()?;
        for key in PASSING_COUNTS {
            counts.entry(key.to_owned()).or_default();
        }
        let is_expected = |key: &str| match self.position {
            1 => {
                REQUIRED_COUNTS.contains(&key)
                    || PASSING_COUNTS.contains(&key)
                    || OPTIONAL_COUNTS.contains(&key) && counts.contains_key(key)
            }
            // One worker may take requests, and the next one not.
            _ if self.is_stored && key == "input" => counts.contains_key(key),
            _ => self.counts.contains_key(key),
        };
        for key in REQUIRED_COUNTS.into_iter().chain(OPTIONAL_COUNTS).chain(counts.keys().map(String::as_str)) {
            ensure(is_expected(key) == counts.contains_key(key), || Violation::CountKey(key.into()))?;
        }
        // The messages of one event all carry the counts as they stand after it, so a count may be early. But a change
        // in the counts shows that an event has ended, and by then the messages must have caught up.
        if counts != self.counts {
            for (key, &count) in &self.counts {
                let open = self.open.values().filter(|counted_in| *counted_in == key).count();
                ensure(open as u64 == count, || Violation::CountLate(key.clone()))?;
            }
            self.counts = counts;
        }
        Ok(())
    }

    fn take_turn(&mut self, kind: &str, message: &Value) -> Checked {
        let id = text(message, "/turn/id")?;
        let owner = one_of(message, "/turn/kind", &["user", "unowned"])?;
        let turn = Subject::Turn(id.into());
        if kind == "ack" && message["repeated"] == true {
            // It names the turn of the first prompt with its key, which may have ended, and opens nothing.
            text(message, "/key")?;
            return ensure(self.announced.contains(&turn), || Violation::TurnUnannounced(id.into()));
        }
        let is_submit = kind == "ack" && message["command"] == "submit";
        let may_begin = match owner {
            "user" => is_submit || (kind == "ack" && message.get("command").is_none()),
            _ => kind == "turn_start",
        };
        match self.open.get(&turn) {
            Some(_) if is_submit => return Err(Violation::Repeated(turn.name())),
            Some(known) => ensure(*known == owner, || Violation::KindChanged(id.into()))?,
            None if self.announced.contains(&turn) => {
                let may_outlive = kind == "input_resolved" && self.names_non_blocking_request(message);
                return ensure(may_outlive, || Violation::TurnEnded(id.into()));
            }
            None if may_begin => self.begin(&turn, owner)?,
            None => return Err(Violation::TurnUnannounced(id.into())),
        }
        match kind {
            "turn_start" => {
                ensure(self.running.replace(id.into()).is_none(), || Violation::TurnsOverlap(id.into()))?;
                message.get("caused_by").map_or(Ok(()), |_| self.expect_task(text(message, "/caused_by")?))
            }
            "turn_end" => {
                self.running.take_if(|running| running == id);
                self.end(&turn)
            }
            "text" | "thinking" | "text_delta" | "thinking_delta" | "tool_use" | "tool_result" | "input_request"
            | "task_event" | "plan" | "tool_call" | "hook_call" => {
                ensure(self.running.as_deref() == Some(id), || Violation::TurnNotStarted(id.into()))
            }
            _ => Ok(()),
        }
    }

    fn take_without_turn(&self, kind: &str, message: &Value) -> Checked {
        match kind {
            "turn_start" | "turn_end" => Err(Violation::Field("/turn")),
            "ack" if message["command"] == "submit" || message["command"] == "cancel" => Err(Violation::Field("/turn")),
            "ack" if ["steer", "configure", "tool_reply", "hook_reply"].iter().any(|it| message["command"] == *it) => {
                Ok(())
            }
            // The answer to a question that has outlived its turn may not name that turn.
            "ack" if self.names_non_blocking_request(message) => Ok(()),
            "ack" | "input_request" => {
                let task = message["task"].as_str().or(message["task"]["id"].as_str());
                self.expect_task(task.ok_or(Violation::Field("/turn"))?)
            }
            "task_event" => {
                let id = text(message, "/task/id")?;
                ensure(self.open.contains_key(&Subject::Task(id.into())), || Violation::TaskNotLive(id.into()))
            }
            _ => Ok(()),
        }
    }

    fn names_non_blocking_request(&self, message: &Value) -> bool {
        message["request"].as_str().is_some_and(|id| self.non_blocking.contains(id))
    }

    /// Tasks, orphans and requests. The first two may return under an id that has ended.
    fn take_lifetimes(&mut self, kind: &str, message: &Value) -> Checked {
        let task = || text(message, "/task/id").map(|id| Subject::Task(id.into()));
        let orphan = || message["process"]["pid"].as_u64().map(Subject::Orphan).ok_or(Violation::Field("/process/pid"));
        match kind {
            "task_start" => match one_of(message, "/task/kind", &["shell", "unknown", "monitor", "agent"])? {
                "shell" | "unknown" => self.begin(&task()?, "background"),
                count => self.begin(&task()?, count),
            },
            "task_end" => self.end(&task()?),
            "orphan_start" => self.begin(&orphan()?, "orphan"),
            "orphan_end" => self.end(&orphan()?),
            "input_request" => {
                let id = text(message, "/request/id")?;
                if message["request"]["blocking"] == false {
                    self.non_blocking.insert(id.into());
                }
                self.begin_once(&Subject::Request(id.into()), "input")
            }
            "ack" if message["command"] == "answer" => {
                let request = Subject::Request(text(message, "/request")?.into());
                ensure(self.open.contains_key(&request), || Violation::NotOpen(request.name()))
            }
            "ack" if message["command"] == "stop_task" => {
                let id = text(message, "/task/id")?;
                ensure(self.open.contains_key(&task()?), || Violation::TaskNotLive(id.into()))
            }
            "input_resolved" => self.end(&Subject::Request(text(message, "/request")?.into())),
            _ => Ok(()),
        }
    }

    fn begin(&mut self, subject: &Subject, count: &'static str) -> Checked {
        self.announced.insert(subject.clone());
        ensure(self.open.insert(subject.clone(), count).is_none(), || Violation::Repeated(subject.name()))
    }

    fn end(&mut self, subject: &Subject) -> Checked {
        ensure(self.open.remove(subject).is_some(), || Violation::NotOpen(subject.name()))
    }

    fn expect_task(&self, id: &str) -> Checked {
        ensure(self.announced.contains(&Subject::Task(id.into())), || Violation::TaskUnannounced(id.into()))
    }
}

fn ensure(holds: bool, violation: impl FnOnce() -> Violation) -> Checked {
    if holds { Ok(()) } else { Err(violation()) }
}
