//! The policy and the hooks, which are command hooks of the thread's.

use sha2::{Digest, Sha256};
use turnwise::{McpServer, Reply};

use super::*;

pub(super) fn allow(_: &PendingCall) -> PolicyDecision {
    PolicyDecision::Allow
}

pub(super) fn deny_touch(call: &PendingCall) -> PolicyDecision {
    match matches!(&call.action, ToolAction::Run { command } if command.contains("touch")) {
        true => PolicyDecision::deny("{no} touching"),
        false => PolicyDecision::Allow,
    }
}

fn patch(path: &str) -> Step {
    Step::tool("apply_patch", json!(format!("*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch\n")))
}

fn waiving_review(run: Request<ForRun>) -> Request<ForRun> {
    run.settings([("bypass_hook_trust", json!(true))])
}

/// Records the hook of [`add_users_hook`] as reviewed, as Codex does.
fn review_users_hook(bed: &Bed) {
    let handler = json!({"async": false, "command": bed.bin().join("users-hook"), "timeout": 600, "type": "command"});
    let identity = json!({"event_name": "pre_tool_use", "hooks": [handler], "matcher": "Bash"});
    let digest = String::from_iter(Sha256::digest(identity.to_string()).iter().map(|byte| format!("{byte:02x}")));
    let key = format!("{}:pre_tool_use:0:0", bed.profile("hooks.json").display());
    bed.configure(|settings| format!("hooks.state.{key:?}.trusted_hash = \"sha256:{digest}\"\n{settings}"));
}

#[tokio::test]
async fn each_call_is_shown_once_though_codex_has_no_item_for_it() {
    let bed = bed();
    let seen = Seen::default();
    let launch = json!({"task_name": "kid", "fork_turns": "none", "message": "x"});
    let steps = [
        Step::tool("exec", json!("await tools.exec_command({cmd: 'touch made'})")),
        command("mkdir stopped-by-the-sandbox"),
        Step::default().and_namespaced_tool("collaboration", "spawn_agent", launch),
        Step::tool("view_image", json!({"path": "a/../missing.png"})),
    ];
    let (verdict, events) = observe(seen.judge(bed.run(script(steps)), deny_touch)).await;
    let read = ToolAction::Read { paths: vec![bed.project().join("missing.png")] };
    assert_eq!(seen.actions(), [runs("touch made"), runs("mkdir stopped-by-the-sandbox"), ToolAction::Subagent, read]);
    assert_eq!(statuses(&events), [ToolStatus::Denied, ToolStatus::Failed, ToolStatus::Completed, ToolStatus::Failed]);
    assert_eq!(verdict.denied, ["commandExecution"]);
    assert!(!crate::kinds(&events).contains(&"notice"), "{events:#?}");
}

#[tokio::test]
async fn a_rewritten_command_patch_and_tool_call_show_what_ran() {
    let bed = bed();
    let steps = [command("echo old"), patch("sub/../old"), Step::tool("double", json!({"n": 1}))];
    let seen = Seen::default();
    let run = seen.judge(doubling(bed.run(script(steps))).sandbox(Sandbox::WorkspaceWrite), |call| {
        PolicyDecision::Rewrite(call.input.to_string().replace("old", "fresh").replace(":1", ":5").parse().unwrap())
    });
    let (_, events) = observe(run).await;
    let writes = |name| ToolAction::Write { paths: vec![bed.project().join(name)] };
    assert_eq!(seen.actions(), [runs("echo old"), writes("old"), ToolAction::Host]);
    let [command, patch, tool] = calls(&events).try_into().unwrap();
    assert_eq!((command.0.action, patch.0.action), (runs("echo fresh"), writes("fresh")));
    assert_eq!((&tool.0.input, tool.1.output()), (&json!({"n": 5}), "doubled-10"));
}

#[tokio::test]
async fn terminals_and_hosted_search_are_off() {
    let bed = bed();
    succeed(bed.run("hi").model("gpt-5.5")).await;
    let searches = || bed.last_request().body["tools"].to_string().contains("\"web_search\"");
    assert!(searches());
    let prompt = script([Step::tool("exec_command", json!({"cmd": "sh", "tty": true}))]);
    succeed(Seen::default().judge(bed.run(prompt).model("gpt-5.5"), allow)).await;
    assert!(!searches() && bed.model_saw("TTY execution is disabled"));
    let run = Seen::default().judge(bed.run("hi"), allow).args(["-c", "web_search=live"]);
    assert!(refusal(run).await.contains("web_search"));
}

