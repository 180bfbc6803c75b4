//! Holds what is stored against what the clients and the model saw, and which tools ran.

use std::{collections::HashMap, fs, sync::Arc};

use serde_json::{Value, json};
use turnwise::testkit::Request;

use super::{
    Chaos,
    client::{Prompt, Record},
};
use crate::harness::Stream;

/// The requests in which a prompt was the newest thing that the model was told, by the prompt's mark.
type Openings = HashMap<String, Vec<Arc<Request>>>;

pub fn faults(chaos: &Chaos, records: &[Record]) -> Vec<String> {
    let openings = openings(chaos);
    let mut faults = Vec::new();
    for record in records {
        // The invariant checker sees to it that each turn ends exactly once.
        let stream = chaos.site.finished_stream(&record.key);
        let mut judge = Judge { chaos, openings: &openings, stream: &stream, answered: Vec::new() };
        let mut found = Vec::from_iter(changed_event(record, &stream));
        for prompt in &record.prompts {
            found.extend(judge.check(prompt).err().map(|fault| format!("{} {fault}", prompt.mark)));
        }
        if !found.is_empty() {
            faults.push(format!("{found:#?} in\n{stream}"));
        }
    }
    faults
}

fn openings(chaos: &Chaos) -> Openings {
    let mark = regex_lite::Regex::new(r"mark-s\d+-\d+-").unwrap();
    let mut openings = Openings::new();
    for request in chaos.site.bed.model().requests().into_iter().filter(|request| !request.tools().is_empty()) {
        // A lost turn's prompt can still be in the conversation, without a reply.
        let texts = request.last_user_texts().concat();
        if let Some(newest) = mark.find_iter(&texts).last() {
            openings.entry(newest.as_str().to_owned()).or_default().push(request);
        }
    }
    openings
}

fn changed_event(record: &Record, stream: &Stream) -> Option<String> {
    let is_lasting = |event: &&Value| event["type"] != "text_delta";
    let mut stored = stream.0.iter().filter(is_lasting);
    let changed = record.seen.values().filter(is_lasting).find(|seen| stored.next() != Some(seen))?;
    Some(format!("a client saw {changed}, which is not stored in that place"))
}

/// It takes one session's prompts in order.
struct Judge<'a> {
    chaos: &'a Chaos,
    openings: &'a Openings,
    stream: &'a Stream,
    /// The marks of the turns that have succeeded so far.
    answered: Vec<String>,
}

impl Judge<'_> {
    fn check(&mut self, prompt: &Prompt) -> Result<(), String> {
        let mark = &prompt.mark;
        let requests = self.openings.get(mark).map_or(&[][..], Vec::as_slice);
        let tool_runs = fs::read(self.chaos.tool_runs.path().join(mark)).map_or(0, |lines| lines.len());
        ensure(requests.len() <= 1, "reached the model twice")?;
        ensure(tool_runs <= 1, "ran its tool twice")?;
        if let [request] = requests {
            self.check_history(request)?;
        }

        let acks = self.stream.matching(&json!({"type": "ack", "ref": mark, "repeated": null}));
        let ack = match &acks.0[..] {
            [ack] => ack,
            [] => return ensure(!prompt.has_key && requests.is_empty(), "has no turn"),
            _ => return Err("has two turns".to_owned()),
        };
        let turn = self.stream.matching(&json!({"turn": {"id": ack["turn"]["id"]}}));
        let end = turn.only("turn_end");
        self.chaos.count(format!("turns that ended as {}", end["outcome"].as_str().unwrap()));
        ensure(turn.said().iter().all(|text| text == mark), "has another's text")?;
        if end["outcome"] != "success" {
            return ensure(end["failure"] == "session", "failed for another reason than the loss of its worker");
        }
        self.answered.push(mark.clone());
        let was_answered = requests.len() == 1 && turn.said().len() == 1;
        ensure(was_answered && tool_runs == usize::from(prompt.has_tool), "is a false success")
    }

    fn check_history(&self, request: &Request) -> Result<(), String> {
        let history = request.body.get("messages").unwrap_or(&request.body["input"]).as_array().unwrap();
        let replies = history.iter().filter(|item| item["role"] == "assistant");
        let replies = String::from_iter(replies.map(Value::to_string));
        let prompts = request.user_texts().concat();
        for mark in &self.answered {
            ensure(prompts.contains(mark), &format!("reached the model without the prompt of {mark}"))?;
            let answer = format!(r#""text":"{mark}""#);
            ensure(replies.contains(&answer), &format!("reached the model without the answer of {mark}"))?;
        }
        Ok(())
    }
}

fn ensure(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}
