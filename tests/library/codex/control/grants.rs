//! How far a grant for the session reaches.

use turnwise::{Configuration, McpServer, Reply};

use super::*;

/// Runs a turn of one step, grants for the session whatever is asked, and says whether anything was.
async fn is_asked_about(step: Step, session: &Session, events: &mut Events) -> bool {
    _ = session.submit(script([step])).await.unwrap();
    let mut was_asked = false;
    loop {
        match events.next().await.unwrap().kind {
            EventKind::InputRequest { request, .. } => {
                was_asked = true;
                session.answer(request.id, Reply::AllowForSession).await.unwrap();
            }
            EventKind::TurnEnd(_) => return was_asked,
            _ => {}
        }
    }
}

#[tokio::test]
async fn a_grant_covers_one_mcp_tool() {
    let bed = bed();
    let server = McpServer::stdio(bed.mcp_server(), ["/dev/null"]);
    let request = session(&bed).mcp_server("one", server.clone()).mcp_server("other", server);
    let (session, mut events) = request.take_input().open().await.unwrap();
    let note = |server| Step::default().and_namespaced_tool(server, "note", json!({}));
    assert!(is_asked_about(note("mcp__one"), &session, &mut events).await);
    assert!(!is_asked_about(note("mcp__one"), &session, &mut events).await);
    assert!(is_asked_about(note("mcp__other"), &session, &mut events).await);
    session.close().await.unwrap();
}

#[tokio::test]
async fn a_grant_in_the_sandbox_does_not_cover_a_request_to_leave_it() {
    let bed = bed();
    let (session, mut events) = session(&bed).sandbox(Sandbox::WorkspaceWrite).take_input().open().await.unwrap();
    let escape = |why| {
        let input = json!({"cmd": "rm -f gone", "sandbox_permissions": "require_escalated", "justification": why});
        Step::tool("exec_command", input)
    };
    assert!(is_asked_about(command("rm -f gone"), &session, &mut events).await);
    assert!(is_asked_about(escape("I need to."), &session, &mut events).await);
    assert!(!is_asked_about(escape("Once more."), &session, &mut events).await);
    session.close().await.unwrap();
}

#[tokio::test]
async fn a_grant_to_the_policy_does_not_lift_a_tighter_sandbox() {
    let bed = bed();
    let (session, mut events) = session(&bed).sandbox(Sandbox::WorkspaceWrite).ask_all().open().await.unwrap();
    let patch = || Step::tool("apply_patch", json!("*** Begin Patch\n*** Add File: made\n+new\n*** End Patch\n"));
    assert!(is_asked_about(patch(), &session, &mut events).await);
    assert!(!is_asked_about(patch(), &session, &mut events).await);
    session.configure(Configuration::default().sandbox(Sandbox::ReadOnly)).await.unwrap();
    assert!(is_asked_about(patch(), &session, &mut events).await);
    session.close().await.unwrap();
}
