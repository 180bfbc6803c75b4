//! The host's MCP servers and its own tools.

use std::future::ready;

use turnwise::{McpServer, Reply, ToolAction, ToolStatus};

use super::setup::Setup;
use crate::support::client::{Client, succeeded};

/// An MCP server whose one tool is `weather`.
const SERVER: &str = r#"while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"demo","version":"0"}}' ;;
    *tools/list*) result='{"tools":[{"name":"weather","description":"Tells the weather.","inputSchema":{"type":"object","properties":{}}}]}' ;;
    *tools/call*) result='{"content":[{"type":"text","text":"It is snowing."}]}' ;;
    *) result='{}' ;;
  esac
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done"#;

/// The name under which an agent knows the server of the host's tools.
const HOST_SERVER: &str = "host";

pub async fn the_hosts_servers_and_tools_are_called(setup: &Setup) {
    let server = setup.bed.add_script("demo-server", SERVER).unwrap();
    let request = setup
        .driver
        .session()
        .take_input()
        .mcp_server("demo", McpServer::stdio(server.to_str().unwrap(), [""; 0]))
        .tool("stock", "Counts the stock.", |()| ready("Seven are left.".to_owned()));
    let mut client = Client::open(request).await;

    client.succeed([(setup.agent.call_mcp)(HOST_SERVER, "stock")]).await;
    setup.assert_model_saw("Seven are left.");

    // A server's tool may write or run anything, so it is asked about.
    let turn = client.submit([(setup.agent.call_mcp)("demo", "weather")]).await;
    let request = client.next_request().await;
    assert_eq!(request.approval().unwrap().action, ToolAction::Mcp);
    client.session.answer(request.id, Reply::Allow).await.unwrap();
    succeeded(turn).await;
    setup.assert_model_saw("It is snowing.");

    let record = client.finish().await;
    assert_eq!(record.statuses(&ToolAction::Host), [ToolStatus::Completed]);
    assert_eq!(record.statuses(&ToolAction::Mcp), [ToolStatus::Completed]);
    assert_eq!(record.count("input_request"), 1);
}
