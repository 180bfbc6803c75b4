//! Every field of a subagent's definition is honoured, or refused by name.

use serde_json::{Value, json};
use turnwise::{
    Subagent,
    testkit::{Step, script},
};

use crate::*;

fn defined(mut fields: Value) -> Subagent {
    fields["description"] = json!("Finds herons");
    fields["prompt"] = json!("You watch the marsh.");
    serde_json::from_value(fields).unwrap()
}

#[tokio::test]
async fn claudes_own_fields_take_effect() {
    for agent in Agent::CLAUDES {
        let (bed, driver) = agent.start();
        let watcher = defined(json!({"disallowedTools": ["Bash"], "effort": "low", "maxTurns": 2}));
        let launch = Step::tool("Agent", json!({"subagent_type": "watcher", "description": "d", "prompt": "Go."}));
        driver.run(script([launch])).subagent("watcher", watcher).await.unwrap();
        let requests = bed.model().requests();
        let own = requests.iter().find(|request| request.body["system"].to_string().contains("the marsh")).unwrap();
        assert!(own.tools().contains(&"Read") && !own.tools().contains(&"Bash"), "{agent:?}");
        assert_eq!(own.body["output_config"]["effort"], "low", "{agent:?}");
    }
}

#[tokio::test]
async fn a_field_that_would_be_ignored_or_exposed_is_refused() {
    for agent in Agent::CLAUDES {
        let (_bed, driver) = agent.start();
        let run = |fields| driver.run("hi").subagent("watcher", defined(fields));
        assert_refused(run(json!({"disallowed_tools": ["Bash"]})), "`disallowed_tools`").await;
        assert_refused(run(json!({"disallowedTools": ["bash"]})), "would match no tool").await;
        if agent == Agent::ClaudeTui {
            assert_refused(run(json!({"mcpServers": [{"d": {"command": "x"}}]})), "argv").await;
        }
    }
}
