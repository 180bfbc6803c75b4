//! The protocol's invariants, checked on plain JSON so that a mistake in the crate's own types cannot hide.

#[cfg(test)]
mod tests;
mod violation;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

pub use violation::{Breach, Violation};

const REQUIRED_COUNTS: [&str; 5] = ["user", "unowned", "background", "monitor", "agent"];
const OPTIONAL_COUNTS: [&str; 2] = ["orphan", "input"];
const BASIS_PREFIXES: [&str; 4] = ["marker:", "fallback:", "cancel:", "codex:"];
const CANCEL_BASES: [&str; 4] = ["marker:interrupted", "cancel:restored", "cancel:withdrawn", "codex:interrupted"];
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
#[derive(Debug, Default)]
pub struct Checker {
    position: u64,
    numbering_base: u64,
    failed_to_start: bool,
    counts: Counts,
    /// Everything that has begun and not ended, with the count that it belongs in.
    open: HashMap<Thing, &'static str>,
    announced: HashSet<Thing>,
    running: Option<String>,
    non_blocking: HashSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Thing {
    Turn(String),
    Task(String),
    Orphan(u64),
    Request(String),
}

impl Thing {
    fn name(&self) -> String {
        match self {
            Self::Turn(id) => format!("turn {id}"),
            Self::Task(id) => format!("task {id}"),
            Self::Orphan(pid) => format!("orphan {pid}"),
            Self::Request(id) => format!("request {id}"),
        }
    }
}

impl Checker {
    /// Takes the next message.
    pub fn push(&mut self, message: &Value) -> Result<(), Breach> {
        self.position += 1;
        self.take(message).map_err(|violation| self.breach(violation))
    }

    /// Checks that the stream may end here.
    pub fn finish(self) -> Result<(), Breach> {
        let violation = if self.position == 0 {
            Violation::Opening
        } else if let Some(name) = self.open.keys().map(Thing::name).min() {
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
            self.numbering_base = message["seq"].as_u64().filter(|seq| *seq > CLOCK_NUMBERS).map_or(0, |seq| seq - 1);
        }
        ensure(message["seq"] == self.numbering_base.saturating_add(self.position), || Violation::Sequence)?;
        let kind = text(message, "/type")?;
        match (self.position, kind) {
            (1, "ready") => {}
            (1, "error") => self.failed_to_start = true,
            (1, _) | (_, "ready") => return Err(Violation::Opening),
            _ => ensure(!self.failed_to_start, || Violation::Opening)?,
        }
        self.take_counts(message)?;
        match message.get("turn") {
            Some(_) => self.take_turn(kind, message)?,
            None if matches!(kind, "turn_start" | "turn_end") => return Err(Violation::Field("/turn")),
            // The answer to a question that has outlived its turn may not name that turn.
            None if kind == "ack" && message["request"].as_str().is_some_and(|id| self.non_blocking.contains(id)) => {}
            None if matches!(kind, "ack" | "input_request") => {
                let task = message["task"].as_str().or(message["task"]["id"].as_str());
                self.expect_task(task.ok_or(Violation::Field("/turn"))?)?;
            }
            None => {}
        }
        self.take_lifetimes(kind, message)
    }

