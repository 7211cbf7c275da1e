//! What the checks of several settings ask of a URL.

use url::{Host, Url};

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

/// Whether it has no credentials, query or fragment, so that a path can be added to it.
pub(super) fn is_bare(url: &Url) -> bool {
    url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none()
}
