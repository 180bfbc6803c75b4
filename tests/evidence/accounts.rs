//! Which of the real Claude's API errors mean a blocked account.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;
use turnwise::testkit::{Step, Testbed, script};

use crate::{harness::*, headless};

const LOGIN: &str = "CLAUDE_CODE_OAUTH_TOKEN";

fn signed_in(bed: &Testbed, variable: &str, more: (&str, &str)) -> Proxy {
    let mut command = headless(bed);
    command.env_remove("ANTHROPIC_AUTH_TOKEN").env(variable, "sk-ant-made-up").env(more.0, more.1);
    Proxy::start(command.args(["--model", "claude-opus-5-6"]))
}

/// A refusal for a subscription's limit, and when that resets.
fn usage_limit() -> (Step, u64) {
    let reset = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 7200;
    let step = Step::http_error(429, "rate_limit_error", "enough")
        .header("anthropic-ratelimit-unified-status", "rejected")
        .header("anthropic-ratelimit-unified-representative-claim", "five_hour")
        .header("anthropic-ratelimit-unified-reset", &reset.to_string());
    (step, reset)
}

#[test]
fn a_refusal_of_the_account_is_a_block_and_one_of_a_request_is_not() {
    let bed = claude_bed(INSTANT);
    for (variable, status, message, failure) in [
        (LOGIN, 403, "OAuth token has been revoked.", "rejected"),
        (LOGIN, 403, "OAuth token does not meet scope requirement user:inference", "rejected"),
        (LOGIN, 403, "This organization has been disabled.", "rejected"),
        ("ANTHROPIC_API_KEY", 400, "This organization has been disabled.", "rejected"),
        ("ANTHROPIC_API_KEY", 402, "Pay first.", "exhausted"),
        ("ANTHROPIC_API_KEY", 400, "You have reached your specified API usage limits.", "exhausted"),
        ("ANTHROPIC_API_KEY", 403, "Not this request.", "api"),
    ] {
        let mut proxy = signed_in(&bed, variable, ("CLAUDE_CODE_MAX_RETRIES", "0"));
        proxy
            .run(&script([Step::http_error(status, "permission_error", message)]))
            .assert_end(json!({"failure": failure}));
        proxy.finish_cleanly();
    }
}

#[test]
fn every_turn_that_meets_a_limit_tells_when_it_resets() {
    let bed = claude_bed(INSTANT);
    let mut proxy = signed_in(&bed, LOGIN, ("CLAUDE_CODE_MAX_RETRIES", "0"));
    let (step, reset) = usage_limit();
    for _ in 0..2 {
        proxy.run(&script([step.clone()])).assert_end(json!({"failure": "exhausted", "resets_at": reset}));
    }
    proxy.finish_cleanly();
}

#[test]
fn a_claude_that_would_wait_for_the_reset_is_exhausted() {
    let bed = claude_bed(INSTANT);
    let mut proxy = signed_in(&bed, LOGIN, ("CLAUDE_CODE_RETRY_WATCHDOG", "1"));
    let (step, reset) = usage_limit();
    proxy.run(&script([step])).assert_end(json!({"failure": "exhausted", "resets_at": reset}));
    proxy.finish_cleanly();
}
