//! Lets a quick stream of deltas gather for a moment, as a network card does with its interrupts.
//!
//! A real agent writes a few deltas at a time, and waking for them costs far more than handling them. So while deltas
//! keep coming, the library's own thread naps when it has nothing left to do, and then takes them all in one wake.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use crate::{
    messages::{Content, Observation},
    sys::lines::READ_SIZE,
};

/// The most that anything is delayed. With the kernel's slack it stays under a millisecond.
const NAP: Duration = Duration::from_micros(700);
/// Wakes that are further apart than this are no stream.
const LONGEST_GAP: Duration = Duration::from_millis(2);
/// A short answer is over before this many wakes, and is not delayed at all.
const WAKES_BEFORE_A_NAP: u32 = 16;
/// An agent that writes this much at once could fill its pipe during a nap.
const BULK_BYTES: usize = READ_SIZE / 2;

thread_local! {
    static PACE: RefCell<Pace> = RefCell::default();
}

#[derive(Default)]
struct Pace {
    /// Whether this wake has brought deltas.
    has_deltas: bool,
    /// Whether it has brought anything that a nap should not follow.
    is_urgent: bool,
    last_deltas: Option<Instant>,
    /// How many wakes in a row have brought deltas in quick succession.
    streak: u32,
}

/// Takes what one read of an agent's output has come to.
pub(super) fn note_read(bytes: usize, facts: &[Observation]) {
    PACE.with_borrow_mut(|pace| pace.note_read(bytes, facts));
}

/// Call it when the thread has nothing left to do.
pub(super) fn nap_if_streaming() {
    if PACE.with_borrow_mut(|pace| pace.wants_nap(Instant::now())) {
        std::thread::sleep(NAP);
    }
}

impl Pace {
    fn note_read(&mut self, bytes: usize, facts: &[Observation]) {
        let is_delta = |fact: &Observation| {
            matches!(
                fact,
                Observation::Activity | Observation::Content(Content::TextDelta(_) | Content::ThinkingDelta(_))
            )
        };
        if bytes < BULK_BYTES && facts.iter().all(is_delta) {
            self.has_deltas |= !facts.is_empty();
        } else {
            self.is_urgent = true;
        }
    }

    fn wants_nap(&mut self, now: Instant) -> bool {
        let is_urgent = std::mem::take(&mut self.is_urgent);
        if !std::mem::take(&mut self.has_deltas) {
            return false;
        }
        let is_quick = self.last_deltas.replace(now).is_some_and(|last| now - last < LONGEST_GAP);
        self.streak = if is_quick { self.streak.saturating_add(1) } else { 0 };
        self.streak >= WAKES_BEFORE_A_NAP && !is_urgent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the last of many wakes, which are this far apart and each bring this read, is followed by a nap.
    fn naps(wakes: u32, gap: Duration, bytes: usize, facts: &[Observation]) -> bool {
        let mut pace = Pace::default();
        let start = Instant::now();
        let mut wants_nap = false;
        for wake in 0..wakes {
            pace.note_read(bytes, facts);
            wants_nap = pace.wants_nap(start + gap * wake);
        }
        wants_nap
    }

    #[test]
    fn only_a_long_and_quick_stream_of_small_deltas_is_gathered() {
        let delta = [Observation::Content(Content::TextDelta("a".to_owned()))];
        let block = [Observation::Content(Content::Text("a".to_owned()))];
        assert!(naps(100, NAP, 300, &delta));
        assert!(!naps(5, NAP, 300, &delta));
        assert!(!naps(100, Duration::from_millis(20), 300, &delta));
        assert!(!naps(100, NAP, READ_SIZE, &delta));
        assert!(!naps(100, NAP, 300, &block));
    }
}
