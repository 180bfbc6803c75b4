//! The bubblewrap example's launcher, around the real CLIs.

#[path = "../../../examples/confined/bubblewrap.rs"]
mod bubblewrap;
mod links;
mod private_folders;

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;
use turnwise::{
    Claude, Codex, Driver, Event, EventKind, ForSession, Isolated, Outcome, PolicyDecision, Request, Session,
    ToolAction,
    testkit::{Cli, Step, Testbed, script},
};

use crate::{echo::parrot, finished, pool::pool};

/// Makes a test of each of these functions for each CLI.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn claude() {
                $test(Service::new(Cli::Claude)).await;
            }

            #[tokio::test]
            async fn codex() {
                $test(Service::new(Cli::Codex)).await;
            }
        }
    )+};
}

on_both!(
    a_tenant_reads_nothing_of_anothers,
    the_hosts_tools_and_policy_work_inside,
    orphans_are_counted_and_stopped_gracefully
);

struct Service {
    bed: Testbed,
    cli: Cli,
}

impl Service {
    fn new(cli: Cli) -> Self {
        Self { bed: Testbed::new().unwrap().with_cli(cli).unwrap(), cli }
    }

    fn folder(&self, tenant: &str, name: &str) -> PathBuf {
        let folder = self.bed.project().join(tenant).join(name);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    fn unconfined(&self, tenant: &str) -> Driver {
        let driver = match self.cli {
            Cli::Claude => self.bed.driver(Claude::on_path()),
            _ => self.bed.driver(Codex::on_path()),
        };
        driver.unwrap().isolated(Isolated::api_key("scripted-key").home(self.folder(tenant, "home"))).unwrap()
    }

    fn confined(&self, tenant: &str) -> Driver {
        self.unconfined(tenant).launcher(bubblewrap::confine)
    }

    fn session(&self, driver: Driver, tenant: &str) -> Request<ForSession> {
        driver.session().cwd(self.folder(tenant, "work")).bypass_permissions()
    }

    fn shell(&self, command: &str) -> Step {
        match self.cli {
            Cli::Claude => Step::tool("Bash", json!({"command": command})),
            _ => Step::tool("exec_command", json!({"cmd": command})),
        }
    }

    async fn run(&self, session: &Session, command: &str) {
        let end = session.submit(script([self.shell(command)])).await.unwrap().await.unwrap();
        assert_eq!(end.outcome, Outcome::Success, "{end:?}");
    }

    /// What a command prints in a new session.
    async fn output(&self, request: Request<ForSession>, command: &str) -> String {
        let (session, events) = request.open().await.unwrap();
        self.run(&session, command).await;
        session.finish().await.unwrap();
        outputs(&finished(Vec::new(), events).await)
    }
}

fn outputs(events: &[Event]) -> String {
    let output = |event: &Event| match &event.kind {
        EventKind::ToolResult(result) => Some(result.output().to_owned()),
        _ => None,
    };
    events.iter().filter_map(output).collect()
}

/// The ids, as the test sees them, of the processes that work in this folder.
fn processes_in(folder: &Path) -> Vec<u32> {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let inside = processes.filter(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == folder));
    inside.filter_map(|process| process.file_name().to_str()?.parse().ok()).collect()
}

