//! Approvals that a hook of the user's decides while the client is asked.

use serde_json::{Value, json};
use turnwise::testkit::{Step, Testbed, script};

use crate::harness::*;

/// Runs `step`, and lets the user's hook decide once the client has been asked.
fn decided_by_hook(bed: &Testbed, step: Step, decision: &Value) -> (Proxy, String) {
    let gate = Fifo::new();
    let output = json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}});
    let hook = user_hook("PermissionRequest", &format!("{}; echo '{output}'", gate.waiter()));
    let mut proxy = Proxy::start(agent_proxy(bed).arg("--no-bypass-permissions").args(hook));
    let turn = proxy.submit(&script([step, Step::say("done").held("end")]));
    proxy.wait_for(json!({"type": "input_request"}));
    gate.release();
    assert_has(&proxy.wait_for(json!({"type": "input_resolved"})), json!({"reason": "backend_closed"}));
    bed.model().release("end");
    (proxy, turn)
}

#[test]
fn a_granted_call_is_not_denied_though_its_input_differs() {
    let write = Step::tool("Write", json!({"file_path": "./made", "content": ""}));
    let rewrite = json!({"behavior": "allow", "updatedInput": {"command": "touch made"}});
    for (step, decision) in [(write, json!({"behavior": "allow"})), (bash("touch other"), rewrite)] {
        let bed = claude_bed(INSTANT);
        let (mut proxy, turn) = decided_by_hook(&bed, step, &decision);
        proxy.turn(&turn).assert_end(json!({"outcome": "success", "denied": null}));
        assert!(bed.project().join("made").exists());
        proxy.finish_cleanly();
    }
}

#[test]
fn a_subagents_request_closes_while_the_subagent_goes_on() {
    let bed = claude_bed(INSTANT);
    let prompt = script([bash("touch made"), Step::say("never").held(FOREVER)]);
    let subagent = Step::tool("Agent", json!({"description": "helper", "prompt": prompt}));
    let (mut proxy, turn) = decided_by_hook(&bed, subagent, &json!({"behavior": "allow"}));
    proxy.turn(&turn).assert_end(json!({"outcome": "success", "denied": null}));
    assert!(bed.project().join("made").exists());
}

#[test]
fn a_denied_call_closes_its_request() {
    let bed = claude_bed(INSTANT);
    let (mut proxy, turn) = decided_by_hook(&bed, bash("touch made"), &json!({"behavior": "deny", "message": "no"}));
    proxy.turn(&turn).assert_end(json!({"outcome": "success", "denied": ["Bash"]}));
}

#[test]
fn a_denial_that_interrupts_is_no_cancel() {
    let bed = claude_bed(INSTANT);
    let (mut proxy, turn) = decided_by_hook(&bed, bash("touch made"), &json!({"behavior": "deny", "interrupt": true}));
    proxy.turn(&turn).assert_end(json!({"outcome": "error", "failure": "halted", "denied": ["Bash"]}));
    proxy.assert_next_turn_is_clean();
    proxy.finish_cleanly();
}
