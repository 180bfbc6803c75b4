//! The model's HTTP side.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::SinkExt;
use futures::channel::mpsc::{self, SendError};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::Bytes;
use hyper::body::{Frame, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::http::response::Builder;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::api::Api;
use super::reply::Part;
use super::{Request, State, Step, openai};

type Shared = watch::Sender<State>;
type Chunk = Result<Frame<Bytes>, Infallible>;
type Reply = Response<Either<Full<Bytes>, StreamBody<mpsc::Receiver<Chunk>>>>;

/// Each of these closes the connection.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Transport(#[from] hyper::Error),
    #[error("the step has a bad status or header: {0}")]
    Step(#[from] hyper::http::Error),
}

pub(super) async fn serve(listener: TcpListener, state: Shared) {
    while let Ok((socket, _)) = listener.accept().await {
        // Small events would otherwise wait 40 ms for an acknowledgement.
        let _ = socket.set_nodelay(true);
        let state = state.clone();
        let service = service_fn(move |request| route(request, state.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn route(request: hyper::Request<Incoming>, state: Shared) -> Result<Reply, Failure> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let path = head.uri.path();
    let status = |code: u16| Response::builder().status(code);
    // A request that names a host has taken us for a proxy.
    if let Some(host) = head.uri.host() {
        state.send_modify(|state| state.refused_hosts.push(host.to_owned()));
        return whole(status(403), &json!({}));
    }
    // The Gemini API's paths end in `MODEL:METHOD`.
    let endpoint = path.rsplit(['/', ':']).next();
    let api = match (&head.method, endpoint) {
        (&Method::HEAD, _) => return whole(status(200), &json!({})),
        (&Method::POST, Some("count_tokens")) => {
            return whole(status(200), &json!({"input_tokens": Step::INPUT_TOKENS}));
        }
        (&Method::POST, Some("countTokens")) => return whole(status(200), &json!({"totalTokens": Step::INPUT_TOKENS})),
        // Codex tries a WebSocket first. This status makes it use HTTP at once.
        (&Method::GET, Some("responses")) => return whole(status(426), &json!({})),
        (&Method::POST, Some("messages")) => Api::Messages,
        (&Method::POST, Some("responses")) => Api::Responses,
        (&Method::POST, Some("completions")) => Api::ChatCompletions,
        (&Method::POST, Some("generateContent" | "streamGenerateContent")) => Api::Gemini,
        _ => return whole(status(404), &json!({})),
    };
    let Ok(body) = crate::messages::json::parse(&body) else {
        return whole(status(400), &json!({}));
    };
    let header = |name| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
    let credentials = ["x-api-key", "x-goog-api-key", "authorization"].into_iter().filter_map(header).collect();
    let request = Arc::new(Request { path: path.into(), credentials, body });
    let mut queued = None;
    state.send_modify(|state| {
        state.requests.push(request.clone());
        queued = state.queued.pop_front_if(|_| !request.tools().is_empty());
    });

    let step = openai::schema_refusal(&request.body).or(queued).unwrap_or_else(|| request.step());
    let default_delay = state.borrow().delay;
    pause(step.delay.map_or(default_delay, seconds)).await;
    pass(step.hold.as_deref(), &state).await;

    let response = step.headers.iter().fold(status(step.status.unwrap_or(200)), |response, (name, value)| {
        response.header(name, value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    });
    let model = &json!(request.model());
    if let Some(status) = step.status {
        let error = step.error.unwrap_or_else(|| json!({"type": "api_error", "message": "scripted failure"}));
        return whole(response, &api.failure(status, error));
    }
    if request.body["stream"] != true && endpoint != Some("streamGenerateContent") {
        return whole(response, &api.whole(&step, model));
    }
    let (sender, chunks) = mpsc::channel(16);
    tokio::spawn(stream(api.streamed(&step, model), step, state, sender));
    Ok(response.header(CONTENT_TYPE, "text/event-stream").body(Either::Right(StreamBody::new(chunks)))?)
}

fn whole(response: Builder, body: &Value) -> Result<Reply, Failure> {
    Ok(response.header(CONTENT_TYPE, "application/json").body(Either::Left(body.to_string().into()))?)
}

async fn stream(parts: Vec<Part>, step: Step, state: Shared, mut client: mpsc::Sender<Chunk>) -> Result<(), SendError> {
    for part in parts {
        match part {
            Part::Event(event) => client.send(Ok(Frame::data(encode(&event)))).await?,
            Part::Done => client.send(Ok(Frame::data("data: [DONE]\n\n".into()))).await?,
            Part::Text(event) => {
                let delta = encode(&event);
                for _ in 0..step.repeat.unwrap_or(1) {
                    pause(step.pace.map(seconds).unwrap_or_default()).await;
                    client.send(Ok(Frame::data(delta.clone()))).await?;
                }
                pass(step.hold_mid_text.as_deref(), &state).await;
            }
        }
    }
    Ok(())
}

fn encode(event: &Value) -> Bytes {
    match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n").into(),
        None => format!("data: {event}\n\n").into(),
    }
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// Even a sleep of zero would wait for the timer's next millisecond.
async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

async fn pass(gate: Option<&str>, state: &Shared) {
    if let Some(gate) = gate {
        let _ = state.subscribe().wait_for(|state| state.released.contains(gate)).await;
    }
}
