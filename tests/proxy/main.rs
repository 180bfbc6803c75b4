//! `agent-proxy` as its clients see it: the built binary, driving the real CLIs against the scripted model.

/// Runs each `fn(Duration)` with an instant model and with a slow one, since each hides races that the other shows.
macro_rules! at_both_speeds {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[test]
            fn instant() {
                super::$case(crate::harness::INSTANT);
            }
            #[test]
            fn slow() {
                super::$case(crate::harness::SLOW);
            }
        }
    )*};
}

mod arguments;
mod claude_input;
mod claude_vocabulary;
mod clients;
mod codex;
mod commands;
mod conversations;
mod decomposed_names;
mod defaults;
mod descendants;
mod every_agent;
mod extensions;
mod fallbacks;
mod harness;
mod local_commands;
mod logged_answers;
mod machine;
mod odd_json;
mod processes;
mod prompts;
mod replay;
mod requests;
mod sessions;
mod shutdown;
mod startup;
mod tasks;
mod tui;
mod user_settings;
mod withdrawn;
