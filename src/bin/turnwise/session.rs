//! `turnwise session`: the wire on stdin and stdout.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::error::{ContextKind, ErrorKind};
use futures::executor::block_on;
use turnwise::{
    ErrorCode, Fault, ForSession, Request, RunError, ToolSpec,
    messages::{Handler, HostOptions},
    stdio::{self, Attachment, Front, SessionEnd},
};

use crate::{exit::Exit, flags::Flags, stored::StoreFlag, text::Text};

const EXIT_STATUSES: &str = "Exit status: 0 finished, 2 refused, 4 outage, 130 interrupted";

/// Clap names each group of flags after its struct.
const FLAGS_OF_A_SESSION: [&str; 8] = [
    "AgentFlags",
    "InputFlags",
    "HistoryFlags",
    "PermissionFlags",
    "LimitFlags",
    "OutputFlags",
    "CredentialFlags",
    "HostFlags",
];

/// Serve one session: commands as JSON lines on stdin, and events as JSON lines on stdout
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUSES, args_override_self = true)]
#[command(mut_arg("timeout", |flag| flag.help("Interrupt a turn after this long, not counting waits for an answer")))]
pub struct Args {
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    stored: StoredFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Stored session")]
struct StoredFlags {
    #[command(flatten)]
    store: StoreFlag,
    /// Open the stored session with this key, or make it. It outlives this process
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// Replay its events from this `seq` on
    #[arg(long, value_name = "SEQ", requires = "key", default_value = "1")]
    from: u64,
    /// Leave it to the workers of this profile, whose flags then hold. Without this, it is served here
    #[arg(long, value_name = "NAME", requires = "key", conflicts_with_all = FLAGS_OF_A_SESSION)]
    profile: Option<String>,
}

/// All that describes a session, which `turnwise worker` takes too.
#[derive(clap::Args)]
pub struct SessionFlags {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    host: HostFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The client's own code")]
struct HostFlags {
    /// Add tools that the client answers: a JSON list, each with a "name", a "description" and an "input_schema" (repeatable)
    #[arg(long, value_name = "FILE")]
    tools: Vec<PathBuf>,
    /// Send a `hook_call` at this point, and wait for the `hook_reply` (repeatable)
    #[arg(long, value_name = "POINT")]
    hook: Vec<HookPoint>,
    /// How often the hook at the stop may make one turn go on [default: 8]
    #[arg(long, value_name = "N")]
    max_continuations: Option<u32>,
    /// Send a `catalog` of the slash commands, the models and the modes
    #[arg(long)]
    catalog: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum HookPoint {
    #[value(alias = "after_tool")]
    AfterTool,
    Stop,
}

impl HostFlags {
    fn add_to(&self, host: &mut HostOptions) -> Result<(), Fault> {
        for path in &self.tools {
            host.tools.extend(tools_in(path)?);
        }
        host.after_tool = self.hook.contains(&HookPoint::AfterTool).then_some(Handler::Client);
        host.at_stop = self.hook.contains(&HookPoint::Stop).then_some(Handler::Client);
        if self.max_continuations.is_some() && host.at_stop.is_none() {
            return Err(Fault::new(ErrorCode::BadOptions, "--max-continuations needs --hook stop"));
        }
        host.max_continuations = self.max_continuations.unwrap_or(host.max_continuations);
        Ok(())
    }
}

fn tools_in(path: &Path) -> Result<Vec<ToolSpec>, Fault> {
    let file = Text::file(path)?;
    if !file.json::<serde_json::Value>()?.is_array() {
        let message = format!("{}: the file must be a list of tools, in square brackets", path.display());
        return Err(Fault::new(ErrorCode::BadOptions, message));
    }
    Ok(file.json()?)
}

struct SessionFront;

impl Front for SessionFront {
    fn exit_status(end: &SessionEnd) -> u8 {
        let exit = match end {
            SessionEnd::Finished => Exit::Success,
            SessionEnd::Interrupted => Exit::Interrupted,
            SessionEnd::NotStarted(fault) => Exit::from(&RunError::from(fault.clone())),
            _ => Exit::Outage,
        };
        exit as u8
    }
}

pub fn main(args: &Args) -> ExitCode {
    match (&args.stored.key, &args.stored.store.url) {
        (Some(key), _) => stdio::serve_stored::<SessionFront>(attachment(key, args)),
        (None, Some(_)) => stdio::serve::<SessionFront>(Err(Fault::new(ErrorCode::BadOptions, "--store needs --key"))),
        (None, None) => stdio::serve::<SessionFront>(args.session.request()),
    }
}

fn attachment(key: &str, Args { session, stored }: &Args) -> Result<Attachment, Fault> {
    let own_request = stored.profile.is_none().then(|| session.request()).transpose()?;
    let store = stored.store.connect()?;
    if let Some(request) = &own_request {
        match block_on(store.info(key))?.map(|info| info.profile) {
            // A request that is refused leaves no session behind.
            None => block_on(request.check())?,
            // The session exists, so flags such as `--resume` no longer apply.
            Some(None) => {}
            Some(Some(profile)) => {
                let message = format!(
                    "the workers of the profile '{profile}' serve this session, and their flags hold; give --profile"
                );
                return Err(Fault::new(ErrorCode::BadOptions, message));
            }
        }
    }
    let mut request = store.session(key);
    if let Some(profile) = &stored.profile {
        request = request.profile(profile);
    }
    Ok(Attachment { session: block_on(request.open())?, store, from: stored.from, own_request })
}

impl SessionFlags {
    pub fn request(&self) -> Result<Request<ForSession>, Fault> {
        let Self { flags, host } = self;
        let mut options = flags.options()?;
        host.add_to(&mut options.host)?;
        options.catalog = host.catalog;
        options.timeouts.turn = flags.limits.timeout;
        let driver = flags.driver()?;
        options.takes_input = flags.may_ask(&driver);
        Ok(driver.session().options(options))
    }
}

/// The client is a program that reads stdout, so a wrong command line is an `error` there like any other refusal.
pub fn refuse(error: &clap::Error) -> ExitCode {
    let rendered = error.to_string();
    let first_paragraph = rendered.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let message = match (error.kind(), error.get(ContextKind::InvalidArg)) {
        (ErrorKind::UnknownArgument, Some(argument)) => {
            format!("turnwise session does not take '{argument}'; see `turnwise session --help`")
        }
        _ => Vec::from_iter(first_paragraph.lines().map(str::trim)).join(" "),
    };
    stdio::serve::<SessionFront>(Err(Fault::new(ErrorCode::BadOptions, message)))
}
