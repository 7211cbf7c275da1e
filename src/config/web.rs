//! The `tools.web` section: what `web_fetch` may reach, and where it need not ask.

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Origin, Url};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct WebSettings {
    /// Fetched without asking.
    pub allow_hosts: Option<Vec<HostPattern>>,
    /// These may be private, or plain HTTP.
    pub allow_private_origins: Option<Vec<ExactOrigin>>,
}

/// `docs.rs`, or `*.github.com` for every name under it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub enum HostPattern {
    Exact(String),
    /// With its leading dot.
    Suffix(String),
}

/// A scheme, a host and a port.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct ExactOrigin(pub Origin);

impl HostPattern {
    /// `host` is as a parsed URL has it: in lower case, and in ASCII.
    pub fn matches(&self, host: &str) -> bool {
        match self {
            Self::Exact(name) => host == name,
            Self::Suffix(suffix) => host.ends_with(suffix),
        }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parent = text.strip_prefix("*.");
        match (Host::parse(parent.unwrap_or(&text)), parent) {
            (Ok(host), None) if !text.contains('*') => Ok(Self::Exact(host.to_string())),
            (Ok(Host::Domain(name)), Some(_)) if !name.contains('*') => Ok(Self::Suffix(format!(".{name}"))),
            _ => Err(format!("{text:?} is not a host, such as docs.rs or *.github.com")),
        }
    }
}

impl TryFrom<String> for ExactOrigin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_bare = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
        let url = Url::parse(&text).ok().filter(|url| is_bare(url) && matches!(url.scheme(), "http" | "https"));
        url.map(|url| Self(url.origin())).ok_or_else(|| format!("{text:?} is not an origin, such as http://wiki:8080"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_labels() {
        let hosts = ["example.com", "a.b.example.com", "badexample.com", "example.com.test"];
        let matched = |text: &str| HostPattern::try_from(text.to_owned()).map(|it| hosts.map(|host| it.matches(host)));
        assert_eq!(matched("Example.COM"), Ok([true, false, false, false]));
        assert_eq!(matched("*.example.com"), Ok([false, true, false, false]));
        for mistake in ["*", "*example.com", "https://example.com", "example.com:443", ""] {
            assert!(matched(mistake).is_err(), "{mistake}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_pattern_matches_a_host_that_only_looks_like_its_own(text in crate::mutated(["docs.rs", "*.github.com", "*.É.test"])) {
            if let Ok(pattern) = HostPattern::try_from(text.clone()) {
                let own = Host::parse(text.trim_start_matches("*.")).unwrap().to_string();
                let matches = [own.clone(), format!("x.{own}"), format!("x{own}"), format!("x.{own}.elsewhere")].map(|host| pattern.matches(&host));
                assert_eq!(matches, [!text.starts_with('*'), text.starts_with('*'), false, false]);
            }
        }
    }
}
