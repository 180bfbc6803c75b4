//! The wake-ups that Claude has scheduled for itself. One that may still be there counts as there.

use std::{collections::HashMap, io::BufRead};

use jiff::Timestamp;
use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::content::Message;
use crate::{
    dialects::Effects,
    messages::{Content, Observation, ToolResult, json},
};

const CREATE: &str = "CronCreate";
const DELETE: &str = "CronDelete";
const WAKEUP: &str = "ScheduleWakeup";

/// Why Claude began a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WakeSource {
    #[serde(alias = "schedule_wakeup", alias = "loop_wakeup")]
    Schedule,
    #[serde(other)]
    Other,
}

#[derive(Debug, Default)]
pub(super) struct Schedule {
    jobs: Vec<Job>,
    reported: bool,
}

#[derive(Debug)]
struct Job {
    name: Name,
    /// When it fires for the last time, in Unix milliseconds, if that is known.
    last_due: Option<i64>,
}

impl Job {
    fn is_due(&self, time: Timestamp) -> bool {
        self.last_due.is_some_and(|due| due <= time.as_millisecond())
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Name {
    Cron(String),
    /// There is one at most: each replaces the last.
    Wakeup,
}

/// The structured result of any of the three tools.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Report {
    id: Option<String>,
    recurring: Option<bool>,
    next_fire_at: Option<i64>,
    scheduled_for: Option<i64>,
    stopped: bool,
    outside_loop: bool,
}

impl Schedule {
    /// The cron jobs that Claude restores when it resumes this transcript.
    pub(super) fn inherited(mut transcript: impl BufRead, now: Timestamp) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Entry {
            message: Message,
            tool_use_result: Option<Box<RawValue>>,
        }
        let mut schedule = Self::default();
        let mut calls = HashMap::<String, String>::new();
        // It begins the names of both tools, and spares most lines a parse.
        let cron = memmem::Finder::new("Cron");
        let mut line = Vec::new();
        loop {
            line.clear();
            if !transcript.read_until(b'\n', &mut line).is_ok_and(|size| size > 0) {
                break;
            }
            let is_relevant =
                cron.find(&line).is_some() || calls.keys().any(|id| memmem::find(&line, id.as_bytes()).is_some());
            let Some(Ok(Entry { message, tool_use_result })) = is_relevant.then(|| json::parse(&line)) else {
                continue;
            };
            for content in message.content.into_content() {
                match content {
                    Content::ToolUse(call) => _ = calls.insert(call.tool_use_id, call.tool),
                    Content::ToolResult(result) => {
                        let tool = calls.remove(&result.tool_use_id).unwrap_or_default();
                        schedule.note(&tool, &result, tool_use_result.as_deref());
                    }
                    _ => {}
                }
            }
        }
        schedule.jobs.retain(|job| job.name != Name::Wakeup && !job.is_due(now));
        schedule
    }

    pub(super) fn tool_returned(
        &mut self,
        tool: &str,
        result: &ToolResult,
        report: Option<&RawValue>,
        effects: &mut Effects,
    ) {
        self.note(tool, result, report);
        self.report(effects);
    }

    fn note(&mut self, tool: &str, result: &ToolResult, report: Option<&RawValue>) {
        let report = || report.and_then(|json| serde_json::from_str::<Report>(json.get()).ok()).unwrap_or_default();
        match tool {
            _ if result.is_error => {}
            CREATE => {
                let Report { id, recurring, next_fire_at, .. } = report();
                let last_due = next_fire_at.filter(|_| recurring == Some(false));
                self.jobs.push(Job { name: Name::Cron(id.unwrap_or_default()), last_due });
            }
            DELETE => {
                if let Some(id) = report().id {
                    self.remove(&Name::Cron(id));
                }
            }
            WAKEUP => {
                let Report { scheduled_for, stopped, outside_loop, .. } = report();
                self.remove(&Name::Wakeup);
                // Only a stop is proof that a `/loop` is over.
                let last_due = scheduled_for.filter(|_| outside_loop);
                self.jobs.extend((!stopped).then_some(Job { name: Name::Wakeup, last_due }));
            }
            _ => {}
        }
    }

    /// Call it once the woken turn is open, so that the session never looks idle in between.
    /// Headless Claude does not say which job fired, so one that is due is taken for it.
    pub(super) fn fired(&mut self, time: Timestamp, effects: &mut Effects) {
        if let Some(place) = self.jobs.iter().position(|job| job.is_due(time)) {
            self.jobs.remove(place);
        }
        self.report(effects);
    }

    fn remove(&mut self, name: &Name) {
        self.jobs.retain(|job| job.name != *name);
    }

    pub(super) fn report(&mut self, effects: &mut Effects) {
        let has_any = !self.jobs.is_empty();
        if std::mem::replace(&mut self.reported, has_any) != has_any {
            effects.observe(Observation::Scheduled(has_any));
        }
    }
}

