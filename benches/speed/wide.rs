//! Large inputs beside small ones, to show that cost grows no faster than the work.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    net::TcpListener,
    path::PathBuf,
    process::Command,
};

use futures::executor::block_on;
use serde_json::json;
use tungstenite::ClientRequestBuilder;
use turnwise::{
    Claude, Codex,
    install::Platform,
    testkit::{Act, Cli, FakeAgent, Tui},
};

use crate::{
    Scenario, bare,
    figures::{compare, timed},
    hosts::{PROMPT, PROXY, Peer, Rig, TURNWISE, build_example, run},
    procfs,
};

pub const SCENARIOS: &[Scenario] = &[
    ("big-prompt", big_prompt),
    ("submits", submits),
    ("status", status),
    ("transcript", transcript),
    ("pty-flood", pty_flood),
    ("long-session", long_session),
    ("web", web),
    ("install", install),
    ("start-up", start_up),
];

fn big_prompt(rig: &Rig) {
    let text = |megabytes: usize| "a \"line\" of 20 bytes\n".repeat(megabytes * 50_000);
    compare(5, &[10, 1], |megabytes| {
        let (prompt, file) = (text(megabytes), rig.bed.tmp().join("prompt"));
        fs::write(&file, &prompt).unwrap();
        let (mut proxy, mut command) = (rig.proxy(&[]), rig.bed.command(TURNWISE));
        command.args(["run", "--bin"]).arg(&rig.fake).stdin(File::open(file).unwrap());
        vec![
            ("MB, fake, library ms", timed(|| _ = block_on(rig.fake_driver().run(&prompt).into_future()).unwrap())),
            ("agent-proxy ms", timed(|| proxy.turn(&prompt))),
            ("turnwise run ms", timed(|| assert!(command.output().unwrap().status.success()))),
        ]
    });
    compare(5, &["agent-proxy", "bare"], |way| {
        let prompt = text(1);
        let ms = if way == "bare" {
            let mut session = bare::Session::open(&rig.bed, Cli::Claude, &[]);
            timed(|| session.turn(&prompt))
        } else {
            let mut proxy = Peer::start(rig.bed.command(PROXY).args(["--agent", "claude-headless"]));
            proxy.until("ready");
            timed(|| proxy.turn(&prompt))
        };
        vec![("1 MB, real Claude, ms", ms)]
    });
}

