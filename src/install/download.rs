//! One HTTP download, which is tried again after a failure that may pass.

use std::{
    io::{self, Read},
    thread,
    time::Duration,
};

use ureq::{
    Agent, BodyReader,
    http::{StatusCode, Uri, header},
};

/// The wait before each further attempt.
const PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

/// Reads as one stream, however many requests it takes. The caller checks a digest, so a bad join cannot pass.
pub(super) struct Download {
    source: Source,
    body: Body,
    position: u64,
}

struct Source {
    agent: Agent,
    url: Uri,
    pauses: std::slice::Iter<'static, Duration>,
}

struct Body {
    reader: BodyReader<'static>,
    length: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("HTTP {0}")]
    Status(StatusCode),
    #[error(transparent)]
    Request(#[from] ureq::Error),
    #[error(transparent)]
    Read(#[from] io::Error),
}

impl Failure {
    fn may_pass(&self) -> bool {
        use ureq::Error::{ConnectProxyFailed, ConnectionFailed, HostNotFound, Io, Timeout};
        match self {
            Self::Status(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => true,
            Self::Status(status) => status.is_server_error(),
            // A rejected certificate comes as invalid data.
            Self::Request(Io(error)) => error.kind() != io::ErrorKind::InvalidData,
            Self::Request(error) => {
                matches!(error, Timeout(_) | HostNotFound | ConnectionFailed | ConnectProxyFailed(_))
            }
            Self::Read(_) => true,
        }
    }
}

impl Download {
    pub(super) fn start(agent: Agent, url: Uri) -> Result<Self, Failure> {
        let mut source = Source { agent, url, pauses: PAUSES.iter() };
        let body = source.request(0).or_else(|failure| source.retry(0, failure))?;
        Ok(Self { source, body, position: 0 })
    }

    /// The size that the server has announced. Ask before the first read.
    pub(super) fn length(&self) -> Option<u64> {
        self.body.length
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.body.reader.read(buffer) {
                Ok(count) => {
                    self.position += count as u64;
                    return Ok(count);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => self.body = self.source.retry(self.position, error.into()).map_err(io::Error::other)?,
            }
        }
    }
}

impl Source {
    fn retry(&mut self, position: u64, mut failure: Failure) -> Result<Body, Failure> {
        while failure.may_pass()
            && let Some(pause) = self.pauses.next()
        {
            thread::sleep(*pause);
            match self.request(position) {
                Ok(body) => return Ok(body),
                Err(next) => failure = next,
            }
        }
        Err(failure)
    }

    /// The body from `position` on.
    fn request(&self, position: u64) -> Result<Body, Failure> {
        let mut request = self.agent.get(&self.url);
        if position > 0 {
            request = request.header(header::RANGE, format!("bytes={position}-"));
        }
        let response = request.call()?;
        let already_read = match response.status() {
            StatusCode::OK => position,
            StatusCode::PARTIAL_CONTENT if position > 0 => 0,
            status => return Err(Failure::Status(status)),
        };
        let length = response.body().content_length();
        let mut reader = response.into_body().into_reader();
        io::copy(&mut reader.by_ref().take(already_read), &mut io::sink())?;
        Ok(Body { reader, length })
    }
}
