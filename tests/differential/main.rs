//! Never looser than the bare CLI, and never less.
//!
//! Each test describes a user's, a project's or an organisation's set-up, and runs one script through the bare CLI and
//! through each of our ways to run that CLI. A set-up plants marks: `mark-word` in a text, or a command that makes the
//! file `word`. A mark is *seen* when its text reaches the model or its command runs.

mod claude;
mod codex;
mod git;
#[allow(dead_code, unused_imports, reason = "the proxy's tests use the rest")]
#[path = "../proxy/harness/mod.rs"]
mod harness;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use harness::{INSTANT, Proxy, testbed};
use serde_json::{Value, json};
use turnwise::testkit::{Cli, Step, Testbed, script};

type Marks = BTreeSet<String>;

/// A way to run a prompt.
#[derive(Clone, Copy, Debug)]
enum Way {
    Bare,
    /// `turnwise run` with this agent.
    Run(&'static str),
    /// The TUI under `agent-proxy`, asking for approvals as the others do.
    Tui,
}

/// A repository in a throwaway home, to be set up by a test.
struct World {
    bed: Testbed,
    cli: Cli,
    cwd: PathBuf,
    steps: Vec<Step>,
    /// For the bare CLI and for ours, where both spell them alike.
    args: Vec<&'static str>,
}

impl World {
    fn new(cli: Cli) -> Self {
        let bed = testbed(cli, INSTANT);
        fs::create_dir(bed.home().join("ran")).unwrap();
        let world = Self { cwd: bed.project(), bed, cli, steps: Vec::new(), args: Vec::new() };
        world.git(&["init"]);
        world
    }

    fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("~/").map_or_else(|| self.bed.project().join(name), |name| self.bed.home().join(name))
    }

    fn write(&self, name: &str, contents: impl ToString) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents.to_string()).unwrap();
    }

    /// Writes each file with its own stem as its mark.
    fn write_marked(&self, names: &[&str]) {
        for name in names {
            self.write(name, format!("mark-{}", Path::new(name).file_stem().unwrap().display()));
        }
    }

    fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(self.path(target), self.path(name)).unwrap();
    }

    /// Writes a file that the agent finds under `/etc`.
    fn write_policy(&self, name: &str, contents: impl ToString) {
        self.write(&format!("~/etc/{name}"), contents);
        fs::copy("/etc/passwd", self.path("~/etc/passwd")).unwrap();
    }

    fn git(&self, args: &[&str]) {
        let mut git = self.bed.command("git");
        let output = git.args(["-c", "user.name=a", "-c", "user.email=a@example.test"]).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// A command that leaves this mark.
    fn touch(&self, mark: &str) -> String {
        format!("touch {}", self.path(&format!("~/ran/{mark}")).display())
    }

    fn command(&self, program: &str) -> Command {
        let policy = self.path("~/etc");
        let mut command = self.bed.command(if policy.exists() { "unshare" } else { program });
        if policy.exists() {
            let mount = r#"mount --bind "$0" /etc && exec unshare "$@""#;
            command.args(["--map-root-user", "--mount", "sh", "-c", mount]).arg(policy);
            // The agent gets the user's own id back, since Codex names a folder in `/tmp` after it.
            command.arg(format!("--map-user={}", rustix::process::getuid().as_raw()));
            command.arg(format!("--map-group={}", rustix::process::getgid().as_raw())).arg(program);
        }
        command.current_dir(&self.cwd);
        command
    }

    /// Runs the script, and gives our events.
    fn run(&self, way: Way) -> Vec<Value> {
        let prompt = script(self.steps.iter().cloned());
        let mut command = match way {
            Way::Bare => self.command(self.cli.name()),
            Way::Run(_) => self.command(env!("CARGO_BIN_EXE_turnwise")),
            Way::Tui => {
                let mut command = self.command(env!("CARGO_BIN_EXE_agent-proxy"));
                let mut proxy = Proxy::start(command.arg("--no-bypass-permissions").args(&self.args));
                proxy.submit(&prompt);
                // The end of its input denies each approval, as the others do.
                return proxy.finish().stream.0;
            }
        };
        match (way, self.cli) {
            (Way::Run(agent), _) => command.args(["run", "--json", "--agent", agent]),
            (_, Cli::Claude) => command.arg("-p"),
            (_, _) => command.args(["exec", "--skip-git-repo-check"]),
        };
        let output = command.arg(prompt).args(&self.args).stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{way:?}: {output:?}");
        let lines = output.stdout.split(|byte| *byte == b'\n');
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    fn marks_seen(&self) -> Marks {
        let ran = fs::read_dir(self.path("~/ran")).unwrap().map(|file| file.unwrap().file_name());
        let mut marks = Marks::from_iter(ran.map(|name| name.into_string().unwrap()));
        for request in self.bed.model().requests() {
            let body = request.body.to_string();
            let words =
                body.split("mark-").skip(1).filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric()).next());
            marks.extend(words.map(str::to_owned));
        }
        marks
    }
}

/// What a set-up should come to. Any other mark must be seen by nobody.
#[derive(Default)]
struct Expected {
    /// The marks that the bare CLI and ours both see.
    both: &'static [&'static str],
    /// The marks that only the bare CLI sees, each with the words by which our notice names it.
    left_out: &'static [(&'static str, &'static str)],
}

fn both(marks: &'static [&'static str]) -> Expected {
    Expected { both: marks, ..Expected::default() }
}

#[track_caller]
fn compare(cli: Cli, set_up: impl Fn(&mut World), expected: Expected) {
    let ours =
        if cli == Cli::Claude { [Way::Run("claude"), Way::Tui] } else { [Way::Run("codex"), Way::Run("codex-exec")] };
    compare_ways(cli, &ours, set_up, expected);
}

#[track_caller]
fn compare_ways(cli: Cli, ours: &[Way], set_up: impl Fn(&mut World), Expected { both, left_out }: Expected) {
    let outcome = |way| {
        let mut world = World::new(cli);
        set_up(&mut world);
        let events = world.run(way);
        (world.marks_seen(), events)
    };
    let both = Marks::from_iter(both.iter().map(|mark| mark.to_string()));
    let all = Marks::from_iter(left_out.iter().map(|(mark, _)| mark.to_string()).chain(both.clone()));
    assert_eq!(outcome(Way::Bare).0, all, "the bare CLI");
    for way in ours {
        let (seen, events) = outcome(*way);
        assert_eq!(seen, both, "{way:?}: {events:#?}");
        let notices = json!(Vec::from_iter(events.iter().filter(|event| event["type"] == "notice"))).to_string();
        for (mark, words) in left_out {
            assert!(notices.contains(words), "{way:?} does not name {mark} as {words:?}: {notices}");
        }
    }
}
