//! The command line of a headless session.

use schemars::{
    Schema,
    transform::{RecursiveTransform, ReplacePrefixItems, Transform},
};
use serde_json::{Value, json};

use super::Headless;
use crate::{
    dialects::{
        History, Options, Plan, Site,
        claude::{Claude, launch::CommonLaunch, skipped},
    },
    messages::Fault,
};

const DRAFT_7_KEYWORDS: &str = "$id $ref $defs definitions title description default examples type enum const format \
    multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength minLength pattern items additionalItems \
    maxItems minItems uniqueItems contains maxProperties minProperties required properties patternProperties \
    additionalProperties dependencies propertyNames if then else allOf anyOf oneOf not";

pub(in crate::dialects::claude) fn plan(claude: &Claude, options: &Options, site: &Site<'_>) -> Result<Plan, Fault> {
    let mut common = CommonLaunch::new(claude, options, site)?;
    let launch = &mut common.launch;
    if !options.subagents.is_empty() {
        launch.file_option("--agents", site.scratch, json!(options.subagents).to_string());
    }
    if options.takes_input {
        launch.args(["--permission-prompt-tool", "stdio"]);
    }
    if options.deltas {
        launch.args(["--include-partial-messages"]);
    }
    if let Some(turns) = options.max_turns {
        launch.args(["--max-turns", &turns.to_string()]);
    }
    if let Some(dollars) = options.max_budget_usd {
        launch.args(["--max-budget-usd", &dollars.to_string()]);
    }
    if let Some(schema) = &options.schema {
        launch.args(["--json-schema", &as_draft_7(schema).to_string()]);
    }
    // The echo and the state events say when a task's ending has been taken in, and that no turn will follow it.
    launch.args([
        "-p",
        "--input-format",
        "stream-json",
        "--output-format",
        "stream-json",
        "--verbose",
        "--replay-user-messages",
    ]);
    launch.env.set("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1");
    // Nothing else says why a hook stopped a turn.
    launch.args(["--include-hook-events"]);

    let dialect = Headless {
        session_id: common.conversation.id.clone(),
        tools: common.take_tools(site),
        transcripts: common.conversation.transcript.parent().unwrap_or(site.cwd).to_owned(),
        project_trusted: common.sources.project_trusted(),
        is_literal: !options.interpret_prompts,
        has_history: options.history != History::New,
        key_is_static: site.credential.is_some(),
        schedule: std::mem::take(&mut common.conversation.schedule),
        ..Headless::default()
    };
    Ok(Plan { launch: common.finish(site), dialect: skipped::reported(Box::new(dialect), options, site) })
}

/// Claude's validator knows no later draft, and rejects any other keyword. Ours still holds the answer to the schema as it was given.
fn as_draft_7(schema: &Value) -> Value {
    let mut schema = Schema::try_from(schema.clone()).unwrap_or_default();
    ReplacePrefixItems::default().transform(&mut schema);
    let keep_known = |schema: &mut Schema| {
        let is_known = |keyword: &str| DRAFT_7_KEYWORDS.split_whitespace().any(|known| known == keyword);
        if let Some(keywords) = schema.as_object_mut() {
            keywords.retain(|keyword, _| is_known(keyword));
        }
    };
    RecursiveTransform(keep_known).transform(&mut schema);
    schema.to_value()
}
