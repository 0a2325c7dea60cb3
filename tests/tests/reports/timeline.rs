//! The timeline draws what happened, at any zoom.

use pgchaos_tests::{Browser, eventually};
use serde_json::{Value, json};

use crate::staged::Staged;

/// The times of the labels that can be seen, beside the names.
const LABELS_IN_VIEW: &str = "{ const window = document.querySelector('.viewport').getBoundingClientRect(); \
    const names = document.querySelector('.lane .name').getBoundingClientRect(); \
    [...document.querySelectorAll('.axis time')].filter(e => e.checkVisibility()) \
    .filter(e => e.getBoundingClientRect().left > names.right && e.getBoundingClientRect().right < window.right) \
    .map(e => Number(e.textContent.slice(3))) }";

fn numbers(page: &mut Browser, expression: &str) -> Vec<f64> {
    serde_json::from_value(page.evaluate(expression)).unwrap()
}

#[test]
fn hits_of_three_faults_at_one_moment_stay_apart_and_a_zoom_keeps_its_place() {
    let mut run = Staged::with_faults(&["reset", "stall", "reset"]);
    (0..3).for_each(|fault| run.hit(30.0, fault, 0));
    run.roll_back(41.0);
    let mut page = run.open();

    let names = ["reset (fault 1)", "stall", "reset (fault 3)"];
    assert_eq!(page.texts(".fault .name"), names);
    assert_eq!(
        page.texts(".legend li:has(.hit)"),
        names.map(|it| format!("hit by {it}"))
    );
    let mut edges = |edge| -> Vec<f64> {
        let edges = page.each(".lane path.hit", &format!("getBoundingClientRect().{edge}"));
        serde_json::from_value(edges.into()).unwrap()
    };
    let (tops, bottoms) = (edges("top"), edges("bottom"));
    assert!(tops[0] + 5.0 < bottoms[0] && bottoms[0] < tops[1] && bottoms[1] < tops[2]);
    for scheme in ["light", "dark"] {
        page.prefer(scheme);
        let colour = "computedStyleMap().get('stroke').toString()";
        let in_lane = page.each(".lane path.hit", colour);
        assert_eq!(in_lane, page.each(".fault path.hit", colour));
        assert!(in_lane[0] != in_lane[1] && in_lane[1] != in_lane[2] && in_lane[0] != in_lane[2]);
    }

    page.click("label:has(#zoom-4)");
    page.evaluate("document.querySelector('.tip').scrollIntoView({ inline: 'center' })");
    for zoom in [16, 4, 16] {
        page.click(&format!("label:has(#zoom-{zoom})"));
        eventually("the hit's second is labelled, and in view", || {
            let labels = numbers(&mut page, LABELS_IN_VIEW);
            labels.len() >= 3 && labels.contains(&30.0)
        });
    }
}

/// The highest and the lowest rate that the plot of throughput shows in its first two seconds.
fn early_rates(run: &mut Staged) -> (f64, f64) {
    let page = run.page();
    let (_, plot) = page.split_once("<b>Throughput</b>").unwrap();
    let between = |start, end| plot.split_once(start).unwrap().1.split_once(end).unwrap().0;
    let top: f64 = between("class=\"top\">", '<').parse().unwrap();
    let steps = between(" d=\"", '"').split('V').skip(1);
    let columns = steps
        .filter_map(|it| it.split_once('h'))
        .flat_map(|(height, width)| {
            let rate = top * (100.0 - height.parse::<f64>().unwrap()) / 100.0;
            std::iter::repeat_n(rate, width.parse().unwrap())
        });
    let rates = columns.take(15);
    rates.fold((0.0, f64::MAX), |(high, low), it| {
        (it.max(high), it.min(low))
    })
}

#[test]
fn work_from_before_the_run_is_not_drawn_as_throughput() {
    let sample = |finished: u64| {
        let counts = json!({ "pending": 9, "running": 0, "done": 0, "failed": 0 });
        json!({ "counts": counts, "finished": finished, "changes": [] })
    };
    type Fields<'a> = &'a dyn Fn(u64) -> Value;
    let sources: [(&str, f64, Fields); 3] = [
        ("tasks", 0.2, &|_| sample(10)),
        ("executed", 0.2, &|step| json!({ "total": step * 10 })),
        (
            "agent-event",
            0.02,
            &|_| json!({ "name": "task_completed" }),
        ),
    ];
    for (event, gap, fields) in sources {
        let mut run = Staged::with_faults(&["reset"]);
        run.plan["target"]["selector"] = json!({ "pid": [100] });
        // Fifty tasks a second. What came while pgchaos attached is recorded all at once.
        for step in 0..(5.0 / gap) as u64 {
            run.tell((0.43 + step as f64 * gap).max(1.001), event, fields(step));
        }
        run.roll_back(6.0);
        let (high, low) = early_rates(&mut run);
        assert!(high < 56.0 && low > 44.0, "{event}: from {low} to {high}");
    }
}