async fn a_tenant_reads_nothing_of_anothers(service: Service) {
    let work = service.folder("bob", "work");
    let home = service.folder("bob", "home");
    let in_tmp = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    fs::write(work.join("note"), "bobs-work\n").unwrap();
    fs::write(home.join("note"), "bobs-home\n").unwrap();
    fs::write(&in_tmp, "hosts-tmp\n").unwrap();
    fs::write(service.folder("ann", "work").join("note"), "anns-work\n").unwrap();

    let (bob, _events) = service.session(service.confined("bob"), "bob").open().await.unwrap();
    let left_by_bob = format!("{}-bob", in_tmp.path().display());
    service.run(&bob, &format!("echo bobs-tmp | tee {left_by_bob} $TMPDIR/note > copy")).await;
    assert_eq!(fs::read_to_string(work.join("copy")).unwrap(), "bobs-tmp\n");

    let through_proc: Vec<_> = processes_in(&work).iter().map(|pid| format!("/proc/{pid}/cwd/copy")).collect();
    let read_all = format!(
        "cat note {}/note {}/note {} {left_by_bob} $TMPDIR/note {} 2>/dev/null; true",
        work.display(),
        home.display(),
        in_tmp.path().display(),
        through_proc.join(" ")
    );
    let confined = service.output(service.session(service.confined("ann"), "ann"), &read_all).await;
    assert_eq!(confined.trim(), "anns-work");

    // The same command finds them all without the launcher. It reads what Bob wrote through `/proc`.
    let unconfined = service.output(service.session(service.unconfined("ann"), "ann"), &read_all).await;
    for text in ["bobs-work", "bobs-home", "hosts-tmp", "bobs-tmp"] {
        assert!(unconfined.contains(text), "{unconfined}");
    }
    bob.finish().await.unwrap();
}

async fn orphans_are_counted_and_stopped_gracefully(service: Service) {
    let work = service.folder("ann", "work");
    fs::write(work.join("daemon"), "sleep 600 & trap 'echo asked > stopped; exit' TERM; echo > up; wait").unwrap();
    let (session, events) = service.session(service.confined("ann"), "ann").open().await.unwrap();
    // Its parent waits until it is up, since an orphan is named by the program that it runs when it is found.
    service.run(&session, "mkfifo up; (setsid sh daemon </dev/null >/dev/null 2>&1 & cat up)").await;

    let orphans = session.status().await.unwrap().orphans.unwrap();
    assert!(orphans.iter().any(|orphan| orphan.command.as_deref() == Some("sh daemon")), "{orphans:?}");
    session.close().await.unwrap();
    finished(Vec::new(), events).await;
    assert_eq!(fs::read_to_string(work.join("stopped")).unwrap(), "asked\n");
    assert_eq!(processes_in(&work), [0; 0]);
}

async fn the_hosts_tools_and_policy_work_inside(service: Service) {
    let request = service.session(service.confined("ann"), "ann");
    let request = request.tool("order", "Finds the order.", |(): ()| async { "It has shipped.".to_owned() });
    let request = request.policy(|call| async move {
        match call.action {
            ToolAction::Run { command } if command.contains("forbidden") => PolicyDecision::deny("Not that one."),
            _ => PolicyDecision::Allow,
        }
    });
    let (session, events) = request.open().await.unwrap();
    let order = Step::tool(if service.cli == Cli::Claude { "mcp__host__order" } else { "order" }, json!({}));
    let steps = [order, service.shell("touch forbidden"), service.shell("touch allowed")];
    assert_eq!(session.submit(script(steps)).await.unwrap().await.unwrap().outcome, Outcome::Success);
    session.finish().await.unwrap();

    let outputs = outputs(&finished(Vec::new(), events).await);
    assert!(outputs.contains("It has shipped.") && outputs.contains("Not that one."), "{outputs}");
    let work = service.folder("ann", "work");
    assert!(work.join("allowed").exists() && !work.join("forbidden").exists());
}

#[tokio::test]
async fn a_stop_reaches_the_agent_as_sigterm() {
    let bed = Testbed::new().unwrap();
    bed.add_script("parrot", "sleep 600 & trap 'echo asked > stopped; exit' TERM; read -r prompt; echo END; wait")
        .unwrap();
    let request = parrot(&bed).launcher(bubblewrap::confine).session();
    let request = request.timeouts(|timeouts| timeouts.grace = std::time::Duration::from_secs(60));
    let (session, _events) = request.open().await.unwrap();
    session.submit("hello").await.unwrap().await.unwrap();
    session.close().await.unwrap();
    assert_eq!(fs::read_to_string(bed.project().join("stopped")).unwrap(), "asked\n");
}

