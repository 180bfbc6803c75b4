//! The host's own code: the closures behind its tools, its policy and its hooks, and the threads that run them.

mod runner;

use std::{collections::BTreeMap, fmt, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use serde_json::Value;

pub(crate) use self::runner::Runner;
#[cfg(feature = "store")]
pub(crate) use self::runner::run;
use crate::messages::{FinishedCall, Hook, HostAnswer, HostRequest, PendingCall, PolicyDecision, Stopping, ToolOutput};

pub(crate) type Closure<Input, Output> = Arc<dyn Fn(Input) -> BoxFuture<'static, Output> + Send + Sync>;

pub(crate) fn boxed<Input, Answer: Future + Send + 'static>(
    closure: impl Fn(Input) -> Answer + Send + Sync + 'static,
) -> Closure<Input, Answer::Output> {
    Arc::new(move |input| closure(input).boxed())
}

/// The closures of one session.
#[derive(Clone, Default)]
pub(crate) struct Closures {
    pub(crate) tools: BTreeMap<String, Closure<Value, ToolOutput>>,
    pub(crate) policy: Option<Closure<PendingCall, PolicyDecision>>,
    pub(crate) after_tool: Option<Closure<FinishedCall, Option<String>>>,
    pub(crate) at_stop: Option<Closure<Stopping, Option<String>>>,
}

impl Closures {
    /// Gives nothing if there is no closure for the request.
    async fn answer(&self, request: HostRequest) -> Option<HostAnswer> {
        Some(match request {
            HostRequest::Tool { name, input, .. } => HostAnswer::Tool(self.tools.get(&name)?(input).await),
            HostRequest::Policy(call) => HostAnswer::Policy(self.policy.as_ref()?(call).await),
            HostRequest::Hook(Hook::AfterTool(call)) => HostAnswer::Hook(self.after_tool.as_ref()?(*call).await),
            HostRequest::Hook(Hook::Stop(stopping)) => HostAnswer::Hook(self.at_stop.as_ref()?(stopping).await),
        })
    }
}

impl fmt::Debug for Closures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Closures").field("tools", &self.tools.keys()).finish_non_exhaustive()
    }
}
