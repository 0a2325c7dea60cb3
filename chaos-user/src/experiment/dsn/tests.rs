use super::*;

fn parse(text: &str) -> Dsn {
    Dsn::parse_with(text, |_| None).unwrap()
}

#[test]
fn urls_and_pairs_agree() {
    let url = parse("postgres://app:p%40ss%20w@db:6432/my%20db?sslmode=require");
    let pairs =
        parse("host=db port = 6432 user=app password='p@ss w' dbname=my\\ db sslmode=require");
    assert_eq!(url, pairs);
    assert_eq!(url.get("password"), Some("p@ss w"));
    assert_eq!(url.port(), 6432);
}

#[test]
fn urls_come_back_as_written() {
    for url in [
        "postgresql://app:p%2Fw@db:6432/app?sslmode=require",
        "postgresql://app@[::1]:5433/app",
        "postgresql://[fe80::1%25eth0]/app",
        "postgresql://a:5432,b:5433/app",
        "postgresql://app@/app?host=/run/postgresql&port=5433",
        "postgresql+asyncpg://app@db/app",
        "postgresql://db/app?schema=public",
    ] {
        assert_eq!(parse(url).url_with_password(), url);
    }
}

#[test]
fn unescaped_passwords_are_read_whole() {
    let dsn = parse("postgresql://app:p@s?s:#@db/app");
    assert_eq!(dsn.get("password"), Some("p@s?s:#"));
    assert_eq!(dsn.get("host"), Some("db"));
    assert_eq!(parse("postgresql://db?user=a@b").get("user"), Some("a@b"));
}

#[test]
fn variables_fill_only_the_gaps() {
    let variable = |name: &str| match name {
        "PGHOST" => Some("elsewhere".to_owned()),
        "PGPORT" => Some("6000".to_owned()),
        _ => None,
    };
    let dsn = Dsn::parse_with("postgresql://db/app", variable).unwrap();
    let expected = [("PGHOST", "db"), ("PGPORT", "6000"), ("PGDATABASE", "app")];
    assert_eq!(
        dsn.environment(),
        expected.map(|(name, value)| (name, value.to_owned()))
    );
    assert_eq!(parse("host=db").port(), 5432);
}

#[test]
fn unix_sockets_are_recognised() {
    for text in [
        "dbname=app",
        "host=/tmp",
        "postgresql://%2Ftmp/app",
        "postgresql:///app",
    ] {
        assert!(parse(text).names_unix_socket(), "{text}");
    }
    assert!(!parse("hostaddr=127.0.0.1").names_unix_socket());
}

#[test]
fn no_form_shows_the_password() {
    let dsn = parse("postgresql://app:hunter2@db/app?sslpassword=hunter3");
    let json = serde_json::to_string(&dsn).unwrap();
    assert_eq!(json, r#""postgresql://app@db/app""#);
    assert!(!format!("{dsn} {dsn:?}").contains("hunter"));
    assert_eq!(
        serde_json::from_str::<Dsn>(&json).unwrap(),
        dsn.without_password()
    );
}

#[test]
fn mistakes_are_named_without_the_password() {
    for (text, cause) in [
        ("mysql://app:hunter2@db/app", "starts with postgresql://"),
        ("postgresql://app:hunter2/x@db/app", "%2F"),
        ("postgresql://app:hunter2@db:99999/app", "port"),
        ("postgresql://app:hunter2@::1/app", "brackets"),
        ("host=db pasword=hunter2", "`password`"),
        ("host=db password='hunter2", "not closed"),
        ("host=db password=a hunter2", "no ="),
        ("Host=db;Password=hunter2", "semicolons"),
        ("${DATABASE_URL}", "--dsn"),
        ("postgres+\t://app:hunter2@db", "driver"),
        ("", "empty"),
    ] {
        let message = Dsn::parse_with(text, |_| None).unwrap_err().0;
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{message}"
        );
    }
}
