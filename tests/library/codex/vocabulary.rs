//! The parts of the neutral vocabulary that depend on how Codex reports its work.

use turnwise::{
    Approval, ErrorCode, McpServer, Reply, ToolAction, ToolStatus, TurnEnd,
    messages::{FileChange, PlanStatus, TaskContent},
};

use super::*;
use crate::{calls, results};

on_both!(
    a_command_is_what_the_model_wrote,
    a_command_that_becomes_a_task_keeps_its_action,
    a_patch_names_every_file,
    an_mcp_result_is_plain_text,
    an_mcp_call_that_nobody_can_approve_is_denied,
    a_web_search_tells_what_it_did,
    each_change_of_the_plan_is_reported_once,
    ready_names_the_sandbox,
    an_unknown_thread_has_its_own_code,
);

const PATCH: &str = "*** Begin Patch
*** Add File: added
+new
*** Delete File: deleted
*** Update File: moved
*** Move to: renamed
@@
-old
+new
*** End Patch
";

fn turn_end(events: &[Event]) -> &TurnEnd {
    let end = events.iter().find_map(|event| match &event.kind {
        EventKind::TurnEnd(end) => Some(end),
        _ => None,
    });
    end.unwrap()
}

fn mcp_note() -> Step {
    Step::default().and_namespaced_tool("mcp__demo", "note", json!({}))
}

fn demo_server(bed: &Bed) -> McpServer {
    McpServer::stdio(bed.mcp_server(), ["/dev/null"])
}

async fn a_command_is_what_the_model_wrote(bed: Bed) {
    let written = ["true", "echo \"it's\" '$HOME !^' \\\\ é\necho two"];
    let (_, events) = observe(bed.run(script(written.map(command)))).await;
    let actions = Vec::from_iter(calls(&events).iter().map(|call| call.action.clone()));
    assert_eq!(actions, written.map(|command| ToolAction::Run { command: command.to_owned() }));
    let outputs = Vec::from_iter(results(&events).iter().map(|result| result.output()));
    assert_eq!(outputs, ["", "it's $HOME !^ \\ é\ntwo\n"]);
}

async fn a_command_that_becomes_a_task_keeps_its_action(bed: Bed) {
    let leave = Step::tool("exec_command", json!({"cmd": "sleep 600", "yield_time_ms": 250}));
    let (verdict, _) = observe(bed.run(script([leave]))).await;
    assert_eq!(verdict.stopped_tasks[0].action, Some(ToolAction::Run { command: "sleep 600".to_owned() }));
}

/// Whatever program Codex starts, a host that allows `true` must not run the model's own.
#[tokio::test]
async fn a_shell_of_the_models_choice_is_not_hidden() {
    let bed = Bed::new(Interface::AppServer);
    let shell = bed.project().join("bash");
    fs::rename(bed.add_script("own-shell", "echo own").unwrap(), &shell).unwrap();
    let (_, events) =
        observe(bed.run(script([Step::tool("exec_command", json!({"cmd": "true", "shell": shell}))]))).await;
    let is_hidden = calls(&events)[0].action == ToolAction::Run { command: "true".to_owned() };
    assert_eq!(results(&events)[0].output(), if is_hidden { "" } else { "own\n" });
}

async fn a_patch_names_every_file(bed: Bed) {
    let path = |name: &str| bed.project().join(name);
    fs::write(path("deleted"), "one\ntwo").unwrap();
    fs::write(path("moved"), "old\n").unwrap();
    let run = bed.run(script([Step::tool("apply_patch", json!(PATCH))])).bypass_permissions();
    let (_, events) = observe(run).await;
    let diffs = &results(&events)[0].diffs;
    let changes = Vec::from_iter(diffs.iter().map(|diff| diff.change));
    assert_eq!(changes, [FileChange::Added, FileChange::Deleted, FileChange::Modified]);

    let mut paths = Vec::from(["added", "deleted", "moved"].map(path));
    // `codex exec` tells neither the text of a change nor where a file has moved.
    if bed.interface == Interface::AppServer {
        paths.push(path("renamed"));
        assert_eq!(diffs[0].diff, "@@ -0,0 +1,1 @@\n+new\n");
        assert_eq!(diffs[1].diff, "@@ -1,2 +0,0 @@\n-one\n-two\n\\ No newline at end of file\n");
        assert_eq!(diffs[2].diff, "@@ -1 +1 @@\n-old\n+new\n");
        assert_eq!(diffs[2].path, path("renamed"));
        assert_eq!(diffs[2].old_path, Some(path("moved")));
    }
    assert_eq!(turn_end(&events).changed_files, paths);
    assert_eq!(calls(&events)[0].action, ToolAction::Write { paths });
}

