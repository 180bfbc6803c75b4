//! The server and its process, without a browser.

use std::{
    env,
    io::{BufRead, BufReader, Read},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use turnwise::{
    PoolOptions,
    testkit::{Cli, Testbed},
};
use ureq::{
    Body,
    http::{Request, Response},
};

use crate::{App, client};

const CLAUDE: &str = r#"{"agent":"Claude"}"#;

struct Api {
    origin: String,
    bearer: String,
}

impl Api {
    fn at(url: &str) -> Self {
        let (origin, token) = url.trim().split_once("/#").unwrap();
        Self { origin: origin.to_owned(), bearer: format!("Bearer {token}") }
    }

    /// Always to the app's own address, whatever the headers say.
    fn bare(&self, route: &str, headers: &[(&str, &str)], body: &str) -> Response<Body> {
        let (method, path) = route.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        client().run(request.header("content-type", "application/json").body(body).unwrap()).unwrap()
    }

    fn ask(&self, route: &str, headers: &[(&str, &str)], body: &str) -> Response<Body> {
        self.bare(route, &[headers, &[("authorization", &self.bearer)]].concat(), body)
    }
}

#[test]
fn every_route_wants_the_token_and_this_site() {
    let app = App::start(PoolOptions::default());
    let api = Api::at(&app.url);
    let wrong = format!("Bearer {}", "0".repeat(32));
    let rebound = api.origin.replace("http://127.0.0.1", "evil.example");
    for (route, body) in [
        ("GET /api/agents", ""),
        ("GET /%61pi/agents", ""),
        ("GET /api/sessions", ""),
        ("POST /api/sessions", CLAUDE),
        ("GET /api/sessions/1/events", ""),
        ("POST /api/sessions/1/commands", r#"{"type":"status"}"#),
        ("DELETE /api/sessions/1", ""),
    ] {
        assert_eq!(api.bare(route, &[], body).status(), 401, "{route}");
        for token in [&wrong, "Bearer ", &api.bearer[..20]] {
            assert_eq!(api.bare(route, &[("authorization", token)], body).status(), 401, "{route}");
        }
        for origin in ["http://evil.example", "http://127.0.0.1", "null"] {
            assert_eq!(api.ask(route, &[("origin", origin)], body).status(), 403, "{route}");
        }
        assert_eq!(api.ask(route, &[("host", &rebound)], body).status(), 403, "{route}");
        assert!(api.ask(route, &[("origin", &api.origin)], body).status().is_success(), "{route}");
    }
    assert_eq!(api.bare("GET /", &[("host", &rebound)], "").status(), 403);
    let page = api.bare("GET /", &[], "");
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none';"));
    assert_eq!(page.headers()["referrer-policy"], "no-referrer");
}

#[test]
fn bad_input_is_refused_and_a_stream_resumes_after_its_last_event() {
    let app = App::start(PoolOptions::default());
    let api = Api::at(&app.url);
    assert_eq!(api.ask("POST /api/sessions", &[], r#"{"agent":"Hal"}"#).status(), 400);
    assert_eq!(api.ask("GET /api/sessions/1/events", &[], "").status(), 404);
    api.ask("POST /api/sessions", &[], CLAUDE);
    assert_eq!(api.ask("POST /api/sessions/1/commands", &[], "").status(), 400);
    assert_eq!(api.ask("POST /api/sessions/1/commands", &[], "not JSON").status(), 409);
    assert_eq!(api.ask("GET /api/sessions/1/events", &[("last-event-id", "x")], "").status(), 400);

    let from = |seen| {
        let events = api.ask("GET /api/sessions/1/events", &[("last-event-id", seen)], "");
        Vec::from_iter(BufReader::new(events.into_body().into_reader()).lines().take(2).map(Result::unwrap))
    };
    assert_eq!(from("0"), ["event: message", "id: 1"]);
    assert_eq!(from("1"), ["event: message", "id: 2"]);
    assert_eq!(from("18446744073709551615"), ["event: missed", "id: 0"]);
}

#[test]
fn ctrl_c_ends_the_open_turn_and_leaves_no_files() {
    let tmp = tempfile::tempdir().unwrap();
    let (mut example, api) = launch(Command::new(example()).arg("--scripted").env("TMPDIR", tmp.path()));
    api.ask("POST /api/sessions", &[], CLAUDE);
    api.ask("POST /api/sessions/1/commands", &[], r#"{"type":"submit","text":"SCRIPT: [{\"hold\":\"never\"}]"}"#);
    let mut events = BufReader::new(api.ask("GET /api/sessions/1/events", &[], "").into_body().into_reader());
    assert!((&mut events).lines().any(|line| line.unwrap().contains("turn_start")));

    kill_process(Pid::from_child(&example.0), Signal::INT).unwrap();
    let mut rest = String::new();
    events.read_to_string(&mut rest).unwrap();
    assert!(rest.contains(r#""failure":"session""#) && rest.ends_with("event: end\ndata: null\n\n"), "{rest}");
    assert!(example.0.wait().unwrap().success());
    assert_eq!(Vec::from_iter(tmp.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name())), [""; 0]);
}

#[test]
fn unscripted_it_offers_what_is_installed() {
    let bed = Testbed::new().unwrap();
    let refused = bed.command(example()).env("PATH", bed.bin()).output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("try --scripted"));

    let bed = bed.with_cli(Cli::Claude).unwrap();
    let (_example, api) = launch(bed.command(example()).env("PATH", bed.bin()));
    let agents = api.ask("GET /api/agents", &[], "").into_body().read_to_string().unwrap();
    assert_eq!(agents, r#"[{"name":"Claude","scripted":null}]"#);
    api.ask("POST /api/sessions", &[], CLAUDE);
    api.ask("POST /api/sessions/1/commands", &[], r#"{"type":"submit","text":"Reply with exactly: PONG"}"#);
    let events = BufReader::new(api.ask("GET /api/sessions/1/events", &[], "").into_body().into_reader());
    assert!(events.lines().any(|line| line.unwrap().contains("PONG")));
}

/// Builds the example, which Cargo does not do for a test that is named.
fn example() -> String {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch what Cargo sets for a test, and would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let built = cargo.args(["build", "--example", "web", "--message-format", "json"]).output().unwrap();
    let mut messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().map(Result::unwrap);
    messages.find_map(|message| Some(message["executable"].as_str()?.to_owned())).expect("the example does not build")
}

fn launch(command: &mut Command) -> (Killed, Api) {
    let mut example = Killed(command.stdout(Stdio::piped()).spawn().unwrap());
    let url = BufReader::new(example.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (example, Api::at(&url))
}

/// So that a failed test leaves no server behind.
struct Killed(std::process::Child);

impl Drop for Killed {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
