//! Any bytes as lines of the wire, and any text as a prompt for the TUI.

#![no_main]

use turnwise::{
    Claude,
    dialects::Provider,
    messages::{Command, Envelope},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for envelope in bytes.split(|byte| *byte == b'\n').filter_map(Envelope::parse) {
        if let Ok(Command::Submit(prompt)) = envelope.command
            && let Some(Ok(typed)) = Claude::on_path().tui().prompt_filter().map(|it| it.filter(prompt))
        {
            assert!(typed.text.chars().all(|it| !it.is_control() || "\n\t".contains(it)), "{:?}", typed.text);
        }
    }
});
