//! The capture of real clients' HTTP requests, and `repeated-call`.

use std::collections::BTreeSet;

use pgchaos_tests::*;
use serde_json::Value;

use crate::script::{LOSE_A_COMMITS_REPLY, assert_doubts, check};

/// Two providers and pgchaos, in a namespace from which nothing else can be reached.
struct Stage {
    plain: Provider,
    tls: Provider,
    pgchaos: Pgchaos,
    namespace: Namespace,
}

impl Stage {
    fn create() -> Self {
        let namespace = Namespace::create();
        Self {
            plain: Provider::start_in(&namespace),
            tls: Provider::start_with_tls_in(&namespace),
            pgchaos: Pgchaos::create(),
            namespace,
        }
    }

    /// In the script, `save` stores its row once, and fails the first time under the fault.
    fn run(&self, script: &str) -> Ended {
        let prelude = format!(
            "PLAIN={} TLS={} DRIVERS={}
             save() {{ psql -qc 'insert into done values (1) on conflict do nothing'; }}
             post() {{ curl -sSk -o /dev/null -d secret \"$@\"; }}",
            self.plain.url(),
            self.tls.url(),
            source("")
        );
        let pgchaos = &self.pgchaos;
        pgchaos.write("script.sh", &format!("{prelude}\n{script}"));
        pgchaos.write("schema.sql", "create table done (id int primary key)");
        let head = "name = 'calls'\nduration = '60s'\npostgres.setup = 'schema.sql'
                    target.command = ['sh', '-e', 'script.sh']\n[compare]";
        pgchaos.write("calls.toml", &format!("{head}\n{LOSE_A_COMMITS_REPLY}"));
        let _ = std::fs::remove_dir_all(pgchaos.path("out"));
        let mut call = pgchaos.call("run calls.toml --seed 7 --out out");
        call.command.in_namespace(&self.namespace);
        for name in ["http_proxy", "https_proxy", "no_proxy", "all_proxy"] {
            call = call.without_env(name).without_env(&name.to_uppercase());
        }
        call.env("NODE_TLS_REJECT_UNAUTHORIZED", "0").finish()
    }

    /// These fields of each such event, with spaces between them.
    fn recorded(&self, name: Event, fields: &[&str]) -> Vec<String> {
        let line = |event: &Value| {
            let values = fields.iter().filter_map(|field| event.get(field));
            let words = Vec::from_iter(values.map(|it| it.to_string().replace('"', "")));
            words.join(" ")
        };
        let history = self.pgchaos.history();
        history.iter().filter(|it| name.is(it)).map(line).collect()
    }
}

fn counts_every_shape(url: &str) {
    let stage = Stage::create();
    let clients =
        format!("post {url}/curl; python3 $DRIVERS/calls.py {url}; node $DRIVERS/calls.js {url}");
    stage.run(&format!("save || {{ {clients}; }}"));
    let expected = [
        "POST /curl",
        "POST /first",
        "POST /keyed 2bb80d537b1da3e3",
        "POST /large",
        "POST /chunked",
        "POST /pipelined",
        "POST /pipelined",
        "GET /safe",
        "POST /split",
        "POST /asyncio",
        "POST /node/small",
        "POST /node/large",
        "POST /node/chunked",
    ];
    let calls = stage.recorded(Event::Call, &["method", "path", "key"]);
    assert_eq!(calls, expected);
    assert_eq!(stage.plain.requests() + stage.tls.requests(), calls.len());
    assert_eq!(stage.recorded(Event::UnseenTraffic, &["why"]), [""; 0]);
    for file in stage.pgchaos.files_in("out") {
        let text = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        assert!(!text.contains("secret"), "{file:?}");
    }
}

#[test]
fn every_shape_of_request_counts_once_in_plaintext_and_nothing_else_is_stored() {
    counts_every_shape("$PLAIN");
}

#[test]
fn every_shape_of_request_counts_once_under_openssl_and_nothing_else_is_stored() {
    counts_every_shape("$TLS");
}

#[test]
fn hosts_beyond_this_one_are_named_even_behind_a_proxy_or_out_of_reach() {
    let stage = Stage::create();
    stage.namespace.run("ip addr add 10.0.0.1/32 dev lo");
    let port = stage.tls.port;
    stage.run(&format!(
        "save || {{
             post -x $PLAIN http://user:secret@plain.test/absolute
             post -x $PLAIN https://tls.test:{port}/tunnelled
             for host in 10.0.0.1 10.0.0.2 [fd00::2]; do post http://$host:9 || true; done
             post --http2-prior-knowledge $PLAIN || true
         }}"
    ));
    let tunnelled = format!("tls.test {port}");
    let calls = stage.recorded(Event::Call, &["host", "port", "path"]);
    assert_eq!(
        calls,
        [
            "plain.test 80 /absolute",
            &format!("{tunnelled} /tunnelled")
        ]
    );
    let hosts = BTreeSet::from_iter(stage.recorded(Event::OtherHost, &["host", "port"]));
    let expected = ["10.0.0.2 9", "[fd00::2] 9", "plain.test 80", &tunnelled];
    assert_eq!(Vec::from_iter(hosts), expected);
    let unseen = stage.recorded(Event::UnseenTraffic, &["to", "why"]);
    assert_eq!(unseen[0], format!("{} http2", stage.plain.address()));
}

#[test]
fn a_retried_call_is_a_finding_unless_it_keeps_its_key() {
    let stage = Stage::create();
    let script = "until post $TLS/unkeyed/$$ && post -H 'Idempotency-Key: 1' $PLAIN/keyed && save
                  do :; done";
    stage.run(script).exits(1);
    let findings = stage.pgchaos.report()["findings"].clone();
    let call = format!("`POST {}/unkeyed/*` was sent 2 times", stage.tls.address());
    assert_eq!(findings.as_array().unwrap().len(), 1, "{findings:#}");
    assert_eq!(findings[0]["kind"], "repeated-call");
    assert!(findings[0]["summary"].to_string().contains(&call));
    stage.run(&script.replace("post $TLS", "true ")).exits(0);
    assert_eq!(check(&stage.pgchaos, "repeated-call")["status"], "passed");
}

/// The probes do not read a CBC cipher, which so stands in for Go's and Java's TLS.
#[test]
fn unseen_traffic_never_passes_and_more_of_it_is_inconclusive() {
    let stage = Stage::create();
    let calls = "post $PLAIN/seen; unseen() {
                     post --tls-max 1.2 --ciphers ECDHE-ECDSA-AES128-SHA256 $TLS/unseen; }";
    let unseen = format!("traffic to {} is unseen", stage.tls.address());
    let once = stage.run(&format!("{calls}; unseen; until save; do :; done"));
    once.exits(0).says(&unseen);
    assert_eq!(check(&stage.pgchaos, "repeated-call")["status"], "skipped");
    let twice = stage.run(&format!("{calls}; until unseen && save; do :; done"));
    twice.exits(4);
    assert_doubts(&stage.pgchaos, &unseen);
}
