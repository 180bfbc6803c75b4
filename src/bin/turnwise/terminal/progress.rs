//! Shows on stderr what an agent is doing: a line for each step, above a spinner.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use console::{Style, Term, truncate_str};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;
use turnwise::{
    Event, EventKind, ToolAction, ToolStatus,
    messages::{FileChange, PlanItem, PlanStatus, TaskContent, ToolResult, ToolUse, Usage},
};

use super::{inert, write_line};

const FRAME: Duration = Duration::from_millis(100);
const STEP: Style = Style::new().for_stderr().cyan();
const ASIDE: Style = Style::new().for_stderr().dim();
const TROUBLE: Style = Style::new().for_stderr().yellow();
/// Where a call's action has no details, these arguments say most about it, best first.
const TELLING_ARGUMENTS: [&str; 5] = ["pattern", "query", "description", "prompt", "tool"];
/// It sets a subagent's steps apart from the main agent's.
const SUBAGENT_MARK: &str = "↳ ";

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
                self.show_call("", call);
                self.spinner.set_message(format!("running {}", one_line(&call.tool)));
            }
            EventKind::ToolResult(result) => {
                self.show_result("", result);
                self.spinner.set_message("working");
            }
            EventKind::TaskEvent(news) => match &news.event {
                TaskContent::ToolUse(call) => self.show_call(SUBAGENT_MARK, call),
                TaskContent::ToolResult(result) => self.show_result(SUBAGENT_MARK, result),
                _ => {}
            },
            EventKind::Plan { items } => self.show_plan(items),
            EventKind::TaskStart(start) => {
                let what = start.summary.as_deref().or(start.command.as_deref()).unwrap_or_default();
                self.step(&ASIDE, &format!("+ task {} {what}", start.task.id));
            }
            EventKind::TaskEnd(end) => {
                let status = serde_json::json!(end.status);
                self.step(&ASIDE, &format!("- task {} {}", end.task.id, status.as_str().unwrap_or_default()));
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
        let input = HumanCount(usage.input_tokens.saturating_add(cached));
        let output = HumanCount(usage.output_tokens);
        let parts = [
            model.map(str::to_owned),
            Some(format!("{:.1}s", self.started.elapsed().as_secs_f64())),
            Some(format!("{input} tokens in, {output} out")),
            usage.cost_usd.map(|dollars| format!("about ${dollars:.4}")),
            session_id.map(|id| format!("session {id}")),
        ];
        write_line(ASIDE.apply_to(inert(&Vec::from_iter(parts.into_iter().flatten()).join(" · "))));
    }

    fn show_call(&self, mark: &str, call: &ToolUse) {
        self.step(&STEP, &format!("{mark}→ {}", describe(call)));
    }

    fn show_result(&self, mark: &str, result: &ToolResult) {
        for diff in &result.diffs {
            let change = match diff.change {
                FileChange::Added => "added",
                FileChange::Deleted => "deleted",
                _ => "changed",
            };
            self.step(&ASIDE, &format!("{mark}± {change} {}", diff.path.display()));
        }
        let trouble = match (result.status, result.exit_code) {
            (ToolStatus::Completed, _) => return,
            (ToolStatus::Denied, _) => "denied".to_owned(),
            (ToolStatus::Cancelled, _) => "cancelled".to_owned(),
            (_, Some(code)) => format!("exit code {code}"),
            (_, None) => "failed".to_owned(),
        };
        match start_of(result.output()).trim() {
            "" => self.step(&TROUBLE, &format!("{mark}✗ {trouble}")),
            output => self.step(&TROUBLE, &format!("{mark}✗ {trouble}: {output}")),
        }
    }

    fn show_plan(&self, items: &[PlanItem]) {
        let done = items.iter().filter(|item| item.status == PlanStatus::Completed).count();
        let in_progress = items.iter().find(|item| item.status == PlanStatus::InProgress);
        let next = in_progress.or(items.iter().find(|item| item.status == PlanStatus::Pending));
        let next = next.map(|item| format!(": {}", item.text)).unwrap_or_default();
        self.step(&ASIDE, &format!("≡ plan, {done} of {} done{next}", items.len()));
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

/// A text can be megabytes long, and a line shows only its start.
fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(1024)]
}

/// The start of a text, on one line.
pub fn one_line(text: &str) -> String {
    inert(&Vec::from_iter(start_of(text).split_whitespace()).join(" "))
}

/// What a call does, in the same words for every agent.
pub fn describe(call: &ToolUse) -> String {
    match &call.action {
        ToolAction::Run { command } => format!("run {command}"),
        ToolAction::Read { paths } => format!("read {}", listed(paths)),
        ToolAction::Write { paths } => format!("write {}", listed(paths)),
        ToolAction::Fetch { url } => format!("fetch {url}"),
        ToolAction::Search { paths } => format!("search {} {}", gist(&call.input).unwrap_or_default(), listed(paths)),
        ToolAction::Subagent => format!("subagent {}", gist(&call.input).unwrap_or_default()),
        _ => match gist(&call.input) {
            Some(gist) => format!("{} {gist}", call.tool),
            None => format!("{} {}", call.tool, call.input),
        },
    }
}

fn listed(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", ")
}

fn gist(input: &Value) -> Option<&str> {
    TELLING_ARGUMENTS.iter().find_map(|name| input[name].as_str())
}
