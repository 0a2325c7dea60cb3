//! A connection string: what it means to pgchaos, and how it is handed on to the agents.

mod dialect;
mod environment;
mod keywords;
mod requirements;
mod service;
mod syntax;
#[cfg(test)]
mod tests;
mod url;

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use self::keywords::{Keywords, SECRET_KEYWORDS, VARIABLES};
pub use self::requirements::{Endpoint, SessionKind};
use self::service::Service;
use self::url::{Url, escape};
use super::Refusal;

pub const DEFAULT_PORT: u16 = 5432;

/// What chooses among several hosts.
const HOST_CHOICE: [&str; 5] = [
    "hostaddr",
    "target_session_attrs",
    "targetServerType",
    "load_balance_hosts",
    "loadBalanceHosts",
];

/// `Debug`, `Display` and `Serialize` leave the password out. Two are equal if they mean the same.
#[derive(Clone)]
pub struct Dsn {
    /// What it says, with its gaps filled from the service file and the environment.
    keywords: Keywords,
    /// What the user wrote, with no more added than it takes to reach the same database.
    url: Url,
    service: Option<Service>,
    /// Of several servers, the one that pgchaos's own connections go to while it is up.
    pinned: Option<Endpoint>,
    is_disposable: bool,
}

impl Dsn {
    fn new(keywords: Keywords, url: Url) -> Self {
        Self {
            keywords,
            url,
            service: None,
            pinned: None,
            is_disposable: false,
        }
    }

    fn from_keywords(keywords: Keywords) -> Self {
        let mut dsn = Self::new(keywords.clone(), Url::empty());
        let first = ["user", "host", "port"];
        let keywords = keywords.iter().map(|(keyword, _)| keyword);
        for keyword in first.into_iter().chain(keywords).unique() {
            dsn.write_into_url(keyword);
        }
        dsn
    }