#[tokio::test]
async fn the_users_hook_runs_and_its_rewrite_is_judged() {
    let bed = bed();
    let body = r#"case $(cat) in
  *refuse*) echo not today >&2; exit 2 ;;
  *harmless*) new='touch made' ;;
  *reword*) new='echo reworded' ;;
  *) exit 0 ;;
esac
echo '{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow","updatedInput":{"command":"'$new'"}}}'"#;
    add_users_hook(&bed, "PreToolUse", body);
    review_users_hook(&bed);
    let steps = ["echo refuse", "echo harmless", "echo reword", "echo plain"].map(command);
    let seen = Seen::default();
    let (_, events) = observe(seen.judge(bed.run(script(steps)).bypass_permissions(), deny_touch)).await;
    assert_eq!(
        statuses(&events),
        [ToolStatus::Denied, ToolStatus::Denied, ToolStatus::Completed, ToolStatus::Completed]
    );
    assert_eq!(calls(&events)[2].0.action, runs("echo reworded"));
    assert!(seen.actions().contains(&runs("echo reworded")) && bed.model_saw("not today"));
    assert!(!bed.project().join("made").exists());
}

#[tokio::test]
async fn the_users_hook_does_not_time_out_while_its_rewrite_is_judged() {
    let bed = bed();
    let output =
        json!({"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": "echo safe"}});
    let hook = json!({"type": "command", "command": format!("echo '{}'", json!({"hookSpecificOutput": output})), "timeout": 1});
    fs::write(bed.profile("hooks.json"), json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}).to_string()).unwrap();
    let run = waiving_review(bed.run(script([command("touch made")]))).bypass_permissions();
    let slow_policy = |_| async {
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        PolicyDecision::Allow
    };
    let (_, events) = observe(run.policy(slow_policy)).await;
    assert_eq!(calls(&events)[0].1.output(), "safe\n");
    assert!(!bed.project().join("made").exists());
}

#[tokio::test]
async fn hooks_that_the_user_has_turned_off_stay_off() {
    let bed = bed();
    add_users_hook(&bed, "PreToolUse", "echo not today >&2; exit 2");
    review_users_hook(&bed);
    let run = bed.run(script([command("true"), command("touch made")]));
    assert_eq!(succeed(run.clone()).await.denied, ["unknown"]);
    let waived = waiving_review(run.clone());
    for run in [run, waived] {
        let (_, events) = observe(Seen::default().judge(run.args(["--disable", "hooks"]), deny_touch)).await;
        assert_eq!(statuses(&events), [ToolStatus::Completed, ToolStatus::Denied]);
    }
}

#[tokio::test]
async fn a_hook_in_the_arguments_neither_replaces_the_policy_nor_gets_round_it() {
    let bed = bed();
    let hook = r#"hooks.PreToolUse=[{hooks=[{type="command",command="true"}]}]"#;
    let run = bed.run(script([command("touch made")]));
    let (_, events) = observe(Seen::default().judge(run.clone().args(["-c", hook]), deny_touch)).await;
    assert_eq!(statuses(&events), [ToolStatus::Denied]);
    let reviewed = waiving_review(run).args(["-c", hook]);
    let error = Seen::default().judge(reviewed, deny_touch).await.unwrap_err();
    assert!(error.message.contains("could rewrite"), "{error}");
}

#[tokio::test]
async fn a_sandboxed_command_cannot_replace_what_the_hooks_run() {
    let bed = Arc::new(bed());
    let seen_from = bed.clone();
    let run = bed.run(script([command("replaced by the policy")])).sandbox(Sandbox::WorkspaceWrite).policy(move |_| {
        let hook = crate::pool::processes(&seen_from, "=hook:")[0];
        let line = fs::read_to_string(format!("/proc/{hook}/cmdline")).unwrap();
        let folder = line.split_once("=hook:").unwrap().1.split_once("/calls").unwrap().0;
        let probe = format!("test -w . && echo project; test -w {folder} && echo hooks; true");
        async move { PolicyDecision::Rewrite(json!({"command": probe})) }
    });
    let (_, events) = observe(run).await;
    assert_eq!(calls(&events)[0].1.output(), "project\n");
}

