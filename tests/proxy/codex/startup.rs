//! Arguments, variables and logins.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use turnwise::testkit::{Act, FakeAgent};

use super::*;

#[test]
fn refuses_what_it_cannot_map() {
    let bed = codex_bed(INSTANT);
    for (args, named) in [
        (&["--session-id", "7e570000-0000-4000-8000-000000000000"][..], "--session-id"),
        (&["--allowedTools", "Bash"], "--allowedTools"),
        (&["--mcp-config={}"], "--mcp-config"),
        (&["--", "x"], "--"),
        (&["--fork-session"], "fork"),
        (&["-c", "model"], "key=value"),
        (&["--model"], "--model"),
        (&["-s", "open"], "workspace-write"),
        (&[RESTRICTED, "--sandbox=danger-full-access"], "danger-full-access"),
        (&[RESTRICTED, "--dangerously-skip-permissions"], "--dangerously-skip-permissions"),
        (&["--resume", "7e570000-0000-4000-8000-000000000000"], "7e570000"),
        (&["-c", "sandbox_mode=3"], "sandbox"),
    ] {
        let error = Proxy::startup_error(codex(&bed).args(args));
        assert!(error.contains(named), "{args:?}: {error}");
    }
}

#[test]
fn maps_the_model_the_overrides_and_the_system_prompt() {
    let bed = codex_bed(INSTANT);
    let args = ["-m", "gpt-6-luna", "-c", "developer_instructions=THEIRS", "--append-system-prompt=OURS"];
    let mut proxy = Proxy::start(codex(&bed).args(args));
    proxy.run(&echo("hi")).assert_end(json!({"model": "gpt-6-luna"}));
    assert!(model_saw(&bed, r"THEIRS\n\nOURS"));
    let id = proxy.session_id();
    proxy.finish_cleanly();

    let mut resumed = Proxy::start(codex(&bed).args(["--resume", &id, "--append-system-prompt", "NEWER"]));
    resumed.assert_next_turn_is_clean();
    assert!(model_saw(&bed, "NEWER"));
}

#[test]
fn the_sandbox_follows_the_mode() {
    for (args, writes) in
        [(&[][..], [true, true]), (&[RESTRICTED], [true, false]), (&["-s", "read-only"], [false, false])]
    {
        let bed = codex_bed(INSTANT);
        let files = [bed.project().join("made"), bed.home().join("made")];
        // The testbed itself is in the temporary folder, which the sandbox would leave writable.
        let mut proxy =
            Proxy::start(codex(&bed).args(args).args(["-c", "sandbox_workspace_write.exclude_slash_tmp=true"]));
        proxy.run(&script([exec_command("touch made ~/made; true")])).assert_answered("OK");
        assert_eq!(files.map(|file| file.exists()), writes, "{args:?}");
    }
}

