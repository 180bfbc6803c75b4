//! Plays any input to a dialect: nothing may panic, and the stream must keep the invariants.
//!
//! The format is that of the fixtures, so they are the seeds. A line that is none of their records is terminal bytes.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use serde_json::{from_slice, json};
use turnwise::{
    Prompt, Replay, Reply, Shutdown,
    dialects::{Call, CallId, Helpers, Input, Options, Provider, Site},
    messages::{Command, RequestId, TurnId},
    tracker::Config,
};

/// The name and the value in `[time,{"name":value}]` or `[time,"name"]`.
fn record(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = line.strip_suffix(b"]")?.splitn(3, |byte| *byte == b'"').skip(1);
    let (name, rest) = (parts.next()?, parts.next()?);
    Some((name, rest.get(1..rest.len().saturating_sub(1)).unwrap_or_default()))
}

pub fn play(provider: &dyn Provider, bytes: &[u8], single_prompt: Option<&Prompt>) {
    let mut options = Options::default();
    options.deltas = single_prompt.is_none();
    options.takes_input = single_prompt.is_none();
    let root = Path::new("/testbed");
    let helpers = Helpers::default();
    let mut site = Site::new(root, [("HOME", root)].into_iter().collect(), root, &helpers);
    site.single_prompt = single_prompt;
    let plan = provider.plan(&options, site);
    let mut now = Instant::now();
    let mut config = Config::default();
    config.takes_input = true;
    let mut replay = Replay::new(plan.unwrap().dialect, config, now);
    for line in bytes.split(|byte| *byte == b'\n') {
        now += Duration::from_millis(100);
        let text = |json| from_slice::<String>(json).unwrap_or_default();
        match record(line).unwrap_or_default() {
            (b"started", pid) => replay.input(Input::Started { pid: from_slice(pid).unwrap_or(1) }, now),
            (b"line", line) => replay.input(Input::Line(line), now),
            (b"terminal", json) => replay.input(Input::Terminal(text(json).as_bytes()), now),
            (b"snapshot", json) => replay.input(Input::Snapshot(text(json).as_bytes()), now),
            (b"processes", json) => {
                replay.input(Input::Processes(&from_slice::<Vec<_>>(json).unwrap_or_default()), now)
            }
            (b"call", json) => {
                from_slice(json)
                    .into_iter()
                    .for_each(|(id, call): (CallId, Call)| replay.input(Input::Call(id, &call), now));
            }
            (b"call_ended", json) => {
                from_slice(json)
                    .into_iter()
                    .for_each(|(id, delivered)| replay.input(Input::CallEnded { id, delivered }, now));
            }
            (b"submit", json) => _ = replay.command(Command::Submit(text(json).into()), now),
            (b"cancel", _) => (1..4).for_each(|id| _ = replay.command(Command::Cancel { turn: TurnId(id) }, now)),
            (b"allow", _) => _ = replay.command(Command::Answer { request: RequestId(1), reply: Reply::Allow }, now),
            (b"timeout", _) => now += Duration::from_secs(10),
            _ => replay.input(Input::Terminal(line), now),
        }
        replay.ring(now);
    }
    replay.end(Shutdown::Now("the end".to_owned()), now);
    turnwise::testkit::check(&Vec::from_iter(replay.take_events().iter().map(|event| json!(event)))).unwrap();
}
