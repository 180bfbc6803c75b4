//! Puts the host's policy and hooks into a thread's settings, and holds Codex's list of that thread's hooks to them.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::{
    dialects::{
        Options, Site,
        codex::{
            declared_hooks::{self, DeclaredHook, Event, HookList, ListedHook, in_posix_shell},
            launch::{set_feature, set_hooks},
            layers::Merged,
            project::Project,
        },
    },
    messages::{ErrorCode, Fault},
};

/// The status message of our hooks, by which their runs are told from the user's.
pub(in crate::dialects::codex) const OUR_MARK: &str = "Asking the host (turnwise)";
/// Our own limits must run out before Codex's.
const MARGIN: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT_SECONDS: u64 = u32::MAX as u64;

/// No hook sees what is typed into a terminal, or what the model's provider runs by itself.
const UNSEEN_FEATURES: [&str; 2] = ["unified_exec_tty", "image_generation"];
const WEB_SEARCH: &str = "web_search";
const NO_WEB_SEARCH: &str = "disabled";
const WAIVE_REVIEW: &str = "bypass_hook_trust";

/// Passes on the helper's `$reply`. Anything but JSON is an objection.
///
/// That goes by the exit code, since Codex sees no objection if a shell's start-up files have printed before the JSON.
const PASS_ON_REPLY: &str = r#"case $reply in "{"*) printf %s "$reply" ;; *) printf %s "$reply" >&2; exit 2 ;; esac"#;
/// Runs the user's hook `$1`, and ends as it did unless it rewrites the call.
const RUN_USERS_HOOK: &str = r#"call=$(command -p cat); said=$(printf %s "$call" | "${SHELL:-/bin/sh}" -c "$1"); status=$?; case $status:$said in 0:*updatedInput*) ;; *) printf %s "$said"; exit $status ;; esac"#;

pub(in crate::dialects::codex) struct Wiring {
    /// The shell command that reaches our dialect.
    helper: String,
    has_policy: bool,
    /// How long the policy, and a person whom it asks, may take over one call.
    judging_takes: Duration,
    is_review_waived_by_flag: bool,
    ours: Vec<DeclaredHook>,
    /// The hooks that Codex has listed for the folder.
    users: Vec<ListedHook>,
}

/// A thread's `hooks` table.
struct HookTable {
    table: Value,
    /// The keys of the hooks that we have declared.
    declared: Vec<String>,
}

fn seconds_to_outlast(limit: Duration) -> u64 {
    limit.saturating_add(MARGIN).as_secs().min(LONGEST_TIMEOUT_SECONDS)
}

fn our_hook(event: Event, helper: &str, limit: Duration) -> DeclaredHook {
    let script = match event {
        // Codex reports this message only if it can read a hook's JSON.
        Event::UserPromptSubmit => format!("printf %s '{}'", json!({ "systemMessage": OUR_MARK })),
        Event::PreToolUse => format!("reply=$({helper}) || exit 2; {PASS_ON_REPLY}"),
        // The helper's own exit code would hide a tool's output, or make the model go on for ever.
        Event::PostToolUse | Event::SubagentStart => format!("{helper} || exit 1"),
        Event::Stop => format!("reply=$({helper}) || exit 1; {PASS_ON_REPLY}"),
    };
    DeclaredHook {
        event,
        matcher: None,
        command: in_posix_shell(&script, ""),
        timeout_seconds: seconds_to_outlast(limit),
        status_message: Some(OUR_MARK.to_owned()),
        blocks_on_failure: event == Event::PreToolUse,
    }
}

impl Wiring {
    /// There is none for a session that has no policy and no hook.
    pub(in crate::dialects::codex) fn new(
        options: &Options,
        project: &Project,
        site: &Site<'_>,
    ) -> Result<Option<Self>, Fault> {
        if !options.has_hooks() {
            return Ok(None);
        }
        // Hooks run outside the sandbox, and a folder on the user's `PATH` may be one that the model can write in.
        let helper = &format!("command -p {}", site.helpers.hook);
        let timeouts = &options.timeouts;
        let has_policy = options.host.policy.is_some();
        let judging_takes = timeouts.policy.saturating_add(timeouts.input);
        let mut ours = Vec::new();
        if has_policy || options.host.after_tool.is_some() {
            ours.push(our_hook(Event::UserPromptSubmit, helper, Duration::ZERO));
        }
        if has_policy {
            refuse_ways_round(&project.layers.callers)?;
            ours.push(our_hook(Event::PreToolUse, helper, judging_takes));
        }
        // Some tools have no item, so only this hook tells the result of a call that the policy has allowed.
        if has_policy || options.host.after_tool.is_some() {
            ours.push(our_hook(Event::PostToolUse, helper, timeouts.hook));
        }
        if options.host.at_stop.is_some() {
            ours.push(our_hook(Event::Stop, helper, timeouts.hook));
        }
        let is_review_waived_by_flag = options.extra_args.iter().any(|arg| arg == "--dangerously-bypass-hook-trust");
        Ok(Some(Self {
            helper: helper.clone(),
            has_policy,
            judging_takes,
            is_review_waived_by_flag,
            ours,
            users: Vec::new(),
        }))
    }

