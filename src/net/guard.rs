//! The address guard: which URLs and addresses Hangar may call. Pure functions.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use http_acl::HttpAcl;
use url::{Host, Url};

use crate::error::{Code, Result};

static PUBLIC: LazyLock<HttpAcl> = LazyLock::new(|| HttpAcl::builder().ip_acl_default(true).build());

/// Cloud metadata services outside the link-local ranges: Alibaba's, Azure's, Oracle's, and AWS's and Google's over IPv6.
const METADATA: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// HTTPS to public addresses.
    Public,
    /// Also plain HTTP, and private and loopback addresses.
    Private,
}

impl Reach {
    /// Checks all that a URL shows by itself. A name's addresses are checked when it is resolved.
    pub fn check_url(self, url: &Url) -> Result<()> {
        match url.host() {
            Some(Host::Ipv4(address)) => self.check_address(address.into())?,
            Some(Host::Ipv6(address)) => self.check_address(address.into())?,
            _ => {}
        }
        match (url.scheme(), self) {
            ("https", _) | ("http", Self::Private) => Ok(()),
            (scheme, _) => Err(Code::AddressRefused.because(format!("the scheme is {scheme}, not https"))),
        }
    }

    pub fn check_address(self, address: IpAddr) -> Result<()> {
        let refused = |why: &str| Err(Code::AddressRefused.because(format!("{address} is {why}")));
        let address = carried_ipv4(address).map_or(address, IpAddr::V4);
        let link_local = match address {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        };
        if link_local || METADATA.contains(&address) {
            return refused("a link-local or metadata address, which no setting admits");
        }
        if self == Self::Public && (address.is_multicast() || PUBLIC.is_ip_allowed(&address).is_denied()) {
            return refused("not a public address");
        }
        Ok(())
    }
}

/// The IPv4 address that a mapped, compatible, NAT64 or 6to4 address leads to.
fn carried_ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    match address.segments() {
        [0x64, 0xff9b, .., high, low] | [0x2002, high, low, ..] => {
            Some((u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => address.to_ipv4(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_admitted_by_reach() {
        let cases = [
            ("https://api.example.com/v1", true, true),
            ("https://8.8.8.8", true, true),
            ("https://[2606:4700::1111]", true, true),
            ("https://[64:ff9b::8.8.8.8]", true, true),
            ("http://api.example.com", false, true),
            ("https://127.0.0.1", false, true),
            ("https://0x7f.1", false, true),
            ("https://2130706433", false, true),
            ("https://0.0.0.0", false, true),
            ("https://[::1]", false, true),
            ("https://[::ffff:10.0.0.1]", false, true),
            ("https://[2002:c0a8:1::]", false, true),
            ("https://100.64.0.1", false, true),
            ("https://[fd12::1]", false, true),
            ("http://169.254.169.254", false, false),
            ("https://[::ffff:169.254.169.254]", false, false),
            ("https://[64:ff9b::169.254.169.254]", false, false),
            ("https://[fe80::1]", false, false),
            ("https://[fd00:ec2::254]", false, false),
            ("https://100.100.100.200", false, false),
            ("file:///etc/passwd", false, false),
        ];
        for (url, public, private) in cases {
            let admitted = [Reach::Public, Reach::Private].map(|reach| reach.check_url(&url.parse().unwrap()).is_ok());
            assert_eq!(admitted, [public, private], "{url}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_address_is_judged_the_same_however_it_is_spelled(
            start in proptest::sample::select(vec![0x7f00, 0xa9fe, 0x0a00, 0xc0a8, 0x6440, 0xe000, 0x0808_u16]),
            low: u16,
        ) {
            let number = u32::from(start) << 16 | u32::from(low);
            let groups = format!("{start:x}:{low:x}");
            let hosts = [
                format!("{number}"), format!("{number:#x}"), format!("0{number:o}"),
                format!("[::ffff:{groups}]"), format!("[::{groups}]"), format!("[64:ff9b::{groups}]"), format!("[2002:{groups}::1]"),
            ];
            for host in hosts {
                let url = format!("https://{host}/").parse().unwrap();
                assert_eq!(Reach::Public.check_url(&url).is_ok(), start == 0x0808, "{host}");
                let is_never_admitted = start == 0xa9fe || METADATA.contains(&Ipv4Addr::from(number).into());
                assert_eq!(Reach::Private.check_url(&url).is_err(), is_never_admitted, "{host}");
            }
        }
    }
}