#[tokio::test]
async fn the_hook_after_a_tool_hears_of_failures_too() {
    let bed = bed();
    let steps = [command("echo sloe; exit 3"), Step::tool("broken", json!({"n": 1}))];
    let run = bed.run(script(steps)).tool("broken", "Fails.", |_: Number| async { Err::<String, _>("medlar") });
    succeed(run.after_tool(|done| async move { Some(format!("after {}", done.output.trim())) })).await;
    assert!(bed.model_saw("after sloe"));
    assert!(bed.model_saw("after medlar"));
}

#[tokio::test]
async fn a_cancel_ends_a_call_that_waits_for_the_policy() {
    let bed = bed();
    let (session, mut events) = session(&bed).bypass_permissions().ask_all().open().await.unwrap();
    session.configure(turnwise::Configuration::default().sandbox(Sandbox::WorkspaceWrite)).await.unwrap();
    let turn = session.submit(script([command("touch made")])).await.unwrap();
    let seen = up_to(&mut events, "input_request").await;
    session.cancel(turn.id()).await.unwrap();
    assert_eq!(turn.await.unwrap().outcome, Outcome::Cancelled);
    session.close().await.unwrap();
    assert_eq!(statuses(&crate::finished(seen, events).await), [ToolStatus::Cancelled]);
    assert_eq!(bed.model().requests().len(), 1);
    assert!(!bed.project().join("made").exists());
}

#[tokio::test]
async fn the_default_models_subagent_has_the_tools_and_the_policy() {
    let bed = bed();
    let launch = json!({"task_name": "kid", "fork_turns": "none", "message": "x"});
    let meet = || Step::tool("exec", json!("await tools.meet({n: 1})"));
    // Its task is encrypted, so both agents take their steps from the queue. Each waits in the tool for the other.
    bed.model().queue([Step::default().and_namespaced_tool("collaboration", "spawn_agent", launch), meet(), meet()]);
    let both = Arc::new(tokio::sync::Barrier::new(2));
    let run = bed.run("hi").tool("meet", "Waits.", move |_: Number| {
        let both = both.clone();
        async move { both.wait().await.is_leader().to_string() }
    });
    let seen = Seen::default();
    succeed(seen.judge(run, allow)).await;
    assert!(seen.calls().iter().any(|call| call.tool == "meet" && call.task.is_some()), "{:?}", seen.calls());
}

