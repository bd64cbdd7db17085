//! Discrete projection in prediction, where the step's end is unknown and has to be iterated for.
//!
//! A fixed step first solves FINDE's Eq. 11, since a base trained under it may leave its normal part to that
//! projection. Newton's method on the invariants then removes what the iteration left. An adaptive step is already
//! within its tolerance of the level set, and needs only the second part. The level is that of the run's start, or of
//! the last event that changed it, so rounding does not add up.

use super::Lane;
use crate::Status;

pub const MOST_ITERATIONS: usize = 30;

#[derive(Clone)]
pub struct Point {
    pub anchor: Vec<f64>,
    pub increment: Vec<f64>,
    pub guess: Vec<f64>,
    is_sample: bool,
    pub is_end: bool,
    polishing: bool,
    iterations: usize,
    last_change: f64,
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |most, x| if x.abs() > most || x.is_nan() { x.abs() } else { most })
}

impl Point {
    pub fn new(anchor: &[f64], increment: impl Iterator<Item = f64>, follows_step: bool, is_sample: bool) -> Self {
        let (anchor, increment, guess) = (anchor.to_vec(), increment.collect(), Vec::new());
        let mut point = Point {
            anchor,
            increment,
            guess,
            is_sample,
            is_end: !is_sample,
            polishing: false,
            iterations: 0,
            last_change: 0.0,
        };
        point.start_over();
        if !follows_step {
            point.start_polishing();
        }
        point
    }

    fn start_over(&mut self) {
        self.guess = self.anchor.iter().zip(&self.increment).map(|(u, step)| u + step).collect();
    }

    fn start_polishing(&mut self) {
        self.anchor.clone_from(&self.guess);
        self.increment.fill(0.0);
        (self.polishing, self.iterations, self.last_change) = (true, 0, f64::INFINITY);
    }

    /// Takes an iterate. Once no other is needed, says whether the level set was reached.
    fn advance(&mut self, next: &[f64], epsilon: f64) -> Option<bool> {
        let change = largest(next.iter().zip(&self.guess).map(|(next, guess)| next - guess));
        let (size, shrinking) = (largest(self.guess.iter().copied()), change < self.last_change);
        self.guess.copy_from_slice(next);
        self.iterations += 1;
        self.last_change = change;
        let is_hopeless = !change.is_finite() || self.iterations == MOST_ITERATIONS;
        if self.polishing {
            self.anchor.copy_from_slice(next);
            // Nearly dependent invariants magnify rounding, so that the change stalls above it.
            let succeeded = change <= 100.0 * epsilon * size || !shrinking && change <= 10.0 * epsilon.sqrt() * size;
            return (succeeded || is_hopeless).then_some(succeeded);
        }
        let step = largest(self.increment.iter().copied());
        let settled = change <= epsilon.sqrt() * step + 4.0 * epsilon * size;
        if settled || is_hopeless {
            if !settled && (change > 0.01 * step || change.is_nan()) {
                self.start_over();
            }
            self.start_polishing();
        }
        None
    }
}

impl Lane<'_> {
    pub(super) fn take_projection(&mut self, outputs: &[f64]) {
        let (next, is_level) = (&outputs[..self.state.len()], outputs[self.state.len()] != 0.0);
        let point = self.points.last_mut().expect("a point is being projected");
        match point.advance(next, self.problem.epsilon) {
            None => return,
            Some(true) if is_level => {}
            Some(_) => return self.finish(Status::ProjectionFailed),
        }
        if point.is_sample {
            self.solution.samples.extend(next);
        }
        if point.is_end {
            self.state.copy_from_slice(next);
        }
        self.points.pop();
        self.after_step();
    }
}
