//! Ours beside the peers and the bare CLIs.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use futures::executor::block_on;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use turnwise::{
    Claude, Pool, PoolOptions, Shutdown,
    testkit::{Cli, Step, Testbed, script},
};

use crate::{
    Scenario, bare,
    figures::{Figures, compare, median, ms_since, timed},
    hosts::{
        Host::{self, Bare, Ours, TypeScript, Wrapper},
        PROMPT, PROXY, Peer, Rig, run,
    },
    procfs,
};

pub const SCENARIOS: &[Scenario] = &[
    ("deltas", deltas),
    ("big-line", big_line),
    ("cold", cold),
    ("spare", spare),
    ("parked", parked),
    ("turns", turns),
    ("host-calls", host_calls),
    ("sessions", sessions),
    ("stop", stop),
    ("tui", tui),
];
const LIBRARIES: [Host; 3] = [Ours, TypeScript, Wrapper];
const DELTAS: usize = 200_000;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn beside(rig: &Rig, rounds: usize, hosts: &[Host], measure: impl FnMut(Host) -> Figures) {
    rig.prepare(hosts);
    compare(rounds, hosts, measure);
}

fn deltas(rig: &Rig) {
    let prompt = format!("REPLAY {DELTAS}");
    let library = |host| {
        let mut peer = rig.host(host, "run", &rig.fake, &prompt, 1);
        let report = peer.report();
        vec![
            ("thousand a second", DELTAS as f64 / number(&report["result_ms"])),
            ("CPU ms", number(&report["cpu_ms"])),
            ("peak MB", procfs::peak_mb(peer.pid())),
            ("lost", (DELTAS as f64 - number(&report["events"])).max(0.0)),
        ]
    };
    beside(rig, 7, &LIBRARIES, library);
    compare(7, &["agent-proxy", "library"], |way| {
        if way == "library" {
            return library(Ours)[..1].to_vec();
        }
        let start = Instant::now();
        let mut proxy = rig.proxy(&["--deltas"]);
        proxy.turn(&prompt);
        assert!(proxy.lines_read > DELTAS);
        vec![("thousand a second", DELTAS as f64 / ms_since(start))]
    });
}

fn big_line(rig: &Rig) {
    beside(rig, 7, &LIBRARIES, |host| {
        let mut peer = rig.host(host, "run", &rig.fake, "BIGLINE 20000000", 1);
        vec![("CPU ms", number(&peer.report()["cpu_ms"])), ("peak MB", procfs::peak_mb(peer.pid()))]
    });
}

fn cold(rig: &Rig) {
    let claude = ["-p", PROMPT, "--verbose", "--output-format", "stream-json", "--allowedTools", "Bash"];
    let codex = ["exec", "--json", "--skip-git-repo-check", PROMPT];
    let vendors = [
        (Cli::Claude, "Claude, whole process ms", &claude[..], &[Ours, Bare, Wrapper, TypeScript][..]),
        (Cli::Codex, "Codex, whole process ms", &codex, &[Ours, Bare]),
    ];
    for (cli, name, flags, hosts) in vendors {
        beside(rig, 21, hosts, |host| match host {
            Bare => vec![(name, timed(|| _ = run(rig.bed.command(cli.name()).args(flags))))],
            _ => vec![(name, timed(|| _ = rig.host(host, "once", &rig.cli(cli), PROMPT, 1).report()))],
        });
    }
    beside(rig, 21, &[Ours, Bare], |host| {
        let ms = timed(|| match host {
            Bare => bare::Session::open(&rig.bed, Cli::Codex, &[]).turn(PROMPT),
            _ => _ = rig.host(host, "once", &rig.cli(Cli::Codex), PROMPT, 1).report(),
        });
        vec![("the same on app-server", ms)]
    });
}

