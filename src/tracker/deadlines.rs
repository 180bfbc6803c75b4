//! The safety nets. Deadlines are derived from the state, so none can outlive what it guards.

use std::time::{Duration, Instant};

use super::{Phase, Tracker, presence::Presence};
use crate::messages::{Basis, Ending, ErrorCode, Failure, Fault, RequestId, RequestState, Resolution};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    SessionLimit,
    TurnLimit,
    Startup,
    Expiry(RequestId),
    Confirmation,
    Wake,
    Unmatched,
    Stall,
    Interrupt,
    Cancel,
}

impl Tracker {
    /// When [`Tracker::handle_timeout`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.next_due().map(|(at, _)| at)
    }

    /// Acts on every deadline that has passed. Calling it early or twice is harmless.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.now = now;
        while let Some((_, due)) = self.next_due().filter(|(at, _)| *at <= now) {
            self.act_on(due);
            self.settle();
        }
    }

    /// Says that the agent could not be heard until then, because the client was not reading.
    pub fn excuse_silence(&mut self, until: Instant) {
        self.excused_until = self.excused_until.max(until);
    }

    /// The date that lies this far ahead, as the wire spells it.
    pub(super) fn date_in(&self, wait: Duration) -> String {
        let (then, date) = self.wall_clock;
        let date = date.checked_add(self.now.saturating_duration_since(then).saturating_add(wait));
        let date = date.and_then(|date| jiff::Timestamp::try_from(date).ok()).unwrap_or(jiff::Timestamp::MAX);
        format!("{:.6}", date.display_with_offset(jiff::tz::Offset::UTC))
    }

    pub(super) fn time_waits_for_people(&mut self) {
        let (waited, since) = self.waited;
        let waited = waited + since.map_or(Duration::ZERO, |since| self.now.saturating_duration_since(since));
        self.waited = (waited, self.requests.hold_up(self.turns.running_ref()).then_some(self.now));
    }

    fn next_due(&self) -> Option<(Instant, Due)> {
        if !matches!(self.phase, Phase::Open | Phase::Finishing) {
            return None;
        }
        let timeouts = &self.config.timeouts;
        let after = |since: Option<Instant>, wait, due| Some((since?.max(self.excused_until).checked_add(wait)?, due));
        let limit = |began: Instant, waited_before: Duration, limit: Option<Duration>, due| {
            let (waited, None) = self.waited else { return None };
            Some((began.checked_add(limit?)?.checked_add(waited.saturating_sub(waited_before))?, due))
        };
        let session_limit = limit(self.began, Duration::ZERO, timeouts.session, Due::SessionLimit);
        if self.agent.presence != Presence::Up {
            let began = (self.agent.presence == Presence::Starting).then_some(self.excused_until);
            let startup = after(began, timeouts.startup, Due::Startup);
            return startup.into_iter().chain(session_limit).min();
        }
        let running = self.turns.running.as_ref().filter(|running| running.given_up.is_none());
        let turn_limit =
            running.and_then(|running| limit(running.began.0, running.began.1, timeouts.turn, Due::TurnLimit));
        let awaits_person = self.requests.hold_up(self.turns.running_ref());
        let idle_since = |since: Option<Instant>| since.and(since.max(self.turns.idle_since));
        let turn = match &self.turns.running {
            Some(running) => match &running.given_up {
                Some((_, at)) => after(Some(*at), timeouts.interrupt, Due::Interrupt),
                None if awaits_person => None,
                None if running.interrupted => after(Some(running.heard_at), timeouts.confirmation, Due::Cancel),
                None if !running.open_tools.is_empty() => None,
                None => after(Some(running.heard_at), timeouts.stall, Due::Stall),
            },
            None if self.tasks.wake_expected() => after(idle_since(self.tasks.last_held_at), timeouts.wake, Due::Wake),
            None if awaits_person => None,
            None => after(idle_since(self.turns.sent.as_ref().map(|sent| sent.at)), timeouts.unmatched, Due::Unmatched),
        };
        let expiry = self.requests.next_due(RequestState::Pending).map(|(at, id)| (at, Due::Expiry(id)));
        let confirmation = self.requests.next_due(RequestState::Answering).and_then(|(at, _)| {
            Some((at.max(self.excused_until.checked_add(timeouts.confirmation)?), Due::Confirmation))
        });
        [turn, expiry, confirmation, turn_limit, session_limit].into_iter().flatten().min()
    }

    fn act_on(&mut self, due: Due) {
        let timeouts = self.config.timeouts;
        let passed = |limit: Option<Duration>| format!("the time limit of {:?} has passed", limit.unwrap_or_default());
        match due {
            Due::SessionLimit => self.fail(Fault::new(ErrorCode::Timeout, passed(timeouts.session))),
            Due::TurnLimit => {
                self.give_up_on_running(Ending::failed(Basis::TIMEOUT, Failure::Timeout, passed(timeouts.turn)))
            }
            Due::Startup => {
                let (agent, wait) = (&self.config.agent, timeouts.startup);
                let message = format!("{agent} was not ready after {wait:?}; run it by hand in this folder to see why");
                self.fail(Fault::new(ErrorCode::Startup, message));
            }
            Due::Expiry(id) => self.deny_request(id, Resolution::Expired),
            Due::Confirmation => {
                let message = format!("the agent did not confirm an answer within {:?}", timeouts.confirmation);
                self.fail(Fault::new(ErrorCode::Unresponsive, message));
            }
            Due::Wake => self.release_held_tasks(),
            Due::Unmatched => {
                let message = format!("the agent did not take the prompt within {:?}", timeouts.unmatched);
                self.give_up_on_sent(Ending::failed(Basis::UNMATCHED, Failure::Undelivered, message));
            }
            Due::Stall => {
                let message = format!("the agent was silent for {:?}", timeouts.stall);
                self.give_up_on_running(Ending::failed(Basis::STALLED, Failure::Stalled, message));
            }
            Due::Interrupt | Due::Cancel => {
                let wait = if due == Due::Cancel { timeouts.confirmation } else { timeouts.interrupt };
                let message = format!("the agent did not stop within {wait:?} of an interrupt");
                self.fail(Fault::new(ErrorCode::Unresponsive, message));
            }
        }
    }
}
