use std::time::Duration;

use crate::experiment::tests::{RESET, plan, read, refusal};
use crate::experiment::{Draft, Kind, Overrides, Server, Setup};
use crate::test_table::cases;

fn with_fault(keys: &str) -> String {
    format!("target.pid = 7\nfault = [{{ {keys} }}]")
}

fn assert_one_mistake(text: &str, cause: &str) {
    let message = refusal(text);
    assert!(message.contains(cause), "{text}: {message}");
    assert!(!message.contains("\nerror: "), "{text}: {message}");
}

#[test]
fn sensible_faults_are_read_and_described() {
    let table = r#"
        kind = 'Reset', when = 'after_commit', sql = 'update tasks', times = 3 => reset after-commit of "update tasks", 3 times
        kind = 'refuse', skip = 2, times = 1                                   => refuse, skipping 2, once
        kind = 'close', connections = 'new', skip = 1                          => close, new connections, skipping 1
        kind = 'blackhole', direction = 'reply', every = '5s', hold = '1s'     => blackhole of replies, every 5s, held 1s
        kind = 'orphan', hold = '9s', every = '5s', probability = 0.07         => orphan, every 5s, held 9s, 7% chance
        kind = 'stall', when = 'in-flight', after_bytes = '1kB', every = '1s'  => stall in-flight, after 1000 bytes, at most every 1s
        kind = 'bandwidth', rate = '8Mbit', service = 'database'               => bandwidth 1MB/s
        kind = 'latency', delay = '50ms', jitter = '5ms'                       => latency 50ms (jitter 5ms)
        kind = 'reset', idle_for = '5s'                                        => reset idle for 5s
        kind = 'refuse', when = 'after-commit', hold = '1s'                    => refuse after-commit, held 1s
        kind = 'error', when = 'login', hold = '1s'                            => error 57P01 login, held 1s
        kind = 'close', sql = 'COPY t', after_request_bytes = '1kB'            => close in-flight of "COPY t", after 1000 bytes sent
        kind = 'loss', percent = '2.5%'                                        => loss 2.5%"#;
    for [keys, shown] in cases(table) {
        let (plan, warnings) = read(&with_fault(keys)).unwrap();
        assert_eq!(plan.faults[0].to_string(), shown);
        assert_eq!(warnings, [""; 0]);
    }
}

#[test]
fn senseless_faults_are_explained() {
    let table = "
        kind = 'reset', skip = 1                                         => fires only once
        kind = 'refuse', hold = '1s', skip = 1                           => fires only once
        kind = 'reset', hold = '1s'                                      => nothing to `hold`
        kind = 'blackhole', every = '1s'                                 => shorter `hold`
        kind = 'stall', every = '1s', hold = '1s'                        => shorter `hold`
        kind = 'reset', when = 'request', idle_for = '1s'                => wait for silence
        kind = 'reset', method = 'POST'                                  => is HTTP's
        kind = 'reset', when = 'reply'                                   => is HTTP's
        kind = 'reset', service = 80, method = 'FETCH'                   => unknown method
        kind = 'reset', service = 80, path = 'http://a/pay'              => starts with /
        kind = 'reset', service = 80, path = '/pay?x=1'                  => without its query
        kind = 'reset', service = 80, path = '/a*b'                      => rest of a segment
        kind = 'reset', service = 80, when = 'login'                     => database only
        kind = 'error', service = 80, when = 'reply'                     => the whole reply
        kind = 'error', service = 80, hold = '1s'                        => nothing to `hold`
        kind = 'stall', after_request_bytes = 1                          => replies only
        kind = 'reset', after_request_bytes = 1, after_bytes = 1         => both
        kind = 'reset', after_request_bytes = 1, sql = 'insert'          => data of a COPY
        kind = 'error', severity = 'error'                               => `dsn`
        kind = 'demote'                                                  => `dsn`
        kind = 'failover'                                                => disposable server
        kind = 'reset', after = 'cut'                                    => no fault is named
        kind = 'reset', name = 'cut', after = 'cut'                      => in a circle
        kind = 'refuse', connections = 'existing'                        => never fire
        kind = 'reset', at = '30s'                                       => not within the duration
        kind = 'reset', sql = 'x'                                        => before-commit or after-commit
        kind = 'reset', when = 'idle', statement = 'x'                   => no statement
        kind = 'reset', when = 'in-flight', sql = ' '                    => empty
        kind = 'reset', when = 'in-flight', sql = 'x', statement = 'y'   => both
        kind = 'reset', when = 'before-commit', sql = 'x', min_rows = 1  => row count
        kind = 'reset', when = 'after-commit', min_rows = 1              => which statement
        kind = 'reset', when = 'idle', after_bytes = 1                   => request or in-flight
        kind = 'stall', when = 'before-commit'                           => replies only
        kind = 'loss', percent = 1, direction = 'reply', when = 'before-statement' => replies only
        kind = 'blackhole', direction = 'request', when = 'after-commit' => requests only
        kind = 'latency'                                                 => `delay` is missing
        kind = 'reset', delay = '1s'                                     => goes with latency
        kind = 'error', sqlstate = '57'                                  => five
        kind = 'reset', times = 0                                        => from 1
        kind = 'kill', hold = '1s'                                       => over at once
        kind = 'throttle', cpu = '0.5%'                                  => at least 1%
        kind = 'reset', service = 'llm'                                  => unknown service";
    for [keys, cause] in cases(table) {
        assert_one_mistake(&with_fault(keys), cause);
    }
}

