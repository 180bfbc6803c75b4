//! A `result` line, which waits for whatever else its turn's ending and counts depend on.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{
    Headless,
    goal::Goal,
    line::{Kind, Line},
    result_line::ResultLine,
    turn::HeadlessTurn,
};
use crate::dialects::Effects;

/// How long a result waits for Claude's list of hooks, or for the transcript. Both take milliseconds.
const PATIENCE: Duration = Duration::from_secs(5);

/// A result that waits, and the lines that have come after it.
#[derive(Debug)]
pub(super) struct HeldLines {
    lines: Vec<Vec<u8>>,
    pub(super) until: Instant,
}

impl Headless {
    /// Keeps this line for later if it is, or follows, a result that must wait. Returns whether it has.
    pub(super) fn hold(&mut self, kind: Kind, bytes: &[u8], now: Instant, effects: &mut Effects) -> bool {
        if self.held.is_none() && kind == Kind::Result && self.result_must_wait(effects) {
            self.held = Some(HeldLines { lines: Vec::new(), until: now + PATIENCE });
        }
        let Some(held) = self.held.as_mut().filter(|_| kind != Kind::ControlResponse) else {
            return false;
        };
        held.lines.push(bytes.to_vec());
        true
    }

    /// Goes on with the held lines, if what they wait for has come.
    pub(super) fn release(&mut self, now: Instant, effects: &mut Effects) {
        if self.held.is_none() || self.result_must_wait(effects) {
            return;
        }
        for line in self.held.take().into_iter().flat_map(|held| held.lines) {
            self.read(&line, now, effects);
            effects.end_moment();
        }
    }

    /// Goes on with the held lines, without what they wait for.
    pub(super) fn stop_waiting(&mut self, now: Instant, effects: &mut Effects) {
        while self.held.is_some() {
            self.hooks.listed(&Value::Null);
            self.goal.read(&[]);
            self.release(now, effects);
        }
    }

    fn result_must_wait(&mut self, effects: &mut Effects) -> bool {
        if self.turn.is_none() {
            return false;
        }
        let transcript = self.transcripts.join(format!("{}.jsonl", self.session_id));
        let awaits_goal = self.goal.look_up(&transcript, effects);
        let awaits_hooks = self.hooks.look_up(effects);
        awaits_goal || awaits_hooks
    }

    pub(super) fn result(&mut self, line: &Line<'_>, summary: ResultLine, effects: &mut Effects) {
        let earlier_cost =
            std::mem::replace(&mut self.total_cost, summary.total_cost_usd).or((!self.has_history).then_some(0.0));
        // A start-up failure has a result too, and its exit says the same.
        if !self.is_ready {
            return;
        }
        let is_anonymous = line.origin.is_none() && line.user_message_uuids.is_empty();
        if is_anonymous && !self.reports_lifecycle {
            self.accept(effects);
        }
        let is_anothers = |turn: &HeadlessTurn| {
            !is_anonymous && turn.uuid.as_ref().is_some_and(|uuid| !line.user_message_uuids.contains(uuid))
        };
        if let Some(mut turn) = self.turn.take_if(|turn| !is_anothers(turn)) {
            self.report_held_calls(effects);
            self.hooks.count(&mut self.tasks, effects);
            turn.unmet_goal = self.judge_goal(effects);
            turn.end(summary, earlier_cost, effects);
            self.refresh_stale_catalog(effects);
        }
    }

    /// Says why the goal is not met, if the turn that is ending leaves it so for good.
    fn judge_goal(&mut self, effects: &mut Effects) -> Option<String> {
        let Goal::Read(status) = std::mem::take(&mut self.goal) else {
            return None;
        };
        if status.met {
            return None;
        }
        // Claude puts off its check while background work runs.
        if !status.failed && self.tasks.await_all(effects) {
            self.goal = Goal::Set;
            return None;
        }
        Some(match status.reason {
            Some(reason) => format!("the goal was not met: {reason}"),
            None => "Claude stopped without confirming that the goal was met".to_owned(),
        })
    }
}
