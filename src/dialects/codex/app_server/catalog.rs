//! Codex's models, skills and sandboxes, for a client that has asked for them.

use serde::Deserialize;

use super::{
    commands,
    configuring::ListedModel,
    incoming::{Page, RpcMessage},
    opening::OpenThread,
    outgoing::{ClientRequest, Purpose, Rpc},
};
use crate::{
    dialects::{Effects, Sandbox},
    messages::{Catalog, Configuration, ModeEntry, ModelEntry, Observation, Permissions, SlashCommand},
};

const SANDBOXES: [(Sandbox, &str, &str); 3] = [
    (Sandbox::ReadOnly, "Read only", "Asks before it edits a file, or lets a command write"),
    (Sandbox::WorkspaceWrite, "Workspace", "Edits files and runs commands in the folder without asking"),
    (Sandbox::DangerFullAccess, "Full access", "Has no sandbox, and can do whatever you can"),
];

#[derive(Deserialize)]
struct FolderSkills {
    skills: Vec<Skill>,
}

#[derive(Deserialize)]
struct Skill {
    name: String,
    #[serde(default)]
    description: String,
    enabled: bool,
}

/// What Codex has told so far.
#[derive(Default)]
pub(super) struct Listings {
    cwd: String,
    models: Option<Vec<ListedModel>>,
    skills: Vec<SlashCommand>,
    /// Present once the thread is open.
    model: Option<String>,
    effort: Option<String>,
    permissions: Permissions,
}

impl Listings {
    pub(super) fn new(cwd: String) -> Self {
        Self { cwd, ..Self::default() }
    }

    /// The lists are asked for only now, so that they delay no thread.
    pub(super) fn opened(
        &mut self,
        thread: &OpenThread,
        permissions: Permissions,
        rpc: &mut Rpc,
        effects: &mut Effects,
    ) {
        self.model = Some(thread.model.clone());
        self.effort.clone_from(&thread.reasoning_effort);
        self.permissions = permissions;
        rpc.send(ClientRequest::ListModels { include_hidden: true }, Purpose::ListModels, effects);
        rpc.send(ClientRequest::ListSkills { cwds: [&self.cwd] }, Purpose::ListSkills, effects);
    }

    pub(super) fn models_listed(&mut self, response: &RpcMessage<'_>, effects: &mut Effects) {
        self.models = Some(response.result::<Page<ListedModel>>().map(|page| page.data).unwrap_or_default());
        self.report(effects);
    }

    pub(super) fn skills_listed(&mut self, response: &RpcMessage<'_>, effects: &mut Effects) {
        let folders = response.result::<Page<FolderSkills>>().map(|page| page.data).unwrap_or_default();
        let skills = folders.into_iter().flat_map(|folder| folder.skills).filter(|skill| skill.enabled);
        self.skills = skills.map(|skill| commands::for_skill(&skill.name, skill.description)).collect();
        self.report(effects);
    }

    pub(super) fn changed(&mut self, change: &Configuration, permissions: Option<&Permissions>) {
        self.model = change.model.clone().or(self.model.take());
        self.effort = change.effort.clone().or(self.effort.take());
        if let Some(permissions) = permissions {
            self.permissions = permissions.clone();
        }
    }

    pub(super) fn report(&self, effects: &mut Effects) {
        let (Some(models), Some(in_use)) = (&self.models, &self.model) else {
            return;
        };
        let mut catalog = Catalog { commands: commands::built_in(), ..Catalog::default() };
        catalog.commands.extend(self.skills.iter().cloned());
        for model in models.iter().filter(|model| !model.hidden || model.model == *in_use) {
            let efforts = model.efforts().map(str::to_owned).collect();
            catalog.models.push(ModelEntry::new(&model.model, &model.display_name, &model.description, efforts));
        }
        catalog.use_model(in_use);
        let default_effort = || models.iter().find(|model| model.model == *in_use)?.default_reasoning_effort.clone();
        catalog.effort = self.effort.clone().or_else(default_effort);
        self.add_modes(&mut catalog);
        effects.observe(Observation::Catalog(Box::new(catalog)));
    }

    fn add_modes(&self, catalog: &mut Catalog) {
        for (sandbox, name, description) in SANDBOXES {
            let change = Configuration::default().sandbox(sandbox);
            catalog.modes.push(ModeEntry::new(<&str>::from(sandbox), name, description, Some(change)));
        }
        let unlisted = match &self.permissions {
            Permissions { bypass: true, .. } => {
                ModeEntry::new("bypass", "Bypass permissions", "Runs every tool without asking", None)
            }
            Permissions { sandbox: None, .. } => {
                ModeEntry::new("profile", "Permission profile", "As a permission profile of Codex's decides", None)
            }
            Permissions { sandbox, .. } => return catalog.mode.clone_from(sandbox),
        };
        catalog.mode = Some(unlisted.id.clone());
        catalog.modes.push(unlisted);
    }
}
