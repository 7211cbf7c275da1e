//! The one type for credentials. It cannot be displayed or serialised, and it debugs as a placeholder.

use std::cmp::Reverse;
use std::io::{self, Read};
use std::sync::Arc;

use parking_lot::RwLock;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Shorter values, such as the key `ollama`, are placeholders that ordinary text may contain.
pub const SHORTEST_SECRET: usize = 16;

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Secret(#[schemars(with = "String")] SecretString);

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        subtle::ConstantTimeEq::ct_eq(self.expose().as_bytes(), other.expose().as_bytes()).into()
    }
}

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into().into())
    }

    /// 244 bits from the operating system's generator, in hex.
    pub fn generate(prefix: &str) -> Self {
        let half = || uuid::Uuid::new_v4().simple();
        Self::new(format!("{prefix}{}{}", half(), half()))
    }

    /// The variable's value, unless it is unset or blank.
    pub fn from_env(name: &str) -> Option<Self> {
        let value = std::env::var(name).ok()?;
        Some(value.trim()).filter(|value| !value.is_empty()).map(Self::new)
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Identifies the value without revealing it.
    pub fn fingerprint(&self) -> String {
        digest([self.expose()])
    }

    /// Takes the same time wherever the two differ. Comparing digests hides the length too.
    pub fn matches(&self, other: &Self) -> bool {
        subtle::ConstantTimeEq::ct_eq(self.fingerprint().as_bytes(), other.fingerprint().as_bytes()).into()
    }

    pub fn mask(&self, text: String) -> String {
        let value = self.expose();
        if value.len() >= SHORTEST_SECRET && text.contains(value) { text.replace(value, "[secret]") } else { text }
    }
}

/// The credentials that Hangar holds, for masking. Its clones share one set.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<Secret>>>);

impl Secrets {
    /// Each line of a secret counts by itself too, since tools number and filter lines.
    pub fn add(&self, secret: &Secret) {
        // A service may echo a header's token without its scheme.
        if let Some(("Bearer" | "Basic" | "Token" | "token", token)) = secret.expose().split_once(' ') {
            self.add(&Secret::new(token));
        }
        let mut secrets = self.0.write();
        for value in secret.expose().lines().map(str::trim).chain([secret.expose()]) {
            if !secrets.iter().any(|known| known.expose() == value) {
                secrets.push(Secret::new(value));
            }
        }
        // Longest first, so that masking one never leaves the rest of another that contains it.
        secrets.sort_by_key(|secret| Reverse(secret.expose().len()));
    }

    /// For a token that has been dead for a while.
    pub fn remove(&self, secret: &Secret) {
        self.0.write().retain(|known| known.expose() != secret.expose());
    }

    pub fn mask(&self, text: String) -> String {
        self.0.read().iter().fold(text, |text, secret| secret.mask(text))
    }

    /// Reads a piece at a time, so that content of any size can be searched.
    pub fn occur_in(&self, mut content: impl Read) -> io::Result<bool> {
        let secrets = self.0.read().clone();
        let values: Vec<_> =
            secrets.iter().map(Secret::expose).filter(|value| value.len() >= SHORTEST_SECRET).collect();
        let (Some(longest), mut window) = (values.first(), Vec::new()) else { return Ok(false) };
        while (&mut content).take(1 << 20).read_to_end(&mut window)? > 0 {
            if values.iter().any(|value| memchr::memmem::find(&window, value.as_bytes()).is_some()) {
                return Ok(true);
            }
            window.drain(..window.len().saturating_sub(longest.len()));
        }
        Ok(false)
    }

    /// The length of the longest end of `text` that more text could turn into a secret.
    pub fn unfinished(&self, text: &str) -> usize {
        let secrets = self.0.read();
        let values = secrets.iter().map(Secret::expose).filter(|value| value.len() >= SHORTEST_SECRET);
        let starts = values.flat_map(|value| value.char_indices().map(|(end, _)| &value[..end]));
        starts.filter(|start| text.ends_with(start)).map(str::len).max().unwrap_or(0)
    }

    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field)),
            _ => {}
        }
    }
}

/// SHA-256, in hex, of the parts joined by NUL.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 {
            hasher.update([0]);
        }
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_whole_and_by_line_and_a_placeholder_is_not() {
        let secrets = Secrets::default();
        ["ollama", "first-line-of-the-key\r\nsecond-line-of-the-key"]
            .into_iter()
            .for_each(|value| secrets.add(&Secret::new(value)));
        assert_eq!(
            secrets.mask("1: first-line-of-the-key\n2: second-line-of-the-key ollama".into()),
            "1: [secret]\n2: [secret] ollama"
        );
    }
}
