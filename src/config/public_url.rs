//! `gateway.publicUrl`: where people reach this Hangar, for the links that it hands out.

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

/// A base URL, with no slash at its end.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Url")]
pub struct PublicUrl(String);

impl TryFrom<Url> for PublicUrl {
    type Error = &'static str;

    fn try_from(url: Url) -> Result<Self, Self::Error> {
        match super::urls::is_bare(&url) && matches!(url.scheme(), "http" | "https") {
            true => Ok(Self(url.as_str().trim_end_matches('/').into())),
            false => Err("expected an http:// or https:// URL with no credentials, query or fragment"),
        }
    }
}

impl PublicUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn only_a_plain_web_address_is_taken() {
        let parse = |url: &str| Config::parse(&format!("{{gateway: {{publicUrl: '{url}'}}}}"), &|_| None);
        assert_eq!(parse("https://Hangar.test/").unwrap().gateway.public_url.unwrap().as_str(), "https://hangar.test");
        for url in ["hangar.test", "javascript:x", "https://me:pw@hangar.test", "https://hangar.test/#/x"] {
            assert!(parse(url).unwrap_err().detail.contains("`gateway.publicUrl`"), "{url}");
        }
    }
}
