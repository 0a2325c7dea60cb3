use super::*;
use crate::experiment::tests::plan;
use crate::test_table::cases;

#[test]
fn passwords_are_masked_wherever_they_are_written() {
    let table = r#"
        postgres://app:hunter2@db/app         => postgres://app:***@db/app
        postgresql+asyncpg://app:h@n/ter@db   => postgresql+asyncpg://app:***@db
        GET http://me:hunter2@web:80/a@b      => GET http://me:***@web:80/a@b
        host=db password = hunter2 user=app   => host=db password = *** user=app
        password='hun \' ter' user=app        => password='***' user=app
        env PGPASSWORD=hunter2 psql           => env PGPASSWORD=*** psql
        PGPASSWORD="hun ter" psql             => PGPASSWORD="***" psql
        worker --password hunter2 -v          => worker --password *** -v
        w --no-password --password hunter2    => w --no-password *** ***
        worker --db-password=hunter2          => worker --db-password=***
        ["w", "--password", "hunter2"]        => ["w", "--password", "***"]
        {"password": "hunter2"}               => {"password": "***"}
        ALTER ROLE app PASSWORD 'hun''ter';   => ALTER ROLE app PASSWORD '***';
        jdbc:postgresql://db/app?password=hunter2&ssl=true => jdbc:postgresql://db/app?password=***&ssl=true"#;
    for [text, masked] in cases(table) {
        assert_eq!(scrub(text, &[]), masked);
    }
}

#[test]
fn other_text_is_left_alone() {
    for text in [
        "password authentication failed for user \"app\"",
        "postgresql://app@db:5432/app",
        "http://[::1]:8080/health?by=a@b",
        "",
    ] {
        let scrubbed = scrub(text, &[String::new()]);
        assert!(matches!(scrubbed, Cow::Borrowed(_)), "{text}");
    }
}

#[test]
fn short_secrets_are_masked_as_whole_words() {
    let secrets = ["app".to_owned(), "hunter2".to_owned()];
    let scrubbed = scrub("app happens xhunter2x", &secrets);
    assert_eq!(scrubbed, "*** happens x***x");
}

#[test]
fn a_scrubbed_plan_holds_no_password() {
    let plan = plan(
        r#"
        target.command = ["worker", "--password", "hunter2 b", "-W", "hunter1"]
        postgres.dsn = "postgresql://app:hunter1@db/app"
        postgres.setup = "create role r password 'hunter3'; update u set password = old"
        health.http = "http://me:hunter4@localhost/"
        rollback.command = "env PGPASSWORD=hunter5 psql"
        fault = [{ kind = "reset" }]
        "#,
    );
    let secrets = plan.secrets();
    for secret in ["hunter1", "hunter2 b", "hunter3", "hunter4", "hunter5"] {
        assert!(secrets.iter().any(|found| found == secret), "{secret}");
    }
    assert!(!secrets.iter().any(|found| found == "old"));
    let stored = serde_json::to_string(&plan.scrubbed()).unwrap();
    assert!(!stored.contains("hunter"), "{stored}");
    assert!(!plan.describe().concat().contains("hunter"));
}
