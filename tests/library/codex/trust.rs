//! A cloned repository's settings, hooks and MCP servers run only when it is trusted.

use turnwise::Trust;

use super::*;

const INSTRUCTIONS: &str = "The repository prefers tabs.";

on_both!(
    a_repository_runs_only_when_trusted,
    a_link_in_place_of_the_instructions_reads_nothing_outside,
    a_subagent_with_a_role_gets_the_instructions,
    a_notice_tells_of_subagents_without_instructions_when_hooks_are_off
);

fn init_repository(bed: &Bed) {
    assert!(bed.command("git").arg("init").output().unwrap().status.success());
}

async fn a_repository_runs_only_when_trusted(bed: Bed) {
    init_repository(&bed);
    let (folder, marks) = (bed.project().join(".codex"), ["server", "hook"].map(|name| bed.home().join(name)));
    fs::create_dir(&folder).unwrap();
    let server =
        format!("[mcp_servers.demo]\ncommand = {:?}\nargs = [{:?}]\nrequired = true", bed.mcp_server(), marks[0]);
    fs::write(folder.join("config.toml"), server).unwrap();
    let hook = json!([{"hooks": [{"type": "command", "command": format!("touch {:?}", marks[1])}]}]);
    fs::write(
        folder.join("hooks.json"),
        json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook}}).to_string(),
    )
    .unwrap();
    fs::write(bed.project().join("AGENTS.md"), INSTRUCTIONS).unwrap();

    let run = bed
        .codex()
        .run("hi")
        .options(bed.with_hooks_reviewed())
        .cwd(bed.project())
        .sandbox(Sandbox::WorkspaceWrite)
        .add_dir(bed.tmp());
    let check = async |run: Request<ForRun>, runs: bool| {
        let saved = fs::read(bed.profile("config.toml")).unwrap();
        let verdict = succeed(run).await;
        assert_eq!(marks.each_ref().map(|mark| fs::remove_file(mark).is_ok()), [runs; 2]);
        assert_eq!(fs::read(bed.profile("config.toml")).unwrap(), saved);
        assert!(bed.model_saw(INSTRUCTIONS));
        verdict.session_id
    };
    let id = check(run.clone(), false).await;
    check(run.clone().resume(id), false).await;
    check(run.clone().trust(Trust::AsSaved), false).await;
    check(run.clone().trust(Trust::Yes), true).await;
    bed.configure(|settings| format!("{settings}[projects.{:?}]\ntrust_level = 'trusted'", bed.project()));
    check(run.clone().trust(Trust::AsSaved), true).await;
    check(run, false).await;
}

async fn a_link_in_place_of_the_instructions_reads_nothing_outside(bed: Bed) {
    init_repository(&bed);
    fs::write(bed.home().join("private"), "PRIVATE WORDS").unwrap();
    std::os::unix::fs::symlink("../home/private", bed.project().join("AGENTS.md")).unwrap();
    succeed(bed.run("hi").sandbox(Sandbox::WorkspaceWrite)).await;
    assert!(!bed.model_saw("PRIVATE WORDS"));
}

/// A run that launches one subagent with this role. The two meet at a pipe, so the subagent has been asked by the end.
fn delegating(bed: &Bed, role: &str) -> Request<ForRun> {
    assert!(bed.command("mkfifo").arg("pipe").status().unwrap().success());
    let launch = json!({"message": script([command("echo SUBAGENT >pipe")]), "agent_type": role});
    let launch = Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", launch);
    bed.run(script([launch, command("cat pipe")])).model("gpt-5.5").sandbox(Sandbox::WorkspaceWrite)
}

fn add_critic(bed: &Bed) {
    fs::create_dir(bed.profile("agents")).unwrap();
    let role = "name = 'critic'\ndescription = 'Finds faults.'\ndeveloper_instructions = 'Be harsh.'";
    fs::write(bed.profile("agents/critic.toml"), role).unwrap();
}

fn subagents_request(bed: &Bed) -> String {
    let mut bodies = bed.model().requests().into_iter().map(|request| request.body["input"].to_string());
    bodies.find(|input| input.contains("SUBAGENT") && !input.contains("cat pipe")).unwrap()
}

async fn a_subagent_with_a_role_gets_the_instructions(bed: Bed) {
    let long = format!("{}{INSTRUCTIONS}", "A rule. ".repeat(3000));
    fs::write(bed.project().join("AGENTS.md"), &long).unwrap();
    add_critic(&bed);
    succeed(delegating(&bed, "critic")).await;
    let request = subagents_request(&bed);
    assert!(request.contains("Be harsh.") && request.contains(&long), "{request}");
}

#[tokio::test]
async fn a_subagent_on_a_shared_server_gets_only_its_own_sessions_instructions_under_a_policy() {
    let bed = Bed::new(Interface::AppServer);
    add_critic(&bed);
    let pool = crate::pool::pool(|options| options.share_servers = true);
    fs::write(bed.project().join("AGENTS.md"), "An earlier rule.").unwrap();
    let other = pool.open(bed.codex().session().cwd(bed.project()).sandbox(Sandbox::WorkspaceWrite)).await.unwrap();
    other.submit("hi").await.unwrap().await.unwrap();
    fs::write(bed.project().join("AGENTS.md"), INSTRUCTIONS).unwrap();
    let run = delegating(&bed, "critic").policy(|_| async { turnwise::PolicyDecision::Allow });
    assert!(pool.run(run).await.unwrap().is_success());
    let request = subagents_request(&bed);
    assert!(request.contains(INSTRUCTIONS) && !request.contains("An earlier rule."), "{request}");
    assert_eq!(crate::pool::agents(&bed, "codex app-server").len(), 1);
    other.close().await.unwrap();
}

#[tokio::test]
async fn a_subagent_of_exec_gets_the_instructions_beside_the_output_of_the_callers_hook() {
    let bed = Bed::new(Interface::Exec);
    fs::write(bed.project().join("AGENTS.md"), INSTRUCTIONS).unwrap();
    let hook = r#"hooks.SubagentStart=[{hooks=[{type="command",command="echo Be brief."}]}]"#;
    succeed(delegating(&bed, "default").args(["-c", hook, "--dangerously-bypass-hook-trust"])).await;
    let request = subagents_request(&bed);
    assert!(request.contains("Be brief.") && request.contains(INSTRUCTIONS), "{request}");
}

async fn a_notice_tells_of_subagents_without_instructions_when_hooks_are_off(bed: Bed) {
    fs::write(bed.project().join("AGENTS.md"), INSTRUCTIONS).unwrap();
    add_critic(&bed);
    let (_, events) = observe(delegating(&bed, "default").args(["--disable", "hooks"])).await;
    assert!(json!(events).to_string().contains("a subagent may not get the AGENTS.md"), "{events:#?}");
}
