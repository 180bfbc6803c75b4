//! All that the tests which serve every agent know of the vendors: how to start one, and how to script its model.

use std::{fs, path::Path};

use serde_json::{Value, json};
use turnwise::{
    Configuration, Driver, ForRun, ForSession, Prompt, Request, Sandbox,
    dialects::Provider,
    env::Environment,
    testkit::{Cli, Step, Testbed},
};

/// A real agent in a testbed.
pub struct Setup {
    pub bed: Testbed,
    pub driver: Driver,
    pub tools: ModelTools,
    pub words: Words,
    model: Option<&'static str>,
    sandbox: Option<Sandbox>,
}

/// The steps by which the scripted model uses this agent's tools.
pub struct ModelTools {
    pub command: fn(&str) -> Step,
    pub command_that_needs_approval: fn(&str) -> Step,
    pub command_in_background: fn(&str) -> Step,
    /// Replaces the line `old` of a file by `new`.
    pub edit: fn(&Path) -> Vec<Step>,
    pub view_image: fn(&Path) -> Step,
    pub delegate: fn(&str) -> Step,
    /// Launches a subagent that has the host's tools.
    pub delegate_with_host_tools: fn(&str) -> Step,
    pub plan: fn(&str) -> Step,
}

/// The vendor's own words for what every agent has.
pub struct Words {
    /// What the model sees before the name of a host's tool.
    pub host_tool_prefix: &'static str,
    /// A model that is not the one which a session starts with.
    pub other_model: &'static str,
    /// Where a request to the model states the effort.
    pub effort_pointer: &'static str,
    /// With these settings, a command makes a file in the project unasked.
    pub may_write: Configuration,
    pub may_not_write: Configuration,
}

impl Setup {
    pub fn claude(provider: impl Provider) -> Self {
        let bed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
        let mut env = Environment::from_iter(bed.env());
        env.set("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1");
        let bash = |command: &str| Step::tool("Bash", json!({"command": command}));
        let delegate = |work: &str| Step::tool("Agent", json!({"description": "help", "prompt": work}));
        let tools = ModelTools {
            command: bash,
            command_that_needs_approval: bash,
            command_in_background: |command| Step::tool("Bash", json!({"command": command, "run_in_background": true})),
            edit: |file| {
                let edit = json!({"file_path": file, "old_string": "old", "new_string": "new"});
                vec![Step::tool("Read", json!({"file_path": file})), Step::tool("Edit", edit)]
            },
            view_image: |file| Step::tool("Read", json!({"file_path": file})),
            delegate,
            delegate_with_host_tools: delegate,
            plan: |text| Step::tool("TaskCreate", json!({"subject": text, "description": text})),
        };
        let words = Words {
            host_tool_prefix: "mcp__host__",
            other_model: "claude-sonnet-4-6",
            effort_pointer: "/output_config/effort",
            may_write: Configuration::default().permission_mode("acceptEdits"),
            may_not_write: Configuration::default().permission_mode("manual"),
        };
        let driver = Driver::with_environment(provider, env).unwrap();
        Self { bed, driver, tools, words, model: None, sandbox: None }
    }

    pub fn codex(provider: impl Provider) -> Self {
        let bed = Testbed::new().unwrap().with_cli(Cli::Codex).unwrap();
        let settings = bed.home().join(".codex/config.toml");
        let own = "tools.update_plan.enabled = true\nsandbox_workspace_write.exclude_slash_tmp = true\n";
        fs::write(&settings, own.to_owned() + &fs::read_to_string(&settings).unwrap()).unwrap();
        let tools = ModelTools {
            command: |command| Step::tool("exec_command", json!({"cmd": command})),
            command_that_needs_approval: |command| {
                let input =
                    json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "why not"});
                Step::tool("exec_command", input)
            },
            command_in_background: |command| Step::tool("exec_command", json!({"cmd": command, "yield_time_ms": 250})),
            edit: |file| {
                let patch =
                    format!("*** Begin Patch\n*** Update File: {}\n@@\n-old\n+new\n*** End Patch\n", file.display());
                vec![Step::tool("apply_patch", json!(patch))]
            },
            view_image: |file| Step::tool("view_image", json!({"path": file})),
            delegate: |work| {
                Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", json!({"message": work}))
            },
            delegate_with_host_tools: |work| {
                let input = json!({"message": work, "fork_context": true});
                Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", input)
            },
            plan: |text| Step::tool("update_plan", json!({"plan": [{"step": text, "status": "pending"}]})),
        };
        let words = Words {
            host_tool_prefix: "",
            other_model: "gpt-6-luna",
            effort_pointer: "/reasoning/effort",
            may_write: Configuration::default().sandbox(Sandbox::WorkspaceWrite),
            may_not_write: Configuration::default().sandbox(Sandbox::ReadOnly),
        };
        let driver = bed.driver(provider).unwrap();
        // Only this model gives its subagent a task that the scripted model can read.
        Self { bed, driver, tools, words, model: Some("gpt-5.5"), sandbox: Some(Sandbox::WorkspaceWrite) }
    }

    pub fn run(&self, prompt: impl Into<Prompt>) -> Request<ForRun> {
        self.adjust(self.driver.run(prompt))
    }

    pub fn session(&self) -> Request<ForSession> {
        self.adjust(self.driver.session())
    }

    /// A session in which only the host's own code stands between the model and a tool.
    pub fn bypassing_session(&self) -> Request<ForSession> {
        self.place(self.driver.session()).bypass_permissions()
    }

    /// The name by which the model knows a tool of the host's.
    pub fn host_tool_name(&self, name: &str) -> String {
        format!("{}{name}", self.words.host_tool_prefix)
    }

    pub fn call_host(&self, name: &str, input: Value) -> Step {
        Step::tool(self.host_tool_name(name), input)
    }

    fn adjust<Kind>(&self, request: Request<Kind>) -> Request<Kind> {
        match self.sandbox {
            Some(sandbox) => self.place(request).sandbox(sandbox),
            None => self.place(request),
        }
    }

    /// Gives the request its folder and its model.
    fn place<Kind>(&self, request: Request<Kind>) -> Request<Kind> {
        match self.model {
            Some(model) => request.cwd(self.bed.project()).model(model),
            None => request.cwd(self.bed.project()),
        }
    }
}
