//! One app-server for many sessions: requests are renumbered, and the rest is routed by thread.

use std::collections::{HashMap, HashSet, VecDeque};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    AppServer, QUESTION_SETTINGS, SUBCOMMAND,
    incoming::{Address, Method, Named, RpcMessage, SubagentReport},
    opening::Opening,
};
use crate::{
    dialects::{
        GuestId, Options, Plan, Route, Sharer, Site, Switchboard,
        codex::{
            Codex,
            launch::{self, config_override},
            profile::Profile,
            project::Project,
        },
        pending_requests::PendingRequests,
    },
    messages::Fault,
};

/// These requests concern the whole connection, so only the first guest's go through.
const SHARED_METHODS: [&str; 2] = ["initialize", "account/login/start"];
/// A guest cannot leave while one of these is open, since it would start something.
const STARTING_METHODS: [&str; 4] = ["thread/start", "thread/resume", "thread/fork", "turn/start"];
const MOST_STRAYS: usize = 4096;

impl Sharer for Codex {
    fn plan_guest(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        let mut launch = launch::begin(SUBCOMMAND, self, options, &site)?;
        let project = Project::open(options, &site, &Profile::locate(self, &site)?, &mut launch)?;
        // A thread's commands and MCP servers end when it is unloaded, which would otherwise take a minute.
        launch.args(config_override("thread_unload_delay_secs", &json!(0))).args(&options.extra_args);
        let mut options = options.clone();
        if options.takes_input {
            options.settings.extend(QUESTION_SETTINGS.map(|name| (name.to_owned(), json!(true))));
        }
        let mut opening = Opening::new(self, &options, project, &site)?;
        opening.is_guest = true;
        launch.calls_back = opening.calls_back();
        Ok(Plan { launch, dialect: AppServer::new(&options, opening) })
    }

    fn switchboard(&self) -> Box<dyn Switchboard> {
        Box::<ThreadRouter>::default()
    }
}

#[derive(Default)]
struct ThreadRouter {
    pending: PendingRequests<RoutedRequest>,
    shared_requests: HashMap<String, SharedRequest>,
    is_initialized: bool,
    /// The guest that each thread belongs to. Subagents' threads are included.
    owners: HashMap<String, GuestId>,
    guests: HashMap<GuestId, GuestThreads>,
    /// Lines of threads that have no owner yet: a thread can speak before the news of its opening.
    strays: VecDeque<(String, Vec<u8>)>,
}

/// The threads of one session on the server, and whether the session can leave yet.
#[derive(Default)]
struct GuestThreads {
    threads: HashSet<String>,
    /// The turn that a subagent would name as its root.
    root_turn: Option<String>,
    open_starters: usize,
    is_leaving: bool,
}

/// What a request to the server is for.
enum RoutedRequest {
    Guest { guest: GuestId, id: Value, is_starter: bool },
    SharedRequest(String),
    Interrupt,
    Unsubscribe(String),
}

/// A request that the server gets once, however many guests make it.
enum SharedRequest {
    Asked(Vec<(GuestId, Value)>),
    Answered(Value),
}

/// What a message of the server's says of threads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ThreadMentions {
    thread_id: Option<String>,
    thread: Option<Named>,
    turn: Option<TurnLineage>,
    item: SubagentReport,
    status: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TurnLineage {
    root_turn_id: Option<String>,
}

