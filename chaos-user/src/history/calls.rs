//! The agents' HTTP requests, their traffic that could not be read, and the hosts that they sought.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// One HTTP request that left an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub method: String,
    /// A name or an address, with brackets around one of IPv6.
    pub host: String,
    pub port: u16,
    /// It starts with a slash, and has no query.
    pub path: String,
    /// A digest of its `Idempotency-Key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// Bytes that the agents sent, and that could not be read as HTTP requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unseen {
    /// As `host:port`, if it is known.
    pub to: Option<String>,
    pub why: WhyUnseen,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WhyUnseen {
    Http2,
    Tls,
    NotHttp,
    NotTcp,
    FullRing,
}

/// An attempt to reach something beyond this host and the database.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OtherHost {
    /// An address, or what a proxy was asked for.
    pub host: String,
    pub port: u16,
    /// What a request or a TLS handshake called it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// What a history says of calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    first: Traffic,
    /// What came after a script was run again.
    second: Option<Traffic>,
    /// By `host:port`.
    other_hosts: BTreeMap<String, BTreeSet<String>>,
    local_services: BTreeSet<SocketAddr>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Traffic {
    /// The requests that are not safe to repeat, by `METHOD host:port/path`.
    pub requests: BTreeMap<String, Tally>,
    pub unseen: Vec<Unseen>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub unkeyed: u64,
    pub keys: BTreeSet<String>,
    pub agents: BTreeSet<String>,
    /// When the last of them was sent.
    pub latest: f64,
}

impl Calls {
    pub fn take_call(&mut self, call: Call, at: f64) {
        if matches!(call.method.as_str(), "GET" | "HEAD" | "OPTIONS") {
            return;
        }
        let request = format!("{} {}:{}{}", call.method, call.host, call.port, call.path);
        let tally = self.current().requests.entry(request).or_default();
        tally.unkeyed += u64::from(call.key.is_none());
        tally.keys.extend(call.key);
        tally.agents.extend(call.agent);
        tally.latest = at;
    }

    pub fn take_unseen(&mut self, unseen: Unseen) {
        self.current().add_unseen(unseen);
    }

    pub fn take_other_host(&mut self, OtherHost { host, port, name }: OtherHost) {
        let names = self.other_hosts.entry(format!("{host}:{port}"));
        names.or_default().extend(name.filter(|name| *name != host));
    }

    pub fn take_local_service(&mut self, address: SocketAddr) {
        self.local_services.insert(address);
    }

    /// The addresses on this host that the agents tried, beside the database's.
    pub fn local_services(&self) -> Vec<String> {
        self.local_services
            .iter()
            .map(|it| it.to_string())
            .collect()
    }

    pub fn begin_second_run(&mut self) {
        self.second.get_or_insert_default();
    }

    /// Such as `api.example.com:443 (192.0.2.7)`, or `192.0.2.7:443` if no name is known.
    pub fn other_hosts(&self) -> Vec<String> {
        let mut named = BTreeMap::new();
        for (place, names) in &self.other_hosts {
            let (address, port) = place.rsplit_once(':').unwrap_or((place, ""));
            for name in names {
                let shown = format!("{name}:{port} ({address})");
                named.entry(format!("{name}:{port}")).or_insert(shown);
            }
            if names.is_empty() {
                named.entry(place.clone()).or_insert(place.clone());
            }
        }
        named.into_values().collect()
    }

    /// Whether the second run sent a request that is not safe to repeat and is not under a key of
    /// the first run, or anything that was unseen.
    pub fn repeated_by_second_run(&self) -> bool {
        let tallies = self.first.requests.values();
        let earlier: BTreeSet<&String> = tallies.flat_map(|it| &it.keys).collect();
        let is_new = |it: &Tally| it.unkeyed > 0 || it.keys.iter().any(|it| !earlier.contains(it));
        (self.second.iter()).any(|run| !run.unseen.is_empty() || run.requests.values().any(is_new))
    }

    pub fn first_run(&self) -> Self {
        Self {
            second: None,
            ..self.clone()
        }
    }

    /// Both runs, added.
    pub(super) fn traffic(&self) -> Traffic {
        let mut all = self.first.clone();
        let Some(second) = self.second.clone() else {
            return all;
        };
        for (request, tally) in second.requests {
            all.requests.entry(request).or_default().add(&tally);
        }
        second.unseen.into_iter().for_each(|it| all.add_unseen(it));
        all
    }

    /// Whether there is anything that could have been a repeated call.
    pub fn has_any(&self) -> bool {
        let mut runs = self.second.iter().chain([&self.first]);
        runs.any(|run| *run != Traffic::default())
    }

    fn current(&mut self) -> &mut Traffic {
        self.second.as_mut().unwrap_or(&mut self.first)
    }
}

impl Traffic {
    fn add_unseen(&mut self, unseen: Unseen) {
        match self.unseen.iter_mut().find(|it| it.is_like(&unseen)) {
            Some(known) => known.bytes += unseen.bytes,
            None => self.unseen.push(unseen),
        }
    }
}

impl Tally {
    /// Each request without a key counts once, and so does each key.
    pub fn count(&self) -> u64 {
        self.unkeyed + self.keys.len() as u64
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.unkeyed += other.unkeyed;
        self.keys.extend(other.keys.iter().cloned());
        self.agents.extend(other.agents.iter().cloned());
        self.latest = self.latest.max(other.latest);
    }
}

impl Unseen {
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.to, self.why) == (&other.to, other.why)
    }
}

/// Such as `traffic to api.example.com:443 is unseen (HTTP/2)`.
impl fmt::Display for Unseen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.why {
            WhyUnseen::Http2 => "HTTP/2",
            WhyUnseen::Tls => "TLS that no probe on OpenSSL read, such as Go's or Java's",
            WhyUnseen::NotHttp => "not HTTP/1",
            WhyUnseen::NotTcp => "not TCP",
            WhyUnseen::FullRing => "the kernel had no room to pass it on",
        };
        match &self.to {
            Some(place) => write!(f, "traffic to {place} is unseen ({why})"),
            None => write!(f, "some traffic is unseen ({why})"),
        }
    }
}
