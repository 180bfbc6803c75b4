//! Anything, in any order: the tracker must keep its promises whatever a dialect or a client does.

use std::{collections::HashMap, time::Duration};

use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::json;
use turnwise::{
    EventKind, Failure, Fault, Feature, Shutdown,
    messages::{
        Action, Approval, Ask, Asked, Basis, Choice, Command, Content, ContextUse, Ending, ErrorCode, FileChange,
        FileDiff, FinishedCall, Hook, HostAnswer, HostCall, HostCallId, HostRequest, Notice, NoticeKind, Observation,
        OrphanEnd, OrphanStatus, PendingCall, Permissions, PlanItem, PlanStatus, PolicyDecision, Process, Question,
        Reply, RequestId, Resolution, Stopping, TaskId, TaskKind, TaskRef, TaskStart, TaskStatus, Ticket, ToolAction,
        ToolResult, ToolStatus, ToolUse, Usage,
    },
    testkit::strategies::{commands, waits},
};

use crate::session::{Session, Step};

/// Few ids, so that they collide.
fn name() -> impl Strategy<Value = String> + Clone {
    (0..3_u8).prop_map(|number| format!("x{number}"))
}

fn task() -> impl Strategy<Value = TaskId> + Clone {
    name().prop_map(TaskId)
}

fn ending() -> impl Strategy<Value = Ending> {
    select(vec![
        Ending::success(Basis("marker:done")),
        Ending::cancelled(Basis::INTERRUPTED),
        Ending::cancelled(Basis("marker:own_cancel")),
        Ending::failed(Basis("marker:api_error"), Failure::Api, "no"),
    ])
}

pub fn task_kind() -> impl Strategy<Value = TaskKind> {
    select(vec![TaskKind::Shell, TaskKind::Monitor, TaskKind::Agent, TaskKind::Unknown])
}

pub fn task_started(id: TaskId, kind: TaskKind) -> Observation {
    Observation::TaskStarted(TaskStart::new(TaskRef { id, kind }))
}

pub fn task_ended(id: TaskId, wakes: bool) -> Observation {
    Observation::TaskEnded { id, status: TaskStatus::Completed, exit_code: Some(0), output: None, wakes }
}

pub fn asked(key: String, is_approval: bool, blocking: bool, task: Option<TaskId>) -> Observation {
    let ask = match is_approval {
        true => Ask::Approval(Approval::new("T", "op", ToolAction::Other)),
        false => {
            let mut question = Question::default();
            question.options = vec![Choice::default(); 2];
            Ask::Questions(vec![question])
        }
    };
    let mut asked = Asked::new(key, ask);
    asked.blocking = blocking || is_approval;
    asked.task = task;
    Observation::InputAsked(Box::new(asked))
}

fn content() -> impl Strategy<Value = Content> {
    let action = select(vec![
        ToolAction::Other,
        ToolAction::Run { command: "ls".to_owned() },
        ToolAction::Write { paths: vec!["/a".into()] },
    ]);
    let status = select(vec![ToolStatus::Completed, ToolStatus::Failed, ToolStatus::Denied, ToolStatus::Cancelled]);
    let result = |(id, status, has_diff): (String, ToolStatus, bool)| {
        let mut result = ToolResult::new(id, status, json!(""));
        result.diffs.extend(has_diff.then(|| FileDiff::new("/a", FileChange::Modified, "")));
        Content::from(result)
    };
    prop_oneof![
        3 => name().prop_map(Content::Text),
        1 => name().prop_map(Content::Thinking),
        1 => name().prop_map(Content::TextDelta),
        1 => name().prop_map(Content::ThinkingDelta),
        5 => (name(), action).prop_map(|(id, action)| ToolUse::new(id, "T", json!({}), action).into()),
        5 => (name(), status, any::<bool>()).prop_map(result),
    ]
}

