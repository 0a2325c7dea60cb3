//! The metrics as Prometheus reads them.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Registry, Unit};

use super::metrics::{BUCKETS, Totals};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Debug)]
struct Snapshot {
    totals: Totals,
    active: usize,
}

pub fn render(totals: Totals, active: usize) -> String {
    let mut registry = Registry::with_prefix("pgchaos");
    registry.register_collector(Box::new(Snapshot { totals, active }));
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("writing to a string cannot fail");
    page
}

impl Collector for Snapshot {
    fn encode(&self, mut to: DescriptorEncoder) -> fmt::Result {
        let (totals, recovered) = (&self.totals, self.totals.recovered());
        let counters = [
            ("runs", "Injections and experiments started.", totals.runs),
            ("agents_hit", "Outages of agents.", totals.outages),
            ("agents_recovered", "Outages that ended.", recovered),
            ("agents_lost", "Outages that did not end.", totals.lost),
        ];
        for (name, help, count) in counters {
            single(&mut to, name, help, ConstCounter::new(count))?;
        }
        let active = ConstGauge::new(self.active as i64);
        single(&mut to, "active", "Runs whose faults may be live.", active)?;
        if let Some(rate) = totals.recovery_rate().map(ConstGauge::new) {
            let help = "Recovered, of recovered and lost.";
            single(&mut to, "recovery_rate", help, rate)?;
        }
        let fired = (totals.fired.iter()).map(|(kind, count)| (kind.as_str(), *count));
        labelled(&mut to, "faults_fired", "Firings.", "kind", fired)?;
        let help = "Experiments judged.";
        labelled(&mut to, "verdicts", help, "verdict", totals.verdicts())?;

        let bounds = BUCKETS.into_iter().chain([f64::INFINITY]);
        let buckets: Vec<_> = bounds.zip(totals.buckets).collect();
        let (help, unit) = ("From unhealthy to healthy.", Some(&Unit::Seconds));
        to.encode_descriptor("recovery", help, unit, MetricType::Histogram)?
            .encode_histogram::<NoLabelSet>(totals.seconds, recovered, &buckets, None)
    }
}

fn single(
    to: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    metric: impl EncodeMetric,
) -> fmt::Result {
    metric.encode(to.encode_descriptor(name, help, None, metric.metric_type())?)
}

fn labelled<'a>(
    to: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    label: &str,
    mut counts: impl Iterator<Item = (&'a str, u64)>,
) -> fmt::Result {
    let mut family = to.encode_descriptor(name, help, None, MetricType::Counter)?;
    counts.try_for_each(|(value, count)| {
        ConstCounter::new(count).encode(family.encode_family(&[(label, value)])?)
    })
}
