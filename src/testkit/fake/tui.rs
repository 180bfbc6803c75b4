//! The fake agent as Claude Code's terminal interface.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use rustix::termios::{self, OptionalActions};
use serde_json::{Value, json};
use uuid::Uuid;

use super::player::{Input, append, print, shell};
use super::{Invocation, Tui};

const OPEN_EDITOR: &str = "\x07";
const SUBMIT: &str = "\x18\r";
const BRACKETED_PASTE_ON: &str = "\x1b[?2004h";
const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";

pub(super) struct Claude {
    invocation: Invocation,
    prompt: String,
}

impl Claude {
    pub(super) fn new(invocation: Invocation) -> Self {
        Self { invocation, prompt: String::new() }
    }

    pub(super) fn play(&mut self, part: Tui, input: &mut Input) -> io::Result<()> {
        match part {
            Tui::Start => {
                let mut mode = termios::tcgetattr(io::stdin())?;
                mode.make_raw();
                termios::tcsetattr(io::stdin(), OptionalActions::Now, &mode)?;
                print(BRACKETED_PASTE_ON)?;
                report("idle")
            }
            Tui::ReadPrompt => {
                input.read_through(OPEN_EDITOR)?;
                self.prompt = self.edit()?;
                input.read_through(SUBMIT)
            }
            Tui::AcceptPrompt => {
                report("working")?;
                let id = Uuid::new_v4().to_string();
                self.run_prompt_hooks(&id)?;
                self.write(json!({
                    "type": "user", "promptId": id, "turnPromptId": id, "origin": {"kind": "human"},
                    "promptSource": "typed", "message": {"role": "user", "content": self.prompt},
                }))
            }
            Tui::Say(text) => self.write(json!({"type": "assistant", "message": {
                "id": format!("msg_{}", Uuid::new_v4().simple()), "role": "assistant", "model": "fake",
                "content": [{"type": "text", "text": text}], "stop_reason": "end_turn",
                "usage": {"input_tokens": 1, "output_tokens": 1},
            }})),
            Tui::EndTurn => {
                self.write(json!({"type": "system", "subtype": "turn_duration", "durationMs": 1}))?;
                report("done")
            }
            Tui::Entry(entry) => self.write(entry),
            Tui::Raw(text, times) => (0..times).try_for_each(|_| append(&self.transcript()?, &text)),
            Tui::State(state) => report(&state),
        }
    }

    fn edit(&self) -> io::Result<String> {
        let draft = env::temp_dir().join(format!("claude-prompt-{}.md", Uuid::new_v4()));
        fs::write(&draft, "")?;
        print(BRACKETED_PASTE_OFF)?;
        shell(&format!(r#"{} "$0""#, self.variable("VISUAL")?)).arg(&draft).stdin(Stdio::inherit()).status()?;
        let prompt = fs::read_to_string(&draft)?;
        fs::remove_file(&draft)?;
        print(BRACKETED_PASTE_ON)?;
        Ok(prompt.trim_end().into())
    }

    fn run_prompt_hooks(&self, prompt_id: &str) -> io::Result<()> {
        let payload = json!({
            "hook_event_name": "UserPromptSubmit", "session_id": self.flag("--session-id")?,
            "transcript_path": self.transcript()?, "cwd": self.invocation.cwd,
            "prompt_id": prompt_id, "prompt": self.prompt,
        });
        let settings: Value = serde_json::from_slice(&fs::read(self.flag("--settings")?)?)?;
        let groups = settings["hooks"]["UserPromptSubmit"].as_array().into_iter().flatten();
        let hooks = groups.filter_map(|group| group["hooks"].as_array()).flatten();
        for command in hooks.filter_map(|hook| hook["command"].as_str()) {
            let mut hook = shell(command).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
            hook.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(format!("{payload}\n").as_bytes()))?;
            hook.wait()?;
        }
        Ok(())
    }

    fn write(&self, mut entry: Value) -> io::Result<()> {
        let common = [
            ("uuid", json!(Uuid::new_v4().to_string())),
            ("timestamp", json!(format!("{:.3}", jiff::Timestamp::now()))),
            ("sessionId", json!(self.flag("--session-id")?)),
            ("isSidechain", json!(false)),
        ];
        if let Some(fields) = entry.as_object_mut() {
            for (name, value) in common {
                fields.entry(name).or_insert(value);
            }
        }
        append(&self.transcript()?, &format!("{entry}\n"))
    }

    fn transcript(&self) -> io::Result<PathBuf> {
        let config = match self.variable("CLAUDE_CONFIG_DIR") {
            Ok(folder) => folder.into(),
            Err(_) => Path::new(self.variable("HOME")?).join(".claude"),
        };
        let project = self.invocation.cwd.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Ok(config.join("projects").join(project).join(format!("{}.jsonl", self.flag("--session-id")?)))
    }

    fn flag(&self, name: &str) -> io::Result<&str> {
        self.invocation.value_of(name).ok_or_else(|| io::Error::other(format!("{name} was not given")))
    }

    fn variable(&self, name: &str) -> io::Result<&String> {
        self.invocation.env.get(name).ok_or_else(|| io::Error::other(format!("{name} is not set")))
    }
}

fn report(state: &str) -> io::Result<()> {
    print(&format!("\x1b]7501;state={state}:app=claude-code\x07"))
}
