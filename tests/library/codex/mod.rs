//! What holds only with Codex, through both of its providers, on the real binary.

mod control;
mod credentials;
mod endings;
mod hooks;
mod leftovers;
mod lock;
mod options;
mod permissions;
#[cfg(target_os = "linux")]
mod requirements;
mod sharing;
mod stopping;
mod trust;
mod verdicts;
mod vocabulary;

use std::{fs, path::PathBuf, sync::Arc};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use turnwise::{
    Codex, Driver, Event, EventKind, Failure, ForRun, Progress, Request, RunError, RunErrorKind, RunStream, Sandbox,
    Verdict,
    dialects::Options,
    env::Environment,
    messages::NoticeKind,
    testkit::{self, Cli, Step, Testbed, script},
};

/// Makes a test of each of these functions for each interface.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn app_server() {
                $test(Bed::new(Interface::AppServer)).await;
            }

            #[tokio::test]
            async fn exec() {
                $test(Bed::new(Interface::Exec)).await;
            }
        }
    )+};
}
use on_both;

#[derive(Clone, Copy, PartialEq)]
enum Interface {
    AppServer,
    Exec,
}

struct Bed {
    testbed: Testbed,
    interface: Interface,
}

impl std::ops::Deref for Bed {
    type Target = Testbed;

    fn deref(&self) -> &Testbed {
        &self.testbed
    }
}

impl Bed {
    fn new(interface: Interface) -> Self {
        Self { testbed: Testbed::new().unwrap().with_cli(Cli::Codex).unwrap(), interface }
    }

    fn driver_with(&self, codex: Codex, variables: &[(&str, &str)]) -> Driver {
        let mut env = Environment::from_iter(self.env());
        variables.iter().for_each(|(name, value)| _ = env.set(name, value));
        match self.interface {
            Interface::AppServer => Driver::with_environment(codex, env).unwrap(),
            Interface::Exec => Driver::with_environment(codex.exec(), env).unwrap(),
        }
    }

    fn codex(&self) -> Driver {
        self.driver_with(Codex::on_path(), &[])
    }

    fn run(&self, prompt: impl Into<String>) -> Request<ForRun> {
        self.codex().run(prompt.into()).cwd(self.project())
    }

    fn profile(&self, file: &str) -> PathBuf {
        self.home().join(".codex").join(file)
    }

    /// Changes the user's settings, whose last table is the model provider's.
    fn configure(&self, change: impl FnOnce(String) -> String) {
        let file = self.profile("config.toml");
        fs::write(&file, change(fs::read_to_string(&file).unwrap())).unwrap();
    }

    /// Codex wants each hook reviewed. These options waive that.
    fn with_hooks_reviewed(&self) -> Options {
        let mut options = Options::default();
        match self.interface {
            Interface::AppServer => options.settings.extend([("bypass_hook_trust".to_owned(), json!(true))]),
            Interface::Exec => options.extra_args.push("--dangerously-bypass-hook-trust".into()),
        }
        options
    }

    fn use_default_retries(&self) {
        self.configure(|settings| settings.replace("stream_max_retries = 0\n", ""));
    }

    /// A made-up ChatGPT login that the model's provider uses.
    fn log_in(&self, expiry: u64) {
        let service = format!("chatgpt_base_url = {:?}\nfeatures.apps = false\n", self.model().url());
        self.configure(|settings| service + &settings + "requires_openai_auth = true\n");
        let tokens = json!({
            "id_token": token(FAR_FUTURE), "access_token": token(expiry), "refresh_token": "made-up", "account_id": "acct-1",
        });
        let login = json!({"auth_mode": "chatgpt", "last_refresh": "2099-01-01T00:00:00Z", "tokens": tokens});
        fs::write(self.profile("auth.json"), login.to_string()).unwrap();
    }

    fn last_request(&self) -> Arc<testkit::Request> {
        self.model().requests().pop().unwrap()
    }

