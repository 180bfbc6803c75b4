//! The agents' settings files, which are JSON with comments and trailing commas.

use std::path::Path;

use serde_json::Value;

use crate::dialects::folder::read_text;

pub(super) fn read(file: &Path) -> Option<Value> {
    parse(&read_text(file)?)
}

pub(super) fn parse(text: &str) -> Option<Value> {
    // A string is matched whole, so that nothing in it is taken for a comment or a comma.
    const STRING: &str = r#"("(?:[^"\\]|\\.)*")"#;
    let without = |pattern: &str, text: &str| {
        let pattern = regex_lite::Regex::new(&format!("{STRING}|{pattern}")).ok()?;
        Some(pattern.replace_all(text, "$1$2").into_owned())
    };
    serde_json::from_str(text).ok().or_else(|| {
        let text = without(r"//[^\r\n]*|(?s:/\*.*?\*/)", text)?;
        serde_json::from_str(&without(r",(\s*[}\]])", &text)?).ok()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn comments_and_trailing_commas_go_and_strings_stay() {
        let text = "{ // one \"\n \"a\": \"http://x/*y*/,]\", /* two\n */ \"b\": [1, ], }";
        assert_eq!(super::parse(text), Some(json!({ "a": "http://x/*y*/,]", "b": [1] })));
        assert_eq!(super::parse("{ nope"), None);
    }
}
