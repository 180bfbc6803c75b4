//! One prompt of a session, awaited to its verdict as a run is.

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::oneshot;

use super::{RunError, Session, Turn, Verdict, VerdictFold, schema};
use crate::messages::{Event, EventKind, Fault, Prompt, TurnEnd, TurnId, TurnKind, TurnRef};

/// A prompt for a session, whose structured answer is a `T`. Await it for its verdict.
///
/// Once it has been polled, dropping it cancels nothing.
#[derive(Debug)]
#[must_use = "nothing is submitted until it is awaited"]
pub struct Asking<T = Value> {
    session: Session,
    prompt: Prompt,
    read: fn(&Value) -> serde_json::Result<T>,
}

impl Session {
    /// Queues a prompt, and waits as a run does: for its turn, the subagents that it launches and the turns that they wake.
    /// Other background work is left running.
    ///
    /// ```no_run
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Triage {
    ///     is_urgent: bool,
    /// }
    ///
    /// # async fn example(session: turnwise::Session) -> Result<(), turnwise::RunError> {
    /// let triage: turnwise::Verdict<Triage> = session.ask("Triage this.").typed().await?;
    /// # Ok(()) }
    /// ```
    pub fn ask(&self, prompt: impl Into<Prompt>) -> Asking {
        Asking { session: self.clone(), prompt: prompt.into(), read: |answer| Ok(answer.clone()) }
    }
}

impl<T> Asking<T> {
    /// A JSON Schema that this answer alone must fit.
    pub fn schema(self, schema: Value) -> Self {
        Self { prompt: self.prompt.schema(schema), ..self }
    }

    /// Asks for the answer as a `U`, in [`Verdict::structured`].
    pub fn typed<U: JsonSchema + DeserializeOwned>(self) -> Asking<U> {
        Asking { session: self.session, prompt: self.prompt.schema(schema::of::<U>()), read: schema::read }
    }

    /// Queues the prompt without waiting for its verdict, so that its turn can be steered or cancelled.
    ///
    /// ```no_run
    /// # async fn example(session: turnwise::Session) -> Result<(), turnwise::RunError> {
    /// let asked = session.ask("Fix the tests.").submit().await?;
    /// session.steer(asked.id(), "Leave the docs alone.").await?;
    /// println!("{}", asked.await?.text);
    /// # Ok(()) }
    /// ```
    pub fn submit(self) -> impl Future<Output = Result<PendingVerdict<T>, Fault>> + Send {
        let Self { session, prompt, read } = self;
        let (watcher, decided) = VerdictFold::watcher();
        let accepted = session.submit_watched(prompt, Some(watcher));
        async move { Ok(PendingVerdict { turn: accepted.await?, decided, read }) }
    }
}

/// A prompt that has been asked and accepted. Await it for its verdict; dropping it cancels nothing.
#[derive(Debug)]
pub struct PendingVerdict<T = Value> {
    turn: Turn,
    decided: oneshot::Receiver<VerdictFold>,
    read: fn(&Value) -> serde_json::Result<T>,
}

impl<T> PendingVerdict<T> {
    /// The id of the prompt's turn.
    pub fn id(&self) -> TurnId {
        self.turn.id()
    }

    async fn verdict(self) -> Result<Verdict<T>, RunError> {
        let Self { turn, decided, read } = self;
        let session = turn.session.clone();
        let waiver = session.credits().waive();
        let fold = match decided.await {
            Ok(fold) => fold,
            // The prompt's key named a turn that had ended, or the session never began.
            Err(_) => fold_of_ending(turn.id(), turn.await?),
        };
        drop(waiver);
        fold.of_conversation(session.conversation_id()).finish().map(|verdict| verdict.read(read))
    }
}

fn fold_of_ending(id: TurnId, end: TurnEnd) -> VerdictFold {
    let mut fold = VerdictFold::of_turn(id);
    fold.note(&Event::new(Some(TurnRef { id, kind: TurnKind::User }), EventKind::TurnEnd(Box::new(end))));
    fold
}

impl<T: Send + 'static> IntoFuture for Asking<T> {
    type Output = Result<Verdict<T>, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.submit().await?.await })
    }
}

impl<T: Send + 'static> IntoFuture for PendingVerdict<T> {
    type Output = Result<Verdict<T>, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.verdict())
    }
}
