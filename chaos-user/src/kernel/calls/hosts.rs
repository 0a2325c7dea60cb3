//! Tells what is beyond this host and the database, and reports each such place once.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};

use crate::experiment::Dsn;
use crate::history::OtherHost;

/// Looking up a name reaches nothing yet, and programs do it even for their own host's.
pub const DNS_PORT: u16 = 53;

/// They serve only to say where a program went in place of its database.
const MOST_LOCAL_SERVICES: usize = 16;

pub struct Hosts {
    own: HashSet<IpAddr>,
    /// The database's port, if it is on another host, whose addresses are not known here.
    remote_database: Option<u16>,
    database_port: u16,
    reported: HashSet<OtherHost>,
    local_services: HashSet<SocketAddr>,
}

impl Hosts {
    /// Without a `dsn`, the database is the disposable one.
    pub fn new(dsn: Option<&Dsn>, port: u16) -> Result<Self> {
        let interfaces = nix::ifaddrs::getifaddrs().context("cannot list this host's addresses")?;
        let own = interfaces.filter_map(|it| {
            let address = it.address?;
            let v4 = address.as_sockaddr_in().map(|it| it.ip().into());
            v4.or(address.as_sockaddr_in6().map(|it| it.ip().into()))
        });
        let mut hosts = Self {
            own: own.collect(),
            remote_database: None,
            database_port: port,
            reported: HashSet::new(),
            local_services: HashSet::new(),
        };
        let named = dsn.and_then(|dsn| dsn.get("hostaddr").or(dsn.get("host")));
        if named.is_some_and(|named| named.split(',').any(|it| !hosts.is_this_host(it))) {
            hosts.remote_database = Some(port);
        }
        Ok(hosts)
    }

    pub fn note_address(&mut self, to: SocketAddr, name: Option<&str>) -> Option<OtherHost> {
        let is_other = !self.is_own(to.ip()) && self.remote_database != Some(to.port());
        is_other.then(|| self.note_name((&host_of(to.ip()), to.port()), name))?
    }

    /// True the first time for a port of this host that is not the database's.
    pub fn note_local_service(&mut self, to: SocketAddr) -> bool {
        self.is_own(to.ip())
            && to.port() != self.database_port
            && self.local_services.len() < MOST_LOCAL_SERVICES
            && self.local_services.insert(to)
    }

    pub fn note_name(&mut self, to: (&str, u16), name: Option<&str>) -> Option<OtherHost> {
        let other = OtherHost {
            host: to.0.into(),
            port: to.1,
            name: name.map(Into::into),
        };
        let is_other = !self.is_this_host(to.0) && to.1 != DNS_PORT;
        (is_other && self.reported.insert(other.clone())).then_some(other)
    }

    fn is_own(&self, ip: IpAddr) -> bool {
        ip.is_loopback() || ip.is_unspecified() || self.own.contains(&ip)
    }

    fn is_this_host(&self, host: &str) -> bool {
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => self.is_own(ip.to_canonical()),
            Err(_) => host.rsplit('.').next() == Some("localhost") || host.starts_with('/'),
        }
    }
}

/// As a URL spells it.
pub fn host_of(ip: IpAddr) -> String {
    match ip {
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    }
}
