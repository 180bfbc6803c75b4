//! Describes a session or a run. Nothing is checked or started until it is opened or awaited.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Driver, Events, Hosting, RunError, RunStream, Session, Verdict, schema};
use crate::{
    dialects::{self, History, McpServer, Options, Sandbox, Subagent, Trust},
    host::Closures,
    messages::{ErrorCode, Fault, Image, Prompt, Timeouts},
};

const DEFAULT_RUN_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// A session or a run that has not started yet. What its provider cannot honour is refused before anything is spawned.
#[derive(Clone, Debug)]
#[must_use = "nothing starts until it is opened or awaited"]
pub struct Request<Kind> {
    pub(super) parts: Parts,
    /// Why the request will be refused: a call has replaced what an earlier one had set.
    pub(super) refusal: Option<&'static str>,
    kind: Kind,
}

/// What a session is opened with.
#[derive(Clone, Debug)]
pub(crate) struct Parts {
    pub(crate) driver: Driver,
    pub(crate) options: Options,
    pub(crate) closures: Closures,
}

/// The kind of a [`Request`] for a session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ForSession;

/// The kind of a [`Request`] for a run, whose structured answer is a `T`.
#[derive(Clone, Debug)]
pub struct ForRun<T = Value> {
    pub(crate) prompt: Prompt,
    pub(super) read: fn(&Value) -> serde_json::Result<T>,
}

impl Driver {
    /// Begins to describe a session.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let (session, _) = driver.session().cwd("repo").open().await?;
    /// let end = session.submit("Run the tests.").await?.await?;
    /// println!("{:?}", end.outcome);
    /// session.finish().await?;
    /// # Ok(()) }
    /// ```
    pub fn session(&self) -> Request<ForSession> {
        self.request(ForSession)
    }

    /// Begins to describe a run: one prompt, to its verdict. Await it, or [`stream`](Request::stream) it.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let verdict = driver.run("What does this repo do?").cwd("repo").await?;
    /// println!("{}", verdict.text);
    /// # Ok(()) }
    /// ```
    pub fn run(&self, prompt: impl Into<Prompt>) -> Request<ForRun> {
        let kind = ForRun { prompt: prompt.into(), read: |answer| Ok(answer.clone()) };
        self.request(kind)
    }

    fn request<Kind>(&self, kind: Kind) -> Request<Kind> {
        let parts = Parts { driver: self.clone(), options: Options::default(), closures: Closures::default() };
        Request { parts, refusal: None, kind }
    }

    /// Streams a run with the default options.
    pub async fn stream(&self, prompt: impl Into<Prompt>) -> Result<RunStream, RunError> {
        self.run(prompt).stream().await
    }
}

impl Request<ForSession> {
    /// Limits each turn, not counting waits for a person. It is then interrupted, and the session goes on.
    pub fn timeout(self, limit: Duration) -> Self {
        self.timeouts(|timeouts| timeouts.turn = Some(limit))
    }

    /// Gives the refusal that opening it would give now. Nothing is spawned, so the agent's own objections come later.
    pub async fn check(&self) -> Result<(), Fault> {
        let (parts, ForSession) = self.clone().into_parts()?;
        parts.plan_session(None, Hosting::Own).await.map(drop)
    }

    /// Starts the agent and waits until it can take a prompt. The stream begins with `ready`.
    pub async fn open(self) -> Result<(Session, Events), Fault> {
        let (session, events) = self.start().await?;
        session.ready().await?;
        Ok((session, events))
    }

    /// Starts the agent without waiting for it. Commands are taken at once, and their events follow `ready`.
    /// If the agent never becomes ready, the stream is one `error`.
    pub async fn start(self) -> Result<(Session, Events), Fault> {
        let (parts, ForSession) = self.into_parts()?;
        parts.start(None).await
    }
}

impl<T> Request<ForRun<T>> {
    /// Limits the whole run, not counting waits for a person. The default is 60 minutes.
    pub fn timeout(self, limit: Duration) -> Self {
        self.timeouts(|timeouts| timeouts.session = Some(limit))
    }

    /// Shows an image with the prompt.
    pub fn image(mut self, image: Image) -> Self {
        self.kind.prompt.images.push(image);
        self
    }

    /// Asks for the answer as a `U`, in [`Verdict::structured`].
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let verdict = driver.run("List the crates that this repo uses.").typed::<Vec<String>>().await?;
    /// println!("{:?}", verdict.structured);
    /// # Ok(()) }
    /// ```
    pub fn typed<U: JsonSchema + DeserializeOwned>(self) -> Request<ForRun<U>> {
        let Self { parts, refusal, kind } = self.schema(schema::of::<U>());
        Request { parts, refusal, kind: ForRun { prompt: kind.prompt, read: schema::read } }
    }

