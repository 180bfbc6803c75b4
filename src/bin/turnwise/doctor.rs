//! `turnwise doctor`: whether each agent can run here, and the cure where it cannot.

use std::{
    cmp::Ordering,
    error::Error,
    ffi::OsString,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use clap::ValueHint;
use console::style;
use futures::executor::block_on;
use turnwise::{
    Claude, Codex, Containment, Driver, Fault, Trust,
    env::Environment,
    install::{Release, Version},
};
use wait_timeout::ChildExt;

use crate::{flags::AgentInterface, terminal::inert};

const PATIENCE: Duration = Duration::from_secs(15);

enum Finding {
    Good(String),
    /// What is wrong, and its cure.
    Problem(String, String),
}
use Finding::{Good, Problem};

/// Check each agent's binary, version and login, and name the cure for each problem
#[derive(clap::Args)]
pub struct Args {
    /// Check only this agent. An ACP agent opens an empty session, and gets no prompt
    #[arg(short = 'a', long = "agent", value_name = "AGENT")]
    interface: Option<AgentInterface>,
    /// The agent's binary, in place of the one on PATH
    #[arg(long, value_name = "PATH", value_hint = ValueHint::ExecutablePath, requires = "interface")]
    bin: Option<PathBuf>,
    /// Add an argument to an ACP agent's own command line (repeatable)
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, requires = "interface")]
    agent_arg: Vec<OsString>,
}

/// Exits with 0 if at least one agent has no problem, since most people use only one.
pub fn main(args: &Args) -> ExitCode {
    let interfaces = args.interface.map_or_else(|| vec![AgentInterface::Claude, AgentInterface::Codex], |it| vec![it]);
    let mut sections = Vec::from_iter(interfaces.into_iter().map(|interface| section(interface, args)));
    let any_is_healthy =
        sections.iter().any(|(_, findings)| findings.iter().all(|(_, finding)| matches!(finding, Good(_))));
    sections.push(("This machine", vec![("containment", containment())]));
    let printed = print(sections);
    ExitCode::from(u8::from(!any_is_healthy || printed.is_err()))
}

