//! JSON that is valid, and that `serde_json` refuses: half of a surrogate pair, or very deep nesting.
//!
//! JavaScript writes the first when it cuts a text in the middle of an emoji. A model can write the second.

use serde::de::DeserializeOwned;
use serde_json::{Result, Value, value::RawValue};

const PARSERS_DEEPEST: usize = 128;
/// Below the parser's limit, so that an event that wraps the value can still be parsed.
const DEEPEST: usize = 100;
/// Stands in for what lies deeper.
const CUT: &[u8] = br#""(nested too deeply)""#;

/// Gives `json` to `read`, and if that fails, a mended copy. So `read` should do nothing before it has parsed.
pub(crate) fn read<T>(json: &[u8], mut read: impl FnMut(&[u8]) -> Result<T>) -> Result<T> {
    read(json).or_else(|error| match mend(json, DEEPEST) {
        mended if mended == json => Err(error),
        mended => read(&mended),
    })
}

pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    read(json, |json| serde_json::from_slice(json))
}

/// Fails rather than cut anything off, since nobody can consent to what is not shown.
pub(crate) fn whole(json: &RawValue) -> Result<Value> {
    let json = json.get().as_bytes();
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&mend(json, usize::MAX)))
}

/// At least as many as the values that [`parse`] would make, found without making them.
pub(crate) fn count_values(json: &[u8]) -> usize {
    let mut count = 1;
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'[' | b'{' => {
                depth += 1;
                count += usize::from(depth <= PARSERS_DEEPEST);
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b',' => count += usize::from(depth <= PARSERS_DEEPEST),
            _ => {}
        }
    }
    count
}

fn mend(mut rest: &[u8], deepest: usize) -> Vec<u8> {
    let mut mended = Vec::with_capacity(rest.len());
    let (mut depth, mut is_in_string) = (0_usize, false);
    while let Some(&byte) = rest.first() {
        let (length, replacement) = if byte == b'\\' { escape(rest) } else { (1, None) };
        let (token, after) = rest.split_at(length.min(rest.len()));
        is_in_string ^= byte == b'"';
        let opens = !is_in_string && matches!(byte, b'[' | b'{');
        depth += usize::from(opens);
        if depth <= deepest {
            mended.extend(replacement.unwrap_or(token));
        } else if opens && depth - 1 == deepest {
            mended.extend(CUT);
        }
        depth = depth.saturating_sub(usize::from(!is_in_string && matches!(byte, b']' | b'}')));
        rest = after;
    }
    mended
}

/// The length of the escape that `text` begins with, and its replacement if it needs one.
fn escape(text: &[u8]) -> (usize, Option<&'static [u8]>) {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    match (unit(0), unit(6)) {
        (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, None),
        (Some(0xD800..=0xDFFF), _) => (6, Some(br"\uFFFD")),
        _ => (2, None),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn nested(depth: usize, core: &str) -> String {
        format!("{}{core}{}", "[".repeat(depth), "]".repeat(depth))
    }

    #[test]
    fn only_unpaired_surrogates_are_replaced() {
        let json = br#"{"\udc00": ["a\ud83d", "\uD83D\ud83d\ude00\ude00", "\\ud83d", "\ud83d\n\u00e9\""]}"#;
        assert_eq!(parse::<Value>(json).unwrap(), json!({"�": ["a�", "�😀�", r"\ud83d", "�\né\""]}));
    }

    #[test]
    fn what_is_too_deep_is_cut_and_what_follows_is_kept() {
        let json = format!(r#"{{"deep": {}, "after": "[{{"}}"#, nested(100_000, r#""]\"]", {"a": 1}"#));
        let value: Value = parse(json.as_bytes()).unwrap();
        assert_eq!(value["deep"].to_string(), nested(DEEPEST - 1, r#""(nested too deeply)""#));
        assert_eq!(value["after"], "[{");
    }

    #[test]
    fn a_whole_value_is_mended_and_never_cut() {
        let read = |depth| whole(&RawValue::from_string(nested(depth, r#""\ud83d""#)).unwrap());
        assert_eq!(read(120).unwrap().to_string(), nested(120, r#""�""#));
        assert!(read(200).is_err());
    }

    #[test]
    fn values_are_counted_outside_strings_and_above_the_cut() {
        assert_eq!(count_values(br#"{"a,[": [1, 2, "\",{"], "b": null}"#), 6);
        assert_eq!(count_values(nested(100_000, "1,2").as_bytes()), 1 + PARSERS_DEEPEST);
    }

    #[test]
    fn broken_json_stays_an_error() {
        for json in [r#""\ud83d"#, r#""\ud8"#, "\"\\", "]]", &"[".repeat(200)] {
            assert!(parse::<Value>(json.as_bytes()).is_err(), "{json}");
        }
    }
}
