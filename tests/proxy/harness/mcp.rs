//! An MCP server `demo`, whose tool `note` takes any input.

use std::path::PathBuf;

use serde_json::json;
use turnwise::testkit::Testbed;

/// It runs the shell line `at_start`, and `on_call` before it answers each call.
pub fn mcp_server(bed: &Testbed, at_start: &str, on_call: &str) -> PathBuf {
    let body = r#"AT_START
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"demo","version":"0"}}' ;;
    *tools/list*) result='{"tools":[{"name":"note","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) ON_CALL; result='{"content":[]}' ;;
    *) result='{}' ;;
  esac
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done"#;
    bed.add_script("demo-server", &body.replace("AT_START", at_start).replace("ON_CALL", on_call)).unwrap()
}

/// Claude's arguments for it.
pub fn mcp_config(bed: &Testbed, on_call: &str) -> [String; 2] {
    let server = json!({"command": mcp_server(bed, "", on_call), "alwaysLoad": true});
    ["--mcp-config".into(), json!({"mcpServers": {"demo": server}}).to_string()]
}
