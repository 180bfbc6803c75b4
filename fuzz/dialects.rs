//! Any input to each dialect of Claude Code and Codex.

#![no_main]

mod play;

use play::play;
use turnwise::{Claude, Codex};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    play(&Claude::on_path(), bytes, None);
    play(&Claude::on_path().tui(), bytes, None);
    play(&Codex::on_path(), bytes, None);
    play(&Codex::on_path().exec(), bytes, Some(&"hi".into()));
});
