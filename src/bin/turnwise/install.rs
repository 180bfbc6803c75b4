//! `turnwise install`.

use std::{
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use turnwise::{
    Claude, Codex,
    install::{
        InstallError, Installed, Pinner, Progress, Release, SigningIdentity, Source, Vendored, Version, default_root,
    },
};

use crate::terminal;

/// Install a verified copy of an agent, and print the path of its binary
#[derive(clap::Args)]
pub struct Args {
    /// The agent
    agent: InstallableAgent,
    /// A version other than the pinned one. It needs a signed source
    #[arg(long, value_name = "V")]
    version: Option<Version>,
    /// `npm`, or the URL of a mirror of Claude's release site or of Codex's tarball
    /// [default: the release site for Claude, npm for Codex]
    #[arg(long, value_name = "npm|URL", value_parser = origin)]
    from: Option<Origin>,
    /// The folder for all installs [default: turnwise in the user's cache directory]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum InstallableAgent {
    Claude,
    Codex,
}

#[derive(Clone)]
enum Origin {
    Npm,
    Url(String),
}

fn origin(text: &str) -> Result<Origin, &'static str> {
    match text.split_once("://") {
        None if text == "npm" => Ok(Origin::Npm),
        Some(("http" | "https", _)) => Ok(Origin::Url(text.to_owned())),
        _ => Err("give `npm`, or a URL that starts with https:// or http://"),
    }
}

pub fn main(args: &Args) -> ExitCode {
    match install(args).map_err(|error| explain(args, &error)).and_then(print) {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            terminal::say(problem);
            ExitCode::FAILURE
        }
    }
}

impl Args {
    fn release(&self) -> Release {
        match self.agent {
            InstallableAgent::Claude => Claude::release(),
            InstallableAgent::Codex => Codex::release(),
        }
    }
}

fn install(args: &Args) -> Result<Installed, InstallError> {
    let release = args.release();
    let version = args.version.clone().unwrap_or_else(|| release.pin.clone());
    let mut progress = progress_bar(&format!("{} {version}", release.name));
    let vendored = Vendored::new(release, &args.root.clone().map_or_else(default_root, Ok)?, version);
    match (&args.from, vendored.installer()) {
        (None, Some(installer)) => installer.install_signed(None, &mut progress),
        (Some(Origin::Url(mirror)), Some(installer)) => installer.install_signed(Some(mirror), &mut progress),
        (Some(Origin::Url(url)), None) => vendored.install(&Source::Tarball(url.clone()), &mut progress),
        (Some(Origin::Npm), _) | (None, None) => vendored.install(&Source::Npm, &mut progress),
    }
}

fn explain(args: &Args, error: &InstallError) -> String {
    let used_site = args.from.is_none() && args.release().publisher.is_some();
    match error {
        InstallError::Source { .. } if used_site => {
            format!("{error}; `--from npm` installs the pinned version by its digest, with no signature")
        }
        _ => error.to_string(),
    }
}

fn print(installed: Installed) -> Result<(), String> {
    let identity = installed.provenance.signer.map_or(SigningIdentity::PinnedUnsigned, SigningIdentity::SignedBy);
    terminal::say(format_args!("{} is installed, {identity}", installed.version));
    let line = [installed.program.as_os_str().as_bytes(), b"\n"].concat();
    io::stdout().write_all(&line).map_err(|error| format!("cannot write to stdout: {error}"))
}

/// Shows an install on stderr: a bar on a terminal, which goes when this is dropped, or else a line for each stage.
pub fn progress_bar(label: &str) -> impl FnMut(Progress) + use<> {
    let label = label.to_owned();
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    let mut shown = None;
    move |Progress { stage, done, total, .. }| {
        let previous = shown.replace((stage, total));
        if previous != shown {
            let template = match total {
                Some(_) => "{spinner:.cyan} {msg} {wide_bar:.cyan/dim} {bytes}/{total_bytes}",
                None => "{spinner:.cyan} {msg} {elapsed:.dim}",
            };
            bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
            bar.set_length(total.unwrap_or(0));
            bar.set_message(format!("{label}: {stage}"));
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        if bar.is_hidden() && previous.is_none_or(|(before, _)| before != stage) {
            terminal::say(bar.message());
        }
        bar.set_position(done);
    }
}
