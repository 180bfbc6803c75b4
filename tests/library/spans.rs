//! The `tracing` spans of sessions, turns and tools, as a subscriber sees them.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    sync::{Arc, LazyLock, Mutex},
};

use serde_json::json;
use tracing::{
    Instrument, Span, Subscriber,
    field::{Field, Visit},
    info_span,
    level_filters::LevelFilter,
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{Layer, layer::Context, prelude::*, registry::LookupSpan};
use turnwise::{
    Claude, Codex, Driver, PolicyDecision,
    testkit::{Cli, Step, Testbed, script},
};

use crate::{echo::parrot, pool};

/// All that has been traced at any level above `TRACE`, by every test of this program.
static TRACED: LazyLock<Capture> = LazyLock::new(|| {
    let capture = Capture::default();
    tracing_subscriber::registry().with(capture.clone().with_filter(LevelFilter::DEBUG)).init();
    capture
});

#[derive(Clone, Default)]
struct Capture(Arc<Mutex<Vec<Traced>>>);

/// A span or an event.
#[derive(Clone, Debug, Default)]
struct Traced {
    /// The names of the spans from the root, with a slash between them. An event ends in `event`.
    path: String,
    fields: BTreeMap<&'static str, String>,
}

/// A span's place in the capture.
struct Index(usize);

impl Visit for Traced {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.insert(field.name(), value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.fields.insert(field.name(), format!("{value:?}"));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Capture {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let span = context.span(id).unwrap();
        let names: Vec<_> = span.scope().from_root().map(|span| span.name()).collect();
        let mut traced = Traced { path: names.join("/"), ..Traced::default() };
        attributes.record(&mut traced);
        let mut all = self.0.lock().unwrap();
        span.extensions_mut().insert(Index(all.len()));
        all.push(traced);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let index = context.span(id).unwrap().extensions().get::<Index>().unwrap().0;
        values.record(&mut self.0.lock().unwrap()[index]);
    }

    fn on_event(&self, event: &tracing::Event<'_>, context: Context<'_, S>) {
        let spans = context.event_scope(event).into_iter().flat_map(|scope| scope.from_root());
        let names: Vec<_> = spans.map(|span| span.name()).chain(["event"]).collect();
        let mut traced = Traced { path: names.join("/"), ..Traced::default() };
        event.record(&mut traced);
        self.0.lock().unwrap().push(traced);
    }
}

fn capture() {
    LazyLock::force(&TRACED);
}

fn only(path: &str) -> BTreeMap<&'static str, String> {
    let all = TRACED.0.lock().unwrap().clone();
    let mut found: Vec<_> = all.into_iter().filter(|traced| traced.path == path).collect();
    assert_eq!(found.len(), 1, "{path}: {found:#?}");
    found.remove(0).fields
}

async fn a_run_with_a_failing_command(driver: Driver, command: Step, caller: Span) {
    let root = caller.metadata().unwrap().name();
    let run = driver.run(script([command, Step::say("PRIVATE answer")])).bypass_permissions();
    run.into_future().instrument(caller).await.unwrap();

    let agent = driver.provider().name();
    let session = only(&format!("{root}/session"));
    let turn = only(&format!("{root}/session/invoke_agent"));
    let tool = only(&format!("{root}/session/invoke_agent/execute_tool"));
    assert_eq!(turn["otel.name"], format!("invoke_agent {agent}"));
    assert_eq!(turn["gen_ai.operation.name"], "invoke_agent");
    assert_eq!(turn["gen_ai.conversation.id"], session["gen_ai.conversation.id"]);
    assert_eq!(turn["turnwise.session.key"], session["key"]);
    assert_eq!(turn["turnwise.turn.id"], "t-1");
    assert_eq!(turn["turnwise.turn.outcome"], "success");
    assert!(turn["gen_ai.usage.output_tokens"].parse::<u64>().unwrap() > 0);
    assert!(!turn.contains_key("error.type"));
    assert_eq!(tool["otel.name"], format!("execute_tool {}", tool["gen_ai.tool.name"]));
    assert!(!tool["gen_ai.tool.call.id"].is_empty());
    assert_eq!(tool["error.type"], "failed");

    let all = format!("{:?}", TRACED.0.lock().unwrap());
    assert!(!all.contains("PRIVATE") && !all.contains("scripted-token"));
}

#[tokio::test]
async fn claudes_run_is_a_tree_under_its_caller_and_holds_no_text() {
    capture();
    let bed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
    let command = Step::tool("Bash", json!({"command": "echo PRIVATE; exit 3"}));
    a_run_with_a_failing_command(bed.driver(Claude::on_path()).unwrap(), command, info_span!("claude")).await;
}

#[tokio::test]
async fn codexs_run_is_a_tree_under_its_caller_and_holds_no_text() {
    capture();
    let bed = Testbed::new().unwrap().with_cli(Cli::Codex).unwrap();
    let command = Step::tool("exec_command", json!({"cmd": "echo PRIVATE; exit 3"}));
    a_run_with_a_failing_command(bed.driver(Codex::on_path()).unwrap(), command, info_span!("codex")).await;
}

async fn closures_run_in_their_spans(driver: Driver, tool: &str, caller: Span) {
    let root = caller.metadata().unwrap().name();
    let run = driver.run(script([Step::tool(tool, json!({}))]));
    let run = run.tool("order", "Finds the order.", |(): ()| async { info_span!("lookup").in_scope(String::new) });
    let run = run.policy(|_| async { info_span!("judge").in_scope(|| PolicyDecision::Allow) });
    run.into_future().instrument(caller).await.unwrap();
    assert_eq!(only(&format!("{root}/session/invoke_agent/execute_tool"))["gen_ai.tool.type"], "function");
    only(&format!("{root}/session/invoke_agent/execute_tool/lookup"));
    only(&format!("{root}/session/invoke_agent/judge"));
}

#[tokio::test]
async fn the_hosts_closures_run_in_their_spans_on_claude() {
    capture();
    let bed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
    let driver = bed.driver(Claude::on_path()).unwrap();
    closures_run_in_their_spans(driver, "mcp__host__order", info_span!("claudes_host")).await;
}

#[tokio::test]
async fn the_hosts_closures_run_in_their_spans_on_codex() {
    capture();
    let bed = Testbed::new().unwrap().with_cli(Cli::Codex).unwrap();
    closures_run_in_their_spans(bed.driver(Codex::on_path()).unwrap(), "order", info_span!("codexs_host")).await;
}

#[tokio::test]
async fn an_adopted_spare_is_under_its_adopter_and_a_later_turn_under_its_submitter() {
    capture();
    let bed = Testbed::new().unwrap();
    let driver = parrot(&bed);
    let pool = pool::pool(|_| {});
    pool.keep_warm(driver.session(), 1).instrument(info_span!("warmer")).await.unwrap();

    let open = async {
        let session = pool.open(driver.session()).await.unwrap();
        pool::succeed(&session, "first").await;
        session
    };
    let session = open.instrument(info_span!("adopter")).await;
    pool::succeed(&session, "second").instrument(info_span!("submitter")).await;

    // The spare had a span of its own before, which is under no caller.
    let spans_of_session = |traced: &&Traced| traced.fields.get("key").is_some_and(|key| key == session.key());
    let all = TRACED.0.lock().unwrap().clone();
    let paths: Vec<_> = all.iter().filter(spans_of_session).map(|traced| &traced.path).collect();
    assert_eq!(paths, ["session", "adopter/session"]);
    assert!(only("adopter/session").contains_key("gen_ai.conversation.id"));
    assert_eq!(only("adopter/session/invoke_agent")["turnwise.turn.id"], "t-1");
    assert_eq!(only("submitter/invoke_agent")["turnwise.turn.id"], "t-2");
}

#[tokio::test]
async fn a_failed_turn_names_the_kind_of_its_error() {
    capture();
    let bed = Testbed::new().unwrap();
    let run = parrot(&bed).run("PANIC now");
    run.into_future().instrument(info_span!("failing")).await.unwrap_err();
    let turn = only("failing/session/invoke_agent");
    assert_eq!(turn["error.type"], "session");
    assert_eq!(turn["otel.status_code"], "ERROR");
    assert_eq!(only("failing/session")["error.type"], "internal");
}
