//! The provider: one for every agent, with a [`Profile`] for what is particular to each.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use super::{
    client::{Client, Setup},
    profile::{Preparation, Profile},
    profiles, servers, untrusted,
};
use crate::{
    dialects::{
        ConversationFiles, ConversationLock, Launch, Options, Plan, Provider, Site, Trust,
        folder::{Folder, HOW_TO_TRUST, LeftOut, disable_git_programs},
    },
    messages::{ErrorCode, Fault, Feature, Features},
};

/// An agent that speaks the Agent Client Protocol. `docs/acp-agents.md` says what each can and cannot tell.
///
/// ```no_run
/// use turnwise::{Acp, Driver, Trust};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let verdict = Driver::new(Acp::gemini())?.run("Explain this project").await?;
///
/// // Nobody knows what another program loads from a folder, so it runs only in one that you trust.
/// let other = Driver::new(Acp::program("my-agent"))?;
/// let verdict = other.run("Explain this project").args(["--acp"]).trust(Trust::Yes).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Acp {
    profile: &'static Profile,
    program: PathBuf,
}

impl Acp {
    /// OpenCode, as `opencode` on the `PATH`.
    pub fn opencode() -> Self {
        Self::on_path(&profiles::OPENCODE)
    }

    /// Gemini CLI, as `gemini` on the `PATH`.
    pub fn gemini() -> Self {
        Self::on_path(&profiles::GEMINI)
    }

    /// Qwen Code, as `qwen` on the `PATH`.
    pub fn qwen() -> Self {
        Self::on_path(&profiles::QWEN)
    }

    /// GitHub Copilot CLI, as `copilot` on the `PATH`.
    pub fn copilot() -> Self {
        Self::on_path(&profiles::COPILOT)
    }

    /// Kimi Code, as `kimi` on the `PATH`.
    pub fn kimi() -> Self {
        Self::on_path(&profiles::KIMI)
    }

    /// Any other program that speaks the protocol on its stdio. It gets only the request's own arguments.
    ///
    /// It needs [`Trust::Yes`], and it decides for itself which tools to ask about.
    pub fn program(path: impl Into<PathBuf>) -> Self {
        Self { profile: &Profile::GENERIC, program: path.into() }
    }

    /// The same agent, with its program at this path.
    pub fn at(self, path: impl Into<PathBuf>) -> Self {
        Self { program: path.into(), ..self }
    }

    fn on_path(profile: &'static Profile) -> Self {
        Self { profile, program: profile.name.into() }
    }

    fn is_generic(&self) -> bool {
        self.profile.name == Profile::GENERIC.name
    }
}

impl fmt::Debug for Acp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acp").field("name", &self.profile.name).field("program", &self.program).finish()
    }
}

impl Provider for Acp {
    fn name(&self) -> &str {
        self.profile.name
    }

    fn program(&self) -> &Path {
        &self.program
    }

    fn install_hint(&self) -> &str {
        self.profile.install_hint
    }

    fn features(&self) -> Features {
        use Feature::*;
        let common = [Model, InterpretPrompts, Images, Deltas, Resume, McpServers, HostTools, ExtraArgs];
        let permissions = [PermissionMode, BypassPermissions, Trust, InputRequests];
        Features::from(common).with(permissions).with(self.profile.features.iter().copied())
    }

    fn check_values(&self, options: &Options) -> Result<(), Fault> {
        if options.trust == Trust::AsSaved {
            return Err(Fault::unsupported(self.name(), "`Trust::AsSaved`; choose `Trust::Yes` or `Trust::No`"));
        }
        if options.bypass_permissions && options.permission_mode.is_some() {
            return Err(Fault::new(
                ErrorCode::BadOptions,
                "choose either a permission mode or a bypass of permissions",
            ));
        }
        if self.is_generic() && options.trust != Trust::Yes {
            let message = format!(
                "{} has no profile, so nothing keeps it from running the folder's own plugins, hooks and servers. \
                 If you trust the folder, say so with {HOW_TO_TRUST}",
                self.program.display()
            );
            return Err(Fault::new(ErrorCode::BadOptions, message));
        }
        servers::check(self.name(), options)
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        let profile = self.profile;
        if let Some(prompt) = site.single_prompt.filter(|_| !options.interpret_prompts) {
            profile.check_literal(&prompt.text)?;
        }
        if site.cwd.to_str().is_none() {
            return Err(Fault::unsupported(self.name(), "a working directory whose name is not UTF-8"));
        }
        let mut launch = Launch { env: site.env.clone(), ..Launch::default() };
        launch.args(profile.args);
        launch.calls_back = !options.host.tools.is_empty();
        let lock = |home| ConversationLock::new(home, options.resumed_id().filter(|_| !options.fork).map(Into::into));
        launch.conversation_lock = (profile.home)(&site.env).map(lock);

        let mut setup = Setup::new(options, &site);
        setup.servers = servers::specs(options, &site)?;
        let folder = Folder::locate(site.cwd, &site.env);
        let mut preparation = Preparation { options, site: &site, folder, launch, setup, left_out: LeftOut::default() };
        if !preparation.is_trusted() {
            untrusted::refuse_what_would_load(profile, &preparation.folder, &site.env)?;
            disable_git_programs(&preparation.folder, &mut preparation.launch.env, &mut preparation.left_out)?;
        }
        (profile.prepare)(&mut preparation)?;

        let Preparation { mut launch, setup, left_out, .. } = preparation;
        launch.args(&options.extra_args);
        launch.findings.extend(left_out.notice());
        Ok(Plan { launch, dialect: Box::new(Client::new(profile, setup)) })
    }

    fn conversation_files(&self, id: &str, site: &Site<'_>) -> Result<ConversationFiles, Fault> {
        let Some(home) = (self.profile.home)(&site.env) else {
            return Err(Fault::unsupported(self.name(), "stored sessions without a home folder"));
        };
        // The id becomes a part of a path.
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')) {
            return Err(Fault::new(ErrorCode::BadOptions, format!("{id:?} is not an id of {}'s", self.name())));
        }
        Ok((self.profile.conversation_files)(&home, site.cwd, id))
    }
}
