//! `turnwise run`: one prompt, to its answer.

mod args;
mod attempt;
mod feed;
mod prompt;
mod report;
mod stdout;

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
    ops::ControlFlow,
};

use futures::executor::block_on;
use turnwise::{
    Event, EventKind, Fault, Feature, Progress, RunError, Verdict,
    stdio::{Signals, Stdout},
};

pub use self::args::Args;
use self::{attempt::Attempt, feed::Feed};
use crate::{
    exit::Exit,
    terminal::{self, Person, ProgressDisplay},
};

pub fn main(args: &Args) -> Exit {
    try_each_agent(args).unwrap_or_else(|fault| {
        if args.json {
            _ = stdout::event(&Event::lone_error(fault.clone()));
        }
        report::error(&fault.into(), args, &args.flags)
    })
}

fn try_each_agent(args: &Args) -> Result<Exit, Fault> {
    let attempts = Attempt::for_each_agent(args)?;
    // Every attempt listens from now on, so that a signal between two of them stops the second.
    let listeners = attempts.iter().map(|_| Signals::listen()).collect::<Result<Vec<_>, _>>()?;
    for (position, signals) in listeners.into_iter().enumerate() {
        let run = Run::start(args, &attempts[position], attempts.get(position + 1), signals)?;
        if let ControlFlow::Break(exit) = run.finish() {
            return Ok(exit);
        }
    }
    Ok(Exit::Blocked)
}

struct Run<'a> {
    args: &'a Args,
    attempt: &'a Attempt,
    /// What takes over if this agent is blocked.
    fallback: Option<&'a Attempt>,
    has_worked: bool,
    /// The events for `--json` while another agent may yet take over, so that stdout is the stream of one session.
    held_events: Option<Vec<Event>>,
    /// The driver is not kept, so that a temporary home goes with the session however we exit.
    has_tool_lists: bool,
    has_sandbox: bool,
    feed: Feed,
    person: Option<Person>,
    display: Option<ProgressDisplay>,
    /// Taken from the events, since a run that ends without a verdict has no list.
    denied: BTreeSet<String>,
    written: io::Result<()>,
}

impl<'a> Run<'a> {
    fn start(
        args: &'a Args,
        attempt: &'a Attempt,
        fallback: Option<&'a Attempt>,
        signals: Signals,
    ) -> Result<Self, Fault> {
        let driver = attempt.flags.driver()?;
        let person = attempt.person(&driver);
        let stream = block_on(attempt.request(&driver, person.as_ref())?.stream())?;
        signals.close_session(stream.session().clone(), Exit::Interrupted as u8);
        if args.json {
            Stdout::end_with_reader(stream.session());
        }
        let display = (io::stderr().is_terminal() && !args.quiet && !args.json).then(ProgressDisplay::start);
        let has_tool_lists = driver.provider().tool_lists().is_some();
        Ok(Self {
            args,
            attempt,
            fallback,
            has_worked: false,
            held_events: fallback.map(|_| Vec::new()),
            has_tool_lists,
            has_sandbox: driver.provider().features().contains(Feature::Sandbox),
            feed: Feed::new(stream),
            person,
            display,
            denied: BTreeSet::new(),
            written: Ok(()),
        })
    }

    /// Continues if the next agent is to take over.
    fn finish(mut self) -> ControlFlow<Exit> {
        let result = loop {
            match self.feed.next() {
                Some(Progress::Event(event)) => self.take(&event),
                Some(Progress::Done(result)) => break result,
                None => return ControlFlow::Break(Exit::Outage),
            }
        };
        if let Some(display) = &self.display {
            display.stop();
        }
        if let Ok(verdict) = &result
            && let Some(fallback) = self.fallback.filter(|_| verdict.is_blocked() && self.written.is_ok())
        {
            if !self.has_worked {
                report::falling_back(verdict, &self.attempt.flags, &fallback.flags);
                return ControlFlow::Continue(());
            }
            report::not_falling_back(&fallback.flags);
        }
        self.release_events();
        ControlFlow::Break(self.conclude(&result))
    }

    fn release_events(&mut self) {
        for event in self.held_events.take().unwrap_or_default() {
            self.write_event(&event);
        }
    }

    fn write_event(&mut self, event: &Event) {
        if let Some(held) = &mut self.held_events {
            held.push(event.clone());
        } else if self.written.is_ok() {
            self.written = stdout::event(event);
            if self.written.is_err() {
                Stdout::give_up(self.feed.session());
            }
        }
    }

    fn take(&mut self, event: &Event) {
        self.has_worked |= attempt::shows_work(event);
        if self.has_worked || attempt::shows_reply(event) {
            self.release_events();
        }
        if self.args.json {
            self.write_event(event);
        }
        if let Some(display) = &mut self.display {
            display.show(event);
        }
        match (&event.kind, &self.person) {
            (EventKind::TurnEnd(end), _) => self.denied.extend(end.denied.iter().cloned()),
            (EventKind::Notice(notice), _) if self.display.is_none() && !self.args.json && !self.args.quiet => {
                terminal::say(&notice.text);
            }
            (EventKind::InputRequest { request, .. }, Some(person)) => match &self.display {
                Some(display) => display.suspend(|| self.feed.ask(person, request)),
                None => self.feed.ask(person, request),
            },
            _ => {}
        }
    }

    fn conclude(mut self, result: &Result<Verdict, RunError>) -> Exit {
        if let Some(verdict) = result.as_ref().ok().filter(|verdict| verdict.is_success() && !self.args.json) {
            self.written = stdout::answer(verdict);
        }
        for tool in &self.denied {
            report::denied(tool, self.has_tool_lists, self.has_sandbox, &self.attempt.flags.permissions);
        }
        let exit = match result {
            Ok(verdict) => report::verdict(verdict),
            Err(error) => report::error(error, self.args, &self.attempt.flags),
        };
        if let Some(display) = &self.display {
            match result {
                Ok(verdict) => display.show_cost(&verdict.usage, verdict.model.as_deref(), Some(&verdict.session_id)),
                Err(error) => display.show_cost(&error.usage, None, error.session_id.as_deref()),
            }
        }
        match self.written {
            // A reader that has had enough, as `head` does, is no failure. A full disk is.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                terminal::say(format_args!("cannot write to stdout: {error}"));
                Exit::Outage
            }
            _ => exit,
        }
    }
}