/// The facts that open and close nothing.
fn remark() -> impl Strategy<Value = Observation> {
    let mut usage = Usage::default();
    usage.output_tokens = u64::MAX;
    usage.cost_usd = Some(0.5);
    select(vec![
        Observation::Permissions(Permissions::default()),
        Observation::Plan(vec![PlanItem::new("look", PlanStatus::Pending)]),
        Observation::Context(ContextUse::new(1, Some(2))),
        Observation::Used(usage),
        Observation::Model("m".to_owned()),
        Observation::Denied("T".to_owned()),
        Observation::Lacks(Feature::StopTask),
        Observation::Activity,
        Observation::Busy(true),
        Observation::Busy(false),
        Observation::Scheduled(true),
        Observation::Scheduled(false),
        Observation::PermissionMode("plan".to_owned()),
        Observation::Notice(Notice::new(NoticeKind::Warning, "mind")),
        Observation::Error(Fault::new(ErrorCode::Dialog, "closed")),
        // A dialect can pass on a fault that it read from another session's stream.
        Observation::Error(
            serde_json::from_value(json!({"error": "theirs", "code": "closed", "fatal": true})).unwrap(),
        ),
    ])
}

fn host_call() -> impl Strategy<Value = Observation> {
    let call = PendingCall::new(ToolUse::new("u", "T", json!({}), ToolAction::Other), "/".into());
    let tool = |(name, input)| HostRequest::Tool { name, input, tool_use_id: None };
    let request = prop_oneof![
        3 => (name(), select(vec![json!({"n": 1}), json!({"n": 2}), json!({})])).prop_map(tool),
        3 => Just(HostRequest::Policy(call.clone())),
        1 => Just(HostRequest::Hook(Hook::AfterTool(Box::new(FinishedCall::new(call, "out".into()))))),
        1 => Just(HostRequest::Hook(Hook::Stop(Stopping::new("done".into())))),
    ];
    (name(), request, option::of(task())).prop_map(|(key, request, task)| {
        let mut call = HostCall::new(key, request);
        call.task = task;
        Observation::HostCalled(Box::new(call))
    })
}

fn host_answer() -> impl Strategy<Value = Step> {
    let answer = select(vec![
        HostAnswer::Tool("done".into()),
        HostAnswer::Policy(PolicyDecision::Allow),
        HostAnswer::Policy(PolicyDecision::Ask),
        HostAnswer::Policy(PolicyDecision::Ask),
        HostAnswer::Policy(PolicyDecision::deny("no")),
        HostAnswer::Hook(Some("mind".into())),
        HostAnswer::Failed("panicked".into()),
    ]);
    (1..5_u64, answer).prop_map(|(id, answer)| Step::Host(HostCallId(id), answer))
}

