//! The memory of a column's noise.
//!
//! It widens the errors, and is kept out of the estimates. Much of it is what the model misses, and a likelihood that
//! had it would match the data's slopes and let the curve drift off (Tuo and Wu, 2015).

use serde::{Deserialize, Serialize};

use super::compass::minimum;

/// An Ornstein-Uhlenbeck process that has a share of the variance. The rest is independent from cell to cell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correlation {
    /// In which it falls by a factor of e.
    pub time: f64,
    pub share: f64,
}

/// Times with values.
pub type Series = Vec<(f64, f64)>;

impl Correlation {
    /// What is left of it at each of some times from the one before, which for the first is nothing.
    fn decays(self, times: impl Iterator<Item = f64>) -> impl Iterator<Item = f64> {
        // Rows are mostly evenly spaced.
        let (mut last, mut known) = (f64::NEG_INFINITY, (0.0, 1.0));
        times.map(move |time| {
            let gap = time - std::mem::replace(&mut last, time);
            if (gap - known.0).abs() > 1e-9 * gap.min(known.0) {
                known = (gap, (-gap / self.time).exp());
            }
            known.1
        })
    }

    /// Multiplies values at some times by the matrix of their correlations.
    pub fn colour(self, times: &[f64], values: &mut [f64]) {
        let (decays, own): (Vec<f64>, _) = (self.decays(times.iter().copied()).collect(), values.to_vec());
        let (mut earlier, mut later) = (0.0, 0.0);
        for (k, back) in (0..own.len()).zip((0..own.len()).rev()) {
            values[k] += self.share * decays[k] * earlier;
            values[back] += self.share * later;
            (earlier, later) = (decays[k] * earlier + own[k], decays[back] * (later + own[back]));
        }
    }

    /// How many cells at these times are worth one that is independent, in a mean of them, times their number.
    pub fn redundancy(self, times: &[f64]) -> f64 {
        let mut ones = vec![1.0; times.len()];
        self.colour(times, &mut ones);
        ones.iter().sum()
    }

    /// The deviance of normal series with this correlation and the best variance, less a constant. By Kalman's filter.
    pub(super) fn deviance(self, all: &[Series]) -> f64 {
        let (mut squares, mut logarithm, mut product, mut count) = (0.0, 0.0, 1.0_f64, 0.0);
        for series in all {
            let (mut state, mut doubt) = (0.0, self.share);
            for (&(_, value), decay) in series.iter().zip(self.decays(series.iter().map(|cell| cell.0))) {
                (state, doubt) = (decay * state, decay * decay * (doubt - self.share) + self.share);
                let (innovation, variance) = (value - state, doubt + 1.0 - self.share);
                (squares, product, count) =
                    (squares + innovation * innovation / variance, product * variance, count + 1.0);
                (state, doubt) = (state + doubt / variance * innovation, doubt * (1.0 - doubt / variance));
                if product < 1e-200 {
                    logarithm += std::mem::replace(&mut product, 1.0).ln();
                }
            }
        }
        count * (squares / count).ln() + logarithm + product.ln()
    }

    /// The likeliest, if it lowers the deviance by more than a `price`.
    pub fn find(all: &[Series], price: f64) -> Option<Self> {
        let count = all.iter().map(Vec::len).sum::<usize>() as f64;
        let span: f64 = all.iter().filter_map(|own| Some(own.last()?.0 - own[0].0)).sum();
        let of = |[time, odds]: [f64; 2]| Correlation {
            time: time.exp().min(1e3 * span),
            share: (1.0 - 1e-8) / (1.0 + (-2.0 * odds).exp()),
        };
        if !(span > 0.0 && price.is_finite()) {
            return None;
        }
        let (best, deviance) = minimum([(3.0 * span / count).ln(), 0.0], count, |x| of(x).deviance(all));
        (deviance + price < Correlation { time: 1.0, share: 0.0 }.deviance(all)).then(|| of(best))
    }
}

#[cfg(test)]
mod tests {
    use faer::linalg::solvers::Solve;
    use faer::{Col, Mat, Side};

    use super::Correlation;

    #[test]
    fn the_recursions_agree_with_the_whole_matrix() {
        let (times, mut values) = ([0.0, 0.3, 0.3, 1.0, 2.5], [0.4, -0.2, 0.1, 0.7, -0.5]);
        let entry = |i: usize, j: usize| 0.7 * (-f64::abs(times[i] - times[j]) / 0.8).exp() + 0.3 * f64::from(i == j);
        let (matrix, column) = (Mat::from_fn(5, 5, entry), Col::from_fn(5, |row| values[row]));
        let (root, correlation) = (matrix.llt(Side::Lower).unwrap(), Correlation { time: 0.8, share: 0.7 });
        let determinant: f64 = (0..5).map(|k| 2.0 * root.L()[(k, k)].ln()).sum();
        let deviance = 5.0 * f64::ln(column.transpose() * root.solve(&column) / 5.0) + determinant;
        assert!((correlation.deviance(&[times.into_iter().zip(values).collect()]) - deviance).abs() < 1e-12);
        correlation.colour(&times, &mut values);
        assert!((matrix * column).iter().zip(values).all(|(a, b)| (a - b).abs() < 1e-14));
    }
}
