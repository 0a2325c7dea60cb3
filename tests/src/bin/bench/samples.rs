//! Measurements, shown as a median with its spread.

use std::fmt;
use std::time::Duration;

#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn add(&mut self, value: f64) {
        let place = self.0.partition_point(|&sample| sample < value);
        self.0.insert(place, value);
    }

    pub fn median(&self) -> f64 {
        let count = self.0.len();
        self.0[(count - 1) / 2].midpoint(self.0[count / 2])
    }

    pub fn show(&self, digits: usize, unit: &str) -> String {
        let count = self.0.len();
        let (median, least, most) = (self.median(), self.0[0], self.0[count - 1]);
        format!(
            "median {median:8.digits$} {unit}  ({least:.digits$} to {most:.digits$}, n = {count})"
        )
    }
}

#[derive(Default)]
pub struct Milliseconds(Samples);

impl Milliseconds {
    pub fn add(&mut self, milliseconds: f64) {
        self.0.add(milliseconds);
    }

    pub fn add_duration(&mut self, duration: Duration) {
        self.add(duration.as_secs_f64() * 1e3);
    }

    pub fn median(&self) -> f64 {
        self.0.median()
    }
}

impl fmt::Display for Milliseconds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.show(2, "ms").fmt(formatter)
    }
}
