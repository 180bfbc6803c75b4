//! A stand-in for headless Claude that is never the bottleneck. It plays lines captured from the real one.
//!
//! A prompt may ask for `REPLAY n` deltas, a `BIGLINE n` of that many bytes, or `TASKS n` in the background.
//! `PACED n` gives deltas that hold the time at which they were written, 5 ms apart or `EVERY n` microseconds.
//! `GROW n` adds that many bytes to the transcript.

use std::{
    fs::{self, File},
    io::{self, BufRead, Write},
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

pub const ROLE: &str = "--fake-claude";
/// With this variable it keeps a transcript, as Claude does.
pub const KEEPS_TRANSCRIPT: &str = "FAKE_KEEPS_TRANSCRIPT";
const PACE: Duration = Duration::from_millis(5);

pub fn unix_microseconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

fn open_transcript(id: &str) -> File {
    let cwd = std::env::current_dir().unwrap();
    let project = cwd.to_string_lossy().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    let folder = std::env::home_dir().unwrap().join(".claude/projects").join(project);
    fs::create_dir_all(&folder).unwrap();
    File::options().append(true).create(true).open(folder.join(format!("{id}.jsonl"))).unwrap()
}

pub fn main(args: &[String]) {
    if args.iter().any(|arg| arg == "--version" || arg == "-v") {
        return println!("{} (Claude Code)", turnwise::testkit::Cli::Claude.version());
    }
    let captured = fs::read_to_string(&args[0]).unwrap();
    let id = args.iter().skip_while(|arg| !["--session-id", "--resume"].contains(&arg.as_str())).nth(1);
    let first = |mark: &str| {
        let mut line: Value = serde_json::from_str(captured.lines().find(|line| line.contains(mark)).unwrap()).unwrap();
        id.into_iter().for_each(|id| line["session_id"] = json!(id));
        line
    };
    let [init, mut answer, mut result] =
        [r#""subtype":"init""#, r#""type":"assistant""#, r#""type":"result""#].map(first);
    (answer["message"]["content"], result["result"]) = (json!([{"type": "text", "text": "OK"}]), json!("OK"));
    let deltas = Vec::from_iter(captured.lines().filter(|line| line.contains(r#""text_delta""#)));

    let first_delta: Value = serde_json::from_str(deltas[0]).unwrap();
    let (before_text, after_text) =
        deltas[0].split_once(first_delta["event"]["delta"]["text"].as_str().unwrap()).unwrap();

    let mut transcript = id.filter(|_| std::env::var_os(KEEPS_TRANSCRIPT).is_some()).map(|id| open_transcript(id));
    let mut out = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut serve = |line: String| -> io::Result<()> {
        let message: Value = serde_json::from_str(&line)?;
        let asked = |word: &str| {
            let (_, rest) = line.split_once(word)?;
            rest.split(|it: char| !it.is_ascii_digit()).next()?.parse::<usize>().ok()
        };
        if message["type"] == "control_request" {
            let response = json!({"commands": [], "agents": [], "models": [], "account": {}});
            let response = json!({"subtype": "success", "request_id": message["request_id"], "response": response});
            writeln!(out, "{}", json!({"type": "control_response", "response": response}))?;
            return out.flush();
        }
        writeln!(out, "{init}")?;
        deltas.iter().cycle().take(asked("REPLAY ").unwrap_or(0)).try_for_each(|delta| writeln!(out, "{delta}"))?;
        let pace = asked("EVERY ").map_or(PACE, |microseconds| Duration::from_micros(microseconds as u64));
        for _ in 0..asked("PACED ").unwrap_or(0) {
            std::thread::sleep(pace);
            writeln!(out, "{before_text}{}{after_text}", unix_microseconds())?;
            out.flush()?;
        }
        if let Some(transcript) = &mut transcript {
            let exchange = format!("{line}\n{answer}\n");
            let times = asked("GROW ").map_or(1, |size| size / exchange.len());
            transcript.write_all(exchange.repeat(times).as_bytes())?;
        }
        if let Some(size) = asked("BIGLINE ") {
            let block = format!(r#"{{"type":"tool_result","tool_use_id":"toolu_1","content":"{}"}}"#, "x".repeat(size));
            let rest = format!(r#""parent_tool_use_id":null,"session_id":{}"#, init["session_id"]);
            writeln!(out, r#"{{"type":"user","message":{{"role":"user","content":[{block}]}},{rest}}}"#)?;
        }
        for number in 0..asked("TASKS ").unwrap_or(0) {
            let kind = r#""type":"system","subtype":"task_started","task_type":"local_bash","is_backgrounded":true"#;
            writeln!(out, r#"{{{kind},"task_id":"b{number}","description":"task {number}"}}"#)?;
        }
        for line in [&mut answer, &mut result] {
            line["user_message_uuids"] = json!(Vec::from_iter(message["uuid"].as_str()));
            writeln!(out, "{line}")?;
        }
        out.flush()
    };
    // A host that has gone is the usual end.
    _ = io::stdin().lock().lines().try_for_each(|line| serve(line?));
}
