//! `turnwise run`: one prompt, to its answer.

mod args;
mod feed;
mod prompt;
mod report;
mod stdout;

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
};

use futures::executor::block_on;
use turnwise::{
    ErrorCode, Event, EventKind, Fault, Progress, RunError, Verdict,
    stdio::{Signals, Stdout},
};

pub use self::args::Args;
use self::feed::Feed;
use crate::{
    exit::Exit,
    terminal::{self, Person, ProgressDisplay},
};

pub fn main(args: &Args) -> Exit {
    match Run::start(args) {
        Ok(run) => run.finish(),
        Err(fault) => {
            if args.json {
                _ = stdout::event(&Event::lone_error(fault.clone()));
            }
            report::error(&fault.into(), args)
        }
    }
}

struct Run<'a> {
    args: &'a Args,
    /// The driver is not kept, so that a temporary home goes with the session however we exit.
    has_tool_lists: bool,
    feed: Feed,
    person: Option<Person>,
    display: Option<ProgressDisplay>,
    /// Taken from the events, since a run that ends without a verdict has no list.
    denied: BTreeSet<String>,
    written: io::Result<()>,
}

impl<'a> Run<'a> {
    fn start(args: &'a Args) -> Result<Self, Fault> {
        let mut options = args.flags.options()?;
        options.timeouts.session = args.flags.limits.timeout;
        let driver = args.flags.driver()?;
        // Stdin is last, so that nobody types a prompt only to hear of a missing file.
        let prompt = prompt::read(args)?;
        let is_watched = io::stderr().is_terminal();
        let person = (is_watched && args.flags.may_ask(&driver)).then(Person::at_terminal).flatten();
        options.takes_input = person.is_some();
        if args.flags.permissions.ask_all && args.flags.may_ask(&driver) && person.is_none() {
            let message = "--ask-all needs a terminal to ask at; a program can answer through `turnwise session`";
            return Err(Fault::new(ErrorCode::BadOptions, message));
        }

        let signals = Signals::listen()?;
        let stream = block_on(driver.run(prompt).options(options).stream())?;
        signals.close_session(stream.session().clone(), Exit::Interrupted as u8);
        if args.json {
            Stdout::end_with_reader(stream.session());
        }
        let display = (is_watched && !args.quiet && !args.json).then(ProgressDisplay::start);
        let has_tool_lists = driver.provider().tool_lists().is_some();
        Ok(Self {
            args,
            has_tool_lists,
            feed: Feed::new(stream),
            person,
            display,
            denied: BTreeSet::new(),
            written: Ok(()),
        })
    }

    fn finish(mut self) -> Exit {
        while let Some(progress) = self.feed.next() {
            match progress {
                Progress::Event(event) => self.take(&event),
                Progress::Done(result) => return self.conclude(&result),
            }
        }
        Exit::Outage
    }

    fn take(&mut self, event: &Event) {
        if self.args.json && self.written.is_ok() {
            self.written = stdout::event(event);
            if self.written.is_err() {
                Stdout::give_up(self.feed.session());
            }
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
        if let Some(display) = &self.display {
            display.stop();
        }
        if let Some(verdict) = result.as_ref().ok().filter(|verdict| verdict.is_success() && !self.args.json) {
            self.written = stdout::answer(verdict);
        }
        for tool in &self.denied {
            report::denied(tool, self.has_tool_lists, &self.args.flags.permissions);
        }
        let exit = match result {
            Ok(verdict) => report::verdict(verdict),
            Err(error) => report::error(error, self.args),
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