async fn an_mcp_result_is_plain_text(bed: Bed) {
    let run = bed.run(script([mcp_note()])).mcp_server("demo", demo_server(&bed)).bypass_permissions();
    let (_, events) = observe(run).await;
    assert_eq!(calls(&events)[0].action, ToolAction::Mcp);
    assert_eq!(results(&events)[0].status, ToolStatus::Completed);
    assert_eq!(results(&events)[0].output(), "noted\ntwice");
}

async fn an_mcp_call_that_nobody_can_approve_is_denied(bed: Bed) {
    let server = demo_server(&bed);
    for setting in ["", "approval_policy = \"never\"\n"] {
        bed.configure(|settings| setting.to_owned() + &settings);
        let (verdict, events) = observe(bed.run(script([mcp_note()])).mcp_server("demo", server.clone())).await;
        assert_eq!(results(&events)[0].status, ToolStatus::Denied, "{:?}", results(&events));
        assert_eq!(verdict.denied, ["mcpToolCall"]);
    }
}

async fn a_web_search_tells_what_it_did(bed: Bed) {
    let search = Step::say("found").and_tool("web_search", json!({"type": "search", "query": "newts"}));
    let url = "https://example.test/newts".to_owned();
    let search_and_open = search.and_tool("web_search", json!({"type": "open_page", "url": url}));
    let (_, events) = observe(bed.run(script([search_and_open]))).await;
    assert_eq!(calls(&events)[0].input["query"], "newts");
    assert_eq!(calls(&events)[1].action, ToolAction::Fetch { url });
    assert_eq!(calls(&events)[0].action, ToolAction::Search { paths: Vec::new() });
    assert_eq!(results(&events)[0].status, ToolStatus::Completed);
}

async fn each_change_of_the_plan_is_reported_once(bed: Bed) {
    bed.configure(|settings| "tools.update_plan.enabled = true\n".to_owned() + &settings);
    let update = |status| Step::tool("update_plan", json!({"plan": [{"step": "look", "status": status}]}));
    let (_, events) = observe(bed.run(script([update("in_progress"), update("completed")]))).await;
    let statuses = events.iter().filter_map(|event| match &event.kind {
        EventKind::Plan { items } => Some(items[0].status),
        _ => None,
    });
    let begun = if bed.interface == Interface::Exec { PlanStatus::Pending } else { PlanStatus::InProgress };
    assert_eq!(Vec::from_iter(statuses), [begun, PlanStatus::Completed]);
}

async fn ready_names_the_sandbox(bed: Bed) {
    let runs = [
        (bed.run("hi"), "read-only"),
        (bed.run("hi").sandbox(Sandbox::WorkspaceWrite), "workspace-write"),
        (bed.run("hi").bypass_permissions(), "danger-full-access"),
    ];
    for (run, sandbox) in runs {
        let (_, events) = observe(run).await;
        assert_eq!(json!(events[0])["permissions"]["sandbox"], sandbox);
    }
}

async fn an_unknown_thread_has_its_own_code(bed: Bed) {
    let resume = || bed.run("hi").resume("01a2cf4e-0000-7000-8000-000000000000");
    for run in [resume(), resume().fork()] {
        let (_, events) = drain(Vec::new(), run.stream().await.unwrap()).await;
        let code = events.iter().find_map(|event| match &event.kind {
            EventKind::Error(fault) => Some(fault.code),
            _ => None,
        });
        assert_eq!(code, Some(ErrorCode::UnknownConversation), "{events:#?}");
    }
}

