//! A provider lists its features, and whatever it does not list is refused by name.

use std::{path::Path, time::Instant};

use serde_json::json;
use turnwise::{
    Claude, Codex, Driver, ErrorCode, EventKind, Fault, Feature, Features, Image, Isolated, McpServer, Prompt, Replay,
    Sandbox, Subagent, Trust,
    dialects::{Dialect, Effects, Input, Launch, Options, Plan, Provider, Site},
    messages::{Action, Command, Observation},
    tracker::Config,
};

use crate::{Agent, assert_refused};

/// A third party's provider, with only the required methods.
struct Plain;

impl Provider for Plain {
    fn name(&self) -> &str {
        "plain"
    }

    fn program(&self) -> &Path {
        Path::new("cat")
    }

    fn install_hint(&self) -> &str {
        "install coreutils"
    }

    fn plan(&self, _: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        Ok(Plan { launch: Launch { env: site.env, ..Launch::default() }, dialect: Box::new(Plain) })
    }
}

impl Dialect for Plain {
    fn handle_input(&mut self, _: Input<'_>, _: Instant, _: &mut Effects) {}

    fn handle_action(&mut self, _: Action, _: Instant, _: &mut Effects) {}
}

fn image() -> Image {
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(1, 1).write_to(&mut png, image::ImageFormat::Png).unwrap();
    Image::new(png.into_inner()).unwrap()
}

#[tokio::test]
async fn a_provider_with_default_features_refuses_every_option_by_name() {
    let driver = Driver::new(Plain).unwrap();
    let run = || driver.run("hi");
    for (request, name) in [
        (run().model("large"), "`model`"),
        (run().effort("high"), "`effort`"),
        (run().system_prompt("Be brief."), "`system_prompt`"),
        (run().append_system_prompt("Be brief."), "`append_system_prompt`"),
        (run().interpret_prompts(), "`interpret_prompts`"),
        (run().image(image()), "images"),
        (run().schema(json!({ "type": "object" })), "`schema`"),
        (run().deltas(), "`deltas`"),
        (run().resume("earlier"), "`resume`"),
        (run().resume_latest(), "`resume_latest`"),
        (run().fork(), "`fork`"),
        (run().session_id("mine"), "`session_id`"),
        (run().mcp_server("tools", McpServer::http("http://127.0.0.1/")), "`mcp_server`"),
        (run().subagent("helper", Subagent::default()), "`subagent`"),
        (run().allow("Read"), "`allow`"),
        (run().deny("Bash"), "`deny`"),
        (run().permission_mode("plan"), "`permission_mode`"),
        (run().sandbox(Sandbox::ReadOnly), "`sandbox`"),
        (run().bypass_permissions(), "`bypass_permissions`"),
        (run().trust(Trust::AsSaved), "`trust`"),
        (run().add_dir("/"), "`add_dir`"),
        (run().take_input(), "`take_input`"),
        (run().max_turns(1), "`max_turns`"),
        (run().max_budget_usd(1.0), "`max_budget_usd`"),
        (run().settings([("theme", json!("dark"))]), "`settings`"),
        (run().args(["-u"]), "`args`"),
    ] {
        assert_refused(request, name).await;
    }
    assert_eq!(driver.clone().isolated(Isolated::api_key("made-up")).unwrap_err().code, ErrorCode::Unsupported);

    let honoured_by_the_runtime = run().cwd("/").keep_orphans().ignore_concurrency_limit();
    honoured_by_the_runtime.stream().await.unwrap();
}

#[tokio::test]
async fn options_never_erase_an_earlier_call() {
    let driver = Driver::new(Plain).unwrap();
    assert_refused(driver.run("hi").deny("Bash").options(Options::default()), "`options`").await;
    let fault = driver.session().cwd("/").options(Options::default()).start().await.unwrap_err();
    assert_eq!(fault.code, ErrorCode::BadOptions);
    driver.session().options(Options::default()).cwd("/").start().await.unwrap();
}

fn providers() -> [Box<dyn Provider>; 4] {
    [
        Box::new(Claude::on_path()),
        Box::new(Claude::on_path().tui()),
        Box::new(Codex::on_path()),
        Box::new(Codex::on_path().exec()),
    ]
}

#[test]
fn the_accessors_give_their_released_answers() {
    let answers = |has: fn(&dyn Provider) -> bool| providers().map(|provider| has(&*provider));
    assert_eq!(answers(|it| it.resumer().is_some()), [true, true, true, true]);
    assert_eq!(answers(|it| it.schema_constrainer().is_some()), [true, false, true, true]);
    assert_eq!(answers(|it| it.tool_lists().is_some()), [true, true, false, false]);
    assert_eq!(answers(|it| it.turn_limiter().is_some()), [true, false, false, false]);
    assert_eq!(answers(|it| it.subagent_definer().is_some()), [true, true, false, false]);
    assert_eq!(answers(|it| it.image_reader().is_some()), [true, false, true, true]);
    assert_eq!(answers(|it| it.task_stopper().is_some()), [true, false, true, false]);
    assert_eq!(answers(|it| it.block_reporter().is_some()), [true, true, true, true]);
    assert_eq!(answers(|it| it.concurrency_limiter().is_some()), [false, false, true, true]);
    assert_eq!(answers(|it| it.model_resolver().is_some()), [true, true, true, true]);
    assert_eq!(answers(|it| it.isolator().is_some()), [true, true, true, true]);
    assert_eq!(answers(|it| it.sharer().is_some()), [false, false, true, false]);
    assert_eq!(answers(|it| it.prompt_filter().is_some()), [false, true, false, false]);
}

#[tokio::test]
async fn ready_lists_what_this_session_can_do() {
    for agent in [Agent::Claude, Agent::ClaudeTui, Agent::Codex] {
        let (_bed, driver) = agent.start();
        let (session, mut events) = driver.session().deltas().open().await.unwrap();
        let ready = json!(events.next().await.unwrap());
        let mut expected = driver.provider().features();
        expected.remove(Feature::InputRequests);
        assert_eq!(ready["features"], json!(expected), "{agent:?}");
        assert!(ready["features"].as_array().unwrap().contains(&json!("resume_latest")), "{agent:?}");
        session.close().await.unwrap();
    }
}

#[test]
fn only_a_handshake_narrows_the_features() {
    let now = Instant::now();
    let ready = Observation::Ready { session_id: "id".to_owned(), project_trusted: false };
    let lacks_images = Observation::Lacks(Feature::Images);
    for (facts, is_narrowed) in [([&lacks_images, &ready], true), ([&ready, &lacks_images], false)] {
        let mut config = Config::default();
        config.features = Features::from([Feature::Images]);
        let mut replay = Replay::new(Box::new(Plain), config, now);
        for fact in facts {
            replay.observe(fact.clone(), now);
        }
        let EventKind::Ready(ready) = replay.take_events().remove(0).kind else {
            panic!("the stream does not begin with `ready`");
        };
        assert_eq!(ready.features.contains(Feature::Images), !is_narrowed);
        let refusal = replay.command(Command::Submit(Prompt::from("look").image(image())), now).err();
        assert_eq!(refusal.map(|fault| fault.code), is_narrowed.then_some(ErrorCode::Unsupported));
    }
}
