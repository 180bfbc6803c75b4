//! The five agents that have a profile.

mod copilot;
mod gemini;
mod kimi;
mod opencode;
mod qwen;

pub(super) use self::{copilot::COPILOT, gemini::GEMINI, kimi::KIMI, opencode::OPENCODE, qwen::QWEN};

/// A folder's name in lower case, with one dash for each run of characters that are neither plain nor in `kept`.
fn slug(folder: &std::path::Path, kept: &str) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !kept.contains(c)).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-")
}
