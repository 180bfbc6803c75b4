//! What an administrator sets. A run sees `requirements.toml` in a mount namespace of its own.

use std::process::Stdio;

use super::*;

const AGENTS: [&str; 2] = ["codex", "codex-exec"];

/// The `turnwise` command, where these requirements hold.
fn under(bed: &Bed, requirements: &str) -> std::process::Command {
    let mounts = r#"mount -t tmpfs none /etc && mkdir /etc/codex && echo "$0" >/etc/codex/requirements.toml"#;
    let mut command = bed.command("unshare");
    command.args(unshare_arguments(mounts, requirements)).arg(env!("CARGO_BIN_EXE_turnwise"));
    command
}

/// The exit code and the events of a run that tries to read `hidden/note` and to write `made`.
fn run_under(bed: &Bed, requirements: &str, args: &[&str]) -> (Option<i32>, Vec<Value>) {
    fs::create_dir_all(bed.project().join("hidden")).unwrap();
    fs::write(bed.project().join("hidden/note"), "sorrel-2207").unwrap();
    let mut run = under(bed, requirements);
    run.args(["run", "--json"]).args(args);
    let output = run.arg(script([command("cat hidden/note; touch made; true")])).stdin(Stdio::null()).output().unwrap();
    let events = serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    (output.status.code(), events)
}

fn bed_with_a_profile() -> Bed {
    let bed = Bed::new(Interface::AppServer);
    let profile = "default_permissions = \"mine\"\n\
        permissions.mine = { extends = \":workspace\", filesystem = { \":workspace_roots\" = { hidden = \"none\" } } }\n";
    bed.configure(|settings| profile.to_owned() + &settings);
    bed
}

#[test]
fn ready_says_when_a_bypass_is_forbidden() {
    let hiding = "permissions.filesystem.deny_read = [\"/etc/codex/other\"]";
    for agent in AGENTS {
        for (requirements, bypass) in [
            ("", true),
            (r#"allowed_approval_policies = ["on-request"]"#, false),
            (r#"allowed_sandbox_modes = ["read-only"]"#, false),
            (hiding, false),
        ] {
            let bed = Bed::new(Interface::AppServer);
            let (code, events) = run_under(&bed, requirements, &["--agent", agent, "--bypass-permissions"]);
            assert_eq!(code, Some(0), "{agent}, {requirements}: {events:?}");
            assert_eq!(events[0]["permissions"]["bypass"], bypass, "{agent}, {requirements}");
        }
    }
}

#[test]
fn a_forbidden_sandbox_falls_back_within_the_users_profile() {
    for agent in AGENTS {
        let bed = bed_with_a_profile();
        let args = ["--agent", agent, "--bypass-permissions"];
        let (code, events) = run_under(&bed, r#"allowed_sandbox_modes = ["read-only"]"#, &args);
        assert_eq!(code, Some(0), "{events:?}");
        assert!(!bed.model_saw("sorrel-2207") && !bed.project().join("made").exists(), "{agent}");
        assert!(events.iter().any(|event| event["type"] == "notice"), "{events:?}");
    }
}

#[test]
fn a_list_of_allowed_profiles_does_not_widen_the_default() {
    let built_in = "default_permissions = \":workspace\"\n\
        allowed_permission_profiles = { \":workspace\" = true, \":read-only\" = true }";
    for agent in AGENTS {
        let bed = Bed::new(Interface::AppServer);
        assert_eq!(run_under(&bed, built_in, &["--agent", agent]).0, Some(0));
        assert!(!bed.project().join("made").exists(), "{agent}");
    }
}

#[test]
fn an_administrators_profile_is_named_or_refused() {
    let managed = "default_permissions = \"corp\"\nallowed_permission_profiles.corp = true\n\
        permissions.corp = { extends = \":workspace\", filesystem = { \":workspace_roots\" = { hidden = \"none\" } } }";
    for agent in AGENTS {
        let bed = Bed::new(Interface::AppServer);
        let (code, _) = run_under(&bed, managed, &["--agent", agent, "--sandbox", "read-only"]);
        assert!(code == Some(2) && bed.model().requests().is_empty(), "{agent}: {code:?}");

        let (code, events) = run_under(&bed, managed, &["--agent", agent]);
        assert!(code == Some(0) && !bed.model_saw("sorrel-2207"), "{events:?}");
        assert!(events.iter().any(|event| event["text"].as_str().is_some_and(|text| text.contains("`corp`"))));
    }
}

/// A wrapper's own arguments stand for a layer from the cloud, which only the server can tell us of.
#[tokio::test]
async fn a_layer_that_only_the_server_knows_holds_on_a_new_thread() {
    let bed = Bed::new(Interface::AppServer);
    let wrapper = bed.add_script("wrapper", r#"exec codex "$@" -c 'developer_instructions="teasel-4471"'"#).unwrap();
    let run = bed.driver_with(Codex::at(wrapper), &[]).run("hi").cwd(bed.project());
    succeed(run.append_system_prompt("woad-9012")).await;
    assert!(bed.model_saw("teasel-4471") && bed.model_saw("woad-9012"));
    assert_eq!(bed.model().requests().len(), 1);
}

#[test]
fn a_policy_that_codex_would_skip_keeps_the_agent_from_starting() {
    for (requirements, starts) in
        [("", true), ("allow_managed_hooks_only = true", false), ("features.hooks = false", false)]
    {
        let bed = Bed::new(Interface::AppServer);
        let mut session = under(&bed, requirements);
        let output = session.args(["session", "--agent", "codex", "--ask-all"]).stdin(Stdio::null()).output().unwrap();
        assert_eq!(output.status.success(), starts, "{requirements}: {output:?}");
        assert_eq!(format!("{output:?}").contains("will not run the hooks"), !starts, "{requirements}: {output:?}");
    }
}
