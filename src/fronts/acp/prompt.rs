//! From the blocks of `session/prompt` to a prompt.

use super::errors::{invalid_params, of_fault};
use crate::{
    dialects::acp::protocol::{ContentBlock, EmbeddedResource, RpcError},
    messages::{Image, ImageSource, Prompt},
};

/// A prompt needs some text, and an editor lets a person send an image alone.
const ONLY_AN_IMAGE: &str = "(image)";

/// An editor cuts a sentence at each file that it mentions, so a link stands in the text where the file did.
pub(super) fn of_blocks(blocks: Vec<ContentBlock>) -> Result<Prompt, RpcError> {
    let mut prompt = Prompt::default();
    let mut follows_text = false;
    for block in blocks {
        let is_text = matches!(block, ContentBlock::Text { .. });
        match block {
            ContentBlock::Text { text } => append(&mut prompt.text, if follows_text { '\n' } else { ' ' }, &text),
            ContentBlock::Image { data, .. } => prompt.images.push(image(data)?),
            ContentBlock::ResourceLink { uri, .. } => append_link(&mut prompt.text, &uri),
            ContentBlock::Resource { resource } => prompt = with_resource(prompt, resource)?,
            ContentBlock::Unknown => return Err(invalid_params("a prompt takes only text, images and resources")),
        }
        follows_text = is_text;
    }
    if prompt.text.trim().is_empty() {
        if prompt.images.is_empty() {
            return Err(invalid_params("the prompt is empty"));
        }
        prompt.text = ONLY_AN_IMAGE.to_owned();
    }
    Ok(prompt)
}

fn with_resource(mut prompt: Prompt, resource: EmbeddedResource) -> Result<Prompt, RpcError> {
    let EmbeddedResource { uri, mime_type, text, blob } = resource;
    append_link(&mut prompt.text, &uri);
    match (text, blob) {
        (Some(text), _) => Ok(prompt.document(uri, text)),
        (None, Some(data)) if mime_type.is_some_and(|it| it.starts_with("image/")) => Ok(prompt.image(image(data)?)),
        _ => Err(invalid_params(format!("the resource {uri:?} is neither text nor an image; send a link to it"))),
    }
}

fn image(data: String) -> Result<Image, RpcError> {
    ImageSource::Data { data }.decode().map_err(of_fault)
}

/// A file's name is not the person's own words, so the characters that begin a mention are encoded.
fn append_link(text: &mut String, uri: &str) {
    let inert = uri.replace(char::is_whitespace, "%20").replace('$', "%24");
    append(text, ' ', &format!("<{inert}>"));
}

fn append(text: &mut String, separator: char, more: &str) {
    let is_apart = text.is_empty() || text.ends_with(char::is_whitespace) || more.starts_with(char::is_whitespace);
    if !is_apart {
        text.push(separator);
    }
    text.push_str(more);
}
