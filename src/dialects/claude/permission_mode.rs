//! The permission mode that Claude begins in, and how a mode is reported.

use super::{launch::refusal, rules::check_permission_mode, settings::Layers, trust::Sources};
use crate::{
    dialects::{Launch, Options, Site},
    messages::{Fault, Observation, Permissions},
};

const BYPASS: &str = "bypassPermissions";

/// How tools are guarded in this permission mode. Claude reports `manual` by its older name, `default`.
pub(super) fn permissions_of(mode: &str) -> Permissions {
    let mode = if mode == "default" { "manual" } else { mode };
    Permissions { bypass: mode == BYPASS, mode: Some(mode.to_owned()), sandbox: None }
}

/// The fact that Claude is in this permission mode.
pub(super) fn permissions_in(mode: &str) -> Observation {
    Observation::Permissions(permissions_of(mode))
}

/// Adds the mode to the launch, and gives the one that Claude will begin in.
pub(super) fn choose(
    options: &Options,
    site: &Site<'_>,
    layers: &Layers,
    sources: &Sources,
    launch: &mut Launch,
) -> Result<String, Fault> {
    let stated = options.permission_mode.as_deref();
    if options.bypass_permissions && stated.is_some() && !site.is_woken {
        return Err(refusal("a permission mode cannot be combined with bypassing permissions"));
    }
    if options.bypass_permissions && !layers.forbid_bypassing() {
        // A session that was parked in plan mode wakes in it.
        if stated != Some("plan") {
            launch.args(["--dangerously-skip-permissions"]);
            return Ok(BYPASS.to_owned());
        }
        launch.args(["--allow-dangerously-skip-permissions"]);
    }
    let mode = stated.or(layers.strict_default_mode()).unwrap_or("manual");
    // A woken session has the mode that Claude last reported, which nobody has checked.
    check_permission_mode(mode)?;
    launch.args(["--permission-mode", mode]);
    Ok(mode_that_holds(mode, layers, sources).to_owned())
}

/// The caller's own arguments beat our mode, and settings can forbid two of the modes.
fn mode_that_holds<'a>(ours: &'a str, layers: &Layers, sources: &'a Sources) -> &'a str {
    let mut mode = ours;
    let mut args = sources.args.iter().filter_map(|arg| arg.to_str());
    while let Some(arg) = args.next() {
        match arg {
            "--dangerously-skip-permissions" if !layers.forbid_bypassing() => return BYPASS,
            "--permission-mode" => mode = args.next().unwrap_or(mode),
            _ => mode = arg.strip_prefix("--permission-mode=").unwrap_or(mode),
        }
    }
    let disables = |setting: &&str| layers.value(setting).is_some_and(|(value, _)| value == "disable");
    match mode {
        BYPASS if layers.forbid_bypassing() => "manual",
        "auto" if ["/disableAutoMode", "/permissions/disableAutoMode"].iter().any(disables) => "manual",
        mode => mode,
    }
}
