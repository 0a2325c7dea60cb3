//! A connection URL in the pieces that the user wrote, so that it can be handed on unchanged.
//!
//! Drivers disagree on what a URL means, and each refuses parameters of the others. Only the user's
//! own spelling is known to suit the agents.

use std::fmt;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::dialect::Dialect;

/// Everything but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Each piece keeps its escapes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Url {
    pub scheme: String,
    pub dialect: Dialect,
    pub user: Option<String>,
    pub password: Option<String>,
    /// `host:port,host:port`.
    pub addresses: String,
    pub dbname: Option<String>,
    pub parameters: Vec<(String, Option<String>)>,
}

impl Url {
    pub fn empty() -> Self {
        Self {
            scheme: "postgresql".into(),
            dialect: Dialect::Libpq,
            user: None,
            password: None,
            addresses: String::new(),
            dbname: Some(String::new()),
            parameters: Vec::new(),
        }
    }

    /// `rest` is what follows `://`. Characters at which a driver would stumble get their escapes.
    pub fn split(scheme: &str, mut rest: &str) -> Result<Self, String> {
        let scheme = scheme.to_ascii_lowercase();
        let dialect = Dialect::of(&scheme)?;
        // People leave `@` and `?` unescaped in passwords, so the last `@` before the path ends one.
        let before_path = rest.split('/').next().unwrap_or(rest);
        let credentials = before_path.rsplit_once('@').map(|(before, _)| before);
        let credentials = credentials.filter(|credentials| {
            let query = credentials.split_once('?');
            !query.is_some_and(|(_, query)| query.contains('='))
        });
        if let Some(credentials) = credentials {
            rest = &rest[credentials.len() + 1..];
        }
        let (user, password) = credentials.map(|it| cut(it, ':')).unzip();
        let (rest, query) = cut(rest, '?');
        let (addresses, dbname) = cut(rest, '/');
        if dbname.is_some_and(|it| it.contains('@')) && user.is_none() && addresses.contains(':') {
            return Err(
                "in a URL's password write / as %2F, and in its database write @ as %40".into(),
            );
        }
        let parameters = query.unwrap_or_default().split('&');
        let parameters = parameters.filter(|it| !it.is_empty()).map(|parameter| {
            let (keyword, value) = cut(parameter, '=');
            let value = value.map(|value| match dialect.is_form_encoded(keyword, value) {
                true => escape_unsafe(value, ""),
                // libpq refuses a second `=`.
                false => escape_unsafe(value, "="),
            });
            (escape_unsafe(keyword, ""), value)
        });
        Ok(Self {
            scheme,
            dialect,
            user: user.map(|it| escape_unsafe(it, "@?[]")),
            password: password.flatten().map(|it| escape_unsafe(it, "@?[]")),
            addresses: escape_unsafe(addresses, "@"),
            dbname: dbname.map(|it| escape_unsafe(it, "")),
            parameters: parameters.collect(),
        })
    }

    /// For any keyword but `host` and `port`. An empty value takes it out.
    pub fn set(&mut self, keyword: &str, value: &str) {
        self.remove_parameter(keyword);
        let escaped = Some(escape(value)).filter(|it| !it.is_empty());
        // pgjdbc takes a name and a password only as parameters.
        let has_credentials = self.dialect != Dialect::Jdbc;
        let has_user = self.user.as_ref().is_some_and(|user| !user.is_empty());
        match keyword {
            "dbname" => self.dbname = Some(escape(value)),
            "user" if has_credentials => self.user = escaped,
            "password" if has_credentials && has_user => self.password = escaped,
            _ => {
                self.password.take_if(|_| keyword == "password");
                let value = escaped.map(|it| Some(it.replace("%2F", "/")));
                self.parameters
                    .extend(value.map(|value| (escape(keyword), value)));
            }
        }
    }

