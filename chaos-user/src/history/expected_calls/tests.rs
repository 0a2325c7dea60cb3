use super::*;
use crate::history::{Call, OtherHost, WhyUnseen};

/// Words such as `/pay`, `/pay=KEY`, `81/pay` for another port, `GET/pay`, a number of unseen
/// bytes, and `|` for the start of the second run.
fn run(words: &str) -> Calls {
    let mut calls = Calls::default();
    for word in words.split_whitespace() {
        let (target, key) = word.split_once('=').unzip();
        match target.unwrap_or(word).split_once('/') {
            Some((start, path)) => {
                let call = Call {
                    agent: None,
                    method: if start == "GET" { "GET" } else { "POST" }.into(),
                    host: "api".into(),
                    port: start.parse().unwrap_or(80),
                    path: format!("/{path}"),
                    key: key.map(Into::into),
                };
                calls.take_call(call, 0.0);
            }
            None if word == "|" => calls.begin_second_run(),
            None => calls.take_unseen(Unseen {
                to: Some("api:443".into()),
                why: WhyUnseen::Http2,
                bytes: word.parse().unwrap(),
            }),
        }
    }
    calls
}

fn learn(references: [&str; 3]) -> ExpectedCalls {
    ExpectedCalls::learn(&references.map(run))
}

fn repeats(expected: &ExpectedCalls, words: &str) -> Vec<String> {
    let repeats = expected.compare(&run(words)).repeats.into_iter();
    let describe = |it: Repeat| format!("{} {}:{}", it.name, it.sent.count(), it.expected);
    repeats.map(describe).collect()
}

#[test]
fn each_unkeyed_request_and_each_key_counts_once_and_both_runs_are_added() {
    let expected = learn(["/pay=a /log GET/x", "/pay=b /log", "/pay=c /log"]);
    assert!(repeats(&expected, "/pay=d /pay=d GET/x GET/x | /pay=d /log").is_empty());
    for twice in ["/pay=d /pay=e", "/pay=d | /pay=e", "/pay | /pay=d"] {
        assert_eq!(repeats(&expected, twice), ["POST api:80/pay 2:1"]);
    }
    assert_eq!(repeats(&expected, "/log | /log"), ["POST api:80/log 2:1"]);
}

#[test]
fn ids_may_shift_and_a_missing_call_hides_no_repeated_one() {
    let expected = learn(["/v1/orders/1 /v1/orders/2"; 3]);
    assert!(repeats(&expected, "/v1/orders/1 /v1/orders/3").is_empty());
    let fresh_id = repeats(&expected, "/v1/orders/1 /v1/orders/2 /v1/orders/3");
    assert_eq!(fresh_id, ["POST api:80/v1/orders/* 3:2"]);
    let compared = expected.compare(&run("/v1/orders/1 /v1/orders/1"));
    let repeated = [("POST api:80/v1/orders/1".to_owned(), 2, 1)];
    assert_eq!(compared.repeats[0].requests, repeated);
}

#[test]
fn parts_that_vary_among_the_references_become_stars() {
    let expected = learn(["81/u/ann/pay", "82/u/bob/pay", "83/u/cy/pay"]);
    assert!(repeats(&expected, "84/u/di/pay").is_empty());
    let found = repeats(&expected, "84/u/di/pay 84/u/ed/pay");
    assert_eq!(found, ["POST api:*/u/*/pay 2:1"]);
}

#[test]
fn a_count_that_varies_is_listed_and_hides_no_other() {
    let expected = learn(["/n1 /n2 /beat", "/n1 /n2", "/n1 /n2 /beat /beat"]);
    assert!(repeats(&expected, "/n1 /beat /beat /beat /beat").is_empty());
    assert_eq!(repeats(&expected, "/n1 /n2 /n2"), ["POST api:80/* 3:2"]);
    let notes = [
        "calls left out as noise: POST api:80/beat, sent 0 to 2 times",
        "calls compared: POST api:80/*, 2 times",
    ];
    assert_eq!(expected.notes(), notes);
}

#[test]
fn work_may_move_between_agents_and_an_alarm_is_no_repeat() {
    let expected = learn(["/agent-1 /agent-2"; 3]);
    let compared = expected.compare(&run("/agent-1 /agent-1 /alarm"));
    assert!(compared.repeats.is_empty());
    assert_eq!(compared.new, ["POST api:80/alarm"]);
}

#[test]
fn unseen_traffic_is_weighed_against_the_references() {
    let expected = learn(["500", "250 252", "501"]);
    let is_more = |words| expected.compare(&run(words)).unseen[0].1;
    let found = ["90", "505", "500 | 40"].map(is_more);
    assert_eq!(found, [false, false, true]);
    assert!(learn([""; 3]).compare(&run("1")).unseen[0].1);
}

#[test]
fn a_second_run_repeats_unless_it_keeps_to_safe_methods_and_earlier_keys() {
    for harmless in ["/pay 9", "/pay 9 | GET/pay", "/pay=a | /pay=a"] {
        assert!(!run(harmless).repeated_by_second_run(), "{harmless}");
    }
    for repeating in ["/pay | /pay", "/pay=a | /pay=b", "9 | 9"] {
        assert!(run(repeating).repeated_by_second_run(), "{repeating}");
    }
    assert_eq!(run("/pay | /pay 9").first_run(), run("/pay"));
}

#[test]
fn other_hosts_go_by_name_where_one_is_known() {
    let mut calls = Calls::default();
    for (last, name) in [(1, None), (1, Some("api")), (2, Some("api")), (3, None)] {
        calls.take_other_host(OtherHost {
            host: format!("192.0.2.{last}"),
            port: 443,
            name: name.map(Into::into),
        });
    }
    let named = ["192.0.2.3:443", "api:443 (192.0.2.1)"];
    assert_eq!(calls.other_hosts(), named);
}
