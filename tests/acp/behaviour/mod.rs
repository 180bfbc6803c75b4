//! What every ACP agent does behind the public API. Only an [`Agent`] knows which one is running.
//!
//! Plain `cargo test` runs this on OpenCode, and the target `acp` on all five. An agent takes seconds to start, so each
//! test makes several checks in one session. `MODEL_DELAY_MS` slows the model, which shows other races.

pub mod agent;
pub mod approvals;
pub mod cancels;
pub mod conversation;
pub mod host_death;
pub mod resuming;
pub mod setup;
pub mod tools;

/// Makes a module with every test of the suite, on one agent.
macro_rules! suite {
    ($module:ident, $agent:expr) => {
        $crate::acp_behaviour::suite!(
            $module,
            $agent,
            approvals::each_write_and_command_is_asked_about,
            cancels::a_cancel_at_any_moment_leaves_the_session_fit,
            conversation::each_turn_ends_truthfully,
            host_death::nothing_survives_the_hosts_sigkill,
            resuming::a_run_denies_what_nobody_allows_and_can_be_resumed,
            resuming::a_parked_session_keeps_its_history_and_its_model,
            tools::the_hosts_servers_and_tools_are_called
        );
    };
    ($module:ident, $agent:expr, $($topic:ident::$test:ident),+) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() {
                let setup = $crate::acp_behaviour::setup::Setup::new(&$agent);
                $crate::support::patiently($crate::acp_behaviour::$topic::$test(&setup)).await;
                setup.assert_clean_end();
            }
        )+}
    };
}
pub(crate) use suite;

suite!(opencode, crate::acp_behaviour::agent::OPENCODE);
