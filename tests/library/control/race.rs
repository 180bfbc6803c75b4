//! Steers race against the ends of turns and against cancels. The model's requests say what became of each.
//!
//! `RACE_STEERS` is the number of steers on each agent, and `RACE_SEED` the seed. The seed fixes the choices, and the
//! agents' own timing still varies.

use std::collections::BTreeMap;

use futures::future::join_all;
use rand::{Rng, SeedableRng, rngs::StdRng};
use tokio::time::sleep;
use turnwise::{Claude, Codex, TurnId, messages::SteerState};

use super::{client::succeeded, *};

/// Each request holds the whole history, so a long race is spread over sessions.
const STEERS_PER_SESSION: usize = 25;

struct Race {
    random: StdRng,
    turns: usize,
    steers: usize,
    /// How many steers have ended in each way, for the report.
    tally: BTreeMap<String, usize>,
}

struct EndedSteer {
    mark: String,
    state: SteerState,
    was_cancel_sent: bool,
}

impl Race {
    /// Half of the moments are close together, since an idle machine ends a turn within a few milliseconds.
    fn moment(&mut self) -> Duration {
        let longest = if self.random.r#gen() { 15_000 } else { 120_000 };
        Duration::from_micros(self.random.gen_range(0..longest))
    }

    /// The model's reply, one or two steers and perhaps a cancel each come at a moment of their own.
    async fn turn(&mut self, setup: &Setup, client: &Client) -> Vec<EndedSteer> {
        self.turns += 1;
        let gate = format!("gate-{}-", self.turns);
        let first = match self.random.gen_range(0..3) {
            0 => setup.call_host("order", json!({"id": 7})),
            1 => Step::say("word ").repeated(5, Duration::from_millis(4)),
            _ => Step::say("done"),
        };
        let turn = client.submit([first.held(&gate)]).await;
        let id = turn.id();
        if self.random.gen_ratio(4, 5) {
            setup.reached_model(&gate).await;
        }

        let reply_at = self.moment();
        let cancel_at = self.random.gen_ratio(1, 3).then(|| self.moment());
        let mut steers = Vec::new();
        for _ in 0..self.random.gen_range(1..=2) {
            self.steers += 1;
            steers.push(steer(client, id, format!("steer-{}-", self.steers), self.moment(), cancel_at.is_some()));
        }
        let reply = async {
            sleep(reply_at).await;
            setup.bed.model().release(&gate);
        };
        let cancel = async {
            sleep(cancel_at?).await;
            client.session.cancel(id).await.ok()
        };
        let (ended, (), _) = tokio::join!(join_all(steers), reply, cancel);
        let end = turn.await.unwrap();
        assert!(
            end.outcome == Outcome::Success || (end.outcome == Outcome::Cancelled && cancel_at.is_some()),
            "{end:?}"
        );
        ended
    }

    async fn session(&mut self, setup: Setup, last_steer: usize) {
        let client = Client::open(setup.session().tool("order", "Finds an order.", |_: Lookup| ready("found"))).await;
        let mut ended = Vec::new();
        while self.steers < last_steer {
            ended.extend(patiently(self.turn(&setup, &client)).await);
        }
        // A steer that joined a turn which was then cancelled reaches the model only with the next.
        patiently(client.succeed([Step::say("last")])).await;

        let bodies = Vec::from_iter(setup.bed.model().requests().iter().map(|request| request.body.to_string()));
        let history = setup.last_request().body.to_string();
        for EndedSteer { mark, state, was_cancel_sent } in ended {
            let most_in_a_request = bodies.iter().map(|body| body.matches(&mark).count()).max().unwrap();
            assert!(most_in_a_request <= 1, "the model saw {mark} twice, which was {state:?}");
            if state == SteerState::Dropped {
                assert!(was_cancel_sent, "{mark} was dropped with no cancel");
                assert_eq!(most_in_a_request, 0, "the model saw {mark}, which was dropped");
            } else {
                assert!(history.contains(&mark), "{mark} was {state:?}, and is lost");
            }
            let rival = if was_cancel_sent { "a cancel" } else { "the turn's end" };
            *self.tally.entry(format!("{state:?} against {rival}")).or_default() += 1;
        }
        patiently(client.finish()).await;
    }
}

async fn steer(client: &Client, turn: TurnId, mark: String, moment: Duration, was_cancel_sent: bool) -> EndedSteer {
    sleep(moment).await;
    let state = match client.session.steer(turn, format!("{mark}\nReply with exactly: heard")).await.unwrap() {
        SteerOutcome::Joined => SteerState::Joined,
        SteerOutcome::Dropped => SteerState::Dropped,
        // The cancel can reach an agent that has just begun on the steer.
        SteerOutcome::Requeued(later) if was_cancel_sent => {
            assert_ne!(later.await.unwrap().outcome, Outcome::Error);
            SteerState::Requeued
        }
        SteerOutcome::Requeued(later) => {
            succeeded(later).await;
            SteerState::Requeued
        }
    };
    EndedSteer { mark, state, was_cancel_sent }
}

async fn no_steer_is_lost_or_seen_twice(new_setup: fn() -> Setup) {
    let steers = setting("RACE_STEERS", 25) as usize;
    let random = StdRng::seed_from_u64(setting("RACE_SEED", 1));
    let mut race = Race { random, turns: 0, steers: 0, tally: BTreeMap::new() };
    while race.steers < steers {
        race.session(new_setup(), steers.min(race.steers + STEERS_PER_SESSION)).await;
    }
    println!("{} steers: {:?}", race.steers, race.tally);
}

#[tokio::test]
async fn claude() {
    no_steer_is_lost_or_seen_twice(|| Setup::claude(Claude::on_path())).await;
}

#[tokio::test]
async fn codex() {
    no_steer_is_lost_or_seen_twice(|| Setup::codex(Codex::on_path())).await;
}