/// Every kind of [`Observation`].
fn fact() -> impl Strategy<Value = Observation> {
    let ticket = || (1..6_u64).prop_map(Ticket);
    let process = || (1..4_u32).prop_map(Process::new);
    let exited = |process| {
        let mut end = OrphanEnd::new(process, OrphanStatus::Exited);
        end.exit_code = Some(0);
        end
    };
    let reason = select(vec![Resolution::Answered, Resolution::BackendClosed, Resolution::Error]);
    let request = (name(), any::<(bool, bool)>(), option::of(task()));
    let subagent_content = (task(), option::of(name()), content());
    let last_word = select(vec![
        Observation::Failed(Fault::new(ErrorCode::AgentExited, "gone")),
        Observation::Finished,
        Observation::Gone,
    ]);
    prop_oneof![
        40 => ticket().prop_map(Observation::PromptAccepted),
        5 => (ticket(), ending()).prop_map(|(ticket, ending)| Observation::PromptRefused(ticket, ending)),
        15 => option::of(task()).prop_map(|caused_by| Observation::TurnOpened { caused_by }),
        30 => content().prop_map(Observation::Content),
        10 => subagent_content.prop_map(|(task, tool_use_id, content)| Observation::TaskContent { task, tool_use_id, content }),
        30 => remark(),
        25 => ending().prop_map(Observation::TurnEnded),
        2 => Just(Observation::Stuck(Ending::failed(Basis("fallback:quiet"), Failure::Stalled, "quiet"))),
        15 => (task(), task_kind()).prop_map(|(id, kind)| task_started(id, kind)),
        5 => task().prop_map(Observation::TaskAwaited),
        15 => (task(), any::<bool>()).prop_map(|(id, wakes)| task_ended(id, wakes)),
        20 => request.prop_map(|(key, (approval, blocking), task)| asked(key, approval, blocking, task)),
        10 => (name(), reason).prop_map(|(key, reason)| Observation::InputClosed { key, reason }),
        5 => process().prop_map(Observation::OrphanStarted),
        5 => process().prop_map(move |process| Observation::OrphanEnded(exited(process))),
        2 => name().prop_map(Observation::SessionChanged),
        2 => name().prop_map(|session_id| Observation::Ready { session_id, project_trusted: true }),
        25 => host_call(),
        4 => name().prop_map(Observation::HostCallWithdrawn),
        12 => ticket().prop_map(Observation::SteerTaken),
        12 => ticket().prop_map(Observation::SteerReturned),
        15 => select(vec![Ok(None), Ok(None), Err(Fault::new(ErrorCode::BadOptions, "no"))]).prop_map(Observation::Configured),
        2 => last_word,
    ]
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        60 => vec(fact(), 1..3).prop_map(Step::Facts),
        30 => commands().prop_map(Step::Command),
        12 => host_answer(),
        8 => waits().prop_map(Step::Wait),
        1 => select(vec![Shutdown::Finish, Shutdown::Now("stop".to_owned())]).prop_map(Step::Shutdown),
    ];
    // Mostly ready first, sometimes late, as for an agent that has no id before its prompt.
    (vec(step, 0..80), prop_oneof![4 => Just(0), 1 => 0..6_usize]).prop_map(|(mut steps, at)| {
        steps.insert(at.min(steps.len()), Session::ready());
        steps
    })
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn any_prefix_and_an_exit_keep_every_invariant(steps in steps(), takes_input: bool) {
        let mut session = Session::new(takes_input);
        for step in steps {
            session.step(step);
        }
        session.step(Step::Facts(vec![Observation::Gone]));
        session.assert_invariants();
        prop_assert!(session.tracker.closed().is_some());
        prop_assert_eq!(session.tracker.deadline(), None);
    }

    #[test]
    fn a_tracker_goes_on_from_the_events_of_another(before in steps(), after in steps(), takes_input: bool, is_fatal: bool) {
        let mut session = Session::new(takes_input);
        let mut ahead = Session::new(takes_input);
        // A session that has closed is not resumed, so the cut comes before that.
        for step in before {
            ahead.step(step.clone());
            if ahead.tracker.closed().is_some() {
                break;
            }
            session.step(step);
        }
        let mut reason = Fault::new(ErrorCode::AgentExited, "lost");
        reason.fatal = is_fatal;
        session.resume(reason);
        for step in after {
            session.step(step);
        }
        session.step(Step::Facts(vec![Observation::Gone]));
        session.assert_invariants();
    }

    #[test]
    fn a_key_names_one_turn(steps in steps()) {
        let mut session = Session::new(true);
        for step in steps {
            session.step(step);
        }
        let mut first_turns = HashMap::new();
        for event in &session.events {
            if let EventKind::Ack(ack) = &event.kind && let Some(key) = &ack.key {
                prop_assert_eq!(ack.repeated, first_turns.contains_key(key));
                prop_assert_eq!(*first_turns.entry(key).or_insert(event.turn), event.turn);
            }
        }
    }

    #[test]
    fn the_counts_are_what_is_open(steps in steps(), takes_input: bool) {
        let mut session = Session::new(takes_input);
        for step in steps {
            session.step(step);
            session.assert_counts_match_state();
        }
        session.step(Step::Facts(vec![Observation::Gone]));
        session.assert_invariants();
    }

    /// Only a running tool may take for ever.
    #[test]
    fn an_agent_that_falls_silent_leaves_no_turn_request_call_or_steer_open(steps in steps(), takes_input: bool) {
        let mut session = Session::new(takes_input);
        for step in steps {
            session.step(step);
        }
        let results = (0..3).map(|number| ToolResult::new(format!("x{number}"), ToolStatus::Completed, json!("")));
        session.step(Step::Facts(results.map(Content::from).map(Observation::Content).collect()));
        while session.wait_for_deadline() {}
        let counts = session.tracker.counts();
        prop_assert!(session.tracker.is_stopping() || [counts.user, counts.unowned, counts.input.unwrap_or(0), counts.call, counts.steer] == [0; 5]);
    }

    #[test]
    fn no_prompt_is_delivered_without_the_permit_and_an_idle_session_wants_none(steps in steps(), grants in vec(any::<bool>(), 81)) {
        let mut session = Session::with(|config| config.turns_need_permit = true);
        // The agent needs the permit to start, so it is held until `ready`, which is the first event.
        let mut is_held = true;
        session.step(Step::Permit(is_held));
        let deliveries = |session: &Session| session.actions.iter().filter(|action| matches!(action, Action::Deliver(..))).count();
        for (step, is_free) in steps.into_iter().zip(grants) {
            let before = deliveries(&session);
            session.step(step);
            prop_assert!(is_held || deliveries(&session) == before);
            while is_held != session.tracker.wants_permit() && (is_held || is_free) {
                is_held = !is_held;
                session.step(Step::Permit(is_held));
            }
            let is_idle = !session.events.is_empty() && session.tracker.counts().is_idle() && !session.tracker.is_stopping();
            prop_assert!(!(is_held && is_idle));
        }
        session.step(Step::Facts(vec![Observation::Gone]));
        session.assert_invariants();
        prop_assert!(!session.tracker.wants_permit());
    }

    #[test]
    fn a_time_limit_does_not_count_the_wait_for_a_person(before in 0..60_u64, wait in 0..80_000_u64, whole_session: bool) {
        let mut session = Session::with(|config| {
            config.takes_input = true;
            *if whole_session { &mut config.timeouts.session } else { &mut config.timeouts.turn } = Some(Duration::from_secs(60));
        });
        let seconds = |seconds| Step::Wait(Duration::from_secs(seconds));
        let was_interrupted = |session: &Session| session.actions.iter().any(|action| matches!(action, Action::Interrupt { .. }));
        session.step(Session::ready());
        session.step(Step::Facts(vec![Observation::TurnOpened { caused_by: None }]));
        session.step(seconds(before));
        session.step(Step::Facts(vec![asked("k".into(), true, true, None)]));
        session.step(seconds(wait));
        session.step(Step::Command(Command::Answer { request: RequestId(1), reply: Reply::Dismiss }));
        session.step(seconds(59 - before));
        prop_assert!(!was_interrupted(&session));
        session.step(seconds(1));
        prop_assert!(was_interrupted(&session));
    }

    #[test]
    fn read_boundaries_change_nothing(mut lines in vec(vec(fact(), 1..3), 0..40), size in 1..10_usize) {
        // A finishing session closes at the end of a read on purpose, since the rest of the read may begin another turn.
        lines.retain(|line| !line.contains(&Observation::Finished));
        let play = |size| {
            let mut session = Session::new(true);
            session.step(Session::ready());
            session.step(Step::Command(Command::Submit("hi".into())));
            lines.chunks(size).for_each(|read| session.read(read));
            session.step(Step::Facts(vec![Observation::Gone]));
            session.assert_invariants();
            session.events
        };
        prop_assert_eq!(play(1), play(size));
    }

    #[test]
    fn an_answer_that_races_its_deadline_resolves_once(offset in -2..3_i64, timer_first: bool) {
        let mut session = Session::new(true);
        session.step(Session::ready());
        session.step(Step::Facts(vec![Observation::TurnOpened { caused_by: None }, asked("k".into(), true, true, None)]));
        let request = session.last_request().unwrap();
        let wait = Duration::from_nanos((86_400_000_000_000 + offset) as u64);
        if timer_first { session.step(Step::Wait(wait)) } else { session.skip(wait) }
        session.step(Step::Command(Command::Answer { request, reply: Reply::Allow }));
        session.step(Step::Wait(Duration::from_secs(1)));
        session.step(Step::Facts(vec![Observation::InputClosed { key: "k".into(), reason: Resolution::Answered }]));

        let reasons: Vec<_> = session.events.iter().filter_map(|event| match event.kind {
            EventKind::InputResolved { reason, .. } => Some(reason),
            _ => None,
        }).collect();
        prop_assert_eq!(reasons, [if offset < 0 { Resolution::Answered } else { Resolution::Expired }]);
        prop_assert_eq!(session.actions.len(), 1);
    }
}
