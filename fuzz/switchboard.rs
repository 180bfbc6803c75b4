//! Any lines from a shared server and its guests. A line begins with a guest's digit, which alone means leaving.

#![no_main]

use turnwise::{
    Codex,
    dialects::{GuestId, Provider},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut board, mut routes) = (Codex::on_path().sharer().unwrap().switchboard(), Vec::new());
    for line in bytes.split(|byte| *byte == b'\n') {
        match line {
            [guest @ b'0'..=b'2'] => board.leave(GuestId((*guest).into()), &mut routes),
            [guest @ b'0'..=b'2', line @ ..] => board.guest_said(GuestId((*guest).into()), line, &mut routes),
            [_, line @ ..] => board.server_said(line, &mut routes),
            [] => {}
        }
    }
});
