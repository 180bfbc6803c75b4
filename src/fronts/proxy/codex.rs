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
    let was_bypassing = options.bypass_permissions;
    while let Some(word) = words.next() {
        match word.name.as_str() {
            _ if words.shared_flag(&word, options)? => {}
            "--model" | "-m" => options.model = Some(words.value(&word)?),
            "--sandbox" | "-s" => options.sandbox = Some(sandbox(&words.value(&word)?)?),
            "-c" => match words.value(&word)? {
                pair if pair.contains('=') => add_override(pair, options)?,
                _ => {
                    return Err(refusal(
                        "-c needs key=value with --agent codex; to continue a session, use --continue",
                    ));
                }
            },
            name => return Err(refusal(format!("{name} is not supported with --agent codex"))),
        }
    }
    match options.sandbox {
        Some(Sandbox::DangerFullAccess) if !was_bypassing => {
            return Err(conflicts_with_approvals("--sandbox danger-full-access"));
        }
        Some(Sandbox::DangerFullAccess) | None => {}
        // A client that states a sandbox gets that sandbox, and no bypass.
        Some(_) => options.bypass_permissions = false,
    }
    Ok(())
}

/// An override that says how commands are guarded is a statement too, which bypassing must not undo.
fn add_override(pair: String, options: &mut Options) -> Result<(), Fault> {
    let (key, value) = pair.split_once('=').unwrap_or_default();
    let value = value.trim().trim_matches(['"', '\'']);
    match key.trim() {
        // Codex itself says what is wrong with any other value.
        "sandbox_mode" => options.sandbox = value.parse().ok().or(options.sandbox),
        "default_permissions" => options.bypass_permissions = false,
        "approval_policy" if value != "never" => options.bypass_permissions = false,
        _ => {}
    }
    options.extra_args.extend(["-c".into(), pair.into()]);
    Ok(())
}

fn sandbox(name: &str) -> Result<Sandbox, Fault> {
    name.parse()
        .map_err(|_| refusal(format!("--sandbox must be one of {}, not '{name}'", Sandbox::VARIANTS.join(", "))))
}
