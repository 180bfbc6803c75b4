//! Each option, as the model or a tool sees it, or its refusal.

use std::collections::BTreeMap;

use base64::engine::general_purpose::STANDARD;
use tokio::{io::AsyncReadExt, net::TcpListener};
use turnwise::{Image, McpServer};

use super::*;

on_both!(
    model_effort_system_prompt_and_image_arrive,
    an_extra_directory_is_writable,
    mcp_servers_get_their_secrets_outside_argv,
    a_config_dir_replaces_the_profile,
    what_codex_lacks_is_refused,
);

async fn model_effort_system_prompt_and_image_arrive(bed: Bed) {
    const PIXEL: &str =
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let (image, mut earlier) = (Image::new(STANDARD.decode(PIXEL).unwrap()).unwrap(), None::<String>);
    for (round, effort) in [(1, "high"), (2, "low")] {
        let system_prompt = format!("SYSTEM-{effort} {}", "x".repeat(200 << 10));
        let run = bed.run("--help").model("sol").effort(effort).system_prompt(&system_prompt).image(image.clone());
        let verdict = succeed(earlier.iter().fold(run, |run, id| run.resume(id))).await;
        let request = bed.last_request();
        assert_eq!([&request.body["model"], &request.body["reasoning"]["effort"]], ["gpt-6.2-sol", effort]);
        assert!(bed.model_saw(&system_prompt) && request.last_user_texts().contains(&"--help"));
        assert_eq!(request.body.to_string().matches("data:image/png;base64,").count(), round);
        assert_eq!(verdict.model.as_deref(), Some("gpt-6.2-sol"));
        earlier = Some(verdict.session_id);
    }
}

async fn an_extra_directory_is_writable(bed: Bed) {
    let folders = [bed.project(), bed.home().join("extra"), bed.home()];
    fs::create_dir(&folders[1]).unwrap();
    let run = bed.run(script([command("touch made ~/extra/made ~/made; true")])).add_dir(&folders[1]);
    let made = || folders.each_ref().map(|folder| folder.join("made").exists());
    succeed(run.clone()).await;
    assert_eq!(made(), [false; 3]);
    // The testbed itself is in the temporary folder, which the sandbox would leave writable.
    succeed(run.sandbox(Sandbox::WorkspaceWrite).args(["-c", "sandbox_workspace_write.exclude_slash_tmp=true"])).await;
    assert_eq!(made(), [true, true, false]);
}

async fn mcp_servers_get_their_secrets_outside_argv(bed: Bed) {
    let secret = |name: &str, value: &str| BTreeMap::from([(name.to_owned(), value.to_owned())]);
    let (mark, argv) = (bed.home().join("mark"), bed.home().join("argv"));
    let args = vec![mark.to_str().unwrap().to_owned(), "made-up-'argument".to_owned()];
    let stdio = McpServer::Stdio { command: bed.mcp_server(), args, env: secret("DEMO_TOKEN", "made-up $variable") };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let http = McpServer::Http { url, headers: secret("x-token", "made-up-header") };
    let header_arrives = async move {
        loop {
            let mut head = [0; 4096];
            let length = listener.accept().await.unwrap().0.read(&mut head).await.unwrap();
            if String::from_utf8_lossy(&head[..length]).contains("x-token: made-up-header") {
                break;
            }
        }
    };
    let wrapper = bed.add_script("wrapper", &format!("echo \"$@\" >{argv:?}; exec codex \"$@\"")).unwrap();
    let steps = [command("env >~/env"), Step::default().and_namespaced_tool("mcp__demo", "note", json!({}))];
    let run = bed.driver_with(Codex::at(wrapper), &[]).run(script(steps)).cwd(bed.project());
    let run = run.mcp_server("demo", stdio).mcp_server("remote", http).sandbox(Sandbox::DangerFullAccess);

    let (verdict, ()) = tokio::join!(succeed(run), header_arrives);
    assert_eq!(fs::read_to_string(mark).unwrap(), "made-up-'argument made-up $variable\n");
    for seen in [argv, bed.home().join("env")].map(|file| fs::read_to_string(file).unwrap()) {
        assert!(!seen.contains("made-up") && !seen.contains("SCRIPT"), "{seen}");
    }
    assert_eq!(verdict.denied, ["mcpToolCall"]);
}

