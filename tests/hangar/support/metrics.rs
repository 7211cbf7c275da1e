//! Reads Hangar's Prometheus metrics.

use super::{Api, until};

impl Api {
    pub async fn metrics(&self) -> String {
        let answer = self.get("/metrics").await;
        answer.expect(200);
        answer.text
    }

    /// The sum of the series that a selector such as `name` or `name{label="value"}` matches.
    pub async fn metric(&self, selector: &str) -> f64 {
        let (name, labels) = split(selector);
        let metrics = self.metrics().await;
        let samples = metrics.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(|(series, _)| {
                let series = split(series);
                series.0 == name && labels.iter().all(|label| series.1.contains(label))
            })
            .map(|(_, value)| value.parse::<f64>().expect("a number"))
            .sum()
    }

    pub async fn metric_becomes(&self, selector: &str, value: f64) {
        let what = format!("{selector} to be {value}");
        until(&what, async || self.metric(selector).await == value).await;
    }
}

fn split(series: &str) -> (&str, Vec<&str>) {
    match series.trim_end_matches('}').split_once('{') {
        Some((name, labels)) => (name, labels.split(',').collect()),
        None => (series, vec![]),
    }
}