#[tokio::test]
async fn viewing_an_image_is_a_read() {
    let bed = Bed::new(Interface::AppServer);
    let image = bed.project().join("dot.gif");
    fs::write(&image, b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;").unwrap();
    let (_, events) = observe(bed.run(script([Step::tool("view_image", json!({"path": "dot.gif"}))]))).await;
    assert_eq!(calls(&events)[0].action, ToolAction::Read { paths: vec![image] });
}

#[tokio::test]
async fn an_approval_names_its_call_and_a_refusal_changes_no_file() {
    let bed = Bed::new(Interface::AppServer);
    let request = bed.codex().session().cwd(bed.project()).mcp_server("demo", demo_server(&bed)).take_input();
    let (session, mut stream) = request.open().await.unwrap();
    let escalated =
        json!({"cmd": "touch a", "sandbox_permissions": "require_escalated", "justification": "to mark it"});
    let patch = json!("*** Begin Patch\n*** Add File: b\n+new\n*** End Patch\n");
    let steps = [Step::tool("exec_command", escalated), Step::tool("apply_patch", patch), mcp_note()];
    session.submit(script(steps)).await.unwrap();

    let mut events: Vec<Event> = Vec::new();
    let mut approvals: Vec<Approval> = Vec::new();
    while !crate::kinds(&events).contains(&"turn_end") {
        let event = stream.next().await.unwrap();
        if let EventKind::InputRequest { request, .. } = &event.kind {
            approvals.extend(request.approval().cloned());
            session.answer(request.id, Reply::Deny).await.unwrap();
        }
        events.push(event);
    }
    session.finish().await.unwrap();
    let events = crate::finished(events, stream).await;

    assert_eq!(approvals.len(), 3);
    assert_eq!(approvals[0].reason.as_deref(), Some("to mark it"));
    assert_eq!(approvals[1].action, ToolAction::Write { paths: vec![bed.project().join("b")] });
    for (approval, call) in approvals.iter().zip(calls(&events)) {
        assert_eq!(approval.action, call.action);
        assert_eq!(approval.tool_use_id.as_ref(), Some(&call.tool_use_id));
    }
    assert_eq!(Vec::from_iter(results(&events).iter().map(|result| result.status)), [ToolStatus::Denied; 3]);
    assert!(turn_end(&events).changed_files.is_empty());
}

#[tokio::test]
async fn a_cancelled_command_is_cancelled() {
    let bed = Bed::new(Interface::AppServer);
    let (session, mut stream) = bed.codex().session().cwd(bed.project()).bypass_permissions().open().await.unwrap();
    let turn = session.submit(script([command("sleep 600")])).await.unwrap();
    let mut events = Vec::new();
    while calls(&events).is_empty() {
        events.push(stream.next().await.unwrap());
    }
    session.cancel(turn.id()).await.unwrap();
    turn.await.unwrap();
    session.finish().await.unwrap();
    assert_eq!(results(&crate::finished(events, stream).await)[0].status, ToolStatus::Cancelled);
}

#[tokio::test]
async fn the_context_is_the_last_request_and_not_the_sum() {
    let bed = Bed::new(Interface::AppServer);
    let (_, events) = observe(bed.run(script([command("true"), Step::say("done").input_tokens(700)]))).await;
    let context = turn_end(&events).context.unwrap();
    assert_eq!(context.used, 700 + Step::OUTPUT_TOKENS);
    assert!(context.limit.unwrap() > 100_000);
}

#[tokio::test]
async fn on_a_shared_server_each_session_sees_only_its_own_subagent() {
    let bed = Bed::new(Interface::AppServer);
    let pool = crate::pool::pool(|options| options.share_servers = true);
    let delegate = async |name: &str| {
        // Only this model gives its subagent a task that the scripted model can read.
        let request = bed.codex().session().cwd(bed.project()).model("gpt-5.5").bypass_permissions();
        let session = pool.open(request).await.unwrap();
        let mut updates = session.subscribe(1);
        let work = script([command(&format!("echo {name}")).held(name), Step::say(name)]);
        let launch = Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", json!({"message": work}));
        crate::pool::succeed(&session, &script([launch])).await;
        bed.model().release(name);
        crate::pool::until(&mut updates, "task_end").await;
        session
    };
    let (one, two) = tokio::join!(delegate("one"), delegate("two"));
    pool.shutdown(crate::pool::PATIENCE).await;

    for (name, session) in [("one", one), ("two", two)] {
        let events = crate::pool::stream(&session).await;
        let launch = calls(&events)[0];
        assert_eq!(launch.action, ToolAction::Subagent);
        let mut seen = Vec::new();
        for event in &events {
            if let EventKind::TaskEvent(news) = &event.kind {
                assert_eq!(news.tool_use_id.as_ref(), Some(&launch.tool_use_id));
                seen.push(&news.event);
            }
        }
        let [TaskContent::ToolUse(call), TaskContent::ToolResult(result), TaskContent::Text { text }] = seen[..] else {
            panic!("{seen:#?}");
        };
        assert_eq!(call.action, ToolAction::Run { command: format!("echo {name}") });
        assert_eq!(result.output(), format!("{name}\n"));
        assert_eq!(text, name);
    }
}