impl ThreadMentions {
    /// Its thread is read even if the rest has a shape that we do not know.
    fn of(message: &RpcMessage<'_>) -> Self {
        let thread_id = || message.body().ok().map(|address: Address<'_>| address.thread_id.to_owned());
        message.body().unwrap_or_else(|_| Self { thread_id: thread_id(), ..Self::default() })
    }
}

/// The message under another id. Its other members are copied unread.
fn renumbered(line: &[u8], id: &Value) -> Vec<u8> {
    let renumber = || {
        let id = serde_json::value::to_raw_value(id)?;
        let mut members: HashMap<&str, &RawValue> = serde_json::from_slice(line)?;
        members.insert("id", &id);
        serde_json::to_vec(&members)
    };
    renumber().unwrap_or_default()
}

impl Switchboard for ThreadRouter {
    fn guest_said(&mut self, guest: GuestId, line: &[u8], routes: &mut Vec<Route>) {
        let state = self.guests.entry(guest).or_default();
        let Ok(RpcMessage { id, method, .. }) = serde_json::from_slice(line) else {
            return;
        };
        let awaited = match (method, id) {
            (Some("initialized"), None) if std::mem::replace(&mut self.is_initialized, true) => return,
            (None, _) | (_, None) => return routes.push(Route::ToServer(line.to_vec())),
            (Some(_), Some(_)) if state.is_leaving => return,
            (Some(method), Some(id)) if SHARED_METHODS.contains(&method) => {
                match self.shared_requests.get_mut(method) {
                    Some(SharedRequest::Asked(askers)) => return askers.push((guest, id)),
                    Some(SharedRequest::Answered(response)) => {
                        response["id"] = id;
                        return routes.push(Route::ToGuest(guest, response.to_string().into()));
                    }
                    None => {
                        self.shared_requests.insert(method.to_owned(), SharedRequest::Asked(vec![(guest, id)]));
                        RoutedRequest::SharedRequest(method.to_owned())
                    }
                }
            }
            (Some(method), Some(id)) => {
                let is_starter = STARTING_METHODS.contains(&method);
                state.open_starters += usize::from(is_starter);
                RoutedRequest::Guest { guest, id, is_starter }
            }
        };
        routes.push(Route::ToServer(renumbered(line, &json!(self.pending.add(awaited)))));
    }

    fn server_said(&mut self, line: &[u8], routes: &mut Vec<Route>) {
        let Ok(message) = serde_json::from_slice::<RpcMessage<'_>>(line) else {
            return self.tell_a_sole_guest(line, routes);
        };
        let mentions = ThreadMentions::of(&message);
        match (message.method, &mentions.thread_id, &message.id) {
            (None, _, Some(id)) => self.response(id, mentions, line, routes),
            (Some(method), Some(thread), _) => self.route_to_owner(method, &thread.clone(), mentions, line, routes),
            // This request names no thread. Any one guest will refuse it.
            (Some(_), None, Some(_)) => {
                routes.extend(self.guests.keys().next().map(|guest| Route::ToGuest(*guest, line.to_vec())));
            }
            (Some(method), None, None) if matches!(method.parse(), Ok(Method::RateLimits)) => {
                self.tell_all(line, routes)
            }
            (_, _, None) => self.tell_a_sole_guest(line, routes),
        }
    }

    fn leave(&mut self, guest: GuestId, routes: &mut Vec<Route>) {
        self.guests.entry(guest).or_default().is_leaving = true;
        self.close_if_leaving(guest, routes);
    }
}

impl ThreadRouter {
    fn tell_all(&self, line: &[u8], routes: &mut Vec<Route>) {
        routes.extend(self.guests.keys().map(|guest| Route::ToGuest(*guest, line.to_vec())));
    }

    /// A line that names no thread may still be about one session, as a warning about its folder's settings is.
    fn tell_a_sole_guest(&self, line: &[u8], routes: &mut Vec<Route>) {
        if self.guests.len() == 1 {
            self.tell_all(line, routes);
        }
    }

    fn response(&mut self, id: &Value, mentions: ThreadMentions, line: &[u8], routes: &mut Vec<Route>) {
        match id.as_u64().and_then(|id| self.pending.take(id)) {
            Some(RoutedRequest::Guest { guest, id, is_starter }) => {
                let thread = mentions.thread.filter(|_| is_starter).map(|thread| thread.id);
                // Two guests on one thread would steer each other's turns.
                if thread.as_ref().is_some_and(|thread| self.owners.contains_key(thread)) {
                    let refusal = json!({ "id": id, "error": { "message": "another session has it open" } });
                    routes.push(Route::ToGuest(guest, refusal.to_string().into()));
                } else {
                    routes.push(Route::ToGuest(guest, renumbered(line, &id)));
                    if let Some(thread) = thread {
                        self.claim(thread, guest, routes);
                    }
                }
                if let Some(state) = self.guests.get_mut(&guest).filter(|_| is_starter) {
                    state.open_starters -= 1;
                    self.close_if_leaving(guest, routes);
                }
            }
            Some(RoutedRequest::SharedRequest(method)) => {
                let response = serde_json::from_slice(line).ok().filter(Value::is_object).unwrap_or_default();
                if let Some(SharedRequest::Asked(askers)) =
                    self.shared_requests.insert(method, SharedRequest::Answered(response))
                {
                    routes.extend(askers.iter().map(|(guest, id)| Route::ToGuest(*guest, renumbered(line, id))));
                }
            }
            Some(RoutedRequest::Unsubscribe(thread)) if mentions.status == "notLoaded" => self.closed(&thread, routes),
            Some(RoutedRequest::Interrupt | RoutedRequest::Unsubscribe(_)) | None => {}
        }
    }

