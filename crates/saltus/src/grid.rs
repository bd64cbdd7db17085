//! Evenly spaced times, and how many results are too many.

use crate::{Error, Result};

/// Results are held in memory, and this many numbers are 8 GB.
const MOST_NUMBERS: f64 = 1e9;

pub fn check_size(rows: f64, width: usize) -> Result<()> {
    if rows * (width + 1) as f64 <= MOST_NUMBERS {
        return Ok(());
    }
    Err(Error(format!("the result would have {rows:.1e} rows; raise --every, lower --until, or take fewer runs")))
}

pub struct Grid {
    start: f64,
    until: f64,
    every: f64,
}

impl Grid {
    pub fn new(start: f64, until: f64, every: f64) -> Result<Self> {
        if !(until >= start && (until - start).is_finite()) {
            return Err(Error(format!(
                "--until is {until}, but it is a time, not a duration, and the start is at {start}"
            )));
        }
        if until > start && every <= 4.0 * f64::EPSILON * start.abs().max(until.abs()) {
            return Err(Error(format!("times near {until} cannot be told {every} apart; raise --every")));
        }
        Ok(Grid { start, until, every })
    }

    /// The number of times. The last interval is shorter than the others if it must be, but is never mere rounding.
    pub fn rows(&self) -> f64 {
        if self.until == self.start {
            return 1.0;
        }
        let rounding = 2.0 * f64::EPSILON * self.start.abs().max(self.until.abs()) / self.every;
        ((self.until - self.start) / self.every - 1e-6 - rounding).ceil().max(1.0) + 1.0
    }

    pub fn times(&self) -> Vec<f64> {
        // Dividing by ten gives 0.3, where multiplying by 0.1 gives 0.30000000000000004.
        let rate = self.every.recip().round();
        let offset = |index: f64| if rate.recip() == self.every { index / rate } else { index * self.every };
        (0..self.rows() as usize - 1).map(|index| self.start + offset(index as f64)).chain([self.until]).collect()
    }
}

/// The time between the first run's rows, if that is even.
pub fn even_step(data: &saltus_data::Runs) -> Option<f64> {
    let times = data.run(0).times;
    // A difference of rounded times is 0.09999999999999998 where 0.1 was meant.
    let step: f64 = format!("{:.11e}", (times[times.len() - 1] - times[0]) / (times.len() - 1) as f64).parse().ok()?;
    (step > 0.0 && times.windows(2).all(|two| (two[1] - two[0] - step).abs() < 1e-3 * step)).then_some(step)
}