    /// Gives the refusal that streaming it would give now. Nothing is spawned, so the agent's own objections come later.
    ///
    /// ```no_run
    /// # async fn example(claude: turnwise::Driver, codex: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let fallback = codex.run("Say hello.").effort("low");
    /// fallback.check().await?;
    /// if claude.run("Say hello.").await?.is_blocked() {
    ///     fallback.await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn check(&self) -> Result<(), RunError> {
        let kind = ForRun { prompt: self.kind.prompt.clone(), read: self.kind.read };
        let (parts, run) = Request { parts: self.parts.clone(), refusal: self.refusal, kind }.into_run()?;
        parts.plan_session(Some(run.prompt), Hosting::Own).await?;
        Ok(())
    }

    /// Starts the run. The stream ends with the verdict that awaiting it would return.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// use turnwise::Progress;
    ///
    /// let mut run = driver.run("Fix the build.").stream().await?;
    /// while let Some(progress) = run.next().await {
    ///     match progress {
    ///         Progress::Event(event) => println!("{:?}", event.kind),
    ///         Progress::Done(result) => println!("{}", result?.text),
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn stream(self) -> Result<RunStream<T>, RunError> {
        let (parts, run) = self.into_run()?;
        let handles = parts.start(Some(run.prompt.clone())).await?;
        Ok(RunStream::new(handles, run))
    }

    /// Turns requests off for a run that is only awaited, since nobody would see one to answer it.
    pub(crate) fn without_input(mut self) -> Self {
        self.parts.options.takes_input = false;
        if self.parts.options.host.needs_client() {
            self.refusal = Some("nobody can reply to a client's tool or hook in a run that is only awaited; stream it");
        }
        self
    }

    /// Checks the prompt, and gives the parts of the session that the run needs.
    pub(crate) fn into_run(self) -> Result<(Parts, ForRun<T>), Fault> {
        let (mut parts, mut kind) = self.into_parts()?;
        // A run's turns all answer its one prompt, so they all have its schema.
        if let Some(schema) = kind.prompt.schema.take()
            && parts.options.schema.replace(*schema).is_some()
        {
            return Err(Fault::new(ErrorCode::BadOptions, "both the run and its prompt have a schema"));
        }
        dialects::prepare(parts.driver.provider(), kind.prompt.clone())?;
        parts.options.timeouts.session.get_or_insert(DEFAULT_RUN_TIMEOUT);
        Ok((parts, kind))
    }
}

impl<T: Send + 'static> IntoFuture for Request<ForRun<T>> {
    type Output = Result<Verdict<T>, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.without_input().stream().await?.verdict().await })
    }
}

impl<Kind> Request<Kind> {
    pub(crate) fn into_parts(self) -> Result<(Parts, Kind), Fault> {
        match self.refusal {
            Some(message) => Err(Fault::new(ErrorCode::BadOptions, message)),
            None => Ok((self.parts, self.kind)),
        }
    }

    /// Sets every option at once, for later calls to change. The request is refused if an option had been set before.
    pub fn options(mut self, options: Options) -> Self {
        if self.parts.options != Options::default() {
            self.refusal = Some("`options` would erase what earlier calls have set; call it first, and only once");
        }
        self.parts.options = options;
        self
    }

    /// The working directory. The default is the host's.
    pub fn cwd(mut self, directory: impl Into<PathBuf>) -> Self {
        self.parts.options.cwd = Some(directory.into());
        self
    }

