use super::*;
use crate::test_table::cases;

fn parse_in(variables: &[(&str, &str)], text: &str) -> Result<Dsn, Refusal> {
    Dsn::parse_with(text, |name| {
        let found = variables.iter().find(|(key, _)| *key == name);
        found.map(|(_, value)| value.to_string())
    })
}

fn parse(text: &str) -> Dsn {
    parse_in(&[], text).unwrap()
}

fn assert_refused(parsed: Result<Dsn, Refusal>, cause: &str) {
    let Refusal(message) = parsed.unwrap_err();
    assert!(message.contains(cause), "{message}");
    assert!(!message.contains("hunter2"), "{message}");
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
    let variables = [("PGHOST", "elsewhere"), ("PGPORT", "6000")];
    let dsn = parse_in(&variables, "postgresql://db/app").unwrap();
    let expected = [("PGHOST", "db"), ("PGPORT", "6000"), ("PGDATABASE", "app")];
    let expected = expected.map(|(name, value)| (name, value.to_owned()));
    assert_eq!(dsn.environment(), expected);
    assert_eq!(parse("host=db").port(), 5432);
}

#[test]
fn unix_sockets_are_recognised() {
    for text in "dbname=app host=/tmp postgresql://%2Ftmp/app postgresql:///app".split(' ') {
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
    let restored: Dsn = serde_json::from_str(&json).unwrap();
    assert_eq!(restored, dsn.without_password());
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
        assert_refused(parse_in(&[], text), cause);
    }
}

fn variable(dsn: &Dsn, name: &str) -> Option<String> {
    let mut variables = dsn.environment().into_iter();
    variables.find_map(|(key, value)| (key == name).then_some(value))
}

#[test]
fn agents_get_the_users_spelling_whatever_the_environment_holds() {
    let variables = [
        ("PGAPPNAME", "mine"),
        ("PGSSLMODE", "require"),
        ("PGOPTIONS", "-c a=b"),
        ("PGPORT", "5432"),
        ("PGTARGETSESSIONATTRS", "primary"),
    ];
    for url in [
        "postgres://app:p%7e!w@db/app?z=1&a=2",
        "postgresql://app@db/app?options=-c+search_path%3Dapp",
        "postgresql://app@db/app?options=-c+search_path=app",
        "postgresql://app@db/café?ssl=true",
        "jdbc:postgresql://db:5432/app?user=app&password=a+b&ssl&currentSchema=a,b",
        "postgresql+asyncpg://app@db/app?ssl=require",
        "postgresql+psycopg://app@/app?host=a:5432&host=b:5433",
        "postgresql://app@a:5433,b:5432/app",
        "postgis://app@db/app",
    ] {
        let dsn = parse_in(&variables, url).unwrap().through_port(5432);
        assert_eq!(dsn.url_with_password(), url);
        assert_eq!(variable(&dsn, "PGAPPNAME").unwrap(), "mine");
    }
}

#[test]
fn a_url_gains_only_what_it_takes_to_reach_the_same_database() {
    let variables = [
        ("PGHOST", "db"),
        ("PGPORT", "6000"),
        ("PGUSER", "app"),
        ("PGPASSWORD", "p w"),
        ("PGDATABASE", "shop"),
        ("PGAPPNAME", "mine"),
    ];
    let table = "
        postgres://?x=1             => postgres://app:p%20w@db:6000/shop?x=1
        postgres://u@h:1            => postgres://u:p%20w@h:1/shop
        jdbc:postgresql://h:1/d     => jdbc:postgresql://h:1/d?user=app&password=p%20w
        postgres:///d?user=u&host=h => postgres:///d?user=u&password=p%20w&host=h&port=6000
        host=h sslmode=require      => postgresql://app:p%20w@h:6000/shop?sslmode=require";
    for [written, given] in cases(table) {
        let dsn = parse_in(&variables, written).unwrap();
        assert_eq!(dsn.url_with_password(), given);
        assert!(!dsn.to_string().contains("p%20w"));
    }
}

#[test]
fn what_libpq_would_stumble_at_gets_its_escape() {
    assert_eq!(
        parse("postgresql://app:p@s#100%@db/app?options=-c a=b").url_with_password(),
        "postgresql://app:p%40s%23100%25@db/app?options=-c%20a%3Db"
    );
}

#[test]
fn a_poolers_port_replaces_those_of_all_hosts() {
    let table = "
        postgres://a:1,b:2/d?x=+                  => postgres://a:6432,b:6432/d?x=+
        postgresql+psycopg:///d?host=a:1&host=b:2 => postgresql+psycopg:///d?host=a,b&port=6432,6432";
    for [written, given] in cases(table) {
        assert_eq!(parse(written).through_port(6432).url_with_password(), given);
    }
    let with_gap = parse("postgres://a,b:2/d");
    assert_eq!(variable(&with_gap, "PGPORT").unwrap(), "5432,2");
}

