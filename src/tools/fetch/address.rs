//! Which addresses a page may be fetched from. Whoever owns a name or a page can point it at the user's own
//! network, where the user's approval of that name was never meant to reach.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};

use crate::sandbox::{Destination, is_public};

const REMEDY: &str = "The user can add it to `sandbox.hosts`.";

/// Fails if the URL alone shows that the host is out of bounds. `referrer` is the host that redirected to it, and
/// `is_listed` is true if the settings name the host.
pub fn check_host(host: &Destination, referrer: Option<&Destination>, is_listed: bool) -> Result<()> {
    // Clouds hand out credentials at such addresses.
    let is_link_local = literal(host).is_some_and(|address| match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    });
    ensure!(is_listed || !is_link_local, "Refused: {host} is a link-local address. {REMEDY}");
    let leads_inward =
        is_plainly_private(host) && referrer.is_some_and(|referrer| !is_plainly_private(referrer));
    ensure!(
        is_listed || !leads_inward,
        "Refused: a public page redirects to the private address {host}. {REMEDY}"
    );
    Ok(())
}

/// Those of the addresses that a name resolves to which may be connected to.
pub fn reachable(
    host: &Destination,
    mut addresses: Vec<SocketAddr>,
    is_listed: bool,
) -> Result<Vec<SocketAddr>> {
    addresses.retain(|address| is_listed || is_public(address.ip()));
    ensure!(!addresses.is_empty(), "Refused: {host} resolves to a private address. {REMEDY}");
    Ok(addresses)
}

/// The host's address, if it is written as one.
pub fn literal(host: &Destination) -> Option<IpAddr> {
    host.host.trim_matches(['[', ']']).parse().ok()
}

fn is_plainly_private(host: &Destination) -> bool {
    host.is_local() || literal(host).is_some_and(|address| !is_public(address))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(name: &str) -> Destination {
        Destination::of_page(&format!("http://{name}/").parse().unwrap()).unwrap()
    }

    #[test]
    fn a_name_reaches_only_public_addresses_unless_it_is_listed() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 224.0.0.1 \
            ::1 :: ::ffff:10.0.0.1 fe80::1 fd00:ec2::254 64:ff9b::a00:1";
        let at = |address: &str| SocketAddr::new(address.parse().unwrap(), 80);
        let name = &host("example.com");
        for address in private.split(' ').map(at) {
            assert!(reachable(name, vec![address], false).is_err(), "{address}");
            assert_eq!(reachable(name, vec![address], true).unwrap(), [address]);
            for public in ["93.184.216.34", "2606:2800:220:1::1"].map(at) {
                assert_eq!(reachable(name, vec![address, public], false).unwrap(), [public]);
            }
        }
    }

    #[test]
    fn only_a_private_page_redirects_to_a_private_address_in_any_spelling() {
        for name in
            ["localhost:3000", "a.localhost", "0", "2130706433", "0x0a.1", "[::1]", "[::ffff:192.168.0.1]"]
        {
            let allows = |referrer: Option<&str>, is_listed| {
                check_host(&host(name), referrer.map(host).as_ref(), is_listed).is_ok()
            };
            assert!(allows(None, false) && allows(Some("localhost:8080"), false), "{name}");
            assert!(!allows(Some("example.com"), false) && allows(Some("example.com"), true), "{name}");
        }
        assert!(check_host(&host("example.org"), Some(&host("example.com")), false).is_ok());
    }

    #[test]
    fn a_link_local_address_must_be_listed() {
        for name in ["169.254.169.254", "2852039166", "[::ffff:169.254.169.254]", "[fe80::1]"] {
            assert!(
                check_host(&host(name), None, false).is_err() && check_host(&host(name), None, true).is_ok(),
                "{name}"
            );
        }
    }
}
