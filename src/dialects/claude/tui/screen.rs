//! The terminal that Claude draws on: its queries, its state reports, and the little that we read off the screen.

use std::num::NonZeroU16;

use vt100::{Callbacks, Parser};

use super::run_state::TerminalReport;

pub(super) const ROWS: NonZeroU16 = NonZeroU16::new(40).unwrap();
pub(super) const COLUMNS: NonZeroU16 = NonZeroU16::new(120).unwrap();

/// Claude turns bracketed paste on when it takes the keyboard, as after its editor. The parser keeps the
/// mode but does not say when it is set, and only the moment matters.
const KEYBOARD_TAKEN: u64 = u64::from_be_bytes(*b"\x1b[?2004h");
const QUOTED_CHARS: usize = 1500;

/// What some bytes meant, beyond their picture.
#[derive(Debug, Default)]
pub(super) struct Signals {
    pub(super) replies: Vec<u8>,
    pub(super) reports: Vec<TerminalReport>,
    pub(super) keyboard_taken: bool,
}

impl Callbacks for Signals {
    fn unhandled_csi(&mut self, _: &mut vt100::Screen, prefix: Option<u8>, _: Option<u8>, _: &[&[u16]], action: char) {
        // Device attributes. Claude takes this reply as the end of its probing.
        if (prefix, action) == (None, 'c') {
            self.replies.extend(b"\x1b[?62;22c");
        }
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, params: &[&[u8]]) {
        match params {
            // Echoing the query turns the state reports on.
            [b"7501", b"?"] => self.replies.extend(b"\x1b]7501;?\x07"),
            [b"7501", report] => self.reports.extend(TerminalReport::parse(&String::from_utf8_lossy(report))),
            _ => {}
        }
    }
}

pub(super) struct Screen {
    parser: Parser<Signals>,
    last_bytes: u64,
}

impl Screen {
    pub(super) fn new() -> Self {
        Self { parser: Parser::new_with_callbacks(ROWS, COLUMNS, 0, Signals::default()), last_bytes: 0 }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) -> Signals {
        self.parser.process(bytes);
        let mut signals = std::mem::take(self.parser.callbacks_mut());
        for byte in bytes {
            self.last_bytes = self.last_bytes << 8 | u64::from(*byte);
            signals.keyboard_taken |= self.last_bytes == KEYBOARD_TAKEN;
        }
        signals
    }

    /// Whether the composer holds text, or `None` if it is not on screen. It lies between the last two rules.
    pub(super) fn composer_has_text(&self) -> Option<bool> {
        let rows: Vec<String> = self.parser.screen().rows(0, COLUMNS.get()).collect();
        let mut panels = rows.rsplit(|row| row.starts_with("────────"));
        let (_footer, composer, _above) = (panels.next()?, panels.next()?, panels.next()?);
        Some(!composer.concat().strip_prefix('❯')?.trim().is_empty())
    }

    /// The words at the bottom of the screen, on one line, for an error to quote.
    pub(super) fn quote(&self) -> String {
        let is_drawing = |c: char| c.is_whitespace() || ('\u{2500}'..='\u{259f}').contains(&c);
        let contents = self.parser.screen().contents();
        let words = contents.split(is_drawing).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        words.chars().skip(words.chars().count().saturating_sub(QUOTED_CHARS)).collect()
    }
}