#[tokio::test]
async fn a_confined_session_joins_no_shared_server() {
    let service = Service::new(Cli::Codex);
    let pool = pool(|options| options.share_servers = true);
    let driver = service.unconfined("ann");
    let _guest = pool.open(service.session(driver.clone(), "ann")).await.unwrap();
    let confined = pool.open(service.session(driver.launcher(bubblewrap::confine), "ann")).await.unwrap();
    service.run(&confined, "cat /proc/1/comm > first").await;
    assert_eq!(fs::read_to_string(service.folder("ann", "work").join("first")).unwrap(), "turnwise-keeper\n");
}

#[tokio::test]
async fn the_terminal_interface_reaches_its_hooks_and_its_editor() {
    let bed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
    let driver = bed.driver(Claude::on_path().tui()).unwrap().launcher(bubblewrap::confine);
    assert_eq!(driver.run("Reply with exactly: PONG").await.unwrap().text, "PONG");
}

#[tokio::test]
async fn a_tasks_output_is_read_as_the_agent_sees_it() {
    let service = Service::new(Cli::Claude);
    let bobs_note = service.folder("bob", "work").join("note");
    fs::write(&bobs_note, "bobs-work").unwrap();
    let (session, mut events) = service.session(service.confined("ann"), "ann").open().await.unwrap();
    let mut output_of = async |command: String| {
        let task = Step::tool("Bash", json!({"command": format!("cat go; {command}"), "run_in_background": true}));
        let steps = [service.shell("rm -f go; mkfifo go"), task, service.shell("true > go")];
        session.submit(script(steps)).await.unwrap();
        let mut output = None;
        loop {
            let event = events.next().await.unwrap();
            if let EventKind::TaskEnd(end) = event.kind {
                output = end.output;
            }
            if event.turn.is_some() && event.outstanding.is_idle() {
                return output.unwrap_or_default();
            }
        }
    };
    assert!(output_of("echo in-its-own-tmp".to_owned()).await.contains("in-its-own-tmp"));
    let linked = output_of(format!("ln -sf {} $(readlink /proc/$$/fd/1)", bobs_note.display())).await;
    assert!(!linked.contains("bobs-work"), "{linked}");
}

#[tokio::test]
async fn a_link_in_place_of_the_profiles_lock_makes_no_file_elsewhere() {
    let service = Service::new(Cli::Claude);
    let elsewhere = service.folder("bob", "work").join("made");
    std::os::unix::fs::symlink(&elsewhere, service.folder("ann", "home/.claude").join("turnwise.lock")).unwrap();
    let fault = service.session(service.confined("ann"), "ann").open().await.unwrap_err();
    assert!(fault.message.contains("turnwise.lock is no regular file"), "{fault}");
    assert!(!elsewhere.exists());
}

#[tokio::test]
async fn a_tenant_inside_a_shared_repository_is_refused() {
    let service = Service::new(Cli::Claude);
    fs::create_dir(service.bed.project().join(".git")).unwrap();
    service.session(service.confined("ann"), "ann").open().await.unwrap().0.close().await.unwrap();
    fs::write(service.bed.project().join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();
    let fault = service.session(service.confined("ann"), "ann").open().await.unwrap_err();
    assert!(fault.message.contains("inside the repository"), "{fault}");
}

#[tokio::test]
async fn codexs_own_sandbox_works_inside() {
    let service = Service::new(Cli::Codex);
    let work = service.folder("ann", "work");
    let request = service.confined("ann").session().cwd(&work);
    let output = service.output(request, "touch made 2>/dev/null || echo unwritable").await;
    assert_eq!(output.trim(), "unwritable");
    assert!(!work.join("made").exists());
}

#[tokio::test]
async fn codexs_history_is_read_inside() {
    let service = Service::new(Cli::Codex);
    service.output(service.session(service.confined("ann"), "ann"), "true").await;
    let conversations = service.confined("ann").conversations(service.folder("ann", "work")).await.unwrap();
    assert_eq!(conversations.len(), 1);
}
