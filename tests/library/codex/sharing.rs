//! Many sessions on one app-server.

use futures::future::join_all;
use turnwise::{Isolated, McpServer, Outcome, Pool, PooledSession, Reply, Trust, messages::ErrorCode};

use super::*;
use crate::pool::{PATIENCE, agents, pool, processes, stream, succeed, until};

fn shared() -> (Bed, Pool) {
    (Bed::new(Interface::AppServer), pool(|options| options.share_servers = true))
}

/// A server's child has the same arguments until it has called `exec`, so only the keepers' children count.
fn servers(bed: &Bed) -> Vec<u32> {
    agents(bed, "codex app-server")
}

async fn open(bed: &Bed, pool: &Pool) -> PooledSession {
    pool.open(bed.codex().session().cwd(bed.project()).bypass_permissions()).await.unwrap()
}

fn held(name: &str) -> String {
    script([Step::say(name).held("gate")])
}

async fn reached_model(bed: &Bed, name: &str) {
    bed.model().request(|request| request.last_user_texts().concat().contains(name)).await;
}

#[tokio::test]
async fn sessions_on_one_login_run_at_once_and_keep_other_processes_out() {
    let (bed, pool) = shared();
    bed.log_in(FAR_FUTURE);
    let names = ["one", "two", "three", "four"].map(|name| format!("run-{name}"));
    let runs = join_all(names.iter().map(|name| pool.run(bed.run(held(name)))));
    let (verdicts, ()) = tokio::join!(runs, async {
        join_all(names.iter().map(|name| reached_model(&bed, name))).await;
        assert_eq!(servers(&bed).len(), 1);
        fs::File::open(bed.profile("")).unwrap().try_lock().unwrap_err();
        bed.model().release("gate");
    });
    assert_eq!(Vec::from_iter(verdicts.into_iter().map(|verdict| verdict.unwrap().text)), names);
    assert_eq!(servers(&bed), [0; 0]);
    super::succeed(bed.run("hi")).await;
}

#[tokio::test]
async fn a_cancel_disturbs_no_other_session() {
    let (bed, pool) = shared();
    let (one, other) = tokio::join!(open(&bed, &pool), open(&bed, &pool));
    let (cancelled, kept) = (one.submit(held("first")).await.unwrap(), other.submit(held("second")).await.unwrap());
    tokio::join!(reached_model(&bed, "first"), reached_model(&bed, "second"));
    one.cancel(cancelled.id()).await.unwrap();
    assert_eq!(cancelled.await.unwrap().outcome, Outcome::Cancelled);
    bed.model().release("gate");
    assert_eq!(kept.await.unwrap().outcome, Outcome::Success);
    pool.shutdown(PATIENCE).await;
    assert!(!crate::kinds(&stream(&one).await).contains(&"text"));
    stream(&other).await;
}

#[tokio::test]
async fn the_servers_death_fails_each_session_and_the_next_gets_a_new_one() {
    let (bed, pool) = shared();
    let (busy, idle) = tokio::join!(open(&bed, &pool), open(&bed, &pool));
    let turn = busy.submit(script([command("sleep 601")])).await.unwrap();
    until(&mut busy.subscribe(1), "tool_use").await;
    let server = rustix::process::Pid::from_raw(servers(&bed)[0] as i32).unwrap();
    rustix::process::kill_process(server, rustix::process::Signal::KILL).unwrap();
    assert_eq!(turn.await.unwrap().failure, Some(Failure::Session));
    for session in [busy, idle] {
        assert_eq!(session.closed().await.unwrap_err().code, ErrorCode::AgentExited);
        stream(&session).await;
    }
    assert_eq!(processes(&bed, ""), [0; 0]);
    succeed(&open(&bed, &pool).await, "hi").await;
}

