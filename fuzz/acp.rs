//! Any input to the ACP dialect, under each agent's profile.

#![no_main]

mod play;

use play::play;
use turnwise::Acp;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for provider in [Acp::opencode(), Acp::gemini(), Acp::qwen(), Acp::copilot(), Acp::kimi()] {
        play(&provider, bytes, None);
    }
});
