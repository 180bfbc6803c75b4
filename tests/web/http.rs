//! The server and its process, without a browser.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tungstenite::ClientRequestBuilder;
use turnwise::testkit::{Cli, Testbed};
use ureq::{
    Body,
    http::{Request, Response},
};

use crate::{App, PATIENCE, client};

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

    /// Starts a session of Claude's, and gives its path.
    fn create(&self) -> String {
        let key = self.ask("POST /api/sessions", &[], CLAUDE).into_body().read_to_string().unwrap();
        format!("/api/sessions/{}", serde_json::from_str::<String>(&key).expect(&key))
    }

    fn events(&self, session: &str, from: u64) -> impl Iterator<Item = Value> + use<> {
        let url = format!("{}{session}/events?from={from}", self.origin.replace("http", "ws"));
        let request = ClientRequestBuilder::new(url.parse().unwrap()).with_header("authorization", &self.bearer);
        let (mut socket, _) = tungstenite::connect(request).unwrap();
        if let tungstenite::stream::MaybeTlsStream::Plain(stream) = socket.get_ref() {
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
        }
        std::iter::from_fn(move || serde_json::from_slice(&socket.read().ok()?.into_data()).ok())
    }
}

#[test]
fn every_route_wants_the_token_and_this_site() {
    let app = App::start();
    let api = Api::at(&app.url);
    let wrong = format!("Bearer {}", "0".repeat(32));
    let rebound = api.origin.replace("http://127.0.0.1", "evil.example");
    let session = api.create();
    let events = format!("GET {session}/events?from=1");
    for (route, body) in [
        ("GET /api/agents", ""),
        ("GET /%61pi/agents", ""),
        ("GET /api/sessions", ""),
        ("POST /api/sessions", CLAUDE),
        (&events, ""),
        (&format!("POST {session}/commands"), r#"{"type":"status"}"#),
        (&format!("DELETE {session}"), ""),
    ] {
        assert_eq!(api.bare(route, &[], body).status(), 401, "{route}");
        for token in [&wrong, "Bearer ", &api.bearer[..20]] {
            assert_eq!(api.bare(route, &[("authorization", token)], body).status(), 401, "{route}");
            let protocols = token.replace("Bearer", "bearer,");
            assert_eq!(api.bare(route, &[("sec-websocket-protocol", &protocols)], body).status(), 401, "{route}");
        }
        for origin in ["http://evil.example", "http://127.0.0.1", "null"] {
            assert_eq!(api.ask(route, &[("origin", origin)], body).status(), 403, "{route}");
        }
        assert_eq!(api.ask(route, &[("host", &rebound)], body).status(), 403, "{route}");
        let admitted = api.ask(route, &[("origin", &api.origin)], body).status();
        // The events' route then finds that this is no WebSocket.
        assert!(if route == events { admitted == 400 } else { admitted.is_success() }, "{route}");
    }
    assert_eq!(api.bare("GET /", &[("host", &rebound)], "").status(), 403);
    let page = api.bare("GET /", &[], "");
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none';"));
    assert_eq!(page.headers()["referrer-policy"], "no-referrer");
}

#[test]
fn bad_input_is_refused_and_a_stream_resumes_after_its_last_event() {
    let app = App::start();
    let api = Api::at(&app.url);
    assert_eq!(api.ask("POST /api/sessions", &[], r#"{"agent":"Hal"}"#).status(), 400);
    assert_eq!(api.ask("GET /api/sessions/1/events?from=1", &[], "").status(), 404);
    let session = api.create();
    assert_eq!(api.ask(&format!("POST {session}/commands"), &[], "").status(), 400);
    assert_eq!(api.ask(&format!("POST {session}/commands"), &[], "not JSON").status(), 409);
    assert_eq!(api.ask(&format!("GET {session}/events?from=x"), &[], "").status(), 400);
    for from in [1, 2] {
        assert_eq!(api.events(&session, from).next().unwrap()["seq"], from);
    }
}

#[test]
fn ctrl_c_ends_the_open_turn_and_leaves_only_the_store() {
    let tmp = tempfile::tempdir().unwrap();
    let state = tempfile::tempdir().unwrap();
    let mut command = Command::new(example());
    command
        .arg("--scripted")
        .env("TMPDIR", tmp.path())
        .env("XDG_STATE_HOME", state.path())
        .env_remove("TURNWISE_STORE");
    let (mut example, api) = launch(&mut command);
    let session = api.create();
    api.ask(&format!("POST {session}/commands"), &[], r#"{"type":"submit","text":"SCRIPT: [{\"hold\":\"never\"}]"}"#);
    let mut events = api.events(&session, 1);
    assert!(events.any(|event| event["type"] == "turn_start"));

    kill_process(Pid::from_child(&example.0), Signal::INT).unwrap();
    assert!(example.0.wait().unwrap().success());
    assert_eq!(Vec::from_iter(tmp.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name())), [""; 0]);

    let store = format!("sqlite://{}", state.path().join("turnwise/web.db").display());
    let (_example, api) = launch(command.env("XDG_STATE_HOME", tmp.path()).args(["--store", &store]));
    assert_eq!(api.events(&session, 1).find(|event| event["type"] == "turn_end").unwrap()["failure"], "session");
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
    let session = api.create();
    api.ask(&format!("POST {session}/commands"), &[], r#"{"type":"submit","text":"Reply with exactly: PONG"}"#);
    assert!(api.events(&session, 1).any(|event| event["html"] == "<p>PONG</p>\n"));

    // Another folder shares the store, and none of its sessions.
    let (_example, elsewhere) = launch(bed.command(example()).env("PATH", bed.bin()).current_dir(bed.tmp()));
    assert_eq!(elsewhere.ask("GET /api/sessions", &[], "").into_body().read_to_string().unwrap(), "[]");
    assert_eq!(elsewhere.ask(&format!("DELETE {session}"), &[], "").status(), 404);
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