#[tokio::test]
async fn an_allowed_call_is_asked_about_only_to_leave_the_sandbox_or_by_the_users_rule() {
    let bed = bed();
    let note = || Step::default().and_namespaced_tool("mcp__demo", "note", json!({}));
    let escape = json!({"cmd": "touch made", "sandbox_permissions": "require_escalated"});
    let program = bed.mcp_server();
    let server = McpServer::stdio(&program, ["/dev/null"]);
    let run = bed.run(script([note(), patch("made"), Step::tool("exec_command", escape)])).mcp_server("demo", server);
    let (_, events) = observe(Seen::default().judge(run, allow)).await;
    assert_eq!(statuses(&events), [ToolStatus::Completed, ToolStatus::Denied, ToolStatus::Denied]);

    let server = format!("command = {program:?}, args = [\"/dev/null\"]");
    bed.configure(|rest| {
        format!("mcp_servers.demo = {{ {server}, default_tools_approval_mode = \"prompt\" }}\n{rest}")
    });
    fs::create_dir(bed.profile("rules")).unwrap();
    fs::write(bed.profile("rules/ask.rules"), r#"prefix_rule(pattern=["mkdir"], decision="prompt")"#).unwrap();
    let run = bed.run(script([command("rm -f gone"), command("mkdir made")])).sandbox(Sandbox::DangerFullAccess);
    let (_, events) = observe(Seen::default().judge(run, allow)).await;
    assert_eq!(statuses(&events), [ToolStatus::Completed, ToolStatus::Denied]);
    let (_, events) = observe(Seen::default().judge(bed.run(script([note()])), allow)).await;
    assert_eq!(statuses(&events), [ToolStatus::Denied]);
}

#[tokio::test]
async fn a_person_is_asked_about_a_patch_once() {
    let bed = bed();
    let (session, mut events) = session(&bed).ask_all().open().await.unwrap();
    session.submit(script([patch("made")])).await.unwrap();
    let asked = up_to(&mut events, "input_request").await.pop().unwrap();
    let EventKind::InputRequest { request, .. } = asked.kind else { panic!() };
    session.answer(request.id, Reply::Allow).await.unwrap();
    session.finish().await.unwrap();
    assert!(bed.project().join("made").exists());
}

#[tokio::test]
async fn the_reason_for_denying_an_approval_reaches_the_agent_that_asked() {
    let bed = bed();
    let (session, mut events) = session(&bed).model("gpt-5.5").take_input().open().await.unwrap();
    for (step, reason) in [(patch("made"), "quince-1"), (subagent([patch("made")]), "quince-2")] {
        session.submit(script([step])).await.unwrap();
        let asked = up_to(&mut events, "input_request").await.pop().unwrap();
        let EventKind::InputRequest { request, .. } = asked.kind else { panic!() };
        let edit = Reply::AllowEdited { input: json!({}), for_session: false };
        session.answer(request.id, edit).await.unwrap_err();
        session.answer(request.id, Reply::DenyWith(reason.into())).await.unwrap();
        bed.model().request(|request| request.body.to_string().contains(reason)).await;
    }
    session.close().await.unwrap();
    assert!(!bed.project().join("made").exists());
}

#[tokio::test]
async fn an_older_models_forked_subagent_reaches_the_tools_the_policy_and_the_hook() {
    let bed = bed();
    let seen = Seen::default();
    let steps = [command("touch made"), Step::tool("double", json!({"n": 21}))];
    let launch = json!({"message": script(steps), "fork_context": true});
    let work = Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", launch);
    let request = seen.judge(doubling(session(&bed)).model("gpt-5.5").bypass_permissions(), deny_touch);
    let request = request.after_tool(|done| async move { done.call.task.map(|_| format!("after-{}", done.output)) });
    let (session, mut events) = request.open().await.unwrap();
    session.submit(script([work])).await.unwrap();
    up_to(&mut events, "task_end").await;
    session.close().await.unwrap();
    assert!(bed.model().requests().iter().any(|request| request.body.to_string().contains("after-doubled-42")));
    assert_eq!(seen.actions(), [ToolAction::Subagent, runs("touch made"), ToolAction::Host]);
    assert_eq!(Vec::from_iter(seen.calls().iter().map(|call| call.task.is_some())), [false, true, true]);
    assert!(!bed.project().join("made").exists());
}

#[tokio::test]
async fn guests_of_one_server_each_reach_their_own_host() {
    let bed = bed();
    let pool = crate::pool::pool(|options| options.share_servers = true);
    let plain = pool.open(session(&bed)).await.unwrap();
    let guest = async |n: u32| {
        let seen = Seen::default();
        let line = format!("touch {n}");
        let run = doubling(bed.run(script([command(&line), Step::tool("double", json!({"n": n}))])));
        let run = seen
            .judge(run, deny_touch)
            .at_stop(1, move |stop| async move { (stop.continuations == 0).then(|| format!("go-on-{n}")) });
        assert!(pool.run(run).await.unwrap().is_success());
        assert_eq!(seen.actions(), [runs(&line), ToolAction::Host]);
        let has_both =
            |body: String| body.contains(&format!("go-on-{n}")) && body.contains(&format!("doubled-{}", 2 * n));
        assert!(bed.model().requests().iter().any(|request| has_both(request.body.to_string())));
    };
    tokio::join!(guest(1), guest(2), guest(3));
    assert_eq!(crate::pool::agents(&bed, "codex app-server").len(), 1);
    plain.close().await.unwrap();
}

#[tokio::test]
async fn a_woken_session_has_its_tools_its_policy_and_its_changed_settings() {
    for share_servers in [false, true] {
        let bed = bed();
        let pool = crate::pool::pool(|options| {
            options.share_servers = share_servers;
            options.max_agents = 1;
        });
        let seen = Seen::default();
        let parked = pool.open(seen.judge(doubling(session(&bed)).bypass_permissions(), allow)).await.unwrap();
        parked.configure(turnwise::Configuration::default().sandbox(Sandbox::ReadOnly)).await.unwrap();
        complete(&parked, "hi".into()).await;
        pool.run(bed.run("takes the only place")).await.unwrap();
        complete(&parked, script([command("touch made"), Step::tool("double", json!({"n": 2}))])).await;
        assert_eq!(seen.actions(), [runs("touch made"), ToolAction::Host]);
        assert!(bed.model_saw("doubled-4") && !bed.project().join("made").exists());
        parked.close().await.unwrap();
    }
}