    /// `ports` is empty for the default, or has one for all hosts, or one for each.
    pub fn set_addresses(&mut self, hosts: &str, ports: &[u16]) {
        // More drivers understand a socket's folder there, and SQLAlchemy takes a list nowhere else.
        let as_parameters = hosts.is_empty()
            || hosts.contains(['/', '@'])
            || self.dialect == Dialect::SqlAlchemy && hosts.contains(',')
            || self.addresses.is_empty() && self.values_of("host").next().is_some();
        let hosts = hosts.split(',').enumerate();
        let port_of = |index| ports.get(index).or(ports.first());
        self.remove_parameter("host");
        self.remove_parameter("port");
        if as_parameters {
            self.addresses.clear();
            let (hosts, ports): (Vec<_>, Vec<_>) = hosts
                .map(|(index, host)| (escape(host), port_of(index).map(u16::to_string)))
                .unzip();
            let ports: Vec<_> = ports.into_iter().flatten().collect();
            for (keyword, list) in [("host", hosts), ("port", ports)] {
                let list = Some(list.join(",").replace("%2F", "/")).filter(|it| !it.is_empty());
                self.parameters
                    .extend(list.map(|list| (keyword.into(), Some(list))));
            }
            return;
        }
        let mut addresses = hosts.map(|(index, host)| {
            let host = match host.contains(':') {
                true => format!("[{}]", escape(host).replace("%3A", ":")),
                false => escape(host),
            };
            match port_of(index) {
                Some(port) => format!("{host}:{port}"),
                None => host,
            }
        });
        self.addresses = addresses.join(",");
    }

    /// The values of a parameter, as they are spelt.
    pub fn values_of(&self, keyword: &str) -> impl Iterator<Item = &str> {
        let named = (self.parameters.iter()).filter(move |(written, _)| is(written, keyword));
        named.filter_map(|(_, value)| value.as_deref())
    }

    fn remove_parameter(&mut self, keyword: &str) {
        self.parameters.retain(|(written, _)| !is(written, keyword));
    }
}

/// With the password, if it has one.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://", self.scheme)?;
        match (&self.user, &self.password) {
            (None, None) => {}
            (Some(user), None) => write!(f, "{user}@")?,
            (user, Some(password)) => write!(f, "{}:{password}@", user.as_deref().unwrap_or(""))?,
        }
        f.write_str(&self.addresses)?;
        let mut parameters = self.parameters.iter().map(|(keyword, value)| match value {
            Some(value) => format!("{keyword}={value}"),
            None => keyword.clone(),
        });
        let query = parameters.join("&");
        match &self.dbname {
            // After `host:port`, a bare `@` would look like the end of a password.
            Some(dbname) if self.user.is_none() => write!(f, "/{}", dbname.replace('@', "%40"))?,
            Some(dbname) => write!(f, "/{dbname}")?,
            // libpq takes an `@` before the first `/` for the end of the user's name.
            None if query.contains('@') => f.write_str("/")?,
            None => {}
        }
        match query.is_empty() {
            true => Ok(()),
            false => write!(f, "?{query}"),
        }
    }
}

fn is(written: &str, keyword: &str) -> bool {
    percent_decode_str(written).eq(keyword.bytes())
}

fn cut(text: &str, separator: char) -> (&str, Option<&str>) {
    let halves = text.split_once(separator);
    halves.map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Escapes white space, what cannot be printed, `#`, a `%` that begins no escape, and `others`.
fn escape_unsafe(piece: &str, others: &str) -> String {
    let mut escaped = String::new();
    for (at, character) in piece.char_indices() {
        let digits = piece.as_bytes().get(at + 1..at + 3);
        let is_fine = match character {
            '%' => digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)),
            '#' => false,
            _ if others.contains(character) => false,
            _ => character.is_ascii_graphic() || character.is_alphanumeric(),
        };
        match is_fine {
            true => escaped.push(character),
            false => escaped += &escape(character.encode_utf8(&mut [0; 4])),
        }
    }
    escaped
}

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub fn decode(text: &str) -> Result<String, String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if !decoded.contains('\0') => Ok(decoded.into_owned()),
        _ => Err("a % escape in the URL is not text; write a literal % as %25".into()),
    }
}
