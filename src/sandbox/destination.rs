//! Where a job wants to connect.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::config::{HostPattern, canonical_host};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    /// As [`canonical_host`] spells it.
    pub host: String,
    pub port: u16,
}

/// Who listens at an address of this machine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listener {
    Nobody,
    /// Only the project's confined jobs.
    Own,
    Other,
}

impl Destination {
    /// `None` if the URL has no host and port, or if its host has characters that no DNS name has. A `*` would
    /// otherwise turn an answer of "always" into a wildcard.
    pub fn of_url(url: &Url) -> Option<Self> {
        let host = canonical_host(url.host()?);
        let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._[]:".contains(c));
        (is_plain && !host.is_empty()).then_some(Self { host, port: url.port_or_known_default()? })
    }

    /// Like [`Self::of_url`], for an address that must be a web page's.
    pub fn of_page(url: &Url) -> anyhow::Result<Self> {
        let destination = Self::of_url(url).filter(|_| matches!(url.scheme(), "http" | "https"));
        destination.ok_or_else(|| anyhow::anyhow!("{url} is not an http:// or https:// address."))
    }

    pub fn of_address(address: SocketAddr) -> Self {
        let host: Host = match address.ip() {
            IpAddr::V4(address) => Host::Ipv4(address),
            IpAddr::V6(address) => Host::Ipv6(address),
        };
        Self { host: canonical_host(host), port: address.port() }
    }

    pub fn is_local(&self) -> bool {
        self.host == "localhost"
    }

    pub fn is_among(&self, patterns: &[HostPattern]) -> bool {
        patterns.iter().any(|pattern| pattern.matches(&self.host, self.port))
    }

    pub fn pattern(&self) -> HostPattern {
        HostPattern::new(&self.host, self.port)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pattern().fmt(f)
    }
}

/// The addresses that `localhost` stands for.
pub fn loopback(port: u16) -> [SocketAddr; 2] {
    [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].map(|address| SocketAddr::new(address, port))
}

/// Whether an address lies on the internet, as opposed to this machine, its networks or a cloud's metadata service.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let [first, second, ..] = address.octets();
            let is_shared = first == 100 && second & 0xc0 == 64;
            !(matches!(first, 0 | 127 | 224..)
                || address.is_private()
                || address.is_link_local()
                || is_shared)
        }
        // Global unicast is 2000::/3.
        IpAddr::V6(address) => address.segments()[0] >> 13 == 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let private = "0.0.0.0 127.0.0.2 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 :: ::1 \
            fe80::1 fd00::1 ::ffff:10.0.0.1";
        for (addresses, expected) in
            [(private, false), ("192.0.2.1 100.128.0.1 172.32.0.1 2001:db8::1", true)]
        {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