async fn a_config_dir_replaces_the_profile(bed: Bed) {
    let other = bed.home().join("other");
    let run = bed.driver_with(Codex::on_path().config_dir(&other), &[]).run("hi").cwd(bed.project());
    assert!(refusal(run.clone()).await.contains("other"));
    bed.configure(|settings| format!("model = 'gpt-6-luna'\n{settings}"));
    fs::rename(bed.profile(""), &other).unwrap();
    succeed(run).await;
    assert_eq!(bed.last_request().body["model"], "gpt-6-luna");
    assert!(!bed.profile("sessions").exists());
}

async fn what_codex_lacks_is_refused(bed: Bed) {
    let run = || bed.run("hi");
    let mut refused = vec![
        (run().max_budget_usd(1.0), "budget"),
        (run().max_turns(1), "turn limit"),
        (run().allow("Bash"), "tool lists"),
        (run().resume("a-name"), "UUID"),
    ];
    if bed.interface == Interface::Exec {
        assert!(bed.codex().session().start().await.unwrap_err().message.contains("only runs"));
        refused.extend([
            (run().take_input(), "approvals"),
            (run().deltas(), "deltas"),
            (run().resume_latest(), "without an id"),
            (run().append_system_prompt("more"), "system prompt"),
            (run().mcp_server("remote", McpServer::http("http://127.0.0.1/?key=made-up")), "argv"),
        ]);
    }
    for (run, named) in refused {
        assert!(refusal(run).await.contains(named), "{named}");
    }
}

on_both!(a_run_attaches_the_skill_that_it_names_only_when_asked_to);

/// Makes the skill `demo`, and gives its file.
fn demo_skill(bed: &Bed) -> PathBuf {
    let skill = bed.project().join(".agents/skills/demo");
    fs::create_dir_all(&skill).unwrap();
    fs::write(skill.join("SKILL.md"), "---\nname: demo\ndescription: A demo.\n---\nTHE SKILL").unwrap();
    skill.join("SKILL.md")
}

#[tokio::test]
async fn a_session_attaches_the_skill_that_a_prompt_names_only_when_asked_to() {
    for is_link in [false, true] {
        let bed = Bed::new(Interface::AppServer);
        let file = demo_skill(&bed);
        let mention = if is_link { format!("[$demo]({})", file.display()) } else { "$demo".to_owned() };
        let request = bed.codex().session().cwd(bed.project());
        for (request, is_attached) in [(request.clone(), false), (request.interpret_prompts(), true)] {
            let (session, _events) = request.open().await.unwrap();
            session.submit(format!("What does {mention}, or a[$5], mean?")).await.unwrap().await.unwrap();
            assert!(bed.model_saw(", or a[$5], mean?"));
            assert_eq!(bed.model_saw("THE SKILL"), is_attached, "{mention}");
        }
    }
}

async fn a_run_attaches_the_skill_that_it_names_only_when_asked_to(bed: Bed) {
    demo_skill(&bed);
    let run = bed.run("What does $demo, or $5, mean?");
    for (run, is_attached) in [(run.clone(), false), (run.interpret_prompts(), true)] {
        succeed(run).await;
        assert_eq!(bed.model_saw("THE SKILL"), is_attached);
    }
}

#[test]
fn each_family_alias_is_the_newest_that_the_cli_lists() {
    let bed = Bed::new(Interface::AppServer);
    let listed = bed.command(bed.bin().join("codex")).args(["debug", "models", "--bundled"]).output().unwrap();
    let listed: Value = serde_json::from_slice(&listed.stdout).unwrap();
    let driver = bed.codex();
    for family in ["astra", "sol", "terra", "luna"] {
        let slugs = listed["models"].as_array().unwrap().iter().filter_map(|model| model["slug"].as_str());
        let version = |slug: &&str| Vec::from_iter(slug.split(['-', '.']).filter_map(|part| part.parse::<u32>().ok()));
        assert_eq!(Some(driver.resolve_model(family)), slugs.filter(|slug| slug.ends_with(family)).max_by_key(version));
    }
    assert_eq!(["mini", "gpt-6-sol"].map(|name| driver.resolve_model(name)), ["gpt-6-luna", "gpt-6-sol"]);
}
