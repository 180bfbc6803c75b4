//! The command line of a headless session.

use schemars::{
    Schema,
    transform::{RecursiveTransform, ReplacePrefixItems, Transform},
};
use serde_json::{Map, Value, json};

use super::{Headless, catalog::Listings, handshake::Proof, host_tools::full_name, subfolders::Subfolders};
use crate::{
    dialects::{
        History, Options, Plan, Site,
        claude::{
            Claude,
            launch::{BARE_MODE, CommonLaunch, refusal, settings_file},
        },
    },
    messages::Fault,
};

const DRAFT_7_KEYWORDS: &str = "$id $ref $defs definitions title description default examples type enum const format \
    multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength minLength pattern items additionalItems \
    maxItems minItems uniqueItems contains maxProperties minProperties required properties patternProperties \
    additionalProperties dependencies propertyNames if then else allOf anyOf oneOf not";

/// The variable that says how often in a row hooks may make a turn go on.
const STOP_LIMIT: &str = "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP";
const DEFAULT_STOP_LIMIT: u32 = 8;
/// The variable that says how many structured answers may be turned down in a turn.
const ANSWER_LIMIT: &str = "MAX_STRUCTURED_OUTPUT_RETRIES";
const DEFAULT_ANSWER_LIMIT: u32 = 5;

pub(in crate::dialects::claude) fn plan(claude: &Claude, options: &Options, site: &Site<'_>) -> Result<Plan, Fault> {
    let mut common = CommonLaunch::new(claude, options, site)?;
    protect_hooks(&mut common, options)?;
    let launch = &mut common.launch;
    launch.args(options.host.tools.iter().map(|tool| format!("--allowedTools={}", full_name(&tool.name))));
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

    let mut tools = common.take_tools(site);
    tools.host_tools = options.host.tools.iter().map(|tool| full_name(&tool.name)).collect();
    let dialect = Headless {
        session_id: common.conversation.id.clone(),
        tools,
        transcripts: common.conversation.transcript.parent().unwrap_or(site.cwd).to_owned(),
        project_trusted: common.sources.project_trusted(),
        is_literal: !options.interpret_prompts,
        has_history: options.history != History::New,
        key_is_static: site.credential.is_some(),
        has_session_schema: options.schema.is_some(),
        began_in_auto_mode: !common.settings.contains_key("useAutoModeDuringPlan"),
        // Declaring it later would fail the calls that wait in our other hooks.
        has_stop_hook: options.host.has_policy_or_hook(),
        host: options.host.clone(),
        missing_proofs: Proof::needed_for(options, settings_file(site)),
        listings: options.catalog.then(|| Listings::new(options.model.clone())),
        subfolders: common.subfolder_scope.take().map(Subfolders::new),
        schedule: std::mem::take(&mut common.conversation.schedule),
        ..Headless::default()
    };
    Ok(Plan { launch: common.finish(site), dialect: Box::new(dialect) })
}

/// Sets the variables on which the host's policy and hooks depend. They go in our settings, which beat the user's.
fn protect_hooks(common: &mut CommonLaunch, options: &Options) -> Result<(), Fault> {
    if !options.host.has_policy_or_hook() {
        return Ok(());
    }
    if options.extra_args.iter().any(|arg| arg.to_string_lossy().split('=').next() == Some("--settings")) {
        return Err(refusal(
            "`--settings` would replace those that protect the host's policy and hooks; use `settings`",
        ));
    }
    let mut variables = Map::new();
    // Claude reads its settings files again when they change, and would then enter the bare mode in mid-session.
    // If it is in that mode already, the handshake refuses it.
    if !common.is_on(BARE_MODE) {
        variables.insert(BARE_MODE.to_owned(), json!("0"));
    }
    if options.host.at_stop.is_some() {
        for (name, default) in [(STOP_LIMIT, DEFAULT_STOP_LIMIT), (ANSWER_LIMIT, DEFAULT_ANSWER_LIMIT)] {
            let limit = common.variable(name).and_then(|limit| limit.parse().ok()).unwrap_or(default);
            // Our hook's objections use up none of the user's allowance. A limit of 0 is left as it is.
            if limit > 0 {
                let sum = limit.saturating_add(options.host.max_continuations);
                variables.insert(name.to_owned(), json!(sum.to_string()));
            }
        }
    }
    match common.settings.entry("env").or_insert(json!({})) {
        Value::Object(env) => env.extend(variables),
        _ => return Err(refusal("`env` in the settings must be an object")),
    }
    Ok(())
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
