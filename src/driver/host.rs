//! The part of a request that puts the host's own code in the agent's way: tools, a policy and hooks.

use std::{future::ready, sync::Arc};

use futures::FutureExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Request, schema};
use crate::{
    host::boxed,
    messages::{FinishedCall, Handler, PendingCall, PolicyDecision, Stopping, ToolOutput, ToolSpec},
};

impl<Kind> Request<Kind> {
    /// Gives the model a tool of the host's. It needs no approval, and its calls may run at the same time.
    ///
    /// Arguments that do not fit `Args` go back to the model, and never reach the closure. A tool without any takes `()`.
    /// The closure returns anything that becomes a [`ToolOutput`], such as a `String`, a JSON value, an image, or a `Result` of one.
    /// It runs on the library's own tokio threads. A cancel drops its future, and a panic or a timeout is the tool's error.
    ///
    /// ```no_run
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Lookup {
    ///     id: u32,
    /// }
    ///
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let run = driver.run("Where is order 7?");
    /// run.tool("order", "Finds an order.", |args: Lookup| async move { format!("Order {} has shipped.", args.id) }).await?;
    /// # Ok(()) }
    /// ```
    pub fn tool<Args, Answer>(
        mut self,
        name: impl Into<String>,
        description: impl Into<String>,
        closure: impl Fn(Args) -> Answer + Send + Sync + 'static,
    ) -> Self
    where
        Args: JsonSchema + DeserializeOwned + 'static,
        Answer: Future<Output: Into<ToolOutput>> + Send + 'static,
    {
        let schema::Arguments { schema, read } = schema::arguments::<Args>();
        let tool = ToolSpec { handler: Handler::Closure, ..ToolSpec::new(name, description, schema) };
        let typed = move |input| match read(&input) {
            Ok(args) => closure(args).map(|answer| -> ToolOutput { answer.into() }).boxed(),
            Err(misfit) => {
                ready(ToolOutput::error(format!("The tool was not called, since its input is wrong: {misfit}.")))
                    .boxed()
            }
        };
        self.parts.closures.tools.insert(tool.name.clone(), Arc::new(typed));
        self.client_tool(tool)
    }

    /// Gives the model a tool whose calls are `tool_call` events, for [`Session::reply`](super::Session::reply).
    pub fn client_tool(mut self, tool: ToolSpec) -> Self {
        self.parts.options.host.tools.push(tool);
        self
    }

    /// Has every tool call judged before it runs, those of subagents and those that need no approval too.
    ///
    /// It fails closed: if the closure panics or outlasts [`Timeouts::policy`](crate::Timeouts::policy), the tool does
    /// not run. An agent that cannot be shown to obey it does not start.
    ///
    /// ```no_run
    /// use turnwise::{PolicyDecision, ToolAction};
    ///
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let run = driver.run("Explain this repository.").policy(|call| async move {
    ///     match call.action {
    ///         ToolAction::Write { .. } => PolicyDecision::deny("Change nothing."),
    ///         _ => PolicyDecision::Defer,
    ///     }
    /// });
    /// run.await?;
    /// # Ok(()) }
    /// ```
    pub fn policy<Answer>(mut self, closure: impl Fn(PendingCall) -> Answer + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = PolicyDecision> + Send + 'static,
    {
        self.set_policy(Handler::Closure);
        self.parts.closures.policy = Some(boxed(closure));
        self
    }

    /// Makes every tool call an approval for the client. It is the policy that always asks, and it takes input.
    pub fn ask_all(mut self) -> Self {
        self.set_policy(Handler::Client);
        self.take_input()
    }

    fn set_policy(&mut self, handler: Handler) {
        if self.parts.options.host.policy.replace(handler).is_some() {
            self.refusal = Some("a request has one policy, so call `policy` or `ask_all` only once");
        }
    }

    /// Calls the closure after each tool has run. The text that it returns reaches the model with the tool's result.
    pub fn after_tool<Answer>(mut self, closure: impl Fn(FinishedCall) -> Answer + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = Option<String>> + Send + 'static,
    {
        if self.parts.options.host.after_tool.replace(Handler::Closure).is_some() {
            self.refusal = Some("a request has one hook after a tool, so call `after_tool` only once");
        }
        self.parts.closures.after_tool = Some(boxed(closure));
        self
    }

    /// Calls the closure when the agent wants to end a turn. The text that it returns makes the agent go on.
    ///
    /// One turn is made to go on at most `max_continuations` times. If the closure still objects then, or if it panics or
    /// outlasts [`Timeouts::hook`](crate::Timeouts::hook), the turn fails as `halted`.
    ///
    /// ```no_run
    /// # async fn example(driver: turnwise::Driver) -> Result<(), Box<dyn std::error::Error>> {
    /// let run = driver.run("Write the report.").at_stop(3, |_| async {
    ///     (!std::path::Path::new("report.md").exists()).then(|| "report.md is still missing.".to_owned())
    /// });
    /// run.await?;
    /// # Ok(()) }
    /// ```
    pub fn at_stop<Answer>(
        mut self,
        max_continuations: u32,
        closure: impl Fn(Stopping) -> Answer + Send + Sync + 'static,
    ) -> Self
    where
        Answer: Future<Output = Option<String>> + Send + 'static,
    {
        if self.parts.options.host.at_stop.replace(Handler::Closure).is_some() {
            self.refusal = Some("a request has one hook at the stop, so call `at_stop` only once");
        }
        self.parts.options.host.max_continuations = max_continuations;
        self.parts.closures.at_stop = Some(boxed(closure));
        self
    }
}
