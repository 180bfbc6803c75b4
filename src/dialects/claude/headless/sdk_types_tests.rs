//! Holds our enumerations to the types of the Agent SDK release that goes with the pinned Claude Code.

use std::{fs, io::Read, process::Command, str::FromStr, sync::LazyLock};

use flate2::read::GzDecoder;
use regex_lite::Regex;

use super::values::{HookOutcome, LimitStatus, ResultSubtype, SessionState, TaskState, TerminalReason};
use crate::{
    dialects::claude::api_error::{ApiError, Kind, is_usage_limit},
    install::default_root,
    messages::Failure,
    testkit::Cli,
};

/// `sdk.d.ts` without its comments. The package is fetched once, into the cache of the pinned CLIs.
static TYPES: LazyLock<String> = LazyLock::new(|| {
    let pin = Cli::Claude.version();
    let root = default_root().unwrap();
    let cached = root.join(format!("claude-agent-sdk-for-{pin}.tgz"));
    if !cached.exists() {
        fs::create_dir_all(&root).unwrap();
        let folder = tempfile::tempdir_in(&root).unwrap();
        // The two share their last number. The package's manifest confirms the match below.
        let spec = format!("@anthropic-ai/claude-agent-sdk@0.3.{}", pin.to_string().rsplit('.').next().unwrap());
        let mut npm = Command::new("npm");
        npm.args(["pack", "--ignore-scripts", "--loglevel=error", &spec]).current_dir(&folder);
        let output = npm.output().unwrap();
        assert!(output.status.success(), "{spec}: {}", String::from_utf8_lossy(&output.stderr));
        fs::rename(folder.path().join(String::from_utf8(output.stdout).unwrap().trim()), &cached).unwrap();
    }
    let read = |name: &str| {
        let mut archive = tar::Archive::new(GzDecoder::new(fs::File::open(&cached).unwrap()));
        let mut entries = archive.entries().unwrap().map(Result::unwrap);
        let mut text = String::new();
        entries.find(|entry| *entry.path_bytes() == *name.as_bytes()).unwrap().read_to_string(&mut text).unwrap();
        text
    };
    let manifest: serde_json::Value = serde_json::from_str(&read("package/manifest.json")).unwrap();
    assert_eq!(manifest["version"], pin.to_string(), "this SDK is for another Claude Code");
    let types = read("package/sdk.d.ts");
    let code = types.lines().filter(|line| !line.trim_start().starts_with(['*', '/']));
    code.collect::<Vec<_>>().join("\n")
});

/// The string literals of the first statement that follows all of these marks.
fn literals(marks: &[&str]) -> Vec<String> {
    let mut rest = TYPES.as_str();
    for mark in marks {
        rest = rest.split_once(mark).unwrap_or_else(|| panic!("the SDK's types have no {marks:?}")).1;
    }
    let literal = Regex::new(r#"'[^']*'|"[^"]*""#).unwrap();
    let found = literal.find_iter(rest.lines().next().unwrap()).map(|quoted| quoted.as_str());
    let values = Vec::from_iter(found.map(|quoted| quoted[1..quoted.len() - 1].to_owned()));
    assert!(!values.is_empty(), "{marks:?} lists nothing");
    values
}

fn assert_known<T: FromStr>(marks: &[&str]) {
    for value in literals(marks) {
        assert!(value.parse::<T>().is_ok(), "{marks:?} has a new value: {value}");
    }
}

#[test]
fn every_value_that_bears_on_an_ending_is_known() {
    assert_known::<TerminalReason>(&["type TerminalReason ="]);
    assert_known::<ResultSubtype>(&["type SDKResultSuccess =", "subtype:"]);
    assert_known::<ResultSubtype>(&["type SDKResultError =", "subtype:"]);
    assert_known::<Kind>(&["type SDKAssistantMessageError ="]);
    assert_known::<SessionState>(&["type SDKSessionStateChangedMessage =", " state:"]);
    assert_known::<TaskState>(&["type SDKTaskNotificationMessage =", " status:"]);
    assert_known::<TaskState>(&["type SDKTaskUpdatedMessage =", " status?:"]);
    assert_known::<HookOutcome>(&["type SDKHookResponseMessage =", " outcome:"]);
    assert_known::<LimitStatus>(&["type SDKRateLimitInfo =", " status:"]);
}

#[test]
fn every_wording_of_a_blocked_account_is_known() {
    for text in literals(&["const USAGE_LIMIT_ERROR_PREFIXES:"]) {
        assert!(is_usage_limit(&text), "{text}");
    }
    for text in literals(&["const ORG_POLICY_LIMIT_PREFIXES:"]) {
        let ending = ApiError { text: &text, ..ApiError::default() }.ending();
        assert_eq!(ending.0.failure, Some(Failure::Rejected), "{text}");
    }
}
