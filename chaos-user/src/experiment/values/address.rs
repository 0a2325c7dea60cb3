//! Where a service is: `host:port`, `[v6]:port`, or a port on any host.

use std::net::{IpAddr, Ipv6Addr};

use super::scalar;
use crate::experiment::Address;
use crate::experiment::input::{Node, Problem, quoted};

const FORMS: &str = "write \"api.example.com:443\", \"10.0.0.7:6379\" or \"[::1]:8000\"; \
    a port alone means any host";
/// RFC 1035, section 2.3.4.
const LONGEST_NAME: usize = 253;

pub fn address(node: &Node) -> Result<Address, Problem> {
    let written = scalar(node, "a host and port, or a port")?;
    parse(written).map_err(|cause| Problem::new(cause).help(FORMS))
}

fn parse(written: &str) -> Result<Address, String> {
    // Not quoted, as a URL may hold a password.
    if written.contains(['/', '@']) {
        return Err("a service is a host and a port, not a URL".into());
    }
    let (host, port) = written.rsplit_once(':').unwrap_or(("", written));
    if port.is_empty() || !port.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(format!("{} does not end in a port", quoted(written)));
    }
    let number = port.parse().ok().filter(|&port| port != 0);
    Ok(Address {
        port: number.ok_or_else(|| format!("{} is not a port, from 1 to 65535", quoted(port)))?,
        host: parse_host(host)?,
    })
}

fn parse_host(host: &str) -> Result<Option<String>, String> {
    let in_brackets = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let ip = match in_brackets {
        Some(inner) => inner.parse::<Ipv6Addr>().map(IpAddr::from),
        None if host.contains(':') => return Err("an IPv6 address goes in brackets".into()),
        None => host.parse(),
    };
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        !label.is_empty() && label.bytes().all(is_allowed)
    };
    let is_name = host.len() <= LONGEST_NAME
        && host.strip_suffix('.').unwrap_or(host).split('.').all(is_label)
        // The resolver would read `10.1` as 10.0.0.1.
        && !host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    match ip.map(|ip| ip.to_canonical()) {
        // It is where a server listens, so whoever writes it means wherever that is reached.
        Ok(ip) if ip.is_unspecified() => Ok(None),
        Ok(ip) => Ok(Some(ip.to_string())),
        Err(_) if host.is_empty() || host == "*" => Ok(None),
        Err(_) if is_name => Ok(Some(host.to_ascii_lowercase())),
        Err(_) => Err(format!(
            "{} is not a host name or an IP address",
            quoted(host)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn each_spelling_of_an_address_comes_to_one() {
        for (written, meant) in [
            ("6379", "port 6379"),
            ("*:443", "port 443"),
            ("0.0.0.0:80", "port 80"),
            ("API.Example.com:443", "api.example.com:443"),
            ("[0:0::1]:8000", "[::1]:8000"),
            ("[::ffff:10.0.0.7]:1", "10.0.0.7:1"),
        ] {
            assert_eq!(parse(written).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_mistake_in_an_address_is_named() {
        for (written, cause) in [
            ("", "does not end in a port"),
            ("api.example.com", "does not end in a port"),
            ("[::1]", "does not end in a port"),
            ("db:65536", "is not a port"),
            ("0", "is not a port"),
            ("::1:80", "in brackets"),
            ("10.1:80", "is not a host name"),
            ("a b:80", "is not a host name"),
            ("redis://:hunter2@bus:6379", "not a URL"),
        ] {
            let found = parse(written).unwrap_err();
            assert!(found.contains(cause), "{written}: {found}");
        }
    }
}