type Findings = Vec<(&'static str, Finding)>;

fn section(interface: AgentInterface, args: &Args) -> (&'static str, Findings) {
    let driver = interface.driver(args.bin.as_deref(), None);
    let title = match interface {
        AgentInterface::Claude | AgentInterface::ClaudeTui => {
            let login = |program: &Path| vec![("login", claude_login(program))];
            return ("Claude Code", examine(&Claude::release(), driver, login));
        }
        AgentInterface::Codex | AgentInterface::CodexExec => {
            let more = |program: &Path| vec![("login", codex_login(program)), ("sandbox", codex_sandbox(program))];
            return ("Codex", examine(&Codex::release(), driver, more));
        }
        AgentInterface::Opencode => "OpenCode",
        AgentInterface::Gemini => "Gemini CLI",
        AgentInterface::Qwen => "Qwen Code",
        AgentInterface::Copilot => "Copilot CLI",
        AgentInterface::Kimi => "Kimi Code",
        AgentInterface::Acp => "ACP agent",
    };
    (title, examine_acp(driver, &args.agent_arg))
}

/// No command is common to these agents, so the check is that a session opens.
fn examine_acp(driver: Result<Driver, Fault>, agent_args: &[OsString]) -> Findings {
    let (program, driver) = match driver.and_then(|driver| Ok((driver.ready()?, driver))) {
        Ok(found) => found,
        Err(fault) => return vec![("binary", problem(&fault.message, "name it with --bin"))],
    };
    let mut findings = vec![("binary", Good(program.display().to_string()))];
    if driver.provider().name() != "acp"
        && let Ok(said) = ask(&program, &["--version"])
        && let Some(version) = said.split_whitespace().find_map(|word| Version::parse(word.trim_end_matches('.')).ok())
    {
        findings.push(("version", Good(version.to_string())));
    }
    let open = async {
        // The folder is empty, so there is nothing in it to distrust.
        let folder = tempfile::tempdir()?;
        let (session, _events) = driver.session().cwd(folder.path()).trust(Trust::Yes).args(agent_args).open().await?;
        session.close().await?;
        Ok::<(), Box<dyn Error>>(())
    };
    findings.push(match block_on(open) {
        Ok(()) => ("session", Good("opens; no prompt was sent, so the model was not tried".to_owned())),
        Err(error) => ("session", problem(&error.to_string(), "run the agent by itself, and finish its set-up")),
    });
    findings
}

/// Our own errors end with their cure, after a semicolon.
fn problem(message: &str, other_cure: &str) -> Finding {
    let (cause, cure) = message.rsplit_once("; ").unwrap_or((message, other_cure));
    Problem(cause.to_owned(), inert(cure).to_string())
}

fn print(sections: Vec<(&str, Findings)>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for (title, findings) in sections {
        writeln!(out, "{}", style(title).bold())?;
        for (topic, finding) in findings {
            match finding {
                Good(text) => writeln!(out, "  {} {topic:<12} {}", style("ok  ").green(), inert(&text))?,
                Problem(text, cure) => {
                    writeln!(out, "  {} {topic:<12} {}\n{:20}→ {cure}", style("FAIL").red(), inert(&text), "")?
                }
            }
        }
    }
    Ok(())
}

fn examine(release: &Release, driver: Result<Driver, Fault>, more: fn(&Path) -> Findings) -> Findings {
    let Release { name, pin: tested, oldest, .. } = release;
    let install = format!("run `turnwise install {name}`");
    let Ok((program, identity)) = driver.and_then(|it| Ok((it.ready()?, it.provider().signing_identity()))) else {
        return vec![("binary", Problem(format!("no `{name}` was found"), install))];
    };
    let mut findings = vec![("binary", Good(format!("{} ({identity})", program.display())))];
    let said = ask(&program, &["--version"]);
    let version = said.as_deref().unwrap_or_default().split_whitespace().find_map(|word| Version::parse(word).ok());
    let Some(version) = version else {
        let said = said.unwrap_or_else(|said| said);
        findings.push(("version", Problem(format!("it does not state one: {}", last_line(&said)), install)));
        return findings;
    };
    findings.push((
        "version",
        match version.cmp(tested) {
            _ if version < *oldest => Problem(
                format!("{version}, older than {oldest}, the oldest that is known to work"),
                format!("update it, or remove it and {install}"),
            ),
            Ordering::Less => Good(format!("{version}, older than the tested {tested}")),
            Ordering::Equal => Good(format!("{version}, the tested one")),
            Ordering::Greater => Good(format!("{version}, newer than the tested {tested}")),
        },
    ));
    findings.extend(more(&program));
    findings
}

fn claude_login(program: &Path) -> Finding {
    let said = ask(program, &["auth", "status"]).unwrap_or_else(|said| said);
    let status: serde_json::Value = serde_json::from_str(&said).unwrap_or_default();
    match status["authMethod"].as_str().filter(|_| status["loggedIn"] == true) {
        Some(method) => Good(format!("signed in ({method})")),
        None => Problem(
            "not signed in".to_owned(),
            format!("run `{} auth login`, or set ANTHROPIC_API_KEY", program.display()),
        ),
    }
}

fn codex_login(program: &Path) -> Finding {
    // Codex's own words would show a part of an API key.
    match ask(program, &["login", "status"]) {
        Ok(said) if said.contains("ChatGPT") => Good("signed in (ChatGPT)".to_owned()),
        Ok(_) => Good("signed in (API key, which agent-proxy refuses)".to_owned()),
        Err(_) => match Codex::at(program).model_provider_without_login(&Environment::ambient()) {
            Some(provider) => Good(format!("none needed by the model provider '{provider}'")),
            None => Problem("not signed in".to_owned(), format!("run `{} login`", program.display())),
        },
    }
}

fn codex_sandbox(program: &Path) -> Finding {
    match ask(program, &["sandbox", "--", "true"]) {
        Ok(_) => Good("works".to_owned()),
        Err(said) => {
            let cure = "allow unprivileged user namespaces and install bubblewrap, or, inside a container, use `--sandbox danger-full-access`";
            Problem(format!("cannot run a command: {}", last_line(&said)), cure.to_owned())
        }
    }
}

fn containment() -> Finding {
    match Containment::CURRENT {
        Containment::Tree => Good("tree: every process that an agent starts is stopped with its session".to_owned()),
        Containment::Marked => {
            Good("marked: an agent's processes are stopped, unless one detaches and drops its environment".to_owned())
        }
    }
}

fn last_line(said: &str) -> &str {
    said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it said nothing")
}

/// What the program printed; an error if it failed. It runs outside the current folder, whose settings it would read.
fn ask(program: &Path, args: &[&str]) -> Result<String, String> {
    let run = || {
        let mut output = tempfile::tempfile()?;
        let folder = tempfile::tempdir()?;
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        let mut child = command.spawn()?;
        let Some(status) = child.wait_timeout(PATIENCE)? else {
            child.kill().and_then(|()| child.wait())?;
            return Err(io::Error::other(format!("no answer in {PATIENCE:?}")));
        };
        let mut said = String::new();
        output.rewind().and_then(|()| output.take(1 << 16).read_to_string(&mut said))?;
        Ok(if status.success() { Ok(said) } else { Err(said) })
    };
    run().unwrap_or_else(|error| Err(error.to_string()))
}