fn spare(rig: &Rig) {
    let (driver, pool) = (rig.bed.driver(Claude::on_path()).unwrap(), Pool::new(PoolOptions::default()).unwrap());
    let request = driver.session().cwd(rig.bed.project()).allow("Bash");
    rig.prepare(&LIBRARIES);
    let has_exited = "run, with exit";
    compare(9, &["spare", has_exited, "our cold run", "TypeScript"], |way| {
        let cold = |host| number(&rig.host(host, "once", &rig.cli(Cli::Claude), PROMPT, 1).report()["result_ms"]);
        let ms = match way {
            "our cold run" => cold(Ours),
            "TypeScript" => cold(TypeScript),
            _ => block_on(async {
                pool.keep_warm(request.clone(), 1).await.unwrap();
                sleep(Duration::from_secs(1));
                let start = Instant::now();
                if way == has_exited {
                    let run = driver.run(PROMPT).cwd(rig.bed.project()).allow("Bash");
                    assert!(pool.run(run).await.unwrap().is_success());
                } else {
                    let session = pool.open(request.clone()).await.unwrap();
                    assert_eq!(session.submit(PROMPT).await.unwrap().await.unwrap().failure, None);
                    session.shutdown(Shutdown::Finish);
                }
                let ms = ms_since(start);
                pool.keep_warm(request.clone(), 0).await.unwrap();
                sleep(Duration::from_millis(500));
                ms
            }),
        };
        vec![("call to result ms", ms)]
    });
}

fn parked(rig: &Rig) {
    let pool = Pool::new(PoolOptions { park_after: Duration::from_millis(1), ..PoolOptions::default() }).unwrap();
    let request = rig.bed.driver(Claude::on_path()).unwrap().session().cwd(rig.bed.project()).allow("Bash");
    let session = block_on(pool.open(request)).unwrap();
    let prompt_parked = || assert_eq!(block_on(async { session.submit(PROMPT).await?.await }).unwrap().failure, None);
    prompt_parked();
    let id = uuid::Uuid::new_v4().to_string();
    bare::Session::open(&rig.bed, Cli::Claude, &["--session-id", &id]).turn(PROMPT);
    compare(21, &["parked", "bare resume"], |way| {
        while block_on(pool.stats()).parked == 0 {
            sleep(Duration::from_millis(5));
        }
        let start = Instant::now();
        let mut resumed = (way != "parked").then(|| bare::Session::open(&rig.bed, Cli::Claude, &["--resume", &id]));
        match &mut resumed {
            Some(bare) => bare.turn(PROMPT),
            None => prompt_parked(),
        }
        vec![("prompt to result ms", ms_since(start))]
    });
    block_on(pool.shutdown(Duration::from_secs(60)));
}

fn turns(rig: &Rig) {
    const COUNT: usize = 21;
    for (cli, name, hosts) in [
        (Cli::Claude, "Claude, ms a turn", &[Ours, Bare, Wrapper, TypeScript][..]),
        (Cli::Codex, "Codex, ms a turn", &[Ours, Bare]),
    ] {
        beside(rig, 7, hosts, |host| {
            let times = if host == Bare {
                let mut session = bare::Session::open(&rig.bed, cli, &[]);
                sleep(Duration::from_secs(1));
                Vec::from_iter((0..COUNT).map(|_| timed(|| session.turn(PROMPT))))
            } else {
                let report = rig.host(host, "turns", &rig.cli(cli), PROMPT, COUNT).report();
                report["turn_ms"].as_array().unwrap().iter().map(number).collect()
            };
            vec![(name, median(times.into_iter().skip(1)))]
        });
    }
    beside(rig, 3, &LIBRARIES, |host| {
        let report = rig.host(host, "turns", &rig.cli(Cli::Claude), PROMPT, COUNT).report();
        vec![("Claude, host CPU µs a turn", number(&report["cpu_ms"]) * 1e3 / COUNT as f64)]
    });
    beside(rig, 3, &LIBRARIES, |host| {
        vec![(
            "fake, host CPU µs a turn",
            number(&rig.host(host, "turns", &rig.fake, PROMPT, 500).report()["cpu_ms"]) * 2.0,
        )]
    });
}

