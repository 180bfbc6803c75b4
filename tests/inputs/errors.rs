//! An error keeps its code and its source, in the library and on the command line.

use std::{error::Error, io};

use turnwise::{ErrorCode, Fault, RunErrorKind};

use crate::{Agent, turnwise_run};

#[tokio::test]
async fn a_run_error_has_the_code_and_the_io_error_behind_it() {
    let (bed, driver) = Agent::Claude.start();
    let error = driver.run("hi").cwd(bed.project().join("missing")).await.unwrap_err();
    assert_eq!((error.kind, error.code), (RunErrorKind::Refused, ErrorCode::BadOptions));
    let io_kind = |error: &dyn Error| error.source()?.downcast_ref::<io::Error>().map(io::Error::kind);
    assert_eq!(io_kind(&error), Some(io::ErrorKind::NotFound));
    assert_eq!(io_kind(&Fault::from(error)), Some(io::ErrorKind::NotFound));
}

#[test]
fn json_output_keeps_the_code_of_a_refusal() {
    let (bed, _) = Agent::Claude.start();
    let output = turnwise_run(&bed, &["--json", "--sandbox", "read-only", "hi"]).output().unwrap();
    let event: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(event["code"], "unsupported");
    assert_eq!(output.status.code(), Some(2));
}

#[tokio::test]
async fn every_agent_tells_an_unknown_conversation() {
    const UNKNOWN: &str = "0199aaaa-bbbb-7ccc-8ddd-eeeeffff0000";
    for agent in [Agent::Claude, Agent::ClaudeTui, Agent::Codex, Agent::CodexExec] {
        let (_bed, driver) = agent.start();
        let error = driver.run("hi").resume(UNKNOWN).await.unwrap_err();
        assert_eq!(error.kind, RunErrorKind::UnknownConversation, "{agent:?}: {error}");
        assert_eq!(error.code, ErrorCode::UnknownConversation);
    }
    let (bed, _) = Agent::Claude.start();
    assert_eq!(turnwise_run(&bed, &["--resume", UNKNOWN, "hi"]).output().unwrap().status.code(), Some(2));
}