    pub fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut keywords = Keywords::default();
        for (keyword, value) in pairs {
            keywords.set(keyword, value);
        }
        Self::from_keywords(keywords)
    }

    /// For a server that pgchaos has started. Its URL has no parameter, since there is none that
    /// every driver takes.
    pub fn of_disposable(port: u16, user: &str, password: &str) -> Self {
        let mut dsn = Self::from_pairs([
            ("host", "127.0.0.1"),
            ("port", port.to_string().as_str()),
            ("user", user),
            ("password", password),
            ("dbname", "postgres"),
        ]);
        // Said outright, to overrule variables that the agents would inherit.
        dsn.keywords.set("sslmode", "disable");
        dsn.keywords.set("target_session_attrs", "any");
        dsn.is_disposable = true;
        dsn
    }

    /// Reads a URL or a `key=value` string, and fills its gaps as libpq does: from the service
    /// file, and then from `PGHOST` and the like.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        Self::parse_with(text, |name| std::env::var(name).ok())
    }

    /// As [`Self::parse`], with `variable` in place of the environment.
    pub fn parse_with(
        text: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Refusal> {
        let mut dsn = Self::as_written(text)?;
        let written = dsn.keywords.clone();
        dsn.fill_from_service(&variable)?;
        for (keyword, name) in VARIABLES {
            let value = variable(name).unwrap_or_default();
            dsn.keywords.fill(keyword, &value);
        }
        let Some(ports) = dsn.ports() else {
            return Err(Refusal::new("PGPORT is not a number from 1 to 65535"));
        };
        dsn.wanted_sessions()?;
        dsn.allowed_auth()?;

        // A driver that reads no variables would go elsewhere without these.
        let mut needed = vec!["user", "password", "dbname", "host"];
        needed.extend(written.get("host").is_none().then_some("hostaddr"));
        needed.extend((ports != [DEFAULT_PORT]).then_some("port"));
        for keyword in needed {
            if written.get(keyword).is_none() && dsn.get(keyword).is_some() {
                dsn.write_into_url(keyword);
            }
        }
        Ok(dsn)
    }

    /// Reads the text alone: no variable, and no file.
    pub fn as_written(text: &str) -> Result<Self, Refusal> {
        let dsn = syntax::parse(text.trim()).map_err(Refusal)?;
        // The value stays out of the message: with a bare `/` in a password, it is the password.
        dsn.ports().map(|_| dsn).ok_or(Refusal::new(
            "the connection string's port is not a number from 1 to 65535 \
             (in a URL's password, write / as %2F)",
        ))
    }

    fn fill_from_service(
        &mut self,
        variable: &impl Fn(&str) -> Option<String>,
    ) -> Result<(), Refusal> {
        let source = self.get("service").map_or("PGSERVICE", |_| "`service`");
        self.keywords
            .fill("service", &variable("PGSERVICE").unwrap_or_default());
        let Some(name) = self.get("service").map(str::to_owned) else {
            return Ok(());
        };
        let refusal =
            |cause: &str| Refusal(format!("{source} names the service {name:?}, but {cause}"));
        let service = Service::find(&name, variable).map_err(|cause| refusal(&cause))?;
        for (keyword, value) in service.keywords.iter() {
            self.keywords.fill(keyword, value);
        }
        self.service = Some(service);
        let bad_port = || refusal("its port is not a number from 1 to 65535");
        self.ports().map(drop).ok_or_else(bad_port)
    }

    /// All of it, with the password, for another process of pgchaos to [`Self::import`].
    pub fn export(&self) -> String {
        let Self {
            keywords,
            url,
            service,
            pinned,
            is_disposable,
        } = self;
        serde_json::json!([keywords, url, service, pinned, is_disposable]).to_string()
    }

    pub fn import(exported: &str) -> serde_json::Result<Self> {
        let (keywords, url, service, pinned, is_disposable) = serde_json::from_str(exported)?;
        Ok(Self {
            keywords,
            url,
            service,
            pinned,
            is_disposable,
        })
    }

    /// The value of a libpq keyword such as `host`, `user`, `password`, `dbname` or `sslmode`.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.keywords.get(keyword)
    }

    /// As in libpq, an empty value is the same as none.
    pub fn set(&mut self, keyword: &str, value: &str) {
        self.keywords.set(keyword, value);
        self.write_into_url(keyword);
    }

    fn write_into_url(&mut self, keyword: &str) {
        let value = |keyword| self.keywords.get(keyword).unwrap_or_default();
        if matches!(keyword, "host" | "port") {
            let ports = self.get("port").and(self.ports()).unwrap_or_default();
            self.url.set_addresses(value("host"), &ports);
        } else {
            self.url.set(keyword, value(keyword));
        }
    }

    /// The first host's port.
    pub fn port(&self) -> u16 {
        self.ports().map_or(DEFAULT_PORT, |ports| ports[0])
    }

    pub fn has_several_ports(&self) -> bool {
        let ports = self.ports().unwrap_or_default();
        ports.iter().any(|&port| port != ports[0])
    }

    /// For agents that connect to `port`: a pooler's, unless it is one of the hosts' own.
    pub fn through_port(&self, port: u16) -> Self {
        let mut dsn = self.clone();
        if !self.ports().unwrap_or_default().contains(&port) {
            dsn.set("port", &port.to_string());
        }
        dsn
    }

    /// The server that pgchaos's own connections go to while it is up, if there was a choice.
    pub fn pinned(&self) -> Option<&Endpoint> {
        self.pinned.as_ref()
    }

    pub fn pinned_to(&self, server: Endpoint) -> Self {
        Self {
            pinned: Some(server),
            ..self.clone()
        }
    }

    /// Names this server and no other, whatever its role.
    pub fn narrowed_to(&self, server: &Endpoint) -> Self {
        let mut dsn = self.clone();
        for keyword in HOST_CHOICE.into_iter().chain(["service"]) {
            dsn.set(keyword, "");
        }
        (dsn.service, dsn.pinned) = (None, None);
        dsn.set("host", &server.host);
        dsn.set("port", &server.port.to_string());
        let address = server.address.map(|address| address.to_string());
        dsn.keywords.set("hostaddr", &address.unwrap_or_default());
        dsn.keywords.set("target_session_attrs", "any");
        dsn
    }

    /// Whether libpq would connect without TCP, which is also what it does when given no host.
    pub fn names_unix_socket(&self) -> bool {
        let is_socket = |host: &str| host.starts_with(['/', '@']);
        self.get("hostaddr").is_none() && self.get("host").is_none_or(is_socket)
    }

    /// The URL for `DATABASE_URL`, with the password.
    pub fn url_with_password(&self) -> String {
        self.url.to_string()
    }

    /// Each password, as it is and as [`Self::url_with_password`] spells it.
    pub fn secrets(&self) -> Vec<String> {
        let passwords = SECRET_KEYWORDS.iter().filter_map(|key| self.get(key));
        let spelt = (SECRET_KEYWORDS.iter()).flat_map(|key| self.url.values_of(key));
        let spelt = spelt.chain(self.url.password.as_deref());
        let secrets = passwords
            .flat_map(|password| [password.to_owned(), escape(password)])
            .chain(spelt.filter(|it| !it.is_empty()).map(str::to_owned));
        secrets.sorted().dedup().collect()
    }

    pub fn without_password(&self) -> Self {
        let mut dsn = self.clone();
        for keyword in SECRET_KEYWORDS {
            dsn.set(keyword, "");
            if let Some(service) = &mut dsn.service {
                service.keywords.set(keyword, "");
            }
        }
        dsn
    }

    /// Never empty; `None` if one is not a port.
    fn ports(&self) -> Option<Vec<u16>> {
        let ports = self.get("port").unwrap_or_default().split(',');
        ports
            .map(|port| match port.trim() {
                "" => Some(DEFAULT_PORT),
                digits => digits.parse().ok().filter(|&port| port != 0),
            })
            .collect()
    }
}

impl PartialEq for Dsn {
    fn eq(&self, other: &Self) -> bool {
        self.keywords == other.keywords
    }
}

impl Eq for Dsn {}

impl fmt::Display for Dsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.without_password().url.fmt(f)
    }
}

impl fmt::Debug for Dsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dsn({self})")
    }
}

impl Serialize for Dsn {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Dsn {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let url = String::deserialize(deserializer)?;
        Self::as_written(&url).map_err(serde::de::Error::custom)
    }
}
