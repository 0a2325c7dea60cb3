//! A finding names the hit that explains it, and no hit that does not.

use serde_json::Value;

use crate::script::*;

const EXECUTIONS: &str = "queue.executions = 'select task_id from effects'";

#[test]
fn a_reset_is_blamed_before_a_latency_and_not_known_is_not_no() {
    let script = Script::create();
    let latency = "[[fault]]\nkind = 'latency'\ndelay = '10ms'";
    let claim = r#"echo '{"event": "task_started", "task_id": 1}'"#;
    let done = r#"echo '{"event": "task_completed", "task_id": 1}'"#;
    let experiment = format!("{EXECUTIONS}\n{latency}\n{LOSE_A_COMMITS_REPLY}");
    for (worker, link, met) in [
        (format!("{claim}; task 1; {done}"), "because", true.into()),
        ("task 1".into(), "after", Value::Null),
    ] {
        script.run(&worker, &experiment).exits(1);
        let (summary, finding) = (script.summary(), &script.pgchaos.report()["findings"][0]);
        assert!(
            summary.contains(&format!("twice, {link} agent-1 lost the reply")),
            "{summary}"
        );
        assert_eq!(finding["fault"], 1);
        assert_eq!(finding["evidence"]["tasks"][0]["hit_met_the_task"], met);
    }
}

#[test]
fn an_exit_after_the_work_went_on_is_not_blamed_on_the_reset() {
    let script = Script::create();
    let experiment = format!("{EXECUTIONS}\n{LOSE_A_COMMIT}");
    script.run("for n in 1 2 3 4 5; do task $n; done; exit 1", &experiment);
    assert_doubts(&script.pgchaos, "exited with status 1");
    assert_doubts(&script.pgchaos, "when it had recovered and gone on working");
}
