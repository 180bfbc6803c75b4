//! The test kit's check against the protocol's schema.

use serde_json::json;
use turnwise::testkit::AcpSchema;

#[test]
fn the_schema_tells_a_broken_message_from_a_sound_one() {
    let schema = AcpSchema::load().unwrap();
    let call = |method: &str, params| json!({"jsonrpc": "2.0", "method": method, "params": params});
    schema.check_call(&call("session/cancel", json!({"sessionId": "s"}))).unwrap();
    schema.check_call(&call("session/cancel", json!({"sessionId": 1}))).unwrap_err();
    schema.check_call(&call("session/unheard_of", json!({}))).unwrap_err();
    let reply = |reason: &str| json!({"jsonrpc": "2.0", "id": 1, "result": {"stopReason": reason}});
    schema.check_reply("session/prompt", &reply("end_turn")).unwrap();
    schema.check_reply("session/prompt", &reply("tired")).unwrap_err();
    schema.check("Unheard", &json!({})).unwrap_err();
}
