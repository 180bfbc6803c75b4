//! A run's stream, read so that a person can be asked something in the middle of it.

use std::{collections::VecDeque, io, thread};

use futures::executor::block_on;
use turnwise::{
    Event, EventKind, Progress, Reply, RunStream, Session,
    messages::{InputRequest, RequestId},
};

use crate::terminal::Person;

pub struct Feed {
    stream: RunStream,
    /// What came while a person was being asked, and would have been printed over the question.
    held: VecDeque<Progress>,
}

impl Feed {
    pub fn new(stream: RunStream) -> Self {
        Self { stream, held: VecDeque::new() }
    }

    pub fn session(&self) -> &Session {
        self.stream.session()
    }

    /// Returns when the request is resolved. That may be without the person: it can expire, or the run can end.
    pub fn ask(&mut self, person: &Person, request: &InputRequest) {
        if self.held.iter().any(|item| resolves(item, request.id)) {
            return;
        }
        let session = self.stream.session().clone();
        let Ok((withdrawn, withdraw)) = io::pipe() else {
            return drop(session.answer(request.id, Reply::Dismiss));
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                if let Some(reply) = person.ask(request, &withdrawn) {
                    drop(session.answer(request.id, reply));
                }
            });
            while let Some(item) = block_on(self.stream.next()) {
                let is_resolved = resolves(&item, request.id);
                self.held.push_back(item);
                if is_resolved {
                    break;
                }
            }
            drop(withdraw);
        });
    }
}

impl Iterator for Feed {
    type Item = Progress;

    fn next(&mut self) -> Option<Progress> {
        self.held.pop_front().or_else(|| block_on(self.stream.next()))
    }
}

fn resolves(item: &Progress, id: RequestId) -> bool {
    matches!(item, Progress::Event(Event { kind: EventKind::InputResolved { request, .. }, .. }) if *request == id)
}