#[test]
fn senseless_faults_on_the_server_are_explained() {
    let table = "
        kind = 'error', severity = 'error', when = 'after-commit'  => before-statement or before-commit
        kind = 'error', severity = 'error', hold = '1s'            => nothing to `hold`
        kind = 'error', severity = 'error', sqlstate = '00000'     => means success
        kind = 'terminate', when = 'login'                         => no session yet
        kind = 'demote', when = 'connect'                          => no session yet
        kind = 'terminate', after_bytes = 1                        => within a message
        kind = 'demote', every = '2s', hold = '1s'                 => happens once
        kind = 'failover', when = 'after-commit', times = 2        => happens once
        kind = 'failover' }, { kind = 'failover'                   => one failover
        kind = 'reset', name = 'a' }, { kind = 'close', name = 'a' => has this name";
    for [keys, cause] in cases(table) {
        assert_one_mistake(
            &format!("target.command = 'a'\nfault = [{{ {keys} }}]"),
            cause,
        );
    }
}

#[test]
fn a_fault_is_cut_to_the_duration() {
    let (plan, warnings) = read(&with_fault("kind = 'stall', at = '10s', for = '1m'")).unwrap();
    assert_eq!(plan.faults[0].lasts, Duration::from_secs(20));
    assert!(warnings[0].contains("cut to 20s"));
}

#[test]
fn an_error_has_the_servers_own_words() {
    let expected = Kind::Error {
        code: crate::experiment::kinds::ErrorCode::Sqlstate("53300".into()),
        message: "sorry, too many clients already".into(),
        severity: Default::default(),
    };
    let plan = plan(&with_fault("kind = 'error', sqlstate = 53300"));
    assert_eq!(plan.faults[0].kind, expected);
}

#[test]
fn doubtful_files_get_a_warning() {
    let table = "
        kind = 'reset', probability = 0         =>                             => never fires
        kind = 'reset', times = 3               =>                             => only once
        kind = 'reset', every = '10s', skip = 3 =>                             => every firing
        kind = 'reset'                          => queue.tasks = 'select 1'    => skipped
        kind = 'reset'                          => expect.no_rows = 'select 1' => skipped
        kind = 'reset' => abort = { condition = 'healthy_agents < 1', window = '1m' } => longer
        kind = 'reset' => abort.condition = 'healthy_agents > 1'                      => sign";
    for [fault, more, warning] in cases(table) {
        let (_, warnings) = read(&format!("{}\n{more}", with_fault(fault))).unwrap();
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert!(warnings[0].contains(warning), "{warnings:?}");
    }
}

