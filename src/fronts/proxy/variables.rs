//! The environment variables that tune the proxy.

use std::time::Duration;

use super::arguments::ProxiedAgent;
use crate::{
    dialects::{Options, Trust},
    env::Environment,
    messages::{ErrorCode, Fault},
};

const LONGEST_SECONDS: f64 = 365.0 * 24.0 * 60.0 * 60.0;

pub(super) fn apply(env: &Environment, agent: ProxiedAgent, options: &mut Options) -> Result<(), Fault> {
    options.keep_orphans = !is_on(env, "AGENTPROXY_KILL_ORPHANS");
    if is_on(env, "AGENTPROXY_TRUST") {
        options.trust = Trust::Yes;
    }

    let timeouts = &mut options.timeouts;
    timeouts.grace = Duration::from_secs(2);
    for (name, timeout) in [
        ("AGENTPROXY_STARTUP_S", &mut timeouts.startup),
        ("AGENTPROXY_FALLBACK_IDLE_S", &mut timeouts.idle),
        ("AGENTPROXY_FALLBACK_QUIET_S", &mut timeouts.quiet),
        ("AGENTPROXY_FALLBACK_STALL_S", &mut timeouts.stall),
        ("AGENTPROXY_FALLBACK_UNMATCHED_S", &mut timeouts.unmatched),
    ] {
        set(env, name, timeout)?;
    }
    if matches!(agent, ProxiedAgent::Codex) {
        set(env, "AGENTPROXY_CODEX_STARTUP_S", &mut timeouts.startup)?;
    }
    if options.takes_input {
        set(env, "AGENTPROXY_INPUT_TIMEOUT_S", &mut timeouts.input)?;
    }
    Ok(())
}

fn is_on(env: &Environment, name: &str) -> bool {
    let value = env.get(name).map(|value| value.to_string_lossy().trim().to_lowercase());
    matches!(value.as_deref(), Some("1" | "true" | "yes"))
}

fn set(env: &Environment, name: &str, timeout: &mut Duration) -> Result<(), Fault> {
    let Some(value) = env.get(name).map(|value| value.to_string_lossy()) else {
        return Ok(());
    };
    let seconds = value.trim().parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= LONGEST_SECONDS);
    *timeout = seconds.map(Duration::from_secs_f64).ok_or_else(|| {
        let message =
            format!("{name} is '{value}', but must be a number of seconds above 0 and at most {LONGEST_SECONDS}");
        Fault::new(ErrorCode::BadOptions, message)
    })?;
    Ok(())
}