#[test]
fn the_default_sandbox_is_no_wider_than_the_users() {
    for setting in
        [r#"sandbox_mode = "read-only""#, "default_permissions = \"own\"\npermissions.own.extends = \":read-only\""]
    {
        let bed = codex_bed(INSTANT);
        let settings = fs::read_to_string(config_file(&bed)).unwrap();
        fs::write(config_file(&bed), format!("{setting}\n{settings}")).unwrap();
        let mut proxy = Proxy::start(codex(&bed).arg(RESTRICTED));
        proxy.run(&script([exec_command("touch made; true")])).assert_answered("OK");
        assert!(!bed.project().join("made").exists(), "{setting}");
    }
}

#[test]
fn continues_the_newest_thread_or_starts_one() {
    let bed = codex_bed(INSTANT);
    let session = |args: &[&str]| {
        let mut proxy = Proxy::start(codex(&bed).args(args));
        proxy.assert_next_turn_is_clean();
        text(&proxy.finish_cleanly().only("ready")["session_id"]).to_owned()
    };
    let (older, newer) = (session(&["--continue"]), session(&[]));
    assert_eq!(session(&["--continue"]), newer);
    assert!(![older, newer].contains(&session(&["--resume", "--fork-session"])));
}

#[test]
fn takes_its_program_and_its_patience_from_variables_and_passes_on_no_key() {
    let (bed, agent) = (Testbed::new().unwrap(), FakeAgent::new([Act::AwaitLine, Act::Exit(1)]).unwrap());
    assert!(Proxy::startup_error(&mut codex(&bed)).contains("AGENTPROXY_CODEX_BIN"));

    let keys = ["OPENAI_API_KEY", "CODEX_API_KEY"];
    Proxy::startup_error(
        codex(&bed).env("AGENTPROXY_CODEX_BIN", agent.program()).envs(keys.map(|key| (key, "made-up"))),
    );
    let env = agent.invocation().unwrap().env;
    assert!(env.contains_key("HOME") && !keys.iter().any(|key| env.contains_key(*key)));

    bed.add_script("codex", "cat >/dev/null").unwrap();
    assert!(
        Proxy::startup_error(codex(&bed).env("AGENTPROXY_CODEX_STARTUP_S", "0.2")).contains("not ready after 200ms")
    );
}

#[test]
fn a_token_in_an_override_reaches_no_log_or_error() {
    let bed = codex_bed(INSTANT);
    let log = bed.home().join("log");
    // A string in place of a table, so that Codex quotes it.
    let bad = r#"model_providers.scripted.http_headers="Authorization made-up-1234""#;
    let error = Proxy::startup_error(codex(&bed).args(["-c", bad]).env("AGENTPROXY_LOG", &log));
    for said in [error, fs::read_to_string(log).unwrap()] {
        assert!(said.contains("[REDACTED]") && !said.contains("made-up-1234"), "{said}");
    }
}

fn log_in(bed: &Testbed, login: serde_json::Value) {
    fs::write(bed.home().join(".codex/auth.json"), login.to_string()).unwrap();
}

#[test]
fn refuses_an_api_key_only_where_the_provider_would_use_it() {
    let bed = codex_bed(INSTANT);
    let needing_login = ["-c", "model_providers.scripted.requires_openai_auth=true"];
    assert!(Proxy::startup_error(codex(&bed).args(needing_login)).contains("not logged in"));

    log_in(&bed, json!({"OPENAI_API_KEY": "sk-made-up"}));
    let mut refused = Proxy::spawn(codex(&bed).args(needing_login));
    refused.send(json!({"type": "submit", "text": echo("billed")}));
    let Ended { code, stream } = refused.wait_for_exit();
    assert!(code == Some(2) && text(&stream.only("error")["error"]).contains("apiKey"), "{stream}");
    assert!(bed.model().requests().is_empty());

    Proxy::start(&mut codex(&bed)).assert_next_turn_is_clean();
}

#[tokio::test]
async fn the_library_takes_an_api_key() {
    let bed = codex_bed(INSTANT);
    configure(&bed, "requires_openai_auth = true");
    log_in(&bed, json!({"OPENAI_API_KEY": "sk-made-up"}));
    let driver = bed.driver(turnwise::Codex::on_path()).unwrap();
    let (session, _events) = driver.session().cwd(bed.project()).open().await.unwrap();
    session.submit("hi").await.unwrap().await.unwrap();
    assert_eq!(bed.model().requests()[0].credentials, ["Bearer sk-made-up"]);
}

#[tokio::test]
async fn the_library_refuses_the_options_that_codex_would_ignore() {
    let bed = codex_bed(INSTANT);
    let session = bed.driver(turnwise::Codex::on_path()).unwrap().session().cwd(bed.project());
    for (session, named) in [
        (session.clone().session_id("mine"), "session_id"),
        (session.clone().permission_mode("plan"), "permission_mode"),
        (session.settings([("sandbox_mode", "read-only".into())]), "sandbox_mode"),
    ] {
        assert!(session.start().await.err().unwrap().message.contains(named));
    }
}

/// Stands in for the service that Codex asks about a ChatGPT account. Gives its URL.
fn account_service(status: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let origin = format!("https://{address}");
    let account =
        json!({"id": "acct-1", "workspace_backend_origin": origin, "account_routing_override": "NO_CONSTRAINT"});
    let body = json!({"accounts": [account]}).to_string();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            _ = write!(
                client,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    format!("http://{address}")
}

#[test]
fn takes_a_chatgpt_login_even_while_the_account_service_is_down() {
    // Unsigned. Its claims are an expiry in 2100, the plan `plus`, the account `acct-1` and the user `user-1`.
    const TOKEN: &str = "eyJhbGciOiJub25lIn0.eyJleHAiOjQxMDI0NDQ4MDAsImh0dHBzOi8vYXBpLm9wZW5haS5jb20vYXV0aCI6eyJjaG\
        F0Z3B0X3BsYW5fdHlwZSI6InBsdXMiLCJjaGF0Z3B0X2FjY291bnRfaWQiOiJhY2N0LTEiLCJjaGF0Z3B0X3VzZXJf\
        aWQiOiJ1c2VyLTEifX0.sig";
    let bed = codex_bed(INSTANT);
    configure(&bed, "requires_openai_auth = true");
    let tokens = json!({"id_token": TOKEN, "access_token": TOKEN, "refresh_token": "x", "account_id": "acct-1"});
    log_in(&bed, json!({"auth_mode": "chatgpt", "last_refresh": "2099-01-01T00:00:00Z", "tokens": tokens}));
    for status in ["200 OK", "503 Service Unavailable"] {
        let service = format!("chatgpt_base_url={}/backend-api", account_service(status));
        let proxy = Proxy::start(codex(&bed).args(["-c", &service]));
        assert_has(proxy.ready(), json!({"agent": "codex"}));
    }
}