#[test]
fn other_tables_are_checked() {
    let table = "
        target = { pid = 7, unit = 'a' }         =>                                  => cannot both
        target = { pid = 7, count = 2 }          =>                                  => pgchaos starts
        target.process = []                      =>                                  => empty
        target = { command = 'a', count = 1001 } =>                                  => 1 to 1000
        target.pid = [7, 1]                      =>                                  => --allow-pid-1
        target.cgroup = '/'                      =>                                  => --allow-root-cgroup
        target.cgroup = '/sys/fs/cgroup/a/..'    =>                                  => --allow-root-cgroup
        target.pid = 7                           => postgres.port = 22               => --allow-ssh-port
        target.pid = 7                           => postgres.dsn = 'host=db port=22' => --allow-ssh-port
        target.pid = 7                           => postgres.setup = 'select 1'      => no database
        target.command = 'a'                     => postgres.setup = 'absent.sql'    => cannot be read
        target.pid = 7                           => health.sql = 'select 1'          => no database
        target.pid = 7                           => health.http = 'localhost:80'     => http://
        target.pid = 7                           => health.interval = '1s'           => what to test
        target.pid = 7                           => queue.lease = '1s'               => no query
                                                 =>                                  => --process NAME";
    for [target, more, cause] in cases(table) {
        assert_one_mistake(&format!("{RESET}\n{target}\n{more}"), cause);
    }
    let many = "[[fault]]\nkind = 'reset'\n".repeat(33);
    assert!(refusal(&format!("target.pid = 7\n{many}")).contains("limit is 32"));
}

#[test]
fn the_server_is_disposable_only_for_a_command_with_no_address() {
    let server = |text: &str| plan(&format!("{RESET}\n{text}")).postgres.server;
    let on = |port| Server::Existing { port, dsn: None };
    assert_eq!(server("target.command = 'a'"), Server::Disposable);
    let with_port = server("target.command = 'a'\npostgres.port = 6432");
    assert_eq!(with_port, on(6432));
    assert_eq!(server("target.pid = 7"), on(5432));
    let pooled = server("target.pid = 7\npostgres = { dsn = 'host=db port=1', port = 6432 }");
    assert!(matches!(pooled, Server::Existing { port: 6432, dsn: Some(dsn) } if dsn.port() == 1));
}

#[test]
fn setup_is_a_file_or_sql_or_a_command() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("my schema.sql"), "\u{feff}select 1").unwrap();
    let setup = |written: &str| {
        let text = format!(
            "name = 'x'\nduration = '1s'\n{RESET}\ntarget.command = 'a'\npostgres.setup = {written}"
        );
        let draft = Draft::parse(&text, "x.toml", folder.path()).unwrap();
        let plan = draft.plan(&Overrides::default()).unwrap();
        plan.postgres.setup.unwrap()
    };
    assert_eq!(setup("'my schema.sql'"), Setup::Sql("select 1".into()));
    assert_eq!(setup("'select 2'"), Setup::Sql("select 2".into()));
    let command = Setup::Command(vec!["make".into(), "db".into()]);
    assert_eq!(setup("{ command = 'make db' }"), command);
}

#[test]
fn an_injected_command_is_aimed_at_the_port_of_its_environment() {
    let table = "
        target.command =>              =>                      => 5432
        target.command => PGPORT       => 6000                 => 6000
        target.command => DATABASE_URL => postgres://db:7000/a => 7000
        target.command => DATABASE_URL => mysql://db:3306/a    => 5432
        target.process => PGPORT       => 6000                 => 5432";
    for [key, name, value, port] in cases(table) {
        let mut overrides = Overrides::default();
        overrides.set("fault.kind", "reset");
        overrides.set(key, "worker");
        let variable = |asked: &str| (asked == name).then(|| value.to_owned());
        let (plan, _) = overrides.injection_with(&variable).unwrap();
        let (port, dsn) = (port.parse().unwrap(), None);
        assert_eq!(plan.postgres.server, Server::Existing { port, dsn });
    }
}
