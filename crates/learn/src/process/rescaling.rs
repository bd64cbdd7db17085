//! Goodness of fit by time rescaling: under the right intensity, its integrals between events are Exp(1).

use serde::Serialize;

/// The Kolmogorov-Smirnov test of the rescaled intervals.
#[derive(Clone, Debug, Serialize)]
pub struct Rescaling {
    pub intervals: usize,
    /// The largest distance between their distribution and Exp(1).
    pub statistic: f64,
    /// The chance of so large a distance, were the model right. It is too high on the data that was fitted.
    pub p_value: f64,
    /// Each interval's chance of being no longer than it was, in rising order.
    #[serde(skip)]
    pub shares: Vec<f64>,
}

impl Rescaling {
    pub fn test(intervals: &[f64]) -> Self {
        let mut shares: Vec<f64> = intervals.iter().map(|interval| -(-interval).exp_m1()).collect();
        shares.sort_by(f64::total_cmp);
        let count = shares.len() as f64;
        let distance =
            |(index, share): (usize, &f64)| (share - index as f64 / count).max((index + 1) as f64 / count - share);
        let statistic = shares.iter().enumerate().map(distance).fold(0.0, f64::max);
        // Kolmogorov's series, with the correction of Stephens (1970) for few intervals.
        let x = statistic * (count.sqrt() + 0.12 + 0.11 / count.sqrt());
        let series: f64 = (1..100).map(|k| -2.0 * (-1.0_f64).powi(k) * (-2.0 * (f64::from(k) * x).powi(2)).exp()).sum();
        Rescaling {
            intervals: shares.len(),
            statistic,
            p_value: if x > 0.2 { series.clamp(0.0, 1.0) } else { 1.0 },
            shares,
        }
    }
}
