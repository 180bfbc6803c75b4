//! The routes: the page's files, and an API that carries the wire's commands and events.

use std::{
    error::Error,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use actix_web::{
    App, HttpRequest, HttpResponse, HttpServer, Result,
    body::BoxBody,
    dev::{Server, ServiceRequest, ServiceResponse},
    error::{ErrorBadRequest, ErrorConflict, ErrorNotFound, ErrorServiceUnavailable},
    middleware::{Next, from_fn},
    web::{self, Bytes, Data, Json, Path, Payload, Query},
};
use serde::{Deserialize, Serialize};
use turnwise::{
    Event, EventKind,
    messages::{Envelope, TaskContent},
    store::{SessionInfo, StoredEvents, Worker},
};

use crate::{
    guard::{self, Guard},
    markdown,
    sessions::{Sessions, Summary},
};

const COMMAND_BYTES: usize = 8 << 20;
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/style.css", "text/css", include_str!("page/style.css")),
    ("/api.js", "text/javascript", include_str!("page/api.js")),
    ("/app.js", "text/javascript", include_str!("page/app.js")),
    ("/composer.js", "text/javascript", include_str!("page/composer.js")),
    ("/dom.js", "text/javascript", include_str!("page/dom.js")),
    ("/request.js", "text/javascript", include_str!("page/request.js")),
    ("/tool.js", "text/javascript", include_str!("page/tool.js")),
    ("/transcript.js", "text/javascript", include_str!("page/transcript.js")),
];

struct State {
    guard: Guard,
    sessions: Sessions,
}

/// Gives the page's address, and a server that runs until `stop` and then shuts the worker down.
pub async fn start(
    sessions: Sessions,
    worker: Worker,
    port: u16,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<(String, Server), Box<dyn Error>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let guard = Guard::new(listener.local_addr()?.port());
    let url = guard.url();
    let worker = worker.start().await?;
    let state = Data::new(State { guard, sessions });
    let app = move || App::new().app_data(state.clone()).configure(routes).wrap(from_fn(admit)).wrap(guard::headers());
    let server = HttpServer::new(app)
        .workers(1)
        .tcp_nodelay(true)
        // The worker goes first, so that open pages get the closing events.
        .shutdown_signal(async move {
            stop.await;
            worker.shutdown(Duration::ZERO).await;
        })
        .shutdown_timeout(1);
    Ok((url, server.listen(listener)?.run()))
}

fn routes(config: &mut web::ServiceConfig) {
    for (path, kind, text) in FILES {
        config.route(path, web::get().to(move || async move { HttpResponse::Ok().content_type(kind).body(text) }));
    }
    config
        .app_data(web::PayloadConfig::new(COMMAND_BYTES))
        .route("/api/agents", web::get().to(agents))
        .route("/api/sessions", web::get().to(list))
        .route("/api/sessions", web::post().to(create))
        .route("/api/sessions/{key}", web::delete().to(delete))
        .route("/api/sessions/{key}/commands", web::post().to(command))
        .route("/api/sessions/{key}/events", web::get().to(events));
}

/// Everything but the page's own files needs the token, so that a new route cannot be left open.
async fn admit(state: Data<State>, request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse> {
    let (guard, head) = (&state.guard, request.head());
    let is_public = FILES.iter().any(|(path, ..)| *path == request.path());
    match guard.check_site(head).and_then(|()| if is_public { Ok(()) } else { guard.check_token(head) }) {
        Ok(()) => next.call(request).await,
        Err(refusal) => Ok(request.error_response(refusal)),
    }
}

async fn agents(state: Data<State>) -> HttpResponse {
    HttpResponse::Ok().json(&state.sessions.agents)
}

async fn list(state: Data<State>) -> Result<Json<Vec<Summary>>> {
    Ok(Json(state.sessions.list().await.map_err(ErrorServiceUnavailable)?))
}

#[derive(Deserialize)]
struct Creation {
    agent: String,
}

async fn create(state: Data<State>, wanted: Json<Creation>) -> Result<Json<String>> {
    let agent = state.sessions.agents.iter().find(|agent| agent.name == wanted.agent);
    let agent = agent.ok_or_else(|| ErrorBadRequest("no such agent"))?;
    Ok(Json(state.sessions.create(agent).await.map_err(ErrorServiceUnavailable)?))
}

#[derive(Deserialize)]
struct Deletion {
    #[serde(default)]
    force: bool,
}

async fn delete(state: Data<State>, key: Path<String>, wanted: Query<Deletion>) -> Result<HttpResponse> {
    let info = find(&state, &key).await?;
    if !wanted.force && !state.sessions.summary(&info).await.map_err(ErrorServiceUnavailable)?.outstanding.is_idle() {
        return Err(ErrorConflict("The session is busy."));
    }
    state.sessions.delete(&info).await.map_err(ErrorServiceUnavailable)?;
    Ok(HttpResponse::NoContent().finish())
}

async fn command(state: Data<State>, key: Path<String>, line: Bytes) -> Result<HttpResponse> {
    let envelope = Envelope::parse(&line).ok_or_else(|| ErrorBadRequest("no command"))?;
    let session = state.sessions.open(&find(&state, &key).await?).await.map_err(ErrorServiceUnavailable)?;
    session.send(envelope).await.map_err(ErrorConflict)?;
    Ok(HttpResponse::NoContent().finish())
}

#[derive(Deserialize)]
struct Subscription {
    from: u64,
}

/// A WebSocket, because a streamed response would hold one of the six connections that a browser's tabs share.
async fn events(
    state: Data<State>,
    key: Path<String>,
    wanted: Query<Subscription>,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse> {
    let session = state.sessions.open(&find(&state, &key).await?).await.map_err(ErrorServiceUnavailable)?;
    let events = session.subscribe(wanted.from).map_err(ErrorServiceUnavailable)?;
    let (response, mut socket, mut incoming) = actix_ws::handle_with_protocols(&request, body, &["bearer"])?;
    actix::spawn(async move {
        tokio::select! {
            _ = forward(events, &mut socket) => {}
            // The page sends nothing but its goodbye.
            _ = incoming.recv() => {}
        }
        _ = socket.close(None).await;
    });
    Ok(response)
}

/// An event of the wire, with its text as HTML if it has any.
#[derive(Serialize)]
struct Rendered<'a> {
    #[serde(flatten)]
    event: &'a Event,
    #[serde(skip_serializing_if = "Option::is_none")]
    html: Option<String>,
}

async fn forward(mut events: StoredEvents, socket: &mut actix_ws::Session) -> Result<(), Box<dyn Error>> {
    while let Some(event) = events.next().await.transpose()? {
        let html = text_of(&event).map(markdown::render);
        socket.text(serde_json::to_string(&Rendered { event: &event, html })?).await?;
    }
    Ok(())
}

fn text_of(event: &Event) -> Option<&str> {
    match &event.kind {
        EventKind::Text { text } => Some(text),
        EventKind::TaskEvent(news) => match &news.event {
            TaskContent::Text { text } => Some(text),
            _ => None,
        },
        _ => None,
    }
}

async fn find(state: &State, key: &str) -> Result<SessionInfo> {
    let info = state.sessions.find(key).await.map_err(ErrorServiceUnavailable)?;
    info.ok_or_else(|| ErrorNotFound("This session has been deleted."))
}
