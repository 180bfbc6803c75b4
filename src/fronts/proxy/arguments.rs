//! The proxy's own flags, and the session flags that every agent shares.

use std::{collections::VecDeque, ffi::OsString};

use super::{claude, codex};
use crate::{
    dialects::{History, Options, Trust},
    messages::{ErrorCode, Fault},
};

pub(super) enum Parsed {
    Run(Box<Invocation>),
    Help,
    Version,
    Usage(String),
}

pub(super) struct Invocation {
    pub(super) agent: ProxiedAgent,
    pub(super) options: Options,
}

/// The values of `--agent`. Here `claude` is the TUI, as in the original.
#[derive(Clone, Copy)]
pub(super) enum ProxiedAgent {
    ClaudeTui,
    ClaudeHeadless,
    Codex,
}

/// The arguments before `--`. Most are the agent's, whose flags we do not know, so each is kept as it was typed.
#[derive(Default)]
pub(super) struct Words(VecDeque<OsString>);

/// One argument, split if it has the form `--name=value`.
pub(super) struct Word {
    pub(super) typed: OsString,
    pub(super) name: String,
    pub(super) attached: Option<String>,
}

pub(super) fn refusal(message: impl Into<String>) -> Fault {
    Fault::new(ErrorCode::BadOptions, message)
}

pub(super) fn conflicts_with_approvals(what: &str) -> Fault {
    refusal(format!("{what} cannot be used with --no-bypass-permissions"))
}

impl Words {
    pub(super) fn next(&mut self) -> Option<Word> {
        let typed = self.0.pop_front()?;
        let text = typed.to_string_lossy();
        let (name, attached) = match text.split_once('=').filter(|_| text.starts_with('-')) {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (text.into_owned(), None),
        };
        Some(Word { typed, name, attached })
    }

    pub(super) fn value(&mut self, flag: &Word) -> Result<String, Fault> {
        let next = || self.0.pop_front().map(|value| value.to_string_lossy().into_owned());
        flag.attached.clone().or_else(next).ok_or_else(|| refusal(format!("{} needs a value", flag.name)))
    }

    /// The next argument, unless it is a flag.
    pub(super) fn operand(&mut self) -> Option<String> {
        let operand = self.0.pop_front_if(|next| !next.as_encoded_bytes().starts_with(b"-"))?;
        Some(operand.to_string_lossy().into_owned())
    }

    /// Applies `flag` if every agent has it. Returns whether it was such a flag.
    pub(super) fn shared_flag(&mut self, flag: &Word, options: &mut Options) -> Result<bool, Fault> {
        match flag.name.as_str() {
            "--resume" | "-r" => {
                let id = flag.attached.clone().or_else(|| self.operand()).filter(|id| !id.is_empty());
                options.history = id.map_or(History::Latest, History::Resume);
            }
            "--continue" if matches!(options.history, History::Resume(_)) => {}
            "--continue" => options.history = History::Latest,
            "--fork-session" => options.fork = true,
            "--append-system-prompt" => options.append_system_prompt = Some(self.value(flag)?),
            "--dangerously-skip-permissions" if options.bypass_permissions => {}
            "--dangerously-skip-permissions" => return Err(conflicts_with_approvals(&flag.name)),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

pub(super) fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Parsed, Fault> {
    let mut args: Vec<_> = args.into_iter().collect();
    let after_options = args.split_off(args.iter().position(|arg| arg == "--").unwrap_or(args.len()));
    let mut words = Words(args.into());
    let mut for_agent = Words::default();
    let mut agent = ProxiedAgent::ClaudeTui;
    let mut options = Options {
        bypass_permissions: true,
        trust: Trust::AsSaved,
        interpret_prompts: true,
        ignore_concurrency_limit: true,
        ..Options::default()
    };
    while let Some(word) = words.next() {
        match (word.name.as_str(), &word.attached) {
            ("-h" | "--help", None) => return Ok(Parsed::Help),
            ("-V" | "--version", None) => return Ok(Parsed::Version),
            ("--deltas", None) => options.deltas = true,
            ("--trust", None) => options.trust = Trust::Yes,
            ("--user-input", None) => options.takes_input = true,
            ("--no-bypass-permissions", None) => {
                options.bypass_permissions = false;
                options.takes_input = true;
            }
            ("--agent", _) => match words.value(&word).as_deref() {
                Ok("claude") => agent = ProxiedAgent::ClaudeTui,
                Ok("claude-headless") => agent = ProxiedAgent::ClaudeHeadless,
                Ok("codex") => agent = ProxiedAgent::Codex,
                other => {
                    return Ok(Parsed::Usage(format!(
                        "--agent must be claude, claude-headless or codex, not '{}'",
                        other.unwrap_or("")
                    )));
                }
            },
            _ => for_agent.0.push_back(word.typed),
        }
    }
    match agent {
        ProxiedAgent::ClaudeTui | ProxiedAgent::ClaudeHeadless => claude::apply(for_agent, &mut options)?,
        ProxiedAgent::Codex if after_options.is_empty() => codex::apply(for_agent, &mut options)?,
        ProxiedAgent::Codex => return Err(refusal("-- is not supported with --agent codex")),
    }
    options.extra_args.extend(after_options);
    Ok(Parsed::Run(Box::new(Invocation { agent, options })))
}
