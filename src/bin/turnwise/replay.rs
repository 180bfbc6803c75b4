//! `turnwise replay`: the events of a recorded transcript.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use turnwise::{Event, EventKind, dialects::claude::replay_transcript_file, messages::NoticeKind};

/// Play a recorded Claude Code transcript, with no agent, and print the events that it makes
#[derive(clap::Args)]
pub struct Args {
    /// A `.jsonl` file from under `~/.claude/projects`
    transcript: PathBuf,
    /// Print no events
    #[arg(long)]
    quiet: bool,
    /// Exit with 1 if a turn or a task is still open at the end of the file
    #[arg(long)]
    assert_drained: bool,
}

pub fn main(args: &Args) -> ExitCode {
    let mut stdout = BufWriter::new(io::stdout().lock());
    let mut turns = 0;
    let mut unreadable = 0;
    let print = |events: Vec<Event>| {
        for event in events {
            turns += usize::from(matches!(event.kind, EventKind::TurnEnd(_)));
            unreadable +=
                usize::from(matches!(&event.kind, EventKind::Notice(it) if it.kind == NoticeKind::UnreadableLine));
            if !args.quiet {
                serde_json::to_writer(&mut stdout, &event)?;
                stdout.write_all(b"\n")?;
            }
        }
        stdout.flush()
    };
    let (code, problem) = match replay_transcript_file(&args.transcript, print) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Err(error) => (2, error.to_string()),
        Ok(_) if turns == 0 && unreadable > 0 => {
            (2, "not a Claude Code transcript, which is JSON lines in UTF-8".to_owned())
        }
        Ok(counts) if args.assert_drained && !counts.is_idle() => {
            (1, format!("not drained: {}", serde_json::json!(counts)))
        }
        Ok(_) => return ExitCode::SUCCESS,
    };
    eprintln!("turnwise: {}: {problem}", args.transcript.display());
    ExitCode::from(code)
}
