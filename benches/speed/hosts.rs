//! Builds the hosts, and talks to processes by lines.

use std::{
    cell::OnceCell,
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use serde_json::Value;
use turnwise::{
    Claude, Driver,
    testkit::{Cli, Step, Testbed, script},
};

pub const PROMPT: &str = "Reply with exactly: OK";
pub const PROXY: &str = env!("CARGO_BIN_EXE_agent-proxy");
pub const TURNWISE: &str = env!("CARGO_BIN_EXE_turnwise");
pub const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/peers");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    Ours,
    TypeScript,
    Wrapper,
    /// The CLI, driven with no library.
    Bare,
}

pub struct Rig {
    pub bed: Testbed,
    pub fake: PathBuf,
    /// Each is built when it is first needed.
    programs: [OnceCell<Vec<PathBuf>>; 3],
}

pub fn run(command: &mut Command) -> Vec<u8> {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn build_example(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // A dependency's build script watches these, and would build everything again.
    let is_about_us = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let variables = std::env::vars_os().map(|(name, _)| name).filter(|name| is_about_us(&name.to_string_lossy()));
    variables.for_each(|name| _ = cargo.env_remove(name));
    run(cargo.args(["build", "--release", "--example", name]));
    Path::new(PROXY).with_file_name("examples").join(name)
}

fn build(host: Host) -> Vec<PathBuf> {
    let place = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    fs::create_dir_all(place.join("wrapper/src")).unwrap();
    for file in ["host_ts.mjs", "package.json", "wrapper/Cargo.toml", "wrapper/src/main.rs"] {
        // A fresh copy would be built again.
        let source = fs::read(Path::new(PEERS).join(file)).unwrap();
        if fs::read(place.join(file)).ok().as_ref() != Some(&source) {
            fs::write(place.join(file), source).unwrap();
        }
    }
    match host {
        Host::TypeScript => {
            run(Command::new("npm").args(["install", "--omit=optional"]).current_dir(&place));
            vec![which::which("node").unwrap(), place.join("host_ts.mjs")]
        }
        Host::Wrapper => {
            let build = ["build", "--release", "--target-dir", "target"];
            run(Command::new(env!("CARGO")).args(build).current_dir(place.join("wrapper")));
            vec![place.join("wrapper/target/release/host-rs")]
        }
        Host::Ours | Host::Bare => vec![build_example("bench_host")],
    }
}

impl Rig {
    pub fn new() -> Self {
        let bed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap().with_cli(Cli::Codex).unwrap();
        let words = script([Step::say("lorem ipsum dolor ").repeated(200, Duration::ZERO)]);
        let flags = ["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages", &words];
        let captured = bed.tmp().join("captured.jsonl");
        fs::write(&captured, run(bed.command("claude").args(flags))).unwrap();
        let own = std::env::current_exe().unwrap();
        let fake = bed.add_script("fake-claude", &format!(r#"exec {own:?} {} {captured:?} "$@""#, crate::fake::ROLE));
        // Its first run makes its databases.
        run(bed.command("codex").args(["exec", "--skip-git-repo-check", PROMPT]));
        Self { fake: fake.unwrap(), bed, programs: Default::default() }
    }

    pub fn cli(&self, cli: Cli) -> PathBuf {
        self.bed.bin().join(cli.name())
    }

    pub fn fake_driver(&self) -> Driver {
        self.bed.driver(Claude::at(&self.fake)).unwrap()
    }

    pub fn prepare(&self, hosts: &[Host]) {
        hosts.iter().filter(|host| **host != Host::Bare).for_each(|host| _ = self.program(*host));
    }

    fn program(&self, host: Host) -> &[PathBuf] {
        self.programs[host as usize].get_or_init(|| build(host))
    }

    pub fn host(&self, host: Host, mode: &str, cli: &Path, prompt: &str, count: usize) -> Peer {
        let (program, script) = self.program(host).split_first().unwrap();
        Peer::start(self.bed.command(program).args(script).arg(mode).arg(cli).args([prompt, &count.to_string()]))
    }

    /// `agent-proxy` on the fake, once it is ready.
    pub fn proxy(&self, flags: &[&str]) -> Peer {
        let mut command = self.bed.command(PROXY);
        let mut proxy = Peer::start(
            command.args(["--agent", "claude-headless"]).args(flags).env("AGENTPROXY_CLAUDE_BIN", &self.fake),
        );
        proxy.until(r#""type":"ready""#);
        proxy
    }
}

/// Dropping it closes its stdin and waits for its exit.
pub struct Peer {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
    pub lines_read: usize,
}

impl Peer {
    pub fn start(command: &mut Command) -> Self {
        Self::reading(command, Stdio::piped())
    }

    pub fn reading(command: &mut Command, stdin: Stdio) -> Self {
        let mut child = command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { stdout: BufReader::with_capacity(1 << 16, child.stdout.take().unwrap()), child, lines_read: 0 }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, lines: impl std::fmt::Display) {
        self.child.stdin.as_ref().unwrap().write_all(format!("{lines}\n").as_bytes()).unwrap();
    }

    /// Reads through the next line that has this text, decoding nothing.
    pub fn skip_to(&mut self, mark: &str) -> Vec<u8> {
        let (mut line, finder) = (Vec::new(), memchr::memmem::Finder::new(mark));
        while finder.find(&line).is_none() {
            line.clear();
            assert!(self.stdout.read_until(b'\n', &mut line).unwrap() > 0, "no line with {mark}");
            self.lines_read += 1;
        }
        line
    }

    pub fn until(&mut self, mark: &str) -> Value {
        serde_json::from_slice(&self.skip_to(mark)).unwrap()
    }

    /// A host's one line.
    pub fn report(&mut self) -> Value {
        let report = self.until("{");
        assert!(report["error"].is_null(), "{report}");
        report
    }

    /// A turn of `agent-proxy`.
    pub fn turn(&mut self, text: &str) {
        self.send(serde_json::json!({"type": "submit", "text": text}));
        assert_eq!(self.until(r#""type":"turn_end""#)["outcome"], "success");
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        _ = std::io::copy(&mut self.stdout, &mut std::io::sink());
        _ = self.child.wait();
    }
}