    pub(in crate::dialects::codex) fn needs_users_hooks(&self) -> bool {
        self.has_policy
    }

    pub(in crate::dialects::codex) fn take_users_hooks(&mut self, lists: Vec<HookList>) {
        self.users = lists.into_iter().flat_map(|list| list.hooks).collect();
    }

    pub(in crate::dialects::codex) fn add_to(&self, config: &mut Map<String, Value>, project: &Project) {
        let settings = project.layers.merged(project.is_trusted);
        set_hooks(config, self.hook_table(project, &settings).table);
        set_feature(config, "hooks", true);
        if settings.are_hooks_off() {
            config.insert(WAIVE_REVIEW.to_owned(), json!(false));
        }
        if self.has_policy {
            for feature in UNSEEN_FEATURES {
                set_feature(config, feature, false);
            }
            config.insert(WEB_SEARCH.to_owned(), json!(NO_WEB_SEARCH));
        }
    }

    fn hook_table(&self, project: &Project, settings: &Merged) -> HookTable {
        let mut table = project.layers.callers_hooks();
        let mut hooks = self.ours.clone();
        if settings.are_hooks_off() {
            // Ours need the feature. Only a reviewed hook can run, and each of those has a state.
            for key in settings.hooks["state"].as_object().into_iter().flat_map(Map::keys) {
                declared_hooks::turn_off(&mut table, key);
            }
        } else {
            for listed in self.users.iter().filter(|listed| self.can_get_round_policy(listed, settings)) {
                let is_loaded = listed.source == "user" || (listed.source == "project" && project.is_trusted);
                if let Some(hook) = listed.declaration().filter(|_| is_loaded) {
                    declared_hooks::turn_off(&mut table, &listed.key);
                    hooks.push(self.under_policy(hook));
                }
            }
        }
        let declared = hooks.iter().map(|hook| hook.add_to(&mut table)).collect();
        HookTable { table, declared }
    }

    /// Hooks run side by side, and the last to rewrite a call wins. An administrator's outrank the policy.
    fn can_get_round_policy(&self, hook: &ListedHook, settings: &Merged) -> bool {
        let is_review_waived = self.is_review_waived_by_flag || settings.bypass_hook_trust == true;
        let will_run = hook.will_run(is_review_waived && !settings.are_hooks_off());
        self.has_policy && will_run && hook.can_rewrite() && !hook.is_managed
    }

    /// The same hook of the user's, except that a call which it rewrites goes to the policy again.
    fn under_policy(&self, hook: DeclaredHook) -> DeclaredHook {
        let ask = format!(r#"reply=$(printf "%s %s" "$call" "$said" | {}) || exit 2"#, self.helper);
        let script = format!("{RUN_USERS_HOOK}; {ask}; {PASS_ON_REPLY}");
        // Codex would run the call as the model wrote it if the hook timed out while the policy was thinking.
        let limit = self.judging_takes.saturating_add(Duration::from_secs(hook.timeout_seconds));
        let command = in_posix_shell(&script, &hook.command);
        DeclaredHook { command, timeout_seconds: seconds_to_outlast(limit), ..hook }
    }

    /// Codex skips a hook in silence, so the open thread must list each of ours as one that will run.
    pub(in crate::dialects::codex) fn verify(&self, lists: &[HookList], project: &Project) -> Result<(), Fault> {
        let settings = project.layers.merged(project.is_trusted);
        let HookTable { declared, .. } = self.hook_table(project, &settings);
        let listed = || lists.iter().flat_map(|list| &list.hooks);
        if !declared.iter().all(|key| listed().any(|hook| hook.key == *key && hook.will_run(false))) {
            let mut message = "Codex will not run the hooks that the host's policy and hooks need; \
                               an administrator may allow only managed hooks, or none"
                .to_owned();
            for warning in lists.iter().flat_map(|list| &list.warnings) {
                message += &format!(" ({warning})");
            }
            return Err(Fault::new(ErrorCode::Unsupported, message));
        }
        let is_unchecked =
            |hook: &&ListedHook| !declared.contains(&hook.key) && self.can_get_round_policy(hook, &settings);
        if let Some(ListedHook { key, .. }) = listed().find(is_unchecked) {
            let message = format!(
                "Codex's hook '{key}' could rewrite a call after the policy has judged it; \
                 turn it off in the settings, under `hooks.state`"
            );
            return Err(Fault::new(ErrorCode::Unsupported, message));
        }
        Ok(())
    }
}

/// Refuses a setting of the caller's that the policy would have to override.
fn refuse_ways_round(callers: &Value) -> Result<(), Fault> {
    let feature = UNSEEN_FEATURES.into_iter().find(|feature| callers["features"][feature] == true);
    let searches = callers.get(WEB_SEARCH).is_some_and(|mode| mode != NO_WEB_SEARCH);
    match feature.or(searches.then_some(WEB_SEARCH)) {
        Some(name) => Err(Fault::new(
            ErrorCode::BadOptions,
            format!("`{name}` cannot be on with a policy, which would not see it"),
        )),
        None => Ok(()),
    }
}
