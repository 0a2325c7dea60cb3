//! Measurements, shown as a median with its spread.

use std::fmt;
use std::time::Duration;

#[derive(Default)]
pub struct Milliseconds(Vec<f64>);

impl Milliseconds {
    pub fn add(&mut self, milliseconds: f64) {
        let place = self.0.partition_point(|&sample| sample < milliseconds);
        self.0.insert(place, milliseconds);
    }

    pub fn add_duration(&mut self, duration: Duration) {
        self.add(duration.as_secs_f64() * 1e3);
    }

    pub fn median(&self) -> f64 {
        let count = self.0.len();
        self.0[(count - 1) / 2].midpoint(self.0[count / 2])
    }
}

impl fmt::Display for Milliseconds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.0.len();
        let (median, least, most) = (self.median(), self.0[0], self.0[count - 1]);
        write!(
            formatter,
            "median {median:8.2} ms  ({least:.2} to {most:.2}, n = {count})"
        )
    }
}
