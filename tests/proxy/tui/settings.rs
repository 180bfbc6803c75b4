//! Settings and accounts that make Claude say or offer something of its own accord.

use std::{
    fs, thread,
    time::{Duration, Instant, SystemTime},
};

use serde_json::json;
use turnwise::testkit::{Step, script};

use super::save;
use crate::harness::*;

#[test]
fn a_saved_default_mode_brings_no_offer_of_another() {
    for args in [&[][..], &["--no-bypass-permissions"]] {
        let bed = claude_bed(SLOW);
        let settings = json!({"permissions": {"defaultMode": "acceptEdits"}});
        save(&bed, ".claude/settings.json", &settings);
        let mut proxy = Proxy::start(agent_proxy(&bed).args(args));
        proxy.assert_next_turn_is_clean();
        proxy.finish_cleanly();
        assert_eq!(fs::read_to_string(bed.home().join(".claude/settings.json")).unwrap(), settings.to_string());
    }
}

#[test]
fn a_failed_mcp_server_is_named_once() {
    let bed = claude_bed(SLOW);
    let servers = json!({"mcpServers": {"tickets": {"command": bed.tmp().join("missing")}}});
    let mut proxy = Proxy::start(agent_proxy(&bed).args(["--mcp-config", &servers.to_string()]));
    for _ in 0..3 {
        proxy.run(&script([bash("true")]));
    }
    let notice = json!({"kind": "warning", "text": "the MCP server 'tickets' failed to start"});
    assert_has(proxy.finish_cleanly().only("notice"), notice);
}

#[test]
fn a_usage_limit_ends_the_turn_for_good_and_its_dialog_is_no_error() {
    let bed = claude_bed(INSTANT);
    let login = json!({
        "accessToken": "invented", "refreshToken": "invented", "expiresAt": 4_000_000_000_000_u64,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
    });
    save(&bed, ".claude/.credentials.json", &json!({"claudeAiOauth": login}));
    let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 7200;
    let limit = Step::http_error(429, "rate_limit_error", "limit")
        .header("anthropic-ratelimit-unified-status", "rejected")
        .header("anthropic-ratelimit-unified-representative-claim", "five_hour")
        .header("anthropic-ratelimit-unified-reset", &reset.to_string());
    let log = bed.tmp().join("log");
    let mut command = agent_proxy(&bed);
    let mut proxy = Proxy::start(command.env_remove("ANTHROPIC_AUTH_TOKEN").env("AGENTPROXY_LOG", &log));
    let blocked = json!({"outcome": "error", "failure": "exhausted", "resets_at": reset});
    proxy.run(&script([limit.clone()])).assert_end(blocked.clone());

    // Claude asks what to do only when it has not already decided to go on after the reset.
    let deadline = Instant::now() + PATIENCE;
    while !String::from_utf8_lossy(&fs::read(&log).unwrap()).contains("Upgrade") {
        assert!(Instant::now() < deadline, "Claude did not ask");
        thread::sleep(Duration::from_millis(50));
    }
    proxy.run(&script([limit])).assert_end(blocked);
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}