#[tokio::test]
async fn closing_a_session_ends_its_commands_subagents_and_mcp_servers_alone() {
    let (bed, pool) = shared();
    let background = |line: &str| Step::tool("exec_command", json!({"cmd": line, "yield_time_ms": 250}));
    let bystander = open(&bed, &pool).await;
    succeed(&bystander, &script([background("sleep 700")])).await;

    let mcp = McpServer::stdio(bed.mcp_server(), ["/dev/null"]);
    let request =
        bed.codex().session().cwd(bed.project()).bypass_permissions().model("gpt-5.5").mcp_server("demo", mcp);
    let session = pool.open(request).await.unwrap();
    let task = json!({"message": script([background("sleep 602"), Step::say("kid-waits").held("gate")])});
    let subagent = Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", task);
    session.submit(script([background("sleep 601"), subagent, Step::say("root-waits").held("gate")])).await.unwrap();
    let is_the_kids_second = |request: &testkit::Request| {
        !request.user_texts().concat().contains("root-waits")
            && request.body.to_string().contains("function_call_output")
            && request.user_texts().concat().contains("kid-waits")
    };
    bed.model().request(is_the_kids_second).await;
    assert!(["sleep 601", "sleep 602", "demo-server"].iter().all(|it| !processes(&bed, it).is_empty()));
    assert_eq!(session.status().await.unwrap().tasks.len(), 1);

    session.close().await.unwrap();
    ["sleep 60", "demo-server"].iter().flat_map(|it| processes(&bed, it)).for_each(crate::wait_until_gone);
    stream(&session).await;
    assert_eq!(bystander.status().await.unwrap().tasks.len(), 1);
    assert!(!processes(&bed, "sleep 700").is_empty());
    pool.shutdown(PATIENCE).await;
    assert_eq!(processes(&bed, ""), [0; 0]);
}

#[tokio::test]
async fn a_session_can_be_closed_at_any_step_of_its_start() {
    let (bed, pool) = shared();
    let bystander = open(&bed, &pool).await;
    let server = servers(&bed);
    for awaited in [None, Some("ready"), Some("turn_start"), Some("tool_use")] {
        let session = pool.start(bed.codex().session().cwd(bed.project()).bypass_permissions()).await.unwrap();
        session.submit(script([command("sleep 601")])).await.unwrap();
        if let Some(kind) = awaited {
            until(&mut session.subscribe(1), kind).await;
        }
        session.close().await.unwrap();
        stream(&session).await;
    }
    processes(&bed, "sleep 601").into_iter().for_each(crate::wait_until_gone);
    succeed(&bystander, "hi").await;
    assert_eq!(servers(&bed), server);
}

#[tokio::test]
async fn each_session_has_its_own_folder_trust_and_requests_and_no_trust_is_saved() {
    let (bed, pool) = shared();
    let settings = fs::read(bed.profile("config.toml")).unwrap();
    let options = json!([{"label": "A", "description": "a"}, {"label": "B", "description": "b"}]);
    let question = json!({"questions": [{"id": "q", "header": "H", "question": "Which?", "options": options}]});
    let mut sessions = Vec::new();
    for trust in [Trust::No, Trust::AsSaved, Trust::Yes] {
        let folder = bed.project().join(format!("{trust:?}"));
        [".git", ".codex"].iter().for_each(|name| fs::create_dir_all(folder.join(name)).unwrap());
        let server = json!(["-c", format!("touch {}/ran", folder.display())]);
        fs::write(folder.join(".codex/config.toml"), format!("mcp_servers.x = {{ command = 'sh', args = {server} }}"))
            .unwrap();
        let request = bed.codex().session().cwd(&folder).trust(trust).sandbox(Sandbox::WorkspaceWrite).take_input();
        let session = pool.open(request).await.unwrap();
        let escalated =
            json!({"cmd": "touch made", "sandbox_permissions": "require_escalated", "justification": "to test"});
        let steps = [Step::tool("request_user_input", question.clone()), Step::tool("exec_command", escalated)];
        sessions.push((session.submit(script(steps)).await.unwrap(), session, folder, trust));
    }
    assert_eq!(servers(&bed).len(), 1);
    for (turn, session, folder, trust) in sessions {
        let mut updates = session.subscribe(1);
        for reply in [Reply::Dismiss, if trust == Trust::No { Reply::Allow } else { Reply::Dismiss }] {
            let EventKind::InputRequest { request, .. } = until(&mut updates, "input_request").await.kind else {
                panic!()
            };
            session.answer(request.id, reply).await.unwrap();
        }
        turn.await.unwrap();
        assert_eq!(
            [folder.join("ran").exists(), folder.join("made").exists()],
            [trust == Trust::Yes, trust == Trust::No]
        );
    }
    pool.shutdown(PATIENCE).await;
    assert_eq!(fs::read(bed.profile("config.toml")).unwrap(), settings);
}