    /// The model, or the alias of a family. The default is the agent's.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.parts.options.model = Some(model.into());
        self
    }

    /// Another directory that the agent may work in.
    pub fn add_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.parts.options.extra_dirs.push(directory.into());
        self
    }

    /// How hard the model thinks, in the vendor's words, such as `low` or `high`.
    pub fn effort(mut self, effort: impl Into<String>) -> Self {
        self.parts.options.effort = Some(effort.into());
        self
    }

    /// Replaces the agent's own system prompt.
    pub fn system_prompt(mut self, text: impl Into<String>) -> Self {
        self.parts.options.system_prompt = Some(text.into());
        self
    }

    /// Adds an MCP server.
    pub fn mcp_server(mut self, name: impl Into<String>, server: McpServer) -> Self {
        self.parts.options.mcp_servers.insert(name.into(), server);
        self
    }

    /// Defines a subagent.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let reviewer = turnwise::Subagent::new("Reviews a diff.", "Report bugs only.");
    /// driver.run("Have the last commit reviewed.").subagent("reviewer", reviewer).await?;
    /// # Ok(()) }
    /// ```
    pub fn subagent(mut self, name: impl Into<String>, subagent: Subagent) -> Self {
        self.parts.options.subagents.insert(name.into(), subagent);
        self
    }

    /// Lets the tools that match this rule run without asking, such as `Edit` or `Bash(git log *)`.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.parts.options.allowed_tools.push(rule.into());
        self
    }

    /// Never lets the tools that match this rule run, whatever else allows them.
    pub fn deny(mut self, rule: impl Into<String>) -> Self {
        self.parts.options.denied_tools.push(rule.into());
        self
    }

    /// The most model turns for one prompt.
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.parts.options.max_turns = Some(turns);
        self
    }

    /// The most that the session may cost, by the agent's own estimate, which is checked after each reply.
    pub fn max_budget_usd(mut self, dollars: f64) -> Self {
        self.parts.options.max_budget_usd = Some(dollars);
        self
    }

    /// A JSON Schema that the answer must fit. It describes an object, and a `$ref` may only point within it.
    pub fn schema(mut self, schema: Value) -> Self {
        self.parts.options.schema = Some(schema.into());
        self
    }

    /// Gives `/command` and `@file` in a prompt their meaning. By default a prompt is literal, except in the TUI.
    pub fn interpret_prompts(mut self) -> Self {
        self.parts.options.interpret_prompts = true;
        self
    }

    /// Continues this conversation. Its history is not replayed as events.
    pub fn resume(mut self, session_id: impl Into<String>) -> Self {
        self.parts.options.history = History::Resume(session_id.into());
        self
    }

    /// Continues the working directory's newest conversation, or starts one if it has none.
    pub fn resume_latest(mut self) -> Self {
        self.parts.options.history = History::Latest;
        self
    }

    /// Copies the resumed conversation under a new id, and leaves the original as it is.
    pub fn fork(mut self) -> Self {
        self.parts.options.fork = true;
        self
    }

    /// Chooses the id of a new or forked conversation.
    pub fn session_id(mut self, id: impl Into<String>) -> Self {
        self.parts.options.session_id = Some(id.into());
        self
    }

    /// Adds to the agent's own system prompt.
    pub fn append_system_prompt(mut self, text: impl Into<String>) -> Self {
        self.parts.options.append_system_prompt = Some(text.into());
        self
    }

    /// Lets every tool run without asking. The agent can then do whatever this user can.
    pub fn bypass_permissions(mut self) -> Self {
        self.parts.options.bypass_permissions = true;
        self
    }

    /// Claude's permission mode: `manual` (the default), `acceptEdits`, `auto`, `dontAsk` or `plan`.
    pub fn permission_mode(mut self, mode: impl Into<String>) -> Self {
        self.parts.options.permission_mode = Some(mode.into());
        self
    }

    /// Codex's sandbox. The default is read-only.
    pub fn sandbox(mut self, sandbox: Sandbox) -> Self {
        self.parts.options.sandbox = Some(sandbox);
        self
    }

    /// Whether the folder's own settings, hooks and MCP servers run. By default they do not.
    pub fn trust(mut self, trust: Trust) -> Self {
        self.parts.options.trust = trust;
        self
    }

    /// Puts the agent's questions and approvals in the stream, for [`Session::answer`]. Without this there is
    /// nobody to ask, so each is denied at once, and the turn's end lists the tools that were.
    pub fn take_input(mut self) -> Self {
        self.parts.options.takes_input = true;
        self
    }

    /// Also streams text and reasoning in pieces. The whole blocks still follow.
    pub fn deltas(mut self) -> Self {
        self.parts.options.deltas = true;
        self
    }

    /// Also streams a [`Catalog`](crate::messages::Catalog) of the slash commands, the models and the modes.
    pub fn catalog(mut self) -> Self {
        self.parts.options.catalog = true;
        self
    }

    /// Leaves orphans alive at an orderly close, reported as abandoned. They are still killed if the host dies.
    pub fn keep_orphans(mut self) -> Self {
        self.parts.options.keep_orphans = true;
        self
    }

    /// Adds settings in the agent's own vocabulary, over those that it has saved. A name that is given again is replaced.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let settings = [("language", serde_json::json!("french"))];
    /// driver.run("Say hello.").settings(settings).await?;
    /// # Ok(()) }
    /// ```
    pub fn settings<N: Into<String>>(mut self, settings: impl IntoIterator<Item = (N, Value)>) -> Self {
        self.parts.options.settings.extend(settings.into_iter().map(|(name, value)| (name.into(), value)));
        self
    }

    /// Runs turns without the lock that a shared login needs. Two agents that refresh the login at once can break it.
    pub fn ignore_concurrency_limit(mut self) -> Self {
        self.parts.options.ignore_concurrency_limit = true;
        self
    }

    /// Adds arguments to the agent's own command line, unchecked.
    pub fn args<A: Into<OsString>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.parts.options.extra_args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Changes the safety nets.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let patience = std::time::Duration::from_secs(300);
    /// driver.run("Say hello.").timeouts(|timeouts| timeouts.startup = patience).await?;
    /// # Ok(()) }
    /// ```
    pub fn timeouts(mut self, change: impl FnOnce(&mut Timeouts)) -> Self {
        change(&mut self.parts.options.timeouts);
        self
    }
}
