//! Puts an agent's approvals and questions to the person at the controlling terminal.

use std::{
    fs::File,
    io::{self, PipeReader, Read, Write},
    os::unix::fs::OpenOptionsExt,
};

use console::style;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    termios::{self, InputModes, LocalModes, OptionalActions},
};
use turnwise::{
    Reply, ToolAction,
    messages::{Answer, Approval, InputRequest, Question},
};

use super::inert;

/// macOS cannot poll `/dev/tty`, so we try to read it this often.
const TYPING_TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// Whoever is at the controlling terminal. Stdin may have carried the prompt, so it is not used.
pub struct Person {
    tty: File,
    /// The same terminal, opened so that a read never blocks.
    keyboard: File,
}

impl Person {
    /// There is none without a terminal, or in the background, where a read would suspend us.
    pub fn at_terminal() -> Option<Self> {
        let tty = File::options().read(true).write(true).open("/dev/tty").ok()?;
        let keyboard = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty").ok()?;
        (termios::tcgetpgrp(&tty).ok()? == rustix::process::getpgrp()).then_some(Self { tty, keyboard })
    }

    /// Asks, until there is a reply or the other end of `withdrawn` is closed. Only a typed yes allows anything.
    pub fn ask(&self, request: &InputRequest, withdrawn: &PipeReader) -> Option<Reply> {
        let dialog = Dialog { tty: &self.tty, keyboard: &self.keyboard, withdrawn };
        let reply = match request.approval() {
            Some(approval) => dialog.approve(approval),
            None => dialog.answer_all(&request.questions),
        };
        let is_withdrawn = poll(&mut [PollFd::new(withdrawn, PollFlags::IN)], Some(&Timespec::default())) == Ok(1);
        (!is_withdrawn).then(|| reply.unwrap_or(Reply::Dismiss))
    }
}

/// One request's exchange. Each step gives `None` once there will be no answer.
struct Dialog<'a> {
    tty: &'a File,
    keyboard: &'a File,
    withdrawn: &'a PipeReader,
}

impl Dialog<'_> {
    fn approve(&self, approval: &Approval) -> Option<Reply> {
        let tool = inert(&approval.tool);
        let purpose = match &approval.action {
            ToolAction::Run { .. } => " to run a command",
            ToolAction::Read { .. } => " to read files",
            ToolAction::Write { .. } => " to change files",
            ToolAction::Search { .. } => " to search",
            ToolAction::Fetch { .. } => " to fetch a page",
            ToolAction::Subagent => " to give work to a subagent",
            _ => "",
        };
        self.heading(&format!("{tool} needs approval{purpose}:"))?;
        match &approval.action {
            ToolAction::Run { command } => self.quote(command)?,
            // The other actions leave out a part of what is approved, such as the text that is written.
            _ => self.quote(&approval.operation)?,
        }
        if let Some(reason) = &approval.reason {
            self.write("The agent's reason:\n")?;
            self.quote(reason)?;
        }
        if !approval.allowable {
            return self.write("Denied: the agent offers no way to allow this once.\n").map(|()| Reply::Deny);
        }
        let typed = self.read_line(&format!("Allow {tool} once? [y/N] "), false)?;
        Some(if matches!(typed.trim().to_lowercase().as_str(), "y" | "yes") { Reply::Allow } else { Reply::Deny })
    }

    fn answer_all(&self, questions: &[Question]) -> Option<Reply> {
        let answers = questions.iter().map(|question| Some((question.id.clone(), self.answer(question)?)));
        answers.collect::<Option<_>>().map(Reply::Answers)
    }

    fn answer(&self, question: &Question) -> Option<Answer> {
        self.heading(&inert(&question.question))?;
        for (option, number) in question.options.iter().zip(1..) {
            self.write(&inert(&format!("  {number}. {}  {}\n", option.label, option.description)))?;
        }
        let numbers = if question.multi_select { "numbers such as 1,2" } else { "a number" };
        let text = if question.secret { "hidden text" } else { "text" };
        let forms = [(!question.options.is_empty()).then_some(numbers), question.allow_text.then_some(text)];
        let prompt = format!("Answer ({}; Enter skips): ", Vec::from_iter(forms.into_iter().flatten()).join(" or "));
        loop {
            let typed = self.read_line(&prompt, question.secret).filter(|typed| !typed.trim().is_empty())?;
            match chosen(question, &typed) {
                Some(ids) => return Some(Answer::Choices(ids)),
                None if question.allow_text => return Some(Answer::Text(typed)),
                None => {}
            }
        }
    }

    /// The margin keeps the agent's text from passing for ours.
    fn quote(&self, text: &str) -> Option<()> {
        inert(text).lines().try_for_each(|line| self.write(&format!("  │ {line}\n")))
    }

    fn heading(&self, text: &str) -> Option<()> {
        self.write(&format!("{}\n", style(format!("? {text}")).for_stderr().bold()))
    }

    fn write(&self, text: &str) -> Option<()> {
        { self.tty }.write_all(text.as_bytes()).ok()
    }

    /// Each change of mode discards unread input: type-ahead answers nothing, and half a secret never reaches the shell.
    fn read_line(&self, prompt: &str, is_secret: bool) -> Option<String> {
        let before = termios::tcgetattr(self.tty).ok()?;
        let mut asking = before.clone();
        asking.input_modes |= InputModes::ICRNL;
        asking.local_modes |= LocalModes::ICANON | LocalModes::ECHONL;
        asking.local_modes.set(LocalModes::ECHO, !is_secret);
        termios::tcsetattr(self.tty, OptionalActions::Flush, &asking).ok()?;
        let line = self.write(prompt).and_then(|()| self.typed_line().ok());
        _ = termios::tcsetattr(self.tty, OptionalActions::Flush, &before);
        line.or_else(|| self.write("(not answered)\n").and(None))
    }

    fn typed_line(&self) -> io::Result<String> {
        // A terminal gives one line to a read, and no line is longer than this.
        let mut line = [0; 4096];
        let length = loop {
            let mut withdrawn = [PollFd::new(self.withdrawn, PollFlags::IN)];
            if rustix::io::retry_on_intr(|| poll(&mut withdrawn, Some(&TYPING_TICK)))? > 0 {
                return Err(io::ErrorKind::Interrupted.into());
            }
            match { self.keyboard }.read(&mut line) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => break read?,
            }
        };
        let line = line[..length].strip_suffix(b"\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(String::from_utf8_lossy(line).into_owned())
    }
}

/// The ids of the options whose numbers were typed, if that is a choice that the question takes.
fn chosen(question: &Question, typed: &str) -> Option<Vec<String>> {
    let id = |number: &str| Some(question.options.get(number.parse::<usize>().ok()?.checked_sub(1)?)?.id.clone());
    let mut ids: Vec<_> = typed.replace(',', " ").split_whitespace().map(id).collect::<Option<_>>()?;
    ids.sort();
    ids.dedup();
    (ids.len() == 1 || (question.multi_select && !ids.is_empty())).then_some(ids)
}
