//! A session with its stream, which is held to the invariants when the session finishes.

use futures::{FutureExt, StreamExt, stream::BoxStream};
use serde_json::json;
use turnwise::{
    Event, EventKind, Events, ForSession, InputRequest, Outcome, Pool, Reply, Request, Session, TaskContent,
    ToolAction, ToolResult, ToolStatus, ToolUse, Turn, TurnEnd, Update,
    testkit::{Step, script},
};

use super::{checked, kinds};

pub struct Client {
    pub session: Session,
    events: BoxStream<'static, Event>,
    seen: Vec<Event>,
}

impl Client {
    pub async fn open(request: Request<ForSession>) -> Self {
        let (session, events): (Session, Events) = request.open().await.unwrap();
        Self { session, events: events.fuse().boxed(), seen: Vec::new() }
    }

    pub async fn open_in(pool: &Pool, request: Request<ForSession>) -> Self {
        let session = pool.open(request).await.unwrap();
        let events = session.subscribe(1).map(|update| match update {
            Update::Event(event) => Event::clone(&event),
            Update::Missed(state) => panic!("events were missed before {state:?}"),
        });
        Self { session: Session::clone(&session), events: events.fuse().boxed(), seen: Vec::new() }
    }

    pub async fn submit(&self, steps: impl IntoIterator<Item = Step>) -> Turn {
        self.session.submit(script(steps)).await.unwrap()
    }

    pub async fn turn(&self, steps: impl IntoIterator<Item = Step>) -> TurnEnd {
        self.submit(steps).await.await.unwrap()
    }

    pub async fn succeed(&self, steps: impl IntoIterator<Item = Step>) -> TurnEnd {
        succeeded(self.submit(steps).await).await
    }

    /// Reads on to the next event of this type.
    pub async fn until(&mut self, kind: &str) -> Event {
        loop {
            let event = self.events.next().await.unwrap_or_else(|| panic!("the stream ended with no {kind}"));
            self.seen.push(event.clone());
            if <&str>::from(&event.kind) == kind {
                return event;
            }
        }
    }

    pub async fn next_request(&mut self) -> InputRequest {
        let EventKind::InputRequest { request, .. } = self.until("input_request").await.kind else { unreachable!() };
        *request
    }

    /// Replies to the next approval, which must be about this command.
    pub async fn reply_about(&mut self, command: &str, reply: Reply) {
        let request = self.next_request().await;
        assert_eq!(request.approval().unwrap().action, ToolAction::Run { command: command.to_owned() });
        self.session.answer(request.id, reply).await.unwrap();
    }

    pub async fn finish(mut self) -> Record {
        self.session.finish().await.unwrap();
        while let Some(event) = self.events.next().await {
            self.seen.push(event);
        }
        Record(checked(self.seen.clone()))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if std::thread::panicking() {
            while let Some(Some(event)) = self.events.next().now_or_never() {
                self.seen.push(event);
            }
            eprintln!("{}", story(&self.seen));
        }
    }
}

pub async fn succeeded(turn: Turn) -> TurnEnd {
    let end = turn.await.unwrap();
    assert_eq!(end.outcome, Outcome::Success, "{end:?}");
    end
}

fn story(events: &[Event]) -> String {
    String::from_iter(events.iter().map(|event| format!("{:.500}\n", json!(event).to_string())))
}

/// The whole stream of a session.
pub struct Record(pub Vec<Event>);

/// A tool call with its one result.
#[derive(Debug)]
pub struct ToolRun<'a> {
    pub call: &'a ToolUse,
    pub result: &'a ToolResult,
}

impl Record {
    pub fn count(&self, kind: &str) -> usize {
        kinds(&self.0).into_iter().filter(|seen| *seen == kind).count()
    }

    /// The calls of the main agent and its subagents, in order.
    pub fn tool_runs(&self) -> Vec<ToolRun<'_>> {
        let mut calls: Vec<&ToolUse> = Vec::new();
        let mut results: Vec<&ToolResult> = Vec::new();
        for event in &self.0 {
            match &event.kind {
                EventKind::ToolUse(call) => calls.push(call),
                EventKind::ToolResult(result) => results.push(result),
                EventKind::TaskEvent(news) => match &news.event {
                    TaskContent::ToolUse(call) => calls.push(call),
                    TaskContent::ToolResult(result) => results.push(result),
                    _ => {}
                },
                _ => {}
            }
        }
        let with_result = |call: &'_ ToolUse| {
            let own = Vec::from_iter(results.iter().copied().filter(|result| result.tool_use_id == call.tool_use_id));
            let [result] = own[..] else { panic!("{call:?} has {} results", own.len()) };
            result
        };
        calls.into_iter().map(|call| ToolRun { call, result: with_result(call) }).collect()
    }

    /// How each call with this action ended.
    pub fn statuses(&self, action: &ToolAction) -> Vec<ToolStatus> {
        self.tool_runs().iter().filter(|run| run.call.action == *action).map(|run| run.result.status).collect()
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", story(&self.0));
        }
    }
}
