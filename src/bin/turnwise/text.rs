//! Reads the text that a person gives us, however their editor saved it.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::de::DeserializeOwned;
use turnwise::{Fault, messages::ErrorCode};

const LARGEST: u64 = 16 << 20;

/// Text with `\n` between its lines and none at the end, and the name that its errors go by.
pub struct Text {
    origin: String,
    pub content: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct TextError {
    origin: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("larger than {} MiB", LARGEST >> 20)]
    TooLarge,
    #[error("line {line} is not {encoding} text; save it as UTF-8")]
    Undecodable { line: usize, encoding: &'static str },
    #[error(transparent)]
    Json(serde_json::Error),
}

impl From<TextError> for Fault {
    fn from(error: TextError) -> Self {
        let code = if matches!(error.problem, Problem::TooLarge) { ErrorCode::TooLarge } else { ErrorCode::BadOptions };
        Self::new(code, error.to_string())
    }
}

impl Text {
    pub fn file(path: &Path) -> Result<Self, TextError> {
        Self::read(path.display().to_string(), File::open(path))
    }

    pub fn stdin() -> Result<Self, TextError> {
        Self::read("stdin".to_owned(), Ok(io::stdin()))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, TextError> {
        serde_json::from_str(&self.content)
            .map_err(|error| TextError { origin: self.origin.clone(), problem: Problem::Json(error) })
    }

    fn read(origin: String, source: io::Result<impl Read>) -> Result<Self, TextError> {
        match source.map_err(Problem::from).and_then(decode) {
            Ok(content) => Ok(Self { origin, content }),
            Err(problem) => Err(TextError { origin, problem }),
        }
    }
}

fn decode(source: impl Read) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    if source.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(Problem::TooLarge);
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    // No text holds a NUL, though it decodes.
    let is_damage = |c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
    match text.lines().position(|line| line.contains(is_damage)) {
        Some(index) => Err(Problem::Undecodable { line: index + 1, encoding: encoding.name() }),
        None => Ok(text.replace("\r\n", "\n").trim_end_matches('\n').to_owned()),
    }
}