/// The reports and the marks of a woken turn are those of Claude Code 2.1.358.
#[cfg(test)]
mod tests {
    use std::{path::Path, time::Instant};

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        Claude,
        dialects::{Helpers, Input, Options, Provider, Site},
        env::Environment,
    };

    /// After any launch, since the TUI takes older entries for history.
    const DUE: i64 = 13_569_465_600_000;

    fn call(tool: &str, report: Value) -> Vec<Value> {
        let result = json!({ "type": "tool_result", "tool_use_id": "t", "is_error": report.is_string() });
        vec![
            json!({ "type": "assistant", "message": { "content": [{ "type": "tool_use", "id": "t", "name": tool }] } }),
            json!({ "type": "user", "message": { "content": [result] }, "tool_use_result": report, "toolUseResult": report }),
        ]
    }

    fn cron(id: &str, recurring: bool) -> Vec<Value> {
        call("CronCreate", json!({ "id": id, "recurring": recurring, "nextFireAt": DUE }))
    }

    fn wakeup(outside_loop: bool) -> Vec<Value> {
        call("ScheduleWakeup", json!({ "scheduledFor": DUE, "outsideLoop": outside_loop }))
    }

    /// Each dialect ignores the other's line.
    fn woken(source: &str, millisecond: i64) -> Vec<Value> {
        let time = Timestamp::from_millisecond(millisecond).unwrap().to_string();
        vec![
            json!({ "type": "command_lifecycle", "command_uuid": "u", "state": "started", "wakeup_source": source, "written_at": time }),
            json!({ "type": "user", "turnPromptId": time, "wakeupSource": source, "timestamp": time }),
        ]
    }

    /// Each step is some lines, and what both dialects should report for them.
    #[track_caller]
    fn check(steps: &[(Vec<Value>, Option<bool>)]) {
        let (root, helpers) = (Path::new("/nowhere"), Helpers::default());
        for provider in [&Claude::on_path() as &dyn Provider, &Claude::on_path().tui()] {
            let env = Environment::from_iter([("HOME", "/nowhere")]);
            let site = Site::new(root, env, root, &helpers);
            let mut dialect = provider.plan(&Options::default(), site).unwrap().dialect;
            for (lines, expected) in steps {
                let mut effects = Effects::default();
                for line in lines {
                    dialect.handle_input(Input::Line(line.to_string().as_bytes()), Instant::now(), &mut effects);
                }
                let mut facts = effects.observations.facts;
                facts.retain(|fact| matches!(fact, Observation::Scheduled(_)));
                assert_eq!(facts, Vec::from_iter(expected.map(Observation::Scheduled)), "after {lines:?}");
            }
        }
    }

    #[test]
    fn a_recurring_job_stays_until_it_is_deleted() {
        check(&[
            (call("CronCreate", json!("Error: invalid cron expression")), None),
            (cron("a", true), Some(true)),
            (cron("b", true), None),
            (woken("schedule_wakeup", DUE), None),
            (call("CronDelete", json!({ "id": "a" })), None),
            (call("CronDelete", json!({ "id": "b" })), Some(false)),
        ]);
    }

    #[test]
    fn a_one_shot_stays_until_it_has_fired() {
        check(&[
            (cron("a", false), Some(true)),
            (wakeup(true), None),
            (woken("schedule_wakeup", DUE - 1), None),
            (woken("something_else", DUE), None),
            (woken("schedule_wakeup", DUE + 1), None),
            (woken("loop_wakeup", DUE + 2), Some(false)),
        ]);
    }

    #[test]
    fn a_loop_stays_until_it_is_stopped() {
        check(&[
            (wakeup(false), Some(true)),
            (woken("loop_wakeup", DUE), None),
            (call("ScheduleWakeup", json!({ "scheduledFor": 0, "stopped": true })), Some(false)),
        ]);
    }

    #[test]
    fn a_resumed_conversation_keeps_what_was_neither_deleted_nor_due() {
        let lines =
            [cron("a", true), cron("b", true), cron("c", false), wakeup(false), call(DELETE, json!({ "id": "a" }))];
        let transcript = Vec::from_iter(lines.iter().flatten().map(Value::to_string)).join("\n");
        let names_at = |millisecond| {
            let schedule =
                Schedule::inherited(transcript.as_bytes(), Timestamp::from_millisecond(millisecond).unwrap());
            Vec::from_iter(schedule.jobs.into_iter().map(|job| job.name))
        };
        assert_eq!(names_at(DUE - 1), ["b", "c"].map(|id| Name::Cron(id.into())));
        assert_eq!(names_at(DUE), [Name::Cron("b".into())]);
    }

    #[test]
    fn a_job_with_no_report_stays() {
        check(&[(call("CronCreate", Value::Null), Some(true)), (woken("schedule_wakeup", DUE), None)]);
    }
}
