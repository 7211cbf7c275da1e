//! A file that comes with a prompt. Its content decides what it is, whatever its sender calls it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const LONGEST_NAME: usize = 255;

/// A PNG, JPEG, GIF or WebP image, a PDF, or text in UTF-8.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewAttachment {
    /// A label for the model. It is never used as a path.
    #[schema(min_length = 1, max_length = 255)]
    pub name: String,
    /// The content, in base64.
    pub data: String,
    /// Not needed: the content decides.
    pub mime_type: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "NewAttachment", into = "NewAttachment")]
pub struct Attachment {
    pub label: AttachmentLabel,
    pub content: Bytes,
}

/// What a turn shows of an attachment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentLabel {
    pub name: String,
    pub mime_type: String,
    pub bytes: usize,
}

impl TryFrom<NewAttachment> for Attachment {
    type Error = String;

    fn try_from(NewAttachment { name, mut data, .. }: NewAttachment) -> Result<Self, String> {
        if !(1..=LONGEST_NAME).contains(&name.len()) || name.contains(char::is_control) {
            return Err(format!("`name` is one line of 1 to {LONGEST_NAME} bytes"));
        }
        // The `base64` command wraps its lines.
        if data.contains('\n') {
            data = data.lines().collect();
        }
        let decoded = BASE64_STANDARD.decode(data).map_err(|error| format!("`data` is not base64: {error}"))?;
        let mut content = Bytes::from(decoded);
        if content.starts_with("\u{feff}".as_bytes()) {
            content = content.slice(3..);
        }
        let mime_type = match image_type(&content) {
            Some(image) => image,
            None if content.is_empty() => return Err(format!("{name} is empty")),
            None if content.starts_with(b"%PDF-") => "application/pdf",
            None if !content.contains(&0) && str::from_utf8(&content).is_ok() => "text/plain",
            None => return Err(format!("{name} is not a PNG, JPEG, GIF or WebP image, a PDF or UTF-8 text")),
        };
        Ok(Self { label: AttachmentLabel { name, mime_type: mime_type.into(), bytes: content.len() }, content })
    }
}

impl From<Attachment> for NewAttachment {
    fn from(Attachment { label, content }: Attachment) -> Self {
        Self { name: label.name, data: BASE64_STANDARD.encode(content), mime_type: Some(label.mime_type) }
    }
}

/// The media type of an image that models take, from its first bytes.
pub fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn wrapped_content_arrives_whole_or_is_refused_by_name(
            content in crate::mutated(["\u{feff}a,b\r\n", "%PDF-1.7\0", "GIF89a\0\0", "RIFF\0\0\0\0WEBP"]),
            width in 1..80_usize,
            end in "\r?\n",
        ) {
            let data = BASE64_STANDARD.encode(&content);
            let data = data.as_bytes().chunks(width).map(|line| String::from_utf8_lossy(line) + &*end).collect();
            let content = content.strip_prefix('\u{feff}').unwrap_or(&content);
            match Attachment::try_from(NewAttachment { name: "file".into(), data, mime_type: None }) {
                Ok(file) => assert!(file.content == content && (file.label.mime_type != "text/plain" || !content.contains('\0'))),
                Err(why) => assert!(why.starts_with("file is ") && (content.is_empty() || content.contains('\0')), "{why}"),
            }
        }
    }
}
