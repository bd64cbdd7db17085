//! States that come round to where they began.

use std::f64::consts::TAU;

use saltus_data::Runs;
use serde::{Deserialize, Serialize};

const PERIODS: [f64; 2] = [TAU, 360.0];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Angle {
    pub state: usize,
    pub period: f64,
    /// If the data keeps it within one turn, where that turn begins.
    pub wraps_at: Option<f64>,
}

impl Angle {
    /// A column as an angle, in radians unless its values are too large for that.
    pub fn named(runs: &Runs, state: usize, range: [f64; 2]) -> Angle {
        let changes =
            runs.iter().flat_map(|run| run.values.windows(runs.width() + 1).skip(state).step_by(runs.width()));
        let largest = changes.map(|two| (two[runs.width()] - two[0]).abs()).fold(0.0, f64::max);
        let is_in_degrees = largest > 0.25 * TAU && range[1] - range[0] > 1.1 * TAU;
        Self::wrapped(runs, state, range).unwrap_or(Angle {
            state,
            period: PERIODS[usize::from(is_in_degrees)],
            wraps_at: None,
        })
    }

    /// A column that spans one turn, and whose jumps across it leave its rate as it was.
    pub fn wrapped(runs: &Runs, state: usize, [low, high]: [f64; 2]) -> Option<Angle> {
        let period = PERIODS.into_iter().find(|period| (0.8..1.1).contains(&((high - low) / period)))?;
        let wraps_at = Some(if low < -0.25 * period { -0.5 * period } else { 0.0 });
        let angle = Angle { state, period, wraps_at };
        let (mut jumps, mut kinks, mut steps) = (0, 0.0, 0.0);
        for rows in runs.iter().flat_map(|run| run.values.windows(4 * runs.width()).step_by(runs.width())) {
            let [a, b, c] = [0, 1, 2].map(|k| rows[(k + 1) * runs.width() + state] - rows[k * runs.width() + state]);
            if b.abs() > 0.5 * period {
                let [a, b, c] = [a, b, c].map(|change| angle.shortest(change));
                (jumps, kinks, steps) = (jumps + 1, kinks + (b - 0.5 * (a + c)).abs(), steps + b.abs());
            }
        }
        let is_within = wraps_at.is_some_and(|at| low > at - 0.05 * period && high < at + 1.05 * period);
        (is_within && jumps > 0 && kinks < (0.3 * steps).max(0.02 * period * f64::from(jumps))).then_some(angle)
    }

    /// The periods that a column which has not been wrapped goes through more than once.
    pub fn turning(state: usize, [low, high]: [f64; 2]) -> impl Iterator<Item = Angle> {
        let periods = PERIODS.into_iter().filter(move |period| high - low > 1.5 * period);
        periods.map(move |period| Angle { state, period, wraps_at: None })
    }

    /// A difference, less whole turns if the angle wraps.
    pub fn shortest(&self, change: f64) -> f64 {
        if self.wraps_at.is_some() { change - self.period * (change / self.period).round() } else { change }
    }

    /// Takes the jumps out of each run.
    pub fn unwrap(&self, runs: &mut Runs) {
        let width = runs.width();
        for run in (0..runs.len()).filter(|_| self.wraps_at.is_some()) {
            let values = runs.run_mut(run).1;
            for at in (width + self.state..values.len()).step_by(width) {
                values[at] -= self.period * ((values[at] - values[at - width]) / self.period).round();
            }
        }
    }

    /// Brings rows of `width` states back into the data's turn.
    pub fn wrap(&self, rows: &mut [f64], width: usize) {
        if let Some(at) = self.wraps_at {
            let values = rows.iter_mut().skip(self.state).step_by(width);
            values.for_each(|value| *value -= self.period * ((*value - at) / self.period).floor());
        }
    }
}
