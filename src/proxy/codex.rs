//! The rules for Codex's arguments. Whatever has no rule is refused.

use strum::VariantNames;

use super::arguments::{Words, conflicts_with_approvals, refusal};
use crate::{
    dialects::{Options, Sandbox},
    messages::Fault,
};

/// A key in the environment would be billed in place of the subscription, and the model's commands could read it.
pub(super) const KEY_VARIABLES: [&str; 2] = ["OPENAI_API_KEY", "CODEX_API_KEY"];

pub(super) fn apply(mut words: Words, options: &mut Options) -> Result<(), Fault> {
    while let Some(word) = words.next() {
        match word.name.as_str() {
            _ if words.shared_flag(&word, options)? => {}
            "--model" | "-m" => options.model = Some(words.value(&word)?),
            "--sandbox" | "-s" => options.sandbox = Some(sandbox(&words.value(&word)?)?),
            "-c" => match words.value(&word)? {
                pair if pair.contains('=') => options.extra_args.extend(["-c".into(), pair.into()]),
                _ => {
                    return Err(refusal(
                        "-c needs key=value with --agent codex; to continue a session, use --continue",
                    ));
                }
            },
            name => return Err(refusal(format!("{name} is not supported with --agent codex"))),
        }
    }
    if !options.bypass_permissions
        && *options.sandbox.get_or_insert(Sandbox::WorkspaceWrite) == Sandbox::DangerFullAccess
    {
        return Err(conflicts_with_approvals("--sandbox danger-full-access"));
    }
    Ok(())
}

fn sandbox(name: &str) -> Result<Sandbox, Fault> {
    name.parse()
        .map_err(|_| refusal(format!("--sandbox must be one of {}, not '{name}'", Sandbox::VARIANTS.join(", "))))
}
