//! Holds what we send and handle to the schema that the pinned Codex generates.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use strum::{EnumCount, VariantArray, VariantNames};

use super::{
    configuring::sandbox_policy,
    host::tools::{self, DynamicTool},
    incoming::Method,
    outgoing::{ClientRequest, LoginSecret, NewThread, PastThread, SettingsUpdate, ThreadSettings, UserInput},
    requests::{self, ApprovalReply, RequestMethod},
};
use crate::{
    Image, Prompt, Sandbox, ToolOutput, ToolSpec,
    dialects::codex::enumerations::{
        CallStatus, Delivery, ErrorInfo, HookEvent, HookStatus, ItemKind, MessagePhase, StepStatus, SubagentActivity,
        SubagentState, TurnStatus,
    },
    dialects::codex::layers::WorkspaceWrite,
    testkit::{Cli, Testbed},
};

struct Schemas(Testbed);

impl Schemas {
    fn generate() -> Self {
        let bed = Testbed::new().unwrap().with_cli(Cli::Codex).unwrap();
        let args = ["app-server", "generate-json-schema", "--experimental", "--out", "."];
        let output = bed.command(bed.bin().join("codex")).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        Self(bed)
    }

    fn file(&self, name: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.0.project().join(format!("{name}.json"))).unwrap()).unwrap()
    }
}

/// The schema of a method's parameters.
#[track_caller]
fn params<'a>(messages: &'a Value, method: &str) -> &'a Value {
    let found = list(&messages["oneOf"]).iter().find(|message| message["properties"]["method"]["enum"][0] == method);
    &found.unwrap_or_else(|| panic!("{method} is not in the schema"))["properties"]["params"]
}

