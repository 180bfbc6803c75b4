//! What a worker needs in order to go on with a session: its state, its queued prompts, its request and its conversation.

use std::{
    collections::{BTreeMap, HashMap},
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    sync::atomic::Ordering,
    time::{Instant, SystemTime},
};

use serde_json::Value;

use super::Worker;
use crate::{
    dialects,
    driver::{ForSession, Parts},
    host,
    messages::{
        Command, Configuration, Envelope, ErrorCode, Event, EventKind, Fault, Feature, Prompt, SteerId, TurnId,
        TurnState,
    },
    store::{
        SessionInfo,
        database::{Database, Result},
        tables::{
            commands,
            events::{self, Class, Cursor, StoredEvent},
            sessions::SessionRow,
        },
    },
    tracker::{Config, Snapshot, Succession, Tracker},
};

/// Folds the stored events, and fetches the prompts that no agent can have been given.
pub(super) async fn succession(database: &Database, row: &SessionRow) -> Result<Succession> {
    let mut snapshot = Snapshot::default();
    let mut origins = Origins::default();
    let mut cursor = Cursor { session: row.info.id, next_seq: 1, least: Class::State, deltas_from: 0 };
    while cursor.next_seq <= row.info.last_seq {
        let page = events::read(database, cursor).await?;
        for stored in &page.events {
            snapshot.note(&stored.event);
            origins.note(stored);
        }
        cursor = page.rest;
    }
    snapshot.skip_to(row.info.last_seq);

    let mut prompts = BTreeMap::new();
    for open in snapshot.state().turns {
        let may_have_started = open.state == TurnState::Running || open.turn.id.0 == row.delivered_turn;
        let Some(number) = origins.turns.get(&open.turn.id).filter(|_| !may_have_started) else {
            continue;
        };
        match commands::get(database, row.info.id, *number).await?.command {
            Ok(Command::Submit(prompt)) => prompts.insert(open.turn.id, prompt),
            Ok(Command::Steer { text, .. }) => prompts.insert(open.turn.id, Prompt::from(text)),
            _ => None,
        };
    }
    let mut memo = row.summary.memo.clone();
    // A conversation that the session has taken up was saved before any turn of its own.
    memo.is_saved |= row.summary.session_id.as_ref().is_some_and(|id| row.summary.resumed_conversations.contains(id));
    Ok(Succession { snapshot, prompts, memo })
}

/// The number of the command that each open turn and steer came from.
#[derive(Default)]
struct Origins {
    turns: HashMap<TurnId, u64>,
    steers: HashMap<SteerId, u64>,
}

impl Origins {
    fn note(&mut self, StoredEvent { event, command }: &StoredEvent) {
        let turn = event.turn.map(|turn| turn.id);
        match &event.kind {
            EventKind::Ack(ack) if ack.steer.is_some() => self.steers.extend(ack.steer.zip(*command)),
            EventKind::Ack(ack) if ack.prompt.is_some() => self.turns.extend(turn.zip(*command)),
            EventKind::Steered(steered) => self.turns.extend(steered.as_turn.zip(self.steers.remove(&steered.steer))),
            EventKind::TurnEnd(_) => _ = turn.and_then(|turn| self.turns.remove(&turn)),
            _ => {}
        }
    }
}

/// Asks the session's profile for its request.
pub(super) async fn request(worker: &Worker, info: &SessionInfo) -> std::result::Result<Parts, Fault> {
    let named = info.profile.as_ref().and_then(|name| worker.profiles.get(name));
    let profile = worker.only.as_ref().map(|(_, profile)| profile).or(named).cloned();
    let profile = profile.ok_or_else(|| Fault::new(ErrorCode::Internal, "the worker has no such profile"))?;
    let folder = worker.working_folder(info).filter(|_| !info.is_deleted);
    if let Some(folder) = &folder {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| {
            Fault::new(ErrorCode::BadOptions, format!("cannot make {}: {error}", folder.display())).with_source(error)
        })?;
    }
    let info = info.clone();
    let request = host::run(async move { profile(info).await }).await;
    let (mut parts, ForSession) =
        request.ok_or_else(|| Fault::new(ErrorCode::Internal, "the profile panicked"))??.into_parts()?;
    parts.options.cwd = folder.or(parts.options.cwd);
    dialects::require(parts.driver.provider(), Feature::Store)?;
    if let Some(name) = worker.store.database.password_variable() {
        parts.driver.withhold_own_variable(name);
    }
    Ok(parts)
}

/// Fits what was stored to this worker's request, which may be stricter than the last one's.
pub(super) fn adapt(succession: &mut Succession, worker: &Worker, parts: &Parts) -> std::result::Result<(), Fault> {
    let provider = parts.driver.provider();
    if let Some(agent) = succession.snapshot.agent().filter(|agent| *agent != provider.name()) {
        let message = format!("this session is {agent}'s, so {} cannot go on with it", provider.name());
        return Err(Fault::new(ErrorCode::BadOptions, message));
    }
    for prompt in succession.prompts.values_mut() {
        if let Ok(prepared) = dialects::prepare(provider, prompt.clone()) {
            *prompt = prepared;
        }
    }
    let is_first_claim = !worker.has_claimed.swap(true, Ordering::Relaxed);
    if keeps_to_request(worker, parts, is_first_claim) {
        succession.memo.forget_permissions_if(|change: &Configuration| parts.is_widened_by(change).unwrap_or(true));
    }
    Ok(())
}

/// The client of a session that serves itself may widen the permissions. But those that a new process states hold.
fn keeps_to_request(worker: &Worker, parts: &Parts, is_first_claim: bool) -> bool {
    let states_permissions = parts.options.permission_mode.is_some() || parts.options.sandbox.is_some();
    worker.only.is_none() || (is_first_claim && states_permissions)
}

/// The events that end all of a session's open work and refuse the commands with these references, when no agent can
/// be had for it.
pub(super) fn refusing_events(
    succession: &Succession,
    mut reason: Fault,
    references: impl Iterator<Item = Value>,
) -> Vec<Event> {
    reason.fatal = false;
    let counts = succession.snapshot.counts();
    let config =
        Config { takes_input: counts.input.is_some(), sees_orphans: counts.orphan.is_some(), ..Config::default() };
    let ending = Fault { ends_work: true, ..reason.clone() };
    let mut tracker = Tracker::resume(config, &succession.snapshot, ending, Instant::now(), SystemTime::now());
    for reference in references {
        let refused = Envelope { command: Err(reason.clone()), reference: Some(reference) };
        _ = tracker.handle_command(refused, Instant::now());
    }
    tracker.take_events()
}
