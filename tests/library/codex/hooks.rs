//! The user's own hooks, which can refuse a prompt or a tool.

use super::*;

on_both!(a_refused_prompt_is_undelivered, a_stop_at_a_compaction_halts_the_turn);

fn run_with_hook(bed: &Bed, event: &str, command: &str, prompt: &str) -> Request<ForRun> {
    let hooks = json!({"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}});
    fs::write(bed.profile("hooks.json"), hooks.to_string()).unwrap();
    bed.codex().run(prompt).options(bed.with_hooks_reviewed()).cwd(bed.project())
}

async fn a_refused_prompt_is_undelivered(bed: Bed) {
    let earlier = succeed(bed.run("hi")).await.session_id;
    let stop = r#"echo '{"continue":false,"stopReason":"not today"}'"#;
    for (event, hook) in
        [("UserPromptSubmit", "echo not today >&2; exit 2"), ("UserPromptSubmit", stop), ("SessionStart", stop)]
    {
        let run = run_with_hook(&bed, event, hook, "refused");
        for run in [run.clone(), run.resume(&earlier)] {
            let outage = run.await.unwrap_err();
            assert_eq!(outage.kind, RunErrorKind::Undelivered, "{outage}");
            assert!(bed.interface == Interface::Exec || outage.message.contains("not today"), "{outage}");
        }
    }
    assert_eq!(bed.model().requests().len(), 1);
}

async fn a_stop_at_a_compaction_halts_the_turn(bed: Bed) {
    bed.configure(|settings| format!("model_auto_compact_token_limit = 1\n{settings}"));
    for event in ["PreCompact", "PostCompact"] {
        let run = run_with_hook(&bed, event, r#"echo '{"continue":false}'"#, &script([command("true")]));
        let outcome = run.await;
        assert!(matches!(&outcome, Ok(verdict) if verdict.failure == Some(Failure::Halted)), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_refused_tool_is_denied_and_the_turn_goes_on() {
    let bed = Bed::new(Interface::AppServer);
    let run = run_with_hook(&bed, "PreToolUse", "echo no tools >&2; exit 2", &script([command("true")]));
    assert_eq!(succeed(run).await.denied, ["unknown"]);
}

#[tokio::test]
async fn a_hook_that_refuses_an_approval_denies_the_patch() {
    let bed = Bed::new(Interface::AppServer);
    let prompt = script([Step::tool("apply_patch", json!("*** Begin Patch\n*** Add File: a\n+new\n*** End Patch\n"))]);
    let (_, events) = observe(run_with_hook(&bed, "PermissionRequest", "echo no >&2; exit 2", &prompt)).await;
    let statuses = events.iter().filter_map(|event| match &event.kind {
        EventKind::ToolResult(result) => Some(result.status),
        _ => None,
    });
    assert_eq!(Vec::from_iter(statuses), [turnwise::ToolStatus::Denied]);
}
