//! How noisy the columns are, and how fast they move beneath that.

use saltus_data::Runs;

use crate::Span;

const SAMPLES: usize = 8000;
const SHORT: usize = 2000;
/// The median of the size of a normal number.
pub const MEDIAN_SIZE: f64 = 0.6745;
/// Noise looks the same in differences of every order, where a smooth signal fades by more than this.
const PLATEAU: f64 = 0.8;
/// The upper quartile of normal noise is 3.6 times the lower. A coarsely sampled signal is far less even than this.
const MOST_UNEVEN: f64 = 25.0;
/// Noise of a larger share would change the signal's sign.
const LARGEST_SHARE: f64 = 0.25;

#[derive(Clone, Debug)]
pub struct Noise {
    /// For each column. It is zero where the signal hides any noise.
    pub raw: Vec<f64>,
    /// For each state, after any smoothing.
    pub deviation: Vec<f64>,
    /// Rows this far apart have independent noise.
    pub memory: usize,
}

impl Noise {
    pub fn measure(runs: &Runs, spans: &[Span]) -> Self {
        let at_order = |order: usize, lower: fn(usize) -> usize| {
            let windows = Span::windows(spans, order + 1, SAMPLES, order + 1);
            let order = windows[0].rows.len() - 1;
            let noise = |is_relative: bool| {
                let [low, high] = [lower(order), order].map(|order| roughness(runs, &windows, order, is_relative));
                let is_noise = |low: f64, [lower, middle, upper]: [f64; 3]| {
                    order > 2 && middle >= PLATEAU * low && upper < MOST_UNEVEN * lower
                };
                low.into_iter()
                    .zip(high)
                    .map(move |(low, high)| if is_noise(low[1], high) { high[1] / MEDIAN_SIZE } else { 0.0 })
            };
            // Noise that grows with a signal of many sizes is even only as a share of that.
            let size = |k: usize| {
                (windows.iter().map(|own| runs.row(own.rows.start)[k].powi(2)).sum::<f64>() / windows.len() as f64)
                    .sqrt()
            };
            let either = |(k, (plain, share)): (usize, (f64, f64))| {
                if plain > 0.0 || share > LARGEST_SHARE { plain } else { share * size(k) }
            };
            noise(false).zip(noise(true)).enumerate().map(either).collect::<Vec<f64>>()
        };
        let mut raw = at_order(16, |order| order - order.div_ceil(4));
        // High differences of a short record are few and alike, so there the lowest that will do are taken.
        if spans.iter().map(|span| span.rows.len()).sum::<usize>() < SHORT {
            for lower in [9, 5].map(|order| at_order(order, |order| order.saturating_sub(2))) {
                raw.iter_mut().zip(lower).filter(|(_, lower)| *lower > 0.0).for_each(|(raw, lower)| *raw = lower);
            }
        }
        Noise { deviation: raw.clone(), raw, memory: 1 }
    }

    /// For each column, what fourth differences take for its noise. Coarse samples of a smooth signal have some too.
    pub fn at_most(runs: &Runs) -> Vec<f64> {
        let windows = Span::windows(&Span::all(runs), 5, SAMPLES, 5);
        match windows.first().filter(|window| window.rows.len() == 5) {
            Some(_) => {
                roughness(runs, &windows, 4, false).into_iter().map(|[_, middle, _]| middle / MEDIAN_SIZE).collect()
            }
            None => vec![0.0; runs.width()],
        }
    }
}

/// The quartiles of the sizes of each column's divided differences, which jumps and outliers do not move. They are
/// scaled so that white noise keeps its size or, if it `is_relative`, its share of the signal.
fn roughness(runs: &Runs, windows: &[Span], order: usize, is_relative: bool) -> Vec<[f64; 3]> {
    let mut squares = vec![Vec::new(); runs.width()];
    for first in windows.iter().map(|window| window.rows.start) {
        let times = &runs.times()[first..=first + order];
        let spacing = |k: usize, other: usize| (times[k] - times[other]) / (times[order] - times[0]);
        let weight = |k: usize| (0..=order).filter(|&j| j != k).map(|j| spacing(k, j)).product::<f64>().recip();
        let weights: Vec<f64> = (0..=order).map(weight).collect();
        let size: f64 = weights.iter().map(|weight| weight * weight).sum();
        for (column, squares) in squares.iter_mut().enumerate() {
            let change = |k: usize| runs.row(first + k)[column] - runs.row(first)[column];
            let signal = |(k, weight): (usize, &f64)| (weight * runs.row(first + k)[column]).powi(2);
            let size = if is_relative {
                weights.iter().enumerate().map(signal).sum::<f64>().max(f64::MIN_POSITIVE)
            } else {
                size
            };
            squares.push(weights.iter().enumerate().map(|(k, weight)| weight * change(k)).sum::<f64>().powi(2) / size);
        }
    }
    squares.iter_mut().for_each(|squares| squares.sort_by(f64::total_cmp));
    squares.iter().map(|squares| [1, 2, 3].map(|quarter| squares[quarter * squares.len() / 4].sqrt())).collect()
}

/// The rows in which some columns move by their `scale`, in root mean square and apart from their noise.
pub fn rows_per_deviation(runs: &Runs, spans: &[Span], columns: &[usize], scale: &[f64], noise: &Noise) -> f64 {
    const FAR_ENOUGH: f64 = 0.4;
    let mut wanted = 1;
    loop {
        let windows = Span::windows(spans, wanted + 1, 2000, wanted + 1);
        let lag = windows[0].rows.len() - 1;
        let square = |Span { rows, .. }: &Span, k: usize| {
            let change = runs.row(rows.end - 1)[k] - runs.row(rows.start)[k];
            (change * change - 2.0 * noise.deviation[k].powi(2)) / scale[k].powi(2)
        };
        let sum: f64 = windows.iter().flat_map(|window| columns.iter().map(|&k| square(window, k))).sum();
        let moved = (sum / (windows.len() * columns.len()) as f64).max(1e-12).sqrt();
        if moved >= FAR_ENOUGH || lag < wanted {
            return lag as f64 / moved;
        }
        wanted *= 2;
    }
}
