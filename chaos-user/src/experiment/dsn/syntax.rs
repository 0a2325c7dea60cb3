//! The two spellings of a connection string. No message here quotes a value: any may be a password.

use percent_encoding::percent_decode_str;

use super::{Dsn, SECRET_KEYWORDS, VARIABLES};

const EXAMPLES: &str = "write postgresql://user@host:5432/dbname or \"host=… user=… dbname=…\"";

pub(super) fn parse(text: &str) -> Result<Dsn, String> {
    match text.split_once("://") {
        _ if text.contains('\0') => Err("a connection string cannot hold a NUL character".into()),
        Some((scheme, rest)) if !scheme.contains('=') => url(&scheme.to_ascii_lowercase(), rest),
        _ if text.starts_with('$') => Err("variables are not expanded in a connection string; \
             pass --dsn \"$DATABASE_URL\" on the command line"
            .into()),
        _ if text.contains('=') => pairs(text),
        _ if text.is_empty() => Err(format!("the connection string is empty; {EXAMPLES}")),
        _ => Err(format!("this is not a connection string; {EXAMPLES}")),
    }
}

fn url(scheme: &str, rest: &str) -> Result<Dsn, String> {
    let scheme = scheme.strip_prefix("jdbc:").unwrap_or(scheme);
    let (scheme, driver) = scheme.split_once('+').unwrap_or((scheme, ""));
    if !matches!(scheme, "postgresql" | "postgres") {
        return Err("a connection URL starts with postgresql:// or postgres://".into());
    }
    if !driver
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "_-.+".contains(c))
    {
        return Err("what follows the URL's postgresql+ is not a driver's name".into());
    }
    let mut dsn = Dsn::from_pairs([]);
    dsn.driver = (!driver.is_empty()).then(|| driver.to_owned());

    // People leave `@` and `?` unescaped in passwords, so the last `@` before the path ends one.
    let before_path = rest.split('/').next().unwrap_or(rest);
    let credentials = before_path.rsplit_once('@').filter(|(credentials, _)| {
        let query = credentials.split_once('?');
        !query.is_some_and(|(_, query)| query.contains('='))
    });
    let mut rest = rest;
    if let Some((credentials, _)) = credentials {
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        dsn.set("user", &decode(user)?);
        dsn.set("password", &decode(password)?);
        rest = &rest[credentials.len() + 1..];
    }
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (addresses, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    if dbname.contains('@') && credentials.is_none() && addresses.contains(':') {
        return Err(
            "in a URL's password write / as %2F, and in its database write @ as %40".into(),
        );
    }
    dsn.set("dbname", &decode(dbname)?);
    set_addresses(&mut dsn, addresses)?;

    // Unknown parameters stay, since the agents' driver may have some of its own.
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (keyword, value) = parameter
            .split_once('=')
            .ok_or("a parameter after the URL's ? has no =")?;
        match (keyword, value) {
            ("ssl", "true") => dsn.set("sslmode", "require"),
            _ => dsn.set(&decode(keyword)?, &decode(value)?),
        }
    }
    Ok(dsn)
}

fn set_addresses(dsn: &mut Dsn, addresses: &str) -> Result<(), String> {
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for address in addresses.split(',') {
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
        hosts.push(decode(host)?);
        ports.push(port);
    }
    dsn.set("host", &hosts.join(","));
    if ports.iter().any(|port| !port.is_empty()) {
        dsn.set("port", &ports.join(","));
    }
    Ok(())
}

fn decode(text: &str) -> Result<String, String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if !decoded.contains('\0') => Ok(decoded.into_owned()),
        _ => Err("a % escape in the URL is not text; write a literal % as %25".into()),
    }
}

fn pairs(mut text: &str) -> Result<Dsn, String> {
    let mut dsn = Dsn::from_pairs([]);
    while !text.is_empty() {
        let (keyword, rest) = text
            .split_once('=')
            .filter(|(keyword, _)| !keyword.trim().contains(char::is_whitespace))
            .ok_or("a word of the connection string has no =; quote a value with spaces: 'a b'")?;
        let keyword = known_keyword(keyword.trim())?;
        let (value, rest) = value(rest.trim_start())?;
        if keyword != "password" && keyword != "options" && value.contains(';') {
            return Err("a connection string's pairs are parted by spaces, not semicolons".into());
        }
        dsn.set(keyword, &value);
        text = rest.trim_start();
    }
    Ok(dsn)
}

fn known_keyword(written: &str) -> Result<&'static str, String> {
    const OTHERS: &str = "client_encoding fallback_application_name gssdelegation gssencmode \
        gsslib keepalives keepalives_count keepalives_idle keepalives_interval krbsrvname \
        load_balance_hosts max_protocol_version min_protocol_version oauth_client_id \
        oauth_issuer oauth_scope replication require_auth requirepeer service \
        ssl_max_protocol_version ssl_min_protocol_version sslcertmode sslcompression sslcrl \
        sslcrldir sslkeylogfile sslsni target_session_attrs tcp_user_timeout";
    let written = match written.to_ascii_lowercase().as_str() {
        "database" | "db" => "dbname".to_owned(),
        "username" => "user".to_owned(),
        other => other.to_owned(),
    };
    let known = VARIABLES.iter().map(|(keyword, _)| *keyword);
    let known = known.chain(SECRET_KEYWORDS).chain(OTHERS.split(' '));
    match known.min_by_key(|keyword| strsim::osa_distance(keyword, &written)) {
        Some(keyword) if keyword == written => Ok(keyword),
        Some(keyword) if strsim::osa_distance(keyword, &written) <= 2 => Err(format!(
            "the connection string has an unknown keyword; did you mean `{keyword}`?"
        )),
        _ => Err(format!(
            "the connection string has a keyword that libpq does not know; {EXAMPLES}"
        )),
    }
}

/// A value, bare or in single quotes, and what follows it.
fn value(text: &str) -> Result<(String, &str), String> {
    let (quoted, text) = match text.strip_prefix('\'') {
        Some(inside) => (true, inside),
        None => (false, text),
    };
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next() {
            Some('\\') => value.extend(characters.next()),
            Some('\'') if quoted => break,
            Some(space) if space.is_whitespace() && !quoted => break,
            Some(character) => value.push(character),
            None if quoted => return Err("a quote in the connection string is not closed".into()),
            None => break,
        }
    }
    Ok((value, characters.as_str()))
}
