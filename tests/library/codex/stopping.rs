//! A turn that is cancelled by itself, which `codex exec` can only honour by ending.

use turnwise::messages::TurnId;

use super::*;

on_both!(cancelling_the_turn_stops_the_agent_before_its_next_tool);

async fn cancelling_the_turn_stops_the_agent_before_its_next_tool(bed: Bed) {
    let steps = [command("touch first"), command("touch second").held("gate")];
    let stream = bed.run(script(steps)).bypass_permissions().stream().await.unwrap();
    bed.model().request(|request| request.body.to_string().contains("function_call_output")).await;
    stream.session().cancel(TurnId(1)).await.unwrap();
    assert_eq!(drain(Vec::new(), stream).await.0.unwrap_err().kind, RunErrorKind::Cancelled);
    bed.model().release("gate");
    assert_eq!(["first", "second"].map(|name| bed.project().join(name).exists()), [true, false]);
}