fn submits(rig: &Rig) {
    compare(3, &[10_000, 1000], |count| {
        let mut proxy = rig.proxy(&[]);
        let ms = timed(|| {
            proxy.send(format!("{}\n", json!({"type": "submit", "text": PROMPT})).repeat(count));
            (0..count).for_each(|_| _ = proxy.skip_to(r#""type":"turn_end""#));
        });
        vec![("queued at once, ms", ms), ("peak MB", procfs::peak_mb(proxy.pid()))]
    });
}

fn status(rig: &Rig) {
    compare(5, &[10_000, 1000, 100], |count| {
        let mut proxy = rig.proxy(&[]);
        let started = timed(|| proxy.turn(&format!("TASKS {count}")));
        proxy.send(json!({"type": "status"}));
        assert_eq!(proxy.until(r#""type":"state""#)["outstanding"]["background"], count);
        let listed = timed(|| _ = (proxy.send(json!({"type": "status"})), proxy.skip_to(r#""type":"state""#)));
        vec![("tasks started, ms", started), ("status, ms", listed)]
    });
}

/// The id and the file of a real conversation, padded with copies of its turn.
fn padded_transcript(rig: &Rig, megabytes: usize) -> (String, PathBuf) {
    let mut proxy = Peer::start(&mut rig.bed.command(PROXY));
    let id = proxy.until("ready")["session_id"].as_str().unwrap().to_owned();
    proxy.turn(&format!("Reply with exactly: {}", "word ".repeat(2000)));
    drop(proxy);
    let projects = fs::read_dir(rig.bed.home().join(".claude/projects")).unwrap();
    let file = projects.map(|it| it.unwrap().path().join(format!("{id}.jsonl"))).find(|file| file.exists()).unwrap();
    let turn = fs::read_to_string(&file).unwrap();
    let uuid = regex_lite::Regex::new(r#"(?i)(uuid|promptId)":"[0-9a-f]{8}"#).unwrap();
    let mut out = BufWriter::new(File::create(&file).unwrap());
    for copy in 0..(megabytes << 20) / turn.len() {
        out.write_all(uuid.replace_all(&turn, format!(r#"$1":"{copy:08x}"#)).as_bytes()).unwrap();
    }
    (id, file)
}

fn transcript(rig: &Rig) {
    compare(1, &[500, 50], |megabytes| {
        let (id, file) = padded_transcript(rig, megabytes);
        let replay = timed(|| _ = run(Command::new(TURNWISE).args(["replay", "--quiet"]).arg(&file)));
        let mut proxy = Peer::start(rig.bed.command(PROXY).args(["--resume", &id]));
        let resume = timed(|| proxy.turn(PROMPT));
        let (cpu, peak) = (procfs::cpu_ms(proxy.pid()), procfs::peak_mb(proxy.pid()));
        drop(proxy);
        fs::remove_file(file).unwrap();
        vec![("MB, replay ms", replay), ("TUI resume and turn, ms", resume), ("our CPU ms", cpu), ("our peak MB", peak)]
    });
}

fn pty_flood(rig: &Rig) {
    let frame = "\x1b[32m a line of a build log, as a tool might draw it, at speed \x1b[0m\r\n".repeat(100);
    compare(3, &[100, 10], |megabytes: usize| {
        let flood = Act::FloodStdout(frame.clone(), (megabytes << 20) / frame.len());
        let [start, read, accept, end] = [Tui::Start, Tui::ReadPrompt, Tui::AcceptPrompt, Tui::EndTurn].map(Act::Tui);
        let agent = FakeAgent::new([start, read, accept, flood, end, Act::Hang]).unwrap();
        let mut proxy = Peer::start(rig.bed.command(PROXY).env("AGENTPROXY_CLAUDE_BIN", agent.program()));
        proxy.until("ready");
        vec![("MB, ms", timed(|| proxy.turn(PROMPT))), ("peak MB", procfs::peak_mb(proxy.pid()))]
    });
}

fn long_session(rig: &Rig) {
    let driver = rig.bed.driver(Claude::at(&rig.fake)).unwrap();
    compare(1, &[100_000, 10_000, 1000], |count| {
        let (mut proxy, (session, _)) = (rig.proxy(&[]), block_on(driver.session().open()).unwrap());
        let library = || (0..count).for_each(|_| _ = block_on(async { session.submit(PROMPT).await?.await }).unwrap());
        vec![
            ("turns, library ms", timed(library)),
            ("agent-proxy ms", timed(|| (0..count).for_each(|_| proxy.turn(PROMPT)))),
            ("its RSS MB", procfs::rss_mb(proxy.pid())),
        ]
    });
}

fn web(rig: &Rig) {
    let bed = turnwise::testkit::Testbed::new().unwrap();
    std::os::unix::fs::symlink(&rig.fake, bed.bin().join("claude")).unwrap();
    let mut server = Peer::start(&mut bed.command(build_example("web")));
    let address = String::from_utf8(server.skip_to("http://")).unwrap();
    let (origin, token) = address[address.find("http://").unwrap()..].trim().split_once("/#").unwrap();
    let bearer = format!("Bearer {token}");
    let post = |path: &str, body: serde_json::Value| {
        let request = ureq::post(format!("{origin}/api/{path}")).header("authorization", &bearer);
        request.content_type("application/json").send(body.to_string()).unwrap().body_mut().read_to_string().unwrap()
    };
    let turn = |text: String| {
        let key: String = serde_json::from_str(&post("sessions", json!({"agent": "Claude"}))).unwrap();
        let session = format!("sessions/{key}");
        let url = format!("{}/api/{session}/events?from=1", origin.replace("http", "ws"));
        let request = ClientRequestBuilder::new(url.parse().unwrap()).with_header("authorization", &bearer);
        let (mut socket, _) = tungstenite::connect(request).unwrap();
        let mut lines = std::iter::repeat_with(|| socket.read().unwrap().into_text().unwrap());
        lines.find(|line| line.contains(r#""type":"ready""#));
        timed(|| {
            post(&format!("{session}/commands"), json!({"type": "submit", "text": text}));
            assert!(lines.find(|it| it.contains("turn_end")).unwrap().contains("success"));
        })
    };
    compare(3, &[100_000, 10_000], |count: usize| {
        vec![
            ("deltas to a reader, ms", turn(format!("REPLAY {count}"))),
            ("10 B of prompt each, ms", turn("ten bytes ".repeat(count))),
        ]
    });
    _ = server.child.kill();
}

fn install(rig: &Rig) {
    let (folder, release) = (rig.bed.tmp(), Codex::release());
    let spec = (release.packages)(Platform::current().unwrap()).remove(0).spec;
    let packed = run(Command::new("npm").args(["pack", "--silent", &spec]).current_dir(&folder));
    let tarball = folder.join(String::from_utf8(packed).unwrap().trim());
    let (listener, served) = (TcpListener::bind("127.0.0.1:0").unwrap(), tarball.clone());
    let url = format!("http://{}/codex.tgz", listener.local_addr().unwrap());
    std::thread::spawn(move || -> io::Result<()> {
        loop {
            let (mut client, _) = listener.accept()?;
            _ = client.read(&mut [0; 4096])?;
            write!(client, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", fs::metadata(&served)?.len())?;
            io::copy(&mut File::open(&served)?, &mut client)?;
        }
    });
    compare(3, &["turnwise install", "sha256sum, tar"], |way| {
        let root = tempfile::tempdir_in(&folder).unwrap();
        let mut command = rig.bed.command(if way == "turnwise install" { TURNWISE } else { "sh" });
        match way {
            "turnwise install" => command.args(["install", "codex", "--from", &url, "--root"]).arg(root.path()),
            _ => command.args(["-c", r#"sha256sum "$0" && tar -xzf "$0" -C "$1""#]).arg(&tarball).arg(root.path()),
        };
        vec![("Codex, ms", timed(|| _ = run(&mut command)))]
    });
}

fn start_up(rig: &Rig) {
    compare(101, &["agent-proxy", "turnwise", "true"], |name| {
        let program = [PROXY, TURNWISE].into_iter().find(|path| path.ends_with(name)).unwrap_or(name);
        vec![("--help, ms", timed(|| _ = run(rig.bed.command(program).arg("--help"))))]
    });
}
