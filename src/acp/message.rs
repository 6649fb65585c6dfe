//! What is sent to an agent as a prompt, or to steer a turn.

use base64::Engine;
use serde_json::{Value, json};

use crate::run::Rewind;

#[derive(Default)]
pub struct Message {
    pub text: String,
    pub images: Vec<Image>,
    pub rewind: Option<Rewind>,
}

pub struct Image {
    media_type: &'static str,
    bytes: Vec<u8>,
}

impl Image {
    /// Nothing unless the bytes begin as a kind of image that models take.
    pub fn new(bytes: Vec<u8>) -> Option<Self> {
        let media_type = match bytes.as_slice() {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            _ => return None,
        };
        Some(Self { media_type, bytes })
    }

    fn encoded(&self) -> String {
        base64::engine::general_purpose::STANDARD.encode(&self.bytes)
    }
}

impl Message {
    pub(super) fn image_addresses(&self) -> impl Iterator<Item = String> {
        self.images.iter().map(|image| format!("data:{};base64,{}", image.media_type, image.encoded()))
    }

    /// What it says besides the words that the agent's own interface has already.
    pub(super) fn without(&self, typed: &str) -> String {
        self.text.replacen(typed.trim(), "", 1).trim().to_owned()
    }

    pub(super) fn parameters(&self, session: &str) -> Value {
        let image = |image: &Image| json!({"type": "image", "mimeType": image.media_type, "data": image.encoded()});
        let blocks = [json!({"type": "text", "text": self.text})].into_iter().chain(self.images.iter().map(image));
        let mut parameters = json!({"sessionId": session, "prompt": blocks.collect::<Value>()});
        if let Some(rewind) = &self.rewind {
            parameters["_meta"]["rewind"] = json!({"after": rewind.after});
        }
        parameters
    }
}
