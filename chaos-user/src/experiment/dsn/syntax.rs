//! The two spellings of a connection string. No message here quotes a value: any may be a password.

use super::url::Url;
use super::{Dsn, Keywords, SECRET_KEYWORDS, VARIABLES, dialect};

const EXAMPLES: &str = "write postgresql://user@host:5432/dbname or \"host=… user=… dbname=…\"";

pub(super) fn parse(text: &str) -> Result<Dsn, String> {
    match text.split_once("://") {
        _ if text.contains('\0') => Err("a connection string cannot hold a NUL character".into()),
        Some((scheme, rest)) if !scheme.contains('=') => {
            let url = Url::split(scheme, rest)?;
            Ok(Dsn::new(dialect::keywords(&url)?, url))
        }
        _ if text.starts_with('$') => Err("variables are not expanded in a connection string; \
             pass --dsn \"$DATABASE_URL\" on the command line"
            .into()),
        _ if text.contains('=') => pairs(text).map(Dsn::from_keywords),
        _ if text.is_empty() => Err(format!("the connection string is empty; {EXAMPLES}")),
        _ => Err(format!("this is not a connection string; {EXAMPLES}")),
    }
}

fn pairs(mut text: &str) -> Result<Keywords, String> {
    let mut keywords = Keywords::default();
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
        keywords.set(keyword, &value);
        text = rest.trim_start();
    }
    Ok(keywords)
}

fn known_keyword(written: &str) -> Result<&'static str, String> {
    const OTHERS: &str = "client_encoding fallback_application_name gssdelegation gssencmode \
        gsslib keepalives keepalives_count keepalives_idle keepalives_interval krbsrvname \
        max_protocol_version min_protocol_version oauth_client_id \
        oauth_issuer oauth_scope replication requirepeer service \
        ssl_max_protocol_version ssl_min_protocol_version sslcertmode sslcompression sslcrl \
        sslcrldir sslkeylogfile sslsni tcp_user_timeout";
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
