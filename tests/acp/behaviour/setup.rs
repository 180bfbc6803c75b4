//! One agent in a testbed, with a copy of all that it is sent.

use std::{env, fs, path::PathBuf, sync::Arc, time::Duration};

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::unix::pipe,
};
use turnwise::{
    Driver,
    testkit::{AcpSchema, Request, Step, Testbed},
};

use super::agent::Agent;
use crate::support::processes;

pub struct Setup {
    pub agent: &'static Agent,
    pub bed: Testbed,
    pub driver: Driver,
    /// The agent's program, behind the `tee` that copies its input.
    pub program: PathBuf,
}

impl Setup {
    pub fn new(agent: &'static Agent) -> Self {
        // Kimi edits differently in a repository, and any Codex on this machine can make `/tmp` look like one.
        let bed = Testbed::new_in("/var/tmp").unwrap().with_cli(agent.cli).unwrap();
        let delay = env::var("MODEL_DELAY_MS").map_or(0, |delay| delay.parse().unwrap());
        bed.model().set_delay(Duration::from_millis(delay));

        let copies = bed.tmp().join("sent");
        fs::create_dir(&copies).unwrap();
        // Unlike a pipeline, this leaves the agent as the process that the session started.
        let tapped = format!(r#"exec {} "$@" < <(exec tee "{}/$$" 2>/dev/null)"#, agent.cli.name(), copies.display());
        let program = bed.add_script("tapped", &format!(r#"exec bash -c '{tapped}' bash "$@""#)).unwrap();
        let driver = bed.driver((agent.provider)().at(&program)).unwrap();
        Self { agent, bed, driver, program }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.bed.project().join(name)
    }

    pub fn run(&self, command: &str) -> Step {
        (self.agent.run)(command)
    }

    pub fn write(&self, name: &str, content: &str) -> Step {
        (self.agent.write)(&self.file(name), content)
    }

    /// The newest request that is not a side request, such as one for a title.
    pub fn last_request(&self) -> Arc<Request> {
        self.bed.model().requests().into_iter().rfind(|request| !request.tools().is_empty()).unwrap()
    }

    /// A script is in the history too, so only a text that is in no script proves anything.
    #[track_caller]
    pub fn assert_model_saw(&self, text: &str) {
        let request = self.last_request();
        assert!(request.body.to_string().contains(text), "the model's last request lacks {text:?}");
    }

    /// Waits until the model is asked to reply to a prompt that holds this text.
    pub async fn reached_model(&self, text: &str) {
        let holds_it = |request: &Request| request.last_user_texts().concat().contains(text);
        self.bed.model().request(|request| !request.tools().is_empty() && holds_it(request)).await;
    }

    /// No process is left, no other host was tried, and all that the agent was sent fits the protocol's schema.
    pub fn assert_clean_end(&self) {
        assert_eq!(processes(&self.bed, ""), [0; 0]);
        assert_eq!(self.bed.model().refused_hosts(), [""; 0]);

        let schema = AcpSchema::load().unwrap();
        let messages = self.sent();
        assert!(messages.iter().any(|message| message["method"] == "session/prompt"), "{messages:?}");
        for message in messages {
            match message["method"].as_str() {
                Some("session/fork") => AcpSchema::load_unstable().unwrap().check_call(&message).unwrap(),
                // This method is Qwen's own, so the schema lacks it.
                Some("qwen/status/session/tasks") => assert!(message["params"]["sessionId"].is_string()),
                Some(_) => schema.check_call(&message).unwrap(),
                // This is the only request of an agent's that gets a result.
                None => schema.check_reply("session/request_permission", &message).unwrap(),
            }
        }
    }

    fn sent(&self) -> Vec<Value> {
        let mut messages = Vec::new();
        for copy in fs::read_dir(self.bed.tmp().join("sent")).unwrap() {
            let text = fs::read_to_string(copy.unwrap().path()).unwrap();
            // `tee` is killed with its agent, perhaps in the middle of a line.
            let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            messages.extend(whole_lines.map(|line| serde_json::from_str::<Value>(line).unwrap()));
        }
        messages
    }
}

/// A command that tells its process id, and then runs until it is killed.
pub struct EndlessCommand(BufReader<pipe::Receiver>);

impl EndlessCommand {
    pub const NAME: &str = "endless";

    pub fn add_to(bed: &Testbed) -> Self {
        let fifo = bed.tmp().join("endless.fifo");
        mkfifoat(CWD, &fifo, Mode::RUSR | Mode::WUSR).unwrap();
        bed.add_script(Self::NAME, &format!("echo $$ >'{}'; exec sleep 600", fifo.display())).unwrap();
        Self(BufReader::new(pipe::OpenOptions::new().read_write(true).open_receiver(fifo).unwrap()))
    }

    /// Waits until it runs, and gives its process id.
    pub async fn started(&mut self) -> u32 {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        line.trim().parse().unwrap()
    }
}
