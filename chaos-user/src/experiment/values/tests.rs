use std::time::Duration;

use super::*;
use crate::experiment::Amount;
use crate::experiment::input::Place;

fn node(text: &str) -> Node {
    let (value, place) = (Value::Text(text.to_owned()), Place::Whole);
    Node { value, place }
}

fn help(read: Result<impl std::fmt::Debug, Problem>) -> String {
    read.unwrap_err().help.unwrap()
}

#[test]
fn durations_read_as_meant() {
    for (text, millis) in [
        ("90 s", 90_000),
        ("1m30s", 90_000),
        ("1m 30s", 90_000),
        ("1.5s", 1500),
        (".5s", 500),
        ("5M", 300_000),
        ("2 minutes", 120_000),
        ("0", 0),
    ] {
        let expected = Duration::from_millis(millis);
        assert_eq!(duration(&node(text)).unwrap(), expected, "{text}");
    }
    let malformed = ["", "-1s", "1,5s", "1 5s", "soon"];
    let too_long = ["inf", "999years", "99999999999999999999s"];
    for text in itertools::chain(malformed, too_long) {
        assert!(duration(&node(text)).is_err(), "{text}");
    }
    assert!(help(duration(&node("30"))).contains("\"30s\""));
}

#[test]
fn chances_and_shares_take_either_form() {
    assert_eq!(probability(&node("30 %")).unwrap(), 0.3);
    assert_eq!(probability(&node("0.3")).unwrap(), 0.3);
    assert!(help(probability(&node("30"))).contains("30%"));
    for text in ["nan", "-0.1", "101%"] {
        assert!(probability(&node(text)).is_err(), "{text}");
    }
    assert_eq!(percent(&node("0.5")).unwrap(), 0.5);
    assert_eq!(share(&node("0.07")).unwrap(), Amount::Percent(7.0));
    assert_eq!(share(&node("1")).unwrap(), Amount::Count(1));
    assert!(share(&node("0%")).is_err());
}

#[test]
fn sizes_and_rates_tell_bits_from_bytes() {
    assert_eq!(bytes(&node("4096")).unwrap(), 4096);
    assert_eq!(bytes(&node("1MB")).unwrap(), 1_000_000);
    assert_eq!(bytes(&node("1.5 KiB")).unwrap(), 1536);
    let in_bytes = ["1MB/s", "1MBps", "1000000 bytes/s"];
    let in_bits = ["8Mbit", "8 Mbps", "8000kbit/s"];
    for text in [in_bytes, in_bits].concat() {
        assert_eq!(rate(&node(text)).unwrap(), 1_000_000, "{text}");
    }
    for text in ["1000", "1mb/s", "0MB/s", "1MB/h", "fast"] {
        assert!(rate(&node(text)).is_err(), "{text}");
    }
}

#[test]
fn a_command_line_is_split_but_never_interpreted() {
    let words = argv(&node(r#"psql -c 'select 1 > $1; ' "a b" c\|d"#)).unwrap();
    assert_eq!(words, ["psql", "-c", "select 1 > $1; ", "a b", "c|d"]);
    for line in ["a | b", "a > log", "a && b", "a \"$URL\"", "A=1 b"] {
        assert!(help(argv(&node(line))).contains(r#"["sh", "-c""#), "{line}");
    }
    assert!(argv(&node("a 'b")).is_err());
}

#[test]
fn conditions_come_back_in_one_spelling() {
    for (text, shown) in [
        ("healthy_agents<50 %", "healthy_agents < 50%"),
        ("Healthy Agents <= 2", "healthy_agents <= 2"),
        ("unhealthy_agents > 3", "unhealthy_agents > 3"),
    ] {
        assert_eq!(condition(&node(text)).unwrap().to_string(), shown);
    }
    for text in [
        "healthy_agents = 2",
        "healthy_agents < 0.5",
        "errors > 3",
        "healthy_agents <",
    ] {
        assert!(condition(&node(text)).is_err(), "{text}");
    }
}
