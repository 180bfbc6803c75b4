//! The routes: the page's files, and an API that carries the wire's commands and events.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use actix_web::{
    App, Error, HttpRequest, HttpResponse, HttpServer, Result,
    body::BoxBody,
    dev::{Server, ServiceRequest, ServiceResponse},
    error::{ErrorBadRequest, ErrorConflict, ErrorNotFound, ErrorServiceUnavailable},
    middleware::{Next, from_fn},
    web::{self, Bytes, Data, Json, Path},
};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use turnwise::{Pool, PoolStats, PooledSession, Update, messages::Envelope};

use crate::{
    agents::Agent,
    guard::{self, Guard},
    sessions::{Sessions, Summary},
};

const COMMAND_BYTES: usize = 8 << 20;
const FILES: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/style.css", "text/css", include_str!("page/style.css")),
    ("/api.js", "text/javascript", include_str!("page/api.js")),
    ("/app.js", "text/javascript", include_str!("page/app.js")),
    ("/dom.js", "text/javascript", include_str!("page/dom.js")),
    ("/request.js", "text/javascript", include_str!("page/request.js")),
    ("/transcript.js", "text/javascript", include_str!("page/transcript.js")),
];

struct State {
    guard: Guard,
    pool: Pool,
    agents: Vec<Agent>,
    sessions: Sessions,
}

/// Gives the page's address, and a server that runs until `stop` and then shuts the pool down.
pub fn start(
    pool: Pool,
    agents: Vec<Agent>,
    port: u16,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<(String, Server)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let guard = Guard::new(listener.local_addr()?.port());
    let url = guard.url();
    let state = Data::new(State { guard, pool: pool.clone(), agents, sessions: Sessions::default() });
    let app = move || App::new().app_data(state.clone()).configure(routes).wrap(from_fn(admit)).wrap(guard::headers());
    let server = HttpServer::new(app)
        .workers(1)
        .tcp_nodelay(true)
        // Otherwise the stream of a quiet session would outlive its page.
        .h1_allow_half_closed(false)
        // The pool goes first, so that open pages get the closing events.
        .shutdown_signal(async move {
            stop.await;
            pool.shutdown(Duration::ZERO).await;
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
        .route("/api/sessions", web::get().to(overview))
        .route("/api/sessions", web::post().to(open))
        .route("/api/sessions/{id}", web::delete().to(close))
        .route("/api/sessions/{id}/commands", web::post().to(command))
        .route("/api/sessions/{id}/events", web::get().to(events));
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
    HttpResponse::Ok().json(&state.agents)
}

#[derive(Serialize)]
struct Overview {
    sessions: Vec<Summary>,
    pool: PoolStats,
}

async fn overview(state: Data<State>) -> Json<Overview> {
    Json(Overview { pool: state.pool.stats().await, sessions: state.sessions.summaries() })
}

#[derive(Deserialize)]
struct Open {
    agent: String,
}

async fn open(state: Data<State>, wanted: Json<Open>) -> Result<Json<u64>> {
    let agent = state.agents.iter().find(|agent| agent.name == wanted.agent);
    let agent = agent.ok_or_else(|| ErrorBadRequest("no such agent"))?;
    let session = state.pool.start(agent.request.clone()).await.map_err(ErrorServiceUnavailable)?;
    Ok(Json(state.sessions.add(agent.name, session)))
}

async fn close(state: Data<State>, id: Path<u64>) -> Result<HttpResponse> {
    // An error only says that it had failed before, which its stream has told.
    _ = found(state.sessions.remove(*id))?.close().await;
    Ok(HttpResponse::NoContent().finish())
}

async fn command(state: Data<State>, id: Path<u64>, line: Bytes) -> Result<HttpResponse> {
    let envelope = Envelope::parse(&line).ok_or_else(|| ErrorBadRequest("no command"))?;
    found(state.sessions.get(*id))?.send(envelope).await.map_err(ErrorConflict)?;
    Ok(HttpResponse::NoContent().finish())
}

async fn events(state: Data<State>, id: Path<u64>, request: HttpRequest) -> Result<HttpResponse> {
    let seen = request.headers().get("last-event-id").map_or(Some(0), |id| id.to_str().ok()?.parse::<u64>().ok());
    let seen = seen.ok_or_else(|| ErrorBadRequest("Last-Event-ID is not a seq"))?;
    let frames = found(state.sessions.get(*id))?.subscribe(seen.saturating_add(1)).map(|update| frame(&update));
    // It tells the end of the session from a broken connection, which is worth another try.
    let end = stream::iter([Ok(Bytes::from("event: end\ndata: null\n\n"))]);
    Ok(HttpResponse::Ok().content_type("text/event-stream").streaming(frames.chain(end)))
}

fn frame(update: &Update) -> serde_json::Result<Bytes> {
    let (name, event) = match update {
        Update::Event(event) => ("message", &**event),
        Update::Missed(state) => ("missed", &**state),
    };
    Ok(format!("event: {name}\nid: {}\ndata: {}\n\n", event.seq, serde_json::to_string(event)?).into())
}

fn found(session: Option<PooledSession>) -> Result<PooledSession, Error> {
    session.ok_or_else(|| ErrorNotFound("no such session"))
}
