//! A libpq connection string.

mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Refusal;

pub const DEFAULT_PORT: u16 = 5432;

const SCHEME: &str = "postgresql";
const SECRET_KEYWORDS: [&str; 5] = [
    "password",
    "sslpassword",
    "oauth_client_secret",
    "scram_client_key",
    "scram_server_key",
];
const VARIABLES: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
/// Everything but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// libpq's keywords and their values. `Debug`, `Display` and `Serialize` leave the password out.
#[derive(Clone, PartialEq, Eq)]
pub struct Dsn {
    keywords: BTreeMap<String, String>,
    /// The `asyncpg` of `postgresql+asyncpg://`, which an SQLAlchemy agent needs to get back.
    driver: Option<String>,
}

impl Dsn {
    pub fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut dsn = Self {
            keywords: BTreeMap::new(),
            driver: None,
        };
        for (keyword, value) in pairs {
            dsn.set(keyword, value);
        }
        dsn
    }

    /// Reads a URL or a `key=value` string, and fills its gaps from `PGHOST` and the like.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        Self::parse_with(text, |name| std::env::var(name).ok())
    }

    /// As [`Self::parse`], with `variable` in place of the environment.
    pub fn parse_with(
        text: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Refusal> {
        let mut dsn = syntax::parse(text.trim()).map_err(Refusal)?;
        if dsn.ports().is_none() {
            // The value stays out of the message: with a bare `/` in a password, it is the password.
            return Err(Refusal::new(
                "the connection string's port is not a number from 1 to 65535 \
                 (in a URL's password, write / as %2F)",
            ));
        }
        for (keyword, name) in VARIABLES {
            if let (None, Some(value)) = (dsn.get(keyword), variable(name)) {
                dsn.set(keyword, &value);
            }
        }
        match dsn.ports() {
            Some(_) => Ok(dsn),
            None => Err(Refusal::new("PGPORT is not a number from 1 to 65535")),
        }
    }

    /// The value of a libpq keyword such as `host`, `user`, `password`, `dbname` or `sslmode`.
    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.keywords.get(keyword).map(String::as_str)
    }

    /// As in libpq, an empty value is the same as none.
    pub fn set(&mut self, keyword: &str, value: &str) {
        if value.is_empty() {
            self.keywords.remove(keyword);
        } else {
            self.keywords.insert(keyword.into(), value.into());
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

    /// Whether libpq would connect without TCP, which is also what it does when given no host.
    pub fn names_unix_socket(&self) -> bool {
        self.get("hostaddr").is_none()
            && self
                .get("host")
                .is_none_or(|host| host.starts_with(['/', '@']))
    }

    /// The URL for `DATABASE_URL`, with the password.
    pub fn url_with_password(&self) -> String {
        self.url(true)
    }

    /// `PGHOST`, `PGPORT`, `PGPASSWORD` and the like.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        VARIABLES
            .into_iter()
            .filter_map(|(keyword, name)| Some((name, self.get(keyword)?.to_owned())))
            .collect()
    }

    /// Each password, as it is and as [`Self::url_with_password`] spells it.
    pub fn secrets(&self) -> Vec<String> {
        let passwords = SECRET_KEYWORDS.iter().filter_map(|key| self.get(key));
        let mut secrets: Vec<_> = passwords
            .flat_map(|password| [password.to_owned(), escape(password)])
            .collect();
        secrets.dedup();
        secrets
    }

    pub fn without_password(&self) -> Self {
        let mut dsn = self.clone();
        dsn.keywords
            .retain(|keyword, _| !SECRET_KEYWORDS.contains(&keyword.as_str()));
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

    fn url(&self, with_password: bool) -> String {
        let shown = match with_password {
            true => self.clone(),
            false => self.without_password(),
        };
        let authority = shown.authority();
        let mut rest = shown.keywords;
        let mut url = match &self.driver {
            Some(driver) => format!("{SCHEME}+{driver}://"),
            None => format!("{SCHEME}://"),
        };
        if let Some(user) = rest.remove("user") {
            url += &escape(&user);
            if let Some(password) = rest.remove("password") {
                url += &format!(":{}", escape(&password));
            }
            url.push('@');
        }
        if let Some(authority) = authority {
            rest.retain(|keyword, _| keyword != "host" && keyword != "port");
            url += &authority;
        }
        url.push('/');
        url += &escape(&rest.remove("dbname").unwrap_or_default());
        for (index, (keyword, value)) in rest.iter().enumerate() {
            url.push(if index == 0 { '?' } else { '&' });
            url += &format!("{}={}", escape(keyword), escape(value).replace("%2F", "/"));
        }
        url
    }

    /// `None` for a socket's folder, which more drivers understand as `?host=`.
    fn authority(&self) -> Option<String> {
        let hosts = self.get("host").filter(|host| !host.contains(['/', '@']))?;
        let ports = self.get("port").and(self.ports());
        let addresses = hosts.split(',').enumerate().map(|(index, host)| {
            let host = match host.contains(':') {
                true => format!("[{}]", escape(host).replace("%3A", ":")),
                false => escape(host),
            };
            match &ports {
                Some(ports) => format!("{host}:{}", ports.get(index).unwrap_or(&ports[0])),
                None => host,
            }
        });
        Some(addresses.collect::<Vec<_>>().join(","))
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl fmt::Display for Dsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url(false))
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
        Self::parse_with(&url, |_| None).map_err(serde::de::Error::custom)
    }
}
