//! A cloned repository's settings, hooks and MCP servers run only when it is trusted.

use turnwise::Trust;

use super::*;

const INSTRUCTIONS: &str = "The repository prefers tabs.";

on_both!(a_repository_runs_only_when_trusted, a_link_in_place_of_the_instructions_reads_nothing_outside);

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

#[tokio::test]
async fn a_notice_names_the_subagents_that_do_not_get_the_instructions() {
    let bed = Bed::new(Interface::Exec);
    fs::write(bed.project().join("AGENTS.md"), INSTRUCTIONS).unwrap();
    fs::create_dir(bed.profile("agents")).unwrap();
    let launch = Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", json!({"message": "hi"}));
    let (_, events) = observe(bed.run(script([launch])).model("gpt-5.5")).await;
    let told = json!(events).to_string();
    assert!(told.contains("whose role has instructions") && told.contains("does not get AGENTS.md"), "{told}");
}
