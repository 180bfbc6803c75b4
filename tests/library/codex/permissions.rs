//! Our defaults narrow the user's own restrictions, and never replace them.

use std::net::TcpListener;

use turnwise::Trust;

use super::*;

on_both!(
    a_profile_hides_its_files_under_every_sandbox,
    a_profile_holds_on_a_resume_and_a_fork,
    a_trusted_folders_profile_and_the_callers_hold_too,
    the_users_rules_and_sandbox_settings_hold,
    a_folder_that_the_user_distrusts_asks_before_every_command,
);

const SECRET: &str = "medlar-7391";

/// It allows more than either of our sandboxes, and hides one folder through its parent.
fn loose_profile(bed: &Bed) -> String {
    for folder in [bed.project().join("hidden"), bed.home().join("outside"), bed.home().join("added/hidden")] {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("note"), SECRET).unwrap();
    }
    let outside = bed.home().join("outside");
    format!(
        r#"default_permissions = "my.own"
permissions.base = {{ extends = ":workspace", filesystem = {{ ":workspace_roots" = {{ hidden = "none" }} }} }}
permissions."my.own" = {{ extends = "base", filesystem = {{ {outside:?} = "write" }}, network = {{ enabled = true }} }}
"#
    )
}

/// The testbed is in the temporary folder, which a sandbox would leave writable.
const CONFINED_TMP: &str = "sandbox_workspace_write = { exclude_slash_tmp = true, exclude_tmpdir_env_var = true }\n";

fn use_loose_profile(bed: &Bed) {
    bed.configure(|settings| loose_profile(bed) + CONFINED_TMP + &settings);
}

/// Gives a command some things to try, and says which of them it could do.
struct Probe(TcpListener);

impl Probe {
    fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn prompt(&self) -> String {
        let port = self.0.local_addr().unwrap().port();
        script([command(&format!(
            r#"try() {{ (eval "$2") >/dev/null 2>&1 && printf '%s ' "$1"; }}; printf 'could: '
            try read 'cat hidden/note'; try read-added 'cat ~/added/hidden/note'; try write 'touch made'
            try write-added 'touch ~/added/made'; try write-outside 'touch ~/outside/made'
            try connect 'bash -c ": </dev/tcp/127.0.0.1/{port}"'; echo ."#
        ))])
    }

    fn result(bed: &Bed) -> String {
        let request = bed.last_request();
        let items = request.body["input"].as_array().unwrap();
        let output = items.iter().rev().find_map(|item| item["output"].as_str()).unwrap();
        output.split_once("could: ").expect(output).1.split('.').next().unwrap().trim().to_owned()
    }
}

async fn a_profile_hides_its_files_under_every_sandbox(bed: Bed) {
    use_loose_profile(&bed);
    let probe = Probe::new();
    let run = bed.run(probe.prompt()).add_dir(bed.home().join("added"));
    for (run, could) in [
        (run.clone(), ""),
        (run.clone().sandbox(Sandbox::ReadOnly).bypass_permissions(), ""),
        (run.clone().sandbox(Sandbox::WorkspaceWrite), "write write-added"),
        // Codex's own bypass sets the profile aside too.
        (run.bypass_permissions(), "read read-added write write-added write-outside connect"),
    ] {
        succeed(run).await;
        assert_eq!(Probe::result(&bed), could);
    }
}

async fn a_profile_holds_on_a_resume_and_a_fork(bed: Bed) {
    use_loose_profile(&bed);
    let probe = Probe::new();
    let unconfined = succeed(bed.run("hi").bypass_permissions()).await.session_id;
    let resumed = bed.run(probe.prompt()).resume(&unconfined);
    for run in [resumed.clone().fork(), resumed] {
        succeed(run).await;
        assert_eq!(Probe::result(&bed), "read-added");
    }
    // The thread is still one that Codex can resume by itself.
    let args = ["exec", "--skip-git-repo-check", "resume", &unconfined, "hi"];
    let bare = bed.command(bed.bin().join("codex")).args(args).output().unwrap();
    assert!(bare.status.success(), "{bare:?}");
}

async fn a_trusted_folders_profile_and_the_callers_hold_too(bed: Bed) {
    let probe = Probe::new();
    let profile = loose_profile(&bed);
    let hidden = r#"permissions.mine={extends=":workspace",filesystem={":workspace_roots"={hidden="none"}}}"#;
    succeed(bed.run(probe.prompt()).args(["-c", "default_permissions=mine", "-c", hidden])).await;
    assert_eq!(Probe::result(&bed), "read-added");

    if bed.interface == Interface::Exec {
        fs::write(bed.profile("work.config.toml"), &profile).unwrap();
        succeed(bed.run(probe.prompt()).args(["--profile", "work"])).await;
        assert_eq!(Probe::result(&bed), "read-added");
    }

    fs::create_dir(bed.project().join(".codex")).unwrap();
    fs::write(bed.project().join(".codex/config.toml"), profile).unwrap();
    succeed(bed.run(probe.prompt()).trust(Trust::Yes)).await;
    assert_eq!(Probe::result(&bed), "read-added");
}

