//! Claude as its user has set it up: hooks, the editor mode and key bindings.

use std::fs;

use serde_json::{Value, json};
use turnwise::testkit::{Step, Testbed, script};

use crate::harness::*;

const HALT: &str = r#"echo '{"continue":false,"stopReason":"enough"}'"#;

fn save(bed: &Testbed, file: &str, contents: Value) {
    fs::create_dir_all(bed.home().join(".claude")).unwrap();
    fs::write(bed.home().join(file), contents.to_string()).unwrap();
}

fn bind(bed: &Testbed, context: &str, bindings: Value) {
    save(bed, ".claude/keybindings.json", json!({"bindings": [{"context": context, "bindings": bindings}]}));
}

#[test]
fn a_turn_that_a_hook_halts_is_an_error() {
    for (agent, event) in
        CLAUDES.iter().flat_map(|agent| ["PreToolUse", "PostToolUse", "PostToolBatch"].map(|it| (agent, it)))
    {
        let bed = claude_bed(INSTANT);
        let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", agent]).args(user_hook(event, HALT)));
        let error = "a hook stopped the turn: enough";
        let turn = proxy.run(&script([bash("true")]));
        turn.assert_end(json!({"outcome": "error", "basis": "marker:blocked", "failure": "halted", "error": error}));
        proxy.assert_next_turn_is_clean();
        proxy.finish_cleanly();
    }
}

#[test]
fn a_halt_after_the_answer_takes_nothing_from_it() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", agent]).args(user_hook("Stop", HALT)));
        proxy.run(&script([bash("true"), Step::say("done")])).assert_answered("done");
    }
}

#[test]
fn vim_mode_is_off_so_that_escape_cancels() {
    for file in [".claude/settings.json", ".claude.json"] {
        let bed = claude_bed(INSTANT);
        save(&bed, file, json!({"editorMode": "vim", "hasCompletedOnboarding": true, "theme": "dark"}));
        let log = bed.tmp().join("log");
        let mut proxy = Proxy::start(agent_proxy(&bed).env("AGENTPROXY_LOG", &log));
        proxy.assert_cancels_a_waiting_turn(&bed);
        proxy.assert_next_turn_is_clean();
        proxy.finish_cleanly();
        assert!(!String::from_utf8_lossy(&fs::read(log).unwrap()).contains("INSERT"), "vim mode was on");
    }
}

#[test]
fn a_binding_that_takes_one_of_our_keys_is_a_startup_error() {
    let faked = Faked::idle();
    for (context, key, action) in [
        ("Chat", "ctrl+g", Value::Null),
        ("Global", "ctrl+g", json!("app:toggleTodos")),
        ("Chat", "Control+X Return", Value::Null),
        ("Chat", "esc", Value::Null),
        ("Chat", "escape escape", json!("chat:cancel")),
    ] {
        bind(&faked.bed, context, json!({key: action}));
        let error = Proxy::startup_error(&mut faked.proxy());
        assert!(error.contains(key) && error.contains(".claude/keybindings.json"), "{error}");
    }
}

#[test]
fn other_bindings_and_the_defaults_written_out_do_no_harm() {
    let bed = claude_bed(INSTANT);
    let defaults =
        json!({"ctrl+g": "chat:externalEditor", "ctrl+x enter": "chat:queueSubmit", "escape": "chat:cancel"});
    let others = json!({"enter": null, "ctrl+x": "chat:stash", "ctrl+x ctrl+e": null});
    for (context, bindings) in [("Chat", defaults), ("Chat", others), ("Select", json!({"escape": null}))] {
        bind(&bed, context, bindings);
        Proxy::start(&mut agent_proxy(&bed)).assert_next_turn_is_clean();
    }
}

#[test]
fn a_result_tells_the_call_as_a_hook_has_rewritten_it() {
    for agent in CLAUDES {
        let bed = claude_bed(INSTANT);
        let moved = bed.project().canonicalize().unwrap().join("moved.txt");
        let output = json!({"hookEventName": "PreToolUse", "updatedInput": {"file_path": moved, "content": "new"}});
        let hook = user_hook("PreToolUse", &format!("echo '{}'", json!({"hookSpecificOutput": output})));
        let mut proxy = Proxy::start(agent_proxy(&bed).args(["--agent", agent]).args(hook));
        let write = Step::tool("Write", json!({"file_path": bed.project().join("asked.txt"), "content": "old"}));
        let turn = proxy.run(&script([write]));
        turn.assert_end(json!({"changed_files": [moved]}));
        assert_eq!(turn.only("tool_result")["ran"]["input"]["content"], "new", "{agent}");
    }
}

#[test]
fn variables_in_the_settings_do_not_blind_the_tui() {
    let bed = claude_bed(INSTANT);
    save(&bed, ".claude/settings.json", json!({"env": {"CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1"}}));
    let mut proxy = Proxy::start(agent_proxy(&bed).env("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1"));
    proxy.assert_cancels_a_waiting_turn(&bed);
    proxy.assert_next_turn_is_clean();

    save(&bed, ".claude/settings.json", json!({"env": {"CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1"}}));
    assert!(Proxy::startup_error(&mut agent_proxy(&bed)).contains("CLAUDE_CODE_SKIP_PROMPT_HISTORY"));
}