#[test]
fn each_drivers_spelling_means_what_it_does_to_that_driver() {
    let table = "
        postgres://h?options=-c+a%3Db             => options  => -c a=b
        postgres://h?options=-ca%3DUTC+3          => options  => -ca=UTC+3
        postgres://h?password=a+b                 => password => a+b
        jdbc:postgresql://h/?password=a+b         => password => a b
        jdbc:postgresql://h/?ssl                  => sslmode  => require
        postgresql+asyncpg://h?ssl=verify-ca      => sslmode  => verify-ca
        postgres://h?sslmode=verify-full&ssl=true => sslmode  => verify-full
        postgres://h?ssl=0                        => sslmode  => disable
        postgresql://?host=a:1&host=b:2           => port     => 1,2
        postgresql+psycopg://?host=a&host=b       => host     => a,b
        postgresql://?host=a&host=b               => host     => b
        postgresql://?host=::1                    => host     => ::1
        postgresql://?host=/cloudsql/p:1          => host     => /cloudsql/p:1";
    for [url, keyword, value] in cases(table) {
        assert_eq!(parse(url).get(keyword), Some(value), "{url}");
    }
    let path = |query: &str| parse(&format!("postgres://h?{query}")).search_path();
    assert_eq!(path("schema=My%22,x").unwrap(), r#""My"",x""#);
    assert_eq!(path("currentSchema=a,b").unwrap(), "a,b");
}

#[test]
fn requirements_are_read_or_refused_by_name() {
    use SessionKind::*;
    let url = |query: &str| format!("postgres://a,b/d?{query}");
    let wanted = |variables, query| {
        let dsn = parse_in(variables, &url(query)).unwrap();
        dsn.wanted_sessions().unwrap()
    };
    let standby = &[("PGTARGETSESSIONATTRS", "prefer-standby")];
    assert_eq!(wanted(standby, ""), [Standby, Any]);
    assert_eq!(wanted(standby, "target_session_attrs=primary"), [Primary]);
    assert_eq!(wanted(standby, "targetServerType=secondary"), [ReadOnly]);
    let random = &[("PGLOADBALANCEHOSTS", "random")];
    assert_eq!(wanted(random, ""), [ReadWrite, Any]);
    assert_eq!(wanted(random, "target_session_attrs=standby"), [Standby]);

    let allowed = |query| parse(&url(query)).allowed_auth().unwrap().unwrap();
    assert_eq!(allowed("require_auth=none,md5"), ["md5", "none"]);
    let others = ["gss", "sspi", "scram-sha-256", "oauth", "none"];
    assert_eq!(allowed("require_auth=!md5,!password"), others);
    for query in [
        "target_session_attrs=master",
        "targetServerType=standby",
        "load_balance_hosts=true",
        "require_auth=scram",
        "require_auth=md5,!none",
        "require_auth=!md5,none",
    ] {
        let (keyword, _) = query.split_once('=').unwrap();
        assert_refused(parse_in(&[], &url(query)), keyword);
    }
}

#[test]
fn a_service_ranks_between_the_string_and_the_variables() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| std::fs::write(folder.path().join(name), text).unwrap();
    write(
        ".pg_service.conf",
        "[apple]\nhost=no\n[app]\n# a comment\n host=db\r\ndbname=app\npassword=hunter2\n\
         [bad]\nhunter2\n[far]\nldap://x/y?z",
    );
    write("pg_service.conf", "[app]\nport=1\n[system]\nhost=shared");
    let home = folder.path().to_str().unwrap();
    let variables = [
        ("HOME", home),
        ("PGSYSCONFDIR", home),
        ("PGSERVICE", "app"),
        ("PGDATABASE", "other"),
        ("PGUSER", "ann"),
    ];
    let read = |text| parse_in(&variables, text);

    let dsn = read("postgresql://").unwrap();
    assert_eq!(dsn.url_with_password(), "postgresql://ann:hunter2@db/app");
    assert_eq!(variable(&dsn, "PGSERVICE").unwrap(), "app");
    assert!(!dsn.without_password().export().contains("hunter2"));
    // With PGSERVICE, a program that reads only the variables would go to `db`.
    let overruled = read("host=test").unwrap();
    assert_eq!(variable(&overruled, "PGSERVICE"), None);
    assert_eq!(variable(&overruled, "PGDATABASE").unwrap(), "app");
    assert_eq!(read("service=system").unwrap().get("host"), Some("shared"));

    assert_refused(read("service=absent"), "\"absent\", but it is not in");
    assert_refused(read("service=bad"), "line 9 of");
    assert_refused(read("service=far"), "LDAP");
    // A stored plan opens where there is no such file.
    serde_json::from_str::<Dsn>(r#""postgresql:///?service=absent""#).unwrap();
}