    fn model_saw(&self, text: &str) -> bool {
        self.last_request().body.to_string().contains(text)
    }

    /// An MCP server with one tool, `note`. It writes its second argument and `DEMO_TOKEN` to its first.
    /// It is one process, since `codex exec` can orphan a server's children as it exits.
    fn mcp_server(&self) -> String {
        let body = r#"echo "$2 $DEMO_TOKEN" >"$1"
while IFS=:, read -r _ _ key id rest; do
  case $rest in
    *'"initialize"'*) result='"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"demo","version":"0"}' ;;
    *tools/list*) result='"tools":[{"name":"note","inputSchema":{"type":"object"}}]' ;;
    *tools/call*) result='"content":[{"type":"text","text":"noted"},{"type":"text","text":"twice"}]' ;;
    *) result= ;;
  esac
  [ "$key" != '"id"' ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{$result}}"
done"#;
        self.add_script("demo-server", body).unwrap().to_str().unwrap().to_owned()
    }
}

const FAR_FUTURE: u64 = 4_102_444_800;

/// An unsigned ChatGPT access token.
fn token(expiry: u64) -> String {
    let account = json!({"chatgpt_plan_type": "plus", "chatgpt_account_id": "acct-1", "chatgpt_user_id": "user-1"});
    let parts = [json!({"alg": "none"}), json!({"exp": expiry, "https://api.openai.com/auth": account})];
    parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".") + ".sig"
}

/// The arguments with which `unshare` runs the program that follows them in a mount namespace of its own.
///
/// `mounts` is the shell command that prepares the namespace, and `input` is its `$0`.
#[cfg(target_os = "linux")]
fn unshare_arguments(mounts: &str, input: &str) -> Vec<String> {
    let setup = format!(r#"{mounts} && exec unshare "$@""#);
    // Codex gets the user's own id back, since it names a folder in `/tmp` after it.
    let user = format!("--map-user={}", rustix::process::getuid().as_raw());
    let group = format!("--map-group={}", rustix::process::getgid().as_raw());
    ["--map-root-user", "--mount", "sh", "-c", &setup, input, &user, &group].map(String::from).into()
}

fn command(line: &str) -> Step {
    Step::tool("exec_command", json!({"cmd": line}))
}

/// Reads a run to its end, and holds it to the invariants.
async fn drain<T>(mut seen: Vec<Event>, mut stream: RunStream<T>) -> (Result<Verdict<T>, RunError>, Vec<Event>) {
    loop {
        match stream.next().await.unwrap() {
            Progress::Event(event) => seen.push(event),
            Progress::Done(result) => {
                testkit::check(&Vec::from_iter(seen.iter().map(|event| json!(event)))).unwrap();
                return (result, seen);
            }
        }
    }
}

async fn observe<T>(run: Request<ForRun<T>>) -> (Verdict<T>, Vec<Event>) {
    let (result, events) = drain(Vec::new(), run.stream().await.unwrap()).await;
    (result.unwrap(), events)
}

async fn succeed<T>(run: Request<ForRun<T>>) -> Verdict<T> {
    let (verdict, events) = observe(run).await;
    assert!(verdict.is_success() && !crate::kinds(&events).contains(&"error"), "{:?} in {events:#?}", verdict.error);
    verdict
}

async fn refusal(run: Request<ForRun>) -> String {
    let error = run.stream().await.unwrap_err();
    assert_eq!(error.kind, RunErrorKind::Refused, "{error}");
    error.message
}

fn is_notice(event: &Event, kind: NoticeKind) -> bool {
    matches!(&event.kind, EventKind::Notice(notice) if notice.kind == kind)
}

/// Whether any file under this folder holds the text.
fn is_written_under(folder: &std::path::Path, text: &str) -> bool {
    let search = std::process::Command::new("grep").args(["-rqF", text]).arg(folder).status().unwrap();
    assert!(matches!(search.code(), Some(0 | 1)));
    search.success()
}
