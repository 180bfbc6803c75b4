//! `agent-proxy`: one session, with commands as JSON lines on stdin and events as JSON lines on stdout.

mod arguments;
mod claude;
mod codex;
mod log;
mod variables;

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
};

use self::arguments::{Invocation, Parsed, ProxiedAgent};
use crate::{
    dialects::{History, claude::Claude, codex::Codex},
    driver::{Driver, ForSession, Request},
    env::Environment,
    fronts::stdio::{self, Front, SessionEnd, trace},
    messages::{ErrorCode, Event, EventKind, Fault},
    tracker::WORK_LEFT,
};

const HELP: &str = include_str!("help.txt");
const VERSION: &str = concat!("agent-proxy ", env!("CARGO_PKG_VERSION"), "\n");
const INTERNAL_FAILURE: u8 = 1;
const STARTUP_FAILURE: u8 = 2;

/// Runs the proxy with these arguments, the program's name not among them.
///
/// This is a whole `main`: it takes over stdio and signals, and installs the log.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let invocation = match arguments::parse(args) {
        Ok(Parsed::Run(invocation)) => Ok(invocation),
        Ok(Parsed::Help) => return print(HELP),
        Ok(Parsed::Version) => return print(VERSION),
        Ok(Parsed::Usage(problem)) => {
            eprintln!("{}\nagent-proxy: {problem}", HELP.lines().next().unwrap_or_default());
            return STARTUP_FAILURE.into();
        }
        Err(fault) => Err(fault),
    };
    stdio::serve::<Proxy>(invocation.and_then(|invocation| request(*invocation)))
}

fn print(text: &str) -> ExitCode {
    io::stdout().write_all(text.as_bytes()).map_or(INTERNAL_FAILURE.into(), |()| ExitCode::SUCCESS)
}

fn request(invocation: Invocation) -> Result<Request<ForSession>, Fault> {
    let Invocation { agent, mut options } = invocation;
    let mut env = Environment::ambient();
    log::install(&env)?;
    if options.history != History::New {
        trace::withhold_content("a resumed conversation may hold answers");
    }
    variables::apply(&env, agent, &mut options)?;
    let driver = match agent {
        ProxiedAgent::ClaudeTui | ProxiedAgent::ClaudeHeadless => {
            let claude = env.path("AGENTPROXY_CLAUDE_BIN").map_or_else(Claude::on_path_or_vendored, Claude::at);
            let driver =
                if matches!(agent, ProxiedAgent::ClaudeTui) { Driver::new(claude.tui()) } else { Driver::new(claude) };
            driver.map_err(|fault| naming_variable(fault, "AGENTPROXY_CLAUDE_BIN"))?
        }
        ProxiedAgent::Codex => {
            let program = env.path("AGENTPROXY_CODEX_BIN").map_or_else(Codex::on_path_or_vendored, Codex::at);
            for name in codex::KEY_VARIABLES {
                env.remove(name);
            }
            Driver::with_environment(program.chatgpt_login_only().writing_by_default(), env)
                .map_err(|fault| naming_variable(fault, "AGENTPROXY_CODEX_BIN"))?
        }
    };
    Ok(driver.session().options(options))
}

fn naming_variable(fault: Fault, variable: &str) -> Fault {
    Fault { message: format!("{fault} in {variable}"), ..fault }
}

struct Proxy;

impl Front for Proxy {
    /// As in the original, neither a client that has gone nor the agent's death is a failure of the proxy's.
    fn exit_status(end: &SessionEnd) -> u8 {
        match end {
            SessionEnd::Finished | SessionEnd::Interrupted => 0,
            SessionEnd::Failed(fault) if fault.code == ErrorCode::AgentExited => 0,
            SessionEnd::Failed(_) | SessionEnd::Unwritable(_) => INTERNAL_FAILURE,
            SessionEnd::NotStarted(_) => STARTUP_FAILURE,
        }
    }

    /// Keeps to the words that the proxy's clients know, and leaves out the fields that only repeat text.
    fn reword(mut event: Event) -> Event {
        match &mut event.kind {
            EventKind::Error(fault) if matches!(fault.code, ErrorCode::Internal | ErrorCode::Unresponsive) => {
                fault.message.insert_str(0, "proxy failed: ");
            }
            EventKind::Error(fault) if fault.message == WORK_LEFT => {
                fault.message = "client closed stdin with background work still running".to_owned();
            }
            EventKind::Ack(ack) => ack.prompt = None,
            EventKind::TurnEnd(end) => end.answer = None,
            _ => {}
        }
        event
    }
}
