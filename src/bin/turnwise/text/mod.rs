//! Reads the text that a person gives us, however their editor saved it.

mod unique_keys;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::de::DeserializeOwned;
use turnwise::{Fault, messages::ErrorCode};

use self::unique_keys::UniqueKeys;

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
pub enum Problem {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("larger than {} MiB", LARGEST >> 20)]
    TooLarge,
    #[error("line {line} is not {encoding} text; save it as UTF-8")]
    Undecodable { line: usize, encoding: &'static str },
    #[error(transparent)]
    Json(serde_json::Error),
    #[error("line {line} has a comment, which JSON does not allow")]
    Comment { line: usize },
    #[error("`{key}` is where {whose} lists MCP servers; list them under `mcpServers`")]
    ForeignForm { key: &'static str, whose: &'static str },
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
        let parsed =
            serde_json::from_str::<UniqueKeys>(&self.content).and_then(|_| serde_json::from_str(&self.content));
        parsed.map_err(|error| match self.is_at_a_comment(&error) {
            true => self.error(Problem::Comment { line: error.line() }),
            false => self.error(Problem::Json(error)),
        })
    }

    pub fn error(&self, problem: Problem) -> TextError {
        TextError { origin: self.origin.clone(), problem }
    }

    fn is_at_a_comment(&self, error: &serde_json::Error) -> bool {
        let line = self.content.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
        error.is_syntax() && ["//", "/*", "#"].iter().any(|opener| rest.starts_with(opener))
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
        None => Ok(with_plain_line_breaks(&text).trim_end_matches('\n').to_owned()),
    }
}

/// Mixed line breaks are no editor's doing. They are content, as in the diff of a file that has CRLF.
fn with_plain_line_breaks(text: &str) -> String {
    let is_mixed = text.matches("\r\n").count() < text.matches('\n').count();
    if is_mixed { text.to_owned() } else { text.replace("\r\n", "\n") }
}
