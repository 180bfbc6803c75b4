//! Proptest strategies for authors of dialects: their agent's own output, reordered, repeated and cut short,
//! among a client's commands and the passing of time.

use std::time::{Duration, Instant};

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::Value;

use super::{Breach, check};
use crate::{
    dialects::{Dialect, Exit, Input, Replay},
    messages::{
        Answer, Command, Configuration, ErrorCode, Fault, Feature, HostCallId, Observation, Prompt, Reply, RequestId,
        TaskId, TurnId,
    },
    tracker::Config,
};

/// One thing that happens to a session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Move {
    /// The agent writes a line.
    Line(String),
    /// The agent draws on its terminal.
    Terminal(String),
    /// The client sends a command.
    Command(Command),
    /// Time passes.
    Wait(Duration),
}

/// Commands whose ids and keys are few, so that they often name something that is open. Tasks are `x0` to `x2`.
pub fn commands() -> impl Strategy<Value = Command> {
    let choose = |option: &str| Reply::Answers([("q-1".to_owned(), Answer::Choices(vec![option.to_owned()]))].into());
    let reply = select(vec![
        Reply::Allow,
        Reply::DenyWith("no".into()),
        Reply::Deny,
        Reply::Dismiss,
        choose("o-1"),
        choose("o-2"),
        choose("o-9"),
    ]);
    prop_oneof![
        5 => select(vec!["hi", "hi", "hi", " "]).prop_map(|text| Command::Submit(text.into())),
        2 => (0..3_u8).prop_map(|number| Command::Submit(Prompt::from("hi").key(format!("k{number}")))),
        2 => (0..7_u64).prop_map(|id| Command::Cancel { turn: TurnId(id) }),
        4 => (1..4_u64, reply).prop_map(|(id, reply)| Command::Answer { request: RequestId(id), reply }),
        1 => (0..3_u8).prop_map(|number| Command::StopTask { task: TaskId(format!("x{number}")) }),
        4 => (0..5_u64).prop_map(|id| Command::Steer { turn: TurnId(id), text: "also".into() }),
        1 => Just(Command::Configure(Configuration::default().model("other"))),
        2 => (1..5_u64).prop_map(|id| Command::ToolReply { call: HostCallId(id), output: "done".into() }),
        1 => (1..5_u64, any::<Option<bool>>())
            .prop_map(|(id, text)| Command::HookReply { call: HostCallId(id), text: text.map(|it| it.to_string()) }),
    ]
}

/// Waits that each pass one of the default deadlines.
pub fn waits() -> impl Strategy<Value = Duration> {
    select(vec![1, 4, 31, 61, 1801, 86_400]).prop_map(Duration::from_secs)
}

/// A true history, disturbed. Most of its moves keep their place, so that a dialect gets deep into a turn.
pub fn disturbed(history: Vec<Move>) -> impl Strategy<Value = Vec<Move>> {
    let disturbance = prop_oneof![
        30 => Just(Disturbance::None),
        1 => Just(Disturbance::Drop),
        1 => any::<prop::sample::Index>().prop_map(Disturbance::Cut),
        2 => any::<prop::sample::Index>().prop_map(Disturbance::Echo),
        2 => commands().prop_map(|command| Disturbance::Add(Move::Command(command))),
        1 => waits().prop_map(|wait| Disturbance::Add(Move::Wait(wait))),
    ];
    vec(disturbance, 0..=history.len()).prop_map(move |disturbances| {
        let apply = |(true_move, disturbance): (&Move, Disturbance)| match (true_move.clone(), disturbance) {
            (_, Disturbance::Drop) => vec![],
            (Move::Line(line), Disturbance::Cut(at)) => {
                vec![Move::Line(line[..line.floor_char_boundary(at.index(line.len() + 1))].to_owned())]
            }
            (kept, Disturbance::Echo(other)) => vec![kept, other.get(&history).clone()],
            (kept, Disturbance::Add(added)) => vec![kept, added],
            (kept, _) => vec![kept],
        };
        history.iter().zip(disturbances).flat_map(apply).collect()
    })
}

#[derive(Clone, Debug)]
enum Disturbance {
    None,
    Drop,
    Cut(prop::sample::Index),
    /// Any other move of the history comes here too.
    Echo(prop::sample::Index),
    Add(Move),
}

/// What a dialect did wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// It panicked.
    #[error("{0}")]
    Panic(Fault),
    /// It asks for a timeout again and again without time passing.
    #[error("the dialect's deadline does not move")]
    Spin,
    /// Its stream breaks an invariant.
    #[error(transparent)]
    Breach(#[from] Breach),
}

/// Plays the moves through a dialect and a tracker, lets the agent exit, and checks the stream, which it returns.
pub fn play(dialect: Box<dyn Dialect>, moves: &[Move]) -> Result<Vec<Value>, Flaw> {
    let features = [Feature::Images, Feature::StopTask, Feature::Steer, Feature::Configure].into();
    let mut now = Instant::now();
    let mut replay = Replay::new(dialect, Config { takes_input: true, features, ..Config::default() }, now);
    replay.input(Input::Started { pid: 1 }, now);
    for next in moves {
        match next {
            Move::Line(line) => replay.input(Input::Line(line.as_bytes()), now),
            Move::Terminal(text) => replay.input(Input::Terminal(text.as_bytes()), now),
            Move::Command(command) => _ = replay.command(command.clone(), now),
            Move::Wait(time) => {
                now += *time;
                let rings = std::iter::from_fn(|| replay.ring(now).then_some(())).take(100).count();
                if rings == 100 {
                    return Err(Flaw::Spin);
                }
            }
        }
    }
    replay.input(Input::Exited(&Exit::default()), now);
    replay.observe(Observation::Gone, now);
    if let Some(Err(fault @ Fault { code: ErrorCode::Internal, .. })) = replay.tracker().closed() {
        return Err(Flaw::Panic(fault.clone()));
    }
    let stream = Vec::from_iter(replay.take_events().iter().map(|event| serde_json::json!(event)));
    Ok(check(&stream).map(|()| stream)?)
}