    fn take_counts(&mut self, message: &Value) -> Checked {
        let given = message["outstanding"].as_object().ok_or(Violation::Field("/outstanding"))?;
        let count = |(key, value): (&String, &Value)| {
            Ok((key.clone(), value.as_u64().ok_or_else(|| Violation::CountValue(key.clone()))?))
        };
        let counts = given.iter().map(count).collect::<Checked<Counts>>()?;
        let is_expected = |key: &str| match self.position {
            1 => REQUIRED_COUNTS.contains(&key) || OPTIONAL_COUNTS.contains(&key) && counts.contains_key(key),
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
        let turn = Thing::Turn(id.into());
        match self.open.get(&turn) {
            Some(known) => ensure(*known == owner, || Violation::KindChanged(id.into()))?,
            None if self.announced.contains(&turn) => {
                let may_outlive = message["request"].as_str().is_some_and(|id| self.non_blocking.contains(id));
                return ensure(kind == "input_resolved" && may_outlive, || Violation::TurnEnded(id.into()));
            }
            None if matches!((kind, owner), ("ack", "user") | ("turn_start", "unowned")) => self.begin(&turn, owner)?,
            None => return Err(Violation::TurnUnannounced(id.into())),
        }
        match kind {
            "turn_start" => {
                ensure(self.running.replace(id.into()).is_none(), || Violation::TurnsOverlap(id.into()))?;
                message.get("caused_by").map_or(Ok(()), |_| self.expect_task(text(message, "/caused_by")?))
            }
            "turn_end" => {
                self.running.take_if(|running| running == id);
                self.end(&turn)?;
                check_ending(message)
            }
            "text" | "thinking" | "text_delta" | "thinking_delta" | "tool_use" | "tool_result" | "input_request" => {
                ensure(self.running.as_deref() == Some(id), || Violation::TurnNotStarted(id.into()))
            }
            _ => Ok(()),
        }
    }

    /// Tasks, orphans and requests. The first two may return under an id that has ended.
    fn take_lifetimes(&mut self, kind: &str, message: &Value) -> Checked {
        let task = || text(message, "/task/id").map(|id| Thing::Task(id.into()));
        let orphan = || message["process"]["pid"].as_u64().map(Thing::Orphan).ok_or(Violation::Field("/process/pid"));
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
                let request = Thing::Request(id.into());
                ensure(!self.announced.contains(&request), || Violation::Repeated(request.name()))?;
                if message["request"]["blocking"] == false {
                    self.non_blocking.insert(id.into());
                }
                self.begin(&request, "input")
            }
            "input_resolved" => self.end(&Thing::Request(text(message, "/request")?.into())),
            _ => Ok(()),
        }
    }

    fn begin(&mut self, thing: &Thing, count: &'static str) -> Checked {
        self.announced.insert(thing.clone());
        ensure(self.open.insert(thing.clone(), count).is_none(), || Violation::Repeated(thing.name()))
    }

    fn end(&mut self, thing: &Thing) -> Checked {
        ensure(self.open.remove(thing).is_some(), || Violation::NotOpen(thing.name()))
    }

    fn expect_task(&self, id: &str) -> Checked {
        ensure(self.announced.contains(&Thing::Task(id.into())), || Violation::TaskUnannounced(id.into()))
    }
}

fn check_ending(message: &Value) -> Checked {
    let basis = text(message, "/basis")?;
    let is_known = basis == "error" || BASIS_PREFIXES.iter().any(|prefix| basis.starts_with(prefix));
    ensure(is_known, || Violation::Field("/basis"))?;
    let outcome = one_of(message, "/outcome", &["success", "error", "cancelled"])?;
    let agrees = match outcome {
        "cancelled" => CANCEL_BASES.contains(&basis),
        _ => !basis.starts_with("cancel:") && basis != "marker:interrupted",
    };
    ensure(agrees, || Violation::OutcomeAgainstBasis(basis.into()))?;
    if outcome == "error" {
        text(message, "/error")?;
        text(message, "/failure")?;
    }
    ensure(message["usage"].is_object(), || Violation::Field("/usage"))
}

fn text<'a>(message: &'a Value, pointer: &'static str) -> Checked<&'a str> {
    message.pointer(pointer).and_then(Value::as_str).ok_or(Violation::Field(pointer))
}

fn one_of(message: &Value, pointer: &'static str, allowed: &[&'static str]) -> Checked<&'static str> {
    let given = text(message, pointer)?;
    allowed.iter().copied().find(|value| *value == given).ok_or(Violation::Field(pointer))
}

fn ensure(holds: bool, violation: impl FnOnce() -> Violation) -> Checked {
    if holds { Ok(()) } else { Err(violation()) }
}
