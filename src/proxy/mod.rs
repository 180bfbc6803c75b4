//! `agent-proxy`: one session, with commands as JSON lines on stdin and events as JSON lines on stdout.

mod arguments;
mod claude;
mod codex;
mod log;
mod variables;
mod wire;

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
    thread,
};

use futures::{StreamExt, executor::block_on};

use self::arguments::{Agent, Invocation, Parsed};
use crate::{
    Claude, Codex, Driver, Events, Session, Shutdown,
    dialects::History,
    env::Environment,
    messages::{ErrorCode, Event, EventKind, Fault},
    stdio::{Signals, Stdout},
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
    let signals = Signals::listen().map_err(|error| Fault::new(ErrorCode::Startup, error.to_string()));
    match signals.and_then(|signals| Ok((signals, start(*invocation?)?))) {
        Ok((signals, (session, events))) => serve(&session, events, signals),
        Err(fault) => {
            _ = wire::write_events(futures::stream::iter([Event::lone_error(fault)]));
            STARTUP_FAILURE.into()
        }
    }
}

fn print(text: &str) -> ExitCode {
    io::stdout().write_all(text.as_bytes()).map_or(INTERNAL_FAILURE.into(), |()| ExitCode::SUCCESS)
}

fn start(invocation: Invocation) -> Result<(Session, Events), Fault> {
    let Invocation { agent, mut options } = invocation;
    let mut env = Environment::ambient();
    log::install(&env)?;
    if options.history != History::New {
        log::withhold_content("a resumed conversation may hold answers");
    }
    variables::apply(&env, agent, &mut options)?;
    let driver = match agent {
        Agent::Claude | Agent::ClaudeHeadless => {
            let claude = env.path("AGENTPROXY_CLAUDE_BIN").map_or_else(Claude::on_path_or_vendored, Claude::at);
            let driver = if matches!(agent, Agent::Claude) { Driver::new(claude.tui()) } else { Driver::new(claude) };
            driver.map_err(|fault| naming_variable(fault, "AGENTPROXY_CLAUDE_BIN"))?
        }
        Agent::Codex => {
            let program = env.path("AGENTPROXY_CODEX_BIN").map_or_else(Codex::on_path_or_vendored, Codex::at);
            for name in codex::KEY_VARIABLES {
                env.remove(name);
            }
            Driver::with_environment(program.chatgpt_login_only().writing_by_default(), env)
                .map_err(|fault| naming_variable(fault, "AGENTPROXY_CODEX_BIN"))?
        }
    };
    block_on(driver.session().options(options).start())
}

fn naming_variable(fault: Fault, variable: &str) -> Fault {
    Fault::new(fault.code, format!("{fault} in {variable}"))
}

fn serve(session: &Session, events: Events, signals: Signals) -> ExitCode {
    signals.close_session(session.clone(), 0);
    Stdout::end_with_reader(session);
    // The thread is not joined, since a read of stdin cannot be cancelled.
    let client = session.clone();
    thread::spawn(move || {
        wire::read_commands(&client);
        // A client that dies closes both, which is no request to finish.
        if !Stdout::has_lost_reader() {
            client.shutdown(Shutdown::Finish);
        }
    });

    let written = wire::write_events(events.map(in_the_proxys_words));
    if written.is_err() {
        Stdout::give_up(session);
    }
    // A client that has gone is no failure of the proxy's.
    let has_gone =
        |error: io::Error| matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
    let could_write = written.map_or_else(has_gone, |()| true);
    match (block_on(session.close()), block_on(session.ready())) {
        (Err(_), Err(_)) => STARTUP_FAILURE.into(),
        (Ok(()) | Err(Fault { code: ErrorCode::AgentExited, .. }), _) if could_write => ExitCode::SUCCESS,
        _ => INTERNAL_FAILURE.into(),
    }
}

/// Keeps to the words that the proxy's clients know, and leaves out the fields that only repeat text.
fn in_the_proxys_words(mut event: Event) -> Event {
    match &mut event.kind {
        EventKind::Error(fault) if matches!(fault.code, ErrorCode::Internal | ErrorCode::Unresponsive) => {
            fault.message.insert_str(0, "proxy failed: ");
        }
        EventKind::Error(fault) if fault.message == crate::tracker::WORK_LEFT => {
            fault.message = "client closed stdin with background work still running".to_owned();
        }
        EventKind::Ack(ack) => ack.prompt = None,
        EventKind::TurnEnd(end) => end.answer = None,
        _ => {}
    }
    event
}
