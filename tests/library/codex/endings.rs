//! How a turn ends: its whole answer, a blocked account, and a prompt that Codex refuses.

use super::*;

on_both!(
    the_answer_has_all_its_parts,
    every_kind_of_limit_is_a_block,
    a_missing_key_is_a_block,
    a_bad_request_is_told_in_words,
    a_prompt_that_is_too_long_is_undelivered,
);

async fn the_answer_has_all_its_parts(bed: Bed) {
    let working = |step: Step| step.and_tool("exec_command", json!({"cmd": "true"}));
    let part = |text| Step::say(text).phase("partial_answer");
    let aside = || Step::say("Checking.").phase("commentary");
    for (steps, answer) in [
        (vec![working(part("One.")), working(aside()), Step::say("Two.").phase("final_answer")], "One.\n\nTwo."),
        (vec![working(part("One.")), working(part("Two.")), aside()], "One.\n\nTwo."),
        (vec![working(Step::say("Early.")), Step::default()], "Early."),
        (vec![Step::default()], ""),
    ] {
        assert_eq!(succeed(bed.run(script(steps))).await.text, answer);
    }
}

async fn every_kind_of_limit_is_a_block(bed: Bed) {
    let coded = |status, code| -> Step {
        serde_json::from_value(json!({"status": status, "error": {"type": code, "code": code}})).unwrap()
    };
    let reached = |kind| coded(429, "usage_limit_reached").header("x-codex-rate-limit-reached-type", kind);
    for step in [
        coded(429, "usage_not_included"),
        coded(429, "api_key_spend_limit_exceeded"),
        coded(400, "billing_hard_limit_reached"),
        reached("workspace_member_credits_depleted"),
        reached("workspace_owner_usage_limit_reached"),
    ] {
        let (verdict, _) = observe(bed.run(script([step]))).await;
        assert_eq!(verdict.failure, Some(Failure::Exhausted), "{:?}", verdict.error);
    }
}

async fn a_missing_key_is_a_block(bed: Bed) {
    bed.configure(|settings| settings + "env_key = \"UNSET_KEY\"\n");
    let (verdict, _) = observe(bed.run("hi")).await;
    assert!(verdict.failure == Some(Failure::Rejected) && verdict.error.unwrap().contains("UNSET_KEY"));
}

#[tokio::test]
async fn codex_exec_without_a_login_is_blocked() {
    let bed = Bed::new(Interface::Exec);
    // Codex checks for a login before it connects to anything, and the testbed's proxy forwards nothing.
    bed.configure(|settings| settings.replace("model_provider = \"scripted\"", ""));
    let (verdict, _) = observe(bed.run("hi")).await;
    assert!(verdict.failure == Some(Failure::Rejected) && verdict.error.unwrap().contains("codex login"));
}

async fn a_bad_request_is_told_in_words(bed: Bed) {
    let (verdict, _) = observe(bed.run(script([Step::http_error(400, "invalid_request_error", "Too odd.")]))).await;
    assert_eq!((verdict.failure, verdict.error.as_deref()), (Some(Failure::Api), Some("Too odd.")));
}

async fn a_prompt_that_is_too_long_is_undelivered(bed: Bed) {
    let outage = drain(Vec::new(), bed.run("x".repeat((1 << 20) + 1)).stream().await.unwrap()).await.0.unwrap_err();
    assert_eq!(outage.kind, RunErrorKind::Undelivered, "{outage}");
    assert!(outage.message.contains("1048576") && bed.model().requests().is_empty(), "{outage}");
}

#[tokio::test]
async fn a_block_of_text_that_outlasts_the_stall_limit_is_no_stall() {
    let bed = Bed::new(Interface::AppServer);
    let mut options = Options::default();
    options.timeouts.stall = std::time::Duration::from_secs(3);
    let slow = Step::say("word ").repeated(40, std::time::Duration::from_millis(100));
    succeed(bed.codex().run(script([slow])).options(options).cwd(bed.project())).await;
}
