//! How far off predictions were, by how far ahead they looked. That gives bands where no covariance can, as for networks.

use saltus_data::Runs;
use serde::{Deserialize, Serialize};

use crate::Model;

/// Each horizon is this many times the last.
const GROWTH: f64 = 1.5;
/// The errors' sizes are known at so many even shares.
const SHARES: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForecastErrors {
    horizons: Vec<f64>,
    columns: Vec<ColumnErrors>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ColumnErrors {
    /// The root mean square up to each horizon, from the one before. It does not fall.
    sizes: Vec<f64>,
    /// Of a miss over that size.
    quantiles: Vec<f64>,
    /// What a prediction that has lost all track of the run misses by.
    lost: f64,
}

impl ForecastErrors {
    /// From sets of runs, each with its predictions from their first rows. The worst set counts.
    pub fn new(model: &Model, sets: &[[&Runs; 2]], spreads: &[f64]) -> Option<Self> {
        let runs = || sets.iter().flat_map(|[measured, _]| measured.iter()).filter(|run| run.times.len() > 1);
        let first = runs()
            .filter_map(|run| run.times.iter().map(|time| time - run.times[0]).find(|&gap| gap > 0.0))
            .reduce(f64::max)?;
        let last = runs().map(|run| run.times[run.times.len() - 1] - run.times[0]).fold(first, f64::max);
        let mut horizons: Vec<f64> =
            std::iter::successors(Some(last), |&later| Some(later / GROWTH).filter(|&own| own > 2.0 * first)).collect();
        horizons.reverse();
        let column = |(column, &spread): (usize, &f64)| {
            let (lost, mut sizes, mut all) = (std::f64::consts::SQRT_2 * spread, vec![0.0; horizons.len()], Vec::new());
            for [measured, predicted] in sets {
                let mut sums = vec![(0.0, 0.0); horizons.len()];
                for (run, own) in measured.iter().zip(predicted.iter()) {
                    for (row, time) in run.times.iter().enumerate().skip(1) {
                        let (cell, guess) = (
                            run.values[row * measured.width() + column],
                            own.values.get(row * predicted.width() + column),
                        );
                        let miss = guess
                            .filter(|guess| guess.is_finite())
                            .map_or(lost, |guess| model.miss(column, guess - cell).abs());
                        let bin =
                            horizons.partition_point(|&horizon| horizon < time - run.times[0]).min(horizons.len() - 1);
                        if !cell.is_nan() {
                            sums[bin] = (sums[bin].0 + miss.min(10.0 * lost).powi(2), sums[bin].1 + 1.0);
                            all.push((bin, miss));
                        }
                    }
                }
                sizes
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(size, (squares, count))| *size = f64::max(*size, (squares / count).sqrt()));
            }
            (1..sizes.len()).for_each(|bin| sizes[bin] = sizes[bin].max(sizes[bin - 1]));
            let mut scores: Vec<f64> =
                all.into_iter().map(|(bin, miss)| miss / sizes[bin].max(f64::MIN_POSITIVE)).collect();
            scores.sort_unstable_by(f64::total_cmp);
            let at = |share: usize| {
                scores.get(scores.len().saturating_sub(1) * share / SHARES).map_or(0.0, |score| score.min(f64::MAX))
            };
            ColumnErrors { sizes, quantiles: (0..=SHARES).map(at).collect(), lost }
        };
        let columns = spreads.iter().enumerate().map(column).collect();
        Some(ForecastErrors { horizons, columns })
    }

    pub fn fits(&self, columns: usize) -> bool {
        let is_whole = |own: &ColumnErrors| own.sizes.len() == self.horizons.len() && own.quantiles.len() == SHARES + 1;
        !self.horizons.is_empty() && self.columns.len() == columns && self.columns.iter().all(is_whole)
    }

    /// How far on either side of a column's prediction a `share` of the measurements lay, that far `ahead`. Beyond what
    /// was seen, the part that has grown goes on in proportion to the time, until all track is lost.
    pub fn reach(&self, column: usize, ahead: f64, share: f64) -> f64 {
        let (ColumnErrors { sizes, quantiles, lost }, last) = (&self.columns[column], self.horizons.len() - 1);
        let grown = (sizes[last].powi(2) - sizes[0].powi(2)).sqrt() * ahead / self.horizons[last];
        let beyond = || sizes[0].hypot(grown).min(lost.max(sizes[last]));
        let size = sizes.get(self.horizons.partition_point(|&horizon| horizon < ahead)).copied().unwrap_or_else(beyond);
        size * quantiles[(share * SHARES as f64).ceil() as usize]
    }
}