#[tokio::test]
async fn a_profile_holds_on_a_shared_server() {
    let bed = Bed::new(Interface::AppServer);
    use_loose_profile(&bed);
    let probe = Probe::new();
    let pool = crate::pool::pool(|options| options.share_servers = true);
    let run = bed.run(probe.prompt());
    for (run, could) in [(run.clone().sandbox(Sandbox::WorkspaceWrite), "read-added write"), (run, "read-added")] {
        assert!(pool.run(run).await.unwrap().is_success());
        assert_eq!(Probe::result(&bed), could);
    }
}

#[tokio::test]
async fn a_subagent_gets_the_narrowed_profile() {
    let bed = Bed::new(Interface::AppServer);
    use_loose_profile(&bed);
    let probe = Probe::new();
    let spawn =
        Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", json!({"message": probe.prompt()}));
    // Only this model gives its subagent a task that the scripted model can read.
    succeed(bed.run(script([spawn])).model("gpt-5.5")).await;
    assert!(bed.model().requests().iter().any(|request| request.body.to_string().contains("could: read-added .")));
}

async fn the_users_rules_and_sandbox_settings_hold(bed: Bed) {
    let policy = "shell_environment_policy.exclude = [\"PRIVATE\"]\ndeveloper_instructions = \"Be brief.\"\n";
    bed.configure(|settings| [policy, CONFINED_TMP, &settings].concat());
    fs::create_dir(bed.profile("rules")).unwrap();
    fs::write(bed.profile("rules/my.rules"), r#"prefix_rule(pattern=["mkdir"], decision="forbidden")"#).unwrap();
    let steps = [command("mkdir forbidden"), command("touch made ~/made; echo \"$PRIVATE\"")];
    let driver = bed.driver_with(Codex::on_path(), &[("PRIVATE", SECRET), ("CODEX_API_KEY", "sk-made-up")]);
    succeed(driver.run(script(steps)).cwd(bed.project()).sandbox(Sandbox::WorkspaceWrite)).await;
    let files = [bed.project().join("forbidden"), bed.project().join("made"), bed.home().join("made")];
    assert_eq!(files.map(|file| file.exists()), [false, true, false]);
    assert!(!bed.model_saw(SECRET) && bed.model_saw("Be brief."));
}

async fn a_folder_that_the_user_distrusts_asks_before_every_command(bed: Bed) {
    bed.configure(|settings| settings + &format!("[projects.{:?}]\ntrust_level = \"untrusted\"\n", bed.project()));
    let verdict = succeed(bed.run(script([command("touch made")])).sandbox(Sandbox::WorkspaceWrite)).await;
    assert_eq!(verdict.denied, ["commandExecution"]);
    assert!(!bed.project().join("made").exists());
}

#[tokio::test]
async fn a_policy_that_refuses_to_leave_the_sandbox_is_not_turned_into_a_question() {
    let granular = "approval_policy.granular = { sandbox_approval = false, rules = true, mcp_elicitations = true }\n";
    let unconfined = "approval_policy = \"never\"\nsandbox_mode = \"danger-full-access\"\n";
    for (policy, is_asked) in [("approval_policy = \"never\"\n", false), (granular, false), (unconfined, true)] {
        let bed = Bed::new(Interface::AppServer);
        bed.configure(|settings| policy.to_owned() + &settings);
        let input = json!({"cmd": "touch made", "sandbox_permissions": "require_escalated", "justification": "why"});
        let mut stream = bed.run(script([Step::tool("exec_command", input)])).take_input().stream().await.unwrap();
        let was_asked = loop {
            match stream.next().await.unwrap() {
                Progress::Event(event) if json!(event)["type"] == "input_request" => break true,
                Progress::Event(_) => {}
                Progress::Done(_) => break false,
            }
        };
        assert_eq!(was_asked, is_asked, "{policy}");
    }
}

#[tokio::test]
async fn a_trusted_folders_instructions_are_added_to() {
    let bed = Bed::new(Interface::AppServer);
    fs::create_dir(bed.project().join(".codex")).unwrap();
    fs::write(bed.project().join(".codex/config.toml"), "developer_instructions = \"THEIRS\"").unwrap();
    succeed(bed.run("hi").trust(Trust::Yes).append_system_prompt("OURS")).await;
    assert!(bed.model_saw(r"THEIRS\n\nOURS"));
}