    fn route_to_owner(
        &mut self,
        method: &str,
        thread: &str,
        mentions: ThreadMentions,
        line: &[u8],
        routes: &mut Vec<Route>,
    ) {
        let root_turn = mentions.turn.and_then(|turn| turn.root_turn_id);
        if root_turn.is_some() && !self.owners.contains_key(thread) {
            let parent = self.guests.iter().find(|(_, state)| state.root_turn == root_turn).map(|(guest, _)| *guest);
            if let Some(guest) = parent {
                self.adopt(thread.to_owned(), guest, routes);
            }
        }
        let Some(&guest) = self.owners.get(thread) else {
            self.strays.truncate(MOST_STRAYS - 1);
            return self.strays.push_front((thread.to_owned(), line.to_vec()));
        };
        routes.push(Route::ToGuest(guest, line.to_vec()));
        if let Some(state) = self.guests.get_mut(&guest).filter(|_| root_turn.is_some()) {
            state.root_turn = root_turn;
        }
        for subagent in mentions.item.launched_threads() {
            self.adopt(subagent, guest, routes);
        }
        if matches!(method.parse(), Ok(Method::ThreadClosed)) {
            self.closed(thread, routes);
        }
    }

    fn adopt(&mut self, subagent: String, guest: GuestId, routes: &mut Vec<Route>) {
        if !self.owners.contains_key(&subagent) {
            self.claim(subagent, guest, routes);
            self.close_if_leaving(guest, routes);
        }
    }

    fn claim(&mut self, thread: String, guest: GuestId, routes: &mut Vec<Route>) {
        self.guests.entry(guest).or_default().threads.insert(thread.clone());
        let (its, others): (VecDeque<_>, _) = self.strays.drain(..).partition(|(stray, _)| *stray == thread);
        self.strays = others;
        self.owners.insert(thread, guest);
        for (_, line) in its.iter().rev() {
            self.server_said(line, routes);
        }
    }

    fn closed(&mut self, thread: &str, routes: &mut Vec<Route>) {
        let Some(guest) = self.owners.remove(thread) else {
            return;
        };
        if self.guests.get_mut(&guest).is_some_and(|state| state.threads.remove(thread) && state.threads.is_empty()) {
            self.close_if_leaving(guest, routes);
        }
    }

    /// Closes a leaving guest's threads. Asking twice is harmless.
    fn close_if_leaving(&mut self, guest: GuestId, routes: &mut Vec<Route>) {
        let Some(state) = self.guests.get(&guest).filter(|state| state.is_leaving && state.open_starters == 0) else {
            return;
        };
        if state.threads.is_empty() {
            self.guests.remove(&guest);
            return routes.push(Route::Left(guest));
        }
        for thread in state.threads.clone() {
            // A thread is not unloaded while a turn runs. The empty id stands for whichever that is.
            let params = json!({ "threadId": thread, "turnId": "" });
            let id = self.pending.add(RoutedRequest::Interrupt);
            let interrupt = json!({ "id": id, "method": "turn/interrupt", "params": params });
            routes.push(Route::ToServer(interrupt.to_string().into()));

            let params = json!({ "threadId": thread });
            let id = self.pending.add(RoutedRequest::Unsubscribe(thread));
            let unsubscribe = json!({ "id": id, "method": "thread/unsubscribe", "params": params });
            routes.push(Route::ToServer(unsubscribe.to_string().into()));
        }
    }
}
