//! A web server on loopback that can also misbehave.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, mpsc},
    thread,
};

pub enum Answer {
    Whole(Vec<u8>),
    /// Promises all of it, sends half and hangs up.
    Truncated(Vec<u8>),
    /// Sends all of it without saying how long it is.
    Unannounced(Vec<u8>),
    /// Misbehaves once, and gives the other answer from then on.
    Then(Box<Answer>, Box<Answer>),
    /// This status, with no body.
    Status(u16),
    /// Only the part that the request's `Range` asks for.
    Ranged(Vec<u8>),
    /// Sends half, and the rest once the sender is dropped.
    Held(Vec<u8>, mpsc::Receiver<()>),
}

#[derive(Default)]
struct State {
    answers: HashMap<String, Answer>,
    requests: Vec<String>,
}

pub struct Mirror {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Mirror {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = mirror.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || answer(&client, &state));
            }
        });
        mirror
    }

    /// A misbehaving answer is given once.
    pub fn serve(&self, path: &str, answer: Answer) {
        self.state.lock().unwrap().answers.insert(path.to_owned(), answer);
    }

    pub fn requests_for(&self, path: &str) -> usize {
        self.state.lock().unwrap().requests.iter().filter(|asked| *asked == path).count()
    }
}

fn read_head(client: &TcpStream) -> Vec<String> {
    BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

fn answer(mut client: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut head = read_head(client);
    // As a proxy, it plays whatever host is asked for.
    if head[0].starts_with("CONNECT ") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        head = read_head(client);
    }
    let target = head[0].split([' ', '?']).nth(1).unwrap();
    let path = target.strip_prefix("http://").map_or(target, |url| &url[url.find('/').unwrap()..]);
    let answer = {
        let mut state = state.lock().unwrap();
        state.requests.push(path.to_owned());
        match state.answers.get(path) {
            Some(Answer::Whole(body)) => Some(Answer::Whole(body.clone())),
            _ => match state.answers.remove(path) {
                Some(Answer::Then(first, next)) => {
                    state.answers.insert(path.to_owned(), *next);
                    Some(*first)
                }
                other => other,
            },
        }
    };
    let (body, gate) = match &answer {
        None => return client.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"),
        Some(Answer::Unannounced(body)) => return client.write_all(&[&b"HTTP/1.0 200 OK\r\n\r\n"[..], body].concat()),
        Some(Answer::Then(..)) => panic!("only the second answer may be another `Then`"),
        Some(Answer::Status(status)) => return write!(client, "HTTP/1.1 {status} No\r\ncontent-length: 0\r\n\r\n"),
        Some(Answer::Ranged(body)) => {
            let range = head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')).unwrap();
            let part = &body[range.parse().unwrap()..];
            write!(client, "HTTP/1.1 206 Partial Content\r\ncontent-length: {}\r\n\r\n", part.len())?;
            return client.write_all(part);
        }
        Some(Answer::Whole(body) | Answer::Truncated(body)) => (body, None),
        Some(Answer::Held(body, gate)) => (body, Some(gate)),
    };
    let (first, second) = body.split_at(body.len() / 2);
    write!(client, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len())?;
    client.write_all(first)?;
    _ = gate.map(mpsc::Receiver::recv);
    if matches!(answer, Some(Answer::Truncated(_))) { Ok(()) } else { client.write_all(second) }
}
