//! Shows on stderr what an agent is doing: a line for each step, above a spinner.

use std::time::{Duration, Instant};

use console::{Style, Term, truncate_str};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;
use turnwise::{Event, EventKind, messages::Usage};

use super::{inert, write_line};

const FRAME: Duration = Duration::from_millis(100);
const STEP: Style = Style::new().for_stderr().cyan();
const ASIDE: Style = Style::new().for_stderr().dim();
const TROUBLE: Style = Style::new().for_stderr().yellow();
/// The arguments that say most about a tool call, best first.
const TELLING_ARGUMENTS: [&str; 8] = ["command", "pattern", "file_path", "path", "url", "query", "description", "tool"];

/// The display of one run. It leaves out the answer, which is for stdout.
pub struct ProgressDisplay {
    spinner: ProgressBar,
    started: Instant,
    /// The latest text. It is the answer unless more work follows.
    held_text: Option<String>,
}

impl ProgressDisplay {
    pub fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {wide_msg:.dim}");
        let spinner = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_message("starting")
            .with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(FRAME);
        Self { spinner, started: Instant::now(), held_text: None }
    }

    pub fn show(&mut self, event: &Event) {
        match &event.kind {
            EventKind::TurnStart { .. } => self.spinner.set_message("working"),
            EventKind::Text { text } => {
                self.release_text();
                self.held_text = Some(inert(text));
            }
            EventKind::Thinking { text } => self.spinner.set_message(format!("thinking: {}", one_line(text))),
            EventKind::ToolUse(call) => {
                self.release_text();
                self.step(&STEP, &format!("→ {} {}", call.tool, gist(&call.input)));
                self.spinner.set_message(format!("running {}", one_line(&call.tool)));
            }
            EventKind::ToolResult(result) => {
                if result.is_error {
                    self.step(&TROUBLE, &format!("✗ {}", gist(&result.content)));
                }
                self.spinner.set_message("working");
            }
            EventKind::TaskStart(start) => {
                let what = start.summary.as_deref().or(start.command.as_deref()).unwrap_or_default();
                self.step(&ASIDE, &format!("+ task {} {what}", start.task.id));
            }
            EventKind::TaskEnd(end) => {
                self.step(&ASIDE, &format!("- task {} {}", end.task.id, gist(&serde_json::json!(end.status))));
            }
            EventKind::TurnEnd(_) if event.outstanding.agent > 0 => self.spinner.set_message("waiting for subagents"),
            EventKind::Notice(notice) => self.step(&TROUBLE, &format!("! {}", notice.text)),
            _ => {}
        }
    }

    /// Leaves the terminal to `action` while it runs.
    pub fn suspend<T>(&self, action: impl FnOnce() -> T) -> T {
        self.spinner.suspend(action)
    }

    /// Removes the spinner, so that the answer can be printed.
    pub fn stop(&self) {
        self.spinner.finish_and_clear();
    }

    /// The closing line: what the run used, and how to go on from it.
    pub fn show_cost(&self, usage: &Usage, model: Option<&str>, session_id: Option<&str>) {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let (input, output) = (HumanCount(usage.input_tokens.saturating_add(cached)), HumanCount(usage.output_tokens));
        let parts = [
            model.map(str::to_owned),
            Some(format!("{:.1}s", self.started.elapsed().as_secs_f64())),
            Some(format!("{input} tokens in, {output} out")),
            usage.cost_usd.map(|dollars| format!("about ${dollars:.4}")),
            session_id.map(|id| format!("session {id}")),
        ];
        write_line(ASIDE.apply_to(inert(&Vec::from_iter(parts.into_iter().flatten()).join(" · "))));
    }

    fn release_text(&mut self) {
        if let Some(text) = self.held_text.take() {
            self.suspend(|| write_line(text.trim_end()));
        }
    }

    fn step(&self, style: &Style, text: &str) {
        let (_, columns) = Term::stderr().size();
        self.suspend(|| write_line(style.apply_to(truncate_str(&one_line(text), columns.into(), "…"))));
    }
}

/// The start of a text, which may be megabytes long, with no line breaks.
fn one_line(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(1024)];
    inert(&Vec::from_iter(start.split_whitespace()).join(" "))
}

fn gist(value: &Value) -> String {
    let telling = TELLING_ARGUMENTS.iter().find_map(|name| value[name].as_str());
    value.as_str().or(telling).map_or_else(|| value.to_string(), str::to_owned)
}
