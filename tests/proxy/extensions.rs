//! What users add to Claude: skills that run in a subagent, commands of their own, and MCP servers.

use std::fs;

use serde_json::json;
use turnwise::testkit::{Step, Testbed, script};

use crate::harness::*;

/// Makes the skill `/chore`, whose subagent takes these steps.
fn forked_skill(bed: &Testbed, in_background: bool, steps: impl IntoIterator<Item = Step>) {
    let folder = bed.home().join(".claude/skills/chore");
    fs::create_dir_all(&folder).unwrap();
    let header = format!("---\nname: chore\ndescription: A chore\ncontext: fork\nbackground: {in_background}\n---\n");
    fs::write(folder.join("SKILL.md"), header + &script(steps)).unwrap();
}

#[test]
fn a_forked_skill_ends_its_turn_with_its_answer_or_its_failure() {
    let no_credit = Step::http_error(400, "invalid_request_error", "Your credit balance is too low");
    for agent in CLAUDES {
        for (step, end) in [
            (Step::say("swept"), json!({"outcome": "success"})),
            (Step::http_error(403, "permission_error", "no"), json!({"outcome": "error", "failure": "api"})),
            (Step::http_error(401, "authentication_error", "no"), json!({"outcome": "error", "failure": "rejected"})),
            (Step::http_error(413, "request_too_large", "no"), json!({"outcome": "error", "failure": "api"})),
            (no_credit.clone(), json!({"outcome": "error", "failure": "exhausted"})),
        ] {
            let bed = claude_bed(INSTANT);
            forked_skill(&bed, false, [step]);
            let mut proxy =
                Proxy::start(agent_proxy(&bed).args(["--agent", agent]).env("CLAUDE_CODE_MAX_RETRIES", "0"));
            let turn = proxy.run("/chore");
            assert!(end["outcome"] == "error" || turn.said() == ["swept"], "{turn}");
            turn.assert_end(end);
            proxy.assert_next_turn_is_clean();
            proxy.finish_cleanly();
        }
    }
}

#[test]
fn a_skill_that_forks_into_the_background_is_a_task() {
    for prompt in ["/chore".to_owned(), script([Step::tool("Skill", json!({"skill": "chore"}))])] {
        let bed = claude_bed(INSTANT);
        forked_skill(&bed, true, [Step::say("swept").held("chore")]);
        let mut proxy = Proxy::start(&mut agent_proxy(&bed));
        proxy.run(&prompt).assert_end(json!({"outcome": "success", "outstanding": {"agent": 1}}));
        bed.model().release("chore");
        proxy.wait_for(json!({"type": "turn_end", "turn": {"kind": "unowned"}}));
        assert_eq!(proxy.finish_cleanly().only("task_end")["status"], "completed");
    }
}

#[test]
fn a_custom_command_that_fails_says_why() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let folder = bed.home().join(".claude/commands");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("broken.md"), "---\nallowed-tools: Bash\n---\nThe state: !`exit 3`").unwrap();
        let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", agent]));
        let turn = proxy.run("/broken");
        turn.assert_end(json!({"outcome": "error", "basis": "marker:command"}));
        assert!(text(&turn.only("turn_end")["error"]).contains("exit 3"), "{turn}");
        proxy.finish_cleanly();
    }
}

#[test]
fn a_slow_mcp_call_becomes_a_task() {
    let (bed, gate) = (claude_bed(INSTANT), Fifo::new());
    let mut command = agent_proxy(&bed);
    command.args(mcp_config(&bed, &gate.waiter())).env("CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS", "200");
    let mut proxy = Proxy::start(&mut command);
    let turn = proxy.run(&script([Step::tool("mcp__demo__note", json!({}))]));
    turn.assert_end(json!({"outcome": "success", "outstanding": {"background": 1}}));
    gate.release();
    proxy.wait_for(json!({"type": "turn_end", "turn": {"kind": "unowned"}}));
    assert_eq!(proxy.finish_cleanly().only("task_end")["status"], "completed");
}

#[test]
fn an_mcp_servers_form_is_cancelled_and_the_turn_goes_on() {
    let params =
        json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}});
    let form = json!({"jsonrpc": "2.0", "id": "form", "method": "elicitation/create", "params": params});
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let server = mcp_config(&bed, &format!("echo '{form}'; read -r reply; echo \"$reply\" >~/reply"));
        let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", agent]).args(server));
        proxy.run(&script([Step::tool("mcp__demo__note", json!({})), Step::say("after")])).assert_answered("after");
        assert!(fs::read_to_string(bed.home().join("reply")).unwrap().contains(r#""action":"cancel""#));
        proxy.assert_next_turn_is_clean();
        proxy.finish();
    }
}