fn list(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Validates, and also refuses a field that the schema does not name, which Codex would silently ignore.
fn fits(value: &Value, schema: &Value, file: &Value) -> bool {
    if let Some(reference) = schema["$ref"].as_str() {
        return fits(value, file.pointer(&reference[1..]).unwrap(), file);
    }
    // Fields that all the variants share are named beside them.
    if let (Some(shared), Some(variants)) = (schema["properties"].as_object(), schema["anyOf"].as_array()) {
        return variants.iter().cloned().any(|mut variant| {
            for (name, field) in shared {
                variant["properties"][name] = field.clone();
            }
            fits(value, &variant, file)
        });
    }
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let field_fits = |(name, field): (&String, &Value)| match schema.get("properties") {
        Some(known) => known.get(name).is_some_and(|known| fits(field, known, file)),
        None => fits(field, &schema["additionalProperties"], file),
    };
    let has = |name: &Value| value.is_null() || value.get(name.as_str().unwrap()).is_some();
    let mut choices = ["oneOf", "anyOf"].into_iter().filter_map(|word| schema.get(word));
    schema.get("type").is_none_or(|allowed| allowed == kind || list(allowed).contains(&kind.into()))
        && schema.get("enum").is_none_or(|allowed| list(allowed).contains(value))
        && choices.all(|choices| list(choices).iter().any(|choice| fits(value, choice, file)))
        && list(&schema["allOf"]).iter().all(|part| fits(value, part, file))
        && list(&schema["required"]).iter().all(has)
        && list(value).iter().all(|item| fits(item, &schema["items"], file))
        && value.as_object().into_iter().flatten().all(field_fits)
}

fn pixel() -> Image {
    let gif = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    Image::new(gif.to_vec()).unwrap()
}

#[test]
fn our_requests_fit() {
    let schemas = Schemas::generate();
    let file = schemas.file("ClientRequest");
    let settings = ThreadSettings {
        cwd: Some("/project".to_owned()),
        model: Some("model".into()),
        sandbox: Some(Sandbox::WorkspaceWrite.into()),
        permissions: Some("profile".into()),
        approval_policy: "on-request".into(),
        approvals_reviewer: "user",
        base_instructions: Some("text".into()),
        runtime_workspace_roots: Some(vec!["/folder".into()]),
        developer_instructions: Some("text".into()),
        config: Map::new(),
    };
    let thread_id = "thread";
    let cwd = "/folder";
    let past = || PastThread { thread_id, exclude_turns: true, settings: &settings };
    let prompt = Prompt::from("text").image(pixel());
    let answer = json!({ "type": "object" });
    let secret = LoginSecret::ChatgptAuthTokens { access_token: "token".into(), chatgpt_account_id: "account".into() };
    let dynamic_tools = vec![DynamicTool::from(&ToolSpec::new("add", "Adds.", answer.clone()))];
    let workspace = WorkspaceWrite { writable_roots: vec![cwd.into()], ..WorkspaceWrite::default() };
    let update = |sandbox| {
        ClientRequest::UpdateSettings(SettingsUpdate {
            thread_id,
            model: Some("model".into()),
            effort: Some("low".into()),
            sandbox_policy: Some(sandbox_policy(sandbox, &workspace)),
            permissions: Some("profile".into()),
            approval_policy: Some("on-request".into()),
        })
    };
    // The schema does not list `ReadLoginKind`, and `ReadRequirements` has no parameters.
    params(&file, json!(ClientRequest::ReadRequirements(()))["method"].as_str().unwrap());
    let requests: [_; ClientRequest::COUNT - 2] = [
        ClientRequest::initialize(),
        ClientRequest::LogIn(&secret),
        ClientRequest::ReadAccount {},
        ClientRequest::ReadConfig {},
        ClientRequest::latest_thread(cwd),
        ClientRequest::StartThread(NewThread { dynamic_tools, settings: &settings }),
        ClientRequest::ReadThread { thread_id },
        update(Sandbox::WorkspaceWrite),
        ClientRequest::ListModels { include_hidden: true },
        ClientRequest::ListSkills { cwds: [cwd] },
        ClientRequest::Compact { thread_id },
        super::commands::review(thread_id, "text"),
        ClientRequest::ListFolderHooks { cwds: [cwd] },
        ClientRequest::ListThreadHooks { thread_id },
        ClientRequest::Steer {
            thread_id,
            expected_turn_id: "turn",
            client_user_message_id: "1",
            input: UserInput::of(&prompt, false),
        },
        ClientRequest::ResumeThread(past()),
        ClientRequest::ForkThread(past()),
        ClientRequest::Unsubscribe { thread_id },
        ClientRequest::instruct(thread_id, "text"),
        ClientRequest::StartTurn { thread_id, input: UserInput::of(&prompt, false), output_schema: Some(&answer) },
        ClientRequest::InterruptTurn { thread_id, turn_id: "turn" },
        ClientRequest::ListTerminals { thread_id },
        ClientRequest::Terminate { thread_id, process_id: "1" },
    ];
    let variations =
        [update(Sandbox::ReadOnly), update(Sandbox::DangerFullAccess), ClientRequest::explain_denial(thread_id, "no")];
    for mut request in requests.into_iter().chain(variations).map(|request| json!(request)) {
        let schema = params(&file, request["method"].as_str().unwrap());
        assert!(fits(&request["params"], schema, &file), "{request}");
        request["params"]["misspelt"] = true.into();
        assert!(!fits(&request["params"], schema, &file), "{request}");
    }
    params(&schemas.file("ClientNotification"), "initialized");
}

#[test]
fn our_replies_fit() {
    let schemas = Schemas::generate();
    let requests = schemas.file("ServerRequest");
    for &kind in RequestMethod::VARIANTS {
        let name = params(&requests, kind.into())["$ref"].as_str().unwrap().rsplit('/').next().unwrap();
        let file = schemas.file(&name.replace("Params", "Response"));
        let answered =
            matches!(kind, RequestMethod::Questions).then(|| requests::answers([("q".into(), vec!["a".into()])]));
        let output =
            matches!(kind, RequestMethod::DynamicTool).then(|| tools::result(ToolOutput::error("no").image(pixel())));
        let verdicts =
            [ApprovalReply::Accept, ApprovalReply::Decline, ApprovalReply::Cancel].map(|reply| kind.result(reply));
        for reply in verdicts.into_iter().chain(answered).chain(output) {
            assert!(fits(&reply, &file, &file), "{name}: {reply}");
        }
    }
}

#[test]
fn the_notifications_that_we_name_exist() {
    let file = Schemas::generate().file("ServerNotification");
    for method in Method::VARIANTS.iter().chain(&Method::UNWANTED) {
        assert!(params(&file, method).is_object(), "{method}");
    }
}

/// An example of each value that an enumeration lists. A variant with details is an object with one key.
fn values(schema: &Value) -> Vec<Value> {
    if let Some(names) = schema.get("enum").or(schema.pointer("/properties/type/enum")) {
        return list(names).to_vec();
    }
    if let [Value::String(name)] = list(&schema["required"]) {
        return vec![json!({ name: {} })];
    }
    list(&schema["oneOf"]).iter().chain(list(&schema["anyOf"])).flat_map(values).collect()
}

#[track_caller]
fn assert_all_known<T: DeserializeOwned>(file: &Value, name: &str) {
    let values = values(&file["definitions"][name]);
    assert!(!values.is_empty(), "{name} is not in the schema");
    for value in values {
        assert!(T::deserialize(&value).is_ok(), "{name} has the new value {value}");
    }
}

#[test]
fn we_know_every_value_of_the_enumerations() {
    let file = Schemas::generate().file("ServerNotification");
    assert_all_known::<TurnStatus>(&file, "TurnStatus");
    assert_all_known::<ErrorInfo>(&file, "CodexErrorInfo");
    assert_all_known::<ItemKind>(&file, "ThreadItem");
    assert_all_known::<StepStatus>(&file, "TurnPlanStepStatus");
    assert_all_known::<MessagePhase>(&file, "MessagePhase");
    assert_all_known::<Delivery>(&file, "AgentMessageDelivery");
    assert_all_known::<HookStatus>(&file, "HookRunStatus");
    assert_all_known::<HookEvent>(&file, "HookEventName");
    assert_all_known::<SubagentActivity>(&file, "SubAgentActivityKind");
    assert_all_known::<SubagentState>(&file, "CollabAgentStatus");
    for tool in ["CommandExecution", "PatchApply", "McpToolCall", "DynamicToolCall", "CollabAgentToolCall"] {
        assert_all_known::<CallStatus>(&file, &format!("{tool}Status"));
    }
}
