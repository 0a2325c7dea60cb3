//! No body of a request makes a plan that runs a command or SQL, or outlasts the daemon's limit.

use super::error::ApiError;
use super::request::Request;
use crate::experiment::{Draft, Overrides, Plan, Selector};
use crate::fuzzing::{Target, gist};

type Parser = fn(&[u8]) -> Result<Request, ApiError>;

fn plan(parse: Parser, body: &[u8]) -> Result<Plan, ApiError> {
    // It reaches the worker as JSON.
    let order = serde_json::to_string(&parse(body)?).unwrap();
    let request: Request = serde_json::from_str(&order).expect(&order);
    let mut overrides = Overrides::default();
    request.lay_over(&mut overrides);
    let (plan, _) = match &request {
        Request::Injection(_) => overrides.injection_and_warnings()?,
        Request::Experiment(_) => Draft::built_in("lost-commit")
            .unwrap()?
            .plan_and_warnings(&overrides)?,
    };
    Ok(plan)
}

#[test]
fn bodies_of_requests() {
    let target = Target {
        name: "request bodies",
        samples: &[
            r#"{"kind":"reset","when":"after-commit","sql":"update t","times":2,"for":"5s","target":{"pid":[7,8],"share":"50%"},"port":5433,"seed":1}"#,
            r#"{"kind":"error","status":429,"service":"llm","services":{"llm":"a.b:443","bus":6379},"target":{"cgroup":"/jobs"}}"#,
            r#"{"kind":"kill","signal":"TERM","listener":9000}"#,
            r#"{"name":"lost-commit","duration":"9s","baseline":"1s","settle":"1s","target":{"unit":["a"]}}"#,
        ],
        words: r#"command Command "run":"x", "undo":["x"], "command":"x", "dsn":"host=a", "setup":"a;", \u0072un
            restart folder null true [] {} [[ ]] "":1, 2h"#,
        rounds: 2000,
    };
    target.bytes(|body| {
        [Request::injection, Request::experiment].map(|parse: Parser| match plan(parse, body) {
            Ok(plan) => {
                assert!(!matches!(plan.target.selector, Selector::Command(_)));
                assert!(plan.faults.iter().all(|it| it.kind.commands().is_empty()));
                assert!(plan.postgres.setup.is_none() && plan.postgres.server.dsn().is_none());
                assert!(plan.duration.as_secs() <= 3600);
                plan.name
            }
            Err(refusal) => gist(&refusal.error),
        })
    });
}