#[tokio::test]
async fn another_credential_or_environment_gets_another_server() {
    let (bed, pool) = shared();
    bed.log_in(FAR_FUTURE);
    let with_key = |key| {
        let codex = bed.driver_with(Codex::on_path().config_dir(bed.profile("")), &[]);
        codex.isolated(Isolated::api_key(key).home(bed.home())).unwrap()
    };
    let drivers = [
        with_key("sk-a"),
        with_key("sk-b"),
        with_key("sk-a"),
        bed.codex(),
        bed.driver_with(Codex::on_path(), &[("A", "1")]),
    ];
    let mut sent = Vec::new();
    for driver in drivers {
        succeed(&pool.open(driver.session().cwd(bed.project())).await.unwrap(), "hi").await;
        sent.push(bed.last_request().credentials.concat());
    }
    assert_eq!(sent[..3], ["Bearer sk-a", "Bearer sk-b", "Bearer sk-a"]);
    assert_eq!(servers(&bed).len(), 4);
    pool.shutdown(PATIENCE).await;
}

#[tokio::test]
async fn no_session_hears_of_anothers_folder() {
    let (bed, pool) = shared();
    let bystander = open(&bed, &pool).await;
    let folder = bed.project().join("private-folder");
    [".git", ".codex"].iter().for_each(|name| fs::create_dir_all(folder.join(name)).unwrap());
    fs::write(folder.join(".codex/config.toml"), "model_provider = 'x'\nno_such_setting = 1").unwrap();
    for trust in [Trust::Yes, Trust::No] {
        succeed(&pool.open(bed.codex().session().cwd(&folder).trust(trust)).await.unwrap(), "hi").await;
    }
    succeed(&bystander, "hi").await;
    pool.shutdown(PATIENCE).await;
    let heard = json!(stream(&bystander).await).to_string();
    assert!(!heard.contains("private-folder"), "{heard}");
}

#[tokio::test]
async fn a_session_that_ignores_the_lock_does_not_take_it_from_the_next() {
    let (bed, pool) = shared();
    bed.log_in(FAR_FUTURE);
    pool.open(bed.codex().session().ignore_concurrency_limit().cwd(bed.project())).await.unwrap();
    tokio::time::timeout(PATIENCE, succeed(&open(&bed, &pool).await, "hi")).await.unwrap();
    pool.shutdown(PATIENCE).await;
}

#[tokio::test]
async fn a_frozen_server_is_gone_when_its_keeper_dies_or_its_only_session_is_closed_early() {
    use rustix::process::{Pid, Signal, kill_process};
    let (bed, pool) = shared();
    pool.start(bed.codex().session().cwd(bed.project())).await.unwrap().close().await.unwrap();
    assert_eq!(processes(&bed, ""), [0; 0]);

    let session = open(&bed, &pool).await;
    let server = servers(&bed)[0];
    let status = fs::read_to_string(format!("/proc/{server}/status")).unwrap();
    let keeper = status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok()).unwrap();
    kill_process(Pid::from_raw(server as i32).unwrap(), Signal::STOP).unwrap();
    kill_process(Pid::from_raw(keeper).unwrap(), Signal::KILL).unwrap();
    assert!(session.closed().await.unwrap_err().message.contains("keeper"));
    crate::wait_until_gone(server);
}
