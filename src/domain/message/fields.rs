//! Lenient access to the few fields of an event that we use.

use serde_json::Value;

/// Longer than any name, token or ARN in these events. It bounds what a record or log line holds.
const MAX_TEXT_BYTES: usize = 512;

/// A missing or mistyped field reads as null, however deep the path to it.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a Value);

impl<'a> Fields<'a> {
    /// `detail-type`, `DetailType` and `detail_type` are one name.
    pub fn get(self, name: &str) -> Self {
        let alike = || {
            let mut entries = self.0.as_object()?.iter();
            entries.find(|(key, _)| letters(key).eq(letters(name))).map(|(_, value)| value)
        };
        Self(self.0.get(name).or_else(alike).unwrap_or(&Value::Null))
    }

    pub fn as_text(self) -> Option<&'a str> {
        let text = self.0.as_str()?.trim();
        Some(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]).filter(|text| !text.is_empty())
    }

    pub fn text(self, name: &str) -> Option<&'a str> {
        self.get(name).as_text()
    }

    pub fn lowercase(self, name: &str) -> String {
        self.text(name).unwrap_or_default().to_ascii_lowercase()
    }

    pub fn is_true(self, name: &str) -> bool {
        self.get(name).0 == true || self.lowercase(name) == "true"
    }

    pub fn list(self, name: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.get(name).0.as_array().into_iter().flatten().map(Self)
    }
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|b| !b"-_ ".contains(b)).map(|b| b.to_ascii_lowercase())
}
