//! What a URL means to the driver that it was written for, in libpq's keywords.

use serde::{Deserialize, Serialize};

use super::Keywords;
use super::url::{Url, decode};

/// Of dj-database-url and django-environ.
const DJANGO_SCHEMES: [&str; 5] = ["postgis", "pgsql", "psql", "timescale", "timescalegis"];
const SSL_MODES: &str = "disable allow prefer require verify-ca verify-full no-verify";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    /// Also that of asyncpg, node-postgres and Prisma, which the scheme does not tell apart.
    Libpq,
    SqlAlchemy,
    Django,
    Jdbc,
}

impl Dialect {
    pub fn of(scheme: &str) -> Result<Self, String> {
        let bare = scheme.strip_prefix("jdbc:").unwrap_or(scheme);
        let (name, driver) = bare.split_once('+').unwrap_or((bare, ""));
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-.+".contains(c);
        if !driver.chars().all(is_in_name) {
            return Err("what follows the URL's postgresql+ is not a driver's name".into());
        }
        match name {
            "postgresql" | "postgres" if bare != scheme => Ok(Self::Jdbc),
            "postgresql" | "postgres" if driver.is_empty() => Ok(Self::Libpq),
            "postgresql" | "postgres" => Ok(Self::SqlAlchemy),
            _ if DJANGO_SCHEMES.contains(&scheme) => Ok(Self::Django),
            _ => Err("a connection URL starts with postgresql:// or postgres://".into()),
        }
    }

    /// Whether a `+` in this parameter stands for a space. It does for every driver but libpq, and
    /// options such as `-c+search_path` make sense in no other way.
    pub fn is_form_encoded(self, keyword: &str, value: &str) -> bool {
        self != Self::Libpq
            || keyword == "options" && (value.contains("-c+") || value.contains("+-"))
    }
}

pub fn keywords(url: &Url) -> Result<Keywords, String> {
    let mut keywords = Keywords::default();
    let pieces = [
        ("user", &url.user),
        ("password", &url.password),
        ("dbname", &url.dbname),
    ];
    for (keyword, piece) in pieces {
        keywords.set(keyword, &decode(piece.as_deref().unwrap_or_default())?);
    }
    let addresses = url.addresses.split(',').map(host_and_port);
    set_addresses(&mut keywords, &addresses.collect::<Result<Vec<_>, _>>()?);

    // Unknown parameters stay, since the agents' driver may have some of its own.
    let mut hosts = Vec::new();
    for (keyword, value) in &url.parameters {
        let value = match value {
            Some(value) if url.dialect.is_form_encoded(keyword, value) => value.replace('+', " "),
            Some(value) => value.clone(),
            None if url.dialect == Dialect::Jdbc && keyword == "ssl" => "true".into(),
            None => return Err("a parameter after the URL's ? has no =".into()),
        };
        let (keyword, value) = (decode(keyword)?, decode(&value)?);
        keywords.set(&keyword, &value);
        hosts.extend((keyword == "host").then_some(value));
    }
    // SQLAlchemy lists hosts as `?host=a:5432&host=b:5433`, where libpq would keep only the last.
    let hosts: Vec<_> = hosts.iter().map(|host| listed_host(host)).collect();
    if url.dialect == Dialect::SqlAlchemy && hosts.len() > 1
        || hosts.iter().any(|(_, port)| !port.is_empty())
    {
        set_addresses(&mut keywords, &hosts);
    }
    if let (None, Some(mode)) = (keywords.get("sslmode"), ssl_mode(&keywords)) {
        keywords.set("sslmode", mode);
    }
    Ok(keywords)
}

/// `ssl` is a switch for libpq, pgjdbc and node-postgres, and a mode for SQLAlchemy with asyncpg.
fn ssl_mode(keywords: &Keywords) -> Option<&'static str> {
    match keywords.get("ssl")? {
        "true" | "1" => Some("require"),
        "0" => Some("disable"),
        written => SSL_MODES.split(' ').find(|mode| *mode == written),
    }
}

fn host_and_port(address: &str) -> Result<(String, &str), String> {
    let (host, port) = match address.strip_prefix('[') {
        Some(bracketed) => {
            let (host, rest) = bracketed
                .split_once(']')
                .ok_or("the URL's IPv6 address lacks its closing ]")?;
            (host, rest.strip_prefix(':').unwrap_or(rest))
        }
        None if address.matches(':').count() > 1 => {
            return Err("in a URL, an IPv6 address goes in brackets: [::1]:5432".into());
        }
        None => address.split_once(':').unwrap_or((address, "")),
    };
    Ok((decode(host)?, port))
}

/// An IPv6 address and a socket's folder may hold colons of their own.
fn listed_host(value: &str) -> (String, &str) {
    let halves = value.split_once(':').filter(|(host, port)| {
        !host.contains(['/', '@', ',']) && port.bytes().all(|byte| byte.is_ascii_digit())
    });
    let (host, port) = halves.unwrap_or((value, ""));
    (host.into(), port)
}

fn set_addresses(keywords: &mut Keywords, addresses: &[(String, &str)]) {
    let (hosts, ports): (Vec<&str>, Vec<&str>) = (addresses.iter())
        .map(|(host, port)| (host.as_str(), *port))
        .unzip();
    keywords.set("host", &hosts.join(","));
    if ports.iter().any(|port| !port.is_empty()) {
        keywords.set("port", &ports.join(","));
    }
}