/// Each figure is for a whole step of the real Claude's: the model's reply, the call to the host, and the result.
fn host_calls(rig: &Rig) {
    const TURNS: usize = 5;
    const CALLS_IN_A_TURN: usize = 20;
    let file = rig.bed.project().join("note");
    std::fs::write(&file, "herons").unwrap();
    let echo = Step::tool("mcp__host__echo", json!({"text": "herons"}));
    let read = Step::tool("Read", json!({"file_path": file}));
    for (mode, step, cpu_name, time_name) in [
        ("tools", echo, "tool call, host CPU µs", "tool call, ms"),
        ("policy", read.clone(), "decision, host CPU µs", "decision, ms"),
        ("trusted-policy", read, "if trusted, host CPU µs", "if trusted, ms"),
    ] {
        let prompt = script(vec![step; CALLS_IN_A_TURN]);
        beside(rig, 7, &[Ours, TypeScript], |host| {
            let report = rig.host(host, mode, &rig.cli(Cli::Claude), &prompt, TURNS).report();
            assert_eq!(report["calls"], TURNS * CALLS_IN_A_TURN, "{host:?}");
            let turn_ms = median(report["turn_ms"].as_array().unwrap().iter().map(number));
            vec![
                (cpu_name, number(&report["cpu_ms"]) * 1e3 / number(&report["calls"])),
                (time_name, turn_ms / CALLS_IN_A_TURN as f64),
            ]
        });
    }
}

fn sessions(rig: &Rig) {
    beside(rig, 3, &LIBRARIES, |host| {
        let mut peer = rig.host(host, "sessions", &rig.fake, PROMPT, 50);
        peer.report();
        let pss = procfs::with_keepers(peer.pid()).into_iter().map(procfs::pss_mb).sum();
        vec![("50 open, host RSS MB", procfs::rss_mb(peer.pid())), ("with keepers, PSS MB", pss)]
    });
}

/// Signals a host while its tool sleeps. What outlives the watch is reported as its whole length, and is then killed.
fn stop(rig: &Rig) {
    const WATCH: Duration = Duration::from_secs(4);
    let mark = rig.bed.project().join("mark");
    let prompt = script(["sh -c 'sleep 1'", "touch mark"].map(|line| Step::tool("Bash", json!({"command": line}))));
    let signal = |pid: u32, signal| _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
    for (name, how) in [("cancel, ms until gone", Signal::USR2), ("SIGKILL, ms until gone", Signal::KILL)] {
        beside(rig, 3, &LIBRARIES, |host| {
            _ = std::fs::remove_file(&mark);
            let peer = rig.host(host, "cancel", &rig.cli(Cli::Claude), &prompt, 1);
            let mut tree = Vec::new();
            while !tree.iter().any(|pid| procfs::name(*pid) == "sleep") {
                sleep(Duration::from_millis(10));
                tree = procfs::descendants(peer.pid());
            }
            let start = Instant::now();
            signal(peer.pid(), how);
            while !tree.is_empty() && start.elapsed() < WATCH {
                sleep(Duration::from_millis(2));
                tree.retain(|pid| procfs::is_alive(*pid));
            }
            let figures = vec![(name, ms_since(start)), ("ran the next tool", f64::from(mark.exists()))];
            tree.into_iter().chain([peer.pid()]).for_each(|pid| signal(pid, Signal::KILL));
            figures
        });
    }
}

fn tui(rig: &Rig) {
    tui_turns(&rig.bed, "back to back, ms a turn");

    let bed = rig.bed.sibling().unwrap().with_cli(Cli::Claude).unwrap();
    let hook = json!([{"hooks": [{"type": "command", "command": "cat >/dev/null"}]}]);
    let events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Notification", "Stop"];
    let hooks = Value::from_iter(events.map(|event| (event, hook.clone())));
    let settings =
        json!({"hooks": hooks, "permissions": {"deny": ["Read(.env)", "Bash(curl *)"], "allow": ["Bash(ls *)"]}});
    std::fs::create_dir_all(bed.home().join(".claude")).unwrap();
    std::fs::write(bed.home().join(".claude/settings.json"), settings.to_string()).unwrap();
    tui_turns(&bed, "with the user's hooks");
}

fn tui_turns(bed: &Testbed, name: &'static str) {
    let later_turns =
        |turn: &mut dyn FnMut()| median((0..13).map(|_| timed(&mut *turn)).collect::<Vec<_>>().split_off(1));
    compare(5, &["agent-proxy", "floor"], |way| {
        let ms = if way == "floor" {
            let mut tui = bare::Tui::open(bed);
            later_turns(&mut || tui.turn(PROMPT))
        } else {
            let mut proxy = Peer::start(&mut bed.command(PROXY));
            later_turns(&mut || proxy.turn(PROMPT))
        };
        vec![(name, ms)]
    });
}
