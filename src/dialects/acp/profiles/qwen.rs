//! Qwen Code. By itself it edits without asking, and trusts every folder.

use std::path::Path;

use crate::{
    dialects::{
        ConversationFiles,
        acp::profile::{Profile, ToolNames, UsageReport, WokenTurns, home_folder, slash_command},
    },
    messages::Feature,
};

pub(in crate::dialects::acp) const QWEN: Profile = Profile {
    name: "qwen",
    args: &["--acp"],
    install_hint: "install it with `npm install -g @qwen-code/qwen-code`, or give the path of its binary",
    login_hint: "run `qwen` and sign in with `/auth`",
    features: &[Feature::Store],
    asking_modes: &["default", "plan"],
    bypass_modes: &["yolo"],
    always_loads: &[".qwen", ".mcp.json", ".env"],
    instruction_files: &["QWEN.md", "AGENTS.md", ".qwen/QWEN.local.md"],
    interpreted_part: |prompt| slash_command(prompt).or_else(|| prompt.split_whitespace().find(|it| is_mention(it))),
    tool_names: ToolNames::Meta,
    usage: UsageReport::EachRequest,
    woken_turns: WokenTurns::Bracketed { start: "_qwencode/start_turn", end: "_qwencode/end_turn" },
    hides_cut_replies: false,
    may_drop_images: true,
    home: |env| env.path("QWEN_RUNTIME_DIR").or_else(|| home_folder(env, "QWEN_HOME", ".qwen")),
    conversation_files,
    prepare: |plan| {
        plan.pass_model_as_argument();
        Ok(())
    },
    ..Profile::GENERIC
};

/// Qwen attaches an extension, an MCP server, or an image that is named by its absolute path.
fn is_mention(word: &str) -> bool {
    let word = word.to_lowercase();
    let names_image = [".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".svg"].iter().any(|it| word.contains(it));
    word.contains("@ext:") || word.contains("@mcp:") || (word.contains("@/") && names_image)
}

fn conversation_files(home: &Path, cwd: &Path, id: &str) -> ConversationFiles {
    // Qwen counts in UTF-16, so an emoji becomes two dashes.
    let plain = |unit| char::from_u32(u32::from(unit)).filter(char::is_ascii_alphanumeric).unwrap_or('-');
    let project = String::from_iter(cwd.to_string_lossy().encode_utf16().map(plain));
    ConversationFiles::new(home.join("projects").join(project).join("chats"), vec![format!("{id}.jsonl").into()])
}
